"""How kernels are compiled and cached. Set NUMBA_DISABLE_JIT=1 to run them as plain Python."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic
from numba.typed import List

from reinforcement_learning.errors import notify
from reinforcement_learning.storage import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
# numba's type stubs know neither its settings nor all of its options.
_CONFIG: Any = numba.config
_NJIT: Any = numba.njit


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing.

    Without reference counts, passing a tuple of arrays from one kernel to the next is nearly free.
    """
    return _compile(function, _nrt=False, no_cfunc_wrapper=True)


def inline_kernel(function: Function) -> Function:
    """A `kernel` for inner loops, which is always merged into its caller."""
    return _compile(function, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes arrays, or reads a `CompiledList`."""
    return _compile(function, no_cfunc_wrapper=True)


def _compile(function: Function, **options: bool) -> Function:
    users_folder = _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = str(_kernel_folder(Path(inspect.getfile(function)).parent))
    try:
        return cast(Function, _NJIT(cache=True, error_model="numpy", **options)(function))
    finally:
        _CONFIG.CACHE_DIR = users_folder


@cache
def _kernel_folder(package: Path) -> Path:
    """numba notices only edits to a kernel's own file, so name the cache after all that it may call."""
    digest = hashlib.sha256()
    for path in sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        source = path.read_bytes()
        if b"kernel\ndef " in source.replace(b"\r", b"") or b"record_type(" in source:
            digest.update(source)
    return cache_folder() / "kernels" / f"{package.name}-{digest.hexdigest()[:16]}"


class _CompileAnnouncer(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("reinforcement_learning.")
        if ours and not self.announced:
            self.announced = True
            notify("Compiling kernels. This takes up to a minute or so, and is cached for later runs.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileAnnouncer())


class CompiledList(Generic[Item]):
    """Tuples of arrays, kept twice: `items` owns the arrays, and `typed` lends them to kernels."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.typed: Any = None

    def put(self, index: int, item: Item) -> None:
        """Replace the item at `index`, or append it if that is the length."""
        self.items[index : index + 1] = [item]
        if self.typed is None:
            self.typed = _typed_list_of(item)
        else:
            _put(self.typed, index, item)


@intrinsic
def _without_reference_counts(_: Any, tuple_type: Any) -> Any:
    """The same arrays, owned by nobody. Counting references would cost more than a small episode's step."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        arrays = arguments[0]
        for index, array_type in enumerate(tuple_type):
            array = context.make_array(array_type)(context, builder, builder.extract_value(arrays, index))
            array.meminfo = array.meminfo.type(None)
            arrays = builder.insert_value(arrays, array._getvalue(), index)
        return arrays

    return tuple_type(tuple_type), generate


_borrowed: Any = (lambda item: item) if _CONFIG.DISABLE_JIT else _without_reference_counts


# The typed list's own Python methods would be compiled anew in every process; these are cached.
@allocating_kernel
def _typed_list_of(item: Any) -> Any:
    typed = List()
    typed.append(_borrowed(item))
    return typed


@allocating_kernel
def _put(typed: Any, index: int, item: Any) -> None:
    if index == len(typed):
        typed.append(_borrowed(item))
    else:
        typed[index] = _borrowed(item)
