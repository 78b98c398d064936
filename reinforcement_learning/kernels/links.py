"""Calling a kernel's own machine code from another kernel, through its address.

numba would compile the callee anew into the caller. A linked caller compiles in seconds, and stays in the
cache whichever kernels it is given, such as a user's.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model, typeof_impl

from reinforcement_learning.kernels.compiler import IS_COMPILING


def link(kernels: Sequence[Any], *example: Any) -> Any:
    """An array of these kernels, for `call`. They all take arguments like those, and return one type."""
    if not IS_COMPILING:
        return kernels
    arguments = tuple(map(numba.typeof, example))
    for kernel in kernels:
        kernel.compile(arguments)
    compiled = [kernel.overloads[arguments] for kernel in kernels]
    (returned,) = {own.signature.return_type for own in compiled} or {types.none}
    addresses = [own.library.get_pointer_to_function(own.fndesc.llvm_func_name) for own in compiled]
    links = np.array(addresses, np.intp).view(_Links)
    links.kind = _Link(returned, arguments)
    return links


class _Link(types.Type):
    def __init__(self, returned: Any, arguments: tuple) -> None:
        self.returned, self.arguments = returned, arguments
        super().__init__(f"Link{zlib.crc32(str(self.key).encode())}")

    @property
    def key(self) -> Any:
        return self.returned, self.arguments


class _Links(np.ndarray):
    kind: _Link


typeof_impl.register(_Links)(lambda links, _: types.Array(links.kind, 1, "C"))


@register_model(_Link)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Link) -> None:
        super().__init__(manager, kind, cgutils.intp_t)


@intrinsic
def _call(typing: Any, kernel: _Link, *given: Any) -> Any:
    if not all(typing.can_convert(*pair) for pair in zip(given, kernel.arguments, strict=True)):
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention, signature = context.call_conv, (kernel.returned, kernel.arguments)
        each = zip(cgutils.unpack_tuple(builder, values[1]), given, kernel.arguments, strict=True)
        function = builder.inttoptr(values[0], convention.get_function_type(*signature).as_pointer())
        arguments = [context.cast(builder, *own) for own in each]
        status, result = convention.call_function(builder, function, *signature, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return kernel.returned(kernel, types.StarArgTuple.from_types(given)), generate


call: Any = _call if IS_COMPILING else lambda kernel, *arguments: kernel(*arguments)
