"""Splitting one node: `begin_node` lists its columns, and `finish_node` takes their best split.

A node draws its random numbers from a seed that depends only on its path from the root. So threads
can take the nodes in any order, and their number never changes the tree.
"""

import math

import numpy as np

from ..._core.jit import Array, inline, inner, view
from ..._core.random import bits, uniform
from .columns import close_node, count_sparse, list_columns, open_node, rank_of, value_of
from .split import find_splits, xlogx
from .state import (
    SAMPLE_MASK,
    TIE,
    Builder,
    Columns,
    Node,
    NodeStats,
    Split,
    Splitter,
    entry_buffers,
)


@view
def node_stats(builder: Builder, owner: int) -> NodeStats:
    """Describe the node that `owner` has begun."""
    scratch = builder.splitter.scratch
    own = scratch.open_nodes[owner]
    node = builder.nodes[own.number]
    return NodeStats(
        np.int64(node.start),
        np.int64(node.stop),
        np.int64(node.first_value),
        node.seed,
        node.weight,
        own.term_sum,
        scratch.classes[owner, : own.n_classes],
        scratch.class_weights[owner],
        scratch.class_counts[owner],
    )


@inline
def _sum_classes(splitter: Splitter, node: Node, owner: int) -> tuple[int, float]:
    """Sum each class into the owner's scratch, and write the node's weight and impurity.

    Return the number of classes that the node has, and its `NodeStats.term_sum`.
    """
    samples, scratch, is_entropy = splitter.samples, splitter.scratch, splitter.params.is_entropy
    classes, n_classes = scratch.classes[owner], 0
    weights, counts = scratch.class_weights[owner], scratch.class_counts[owner]
    for position in range(node.start, node.stop):
        label = samples.labels[position]
        if not counts[label]:
            classes[n_classes], n_classes, weights[label] = label, n_classes + 1, 0
        weights[label] += samples.weights[position]
        counts[label] += 1
    weight = term_sum = 0.0
    for label in classes[:n_classes]:
        weight += weights[label]
        term_sum += xlogx(weights[label]) if is_entropy else weights[label] ** 2
    node.weight, node.impurity = weight, 0.0
    if n_classes > 1 and is_entropy:
        node.impurity = max(0, (xlogx(weight) - term_sum) / weight / math.log(2))
    elif n_classes > 1:
        node.impurity = max(0, 1 - term_sum / weight / weight)
    return n_classes, term_sum


@inline
def _shuffle_step(permutation: Array, seed: int, step: int) -> int:
    """Take one step of a Fisher-Yates shuffle. Taking the steps again in reverse undoes them."""
    other = step + int(uniform(seed, 2 + step) * (len(permutation) - step))
    permutation[step], permutation[other] = permutation[other], permutation[step]
    return permutation[step]


@inner
def begin_node(builder: Builder, number: int, owner: int) -> None:
    """Write a node's statistics, and to the owner's `splits` the columns to search, if any."""
    columns, samples, params, scratch = builder.splitter
    node, own = builder.nodes[number], scratch.open_nodes[owner]
    own.number, own.n_columns = number, 0
    own.n_classes, own.term_sum = _sum_classes(builder.splitter, node, owner)
    has_rows = node.stop - node.start >= params.min_samples_split
    has_weight = node.weight >= 2 * params.min_weight_leaf
    if not (own.n_classes > 1 and node.depth < params.max_depth and has_rows and has_weight):
        return
    stats, permutation = node_stats(builder, owner), scratch.permutation[owner]
    open_node(columns, samples, stats, scratch, owner)
    if not len(permutation):
        own.n_columns = list_columns(columns, stats, scratch, owner)
        return
    own.n_columns = params.max_features
    for step in range(own.n_columns):
        scratch.splits[owner, step].column = _shuffle_step(permutation, node.seed, step)


@inline
def _finish_search(
    splitter: Splitter, node: NodeStats, owner: int, worker: int, room: int, first: int
) -> int:
    """Search the listed columns from the `first` on, and draw more until one varies.

    Return how many of the owner's `splits` are then filled.
    """
    columns, _, _, scratch = splitter
    splits, permutation = scratch.splits[owner], scratch.permutation[owner]
    end, n_constant = scratch.open_nodes[owner].n_columns, 0
    while True:
        find_splits(splitter, node, owner, worker, room, splits[first:end])
        while n_constant < end and not splits[n_constant].varies:
            n_constant += 1
        if n_constant < end or end >= len(permutation):
            break
        splits[end].column = _shuffle_step(permutation, node.seed, end)
        first, end = end, end + 1
    for step in range(min(end, len(permutation)) - 1, -1, -1):
        _shuffle_step(permutation, node.seed, step)
    close_node(columns, scratch, owner)
    return end


