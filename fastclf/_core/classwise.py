"""Each class's sums over its rows, and each row's distance from each class's centre."""

import numpy as np

from .jit import Array, implements
from .parallel import Chunk, chunked
from .rows import Csr, Rows, fetch_row, read_row
from .simd import fma, full, lanes_in, load_part, magnitude, total


def _accumulate(X: Rows, row: int, weight: float, shift: Array, sums: Array) -> None:
    """Add weight (x - shift) and weight (x - shift)² to `sums[0]` and `sums[1]`.

    A CSR row adds only its stored values, and their weight to `sums[2]`.
    """


@implements(_accumulate, np.ndarray)
def _accumulate_dense(X: Array, row: int, weight: float, shift: Array, sums: Array) -> None:
    x, firsts, seconds = X[row], sums[0], sums[1]
    for column in range(len(x)):
        offset = x[column] - shift[column]
        firsts[column] += weight * offset
        seconds[column] += weight * offset * offset


@implements(_accumulate, Csr)
def _accumulate_sparse(X: Csr, row: int, weight: float, shift: Array, sums: Array) -> None:
    for position in range(X.indptr[row], X.indptr[row + 1]):
        column = X.indices[position]
        offset = X.data[position] - shift[column]
        sums[0, column] += weight * offset
        sums[1, column] += weight * offset * offset
        sums[2, column] += weight


@chunked
def add_class_sums(
    chunk: Chunk,
    X: Rows,
    rows: Array,
    codes: Array,
    weights: Array,
    shifts: Array,
    totals: Array,
    sums: Array,
) -> None:
    """Add a chunk of `rows` to `totals` (chunks, classes) and `sums` (those, 2 or 3, d)."""
    for at in range(chunk.start, chunk.stop):
        row = rows[at]
        fetch_row(X, rows[min(at + 1, chunk.stop - 1)])
        totals[chunk.number, codes[row]] += weights[row]
        _accumulate(X, row, weights[row], shifts[codes[row]], sums[chunk.number, codes[row]])


@chunked
def measure_distances(
    chunk: Chunk, X: Rows, centres: Array, scales: Array, power: int, lines: Array, out: Array
) -> None:
    """Write Σ scale |x - centre|^power to `out` (rows, classes), for a power of 1 or 2.

    `lines` (workers + 1, columns) is scratch, and its last line is zero.
    """
    line, n_columns, lanes = lines[chunk.worker], X.shape[1], lanes_in(2, lines)
    for row in range(chunk.start, chunk.stop):
        read_row(X, row, lines[-1], line)
        for own in range(len(centres)):
            sums = full(lanes, 0, lines)
            for column in range(0, n_columns, lanes):
                at, count = (own, column), n_columns - column
                gap = load_part(line, column, lanes, count) - load_part(centres, at, lanes, count)
                term = gap * gap if power == 2 else magnitude(gap)
                sums = fma(term, load_part(scales, at, lanes, count), sums)
            out[row, own] = total(sums)
