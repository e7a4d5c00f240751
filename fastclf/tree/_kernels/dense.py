"""The operations of `columns` on dense ranks."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements
from ..._core.parallel import Chunk, chunked
from ..._core.simd import prefetch
from ..._core.widening import RawRows, raw_value
from . import columns as operations
from .binary import WORD_BITS
from .state import NodeStats, Samples, Scratch

_CACHED_BYTES = 2**21  # of a node's rows, which then stay in a cache for its whole subtree
# Where columns are searched in turn, a row's next few are all that must stay. It counts for that.
_TURN_BYTES, _LINE_RANKS = 512, 32


class DenseColumns(NamedTuple):
    """Dense ranks. A column's state is the last range of positions where it was found constant."""

    ranks: Array  # (columns, rows)
    counts: Array  # each column's distinct values. That rank means missing.
    values: RawRows  # of any type, so that one build serves all
    tables: Array  # the values of the columns that have few, by rank
    table_starts: Array  # (columns,), or -1
    by_row: Array  # (rows, columns) for small nodes, or empty
    bits: Array  # (columns,): a binary column's place in the `words`, or -1
    words: Array  # (words, rows)


@chunked
def fill_tables(chunk: Chunk, columns: DenseColumns) -> None:
    """Write the `tables` of a chunk of the columns, which are NaN at first."""
    for column in range(chunk.start, chunk.stop):
        start, count = columns.table_starts[column], columns.counts[column]
        table, n_lacking = columns.tables[start:], count * (start >= 0)
        for row, rank in enumerate(columns.ranks[column]):
            if not n_lacking:
                break
            if rank < count and math.isnan(table[rank]):
                table[rank], n_lacking = raw_value(columns.values, row, column), n_lacking - 1


@chunked
def transpose_ranks(chunk: Chunk, first: int, ranks: Array, by_row: Array) -> None:
    """Copy a chunk of the rows from the `first` on."""
    rows = by_row[first + chunk.start : first + chunk.stop]
    for column in range(len(ranks)):
        own = ranks[column, first + chunk.start : first + chunk.stop]
        for i in range(len(own)):
            rows[i, column] = own[i]


@implements(operations.open_node, DenseColumns)
def _open(
    columns: DenseColumns, samples: Samples, node: NodeStats, scratch: Scratch, owner: int
) -> int:
    """Copy the rows' words to their positions, and note which bits vary."""
    rows = samples.rows[node.start : node.stop]
    for number in range(len(columns.words)):
        by_row, words = columns.words[number], samples.words[number, node.start :]
        some, every = 0, -1
        for i in range(len(rows)):
            word = by_row[rows[i]]
            words[i], some, every = word, some | word, every & word
        scratch.varying[owner, number] = some ^ every
    return len(columns.counts)


@implements(operations.close_node, DenseColumns)
def _close(columns: DenseColumns, scratch: Scratch, owner: int) -> None:
    pass


@implements(operations.list_columns, DenseColumns)
def _list(columns: DenseColumns, node: NodeStats, scratch: Scratch, owner: int) -> int:
    splits, count = scratch.splits[owner], 0
    for column in range(len(columns.counts)):
        splits[count].column = column
        count += operations.may_vary(columns, node, column, scratch, owner)
    return count


@implements(operations.may_vary, DenseColumns)
def _may_vary(
    columns: DenseColumns, node: NodeStats, column: int, scratch: Scratch, owner: int
) -> Any:
    bit, state = columns.bits[np.uint64(column)], scratch.column_states[owner, np.uint64(column)]
    if bit >= 0:
        return scratch.varying[owner, np.uint64(bit >> 6)] >> (bit & WORD_BITS - 1) & 1 != 0
    return (node.start < state[0]) | (state[1] < node.stop)


@implements(operations.mark_constant, DenseColumns)
def _mark(columns: DenseColumns, node: NodeStats, state: Array) -> None:
    state[0], state[1] = node.start, node.stop


@implements(operations.prefetch_column, DenseColumns)
def _prefetch(columns: DenseColumns, node: NodeStats, column: int) -> None:
    pass


@implements(operations.bit_of, DenseColumns)
def _bit_of(columns: DenseColumns, column: int) -> Any:
    return columns.bits[np.uint64(column)]


@implements(operations.gather_entries, DenseColumns)
def _gather(
    columns: DenseColumns,
    samples: Samples,
    node: NodeStats,
    column: int,
    scratch: Scratch,
    owner: int,
    entries: Array,
) -> int:
    rows, is_in_turn = samples.rows[node.start : node.stop], not scratch.open_nodes[owner].draws
    bit = columns.bits[np.uint64(column)]
    if bit >= 0:
        words = samples.words[bit >> 6, node.start :]
        for i in range(len(rows)):
            entries[i] = (words[i] >> (bit & WORD_BITS - 1) & 1) << 32 | (node.start + i)
        return len(rows)
    row_bytes = _TURN_BYTES if is_in_turn else columns.by_row.strides[0]
    if len(columns.by_row) and len(rows) * row_bytes <= _CACHED_BYTES:
        for i in range(column % _LINE_RANKS, len(rows) * is_in_turn, _LINE_RANKS):
            prefetch(columns.by_row, (rows[i], column + _LINE_RANKS))
        ranks, is_in_turn = columns.by_row[:, column], False
    else:
        ranks = columns.ranks[column]
    for i in range(len(rows)):
        if is_in_turn:
            prefetch(columns.ranks, (column + 1, rows[i]))
        entries[i] = np.int64(ranks[rows[i]]) << 32 | (node.start + i)
    return len(rows)


@implements(operations.zero_rank, DenseColumns)
def _no_zero(columns: DenseColumns) -> int:
    return 0


@implements(operations.value_of, DenseColumns)
def _value(columns: DenseColumns, row: int, column: int, rank: int) -> Any:
    start = columns.table_starts[np.uint64(column)]
    if start >= 0:
        return columns.tables[np.uint64(start + rank)]
    return raw_value(columns.values, int(row), int(column))


@implements(operations.count_sparse, DenseColumns)
def _count_nothing(columns: DenseColumns, rows: Array) -> int:
    return 0
