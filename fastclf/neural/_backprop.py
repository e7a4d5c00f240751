"""Minibatch backpropagation for feed-forward networks.

Each step follows the gradient, on a batch B of rows with weights sᵢ, of

    (Σ_{i ∈ B} sᵢ loss(f(xᵢ), yᵢ) + alpha / 2 Σ_layers ‖W‖²) / |B|,

where the biases carry no penalty. See Rumelhart, Hinton and Williams, "Learning representations
by back-propagating errors" (1986).
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.slicing import slices
from .._base.source import LocalSource
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from ._epochs import EpochLoop, EpochResult
from ._kernels.batches import CHUNK_ROWS, Batches, train_batches
from ._kernels.losses import Targets
from ._kernels.online import train_rows
from ._optimizer import Optimizer, step_work


class TrainingSet(NamedTuple):
    """The `rows` of a source to learn from, and the targets of all its rows."""

    source: LocalSource
    rows: Array
    targets: Targets

    def gather(self, order: Array, span: slice) -> tuple[Matrix, Array, Targets]:
        """Return a matrix for a kernel, where `order[span]` are in it, and the targets to match."""
        rows, targets = order[span], self.targets
        self.source.prefetch(order, span)
        if self.source.is_native:  # spares a small fit the new tuple in every epoch
            return self.source.gather(rows)[0], rows, targets
        X, rows, weights, codes, indicators = self.source.gather(
            rows, targets.weights, targets.codes, targets.indicators
        )
        return X, rows, targets._replace(weights=weights, codes=codes, indicators=indicators)


def train_minibatches(
    optimizer: Optimizer, data: TrainingSet, batch_size: int, loop: EpochLoop, n_jobs: int | None
) -> EpochResult:
    """Train the optimizer's network on `data`, for as many epochs as the `loop` runs."""
    network, losses = optimizer.network, np.empty(batch_size)
    net, work = network.arrays(batch_size, for_training=True), step_work(network, batch_size)
    # Threads have nothing to share in a batch of one row.
    pool = pool_for(n_jobs, work if batch_size > 1 else 0)
    kernel = functools.partial(train_batches, pool) if batch_size > 1 else train_rows

    def run_epoch(order: Array) -> float:
        def train(span: slice) -> float:
            X, rows, targets = data.gather(order, span)
            start, objective = (X, rows, optimizer.n_steps, optimizer.n_rows, losses), 0.0
            is_lone = 1 < len(rows) <= batch_size
            for part in _parts(pool, optimizer, len(rows)) if is_lone else [()]:
                batches = Batches(*start, *part)
                objective += kernel(net, optimizer.arrays, optimizer.rule, targets, batches)
            return float(objective)

        most = data.source.gather_rows
        return optimizer.run_epoch(train, len(order), batch_size, work / pool.size, most)

    shuffled = functools.partial(data.source.shuffled, random=loop.random, batch_size=batch_size)
    return loop.run(optimizer, data.rows, run_epoch, shuffled)


def _parts(pool: ThreadPool, optimizer: Optimizer, n_rows: int) -> Iterator[tuple[int, int]]:
    """Cut one step into calls that are short enough for Ctrl-C, as `Batches` numbers its parts."""
    work, n_blocks = step_work(optimizer.network, n_rows) / pool.size, len(optimizer.arrays.blocks)
    spans = list(slices(n_rows, work / n_rows, multiple=pool.size * CHUNK_ROWS))
    if len(spans) == 1:
        yield 0, n_rows + n_blocks
        return
    yield from ((span.start, span.stop) for span in spans)
    for span in slices(n_blocks, work / n_blocks, multiple=pool.size):
        yield n_rows + span.start, n_rows + span.stop
