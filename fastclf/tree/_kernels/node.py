"""Splitting one node: `begin_node` lists its columns, and `finish_node` takes their best split.

A node draws its random numbers from a seed that depends only on its path from the root. So threads
can take the nodes in any order, and their number never changes the tree.
"""

import math

import numpy as np

from ..._core.jit import Array, inline
from ..._core.random import uniform
from ..._core.simd import full, lanes_in, load_part, total, where
from .columns import close_node, list_columns, may_vary, open_node, prefetch_column
from .criterion import find_splits, sum_terms
from .partition import split_node
from .state import FEW_CLASSES, TIE, Builder, Node, NodeStats, Split, Splitter, entry_buffers, xlogx

_FEW_ROWS = 24
_GOAL_MARGIN = 8 * TIE


@inline
def node_stats(builder: Builder, owner: int) -> NodeStats:
    """Describe the node that `owner` has begun."""
    scratch = builder.splitter.scratch
    own = scratch.open_nodes[owner]
    node = builder.nodes[own.number]
    return NodeStats(
        own.number,
        np.int64(node.start),
        np.int64(node.stop),
        np.int64(node.first_value),
        np.int64(node.n_values),
        node.seed,
        node.weight,
        own.term_sum,
        scratch.class_weights[owner, : node.n_classes],
        scratch.class_counts[owner],
    )


@inline
def _gather_samples(builder: Builder, node: Node, owner: int) -> None:
    """Write the labels and weights of the node's rows to their positions, and count its classes."""
    _, samples, _, scratch = builder.splitter
    classes, own_labels, n_classes = scratch.classes[owner], scratch.own_labels[owner], 0
    counts = scratch.class_counts[owner]
    for position in range(np.uint64(node.start), np.uint64(node.stop)):
        row = samples.rows[position]
        label = builder.labels[row]
        if own_labels[label] < 0:
            own_labels[label], classes[n_classes], counts[n_classes] = n_classes, label, 0
            n_classes += 1
        own = np.uint32(own_labels[label])
        samples.labels[position], samples.weights[position] = own, builder.weights[row]
        if len(samples.places):  # only sparse columns need the counts
            counts[own] += 1
    for label in classes[:n_classes]:
        own_labels[label] = -1
    node.n_classes = n_classes


@inline
def _sum_classes(splitter: Splitter, node: Node, sums: Array) -> None:
    """Write each class's weight to `sums`, and the node's."""
    samples, lanes = splitter.samples, lanes_in(1, sums)
    # A pass for each of a few classes is faster than many sums that wait for each other.
    is_by_class = len(sums) <= FEW_CLASSES and node.stop - node.start > _FEW_ROWS
    for label in range(len(sums)):
        own = full(lanes, 0, sums)
        for at in range(node.start, node.stop if is_by_class else 0, lanes):
            is_own = (
                full(lanes, load_part(samples.labels, at, lanes, node.stop - at), sums) == label
            )
            own += where(is_own, load_part(samples.weights, at, lanes, node.stop - at), 0)
        sums[label] = total(own)
    if not is_by_class:
        for position in range(np.uint64(node.start), np.uint64(node.stop)):
            sums[samples.labels[position]] += samples.weights[position]
    node.weight = 0.0
    for part in sums:
        node.weight += part


@inline
def _draw_column(permutation: Array, seed: int, step: int, split: Split) -> None:
    """Take one step of a Fisher-Yates shuffle, and note it in the `split`."""
    other = np.uint64(step + int(uniform(seed, 2 + step) * (len(permutation) - step)))
    split.column, split.swapped = permutation[other], other
    permutation[other] = permutation[np.uint64(step)]


