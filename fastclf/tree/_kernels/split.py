"""The best split of one column: its entries are put in order, and then scanned once.

With w a class's weight on one side and W that side's weight, a split's score is the sum over both
sides of Σ w² / W for Gini, or of Σ w log w - W log W for entropy. Either is the weighted impurity,
negated, plus a constant of the node.
"""

import math
from types import NoneType

import numpy as np

from ..._core.jit import Array, implements, inline
from ..._core.random import bits, uniform
from ..._core.simd import full
from .binary import search_binary
from .coarse import bound_scores, count_bins, keep_promising
from .columns import bit_of, gather_entries, mark_constant, may_vary, value_of, zero_rank
from .criterion import find_splits, sum_terms
from .histogram import scan_gini_histogram
from .sort import key_range, radix_sort
from .state import (
    FEW_CLASSES,
    GINI_CLASSES,
    GINI_VALUES,
    MANY_CLASSES,
    MOST_BINS,
    SAMPLE_MASK,
    SOME_CLASSES,
    TIE,
    Columns,
    NodeColumn,
    NodeStats,
    Samples,
    Split,
    Splitter,
    TreeParams,
    entry_buffers,
    first_merged_sample,
    xlogx,
)

_RANKS_BY_ENTRY = 32  # at most, for a histogram to be faster than a sort


@inline
def _merge_by_histogram(
    column: NodeColumn, samples: Samples, first: int, histogram: Array, n_classes: int, counts: bool
) -> int:
    """Replace the entries by one for each rank and class, in order. Return their number.

    Writes their merged samples from `first` on, with their numbers of rows only if it `counts`.
    """
    (entries, low, span), bin_weights, bin_counts = column, histogram[0], histogram[1]
    for entry in entries:
        sample = np.uint64(entry & SAMPLE_MASK)
        at = np.uint64(((entry >> 32) - low) * n_classes + samples.labels[sample])
        bin_weights[at] += samples.weights[sample]
        if counts:
            bin_counts[at] += samples.counts[sample]
    count, at = 0, np.uint64(0)
    for rank in range(low, low + span):
        for label in range(n_classes):
            if bin_weights[at]:
                sample = np.uint64(first + count)
                samples.labels[sample] = label
                samples.weights[sample], samples.counts[sample] = bin_weights[at], bin_counts[at]
                entries[count], count = rank << 32 | (first + count), count + 1
                bin_weights[at] = bin_counts[at] = 0
            at += np.uint64(1)
    return count


@inline
def _scan_sorted(
    entries: Array,
    limits: tuple[int, int],
    samples: Samples,
    params: TreeParams,
    node: NodeStats,
    side_sums: Array,
    best: float,
) -> tuple[float, int]:
    """Move the sorted entries in the range `limits` to the left side, one by one.

    A negative start takes in the missing values, which sort last. Return the best score above
    `best`, and the entry after which it splits, or -1.
    """
    left, left_terms, right_terms = side_sums[0], side_sums[1], side_sums[2]
    for label in range(len(node.class_weights)):
        left[label] = 0
        if params.is_entropy:
            left_terms[label], right_terms[label] = 0, xlogx(node.class_weights[label])
    left_sum, right_sum, left_weight, n_left, found = 0.0, node.term_sum, 0.0, 0, -1
    margin, most_left = TIE * node.weight, node.stop - node.start - params.min_samples_leaf
    is_limited = params.min_samples_leaf > 1
    for at in range(limits[0], limits[1]):
        entry = entries[at]
        sample = np.uint64(entry & SAMPLE_MASK)
        label, weight = samples.labels[sample], samples.weights[sample]
        before = left[label]
        left[label], rest = before + weight, node.class_weights[label] - before - weight
        left_weight += weight
        right_weight = node.weight - left_weight
        may_split = (at >= 0) & (entry >> 32 != entries[at + 1] >> 32)
        if is_limited:
            n_left += samples.counts[sample]
            may_split &= (params.min_samples_leaf <= n_left) & (n_left <= most_left)
        if params.is_entropy:
            left_term, right_term = xlogx(before + weight), xlogx(rest)
            left_sum += left_term - left_terms[label]
            right_sum += right_term - right_terms[label]
            left_terms[label], right_terms[label], divisor = left_term, right_term, 1.0
            numerator = left_sum + right_sum
            numerator -= xlogx(left_weight) + xlogx(right_weight) if may_split else 0.0
        else:
            left_sum += weight * (2 * before + weight)
            right_sum -= weight * (2 * rest + weight)
            # Where a side is nearly empty, its running sum is mostly rounding.
            bounded = min(right_sum, right_weight * right_weight)
            numerator = left_sum * right_weight + bounded * left_weight
            divisor = left_weight * right_weight
        is_better = may_split & (numerator > (best + margin) * divisor)
        if is_better and divisor > 0 and min(left_weight, right_weight) >= params.min_weight_leaf:
            best, found = numerator / divisor, at
    return best, found


