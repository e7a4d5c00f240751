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
def _forward(net: Net, layer: Layer) -> None:
    inputs, scores = net.values[0, layer.source :], net.values[0, layer.column :]
    weights = matrix(net.weights, layer)
    done = _score_strips(full(lanes_in(4, scores), 0, scores), inputs, weights, scores, 0)
    _score_strips(full(lanes_in(1, scores), 0, scores), inputs, weights, scores, done)
    activate(net.values, layer)


@inline
def _learn_strips(
    zero: Vector, net: Net, optimiser: Optimiser, rule: Rule, layer: Layer, column: int
) -> tuple[int, float]:
    """Like `_score_strips`. Also return the old weights' squares."""
    inputs, blames = net.values[0, layer.source :], net.errors[0, layer.source :]
    width, stride, n_back, squares = lanes_of(zero), layer.stride, layer.n_back, zero
    while column + width <= layer.width:
        errors, at = load(net.errors, (0, layer.column + column), width), layer.start + column
        for row in range(layer.n_inputs):
            weights = load(net.weights, at, width)
            gradient = fma(inputs[row], errors, rule.alpha * weights)
            store(net.weights, at, moved(rule, optimiser, at, weights, gradient))
            squares, at = fma(weights, weights, squares), at + stride
            if row < n_back:
                blame = total(weights * errors)
                blames[row] = blames[row] + blame if column else blame
        store(net.weights, at, moved(rule, optimiser, at, load(net.weights, at, width), errors))
        column += width
    return column, total(squares)


@inline
def _learn(net: Net, optimiser: Optimiser, rule: Rule, layer: Layer) -> float:
    """Move one layer. Send its errors back through the old weights, and return their squares."""
    wide, narrow = (
        full(lanes_in(4, net.weights), 0, net.weights),
        full(lanes_in(1, net.weights), 0, net.weights),
    )
    done, squares = _learn_strips(wide, net, optimiser, rule, layer, 0)
    return squares + _learn_strips(narrow, net, optimiser, rule, layer, done)[1]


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
