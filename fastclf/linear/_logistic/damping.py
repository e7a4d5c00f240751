"""Curvature that shortens Newton's first steps.

Far from the minimum, rows with rare columns have next to no curvature, and would be thrown far. So
the Hessian gets a diagonal in proportion to the gradient (Doikov, "Minimizing quasi-self-concordant
functions by gradient regularization of Newton method", 2023). As in Levenberg and Marquardt's
method, that also fades while whole steps succeed.
"""

import numpy as np

from ..._core.jit import Array

_BY_SPREAD, _BY_SIZE = 2.5, 0.1
# It fades faster with each whole step in a row, and a step that was cut brings some of it back.
_FADING, _RETURN = 0.965, 4


class Damping:
    """The damping of one descent."""

    def __init__(self, factor: float = 1.0) -> None:
        self._factor, self._fading = factor, 1.0

    def stepped(self, is_whole: bool) -> None:
        """Learn whether a step could be taken whole."""
        self._fading = self._fading * _FADING if is_whole else 1.0
        self._factor = self._factor * self._fading if is_whole else min(1, _RETURN * self._factor)

    def by_spread(self, slopes: Array, mean_squares: Array) -> Array:
        """Return one diagonal for all units, from the columns' mean squares."""
        squares = np.divide(
            slopes**2, mean_squares, out=np.zeros_like(slopes), where=mean_squares > 0
        )
        return self._factor * _BY_SPREAD * np.sqrt(squares.mean()) * mean_squares

    def by_size(self, slopes: Array, largest: Array) -> Array:
        """Return a diagonal by which no coefficient alone moves a row's score far."""
        return self._factor * _BY_SIZE * np.abs(slopes) * largest
