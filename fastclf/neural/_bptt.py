"""Backpropagation through time for an Elman network, and its forward pass for prediction.

    hₜ = f([hₜ₋₁, pₜ₋₁, xₜ] W + b),    pₜ = softmax(hₜ V + c),

where pₜ₋₁ is an input only with feedback. Each step of the optimizer follows the gradient of

    (Σ_labels sᵢ (-log pᵢ[yᵢ]) + alpha / 2 (‖W‖² + ‖V‖²)) / (the labels of the batch),

whose first term may be truncated and clipped. See Elman, "Finding structure in time" (1990), and
Werbos, "Backpropagation through time: what it does and how to do it" (1990).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.simd import aligned_zeros
from ._epochs import EpochLoop, EpochResult
from ._kernels.losses import Targets
from ._kernels.recurrent import (
    CHUNK_SEQUENCES,
    Bptt,
    SequenceBatches,
    SequenceData,
    forward_sequences,
    train_sequences,
)
from ._network import Network
from ._optimizer import Optimizer, effective_batch_size, step_work

HIDDEN, OUTPUT = range(2)  # the layers


class BpttParams(NamedTuple):
    """Each field has the name of its estimator parameter."""

    batch_size: int
    hops: int | None
    clip_norm: float | None
    recurrent_mask: Array  # (hidden units, hidden units) of booleans


class SequenceTrainingSet(NamedTuple):
    """The `sequences` of the data to learn from, and the targets of all its labels."""

    data: SequenceData
    sequences: Array
    targets: Targets


def train_through_time(
    optimizer: Optimizer,
    training_set: SequenceTrainingSet,
    params: BpttParams,
    loop: EpochLoop,
    n_jobs: int | None,
) -> EpochResult:
    """Train the optimizer's network, for as many epochs as the `loop` runs."""
    (data, sequences, targets), network = training_set, optimizer.network
    batch_size = effective_batch_size(params.batch_size, len(sequences))
    mask, longest = _apply_mask(optimizer, params.recurrent_mask), int(data.lengths.max())
    net = network.arrays(int(np.sort(data.lengths)[-batch_size:].sum()), for_training=True)
    n_passes = _n_passes(data, params.hops)
    work = step_work(network, batch_size * np.mean(data.lengths * n_passes))
    pool = pool_for(n_jobs, work)
    pass_shape = pool.size * CHUNK_SEQUENCES, net.values.shape[1]
    bptt = Bptt(
        hops=longest if params.hops is None else min(int(params.hops), longest),
        clip_norm=math.inf if params.clip_norm is None else float(params.clip_norm),
        mask=mask,
        pass_deltas=aligned_zeros(pass_shape, network.dtype),
        labels=np.empty(batch_size, np.intp),
        losses=np.empty(len(net.values)),
    )

    lag_work = step_work(network, batch_size * n_passes.max()) / pool.size

    def run_epoch(order: Array) -> float:
        # Longest first, within each batch.
        order = order[np.lexsort([-data.lengths[order], np.arange(len(order)) // batch_size])]
        offsets = np.concatenate([[0], data.lengths[order].cumsum()])

        def train(span: slice) -> float:
            start, objective = (order[span], offsets[span.start :], optimizer.n_steps), 0.0
            arrays, rule = optimizer.arrays, optimizer.rule
            for least, stop in _lag_ranges(order[span], batch_size, data.lengths, lag_work):
                batches = SequenceBatches(*start, least, stop)
                objective += train_sequences(pool, net, arrays, rule, data, targets, bptt, batches)
            return float(objective)

        return optimizer.run_epoch(train, len(order), batch_size, work / pool.size)

    return loop.run(optimizer, sequences, run_epoch)


def predict_sequences(
    network: Network, data: SequenceData, n_jobs: int | None, layer: int = OUTPUT
) -> tuple[Array, Array]:
    """Return a layer's values for each label, and each sequence's last state."""
    n_labels = len(data.steps if data.has_step_labels else data.lengths)
    n_units = network.layers["n_outputs"][layer]
    shapes = (n_labels, n_units), (len(data.lengths), data.states.shape[1])
    require_memory(8 * sum(map(math.prod, shapes)), "The result", "Pass fewer sequences at once.")
    scores, states = (np.zeros(shape, network.dtype) for shape in shapes)
    states[: len(data.states)] = data.states
    pool = pool_for(n_jobs, data.lengths.sum() * network.work)
    net = network.arrays(pool.size * (CHUNK_SEQUENCES + 1), for_training=False)
    for order in _longest_first(data.lengths, network.work):
        for piece, own in _pieces(data._replace(states=states), order, network.work):
            forward_sequences(
                pool, len(own), CHUNK_SEQUENCES, net, piece, own, layer, scores, states
            )
    return scores, states


def _apply_mask(optimizer: Optimizer, recurrent_mask: Array) -> Array:
    """Zero the masked weights and their momentum. Return the mask, laid out like the weights."""
    network = optimizer.network
    mask = np.ones_like(network.weights)
    network.matrices(mask)[0][: len(recurrent_mask)] = recurrent_mask
    for flat in network.weights, optimizer.arrays.first_moment:
        flat *= mask[: len(flat)]
    return mask


def _n_passes(data: SequenceData, hops: int | None) -> Array:
    """Return how many times an ordinary step's work each sequence's steps take.

    Under truncation, each step's label has its own backward pass.
    """
    if hops is None or not data.has_step_labels or hops >= data.lengths.max():
        return np.ones(len(data.lengths))
    return np.where(data.lengths > hops, 1 + hops / 3, 1)


def _lag_ranges(
    order: Array, batch_size: int, lengths: Array, work_per_lag: float
) -> Iterator[tuple[int, int]]:
    """Yield the least lag and the stop of each call. Only a lone batch is long enough to cut."""
    longest = int(lengths[order].max())
    for span in slices(longest, work_per_lag, least=1 if len(order) <= batch_size else longest):
        yield longest - span.stop, longest - span.start


def _pieces(
    data: SequenceData, order: Array, work_per_step: float
) -> Iterator[tuple[SequenceData, Array]]:
    """Cut the sequences in `order`, longest first, in time. Yield each piece, and who is in it."""
    spans = list(slices(int(data.lengths[order[0]]), CHUNK_SEQUENCES * work_per_step))
    if len(spans) == 1:
        yield data, order
        return
    for span in spans:
        lengths = np.minimum(data.lengths, span.stop) - span.start
        piece = data._replace(starts=data.starts + span.start, lengths=lengths)
        yield piece, order[lengths[order] > 0]


def _longest_first(lengths: Array, work_per_step: float) -> Iterator[Array]:
    """Yield the sequences in slices that are short enough to answer Ctrl-C between."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        count = next(slices(len(order), lengths[order[0]] * work_per_step)).stop
        yield order[:count]
        order = order[count:]
