"""Solving with an upper triangular U, and inverting it, by substitution on the tile.

Right-hand sides lie across the lanes, in strips: (strips, rows of U, whole registers). A band of
rows is solved, and its products are then taken from all later rows.
"""

from typing import NamedTuple

from .jit import Array, inner, kernel
from .parallel import SERIAL, Chunk, ThreadPool, chunked
from .scatter import PANEL
from .simd import fma, lanes_in, load, load_part, store, store_part
from .tile import TILE_ROWS, multiply

BAND, CHUNK_ROWS = 16 * TILE_ROWS, 8 * TILE_ROWS


class InverseScratch(NamedTuple):
    """Each worker's arguments for `substitute`."""

    products: Array  # (workers, 1, CHUNK_ROWS, PANEL)
    strips: Array  # (workers, 1, size, PANEL)


@inner
def _subtract_product(a: Array, b: Array, scratch: Array, out: Array) -> None:
    lanes = lanes_in(1, out)
    multiply(a, b, scratch)
    for row in range(len(a)):
        for column in range(0, b.shape[1], lanes):
            at = row, column
            store(out, at, load(out, at, lanes) - load(scratch, at, lanes))


@chunked
def _solve_band(chunk: Chunk, lower: Array, top: int, products: Array, strips: Array) -> None:
    """Finish one strip's band of rows from `top` on."""
    strip, own, lanes = strips[chunk.number], products[chunk.worker], lanes_in(1, strips)
    for first in range(top, min(top + BAND, len(lower)), TILE_ROWS):
        stop = min(first + TILE_ROWS, len(lower))
        if first > top:
            _subtract_product(lower[first:stop, top:first], strip[top:first], own, strip[first:])
        for row in range(first, stop):
            scale = 1 / lower[row, row]
            for column in range(0, strip.shape[1], lanes):
                values = load(strip, (row, column), lanes)
                for done in range(first, row):
                    values = fma(-lower[row, done], load(strip, (done, column), lanes), values)
                store(strip, (row, column), values * scale)


@chunked
def _subtract_band(chunk: Chunk, lower: Array, top: int, products: Array, strips: Array) -> None:
    """Take the finished band's products from some later rows of one strip."""
    part, number = divmod(chunk.number, len(strips))
    strip, bottom = strips[number], top + BAND
    first = bottom + part * CHUNK_ROWS
    factors = lower[first : first + CHUNK_ROWS, top:bottom]
    _subtract_product(factors, strip[top:bottom], products[chunk.worker], strip[first:])


@kernel
def substitute(
    pool: ThreadPool,
    upper: Array,
    is_backward: bool,
    rows: tuple[int, int],
    products: Array,
    strips: Array,
) -> None:
    """Solve Uᵀx = b in place, or if it `is_backward` Ux = b, for a range of `rows` in that order.

    The range starts at a multiple of BAND. `products` (workers, CHUNK_ROWS, width) is scratch.
    """
    step = -1 if is_backward else 1  # read from its end, U is lower triangular too
    lower = upper[::step, ::step] if is_backward else upper.T[::step, ::step]
    ordered = strips[:, ::step]
    for top in range(rows[0], rows[1], BAND):
        _solve_band(pool, len(strips), 1, lower, top, products, ordered)
        n_parts = (len(lower) - top - BAND + CHUNK_ROWS - 1) // CHUNK_ROWS
        _subtract_band(pool, max(n_parts, 0) * len(strips), 1, lower, top, products, ordered)


@chunked
def invert_strips(
    chunk: Chunk, first: int, factors: Array, scales: Array, scratch: InverseScratch, squares: Array
) -> None:
    """Write one panel of the columns of U⁻ᵀ, times their `scales`, below the diagonal of U.

    Panels are numbered through the stack of `factors`, from `first` on. `squares` (factors,
    columns) takes each column's sum of squares, before scaling.
    """
    size, lanes = factors.shape[1], lanes_in(1, factors)
    at, panel = divmod(first + chunk.number, (size + PANEL - 1) // PANEL)
    start = panel * PANEL
    matrix, n_rows = factors[at, start:, start:], size - start
    width = min(PANEL, (n_rows + lanes - 1) // lanes * lanes)
    strips = scratch.strips[chunk.worker, :, :n_rows, :width]
    scratch.strips[chunk.worker, 0, :n_rows] = 0
    for row in range(min(width, n_rows)):
        strips[0, row, row] = 1
    substitute(SERIAL, matrix, False, (0, n_rows), scratch.products[chunk.worker], strips)
    for row in range(n_rows):
        for column in range(0, min(width, row + 1), lanes):
            values, count = load(strips, (0, row, column), lanes), n_rows - column
            own = at, start + column
            sums = fma(values, values, load_part(squares, own, lanes, count))
            store_part(squares, own, sums, count)
            scaled = values * load_part(scales, own, lanes, count)
            store_part(matrix, (row, column), scaled, row - column)


@chunked
def finish_inverses(chunk: Chunk, scales: Array, factors: Array) -> None:
    """Once all strips are inverted, write the rest of a chunk of the stack's rows."""
    for item in range(chunk.start, chunk.stop):
        at, row = divmod(item, factors.shape[1])
        factors[at, row, row] = scales[at, row] / factors[at, row, row]
        factors[at, row, row + 1 :] = 0
