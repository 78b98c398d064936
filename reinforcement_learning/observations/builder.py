"""A builder is a control with an observation. It serves many episodes at once, or one stock `RailEnv`."""

import operator
from typing import Any

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.batches import Decisions
from reinforcement_learning.control.base import Control
from reinforcement_learning.control.five_actions import FiveActions
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.compiled_list import CompiledList
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.route import Route
from reinforcement_learning.observations.tree import Tree
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.stock.mirror import Mirror, actions_of


class Builder(ObservationBuilder):
    """Each step takes one `observe` and then one `command`."""

    size: int
    action_count: int

    def __init__(self, control: Control, observation: Observation) -> None:
        super().__init__()
        self.name, self.observation = observation.name, observation
        if not hasattr(type(self), "size"):  # A subclass may state its own.
            self.size = observation.size
        self.use_control(control)
        self._mirror: Mirror | None = None

    def use_control(self, control: Control) -> None:
        if self.observation.needs_default_control and control.name != self.observation.default_control:
            raise KitError(
                f"The {self.name} observation needs the control {self.observation.default_control}, "
                f"not {control.name}. Leave out --control, or use --observation tree."
            )
        self.control, self.action_count = control, len(control.action_names)

    def layout(self) -> dict[str, Any]:
        """All that a checkpoint must know to rebuild this builder, and to refuse another."""
        return {
            "name": self.name,
            "version": self.observation.version,
            "size": self.size,
            "actions": self.action_count,
            **{name: getattr(self.observation, name) for name in self.observation.option_names},
            "control": self.control.layout(),
        }

    def open(self, episodes: CompiledList[Episode], lanes: int, stride: int) -> None:
        self.control.open(episodes, lanes, stride)
        self.observation.open(self.control)
        self._slots, self._choices = np.zeros((2, lanes * stride), np.int64)
        self._masks = np.zeros((lanes * stride, self.action_count), bool)

    def start(self, lane: int, seed: int, env: RailEnv | None = None) -> None:
        self.control.start(lane, seed)
        self.observation.start(lane, env)

    def observe(self) -> Decisions:
        """The trains that must choose now, in all running episodes."""
        count = self.control.ask(self._slots, self._masks)
        slots = self._slots[:count].copy()
        return Decisions(slots, self.describe(slots), self._masks[:count].copy())

    def describe(self, slots: np.ndarray) -> np.ndarray:
        values = np.zeros((len(slots), self.size), self.observation.dtype)
        if len(slots):
            self.observation.describe(slots, values)
        return values

    def command(self, slots: np.ndarray, choices: np.ndarray) -> None:
        """Set every train's Flatland action: from the choices, and by driving on for all others."""
        if choices.shape != slots.shape or choices.dtype.kind not in "iu":
            raise KitError(f"The policy must return {len(slots)} whole numbers, one for each decision.")
        if len(choices) and (choices.min() < 0 or choices.max() >= self.action_count):
            wrong = choices[(choices < 0) | (choices >= self.action_count)][0]
            raise KitError(
                f"The policy chose action {wrong}, but the control {self.control.name} has 0 to "
                f"{self.action_count - 1} ({', '.join(self.control.action_names)}). Return one of those."
            )
        self._choices.fill(-1)
        self._choices[slots] = choices
        self.control.command(self._choices)

    # The interface of flatland-rl's ObservationBuilder, for use in a loop of one's own.

    def set_env(self, env: RailEnv) -> None:
        self.env = env

    def reset(self, env: RailEnv | None = None) -> None:
        # The map is read at the first observation, because flatland-rl 4.2 calls this before it is whole.
        self.env = self.env if env is None else env
        self._mirror = None

    def get_many(self, handles: list[int] | None = None) -> dict[int, np.ndarray]:
        """Also sets `deciding`, the handles that have a choice now, and `masks`, a row for each handle."""
        self._follow_env()
        count, trains = self.control.ask(self._slots, self._masks), len(self._slots)
        self.deciding: list[int] = self._slots[:count].tolist()
        self.masks = np.tile(self.control.unasked_mask, (trains, 1))
        self.masks[self.deciding] = self._masks[:count]
        values = self.describe(np.arange(trains))
        return {handle: values[handle].copy() for handle in handles or ()}

    def get(self, handle: int = 0) -> np.ndarray:
        return self.get_many([handle])[handle]

    def env_actions(self, choices: dict[int, int]) -> dict[int, int]:
        """Flatland actions for all trains, from the choices of those in `deciding`."""
        handles = np.array(list(choices), np.int64)
        self.command(handles, np.array([operator.index(choice) for choice in choices.values()], np.int64))
        return actions_of(self.control.episodes.items[0])

    def _follow_env(self) -> None:
        if self._mirror is not None and self._mirror.follows(self.env):
            self._mirror.update()
            return
        self._mirror = Mirror(self.env)
        episodes: CompiledList[Episode] = CompiledList()
        episodes.put(0, self._mirror.episode)
        self.open(episodes, lanes=1, stride=len(self.env.agents))
        self.start(0, seed=0, env=self.env)


class RouteObservation(Builder):
    """`route` under `signals`."""

    size, action_count = Route.size, len(Signals.action_names)

    def __init__(self) -> None:
        super().__init__(Signals(), Route())


class TreeObservation(Builder):
    """`tree` under `five-actions`."""

    action_count = len(FiveActions.action_names)

    def __init__(self, max_depth: int = 2) -> None:
        super().__init__(FiveActions(), Tree(max_depth))
        self.max_depth = max_depth
