"""Each train's open transition: its last decision, and the reward that has followed since."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.policy import Decisions, Transitions
from reinforcement_learning.railway.compiled import allocating_kernel, inline_kernel, kernel
from reinforcement_learning.railway.episode import DONE, NOWHERE, Record, record_type

HALF_TOLL_TRAINS = 15  # The toll stands for delay to others, so it grows with the trains on the map.

ACCOUNT = record_type(
    open="?", action="i8", reward="f8", discount="f8", deadlocked="?", finished="?", journey_reward="f8"
)


class Shaping(NamedTuple):
    gamma: float
    penalty_weight: float
    arrival_bonus: float
    deadlock_penalty: float
    track_toll: float


class Ledger:
    def __init__(self, lanes: int, stride: int, state_size: int, action_count: int, note_size: int) -> None:
        self.stride = stride
        self.accounts = np.zeros(lanes * stride, ACCOUNT)
        self._observations = np.zeros((lanes * stride, state_size), np.float32)
        self._masks = np.zeros((lanes * stride, action_count), bool)
        self._notes = np.zeros((lanes * stride, note_size), np.float32)
        self._finished = np.zeros(lanes * stride, np.int64)
        self._finished_count = 0

    def start_episode(self, lane: int) -> None:
        self.accounts[lane * self.stride : (lane + 1) * self.stride] = 0

    def journey_rewards(self, lane: int, trains: int) -> np.ndarray:
        return self.accounts["journey_reward"][lane * self.stride : lane * self.stride + trains]

    def open(self, decisions: Decisions, actions: np.ndarray) -> None:
        slots = decisions.slot
        self._observations[slots], self._masks[slots] = decisions.observation, decisions.mask
        self._notes[slots] = decisions.note
        _open_accounts(self.accounts, slots, actions)

    def book_step(self, episodes: Any, shaping: Shaping) -> None:
        self._finished_count = _book_step(episodes, self.stride, shaping, self.accounts, self._finished)

    def close(self, decisions: Decisions) -> Transitions:
        """The transitions of the trains that decide again now, and of the journeys that the step ended."""
        continuing = np.flatnonzero(self.accounts["open"][decisions.slot])
        slots = np.concatenate([decisions.slot[continuing], self._finished[: self._finished_count]])
        self._finished_count = 0
        accounts = self.accounts.take(slots)
        self.accounts["open"][slots] = False
        observation, mask = self._observations.take(slots, axis=0), self._masks.take(slots, axis=0)
        # An ended journey has no next decision, so its last one stands in, with a discount of 0.
        next_observation, next_mask = observation.copy(), mask.copy()
        next_observation[: len(continuing)] = decisions.observation.take(continuing, axis=0)
        next_mask[: len(continuing)] = decisions.mask.take(continuing, axis=0)
        return Transitions(
            slot=slots,
            observation=observation,
            mask=mask,
            action=accounts["action"].copy(),
            reward=accounts["reward"].astype(np.float32),
            discount=accounts["discount"].astype(np.float32),
            next_observation=next_observation,
            next_mask=next_mask,
            ended=accounts["finished"].copy(),
            note=self._notes.take(slots, axis=0),
        )

    def state(self) -> dict[str, Any]:
        return {
            "accounts": self.accounts,
            "observations": self._observations,
            "masks": self._masks,
            "notes": self._notes,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in self.state().items():
            array[:] = state[name]


@kernel
def _open_accounts(accounts: np.ndarray, slots: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(slots)):
        account = accounts[slots[row]]
        account.open, account.action, account.reward, account.discount = True, actions[row], 0.0, 1.0


@allocating_kernel
def _book_step(
    episodes: Any, stride: int, shaping: Shaping, accounts: np.ndarray, finished: np.ndarray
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
            train, account = trains[handle], accounts[lane * stride + handle]
            if account.finished:
                continue
            reward = _shaped_reward(shaping, train, account, toll, clock.step_limit)
            account.journey_reward += reward
            account.reward += account.discount * reward
            account.discount *= shaping.gamma
            account.deadlocked = train.deadlocked
            if train.state == DONE or clock.over:
                account.finished, account.discount = True, 0.0
                if account.open:
                    finished[count] = lane * stride + handle
                    count += 1
    return count


@inline_kernel
def _shaped_reward(shaping: Shaping, train: Record, account: Record, toll: float, step_limit: int) -> float:
    reward = (shaping.penalty_weight * train.reward - toll * (train.node != NOWHERE)) / step_limit
    if train.state == DONE:
        reward += shaping.arrival_bonus
    if train.deadlocked and not account.deadlocked:
        reward -= shaping.deadlock_penalty
    return reward
