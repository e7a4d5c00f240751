"""Finding each row's leaf."""

import math
from typing import Any

import numpy as np

from ..._core.jit import Array, implements, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr, Matrix
from ..._core.simd import full, lanes_in, largest, load_part, magnitude, maximum
from .columns import stored_value
from .fitted import LEAF, NodeArrays


def _value(X: Matrix, row: Any, column: int) -> float:
    """Return one value of `X`."""
    raise NotImplementedError


@implements(_value, np.ndarray)
def _dense_value(X: Array, row: int, column: int) -> float:
    return X[row, np.uint64(column)]


@implements(_value, Csr)
def _sparse_value(X: Csr, row: int, column: int) -> float:
    return stored_value(X, row, column, 0.0)


def _row_start(X: Matrix, row: int) -> Any:
    """Return where a row starts among the `values_of(X)`."""


@implements(_row_start, np.ndarray)
def _dense_start(X: Array, row: int) -> int:
    return row * X.shape[1]


@implements(_row_start, Csr)
def _sparse_start(X: Csr, row: int) -> int:
    return X.indptr[row]


@inline
def _has_infinity(values: Array) -> bool:
    lanes = lanes_in(4, values)
    sizes = full(lanes, 0, values)
    for start in range(0, len(values), lanes):
        sizes = maximum(magnitude(load_part(values, start, lanes, len(values) - start)), sizes)
    return largest(sizes) == math.inf


@chunked
def apply_tree(
    chunk: Chunk,
    nodes: NodeArrays,
    X: Matrix,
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
    if _has_infinity(values[_row_start(X, start) : _row_start(X, stop)]):
        leaves[start] = -1
        return
    count = (stop - start) * (nodes.lefts[0] != LEAF)
    while count:
        rows, count = active[:count], 0
        for row in rows:
            at = np.uint64(leaves[row])
            is_valid = np.uint64(nodes.columns[at]) < np.uint64(X.shape[1])
            x = _value(X, np.int64(row), nodes.columns[at] * is_valid)
            is_left = (x <= nodes.thresholds[at]) | ((x != x) & (nodes.missing_left[at] != 0))
            child = nodes.rights[at] + is_left * (nodes.lefts[at] - nodes.rights[at])
            if is_valid and leaves[row] < child < len(nodes.lefts):
                leaves[row], active[np.uint64(count)] = child, row
                count += nodes.lefts[np.uint64(child)] != LEAF
            else:
                leaves[row] = -1
