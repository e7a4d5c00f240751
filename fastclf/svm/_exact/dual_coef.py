"""LIBSVM's layout of the dual coefficients, (classes - 1, support vectors).

A support vector of class c has a coefficient against each other class k: in row k for k < c, and
otherwise in row k - 1. Pairs are in the order (0, 1), (0, 2), ..., (1, 2), ...
"""

import threading
from typing import Any

import numpy as np
from scipy import sparse

from ..._base.inputs import as_dense
from ..._base.threads import pool_for, run_tasks
from ..._core.jit import Array
from .._gram.layout import GramLayout
from ._kernels.pairs import PAIR, coef_row, pair_number

_STORED_WORK = 100  # of a product of stored values, and of sorting its result


class PairSolutions:
    """The solutions of all pairs. A pair's decision is positive for its first class.

    `dual_coef` has a column for each of `rows`, which are those of the classes end to end. `pairs`
    has a record of `PAIR` for each pair, and `is_open` marks those that are yet to be solved.
    """

    def __init__(self, by_class: list[Array]) -> None:
        self.rows, self.sizes = np.concatenate(by_class), np.array([len(own) for own in by_class])
        self.starts = self.sizes.cumsum() - self.sizes
        self.first, self.second = np.nonzero(~np.tri(len(by_class), dtype=bool))
        self.dual_coef = np.zeros((len(by_class) - 1, len(self.rows)))
        self.pairs = np.zeros(len(self.first), PAIR)
        self.weights: dict[int, Array] = {}  # of some pairs, as in `Solution`
        has_first, has_second = (self.sizes[own] > 0 for own in (self.first, self.second))
        self.is_open = has_first & has_second
        # A class without rows loses by a constant.
        self.pairs["intercept"], self.pairs["slope"] = 1.0 * has_first - has_second, 1.0

    def place(self, own: int, other: int) -> tuple[int, slice]:
        """Return where in `dual_coef` class `own` has its coefficients against `other`."""
        return coef_row(own, other), slice(self.starts[own], self.starts[own] + self.sizes[own])

    def is_unsolved(self, a: int, b: int) -> bool:
        return bool(self.is_open[pair_number(min(a, b), max(a, b), len(self.sizes))])

    def largest_by_pair(self, values: Array) -> Array:
        """Return the largest of `values` in each pair, given one of at least 0 for each row."""
        by_class, present = np.zeros(len(self.sizes)), self.sizes > 0
        by_class[present] = np.maximum.reduceat(values[self.rows], self.starts[present])
        return np.maximum(by_class[self.first], by_class[self.second])

    def support(self) -> tuple[Array, Array]:
        """Return the support vectors' rows by class, and their coefficients."""
        used = np.flatnonzero(self.dual_coef.any(axis=0))
        used = used[np.lexsort((self.rows[used], self.starts.searchsorted(used, "right")))]
        is_whole = np.array_equal(used, np.arange(len(self.rows)))
        return self.rows[used], self.dual_coef if is_whole else self.dual_coef.take(used, axis=1)


def by_pair(dual_coef: Array, n_support: Array) -> Any:
    """Return the coefficients as a sparse matrix (pairs, support vectors)."""
    n_classes = len(n_support)
    row, vector = np.nonzero(dual_coef)
    own = np.repeat(np.arange(n_classes), n_support)[vector]
    shape = n_classes * (n_classes - 1) // 2, dual_coef.shape[1]
    first, second = np.minimum(own, row), np.maximum(own, row + 1)
    pair = pair_number(first, second, n_classes)
    return sparse.csr_array((dual_coef[row, vector], (pair, vector)), shape)


def _sparse_product(alphas: Any, vectors: Any, n_jobs: int | None) -> Any:
    """Return `alphas @ vectors` with sorted columns. The threads share the pairs."""
    n_pairs, work = (
        alphas.shape[0],
        _STORED_WORK * alphas.nnz * vectors.nnz / max(vectors.shape[0], 1),
    )
    n_parts = min(n_pairs, pool_for(n_jobs, work).size)
    parts: list[Any] = [None] * n_parts

    def multiply(at: int) -> None:
        parts[at] = alphas[n_pairs * at // n_parts : n_pairs * (at + 1) // n_parts] @ vectors
        parts[at].sort_indices()

    run_tasks(multiply, range(n_parts), n_parts, threading.Event())
    return sparse.vstack(parts, "csr")


def linear_weights(model: Any, solved: dict[int, Array], layout: GramLayout) -> tuple[Any, Array]:
    """Return the linear kernel's `coef_`, and each pair's product with the layout's origin.

    Some pairs were `solved` for their weights, which are better than the vectors' sum.
    """
    alphas, vectors = (
        by_pair(as_dense(model.dual_coef_), model._class_sizes),
        model.support_vectors_,
    )
    coef = (
        _sparse_product(alphas, vectors, model.n_jobs)
        if sparse.issparse(vectors)
        else alphas @ vectors
    )
    if solved:
        rows = sparse.vstack([layout.sparse_row(own) for own in solved.values()])
        if sparse.issparse(coef):
            sources = np.arange(coef.shape[0])
            sources[list(solved)] = coef.shape[0] + np.arange(len(solved))
            coef = sparse.vstack([sparse.csr_array(coef), rows], "csr")[sources]
        else:
            coef[list(solved)] = rows.toarray()
    if not layout.origin.any():
        return coef, np.zeros(coef.shape[0])
    origin = layout.sparse_row(layout.origin).T
    return coef, as_dense(coef @ (origin if sparse.issparse(coef) else origin.toarray()))[:, 0]
