"""The Hessian of the loss: whole, one block for each class, or only its diagonal.

With a row's probabilities p, each two classes k and l add p_k p_l zzᵀ to their own blocks, and take
it from the block between them. In that form any sample of the terms is positive semidefinite.
"""

import itertools
from collections.abc import Callable

import numpy as np

from ..._base import symmetric
from ..._base.memory import require_memory
from ..._base.precision import float32_suffices, within_float32_range
from ..._base.wide import diagonal_share
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._kernels.matrices import solve_each
from .._problem import require_no_overflow
from .costs import Estimate
from .data_term import BlockLoss, DataTerm, Sampling
from .problem import Problem

Inverse = Callable[[Array], Array]

_WORTH_FLOAT32, _PENALTY_SHARE = 32, 0.12  # columns; of its curvature
_LEAST_SHARE = 1e-3
_JITTER = 1e-15  # of the diagonal, for each column


def sum_hessian(
    problem: Problem, data: DataTerm, estimate: Estimate, coefs: Array, l2: float
) -> Array:
    """Return the loss's Hessian, as a stack of one matrix or of the classes' blocks."""
    (n_units, size), squares = problem.shape, problem.mean_squares
    need = 8 * size**2 * (4 * n_units**2 if estimate.is_whole else 4 * n_units)
    require_memory(need, "Newton's method", "Use fewer classes or columns.")
    # A column that the penalty outweighs gives its rows no leverage.
    sizes = squares + 4 * problem.factors(l2) / problem.class_weights.sum()
    if problem.source.is_sparse:  # whose leverages are of values that aren't centred
        sizes[:-1] += problem.design.centring.centre**2
    scales = np.divide(1, sizes, out=np.zeros(size), where=squares > 0)
    # Rounding can only cost steps, and costs none while it stays well below the penalty.
    diagonal = problem.class_weights.sum() * squares.max() / 4
    is_rough = size > _WORTH_FLOAT32 and float32_suffices(diagonal, _PENALTY_SHARE * l2)
    dtype = (
        np.float32 if is_rough and within_float32_range(np.array([diagonal, l2])) else np.float64
    )
    sampling = Sampling(estimate.is_whole, estimate.share, scales, dtype)
    matrices = data.sum(BlockLoss.curvature_sums, coefs, sampling)
    require_no_overflow(matrices.diagonal(axis1=1, axis2=2))
    return _join_pairs(matrices, n_units) if estimate.is_whole and n_units > 1 else matrices


def _join_pairs(matrices: Array, n_units: int) -> Array:
    size = matrices.shape[1]
    whole, is_upper = np.zeros((n_units, size, n_units, size)), np.tri(size, dtype=bool).T
    for (k, other), upper in zip(itertools.combinations(range(n_units), 2), matrices, strict=True):
        matrix = np.where(is_upper, upper, upper.T)
        whole[k, :, k] += matrix
        whole[other, :, other] += matrix
        whole[k, :, other] = -matrix
    return whole.reshape(1, n_units * size, -1)


def _curve_common_shifts(matrix: Array, n_units: int) -> None:
    """Add curvature along the shift of all units' coefficients in each column.

    The loss has none there. Nor has its gradient a slope, so Newton's step stays as it is.
    """
    blocks = matrix.reshape(n_units, -1, n_units, len(matrix) // n_units)
    diagonals, columns = matrix.diagonal().reshape(n_units, -1), np.arange(blocks.shape[1])
    blocks[:, columns, :, columns] += diagonals.min(axis=0)[:, None, None] / n_units


def invert(pool: ThreadPool, problem: Problem, matrices: Array, ridge: Array) -> Inverse:
    """Factorise the result of `sum_hessian`, plus each unit's `ridge`. Return what solves by it."""
    (n_units, size), side = problem.shape, matrices.shape[1]
    ridge = np.tile(ridge, side // size)

    def with_penalty(matrices: Array) -> Array:
        out = matrices.copy()
        if side > size:
            _curve_common_shifts(out[0], n_units)
        diagonals = out.reshape(len(out), -1)[:, :: side + 1]
        diagonals[:] = (diagonals + ridge) * (1 + _JITTER * side)
        return out

    factors = with_penalty(matrices)
    for at in np.flatnonzero(~symmetric.factorise_each(pool, factors)):
        symmetric.factorise_with_jitter(pool, with_penalty(matrices[at : at + 1])[0], factors[at])

    def solve(vectors: Array) -> Array:
        solutions = vectors.copy()
        solve_each(pool, len(factors), 1, factors, solutions.reshape(len(factors), side))
        return without_common_shift(solutions)

    return solve


def invert_diagonal(problem: Problem, totals: Array, l2: float) -> Inverse:
    """Return what divides by a diagonal, for units whose rows have those summed curvatures."""
    diagonal = np.outer(totals, problem.mean_squares)
    if l2 and np.isfinite(ratios := diagonal[:, :-1].mean(axis=0) / l2).all():
        diagonal[:, :-1] *= max(diagonal_share(ratios, problem.source.n_weighted), _LEAST_SHARE)
    diagonal += problem.factors(l2)
    inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    return lambda vectors: without_common_shift(inverse * vectors)


def without_common_shift(coefs: Array) -> Array:
    """Make several units' coefficients add up to 0, in place. The L2 penalty is least there."""
    if len(coefs) > 1:
        coefs -= coefs.sum(axis=0) / len(coefs)
    return coefs
