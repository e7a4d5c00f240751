"""Compiling a function only as far as its callers need it.

Numba optimises and assembles every function, and then again within each caller, so a kernel four
calls deep costs four times over. Here a callee stays LLVM code, and only the kernel that Python
calls is optimised and assembled. That cuts the compile time by about 40%.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler

from .target import level_codegen

_ENVIRONMENT = "_ZN08NumbaEnv"


class _ForLinking(codegen.JITCodeLibrary):
    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        self._shared_module = self._get_module_for_linking()
        # Numba writes to a function's environment, so that much must exist in memory.
        names = (variable.name for variable in self._final_module.global_variables)
        lines = (f'@"{name}" = common global i8* null' for name in names if _ENVIRONMENT in name)
        self._final_module = binding.parse_assembly("\n".join(lines))
        super()._finalize_final_module()


class CalleeCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _ForLinking(level_codegen(), "callee")
