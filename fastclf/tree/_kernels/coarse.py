"""Bounds on a long column's best split, from a coarse histogram. They spare most of the sorting.

A split between two bins is a real one, so its score is a lower bound. No split within a bin scores
more than if that bin's rows were a third side, and pure: adding rows to a side never lowers its
weighted impurity. Only the bins whose upper bound reaches the best known score are then sorted.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..._core.jit import Array, inline
from .state import (
    MOST_BINS,
    MOST_COARSE_BINS,
    SAMPLE_MASK,
    NodeColumn,
    NodeStats,
    Splitter,
    first_merged_sample,
    is_allowed,
    side_score,
)

_LEAST_BINS, _ENTRIES_BY_CLASS, _RANKS_BY_BIN = 16, 3, 8


@inline
def count_bins(column: NodeColumn, node: NodeStats) -> int:
    """Return the most bins for the column, or 0 if an exact search is as fast."""
    n_classes = len(node.class_weights)
    if len(column.entries) < _LEAST_BINS * _ENTRIES_BY_CLASS * n_classes:
        return 0
    count = min(len(column.entries) // _ENTRIES_BY_CLASS, MOST_BINS) // n_classes
    count = min(count, MOST_COARSE_BINS)
    return count if count >= _LEAST_BINS and column.span >= _RANKS_BY_BIN * count else 0


@inline
def _layout(column: NodeColumn, node: NodeStats) -> tuple[int, int]:
    """Return by how many bits a rank is shifted to its bin, and the number of bins."""
    shift = 64 - leading_zeros((column.span - 1) // count_bins(column, node))
    return shift, 1 + ((column.span - 1) >> shift)


@inline
def _add_bin(side: Array, weights: Array, at: int) -> None:
    for label in range(len(side)):
        side[label] += weights[np.uint64(at * len(side) + label)]


@inline
def _clear(values: Array, count: int) -> None:
    for i in range(count):
        values[i] = 0


@inline
def bound_scores(
    splitter: Splitter, node: NodeStats, column: NodeColumn, worker: int, clears: bool
) -> tuple[float, float]:
    """Return the best score between two bins, and the highest bound of any.

    Unless it `clears` them, the histograms and the bins' bounds are left for `keep_promising`.
    """
    _, samples, params, scratch = splitter
    n_classes, (shift, n_bins) = len(node.class_weights), _layout(column, node)
    weights, counts = scratch.histograms[worker, 0], scratch.histograms[worker, 1]
    for entry in column.entries:
        sample, own = np.uint64(entry & SAMPLE_MASK), np.uint64((entry >> 32) - column.low >> shift)
        weights[own * np.uint64(n_classes) + samples.labels[sample]] += samples.weights[sample]
        if params.min_samples_leaf > 1:
            counts[own] += samples.counts[sample]

    side = scratch.side_sums[worker, 0, :n_classes]
    terms, right_weights = scratch.coarse_terms[worker, 0], scratch.coarse_terms[worker, 1]
    _clear(side, n_classes)
    for at in range(n_bins - 1, -1, -1):
        terms[at], right_weights[at] = side_score(side, params.is_entropy)
        _add_bin(side, weights, at)
    _clear(side, n_classes)
    best, highest, left, left_weight, n_left = -math.inf, -math.inf, 0.0, 0.0, 0.0
    for at in range(n_bins):
        right, before, weight_before = terms[at], left, left_weight
        _add_bin(side, weights, at)
        (left, left_weight), n_left = side_score(side, params.is_entropy), n_left + counts[at]
        terms[at] = before + right + (0 if params.is_entropy else left_weight - weight_before)
        highest = max(highest, terms[at])
        if is_allowed(params, node, n_left, min(left_weight, right_weights[at])):
            best = max(best, left + right)
    if clears:
        _clear(weights, n_bins * n_classes)
        _clear(counts, n_bins)
    return best, highest


@inline
def keep_promising(
    splitter: Splitter, node: NodeStats, column: NodeColumn, worker: int, goal: float
) -> int:
    """Keep the entries of the bins that may reach the `goal`, and return how many there now are.

    Each run of other bins becomes a merged sample for each class, at the run's last rank.
    """
    _, samples, _, scratch = splitter
    (entries, low, span), bounds = column, scratch.coarse_terms[worker, 0]
    n_classes, (shift, n_bins), count = len(node.class_weights), _layout(column, node), 0
    for entry in entries:
        entries[np.uint64(count)] = entry
        count += bounds[np.uint64((entry >> 32) - low >> shift)] >= goal
    weights, counts = scratch.histograms[worker, 0], scratch.histograms[worker, 1]
    run, n_rows = scratch.side_sums[worker, 0, :n_classes], 0.0
    merged = first_merged_sample(samples, scratch, worker)
    _clear(run, n_classes)
    for at in range(n_bins):
        if bounds[at] >= goal:
            continue
        _add_bin(run, weights, at)
        n_rows += counts[at]
        if at + 1 < n_bins and bounds[at + 1] < goal:
            continue
        rank = low + min(at + 1 << shift, span) - 1
        for label in range(n_classes):
            if run[label]:
                samples.labels[merged], samples.weights[merged] = label, run[label]
                samples.counts[merged], entries[count] = n_rows, rank << 32 | merged
                count, merged, run[label], n_rows = count + 1, merged + 1, 0, 0.0
    _clear(weights, n_bins * n_classes)
    _clear(counts, n_bins)
    return count
