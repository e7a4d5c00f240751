"""How far float32 Gram values may move a decision, Σ coef K(support vector, x).

That sum runs in float64, so only the Gram values' own roundings count. They are independent, and so
add as squares. The size of each, as `_base.precision` takes it, is at most a factor for the vector
times a factor for x.
"""

import numpy as np

from ..._base.precision import float32_error, within_float32_range
from ..._core.jit import Array
from .._gram._kernels.blocks import LINEAR, POLY, SIGMOID, KernelParams
from .._gram.kernel_matrix import KernelMatrix
from .._gram.stored import StoredRows

# Centred products have both signs, and partly cancel. On 16 to 784 columns, the largest error of a
# decision was 0.02 to 0.25 of the bound without this share.
_DISTANCE_SHARE = 0.25
_STORING_SHARE = 0.1  # for the one rounding of a float64 value
_FLOAT64_SHARE = float(np.finfo(np.float64).eps / np.finfo(np.float32).eps)


def squared_terms(params: KernelParams, coef: Array, norms: Array) -> Array:
    """Return each coefficient's part of the squared bound, given the vectors' squared norms."""
    if params.kind in (LINEAR, POLY, SIGMOID):
        sizes = _size_with_itself(params, norms)
    else:  # Only an x of about the vector's own norm is near enough to matter.
        sizes = np.square(_DISTANCE_SHARE * (1 + params.gamma * norms))
    return np.einsum("...j,...j,j->...j", coef, coef, sizes)


def unit_terms(matrix: KernelMatrix, rows: Array) -> Array:
    """Return `squared_terms` of a unit coefficient, for each of some rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        norms = matrix.points.norms[rows].astype(np.float64)
        return squared_terms(matrix.params, np.ones(len(rows)), norms)


def stored_terms(stored: StoredRows) -> Array:
    """Return `squared_terms` of unit coefficients, in the precisions that those rows have."""
    params, norms = stored.matrix.params, stored.matrix.exact_norms
    with np.errstate(over="ignore", invalid="ignore"):
        terms = squared_terms(params, np.ones(len(norms)), norms)
    if stored.matrix.dtype == np.float32:
        return terms
    sizes = terms if params.kind in (LINEAR, POLY, SIGMOID) else 1.0
    return _FLOAT64_SHARE**2 * terms + _STORING_SHARE**2 * sizes * (stored.values.itemsize < 8)


def most_squares(matrix: KernelMatrix, tolerance: float) -> float:
    """Return the sum of terms under which the bound is within `tolerance` for all rows."""
    bound = rounding_bound(matrix.params, 1.0, matrix.exact_norms.max(keepdims=True))[0]
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.square(tolerance / bound))


def cleared_rows(
    params: KernelParams, squares: Array | float, norms: Array, tolerance: float
) -> Array:
    """Return which rows of those squared `norms` may use float32, given the summed terms."""
    if not within_float32_range(norms.max()):
        return np.zeros(len(norms), bool)
    return rounding_bound(params, squares, norms) < tolerance


def rounding_bound(params: KernelParams, squares: Array | float, norms: Array) -> Array:
    """Return the bound for rows of those squared `norms`, given the summed terms."""
    is_product = params.kind in (LINEAR, POLY, SIGMOID)
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = _size_with_itself(params, norms) if is_product else np.ones(len(norms))
        return float32_error(np.sqrt(squares * sizes))


def _size_with_itself(params: KernelParams, norms: Array) -> Array:
    """Return the size of K(x, x). By Cauchy and Schwarz, K(x, z) has at most the geometric mean."""
    kind, gamma, coef0, degree = params
    if kind == LINEAR:
        return norms
    base = gamma * norms + abs(coef0)
    return degree * base**degree if kind == POLY else 1 + base
