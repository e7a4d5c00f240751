"""The full-batch solver: SciPy's L-BFGS on the kernels' loss and gradient.

It minimises, over all n rows with weights sᵢ,

    (Σᵢ sᵢ loss(f(xᵢ), yᵢ) + alpha / 2 Σ_layers ‖W‖²) / n.

See Liu and Nocedal, "On the limited memory BFGS method for large scale optimization" (1989).
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.progress import Advance
from .._base.slicing import slices
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._backprop import TrainingSet
from ._kernels.batches import Batches, train_batches
from ._kernels.update import ACCUMULATE, UpdateRule
from ._network import Network
from ._optimizer import optimizer_arrays, step_work
from ._weights import Weights

_BATCH_SIZE = 432  # the rows whose gradient is summed at once
_SUM_GRADIENTS = UpdateRule(ACCUMULATE, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


class LbfgsParams(NamedTuple):
    """The penalty, and when to stop. Each field has the name of its estimator parameter."""

    alpha: float
    max_iter: int
    max_fun: int
    tol: float | None
    target_loss: float | None


class LbfgsResult(NamedTuple):
    """The lowest point found, and how the search ended."""

    weights: Weights
    loss: float
    losses: list[float]  # after each iteration
    max_gradient: float
    has_converged: bool
    message: str  # SciPy's reason for stopping


class _Objective:
    """The penalised mean loss, as a function of the weights that learn, in one vector."""

    def __init__(self, pool: ThreadPool, network: Network, data: TrainingSet, alpha: float) -> None:
        self._pool, self._network, self._data = pool, network, data
        self._losses = np.empty(min(_BATCH_SIZE, len(data.rows)))
        self._net = network.arrays(len(self._losses), for_training=True)
        self._sums = optimizer_arrays(network, n_moments=1)
        # Where each entry of the vector lies among the padded weights.
        matrices = network.matrices(np.arange(len(network.weights)))[network.n_frozen :]
        self._positions = np.concatenate([matrix.ravel() for matrix in matrices])
        is_bias = np.isin(self._positions, np.concatenate([matrix[-1] for matrix in matrices]))
        self._alphas = np.where(is_bias, 0, alpha)

    def get_weights(self) -> Array:
        return self._network.weights[self._positions]

    def set_weights(self, vector: Array) -> None:
        self._network.weights[self._positions] = vector
        self._network.transpose(self._net)

    def loss_and_gradient(self, vector: Array) -> tuple[float, Array]:
        """Move the network to `vector`, and evaluate the objective there."""
        self.set_weights(vector)
        self._sums.first_moment[:] = 0
        data, n_rows, loss = self._data, len(self._data.rows), 0.0
        work = step_work(self._network, _BATCH_SIZE) / _BATCH_SIZE
        for span in slices(n_rows, work, most=data.source.gather_rows):
            X, rows, targets = data.gather(data.rows, span)
            batches = Batches(X, rows, 0, span.start, self._losses)
            loss += train_batches(
                self._pool, self._net, self._sums, _SUM_GRADIENTS, targets, batches
            )
        penalty_gradient = self._alphas * vector
        gradient = (self._sums.first_moment[self._positions] + penalty_gradient) / n_rows
        return float(loss + (penalty_gradient * vector).sum() / 2) / n_rows, gradient


def train_lbfgs(
    network: Network, data: TrainingSet, params: LbfgsParams, advance: Advance, n_jobs: int | None
) -> LbfgsResult:
    """Minimise the objective, from the weights that `network` has."""
    # Imported late: only this solver needs it.
    from scipy.optimize import minimize

    losses: list[float] = []
    target_loss = params.target_loss or 0

    def end_iteration(intermediate_result: Any) -> None:
        losses.append(float(intermediate_result.fun))
        advance(1, loss=losses[-1])
        if losses[-1] < target_loss:
            raise StopIteration

    work = step_work(network, min(_BATCH_SIZE, len(data.rows)))
    pool = pool_for(n_jobs, work)
    with np.errstate(over="ignore", invalid="ignore"):
        objective = _Objective(pool, network, data, params.alpha)
        result = minimize(
            objective.loss_and_gradient,
            objective.get_weights(),
            method="L-BFGS-B",
            jac=True,
            callback=end_iteration,
            options={"maxiter": params.max_iter, "maxfun": params.max_fun, "gtol": params.tol or 0},
        )
        if not np.isfinite(result.fun + np.square(result.jac).sum()):
            raise ValueError("X holds values so large that the gradient overflows. Scale it.")
    objective.set_weights(result.x)
    return LbfgsResult(
        network.read(network.weights),
        loss=float(result.fun),
        losses=losses,
        max_gradient=np.abs(result.jac).max(),
        has_converged=result.success or result.fun < target_loss,
        message=result.message,
    )


def warn_not_converged(result: LbfgsResult) -> None:
    """Warn the caller of `fit`, which must call this itself."""
    warnings.warn(
        f"lbfgs failed to converge after {len(result.losses)} iterations ({result.message}): the "
        f"loss is {result.loss:.4g}, and the largest entry of its gradient is "
        f"{result.max_gradient:.3g}. Raise max_iter or max_fun, or scale the columns.",
        ConvergenceWarning,
        stacklevel=4,
    )
