"""The starter kit's `act` and `step` on the built-in learners, for loops and subclasses of one's own."""

from collections import defaultdict, deque
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.batches import Decisions, Transitions, concatenate, take
from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.per_train import CutFinder, PerTrainAdapter, action_number
from reinforcement_learning.policy import Policy

MOST_REMEMBERED = 1000  # Of a train's calls to `act` that no `step` has reported on.


class _Acted(NamedTuple):
    state: bytes
    action: int
    decision: Decisions


class OwnLoopMethods(Policy):
    """Each call is a batch of one row.

    A subclass's `act` or `step` is not told masks or discounts. When it calls ours, we fill them in from the
    row that the trainer gave it.
    """

    state_size: int
    action_size: int
    evaluation_mode: bool
    config: Any

    _given_mask: np.ndarray | None = None
    _given_row: Transitions | None = None
    _warned = False

    def _choose(self, decisions: Decisions, eps: float) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, transitions: Transitions) -> None:
        raise NotImplementedError

    def act(self, handle: int, state: Any, eps: float = 0.0, mask: Any = None) -> int:
        decision = self._decision(handle, state, self._given_mask if mask is None else mask)
        action = int(self._choose(decision, eps)[0])
        if self.note_size and not self.evaluation_mode:
            self._acted[handle].append(_Acted(decision.observation.tobytes(), action, decision))
        return action

    def step(
        self,
        handle: int,
        state: Any,
        action: int,
        reward: float,
        next_state: Any,
        done: bool,
        mask: Any = None,
        next_mask: Any = None,
    ) -> None:
        if self.evaluation_mode:
            return
        given, discount = self._given_row, self.config.gamma
        if given is not None and given.slot[0] != handle:
            given = None
        if given is not None:
            mask, next_mask = (
                given.mask[0] if mask is None else mask,
                given.next_mask[0] if next_mask is None else next_mask,
            )
            discount = discount if given.ended[0] else given.discount[0]
        action, now = action_number(self, action), self._decision(handle, state, mask)
        if given is not None and self.works_in_batches and action == given.action[0]:
            now = now._replace(note=given.note)
        else:
            now = self._as_acted(now, action, has_mask=mask is not None)
        then = self._decision(handle, state if done and next_state is None else next_state, next_mask)
        transition = Transitions(
            slot=now.slot,
            observation=now.observation,
            mask=now.mask,
            action=np.array([action]),
            reward=np.array([reward], np.float32),
            discount=np.array([0 if done else discount], np.float32),
            next_observation=then.observation,
            next_mask=then.mask,
            ended=np.array([bool(done)]),
            note=now.note,
            continues=given and given.continues,
        )
        (self._learn if self._given_row is None else self._passed_on.append)(
            self._cut_finder.label(transition)
        )

    def _act_through_subclass(self, decisions: Decisions, eps: float) -> np.ndarray:
        actions = np.zeros(len(decisions.slot), np.int64)
        try:
            for row, slot in enumerate(decisions.slot.tolist()):
                self._given_mask = decisions.mask[row]
                actions[row] = action_number(self, self.act(slot, decisions.observation[row], eps))
        finally:
            self._given_mask = None
        return actions

    def _step_through_subclass(self, transitions: Transitions) -> None:
        """What it passes on is learned from as one batch, as it would be without the subclass."""
        self._passed_on = [take(transitions, slice(0))]
        try:
            for row in range(len(transitions.slot)):
                self._given_row = Transitions(*(column[[row]] for column in transitions))
                self._given_row.continues = (
                    None if transitions.continues is None else transitions.continues[[row]]
                )
                PerTrainAdapter(self).step_on_each(self._given_row)
        finally:
            self._given_row = None
        if not self.evaluation_mode:
            self._learn(concatenate(self._passed_on))

    def _decision(self, handle: int, state: Any, mask: Any) -> Decisions:
        observation = np.array(state, np.float32).reshape(1, -1)
        if observation.size != self.state_size:
            raise KitError(f"This policy takes {self.state_size} values, and was given {observation.size}.")
        legal = np.ones(self.action_size, bool) if mask is None else np.array(mask, bool)
        return Decisions(
            np.array([handle]), observation, legal[None], np.zeros((1, self.note_size), np.float32)
        )

    def _as_acted(self, decision: Decisions, action: int, has_mask: bool) -> Decisions:
        """With the note that `act` wrote. A loop may ask for several actions before it reports on one."""
        if not self.note_size:
            return decision
        acted, state = self._acted[int(decision.slot[0])], decision.observation.tobytes()
        matches = [index for index, call in enumerate(acted) if call.state == state]
        if matches:
            for _ in range(
                next((index for index in matches if acted[index].action == action), matches[0]) + 1
            ):
                call = acted.popleft()
            decision = call.decision._replace(mask=decision.mask if has_mask else call.decision.mask)
            if call.action == action:
                return decision
        decision.mask[0, action] = True
        self._note_foreign_action(decision, action)
        return decision

    def _note_foreign_action(self, decision: Decisions, action: int) -> None:
        """Complete the note of an action that this learner did not choose."""

    def _notify_once(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            notify(message)

    def _completed(self, transitions: Transitions) -> Transitions:
        """Add what transitions lack that were made by hand, or by a subclass that acts train by train."""
        if not self.works_in_batches:
            for row, action in enumerate(transitions.action.tolist()):
                decision = self._decision(
                    transitions.slot[row], transitions.observation[row], transitions.mask[row]
                )
                _, _, transitions.mask[row], transitions.note[row] = self._as_acted(
                    decision, action, has_mask=True
                )
        return self._cut_finder.label(transitions)

    @cached_property
    def _acted(self) -> defaultdict[int, deque[_Acted]]:
        return defaultdict(partial(deque, maxlen=MOST_REMEMBERED))

    @cached_property
    def _cut_finder(self) -> CutFinder:
        return CutFinder()
