"""Observations that are not compiled: users' flatland-rl builders, and the planner's whole `Episode`."""

import inspect
from functools import cache
from typing import Any, ClassVar

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.user_code import construct_plainly
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.railway.episode import FORWARD
from reinforcement_learning.scenarios.suites import trial_env
from reinforcement_learning.stock.internals import elapsed_steps

TRIAL_STEPS = 90


class Raw(Observation):
    """Whatever the builder returns, as it is."""

    size = 1
    dtype: ClassVar[Any] = object
    default_control = "every-step"
    needs_stock_env = True
    _needs_all = True  # Whether `get_many` must be given every train.

    def __init__(self, name: str, builder_class: type[ObservationBuilder]) -> None:
        self.name, self._builder_class = name, builder_class
        self._builders: dict[int, ObservationBuilder] = {}

    def start(self, env_index: int, env: RailEnv | None) -> None:
        self._builders[env_index] = _attached(self._builder_class, self.name, env)

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        env_indices, handles = np.divmod(slots, self.control.max_trains)
        for env_index in dict.fromkeys(env_indices.tolist()):
            rows, builder = np.flatnonzero(env_indices == env_index), self._builders[env_index]
            asked = handles[rows].tolist()
            seen = builder.get_many(builder.env.get_agent_handles() if self._needs_all else asked)
            for row, handle in zip(rows, asked, strict=True):
                self._store(seen[handle], values[row])

    def _store(self, observation: Any, row: np.ndarray) -> None:
        row[0] = observation


class Plain(Raw):
    """As a vector of numbers."""

    dtype = np.float32
    default_control = "decision-points"

    def __init__(self, name: str, builder_class: Any) -> None:
        super().__init__(name, builder_class)
        # flatland-rl's interface does not state a size, so try the builder on a small map.
        builder = _attached(builder_class, name, env := trial_env())
        self.size = len(self._vector(builder.get_many(env.get_agent_handles())[0]))
        self._needs_all = _needs_all_trains(builder_class, name)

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


def _attached(builder_class: type[ObservationBuilder], name: str, env: RailEnv | None) -> ObservationBuilder:
    builder = construct_plainly(builder_class, name)
    builder.env = env
    if hasattr(builder, "set_env"):
        builder.set_env(env)
    # flatland-rl 4.3 passes the environment to reset, and earlier versions do not.
    builder.reset(*([env] if inspect.signature(builder.reset).parameters else []))
    return builder


@cache
def _needs_all_trains(builder_class: Any, name: str) -> bool:
    """Whether a train's values depend on which others `get_many` is given, as the stock tree's do.

    The interface does not say, so both ways are compared while a crowded episode runs.
    """
    if builder_class.get_many is ObservationBuilder.get_many:
        return False
    env = trial_env()
    handles, (of_all, of_one) = (
        env.get_agent_handles(),
        (_attached(builder_class, name, env) for _ in range(2)),
    )
    while not env.dones["__all__"] and elapsed_steps(env) < TRIAL_STEPS:
        for _ in range(3):
            if not env.dones["__all__"]:
                env.step(dict.fromkeys(handles, FORWARD))
        expected = of_all.get_many(handles)
        for handle in [agent.handle for agent in env.agents if agent.state.is_on_map_state()][-2:]:
            try:
                if not np.array_equal(of_one.get_many([handle])[handle], expected[handle]):
                    return True
            except Exception:  # It was never meant for some trains only.
                return True
    return isinstance(of_all, TreeObsForRailEnv)


class State(Observation):
    """Every train gets its whole `Episode`."""

    name = "state"
    size, dtype = 1, object
    default_control, needs_default_control = "every-step", True

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        episodes = self.control.episodes.items
        values[:, 0] = np.fromiter(episodes, object, len(episodes))[slots // self.control.max_trains]
