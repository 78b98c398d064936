"""The starter kit's `act` and `step` on the built-in learners, for loops and subclasses of one's own."""

from functools import cached_property
from typing import Any

import numpy as np

from reinforcement_learning.batches import Decisions, Transitions
from reinforcement_learning.errors import KitError
from reinforcement_learning.per_train import CutFinder, action_number
from reinforcement_learning.policy import Policy


class OwnLoopMethods(Policy):
    """Each call is a batch of one row."""

    state_size: int
    action_size: int
    evaluation_mode: bool
    config: Any

    def _choose(self, decisions: Decisions, eps: float) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, transitions: Transitions) -> None:
        raise NotImplementedError

    def act(self, handle: int, state: Any, eps: float = 0.0, mask: Any = None) -> int:
        return int(self._choose(self._decision(handle, state, mask), eps)[0])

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
        action = action_number(self, action)
        now = self._decision(handle, state, mask)
        then = self._decision(handle, state if done and next_state is None else next_state, next_mask)
        transition = Transitions(
            slot=now.slot,
            observation=now.observation,
            mask=now.mask,
            action=np.array([action]),
            reward=np.array([reward], np.float32),
            discount=np.array([0 if done else self.config.gamma], np.float32),
            next_observation=then.observation,
            next_mask=then.mask,
            ended=np.array([bool(done)]),
            note=self._note_for(now, action),
        )
        self._learn(self._cut_finder.label(transition))

    def _decision(self, handle: int, state: Any, mask: Any) -> Decisions:
        observation = np.array(state, np.float32).reshape(1, -1)
        if observation.size != self.state_size:
            raise KitError(f"This policy takes {self.state_size} values, and was given {observation.size}.")
        legal = np.ones(self.action_size, bool) if mask is None else np.array(mask, bool)
        return Decisions(np.array([handle]), observation, legal[None])

    def _note_for(self, decision: Decisions, action: int) -> np.ndarray:
        """The note of a decision that reaches `step` without one."""
        return np.zeros((1, self.note_size), np.float32)

    def _completed(self, transitions: Transitions) -> Transitions:
        """Add what transitions lack that were made by hand, or by a subclass that acts train by train."""
        if not self.works_in_batches:
            for row, action in enumerate(transitions.action.tolist()):
                decision = self._decision(transitions.slot[row], transitions.observation[row], None)
                transitions.mask[row] = True  # It was not told the masks.
                transitions.note[row] = self._note_for(decision, action)
        return self._cut_finder.label(transitions)

    @cached_property
    def _cut_finder(self) -> CutFinder:
        return CutFinder()
