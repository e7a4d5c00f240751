"""The learning rate of each unit: where it starts, when it falls, and when the unit stops."""

from typing import Any, Literal

import numpy as np

from .._base.slicing import slices
from .._base.source import LocalSource
from .._base.stopping import Plateau
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._kernels.step_rules import DELTA, SIGMOID
from ._rows import row_norms

# The automatic rate times the largest squared norm: an eighth of what would start to diverge.
SAFE_STEP = {DELTA: 0.25, SIGMOID: 1.0}
_LEAST_RATE = 1e-300  # so that halving never reaches 0, which would stop the unit
# On a handful of rows, a few epochs without a new best loss are no sign of a plateau.
_LEAST_STEPS = 200
_PLATEAU_DIVISOR, _LAST_RATE = 5, 1e-6  # a unit whose rate is that low stops at its next plateau

# What lowers a unit's rate between epochs: a rise of its loss, a plateau, or nothing.
Slowing = Literal["rise", "plateau"] | None


def max_squared_norm(
    pool: ThreadPool, source: LocalSource, rows: Array, weights: Array, fit_intercept: bool
) -> float:
    """Return the largest weight × ‖x‖² among `rows`. The intercept adds a 1 to each x."""
    largest = 0.0
    for block in slices(len(rows), most=source.gather_rows):
        source.prefetch(rows, block)
        X, positions, block_weights = source.gather(rows[block], weights)
        weighted = (row_norms(pool, X)[positions] + fit_intercept) * block_weights[positions]
        largest = max(largest, weighted.max())
    return largest


def rate_divisor(loss: Any, previous_loss: Any) -> Any:
    """Return 2 where the loss has risen, which is the noise of too long a step, and else 1."""
    return 1.0 + (loss > previous_loss)


class LearningRates:
    """Each unit's learning rate, which is 0 once it has stopped, and the steps it has taken."""

    def __init__(
        self, rates: Array, tol: float | None, n_iter_no_change: int, slowing: Slowing
    ) -> None:
        self.rates, self.n_steps = rates, np.zeros(len(rates))
        self._tol, self._n_iter_no_change = tol, n_iter_no_change
        self._slowing = slowing
        self._previous_losses: Array | float = np.inf
        self._plateau = Plateau()

    def count_steps(self, n_rows: int) -> None:
        """Count one epoch's steps for the units that took them."""
        self.n_steps += n_rows * (self.rates > 0)

    def adapt(self, losses: Array, criteria: Array, mistakes: Array) -> None:
        """Slow the units whose loss rose. Slow or stop those whose criterion no longer falls."""
        if self._slowing == "rise":
            divisors = rate_divisor(losses, self._previous_losses)
            np.divide(self.rates, divisors, out=self.rates, where=self.rates > _LEAST_RATE)
            self._previous_losses = losses
        if self._tol is None:
            return
        self._plateau = self._plateau.after(criteria, self._tol)
        has_stalled = self._plateau.n_no_improvement >= self._n_iter_no_change
        if self._slowing == "plateau":
            slows = has_stalled & (self.rates > _LAST_RATE)
            self.rates[slows] /= _PLATEAU_DIVISOR
            self._plateau.n_no_improvement[slows], has_stalled[slows] = 0, False
        self.rates[has_stalled & ((mistakes == 0) | (self.n_steps >= _LEAST_STEPS))] = 0
