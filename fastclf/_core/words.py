"""uint8 values packed into 32-bit words, whose products the tile sums exactly.

With VNNI a word holds four bytes, and one instruction multiplies them all, as unsigned by signed.
So the tile's rows are lowered by 128, and a last row in each panel makes up for that. Any other
CPU gets two 16-bit values a word.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .cpu import HAS_VNNI, REGISTER_BYTES
from .jit import Array, inline
from .simd import broadcast, call_llvm, pick

GROUP = 4 if HAS_VNNI else 2  # values in a word
MOST_COLUMNS = 2**15  # with which a sum still fits its word
_VALUE, SHIFT = (np.uint8, 128) if HAS_VNNI else (np.int16, 0)
_INT32 = ir.IntType(32)


def n_words(n_columns: int) -> int:
    return -(-n_columns // GROUP)


def _add_dots(builder: Any, signed: Any, unsigned: Any, sums: Any) -> Any:
    """Add the dot products of one register's words to `sums`."""
    if HAS_VNNI:
        # Later versions of LLVM want the operands as bytes, and convert this form themselves.
        name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
        return call_llvm(builder, name, sums.type, [sums, unsigned, signed])
    values = ir.VectorType(ir.IntType(16), GROUP * sums.type.count)
    operands = [builder.bitcast(words, values) for words in (unsigned, signed)]
    # LLVM knows this as the pairwise multiplication that most CPUs have.
    wide = ir.VectorType(_INT32, values.count)
    products = builder.mul(*(builder.sext(operand, wide) for operand in operands))
    halves = (pick(builder, products, range(first, values.count, 2)) for first in range(2))
    return builder.add(sums, builder.add(*halves))


@intrinsic
def multiply_add(_: Any, factor: Any, vector: Any, sums: Any) -> Any:
    """`factor * vector + sums`. The product of two words is the dot product of their values."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = context.cast(builder, values[0], factor, vector.dtype)
        operands = [broadcast(builder, scalar, vector.lanes), *values[1:]]
        if vector.dtype != types.int32:
            return call_llvm(builder, "llvm.fmuladd.{}", values[2].type, operands)
        size = REGISTER_BYTES // 4
        registers = [range(start, start + size) for start in range(0, vector.lanes, size)]
        parts = [
            _add_dots(builder, *(pick(builder, x, own) for x in operands)) for own in registers
        ]
        while len(parts) > 1:
            halves = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(builder, low, range(2 * low.type.count), high) for low, high in halves]
        return parts[0]

    return sums(factor, vector, sums), emit


@inline
def pack_row_words(X: Array, row: int, out: Array) -> None:
    """Write a row of bytes as a row of the tile."""
    x, values = X[row], out.view(_VALUE)
    for column in range(len(x)):
        values[column] = x[column] ^ SHIFT


@inline
def pack_panel_words(X: Array, row: int, buffer: Array, panel: Array, lane: int) -> None:
    """Write a row of bytes as a lane of `panel` (words + 1, width), through `buffer` (words,)."""
    x, values, total = X[row], buffer.view(_VALUE), np.int64(0)
    buffer[-1] = 0
    for column in range(len(x)):
        values[column] = x[column]
        total += np.int64(x[column])
    for word in range(len(buffer)):
        panel[word, lane] = buffer[word]
    panel[-1, lane] = SHIFT * total
