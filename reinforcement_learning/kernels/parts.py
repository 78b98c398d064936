"""Compiling a function that only other kernels call.

numba would optimise it alone, with all that it calls, and turn it into machine code. Each caller then does
both again, and only the outermost one's result is ever run.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NoPythonSupportedFeatureValidation

from reinforcement_learning.kernels import unsigned_indices


class _PartLibrary(JITCodeLibrary):
    """It keeps LLVM's intermediate code for the callers, and makes no machine code."""

    codegen: Any = SimpleNamespace(set_env=lambda *_: None)  # That would look for machine code.

    def _optimize_functions(self, module: Any) -> None:
        """As numba's own, which also builds a pipeline for each function that is merely declared."""
        engine: Any = self._codegen  # type: ignore[attr-defined]
        module.data_layout = engine._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = engine._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class PartCompiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), "part")
        (passes,) = super().define_pipelines()
        if self.state.func_id.modname.startswith(unsigned_indices.MODULES):
            passes.add_pass_after(unsigned_indices.UnsignedIndices, NoPythonSupportedFeatureValidation)
            passes.finalize()
        return [passes]


class Kernel(CPUDispatcher):
    """Python calls its machine code. To another kernel, it is a part."""

    part: Any

    @property
    def _numba_type_(self) -> Any:
        return self.part._numba_type_
