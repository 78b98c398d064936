"""A competitor's entry: a class on flatland-rl's own `Policy`, with one of its observation builders."""

from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.kept_code import import_code
from reinforcement_learning.common.per_train import action_number
from reinforcement_learning.common.user_code import construct_plainly
from reinforcement_learning.errors import KitError
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import DO_NOTHING


def is_flatland_entry(name: str) -> bool:
    """Like the official runner, take any class that has the method, or a function that makes one."""
    kind = import_code(name, "Class")
    if not isinstance(kind, type):
        return callable(kind)
    return not issubclass(kind, Policy) and hasattr(kind, "act_many")


class EntryPolicy(Policy):
    """As under the official runner, it is asked at every step."""

    def __init__(self, name: str) -> None:
        self.name, self._entry = name, construct_plainly(import_code(name, "Class"), name)
        if not hasattr(self._entry, "act_many"):
            raise KitError(
                f"{name} gave a {type(self._entry).__name__}. Let it return a policy with act_many."
            )

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        handles = decisions.slot.tolist()
        actions: Any = self._entry.act_many(handles, observations=list(decisions.observation[:, 0]))
        if not hasattr(actions, "get"):
            raise KitError(f"{self.name} gave a {type(actions).__name__}. Let act_many return a dict.")
        return np.array([action_number(self._entry, actions.get(handle, DO_NOTHING)) for handle in handles])