@inline
def _entry_value(columns: Columns, rows: Array, column: int, entry: int) -> float:
    # A merged sample has no row, but only sparse columns have one here, and they need none.
    return value_of(columns, rows[min(entry & SAMPLE_MASK, len(rows) - 1)], column, entry >> 32)


@inline
def _draw_threshold(least: float, most: float, node: NodeStats, split: Split) -> None:
    seed = bits(node.seed, 2**32 + split.column)
    share, split.missing_left = uniform(seed, 0), least < most and uniform(seed, 1) < 0.5
    split.threshold = (1 - share) * least + share * most
    if not least <= split.threshold < most:
        split.threshold = least if least < most else math.inf


@inline
def draw_split(
    columns: Columns, rows: Array, entries: Array, node: NodeStats, split: Split
) -> None:
    """Draw a threshold within the node's known values, and turn each rank into its side, 0 or 1."""
    first, last, missing = entries[0], 0, columns.counts[split.column]
    for entry in entries:
        first, last = min(first, entry), max(last, entry * (entry >> 32 < missing))
    least = _entry_value(columns, rows, split.column, first)
    most = _entry_value(columns, rows, split.column, last)
    _draw_threshold(least, most, node, split)
    low, high = first >> 32, last >> 32
    for entry in entries:  # of which few need their value
        if (low < entry >> 32) & (entry >> 32 < high):
            is_left = _entry_value(columns, rows, split.column, entry) <= split.threshold
            low, high = (entry >> 32, high) if is_left else (low, entry >> 32)
    split.rank = low
    for i, entry in enumerate(entries):
        is_right = not split.missing_left if entry >> 32 == missing else entry >> 32 > low
        entries[i] = np.int64(is_right) << 32 | entry & SAMPLE_MASK


@inline
def _is_too_rare(samples: Samples, node: NodeStats, entries: Array, best: float) -> bool:
    """Tell whether a sparse column's values weigh too little to reach the `best` Gini score.

    Splitting rows off gains at most twice their weight.
    """
    weight = 0.0
    for entry in entries:
        weight += samples.weights[np.uint64(entry & SAMPLE_MASK)]
    return node.term_sum / node.weight + 2 * weight < best - 2 * TIE * node.weight


@inline
def _add_zeros(splitter: Splitter, node: NodeStats, worker: int, entries: Array, count: int) -> int:
    """Append a merged sample for the zeros of each class to a sparse column's `count` entries."""
    columns, samples, _, scratch = splitter
    weights, counts = scratch.side_sums[worker, 0], scratch.side_sums[worker, 1]
    for label in range(len(node.class_weights)):
        weights[label], counts[label] = node.class_weights[label], node.class_counts[label]
    for entry in entries[:count]:
        sample = np.uint64(entry & SAMPLE_MASK)
        weights[samples.labels[sample]] -= samples.weights[sample]
        counts[samples.labels[sample]] -= 1
    merged = first_merged_sample(samples, scratch, worker) + scratch.histograms.shape[2]
    for label in range(len(node.class_weights)):
        if counts[label]:
            samples.labels[merged], samples.counts[merged] = label, counts[label]
            samples.weights[merged] = max(weights[label], 1e-300)
            entries[count], count, merged = zero_rank(columns) << 32 | merged, count + 1, merged + 1
    return count


