"""An Elman network through time: training and prediction.

The hidden layer's inputs are the state (its own last values, then the last probabilities if they
are fed back) and the standardised step. A chunk of sequences, longest first, runs side by side,
aligned at the last step. A step's `lag` is its distance from that end. The active sequences are
thus always the first ones, and no padding is computed. In training, each step keeps its own rows
of the `net`.
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.simd import fma, full, lanes_in, load, load_part, store, store_part, total
from ..._core.tile import TILE_ROWS
from .layers import NetworkArrays, apply_derivatives, backward, forward
from .losses import Targets, loss_and_gradient, softmax
from .update import (
    OptimizerArrays,
    UpdateRule,
    block_gradient,
    penalty,
    rule_for_step,
    update_block,
)

CHUNK_SEQUENCES = TILE_ROWS


class SequenceData(NamedTuple):
    """The input: all sequences end to end, how to standardise them, and their first states."""

    steps: Array  # (steps of all sequences, features)
    starts: Array  # each sequence's first row of `steps`
    lengths: Array
    mean: Array
    inverse_scale: Array
    states: Array  # (sequences, state) before the first step, or no rows for zeros
    has_step_labels: bool  # whether a label's number is a row of `steps`, and not a sequence


class Bptt(NamedTuple):
    """The limits on backpropagation through time, and its scratch."""

    hops: int  # the steps after which a backward pass is truncated
    clip_norm: float
    mask: Array  # laid out like the weights: 0 where there is no connection, else 1
    pass_deltas: Array  # those of one backward pass alone, with a chunk's rows for each worker
    labels: Array  # (batch size,): a label's number for each sequence
    losses: Array  # for each row of the net


class SequenceBatches(NamedTuple):
    """Some consecutive minibatches of an epoch, each sorted longest first."""

    order: Array  # the sequences to learn from
    offsets: Array  # the running sum of their lengths, from before the first to after the last
    n_steps_before: int  # for Adam's bias correction
    # A long step takes several calls, each for the lags from under `stop_lag` down to `least_lag`.
    least_lag: int
    stop_lag: int


@inline
def _copy(source: Array, target: Array, count: int) -> None:
    lanes = lanes_in(1, target)
    for at in range(0, count, lanes):
        store_part(target, at, load_part(source, at, lanes, count - at), count - at)


@inline
def _add(source: Array, target: Array, count: int) -> None:
    """Add `count` values to `target`, which holds whole registers."""
    lanes = lanes_in(1, target)
    for at in range(0, count, lanes):
        store(target, at, load(target, at, lanes) + load_part(source, at, lanes, count - at))


@inline
def _clear(rows: Array, start: int, stop: int) -> None:
    """Zero the columns `start` to `stop`."""
    lanes = lanes_in(1, rows)
    for row in range(len(rows)):
        for at in range(start, stop, lanes):
            store_part(rows, (row, at), full(lanes, 0, rows), stop - at)


@inline
def _n_active(data: SequenceData, sequences: Array, lag: int) -> int:
    """Count the sequences that have a step at `lag`."""
    count = len(sequences)
    while count and data.lengths[sequences[count - 1]] <= lag:
        count -= 1
    return count


@inline
def _row_of(data: SequenceData, sequence: int, lag: int) -> int:
    return data.starts[sequence] + data.lengths[sequence] - 1 - lag


@inline
def _label_of(data: SequenceData, sequence: int, lag: int) -> int:
    return _row_of(data, sequence, lag) if data.has_step_labels else sequence


@inner
def _forward_step(
    net: NetworkArrays,
    data: SequenceData,
    sequences: Array,
    lag: int,
    values: Array,
    next_values: Array,
    spare: Array,
) -> None:
    """Run one step forward in the rows `values`, and write the new state to `next_values`."""
    hidden, output = net.layers[0], net.layers[1]
    n_hidden, n_state = hidden.n_outputs, hidden.n_backward
    for slot, sequence in enumerate(sequences):
        if data.lengths[sequence] == lag + 1 and len(data.states):
            _copy(data.states[sequence], values[slot], n_state)
        elif data.lengths[sequence] == lag + 1:
            _clear(values[slot : slot + 1], 0, n_state)
        step, inputs = data.steps[_row_of(data, sequence, lag)], values[slot, n_state:]
        for column in range(len(step)):
            inputs[column] = (step[column] - data.mean[column]) * data.inverse_scale[column]
    forward(net.weights, values, hidden)
    if lag == 0 or data.has_step_labels or n_state > n_hidden:
        forward(net.weights, values, output)
    for slot in range(len(sequences)):
        _copy(values[slot, hidden.output_column :], next_values[slot], n_hidden)
        if n_state > n_hidden:
            probabilities = spare[output.output_column :]
            softmax(values[slot, output.output_column :], output.n_outputs, 1.0, probabilities)
            _copy(probabilities, next_values[slot, n_hidden:], output.n_outputs)


@inline
def _through_softmax(probabilities: Array, derivatives: Array, deltas: Array) -> None:
    """Turn the loss's `derivatives` by fed-back probabilities into their scores' `deltas`."""
    mean = 0.0
    for unit in range(len(probabilities)):
        mean += probabilities[unit] * derivatives[unit]
    for unit in range(len(probabilities)):
        deltas[unit] = probabilities[unit] * (derivatives[unit] - mean)


@inner
def _backward_through_time(
    net: NetworkArrays,
    data: SequenceData,
    sequences: Array,
    labelled: slice,
    end: int,
    row: int,
    scratch: Array,
) -> None:
    """Propagate the deltas of the `labelled` lags back to the lag `end`, and add them to the net's.

    The first lag's rows of the net begin at `row`. `scratch` holds the deltas of this pass alone.
    """
    hidden, output = net.layers[0], net.layers[1]
    n_hidden, n_state, n_outputs = hidden.n_outputs, hidden.n_backward, output.n_outputs
    hidden_at, output_at = hidden.output_column, output.output_column
    next_values = net.values[row:]
    _clear(scratch, 0, n_state)
    for lag in range(labelled.start, end):
        count = _n_active(data, sequences, lag)
        values, deltas = net.values[row:][:count], net.deltas[row:][:count]
        scratch = scratch[:count]
        _clear(scratch, hidden_at, output_at + output.width)
        is_fed_back = n_state > n_hidden and lag > labelled.start
        for slot in range(count):
            current, summed = scratch[slot, output_at:], deltas[slot, output_at:]
            if is_fed_back:
                probabilities = next_values[slot, n_hidden:n_state]
                _through_softmax(probabilities, scratch[slot, n_hidden:], current)
                _add(current, summed, n_outputs)
            if lag < labelled.stop:
                _copy(summed, current, n_outputs)
        if is_fed_back or lag < labelled.stop:
            backward(net, scratch, output)
        for slot in range(count):
            _add(scratch[slot], scratch[slot, hidden_at:], n_hidden)
        apply_derivatives(values, scratch, hidden)
        for slot in range(count):
            _add(scratch[slot, hidden_at:], deltas[slot, hidden_at:], n_hidden)
        if lag + 1 < end:
            backward(net, scratch, hidden)
        next_values, row = values, row + count


@chunked
def _forward_and_backward(
    chunk: Chunk,
    net: NetworkArrays,
    data: SequenceData,
    targets: Targets,
    bptt: Bptt,
    batch: SequenceBatches,
    scale: float,
) -> None:
    """Write the values, losses and `scale` times the deltas of a chunk of one batch."""
    sequences, offsets, output = batch.order[chunk.start : chunk.stop], batch.offsets, net.layers[1]
    scratch = bptt.pass_deltas[chunk.worker * CHUNK_SEQUENCES :][:CHUNK_SEQUENCES]
    first = row = offsets[chunk.start] - offsets[0]
    for sequence in sequences:
        row += min(data.lengths[sequence], batch.stop_lag)
    longest, n_columns = data.lengths[sequences[0]], output.output_column + output.width
    if longest <= batch.stop_lag:
        _clear(net.deltas[first:row], net.layers[0].output_column, n_columns)
    for lag in range(min(longest, batch.stop_lag) - 1, batch.least_lag - 1, -1):
        active = sequences[: _n_active(data, sequences, lag)]
        row -= len(active)
        values, losses = net.values[row:][: len(active)], bptt.losses[row:][: len(active)]
        next_values = net.values[row - _n_active(data, sequences, lag - 1) :] if lag else scratch
        _forward_step(net, data, active, lag, values, next_values, scratch[0])
        labels = bptt.labels[chunk.start :][: len(active)]
        for slot, sequence in enumerate(active):
            labels[slot], losses[slot] = _label_of(data, sequence, lag), 0
        if lag and not data.has_step_labels:
            continue
        loss_and_gradient(targets, labels, scale, output, values, net.deltas[row:], losses)
        # If no label's backward pass is truncated, one pass from the last step serves them all.
        is_one_pass = data.has_step_labels and bptt.hops >= longest - 1
        if lag == 0 or not is_one_pass:
            labelled = slice(lag, longest if is_one_pass else lag + 1)
            end = min(longest, lag + 1 + bptt.hops)
            _backward_through_time(net, data, sequences, labelled, end, row, scratch)


@chunked
def _masked_gradient(
    chunk: Chunk, net: NetworkArrays, optimizer: OptimizerArrays, mask: Array, n_rows: int
) -> None:
    """Write these blocks' gradient times the `mask`, and record its `squares` in each block."""
    lanes = lanes_in(1, mask)
    for block in optimizer.blocks[chunk.start : chunk.stop]:
        block_gradient(net, optimizer, block, n_rows)
        layer, squares = net.layers[block.layer], full(lanes, 0, mask)
        start = layer.start + block.start * layer.stride
        for at in range(start, layer.start + block.stop * layer.stride, lanes):
            gradient = load(optimizer.gradient, at, lanes) * load(mask, at, lanes)
            store(optimizer.gradient, at, gradient)
            squares = fma(gradient, gradient, squares)
        block.squares = total(squares)


