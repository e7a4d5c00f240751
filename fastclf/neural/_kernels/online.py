"""Backpropagation row by row. One pass over a layer's weights sends errors back and moves them."""

from ..._core.jit import Array, inline, kernel
from ..._core.rows import copy_row
from ..._core.simd import Vector, fma, full, lanes_in, lanes_of, load, store, total
from .layers import Layer, Net, activate, apply_slopes, matrix
from .losses import Task, judge, mirror
from .update import Optimiser, Rule, for_step, moved

_ROWS_AHEAD = 2


@inline
def _score_strips(zero: Vector, inputs: Array, weights: Array, scores: Array, column: int) -> int:
    """From `column` on, do the strips of `zero`'s width that fit. Return the first column left."""
    width = lanes_of(zero)
    while column + width <= weights.shape[1]:
        sums = zero
        for row in range(len(weights)):
            sums = fma(inputs[row], load(weights, (row, column), width), sums)
        store(scores, column, sums)
        column += width
    return column


@inline
def _forward(net: Net, layer: Layer) -> None:
    inputs, scores = net.values[0, layer.source :], net.values[0, layer.column :]
    weights = matrix(net.weights, layer)
    done = _score_strips(full(lanes_in(4, scores), 0, scores), inputs, weights, scores, 0)
    _score_strips(full(lanes_in(1, scores), 0, scores), inputs, weights, scores, done)
    activate(net.values, layer)


@inline
def _learn(net: Net, optimiser: Optimiser, rule: Rule, layer: Layer) -> float:
    """Move one layer. Send its errors back through the old weights, and return their squares."""
    inputs, errors = net.values[0, layer.source :], net.errors[0, layer.column :]
    n_inputs, width, n_back, lanes = layer.n_inputs, layer.width, layer.n_back, lanes_in(1, errors)
    squares = zero = full(lanes, 0, errors)
    for row in range(n_inputs + 1):
        start, cause = layer.start + row * layer.stride, inputs[row]
        alpha, row_squares, blame = rule.alpha if row < n_inputs else 0.0, zero, zero
        for column in range(0, width, lanes):
            at = start + column
            weight, error = load(net.weights, at, lanes), load(errors, column, lanes)
            gradient = fma(cause, error, alpha * weight)
            store(net.weights, at, moved(rule, optimiser, at, weight, gradient))
            row_squares, blame = fma(weight, weight, row_squares), fma(weight, error, blame)
        squares += row_squares if row < n_inputs else zero
        if row < n_back:
            net.errors[0, layer.source + row] = total(blame)
    return total(squares)


@kernel
def train_rows(
    net: Net,
    optimiser: Optimiser,
    rule: Rule,
    task: Task,
    order: Array,
    n_steps: int,
    n_draws: int,
    losses: Array,
) -> float:
    """Like `train_batches`, for a `net` of one slot. It doesn't keep `transposed` up to date."""
    first, last, learner = net.layers[0], net.layers[-1], max(task.mirrored, 0)
    objective = 0.0
    for position, row in enumerate(order):
        ahead = order[min(position + _ROWS_AHEAD, len(order) - 1)]
        copy_row(task.X, row, net.values[0, first.source :], ahead)
        for number, layer in enumerate(net.layers):
            if number == task.mirrored:
                inputs, targets = net.values[0, layer.source :], net.errors[0, last.column :]
                mirror(task, inputs, targets, layer.n_inputs, n_draws + position)
            _forward(net, layer)
        judge(task, order[position : position + 1], 1.0, last, net.values, net.errors, losses)
        objective += losses[0]
        step = for_step(rule, 1, n_steps + position + 1)
        for number in range(len(net.layers) - 1, learner - 1, -1):
            objective += rule.alpha / 2 * _learn(net, optimiser, step, net.layers[number])
            if number > learner:
                apply_slopes(net.values, net.errors, net.layers[number - 1])
    return objective
