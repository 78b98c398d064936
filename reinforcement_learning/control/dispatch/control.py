"""At the start, and again after a delay, a train says how early and how considerately it books its path."""

from typing import Any

import numpy as np

from reinforcement_learning.control.base import Control
from reinforcement_learning.control.dispatch.booking import (
    book_in_order,
    choose_who_is_asked,
)
from reinforcement_learning.control.dispatch.demand import survey_paths
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES, ANSWERS, DispatchMemory, new_memory
from reinforcement_learning.kernels.compiled_list import CompiledList
from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.planning.construction import appraise, plan_trains_on_map
from reinforcement_learning.planning.execution import DELAYED, OFF_PLAN, ON_TIME, choose_actions, track_trains
from reinforcement_learning.planning.plan import Plan, empty_plan, plan_state, restore_plan
from reinforcement_learning.planning.reservations import next_to_use
from reinforcement_learning.planning.retiming import next_move, ready_for, retime
from reinforcement_learning.planning.timing import refuse_gradual_speeds
from reinforcement_learning.railway.episode import LEFT, NOBODY, RIGHT, Episode, restore_array
from reinforcement_learning.railway.waits import BLOCKED, CHOSE, is_waiting, note_wait

UNANSWERED = OFF_PLAN + 1  # News for a second `ask` in one step, as a loop of one's own may make.


class Dispatch(Control):
    name = "dispatch"
    action_names = ANSWER_NAMES
    unasked_mask = (True, *[False] * (len(ANSWER_NAMES) - 1))

    def open(self, episodes: CompiledList[Episode], shares: list[range], stride: int) -> None:
        super().open(episodes, shares, stride)
        self.plans: CompiledList[Plan] = CompiledList()
        self.memories: CompiledList[DispatchMemory] = CompiledList()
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
        news, count = np.empty(len(lanes), np.int64), 0
        _follow_trains(*self._typed(), lanes.start, news)
        for index in np.flatnonzero(news != ON_TIME).tolist():
            handles = self._open_round(lanes[index], news[index])
            slots[count : count + len(handles)] = lanes[index] * self.stride + handles
            count += len(handles)
        masks[:count] = True
        return count

    def _open_round(self, lane: int, news: int) -> np.ndarray:
        """Returns the handles of those asked."""
        episode, plan, memory = self._items(lane)
        if news == OFF_PLAN:  # As at the start, or after somebody else has driven.
            for array in (plan.booking_counts, plan.journeys, memory.requests):
                array.fill(0)
            plan_trains_on_map(episode, plan)
        elif news == DELAYED:
            retime(episode, plan)
        if news != UNANSWERED:
            appraise(episode, plan)
            choose_who_is_asked(episode, plan, memory)
            survey_paths(episode, plan, memory)
        return np.flatnonzero(memory.requests["asked"])

    def command(self, lanes: range, choices: np.ndarray) -> None:
        open_rounds = np.empty(len(lanes), np.int64)
        for lane in open_rounds[: _list_open_rounds(self.memories.typed, lanes.start, open_rounds)].tolist():
            self._close_round(lane, choices[lane * self.stride :])
        _drive(*self._typed(), lanes.start, lanes.stop, self.stride, self._waits)

    def _close_round(self, lane: int, choices: np.ndarray) -> None:
        episode, plan, memory = self._items(lane)
        handles, is_first = np.flatnonzero(memory.requests["asked"]), not memory.requests["times_asked"].any()
        answers = ANSWERS[np.maximum(choices[handles], 0)]
        places = episode.trains["earliest_departure"][handles] + answers[:, 0] * episode.clock["step_limit"]
        order = np.argsort(places, kind="stable")
        book_in_order(episode, plan, memory, handles[order], answers[order])
        if not is_first:  # Those who waited for a train that has made way need not any more.
            retime(episode, plan)

    def _find_blockers(self, lane: int, waits: np.ndarray) -> None:
        _find_blockers(self.episodes.typed, self.plans.typed, lane, waits)

    def _typed(self) -> tuple[Any, Any, Any]:
        return self.episodes.typed, self.plans.typed, self.memories.typed

    def _items(self, lane: int) -> tuple[Episode, Plan, DispatchMemory]:
        return self.episodes.items[lane], self.plans.items[lane], self.memories.items[lane]

    def lane_state(self, lane: int) -> dict[str, Any]:
        _, plan, memory = self._items(lane)
        return super().lane_state(lane) | {
            "plan": plan_state(plan),
            "round": memory.round,
            "requests": memory.requests,
        }

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        super().restore_lane(lane, state)
        _, plan, memory = self._items(lane)
        restore_plan(plan, state["plan"])
        restore_array(memory.round, state["round"])
        restore_array(memory.requests, state["requests"])


@kernel
def _follow_trains(episodes: Any, plans: Any, memories: Any, first: int, news: np.ndarray) -> None:
    for index in range(len(news)):
        episode, this_round = episodes[first + index], memories[first + index].round[0]
        clock = episode.clock[0]
        if clock.over or this_round.step == clock.step:
            news[index] = UNANSWERED if this_round.asked else ON_TIME
        elif this_round.step < 0 or this_round.asked:
            news[index], this_round.asked = OFF_PLAN, 0
        else:
            news[index] = track_trains(episode, plans[first + index])
        this_round.step = clock.step


@kernel
def _list_open_rounds(memories: Any, first: int, lanes: np.ndarray) -> int:
    count = 0
    for lane in range(first, first + len(lanes)):
        if memories[lane].round[0].asked:
            lanes[count], count = lane, count + 1
    return count


@kernel
def _drive(
    episodes: Any, plans: Any, memories: Any, first: int, end: int, stride: int, waits: np.ndarray
) -> None:
    for lane in range(first, end):
        episode, actions = episodes[lane], memories[lane].actions
        if episode.clock[0].over:
            continue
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
