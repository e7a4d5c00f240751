"""The decorators that compile a function. All of the JIT policy is here.

Arithmetic is strict IEEE: kernels vectorise explicitly with `simd`, so they need no fastmath,
NaN checks stay real, and a sum has one order wherever it is inlined. Kernels run without
Numba's memory runtime: slicing an array costs no reference count, and since they can't allocate,
the estimator knows all the memory of a job in advance.

Kernels have no bounds checks, so the caller must check all that they index by. Avoid `:=` in
them, which Numba can fail to type. They call each other by position, and never recursively.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global
from numpy.typing import NDArray

from .cache import kernel_cache
from .compiler.callees import Callee
from .compiler.inference import function_type
from .compiler.pipeline import KernelCompiler

Array = NDArray[Any]
Kernel = Callable[..., Any]
KERNELS: dict[str, Any] = {}  # all that have been imported

_FLAGS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": False,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "forceinline": False,  # or it would be the caller's
}


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Suspend `NUMBA_DISABLE_JIT`, which people set to debug their own code.

    Our kernels are built from LLVM instructions, so they can't run as Python.
    """
    with global_compiler_lock:
        is_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = is_disabled


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes millions of objects, and would set off many searches for garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Entry(CPUDispatcher):
    """Python calls this build of a kernel. To other kernels it has the `type_in_kernels`."""

    type_in_kernels: Any

    @property
    def _numba_type_(self) -> Any:
        return self.type_in_kernels

    def compile(self, signature: Any) -> Any:
        with _jit_enabled(), _collector_paused():
            return super().compile(signature)


def callee(function: Kernel, *, inlined: bool) -> Callee:
    """The builds of `function` that are linked into other kernels."""
    return Callee(function, _FLAGS | {"forceinline": inlined})


def kernel(function: Kernel, **flags: Any) -> Any:
    """Compile `function` on first use, for calls from Python or from other kernels."""
    flags, builds = _FLAGS | flags, callee(function, inlined=False)
    options = flags | {"nopython": True}
    dispatcher = _Entry(function, targetoptions=options, pipeline_class=KernelCompiler)
    dispatcher.type_in_kernels = function_type(function, builds.signature, builds.emit_call)
    dispatcher._cache = kernel_cache(function, flags)
    KERNELS[f"{function.__module__}.{function.__qualname__}"] = dispatcher
    return dispatcher


def inner(function: Kernel, *, inlined: bool = False) -> Any:
    """Compile a function that only kernels call. It is cached as a part of them."""
    builds = callee(function, inlined=inlined)
    infer_global(function, function_type(function, builds.signature, builds.emit_call))
    return function


def inline(function: Kernel) -> Any:
    """Like `inner`, and merged into each caller: vectors pass through it in registers."""
    return inner(function, inlined=True)


def implements(operation: Kernel, holder: type, *, inlined: bool = True) -> Kernel:
    """Register the body of `operation` for a first argument of class `holder`.

    That is `np.ndarray`, `NoneType` or a named tuple. Numba picks as it compiles the caller.
    """

    def matches(first: Any) -> bool:
        if holder is np.ndarray:
            return isinstance(first, types.Array)
        if holder is type(None):
            return bool(first == types.none)
        return getattr(first, "instance_class", None) is holder

    def register(body: Kernel) -> Kernel:
        builds = callee(body, inlined=inlined)

        def resolve(*kinds: Any) -> Any:
            return builds.signature(*kinds) if matches(kinds[0]) else None

        infer_global(operation, function_type(operation, resolve, builds.emit_call))
        return body

    return register


def read_only(array: Array) -> Array:
    """View `array` as read-only: a writable one would be a second type, and a second build."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view
