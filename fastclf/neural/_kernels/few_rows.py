"""One fitted layer for a few dense rows, in float64, without packing its weights."""

from ..._core.jit import Array, inline, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.simd import Vector, fma, full, lanes_in, lanes_of, load_part, prefetch, store_part
from ..._core.tile import TILE_REGISTERS, TILE_ROWS
from .predict import STRIP_UNITS, activate, multiply_row

PIECE_INPUTS = 256  # whose weights stay in the second-level cache while the rows pass
_LEAST_TILE_ROWS = 3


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
) -> None:
    """Write the layer's values to the first of `pieces` (pieces of the inputs, rows, units)."""
    _multiply_pieces(pool, len(pieces) * -(-len(intercept) // STRIP_UNITS), 1, X, coef, pieces)
    values = pieces[0]
    for piece in pieces[1:]:
        for row in range(len(values)):
            for unit in range(len(intercept)):
                values[row, unit] += piece[row, unit]
    activate(values, intercept, activation, values)
