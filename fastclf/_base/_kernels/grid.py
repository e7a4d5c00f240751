"""From values to their levels on a grid."""

import math

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.simd import (
    fma,
    full,
    lanes_in,
    load_part,
    maximum,
    minimum,
    prefetch,
    store_part,
    total,
)

HIGHEST_LEVEL = 255
_ROUNDER = 1.5 * 2.0**52  # a sum with this has no bits for a fraction
_VALUES_AHEAD = 512  # to prefetch


@chunked
def round_to_levels(
    chunk: Chunk, X: Array, rows: Array, grid: tuple[float, float], out: tuple[Array, Array]
) -> None:
    """Write the nearest level of each value in a chunk of the `rows`, and add up what it misses by.

    `grid` is the lowest value and the step. `out` has the levels (rows, columns), and the sums of
    the squared errors (chunks, columns).
    """
    (lowest, step), levels, squares = grid, out[0], out[1][chunk.number]
    lanes = lanes_in(2, squares)
    for at in range(chunk.start, chunk.stop):
        for column in range(0, X.shape[1], lanes):
            count = X.shape[1] - column
            prefetch(X, (rows[at], column + _VALUES_AHEAD))
            x = full(lanes, load_part(X, (rows[at], column), lanes, count), squares) - lowest
            level = minimum(maximum(fma(x, 1 / step, _ROUNDER) - _ROUNDER, 0), HIGHEST_LEVEL)
            store_part(levels, (at, column), level, count)
            error = fma(level, -step, x)
            sums = fma(error, error, load_part(squares, column, lanes, count))
            store_part(squares, column, sums, count)


@chunked
def widen_ranges(chunk: Chunk, X: Array, ends: Array) -> None:
    """Widen each column's least and greatest value, in the worker's `ends` (2, columns)."""
    own, lanes = ends[chunk.worker], lanes_in(4, X)
    for row in range(chunk.start, chunk.stop):
        for column in range(0, X.shape[1], lanes):
            count = X.shape[1] - column
            prefetch(X, (row, column + _VALUES_AHEAD))
            x = load_part(X, (row, column), lanes, count)
            store_part(
                own, (0, column), minimum(x, load_part(own, (0, column), lanes, count)), count
            )
            store_part(
                own, (1, column), maximum(x, load_part(own, (1, column), lanes, count)), count
            )


@chunked
def round_to_bytes(
    chunk: Chunk, X: Array, lowest: Array, scale: float, levels: Array, errors: Array
) -> None:
    """Write the uint8 `levels` nearest to `(X - lowest) * scale`, and how far each row moves."""
    lanes = lanes_in(2, errors)
    for row in range(chunk.start, chunk.stop):
        x, out, squares = X[row], levels[row], full(lanes, 0, errors)
        for column in range(len(x)):
            level = (np.float64(x[column]) - lowest[column]) * scale + 0.5
            level = level if level > 0 else 0.0
            out[column] = np.int32(level if level < HIGHEST_LEVEL else HIGHEST_LEVEL)
        for column in range(0, len(x), lanes):
            count = len(x) - column
            prefetch(X, (row + 1, column))
            offsets = load_part(x, column, lanes, count) - load_part(lowest, column, lanes, count)
            error = offsets * scale - full(lanes, load_part(out, column, lanes, count), errors)
            squares = fma(error, error, squares)
        errors[row] = math.sqrt(total(squares))
