"""What every observation does."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.control.base import Control
from reinforcement_learning.formats.layout import Leaves
from reinforcement_learning.observations.parts import Parts, unnamed


class Observation:
    """Describes trains, and changes nothing. A subclass sets the first three names, and `describe`."""

    name: str
    size: int
    default_control: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it whenever a value changes its meaning.
    needs_default_control: ClassVar[bool] = False
    needs_stock_env: ClassVar[bool] = False
    option_names: ClassVar[tuple[str, ...]] = ()  # The constructor's arguments, each kept as an attribute.
    departure_feature: ClassVar[int | None] = None  # The value, if any, that is positive only off the map.
    kernels: tuple[str, ...] = ()  # Of users. Their values follow its own.
    shapes: Mapping[str, Leaves] = {}  # Of a user's builder.
    dtype: ClassVar[Any] = np.float32

    def parts(self) -> Parts:
        """The first is `own`. Users' features follow it, so `describe` counts the others from the end."""
        return unnamed(self.size)

    def open(self, control: Control) -> None:
        """The control holds the episodes, and whatever it has worked out about them."""
        self.control = control

    def start(self, env_index: int, env: RailEnv | None) -> None:
        """A new episode has been put into this env. `env` is None on the compiled simulator."""

    def follow(self, env_index: int, has_changed: bool) -> None:
        """A stock environment has stepped. If its track or a timetable has changed, so have the nodes."""
        if has_changed:
            self.start(env_index, None)

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        """Fill in a row of zeros for each slot. The slots are in rising order."""
        raise NotImplementedError


class Blank(Observation):
    """It has no values of its own."""

    name, size, default_control = "blank", 0, "decision-points"

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        pass
