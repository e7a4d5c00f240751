"""A fitted network's forward pass, and the size of its rounding error.

Rows lie across the lanes, in panels as wide as the tile. So a narrow layer leaves no lanes empty,
and no sum runs across them. It reads the weights where the user's arrays hold them, a block at a
time. Sums have the precision of the scratch, which may be finer than that of the weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.cgutils import intp_t, unpack_tuple
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ..._core.jit import Array, implements, inline, inner, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr, Matrix, entry, row_span
from ..._core.simd import (
    fma,
    full,
    lanes_in,
    largest,
    load,
    load_part,
    maximum,
    prefetch,
    store,
    total,
)
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, tile
from ..._core.transposing import load_columns
from ..._core.widening import widened
from .few_rows import multiply_row
from .layers import activated

DEPTH = 128  # so many inputs of a panel stay in the first-level cache
MOST_STRIPS = 24  # of packed weights, which stay in the second
STRIP_LANES = 8  # a tile's units, padded to a vector
_ROWS_AHEAD = 6  # to prefetch
_LEAST_GAIN = float(np.finfo(np.float32).smallest_normal)  # stands for squares that underflow

# Addresses, since a tuple of arrays would need a build of the kernels for each depth.
FITTED_LAYER = np.dtype(
    [
        ("coef", np.uintp),  # C-contiguous (inputs, outputs)
        ("intercept", np.uintp),  # in the precision of the sums
        ("n_inputs", np.intp),
        ("n_outputs", np.intp),
        ("activation", np.intp),
        ("column", np.intp),  # of its first output, among all units
    ]
)
FittedLayer = Any  # one record of that type


class ForwardArrays(NamedTuple):
    """A fitted network, and each worker's scratch."""

    layers: Array  # (layers,) of `FITTED_LAYER`
    like_coefs: Array  # any array of their dtype
    stays_sparse: bool  # whether the first layer reads CSR rows as they are
    # (workers, panels, lines, a tile's width). The lines are the units, up to `DEPTH` of the
    # inputs, and the square of the rounding's size.
    values: Array
    staging: Array  # (workers, a register's lanes, up to `DEPTH`): rows on their way to a panel
    strips: Array  # (workers, up to `MOST_STRIPS`, up to `DEPTH`, `STRIP_LANES`)


class Gains(NamedTuple):
    """How much the square of each input and unit adds to that of an output's rounding error."""

    of_inputs: Array  # for each term of a first unit's sum
    of_units: Array  # the hidden ones, layer after layer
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


# Between rows and panels.


def _copy_columns(X: Matrix, row: int, ahead: int, start: int, stop: int, out: Array) -> None:
    """Write `X[row, start:stop]` to the start of `out`, which is padded to whole registers."""


@implements(_copy_columns, np.ndarray)
def _copy_dense_columns(X: Array, row: int, ahead: int, start: int, stop: int, out: Array) -> None:
    lanes = lanes_in(1, out)
    for column in range(start, stop, lanes):
        prefetch(X, (ahead, column))
        store(out, column - start, load_part(X, (row, column), lanes, stop - column))


@implements(_copy_columns, Csr)
def _copy_sparse_columns(X: Csr, row: int, ahead: int, start: int, stop: int, out: Array) -> None:
    first, end = row_span(X, row)
    columns, values = X.indices[first:end], X.data[first:end]
    for column in range(stop - start):
        out[column] = 0
    for at in range(np.searchsorted(columns, start), np.searchsorted(columns, stop)):
        out[np.uintp(columns[at] - start)] = values[at]


