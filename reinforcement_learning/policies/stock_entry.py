"""A competitor's entry: a class on flatland-rl's own `Policy`, with one of its observation builders."""

from typing import Any

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder

from reinforcement_learning.batches import Decisions
from reinforcement_learning.control.five_actions import EveryStep
from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.observations.plain import Raw
from reinforcement_learning.per_train import action_number
from reinforcement_learning.policies.names import checkpoint_path
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import DO_NOTHING
from reinforcement_learning.settings import flag
from reinforcement_learning.user_code import construct_plainly, import_class, import_named

WHOLE_ENV = "flatland.envs.observations:FullEnvObservation"


def is_stock_entry(name: str) -> bool:
    if ":" not in name or checkpoint_path(name):
        return False
    kind = import_named(name, "Class")
    # Like the official runner, take any class that has the method.
    return isinstance(kind, type) and not issubclass(kind, Policy) and hasattr(kind, "act_many")


class StockEntry(Policy):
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


def entry_builder(name: str, flags: BuilderFlags) -> Builder:
    """The flags that it cannot use may be meant for other policies in the same command."""
    given = {option for option in BuilderFlags.names() if getattr(flags, option) is not None}
    builder = WHOLE_ENV
    if flags.observation and ":" in flags.observation:
        builder, given = flags.observation, given - {"observation"}
    if given:
        notify(
            f"{name} takes only a builder class, so it plays without {', '.join(map(flag, sorted(given)))}."
        )
    return Builder(EveryStep(), Raw(builder, import_class(builder, ObservationBuilder)))
