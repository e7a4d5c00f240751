"""Weighted medians, of each column within each class."""

import numpy as np
from scipy import sparse

from .._base.slicing import slices
from .._base.source import RowSource
from .._core.jit import Array
from .._core.rows import Matrix

_VALUES_SORTED_AT_ONCE = 2**21


def class_medians(source: RowSource, used: Array | None) -> Array:
    """Return the medians, (classes, columns). Only one class's rows are copied at a time.

    With the `used` columns of sparse rows, the result is narrow as in `UsedMoments`.
    """
    classes = np.arange(source.n_classes)
    medians = np.zeros((len(classes), source.shape[1] if used is None else len(used) + 1))
    for code in np.flatnonzero(source.weight_sums):
        block, positions, _ = source.reweighted(classes == code).sample(None, None)
        X, weights = block.X, block.weights
        if len(positions) < len(weights):
            X, weights = X[positions], weights[positions]
        if used is not None:
            shape = len(weights), medians.shape[1]
            X = sparse.csr_array((X.data, used.searchsorted(X.indices), X.indptr), shape)
        medians[code] = _column_medians(X, weights)
    return medians


def _column_medians(X: Matrix, weights: Array) -> Array:
    """Return each column's weighted median. All `weights` are above zero."""
    medians, columns, half = np.zeros(X.shape[1]), np.arange(X.shape[1]), weights.sum() / 2
    if is_sparse := sparse.issparse(X):  # a column that is mostly zeros has the median 0
        X, columns = X.tocsc(), columns[weights @ (X != 0) > 0.998 * half]
    for span in slices(len(columns), most=_VALUES_SORTED_AT_ONCE / len(weights)):
        block = X[:, columns[span]].toarray() if is_sparse else X[:, span]
        block = np.ascontiguousarray(block.T)
        sorted_weights = weights[block.argsort(axis=1)] if np.ptp(weights) else weights[None]
        cumulative = sorted_weights.cumsum(axis=1)
        # The lower and the upper median, which differ where a value ends at exactly half.
        middles = np.column_stack(
            [(cumulative < half * side).sum(axis=1) for side in (1 - 1e-12, 1 + 1e-12)]
        )
        values = np.take_along_axis(np.sort(block, axis=1), middles, axis=1)
        medians[columns[span]] = values.mean(axis=1, dtype=float)
    return medians
