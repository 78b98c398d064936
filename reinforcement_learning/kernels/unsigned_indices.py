"""Array lookups that never count from the end. numba's test for that costs a tenth of training's time."""

from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

# In these, no variable index may be negative, not even NOWHERE. NUMBA_BOUNDSCHECK=1 finds one that is.
MODULES = tuple(
    f"reinforcement_learning.{name}"
    for name in ("control.signals.", "observations.route", "railway.simulator", "railway.deadlocks")
)


@register_pass(mutates_CFG=False, analysis_only=False)
class UnsignedIndices(FunctionPass):
    _name = "flatland_kit_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for call, signature in list(state.calltypes.items()):
            is_lookup = isinstance(call, ir.SetItem) or getattr(call, "op", "") == "getitem"
            if is_lookup and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[call]  # It refuses to overwrite.
                state.calltypes[call] = signature.replace(args=(array, _unsigned(index), *value))
        return True


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.UniTuple | types.Tuple):
        return types.BaseTuple.from_types([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index
