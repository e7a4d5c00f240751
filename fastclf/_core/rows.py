"""Operations on one row of a matrix, so that an algorithm is written once for dense and CSR.

A weight matrix lies the way its rows read it fastest: (units, columns) beside dense rows, and
(columns, units) beside CSR rows. A unit's result never depends on the other units.
"""

from typing import Any, NamedTuple

import numpy as np

from .cpu import CACHE_LINE_BYTES
from .jit import Array, implements, inline
from .simd import (
    fma,
    full,
    lanes_in,
    load,
    load_part,
    prefetch,
    store,
    store_part,
    total,
)

_FETCHED = 128  # values, after which the CPU's own prefetcher has caught on


class Csr(NamedTuple):
    """A sparse matrix in canonical form. Unsigned indices spare Numba a test for negatives."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return len(self.data)

    @property
    def dtype(self) -> Any:
        return self.data.dtype


# Rows in memory: a C-contiguous 2-D array, or canonical CSR. That is a `csr_array` in Python, which
# `as_rows` views as a `Csr` for kernels.
Matrix = Any


def values_of(X: Matrix) -> Array:
    """View all stored values, as one flat array."""
    return X.data if isinstance(X, Csr) else X.reshape(-1)


def slice_rows(X: Matrix, rows: slice) -> Matrix:
    """View the rows from `rows.start` up to `rows.stop`."""
    if isinstance(X, Csr):
        indptr = X.indptr[rows.start : rows.stop + 1]
        return Csr(X.data, X.indices, indptr, (len(indptr) - 1, X.shape[1]))
    return X[rows]


def oriented(X: Matrix, weights: Array) -> Array:
    """View weights of shape (..., units, columns) the way they lie beside `X`, or back."""
    return weights.swapaxes(-1, -2) if isinstance(X, Csr) else weights


def row_span(X: Matrix, row: int) -> Any:
    """Return the range of positions at which `entry` finds the row's stored values."""


def entry(X: Matrix, row: int, position: int) -> Any:
    """Return the column and the value at one position of the row."""


def weight_at(X: Matrix, unit: int, column: int) -> Any:
    """Return the index of one weight."""


def read_row(X: Matrix, row: int, centre: Array, out: Array) -> None:
    """Write `X[row] - centre` to `out`. `centre` is float64, and so is the subtraction."""


def copy_row(X: Matrix, row: int, out: Array, ahead: int) -> None:
    """Write `X[row]` to the start of `out`, in its precision, and fetch the row `ahead`."""


def dot_row(X: Matrix, row: int, weights: Array, scores: Array, ahead: int) -> None:
    """Write the row's product with each unit's weights to `scores`.

    Meanwhile fetch the row `ahead`, a little at a time, so that memory and arithmetic overlap.
    """


def add_row(X: Matrix, row: int, steps: Array, weights: Array) -> None:
    """Add `steps[unit]` times the row to each unit's weights."""


def dot_one(X: Matrix, row: int, vector: Array) -> Any:
    """Return the row's product with the start of a float64 `vector`."""


def add_one(X: Matrix, row: int, step: float, vector: Array) -> None:
    """Add `step` times the row to the start of a float64 `vector`."""


def add_many(X: Matrix, rows: Array, steps: Array, vector: Array) -> None:
    """Call `add_one` for each of `rows` and its step."""


def prefetch_row(X: Matrix, row: int) -> None:
    """Start to bring the row's first values into the cache."""


# Dense rows.


@implements(row_span, np.ndarray)
def _dense_span(X: Array, row: int) -> tuple[int, int]:
    return 0, X.shape[1]


@implements(entry, np.ndarray)
def _dense_entry(X: Array, row: int, position: int) -> tuple[int, float]:
    return position, X[row, position]


@implements(weight_at, np.ndarray)
def _dense_weight(X: Array, unit: int, column: int) -> tuple[int, int]:
    return unit, column


@implements(read_row, np.ndarray)
def _read_dense(X: Array, row: int, centre: Array, out: Array) -> None:
    for column in range(X.shape[1]):
        out[column] = X[row, column] - centre[column]


@implements(copy_row, np.ndarray)
def _copy_dense(X: Array, row: int, out: Array, ahead: int) -> None:
    n_columns, lanes = X.shape[1], lanes_in(1, X)
    whole = n_columns - n_columns % lanes
    for column in range(0, whole, lanes):
        prefetch(X, (ahead, column))
        store(out, column, load(X, (row, column), lanes))
    prefetch(X, (ahead, n_columns - 1))
    rest = n_columns - whole
    store_part(out, whole, load_part(X, (row, whole), lanes, rest), rest)


