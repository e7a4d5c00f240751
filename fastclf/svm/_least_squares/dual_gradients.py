"""The dual system of sparse rows that are far fewer than their columns, by conjugate gradients.

A product with the Gram matrix is Σ x (x·c) over the columns x, so every vector of a step has a
value for each row, and stays in the cache. With the rows scaled by the roots of their weights, the
system is (K + ridge) c = y, and an intercept confines it to vectors at right angles to those roots.
Where the rows differ in length or weight, its diagonal preconditions it.

The residual's norm bounds that of the error in the rows' scores, whatever the columns' units.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..._base.normal import dot
from ..._base.progress import Advance
from ..._base.scores import linear_scores
from ..._base.slicing import slices
from ..._base.source import Block, RowSource, is_in_memory
from ..._core.jit import Array
from ._kernels.gradients import MOST_UNITS
from .systems import LinearProblem, signs_of
from .wide import is_behind, sum_few_multiples
from .wide_dual import weighted_rows

_LEAST_COLUMNS_PER_ROW, _MOST_STEPS = 4, 1000
_LEAST_SPREAD = 4  # of the diagonal, for it to repay its work in each step


def suits_dual_gradients(source: RowSource) -> bool:
    """Tell whether the rows are sparse, at hand, and few enough for shorter steps than in w."""
    is_wide = _LEAST_COLUMNS_PER_ROW * source.n_weighted <= min(source.shape[1], source.size)
    return source.is_sparse and is_in_memory(source) and is_wide


def solve_dual_gradients(
    source: RowSource, problem: LinearProblem, advance: Advance, budget: float
) -> tuple[Array, Array, float] | None:
    """Return w, b and the largest relative residual. None if it would take over `budget` steps."""
    pool, rows, _ = weighted_rows(source, problem.has_intercept)
    roots, signs = np.sqrt(rows.weights), signs_of(rows.codes, rows.n_classes)
    axis = roots / dot(roots, roots) ** 0.5 * problem.has_intercept
    targets, columns, used = _across(axis, roots * signs), *_scaled_columns(rows.X, roots)
    if not len(used):
        return None
    block = Block(columns, np.zeros(len(used), np.intp), np.ones(len(used)), 1, pool)
    budget, dual_coef = min(budget, problem.max_iter or _MOST_STEPS), np.empty_like(targets)
    precondition = _preconditioner(columns, axis, 1 / problem.C)
    for units in slices(len(signs), most=MOST_UNITS):
        found = _conjugate_gradients(block, axis, precondition, targets[units], problem, budget)
        if found is None:
            return None
        dual_coef[units] = found
    coef, zeros = np.zeros((len(signs), source.shape[1]), order="F"), np.zeros(len(signs))
    coef.T[used] = linear_scores(columns, dual_coef, zeros, pool)
    # The steps' own residuals don't show what rounding has lost.
    errors = signs - linear_scores(rows.X, coef, zeros, pool).T
    intercept = np.average(errors, axis=1, weights=rows.weights) * problem.has_intercept
    residuals = roots * (errors - intercept[:, None]) - dual_coef / problem.C
    if not (worst := _largest_share(residuals, targets)) <= problem.tol:
        return None
    advance(source.shape[0], residual=worst)
    return coef, intercept, worst


def _scaled_columns(X: sparse.csr_array, roots: Array) -> tuple[sparse.csr_array, Array]:
    """Return the columns that hold any value, as rows and times the `roots`, and their numbers."""
    X = X.tocsc()
    used = np.flatnonzero(np.diff(X.indptr))
    values = X.data if (roots == 1).all() else X.data * roots[X.indices]
    starts = np.append(X.indptr[used], X.indptr[-1])
    return sparse.csr_array((values, X.indices, starts), (len(used), X.shape[0])), used


def _preconditioner(
    columns: sparse.csr_array, axis: Array, ridge: float
) -> Callable[[Array], Array]:
    squares = sparse.csr_array((columns.data**2, columns.indices, columns.indptr), columns.shape)
    diagonal = squares.sum(axis=0) + np.float64(ridge)
    if diagonal.max() < _LEAST_SPREAD * diagonal.min():
        return lambda residuals: residuals
    return lambda residuals: _across(axis, residuals / diagonal)


def _across(axis: Array, vectors: Array) -> Array:
    """Take the part along a unit `axis`, or a zero one, out of each vector, in place."""
    vectors -= dot(vectors, axis)[:, None] * axis
    return vectors


def _largest_share(residuals: Array, targets: Array) -> float:
    initial = dot(targets, targets)
    return float((dot(residuals, residuals) / np.where(initial > 0, initial, 1)).max()) ** 0.5


def _conjugate_gradients(
    columns: Block,
    axis: Array,
    precondition: Callable[[Array], Array],
    targets: Array,
    problem: LinearProblem,
    budget: float,
) -> Array | None:
    """Solve for each of a few `targets`, to half the tolerance, which leaves room for rounding."""
    solutions, residuals = np.zeros_like(targets), targets.copy()
    directions = precondition(targets).copy()
    norms, offsets, tol = dot(targets, targets), np.zeros((1, len(targets))), problem.tol / 2
    limits, products = tol**2 * norms, dot(targets, directions)
    for step in range(int(2 * budget) + 1):
        if not (is_active := norms > limits).any():
            return solutions if np.isfinite(norms).all() else None
        if step == problem.max_iter or is_behind(
            step / budget, _largest_share(residuals, targets), tol
        ):
            break
        images = _across(axis, sum_few_multiples(None, directions, offsets, columns)[0])
        images += directions / problem.C
        lengths = np.where(is_active, products / dot(directions, images), 0)[:, None]
        solutions += lengths * directions
        residuals -= lengths * images
        scaled, norms = precondition(residuals), dot(residuals, residuals)
        previous, products = products, dot(residuals, scaled)
        directions *= np.where(is_active, products / previous, 0)[:, None]
        directions += scaled
    return None
