"""Rows' lengths, and steps of weights that are float64 and have a float32 draft beside them."""

from typing import Any

import numpy as np

from ..._core.jit import Array, implements
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr, Matrix
from ..._core.simd import fma, full, lanes_in, load, load_part, store, store_part, total


def square_norm(X: Matrix, row: int, like: Array) -> Any:
    """Return the row's squared length, in the precision of `like`."""


def add_and_round(
    X: Matrix, row: int, unit: int, step: float, weights: Array, drafts: Array
) -> None:
    """Add `step` times the row to one unit's `weights`, and round those anew into `drafts`."""


@implements(square_norm, np.ndarray)
def _dense_norm(X: Array, row: int, like: Array) -> float:
    n_columns, lanes = X.shape[1], lanes_in(4, like)
    whole = n_columns - n_columns % lanes
    x = full(lanes, load_part(X, (row, whole), lanes, n_columns - whole), like)
    sums = x * x
    for column in range(0, whole, lanes):
        x = full(lanes, load(X, (row, column), lanes), like)
        sums = fma(x, x, sums)
    return total(sums)


@implements(add_and_round, np.ndarray)
def _add_dense(X: Array, row: int, unit: int, step: float, weights: Array, drafts: Array) -> None:
    n_columns, lanes = X.shape[1], lanes_in(2, weights)
    whole, steps = n_columns - n_columns % lanes, full(lanes, step, weights)
    for column in range(0, whole, lanes):
        at = unit, column
        moved = fma(steps, load(X, (row, column), lanes), load(weights, at, lanes))
        store(weights, at, moved)
        store(drafts, at, full(lanes, moved, drafts))
    at, rest = (unit, whole), n_columns - whole
    moved = fma(steps, load_part(X, (row, whole), lanes, rest), load_part(weights, at, lanes, rest))
    store_part(weights, at, moved, rest)
    store_part(drafts, at, full(lanes, moved, drafts), rest)


@implements(square_norm, Csr)
def _sparse_norm(X: Csr, row: int, like: Array) -> float:
    lanes, end = lanes_in(1, like), X.indptr[row + 1]
    sums = full(lanes, 0, like)
    for position in range(X.indptr[row], end, lanes):
        x = full(lanes, load_part(X.data, position, lanes, end - position), like)
        sums = fma(x, x, sums)
    return total(sums)


@implements(add_and_round, Csr)
def _add_sparse(X: Csr, row: int, unit: int, step: float, weights: Array, drafts: Array) -> None:
    for position in range(X.indptr[row], X.indptr[row + 1]):
        at = X.indices[position], unit
        moved = weights[at] + step * X.data[position]
        weights[at], drafts[at] = moved, moved


@chunked
def write_norms(chunk: Chunk, offset: int, X: Matrix, norms: Array) -> None:
    """Write each row's squared length, from `offset` on."""
    for row in range(offset + chunk.start, offset + chunk.stop):
        norms[row] = square_norm(X, row, norms)
