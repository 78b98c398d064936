"""How kernels are compiled and cached. Set NUMBA_DISABLE_JIT=1 to run them as plain Python."""

import multiprocessing
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from reinforcement_learning.errors import logger
from reinforcement_learning.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
# numba's type stubs know neither its settings nor all of its options.
_CONFIG: Any = numba.config
_NJIT: Any = numba.njit
IS_COMPILING = not _CONFIG.DISABLE_JIT


def jit(function: Function, cached_with: str | None = None) -> Function:
    """Compile a function that allocates nothing. Other threads run meanwhile.

    Without reference counts, passing a tuple of arrays from one kernel to the next is nearly free.
    `cached_with` names the module whose edits outdate it, if that is not its own.
    """
    return _compile(function, cached_with, _nrt=False, no_cfunc_wrapper=True, nogil=True)


def inline_jit(function: Function) -> Function:
    """As `jit`, for a function in an inner loop. It is merged into its caller, and Python cannot call it."""
    return _compile(function, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)


def allocating_jit(function: Function) -> Function:
    """As `jit`, for a function that makes arrays."""
    return _compile(function, _nrt=True, no_cfunc_wrapper=True, nogil=True)


def _compile(function: Function, cached_with: str | None = None, **options: bool) -> Function:
    compiled = _NJIT(error_model="numpy", **options)(function)
    if IS_COMPILING:
        compiled._cache = KernelCache(function, cached_with or function.__module__)
    return cast(Function, compiled)


class _CompileAnnouncer(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("reinforcement_learning.")
        if ours and not self.announced and multiprocessing.parent_process() is None:
            self.announced = True
            logger.info("Compiling kernels. This takes up to a minute or so, and is cached for later runs.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileAnnouncer())
