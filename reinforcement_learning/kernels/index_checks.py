"""A numba compiler that checks every index, and names the line. It refuses -1 for a read-only array."""

from typing import Any

from numba.core import cgutils, ir, types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic


class BadIndex(IndexError):
    """Its arguments are the cause, and the file and line."""


def _least_and_most(indices: Any) -> tuple[int, int]:
    least, most = 0, -1
    for index in indices:
        least, most = min(least, index), max(most, index)
    return least, most


@intrinsic(prefer_literal=True)
def _check_index(_: Any, array: Any, index: Any, place: Any) -> Any:
    """In a view, -1 means nobody or nowhere. As an index it would count from the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(array, types.Array):
            return context.get_dummy_value()
        is_tuple = isinstance(index, types.BaseTuple)
        kinds = list(index) if is_tuple else [index]
        items = cgutils.unpack_tuple(builder, arguments[1]) if is_tuple else [arguments[1]]
        shape = cgutils.unpack_tuple(builder, context.make_array(array)(context, builder, arguments[0]).shape)

        def refuse(comparison: str, number: Any, limit: Any, cause: str) -> None:
            with cgutils.if_unlikely(builder, builder.icmp_signed(comparison, number, limit)):
                context.call_conv.return_user_exc(builder, BadIndex, (cause, place.literal_value))

        for kind, item, length in zip(kinds, items, shape, strict=False):
            if isinstance(kind, types.Integer):
                least = most = context.cast(builder, item, kind, types.intp)
            elif isinstance(getattr(kind, "dtype", None), types.Integer) and getattr(kind, "ndim", 1) == 1:
                of_indices = types.UniTuple(types.intp, 2)(kind)
                ends = context.compile_internal(builder, _least_and_most, of_indices, [item])
                least, most = cgutils.unpack_tuple(builder, ends)
            elif isinstance(kind, types.SliceType):
                continue
            else:  # After it, the axes do not follow the indices.
                break
            refuse(">=", most, length, "an index is out of bounds")
            if not array.mutable:
                refuse("<", least, least.type(0), "it has used -1 as an index into the view")
        return context.get_dummy_value()

    return (types.none(array, index, place), generate) if isinstance(place, types.StringLiteral) else None


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckIndices(FunctionPass):
    """Puts a call of `_check_index` before every `array[index]`."""

    _name = "flatland_kit_check_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            lookups = [
                own for own in block.find_insts(ir.Assign) if getattr(own.value, "op", "") == "getitem"
            ]
            for line in lookups:
                check, place, result = (block.scope.redefine("$check", line.loc) for _ in range(3))
                call = ir.Expr.call(check, [line.value.value, line.value.index, place], (), line.loc)
                at = next(index for index, other in enumerate(block.body) if other is line)
                block.body[at:at] = [
                    ir.Assign(ir.Global("_check_index", _check_index, line.loc), check, line.loc),
                    ir.Assign(
                        ir.Const(f"{line.loc.filename}, line {line.loc.line}", line.loc), place, line.loc
                    ),
                    ir.Assign(call, result, line.loc),
                ]
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


class IndexCheckingCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CheckIndices, IRProcessing)
        passes.finalize()
        return [passes]
