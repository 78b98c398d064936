"""A competitor's entry: a class on flatland-rl's own `Policy`, with one of its observation builders."""

from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.per_train import action_number
from reinforcement_learning.common.user_code import construct_plainly, import_named
from reinforcement_learning.errors import KitError
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import DO_NOTHING


def is_flatland_entry(name: str) -> bool:
    kind = import_named(name, "Class")
    # Like the official runner, take any class that has the method.
    return isinstance(kind, type) and not issubclass(kind, Policy) and hasattr(kind, "act_many")


class EntryPolicy(Policy):
    """As under the official runner, each episode gets a new instance, which is asked at every step."""

    works_in_batches = False

    def __init__(self, name: str) -> None:
        self.name, self._kind = name, import_named(name, "Class")
        self._entry = construct_plainly(self._kind, name)
        self._has_played = False

    def start_episode(self, train: bool) -> None:
        if self._has_played:
            self._entry = construct_plainly(self._kind, self.name)
        self._has_played = True

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        handles = decisions.slot.tolist()
        actions: Any = self._entry.act_many(handles, observations=list(decisions.observation[:, 0]))
        if not hasattr(actions, "get"):
            raise KitError(f"{self.name} gave a {type(actions).__name__}. Let act_many return a dict.")
        return np.array([action_number(self._entry, actions.get(handle, DO_NOTHING)) for handle in handles])
