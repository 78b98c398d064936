"""Trains say how early and how considerately they book their paths, and whether they claim better ones."""

from typing import Any

import numpy as np

from reinforcement_learning.control.base import Control
from reinforcement_learning.control.dispatch.memory import (
    ANSWER_NAMES,
    LEGAL,
    UNASKED,
    DispatchMemory,
    new_memory,
)
from reinforcement_learning.control.dispatch.rounds import close_round, open_round
from reinforcement_learning.kernels.compiled_list import CompiledList
from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.planning.execution import choose_actions
from reinforcement_learning.planning.plan import Plan, empty_plan, plan_state, restore_plan
from reinforcement_learning.planning.reservations import next_to_use
from reinforcement_learning.planning.retiming import next_move, ready_for
from reinforcement_learning.planning.timing import refuse_gradual_speeds
from reinforcement_learning.railway.episode import LEFT, NOBODY, RIGHT, Episode, restore_array
from reinforcement_learning.railway.waits import BLOCKED, CHOSE, is_waiting, note_wait

_STATE = ("round", "requests", "offers", "spare_journeys", "spare_visits")


class Dispatch(Control):
    name = "dispatch"
    action_names = ANSWER_NAMES
    unasked_mask = tuple(LEGAL[UNASKED].tolist())
    gains: np.ndarray

    def open(self, episodes: CompiledList[Episode], shares: list[range], stride: int) -> None:
        super().open(episodes, shares, stride)
        self.plans: CompiledList[Plan] = CompiledList()
        self.memories: CompiledList[DispatchMemory] = CompiledList()
        self.gains = np.zeros(shares[-1].stop * stride)
        self._share_of = [index for index, share in enumerate(shares) for _ in share]
        self._latest_plans: dict[int, Plan] = {}  # By share. A thread's plans have one working space.

    def start(self, lane: int, seed: int) -> None:
        super().start(lane, seed)
        episode, share = self.episodes.items[lane], self._share_of[lane]
        refuse_gradual_speeds(episode)
        plan = self._latest_plans[share] = empty_plan(episode, self._latest_plans.get(share))
        self.plans.put(lane, plan)
        self.memories.put(lane, new_memory(plan))

    def ask(self, lanes: range, slots: np.ndarray, masks: np.ndarray) -> int:
        return _ask(*self._typed(), lanes.start, lanes.stop, self.stride, slots, masks)

    def command(self, lanes: range, choices: np.ndarray) -> None:
        _drive(*self._typed(), lanes.start, lanes.stop, self.stride, choices, self.gains, self._waits)

    def _find_blockers(self, lane: int, waits: np.ndarray) -> None:
        _find_blockers(self.episodes.typed, self.plans.typed, lane, waits)

    def _typed(self) -> tuple[Any, Any, Any]:
        return self.episodes.typed, self.plans.typed, self.memories.typed

    def _items(self, lane: int) -> tuple[Episode, Plan, DispatchMemory]:
        return self.episodes.items[lane], self.plans.items[lane], self.memories.items[lane]

    def lane_state(self, lane: int) -> dict[str, Any]:
        _, plan, memory = self._items(lane)
        own = {name: getattr(memory, name) for name in _STATE}
        return super().lane_state(lane) | own | {"plan": plan_state(plan)}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        super().restore_lane(lane, state)
        _, plan, memory = self._items(lane)
        restore_plan(plan, state["plan"])
        for name in _STATE:
            restore_array(getattr(memory, name), state[name])


@kernel
def _ask(
    episodes: Any,
    plans: Any,
    memories: Any,
    first: int,
    end: int,
    stride: int,
    slots: np.ndarray,
    masks: np.ndarray,
) -> int:
    count = 0
    for lane in range(first, end):
        episode, memory = episodes[lane], memories[lane]
        if episode.clock[0].over:
            continue
        if memory.round[0].step != episode.clock[0].step:  # A loop of one's own may ask twice in a step.
            open_round(episode, plans[lane], memory)
        for handle in range(len(memory.requests)):
            question = memory.requests[handle].question
            if question != UNASKED:
                slots[count] = lane * stride + handle
                for answer in range(masks.shape[1]):
                    masks[count, answer] = LEGAL[question, answer]
                count += 1
    return count


@kernel
def _drive(
    episodes: Any,
    plans: Any,
    memories: Any,
    first: int,
    end: int,
    stride: int,
    choices: np.ndarray,
    gains: np.ndarray,
    waits: np.ndarray,
) -> None:
    for lane in range(first, end):
        episode, actions = episodes[lane], memories[lane].actions
        for slot in range(lane * stride, (lane + 1) * stride):
            gains[slot] = 0.0
        if episode.clock[0].over:
            continue
        if memories[lane].round[0].asked:
            close_round(
                episode, plans[lane], memories[lane], choices[lane * stride :], gains[lane * stride :]
            )
        choose_actions(episode, plans[lane], actions)
        for handle in range(len(actions)):
            train = episode.trains[handle]
            train.action = actions[handle]
            note_wait(
                episode,
                train,
                waits[lane * stride + handle],
                BLOCKED if LEFT <= train.action <= RIGHT else CHOSE,
            )


@kernel
def _find_blockers(episodes: Any, plans: Any, lane: int, waits: np.ndarray) -> None:
    """A train that could move sooner waits for the one that has booked its next cell before it."""
    episode, plan = episodes[lane], plans[lane]
    for handle in range(len(waits)):
        index, wait, ahead = next_move(episode, plan, handle), waits[handle], NOBODY
        if is_waiting(episode, episode.trains[handle], wait) and index < plan.journeys[handle].length:
            visit = plan.visits[handle, index]
            if visit.enter > ready_for(episode, plan, handle, index):
                ahead = next_to_use(plan, episode.nodes[visit.node].resource)
        wait.blockers[0] = wait.blockers[1] = NOBODY if ahead == handle else ahead
        if wait.blockers[0] != NOBODY:
            wait.reason = BLOCKED
