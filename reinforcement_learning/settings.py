"""Checks shared by all config dataclasses, whether their values come from flags, TOML or Python."""

import dataclasses
import math
import types
import typing
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from reinforcement_learning.errors import KitError, suggestion


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclasses.dataclass(kw_only=True)
class Settings:
    """No number may be negative, NaN or infinite. Subclasses name those with narrower ranges."""

    positive: ClassVar[tuple[str, ...]] = ()
    at_most_one: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float):
                continue
            if not (math.isfinite(value) and value >= 0):
                raise KitError(f"{flag(name)} cannot be {value}. Give a finite number, not below 0.")
            if value == 0 and name in self.positive:
                raise KitError(f"{flag(name)} cannot be 0. Give a number above 0.")
            if value > 1 and name in self.at_most_one:
                raise KitError(f"{flag(name)} cannot be {value}. Give a number from 0 to 1.")

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def from_values(cls, values: dict[str, Any], origin: str) -> Self:
        """Takes the values that are its own, and leaves the rest."""
        hints = typing.get_type_hints(cls)
        return cls(
            **{
                name: _convert(values[name], hints[name], name, origin)
                for name in cls.names()
                if name in values
            }
        )

    def plain(self) -> dict[str, Any]:
        """As a TOML file or a checkpoint can hold it."""
        values = {name: getattr(self, name) for name in self.names()}
        return {name: str(v) if isinstance(v, Path) else v for name, v in values.items() if v is not None}


def refuse_unknown(values: dict[str, Any], known: list[str], origin: str, policy: str) -> None:
    for name in values:
        if name not in known:
            hint = suggestion(name, known) or f" Remove it: {policy} has no use for it."
            raise KitError(f"{origin} has an unknown setting {name!r}.{hint}")


def _convert(value: Any, hint: Any, name: str, origin: str) -> Any:
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        hint = typing.get_args(hint)[0]  # Every union here is "X | None".
    if typing.get_origin(hint) is Literal:
        if str(value).lower() in typing.get_args(hint):
            return value.lower()
        raise KitError(f"{origin} has {name} = {value!r}. Choose one of {', '.join(typing.get_args(hint))}.")
    is_number = type(value) in (int, float)
    fits = {
        bool: isinstance(value, bool),
        int: is_number and math.isfinite(value) and value == int(value),
        float: is_number,
        str: type(value) in (str, int),
        Path: isinstance(value, str | Path),
    }
    if not fits[hint]:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(hint, "text in quotes")
        raise KitError(f"{origin} has {name} = {value!r}. Write {wanted}.")
    return hint(value)
