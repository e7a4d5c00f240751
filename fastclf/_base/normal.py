"""Normal equations of wide data, solved by conjugate gradients without their matrix.

Z is the data X after a `Centring`. Neither Z nor ZᵀWZ is ever built.
"""

from collections.abc import Callable

import numpy as np

from .._core.jit import Array
from .._core.normal import add_normal_product
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from .._core.scatter import Centring
from .inputs import row_slices
from .sums import add_up, shared_zeros

Operator = Callable[[Array], Array]

MOST_PARTIAL_SUMS, _LEAST_CHUNK_VALUES = 64, 2**15
# Every fit pays for its partial sums, and few have over 16 threads. So more must be that much
# cheaper.
_FEW_PARTIAL_SUMS, _CHEAPER = 16, 8


def limit_partial_sums(n_affordable: int, most: int = MOST_PARTIAL_SUMS) -> int:
    """Return how many partial sums to take: a power of 2, which threads tend to share evenly."""
    count = max(min(n_affordable, _FEW_PARTIAL_SUMS), n_affordable // _CHEAPER)
    return 1 << int(max(min(count, most, MOST_PARTIAL_SUMS), 1)).bit_length() - 1


def count_partial_sums(X: Matrix, n_vectors: int = 1) -> int:
    """Return into how many chunks to cut a sum over rows, so that their own sums cost little."""
    n_affordable = X.size // (4 * X.shape[1] * n_vectors)
    return limit_partial_sums(n_affordable, X.size // _LEAST_CHUNK_VALUES)


def dot(left: Array, right: Array) -> Array:
    """Multiply along the last axis, without BLAS, whose threads would compete with the kernels'."""
    return np.einsum("...i,...i", left, right)


def intercepts(centring: Centring, vectors: Array) -> Array:
    """Return b, for which z·vector = x·vector[:-1] + b."""
    return centring.constant * vectors[..., -1] - dot(vectors[..., :-1], centring.centre)


def centre_sums(centring: Centring, sums: Array) -> Array:
    """Turn weighted sums of [x, 1] into the same sums of z, in place."""
    sums[..., :-1] -= sums[..., -1:] * centring.centre
    sums[..., -1] *= centring.constant
    return sums


def normal_product(
    pool: ThreadPool, X: Matrix, centring: Centring, weights: Array, vector: Array
) -> Array:
    """Return Zᵀ diag(weights) Z vector."""
    bias = float(intercepts(centring, vector))
    return centre_sums(centring, _uncentred_product(pool, X, weights, vector, bias))


def transposed_product(pool: ThreadPool, X: Matrix, centring: Centring, weights: Array) -> Array:
    """Return Zᵀ weights."""
    zeros = np.zeros(len(centring.centre) + 1)
    return centre_sums(centring, _uncentred_product(pool, X, weights, zeros, 1.0))


def _uncentred_product(
    pool: ThreadPool, X: Matrix, weights: Array, vector: Array, bias: float
) -> Array:
    sums = shared_zeros(pool, (count_partial_sums(X), len(vector)))
    for span, rows in row_slices(X, 10 * X.size / len(weights)):
        count = span.stop - span.start
        size = -(-count // len(sums))
        add_normal_product(pool, count, size, rows, weights[span], vector, bias, sums)
    return add_up(pool, sums)


def conjugate_gradients(
    product: Operator, rhs: Array, precondition: Operator, tol: float, max_iter: int
) -> tuple[Array, float]:
    """Solve `product(x) = rhs`, where `precondition` is a rough inverse of `product`.

    Return x, and its relative residual: below `tol` unless the iterations ran out.
    """
    solution, residual, direction = np.zeros_like(rhs), rhs.copy(), precondition(rhs)
    initial = norm = dot(residual, direction)
    for _ in range(max_iter):
        if norm <= tol**2 * initial:
            break
        image = product(direction)
        if not (curvature := dot(direction, image)) > 0:
            break
        solution += norm / curvature * direction
        residual -= norm / curvature * image
        preconditioned = precondition(residual)
        previous, norm = norm, dot(residual, preconditioned)
        direction = preconditioned + norm / previous * direction
    return solution, float(norm / (initial or 1)) ** 0.5
