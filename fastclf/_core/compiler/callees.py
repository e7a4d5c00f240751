"""Functions that kernels call. Each is compiled once for a list of types, whoever calls it."""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, compiler, imputils
from numba.core.registry import cpu_target

from .linking import CalleeLibrary
from .pipeline import KernelCompiler


class Callee:
    """The builds of one function, as LLVM code."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._builds: dict[tuple[Any, ...], Any] = {}

    def build(self, *kinds: Any) -> Any:
        """Return Numba's `CompileResult` for those types of arguments."""
        if kinds not in self._builds:
            flags = cpu_target.options.parse_as_flags(compiler.Flags(), self._options)
            flags.no_compile = flags.no_cpython_wrapper = True
            contexts = cpu_target.typing_context, cpu_target.target_context
            pipeline = KernelCompiler(*contexts, CalleeLibrary(), kinds, None, flags, {})
            self._builds[kinds] = pipeline.compile_extra(self._function)
        return self._builds[kinds]

    def signature(self, *kinds: Any) -> Any:
        return self.build(*kinds).signature

    def emit_call(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Call it, and raise what it raises."""
        status, result = emit_unchecked_call(context, builder, self.build(*signature.args), values)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return imputils.fix_returning_optional(context, builder, signature, status, result)


def emit_unchecked_call(context: Any, builder: Any, build: Any, values: Any) -> tuple[Any, Any]:
    """Call a `build`, and return its status and its result."""
    context.add_linking_libs([build.library])
    described = build.fndesc
    function = context.declare_function(builder.module, described)
    return context.call_conv.call_function(
        builder, function, described.restype, described.argtypes, values
    )