@inline
def begin_node(builder: Builder, number: int, owner: int) -> None:
    """Write a node's statistics, and to the owner's `splits` the columns to search, if any."""
    columns, samples, params, scratch = builder.splitter
    node, own = builder.nodes[number], scratch.open_nodes[owner]
    own.number, own.n_columns, own.draws = number, 0, False
    _gather_samples(builder, node, owner)
    sums = scratch.class_weights[owner, : node.n_classes]
    _sum_classes(builder.splitter, node, sums)
    has_rows = node.stop - node.start >= params.min_samples_split
    has_weight = node.weight >= 2 * params.min_weight_leaf
    if not (node.n_classes > 1 and node.depth < params.max_depth and has_rows and has_weight):
        return
    own.term_sum = sum_terms(scratch.tags, builder.splitter, sums, node.weight, owner)
    stats, permutation = node_stats(builder, owner), scratch.permutation[owner]
    most_varying = open_node(columns, samples, stats, scratch, owner)
    own.draws = len(permutation) > 0 and most_varying > params.least_varying
    if not own.draws:
        own.n_columns = list_columns(columns, stats, scratch, owner)
        return
    own.n_columns = params.max_features
    for step, split in enumerate(scratch.splits[owner, : own.n_columns]):
        _draw_column(permutation, node.seed, step, split)
    for split in scratch.splits[owner, : own.n_columns]:
        prefetch_column(columns, stats, split.column)


@inline
def _finish_search(
    splitter: Splitter, node: NodeStats, owner: int, worker: int, room: int, first: int
) -> int:
    """Search the listed columns from the `first` on, and draw more until enough of them vary.

    Return how many of the owner's `splits` are then filled.
    """
    columns, _, params, scratch = splitter
    splits, permutation = scratch.splits[owner], scratch.permutation[owner]
    end, n_counted, n_lacking = scratch.open_nodes[owner].n_columns, 0, params.least_varying
    while True:
        find_splits(scratch.tags, splitter, node, owner, worker, room, splits[first:end], math.nan)
        if not scratch.open_nodes[owner].draws:
            return end
        for split in splits[n_counted:end]:
            n_lacking -= split.varies
        first, n_counted, n_hopeful = end, end, 0
        while n_hopeful < n_lacking and end < len(permutation):
            _draw_column(permutation, node.seed, end, splits[end])
            n_hopeful += may_vary(columns, node, splits[end].column, scratch, owner)
            end += 1
        if first == end:
            break
    for split in splits[:end]:
        permutation[np.uint32(split.swapped)] = split.swapped
    return end


@inline
def _refine(
    splitter: Splitter, node: NodeStats, owner: int, worker: int, room: int, end: int
) -> None:
    """Search exactly those columns that were searched coarsely, and that may be the best."""
    tags, splits, goal = splitter.scratch.tags, splitter.scratch.splits[owner, :end], -math.inf
    for split in splits:
        goal = max(goal, split.score)
    goal -= _GOAL_MARGIN * node.weight
    for at, split in enumerate(splits):
        if split.bound > goal:
            find_splits(tags, splitter, node, owner, worker, room, splits[at : at + 1], goal)
            goal = max(goal, split.score - _GOAL_MARGIN * node.weight)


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
def finish_node(builder: Builder, owner: int, worker: int, room: int, n_searched: int) -> None:
    """Split the owner's node unless a limit makes it a leaf. `n_searched` columns are done."""
    columns, _, params, scratch = builder.splitter
    own, stats = scratch.open_nodes[owner], node_stats(builder, owner)
    node, best = builder.nodes[own.number], -1
    if own.n_columns:
        own.n_columns = _finish_search(builder.splitter, stats, owner, worker, room, n_searched)
        _refine(builder.splitter, stats, owner, worker, room, own.n_columns)
        best = _best_split(scratch.splits[owner, : own.n_columns], stats)
    if best >= 0:
        split = scratch.splits[owner, best]
        if params.is_entropy:
            node.gain = (split.score - own.term_sum + xlogx(node.weight)) / math.log(2)
        else:
            node.gain = split.score - own.term_sum / node.weight
        if not params.min_gain or node.gain + TIE * node.weight >= params.min_gain:
            split_node(builder, stats, split, owner, entry_buffers(scratch, worker, room))
    close_node(columns, scratch, owner)
