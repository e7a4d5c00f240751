"""Finding each row's leaf. The arrays may have been edited, so each step checks where it leads."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, implements, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr
from ..._core.simd import full, lanes_in, largest, load_part, magnitude, maximum
from .masks import mask_of
from .packed import LEAF, NodeArrays
from .sparse import stored_value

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
    count = stop - start
    while count:
        rows, count = active[:count], 0
        for row in rows:
            at = np.uint64(leaves[row])
            is_split = mask_of(nodes.lefts[at] != LEAF)
            column = np.uint64(nodes.columns[at] & is_split)
            if column < np.uint64(X.shape[1]):
                is_left = mask_of(_goes_left(nodes, at, X[row, column]))
                child = nodes.rights[at] + (nodes.lefts[at] - nodes.rights[at] & is_left)
                step = child - leaves[row] & is_split
                if -is_split <= step < len(nodes.lefts) - leaves[row]:
                    leaves[row], active[np.uint64(count)] = leaves[row] + step, row
                    count -= is_split
                    continue
            leaves[row] = -1


def node_at(nodes: Any, at: Any, n_columns: int) -> Any:
    """Return a node's column, threshold, side of the missing, and children.

    The right child is 0 for a leaf, and -1 where edited arrays lead nowhere.
    """


@implements(node_at, NodeArrays)
def _node_of_arrays(nodes: NodeArrays, at: Any, n_columns: int) -> Any:
    column, left, right = nodes.columns[at], nodes.lefts[at], nodes.rights[at]
    is_valid = np.int64(at) < min(left, right) and max(left, right) < len(nodes.lefts)
    right = 0 if left == LEAF else right if is_valid and 0 <= column < n_columns else -1
    return column, nodes.thresholds[at], nodes.missing_left[at] != 0, left, right


@inline
def mark_holders(X: Csr, start: int, stop: int, sets: Array) -> None:
    """Enter each row's columns in the hash table of `sets`, unless that has only one bucket."""
    holders = sets[2 * SET_ROWS :]
    mask = np.uint64(len(holders) - 1)
    for row in range(start, stop if mask else start):
        for column in X.indices[X.indptr[row] : X.indptr[row + 1]]:
            holders[column & mask] |= 1 << (row - start)


@inline
def unmark_holders(X: Csr, start: int, stop: int, sets: Array) -> None:
    """Empty that table again."""
    holders = sets[2 * SET_ROWS :]
    mask = np.uint64(len(holders) - 1)
    for column in X.indices[X.indptr[start] : X.indptr[stop if mask else start]]:
        holders[column & mask] = 0


@inline
def walk_sets(nodes: Any, X: Csr, start: int, members: int, sets: Array, leaves: Array) -> None:
    """Write the `leaves` of some rows from `start` on, which step down as the bits of `members`.

    Trees of sparse rows are deep, but at most nodes only a few rows store a value and the rest go
    one way. `sets` (2 SET_ROWS + a power of two) is a stack of nodes with their sets, and a hash
    table of the rows that store each column.
    """
    stack, holders = sets[: 2 * SET_ROWS], sets[2 * SET_ROWS :]
    mask = np.uint64(len(holders) - 1)
    stack[0], stack[1], size = 0, members, 2 if members else 0
    while size:
        at, rows, size = stack[size - 2], stack[size - 1], size - 2
        column, threshold, missing_left, left, right = node_at(nodes, np.uint64(at), X.shape[1])
        while right > 0:
            stored = rows & holders[np.uint64(column) & mask] if mask else rows
            left_rows = rows & ~stored if threshold >= 0 else 0
            while stored:
                bit, stored = trailing_zeros(stored), stored & (stored - 1)
                x = stored_value(X, start + bit, column, 0.0)
                left_rows |= np.int64((x <= threshold) | ((x != x) & missing_left)) << bit
            if left_rows and left_rows != rows:
                stack[size], stack[size + 1], size = right, rows & ~left_rows, size + 2
            at, rows = (left, left_rows) if left_rows else (right, rows)
            column, threshold, missing_left, left, right = node_at(nodes, np.uint64(at), X.shape[1])
        while rows:
            leaves[trailing_zeros(rows)], rows = at if right == 0 else -1, rows & (rows - 1)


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
    """Like `apply_dense`, for chunks of up to `SET_ROWS`. `scratch` is zeros, for the sets."""
    start, stop, sets = first + chunk.start, first + chunk.stop, scratch[chunk.worker]
    if _has_infinity(values[X.indptr[start] : X.indptr[stop]]):
        leaves[start] = -1
        return
    mark_holders(X, start, stop, sets)
    walk_sets(nodes, X, start, ~(-2 << (stop - start - 1)), sets, leaves[start:])
    unmark_holders(X, start, stop, sets)
