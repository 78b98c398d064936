"""Compiling users' own functions."""

import hashlib
import inspect
import numbers
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from reinforcement_learning.common.user_code import import_named, names_code
from reinforcement_learning.errors import KitError

_CONSTANTS = (numbers.Number, np.ndarray, np.generic, str, tuple)


def kernel(function: Callable[..., Any]) -> Any:
    """Mark an observation, mask, feature, reward term or helper. numba compiles it when it is first used.

    Nothing is cached on disk, so an edit to it, or to anything that it uses, always takes effect.
    """
    compiled: Any = numba.njit(nogil=True, boundscheck=True)(function)
    compiled.is_kernel, compiled.frozen = True, None
    return compiled


def import_kernel(name: str) -> Any:
    if not names_code(name):
        raise KitError(f"{name!r} names no function. Write module:function, with commas between several.")
    function = import_named(name, "function")
    if not hasattr(function, "is_kernel"):
        raise KitError(f"{name} is not compiled. Put @kernel, from reinforcement_learning, above it.")
    return function


def refresh(function: Any) -> str:
    """numba freezes the variables that a kernel reads. Compile anew if they changed. Returns their digest."""
    plain = getattr(function, "py_func", function)
    used = inspect.getclosurevars(plain)
    values = {
        name: refresh(value) if hasattr(value, "is_kernel") else np.asarray(value, object).tolist()
        for name, value in {**used.globals, **used.nonlocals}.items()
        if value is not function and (hasattr(value, "is_kernel") or isinstance(value, _CONSTANTS))
    }
    digest = hashlib.sha256(repr((id(function), values)).encode()).hexdigest()
    if function.frozen not in (None, digest) and plain is not function:
        function.recompile()
    function.frozen = digest
    return digest
