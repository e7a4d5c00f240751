"""Dividing a node's rows between its children, and starting a tree with its root."""

import math
from typing import Any

import numpy as np

from ..._core.jit import Array, inline, kernel
from ..._core.random import bits
from .columns import count_sparse, gather_entries, value_of, zero_rank
from .state import NO_NODE, SAMPLE_MASK, Builder, Node, NodeStats, Split, Splitter

_LAST = 2**63 - 1


@kernel
def plant_root(builder: Builder, seed: int) -> int:
    """Forget the last tree, and begin one on the rows that have weight. Return their number."""
    columns, samples, _, scratch = builder.splitter
    count, states = 0, scratch.column_states
    for row in range(len(samples.rows)):
        samples.rows[np.uint64(count)] = row
        count += builder.weights[row] > 0
    for row in range(len(samples.places)):
        samples.places[row] = -1
    for worker in range(len(states)):
        for column in range(states.shape[1]):
            states[worker, column, 0] = states[worker, column, 1] = 0
    root = builder.nodes[0]
    root.start, root.stop, root.depth, root.middle, root.next = 0, count, 0, 0, NO_NODE
    root.first_value, root.n_values, root.seed = (
        0,
        count_sparse(columns, samples.rows[:count]),
        seed,
    )
    return count


@inline
def _set_threshold(splitter: Splitter, node: Node, below: Any, above: Any) -> None:
    """Take the middle between two entries, or infinity if the upper one is missing."""
    columns, rows, column = splitter.columns, splitter.samples.rows, node.column
    if above >> 32 == columns.counts[column]:
        node.threshold = math.inf
        return
    low = value_of(columns, rows[below & SAMPLE_MASK], column, below >> 32)
    high = value_of(columns, rows[above & SAMPLE_MASK], column, above >> 32)
    node.threshold = low / 2 + high / 2 if low / 2 + high / 2 < high else low
    node.needs_float64 = np.float32(low) == np.float32(high)


@inline
def _make_children(builder: Builder, node: Node) -> None:
    left, right = builder.nodes[2 * node.middle], builder.nodes[2 * node.middle + 1]
    left.start, left.stop, right.start, right.stop = node.start, node.middle, node.middle, node.stop
    left.depth = right.depth = node.depth + 1
    left.middle = right.middle = 0
    left.seed, right.seed = bits(node.seed, 0), bits(node.seed, 1)
    small, large = (left, right) if 2 * node.middle < node.start + node.stop else (right, left)
    rows = builder.splitter.samples.rows[small.start : small.stop]
    small.n_values = count_sparse(builder.splitter.columns, rows)
    large.n_values = node.n_values - small.n_values
    left.first_value, right.first_value = node.first_value, node.first_value + left.n_values


@inline
def split_node(
    builder: Builder, stats: NodeStats, split: Split, owner: int, buffers: tuple[Array, Array]
) -> None:
    """Put the left child's rows first, in their order, and write the split to the node."""
    columns, samples, params, scratch = builder.splitter
    node, rows = builder.nodes[stats.number], samples.rows[stats.start : stats.stop]
    entries, spare = buffers
    count = gather_entries(columns, samples, stats, split.column, scratch, owner, entries)
    if count < len(rows):
        for i in range(len(rows)):
            spare[i] = zero_rank(columns) << 32 | (stats.start + i)
        for entry in entries[:count]:
            spare[np.uint64((entry & SAMPLE_MASK) - stats.start)] = entry
        entries, spare = spare, entries

    first_right, first_missing = np.int64(split.rank) + 1 << 32, columns.counts[split.column] << 32
    # Counted from the first on the right, without a sign, the left entries are the largest.
    least, most, last = np.uint64(-1), np.uint64(0), 0
    for i in range(len(rows)):
        distance = np.uint64(entries[i] - first_right)
        least, most, last = min(least, distance), max(most, distance), max(last, entries[i])
    below, above = first_right + np.int64(most), first_right + np.int64(least)
    node.column, node.met_missing = split.column, last >= first_missing
    node.missing_left, node.threshold, node.needs_float64 = split.missing_left, split.threshold, 0
    if not params.is_random:
        _set_threshold(builder.splitter, node, below, above)

    end_right, n_left = first_missing if split.missing_left else _LAST, 0
    for i in range(len(rows)):
        row, is_left = rows[i], (entries[i] < first_right) | (entries[i] >= end_right)
        rows[np.uint64(n_left)], spare[np.uint64(i - n_left)] = row, row
        n_left += is_left
    right_rows = rows[n_left:]
    for i in range(len(right_rows)):
        right_rows[i] = spare[i]
    node.middle = stats.start + n_left
    _make_children(builder, node)
