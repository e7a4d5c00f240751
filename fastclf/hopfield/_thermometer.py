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
    for columns in _dense_columns(X):
        thresholds.append(_column_thresholds(columns.take(rows, axis=1), weights, quantiles))
        advance(len(columns))
    return np.vstack(thresholds)


def thermometer_spins(X: Matrix, rows: Array, thresholds: Array) -> Iterator[tuple[slice, Array]]:
    """Yield each slice of `rows`, and its int8 spins (rows, units)."""
    for span in slices(len(rows), most=_BLOCK_BYTES / thresholds.size):
        values = as_dense(X[rows[span]])
        bits = np.empty((len(values), *thresholds.shape), bool)
        for number, own in enumerate(thresholds.T.copy()):
            bits[:, :, number] = values > own
        yield span, 2 * bits.reshape(len(values), -1).view(np.int8) - 1


def _dense_columns(X: Matrix) -> Iterator[Array]:
    """Yield the columns as rows, a few at a time."""
    X = X.tocsc() if sparse.issparse(X) else X
    for span in slices(X.shape[1], most=max(16, _BLOCK_BYTES / 8 / X.shape[0])):
        block = X[:, span].T.toarray() if sparse.issparse(X) else np.asarray(X[:, span]).T.copy()
        for part in slices(len(block), most=_BLOCK_BYTES / 8 / X.shape[0]):
            yield block[part]


def _column_thresholds(columns: Array, weights: Array, quantiles: Array) -> Array:
    """Cut midway between a quantile and the next value, or below it where it is the largest."""
    values, shares = np.sort(columns), quantiles * weights.sum() * (1 - 1e-12)
    if weights.min() == weights.max():
        lows = values[:, weights.cumsum().searchsorted(shares).clip(max=len(weights) - 1)]
    else:
        places = [
            own[:-1].searchsorted(shares) for own in weights[columns.argsort()].cumsum(axis=1)
        ]
        lows = np.take_along_axis(values, np.array(places), axis=1)
    tops = np.count_nonzero(values < values[:, -1:], axis=1, keepdims=True)
    nexts = np.array(
        [own.searchsorted(low, "right") for own, low in zip(values, lows, strict=True)]
    )
    above = np.minimum(nexts, tops)
    low, high = (np.take_along_axis(values, at, axis=1).astype(float) for at in (above - 1, above))
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)
