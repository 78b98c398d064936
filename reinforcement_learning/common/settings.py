"""Settings are pydantic models. Flags, TOML files and Python arguments all go through `Settings.parse`."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

import numpy as np
from annotated_types import Le
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo

from reinforcement_learning.common.kept_code import name_for
from reinforcement_learning.errors import KitError, suggestion


def _whole(value: Any) -> Any:
    """Takes 1e6 for a million, but not 1.000, which means different numbers in different countries."""
    if isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d+", value):
        return float(value)
    if isinstance(value, str) and re.search(r"\.\d{3}$", value):
        raise ValueError("a whole number, without a point")
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_whole)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveAmount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]

# The way out, by the type of pydantic's error.
_WANTED = {
    "less_than_equal": "at most {le:,.0f}",
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_parsing": "True or False",
    "literal_error": "{expected}",
    "value_error": "{error}",
}


class Settings(BaseModel):
    """Each field is a flag. Its limits are in its `Field`, and its help is the docstring under it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        protected_namespaces=(),
        defer_build=True,
    )
    stored_only: ClassVar[tuple[str, ...]] = ()  # Fields that files of an earlier release set, and no flag.

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        value, kind = plain_value(value), kind_of(cls.model_fields[str(info.field_name)])
        if isinstance(value, bool) and kind is not bool:  # Pydantic would take it for 0 or 1.
            raise ValueError("a number" if kind in (int, float) else "text")
        return value.lower() if isinstance(value, str) and get_origin(kind) is Literal else value

    @classmethod
    def parse(cls, values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Self:
        """From the values that are its own. `origins` says by name where one was read, if not from a flag."""
        try:
            return cls(**cls.own(values))
        except ValidationError as invalid:
            error = invalid.errors()[0]
        name = str(error["loc"][0])
        if error["type"] == "missing":
            raise KitError(f"{flag(name)} is missing. See --help.")
        wanted = _WANTED.get(error["type"], "").format(**error.get("ctx", {}))
        wanted = wanted or error["msg"].removeprefix("Input should be ").partition(", unable")[0]
        where = f", as {origins[name]} has it" if origins and name in origins else ""
        raise KitError(f"{flag(name)} cannot be {values[name]!r}{where}. Give {wanted}.")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """The keyword arguments of a Python call. None means not given."""
        refuse_unknown_flags(arguments, cls.flags())
        return cls.parse({name: value for name, value in arguments.items() if value is not None})

    @classmethod
    def flags(cls) -> dict[str, FieldInfo]:
        return {name: field for name, field in cls.model_fields.items() if name not in cls.stored_only}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {name: field.default for name, field in cls.model_fields.items()}

    @classmethod
    def own(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in cls.model_fields}

    @classmethod
    def part_of(cls, settings: "Settings | None") -> Self:
        """Out of a command's settings, which hold these among others."""
        return cls(**cls.own(vars(settings or cls())))

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def plain(self) -> dict[str, Any]:
        """As a TOML file or a checkpoint can hold it."""
        values = {name: getattr(self, name) for name in type(self).model_fields}
        return {name: plain_value(value) for name, value in values.items() if value is not None}


def plain_value(value: Any) -> Any:
    """As a flag would give it: classes and functions by their names, and lists with commas."""
    if isinstance(value, list | tuple | range):
        return ",".join(str(plain_value(item)) for item in value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return None if value == "None" else value
    return name_for(value) if hasattr(value, "__qualname__") else value


def kind_of(field: FieldInfo) -> Any:
    """Its type, without limits and without None."""
    kind = field.annotation
    while get_origin(kind) in (Union, UnionType, Annotated):
        kind = get_args(kind)[0]
    return kind


def limit_of(field: FieldInfo) -> Any:
    return next((rule.le for rule in field.metadata if isinstance(rule, Le)), None)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse_unknown_flags(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggestion(flag(name), map(flag, known)) or " See --help."
            raise KitError(f"Unknown option {flag(name)}.{hint}")
