"""Training a feed-forward network on minibatches.

In each step, threads first share the batch's rows, for the forward and backward pass. Then they
share the weights, for the gradient and the update.
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.rows import Csr, Matrix, add_row, copy_row, dot_row
from ..._core.simd import lanes_in, load, store
from ..._core.tile import TILE_ROWS
from .layers import (
    SPARSE,
    Layer,
    NetworkArrays,
    activate,
    apply_derivatives,
    backward,
    forward,
    matrix,
    outputs,
)
from .losses import Targets, copy_and_corrupt, loss_and_gradient
from .update import OptimizerArrays, UpdateRule, penalty, rule_for_step, update_weights

CHUNK_ROWS = 18 * TILE_ROWS
_ROWS_AHEAD = 3  # to prefetch


class Batches(NamedTuple):
    """Some consecutive minibatches of an epoch. All but the last have `len(losses)` rows."""

    X: Matrix
    order: Array  # the rows of `X` to learn from
    n_steps_before: int  # for Adam's bias correction
    n_rows_before: int  # numbers each row's noise
    losses: Array  # (batch size,) of scratch
    # A long step takes several calls. Its parts are its rows, and then the blocks of the weights.
    first_part: int = 0
    stop_part: int = 2**62


def _sparse_forward(X: Matrix, rows: Array, weights: Array, values: Array, layer: Layer) -> None:
    """Write the first layer's values, straight from CSR rows."""


def _sparse_gradient(X: Matrix, rows: Array, deltas: Array, sums: Array) -> None:
    """Add the gradient of some first units, straight from CSR rows. The bias comes last."""


@implements(_sparse_forward, np.ndarray)
def _never_forward(X: Array, rows: Array, weights: Array, values: Array, layer: Layer) -> None:
    pass


@implements(_sparse_gradient, np.ndarray)
def _never_gradient(X: Array, rows: Array, deltas: Array, sums: Array) -> None:
    pass


@implements(_sparse_forward, Csr)
def _forward_csr(X: Csr, rows: Array, weights: Array, values: Array, layer: Layer) -> None:
    coef, scores = matrix(weights, layer), outputs(values, layer)
    for slot, row in enumerate(rows):
        dot_row(X, row, coef, scores[slot], rows[min(slot + 1, len(rows) - 1)])
        for unit in range(layer.n_outputs):
            scores[slot, unit] += coef[-1, unit]
    activate(values, layer)


@implements(_sparse_gradient, Csr)
def _gradient_csr(X: Csr, rows: Array, deltas: Array, sums: Array) -> None:
    lanes, bias = lanes_in(1, sums), sums[-1]
    for slot, row in enumerate(rows):
        add_row(X, row, deltas[slot], sums)
        for unit in range(0, len(bias), lanes):
            store(bias, unit, load(bias, unit, lanes) + load(deltas, (slot, unit), lanes))


@chunked
def _forward_and_backward(
    chunk: Chunk, n_chunks: int, net: NetworkArrays, targets: Targets, batch: Batches
) -> None:
    """Write the values, deltas and losses of one of `n_chunks` even shares of a batch's parts."""
    n_tiles = -(-(batch.stop_part - batch.first_part) // TILE_ROWS)
    first = batch.first_part + n_tiles * chunk.start // n_chunks * TILE_ROWS
    stop = batch.first_part + n_tiles * chunk.stop // n_chunks * TILE_ROWS
    mine, last = slice(first, min(stop, batch.stop_part)), net.layers[-1]
    rows, values, deltas = batch.order[mine], net.values[mine], net.deltas[mine]
    for slot in range(len(rows) if net.layers[0].input_column != SPARSE else 0):
        copy_row(batch.X, rows[slot], values[slot], rows[min(slot + _ROWS_AHEAD, len(rows) - 1)])
    for number, layer in enumerate(net.layers):
        for slot in range(len(rows) if number == targets.reconstructed_layer else 0):
            inputs = values[slot, layer.input_column :]
            expected = deltas[slot, last.output_column :]
            draw = batch.n_rows_before + first + slot
            copy_and_corrupt(targets, inputs, expected, layer.n_inputs, draw)
        if layer.input_column == SPARSE:
            _sparse_forward(batch.X, rows, net.weights, values, layer)
        else:
            forward(net.weights, values, layer)
    scale = 1 / len(batch.order)
    loss_and_gradient(targets, rows, scale, last, values, deltas, batch.losses[mine])
    for number in range(len(net.layers) - 1, net.n_frozen, -1):
        backward(net, deltas, net.layers[number])
        apply_derivatives(values, deltas, net.layers[number - 1])


@chunked
def _first_layer_gradient(
    chunk: Chunk, net: NetworkArrays, gradient: Array, batch: Batches
) -> None:
    """Add the gradient of a chunk of the units that read CSR rows."""
    units, layer = slice(chunk.start, chunk.stop), net.layers[0]
    sums, deltas = matrix(gradient, layer)[:, units], outputs(net.deltas, layer)[:, units]
    _sparse_gradient(batch.X, batch.order, deltas, sums)


@inline
def _count_chunks(pool: ThreadPool, n_rows: int) -> int:
    """Give every thread as many chunks, each of one tile to `CHUNK_ROWS` rows."""
    n_rounds = -(-n_rows // (pool.size * CHUNK_ROWS))
    return min(n_rounds * pool.size, -(-n_rows // TILE_ROWS))


@kernel
def train_batches(
    pool: ThreadPool,
    net: NetworkArrays,
    optimizer: OptimizerArrays,
    rule: UpdateRule,
    targets: Targets,
    batches: Batches,
) -> float:
    """Take a step for each minibatch, and return the rows' summed losses and penalties.

    It updates the weights and the moments. `net` needs room for the values of one batch.
    """
    X, losses, batch_size, objective = batches.X, batches.losses, len(batches.losses), 0.0
    first, stop = batches.first_part, batches.stop_part
    for start in range(0, len(batches.order), batch_size):
        rows = batches.order[start : start + batch_size]
        n_steps = batches.n_steps_before + start // batch_size
        n_rows, n_rows_before = len(rows), batches.n_rows_before + start
        batch = Batches(X, rows, n_steps, n_rows_before, losses, first, min(stop, n_rows))
        n_chunks = _count_chunks(pool, max(batch.stop_part - first, 0))
        _forward_and_backward(pool, n_chunks, 1, n_chunks, net, targets, batch)
        if net.layers[0].input_column == SPARSE and not net.n_frozen and first <= n_rows < stop:
            n_units, lanes = net.layers[0].width, lanes_in(1, net.weights)
            share = -(-n_units // (pool.size * lanes)) * lanes
            _first_layer_gradient(pool, n_units, share, net, optimizer.gradient, batch)
        blocks = optimizer.blocks[max(first - n_rows, 0) : max(stop - n_rows, 0)]
        some = OptimizerArrays(
            blocks, optimizer.gradient, optimizer.first_moment, optimizer.second_moment
        )
        update_weights(
            pool, len(blocks), 1, net, some, rule_for_step(rule, n_rows, n_steps + 1), n_rows
        )
        if stop < n_rows + len(optimizer.blocks):
            break
        for slot in range(n_rows):
            objective += losses[slot]
        objective += penalty(optimizer, rule)
    return objective
