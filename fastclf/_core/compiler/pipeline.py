"""Numba's compiler passes, but for those that kernels have no use for.

Kernels have no closures, generators, `with` blocks or array expressions. They count no references,
so nothing marks where a variable dies, and a function may return a view.
"""

from typing import Any

from numba.core import compiler, ir_utils, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass

from .inference import kernel_typing
from .linking import EntryLibrary
from .lowering import KernelLower


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferTypes(typed_passes.PreLowerStripPhis):
    """Give each variable a type, and then turn the phi nodes of SSA back into assignments."""

    _name = "fastclf_infer_types"

    def run_pass(self, state: Any) -> bool:
        state.typemap, state.return_type, state.calltypes, _ = typed_passes.type_inference_stage(
            kernel_typing(), state.targetctx, state.func_ir, state.args, state.return_type
        )
        # `KernelLower` needs each block after those that dominate it.
        state.func_ir.blocks = ir_utils.rename_labels(self._strip_phi_nodes(state.func_ir).blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.NativeLowering):
    _name = "fastclf_lower"
    lowering_class = KernelLower


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    _InferTypes,
    _Lower,
    typed_passes.NoPythonBackend,
)


class KernelCompiler(compiler.CompilerBase):
    """Compiles a callee into the library that it is given, and otherwise a kernel for Python."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.state.library or EntryLibrary()
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]
