"""Weighted sums of RBF values, for a draft that is checked in float64 afterwards.

On short rows, the exponential and a float64 sum cost as much as the dot product. Here they cost
half of that. The error is about that of any float32 Gram value, but it is no longer a function of
the two rows alone: it adds up over all calls.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ...._core.jit import Array, implements, inline, inner
from ...._core.simd import Vector, fma, full, lanes_in, load, load_part, maximum, store_part
from ...._core.tile import TILE_REGISTERS, TILE_ROWS
from .blocks import (
    LINEAR,
    BytePanels,
    DensePanels,
    KernelParams,
    LeftRows,
    PrecomputedColumns,
    RightRows,
    ZeroSkippingPanels,
    gram_block,
    products_of_nonzeros,
)
from .inverted_index import InvertedIndex

_ROWS_AT_ONCE = 8 * TILE_ROWS  # whose products stay in the first-level cache
_ROW_REGISTERS = 4
_SHORT_SUM = 12  # terms, in the precision of the Gram values
_LEAST_EXPONENT = -60  # so that no product is subnormal
_ROUNDER = 1.5 * 2**23  # a float32 sum with this is a whole number, and has that in its low bits


@intrinsic
def _times_power_of_two(_: Any, vector: Any, rounded: Any) -> Any:
    """Add the whole numbers in the low bits of `rounded` to the exponents of a float32 vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        bits, exponents = (builder.bitcast(value, integers) for value in values)
        exponents = builder.shl(exponents, integers([23] * vector.lanes))
        return builder.bitcast(builder.add(bits, exponents), values[0].type)

    return vector(vector, rounded), emit


@inline
def _exp2(x: Vector) -> Vector:
    """Return 2ˣ in float32, by the minimax polynomial of degree 5 on ±½. That is within 1e-7."""
    x = maximum(_LEAST_EXPONENT, x)
    rounded = x + _ROUNDER
    rest = x - (rounded - _ROUNDER)
    series = fma(fma(fma(rest, 0.0013264727, 0.009671513), rest, 0.055507336), rest, 0.24022242)
    return _times_power_of_two(fma(fma(series, rest, 0.693147), rest, 1), rounded)


@inner
def write_rough_terms(gamma: float, left: LeftRows, factors: Array, terms: Array) -> None:
    """Write to `terms` (rows, 2) each left row's part of the exponent, and its factor."""
    for i, row in enumerate(left.rows):
        terms[i, 0], terms[i, 1] = -gamma / math.log(2) * left.points.norms[row], factors[i]


class RoughTerms(NamedTuple):
    """The left rows of Σ factors[i] K(left[i], ·), packed in float32 as for `gram_block`."""

    gamma: float
    left: LeftRows
    terms: Array  # from `write_rough_terms`


def subtract_rough_sums(
    right: RightRows, span: tuple[int, int], given: RoughTerms, products: Array, out: Array
) -> None:
    """Subtract the sum for `right[j]` from `out[j]`, for each j in the span.

    `products` is scratch for a result of `gram_block`.
    """


@inline
def _add_term(dots: Vector, offsets: Vector, scale: float, term: Array, sums: Vector) -> Vector:
    return fma(_exp2(fma(dots, -2 * scale, offsets + term[0])), term[1], sums)


@implements(subtract_rough_sums, DensePanels, inlined=False)
@implements(subtract_rough_sums, BytePanels, inlined=False)
@implements(subtract_rough_sums, InvertedIndex, inlined=False)
@implements(subtract_rough_sums, PrecomputedColumns, inlined=False)
def _subtract_by_blocks(
    right: RightRows, span: tuple[int, int], given: RoughTerms, products: Array, out: Array
) -> None:
    gamma, (points, rows, packed), terms = given
    width, scale = lanes_in(TILE_REGISTERS, products), -gamma / math.log(2)
    linear = KernelParams(LINEAR, 0.0, 0.0, 0)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        some, own = rows[first : first + _ROWS_AT_ONCE], terms[first:]
        gram_block(right, span, linear, LeftRows(points, some, packed[first:]), products)
        for start in range(span[0], span[1], width):
            offsets = load(right.norms, start, width) * scale
            sums = load_part(out, start, width, span[1] - start)
            for head in range(0, len(some), _SHORT_SUM):
                short = full(width, 0, products)
                for i in range(np.uint64(head), np.uint64(min(head + _SHORT_SUM, len(some)))):
                    dots = load(products, (i, start - span[0]), width)
                    short = _add_term(dots, offsets, scale, own[i], short)
                sums -= short
            store_part(out, start, sums, span[1] - start)


@implements(subtract_rough_sums, ZeroSkippingPanels, inlined=False)
def _subtract_row_by_row(
    right: ZeroSkippingPanels, span: tuple[int, int], given: RoughTerms, products: Array, out: Array
) -> None:
    """A row's products wait for their loads, and the last row's exponentials fill that time."""
    gamma, (_, rows, packed), terms = given
    width, scale = lanes_in(_ROW_REGISTERS, products), -gamma / math.log(2)
    zero = full(width, 0, products)
    for start in range(span[0], span[1], width):
        number, lane = divmod(start, right.values.shape[2])
        panel, offsets = right.values[number], load(right.norms, start, width) * scale
        sums = load_part(out, start, width, span[1] - start)
        for head in range(0, len(rows), _SHORT_SUM):
            short = zero
            for i in range(np.uint64(head), np.uint64(min(head + _SHORT_SUM, len(rows)))):
                dots = products_of_nonzeros(zero, packed[i], panel, lane)
                short = _add_term(dots, offsets, scale, terms[i], short)
            sums -= short
        store_part(out, start, sums, span[1] - start)
