"""How kernels are compiled and cached. Set NUMBA_DISABLE_JIT=1 to run them as plain Python."""

import multiprocessing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from reinforcement_learning.common.files import check_cache
from reinforcement_learning.errors import KitError, logger, warn_once
from reinforcement_learning.kernels.cache import CheckedFiles, kernel_folder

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
    users_folder = _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = str(kernel_folder(cached_with or function.__module__))
    try:
        compiled = _NJIT(cache=_has_cache(), error_model="numpy", **options)(function)
    finally:
        _CONFIG.CACHE_DIR = users_folder
    if IS_COMPILING and _has_cache():
        compiled._cache._cache_file.__class__ = CheckedFiles
    return cast(Function, compiled)


@cache
def _has_cache() -> bool:
    """Without one, numba would fall back to a place where it misses edits to other files."""
    try:
        check_cache()
    except KitError as error:
        warn_once(f"{error} Until then, kernels are compiled every time.")
        return False
    return True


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
