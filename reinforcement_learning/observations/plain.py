"""Observations that are not compiled: users' flatland-rl builders, and the planner's whole `Episode`."""

import inspect
from typing import Any, ClassVar

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.kept_code import import_code
from reinforcement_learning.common.user_code import construct_plainly
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.layout import Leaves
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.shapes import Shapes
from reinforcement_learning.stock.internals import elapsed_steps


class Raw(Observation):
    """Whatever the builder returns, as it is. It gets the calls that flatland-rl's own loop would make."""

    size = 1
    dtype: ClassVar[Any] = object
    default_control = "every-step"
    needs_stock_env = True

    def __init__(self, name: str) -> None:
        self.name = name
        self._envs: dict[int, tuple[RailEnv, Any]] = {}  # With their builders.
        self._seen: dict[int, tuple[int, Any]] = {}  # The step, and what `get_many` gave then.

    def start(self, env_index: int, env: RailEnv | None) -> None:
        self._envs[env_index], self._seen[env_index] = (env, _attached(self.name, env)), (-1, None)
        self.follow(env_index, has_changed=False)

    def follow(self, env_index: int, has_changed: bool) -> None:
        env, builder = self._envs[env_index]
        env.obs_builder = builder
        if self._seen[env_index][0] != elapsed_steps(env) and not _is_stateless(builder):
            env.obs_dict = builder.get_many(env.get_agent_handles())
            self._seen[env_index] = elapsed_steps(env), env.obs_dict

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        env_indices, handles = np.divmod(slots, self.control.max_trains)
        for env_index in dict.fromkeys(env_indices.tolist()):
            rows, builder = np.flatnonzero(env_indices == env_index), self._envs[env_index][1]
            asked = handles[rows].tolist()
            seen = builder.get_many(asked) if _is_stateless(builder) else self._seen[env_index][1]
            for row, handle in zip(rows, asked, strict=True):
                self._store(seen[handle], values[row])

    def _store(self, observation: Any, row: np.ndarray) -> None:
        row[0] = observation


class Plain(Raw):
    """As a vector of numbers."""

    dtype = np.float32
    default_control = "decision-points"

    def __init__(self, name: str, shapes: Shapes) -> None:
        super().__init__(name)
        self.shapes = {name: shapes.of(name, lambda: self._measure(shapes.env()))}
        ((_, (self.size,)),) = self.shapes[name]

    def _measure(self, env: RailEnv) -> Leaves:
        return [("value", self._vector(_attached(self.name, env).get_many(env.get_agent_handles())[0]).shape)]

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


def new_builder(name: str) -> Any:
    """From a class, or a function that makes one, as flatland-rl's runners take it."""
    maker = import_code(name, "Class")
    builder = construct_plainly(maker, name) if callable(maker) else maker
    if not (callable(maker) and isinstance(builder, ObservationBuilder)):
        raise KitError(
            f"{name} is no observation. Name a subclass of flatland-rl's ObservationBuilder, a function that "
            "makes one, or a @kernel."
        )
    return builder


def _attached(name: str, env: Any) -> Any:
    builder = env.obs_builder = new_builder(name)
    builder.env = env
    if hasattr(builder, "set_env"):
        builder.set_env(env)
    # flatland-rl 4.3 passes the environment to reset, and earlier versions do not.
    builder.reset(*([env] if inspect.signature(builder.reset).parameters else []))
    return builder


def _is_stateless(builder: Any) -> bool:
    """Its author's word that a train's values depend on neither earlier calls nor the other handles."""
    return getattr(builder, "stateless", False) is True


class State(Observation):
    """Every train gets its whole `Episode`."""

    name = "state"
    size, dtype = 1, object
    default_control, needs_default_control = "every-step", True

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        episodes = self.control.episodes.items
        values[:, 0] = np.fromiter(episodes, object, len(episodes))[slots // self.control.max_trains]
