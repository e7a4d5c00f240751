"""A change of basis under which Nyström's sums can be multiplied in float32, at twice the speed.

A row's Gram values with the centres are so alike that their products would round away the
differences that matter. So each loses the part that a few of the centres, the pivots, predict:
g' = g - g[pivots] V. What remains is hundreds of times smaller, and so is its rounding. A pivot's
own value loses what the pivots before it predict.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._base.normal import dot
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.scan import square_norms
from ._kernels.product import take_columns
from .products import combine_rows, subtracter
from .rounding import are_apart

_N_PIVOTS, _CHUNK_ROWS = 128, 32
# The norm of the rounding in a sum of float32 products, over its mean diagonal, as measured.
_NOISE = 1e-5


class Deflation(NamedTuple):
    """The map from g to g', and what it does to the penalty and the coefficients."""

    pivots: Array
    factors: Array  # V, (pivots, centres)

    def bind(self, pool: ThreadPool) -> Callable[[Array], None]:
        """Return a function that deflates a float32 Gram matrix (rows, centres) in place.

        It holds V in panels as wide as this CPU's tile, so each worker of a cluster makes its own.
        """
        subtract = subtracter(pool, self.factors, np.float32)
        return lambda gram: subtract(_columns_of(pool, gram, self.pivots), gram)

    def apply_to_penalty(self, pool: ThreadPool, penalty: Array) -> None:
        """Turn a penalty on the Gram values' coefficients into one on the deflated values'."""
        columns, pivot_rows = _columns_of(pool, penalty, self.pivots), penalty[self.pivots]
        subtract = subtracter(pool, self.factors, np.float64)
        subtract(columns[self.pivots], pivot_rows)
        subtract(columns, penalty)
        subtracter(pool, pivot_rows, np.float64)(np.ascontiguousarray(self.factors.T), penalty)

    def restore(self, coef: Array) -> None:
        """Turn coefficients of the deflated values into those of the Gram values."""
        coef[:, self.pivots] -= coef @ self.factors.T


def plan_deflation(pool: ThreadPool, gram: Array, total_cost: float) -> Deflation | None:
    """Plan from the centres' own Gram matrix. Return None if rounding would rival the penalty."""
    size = len(gram)
    pivots = np.arange(_N_PIVOTS) * size // _N_PIVOTS
    # The centres are a sample of the rows, so a regression among them holds for all.
    values, zeros, norms = gram[pivots], np.zeros(size), np.empty(size)
    weights = np.vstack([values - values.mean(axis=1, keepdims=True), np.full(size, 1 / size)])
    products = combine_rows(pool, weights, gram, zeros)
    covariances, means, among = products[:-1], products[-1], products[:-1, pivots]
    factors = combine_rows(pool, np.linalg.pinv(among, 1e-7, hermitian=True), covariances, zeros)
    square_norms(pool, size, _CHUNK_ROWS, read_only(gram), norms)
    squares = norms.sum() - size * np.square(means).sum()
    remaining = abs(squares - dot(factors, covariances).sum()) / size**2
    if not are_apart(pool, gram, _NOISE * total_cost * remaining):
        return None
    lower = np.linalg.cholesky(among + 1e-7 * among.trace() * np.eye(_N_PIVOTS))
    factors[:, pivots] = np.eye(_N_PIVOTS) - np.linalg.inv(lower / lower.diagonal()).T
    return Deflation(pivots, factors.astype(np.float32).astype(np.float64))


def _columns_of(pool: ThreadPool, gram: Array, pivots: Array) -> Array:
    columns = np.empty((len(gram), len(pivots)), gram.dtype)
    take_columns(pool, len(gram), _CHUNK_ROWS, gram, read_only(pivots), columns)
    return columns
