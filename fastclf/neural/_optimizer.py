"""SGD, momentum and Adam: their parameters and state, and the check for divergence."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base import constraints
from .._base.slicing import slices
from .._core.simd import aligned_zeros
from .._core.tile import round_up
from ._kernels.update import (
    ADAM,
    MOMENTUM,
    NESTEROV,
    SGD,
    WEIGHT_BLOCK,
    OptimizerArrays,
    UpdateRule,
)
from ._network import Network
from ._weights import Weights

_BLOCK_ROWS = 48  # of the weights: whole tiles, and whole cache lines of their transpose
_LEAST_BLOCK_ROWS, _LEAST_BLOCK_WEIGHTS = 12, 3000
_AUTO_BATCH_SIZE = 200
_PASSES = 3  # forward, backward, and for the gradient
_UPDATE_WORK = 20  # in forward passes of one row
# A fit may diverge and never overflow. It has if its loss is many times that of the first step,
# at any time or at the end, and its weights have grown too: an outlier does only the former.
_MAX_GROWTH, _MAX_FINAL_LOSS_GROWTH, _SUSPECT_WEIGHT_GROWTH = 1e6, 30, 10

CONSTRAINTS = {
    "solver": constraints.one_of("adam", "sgd"),
    "alpha": constraints.NON_NEGATIVE,
    "batch_size": constraints.integer(1) | constraints.one_of("auto"),
    "learning_rate_init": constraints.POSITIVE,
    "momentum": constraints.FRACTION,
}


class OptimizerParams(NamedTuple):
    """An estimator's choice of optimizer. Each field has the name of its parameter."""

    solver: str
    learning_rate_init: float
    alpha: float
    momentum: float
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    @classmethod
    def of(cls, estimator: Any, **overrides: Any) -> "OptimizerParams":
        """Collect those of the parameters that the estimator has."""
        own = vars(estimator)
        return cls(**{name: own[name] for name in cls._fields if name in own} | overrides)

    @property
    def kind(self) -> int:
        """The kernels' number for the update rule."""
        if self.solver == "adam":
            return ADAM
        return SGD if not self.momentum else NESTEROV if self.nesterovs_momentum else MOMENTUM


class OptimizerState(NamedTuple):
    """What an optimizer carries from one `partial_fit` to the next."""

    kind: int
    moments: tuple[Weights, ...] = ()
    n_steps: int = 0
    n_rows: int = 0
    first_loss: float = math.inf


def effective_batch_size(batch_size: Any, n_rows: int, auto: int = _AUTO_BATCH_SIZE) -> int:
    """Resolve the `batch_size` parameter for `n_rows`. A caller may lower what "auto" means."""
    size = min(auto, _AUTO_BATCH_SIZE) if batch_size == "auto" else int(batch_size)
    return max(1, min(size, n_rows))


def step_work(network: Network, n_rows: float) -> float:
    """Estimate the work of one step on a batch of `n_rows`."""
    return network.work * (_PASSES * n_rows + _UPDATE_WORK)


