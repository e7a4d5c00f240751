"""Mending the solution of normal equations whose rounding has hidden a column.

Sums of squares lose the difference of two columns once it is about 1e-7 of their spread, as with
the start and the end of a short event. Products with the rows themselves still have it. So
conjugate gradients run on those, preconditioned by the factor, and need a step or two for each
hidden column. Where those are too many, as far from the origin without an intercept, a pass sums
the rows as whitened by the factor. What was lost is plain in those sums, as in CholeskyQR2.
"""

import functools
import math
import warnings
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ..._base import symmetric
from ..._base.inputs import as_dense
from ..._base.memory import require_memory
from ..._base.normal import conjugate_gradients, dot
from ..._base.slicing import slices
from ..._base.source import Block, RowSource
from ..._base.threads import NJobs, pool_for
from ..._core.jit import Array
from .systems import LinearProblem, NormalEquations, shortest_solution, signs_of
from .wide import ShiftedRows, class_signs, mean_signs

# A pivot over its column's squares, below which fewer than six of its digits are right, or four.
_ROUGH, _LOST = 1e-10, 1e-12
_TOL, _MOST_STEPS = 1e-7, 50
_ROUGH_FOR_RANK = 0.01  # since without a ridge, no later check notices a lost column
_CUTOFF = 1e-13  # for the rank of whitened rows, whose eigenvalues are at most about 1
_BATCH_VALUES = 2**20


def needs_refining(equations: NormalEquations, factor: Array) -> bool:
    """Tell whether a column is nearly a combination of those before it, by the `factor`."""
    return bool((factor.diagonal() ** 2 < _ROUGH * equations.squares).any())


def are_far(sums: NormalEquations, moved: NormalEquations, problem: LinearProblem) -> bool:
    """Tell whether the sums have lost too much of a column's spread, once `moved` to the origin."""
    least = _ROUGH if math.isfinite(problem.C) else _ROUGH_FOR_RANK
    return bool((sums.squares < least * moved.squares)[sums.squares > 0].any())


def warn_of_lost_columns(equations: NormalEquations, factor: Array) -> None:
    """Warn a stream, which has no rows to refine on."""
    if len(lost := np.flatnonzero(factor.diagonal() ** 2 < _LOST * equations.squares)):
        warnings.warn(
            f"partial_fit keeps only sums, in which column {lost[0]} is within rounding of a "
            "combination of those before it. If the difference matters, pass that in its place, "
            "or use fit. If not, drop the column.",
            linalg.LinAlgWarning,
            stacklevel=6,
        )


def refine(
    source: RowSource,
    equations: NormalEquations,
    factor: Array,
    problem: LinearProblem,
    coef: Array,
) -> tuple[Array, Array]:
    """Return w and b, from the `coef` that the `factor` of the source's `equations` gave."""
    mean, variances = equations.mean, equations.squares / source.weight_sums.sum()
    rows = ShiftedRows.of(source, mean, variances)
    centre, signs = mean - rows.shift, class_signs(source)
    at_mean = mean_signs(source, problem.has_intercept)

    def gradient(vector: Array, targets: Array) -> Array:
        sums, totals = rows.sum_multiples(vector[None], -targets[:, None] - dot(vector, centre))
        return sums[0] - totals[0] * centre + vector / problem.C

    product = functools.partial(gradient, targets=np.zeros(source.n_classes))
    precondition, coef = functools.partial(symmetric.solve, factor), coef.copy()
    for own, targets in zip(coef, signs - at_mean[:, None], strict=True):
        rhs = gradient(own, targets)
        step, residual = conjugate_gradients(product, rhs, precondition, _TOL, _MOST_STEPS)
        if not residual <= _TOL:
            return _solve_whitened(source, mean, factor, problem)
        own -= step
    return coef, at_mean - dot(coef, mean)


def solve_far(
    source: RowSource, equations: NormalEquations, problem: LinearProblem, n_jobs: NJobs
) -> tuple[Array, Array]:
    """Return w and b for rows that `are_far`, from their `equations` about the origin."""
    factor = np.eye(source.shape[1])
    matrix = equations.scatter[:-1, :-1] + factor / problem.C
    symmetric.factorise_with_jitter(pool_for(n_jobs), matrix, factor)
    return _solve_whitened(source, equations.mean, factor, problem)


def _solve_whitened(
    source: RowSource, mean: Array, factor: Array, problem: LinearProblem
) -> tuple[Array, Array]:
    cure = "Centre the columns, and replace nearly equal ones by their differences."
    require_memory(9 * factor.nbytes, "Mending the normal equations", cure)
    whitening, at_mean = inverse_of(factor), mean_signs(source, problem.has_intercept)
    scatter, rhs = whitened_system(source, mean, whitening, at_mean, 1 / problem.C)
    values, vectors = linalg.eigh(scatter)
    coef = shortest_solution(values, whitening @ vectors, rhs.T @ vectors, _CUTOFF)
    return coef, at_mean - dot(coef, mean)


def inverse_of(factor: Array) -> Array:
    return linalg.solve_triangular(factor, np.eye(len(factor)), check_finite=False)


def whitened_system(
    source: RowSource, mean: Array, whitening: Array, at_mean: Array, ridge: float
) -> tuple[Array, Array]:
    """Return the matrix and the right-hand sides (columns, units) of (x - mean) @ `whitening`."""
    scatter, rhs = source.reduce(functools.partial(_whitened_sums, mean, whitening, at_mean))
    return scatter + ridge * whitening.T @ whitening, rhs


def _whitened_sums(
    mean: Array, whitening: Array, at_mean: Array, block: Block
) -> tuple[Array, Array]:
    """Return the weighted sums of zzᵀ and of z (y - at_mean), for the whitened rows z."""
    scatter, rhs = np.zeros_like(whitening), np.zeros((len(mean), len(at_mean)))
    for X, codes, weights, *_ in weighted_batches(block, max(rhs.shape)):
        roots = np.sqrt(weights)[:, None]
        rows = roots * ((as_dense(X) - mean) @ whitening)
        scatter += rows.T @ rows
        rhs += rows.T @ (roots * (signs_of(codes, block.n_classes).T - at_mean))
    return scatter, rhs


def weighted_batches(block: Block, width: int) -> Iterator[Block]:
    """Yield the rows that have weight, few enough at a time to hold `width` values each."""
    rows = np.flatnonzero(block.weights)
    for span in slices(len(rows), most=_BATCH_VALUES / width):
        yield block.take(rows[span])
