"""A fitted network's forward pass, and the size of its rounding error.

It reads the weights where the user's arrays hold them, so a few rows pay for no copy of them all.
Sums have the precision of the scratch, which may be finer than that of the weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.cgutils import intp_t, unpack_tuple
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ..._core.jit import Array, implements, inline, inner, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr, Matrix, copy_row, entry, row_span
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    largest,
    load,
    load_part,
    maximum,
    store,
    store_part,
    total,
)
from ..._core.tile import TILE_REGISTERS, accumulate
from ..._core.widening import widened
from .layers import activated

PANEL_ROWS = 128  # of the weights, which stay in the first-level cache
INPUT_COLUMNS = 4 * PANEL_ROWS  # of a chunk's rows, which stay in the second
STRIP_UNITS = 256
_ROWS_AHEAD = 3  # to prefetch
_LEAST_GAIN = float(np.finfo(np.float32).smallest_normal)  # stands for squares that underflow

# Addresses, since a tuple of arrays would need a build of the kernels for each depth.
FITTED_LAYER = np.dtype(
    [
        ("coef", np.uintp),  # C-contiguous (inputs, outputs)
        ("intercept", np.uintp),  # in the precision of the sums
        ("n_inputs", np.intp),
        ("n_outputs", np.intp),
        ("activation", np.intp),
        ("column", np.intp),  # of its first output, in `values`
    ]
)
FittedLayer = Any  # one record of that type


class ForwardArrays(NamedTuple):
    """A fitted network, and each worker's scratch."""

    layers: Array  # (layers,) of `FITTED_LAYER`
    like_coefs: Array  # any array of their dtype
    inputs: Array  # (workers, rows of a chunk, some columns). With none, CSR rows stay sparse.
    values: Array  # (workers, rows of a chunk, all layers side by side and padded)
    panels: Array  # (workers, `PANEL_ROWS` of weights, a tile's width)


class Gains(NamedTuple):
    """How much the square of each input and unit adds to that of an output's rounding error."""

    of_inputs: Array  # for each term of a first unit's sum
    of_units: Array  # laid out like the hidden units in a row of the values
    of_biases: float


