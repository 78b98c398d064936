"""A numba compiler that refuses -1 as an index into a read-only array, as those of the view are."""

from typing import Any

from numba.core import ir, types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.untyped_passes import IRProcessing
from numba.extending import overload


def _check_index(array: Any, index: Any) -> None:
    """In a view, -1 means nobody or nowhere. As an index it would count from the end."""


@overload(_check_index, strict=False, jit_options={"forceinline": True})
def _compiled_check_index(array: Any, index: Any) -> Any:
    def check_one(array: Any, index: Any) -> None:
        if index < 0:
            raise IndexError("it has used -1 as an index into the view")

    def check_two(array: Any, index: Any) -> None:
        if index[0] < 0 or index[1] < 0:
            raise IndexError("it has used -1 as an index into the view")

    if isinstance(array, types.Array) and not array.mutable:
        if isinstance(index, types.Integer):
            return check_one
        if [isinstance(item, types.Integer) for item in getattr(index, "types", ())] == [True, True]:
            return check_two
    return lambda array, index: None


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckIndices(FunctionPass):
    """Puts a call of `_check_index` before every `array[index]`."""

    _name = "flatland_kit_check_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for line in [
                line for line in block.find_insts(ir.Assign) if getattr(line.value, "op", "") == "getitem"
            ]:
                check, result = (block.scope.redefine("$check", line.loc) for _ in range(2))
                call = ir.Expr.call(check, [line.value.value, line.value.index], (), line.loc)
                at = next(index for index, other in enumerate(block.body) if other is line)
                block.body[at:at] = [
                    ir.Assign(ir.Global("_check_index", _check_index, line.loc), check, line.loc),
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
