"""From a batch's values and errors to the gradient, and from that to new weights.

The work is cut into blocks of a layer's weight rows. A block sums over the whole batch in order,
so no thread needs a gradient of its own, and the result doesn't depend on the threads.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.parallel import Chunk, chunked
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    load,
    magnitude,
    maximum,
    sqrt,
    store,
    total,
    where,
)
from ..._core.tile import multiply
from .layers import SPARSE, Net, back_matrix, inputs, matrix, outputs

# SUM moves no weight: it adds up the gradient in `first`, for a solver outside.
PLAIN, MOMENTUM, NESTEROV, ADAM, SUM = range(5)

BLOCK = np.dtype(
    [("layer", np.intp), ("start", np.intp), ("stop", np.intp), ("squares", np.float64)]
)
Block = Any  # one record of that type


class Rule(NamedTuple):
    kind: int
    rate: float
    alpha: float  # the penalty is alpha / 2 times the squared weights, without the biases
    beta_1: float  # or the momentum
    beta_2: float
    epsilon: float
    negligible: float  # smaller numbers become 0, since subnormal ones are slow on many CPUs


class Optimiser(NamedTuple):
    """Its arrays are laid out like the weights, or empty where the rule has no use for them."""

    blocks: Array
    gradient: Array
    first: Array  # Adam's mean gradient, or the momentum's sum of them
    second: Array


@inline
def for_step(rule: Rule, n_rows: int, number: int) -> Rule:
    """The rule for the mean loss of `n_rows`, at the step of that `number`, counted from 1."""
    rate = rule.rate
    if rule.kind == ADAM:
        rate *= (1 - rule.beta_2 ** float(number)) ** 0.5 / (1 - rule.beta_1 ** float(number))
    elif rule.kind == SUM:
        rate = float(n_rows)
    alpha = rule.alpha / n_rows
    return Rule(rule.kind, rate, alpha, rule.beta_1, rule.beta_2, rule.epsilon, rule.negligible)


@inline
def _flushed(x: Vector, rule: Rule) -> Vector:
    return where(magnitude(x) < rule.negligible, 0.0, x)


@inline
def moved(rule: Rule, optimiser: Optimiser, at: int, weight: Vector, gradient: Vector) -> Vector:
    """Return the `weight` that lies `at` after one step, and keep its moments."""
    lanes = lanes_of(weight)
    if rule.kind == ADAM:
        first, second = load(optimiser.first, at, lanes), load(optimiser.second, at, lanes)
        first = _flushed(fma(rule.beta_1, first, (1 - rule.beta_1) * gradient), rule)
        second = fma((1 - rule.beta_2) * gradient, gradient, rule.beta_2 * second)
        second = maximum(rule.negligible**2, second)
        store(optimiser.first, at, first)
        store(optimiser.second, at, second)
        direction = first / (sqrt(second) + rule.epsilon)
        return _flushed(fma(-rule.rate, direction, weight), rule)
    if rule.kind == SUM:
        store(optimiser.first, at, fma(rule.rate, gradient, load(optimiser.first, at, lanes)))
        return weight
    if rule.kind != PLAIN:
        # The velocity holds the rates of its time, so that a schedule doesn't rescale it.
        step = rule.rate * gradient
        velocity = _flushed(fma(rule.beta_1, load(optimiser.first, at, lanes), step), rule)
        store(optimiser.first, at, velocity)
        step = fma(rule.beta_1, velocity, step) if rule.kind == NESTEROV else velocity
        return _flushed(weight - step, rule)
    return _flushed(fma(-rule.rate, gradient, weight), rule)


@inline
def find_gradient(net: Net, optimiser: Optimiser, block: Block, n_rows: int) -> None:
    layer, rows = net.layers[block.layer], slice(block.start, block.stop)
    causes = inputs(net.values[:n_rows], layer).T[rows]
    multiply(causes, outputs(net.errors[:n_rows], layer), matrix(optimiser.gradient, layer)[rows])


@inner
def move_block(net: Net, optimiser: Optimiser, block: Block, rule: Rule, factor: float) -> None:
    """Step along `factor` times the gradient, which is left at 0. Record the old `squares`."""
    layer, lanes = net.layers[block.layer], lanes_in(1, net.weights)
    squares = zero = full(lanes, 0, net.weights)
    for row in range(block.start, block.stop):
        start, is_bias = layer.start + row * layer.stride, row == layer.n_inputs
        alpha, row_squares = 0.0 if is_bias else rule.alpha, zero
        for at in range(start, start + layer.width, lanes):
            weight = load(net.weights, at, lanes)
            gradient = fma(alpha, weight, factor * load(optimiser.gradient, at, lanes))
            store(net.weights, at, moved(rule, optimiser, at, weight, gradient))
            store(optimiser.gradient, at, zero)
            row_squares = fma(weight, weight, row_squares)
        squares += zero if is_bias else row_squares
    block.squares = total(squares)

    weights, back = matrix(net.weights, layer), back_matrix(net, layer)
    start, stop = block.start, min(block.stop, layer.n_back)
    for unit in range(layer.n_outputs if start < stop else 0):
        for row in range(np.uintp(start), np.uintp(stop)):
            back[unit, row] = weights[row, unit]


@chunked
def descend(chunk: Chunk, net: Net, optimiser: Optimiser, rule: Rule, n_rows: int) -> None:
    """Find the gradient of these blocks and step along it, while it is in the cache."""
    for block in optimiser.blocks[chunk.start : chunk.stop]:
        if net.layers[block.layer].source != SPARSE:
            find_gradient(net, optimiser, block, n_rows)
        move_block(net, optimiser, block, rule, 1.0)


@inline
def penalty(optimiser: Optimiser, rule: Rule) -> float:
    """The penalty on the weights as they were before the last step."""
    squares = 0.0
    for block in optimiser.blocks:
        squares += block.squares
    return rule.alpha / 2 * squares
