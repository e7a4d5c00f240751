"""Matrix products on the tile, and the copies that feed them."""

import numpy as np

from ...._core.jit import Array
from ...._core.parallel import Chunk, chunked
from ...._core.rows import copy_row
from ...._core.simd import full, lanes_in, load_part, store, store_part
from ...._core.tile import TILE_REGISTERS, TILE_ROWS, tile

_PACKED_ROWS = 8  # at once, so that a line of a panel is visited a few times only


@chunked
def subtract_product(chunk: Chunk, left: Array, panels: Array, out: Array) -> None:
    """Subtract `left` (rows, k) times a matrix from a chunk of the rows of `out` (rows, columns).

    `panels` (panels, k, tile width) holds that matrix.
    """
    width = lanes_in(TILE_REGISTERS, out)
    for column in range(0, out.shape[1], width):
        count = out.shape[1] - column
        for row in range(chunk.start, chunk.stop, TILE_ROWS):
            sums = tile(left, row, panels[column // width], 0)
            for i in range(TILE_ROWS):
                if row + i < chunk.stop:
                    at = row + i, column
                    store_part(out, at, load_part(out, at, width, count) - sums[i], count)


@chunked
def add_row_combinations(
    chunk: Chunk, factors: Array, X: Array, centre: Array, panels: Array, out: Array
) -> None:
    """Add `factors @ (X - centre)` to a chunk of the columns of `out`, in float64.

    `panels` (workers, some rows, tile width) is scratch.
    """
    panel, width = panels[chunk.worker], lanes_in(TILE_REGISTERS, out)
    for first in range(0, len(X), len(panel)):
        own = factors[:, first : first + len(panel)]
        for column in range(chunk.start, chunk.stop, width):
            count = chunk.stop - column
            origin = load_part(centre, column, width, count)
            for i in range(own.shape[1]):
                values = full(width, load_part(X, (first + i, column), width, count), out)
                store(panel, (i, 0), values - origin)
            for row in range(0, len(out), TILE_ROWS):
                sums = tile(own, row, panel, 0)
                for i in range(TILE_ROWS):
                    if row + i < len(out):
                        at = row + i, column
                        store_part(out, at, load_part(out, at, width, count) + sums[i], count)


@chunked
def take_columns(chunk: Chunk, X: Array, columns: Array, out: Array) -> None:
    """Write a chunk of the rows of `X[:, columns]` to `out`."""
    for row in range(chunk.start, chunk.stop):
        for at in range(len(columns)):
            out[row, at] = X[row, columns[at]]


@chunked
def take_rows(chunk: Chunk, X: Array, rows: Array, out: Array) -> None:
    """Write a chunk of `X[rows]` to `out`."""
    for at in range(chunk.start, chunk.stop):
        copy_row(X, rows[at], out[at], rows[min(at + 1, chunk.stop - 1)])


@chunked
def pack_columns(chunk: Chunk, X: Array, centre: Array, first: int, panels: Array) -> None:
    """Write a panel's rows of `X - centre` to it, transposed, from the column `first` on."""
    panel, last = panels[chunk.number], chunk.stop - 1
    for top in range(chunk.start, chunk.stop, _PACKED_ROWS):
        for at in range(np.uint64(0), np.uint64(min(len(panel), X.shape[1] - first))):
            column, lane = np.uint64(first) + at, top - chunk.start
            for i in range(_PACKED_ROWS):
                value = X[np.uint64(min(top + i, last)), column] - centre[column]
                panel[at, np.uint64(lane + i)] = value
