"""Ranks, dense or sparse, and the operations that give a node's entries in one column."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline
from ..._core.rows import Csr
from ..._core.simd import prefetch
from ..._core.widening import RawRows, raw_value
from .state import SAMPLE_MASK, Columns, NodeStats, Samples, Scratch, first_merged_sample


class DenseColumns(NamedTuple):
    """Dense ranks. A column's state is the last range of positions where it was found constant."""

    ranks: Array  # (columns, rows)
    counts: Array  # each column's distinct values. That rank means missing.
    values: RawRows  # of any type, so that one build serves all


class SparseColumns(NamedTuple):
    """Sparse ranks. In an open node, a column's state is the count and end of its entries."""

    ranks: Csr
    counts: Array
    values: Array  # by rank, which all columns share
    zero: int  # the rank of what isn't stored


def open_node(
    columns: Columns, samples: Samples, node: NodeStats, scratch: Scratch, owner: int
) -> None:
    """Prepare for `list_columns` and `gather_entries` on this node."""


def close_node(columns: Columns, scratch: Scratch, owner: int) -> None:
    """Undo `open_node`."""


def list_columns(columns: Columns, node: NodeStats, scratch: Scratch, owner: int) -> Any:
    """Write to the owner's `splits` all columns that may vary in the node. Return their number."""


def mark_constant(columns: Columns, node: NodeStats, state: Array) -> None:
    """Remember that this column doesn't vary in the node, nor then below it."""


def gather_entries(
    columns: Columns,
    samples: Samples,
    node: NodeStats,
    column: int,
    scratch: Scratch,
    owner: int,
    worker: int,
    entries: Array,
) -> Any:
    """Write the node's `entries`, and return their number."""


def rank_of(columns: Columns, row: int, column: int) -> Any:
    """Return one row's rank in a column."""


def value_of(columns: Columns, row: int, column: int, rank: int) -> Any:
    """Return as float64 the value of a row that has this `rank` in the column."""


def count_sparse(columns: Columns, row: int) -> Any:
    """Return how many places a row takes in `Scratch.by_column`."""


@implements(open_node, DenseColumns)
def _open_dense(
    columns: DenseColumns, samples: Samples, node: NodeStats, scratch: Scratch, owner: int
) -> None:
    pass


@implements(close_node, DenseColumns)
def _close_dense(columns: DenseColumns, scratch: Scratch, owner: int) -> None:
    pass


@implements(list_columns, DenseColumns)
def _list_dense(columns: DenseColumns, node: NodeStats, scratch: Scratch, owner: int) -> int:
    states, splits, count = scratch.column_states[owner], scratch.splits[owner], 0
    for column in range(len(columns.counts)):
        splits[count].column = column
        count += (node.start < states[column, 0]) | (states[column, 1] < node.stop)
    return count


@implements(mark_constant, DenseColumns)
def _mark_dense(columns: DenseColumns, node: NodeStats, state: Array) -> None:
    state[0], state[1] = node.start, node.stop


@implements(gather_entries, DenseColumns)
def _gather_dense(
    columns: DenseColumns,
    samples: Samples,
    node: NodeStats,
    column: int,
    scratch: Scratch,
    owner: int,
    worker: int,
    entries: Array,
) -> int:
    ranks, rows = columns.ranks[column], samples.rows[node.start : node.stop]
    for i in range(len(rows)):
        prefetch(columns.ranks, (column + 1, rows[i]))  # which is most likely the next
        entries[i] = np.int64(ranks[rows[i]]) << 32 | (node.start + i)
    return len(rows)


@implements(rank_of, DenseColumns)
def _dense_rank(columns: DenseColumns, row: int, column: int) -> Any:
    return np.int64(columns.ranks[column, row])


@implements(value_of, DenseColumns)
def _dense_value(columns: DenseColumns, row: int, column: int, rank: int) -> Any:
    return raw_value(columns.values, int(row), int(column))


@implements(count_sparse, DenseColumns)
def _count_nothing(columns: DenseColumns, row: int) -> int:
    return 0


@implements(open_node, SparseColumns)
def _open_sparse(
    columns: SparseColumns, samples: Samples, node: NodeStats, scratch: Scratch, owner: int
) -> None:
    """List the columns that the node has values in, and group its entries by them."""
    X, rows, n_used = columns.ranks, samples.rows[node.start : node.stop], 0
    states, used = scratch.column_states[owner], scratch.used_columns[owner]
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


@implements(close_node, SparseColumns)
def _close_sparse(columns: SparseColumns, scratch: Scratch, owner: int) -> None:
    used = scratch.used_columns[owner]
    for column in used[1 : 1 + used[0]]:
        scratch.column_states[owner, column, 0] = 0


@implements(list_columns, SparseColumns)
def _list_sparse(columns: SparseColumns, node: NodeStats, scratch: Scratch, owner: int) -> Any:
    used, splits = scratch.used_columns[owner], scratch.splits[owner]
    for i in range(used[0]):
        splits[i].column = used[1 + i]
    return np.int64(used[0])


@implements(mark_constant, SparseColumns)
def _mark_nothing(columns: SparseColumns, node: NodeStats, state: Array) -> None:
    pass


@implements(gather_entries, SparseColumns)
def _gather_sparse(
    columns: SparseColumns,
    samples: Samples,
    node: NodeStats,
    column: int,
    scratch: Scratch,
    owner: int,
    worker: int,
    entries: Array,
) -> int:
    count, end = scratch.column_states[owner, column, 0], scratch.column_states[owner, column, 1]
    weights, counts = scratch.side_sums[worker, 0], scratch.side_sums[worker, 1]
    for label in node.classes:
        weights[label], counts[label] = node.class_weights[label], node.class_counts[label]
    for i in range(count):
        entries[i] = scratch.by_column[end - count + i]
        sample = entries[i] & SAMPLE_MASK
        weights[samples.labels[sample]] -= samples.weights[sample]
        counts[samples.labels[sample]] -= 1
    # The zeros of a class become one merged sample.
    sample = first_merged_sample(samples, scratch, worker) + scratch.histograms.shape[2]
    for label in node.classes:
        if counts[label]:
            samples.labels[sample], samples.counts[sample] = label, counts[label]
            samples.weights[sample] = max(weights[label], 1e-300)
            entries[count], count, sample = columns.zero << 32 | sample, count + 1, sample + 1
    return count


@implements(rank_of, SparseColumns)
def _sparse_rank(columns: SparseColumns, row: int, column: int) -> Any:
    return np.int64(stored_value(columns.ranks, np.int64(row), column, columns.zero))


@implements(value_of, SparseColumns)
def _sparse_value(columns: SparseColumns, row: int, column: int, rank: int) -> Any:
    return columns.values[rank]


@implements(count_sparse, SparseColumns)
def _count_stored(columns: SparseColumns, row: int) -> Any:
    return columns.ranks.indptr[np.int64(row) + 1] - columns.ranks.indptr[row]


@inline
def stored_value(X: Csr, row: int, column: int, otherwise: Any) -> Any:
    """Find a value of a CSR matrix by binary search, or return `otherwise`."""
    low, size = X.indptr[row], X.indptr[row + 1] - X.indptr[row]
    while size > 1:
        half = size >> 1
        low, size = low + half * (X.indices[np.uint64(low + half)] <= column), size - half
    return X.data[low] if size and X.indices[low] == column else otherwise
