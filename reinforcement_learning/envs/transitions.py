"""Each train's open transition: its last decision, and the reward that has followed since."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.batches import Decisions, Transitions
from reinforcement_learning.kernels.compiler import allocating_kernel, inline_kernel, kernel
from reinforcement_learning.railway.episode import DONE, NOWHERE, Record, record_type, restore_array

HALF_TOLL_TRAINS = 15  # The toll stands for delay to others, so it grows with the trains on the map.

PENDING = record_type(
    open="?", action="i8", reward="f8", discount="f8", deadlocked="?", finished="?", journey_reward="f8"
)


class Shaping(NamedTuple):
    gamma: float
    penalty_weight: float
    arrival_bonus: float
    deadlock_penalty: float
    track_toll: float


class TransitionAssembler:
    """`open` at each decision, `add_rewards` after each step, and `close` at the next decision."""

    def __init__(self, shaping: Shaping, note_size: int) -> None:
        self.shaping, self._note_size = shaping, note_size

    def allocate(self, lanes: int, stride: int, state_size: int, action_count: int) -> None:
        self.stride = stride
        self._pending = np.zeros(lanes * stride, PENDING)
        self._observations = np.zeros((lanes * stride, state_size), np.float32)
        self._masks = np.zeros((lanes * stride, action_count), bool)
        self._notes = np.zeros((lanes * stride, self._note_size), np.float32)
        self._continues = np.zeros(lanes * stride, bool)
        self._finished = np.zeros(lanes * stride, np.int64)
        self._finished_count = 0

    def start_episode(self, lane: int) -> None:
        self._pending[lane * self.stride : (lane + 1) * self.stride] = 0
        self._continues[lane * self.stride : (lane + 1) * self.stride] = False

    def journey_rewards(self, lane: int, trains: int) -> np.ndarray:
        return self._pending["journey_reward"][lane * self.stride : lane * self.stride + trains]

    def open(self, decisions: Decisions, actions: np.ndarray, notes: np.ndarray | None) -> None:
        slots = decisions.slot
        self._observations[slots], self._masks[slots] = decisions.observation, decisions.mask
        if notes is not None:
            self._notes[slots] = notes
        _open_transitions(self._pending, slots, actions)

    def add_rewards(self, episodes: Any) -> None:
        self._finished_count = _add_rewards(
            episodes, self.stride, self.shaping, self._pending, self._finished
        )

    def close(self, decisions: Decisions) -> Transitions:
        """The transitions of the trains that decide again now, and of the journeys that the step ended."""
        continuing = np.flatnonzero(self._pending["open"][decisions.slot])
        slots = np.concatenate([decisions.slot[continuing], self._finished[: self._finished_count]])
        self._finished_count = 0
        closed = self._pending.take(slots)
        self._pending["open"][slots] = False
        continues = self._continues.take(slots)
        self._continues[slots] = True
        observation, mask = self._observations.take(slots, axis=0), self._masks.take(slots, axis=0)
        # An ended journey has no next decision, so its last one stands in, with a discount of 0.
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

    def state(self) -> dict[str, Any]:
        return {
            "pending": self._pending,
            "observations": self._observations,
            "masks": self._masks,
            "notes": self._notes,
            "continues": self._continues,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in self.state().items():
            restore_array(array, state[name])


@kernel
def _open_transitions(pending: np.ndarray, slots: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(slots)):
        transition = pending[slots[row]]
        transition.open, transition.action, transition.reward, transition.discount = (
            True,
            actions[row],
            0.0,
            1.0,
        )


@allocating_kernel
def _add_rewards(
    episodes: Any, stride: int, shaping: Shaping, pending: np.ndarray, finished: np.ndarray
) -> int:
    """Lists the slots whose open transition has become final, and counts them."""
    count = 0
    for lane in range(len(episodes)):
        episode = episodes[lane]
        trains, clock = episode.trains, episode.clock[0]
        on_map = 0
        for train in trains:
            on_map += train.node != NOWHERE
        toll = shaping.track_toll * on_map / (on_map + HALF_TOLL_TRAINS)
        for handle in range(len(trains)):
            train, transition = trains[handle], pending[lane * stride + handle]
            if transition.finished:
                continue
            reward = _shaped_reward(shaping, train, transition, toll, clock.step_limit)
            transition.journey_reward += reward
            transition.reward += transition.discount * reward
            transition.discount *= shaping.gamma
            transition.deadlocked = train.deadlocked
            if train.state == DONE or clock.over:
                transition.finished, transition.discount = True, 0.0
                if transition.open:
                    finished[count] = lane * stride + handle
                    count += 1
    return count


@inline_kernel
def _shaped_reward(
    shaping: Shaping, train: Record, transition: Record, toll: float, step_limit: int
) -> float:
    reward = (shaping.penalty_weight * train.reward - toll * (train.node != NOWHERE)) / step_limit
    if train.state == DONE:
        reward += shaping.arrival_bonus
    if train.deadlocked and not transition.deadlocked:
        reward -= shaping.deadlock_penalty
    return reward
