"""An epoch of parameter mixing, as rounds: copies of the model train, and are averaged.

The mean of k networks moves only as far as one of them, which has seen a kth of the rows. So its
shards take smaller batches, and then a higher learning rate, until it moves as far as in a local
fit (Goyal et al., "Accurate, large minibatch SGD", 2017). That rate scatters the copies, so they
are averaged several times an epoch, and it rises only while they score nearly as well as the mean.
"""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._base import mixing
from .._base.source import Block, RowSource
from .._core.jit import Array
from ..neural._optimizer import effective_batch_size
from ._graph import Layer

SEEDS = 2**31 - 1
# Batches shrink until a shard has so many steps in an epoch, but never to fewer rows than this.
_ENOUGH_STEPS, _LEAST_BATCH_ROWS = 100, 32
_LEAST_ROUND_STEPS = 2
# Copies drift apart in a round of more steps, so long shards get more rounds, up to this many.
_LONG_ROUND_STEPS, _MOST_SPLIT_ROUNDS = 32, 16
_SAMPLE_ROWS, _SAMPLE_VALUES, _SCORED_COPIES = 1000, 2**22, 2
# Shares of the sample's error: by which a copy should be worse than the mean, and by which the mean
# may be worse than before the round.
_COPY_EXCESS, _MOST_RISE = 0.1, 0.3
_ERROR_FLOOR = 0.01  # so that a perfect fit has such shares too
_COOLING_SHARE = 0.1  # of `max_iter`: the end of a fit, over which the rate falls back


class Blocks(Protocol):
    """Numbered blocks of rows, on which tasks can run."""

    @property
    def counts(self) -> Array:
        """The number of rows that have weight, in each block."""

    def layer(self, name: str) -> Layer:
        """Return an empty layer, to `add` tasks to."""

    def add(self, layer: Layer, at: int, function: Any, *first: Any) -> Any:
        """Add a task that calls `function` on the `first` values and then that Block."""


class SingleRound:
    """Averages once an epoch, which is enough for a perceptron or a lone shard."""

    n_rounds = 1

    def run_epoch(self, start: Any, blocks: Blocks, orders: list[Array], random: Any) -> Any:
        """Train a copy of `start` on each shard's blocks, in their `orders`. Return the mean."""
        copies = _train_copies(_partial_fit, start, blocks, orders, random)
        return mixing.mix_copies(start, copies, [blocks.counts[order] for order in orders])


