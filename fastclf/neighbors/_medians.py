"""Weighted medians, of each column within each class."""

import numpy as np
from scipy import sparse

from .._base.classwise import ClassRows
from .._base.slicing import slices
from .._base.source import Block, LocalSource
from .._core.jit import Array
from .._core.rows import Matrix

_VALUES_SORTED_AT_ONCE = 2**21


def class_medians(source: LocalSource, used: Array | None) -> Array:
    """Return the medians, (classes, columns). Only a few of a class's columns are copied at a time.

    With the `used` columns of sparse rows, the result is narrow as in `UsedMoments`.
    """
    medians = np.zeros((source.n_classes, source.shape[1] if used is None else len(used) + 1))
    block = Block(source.X, source.codes, source.weights, source.n_classes, source.n_jobs)
    rows, starts, stops = ClassRows.of(block)
    for code in np.flatnonzero(stops > starts):
        own = rows[starts[code] : stops[code]]
        if not source.is_sparse:
            medians[code] = _dense_medians(source.X, own, source.weights[own])
            continue
        X = source[own]
        if used is not None:
            shape = len(own), medians.shape[1]
            X = sparse.csr_array((X.data, used.searchsorted(X.indices), X.indptr), shape)
        medians[code] = _sparse_medians(X, source.weights[own])
    return medians


def _dense_medians(X: Matrix, rows: Array, weights: Array) -> Array:
    """Return each column's weighted median over `rows`. All `weights` are above zero."""
    spans = slices(X.shape[1], most=_VALUES_SORTED_AT_ONCE / len(rows))
    return np.concatenate([_medians(X[:, span][rows], weights) for span in spans])


def _sparse_medians(X: Matrix, weights: Array) -> Array:
    """Do the same for all rows of CSR. A column of mostly zeros has the median 0."""
    stored = np.bincount(X.indices, weights.repeat(np.diff(X.indptr)), X.shape[1])
    medians, columns = np.zeros(X.shape[1]), np.flatnonzero(stored > 0.499 * weights.sum())
    X = X.tocsc() if len(columns) else X
    for span in slices(len(columns), most=_VALUES_SORTED_AT_ONCE / len(weights)):
        medians[columns[span]] = _medians(X[:, columns[span]].toarray(), weights)
    return medians


def _medians(block: Array, weights: Array) -> Array:
    lower, upper = _middle_values(block.T.copy(), weights)
    return np.add(lower, upper, dtype=float) / 2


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
