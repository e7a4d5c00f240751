"""The L2 penalty on dense rows that are far fewer than their columns.

That penalty is the same in any orthonormal basis. In one that spans the centred rows Z, those are
the rows of the Cholesky factor of ZZᵀ, which has only as many columns as rows (Hastie and
Tibshirani, "Efficient quadratic regularization for expression arrays", 2004).
"""

import math
from typing import Any

import numpy as np

from ..._base import symmetric
from ..._base.inputs import as_rows
from ..._base.normal import transposed_product
from ..._base.scores import linear_scores
from ..._base.source import LocalSource, is_in_memory
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._row_hessians import centred_gram
from . import costs
from .problem import Problem

_LEAST_COLUMNS, _WIDE, _MOST_ROWS = 1024, 3, 2048  # in all; for each row
_PASSES_BY_ITERATION = 30  # with a margin, since most fits take that many


def iterations_before_basis(problem: Problem) -> float:
    """Return how many iterations on the weights cost as much as a `RowBasis`, or infinity."""
    source: Any = problem.source
    if not (is_in_memory(source) and isinstance(source.X, np.ndarray)):
        return math.inf
    n_rows, n_columns = source.n_weighted, source.shape[1]
    if n_rows > _MOST_ROWS or n_columns <= max(_LEAST_COLUMNS, _WIDE * n_rows):
        return math.inf
    time = n_columns * n_rows * (3 + n_rows / 50)
    return time // (_PASSES_BY_ITERATION * costs.pass_time(problem))


class RowBasis:
    """The problem's rows in that basis, as a `source`."""

    def __init__(self, pool: ThreadPool, problem: Problem) -> None:
        given: Any = problem.source
        self._pool, self._X, self._centring = pool, given.X, problem.design.centring
        self._rows = rows = np.flatnonzero(given.weights)
        gram = centred_gram(pool, given.X, self._centring.centre, rows)
        self._factor = np.empty_like(gram)
        symmetric.factorise_with_jitter(pool, gram, self._factor)
        self.source = LocalSource(np.triu(self._factor).T.copy(), pool).labelled(
            problem.design.places[given.codes[rows]], problem.design.n_classes, given.weights[rows]
        )

    def coefs_of(self, model: Array) -> Array:
        """Return the problem's coefficients that give the scores of a `Fit.model` of `source`."""
        pool, X, centring = self._pool, as_rows(self._X), self._centring
        scores = linear_scores(self.source.X, model[:, :-1], np.zeros(len(model)), pool).T
        factors = np.zeros((len(model), X.shape[0]))
        factors[:, self._rows] = symmetric.solve(self._factor, scores, pool)
        coefs = np.array([transposed_product(pool, X, centring, own) for own in factors])
        coefs[:, -1] = model[:, -1] / (centring.constant or np.inf)
        return coefs
