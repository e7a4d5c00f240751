"""From values to their levels on a grid."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.simd import fma, full, lanes_in, load_part, maximum, minimum, prefetch, store_part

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