@intrinsic
def _array_at(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """Do `numba.carray`, which itself needs Numba's memory runtime."""
    kind = types.Array(dtype.dtype, len(shape), "C", readonly=True)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array, sizes = context.make_array(kind)(context, builder), unpack_tuple(builder, values[1])
        strides = [intp_t(dtype.dtype.bitwidth // 8)]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.inttoptr(values[0], array.data.type)
        return populate_array(array, data, sizes, strides, strides[-1], None)._getvalue()

    return kind(address, shape, dtype), emit


@inline
def _coef(net: ForwardArrays, layer: FittedLayer) -> Array:
    return _array_at(layer.coef, (layer.n_inputs, layer.n_outputs), net.like_coefs.dtype)


@inline
def _intercept(net: ForwardArrays, layer: FittedLayer) -> Array:
    return _array_at(layer.intercept, (layer.n_outputs,), net.values.dtype)


@inline
def _row_strips(zero: Vector, X: Matrix, row: int, coef: Array, scores: Array, unit: int) -> int:
    """From `unit` on, do the strips of `zero`'s width that fit. Return the first unit left."""
    while unit + lanes_of(zero) <= coef.shape[1]:
        sums = zero
        for position in range(*row_span(X, row)):
            column, value = entry(X, row, position)
            sums = fma(value, load(coef, (column, unit), lanes_of(zero)), sums)
        store(scores, unit, sums)
        unit += lanes_of(zero)
    return unit


@inner
def multiply_row(X: Matrix, row: int, coef: Array, scores: Array) -> None:
    """Write `X[row] @ coef` to the start of `scores`."""
    done = _row_strips(full(lanes_in(8, scores), 0, scores), X, row, coef, scores, 0)
    done = _row_strips(full(lanes_in(4, scores), 0, scores), X, row, coef, scores, done)
    lanes = lanes_in(2, scores)
    for unit in range(done, coef.shape[1], lanes):
        sums, count = full(lanes, 0, scores), coef.shape[1] - unit
        for position in range(*row_span(X, row)):
            column, value = entry(X, row, position)
            sums = fma(value, load_part(coef, (column, unit), lanes, count), sums)
        store_part(scores, unit, sums, count)


@inline
def _weighted_sum(values: Array, row: int, weights: Array, of_squares: bool) -> float:
    """Sum the first values of a row, or their squares, times `weights`."""
    lanes = lanes_in(1, values)
    whole, rest = len(weights) - len(weights) % lanes, len(weights) % lanes
    own = load_part(values, (row, whole), lanes, rest)
    sums = own * load_part(weights, whole, lanes, rest)
    sums = sums * own if of_squares else sums
    for at in range(0, whole, lanes):
        own, factors = load(values, (row, at), lanes), load(weights, at, lanes)
        sums = fma(own * factors, own, sums) if of_squares else fma(own, factors, sums)
    return total(sums)


@inner
def _multiply_by_panels(
    inputs: Array, coef: Array, panels: Array, scores: Array, adds: bool
) -> None:
    """Do `_multiply` on the tile, padding `coef` panel by panel."""
    lanes, width = lanes_in(1, scores), lanes_in(TILE_REGISTERS, scores)
    for start in range(0, len(coef), PANEL_ROWS):
        weights = coef[start : start + PANEL_ROWS]
        own = inputs[:, start : start + len(weights)]
        for unit in range(0, coef.shape[1], width):
            count = min(width, coef.shape[1] - unit)
            for row in range(len(weights)):
                store(panels, (row, 0), load_part(weights, (row, unit), width, count))
            panel = panels[: len(weights), : -(-count // lanes) * lanes]
            accumulate(own, panel, scores[:, unit:], adds or start > 0)


@inner
def _multiply(inputs: Array, coef: Array, panels: Array, scores: Array, adds: bool) -> None:
    """Write or add `inputs[:, : len(coef)] @ coef` to the start of `scores`."""
    if coef.shape[1] > 1:
        _multiply_by_panels(inputs[:, :], coef, panels, scores, adds)
        return
    weights = coef[:, 0]  # of a lone unit, which would fill one lane of a tile
    for row in range(len(inputs)):
        score = _weighted_sum(inputs, row, weights, False)
        scores[row, 0] = scores[row, 0] + score if adds else score


@inner
def activate(scores: Array, intercept: Array, activation: int, out: Array) -> None:
    """Add the biases to `scores`, and write the units' values to `out`."""
    lanes, n_units = lanes_in(1, scores), len(intercept)
    whole, rest = n_units - n_units % lanes, n_units % lanes
    for row in range(len(scores)):
        for unit in range(0, whole, lanes):
            sums = load(scores, (row, unit), lanes) + load(intercept, unit, lanes)
            store(out, (row, unit), activated(activation, sums))
    last_biases = load_part(intercept, whole, lanes, rest)
    for row in range(len(scores) if rest else 0):
        sums = load_part(scores, (row, whole), lanes, rest) + last_biases
        store_part(out, (row, whole), activated(activation, sums), rest)


@chunked
def sparse_layer(
    chunk: Chunk, X: Csr, coef: Array, intercept: Array, activation: int, out: Array
) -> None:
    """Write one layer's values to `out` (rows, units). An item is `STRIP_UNITS` of one row."""
    for item in range(chunk.start, chunk.stop):
        row, strip = divmod(item, -(-len(intercept) // STRIP_UNITS))
        units = slice(strip * STRIP_UNITS, (strip + 1) * STRIP_UNITS)
        scores = out[row : row + 1, units]
        multiply_row(X, row, coef[:, units], scores[0])
        activate(scores, intercept[units], activation, scores)


def _copy_columns(X: Matrix, rows: Array, start: int, stop: int, out: Array) -> None:
    """Write `X[rows, start:stop]` to the start of each row of `out`."""


@implements(_copy_columns, np.ndarray)
def _copy_dense_columns(X: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    columns = X[:, start:stop]
    for slot, row in enumerate(rows):
        copy_row(columns, row, out[slot], rows[min(slot + _ROWS_AHEAD, len(rows) - 1)])


@implements(_copy_columns, Csr)
def _copy_sparse_columns(X: Csr, rows: Array, start: int, stop: int, out: Array) -> None:
    for slot, row in enumerate(rows):
        first, end = row_span(X, row)
        own, columns, values = out[slot], X.indices[first:end], X.data[first:end]
        for column in range(stop - start):
            own[column] = 0
        for at in range(np.searchsorted(columns, start), np.searchsorted(columns, stop)):
            own[np.uintp(columns[at] - start)] = values[at]


@inner
def _add_squares(values: Array, gains: Array, factor: float, squares: Array) -> None:
    """Add `factor` times each row's squares, weighted by `gains`, to `squares` (rows,)."""
    for row in range(len(squares)):
        squares[row] += factor * _weighted_sum(values, row, gains, True)


@inline
def _stored_squares(X: Matrix, row: int, gains: Array) -> float:
    """Do `_add_squares` for one row as it lies, whose sums have a term for each stored value."""
    start, stop = row_span(X, row)
    squares = 0.0
    for position in range(start, stop):
        column, value = entry(X, row, position)
        squares += gains[column] * np.float64(value) * value
    return squares * (np.float64(stop - start) + 1)


@inline
def _first_scores(
    net: ForwardArrays, X: Matrix, rows: Array, worker: int, gains: Array, squares: Array
) -> None:
    """Write the first layer's scores to the worker's values, and add to the rows' `squares`."""
    coef, scores = _coef(net, net.layers[0]), net.values[worker, : len(rows), :]
    inputs = net.inputs[worker, : len(rows)]
    if not inputs.size:
        for slot, row in enumerate(rows):
            multiply_row(X, row, coef, scores[slot])
        for slot in range(len(squares)):
            squares[slot] += _stored_squares(X, rows[slot], gains)
        return
    for start in range(0, len(coef), INPUT_COLUMNS):
        weights = coef[start : start + INPUT_COLUMNS]
        _copy_columns(X, rows, start, start + len(weights), inputs)
        _add_squares(inputs, gains[start : start + INPUT_COLUMNS], len(coef) + 1.0, squares)
        _multiply(inputs, weights, net.panels[worker], scores, start > 0)


@chunked
def forward_rows(
    chunk: Chunk,
    net: ForwardArrays,
    X: Matrix,
    order: Array,
    out: Array,
    gains: Gains,
    magnitudes: Array,
) -> None:
    """Write the last layer's values for the rows in `order` to `out` (rows, outputs).

    Unless `magnitudes` is empty, it gets the size of a sum that is rounded as a row's outputs are.
    That isn't finite for a row with NaN or infinity. The rows of a `Widening` must be neighbours.
    """
    rows, squares = order[chunk.start : chunk.stop], magnitudes[chunk.start : chunk.stop]
    values, panels = net.values[chunk.worker, : len(rows)], net.panels[chunk.worker]
    for slot in range(len(squares)):
        squares[slot] = gains.of_biases
    floats = widened(X, rows[0], rows[-1] + 1, chunk.worker)
    _first_scores(net, floats, rows, chunk.worker, gains.of_inputs, squares)
    for number in range(1, len(net.layers)):
        earlier, layer = net.layers[number - 1], net.layers[number]
        inputs, scores = values[:, earlier.column :], values[:, layer.column :]
        activate(inputs, _intercept(net, earlier), earlier.activation, inputs)
        _multiply(inputs, _coef(net, layer), panels, scores, False)
    last, results = net.layers[-1], out[chunk.start : chunk.stop, :]
    activate(values[:, last.column :], _intercept(net, last), last.activation, results)
    _add_squares(values, gains.of_units, 1.0, squares)
    for slot in range(len(squares)):
        squares[slot] = np.sqrt(squares[slot])


@inline
def _gain(weights: Array, later: Array) -> float:
    """Return one input's gain, from its `weights` and the gains of their units.

    The output units have none: there the largest weight counts.
    """
    lanes = lanes_in(2, later)
    gain = full(lanes, 0, later)
    for at in range(0, len(weights), lanes):
        own = load_part(weights, at, lanes, len(weights) - at)
        if len(later):
            gain = fma(own * own, load_part(later, at, lanes, len(weights) - at), gain)
        else:
            gain = maximum(gain, own * own)
    return total(gain) if len(later) else largest(gain)


@kernel
def find_gains(net: ForwardArrays, of_inputs: Array, of_units: Array) -> float:
    """Write the arrays of `Gains`, and return its `of_biases`. All of `net` is float32.

    By Cauchy and Schwarz, a unit's n terms have (Σ |x w|)² ≤ n Σ x² w². Errors of different
    units are independent, so their squares add up. No activation but "step" enlarges them.
    """
    later, of_biases = of_units[:0], 0.0
    for number in range(len(net.layers) - 1, -1, -1):
        layer = net.layers[number]
        coef = _coef(net, layer)
        own = of_units[net.layers[number - 1].column :] if number else of_inputs
        for row in range(len(coef)):
            own[row] = _gain(coef[row], later) + _LEAST_GAIN
        n_terms = len(coef) + 1 if number or net.inputs.size else 1
        of_biases += n_terms * _gain(_intercept(net, layer), later)
        for unit in range(len(later)):
            later[unit] *= len(later) + 1  # the terms of the next layer's sums
        later = own[: len(coef)]
    return of_biases