@inline
def _best_split(splits: Array, node: NodeStats) -> int:
    """Return the position of the best score, with ties broken at random, or -1 if there is none."""
    top, best, least_draw = -math.inf, -1, 2.0
    for split in splits:
        top = max(top, split.score)
    for at, split in enumerate(splits):
        if split.score > top - TIE * node.weight:
            draw = uniform(node.seed, 2**33 + split.column)
            best, least_draw = (at, draw) if draw < least_draw else (best, least_draw)
    return best


@inline
def _threshold(columns: Columns, column: int, below: int, above: int) -> float:
    """Return the middle between two rows, `rank << 32 | row`, or infinity if one is missing."""
    if above >> 32 == columns.counts[column]:
        return math.inf
    low = value_of(columns, below & SAMPLE_MASK, column, below >> 32)
    high = value_of(columns, above & SAMPLE_MASK, column, above >> 32)
    return low / 2 + high / 2 if low / 2 + high / 2 < high else low


@inline
def _partition(builder: Builder, node: Node, split: Split, right_rows: Array) -> None:
    """Put the left child's samples first, in their order, and write the split to the node."""
    columns, samples, params, _ = builder.splitter
    rows, column, last_left = samples.rows[node.start : node.stop], split.column, split.rank
    missing, missing_left = columns.counts[column], split.missing_left != 0
    n_left, n_right, has_missing, below, above = 0, 0, False, 0, 2**63 - 1
    for row in rows:
        rank = rank_of(columns, row, column)
        below = max(below, (rank << 32 | row) * (rank <= last_left))
        above = min(above, rank << 32 | row | (rank <= last_left) * (2**63 - 1))
        is_left = (rank <= last_left) | ((rank == missing) & missing_left)
        rows[n_left], right_rows[n_right], has_missing = row, row, has_missing | (rank == missing)
        n_left, n_right = n_left + is_left, n_right + (not is_left)
    for i in range(n_right):
        rows[n_left + i] = right_rows[i]
    left_weight = 0.0
    for i, row in enumerate(rows):
        samples.labels[node.start + i] = builder.labels[row]
        samples.weights[node.start + i] = builder.weights[row]
        left_weight += builder.weights[row] * (i < n_left)
    node.middle, node.column, node.met_missing = node.start + n_left, column, has_missing
    node.threshold = split.threshold
    if not params.is_random:
        node.threshold = _threshold(columns, column, below, above)
    # If training met no missing value here, one in a query goes to the child with more weight.
    is_left_heavier = 2 * left_weight > node.weight * (1 + TIE)
    node.missing_left = missing_left if has_missing else is_left_heavier


@inline
def _make_children(builder: Builder, node: Node) -> None:
    left, right = builder.nodes[2 * node.middle], builder.nodes[2 * node.middle + 1]
    left.start, left.stop, right.start, right.stop = node.start, node.middle, node.middle, node.stop
    left.depth = right.depth = node.depth + 1
    left.seed, right.seed = bits(node.seed, 0), bits(node.seed, 1)
    n_values = 0
    for row in builder.splitter.samples.rows[left.start : left.stop]:
        n_values += count_sparse(builder.splitter.columns, row)
    left.first_value, right.first_value = node.first_value, node.first_value + n_values


@inner
def finish_node(builder: Builder, owner: int, worker: int, room: int, n_searched: int) -> None:
    """Split the owner's node unless a limit makes it a leaf. `n_searched` columns are done."""
    _, _, params, scratch = builder.splitter
    own, stats = scratch.open_nodes[owner], node_stats(builder, owner)
    node, best = builder.nodes[own.number], -1
    if own.n_columns:
        own.n_columns = _finish_search(builder.splitter, stats, owner, worker, room, n_searched)
        best = _best_split(scratch.splits[owner, : own.n_columns], stats)
    if best >= 0:
        split = scratch.splits[owner, best]
        if params.is_entropy:
            node.gain = (split.score - own.term_sum + xlogx(node.weight)) / math.log(2)
        else:
            node.gain = split.score - own.term_sum / node.weight
        if not params.min_gain or node.gain + TIE * node.weight >= params.min_gain:
            _partition(builder, node, split, entry_buffers(scratch, worker, room)[0])
            _make_children(builder, node)
    for label in stats.classes:
        stats.class_counts[label] = 0
