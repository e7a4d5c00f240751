"""The operations of `columns` on sparse ranks.

A node either groups all values of its rows by column, or looks for its rows in the few columns that
it draws. The first is faster for a small node, and for one that searches many columns.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline
from ..._core.rows import Csr
from ..._core.simd import prefetch
from . import columns as operations
from .masks import mask_of
from .state import SAMPLE_MASK, NodeStats, Samples, Scratch

_SEARCH_VALUES = 20  # of a column, that are scanned in the time of one search in a row


class SparseColumns(NamedTuple):
    """Sparse ranks, with no stored zeros.

    In an open node that is grouped, a column's state is the count and the end of its entries.
    """

    ranks: Csr
    counts: Array
    values: Array  # by rank, which all columns share
    zero: int  # the rank of what isn't stored
    by_column: Csr  # the transposed ranks
    most_grouped: int  # values of a node. Without that transpose, all.


@inline
def stored_value(X: Csr, row: int, column: int, otherwise: Any) -> Any:
    """Find a value of a CSR matrix by binary search, or return `otherwise`."""
    low, size = X.indptr[row], X.indptr[row + 1] - X.indptr[row]
    while size > 1:
        half = size >> 1
        low, size = low + (half & mask_of(X.indices[np.uint64(low + half)] <= column)), size - half
    return X.data[low] if size and X.indices[low] == column else otherwise


@inline
def _are_equal(X: Csr, rows: Array) -> bool:
    first, size = X.indptr[rows[0]], X.indptr[np.int64(rows[0]) + 1] - X.indptr[rows[0]]
    for row in rows[1:]:
        own = X.indptr[row]
        if X.indptr[np.int64(row) + 1] - own != size:
            return False
        for i in range(size):
            if X.indices[own + i] != X.indices[first + i] or X.data[own + i] != X.data[first + i]:
                return False
    return True


@implements(operations.open_node, SparseColumns)
def _open(
    columns: SparseColumns, samples: Samples, node: NodeStats, scratch: Scratch, owner: int
) -> int:
    X, rows, n_used = columns.ranks, samples.rows[node.start : node.stop], 0
    states, used = scratch.column_states[owner], scratch.used_columns[owner]
    if _are_equal(X, rows):  # or else the node would draw every column
        return 0
    if node.n_values > columns.most_grouped:
        for i, row in enumerate(rows):
            samples.places[row] = node.number << 32 | (node.start + i)
        return len(columns.counts)
    for row in rows:
        for column in X.indices[X.indptr[row] : X.indptr[np.int64(row) + 1]]:
            used[1 + n_used] = column
            n_used += states[column, 0] == 0
            states[column, 0] += 1
    used[0], end = n_used, node.first_value
    for column in used[1 : 1 + n_used]:
        states[column, 1], end = end, end + states[column, 0]
    for i, row in enumerate(rows):
        for position in range(X.indptr[row], X.indptr[np.int64(row) + 1]):
            state = states[X.indices[position]]
            scratch.by_column[state[1]] = np.int64(X.data[position]) << 32 | (node.start + i)
            state[1] += 1
    return n_used


@implements(operations.close_node, SparseColumns)
def _close(columns: SparseColumns, scratch: Scratch, owner: int) -> None:
    used = scratch.used_columns[owner]
    for column in used[1 : 1 + used[0]]:
        scratch.column_states[owner, column, 0] = 0
    used[0] = 0


@implements(operations.list_columns, SparseColumns)
def _list(columns: SparseColumns, node: NodeStats, scratch: Scratch, owner: int) -> Any:
    used, splits = scratch.used_columns[owner], scratch.splits[owner]
    for i in range(used[0]):
        splits[i].column = used[1 + i]
    return np.int64(used[0])


@implements(operations.may_vary, SparseColumns)
def _may_vary(
    columns: SparseColumns, node: NodeStats, column: int, scratch: Scratch, owner: int
) -> Any:
    is_grouped = node.n_values <= columns.most_grouped
    return not is_grouped or scratch.column_states[owner, np.uint64(column), 0] > 0


@implements(operations.mark_constant, SparseColumns)
def _mark_nothing(columns: SparseColumns, node: NodeStats, state: Array) -> None:
    pass


@implements(operations.prefetch_column, SparseColumns)
def _prefetch(columns: SparseColumns, node: NodeStats, column: int) -> None:
    if node.n_values > columns.most_grouped:
        first = columns.by_column.indptr[np.uint64(column)]
        prefetch(columns.by_column.indices, first)
        prefetch(columns.by_column.data, first)


@implements(operations.bit_of, SparseColumns)
def _no_bit(columns: SparseColumns, column: int) -> int:
    return -1


@implements(operations.gather_entries, SparseColumns)
def _gather(
    columns: SparseColumns,
    samples: Samples,
    node: NodeStats,
    column: int,
    scratch: Scratch,
    owner: int,
    entries: Array,
) -> Any:
    if node.n_values <= columns.most_grouped:
        count, end = (
            scratch.column_states[owner, column, 0],
            scratch.column_states[owner, column, 1],
        )
        for i in range(count):
            entries[i] = scratch.by_column[end - count + i]
        return count
    stored, count = columns.by_column, 0
    first, end = stored.indptr[column], stored.indptr[column + 1]
    if end - first > _SEARCH_VALUES * (node.stop - node.start):
        for position in range(node.start, node.stop):
            rank = stored_value(
                columns.ranks, np.int64(samples.rows[position]), column, columns.zero
            )
            entries[count] = np.int64(rank) << 32 | position
            count += rank != columns.zero
        return count
    for at in range(np.uint64(first), np.uint64(end)):
        place = samples.places[stored.indices[at]]
        entries[np.uint64(count)] = np.int64(stored.data[at]) << 32 | place & SAMPLE_MASK
        count += place >> 32 == node.number
    return count


@implements(operations.zero_rank, SparseColumns)
def _zero_rank(columns: SparseColumns) -> int:
    return columns.zero


@implements(operations.value_of, SparseColumns)
def _value(columns: SparseColumns, row: int, column: int, rank: int) -> Any:
    return columns.values[rank]


@implements(operations.count_sparse, SparseColumns)
def _count_stored(columns: SparseColumns, rows: Array) -> Any:
    count = 0
    for row in rows:
        count += columns.ranks.indptr[np.int64(row) + 1] - columns.ranks.indptr[row]
    return count