@inner
def _fill_panels(
    X: Matrix, rows: Array, coef: Array, start: int, staging: Array, panels: Array
) -> None:
    """Fill the lines with the rows' columns from `start` on, or with those of `X @ coef` if any.

    Lanes past the last row get earlier rows again, or zeros.
    """
    side, width, count = lanes_in(1, panels), lanes_in(TILE_REGISTERS, panels), panels.shape[1]
    for first in range(0, len(panels) * width, side):
        for at in range(first, min(first + side, len(rows))):
            own, ahead = staging[at - first], rows[min(at + _ROWS_AHEAD, len(rows) - 1)]
            if len(coef):
                multiply_row(X, rows[at], coef[:, start : start + count], own)
            else:
                _copy_columns(X, rows[at], ahead, start, start + count, own)
        panel, lane = panels[first // width], first % width
        for line in range(0, count, side):
            columns = load_columns(staging, 0, line, side)
            for i in range(side):
                if line + i < count:
                    store(panel, (line + i, lane), columns[i])


@inner
def _write_rows(panel: Array, out: Array) -> None:
    """Write the transpose of a panel's first lines and lanes to `out`."""
    side, n_units = lanes_in(1, panel), out.shape[1]
    whole = n_units - n_units % side
    for first in range(0, len(out), side):
        for unit in range(0, whole, side):
            columns = load_columns(panel, unit, first, side)
            for i in range(side):
                if first + i < len(out):
                    store(out, (first + i, unit), columns[i])
    for unit in range(whole, n_units):
        for row in range(len(out)):
            out[row, unit] = panel[unit, row]


# The layers.


@inner
def _multiply(inputs: Array, coef: Array, strips: Array, scores: Array, adds: bool) -> None:
    """Write or add the product of up to `DEPTH` lines with their `coef` to the panels' `scores`."""
    width, depth = lanes_in(TILE_REGISTERS, scores), len(coef)
    for first in range(0, coef.shape[1], len(strips) * TILE_ROWS):
        count = min(len(strips) * TILE_ROWS, coef.shape[1] - first)
        n_strips = -(-count // TILE_ROWS)
        for line in range(depth):
            for strip in range(n_strips):
                unit = strip * TILE_ROWS
                weights = load_part(coef, (line, first + unit), STRIP_LANES, count - unit)
                store(strips, (strip, line, 0), weights)
        for panel in range(len(scores)):
            own, out = inputs[panel], scores[panel, first:]
            for strip in range(n_strips):
                sums = tile(strips[strip, :depth].T, 0, own, 0)
                for i in range(TILE_ROWS):
                    at = strip * TILE_ROWS + i, 0
                    if at[0] < count:
                        store(out, at, sums[i] + load(out, at, width) if adds else sums[i])


@inner
def _activate(scores: Array, intercept: Array, activation: int) -> None:
    """Turn the panels' scores, which lack the biases, into the units' values."""
    width = lanes_in(TILE_REGISTERS, scores)
    for panel in range(len(scores)):
        own = scores[panel]
        for unit in range(len(intercept)):
            sums = load(own, (unit, 0), width) + intercept[unit]
            store(own, (unit, 0), activated(activation, sums))


@inner
def _add_squares(values: Array, gains: Array, factor: float, squares: Array) -> None:
    """Add `factor` times the first lines' squares, weighted by `gains`, to the rows' `squares`."""
    width = lanes_in(TILE_REGISTERS, values)
    for panel in range(len(values)):
        lines, sums = values[panel], full(width, 0, values)
        for line in range(len(gains)):
            own = load(lines, (line, 0), width)
            sums = fma(own * gains[line], own, sums)
        store(squares, (panel, 0), fma(sums, factor, load(squares, (panel, 0), width)))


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
    net: ForwardArrays, X: Matrix, rows: Array, worker: int, gains: Array, values: Array
) -> None:
    """Write the first layer's scores to the panels of `values`, and add to the rows' squares."""
    coef, staging, squares = _coef(net, net.layers[0]), net.staging[worker], values[:, -1]
    if net.stays_sparse:
        for unit in range(0, coef.shape[1], DEPTH):
            scores = values[:, unit : min(unit + DEPTH, coef.shape[1])]
            _fill_panels(X, rows, coef, unit, staging, scores)
        for slot in range(len(rows) if len(gains) else 0):
            squares[divmod(slot, squares.shape[1])] += _stored_squares(X, rows[slot], gains)
        return
    for start in range(0, len(coef), DEPTH):
        weights = coef[start : start + DEPTH]
        inputs = values[:, -1 - len(weights) : -1]
        _fill_panels(X, rows, coef[:0], start, staging, inputs)
        _add_squares(inputs, gains[start : start + DEPTH], len(coef) + 1.0, squares)
        _multiply(inputs, weights, net.strips[worker], values[:, :], start > 0)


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
    rows, width = order[chunk.start : chunk.stop], lanes_in(TILE_REGISTERS, out)
    values, strips = net.values[chunk.worker, : -(-len(rows) // width)], net.strips[chunk.worker]
    for panel in range(len(values)):
        store(values[panel, -1], 0, full(width, gains.of_biases, out))
    floats = widened(X, rows[0], rows[-1] + 1, chunk.worker)
    _first_scores(net, floats, rows, chunk.worker, gains.of_inputs, values)
    for number in range(len(net.layers)):
        layer = net.layers[number]
        coef, scores = _coef(net, layer), values[:, layer.column :]
        for start in range(0, len(coef) if number else 0, DEPTH):
            inputs = values[:, layer.column - len(coef) + start :]
            _multiply(inputs, coef[start : start + DEPTH], strips, scores, start > 0)
        _activate(scores, _intercept(net, layer), layer.activation)
    _add_squares(values[:, :], gains.of_units, 1.0, values[:, -1])
    for panel in range(len(values)):
        first = chunk.start + panel * width
        own = slice(first, min(first + width, chunk.stop))
        _write_rows(values[panel, net.layers[-1].column :], out[own])
        sizes, squares = magnitudes[own], values[panel, -1]
        for lane in range(len(sizes)):
            sizes[lane] = np.sqrt(squares[lane])


# The gains of the rounding error.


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
        n_terms = len(coef) + 1 if number or not net.stays_sparse else 1
        of_biases += n_terms * _gain(_intercept(net, layer), later)
        for unit in range(len(later)):
            later[unit] *= len(later) + 1  # the terms of the next layer's sums
        later = own[: len(coef)]
    return of_biases
