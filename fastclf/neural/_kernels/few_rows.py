"""One fitted layer for a few rows, in float64, without packing its weights."""

from ..._core.jit import Array, inline, inner, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.rows import Csr, Matrix, entry, row_span
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    load,
    load_part,
    prefetch,
    store,
    store_part,
)
from ..._core.tile import TILE_REGISTERS, TILE_ROWS
from .layers import activated

PIECE_INPUTS = 256  # whose weights stay in the second-level cache while the rows pass
STRIP_UNITS = 256
_LEAST_TILE_ROWS = 3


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


@inner
def _activate(scores: Array, intercept: Array, activation: int, out: Array) -> None:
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
        _activate(scores, intercept[units], activation, scores)


@inline
def _strip(zero: Vector, X: Array, coef: Array, unit: int, count: int, out: Array) -> None:
    """Write `X @ coef` for a tile's rows, and `count` units from `unit` on."""
    lanes, last = lanes_of(zero), len(X) - 1
    x0, x1, x2 = X[0], X[min(1, last)], X[min(2, last)]
    x3, x4, x5 = X[min(3, last)], X[min(4, last)], X[min(5, last)]
    s0 = s1 = s2 = s3 = s4 = s5 = zero
    for at in range(len(coef)):
        for lane in range(0, lanes, lanes_in(1, coef)):
            prefetch(coef, (at, unit + lanes + lane))
        w = full(lanes, load_part(coef, (at, unit), lanes, count), out)
        s0, s1, s2 = fma(x0[at], w, s0), fma(x1[at], w, s1), fma(x2[at], w, s2)
        s3, s4, s5 = fma(x3[at], w, s3), fma(x4[at], w, s4), fma(x5[at], w, s5)
    sums = s0, s1, s2, s3, s4, s5
    for row in range(TILE_ROWS):
        if row <= last:
            store_part(out, (row, unit), sums[row], count)


@chunked
def _multiply_pieces(chunk: Chunk, all_inputs: Array, all_weights: Array, pieces: Array) -> None:
    """Write the products of one piece of the inputs with one strip of the units."""
    piece, strip = divmod(chunk.number, -(-all_weights.shape[1] // STRIP_UNITS))
    inputs = slice(piece * PIECE_INPUTS, (piece + 1) * PIECE_INPUTS)
    units = slice(strip * STRIP_UNITS, (strip + 1) * STRIP_UNITS)
    X, coef, out = all_inputs[:, inputs], all_weights[inputs, units], pieces[piece, :, units]
    width, lanes = lanes_in(TILE_REGISTERS, out), lanes_in(1, out)
    whole = coef.shape[1] - coef.shape[1] % width
    for row in range(0, len(X), TILE_ROWS):
        if len(X) - row < _LEAST_TILE_ROWS:
            for last in range(row, len(X)):
                multiply_row(X, last, coef, out[last])
            return
        for unit in range(0, whole, width):
            _strip(full(width, 0, out), X[row:], coef, unit, width, out[row:])
        for unit in range(whole, coef.shape[1], lanes):
            _strip(full(lanes, 0, out), X[row:], coef, unit, coef.shape[1] - unit, out[row:])


@kernel
def dense_layer(
    pool: ThreadPool, X: Array, coef: Array, intercept: Array, activation: int, pieces: Array
) -> bool:
    """Write the layer's values to the first of `pieces` (pieces of the inputs, rows, units).

    Return whether the first unit's sums are finite, which they aren't unless `X` is.
    """
    _multiply_pieces(pool, len(pieces) * -(-len(intercept) // STRIP_UNITS), 1, X, coef, pieces)
    values = pieces[0]
    for piece in pieces[1:]:
        for row in range(len(values)):
            for unit in range(len(intercept)):
                values[row, unit] += piece[row, unit]
    is_finite = True
    for row in range(len(values)):
        is_finite &= values[row, 0] * 0 == 0
    _activate(values, intercept, activation, values)
    return is_finite
