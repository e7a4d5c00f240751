"""Linear scores of all rows, `X @ weights + biases`, at the speed of reading `X`."""

import numpy as np

from .cpu import N_REGISTERS
from .jit import Array, implements, inline
from .parallel import Chunk, chunked
from .rows import Csr, Matrix, dot_row
from .simd import Vector, fma, full, lanes_in, load_part, prefetch, store_part, total
from .tile import TILE_ROWS, offset_tile
from .widening import widened

# Dense rows meet the units in blocks, whose sums lie along the columns and fill the registers.
_ROWS, _UNITS = 4 if N_REGISTERS >= 32 else 2, 5
_LONE_UNIT_ROWS = 4
_VALUES_AHEAD = 2048  # at least, since narrow rows are scored sooner than memory answers

UnitSums = tuple[Vector, ...]


def _score_rows(X: Matrix, chunk: Chunk, weights: Array, biases: Array, scores: Array) -> None:
    """Do `affine_scores` for dense or for CSR rows."""


@inline
def _fma_units(x: Vector, w: UnitSums, sums: UnitSums) -> UnitSums:
    s0, s1, s2, s3, s4 = sums
    return fma(x, w[0], s0), fma(x, w[1], s1), fma(x, w[2], s2), fma(x, w[3], s3), fma(x, w[4], s4)


@inline
def _add_columns(
    rows: tuple[Array, ...],
    units: tuple[Array, ...],
    at: int,
    count: int,
    sums: tuple[UnitSums, ...],
) -> tuple[UnitSums, ...]:
    lanes = lanes_in(1, units[0])
    w = (
        load_part(units[0], at, lanes, count),
        load_part(units[1], at, lanes, count),
        load_part(units[2], at, lanes, count),
        load_part(units[3], at, lanes, count),
        load_part(units[4], at, lanes, count),
    )
    return (
        _fma_units(load_part(rows[0], at, lanes, count), w, sums[0]),
        _fma_units(load_part(rows[1], at, lanes, count), w, sums[1]),
        _fma_units(load_part(rows[2], at, lanes, count), w, sums[2]),
        _fma_units(load_part(rows[3], at, lanes, count), w, sums[3]),
    )


@inline
def _block_sums(
    X: Array, row: int, n_rows: int, weights: Array, unit: int, ahead: int, stride: int
) -> tuple[UnitSums, ...]:
    """Multiply four rows by five units. The last of either stands in for those past the end.

    Meanwhile prefetch later rows in the order of memory: `stride` values for each vector that is
    read from the first `n_rows`. Earlier passes over these rows have fetched `ahead` values a row.
    """
    r, u, n_columns, lanes = len(X) - 1, len(weights) - 1, X.shape[1], lanes_in(1, weights)
    rows = X[row], X[min(row + 1, r)], X[min(row + 2, r)], X[min(row + 3, r)]
    units = weights[unit], weights[min(unit + 1, u)], weights[min(unit + 2, u)]
    unit_rows = (*units, weights[min(unit + 3, u)], weights[min(unit + 4, u)])
    zero, whole = full(lanes, 0, weights), n_columns - n_columns % lanes
    zeros = zero, zero, zero, zero, zero
    sums = _add_columns(rows, unit_rows, whole, n_columns - whole, (zeros, zeros, zeros, zeros))
    ahead = n_rows * ahead + max(n_rows * n_columns, _VALUES_AHEAD)
    for column in range(0, whole, lanes):
        for i in range(n_rows):
            prefetch(X, (row, ahead + i * stride))
        sums, ahead = _add_columns(rows, unit_rows, column, lanes, sums), ahead + n_rows * stride
    return sums


@inline
def _store_scores(
    sums: tuple[UnitSums, ...], n_rows: int, n_units: int, biases: Array, out: Array
) -> None:
    """The compiler drops the sums that a constant `n_rows` and `n_units` leave unused."""
    for i in range(n_rows):
        for j in range(n_units):
            if i < len(out) and j < len(biases):
                out[i, j] = total(sums[i][j]) + biases[j]


@implements(_score_rows, np.ndarray)
def _score_dense(X: Array, chunk: Chunk, weights: Array, biases: Array, scores: Array) -> None:
    n_passes, out = -(-len(weights) // _UNITS), scores[: chunk.stop]
    stride = -(-lanes_in(1, weights) // n_passes)
    if len(weights) == 1:
        for row in range(chunk.start, chunk.stop, _LONE_UNIT_ROWS):
            sums = _block_sums(X, row, _LONE_UNIT_ROWS, weights, 0, 0, stride)
            _store_scores(sums, _LONE_UNIT_ROWS, 1, biases, out[row:])
        return
    for row in range(chunk.start, chunk.stop, _ROWS):
        for number in range(n_passes):
            unit, ahead = number * _UNITS, number * X.shape[1] // n_passes
            sums = _block_sums(X, row, _ROWS, weights, unit, ahead, stride)
            _store_scores(sums, _ROWS, _UNITS, biases[unit:], out[row:, unit:])


@implements(_score_rows, Csr)
def _score_sparse(X: Csr, chunk: Chunk, weights: Array, biases: Array, scores: Array) -> None:
    for row in range(chunk.start, chunk.stop):
        dot_row(X, row, weights, scores[row], min(row + 2, chunk.stop - 1))
        for unit in range(len(biases)):
            scores[row, unit] += biases[unit]


@chunked
def affine_scores(chunk: Chunk, X: Matrix, weights: Array, biases: Array, scores: Array) -> None:
    """Write `X @ weights + biases` to `scores` (rows, units). `weights` is `oriented`."""
    _score_rows(widened(X, chunk.start, chunk.stop, chunk.worker), chunk, weights, biases, scores)


@chunked
def panel_scores(chunk: Chunk, X: Matrix, panels: Array, scores: Array) -> None:
    """Do `affine_scores` for dense rows and many units, which lie across the lanes of the tile.

    `panels` is (panels, columns + 1, tile width), with the biases in each one's last row.
    """
    rows, n_units = widened(X, chunk.start, chunk.stop, chunk.worker)[: chunk.stop], scores.shape[1]
    for number in range(len(panels)):
        unit = number * panels.shape[2]
        for row in range(chunk.start, chunk.stop, TILE_ROWS):
            sums = offset_tile(rows, row, panels[number])
            for i in range(TILE_ROWS):
                if row + i < chunk.stop:
                    store_part(scores, (row + i, unit), sums[i], n_units - unit)
