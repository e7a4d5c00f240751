"""The order of the pairs of classes, and what is kept of each. See `dual_coef`."""

import numpy as np

from ...._core.jit import inline

PAIR = np.dtype(
    [
        ("intercept", np.float64),
        ("n_steps", np.int64),
        ("violation", np.float64),
        ("duality_gap", np.float64),
        ("slope", np.float64),  # of its sigmoid
        ("offset", np.float64),
        ("squares", np.float64),  # the sum of `rounding.squared_terms`
        ("raised_nu", np.float64),  # the ν of its solution, if the given one leaves no margin
    ]
)


@inline
def pair_number(first: int, second: int, n_classes: int) -> int:
    """Return the place of a pair, whose `first` class is the lower."""
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


@inline
def coef_row(own: int, other: int) -> int:
    """Return the row of `dual_coef` in which class `own` has its coefficients against `other`."""
    return other - (other > own)
