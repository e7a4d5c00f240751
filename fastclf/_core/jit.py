"""The decorators that compile a function. All of the JIT policy is here.

Arithmetic is strict IEEE: kernels vectorise explicitly with `simd`, so they need no fastmath,
NaN checks stay real, and a sum has one order wherever it is inlined. Kernels run without
Numba's memory runtime: slicing an array costs no reference count, and since they can't allocate,
the estimator knows all the memory of a job in advance.

Kernels have no bounds checks, so the caller must check all that they index by. Avoid `:=` in
them, which Numba can fail to type.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import overload
from numpy.typing import NDArray

from .cache import kernel_cache
from .linking import CalleeCompiler
from .target import EntryCompiler

Array = NDArray[Any]
Kernel = Callable[..., Any]
KERNELS: dict[str, Any] = {}  # all that have been imported

_FLAGS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": False,
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INNER_FLAGS = _FLAGS | {"no_cpython_wrapper": True, "pipeline_class": CalleeCompiler}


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


class _Entry(CPUDispatcher):
    """Python calls this build of a kernel. Other kernels get its `callee`."""

    callee: Any

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self.callee)

    def compile(self, signature: Any) -> Any:
        with _jit_enabled():
            return super().compile(signature)


def callee(function: Kernel) -> Any:
    """The build of `function` that is linked into other kernels."""
    with _jit_enabled():
        return numba.njit(**_INNER_FLAGS)(function)


def kernel(function: Kernel, **flags: Any) -> Any:
    """Compile `function` on first use, for calls from Python or from other kernels."""
    flags = _FLAGS | flags
    options = flags | {"nopython": True}
    dispatcher = _Entry(function, targetoptions=options, pipeline_class=EntryCompiler)
    dispatcher.callee = callee(function)
    dispatcher._cache = kernel_cache(function, flags)
    KERNELS[f"{function.__module__}.{function.__qualname__}"] = dispatcher
    return dispatcher


def inner(function: Kernel, **flags: Any) -> Any:
    """Compile a function that only kernels call. It is cached as a part of them."""
    overload(function, jit_options=_INNER_FLAGS | flags, strict=False)(lambda *_: function)
    return function


def inline(function: Kernel) -> Any:
    """Like `inner`, and merged into each caller: vectors pass through it in registers."""
    return inner(function, forceinline=True)


def view(function: Kernel) -> Any:
    """Like `inline`, for a function that returns a view, which only pasted code may do."""
    with _jit_enabled():
        return numba.njit(inline="always", **_FLAGS)(function)


def implements(operation: Kernel, holder: type, *, inlined: bool = True) -> Kernel:
    """Register the body of `operation` for a first argument of class `holder`.

    `holder` is `np.ndarray` or a named tuple. Numba picks the body as it compiles the caller.
    """

    def matches(first: Any) -> bool:
        if holder is np.ndarray:
            return isinstance(first, types.Array)
        return getattr(first, "instance_class", None) is holder

    def register(body: Kernel) -> Kernel:
        options = _INNER_FLAGS | {"forceinline": inlined}
        choose = overload(operation, jit_options=options, strict=False)
        choose(lambda *arguments: body if matches(arguments[0]) else None)
        return body

    return register


def read_only(array: Array) -> Array:
    """View `array` as read-only: a writable one would be a second type, and a second build."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
