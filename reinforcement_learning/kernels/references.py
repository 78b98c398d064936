"""Named tuples of arrays that kernels pass by reference, alone or in a list with one for each episode.

numba itself passes every number that describes every array: some 200 arguments for an episode and its
control's memory. Writing and optimising those calls would be most of the time that compiling takes.
"""

import operator
import zlib
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from reinforcement_learning.kernels.compiler import IS_COMPILING

Item = TypeVar("Item", bound=tuple)


def by_reference(kind: type[Item]) -> type[Item]:
    """A kernel can then read its fields by name and pass it on, but not build, unpack or return it."""
    typeof_impl.register(kind)(
        lambda item, _: _Reference(types.NamedTuple(list(map(numba.typeof, item)), kind))
    )
    return kind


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
        if IS_COMPILING:
            self.typed = self.typed or _Table(item)
            self.typed.put(index, item)
        self.items[index : index + 1] = [item]


class _Table:
    """A row for each item, with its arrays as numba describes them."""

    def __init__(self, item: tuple) -> None:
        self._numba_type_, self._kinds = _TableType(numba.typeof(item).target), _kinds_in(item)
        self._rows = np.zeros((0, sum(5 + 2 * array.ndim for array in item)), np.intp)

    def put(self, index: int, item: tuple) -> None:
        assert _kinds_in(item) == self._kinds, "Kernels would misread these arrays."
        if index == len(self._rows):
            self._rows = np.pad(self._rows, ((0, index + 1), (0, 0)))
            self.address = self._rows.ctypes.data
        self._rows[index] = [
            word  # The zeros say that nobody owns it.
            for array in item
            for word in (0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides)
        ]


def _kinds_in(item: tuple) -> list[tuple]:
    return [(array.dtype, array.ndim, array.flags.c_contiguous) for array in item]


# The rest teaches numba the two types, as its guide to low-level extensions describes.


class _Pointer(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        # The name becomes part of every function's, and the target's own is thousands of letters long.
        super().__init__(f"{type(self).__name__}{zlib.crc32(target.name.encode())}")

    @property
    def key(self) -> Any:
        return self.target


class _Reference(_Pointer):
    pass


class _TableType(_Pointer):
    pass


@register_model(_Reference)
@register_model(_TableType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: _Pointer) -> None:
        super().__init__(manager, pointer, manager.lookup(pointer.target).get_value_type().as_pointer())


@unbox(_Reference)
def _unbox_reference(reference: _Reference, item: Any, c: Any) -> NativeValue:
    arrays = c.unbox(reference.target, item)

    def release() -> None:
        if c.context.enable_nrt:
            c.context.nrt.decref(c.builder, reference.target, arrays.value)

    return NativeValue(cgutils.alloca_once_value(c.builder, arrays.value), arrays.is_error, release)


@unbox(_TableType)
def _unbox_table(table_type: _TableType, table: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(table, "address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(table_type))
    c.pyapi.decref(address)
    return NativeValue(pointer)


@type_callable(operator.getitem)
def _type_of_item(_: Any) -> Any:
    return lambda table, index: _Reference(table.target) if isinstance(table, _TableType) else None


@lower_builtin(operator.getitem, _TableType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [context.cast(builder, arguments[1], signature.args[1], types.intp)])


@infer_getattr
class _TypeOfField(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(reference.target.fields, reference.target.types, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    array = builder.load(cgutils.gep_inbounds(builder, pointer, 0, index))
    array.set_metadata("invariant.load", builder.module.add_metadata([]))  # So that loops read it only once.
    if context.enable_nrt:
        context.nrt.incref(builder, reference.target[index], array)
    return array
