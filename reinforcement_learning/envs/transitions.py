"""Semi-Markov transitions: each train's last decision, and the shaped reward that has followed since."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.envs.shaping import RewardWeights, crowding_in, shaped_reward
from reinforcement_learning.kernels.arrays import copy_row
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.railway.blame import share_blame
from reinforcement_learning.railway.episode import DONE, NOWHERE, UNREACHABLE, record_type, restore_array
from reinforcement_learning.railway.user_functions import UserKernel

PENDING = record_type(
    open="?",
    action="i8",
    reward="f8",
    discount="f8",
    finished="?",
    episode_return="f8",
    # Of shaping.py.
    deadlocked="?",
    has_halted="?",  # At the stop that it is heading for.
    stops_behind="i4",
    to_stop="i4",  # Cells, as of the last step.
    prepaid="f8",  # For the stops behind it.
)


@by_reference
class Journeys(NamedTuple):
    """By slot: each train's last decision."""

    pending: np.ndarray
    observations: np.ndarray
    masks: np.ndarray
    notes: np.ndarray
    continues: np.ndarray


@by_reference
class Rows(NamedTuple):
    """Room for transitions, as kernels can take it."""

    slot: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: np.ndarray
    next_mask: np.ndarray
    ended: np.ndarray
    note: np.ndarray
    continues: np.ndarray

    def first(self, count: int) -> Transitions:
        return Transitions(*(column[:count] for column in self[:-1]), continues=self.continues[:count])


class TransitionAssembler:
    """`open` at each decision, `add_rewards` after each step, and `close` at the next decision."""

    def __init__(
        self, builder: Builder, num_envs: int, weights: RewardWeights, terms: list[str], note_size: int
    ) -> None:
        """`terms` name users' kernels."""
        self.weights, self.terms = weights, [UserKernel(name) for name in terms]
        self.max_trains, self._gains = builder.control.max_trains, builder.control.gains
        slots = num_envs * self.max_trains
        self.journeys = Journeys(
            pending=np.zeros(slots, PENDING),
            observations=np.zeros((slots, builder.size), np.float32),
            masks=np.zeros((slots, builder.action_count), bool),
            notes=np.zeros((slots, note_size), np.float32),
            continues=np.zeros(slots, bool),
        )
        self._control = builder.control
        self.own_rewards = np.zeros(slots)  # Blame, and users' terms.

    def start_episode(self, env_index: int, trains: int) -> None:
        _reset_slots(self.journeys, env_index * self.max_trains, self.max_trains, trains)

    def episode_returns(self, env_index: int, trains: int) -> np.ndarray:
        return self.journeys.pending["episode_return"][env_index * self.max_trains :][:trains]

    def open(self, decisions: Decisions, actions: np.ndarray, notes: np.ndarray | None) -> None:
        slots, journeys = decisions.slot, self.journeys
        journeys.observations[slots], journeys.masks[slots] = decisions.observation, decisions.mask
        if notes is not None:
            journeys.notes[slots] = notes
        open_transitions(journeys.pending, slots, actions)

    def add_rewards(self, episodes: Any, env_indices: range) -> np.ndarray:
        """Returns the slots whose trajectory the step has ended."""
        first, end = env_indices.start * self.max_trains, env_indices.stop * self.max_trains
        envs = episodes, env_indices.start, env_indices.stop, self.max_trains
        pending = self.journeys.pending
        if self.weights.blame:
            charge_blame(*envs, self._control.queues(env_indices), self.weights.blame, self.own_rewards)
        else:
            self.own_rewards[first:end] = 0
        if self.terms:
            slots = first + np.flatnonzero(~pending["finished"][first:end])
            paid = np.empty((len(slots), 1), np.float32)
            signs = self._control.signs(env_indices).copy()
            signs["branches"], signs["actions"] = NOWHERE, 0  # Nobody is asked yet.
            for term in self.terms:
                self.own_rewards[slots] += term(episodes, slots, signs, paid)[:, 0]
        if self._gains is not None:  # Not discounted: they belong to the decision, however late they show.
            for field in ("reward", "episode_return"):
                pending[field][first:end] += self.weights.claim_weight * self._gains[first:end]
        finished = np.empty(end - first, np.int64)
        count = add_step_rewards(*envs, self.weights, self.own_rewards, pending, finished)
        return finished[:count]

    def close(self, decisions: Decisions, finished: list[np.ndarray]) -> Transitions:
        """The transitions of the trains that decide again now, and of the trajectories that ended."""
        ended = np.concatenate(finished)
        rows = self.new_rows(len(decisions.slot) + len(ended))
        return rows.first(close_transitions(self.journeys, *decisions[:3], ended, rows, 0))

    def new_rows(self, count: int) -> Rows:
        def column(dtype: Any, *width: int) -> np.ndarray:
            return np.empty((count, *width), dtype)

        size, actions, notes = (own.shape[1] for own in self.journeys[1:4])
        return Rows(
            slot=column(np.int64),
            observation=column(np.float32, size),
            mask=column(bool, actions),
            action=column(np.int64),
            reward=column(np.float32),
            discount=column(np.float32),
            next_observation=column(np.float32, size),
            next_mask=column(bool, actions),
            ended=column(bool),
            note=column(np.float32, notes),
            continues=column(bool),
        )

    def state(self, slots: slice = slice(None)) -> dict[str, Any]:
        return {name: array[slots] for name, array in self.journeys._asdict().items()}

    def restore(self, state: dict[str, Any], slots: slice = slice(None)) -> None:
        for name, array in self.state(slots).items():
            restore_array(array, state[name])


