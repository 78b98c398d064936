"""Whole arrays as memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from reinforcement_learning.kernels.compiler import IS_COMPILING, inline_jit

LINE_BYTES = 64


@intrinsic
def _prefetch_instruction(_: Any, address_type: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number, address = ir.IntType(32), builder.inttoptr(arguments[0], cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(2), number(1)])  # Data, for reading, to be kept.
        return context.get_dummy_value()

    return types.void(types.intp), generate


_prefetch_line: Any = _prefetch_instruction if IS_COMPILING else lambda _: None


@inline_jit
def clear(records: np.ndarray) -> None:
    """Set every field to 0."""
    records.view(np.uint8)[:] = 0


@inline_jit
def copy_row(source: np.ndarray, target: np.ndarray) -> None:
    """Assigning a slice would need memory, in case that the two overlap."""
    for index in range(len(source)):
        target[index] = source[index]


@inline_jit
def prefetch(array: np.ndarray) -> None:
    """Ask for it ahead of its use. All running episodes together outgrow the processor's cache."""
    for offset in range(0, array.nbytes, LINE_BYTES):
        _prefetch_line(np.intp(array.ctypes.data) + offset)


@intrinsic
def lent(_: Any, array_type: Any) -> Any:
    """Code that writes to the result does not compile. It has no owner, which spares counting references."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder, arguments[0])
        array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
        return array._getvalue()

    return array_type.copy(readonly=True)(array_type), generate
