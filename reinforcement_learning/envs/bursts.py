"""Many steps of one episode in a row, with the actor's answers, in a single kernel.

The episode stays in the processor's cache meanwhile, and threads never wait for Python. A step calls the
same kernels as `TrainingEnv.step` does, in the same order, and so gives the same transitions.
"""

from contextlib import nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Transitions
from reinforcement_learning.common.interrupts import running_kernel
from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.control.decision_points import mask_actions, translate
from reinforcement_learning.control.signals.control import Signals, ask_all, command_all, find_blockers
from reinforcement_learning.control.signals.signs import write_signs
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.envs.shaping import RewardWeights
from reinforcement_learning.envs.training_env import TrainingEnv
from reinforcement_learning.envs.transitions import (
    Journeys,
    Rows,
    add_step_rewards,
    charge_blame,
    close_transitions,
    open_transitions,
)
from reinforcement_learning.kernels.arrays import copy_row
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.links import call, link
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.kernels.rng import uniform
from reinforcement_learning.learners.networks.compiled_actor import Layers, logits_of
from reinforcement_learning.learners.sampling import pick, softmax_in_place
from reinforcement_learning.observations.base import Blank
from reinforcement_learning.observations.route import FirstRoute
from reinforcement_learning.railway.episode import NOWHERE, record_type
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.railway.simulator import step_all

SHARES = 16  # Far more than threads, so that those finish together.
MOST_STEPS = 64
SPARE_ROOM = 4  # A share stops early if it has this many times its part of the transitions.
NO_KERNEL = -1

TALLY = record_type(
    asked="i8",  # Trains that wait for an answer.
    random="i8",
    steps="i8",
    chosen="5i8",  # By action.
    running="i8",  # The number of the user's kernel that is running, so that a failure can name it.
)


@by_reference
class Kernels(NamedTuple):
    """Arrays of links."""

    command: Any
    step: Any
    find_blockers: Any
    ask: Any
    describers: Any
    write_signs: Any
    features: Any
    terms: Any


@by_reference
class Room(NamedTuple):
    """All but the first two are by slot, and an env fills its part from the front."""

    tallies: np.ndarray  # By env.
    signs: np.ndarray  # [env, handle]
    waits: np.ndarray
    asked: np.ndarray
    observations: np.ndarray
    masks: np.ndarray
    probabilities: np.ndarray
    actions: np.ndarray
    choices: np.ndarray
    listed: np.ndarray
    paid: np.ndarray
    own_rewards: np.ndarray


class Burst(NamedTuple):
    transitions: list[Transitions]
    outcomes: list[Outcome]
    actions: np.ndarray  # How often each was chosen.


