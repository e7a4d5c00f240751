"""Weighted medians, of each column within each class."""

import numpy as np
from scipy import sparse

from .._base.classwise import ClassRows
from .._base.slicing import slices
from .._base.source import RowSource
from .._core.jit import Array
from .._core.rows import Matrix

_VALUES_SORTED_AT_ONCE = 2**21


def class_medians(source: RowSource, used: Array | None) -> Array:
    """Return the medians, (classes, columns). Only a few small classes are copied at a time.

    With the `used` columns of sparse rows, the result is narrow as in `UsedMoments`.
    """
    medians = np.zeros((source.n_classes, source.shape[1] if used is None else len(used) + 1))
    seen = np.flatnonzero(source.weight_sums)
    at_once = _VALUES_SORTED_AT_ONCE * len(seen) / max(source.size, source.shape[0])
    for span in slices(len(seen), most=at_once):
        is_chosen = np.zeros(source.n_classes, bool)
        is_chosen[seen[span]] = True
        block = source.reweighted(is_chosen).sample(None, None)[0]
        rows, starts, stops = ClassRows.of(block)
        for code in seen[span]:
            own = rows[starts[code] : stops[code]]
            X = block.X if len(own) == len(block.codes) else block.X[own]
            if used is not None:
                shape = len(own), medians.shape[1]
                X = sparse.csr_array((X.data, used.searchsorted(X.indices), X.indptr), shape)
            medians[code] = _column_medians(X, block.weights[own])
    return medians


def _column_medians(X: Matrix, weights: Array) -> Array:
    """Return each column's weighted median. All `weights` are above zero."""
    medians, columns = np.zeros(X.shape[1]), np.arange(X.shape[1])
    if is_sparse := not isinstance(X, np.ndarray):  # a column of mostly zeros has the median 0
        stored = np.bincount(X.indices, weights.repeat(np.diff(X.indptr)), len(columns))
        columns = columns[stored > 0.499 * weights.sum()]
        X = X.tocsc() if len(columns) else X
    for span in slices(len(columns), most=_VALUES_SORTED_AT_ONCE / len(weights)):
        block = X[:, columns[span]].toarray() if is_sparse else X[:, span]
        lower, upper = _middle_values(block.T.copy(), weights)
        medians[columns[span]] = np.add(lower, upper, dtype=float) / 2
    return medians


def _middle_values(block: Array, weights: Array) -> Array | tuple[Array, Array]:
    """Sort each row in place, and return the lower and the upper medians.

    They differ where a value ends at exactly half of the weight.
    """
    if not np.count_nonzero(weights != weights[0]):
        block.sort(axis=1)
        return block[:, (len(weights) - 1) // 2], block[:, len(weights) // 2]
    cumulative, half = weights[block.argsort(axis=1)].cumsum(axis=1), weights.sum() / 2
    middles = [(cumulative < half * side).sum(axis=1) for side in (1 - 1e-12, 1 + 1e-12)]
    block.sort(axis=1)
    return block[np.arange(len(block)), middles]
