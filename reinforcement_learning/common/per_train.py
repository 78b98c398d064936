"""The adapter between the kit's batches and the starter kit's `act` and `step`, which take one train.

Nothing else in the kit knows per-train calls. There are three cases:

- A user's class defines `act` or `step`. `PerTrainAdapter` turns each batch into calls of those.
- A user's loop calls `act` or `step` of a built-in learner. `LearnerAdapter` makes each a batch of one row.
- A user's subclass of a learner overrides them, and calls its parent's. Then both happen, and the masks and
  discounts that the subclass was not told are filled in again.
"""

import operator
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions, Transitions, concatenate, take
from reinforcement_learning.errors import KitError, warn_once

MOST_REMEMBERED = 1000  # Of a train's calls to `act` that no `step` has reported on.


class PerTrainAdapter:
    """The base of `Policy`."""

    act: Callable[..., Any]
    step: Callable[..., None]
    act_batch: Callable[..., np.ndarray]
    works_in_batches: ClassVar[bool] = False  # If not, it gets one episode at a time, and a slot is a handle.

    def __init_subclass__(cls) -> None:
        """A batch method that is older than its per-train one would pass that by, so it is replaced."""
        super().__init_subclass__()
        for method, on_each in (("act", cls._act_on_each), ("step", cls._step_on_each)):
            names = {method, f"{method}_batch"}
            newest = next(own for own in map(vars, cls.__mro__) if names & own.keys())
            if f"{method}_batch" not in newest:
                setattr(cls, f"{method}_batch", on_each)
        if "works_in_batches" not in vars(cls):
            cls.works_in_batches = cls.act_batch is not cls._act_on_each

    def _act_on_each(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        rows = zip(decisions.slot.tolist(), decisions.observation, strict=True)
        return np.array([action_number(self, self.act(slot, state, eps)) for slot, state in rows], np.int64)

    def _step_on_each(self, transitions: Transitions) -> None:
        for row, slot in enumerate(transitions.slot.tolist()):
            self.step(
                slot,
                transitions.observation[row],
                int(transitions.action[row]),
                float(transitions.reward[row]),
                transitions.next_observation[row],
                bool(transitions.ended[row]),
            )


def action_number(policy: Any, action: Any) -> int:
    try:
        return operator.index(getattr(action, "value", action))  # RailEnvActions has a value.
    except TypeError:
        raise KitError(f"{type(policy).__name__}.act returned {action!r}. Return a whole number.") from None


class _Acted(NamedTuple):
    state: bytes
    action: int
    decision: Decisions


class LearnerAdapter(PerTrainAdapter):
    """A base of `Learner`, which has all that is only declared here."""

    state_size: int
    action_size: int
    note_size: int
    evaluation_mode: bool
    config: Any
    extras: Any
    outputs: Callable[..., Any]
    _act_batch: Callable[..., np.ndarray]
    _learn: Callable[..., None]

    # While a subclass's `act` or `step` runs: what the batch holds for its row.
    _given_mask: np.ndarray | None = None
    _given_row: Transitions | None = None

    def act(self, handle: int, state: Any, eps: float = 0.0, mask: Any = None) -> int:
        """As `Policy.act`. `mask` says which actions are legal."""
        decision = self._decision(handle, state, self._given_mask if mask is None else mask)
        if self.evaluation_mode or not self.note_size:
            return int(self._act_batch(decision._replace(note=None), eps)[0])
        action = int(self._act_batch(decision, eps)[0])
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
        """As `Policy.step`. It continues a train's trajectory if `state` is its last `next_state`."""
        if self.evaluation_mode:
            return
        given = self._given_row if self._given_row and self._given_row.slot[0] == handle else None
        discount = self.config.gamma
        if given:
            mask = given.mask[0] if mask is None else mask
            next_mask = given.next_mask[0] if next_mask is None else next_mask
            discount = discount if given.ended[0] else given.discount[0]
        action, now = action_number(self, action), self._decision(handle, state, mask)
        if given and self.works_in_batches and action == given.action[0]:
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
        (self._passed_on.append if self._given_row else self._learn)(self._cut_finder.mark(transition))

    def _act_on_each(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        actions = np.zeros(len(decisions.slot), np.int64)
        try:
            for row, slot in enumerate(decisions.slot.tolist()):
                self._given_mask = decisions.mask[row]
                actions[row] = action_number(self, self.act(slot, decisions.observation[row], eps))
        finally:
            self._given_mask = None
        return actions

    def _step_on_each(self, transitions: Transitions) -> None:
        """What the subclass passes on is learned from as one batch, as it would be without the subclass."""
        self._check_notes(transitions)
        transitions, self._passed_on = self._cut_finder.mark(transitions), [take(transitions, slice(0))]
        try:
            for row in range(len(transitions.slot)):
                self._given_row = take(transitions, np.array([row]))
                super()._step_on_each(self._given_row)
        finally:
            self._given_row = None
        if not self.evaluation_mode:
            self._learn(concatenate(self._passed_on))

    def _completed(self, transitions: Transitions) -> Transitions:
        """Add what transitions lack that were made by hand, or by a subclass that acts train by train."""
        self._check_notes(transitions)
        for row, action in enumerate(() if self.works_in_batches else transitions.action.tolist()):
            asked = self._decision(transitions.slot[row], transitions.observation[row], transitions.mask[row])
            _, _, transitions.mask[row], transitions.note[row] = self._as_acted(asked, action, has_mask=True)
        return self._cut_finder.mark(transitions)

    def _check_notes(self, transitions: Transitions) -> None:
        size = 0 if self.evaluation_mode else self.note_size
        if size and np.shape(transitions.note)[1:] != (size,):
            raise KitError(f"This learner needs its notes back. Give VectorEnv note_size={size}.")

    def _decision(self, handle: int, state: Any, mask: Any) -> Decisions:
        observation = np.array(state, np.float32).reshape(1, -1)
        if observation.size != self.state_size:
            raise KitError(f"This policy takes {self.state_size} values, and was given {observation.size}.")
        legal = np.ones(self.action_size, bool) if mask is None else np.array(mask, bool)
        note = np.zeros((1, self.note_size), np.float32)
        return Decisions(np.array([handle]), observation, legal[None], note)

    def _as_acted(self, decision: Decisions, action: int, has_mask: bool) -> Decisions:
        """With the extras that `act` kept. A loop may ask for several actions before it reports on one."""
        if not self.note_size:
            return decision
        acted, state = self._acted[int(decision.slot[0])], decision.observation.tobytes()
        if matches := [index for index, call in enumerate(acted) if call.state == state]:
            position = next((index for index in matches if acted[index].action == action), matches[0])
            *_, call = (acted.popleft() for _ in range(position + 1))
            decision = call.decision._replace(mask=decision.mask if has_mask else call.decision.mask)
            if call.action == action:
                return decision
        decision.mask[0, action] = True
        if "log_prob" in (extras := self.extras.of(decision.note)):
            warn_once(
                f"{type(self).__name__} is learning from an action that its own act() did not choose for "
                "that state. It cannot know how likely that was, and takes the network's probability."
            )
            logits = self.outputs(decision.observation, extras["hidden"])[0][0]
            log_prob = logits[action] - np.logaddexp.reduce(logits[decision.mask[0]])
            extras["log_prob"][0] = max(log_prob, np.log(1e-8))
        return decision

    @cached_property
    def _acted(self) -> defaultdict[int, deque[_Acted]]:
        return defaultdict(partial(deque, maxlen=MOST_REMEMBERED))

    @cached_property
    def _cut_finder(self) -> "CutFinder":
        return CutFinder()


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
