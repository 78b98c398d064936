"""The steps of a burst. Each calls the kernels of `TrainingEnv.step`, in the same order."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.control.decision_points import mask_actions, translate
from reinforcement_learning.envs.shaping import RewardWeights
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
from reinforcement_learning.kernels.links import call
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.kernels.rng import uniform
from reinforcement_learning.learners.networks.compiled_actor import Layers, logits_of
from reinforcement_learning.learners.sampling import pick, softmax_in_place
from reinforcement_learning.railway.episode import NOWHERE, record_type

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


@jit
def play_envs(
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
