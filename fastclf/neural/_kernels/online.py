"""Online backpropagation: a step after every row.

One pass over a layer's weights both propagates the deltas and updates the weights. It goes in
strips of columns, several registers wide and then one.
"""

from ..._core.jit import Array, inline, kernel
from ..._core.rows import copy_row
from ..._core.simd import Vector, fma, full, lanes_in, lanes_of, load, store, total
from ..._core.tile import TILE_REGISTERS
from .batches import Batches
from .layers import Layer, NetworkArrays, activate, apply_derivatives, matrix
from .losses import Targets, copy_and_corrupt, loss_and_gradient
from .update import OptimizerArrays, UpdateRule, rule_for_step, updated

_ROWS_AHEAD = 2  # to prefetch


@inline
def _forward_strips(zero: Vector, inputs: Array, weights: Array, scores: Array, column: int) -> int:
    """Write the scores from `column` on, in strips of `zero`'s width. Return the column reached."""
    width = lanes_of(zero)
    while column + width <= weights.shape[1]:
        # Two sums, so that neither waits for the other. The last row is the bias.
        last = len(weights) - 1
        even, odd = load(weights, (last, column), width), zero
        for row in range(0, last - 1, 2):
            even = fma(inputs[row], load(weights, (row, column), width), even)
            odd = fma(inputs[row + 1], load(weights, (row + 1, column), width), odd)
        if last % 2:
            even = fma(inputs[last - 1], load(weights, (last - 1, column), width), even)
        store(scores, column, even + odd)
        column += width
    return column


@inline
def _forward(net: NetworkArrays, layer: Layer) -> None:
    """Write a layer's values, for the net's one row."""
    inputs, scores = net.values[0, layer.input_column :], net.values[0, layer.output_column :]
    weights = matrix(net.weights, layer)
    done = _forward_strips(full(lanes_in(4, scores), 0, scores), inputs, weights, scores, 0)
    _forward_strips(full(lanes_in(1, scores), 0, scores), inputs, weights, scores, done)
    activate(net.values, layer)


@inline
def _update_strips(
    zero: Vector,
    net: NetworkArrays,
    optimizer: OptimizerArrays,
    rule: UpdateRule,
    layer: Layer,
    column: int,
) -> tuple[int, float]:
    """Propagate and update from `column` on, in strips of `zero`'s width.

    Return the column reached, and the old weights' summed squares.
    """
    inputs, input_deltas = net.values[0, layer.input_column :], net.deltas[0, layer.input_column :]
    width, stride, n_backward, squares = lanes_of(zero), layer.stride, layer.n_backward, zero
    while column + width <= layer.width:
        deltas = load(net.deltas, (0, layer.output_column + column), width)
        at = layer.start + column
        for row in range(layer.n_inputs):
            weights = load(net.weights, at, width)
            gradient = fma(inputs[row], deltas, rule.alpha * weights)
            store(net.weights, at, updated(rule, optimizer, at, weights, gradient))
            squares, at = fma(weights, weights, squares), at + stride
            if row < n_backward:
                input_delta = total(weights * deltas)
                input_deltas[row] = input_deltas[row] + input_delta if column else input_delta
        store(net.weights, at, updated(rule, optimizer, at, load(net.weights, at, width), deltas))
        column += width
    return column, total(squares)


@inline
def _backward_and_update(
    net: NetworkArrays, optimizer: OptimizerArrays, rule: UpdateRule, layer: Layer
) -> float:
    """Propagate a layer's deltas through its weights, update those, and return their squares."""
    wide = full(lanes_in(TILE_REGISTERS, net.weights), 0, net.weights)
    narrow = full(lanes_in(1, net.weights), 0, net.weights)
    done, squares = _update_strips(wide, net, optimizer, rule, layer, 0)
    return squares + _update_strips(narrow, net, optimizer, rule, layer, done)[1]


@kernel
def train_rows(
    net: NetworkArrays,
    optimizer: OptimizerArrays,
    rule: UpdateRule,
    targets: Targets,
    batches: Batches,
) -> float:
    """Do as `train_batches` for batches of one row, but leave `net.transposed` out of date."""
    first, last, first_trained = net.layers[0], net.layers[-1], net.n_frozen
    X, order, losses, objective = batches.X, batches.order, batches.losses, 0.0
    for position, row in enumerate(order):
        ahead = order[min(position + _ROWS_AHEAD, len(order) - 1)]
        copy_row(X, row, net.values[0, first.input_column :], ahead)
        for number, layer in enumerate(net.layers):
            if number == targets.reconstructed_layer:
                inputs = net.values[0, layer.input_column :]
                expected = net.deltas[0, last.output_column :]
                draw = batches.n_rows_before + position
                copy_and_corrupt(targets, inputs, expected, layer.n_inputs, draw)
            _forward(net, layer)
        rows = order[position : position + 1]
        loss_and_gradient(targets, rows, 1.0, last, net.values, net.deltas, losses)
        objective += losses[0]
        step = rule_for_step(rule, 1, batches.n_steps_before + position + 1)
        for number in range(len(net.layers) - 1, first_trained - 1, -1):
            squares = _backward_and_update(net, optimizer, step, net.layers[number])
            objective += rule.alpha / 2 * squares
            if number > first_trained:
                apply_derivatives(net.values, net.deltas, net.layers[number - 1])
    return objective
