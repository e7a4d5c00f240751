"""The stochastic solvers' epoch loop: shuffling, learning-rate schedules, and when to stop."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base import constraints
from .._base.progress import Advance
from .._base.stopping import Plateau
from .._core.jit import Array
from ._early_stopping import EarlyStopping
from ._optimizer import Optimizer, OptimizerState
from ._weights import Weights

_ADAPTIVE_DIVISOR, _LEAST_ADAPTIVE_RATE = 5, 1e-6

STOPPING_CONSTRAINTS = {
    "max_iter": constraints.integer(1),
    "tol": constraints.NON_NEGATIVE | constraints.NONE,
    "n_iter_no_change": constraints.integer(1)
    | constraints.number(lambda value: value == math.inf, "inf"),
}
CONSTRAINTS = STOPPING_CONSTRAINTS | {"shuffle": constraints.BOOLEAN}


class EpochParams(NamedTuple):
    """How long to train, and at what rate. All but the last two are estimator parameters."""

    max_iter: int
    tol: float | None
    n_iter_no_change: float
    shuffle: bool
    learning_rate_init: float
    learning_rate: str = "constant"
    power_t: float = 0.5
    target_loss: float | None = None
    is_tol_relative: bool = False
    loss_divisor: float = 1.0  # from the optimizer's loss to the one that is reported

    @classmethod
    def of(cls, estimator: Any, **overrides: Any) -> "EpochParams":
        """Collect those of the parameters that the estimator has. Only SGD has a schedule."""
        own = vars(estimator)
        values = {name: own[name] for name in cls._fields if name in own} | overrides
        if estimator.solver != "sgd":
            values["learning_rate"] = "constant"
        return cls(**values)


class Schedule(NamedTuple):
    """Where the stopping rule and the learning rate stand, between two epochs."""

    plateau: Plateau = Plateau()
    learning_rate_scale: float = 1.0  # times `learning_rate_init`
    t: int = 0  # the rows learned from so far


class EpochResult(NamedTuple):
    """The outcome of `EpochLoop.run`."""

    weights: Weights  # the last, or those with the best validation score
    optimizer_state: OptimizerState
    schedule: Schedule
    losses: list[float]
    has_converged: bool


class EpochLoop(NamedTuple):
    """Runs an optimizer epoch after epoch, until the loss or the validation score stalls."""

    params: EpochParams
    random: np.random.RandomState
    advance: Advance
    start: Schedule = Schedule()
    early_stopping: EarlyStopping | None = None

    def run(
        self,
        optimizer: Optimizer,
        items: Array,
        run_epoch: Callable[[Array], float],
        shuffled: Callable[[Array], Array] | None = None,
    ) -> EpochResult:
        """Train on `items`, the numbers of rows or of sequences. With none, run no epoch.

        `run_epoch` learns them in a given order, and returns their mean loss. `shuffled` may
        replace a plain permutation.
        """
        params, network, (plateau, scale, t) = self.params, optimizer.network, self.start
        if params.learning_rate == "constant":
            scale = 1.0
        losses: list[float] = []
        has_converged, stopping = False, self.early_stopping
        while len(items) and len(losses) < params.max_iter and not has_converged:
            optimizer.learning_rate_scale = scale
            order = (shuffled or self.random.permutation)(items) if params.shuffle else items
            losses.append(loss := run_epoch(order) / params.loss_divisor)
            self.advance(1, loss=loss)
            t += len(items)
            if params.learning_rate == "invscaling":
                scale = (t + 1) ** -float(params.power_t)
            schedule = Schedule(self._after_epoch(plateau, optimizer, loss), scale, t)
            (plateau, scale, t), has_converged = check_convergence(params, schedule, loss)
        weights = stopping.best_weights if stopping else network.read(network.weights)
        schedule = Schedule(plateau, scale, t)
        return EpochResult(weights, optimizer.final_state(), schedule, losses, has_converged)

    def _after_epoch(self, plateau: Plateau, optimizer: Optimizer, loss: float) -> Plateau:
        tol, network = self.params.tol, optimizer.network
        if self.early_stopping is None:
            is_relative = self.params.is_tol_relative
            return plateau.after(math.log(loss or math.ulp(0)) if is_relative else loss, tol)
        has_improved = self.early_stopping.has_improved(network.read(network.weights), tol or 0)
        is_stale = tol is not None and not has_improved
        return Plateau(n_no_improvement=(plateau.n_no_improvement + 1) * is_stale)


def check_convergence(
    params: EpochParams, schedule: Schedule, loss: float
) -> tuple[Schedule, bool]:
    """Tell whether to stop, after an epoch with this `loss` that `schedule` already counts.

    On a plateau, an "adaptive" learning rate is lowered instead, in the schedule that is returned.
    """
    plateau, scale, t = schedule
    has_stalled = plateau.n_no_improvement > params.n_iter_no_change
    can_lower_rate = scale * params.learning_rate_init > _LEAST_ADAPTIVE_RATE
    if has_stalled and params.learning_rate == "adaptive" and can_lower_rate:
        plateau, scale, has_stalled = Plateau(plateau.best), scale / _ADAPTIVE_DIVISOR, False
    has_reached_target = params.target_loss is not None and loss < params.target_loss
    return Schedule(plateau, scale, t), has_stalled or has_reached_target


def warn_not_converged(max_iter: int, losses: list[float]) -> None:
    """Warn the caller of `fit`, which must call this itself."""
    trend = f", from {losses[-2]:.4g} an epoch before" if len(losses) > 1 else ""
    warnings.warn(
        f"Maximum iterations ({max_iter}) reached and the optimization hasn't converged yet: the "
        f"loss is {losses[-1]:.4g}{trend}. Raise max_iter or learning_rate_init, or scale X.",
        ConvergenceWarning,
        stacklevel=4,
    )
