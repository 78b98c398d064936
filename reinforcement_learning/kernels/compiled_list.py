"""A list of named tuples of arrays, one for each episode, that kernels can loop over."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

from numba.extending import intrinsic
from numba.typed import List

from reinforcement_learning.kernels.compiler import IS_COMPILING, allocating_kernel

Item = TypeVar("Item")


class CompiledList(Generic[Item]):
    """Tuples of arrays, kept twice: `items` owns the arrays, and `typed` lends them to kernels."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.typed: Any = None

    def put(self, index: int, item: Item) -> None:
        """Replace the item at `index`, or append it if that is the length."""
        self.items[index : index + 1] = [item]
        if self.typed is None:
            self.typed = _compiled(_typed_list_of, type(item).__module__)(item)
        else:
            _compiled(_put, type(item).__module__)(self.typed, index, item)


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


_borrowed: Any = _without_reference_counts if IS_COMPILING else (lambda item: item)


@cache
def _compiled(function: Callable[..., Any], item_module: str) -> Callable[..., Any]:
    """The typed list's own methods would be compiled anew in every process. These are cached by item."""
    return allocating_kernel(function, cached_with=item_module)


def _typed_list_of(item: Any) -> Any:
    typed = List()
    typed.append(_borrowed(item))
    return typed


def _put(typed: Any, index: int, item: Any) -> None:
    if index == len(typed):
        typed.append(_borrowed(item))
    else:
        typed[index] = _borrowed(item)