class NetworkRounds:
    """Averages the k shards of a network about 2√k times an epoch, and chooses their steps."""

    def __init__(self, model: Any, source: RowSource, n_shards: int, random: Any) -> None:
        shard_rows = source.n_weighted / n_shards
        whole = effective_batch_size(model.batch_size, source.n_weighted)
        own = max(shard_rows / _ENOUGH_STEPS, whole / n_shards, _LEAST_BATCH_ROWS)
        own = min(own, whole, shard_rows)
        self._steps = _Steps(own, model.alpha / whole, model.learning_rate_init)
        n_steps = shard_rows / own
        wanted = max(2 * n_shards**0.5, min(n_steps / _LONG_ROUND_STEPS, _MOST_SPLIT_ROUNDS))
        self.n_rounds = min(math.ceil(wanted), max(1, int(n_steps / _LEAST_ROUND_STEPS)))
        # Adam divides by the gradient's noise, so smaller batches win back only the square root.
        self._full_factor = n_shards * (own / whole) ** (0.5 if model.solver == "adam" else 1)
        self._factor, self._epochs_left = 1.0, float(model.max_iter)
        self._cooling_epochs = _COOLING_SHARE * model.max_iter
        count = min(_SAMPLE_ROWS, 8 + _SAMPLE_VALUES * source.shape[0] // max(1, source.size))
        self._sample = source.sample(count, random)[0]

    def run_epoch(self, start: Any, blocks: Blocks, orders: list[Array], random: Any) -> Any:
        """Do what `SingleRound.run_epoch` does, in several rounds."""
        mixed, n_rounds, n_rows = start, min(self.n_rounds, *map(len, orders)), []
        for first in range(n_rounds):
            parts = [order[first::n_rounds] for order in orders]
            mixed = self._run_round(mixed, blocks, parts, random)
            n_rows.append(blocks.counts[np.concatenate(parts)].sum())
            self._epochs_left -= 1 / n_rounds
        losses = mixed.loss_curve_[-n_rounds:]
        mixed.loss_curve_[-n_rounds:] = [float(np.average(losses, weights=n_rows))]
        if mixed.solver == "sgd" and mixed.learning_rate == "invscaling":
            mixed._learning_rate_scale = (mixed.t_ + 1) ** -float(mixed.power_t)
        return mixed

    def _run_round(self, start: Any, blocks: Blocks, orders: list[Array], random: Any) -> Any:
        """Train and average once. A round that a raised rate has spoiled is run again."""
        most = self._full_factor * min(1, self._epochs_left / self._cooling_epochs)
        factor, before = max(1, min(self._factor, most)), self._error(start)
        while True:
            steps = self._steps._replace(rate=factor * self._steps.rate)
            try:
                copies = _train_copies(steps.partial_fit, start, blocks, orders, random)
            except ValueError:  # It has diverged. Any other fault comes again at the user's rate.
                if factor == 1:
                    raise
            else:
                mixed = mixing.mix_copies(start, copies, [blocks.counts[own] for own in orders])
                after = self._error(mixed)
                if factor == 1 or after <= (1 + _MOST_RISE) * before:
                    break
            factor = max(1, factor / 4)
        errors = [self._error(own) for own in copies[:_SCORED_COPIES]]
        excess = np.mean(errors) / min(before, after) - 1
        # The excess grows about as the rate does. The square root damps the sample's noise.
        self._factor = factor * float(np.clip(excess / _COPY_EXCESS, 0.25, 4)) ** -0.5
        return mixed

    def _error(self, model: Any) -> float:
        """Return the sample's Brier score, which no outlier can dominate."""
        X, codes, weights, *_ = self._sample
        errors = model.predict_proba(X)
        errors[np.arange(len(codes)), codes] -= 1
        return _ERROR_FLOOR + float(np.average(np.square(errors).sum(axis=1), weights=weights))


class _Steps(NamedTuple):
    """The steps that a network's shard takes, in place of those that its parameters ask for."""

    batch_rows: float
    alpha_by_row: float  # since a step's penalty is divided by its rows
    rate: float

    def partial_fit(self, model: Any, seed: int, block: Block) -> Any:
        """Train a copy of `model` on one block."""
        # Batches of equal size, since a last one of a few rows would add noise in every round.
        n_rows = int(np.count_nonzero(block.weights))
        size = math.ceil(n_rows / math.ceil(n_rows / self.batch_rows))
        own = {
            "batch_size": size,
            "alpha": self.alpha_by_row * size,
            "learning_rate_init": self.rate,
            "learning_rate": "adaptive",  # which, without a `tol`, stays where the epoch began
        }
        trained = _partial_fit(copy.copy(model).set_params(**own), seed, block)
        return trained.set_params(**{name: getattr(model, name) for name in own})


def _train_copies(
    train: Callable[[Any, int, Block], Any],
    start: Any,
    blocks: Blocks,
    orders: list[Array],
    random: Any,
) -> list[Any]:
    """Return a copy of `start` for each shard, after it has trained on the blocks of its order."""
    layer = blocks.layer("train")
    copies = [layer.share(mixing.with_curves(start, None))] * len(orders)
    for shard, order in enumerate(orders):
        for block in order:
            copies[shard] = blocks.add(layer, block, train, copies[shard], random.randint(SEEDS))
    return layer.compute(copies)


def _partial_fit(model: Any, seed: int, block: Block) -> Any:
    """Train a copy of `model` on one block, since other tasks may share the original."""
    model = copy.copy(model).set_params(random_state=seed)
    return model.partial_fit(block.X, block.codes, sample_weight=block.weights)
