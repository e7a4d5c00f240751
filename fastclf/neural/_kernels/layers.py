"""The forward and backward pass of one layer, each a matrix product on the tile.

    forward:   values = f(inputs @ W)
    backward:  the inputs' deltas = (deltas @ Wᵀ) * f'(inputs)

A unit's score is its weighted input, its value is the activated score, and its delta is the loss's
derivative by its score. W is a matrix (inputs + 1, outputs) whose last row is the bias, and every
layer's values end in a 1 to meet it, so that each direction is one product. Rows are padded to
whole registers. Padded weights and deltas are 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.np.arrayobj import reshape_unchecked

from ..._core.jit import Array, inline, inner
from ..._core.simd import Vector, lanes_in, load, maximum, store, where
from ..._core.tile import multiply
from ..._core.vmath import logistic, tanh

IDENTITY, LOGISTIC, TANH, RELU, STEP = range(5)
SPARSE = -1  # the `input_column` of a first layer that reads CSR rows where they lie

LAYER = np.dtype(
    [
        ("n_inputs", np.intp),
        ("n_outputs", np.intp),
        ("activation", np.intp),
        ("width", np.intp),  # its outputs, padded
        ("input_column", np.intp),  # of its first input, in `values`
        ("output_column", np.intp),  # of its first output, in `values` and `deltas`
        ("start", np.intp),  # where its matrix lies in `weights`
        ("stride", np.intp),
        ("n_backward", np.intp),  # how many of its first inputs the backward pass reaches
        ("transposed_start", np.intp),  # where those rows lie in `transposed`
        ("transposed_stride", np.intp),
    ]
)
Layer = Any  # one record of that type


class NetworkArrays(NamedTuple):
    """A network's weights, and room for the values and deltas of a batch."""

    layers: Array  # (layers,) of `LAYER`
    weights: Array  # flat: each layer's matrix in turn
    transposed: Array  # flat: a copy of the weights for the backward pass
    values: Array  # (rows of a batch, all layers side by side)
    deltas: Array  # laid out like `values`
    n_frozen: int  # the first layers, which don't learn


@inline
def matrix(flat: Array, layer: Layer) -> Array:
    """View a layer's part of the weights, or of an array laid out like them."""
    strides = layer.stride * flat.itemsize, flat.itemsize
    return reshape_unchecked(flat[layer.start :], (layer.n_inputs + 1, layer.width), strides)


@inline
def transposed_matrix(net: NetworkArrays, layer: Layer) -> Array:
    """View the transpose of the weight rows that a layer's backward pass uses."""
    flat, lanes = net.transposed[layer.transposed_start :], lanes_in(1, net.weights)
    shape = layer.n_outputs, -(-layer.n_backward // lanes) * lanes
    return reshape_unchecked(flat, shape, (layer.transposed_stride * flat.itemsize, flat.itemsize))


@inline
def inputs(rows: Array, layer: Layer) -> Array:
    """View a layer's inputs and their closing 1, in some rows of the values."""
    return rows[:, layer.input_column : layer.input_column + layer.n_inputs + 1]


@inline
def outputs(rows: Array, layer: Layer) -> Array:
    """View a layer's padded outputs, in some rows of the values or deltas."""
    return rows[:, layer.output_column : layer.output_column + layer.width]


@inline
def activated(activation: int, scores: Vector) -> Vector:
    """Apply an activation function to a vector of scores."""
    if activation == RELU:
        return maximum(0.0, scores)
    if activation == TANH:
        return tanh(scores)
    if activation == LOGISTIC:
        return logistic(scores)
    if activation == STEP:
        return where(scores > 0.0, 1.0, 0.0 * scores)
    return scores


@inline
def times_derivative(activation: int, values: Vector, deltas: Vector) -> Vector:
    """Multiply `deltas` by the activation's derivative, which it finds from the `values`."""
    if activation == RELU:
        return where(values > 0.0, deltas, 0.0)
    if activation == TANH:
        return deltas * (1.0 - values * values)
    if activation == LOGISTIC:
        return deltas * values * (1.0 - values)
    return deltas


@inner
def activate(values: Array, layer: Layer) -> None:
    """Turn a layer's scores into its values, in place, and write the closing 1."""
    lanes, activation = lanes_in(1, values), layer.activation
    first = layer.output_column
    end, one = first + layer.width, first + layer.n_outputs
    for row in range(len(values)):
        for column in range(first, end, lanes):
            store(values, (row, column), activated(activation, load(values, (row, column), lanes)))
        values[row, one] = 1


@inner
def apply_derivatives(values: Array, deltas: Array, layer: Layer) -> None:
    """Turn the loss's derivatives by a layer's values into its deltas, in place."""
    lanes, activation = lanes_in(1, values), layer.activation
    first, end = layer.output_column, layer.output_column + layer.width
    for row in range(len(values)):
        for column in range(first, end, lanes):
            at = row, column
            delta = times_derivative(activation, load(values, at, lanes), load(deltas, at, lanes))
            store(deltas, at, delta)


@inline
def forward(weights: Array, values: Array, layer: Layer) -> None:
    """Write a layer's values from its inputs, in each row of `values`."""
    multiply(inputs(values, layer), matrix(weights, layer), outputs(values, layer))
    activate(values, layer)


@inline
def backward(net: NetworkArrays, deltas: Array, layer: Layer) -> None:
    """Write the loss's derivatives by a layer's inputs, in each row of `deltas`."""
    own = deltas[:, layer.output_column : layer.output_column + layer.n_outputs]
    multiply(own, transposed_matrix(net, layer), deltas[:, layer.input_column :])
