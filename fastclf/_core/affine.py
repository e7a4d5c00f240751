"""Linear scores of all rows, `X @ weights + biases`, at the speed of reading `X`."""

import numpy as np

from .cpu import N_REGISTERS
from .jit import Array, implements, inline
from .parallel import Chunk, chunked
from .rows import Csr, Matrix, dot_one, dot_row
from .simd import Vector, fma, full, lanes_in, load_part, prefetch, store_part, total
from .tile import TILE_ROWS, offset_tile
from .widening import widened

# Dense rows meet the units in blocks, whose sums lie along the columns and fill the registers.
_ROWS, _UNITS = 4 if N_REGISTERS >= 32 else 2, 5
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
    X: Array, rows: tuple[int, ...], weights: Array, unit: int, fetching: tuple[int, ...]
) -> tuple[UnitSums, ...]:
    """Multiply four rows by five units. The last unit stands in for those past the end.

    Meanwhile prefetch. `fetching` has how many values beyond the first row that starts, how many
    streams it takes, how far apart those are, and how far each goes for a vector that is read.
    """
    (ahead, n_streams, gap, stride), last = fetching, len(weights) - 1
    n_columns, lanes = X.shape[1], lanes_in(1, weights)
    own = X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
    units = weights[unit], weights[min(unit + 1, last)], weights[min(unit + 2, last)]
    unit_rows = (*units, weights[min(unit + 3, last)], weights[min(unit + 4, last)])
    zero, whole = full(lanes, 0, weights), n_columns - n_columns % lanes
    zeros = zero, zero, zero, zero, zero
    sums = _add_columns(own, unit_rows, whole, n_columns - whole, (zeros, zeros, zeros, zeros))
    for column in range(0, whole, lanes):
        for i in range(n_streams):
            prefetch(own[0], ahead + i * gap)
        sums, ahead = _add_columns(own, unit_rows, column, lanes, sums), ahead + stride
    return sums


@inline
def _score_lone_unit(X: Array, weights: Array, bias: float, scores: Array) -> None:
    """Read the rows in four streams, which keeps more reads under way than one."""
    quarter, last = -(-len(X) // 4), len(X) - 1
    for row in range(quarter):
        second, third = min(row + quarter, last), min(row + 2 * quarter, last)
        rows = row, second, third, min(row + 3 * quarter, last)
        sums = _block_sums(X, rows, weights, 0, (0, 0, 0, 0))
        for i in range(4):
            scores[rows[i], 0] = total(sums[i][0]) + bias


@inline
def _score_units(X: Array, weights: Array, biases: Array, scores: Array) -> None:
    """The passes over a block of rows share the prefetching of later ones, in memory's order."""
    n_passes, n_values, last = -(-len(weights) // _UNITS), _ROWS * X.shape[1], len(X) - 1
    gap = -(-lanes_in(1, weights) // n_passes)
    for row in range(0, len(X), _ROWS):
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for number in range(n_passes):
            unit, ahead = (
                number * _UNITS,
                max(n_values, _VALUES_AHEAD) + number * n_values // n_passes,
            )
            sums = _block_sums(X, rows, weights, unit, (ahead, _ROWS, gap, _ROWS * gap))
            # The compiler drops the sums that these loops leave unused.
            for i in range(_ROWS):
                for j in range(_UNITS):
                    if row + i <= last and unit + j < len(biases):
                        scores[row + i, unit + j] = total(sums[i][j]) + biases[unit + j]


@implements(_score_rows, np.ndarray)
def _score_dense(X: Array, chunk: Chunk, weights: Array, biases: Array, scores: Array) -> None:
    own = slice(chunk.start, chunk.stop)
    if len(weights) == 1:
        _score_lone_unit(X[own], weights, biases[0], scores[own])
    else:
        _score_units(X[own], weights, biases, scores[own])


@implements(_score_rows, Csr)
def _score_sparse(X: Csr, chunk: Chunk, weights: Array, biases: Array, scores: Array) -> None:
    if len(biases) == 1:
        vector = weights.reshape(len(weights))
        for row in range(chunk.start, chunk.stop):
            scores[row, 0] = dot_one(X, row, vector) + biases[0]
        return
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