@inline
def _search_exactly(
    splitter: Splitter,
    node: NodeStats,
    column: NodeColumn,
    missing: int,
    worker: int,
    room: int,
) -> tuple[float, int, int]:
    """Return the best score, its last rank on the left, and whether `missing` goes left."""
    (_, samples, params, scratch), (entries, low, span) = splitter, column
    count, n_classes, has_missing = len(entries), len(node.class_weights), low + span > missing
    if not (params.is_entropy or has_missing) and span <= _RANKS_BY_ENTRY * count:
        given, sums = (column, samples, params, node), scratch.gini_weights[worker]
        counts = scratch.gini_counts[worker]
        if n_classes <= FEW_CLASSES and span <= GINI_VALUES // FEW_CLASSES:
            score, rank = scan_gini_histogram(given, full(FEW_CLASSES, 0, sums), sums, counts)
            return score, rank, 0
        if n_classes <= GINI_CLASSES and span <= GINI_VALUES // GINI_CLASSES:
            score, rank = scan_gini_histogram(given, full(GINI_CLASSES, 0, sums), sums, counts)
            return score, rank, 0
        if n_classes <= SOME_CLASSES and span <= GINI_VALUES // SOME_CLASSES:
            score, rank = scan_gini_histogram(given, full(SOME_CLASSES, 0, sums), sums, counts)
            return score, rank, 0
        if n_classes <= MANY_CLASSES and span <= GINI_VALUES // MANY_CLASSES:
            score, rank = scan_gini_histogram(given, full(MANY_CLASSES, 0, sums), sums, counts)
            return score, rank, 0
    if span * n_classes <= min(count, MOST_BINS):
        merged = first_merged_sample(samples, scratch, worker)
        histogram, is_limited = scratch.histograms[worker], params.min_samples_leaf > 1
        n_bins = _merge_by_histogram(column, samples, merged, histogram, n_classes, is_limited)
        entries = entries[:n_bins]
    else:
        buffers = entry_buffers(scratch, worker, room)
        entries = buffers[radix_sort(buffers, count, low, span, scratch.buckets[worker])][:count]
    n_known, score, rank, side = len(entries), -math.inf, 0, 0
    while has_missing and entries[n_known - 1] >> 32 == missing:
        n_known -= 1
    for missing_left in range(1 + has_missing):
        first = (n_known - len(entries)) * missing_left
        end, side_sums = min(n_known - missing_left, len(entries) - 1), scratch.side_sums[worker]
        score, at = _scan_sorted(entries, (first, end), samples, params, node, side_sums, score)
        if at >= 0:
            rank, side = entries[at] >> 32, missing_left
    return score, rank, side


@implements(sum_terms, NoneType)
def _sum_class_terms(
    tags: None, splitter: Splitter, class_weights: Array, weight: float, owner: int
) -> float:
    term_sum = 0.0
    for part in class_weights:
        term_sum += xlogx(part) if splitter.params.is_entropy else part * part
    return term_sum


@implements(find_splits, NoneType, inlined=False)
def _find_class_splits(
    tags: None,
    splitter: Splitter,
    node: NodeStats,
    owner: int,
    worker: int,
    room: int,
    splits: Array,
    goal: float,
) -> None:
    columns, samples, params, scratch = splitter
    buffer, best = entry_buffers(scratch, worker, room)[0], -math.inf
    for split in splits:
        split.score = split.bound = -math.inf
        split.varies = may_vary(columns, node, split.column, scratch, owner)
        if not split.varies:
            continue
        bit = bit_of(columns, split.column)
        if bit >= 0 and len(node.class_weights) <= MANY_CLASSES:
            score = search_binary(samples, params, node, bit, scratch.side_sums[worker])
            split.score, split.rank, split.missing_left = score, 0, False
            if params.is_random:
                least, most = (
                    value_of(columns, 0, split.column, 0),
                    value_of(columns, 0, split.column, 1),
                )
                _draw_threshold(least, most, node, split)
            continue

        count = gather_entries(columns, samples, node, split.column, scratch, owner, buffer)
        if count < node.stop - node.start:
            split.varies = count > 0
            if not count or (
                not params.is_entropy and _is_too_rare(samples, node, buffer[:count], best)
            ):
                continue
            count = _add_zeros(splitter, node, worker, buffer, count)
        (low, high), missing = key_range(buffer[:count]), columns.counts[split.column]
        if low == high:
            split.varies = False
            mark_constant(columns, node, scratch.column_states[owner, split.column])
            continue

        column = NodeColumn(buffer[:count], low, high - low + 1)
        if params.is_random:
            draw_split(columns, samples.rows, column.entries, node, split)
            column, missing = NodeColumn(column.entries, np.int64(0), np.int64(2)), 2
        elif high < missing and count_bins(column, node):
            score, bound = bound_scores(splitter, node, column, worker, math.isnan(goal))
            if math.isnan(goal):
                split.score, split.bound, best = score, bound, max(best, score)
                continue
            count = keep_promising(splitter, node, column, worker, goal)
            column = NodeColumn(buffer[:count], low, column.span)
        split.score, rank, side = _search_exactly(splitter, node, column, missing, worker, room)
        best = max(best, split.score)
        if not params.is_random:
            split.rank, split.missing_left = rank, side