class Bursts:
    def __init__(self, env: TrainingEnv) -> None:
        """Before the environment's first episode."""
        env.split(SHARES)
        self._env, self._users = env, [*env.builder.kernels, *env.assembler.terms]
        self._control: Any = env.builder.control
        slots, actions = env.num_envs * env.max_trains, env.builder.action_count
        self._room = Room(
            tallies=np.zeros(env.num_envs, TALLY),
            signs=self._control.signs_by_env,
            waits=self._control.waits,
            asked=np.zeros(slots, np.int64),
            observations=np.zeros((slots, env.builder.size), np.float32),
            masks=np.zeros((slots, actions), bool),
            probabilities=np.zeros((slots, actions), np.float32),
            actions=np.zeros(slots, np.int64),
            choices=np.zeros(slots, np.int64),
            listed=np.zeros(slots, np.int64),
            paid=np.zeros((slots, 1), np.float32),
            own_rewards=np.zeros(slots),
        )

    @staticmethod
    def fit(env: TrainingEnv) -> bool:
        """Whether a step has no part that Python must do."""
        builder = env.builder
        return (
            type(env.engine) is CompiledEngine
            and isinstance(builder.control, Signals)
            and type(builder.observation).describe in (FirstRoute.describe, Blank.describe)
            and not (builder.mask or env.teacher or env.sampler.plays > 1)
            and not any(source.script() for source in env.sampler.sources)
        )

    @cached_property
    def _kernels(self) -> Kernels:
        builder, room = self._env.builder, self._room
        episodes, memories, _ = served = self._control.for_kernels()
        for kernel in self._users:  # Here a failure names it.
            kernel.compile(episodes)
        describers = builder.observation.describers() if isinstance(builder.observation, FirstRoute) else []
        seen = episodes, room.asked, room.signs, room.observations
        return Kernels(
            command=link([command_all], *served, 0, 0, room.choices, room.waits),
            step=link([step_all], episodes, 0, 0, room.listed, True),
            find_blockers=link([find_blockers], *served, 0, 0, room.waits, True),
            ask=link([ask_all], *served, 0, 0, room.asked, room.masks),
            describers=link(describers, *served, room.asked, room.observations),
            write_signs=link(
                [write_signs] if self._users else [], episodes, memories, 0, 0, True, room.signs
            ),
            features=link([kernel.loop for kernel in builder.kernels], *seen),
            terms=link([kernel.loop for kernel in self._env.assembler.terms], *seen),
        )

    def play(self, actor: Layers, random: np.random.Generator, wanted: int) -> Burst:
        """For about so many transitions. Each one's note is its action's log-probability."""
        env, room, kernels, journeys = self._env, self._room, self._kernels, self._env.assembler.journeys
        decisions = env.decisions or env.observe()
        steps = min(wanted // max(len(decisions.slot), 1) + 1, MOST_STEPS)
        room.tallies.fill(0)
        room.tallies["asked"] = np.bincount(decisions.episode, minlength=env.num_envs)
        room.tallies["random"], room.tallies["running"] = random.integers(2**32, size=env.num_envs), NO_KERNEL
        columns, asked = (room.asked, room.observations, room.masks), self._asked_rows()
        for column, values in zip(columns, decisions[:3], strict=True):
            column[asked] = values

        def play_share(share: range) -> Transitions:
            rows = env.assembler.new_rows(SPARE_ROOM * wanted * len(share) // env.num_envs + env.max_trains)
            envs = *self._control.for_kernels(), share.start, share.stop
            rules = steps, self._control.has_branches, env.assembler.weights, kernels
            try:
                return rows.first(_play(*envs, *rules, room, journeys, actor, actor.new_units(), rows))
            except Exception:
                failed = room.tallies["running"][share].max()
                with self._users[failed].failure_explained() if failed != NO_KERNEL else nullcontext():
                    raise

        names = " or ".join(unpinned(kernel.name) for kernel in self._users)
        with running_kernel(names) if names else nullcontext():
            transitions = env.threads.map(play_share)
        asked = self._asked_rows()
        outcomes = env.catch_up(room.tallies["steps"], [column[asked] for column in columns])
        return Burst(transitions, outcomes, room.tallies["chosen"].sum(axis=0)[: env.builder.action_count])

    def _asked_rows(self) -> np.ndarray:
        return np.flatnonzero(np.arange(self._env.max_trains) < self._room.tallies["asked"][:, None])


@jit
def _play(
    episodes: Any,
    memories: Any,
    max_trains: int,
    first: int,
    end: int,
    steps: int,
    has_branches: bool,
    weights: RewardWeights,
    kernels: Kernels,
    room: Room,
    journeys: Journeys,
    actor: Layers,
    units: np.ndarray,
    rows: Rows,
) -> int:
    """Fills rows, and counts them."""
    count = 0
    for env in range(first, end):
        tally, front, served = room.tallies[env], env * max_trains, (episodes, memories, max_trains)
        asked, observations, masks = room.asked[front:], room.observations[front:], room.masks[front:]
        listed, clock = room.listed[front:], episodes[env].clock[0]
        while tally.steps < steps and not clock.over and count + max_trains <= len(rows.slot):
            _answer(room, journeys, actor, units, env, max_trains)
            if not has_branches:
                translate(*served, front, front + max_trains, room.choices, room.choices)
            call(kernels.command[0], *served, env, env + 1, room.choices, room.waits)
            call(kernels.step[0], episodes, env, env + 1, listed, True)
            ended = _reward(*served, env, has_branches, weights, kernels, room, journeys.pending)
            _observe(*served, env, has_branches, kernels, room)
            count = close_transitions(
                journeys, asked[: tally.asked], observations, masks, listed[:ended], rows, count
            )
            tally.steps += 1
    return count


@inline_jit
def _answer(
    room: Room, journeys: Journeys, actor: Layers, units: np.ndarray, env: int, max_trains: int
) -> None:
    tally, front = room.tallies[env], env * max_trains
    room.choices[front : front + max_trains] = -1
    for row in range(front, front + tally.asked):
        slot, probabilities = room.asked[row], room.probabilities[row]
        logits_of(actor, room.observations[row], units, probabilities)
        for action in range(len(probabilities)):
            probabilities[action] = probabilities[action] if room.masks[row, action] else -np.inf
        softmax_in_place(probabilities)
        action = room.actions[row] = room.choices[slot] = pick(probabilities, uniform(tally))
        tally.chosen[action] += 1
        journeys.notes[slot, 0] = np.log(probabilities[action])
        copy_row(room.observations[row], journeys.observations[slot])
        copy_row(room.masks[row], journeys.masks[slot])
    open_transitions(journeys.pending, room.asked[front : front + tally.asked], room.actions[front:])


@inline_jit
def _reward(
    episodes: Any,
    memories: Any,
    max_trains: int,
    env: int,
    has_branches: bool,
    weights: RewardWeights,
    kernels: Kernels,
    room: Room,
    pending: np.ndarray,
) -> int:
    """Lists the slots whose trajectory the step has ended, and counts them."""
    front, envs = env * max_trains, (episodes, env, env + 1, max_trains)
    listed, paid, count = room.listed[front:], room.paid[front:], 0
    if weights.blame:
        call(kernels.find_blockers[0], episodes, memories, max_trains, env, env + 1, room.waits, True)
        charge_blame(*envs, room.waits, weights.blame, room.own_rewards)
    else:
        room.own_rewards[front : front + max_trains] = 0
    if len(kernels.terms):
        call(kernels.write_signs[0], episodes, memories, env, env + 1, has_branches, room.signs)
        for handle, sign in enumerate(room.signs[env]):
            sign.branches[:], sign.actions[:] = NOWHERE, 0  # Nobody is asked yet.
            listed[count] = front + handle
            count += not pending[front + handle].finished
    for number in range(len(kernels.terms)):
        room.tallies[env].running = len(kernels.features) + number
        call(kernels.terms[number], episodes, listed[:count], room.signs, paid)
        for row in range(count):
            room.own_rewards[listed[row]] += paid[row, 0]
    room.tallies[env].running = NO_KERNEL
    return add_step_rewards(*envs, weights, room.own_rewards, pending, listed)


@inline_jit
def _observe(
    episodes: Any, memories: Any, max_trains: int, env: int, has_branches: bool, kernels: Kernels, room: Room
) -> None:
    tally, front, served = room.tallies[env], env * max_trains, (episodes, memories, max_trains)
    tally.asked = call(kernels.ask[0], *served, env, env + 1, room.asked[front:], room.masks[front:])
    asked, observations = room.asked[front : front + tally.asked], room.observations[front:]
    if not has_branches:
        mask_actions(*served, asked, room.masks[front:])
    observations[: tally.asked] = 0
    for number in range(len(kernels.describers)):
        call(kernels.describers[number], *served, asked, observations)
    if tally.asked and len(kernels.features):
        call(kernels.write_signs[0], episodes, memories, env, env + 1, has_branches, room.signs)
        for number in range(len(kernels.features)):
            tally.running = number
            call(kernels.features[number], episodes, asked, room.signs, observations)
        tally.running = NO_KERNEL
