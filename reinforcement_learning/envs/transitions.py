"""Each train's open transition: its last decision, and the reward that has followed since."""

from typing import Any

import numpy as np

from reinforcement_learning.batches import Decisions, Transitions
from reinforcement_learning.envs.shaping import ShapingFlags, Weights, shaped_reward, toll_in
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.railway.episode import DONE, record_type, restore_array
from reinforcement_learning.railway.view import OwnFunction
from reinforcement_learning.user_code import listed_names

PENDING = record_type(
    open="?", action="i8", reward="f8", discount="f8", deadlocked="?", finished="?", journey_reward="f8"
)


class TransitionAssembler:
    """`open` at each decision, `add_rewards` after each step, and `close` at the next decision."""

    def __init__(self, flags: ShapingFlags, gamma: float, note_size: int) -> None:
        self._weights = Weights(gamma, *(getattr(flags, name) for name in Weights._fields[1:]))
        self._terms = [OwnFunction(name) for name in listed_names(flags.reward_terms)]
        self._note_size, self._claim_weight = note_size, flags.claim_weight

    def allocate(
        self, lanes: int, stride: int, state_size: int, action_count: int, gains: np.ndarray | None
    ) -> None:
        """`gains` are the control's."""
        if gains is None and self._claim_weight != ShapingFlags.claim_weight:
            raise KitError("Only --control dispatch has claims. Leave out --claim-weight.")
        self.stride, self._gains = stride, gains
        self._pending = np.zeros(lanes * stride, PENDING)
        self._observations = np.zeros((lanes * stride, state_size), np.float32)
        self._masks = np.zeros((lanes * stride, action_count), bool)
        self._notes = np.zeros((lanes * stride, self._note_size), np.float32)
        self._continues = np.zeros(lanes * stride, bool)
        self._own_rewards = np.zeros(lanes * stride if self._terms else 0)

    def start_episode(self, lane: int, trains: int) -> None:
        _reset_slots(self._pending, self._continues, lane * self.stride, self.stride, trains)

    def journey_rewards(self, lane: int, trains: int) -> np.ndarray:
        return self._pending["journey_reward"][lane * self.stride : lane * self.stride + trains]

    def open(self, decisions: Decisions, actions: np.ndarray, notes: np.ndarray | None) -> None:
        slots = decisions.slot
        self._observations[slots], self._masks[slots] = decisions.observation, decisions.mask
        if notes is not None:
            self._notes[slots] = notes
        _open_transitions(self._pending, slots, actions)

    def add_rewards(self, episodes: Any, lanes: range) -> np.ndarray:
        """Returns the slots whose journey the step has ended."""
        first, end = lanes.start * self.stride, lanes.stop * self.stride
        if self._terms:
            slots = first + np.flatnonzero(~self._pending["finished"][first:end])
            self._own_rewards[slots] = sum(term(episodes, self.stride, slots) for term in self._terms)
        if self._gains is not None:  # Not discounted: they belong to the decision, however late they show.
            for field in ("reward", "journey_reward"):
                self._pending[field][first:end] += self._claim_weight * self._gains[first:end]
        finished = np.empty(end - first, np.int64)
        arrays = self._own_rewards, self._pending, finished
        return finished[
            : _add_rewards(episodes, lanes.start, lanes.stop, self.stride, self._weights, *arrays)
        ]

    def close(self, decisions: Decisions, finished: list[np.ndarray]) -> Transitions:
        """The transitions of the trains that decide again now, and of the journeys that the step ended."""
        continuing = np.flatnonzero(self._pending["open"][decisions.slot])
        slots = np.concatenate([decisions.slot[continuing], *finished])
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


@kernel
def _reset_slots(pending: np.ndarray, continues: np.ndarray, first: int, stride: int, trains: int) -> None:
    for slot in range(first, first + stride):
        transition = pending[slot]
        transition.open = transition.deadlocked = continues[slot] = False
        transition.reward = transition.discount = transition.journey_reward = 0.0
        transition.finished = slot >= first + trains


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


@kernel
def _add_rewards(
    episodes: Any,
    first: int,
    end: int,
    stride: int,
    weights: Weights,
    own_rewards: np.ndarray,
    pending: np.ndarray,
    finished: np.ndarray,
) -> int:
    """Lists the slots whose open transition has become final, and counts them."""
    count = 0
    for lane in range(first, end):
        episode = episodes[lane]
        trains, clock, toll = episode.trains, episode.clock[0], toll_in(episode, weights)
        for handle in range(len(trains)):
            slot = lane * stride + handle
            train, transition = trains[handle], pending[slot]
            if transition.finished:
                continue
            reward = shaped_reward(weights, train, transition.deadlocked, toll, clock.step_limit)
            if len(own_rewards):
                reward += own_rewards[slot]
            transition.journey_reward += reward
            transition.reward += transition.discount * reward
            transition.discount *= weights.gamma
            transition.deadlocked = train.deadlocked
            if train.state == DONE or clock.over:
                transition.finished, transition.discount = True, 0.0
                if transition.open:
                    finished[count] = slot
                    count += 1
    return count
