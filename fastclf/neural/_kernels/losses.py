"""The losses: for each row, the loss of the output layer and its gradient."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.random import approx_normal, bits, uniform
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    largest,
    load,
    load_part,
    maximum,
    positions,
    store,
    store_part,
    total,
    where,
)
from ..._core.vmath import exp_nonpositive
from .layers import Layer, times_derivative

# The two cross-entropies take the output layer's scores, and the squared error its values.
SOFTMAX, BINARY, SQUARED = range(3)
NO_LAYER = -1


class Targets(NamedTuple):
    """What a network should put out for each row, and the loss that measures the difference.

    The targets are `codes`, else `indicators`, else the input of `reconstructed_layer`, as in an
    autoencoder. That input is corrupted once it is copied.
    """

    loss: int
    weights: Array  # (rows,)
    codes: Array  # (rows,) or empty: the one output that should be 1
    indicators: Array  # (rows, outputs) of booleans, or empty
    tag_weights: Array = np.empty((0, 2))  # or (outputs, 2): by the indicator, on each one's loss
    reconstructed_layer: int = NO_LAYER
    noise: float = 0.0  # a standard deviation, or the share of values that are masked
    is_masking: bool = False
    key: int = 0  # of the noise's random numbers


@inner
def copy_and_corrupt(
    targets: Targets, inputs: Array, expected: Array, n_values: int, draw: int
) -> None:
    """Copy one row's `inputs` to `expected`, and corrupt them with the noise of number `draw`."""
    lanes = lanes_in(1, inputs)
    for column in range(0, n_values, lanes):
        store(expected, column, load_part(inputs, column, lanes, n_values - column))
    key = bits(targets.key, draw)
    if targets.noise and targets.is_masking:
        for column in range(n_values):
            inputs[column] *= uniform(key, column) >= targets.noise
    elif targets.noise:
        for column in range(n_values):
            inputs[column] += targets.noise * approx_normal(key, column)


@inline
def _unpadded_scores(scores: Array, column: int, n_outputs: int) -> Vector:
    """Load a vector of scores, with -inf in place of the padding."""
    lanes = lanes_in(1, scores)
    return where(positions(lanes) < n_outputs - column, load(scores, column, lanes), -np.inf)


@inline
def softmax(scores: Array, n_outputs: int, factor: float, out: Array) -> float:
    """Write `factor` times the softmax to `out`, and return the log of the summed exponentials."""
    lanes = lanes_in(1, scores)
    peaks, sums = full(lanes, -np.inf, scores), full(lanes, 0, scores)
    for column in range(0, n_outputs, lanes):
        peaks = maximum(peaks, _unpadded_scores(scores, column, n_outputs))
    peak = largest(peaks)
    for column in range(0, n_outputs, lanes):
        powers = exp_nonpositive(_unpadded_scores(scores, column, n_outputs) - peak)
        store(out, column, powers)
        sums += powers
    denominator = total(sums)
    for column in range(0, n_outputs, lanes):
        store(out, column, load(out, column, lanes) * (factor / denominator))
    return np.float64(peak) + math.log(denominator)


@inline
def _binary_log_loss(
    scores: Array, indicators: Array, weights: Array, factor: float, deltas: Array
) -> float:
    """Return one row's summed logistic losses, and write `factor` times their `deltas`."""
    loss = 0.0
    for unit in range(len(indicators)):
        sign = -1.0 if indicators[unit] else 1.0
        weight = weights[unit, int(indicators[unit])] if len(weights) else 1.0
        negative_margin = sign * scores[unit]
        tail = math.exp(-abs(negative_margin))
        deltas[unit] = sign * weight * factor * (tail if negative_margin < 0 else 1.0) / (1 + tail)
        loss += weight * (max(negative_margin, 0.0) + math.log1p(tail))
    return loss


@inline
def _weighted_squared_error(
    values: Array, indicators: Array, weights: Array, factor: float, deltas: Array
) -> float:
    """Do the same for half the squared errors of logistic outputs."""
    loss = 0.0
    for unit in range(len(indicators)):
        value, weight = values[unit], weights[unit, int(indicators[unit])]
        residual = value - indicators[unit]
        deltas[unit] = weight * factor * residual * value * (1 - value)
        loss += weight * residual * residual / 2
    return loss


@inline
def _squared_error(values: Array, layer: Layer, factor: float, deltas: Array) -> float:
    """Return half of one row's squared error, and write `factor` times its `deltas`.

    On entry, `deltas` holds the targets.
    """
    lanes = lanes_in(1, values)
    squares = full(lanes, 0, values)
    for column in range(0, layer.n_outputs, lanes):
        count = layer.n_outputs - column
        value = load_part(values, column, lanes, count)
        residual = value - load_part(deltas, column, lanes, count)
        delta = times_derivative(layer.activation, value, residual * factor)
        store_part(deltas, column, delta, count)
        squares = fma(residual, residual, squares)
    return total(squares) / 2


@inner
def loss_and_gradient(
    targets: Targets,
    rows: Array,
    scale: float,
    layer: Layer,
    values: Array,
    deltas: Array,
    losses: Array,
) -> None:
    """Write each row's weighted loss, and `scale` times its gradient by the output scores.

    `rows` index the targets. `values`, `deltas` and `losses` have a row for each of them, in order,
    and `layer` is the output layer.
    """
    n_outputs, column = layer.n_outputs, layer.output_column
    codes, by_tag = targets.codes, targets.tag_weights
    for slot, row in enumerate(rows):
        output, delta = values[slot, column:], deltas[slot, column:]
        factor = scale * targets.weights[row]
        if targets.loss == SOFTMAX:
            loss = softmax(output, n_outputs, factor, delta) - output[codes[row]]
            delta[codes[row]] -= factor
        elif targets.loss == BINARY:
            loss = _binary_log_loss(output, targets.indicators[row], by_tag, factor, delta)
        elif len(by_tag):
            loss = _weighted_squared_error(output, targets.indicators[row], by_tag, factor, delta)
        else:
            for unit in range(n_outputs if targets.reconstructed_layer == NO_LAYER else 0):
                delta[unit] = codes[row] == unit if len(codes) else targets.indicators[row, unit]
            loss = _squared_error(output, layer, factor, delta)
        losses[slot] = targets.weights[row] * loss