@implements(dot_row, np.ndarray)
def _dot_dense(X: Array, row: int, weights: Array, scores: Array, ahead: int) -> None:
    n_units, n_columns = weights.shape
    lanes, line = lanes_in(2, weights), CACHE_LINE_BYTES // X.itemsize
    whole = n_columns - n_columns % lanes
    rest = n_columns - whole
    # Four units share each load of the row. The last unit stands in for those past the end.
    for u0 in range(0, n_units, 4):
        u1, u2, u3 = min(u0 + 1, n_units - 1), min(u0 + 2, n_units - 1), min(u0 + 3, n_units - 1)
        for column in range(whole, n_columns + line - 1, line):
            prefetch(X, (ahead, column))
        x = load_part(X, (row, whole), lanes, rest)
        s0 = x * load_part(weights, (u0, whole), lanes, rest)
        s1 = x * load_part(weights, (u1, whole), lanes, rest)
        s2 = x * load_part(weights, (u2, whole), lanes, rest)
        s3 = x * load_part(weights, (u3, whole), lanes, rest)
        for column in range(0, whole, lanes):
            for lane in range(0, lanes, line):
                prefetch(X, (ahead, column + lane))
            x = load(X, (row, column), lanes)
            s0 = fma(x, load(weights, (u0, column), lanes), s0)
            s1 = fma(x, load(weights, (u1, column), lanes), s1)
            s2 = fma(x, load(weights, (u2, column), lanes), s2)
            s3 = fma(x, load(weights, (u3, column), lanes), s3)
        scores[u0], scores[u1], scores[u2], scores[u3] = total(s0), total(s1), total(s2), total(s3)


@implements(add_row, np.ndarray)
def _add_dense(X: Array, row: int, steps: Array, weights: Array) -> None:
    n_units, n_columns = weights.shape
    lanes = lanes_in(1, weights)
    whole = n_columns - n_columns % lanes
    rest = n_columns - whole
    for unit in range(n_units):
        if steps[unit] == 0:
            continue
        step = full(lanes, steps[unit], weights)
        for column in range(0, whole, lanes):
            at = unit, column
            store(weights, at, fma(step, load(X, (row, column), lanes), load(weights, at, lanes)))
        at, x = (unit, whole), load_part(X, (row, whole), lanes, rest)
        store_part(weights, at, fma(step, x, load_part(weights, at, lanes, rest)), rest)


@implements(dot_one, np.ndarray)
def _dot_one_dense(X: Array, row: int, vector: Array) -> float:
    n_columns, lanes, few = X.shape[1], lanes_in(4, vector), lanes_in(1, vector)
    whole, sums, rest = n_columns - n_columns % lanes, full(lanes, 0, vector), full(few, 0, vector)
    for column in range(0, whole, lanes):
        sums = fma(load(X, (row, column), lanes), load(vector, column, lanes), sums)
    for column in range(whole, n_columns, few):
        count = n_columns - column
        x = load_part(X, (row, column), few, count)
        rest = fma(x, load_part(vector, column, few, count), rest)
    return total(rest) + total(sums) if whole else total(rest)


@implements(add_one, np.ndarray)
def _add_one_dense(X: Array, row: int, step: float, vector: Array) -> None:
    for column in range(X.shape[1]):
        vector[column] += step * X[row, column]


@implements(add_many, np.ndarray)
def _add_many_dense(X: Array, rows: Array, steps: Array, vector: Array) -> None:
    lanes = lanes_in(4, vector)
    for column in range(0, X.shape[1], lanes):
        count = X.shape[1] - column
        sums = load_part(vector, column, lanes, count)
        for i in range(len(rows)):
            x = full(lanes, load_part(X, (rows[i], column), lanes, count), vector)
            sums = fma(steps[i], x, sums)
        store_part(vector, column, sums, count)