def optimizer_arrays(network: Network, n_moments: int) -> OptimizerArrays:
    """Allocate the gradient and moments, and cut the layers that learn into blocks."""
    blocks = []
    layers = network.layers[["n_inputs", "n_outputs", "n_backward"]].tolist()
    for number, (n_inputs, n_outputs, n_backward) in list(enumerate(layers))[network.n_frozen :]:
        # Without a transpose, a wide layer is cut finer, so that many threads share it evenly.
        enough = round_up(-(-_LEAST_BLOCK_WEIGHTS // n_outputs), _LEAST_BLOCK_ROWS)
        spans = slices(n_inputs + 1, most=_BLOCK_ROWS if n_backward else min(_BLOCK_ROWS, enough))
        blocks += [(number, span.start, span.stop, 0) for span in spans]
    sizes = [len(network.weights) * (index <= n_moments) for index in range(3)]
    arrays = (aligned_zeros(size, network.dtype) for size in sizes)
    return OptimizerArrays(np.array(blocks, WEIGHT_BLOCK), *arrays)


class Optimizer:
    """Updates the weights of `network`, and raises if they diverge.

    It resumes from `state`, if that comes from the same kind of optimizer.
    """

    def __init__(
        self, network: Network, params: OptimizerParams, state: OptimizerState | None
    ) -> None:
        self.network, self.params = network, params
        self.learning_rate_scale = 1.0  # times `learning_rate_init`, for a schedule to set
        if state is None or state.kind != params.kind:
            state = OptimizerState(params.kind)
        n_moments = {ADAM: 2, SGD: 0}.get(params.kind, 1)
        self.arrays = optimizer_arrays(network, n_moments)
        self._moments = [self.arrays.first_moment, self.arrays.second_moment][:n_moments]
        for weights, flat in zip(state.moments, self._moments, strict=False):
            network.write(weights, flat)
        self.n_steps, self.n_rows, self._first_loss = state.n_steps, state.n_rows, state.first_loss
        self._last_loss, self._first_weight_size = 0.0, self._weight_size()
        self._negligible = 2 * float(np.finfo(network.dtype).smallest_normal) ** 0.5

    @property
    def rule(self) -> UpdateRule:
        """The kernels' form of the parameters, at the current learning rate."""
        params, kind = self.params, self.params.kind
        return UpdateRule(
            kind,
            rate=float(self.learning_rate_scale * params.learning_rate_init),
            alpha=float(params.alpha),
            beta_1=float(params.beta_1 if kind == ADAM else params.momentum),
            beta_2=float(params.beta_2),
            epsilon=float(params.epsilon),
            negligible=self._negligible,
        )

    def run_epoch(
        self,
        train: Callable[[slice], float],
        n_items: int,
        batch_size: int,
        work_per_batch: float,
        most: float = math.inf,
    ) -> float:
        """Call `train` on slices of whole batches, up to `most` items each. Return the mean loss.

        `train` returns the summed loss of its slice.
        """
        total = 0.0
        # The very first step runs alone, since divergence is measured against its loss.
        n_first = min(n_items, batch_size) if self._first_loss == math.inf else 0
        if n_first:
            total = self._record(train(slice(0, n_first)), n_first, batch_size)
        work = work_per_batch / batch_size
        for span in slices(n_items - n_first, work, most=most, multiple=batch_size):
            loss = train(slice(n_first + span.start, n_first + span.stop))
            total += self._record(loss, span.stop - span.start, batch_size)
        if not all(np.isfinite(flat).all() for flat in (self.network.weights, *self._moments)):
            raise self._divergence_error()
        self._last_loss = total / max(n_items, 1)
        return self._last_loss

    def final_state(self) -> OptimizerState:
        """Check that training hasn't ended by diverging, and return the state to resume from."""
        if self._has_diverged(self._last_loss, _MAX_FINAL_LOSS_GROWTH) or not (
            self._weight_size() < _MAX_GROWTH * self._first_weight_size
        ):
            raise self._divergence_error()
        moments = tuple(map(self.network.read, self._moments))
        return OptimizerState(
            self.params.kind, moments, self.n_steps, self.n_rows, self._first_loss
        )

    def _record(self, loss: float, n_items: int, batch_size: int) -> float:
        """Count the steps just taken, and check and return their summed `loss`."""
        self.n_steps += -(-n_items // batch_size)
        self.n_rows += n_items
        if self._first_loss == math.inf:
            self._first_loss = loss / n_items
        if self._has_diverged(loss / n_items, _MAX_GROWTH):
            raise self._divergence_error()
        return loss

    def _weight_size(self) -> float:
        return 1 + float(max(self.network.weights.max(), -self.network.weights.min()))

    def _has_diverged(self, loss: float, max_growth: float) -> bool:
        # Each comparison is false for NaN.
        if loss < max_growth * (1 + self._first_loss):
            return False
        weight_limit = _SUSPECT_WEIGHT_GROWTH * self._first_weight_size
        return not (loss < math.inf and self._weight_size() < weight_limit)

    def _divergence_error(self) -> ValueError:
        return ValueError(
            f"Training diverged or overflowed {self.network.dtype} within {self.n_steps:,} steps, "
            f"at the learning rate learning_rate_init={self.params.learning_rate_init:g}. "
            "Lower it, or scale the columns."
        )
