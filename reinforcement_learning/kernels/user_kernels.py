"""Compiling users' own functions."""

import hashlib
import inspect
import numbers
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np

from reinforcement_learning.common.user_code import import_named, names_code
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.index_checks import IndexCheckingCompiler

_CONSTANTS = (numbers.Number, np.ndarray, np.generic, str, tuple)


def kernel(function: Callable[..., Any]) -> Any:
    """Mark an observation, mask, feature, reward term or helper. numba compiles it when it is first used.

    Nothing is cached on disk, so an edit to it, or to anything that it uses, always takes effect.
    """
    compiled: Any = numba.njit(
        nogil=True, boundscheck=True, forceinline=True, pipeline_class=IndexCheckingCompiler
    )(function)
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
    variables = plain.__globals__ | inspect.getclosurevars(plain).nonlocals
    values = _frozen_values(variables, _names_in(plain.__code__), seen={id(function)})
    digest = hashlib.sha256(repr((id(function), values)).encode()).hexdigest()
    if getattr(function, "frozen", None) not in (None, digest) and plain is not function:
        function.recompile()
    function.frozen = digest
    return digest


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*inner)


def _frozen_values(variables: dict[str, Any], names: set[str], seen: set[int]) -> dict[str, Any]:
    """Those with these names. It follows helpers, and modules as in `settings.SCALE`."""
    values: dict[str, Any] = {}
    for name in sorted(names & variables.keys()):
        if isinstance(value := variables[name], _CONSTANTS):
            values[name] = np.asarray(value, object).tolist()
        elif id(value) not in seen:
            if isinstance(value, ModuleType):
                values[name] = _frozen_values(vars(value), names, seen | {id(value)})
            elif hasattr(value, "is_kernel"):
                values[name] = refresh(value)
    return values
