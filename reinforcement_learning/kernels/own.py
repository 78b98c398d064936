"""Compiling users' own functions."""

from collections.abc import Callable
from typing import Any

import numba

from reinforcement_learning.errors import KitError
from reinforcement_learning.user_code import import_named


def kernel(function: Callable[..., Any]) -> Any:
    """Mark a feature, a reward term or a helper of theirs. numba compiles it when it is first used.

    Nothing is cached, so an edit to it, or to anything that it uses, always takes effect.
    """
    compiled: Any = numba.njit(nogil=True, boundscheck=True, error_model="numpy")(function)
    compiled.is_kernel = True
    return compiled


def import_kernel(name: str) -> Any:
    if ":" not in name:
        raise KitError(f"{name!r} names no function. Write module:function, with commas between several.")
    function = import_named(name, "function")
    if not hasattr(function, "is_kernel"):
        raise KitError(f"{name} is not compiled. Put @kernel, from reinforcement_learning, above it.")
    return function
