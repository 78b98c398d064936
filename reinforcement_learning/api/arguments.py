"""Python values as flags, and keeping a call from disturbing the program that makes it."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from reinforcement_learning.settings import Settings, refuse_unknown_flags
from reinforcement_learning.user_code import name_of

Parsed = TypeVar("Parsed", bound=Settings)


def as_flags(arguments: dict[str, Any]) -> dict[str, Any]:
    """Classes and functions become their names, and lists are joined by commas. None means not given."""
    return {name: _as_flag(value) for name, value in arguments.items() if value is not None}


def _as_flag(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return ",".join(str(_as_flag(item)) for item in value)
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__fspath__"):
        return str(value)
    return name_of(value) if hasattr(value, "__qualname__") else value


def read_arguments(schema: type[Parsed], arguments: dict[str, Any]) -> Parsed:
    refuse_unknown_flags(arguments, schema.names())
    return schema.from_values(as_flags(arguments))


@contextmanager
def callers_state_kept() -> Iterator[None]:
    """Training and playing seed the global generators, and set torch's threads."""
    torch = sys.modules.get("torch")
    states = (
        random.getstate(),
        np.random.get_state(),
        torch and (torch.get_rng_state(), torch.get_num_threads()),
    )
    try:
        if torch:
            torch.set_num_threads(1)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch and states[2]:
            torch.set_rng_state(states[2][0])
            torch.set_num_threads(states[2][1])
