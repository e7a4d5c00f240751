"""What the solvers that hold a matrix cost, in passes over the rows.

How many passes the dual solver and conjugate gradients need depends on the values: 15 on text, and
thousands on unscaled columns. What a matrix costs follows from the shape. So passes come first,
until they have cost as much as the matrix would, and the fit takes at most about twice as long as
the better choice would have.

Times are rough nanoseconds on one core. Only their ratios count.
"""

import math

import numpy as np

from .._base.source import RowSource
from ._problem import Problem

WIDEST = 4096  # columns of a matrix that is held
FEW_PASSES = 100  # which seldom suffice, unless the rows are short or separable
_NARROW = 256
_GRAM_STEP_PASSES = 80  # four for each step
_LARGEST_TRACE = 1e13  # of a Hessian, beyond which Woodbury's identity cancels
_LEAST_PASSES, _PASSES_BY_HEIGHT = 12, 20  # on the easiest data; more for each row to a column
_RAMP = 3
_USEFUL_PASSES = 5  # fewer leave Newton's method a worse start than zeros
_INTERIOR_STEPS = 30


def is_tall(shape: tuple[int, ...]) -> bool:
    """Return whether a Hessian is small, or no larger than dense data of that shape."""
    return bool(shape[1] <= max(_NARROW, min(WIDEST, shape[0])))


def hessian_passes(source: RowSource) -> float:
    """Return the passes that take as long as a unit's Hessians do in Newton's method."""
    n_rows, n_columns = source.shape
    # Some 15 factorisations, and the products of the rows that stay near the margin. A sparse row
    # costs as much there as a dense one.
    return float(n_columns**3 / 8 + n_rows * n_columns**2 / 400) / _pass_time(source)


def gram_passes(problem: Problem) -> float:
    """Return the same for steps by the rows' Gram matrix, or infinity where that won't serve."""
    source, objective = problem.source, problem.objective
    if not problem.local or objective.is_l1 or source.shape[1] <= _NARROW:
        return math.inf
    n_rows, n_columns = source.n_weighted, source.shape[1]
    time = n_rows**3 / 8 + n_columns * n_rows * (3 + n_rows / 50) / problem.shape[0]
    passes = _GRAM_STEP_PASSES + time / _pass_time(source)
    if not 0 < n_rows <= WIDEST or passes > min(hessian_passes(source), problem.max_iter):
        return math.inf
    with np.errstate(over="ignore", invalid="ignore"):
        trace = problem.cost_sum * objective.positive_weights.max() * problem.mean_squares().sum()
    return passes if trace < _LARGEST_TRACE else math.inf


def passes_before_hessians(problem: Problem) -> int:
    """Return how many passes a unit should try first: none, if they could hardly suffice.

    Few do only if the rows are short, or so few that they are separable.
    """
    n_rows, n_columns = problem.source.shape
    affordable = min(hessian_passes(problem.source), gram_passes(problem))
    spare, needed = affordable - _LEAST_PASSES, _PASSES_BY_HEIGHT * n_rows / n_columns
    if spare > 0 and _RAMP * (spare - needed) < affordable:
        with np.errstate(over="ignore", invalid="ignore"):
            needed = min(needed, 4 * problem.mean_squares().sum() * problem.cost_sum / n_rows)
    n_passes = min(affordable, _RAMP * (spare - needed))
    return int(n_passes) if n_passes >= _USEFUL_PASSES else 0


def interior_point_passes(problem: Problem) -> float:
    """Return the passes of the dual solver that take as long as the interior-point method."""
    (n_rows, _), (n_units, size) = problem.source.shape, problem.shape
    n_vectors = n_units if problem.objective.loss_name == "crammer_singer" else 1
    if n_vectors * size > WIDEST + 1:
        return math.inf
    n_pairs, one_pass = math.comb(max(n_vectors, 2), 2), n_vectors * _pass_time(problem.source)
    products = n_pairs * (5e4 + n_rows * (20 + size**2 / 80))
    return _INTERIOR_STEPS * (5 + (products + (n_vectors * size) ** 3 / 120) / one_pass)


def _pass_time(source: RowSource) -> float:
    return 1e4 + 15 * source.shape[0] + (1.5 if source.is_sparse else 0.5) * source.size
