"""Between the kit's batches and the starter kit's `act` and `step`, which take one train."""

import operator
from collections import defaultdict, deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions, Transitions, concatenate, take
from reinforcement_learning.errors import KitError, warn_once

MOST_REMEMBERED = 1000  # Of a train's calls to `act` that no `step` has reported on.


def goes_train_by_train(kind: type, method: str) -> bool:
    """Whether the class defines `act`, or `step`, later than its form for batches."""
    newest = next(own for own in map(vars, kind.__mro__) if {method, f"{method}_batch"} & own.keys())
    return f"{method}_batch" not in newest


def action_number(policy: Any, action: Any) -> int:
    try:
        return operator.index(getattr(action, "value", action))  # RailEnvActions has a value.
    except TypeError:
        raise KitError(f"{type(policy).__name__}.act returned {action!r}. Return a whole number.") from None


class PerTrainCalls:
    """Wraps a policy, and turns each batch into calls of its `act` or `step`."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy

    def act_batch(self, decisions: Decisions, eps: float) -> np.ndarray:
        return np.array([self._act_on(decisions, row, eps) for row in range(len(decisions.slot))], np.int64)

    def step_batch(self, transitions: Transitions) -> None:
        for row in range(len(transitions.slot)):
            self._step_on(transitions, row)

    def _act_on(self, decisions: Decisions, row: int, eps: float) -> int:
        action = self.policy.act(int(decisions.slot[row]), decisions.observation[row], eps)
        return action_number(self.policy, action)

    def _step_on(self, transitions: Transitions, row: int) -> None:
        slot, state, _, action, reward, _, next_state, _, ended, _ = (column[row] for column in transitions)
        self.policy.step(int(slot), state, int(action), float(reward), next_state, bool(ended))


class _Acted(NamedTuple):
    state: bytes
    action: int
    decision: Decisions


class LearnerCalls(PerTrainCalls):
    """Wraps a learner, and also goes the other way: a call of its `act` or `step` becomes a batch of one row.

    A subclass may override those and call its parent's. Then both happen, and the masks and discounts that
    the subclass was not told are filled in again.
    """

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self._acted: defaultdict[int, deque[_Acted]] = defaultdict(partial(deque, maxlen=MOST_REMEMBERED))
        self._cut_finder = CutFinder()
        # While a subclass's `act` or `step` runs: what the batch holds for its row.
        self._given_mask: np.ndarray | None = None
        self._given_row: Transitions | None = None

    def act(self, handle: int, state: Any, eps: float, mask: Any) -> int:
        learner, decision = (
            self.policy,
            self._decision(handle, state, self._given_mask if mask is None else mask),
        )
        if learner.evaluation_mode or not learner.note_size:
            return int(learner.choose(decision._replace(note=None), eps)[0])
        action = int(learner.choose(decision, eps)[0])
        self._acted[handle].append(_Acted(decision.observation.tobytes(), action, decision))
        return action

    def step(
        self, handle: int, state: Any, action: int, reward: float, next_state: Any, done: bool, *masks: Any
    ) -> None:
        learner, (mask, next_mask) = self.policy, masks
        given = self._given_row if self._given_row and self._given_row.slot[0] == handle else None
        discount = learner.config.gamma
        if given:
            mask = given.mask[0] if mask is None else mask
            next_mask = given.next_mask[0] if next_mask is None else next_mask
            discount = discount if given.ended[0] else given.discount[0]
        action, now = action_number(learner, action), self._decision(handle, state, mask)
        if given and action == given.action[0] and not goes_train_by_train(type(learner), "act"):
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
        (self._passed_on.append if self._given_row else learner.take_in)(self._cut_finder.mark(transition))

    def through_own_methods(self, transitions: Transitions) -> Transitions:
        """What is left of a batch after a subclass's `step`, with what its `act` has kept."""
        transitions = self._cut_finder.mark(transitions)
        if goes_train_by_train(type(self.policy), "step"):
            self._passed_on = [take(transitions, slice(0))]
            self.step_batch(transitions)
            return concatenate(self._passed_on)
        for row, action in enumerate(
            transitions.action if goes_train_by_train(type(self.policy), "act") else ()
        ):
            asked = self._decision(transitions.slot[row], transitions.observation[row], transitions.mask[row])
            _, _, transitions.mask[row], transitions.note[row] = self._as_acted(asked, action, has_mask=True)
        return transitions

    def _act_on(self, decisions: Decisions, row: int, eps: float) -> int:
        self._given_mask = decisions.mask[row]
        try:
            return super()._act_on(decisions, row, eps)
        finally:
            self._given_mask = None

    def _step_on(self, transitions: Transitions, row: int) -> None:
        self._given_row = take(transitions, np.array([row]))
        try:
            super()._step_on(self._given_row, 0)
        finally:
            self._given_row = None

    def _decision(self, handle: int, state: Any, mask: Any) -> Decisions:
        observation = np.array(state, np.float32).reshape(1, -1)
        self.policy.check_size(observation)
        legal = np.ones(self.policy.action_size, bool) if mask is None else np.array(mask, bool)
        return Decisions(
            np.array([handle]), observation, legal[None], np.zeros((1, self.policy.note_size), np.float32)
        )

    def _as_acted(self, decision: Decisions, action: int, has_mask: bool) -> Decisions:
        """With the extras that `act` kept. A loop may ask for several actions before it reports on one."""
        learner = self.policy
        if not learner.note_size:
            return decision
        acted, state = self._acted[int(decision.slot[0])], decision.observation.tobytes()
        if matches := [index for index, call in enumerate(acted) if call.state == state]:
            position = next((index for index in matches if acted[index].action == action), matches[0])
            *_, call = (acted.popleft() for _ in range(position + 1))
            decision = call.decision._replace(mask=decision.mask if has_mask else call.decision.mask)
            if call.action == action:
                return decision
        decision.mask[0, action] = True
        if "log_prob" in (extras := learner.extras.of(decision.note)):
            warn_once(
                f"{type(learner).__name__} is learning from an action that its own act() did not choose for "
                "that state. It cannot know how likely that was, and takes the network's probability."
            )
            logits = learner.outputs(decision.observation, extras["hidden"])[0][0]
            log_prob = logits[action] - np.logaddexp.reduce(logits[decision.mask[0]])
            extras["log_prob"][0] = max(log_prob, np.log(1e-8))
        return decision


class CutFinder:
    """A user's own loop has no way to say that it left a trajectory unfinished. So there, and only there, a
    transition is taken to continue its trajectory if it begins with the state that the last one led to.
    """

    def __init__(self) -> None:
        self._next_states: dict[int, bytes] = {}

    def mark(self, transitions: Transitions) -> Transitions:
        if transitions.continues is not None:
            return transitions
        continues = np.ones(len(transitions.slot), bool)
        for row, slot in enumerate(transitions.slot.tolist()):
            state = transitions.observation[row].tobytes()
            continues[row] = self._next_states.get(slot, state) == state
            self._next_states[slot] = transitions.next_observation[row].tobytes()
        return transitions._replace(continues=continues)
