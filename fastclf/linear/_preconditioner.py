"""A unit's Hessian as a diagonal plus one outer product, from sums that a pass can take.

With the rows' curvatures h, the data term's Hessian is Σ h (z - m)(z - m)ᵀ + (Σ h) m mᵀ for their
weighted mean m. The second term is kept whole, since it holds the intercept and is by far the
largest eigenvalue of text. Of the first, only a share of the diagonal is.
"""

from typing import NamedTuple

import numpy as np

from .._base.normal import dot
from .._base.source import merge
from .._base.wide import diagonal_share
from .._core.jit import Array
from ._block import ScoredBlock
from ._problem import Objective, require_no_overflow

_LEAST_VARIANCE = 1e-14  # as a share of the mean square, below which it is rounding


class Curvature(NamedTuple):
    """Sums over the rows for one unit, which add up over blocks."""

    total: float  # Σ h
    square_total: float  # Σ h²
    sums: Array  # Σ h z
    squares: Array  # Σ h z²

    @classmethod
    def of(cls, block: ScoredBlock, unit: int) -> "Curvature":
        """Sum a block at its scores."""
        curvatures = block.curvatures(unit)
        totals = float(curvatures.sum()), float(dot(curvatures, curvatures))
        return cls(*totals, block.weighted_sum(curvatures), block.hessian_diagonal(curvatures))

    def merged(self, other: "Curvature") -> "Curvature":
        return Curvature(*map(merge, self, other))


class Preconditioner:
    """The inverse of that Hessian, with the penalty's."""

    def __init__(self, curvature: Curvature, objective: Objective) -> None:
        total, square_total, sums, squares = curvature
        require_no_overflow(squares)
        means = sums / (total or 1)
        spreads = np.maximum(squares - sums * means, _LEAST_VARIANCE * squares)[:-1]
        n_rows = total * (total / square_total) if 0 < square_total < np.inf else 1
        self._inverse = 1 / (1 + diagonal_share(spreads, n_rows) * spreads)
        self._scaled_means, self._constant = means[:-1] * self._inverse, means[-1]
        self._gain = total / (1 + total * dot(means[:-1], self._scaled_means))
        # What is left of the intercept's curvature once the weights have adapted to it.
        self._last = (not objective.frees_intercept) + self._gain * self._constant**2 or 1.0

    def solve(self, vector: Array) -> Array:
        """Multiply by it: the weights by Sherman and Morrison's formula, and the intercept last.

        The intercept may have no penalty, so it can't be part of the diagonal.
        """
        along = dot(self._scaled_means, vector[:-1])
        last = (vector[-1] - self._gain * self._constant * along) / self._last
        common = self._gain * (along + self._constant * last)
        return np.append(vector[:-1] * self._inverse - common * self._scaled_means, last)
