"""The best split of one column: its entries are put in order, and then scanned once.

With w a class's weight on one side and W that side's weight, a split's score is the sum over both
sides of Σ w² / W for Gini, or of Σ w log w - W log W for entropy. Either is the weighted impurity,
negated, plus a constant of the node.
"""

import math

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.random import bits, uniform
from .columns import gather_entries, mark_constant, value_of
from .histogram import scan_gini_histogram
from .sort import key_range, radix_sort
from .state import (
    GINI_CLASSES,
    GINI_RANKS,
    MOST_BINS,
    SAMPLE_MASK,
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
)


@inline
def xlogx(weight: float) -> float:
    return weight * math.log(weight) if weight > 0 else 0.0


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
    for label in node.classes:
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
def _draw_split(columns: Columns, rows: Array, entries: Array, seed: int, split: Split) -> None:
    """Draw a threshold within the node's known values, and turn each rank into its side, 0 or 1."""
    first, last, missing = entries[0], 0, columns.counts[split.column]
    for entry in entries:
        first, last = min(first, entry), max(last, entry * (entry >> 32 < missing))
    least = _entry_value(columns, rows, split.column, first)
    most = _entry_value(columns, rows, split.column, last)
    share, split.missing_left = uniform(seed, 0), least < most and uniform(seed, 1) < 0.5
    split.threshold = (1 - share) * least + share * most
    if not least <= split.threshold < most:
        split.threshold = least if least < most else math.inf
    low, high = first >> 32, last >> 32
    for entry in entries:  # of which few need their value
        if (low < entry >> 32) & (entry >> 32 < high):
            is_left = _entry_value(columns, rows, split.column, entry) <= split.threshold
            low, high = (entry >> 32, high) if is_left else (low, entry >> 32)
    split.rank = low
    for i, entry in enumerate(entries):
        is_right = not split.missing_left if entry >> 32 == missing else entry >> 32 > low
        entries[i] = np.int64(is_right) << 32 | entry & SAMPLE_MASK


@inner
def find_splits(
    splitter: Splitter, node: NodeStats, owner: int, worker: int, room: int, splits: Array
) -> None:
    """Fill the `splits`, which name their columns, for the open node of `owner`."""
    columns, samples, params, scratch = splitter
    buffers, side_sums = entry_buffers(scratch, worker, room), scratch.side_sums[worker]
    n_classes = scratch.n_classes
    suits_vectors = n_classes <= GINI_CLASSES and not params.is_entropy
    for split in splits:
        count = gather_entries(
            columns, samples, node, split.column, scratch, owner, worker, buffers[0]
        )
        entries, missing = buffers[0][:count], columns.counts[split.column]
        low, high = key_range(entries)
        split.varies, split.score = low < high, -math.inf
        if not split.varies:
            mark_constant(columns, node, scratch.column_states[owner, split.column])
            continue
        has_missing, span = high == missing, high - low + 1
        if params.is_random:
            seed = bits(node.seed, 2**32 + split.column)
            _draw_split(columns, samples.rows, entries, seed, split)
            has_missing, low, span = False, np.int64(0), np.int64(2)
        column = NodeColumn(entries, low, span)

        if suits_vectors and not has_missing and span <= min(GINI_RANKS, 32 * count):
            weights, counts = scratch.gini_weights[worker], scratch.gini_counts[worker]
            split.score, rank = scan_gini_histogram(column, samples, params, node, weights, counts)
            if not params.is_random:
                split.rank = rank
            continue
        if span * n_classes <= min(count, MOST_BINS):
            merged = first_merged_sample(samples, scratch, worker)
            histogram, is_limited = scratch.histograms[worker], params.min_samples_leaf > 1
            n_bins = _merge_by_histogram(column, samples, merged, histogram, n_classes, is_limited)
            entries = entries[:n_bins]
        else:
            holder = radix_sort(buffers, count, low, span, scratch.buckets[worker])
            entries = buffers[holder][:count]

        n_known = len(entries)
        while has_missing and entries[n_known - 1] >> 32 == missing:
            n_known -= 1
        for missing_left in range(1 + has_missing):
            first = (n_known - len(entries)) * missing_left
            end = min(n_known - missing_left, len(entries) - 1)
            split.score, at = _scan_sorted(
                entries, (first, end), samples, params, node, side_sums, split.score
            )
            if at >= 0 and not params.is_random:
                split.rank, split.missing_left = entries[at] >> 32, missing_left
