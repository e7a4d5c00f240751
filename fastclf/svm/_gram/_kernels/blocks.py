"""Blocks of the Gram matrix: K(left[i], right[j]) for a few left rows and many right rows.

As in a BLAS matrix product, both operands are packed first. The right rows are packed once, in
the form that suits the data, and the left rows a few at a time. Each form implements
`pack_right`, `pack_left` and `gram_block`:

    DensePanels         dense and centred, in panels as wide as the register tile
    ZeroSkippingPanels  wider panels, for rows that are mostly zeros once centred, as one-hot codes
    BytePanels          dense uint8, packed into 32-bit words, whose products are exact
    InvertedIndex       sparse, in the file of that name
    PrecomputedColumns  the user's own Gram matrix

A value depends on its two rows alone, to the last bit, so a cached one equals a fresh one.

Whatever calls these is compiled for each form, type of X and working precision that it meets.
So code that needs no Gram values should take none of these types.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._core.cpu import CACHE_LINE_BYTES, REGISTER_BYTES
from ...._core.jit import Array, implements, inline, kernel
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.rows import Matrix, prefetch_row, read_row
from ...._core.simd import Vector, fma, full, lanes_in, lanes_of, load, maximum, sqrt, store, where
from ...._core.tile import TILE_REGISTERS, TILE_ROWS, offset_tile, store_tile, tile
from ...._core.transposing import SIDE, transpose_block
from ...._core.vmath import exp_nonpositive, tanh
from ...._core.words import pack_panel_words, pack_row_words

LINEAR, POLY, RBF, SIGMOID, EXPONENTIAL = range(5)

# A float64 squared distance below this share of the squared norms is rounding error. Its
# square root would be far from zero.
_DISTANCE_NOISE = 2.0**-48
# Skipping zeros goes row by row, where the tile has six at once. Wider panels keep the adders busy.
ZERO_SKIPPING_REGISTERS = min(256 // REGISTER_BYTES, 8)


class KernelParams(NamedTuple):
    """A built-in kernel function: which one, and its constants."""

    kind: int
    gamma: float
    coef0: float
    degree: int


class Points(NamedTuple):
    """The rows `X - centre`, and their squared norms in the working precision."""

    X: Matrix
    centre: Array  # in sparse form: a zero for each common column
    norms: Array
    common_index: Array  # in sparse form: each column's place among the common ones, or -1


class LeftRows(NamedTuple):
    """The left operand: `points[rows]`, with room for `pack_left` to copy them to."""

    points: Points
    rows: Array
    packed: Array  # (at least as many rows, packed columns)


class DensePanels(NamedTuple):
    """Right rows, transposed for the register tile."""

    values: Array  # (panels, columns, tile width)
    norms: Array


class ZeroSkippingPanels(NamedTuple):
    """Right rows, transposed for left rows whose zeros are skipped."""

    values: Array  # (panels, columns, the lanes of `ZERO_SKIPPING_REGISTERS`)
    norms: Array


class BytePanels(NamedTuple):
    """Right rows of uint8, transposed for the tile's integer products."""

    values: Array  # (panels, words + 1, tile width)
    norms: Array


class PrecomputedColumns(NamedTuple):
    """Right rows as the numbers of their columns in the user's Gram matrix."""

    columns: Array
    norms: Array  # empty


RightRows = Any  # the right operand, in one of the five forms


def pack_right(
    right: RightRows, pool: ThreadPool, points: Points, rows: Array, buffers: Array
) -> None:
    """Write `points[rows]` to `right`. `buffers` (workers, `SIDE`, columns) is scratch."""


def pack_left(right: RightRows, left: LeftRows) -> None:
    """Write to `left.packed` what `gram_block` needs of the left rows, for the form of `right`."""


def gram_block(
    right: RightRows, span: tuple[int, int], params: KernelParams, left: LeftRows, out: Array
) -> None:
    """Write K(left[i], right[span[0] + j]) to `out[i, j]`, once both are packed.

    The span starts at a multiple of the tile's width. `out` is filled up to the next multiple.
    """


@kernel
def run_pack_right(
    right: RightRows, pool: ThreadPool, points: Points, rows: Array, buffers: Array
) -> None:
    """Call `pack_right`, which Python itself can't."""
    pack_right(right, pool, points, rows, buffers)


