"""The thermometer code of real-valued rows: a unit is on where a value is above its threshold."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._base.inputs import as_dense
from .._base.progress import Advance
from .._base.slicing import slices
from .._core.jit import Array
from .._core.rows import Matrix

_BLOCK_BYTES = 2**22


def quantile_thresholds(
    X: Matrix, rows: Array, weights: Array, n_thresholds: int, advance: Advance
) -> Array:
    """Return (columns, n_thresholds), at evenly spaced quantiles of the weighted `rows`."""
    quantiles, thresholds = np.linspace(0, 1, n_thresholds + 2)[1:-1], []
    for column in _dense_columns(X):
        thresholds.append(_column_thresholds(column[rows], weights, quantiles))
        advance(1)
    return np.array(thresholds)


def thermometer_spins(X: Matrix, rows: Array, thresholds: Array) -> Iterator[tuple[slice, Array]]:
    """Yield each slice of `rows`, and its int8 spins (rows, units)."""
    for span in slices(len(rows), most=_BLOCK_BYTES / thresholds.size):
        values = as_dense(X[rows[span]])
        bits = np.ascontiguousarray(values[:, :, None] > thresholds).reshape(len(values), -1)
        yield span, 2 * bits.view(np.int8) - 1


def _dense_columns(X: Matrix) -> Iterator[Array]:
    """Yield each column as a contiguous vector, transposing a few at a time."""
    X = X.tocsc() if sparse.issparse(X) else X
    for span in slices(X.shape[1], most=max(16, _BLOCK_BYTES / 8 / X.shape[0])):
        yield from X[:, span].T.toarray() if sparse.issparse(X) else np.asarray(X[:, span]).T.copy()


def _column_thresholds(column: Array, weights: Array, quantiles: Array) -> Array:
    """Cut midway between a quantile and the next value, or below it where it is the largest."""
    values, inverse = np.unique(column, return_inverse=True)
    cumulative = np.bincount(inverse, weights).cumsum()
    above = np.searchsorted(cumulative, quantiles * cumulative[-1] * (1 - 1e-12)) + 1
    above = np.minimum(above, len(values) - 1)
    low, high = values[above - 1].astype(np.float64), values[above].astype(np.float64)
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)
