"""The kit speaks in batches. This is all that it takes to fit in a class that works one train at a time."""

import inspect
import operator
from typing import Any

import numpy as np

from reinforcement_learning.batches import Decisions, Transitions
from reinforcement_learning.errors import KitError


class PerTrainAdapter:
    """Turns each batch into calls of a policy's `act` or `step`. All else goes straight to the policy."""

    def __init__(self, policy: Any) -> None:
        self.adapted = policy

    def __getattr__(self, name: str) -> Any:
        return getattr(self.adapted, name)

    @classmethod
    def construct(cls, policy_class: type, offered: dict[str, Any]) -> Any:
        """Make a user's policy from those arguments that its constructor names, and adapt it."""
        arguments = {}
        for name, parameter in inspect.signature(policy_class).parameters.items():
            if name in offered:
                arguments[name] = offered[name]
            elif parameter.kind is parameter.VAR_KEYWORD:  # It passes them on to its parent.
                parent = inspect.signature(policy_class.__mro__[1]).parameters
                arguments |= {name: value for name, value in offered.items() if name in parent}
            elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
                raise KitError(
                    f"{policy_class.__name__} needs an argument {name!r}. Give it a default, "
                    f"or use these names: {', '.join(offered)}."
                )
        return cls.around(policy_class(**arguments))

    @classmethod
    def around(cls, policy: Any) -> Any:
        return cls(policy) if is_per_train(policy, "act") or is_per_train(policy, "step") else policy

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        if is_per_train(self.adapted, "act"):
            return self.act_on_each(decisions, eps)
        return self.adapted.act_batch(decisions, eps)

    def step_batch(self, transitions: Transitions) -> None:
        if is_per_train(self.adapted, "step"):
            self.step_on_each(transitions)
        else:
            self.adapted.step_batch(transitions)

    def act_on_each(self, decisions: Decisions, eps: float) -> np.ndarray:
        rows = zip(decisions.slot.tolist(), decisions.observation, strict=True)
        chosen = [self.adapted.act(slot, state, eps) for slot, state in rows]
        return np.array([action_number(self.adapted, action) for action in chosen], np.int64)

    def step_on_each(self, transitions: Transitions) -> None:
        for row, slot in enumerate(transitions.slot.tolist()):
            self.adapted.step(
                slot,
                transitions.observation[row],
                int(transitions.action[row]),
                float(transitions.reward[row]),
                transitions.next_observation[row],
                bool(transitions.ended[row]),
            )

    def for_evaluation(self) -> "PerTrainAdapter":
        return PerTrainAdapter(self.adapted.for_evaluation())


def is_per_train(policy: Any, method: str) -> bool:
    """Whether `act` or `step` was overridden after its batch form, which would then pass it by."""
    for kind in type(policy).__mro__:
        if f"{method}_batch" in vars(kind):
            return False
        if method in vars(kind):
            return True
    return False


def unwrapped(policy: Any) -> Any:
    return policy.adapted if isinstance(policy, PerTrainAdapter) else policy


def action_number(policy: Any, action: Any) -> int:
    try:
        return operator.index(getattr(action, "value", action))  # RailEnvActions has a value.
    except TypeError:
        raise KitError(f"{type(policy).__name__}.act returned {action!r}. Return a whole number.") from None


class CutFinder:
    """A user's own loop has no way to say that it left a journey unfinished. So there, and only there, a
    transition is taken to continue its journey if it begins with the state that the last one led to.
    """

    def __init__(self) -> None:
        self._next_states: dict[int, bytes] = {}

    def label(self, transitions: Transitions) -> Transitions:
        if transitions.continues is not None:
            return transitions
        continues = np.ones(len(transitions.slot), bool)
        for row, slot in enumerate(transitions.slot.tolist()):
            state = transitions.observation[row].tobytes()
            continues[row] = self._next_states.get(slot, state) == state
            self._next_states[slot] = transitions.next_observation[row].tobytes()
        return transitions._replace(continues=continues)
