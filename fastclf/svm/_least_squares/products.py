"""The matrix products and copies between a fit's main loops, on the same threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base.inputs import as_rows
from ..._base.slicing import even_chunk_size, slices
from ..._base.sums import shared_zeros
from ..._base.threads import CPU_SLOWNESS, TILE_WORK
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.scatter import PANEL, Blocks, add_products
from ..._core.simd import aligned_zeros
from ..._core.tile import TILE_ROWS, round_up, tile_width
from ._kernels.product import add_row_combinations, pack_columns, subtract_product, take_rows

_CHUNK_ROWS, _CHUNK_COLUMNS, _CHUNK_VALUES = 16 * TILE_ROWS, 256, 2**17
_PANEL_ROWS = 96
_BAND_BYTES = 2048


def copy_rows(pool: ThreadPool, X: Any, rows: Array) -> Any:
    """Return `X[rows]`."""
    if not isinstance(X, np.ndarray):
        return X[rows]
    out = np.empty((len(rows), X.shape[1]), X.dtype)
    take_rows(pool, len(rows), 1 + _CHUNK_VALUES // X.shape[1], as_rows(X), rows, out)
    return out


def row_products(pool: ThreadPool, X: Array, centre: Array, dtype: Any) -> Array:
    """Return the upper triangle of the products of the rows of `X - centre`, in `dtype`.

    It goes a band of columns at a time, so that rows of any length stay in the cache.
    """
    out, depth = (
        shared_zeros(pool, (len(X), len(X)), dtype),
        _BAND_BYTES // np.dtype(dtype).itemsize,
    )
    n_panels, n_columns = -(-len(X) // PANEL), X.shape[1]
    panels = shared_zeros(pool, (n_panels, min(depth, n_columns), PANEL), dtype)
    for band in slices(n_columns, most=depth):
        pack_columns(pool, len(X), PANEL, as_rows(X), centre, band.start, panels)
        for span in slices(n_panels, TILE_WORK * CPU_SLOWNESS * PANEL * depth * len(X)):
            blocks = Blocks(0, span.start, span.stop)
            add_products(pool, panels, band.stop - band.start, depth, 1.0, blocks, out)
    return out


def subtracter(pool: ThreadPool, right: Array, dtype: Any) -> Callable[[Array, Array], None]:
    """Return a function of `left` and `out` that does `out -= left @ right`, all in `dtype`."""
    (depth, size), width = right.shape, tile_width(dtype)
    padded = np.pad(right, [(0, 0), (0, round_up(size, width) - size)])
    panels = aligned_zeros((padded.shape[1] // width, depth, width), dtype)
    panels[:] = padded.reshape(depth, -1, width).swapaxes(0, 1)

    def subtract(left: Array, out: Array) -> None:
        for rows in slices(len(out), TILE_WORK * right.size / pool.size):
            count = rows.stop - rows.start
            chunk_size = even_chunk_size(pool, count, _CHUNK_ROWS, TILE_ROWS)
            subtract_product(pool, count, chunk_size, left[rows], panels, out[rows])

    return subtract


def combine_rows(pool: ThreadPool, factors: Array, X: Any, centre: Array) -> Array:
    """Return `factors @ (X - centre)`, in float64. Sparse rows must have a centre of zero."""
    if not isinstance(X, np.ndarray):
        return (X.T @ factors.T).T
    out, X, width = shared_zeros(pool, (len(factors), X.shape[1])), as_rows(X), tile_width(float)
    panels = aligned_zeros((pool.size, _PANEL_ROWS, width), np.float64)
    size = even_chunk_size(pool, X.shape[1], _CHUNK_COLUMNS, width)
    for rows in slices(len(X), X.shape[1] * (2 + TILE_WORK * len(factors)), multiple=_PANEL_ROWS):
        own = read_only(np.ascontiguousarray(factors[:, rows]))
        add_row_combinations(pool, X.shape[1], size, own, X[rows], centre, panels, out)
    return out
