"""When each unit of a perceptron slows down, and when it stops."""

import numpy as np

from .._core.jit import Array

# On a handful of rows, a few epochs without a new best loss are no sign of a plateau.
_LEAST_STEPS = 200


class Schedule:
    """Each unit's rate, which is 0 once it has stopped, and the steps that it has taken."""

    def __init__(
        self, n_units: int, rate: float, tol: float | None, patience: int, cools: bool
    ) -> None:
        self.rates = np.full(n_units, rate)
        self.n_steps = np.zeros(n_units)
        self._tol, self._patience, self._cools = tol, patience, cools
        self._best = np.full(n_units, np.inf)
        self._last_loss = np.full(n_units, np.inf)
        self._n_stale = np.zeros(n_units, int)

    def record(self, n_rows: int, losses: Array, figures: Array, mistakes: Array) -> None:
        """Take in one epoch. `figures` must keep falling by `tol` for a unit to go on."""
        self.n_steps += n_rows * (self.rates > 0)
        if self._cools:
            # A loss that rises is the noise of too long a step. The floor keeps the unit alive.
            rising = (losses > self._last_loss) & (self.rates > 1e-300)
            self.rates[rising] /= 2
            self._last_loss = losses
        if self._tol is None:
            return
        self._n_stale = np.where(figures > self._best - self._tol, self._n_stale + 1, 0)
        self._best = np.minimum(self._best, figures)
        has_had_time = (mistakes == 0) | (self.n_steps >= _LEAST_STEPS)
        self.rates[(self._n_stale >= self._patience) & has_had_time] = 0
