"""The named parts of an observation, and the names of their features."""

import math
from collections import namedtuple
from typing import Any, NamedTuple


class Part(NamedTuple):
    features: tuple[str, ...]
    members: int | None = None  # Of a set, padding included. Each has all the features.
    critic_only: bool = False  # Such parts come last.
    start: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.features),) if self.members is None else (self.members, len(self.features))

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))

    def of(self, observations: Any) -> Any:
        """This part of a batch, whether an array or a tensor, as [row, *shape]."""
        return observations[:, self.columns].reshape(-1, *self.shape)


Parts = dict[str, Part]


def side_by_side(parts: Parts) -> Parts:
    placed, start = {}, 0
    for name, part in parts.items():
        placed[name] = part._replace(start=start)
        start = placed[name].columns.stop
    return placed


def unnamed(size: int) -> Parts:
    return {"own": Part(tuple(f"value_{index}" for index in range(size)))}


def numbered(names: str) -> Any:
    """A constant that kernels can read, in which each of these words is its own position."""
    return namedtuple("Columns", names)(*range(len(names.split())))


def names_of(columns: Any, prefix: str = "") -> tuple[str, ...]:
    return tuple(prefix + name for name in columns._asdict())