@jit
def _reset_slots(journeys: Journeys, first: int, max_trains: int, trains: int) -> None:
    for slot in range(first, first + max_trains):
        transition = journeys.pending[slot]
        transition.open = transition.deadlocked = journeys.continues[slot] = False
        transition.reward = transition.discount = transition.episode_return = 0.0
        transition.has_halted, transition.stops_behind, transition.prepaid = False, 0, 0.0
        transition.to_stop, transition.finished = UNREACHABLE, slot >= first + trains


@jit
def open_transitions(pending: np.ndarray, slots: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(slots)):
        transition = pending[slots[row]]
        transition.open, transition.action = True, actions[row]
        transition.reward, transition.discount = 0.0, 1.0


@jit
def close_transitions(
    journeys: Journeys,
    asked: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
    ended: np.ndarray,
    rows: Rows,
    count: int,
) -> int:
    """Adds to `count` rows, and counts all."""
    for index, slot in enumerate(asked):
        if journeys.pending[slot].open:
            _close(journeys, slot, observations[index], masks[index], rows, count)
            count += 1
    for slot in ended:  # There is no next decision, so the last one stands in, with a discount of 0.
        _close(journeys, slot, journeys.observations[slot], journeys.masks[slot], rows, count)
        count += 1
    return count


@inline_jit
def _close(
    journeys: Journeys, slot: int, observation: np.ndarray, mask: np.ndarray, rows: Rows, row: int
) -> None:
    transition = journeys.pending[slot]
    rows.slot[row], rows.action[row], rows.ended[row] = slot, transition.action, transition.finished
    rows.reward[row], rows.discount[row] = transition.reward, transition.discount
    copy_row(journeys.observations[slot], rows.observation[row])
    copy_row(journeys.masks[slot], rows.mask[row])
    copy_row(journeys.notes[slot], rows.note[row])
    copy_row(observation, rows.next_observation[row])
    copy_row(mask, rows.next_mask[row])
    rows.continues[row], journeys.continues[slot], transition.open = journeys.continues[slot], True, False


@jit
def charge_blame(
    episodes: Any,
    first: int,
    end: int,
    max_trains: int,
    waits: np.ndarray,
    weight: float,
    rewards: np.ndarray,
) -> None:
    for env_index in range(first, end):
        episode, own = episodes[env_index], rewards[env_index * max_trains :]
        share_blame(episode, waits[env_index * max_trains :], own)
        for handle in range(len(episode.trains)):
            own[handle] *= -weight / episode.clock[0].step_limit


@jit
def add_step_rewards(
    episodes: Any,
    first: int,
    end: int,
    max_trains: int,
    weights: RewardWeights,
    own_rewards: np.ndarray,
    pending: np.ndarray,
    finished: np.ndarray,
) -> int:
    """Lists the slots whose open transition has become final, and counts them."""
    count = 0
    for env_index in range(first, end):
        episode = episodes[env_index]
        trains, clock, crowding = episode.trains, episode.clock[0], crowding_in(episode)
        for handle in range(len(trains)):
            slot = env_index * max_trains + handle
            train, transition = trains[handle], pending[slot]
            if transition.finished:
                continue
            reward = shaped_reward(weights, episode, train, transition, crowding) + own_rewards[slot]
            transition.episode_return += reward
            transition.reward += transition.discount * reward
            transition.discount *= weights.gamma
            if train.state == DONE or clock.over:
                transition.finished, transition.discount = True, 0.0
                if transition.open:
                    finished[count] = slot
                    count += 1
    return count
