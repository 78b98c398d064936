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
from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.planning.mcp import choose_actions
from reinforcement_learning.planning.plan import Plan, empty_plan, plan_state, restore_plan
from reinforcement_learning.planning.reservations import next_to_use
from reinforcement_learning.planning.retiming import next_move, ready_for
from reinforcement_learning.planning.timing import refuse_gradual_speeds
from reinforcement_learning.railway.episode import LEFT, NOBODY, NOWHERE, RIGHT, Episode, restore_array
from reinforcement_learning.railway.waits import BLOCKED, CHOSE, is_waiting, note_wait

_STATE = ("round", "requests", "offers", "spare_journeys", "spare_visits")


class Dispatch(Control):
    name = "dispatch"
    action_names = ANSWER_NAMES
    unasked_mask = tuple(LEGAL[UNASKED].tolist())
    gains: np.ndarray

    def open(self, episodes: CompiledList[Episode], shares: list[range], max_trains: int) -> None:
        super().open(episodes, shares, max_trains)
        self.plans: CompiledList[Plan] = CompiledList()
        self.memories: CompiledList[DispatchMemory] = CompiledList()
        self.gains = np.zeros(shares[-1].stop * max_trains)
        self._share_of = [index for index, share in enumerate(shares) for _ in share]
        self._latest_plans: dict[int, Plan] = {}  # By share. A thread's plans have one working space.

    def start(self, env_index: int, seed: int) -> None:
        super().start(env_index, seed)
        episode, share = self.episodes.items[env_index], self._share_of[env_index]
        refuse_gradual_speeds(episode)
        plan = self._latest_plans[share] = empty_plan(episode, self._latest_plans.get(share))
        self.plans.put(env_index, plan)
        self.memories.put(env_index, new_memory(plan))

    def ask(self, env_indices: range, slots: np.ndarray, masks: np.ndarray) -> int:
        return _ask(*self.for_kernels(), env_indices.start, env_indices.stop, slots, masks)

    def command(self, env_indices: range, choices: np.ndarray) -> None:
        _drive(*self.for_kernels(), env_indices.start, env_indices.stop, choices, self.gains, self.waits)

    def _find_blockers(self, env_indices: range, for_blame: bool) -> None:
        for env_index in env_indices:
            _find_blockers(self.episodes.typed, self.plans.typed, env_index, self._waits_in(env_index))

    def for_kernels(self) -> tuple[Any, Any, Any, int]:
        """The first arguments of a kernel that serves many episodes."""
        return self.episodes.typed, self.plans.typed, self.memories.typed, self.max_trains

    def env_state(self, env_index: int) -> dict[str, Any]:
        own = {name: getattr(self.memories.items[env_index], name) for name in _STATE}
        return super().env_state(env_index) | own | {"plan": plan_state(self.plans.items[env_index])}

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        super().restore_env(env_index, state)
        restore_plan(self.plans.items[env_index], state["plan"])
        for name in _STATE:
            restore_array(getattr(self.memories.items[env_index], name), state[name])


@jit
def _ask(
    episodes: Any,
    plans: Any,
    memories: Any,
    max_trains: int,
    first: int,
    end: int,
    slots: np.ndarray,
    masks: np.ndarray,
) -> int:
    count = 0
    for env_index in range(first, end):
        episode, memory = episodes[env_index], memories[env_index]
        if episode.clock[0].over:
            continue
        if memory.round[0].step != episode.clock[0].step:  # A loop of one's own may ask twice in a step.
            open_round(episode, plans[env_index], memory)
        for handle in range(len(memory.requests)):
            question = memory.requests[handle].question
            if question != UNASKED:
                slots[count] = env_index * max_trains + handle
                for answer in range(masks.shape[1]):
                    masks[count, answer] = LEGAL[question, answer]
                count += 1
    return count


@jit
def _drive(
    episodes: Any,
    plans: Any,
    memories: Any,
    max_trains: int,
    first: int,
    end: int,
    choices: np.ndarray,
    gains: np.ndarray,
    waits: np.ndarray,
) -> None:
    for env_index in range(first, end):
        episode, plan, memory = episodes[env_index], plans[env_index], memories[env_index]
        first_slot, actions = env_index * max_trains, memory.actions
        for slot in range(first_slot, first_slot + max_trains):
            gains[slot] = 0.0
        if episode.clock[0].over:
            continue
        if memory.round[0].asked:
            close_round(episode, plan, memory, choices[first_slot:], gains[first_slot:])
        choose_actions(episode, plan, actions)
        for handle in range(len(actions)):
            train = episode.trains[handle]
            train.action = actions[handle]
            # No answer keeps a train at home. It is there for want of a path that begins now.
            is_blocked = train.node == NOWHERE or LEFT <= train.action <= RIGHT
            note_wait(episode, train, waits[first_slot + handle], BLOCKED if is_blocked else CHOSE)


@jit
def _find_blockers(episodes: Any, plans: Any, env_index: int, waits: np.ndarray) -> None:
    """A train that could move sooner waits for the one that has booked its next cell before it."""
    episode, plan = episodes[env_index], plans[env_index]
    for handle in range(len(waits)):
        index, wait, ahead = next_move(episode, plan, handle), waits[handle], NOBODY
        if is_waiting(episode, episode.trains[handle], wait) and index < plan.journeys[handle].length:
            visit = plan.visits[handle, index]
            if visit.enter > ready_for(episode, plan, handle, index):
                ahead = next_to_use(plan, episode.nodes[visit.node].resource)
        wait.blockers[0] = wait.blockers[1] = NOBODY if ahead == handle else ahead
        if wait.blockers[0] != NOBODY:
            wait.reason = BLOCKED
