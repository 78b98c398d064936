"""A user's ordinary flatland-rl `ObservationBuilder`, which runs on stock environments."""

import inspect
from typing import Any

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.scenarios.suites import generated_suite


class Plain(Observation):
    default_control = "five-actions"
    needs_stock_env = True

    def __init__(self, name: str, builder_class: type[ObservationBuilder]) -> None:
        self.name, self._builder_class = name, builder_class
        self._builders: dict[int, ObservationBuilder] = {}
        # flatland-rl's interface does not state a size, so try the builder on a small map.
        sample = generated_suite("quick")[0].open_env(EpisodeKey(Purpose.TRAINING, 0), "default")
        self.size = len(self._vector(self._attach(sample).get_many(sample.get_agent_handles())[0]))

    def start(self, lane: int, env: RailEnv | None) -> None:
        self._builders[lane] = self._attach(env)

    def _attach(self, env: RailEnv | None) -> ObservationBuilder:
        try:
            builder = self._builder_class()
        except TypeError as error:
            raise KitError(f"{self.name} must be constructible without arguments ({error}).") from error
        builder.env = env
        if hasattr(builder, "set_env"):
            builder.set_env(env)
        # flatland-rl 4.3 passes the environment to reset, and earlier versions do not.
        builder.reset(*([env] if inspect.signature(builder.reset).parameters else []))
        return builder

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        seen: dict[int, dict[int, Any]] = {}
        for row, slot in enumerate(slots.tolist()):
            lane, handle = divmod(slot, self.control.stride)
            if lane not in seen:  # All handles, because builders such as the stock tree rely on that.
                builder = self._builders[lane]
                seen[lane] = builder.get_many(builder.env.get_agent_handles())
            vector = self._vector(seen[lane][handle])
            if len(vector) != self.size:
                raise KitError(f"{self.name} gave {self.size} values, then {len(vector)}. Keep one size.")
            values[row, : self.size] = vector

    def _vector(self, observation: Any) -> np.ndarray:
        try:
            vector = np.asarray(observation, np.float32).ravel()
        except (TypeError, ValueError) as error:
            raise KitError(f"{self.name} must return an array of numbers ({first_line(error)}).") from error
        if not np.isfinite(vector).all():
            raise KitError(f"{self.name} returned None, NaN or infinity. Return finite numbers.")
        return vector
