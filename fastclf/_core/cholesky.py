"""Cholesky's factorisation A = UᵀU, in place in the upper triangle, a band of rows at a time.

A finished band also lies in panels, whose products the caller takes from the rest of the matrix.
A pivot that isn't positive leaves NaN on the diagonal.
"""

import math

from .jit import Array, kernel
from .parallel import Chunk, ThreadPool, chunked
from .scatter import PANEL, Blocks, add_block, add_products
from .simd import fma, lanes_in, load, load_part, magnitude, store, store_part, where
from .tile import TILE_REGISTERS

_CHUNKS_PER_THREAD = 4


@chunked
def scale_rows(chunk: Chunk, matrices: Array, scales: Array, diagonals: Array, out: Array) -> None:
    """Copy a chunk of the rows of a stack of upper triangles, with new `diagonals`.

    Each entry is multiplied by the `scales` of its row and its column.
    """
    size, lanes = matrices.shape[1], lanes_in(2, matrices)
    for item in range(chunk.start, chunk.stop):
        at, row = divmod(item, size)
        for column in range(row - row % lanes, size, lanes):
            count = size - column
            values = load_part(matrices, (at, row, column), lanes, count) * scales[at, row]
            values *= load_part(scales, (at, column), lanes, count)
            store_part(out, (at, row, column), values, count)
        out[at, row, row] = diagonals[at, row]


@chunked
def _eliminate(
    chunk: Chunk, matrix: Array, band: int, top: int, first: int, tiny: float, panels: Array
) -> None:
    """Finish the rows from `top` in the panels from `first`. The diagonal's must be done first."""
    size, width, done = len(matrix), lanes_in(TILE_REGISTERS, matrix), top - band
    pivots = panels[top // PANEL, done:]
    for panel in range(first + chunk.start, first + chunk.stop):
        start, block = panel * PANEL, panels[panel, done:]
        add_block(panels[top // PANEL, :done], panels[panel, :done], -1.0, matrix, top, start)
        for i in range(min(PANEL, size - top)):
            for lane in range(0, PANEL, width):
                values = load_part(matrix, (top + i, start + lane), width, size - start - lane)
                for j in range(i):
                    values = fma(-pivots[j, i], load(block, (j, lane), width), values)
                store(block, (i, lane), values)
            pivot = pivots[i, i]
            if start == top:
                pivot = math.sqrt(pivot) if pivot > 0 else math.nan
                for lane in range(i):
                    block[i, lane] = 0
            for lane in range(0, PANEL, width):
                values = load(block, (i, lane), width) * (1 / pivot)
                values = where(magnitude(values) < tiny, 0, values)
                store(block, (i, lane), values)
                store_part(matrix, (top + i, start + lane), values, size - start - lane)


@kernel
def factorise_band(pool: ThreadPool, matrix: Array, band: int, tiny: float, panels: Array) -> None:
    """Finish the rows from `band` on that `panels` has room for.

    Values below `tiny` become zero, since their products would be subnormal, and slow.
    """
    # Neighbouring blocks share cache lines, so one thread takes two while there are enough.
    size = 1 + (len(panels) >= 2 * _CHUNKS_PER_THREAD * pool.size)
    for top in range(band, min(band + panels.shape[1], len(matrix)), PANEL):
        own = top // PANEL
        for first, end in (own, own + 1), (own + 1, len(panels)):
            _eliminate(pool, end - first, size, matrix, band, top, first, tiny, panels)


@chunked
def factorise_whole(
    chunk: Chunk, pool: ThreadPool, matrices: Array, tiny: float, panels: Array
) -> None:
    """Factorise one of a stack of matrices. Each worker has its own `panels`."""
    matrix, own, depth = matrices[chunk.number], panels[chunk.worker], panels.shape[2]
    for band in range(0, len(matrix), depth):
        factorise_band(pool, matrix, band, tiny, own)
        first = (band + depth) // PANEL
        if first < len(own):
            add_products(pool, own, depth, depth, -1.0, Blocks(first, first, len(own)), matrix)
