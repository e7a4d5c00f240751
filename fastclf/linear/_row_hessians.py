"""Newton's directions for fewer rows than columns, from the rows' products with each other.

For the rows Z that have curvatures h, Woodbury's identity turns (I + Zᵀ diag(h) Z) d = -g into

    (ZZᵀ + diag(1 / h)) u = -Z g,    d = -g - Zᵀ u

(Chapelle, "Training a support vector machine in the primal", 2007). The intercept stays out of Z
and is solved for last, since it may have no penalty.
"""

import numpy as np

from .._base import symmetric
from .._base.inputs import as_dense, as_rows
from .._base.memory import require_memory
from .._base.normal import transposed_product
from .._base.slicing import slices
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from .._core.scatter import Centring
from ._data_term import KeptScores
from ._hessians import ImplicitHessians
from ._problem import Problem, Quadratic, require_no_overflow

_BLOCK_VALUES = 2**20  # of the columns that are transposed at once


class RowHessians(ImplicitHessians):
    """Hessians under the plain L2 penalty. All units and steps share one Gram matrix."""

    def __init__(self, problem: Problem, penalty: Quadratic, data: KeptScores) -> None:
        super().__init__(penalty, data)
        self._problem = problem
        self._rows = np.flatnonzero(problem.local.weights)
        require_memory(24 * len(self._rows) ** 2, "Newton's method", "Use fewer rows.")
        X, centre = problem.local.X, problem.objective.centring.centre
        self._gram = centred_gram(data.block.pool, X, centre, self._rows)

    def directions(self, units: Array, coefs: Array, gradients: Array) -> Array:
        return np.array(list(map(self._direction, units, gradients)))

    def _direction(self, unit: int, gradient: Array) -> Array:
        block, objective = self._block, self._problem.objective
        curvatures = block.curvatures(unit)[self._rows]
        if not len(curved := np.flatnonzero(curvatures)):
            return -gradient
        matrix, rows = self._gram[curved].take(curved, axis=1), self._rows[curved]
        np.fill_diagonal(matrix, matrix.diagonal() + 1 / curvatures[curved])
        symmetric.factorise_with_jitter(block.pool, matrix, factor := np.empty_like(matrix))

        direction, per_row = np.append(-gradient[:-1], 0), np.empty((1, block.scores.shape[1]))
        block.write_scores(block.units[:1], direction[None], per_row)
        constant = objective.centring.constant
        # u is the first of these, plus the second times the intercept's step.
        fixed = symmetric.solve(factor, per_row[0, rows])
        rates = symmetric.solve(factor, np.full(len(rows), constant))
        curvature = (not objective.frees_intercept) + constant * rates.sum()
        step = -(gradient[-1] + constant * fixed.sum()) / curvature
        per_row[:] = 0
        per_row[0, rows] = fixed + step * rates
        X = as_rows(self._problem.local.X)
        direction -= transposed_product(block.pool, X, objective.centring, per_row[0])
        direction[-1] = step
        return direction


def centred_gram(pool: ThreadPool, X: Matrix, centre: Array, rows: Array) -> Array:
    """Return the upper triangle of the products of those centred rows."""
    gram, uncentred = np.zeros((len(rows), len(rows))), Centring(np.zeros(len(rows)), 0.0)
    products = symmetric.OuterProductSum(pool, len(rows) + 1, np.float64)
    for span in slices(X.shape[1], most=_BLOCK_VALUES / len(rows)):
        columns = np.subtract(as_dense(X[:, span][rows]).T, centre[span, None], order="C")
        products.add(
            gram, as_rows(columns), uncentred, np.arange(len(columns)), np.ones(len(columns))
        )
    require_no_overflow(gram.diagonal())
    return gram
