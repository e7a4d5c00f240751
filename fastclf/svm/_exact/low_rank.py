"""Explicit features of a problem's rows: a dense matrix whose rows' products are their Gram values.

Under the linear kernel they are the rows themselves. Otherwise they are a pivoted Cholesky factor,
as in Fine and Scheinberg, "Efficient SVM training using low-rank kernel representations" (2001).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array
from ..._core.rows import values_of
from .._gram._kernels.blocks import LINEAR, PrecomputedColumns
from .cache import RowCache
from .solver import Solver

_MOST_VALUES = 2**25  # unless X itself has more
_MOST_LINEAR_RANK = 2000  # beyond which one factorisation would keep Ctrl-C waiting
_MOST_RANK = 512  # for the other kernels, which seldom have a low one


class Features(NamedTuple):
    """The features of a cache's columns, which are built only if they are needed."""

    solver: Solver
    cache: RowCache
    are_rows: bool
    most_rank: int

    def rounding_of(self, coef: Array) -> float:
        """Return how far even float64 may move a decision, where the features could spare that."""
        if not self.are_rows:
            return 0.0
        lengths = np.sqrt(self.cache.matrix.points.norms[self.cache.columns], dtype=np.float64)
        return float(np.finfo(float).eps * lengths.max() * (np.abs(coef) * lengths).sum())

    def build(self, pause: Callable[[], None]) -> Array | None:
        """Return them in float64, or None if the Gram matrix has no factor of `most_rank`."""
        return self.solver.dense_rows(self.cache) if self.are_rows else self._cholesky_factor(pause)

    def _cholesky_factor(self, pause: Callable[[], None]) -> Array | None:
        left = self.cache.matrix.diagonal(self.cache.columns)
        rounding = 16 * np.finfo(self.cache.matrix.dtype).eps * left.max()
        factor = np.empty((self.most_rank, len(left)))
        for rank in range(self.most_rank):
            if not left[pivot := int(left.argmax())] > rounding:
                return None if left.min() < -16 * rounding else factor[:rank].T
            own = self.solver.gram_row(self.cache, pivot) - factor[:rank, pivot] @ factor[:rank]
            factor[rank] = own / np.sqrt(left[pivot])
            left -= np.square(factor[rank])
            pause()
        return factor.T if np.abs(left).max() <= 16 * rounding else None


def plan_features(solver: Solver, cache: RowCache) -> Features:
    """Take the rows themselves where there is room for them, and otherwise a factor."""
    matrix, n_rows = cache.matrix, len(cache.columns)
    X = matrix.points.X
    room, rank = max(_MOST_VALUES, len(values_of(X))), min(n_rows, X.shape[1])
    is_linear = matrix.params.kind == LINEAR and matrix.form is not PrecomputedColumns
    if is_linear and n_rows * X.shape[1] <= room and rank <= _MOST_LINEAR_RANK:
        return Features(solver, cache, True, rank)
    most = _MOST_LINEAR_RANK if is_linear else _MOST_RANK
    return Features(solver, cache, False, min(n_rows, most, room // n_rows))
