"""How kernels are compiled and cached. Set NUMBA_DISABLE_JIT=1 to run them as plain Python."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.cache import KernelCache
from reinforcement_learning.kernels.parts import Kernel, PartCompiler
from reinforcement_learning.kernels.progress import listener

Function = TypeVar("Function", bound=Callable[..., Any])
# numba's type stubs know neither its settings nor all of its options.
_CONFIG: Any = numba.config
# Unless `forceinline` is stated, a function inherits it from its first caller.
_NJIT: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True, forceinline=False)
IS_COMPILING = not _CONFIG.DISABLE_JIT
if not numba.__version__.startswith("0.68."):  # This package uses its insides, to compile and load sooner.
    raise KitError(f"The kit needs numba 0.68, and {numba.__version__} is installed. Install numba==0.68.*.")


def jit(function: Function) -> Function:
    """Compile a function that allocates nothing. Other threads run meanwhile.

    Without reference counts, passing a tuple of arrays from one kernel to the next is nearly free.
    """
    return _kernel(function, _nrt=False)


def inline_jit(function: Function) -> Function:
    """As `jit`, for a function in an inner loop. It is merged into its caller, and Python cannot call it."""
    return _part(function, _nrt=False, forceinline=True)


def summing_jit(function: Function) -> Function:
    """As `inline_jit`, for sums that may be added up in any order, and so many terms at once."""
    return _part(function, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})


def allocating_jit(function: Function) -> Function:
    """As `jit`, for a function that makes arrays."""
    return _kernel(function, _nrt=True)


def _kernel(function: Function, **options: bool) -> Function:
    compiled = _NJIT(nogil=True, **options)(function)
    if IS_COMPILING:
        compiled.__class__, compiled.part = Kernel, _part(function, **options)
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def _part(function: Function, **options: Any) -> Function:
    return _NJIT(pipeline_class=PartCompiler, no_cpython_wrapper=True, **options)(function)


event.register("numba:compile", listener)