@inline
def apply_kernel(params: KernelParams, products: Vector, norms: Vector) -> Vector:
    """Turn dot products into Gram values. `norms` is the sum of both rows' squared norms."""
    if params.kind == LINEAR:
        return products
    if params.kind == POLY:
        base, exponent = fma(products, params.gamma, params.coef0), params.degree
        power = where(base == base, 1, base)
        while exponent:
            if exponent & 1:
                power *= base
            base *= base
            exponent >>= 1
        return power
    if params.kind == SIGMOID:
        return tanh(fma(products, params.gamma, params.coef0))
    distances = maximum(0, fma(products, -2, norms))
    if params.kind == EXPONENTIAL:
        distances = where(distances < norms * _DISTANCE_NOISE, 0, sqrt(distances))
    return exp_nonpositive(distances * -params.gamma)


@inline
def _apply_to_panel(
    params: KernelParams, norms: Array, rows: Array, right_norms: Array, out: Array, column: int
) -> None:
    """Apply the kernel to a tile's width of `out`. The left rows' norms are `norms[rows]`."""
    width = lanes_in(TILE_REGISTERS, out)
    own = load(right_norms, 0, width)
    for i in range(0 if params.kind == LINEAR else len(rows)):
        products = load(out, (i, column), width)
        store(out, (i, column), apply_kernel(params, products, own + norms[rows[i]]))


# Dense rows.


