"""Whether a scatter matrix may be summed in float32, by the rule of `_base.precision`.

In standardised columns, rounding adds a matrix E to the correlation matrix C, and each entry of E
is within `float32_error(1)`. So a product uᵀC⁻¹v moves by (C⁻¹u)ᵀE(C⁻¹v), or by about that error
times ‖C⁻¹u‖ ‖C⁻¹v‖. For a typical row, ‖C⁻¹u‖² is the trace of C⁻¹.

Each block is judged alone. Adding other blocks only raises the variance in every direction, so a
block that is cleared stays so, and a stream never has to go back.
"""

from typing import Any, NamedTuple

import numpy as np

from .._base import symmetric
from .._base.normal import dot
from .._base.precision import SCORE_TOLERANCE, float32_suffices
from .._base.sums import shared_zeros
from .._core.jit import Array, read_only
from .._core.parallel import ThreadPool
from .._core.scatter import Centring

# With fewer rows to a column, inverting C costs more than float32 saves.
_WORTH_INVERTING = 10


class RoundingBound(NamedTuple):
    """What the bound needs to know of the model: its kind of score, and its regularisation."""

    is_quadratic: bool
    shrinkage: float
    reg_param: float
    may_regularise: bool

    @classmethod
    def of(cls, is_quadratic: bool, shrinkage: Any, reg_param: float = 0.0) -> "RoundingBound":
        """Take the parameters. "auto" may shrink by as little as nothing."""
        amount = 0.0 if shrinkage in (None, "auto") else float(shrinkage)
        return cls(is_quadratic, amount, float(reg_param), bool(shrinkage or reg_param))

    def clears_by_ridge(self, variances: Array) -> Array:
        """Tell which of the matrices with these `variances` are cleared by regularising alone."""
        if self._kept == 1:
            return np.zeros(len(variances), bool)
        ridges = self._ridges(variances)
        amplifications = self._kept * variances / np.where(ridges > 0, ridges, 1)
        return (ridges[:, 0] > 0) & self._clears(amplifications)

    def may_clear(self, variances: Array, n_rows: Array) -> Array:
        """Tell which of them are worth a draft, to see whether it `clears`."""
        has_rows = n_rows >= _WORTH_INVERTING * variances.shape[1]
        return has_rows & self._clears(self._kept * variances / self._diagonals(variances))

    def clears(self, pool: ThreadPool, scatter: Array, weight_sum: float) -> bool:
        """Return whether a drafted scatter matrix keeps the scores within the tolerance."""
        variances = scatter.diagonal()[None] / weight_sum
        scales = np.sqrt(self._kept / weight_sum / self._diagonals(variances))
        # The diagonal is 1 for a constant column too, whose products are exact.
        ones, factors = np.ones_like(scales), shared_zeros(pool, (1, *scatter.shape), np.float32)
        symmetric.scale(pool, scatter[None], scales, ones, factors)
        if not symmetric.factorise_each(pool, factors).all():
            return False
        diagonals = symmetric.invert_factors(pool, factors, ones)
        if self.is_quadratic:
            return bool(self._clears(diagonals * scatter.diagonal() * scales**2).all())
        # The trace is at least the Frobenius norm, and needs no product.
        if float32_suffices(diagonals.sum(), SCORE_TOLERANCE):
            return True
        return bool(self._clears(_row_norms_of_product(pool, factors[0])))

    @property
    def _kept(self) -> float:
        """The share of the rows' own covariance that regularising keeps."""
        return (1 - self.shrinkage) * (1 - self.reg_param)

    def _ridges(self, variances: Array) -> Array:
        return self.reg_param + self.shrinkage * variances.mean(axis=1, keepdims=True)

    def _diagonals(self, variances: Array) -> Array:
        """Return the regularised variances, or 1 for those that are 0."""
        diagonals = self._kept * variances + self._ridges(variances)
        return np.where(diagonals > 0, diagonals, 1)

    def _clears(self, amplifications: Array) -> Array:
        """Judge by the diagonal of C⁻¹ for quadratic scores, and by its rows' norms for linear.

        The first bounds the error of half a squared distance. The second, as the Frobenius norm,
        bounds that of a linear score in the score's own standard deviations.
        """
        if self.is_quadratic:
            return float32_suffices(amplifications.sum(axis=-1) / 2, SCORE_TOLERANCE)
        return float32_suffices(np.hypot.reduce(amplifications, axis=-1), SCORE_TOLERANCE)


def _row_norms_of_product(pool: ThreadPool, whitener: Array) -> Array:
    """Return those of WᵀW."""
    size, product = len(whitener), shared_zeros(pool, whitener.shape)
    rows = read_only(whitener), Centring(np.zeros(size), 0.0), np.arange(size), np.ones(size)
    symmetric.OuterProductSum(pool, size + 1, np.float32).add(product, *rows)
    return np.sqrt(dot(symmetric.mirror(pool, product), product))
