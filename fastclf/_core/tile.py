"""The register tile: a small block of a matrix product, held in registers while it is summed.

Each step loads one row of a panel and multiplies it by one value from each of six rows. The
sums take 24 of 32 registers, or 12 of 16, and the rest hold the operands. Every sum runs in the
order of its terms, so a result doesn't depend on where in a tile, or on which thread, it falls.
The values are floats, or `words` of bytes.

This micro-kernel is under every matrix product. It needs no BLAS threads, and the next step, such
as an exponential, runs while the tile is still in the cache.
"""

from typing import Any

import numpy as np

from .cpu import N_REGISTERS, REGISTER_BYTES
from .jit import Array, inline, inner
from .simd import Vector, full, lanes_in, lanes_of, load, store
from .words import multiply_add

TILE_ROWS = 6
TILE_REGISTERS = 4 if N_REGISTERS >= 32 else 2
# This many rows of a panel stay in the first-level cache while the tiles pass over them.
_DEPTH = 128


def register_width(dtype: Any) -> int:
    """The values in one register. In a kernel this is `lanes_in(1, array)`."""
    return REGISTER_BYTES // np.dtype(dtype).itemsize


def tile_width(dtype: Any) -> int:
    """The columns of a tile. In a kernel this is `lanes_in(TILE_REGISTERS, array)`."""
    return TILE_REGISTERS * register_width(dtype)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@inline
def tile(a: Array, row: int, b: Array, column: int) -> tuple[Vector, ...]:
    """Return the rows of `a[row : row + 6] @ b[: a.shape[1], column : column + width]`.

    `a` may have any layout. Its last row stands in for rows past its end. The rows of `b` are
    contiguous and hold the full width. The sums have the precision of `b`.
    """
    return _tile_like(full(lanes_in(TILE_REGISTERS, b), 0, b), a, row, b, column)


@inline
def offset_tile(a: Array, row: int, panel: Array) -> tuple[Vector, ...]:
    """Like `tile`, plus the last row of `panel`, which is one tile wide and has that row extra."""
    offsets = load(panel, (len(panel) - 1, 0), lanes_in(TILE_REGISTERS, panel))
    return _tile_like(offsets, a, row, panel, 0)


@inline
def _tile_like(start: Vector, a: Array, row: int, b: Array, column: int) -> tuple[Vector, ...]:
    width, last = lanes_of(start), a.shape[0] - 1
    a0, a1, a2 = a[row], a[min(row + 1, last)], a[min(row + 2, last)]
    a3, a4, a5 = a[min(row + 3, last)], a[min(row + 4, last)], a[min(row + 5, last)]
    c0 = c1 = c2 = c3 = c4 = c5 = start
    for k in range(a.shape[1]):
        values = load(b, (k, column), width)
        c0 = multiply_add(a0[k], values, c0)
        c1 = multiply_add(a1[k], values, c1)
        c2 = multiply_add(a2[k], values, c2)
        c3 = multiply_add(a3[k], values, c3)
        c4 = multiply_add(a4[k], values, c4)
        c5 = multiply_add(a5[k], values, c5)
    return c0, c1, c2, c3, c4, c5


@inline
def store_tile(out: Array, row: int, column: int, sums: tuple[Vector, ...], n_rows: int) -> None:
    """Write a tile at `out[row, column]`, without its rows from `n_rows` on."""
    for i in range(TILE_ROWS):
        if row + i < n_rows:
            store(out, (row + i, column), sums[i])


@inline
def multiply(a: Array, b: Array, out: Array) -> None:
    """Write `a @ b` to `out`. The rows of `b` and `out` are contiguous, and whole registers."""
    accumulate(a, b, out, False)


@inner
def accumulate(a: Array, b: Array, out: Array, keeps_out: bool) -> None:
    """Do `multiply`, but add the product if it `keeps_out`."""
    for start in range(0, a.shape[1], _DEPTH):
        left, right = a[:, start : start + _DEPTH], b[start : start + _DEPTH]
        adds = keeps_out or start > 0
        done = _fill_strips(full(lanes_in(TILE_REGISTERS, b), 0, b), left, right, out, 0, adds)
        done = _fill_strips(full(lanes_in(2, b), 0, b), left, right, out, done, adds)
        _fill_strips(full(lanes_in(1, b), 0, b), left, right, out, done, adds)


@inline
def _fill_strips(zero: Vector, a: Array, b: Array, out: Array, column: int, adds: bool) -> int:
    """From `column` on, do the strips of `zero`'s width that fit. Return the first column left."""
    width = lanes_of(zero)
    while column + width <= b.shape[1]:
        for row in range(0, len(a), TILE_ROWS):
            sums = _tile_like(zero, a, row, b, column)
            for i in range(TILE_ROWS):
                if row + i < len(a):
                    at = row + i, column
                    store(out, at, sums[i] + load(out, at, width) if adds else sums[i])
        column += width
    return column
