"""Collecting in bursts: many steps of one episode in a row, with the actor's answers, in one kernel.

The episode stays in the processor's cache meanwhile, and threads never wait for Python.
"""

from contextlib import nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Transitions
from reinforcement_learning.common.interrupts import running_kernel
from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.control.signals.control import Signals, ask_all, command_all, find_blockers
from reinforcement_learning.control.signals.signs import write_signs
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.envs.training_env import TrainingEnv
from reinforcement_learning.kernels.links import link
from reinforcement_learning.learners.networks.compiled_actor import Layers
from reinforcement_learning.observations.base import Blank
from reinforcement_learning.observations.route import FirstRoute
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.railway.simulator import step_all
from reinforcement_learning.training.burst_kernel import NO_KERNEL, TALLY, Kernels, Room, play_envs

SHARES = 16  # Far more than threads, so that those finish together.
MOST_STEPS = 64
SPARE_ROOM = 4  # A share stops early if it has this many times its part of the transitions.


class Burst(NamedTuple):
    transitions: list[Transitions]
    outcomes: list[Outcome]
    actions: np.ndarray  # How often each was chosen.


class Bursts:
    def __init__(self, env: TrainingEnv) -> None:
        """Before the environment's first episode."""
        env.split(SHARES)
        self._env, self._users = env, [*env.builder.kernels, *env.assembler.terms]
        assert isinstance(env.builder.control, Signals)
        self._control = env.builder.control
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
            own_rewards=env.assembler.own_rewards,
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
        signers = [write_signs] if self._users else []
        return Kernels(
            command=link([command_all], *served, 0, 0, room.choices, room.waits),
            step=link([step_all], episodes, 0, 0, room.listed, True),
            find_blockers=link([find_blockers], *served, 0, 0, room.waits, True),
            ask=link([ask_all], *served, 0, 0, room.asked, room.masks),
            describers=link(describers, *served, room.asked, room.observations),
            write_signs=link(signers, episodes, memories, 0, 0, True, room.signs),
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
            rows = env.assembler.new_rows(len(share) * (SPARE_ROOM * wanted // env.num_envs + env.max_trains))
            envs = *self._control.for_kernels(), share.start, share.stop
            rules = steps, self._control.has_branches, env.assembler.weights, kernels
            try:
                return rows.first(play_envs(*envs, *rules, room, journeys, actor, actor.new_units(), rows))
            except Exception:
                failed = room.tallies["running"][share].max()
                with self._users[failed].failure_explained() if failed != NO_KERNEL else nullcontext():
                    raise

        names = " or ".join(unpinned(kernel.name) for kernel in self._users)
        with running_kernel(names) if names else nullcontext():
            transitions = env.threads.map(play_share)
        asked = self._asked_rows()
        outcomes = env.note_burst(room.tallies["steps"], [column[asked] for column in columns])
        return Burst(transitions, outcomes, room.tallies["chosen"].sum(axis=0)[: env.builder.action_count])

    def _asked_rows(self) -> np.ndarray:
        return np.flatnonzero(np.arange(self._env.max_trains) < self._room.tallies["asked"][:, None])
