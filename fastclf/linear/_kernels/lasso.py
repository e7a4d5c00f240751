"""Coordinate descent on a quadratic model plus the L1 norm: Newton's step under that penalty.

It is the inner solver of Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic
regression", 2012.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, kernel
from ..._core.random import bits, shuffle
from ..._core.rows import Matrix, dot_one, entry, row_span


class QuadraticModel(NamedTuple):
    """A quadratic around `coefs`.

    Its Hessian is columns diag(weights) columnsᵀ + diag(ridge) - absorbed absorbedᵀ. The last is
    the curvature that free intercepts take up, as they follow the coefficients.

    If it `is_explicit`, `columns` is the first product itself, and `weights` are ones.
    """

    coefs: Array
    gradient: Array
    columns: Matrix
    weights: Array
    ridge: Array
    absorbed: Array  # (coordinates, 0 or more)
    is_explicit: bool


class Iterate(NamedTuple):
    """Where the descent stands."""

    working_set: Array  # the coordinates that may move
    diagonal: Array  # (coordinates,): the Hessian's
    solution: Array  # (coordinates,)
    weighted_scores: Array  # (rows,), kept at `weights * (columns.T @ (solution - coefs))`
    shifts: Array  # kept at `absorbed.T @ (solution - coefs)`


@kernel
def write_diagonal(model: QuadraticModel, iterate: Iterate) -> None:
    """Write `iterate.diagonal`, for the coordinates of the working set."""
    for j in iterate.working_set:
        curvature = model.ridge[j]
        for position in range(*row_span(model.columns, j)):
            i, value = entry(model.columns, j, position)
            curvature += model.weights[i] * value * value
        for value in model.absorbed[j]:
            curvature -= value * value
        iterate.diagonal[j] = curvature


@kernel
def lasso_passes(
    model: QuadraticModel, iterate: Iterate, passes: tuple[int, int], tol: float
) -> float:
    """Improve `iterate` over that range of passes, or until a pass's violation is below `tol`.

    Return that violation.
    """
    working_set, diagonal, solution, weighted_scores, shifts = iterate
    violation = math.inf
    for number in range(*passes):
        shuffle(bits(0, number), working_set)
        violation = 0.0
        for j in working_set:
            if model.is_explicit:
                slope = model.gradient[j] + weighted_scores[j]
            else:
                slope = model.gradient[j] + dot_one(model.columns, j, weighted_scores)
            for k in range(len(shifts)):
                slope -= model.absorbed[j, k] * shifts[k]
            ridge_slope = model.ridge[j] * (solution[j] - model.coefs[j])
            # Soft thresholding.
            z = diagonal[j] * solution[j] - slope - ridge_slope
            best = (z - math.copysign(1, z)) / diagonal[j] if abs(z) > 1 else 0.0
            change, solution[j] = best - solution[j], best
            if change:
                violation += abs(change) * diagonal[j]
                for k in range(len(shifts)):
                    shifts[k] += change * model.absorbed[j, k]
                start, stop = row_span(model.columns, j)
                for position in range(np.uint64(start), np.uint64(stop)):
                    i, value = entry(model.columns, j, position)
                    weighted_scores[i] += change * model.weights[i] * value
        if violation <= tol:
            break
    return violation
