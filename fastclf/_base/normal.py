"""Normal equations of wide data, solved by conjugate gradients without their matrix."""

from collections.abc import Callable

import numpy as np

from .._core.jit import Array
from .._core.normal import add_normal_product
from .._core.parallel import Team
from .._core.rows import Rows, slice_rows
from .._core.scatter import Design
from .threads import spells

MOST_PARTS, _LEAST_PART_VALUES = 16, 2**15


def count_parts(X: Rows, n_vectors: int = 1) -> int:
    """Into how many parts to cut a sum over rows, so that the partial sums cost little."""
    part = max(_LEAST_PART_VALUES, 4 * X.shape[1] * n_vectors)
    return 1 << int(min(max(X.size // part, 1), MOST_PARTS)).bit_length() - 1


def dot(left: Array, right: Array) -> Array:
    """Along the last axis, and without BLAS, whose threads would compete with the kernels'."""
    return np.einsum("...i,...i", left, right)


def biases(design: Design, vectors: Array) -> Array:
    """What remains of Z·vector beside the product with X itself."""
    return design.constant * vectors[..., -1] - dot(vectors[..., :-1], design.centre)


def in_design(design: Design, sums: Array) -> Array:
    """Turn sums of [x, 1] into the sums of Z's rows, in place."""
    sums[..., :-1] -= sums[..., -1:] * design.centre
    sums[..., -1] *= design.constant
    return sums


def normal_product(team: Team, design: Design, weights: Array, vector: Array) -> Array:
    """Zᵀ diag(weights) Z vector."""
    return _product(team, design, weights, vector, float(biases(design, vector)))


def weighted_sum(team: Team, design: Design, weights: Array) -> Array:
    """Zᵀ weights."""
    return _product(team, design, weights, np.zeros(len(design.centre) + 1), 1.0)


def _product(team: Team, design: Design, weights: Array, vector: Array, bias: float) -> Array:
    sums = np.zeros((count_parts(design.X), len(vector)))
    for spell in spells(len(weights), 10 * design.X.size / len(weights)):
        count, X = spell.stop - spell.start, slice_rows(design.X, spell)
        size = -(-count // len(sums))
        add_normal_product(team, count, size, X, weights[spell], vector, bias, sums)
    return in_design(design, sums.sum(axis=0))


def conjugate_gradients(
    product: Callable[[Array], Array], side: Array, scales: Array, tol: float, most_steps: int
) -> tuple[Array, float]:
    """Solve `product(x) = side`, where `scales` is roughly the diagonal.

    Return x, and its residual as a share of `side`: below `tol` unless the steps ran out.
    """
    solution, residual, direction = np.zeros_like(side), side.copy(), side / scales
    initial = size = dot(residual, direction)
    for _ in range(most_steps):
        if size <= tol**2 * initial:
            break
        bent = product(direction)
        if not (curvature := dot(direction, bent)) > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * bent
        scaled = residual / scales
        previous, size = size, dot(residual, scaled)
        direction = scaled + size / previous * direction
    return solution, float(size / (initial or 1)) ** 0.5
