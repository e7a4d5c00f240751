"""Floats that lie on a grid of at most 256 levels, such as scaled pixels, counts or indicators.

Their products are those of the levels, which are summed exactly as bytes. A sample proposes the
grid, and the same pass measures how far all the values are from it.
"""

from typing import NamedTuple, Self

import numpy as np

from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.scatter import Centring
from ._kernels.grid import HIGHEST_LEVEL, round_to_bytes, round_to_levels, widen_ranges
from .byte_products import add_exact_products
from .inputs import as_rows

_N_CHUNKS, _CHUNK_VALUES = 16, 2**16
_LEAST_STEP = np.finfo(np.float64).smallest_normal


def column_ranges(pool: ThreadPool, X: Array) -> tuple[Array, Array]:
    """Return each column's least and greatest value, as float64."""
    ends = np.tile(X[0], (pool.size, 2, 1))
    widen_ranges(pool, len(X), 1 + _CHUNK_VALUES // X.shape[1], as_rows(X), ends)
    return ends[:, 0].min(axis=0).astype(float), ends[:, 1].max(axis=0).astype(float)


def as_levels(pool: ThreadPool, X: Array, lowest: Array, step: float) -> tuple[Array, Array]:
    """Round floats to bytes, from each column's `lowest`. Return each row's error too, in steps."""
    levels, errors = np.empty(X.shape, np.uint8), np.empty(len(X))
    size = 1 + _CHUNK_VALUES // X.shape[1]
    round_to_bytes(pool, len(X), size, as_rows(X), lowest, 1 / step, levels, errors)
    return levels, errors


class Grid(NamedTuple):
    """The values `lowest + level * step`."""

    lowest: float
    step: float
    rounding: float  # by which a value on the grid may miss its level

    @classmethod
    def of(cls, sample: Array, dtype: np.dtype) -> Self | None:
        """Return the grid that a `sample` of values of that type lies on, if any."""
        values = np.unique(sample)
        if len(values) < 2:
            return None
        offsets, rounding = values - values[0], 2 * np.finfo(dtype).eps * np.abs(values).max()
        # Too many levels, or a subnormal step: dividing by such a gap may overflow.
        if (gap := np.diff(values).min()) <= max(offsets[-1] / (HIGHEST_LEVEL + 0.5), _LEAST_STEP):
            return None
        step = offsets[-1] / np.rint(offsets[-1] / gap)
        fits = np.abs(offsets - np.rint(offsets / step) * step).max() <= rounding
        return cls(values[0], step, rounding) if fits else None

    def add_products(
        self, pool: ThreadPool, out: Array, X: Array, rows: Array, centre: Array, weight: float
    ) -> Array | None:
        """Add `weight` times zzᵀ to `out`, for z = [x - centre, 1] and the `rows` x on the grid.

        Return each column's weighted sum of the squared distances from it, or None if those are
        more than rounding.
        """
        squares, (lowest, step, rounding) = np.zeros((_N_CHUNKS, X.shape[1])), self

        def read(own: Array) -> Array:
            levels, size = np.empty((len(own), X.shape[1]), np.float32), -(-len(own) // _N_CHUNKS)
            round_to_levels(pool, len(own), size, as_rows(X), own, self[:2], (levels, squares))
            return levels

        centring = Centring((centre - lowest) / step, 1 / step)
        add_exact_products(pool, out, read, rows, centring, weight * step**2)
        errors = squares.sum(axis=0)
        return weight * errors if errors.mean() <= len(rows) * rounding**2 else None
