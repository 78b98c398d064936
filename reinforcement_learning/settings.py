"""Settings are dataclasses. Pydantic checks their values, whether from flags, TOML or Python."""

import dataclasses
import re
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from reinforcement_learning.errors import KitError, suggestion


def _whole(value: Any) -> Any:
    """Takes 1e6 for a million, but not 1.000, which means different numbers in different countries."""
    if not isinstance(value, str) or value.isdecimal():
        return value
    return None if re.search(r"\.\d{3}$", value) else float(value)


Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_whole)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveAmount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]

_WANTED: dict[Any, str] = {
    Count: "a whole number, not below 0",
    PositiveCount: "a whole number above 0",
    Amount: "a finite number, not below 0",
    PositiveAmount: "a finite number above 0",
    Share: "a number from 0 to 1",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}

# The most that each setting may be, in whichever command. docs/formats.md lists them.
LIMITS = {
    "hidden_size": 4_096,
    "recurrent_size": 2_048,
    "attention_size": 1_024,
    "neighbours": 64,
    "plays": 256,
    "lookahead": 256,
    "batch_size": 262_144,
    "auxiliary_batch_size": 262_144,
    "history": 1_024,
    "n_step": 1_024,
    "policy_iterations": 1_024,
    "rollout_size": 4_194_304,
    "buffer_size": 20_000_000,
    "concurrent_trains": 262_144,
    "maps": 10_000,
    "levels": 10_000,
    "final_levels": 1_000,
    "n_evaluation_episodes": 100_000,
    "cities": 2_500,
    "processes": 512,
    "workers": 512,
    "threads": 512,
    "num_threads": 512,
    "episode_seconds": 1_000_000,
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclasses.dataclass(kw_only=True)
class Settings:
    """Each field is a flag, and the docstring under it is that flag's help."""

    def __post_init__(self) -> None:
        vars(self).update(self.checked(vars(self)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {f.name: f.default for f in dataclasses.fields(cls) if f.default is not dataclasses.MISSING}

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: str | None = None) -> dict[str, Any]:
        """The values that are its own, each converted to its type. `origin` is where they were read."""
        hints = _hints_of(cls)
        refuse_oversized({name: values[name] for name in hints if name in values}, origin)
        return {name: _convert(values[name], hints[name], name, origin) for name in hints if name in values}

    @classmethod
    def from_values(cls, values: Mapping[str, Any], origin: str | None = None) -> Self:
        """Takes the values that are its own, and leaves the rest."""
        return cls(**cls.checked(values, origin))

    def plain(self) -> dict[str, Any]:
        """As a TOML file or a checkpoint can hold it."""
        values = {name: getattr(self, name) for name in self.names()}
        return {name: str(v) if isinstance(v, Path) else v for name, v in values.items() if v is not None}


def refuse_unknown(values: Iterable[str], known: list[str], origin: str, policy: str) -> None:
    for name in values:
        if name not in known:
            hint = suggestion(name, known) or f" Remove it: {policy} has no use for it."
            raise KitError(f"{origin} has an unknown setting {name!r}.{hint}")


def refuse_unknown_flags(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise KitError(
                f"Unknown option {flag(name)}.{suggestion(flag(name), map(flag, known)) or ' See --help.'}"
            )


def refuse_oversized(values: Mapping[str, Any], origin: str | None = None) -> None:
    """What is no number is left to the other checks."""
    for name in LIMITS.keys() & values.keys():
        value = values[name]
        with suppress(TypeError, ValueError):
            if (float(value) if isinstance(value, str) else value) > LIMITS[name]:
                where = f", as {origin} has it" if origin else ""
                raise KitError(f"{flag(name)} cannot be {value}{where}. Give at most {LIMITS[name]:,}.")


def is_switch(schema: type[Settings], name: str) -> bool:
    return _without_none(_hints_of(schema)[name]) is bool


def _hints_of(schema: type) -> dict[str, Any]:
    hints = typing.get_type_hints(schema, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(schema)}


def _without_none(hint: Any) -> Any:
    is_optional = typing.get_origin(hint) in (types.UnionType, typing.Union)
    return typing.get_args(hint)[0] if is_optional else hint  # Every union here is "X | None".


@cache
def _validator(hint: Any) -> TypeAdapter:
    return TypeAdapter(hint, config=ConfigDict(coerce_numbers_to_str=True))


def _convert(value: Any, hint: Any, name: str, origin: str | None) -> Any:
    kind = _without_none(hint)
    if kind is not hint and (value is None or value == "None"):
        return None
    choices = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
    wanted = f"one of {', '.join(choices)}" if choices else _WANTED.get(kind, "text")
    where = f", as {origin} has it" if origin else ""
    refusal = KitError(f"{flag(name)} cannot be {value!r}{where}. Give {wanted}.")
    if isinstance(value, bool) and kind is not bool:  # Pydantic would take it for 0 or 1.
        raise refusal
    try:
        return _validator(kind).validate_python(str(value).lower() if choices else value)
    except ValidationError:
        raise refusal from None
