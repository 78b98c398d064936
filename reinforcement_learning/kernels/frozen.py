"""The parts of the modules that `freezing.py` writes. Run folders hold those, so these names must stay."""

import enum
import linecache
import marshal
import pkgutil
import re
import sys
from collections import namedtuple
from collections.abc import Callable
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.index_checks import IndexCheckingCompiler

imported = pkgutil.resolve_name


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    own: Any = dict(nogil=True, boundscheck=True, forceinline=True, pipeline_class=IndexCheckingCompiler)
    return numba.njit(**own, **options)(function)


def frozen(**options: Any) -> Callable[[Any], Any]:
    """A kernel that keeps the variables as they are where it is defined."""

    def freeze(function: Any) -> Any:
        variables, code = dict(function.__globals__), function.__code__
        above = linecache.getline(code.co_filename, code.co_firstlineno - 1)
        if origin := re.fullmatch(r"# (.+), line (\d+)\n", above):  # So that errors name the user's own line.
            code = _moved(code, origin[1], int(origin[2]) - code.co_firstlineno - 2)
        cells = tuple(CellType(variables[name]) for name in code.co_freevars)
        kernel = compiled(FunctionType(code, variables, None, function.__defaults__, cells), **options)
        variables.setdefault(code.co_name, kernel)  # It may call itself.
        return kernel

    return freeze


def _moved(code: CodeType, file: str, lines: int) -> CodeType:
    inner = tuple(_moved(own, file, lines) if isinstance(own, CodeType) else own for own in code.co_consts)
    return code.replace(co_filename=file, co_firstlineno=max(code.co_firstlineno + lines, 1), co_consts=inner)


def from_bytecode(python: str, data: str, variables: dict[str, Any], defaults: tuple) -> Any:
    """For a function that had no source, as at Python's own prompt."""
    if not sys.version.startswith(f"{python}."):
        raise KitError(f"A kernel that was typed at a prompt needs Python {python} again. Use that version.")
    code = marshal.loads(bytes.fromhex(data))
    return FunctionType(code, variables, None, defaults, tuple(CellType() for _ in code.co_freevars))


def array(values: Any, kind: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A large one comes as hexadecimal text."""
    flat = np.frombuffer(bytearray.fromhex(values), dtype(kind)) if isinstance(values, str) else values
    return np.asarray(flat, dtype(kind)).reshape(shape)


def dtype(kind: Any) -> np.dtype:
    return np.lib.format.descr_to_dtype(kind)


def module(name: str, /, **variables: Any) -> ModuleType:
    vars(made := ModuleType(name)).update(variables)
    return made


@cache
def named_tuple(name: str, fields: tuple[str, ...], defaults: tuple) -> type:
    return namedtuple(name, fields, defaults=defaults)  # type: ignore[misc]


@cache
def enumeration(base: str, name: str, members: tuple) -> type:
    return getattr(enum, base)(name, members)
