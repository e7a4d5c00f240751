"""Choices without a branch, where the outcome is a toss-up."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ..._core.jit import inline


@intrinsic
def _opaque(_: Any, mask: Any) -> Any:
    """Hide where a mask comes from, or LLVM would turn its use back into a branch."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", values, False)

    return mask(mask), emit


@inline
def mask_of(condition: bool) -> int:
    """Return all ones if the `condition` holds, and otherwise 0."""
    return _opaque(-np.int64(condition))