@implements(prefetch_row, np.ndarray)
def _prefetch_dense(X: Array, row: int) -> None:
    for column in range(0, min(X.shape[1], _FETCHED), CACHE_LINE_BYTES // X.itemsize):
        prefetch(X, (row, column))


# CSR rows.


@implements(row_span, Csr)
def _sparse_span(X: Csr, row: int) -> tuple[int, int]:
    return X.indptr[row], X.indptr[row + 1]


@implements(entry, Csr)
def _sparse_entry(X: Csr, row: int, position: int) -> tuple[Any, float]:
    return X.indices[position], X.data[position]


@implements(weight_at, Csr)
def _sparse_weight(X: Csr, unit: int, column: int) -> tuple[int, int]:
    return column, unit


@implements(read_row, Csr)
def _read_sparse(X: Csr, row: int, centre: Array, out: Array) -> None:
    for column in range(X.shape[1]):
        out[column] = -centre[column]
    for position in range(X.indptr[row], X.indptr[row + 1]):
        column = X.indices[position]
        out[column] = X.data[position] - centre[column]


@implements(copy_row, Csr)
def _copy_sparse(X: Csr, row: int, out: Array, ahead: int) -> None:
    for column in range(X.shape[1]):
        out[column] = 0
    for position in range(X.indptr[row], X.indptr[row + 1]):
        out[X.indices[position]] = X.data[position]


@inline
def _dot_four_registers(X: Csr, row: int, weights: Array, scores: Array, u0: int) -> None:
    """Do `dot_row` for the units from `u0` on. A column's weights come faster if read together.

    The last registers overlap, since before AVX-512 a masked load from memory takes twice as long.
    """
    lanes = lanes_in(1, weights)
    last = weights.shape[1] - lanes
    u1, u2, u3 = min(u0 + lanes, last), min(u0 + 2 * lanes, last), min(u0 + 3 * lanes, last)
    u0, s0 = min(u0, last), full(lanes, 0, weights)
    s1 = s2 = s3 = s0
    for at in range(np.uint64(X.indptr[row]), np.uint64(X.indptr[row + 1])):
        column, x = X.indices[at], X.data[at]
        s0 = fma(x, load(weights, (column, u0), lanes), s0)
        s1 = fma(x, load(weights, (column, u1), lanes), s1)
        s2 = fma(x, load(weights, (column, u2), lanes), s2)
        s3 = fma(x, load(weights, (column, u3), lanes), s3)
    store(scores, u0, s0)
    store(scores, u1, s1)
    store(scores, u2, s2)
    store(scores, u3, s3)


@implements(dot_row, Csr)
def _dot_sparse(X: Csr, row: int, weights: Array, scores: Array, ahead: int) -> None:
    for position in range(
        X.indptr[ahead], X.indptr[ahead + 1], CACHE_LINE_BYTES // X.data.itemsize
    ):
        prefetch(X.data, position)
        prefetch(X.indices, position)
    n_units, lanes = weights.shape[1], lanes_in(1, weights)
    if n_units > lanes:
        for unit in range(0, n_units, 4 * lanes):
            _dot_four_registers(X, row, weights, scores, unit)
        return
    sums = full(lanes, 0, weights)
    for at in range(np.uint64(X.indptr[row]), np.uint64(X.indptr[row + 1])):
        sums = fma(X.data[at], load_part(weights, (X.indices[at], 0), lanes, n_units), sums)
    store_part(scores, 0, sums, n_units)


@implements(add_row, Csr)
def _add_sparse(X: Csr, row: int, steps: Array, weights: Array) -> None:
    n_units, lanes = weights.shape[1], lanes_in(1, weights)
    for unit in range(0, n_units, lanes):
        count = n_units - unit
        step = full(lanes, load_part(steps, unit, lanes, count), weights)
        for position in range(X.indptr[row], X.indptr[row + 1]):
            at = X.indices[position], unit
            moved = fma(X.data[position], step, load_part(weights, at, lanes, count))
            store_part(weights, at, moved, count)


@implements(dot_one, Csr)
def _dot_one_sparse(X: Csr, row: int, vector: Array) -> float:
    at, end = np.uint64(X.indptr[row]), np.uint64(X.indptr[row + 1])
    one, even, odd = np.uint64(1), 0.0, 0.0  # two sums, so that neither waits for the other
    while at + one < end:
        even += X.data[at] * vector[X.indices[at]]
        odd += X.data[at + one] * vector[X.indices[at + one]]
        at += one + one
    return even + odd + (X.data[at] * vector[X.indices[at]] if at < end else 0.0)


@implements(add_one, Csr)
def _add_one_sparse(X: Csr, row: int, step: float, vector: Array) -> None:
    for at in range(np.uint64(X.indptr[row]), np.uint64(X.indptr[row + 1])):
        vector[X.indices[at]] += step * X.data[at]


@implements(add_many, Csr)
def _add_many_sparse(X: Csr, rows: Array, steps: Array, vector: Array) -> None:
    for i in range(len(rows)):
        add_one(X, rows[i], steps[i], vector)


@implements(prefetch_row, Csr)
def _prefetch_sparse(X: Csr, row: int) -> None:
    start, end = X.indptr[row], X.indptr[row + 1]
    for position in range(start, min(end, start + _FETCHED), CACHE_LINE_BYTES // X.data.itemsize):
        prefetch(X.data, position)
        prefetch(X.indices, position)
