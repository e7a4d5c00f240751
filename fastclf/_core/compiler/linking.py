"""Optimising and assembling a kernel together with all that it calls, once.

Numba optimises and assembles every function, and then again within each caller, so a kernel four
calls deep costs four times over. Here a callee stays LLVM code, apart from those that it calls.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, config

from ..target import level_codegen

_WRAPPERS = "_ZN7cpython", "cfunc."  # how the names begin of what Python and C call


class _Library(codegen.JITCodeLibrary):
    _final_module: Any
    _linking_libraries: list[Any]

    def __init__(self) -> None:
        super().__init__(level_codegen(), "fastclf")
        self.enable_object_caching()

    def _passes(self) -> Any:
        options = binding.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_vectorization, options.slp_vectorization = True, False  # as in Numba
        return binding.create_pass_builder(self._codegen._tm, options)

    def _optimize_functions(self, module: Any) -> None:
        """Simplify what must be inlined: LLVM would inline it first, and end with slower code."""
        for function in module.functions:
            is_inlined = b"alwaysinline" in b" ".join(function.attributes)
            if is_inlined and not function.is_declaration and config.OPT:
                passes = self._passes()
                passes.getFunctionPassManager().run(function, passes)


class CalleeLibrary(_Library):
    """The code of one function, and a list of the libraries that it calls."""

    def finalize(self) -> None:
        self._finalized = True


class EntryLibrary(_Library):
    """The machine code of a kernel that Python calls."""

    def finalize(self) -> None:
        """Link in each callee once. Numba then links what it has compiled itself."""
        waiting, linked, self._linking_libraries = self._linking_libraries, set(), []
        while waiting:
            library = waiting.pop()
            if not isinstance(library, CalleeLibrary):
                self._linking_libraries.append(library)
            elif library not in linked:
                linked.add(library)
                self._final_module.link_in(library._final_module, preserve=True)
                waiting += library._linking_libraries
        super().finalize()

    def _optimize_final_module(self) -> None:
        # Of an internal function, LLVM drops unused arguments, and checks for errors that can't be.
        for function in self._final_module.functions:
            if not (function.is_declaration or function.name.startswith(_WRAPPERS)):
                function.linkage = binding.Linkage.internal
        passes = self._passes()
        passes.getModulePassManager().run(self._final_module, passes)
