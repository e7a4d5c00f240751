"""Finding each row's leaf. The arrays may have been edited, so each step checks where it leads."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr
from ..._core.simd import full, lanes_in, largest, load_part, magnitude, maximum
from .columns import stored_value
from .fitted import LEAF, NodeArrays

SET_ROWS = 64  # the bits of a word


@inline
def _has_infinity(values: Array) -> bool:
    lanes = lanes_in(4, values)
    sizes = full(lanes, 0, values)
    for start in range(0, len(values), lanes):
        sizes = maximum(magnitude(load_part(values, start, lanes, len(values) - start)), sizes)
    return largest(sizes) == math.inf


@inline
def _goes_left(nodes: NodeArrays, at: Any, x: float) -> Any:
    return (x <= nodes.thresholds[at]) | ((x != x) & (nodes.missing_left[at] != 0))


@chunked
def apply_dense(
    chunk: Chunk,
    nodes: NodeArrays,
    X: Array,
    values: Array,
    first: int,
    all_active: Array,
    leaves: Array,
) -> None:
    """Write to `leaves` the leaf of each row in a chunk, or -1 where edited arrays lead nowhere.

    The rows step down in turns, so that none waits for memory or for a mispredicted branch.
    `all_active` (workers, chunk) is scratch, for those still under way. Chunks count from the row
    `first`. Their `values` are scanned first, which brings them into the cache. An infinity there
    gives -1 too.
    """
    active, start, stop = all_active[chunk.worker], first + chunk.start, first + chunk.stop
    for row in range(start, stop):
        active[row - start], leaves[row] = row, 0
    if _has_infinity(values[start * X.shape[1] : stop * X.shape[1]]):
        leaves[start] = -1
        return
    count = (stop - start) * (nodes.lefts[0] != LEAF)
    while count:
        rows, count = active[:count], 0
        for row in rows:
            at = np.uint64(leaves[row])
            is_valid = np.uint64(nodes.columns[at]) < np.uint64(X.shape[1])
            is_left = _goes_left(nodes, at, X[row, np.uint64(nodes.columns[at] * is_valid)])
            child = nodes.rights[at] + is_left * (nodes.lefts[at] - nodes.rights[at])
            if is_valid and leaves[row] < child < len(nodes.lefts):
                leaves[row], active[np.uint64(count)] = child, row
                count += nodes.lefts[np.uint64(child)] != LEAF
            else:
                leaves[row] = -1


@inline
def _rows_going_left(
    nodes: NodeArrays, at: Any, X: Csr, start: int, rows: int, holders: int
) -> int:
    """Return those of a set of `rows` that go left. Only the `holders` may store a value."""
    left, holders = rows * _goes_left(nodes, at, 0.0), rows & holders
    while holders:
        bit = trailing_zeros(holders)
        x = stored_value(X, start + bit, np.int64(nodes.columns[at]), 0.0)
        left = left & ~(1 << bit) | np.int64(_goes_left(nodes, at, x)) << bit
        holders &= holders - 1
    return left


@chunked
def apply_sparse(
    chunk: Chunk,
    nodes: NodeArrays,
    X: Csr,
    values: Array,
    first: int,
    scratch: Array,
    leaves: Array,
) -> None:
    """Like `apply_dense`, for chunks of up to `SET_ROWS`, which step down as sets of bits.

    Trees of sparse rows are deep, but at most nodes only a few rows store a value and the rest go
    one way. `scratch` (workers, 2 SET_ROWS + a power of two), zeros at first, is a stack of nodes
    with their sets, and a hash table of the rows that store each column.
    """
    start, stop = first + chunk.start, first + chunk.stop
    stack, holders = scratch[chunk.worker, : 2 * SET_ROWS], scratch[chunk.worker, 2 * SET_ROWS :]
    mask = np.uint64(len(holders) - 1)
    if _has_infinity(values[X.indptr[start] : X.indptr[stop]]):
        leaves[start] = -1
        return
    for row in range(start, stop if mask else start):
        for column in X.indices[X.indptr[row] : X.indptr[row + 1]]:
            holders[column & mask] |= 1 << (row - start)
    stack[0], stack[1], size = 0, ~(-2 << (stop - start - 1)), 2
    while size:
        at, rows, size = stack[size - 2], stack[size - 1], size - 2
        while at >= 0 and nodes.lefts[np.uint64(at)] != LEAF:
            own = np.uint64(at)
            column, left, right = np.uint64(nodes.columns[own]), nodes.lefts[own], nodes.rights[own]
            is_valid = at < min(left, right) and max(left, right) < len(nodes.lefts)
            if not (is_valid and column < np.uint64(X.shape[1])):
                at = -1
                break
            stored = holders[column & mask] if mask else rows
            left_rows = _rows_going_left(nodes, own, X, start, rows, stored)
            if left_rows and left_rows != rows:
                stack[size], stack[size + 1], size = right, rows & ~left_rows, size + 2
            at, rows = (left, left_rows) if left_rows else (right, rows)
        while rows:
            leaves[start + trailing_zeros(rows)], rows = at, rows & (rows - 1)
    for column in X.indices[X.indptr[start] : X.indptr[stop if mask else start]]:
        holders[column & mask] = 0
