"""Semi-Markov transitions: each train's last decision, and the shaped reward that has followed since."""

from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.envs.shaping import RewardWeights, crowding_in, shaped_reward
from reinforcement_learning.kernels.compiler import jit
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


class TransitionAssembler:
    """`open` at each decision, `add_rewards` after each step, and `close` at the next decision."""

    def __init__(
        self, builder: Builder, num_envs: int, weights: RewardWeights, terms: list[str], note_size: int
    ) -> None:
        """`terms` name users' kernels."""
        self._weights, self._terms = weights, [UserKernel(name) for name in terms]
        self.max_trains, self._gains = builder.control.max_trains, builder.control.gains
        slots = num_envs * self.max_trains
        self._pending = np.zeros(slots, PENDING)
        self._observations = np.zeros((slots, builder.size), np.float32)
        self._masks = np.zeros((slots, builder.action_count), bool)
        self._notes = np.zeros((slots, note_size), np.float32)
        self._continues = np.zeros(slots, bool)
        self._control = builder.control
        self._own_rewards = np.zeros(slots)  # Blame, and users' terms.

    def start_episode(self, env_index: int, trains: int) -> None:
        _reset_slots(self._pending, self._continues, env_index * self.max_trains, self.max_trains, trains)

    def episode_returns(self, env_index: int, trains: int) -> np.ndarray:
        return self._pending["episode_return"][env_index * self.max_trains :][:trains]

    def open(self, decisions: Decisions, actions: np.ndarray, notes: np.ndarray | None) -> None:
        slots = decisions.slot
        self._observations[slots], self._masks[slots] = decisions.observation, decisions.mask
        if notes is not None:
            self._notes[slots] = notes
        _open_transitions(self._pending, slots, actions)

    def add_rewards(self, episodes: Any, env_indices: range) -> np.ndarray:
        """Returns the slots whose trajectory the step has ended."""
        first, end = env_indices.start * self.max_trains, env_indices.stop * self.max_trains
        envs = episodes, env_indices.start, env_indices.stop, self.max_trains
        if self._weights.blame:
            _charge_blame(*envs, self._control.queues(env_indices), self._weights.blame, self._own_rewards)
        else:
            self._own_rewards[first:end] = 0
        if self._terms:
            slots = first + np.flatnonzero(~self._pending["finished"][first:end])
            paid = np.empty((len(slots), 1), np.float32)
            signs = self._control.signs(env_indices).copy()
            signs["branches"], signs["actions"] = NOWHERE, 0  # Nobody is asked yet.
            for term in self._terms:
                self._own_rewards[slots] += term(episodes, slots, signs, paid)[:, 0]
        if self._gains is not None:  # Not discounted: they belong to the decision, however late they show.
            for field in ("reward", "episode_return"):
                self._pending[field][first:end] += self._weights.claim_weight * self._gains[first:end]
        finished = np.empty(end - first, np.int64)
        count = _add_rewards(*envs, self._weights, self._own_rewards, self._pending, finished)
        return finished[:count]

    def close(self, decisions: Decisions, finished: list[np.ndarray]) -> Transitions:
        """The transitions of the trains that decide again now, and of the trajectories that ended."""
        continuing = np.flatnonzero(self._pending["open"][decisions.slot])
        slots = np.concatenate([decisions.slot[continuing], *finished])
        closed = self._pending.take(slots)
        self._pending["open"][slots] = False
        continues = self._continues.take(slots)
        self._continues[slots] = True
        observation, mask = self._observations.take(slots, axis=0), self._masks.take(slots, axis=0)
        # An ended trajectory has no next decision, so its last one stands in, with a discount of 0.
        next_observation, next_mask = observation.copy(), mask.copy()
        next_observation[: len(continuing)] = decisions.observation.take(continuing, axis=0)
        next_mask[: len(continuing)] = decisions.mask.take(continuing, axis=0)
        return Transitions(
            slot=slots,
            observation=observation,
            mask=mask,
            action=closed["action"].copy(),
            reward=closed["reward"].astype(np.float32),
            discount=closed["discount"].astype(np.float32),
            next_observation=next_observation,
            next_mask=next_mask,
            ended=closed["finished"].copy(),
            note=self._notes.take(slots, axis=0),
            continues=continues,
        )

    def state(self, slots: slice = slice(None)) -> dict[str, Any]:
        return {
            "pending": self._pending[slots],
            "observations": self._observations[slots],
            "masks": self._masks[slots],
            "notes": self._notes[slots],
            "continues": self._continues[slots],
        }

    def restore(self, state: dict[str, Any], slots: slice = slice(None)) -> None:
        for name, array in self.state(slots).items():
            restore_array(array, state[name])


@jit
def _reset_slots(
    pending: np.ndarray, continues: np.ndarray, first: int, max_trains: int, trains: int
) -> None:
    for slot in range(first, first + max_trains):
        transition = pending[slot]
        transition.open = transition.deadlocked = continues[slot] = False
        transition.reward = transition.discount = transition.episode_return = 0.0
        transition.has_halted, transition.stops_behind, transition.prepaid = False, 0, 0.0
        transition.to_stop, transition.finished = UNREACHABLE, slot >= first + trains


@jit
def _open_transitions(pending: np.ndarray, slots: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(slots)):
        transition = pending[slots[row]]
        transition.open, transition.action = True, actions[row]
        transition.reward, transition.discount = 0.0, 1.0


@jit
def _charge_blame(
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
def _add_rewards(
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
