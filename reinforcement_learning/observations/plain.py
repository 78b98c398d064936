"""Observations that are not compiled: users' flatland-rl builders, and the planner's whole `Episode`."""

import inspect
from typing import Any, ClassVar

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.user_code import construct_plainly
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.scenarios.suites import generated_suite


class Raw(Observation):
    """Whatever the builder returns, as it is."""

    size = 1
    dtype: ClassVar[Any] = object
    default_control = "every-step"
    needs_stock_env = True

    def __init__(self, name: str, builder_class: type[ObservationBuilder]) -> None:
        self.name, self._builder_class = name, builder_class
        self._builders: dict[int, ObservationBuilder] = {}

    def start(self, env_index: int, env: RailEnv | None) -> None:
        builder = self._builders[env_index] = construct_plainly(self._builder_class, self.name)
        builder.env = env
        if hasattr(builder, "set_env"):
            builder.set_env(env)
        # flatland-rl 4.3 passes the environment to reset, and earlier versions do not.
        builder.reset(*([env] if inspect.signature(builder.reset).parameters else []))

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        seen: dict[int, dict[int, Any]] = {}
        for row, slot in enumerate(slots.tolist()):
            env_index, handle = divmod(slot, self.control.max_trains)
            seen[env_index] = seen.get(env_index) or self._observe(env_index)
            self._store(seen[env_index][handle], values[row])

    def _observe(self, env_index: int) -> dict[int, Any]:
        """All trains, because builders such as the stock tree rely on that."""
        builder = self._builders[env_index]
        return builder.get_many(builder.env.get_agent_handles())

    def _store(self, observation: Any, row: np.ndarray) -> None:
        row[0] = observation


class Plain(Raw):
    """As a vector of numbers."""

    dtype = np.float32
    default_control = "five-actions"

    def __init__(self, name: str, builder_class: type[ObservationBuilder]) -> None:
        super().__init__(name, builder_class)
        # flatland-rl's interface does not state a size, so try the builder on a small map.
        self.start(0, generated_suite("quick")[0].open_env(EpisodeKey(Purpose.TRAINING, 0), "default"))
        self.size = len(self._vector(self._observe(0)[0]))

    def _store(self, observation: Any, row: np.ndarray) -> None:
        vector = self._vector(observation)
        if len(vector) != self.size:
            raise KitError(f"{self.name} gave {self.size} values, then {len(vector)}. Keep one size.")
        row[: self.size] = vector

    def _vector(self, observation: Any) -> np.ndarray:
        try:
            vector = np.asarray(observation, np.float32).ravel()
        except (TypeError, ValueError) as error:
            raise KitError(f"{self.name} must return an array of numbers ({first_line(error)}).") from error
        if not np.isfinite(vector).all():
            raise KitError(f"{self.name} returned None, NaN or infinity. Return finite numbers.")
        return vector


class State(Observation):
    """Every train gets its whole `Episode`."""

    name = "state"
    size, dtype = 1, object
    default_control, needs_default_control = "every-step", True

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        episodes = self.control.episodes.items
        values[:, 0] = np.fromiter(episodes, object, len(episodes))[slots // self.control.max_trains]