@chunked
def _pack_panel(
    chunk: Chunk, points: Points, rows: Array, buffers: Array, panels: Array, norms: Array
) -> None:
    """Write a chunk of `rows`, centred and transposed, to its panel, and theirs to `norms`."""
    n_columns, width = panels.shape[1:]
    panel, buffer = panels[chunk.start // width], buffers[chunk.worker]
    for first in range(chunk.start, chunk.stop, SIDE):
        count, lane = min(SIDE, chunk.stop - first), first % width
        for i in range(count):
            prefetch_row(points.X, rows[min(first + i + SIDE // 2, chunk.stop - 1)])
            read_row(points.X, rows[first + i], points.centre, buffer[i])
            norms[first + i] = points.norms[rows[first + i]]
        n_in_blocks = n_columns - n_columns % SIDE if count == SIDE else 0
        for column in range(0, n_in_blocks, SIDE):
            transpose_block(buffer, 0, column, panel, (column, lane))
        for column in range(n_in_blocks, n_columns):
            for i in range(count):
                panel[column, lane + i] = buffer[i, column]


@implements(pack_right, DensePanels)
@implements(pack_right, ZeroSkippingPanels)
def _pack_right_dense(
    right: DensePanels, pool: ThreadPool, points: Points, rows: Array, buffers: Array
) -> None:
    panels, norms = right
    size = panels.shape[2]
    if len(rows) < size * pool.size:
        size = min(size, CACHE_LINE_BYTES // panels.itemsize)
    _pack_panel(pool, len(rows), size, points, rows, buffers, panels, norms)


@implements(pack_left, DensePanels)
def _pack_left_dense(right: DensePanels, left: LeftRows) -> None:
    points, rows, packed = left
    for i in range(len(rows)):
        read_row(points.X, rows[i], points.centre, packed[i])


@implements(gram_block, DensePanels, inlined=False)
def _gram_block_dense(
    right: DensePanels, span: tuple[int, int], params: KernelParams, left: LeftRows, out: Array
) -> None:
    width, rows = lanes_in(TILE_REGISTERS, out), left.rows
    packed = left.packed[: len(rows)]
    for j in range(span[0], span[1], width):
        panel, column = right.values[j // width], j - span[0]
        for first in range(0, len(rows), TILE_ROWS):
            store_tile(out, first, column, tile(packed, first, panel, 0), len(rows))
        _apply_to_panel(params, left.points.norms, rows, right.norms[j:], out, column)


# Rows that are mostly zeros.


@implements(pack_left, ZeroSkippingPanels)
def _pack_left_nonzeros(right: ZeroSkippingPanels, left: LeftRows) -> None:
    """Pack each row as the count of its nonzero values, and then the column and value of each."""
    points, rows, packed = left
    n_columns = len(points.centre)
    for i in range(len(rows)):
        own, count = packed[i], 0
        read_row(points.X, rows[i], points.centre, own[n_columns + 1 :])
        for column in range(n_columns):
            value = own[n_columns + 1 + column]
            own[2 * count + 1], own[2 * count + 2] = column, value
            count += value != 0
        own[0] = count


@inline
def products_of_nonzeros(sums: Vector, packed: Array, panel: Array, lane: int) -> Vector:
    """Add one packed row's products with a panel's rows, from `lane` on, to `sums`."""
    own, width = packed[1:], lanes_of(sums)
    for at in range(np.uint64(0), np.uint64(2 * np.int64(packed[0])), np.uint64(2)):
        sums = fma(own[at + np.uint64(1)], load(panel, (np.int64(own[at]), lane), width), sums)
    return sums


@inline
def _multiply_nonzeros(
    zero: Vector, packed: Array, panel: Array, lane: int, out: Array, column: int
) -> int:
    """Write the products with as many of a panel's rows as `zero` has lanes, and count those."""
    for i in range(len(packed)):
        store(out, (i, column), products_of_nonzeros(zero, packed[i], panel, lane))
    return lanes_of(zero)


@implements(gram_block, ZeroSkippingPanels, inlined=False)
def _gram_block_nonzeros(
    right: ZeroSkippingPanels,
    span: tuple[int, int],
    params: KernelParams,
    left: LeftRows,
    out: Array,
) -> None:
    narrow, wide = lanes_in(TILE_REGISTERS, out), lanes_in(ZERO_SKIPPING_REGISTERS, out)
    packed, done = left.packed[: len(left.rows)], span[0]
    for j in range(span[0], span[1], narrow):
        panel, lane, column = right.values[j // wide], j % wide, j - span[0]
        if lane == 0 and j + wide <= span[1]:
            done += _multiply_nonzeros(full(wide, 0, out), packed, panel, lane, out, column)
        elif j == done:
            done += _multiply_nonzeros(full(narrow, 0, out), packed, panel, lane, out, column)
        _apply_to_panel(params, left.points.norms, left.rows, right.norms[j:], out, column)


# Bytes.


@chunked
def _pack_byte_panel(
    chunk: Chunk, points: Points, rows: Array, buffers: Array, right: BytePanels
) -> None:
    """Write a chunk of `rows`, as words and transposed, to its panel of `right`."""
    panel, buffer = right.values[chunk.number], buffers[chunk.worker, 0]
    for j in range(chunk.start, chunk.stop):
        pack_panel_words(points.X, rows[j], buffer, panel, j - chunk.start)
        right.norms[j] = points.norms[rows[j]]


@implements(pack_right, BytePanels)
def _pack_right_bytes(
    right: BytePanels, pool: ThreadPool, points: Points, rows: Array, buffers: Array
) -> None:
    _pack_byte_panel(pool, len(rows), right.values.shape[2], points, rows, buffers, right)


@implements(pack_left, BytePanels)
def _pack_left_bytes(right: BytePanels, left: LeftRows) -> None:
    points, rows, packed = left
    for i in range(len(rows)):
        pack_row_words(points.X, rows[i], packed[i])


@implements(gram_block, BytePanels, inlined=False)
def _gram_block_bytes(
    right: BytePanels, span: tuple[int, int], params: KernelParams, left: LeftRows, out: Array
) -> None:
    rows = left.rows
    packed = left.packed[: len(rows)]
    width = lanes_in(TILE_REGISTERS, packed)
    for j in range(span[0], span[1], width):
        panel, column = right.values[j // width], j - span[0]
        for first in range(0, len(rows), TILE_ROWS):
            store_tile(out, first, column, offset_tile(packed, first, panel), len(rows))
        for part in range(0, width, lanes_in(TILE_REGISTERS, out)):  # two, in float64
            norms = right.norms[j + part :]
            _apply_to_panel(params, left.points.norms, rows, norms, out, column + part)


# A precomputed matrix.


@implements(pack_right, PrecomputedColumns)
def _pack_right_precomputed(
    right: PrecomputedColumns, pool: ThreadPool, points: Points, rows: Array, buffers: Array
) -> None:
    for j in range(len(rows)):
        right.columns[j] = rows[j]


@implements(pack_left, PrecomputedColumns)
def _pack_left_precomputed(right: PrecomputedColumns, left: LeftRows) -> None:
    """Do nothing: the values are read where they lie."""


@implements(gram_block, PrecomputedColumns)
def _gram_block_precomputed(
    right: PrecomputedColumns,
    span: tuple[int, int],
    params: KernelParams,
    left: LeftRows,
    out: Array,
) -> None:
    matrix, rows = left.points.X, left.rows
    for i in range(len(rows)):
        for j in range(span[0], span[1]):
            out[i, j - span[0]] = matrix[rows[i], right.columns[j]]
