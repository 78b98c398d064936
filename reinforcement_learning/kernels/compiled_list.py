"""A list of named tuples of arrays, one for each episode, that kernels can index.

Kernels see it as a pointer to the tuples. numba's own typed list counts references to every array at every
access, which takes longer than a small episode's step.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba.core import types
from numba.extending import NativeValue, models, register_model, unbox

from reinforcement_learning.kernels.compiler import IS_COMPILING, jit

Item = TypeVar("Item", bound=tuple)


class CompiledList(Generic[Item]):
    """`items` owns the arrays, and `typed` lends them to kernels. It has no length, and checks no index."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.typed: Any = None if IS_COMPILING else self.items

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy has arrays at other addresses."""
        CompiledList.__init__(self)
        for index, item in enumerate(state["items"]):
            self.put(index, item)

    def __getstate__(self) -> dict[str, Any]:
        return {"items": self.items}

    def put(self, index: int, item: Item) -> None:
        """Replace the item at `index`, or append it if that is the length."""
        self.items[index : index + 1] = [item]
        if IS_COMPILING:
            self.typed = self.typed or _Table(item)
            self.typed.reserve(len(self.items))
            _compiled_store(type(item).__module__)(self.typed, index, item)


class _TablePointer(types.CPointer):
    pass


class _Table:
    def __init__(self, item: tuple) -> None:
        self._numba_type_ = _TablePointer(numba.typeof(item))
        # numba describes an array by five words, its shape and its strides.
        self._words = np.zeros((0, sum(5 + 2 * array.ndim for array in item)), np.intp)

    def reserve(self, count: int) -> None:
        if count > len(self._words):
            self._words = np.pad(self._words, ((0, count), (0, 0)))
            self.address = self._words.ctypes.data


register_model(_TablePointer)(models.PointerModel)


@unbox(_TablePointer)
def _unbox_table(pointer_type: Any, table: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(table, "address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(pointer_type))
    c.pyapi.decref(address)
    return NativeValue(pointer)


@cache
def _compiled_store(item_module: str) -> Callable[..., None]:
    return jit(_store, cached_with=item_module)


def _store(table: Any, index: int, item: Any) -> None:
    table[index] = item