@chunked
def _clipped_update(
    chunk: Chunk, net: NetworkArrays, optimizer: OptimizerArrays, rule: UpdateRule, factor: float
) -> None:
    """Step these blocks along `factor` times the gradient."""
    for block in optimizer.blocks[chunk.start : chunk.stop]:
        update_block(net, optimizer, block, rule, factor)


@kernel
def train_sequences(
    pool: ThreadPool,
    net: NetworkArrays,
    optimizer: OptimizerArrays,
    rule: UpdateRule,
    data: SequenceData,
    targets: Targets,
    bptt: Bptt,
    batches: SequenceBatches,
) -> float:
    """Take a step for each minibatch, and return its mean objective, summed over the sequences.

    It updates the weights and the moments. `net` needs room for all steps of any one batch.
    """
    batch_size, n_blocks, objective = len(bptt.labels), len(optimizer.blocks), 0.0
    for start in range(0, len(batches.order), batch_size):
        sequences, offsets = batches.order[start : start + batch_size], batches.offsets[start:]
        n_steps = batches.n_steps_before + start // batch_size
        batch = SequenceBatches(sequences, offsets, n_steps, batches.least_lag, batches.stop_lag)
        n_sequences = len(sequences)
        n_rows = offsets[n_sequences] - offsets[0]
        n_labels = n_rows if data.has_step_labels else n_sequences
        _forward_and_backward(
            pool, n_sequences, CHUNK_SEQUENCES, net, data, targets, bptt, batch, 1 / n_labels
        )
        if batches.least_lag:
            break
        _masked_gradient(pool, n_blocks, 1, net, optimizer, bptt.mask, n_rows)
        squares = loss = 0.0
        for block in optimizer.blocks:
            squares += block.squares
        factor = bptt.clip_norm / np.sqrt(squares) if squares > bptt.clip_norm**2 else 1.0
        step = rule_for_step(rule, n_labels, n_steps + 1)
        _clipped_update(pool, n_blocks, 1, net, optimizer, step, factor)
        for row in range(n_rows):
            loss += bptt.losses[row]
        objective += (loss + penalty(optimizer, rule)) * n_sequences / n_labels
    return objective


@chunked
def forward_sequences(
    chunk: Chunk,
    net: NetworkArrays,
    data: SequenceData,
    order: Array,
    layer: int,
    scores: Array,
    states: Array,
) -> None:
    """Write a `layer`'s values to `scores` (labels, units), and each sequence's last state.

    `order` is longest first. Each worker has a chunk's rows of the net, and a spare one.
    """
    sequences, output = order[chunk.start : chunk.stop], net.layers[layer]
    mine = net.values[chunk.worker * (CHUNK_SEQUENCES + 1) :]
    for lag in range(data.lengths[sequences[0]] - 1, -1, -1):
        active = sequences[: _n_active(data, sequences, lag)]
        _forward_step(net, data, active, lag, mine[: len(active)], mine, mine[CHUNK_SEQUENCES])
        for slot in range(len(active) if lag == 0 or data.has_step_labels else 0):
            label = _label_of(data, active[slot], lag)
            _copy(mine[slot, output.output_column :], scores[label], output.n_outputs)
    for slot, sequence in enumerate(sequences):
        _copy(mine[slot], states[sequence], states.shape[1])
