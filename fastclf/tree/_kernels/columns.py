"""Ranks, dense or sparse, and the operations that give a node's keys in one column."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline, kernel
from ..._core.rows import Csr
from ..._core.simd import prefetch
from .state import MOST_CELLS, SLOT_MASK, Scratch, Slots, Summary, own_slots

_SCATTERING = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


class Dense(NamedTuple):
    """A column's note is the last range of positions in which it was found constant."""

    ranks: Array  # (columns, rows)


class Sparse(NamedTuple):
    """While a node is open, a column's note is the count and the end of its grouped keys."""

    ranks: Csr
    zero: int  # the rank of what isn't stored


Columns = Any  # one of the two


@inline
def _home(value: float, levels: Array, table: Array) -> Any:
    """The place in `table` that holds the value's rank, or else the empty one that should."""
    mask, word = len(table) - 1, np.float64(value + 0.0).view(np.uint64)
    at = np.int64(((word ^ word >> np.uint64(32)) * _SCATTERING) >> np.uint64(31)) & mask
    while table[np.uint64(at)] >= 0 and levels[np.uint32(table[np.uint64(at)])] != value:
        at = (at + 1) & mask
    return at


@kernel
def find_ranks(values: Array, levels: Array, table: Array, ranks: Array) -> None:
    """Write each value's place among the `levels`, and NaN's after the last.

    `table` holds -1, and its length is a power of two above theirs. A binary search would
    mispredict at every step.
    """
    for rank, level in enumerate(levels):
        table[_home(level, levels, table)] = rank
    for i, value in enumerate(values):
        ranks[i] = table[np.uint64(_home(value, levels, table))] if value == value else len(levels)


def open_node(columns: Columns, slots: Slots, node: Summary, notes: Array, grouped: Array) -> None:
    """Prepare for the operations below."""


def close_node(columns: Columns, notes: Array, grouped: Array) -> None:
    """Undo that."""


def list_columns(columns: Columns, node: Summary, notes: Array, grouped: Array, cuts: Array) -> Any:
    """Write to `cuts` all columns that may vary in the node, and return their number."""


def note_constant(columns: Columns, node: Summary, note: Array) -> None:
    """Remember that this column doesn't vary in the node, nor then below it."""


def gather(
    columns: Columns,
    slots: Slots,
    node: Summary,
    column: int,
    scratch: Scratch,
    owner: int,
    worker: int,
) -> Any:
    """Write the node's keys to the worker's first line of keys, and return their number."""


def rank_of(columns: Columns, row: int, column: int) -> Any:
    """One row's."""


@implements(open_node, Dense)
def _open_dense(columns: Dense, slots: Slots, node: Summary, notes: Array, grouped: Array) -> None:
    pass


@implements(close_node, Dense)
def _close_dense(columns: Dense, notes: Array, grouped: Array) -> None:
    pass


@implements(list_columns, Dense)
def _list_dense(columns: Dense, node: Summary, notes: Array, grouped: Array, cuts: Array) -> int:
    count = 0
    for column in range(len(notes)):
        cuts[count].column = column
        count += (node.start < notes[column, 0]) | (notes[column, 1] < node.stop)
    return count


@implements(note_constant, Dense)
def _note_dense(columns: Dense, node: Summary, note: Array) -> None:
    note[0], note[1] = node.start, node.stop


@implements(gather, Dense)
def _gather_dense(
    columns: Dense,
    slots: Slots,
    node: Summary,
    column: int,
    scratch: Scratch,
    owner: int,
    worker: int,
) -> int:
    ranks, rows = columns.ranks[column], slots.rows[node.start : node.stop]
    keys = scratch.keys[worker, 0]
    for i in range(len(rows)):
        prefetch(columns.ranks, (column + 1, rows[i]))  # which is most likely the next
        keys[i] = np.int64(ranks[rows[i]]) << 32 | (node.start + i)
    return len(rows)


@implements(rank_of, Dense)
def _dense_rank(columns: Dense, row: int, column: int) -> Any:
    return np.int64(columns.ranks[column, row])


@implements(open_node, Sparse)
def _open_sparse(
    columns: Sparse, slots: Slots, node: Summary, notes: Array, grouped: Array
) -> None:
    """`grouped` starts with the number of columns that have values, and then lists them."""
    X, rows, n_used = columns.ranks, slots.rows[node.start : node.stop], 0
    for row in rows:
        for column in X.indices[X.indptr[row] : X.indptr[np.int64(row) + 1]]:
            grouped[1 + n_used] = column
            n_used += notes[column, 0] == 0
            notes[column, 0] += 1
    grouped[0], end = n_used, 1 + n_used
    for column in grouped[1 : 1 + n_used]:
        notes[column, 1], end = end, end + notes[column, 0]
    for i, row in enumerate(rows):
        for position in range(X.indptr[row], X.indptr[np.int64(row) + 1]):
            note = notes[X.indices[position]]
            grouped[note[1]] = np.int64(X.data[position]) << 32 | (node.start + i)
            note[1] += 1


@implements(close_node, Sparse)
def _close_sparse(columns: Sparse, notes: Array, grouped: Array) -> None:
    for column in grouped[1 : 1 + grouped[0]]:
        notes[column, 0] = 0


@implements(list_columns, Sparse)
def _list_sparse(columns: Sparse, node: Summary, notes: Array, grouped: Array, cuts: Array) -> int:
    for i in range(grouped[0]):
        cuts[i].column = grouped[1 + i]
    return grouped[0]


@implements(note_constant, Sparse)
def _note_nothing(columns: Sparse, node: Summary, note: Array) -> None:
    pass


@implements(gather, Sparse)
def _gather_sparse(
    columns: Sparse,
    slots: Slots,
    node: Summary,
    column: int,
    scratch: Scratch,
    owner: int,
    worker: int,
) -> int:
    count, end = scratch.notes[owner, column, 0], scratch.notes[owner, column, 1]
    keys, weights, counts = (
        scratch.keys[worker, 0],
        scratch.sides[worker, 0],
        scratch.sides[worker, 1],
    )
    for label in node.present:
        weights[label], counts[label] = node.totals[label], node.counts[label]
    for i in range(count):
        keys[i] = scratch.grouped[owner, end - count + i]
        slot = keys[i] & SLOT_MASK
        weights[slots.labels[slot]] -= slots.weights[slot]
        counts[slots.labels[slot]] -= 1
    # The zeros of a class share one slot.
    slot = own_slots(slots, scratch, worker) + MOST_CELLS
    for label in node.present:
        if counts[label]:
            slots.labels[slot], slots.counts[slot] = label, counts[label]
            slots.weights[slot] = max(weights[label], 1e-300)
            keys[count], count, slot = columns.zero << 32 | slot, count + 1, slot + 1
    return count


@implements(rank_of, Sparse)
def _sparse_rank(columns: Sparse, row: int, column: int) -> Any:
    return np.int64(stored_value(columns.ranks, np.int64(row), column, columns.zero))


@inline
def stored_value(X: Csr, row: int, column: int, otherwise: Any) -> Any:
    low, size = X.indptr[row], X.indptr[row + 1] - X.indptr[row]
    while size > 1:
        half = size >> 1
        low, size = low + half * (X.indices[np.uint64(low + half)] <= column), size - half
    return X.data[low] if size and X.indices[low] == column else otherwise
