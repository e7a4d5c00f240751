"""The best cut of one column: its keys are put in order, and then scanned once.

A cut's score is Σ purity / weight over its two sides for Gini, and Σ purity - weight log weight
for entropy. Either is the weighted impurity, negated, plus a constant of the node.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, uniform
from .columns import Columns, gather, note_constant
from .grid import scan_grid
from .state import (
    GRID_CLASSES,
    GRID_RANKS,
    MOST_CELLS,
    MOST_DIGIT_BITS,
    SLOT_MASK,
    TIE,
    Levels,
    Rules,
    Scratch,
    Slots,
    Summary,
    own_slots,
)

_FEW_KEYS = 32

Cut = Any  # one record of that type


@inline
def times_log(weight: float) -> float:
    return weight * math.log(weight) if weight > 0 else 0.0


@inline
def _merge_cells(
    keys: Array,
    low: int,
    span: int,
    slots: Slots,
    slot: int,
    cells: Array,
    n_classes: int,
    counts: bool,
) -> int:
    """Replace the keys by one for each rank and class, in order. Return their number."""
    weights, tallies = cells[0], cells[1]
    for key in keys:
        at = np.uint64(key & SLOT_MASK)
        cell = np.uint64(((key >> 32) - low) * n_classes + slots.labels[at])
        weights[cell] += slots.weights[at]
        if counts:
            tallies[cell] += slots.counts[at]
    count, cell = 0, np.uint64(0)
    for rank in range(low, low + span):
        for label in range(n_classes):
            if weights[cell]:
                at = np.uint64(slot + count)
                slots.labels[at], slots.weights[at], slots.counts[at] = (
                    label,
                    weights[cell],
                    tallies[cell],
                )
                keys[count], count = rank << 32 | (slot + count), count + 1
                weights[cell] = tallies[cell] = 0
            cell += np.uint64(1)
    return count


@inline
def _sort(lines: Array, count: int, low: int, span: int, buckets: Array) -> int:
    """Sort the first line's keys, and return the line in which they end up."""
    if count <= _FEW_KEYS:  # each key goes straight to its place, without a branch
        keys = lines[0, :count]
        for key in keys:
            place = 0
            for i in range(count):
                place += keys[i] < key
            lines[1, np.uint64(place)] = key
        return 1
    n_bits, most = 64 - leading_zeros(span - 1), min(MOST_DIGIT_BITS, 66 - leading_zeros(count))
    n_passes = -(-n_bits // most)
    digit = -(-n_bits // n_passes)
    mask, base = (1 << digit) - 1, low << 32
    for turn in range(n_passes):
        source, target, shift = lines[turn & 1, :count], lines[~turn & 1], 32 + turn * digit
        for i in range(mask + 1):
            buckets[i] = 0
        for key in source:
            buckets[np.uint64((key - base) >> shift & mask)] += 1
        start = 0
        for i in range(mask + 1):
            buckets[i], start = start, start + buckets[i]
        for key in source:
            bucket = np.uint64((key - base) >> shift & mask)
            target[np.uint64(buckets[bucket])] = key
            buckets[bucket] += 1
    return n_passes & 1


@inline
def _scan(
    keys: Array,
    first: int,
    end: int,
    slots: Slots,
    rules: Rules,
    node: Summary,
    sides: Array,
    best: float,
) -> tuple[float, int]:
    """Move the keys from `first` to `end` to the left side, one by one. Negative ones are missing.

    Return the best score above `best`, and the key after which it cuts, or -1.
    """
    left, left_terms, right_terms, margin = sides[0], sides[1], sides[2], TIE * node.weight
    for label in node.present:
        left[label] = 0
        if rules.is_entropy:
            left_terms[label], right_terms[label] = 0, times_log(node.totals[label])
    left_purity, right_purity, left_weight, n_left, found = 0.0, node.purity, 0.0, 0, -1
    most_left, is_limited = node.stop - node.start - rules.min_leaf, rules.min_leaf > 1
    for at in range(first, end):
        key = keys[at]
        slot = np.uint64(key & SLOT_MASK)
        label, weight = slots.labels[slot], slots.weights[slot]
        before = left[label]
        left[label], rest = before + weight, node.totals[label] - before - weight
        left_weight += weight
        right_weight = node.weight - left_weight
        is_cut = (at >= 0) & (key >> 32 != keys[at + 1] >> 32)
        if is_limited:
            n_left += slots.counts[slot]
            is_cut &= (rules.min_leaf <= n_left) & (n_left <= most_left)
        if rules.is_entropy:
            left_term, right_term = times_log(before + weight), times_log(rest)
            left_purity += left_term - left_terms[label]
            right_purity += right_term - right_terms[label]
            left_terms[label], right_terms[label], divisor = left_term, right_term, 1.0
            scaled = left_purity + right_purity
            scaled -= times_log(left_weight) + times_log(right_weight) if is_cut else 0.0
        else:
            left_purity += weight * (2 * before + weight)
            right_purity -= weight * (2 * rest + weight)
            # Where a side is nearly empty, its running sum is mostly rounding.
            bounded = min(right_purity, right_weight * right_weight)
            scaled = left_purity * right_weight + bounded * left_weight
            divisor = left_weight * right_weight
        is_better = is_cut & (scaled > (best + margin) * divisor)
        if is_better and divisor > 0 and min(left_weight, right_weight) >= rules.min_weight:
            best, found = scaled / divisor, at
    return best, found


@inline
def _draw_cut(keys: Array, levels: Array, key: int, cut: Cut) -> None:
    """Draw a threshold within the known values, and turn each rank into its side, 0 or 1."""
    low, high = len(levels), 0
    for own in keys:
        low, high = min(low, own >> 32), max(high, (own >> 32) * (own >> 32 < len(levels)))
    share, cut.missing_left = uniform(key, 0), low < high and uniform(key, 1) < 0.5
    cut.threshold = (1 - share) * levels[low] + share * levels[high]
    if not levels[low] <= cut.threshold < levels[high]:
        cut.threshold = levels[low] if low < high else math.inf
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if levels[middle] <= cut.threshold else (low, middle)
    cut.rank = low
    for i, own in enumerate(keys):
        is_right = not cut.missing_left if own >> 32 == len(levels) else own >> 32 > low
        keys[i] = np.int64(is_right) << 32 | own & SLOT_MASK


@inline
def _set_threshold(below: int, above: int, levels: Array, cut: Cut) -> None:
    cut.rank = below
    if above == len(levels):
        cut.threshold = math.inf
    else:
        middle = levels[cut.rank] / 2 + levels[above] / 2
        cut.threshold = middle if middle < levels[above] else levels[cut.rank]


@chunked
def try_columns(
    chunk: Chunk,
    columns: Columns,
    all_levels: Levels,
    slots: Slots,
    rules: Rules,
    node: Summary,
    scratch: Scratch,
    owner: int,
    cuts: Array,
) -> None:
    """Fill a chunk of `cuts`, which name their columns. Workers count from the node's `owner`."""
    worker, n_classes = owner + chunk.worker, len(node.totals)
    lines, sides = scratch.keys[worker], scratch.sides[worker]
    suits_grid = n_classes <= GRID_CLASSES and not rules.is_entropy
    for cut in cuts[chunk.start : chunk.stop]:
        levels = all_levels.values[all_levels.starts[cut.column] :][: all_levels.counts[cut.column]]
        count = gather(columns, slots, node, cut.column, scratch, owner, worker)
        keys, low, high = lines[0, :count], np.int32(2**31 - 1), np.int32(0)
        for i in range(count):
            low, high = min(low, np.int32(keys[i] >> 32)), max(high, np.int32(keys[i] >> 32))
        cut.varies, cut.score = low < high, -math.inf
        if not cut.varies:
            note_constant(columns, node, scratch.notes[owner, cut.column])
            continue
        has_missing, start, span = high == len(levels), np.int64(low), np.int64(high - low + 1)
        if rules.is_random:
            _draw_cut(keys, levels, bits(node.key, 2**32 + cut.column), cut)
            has_missing, start, span = False, np.int64(0), np.int64(2)
        if suits_grid and not has_missing and span <= min(GRID_RANKS, 32 * count):
            spare_grid = scratch.grids[worker], scratch.tallies[worker]
            cut.score, below, above = scan_grid(keys, start, span, slots, rules, node, *spare_grid)
            if below >= 0 and not rules.is_random:
                _set_threshold(below, above, levels, cut)
            continue
        if span * n_classes <= min(count, MOST_CELLS):
            spare = own_slots(slots, scratch, worker), scratch.cells[worker]
            keys = keys[
                : _merge_cells(keys, start, span, slots, *spare, n_classes, rules.min_leaf > 1)
            ]
        else:
            keys = lines[_sort(lines, count, start, span, scratch.buckets[worker]), :count]
        n_known = len(keys)
        while has_missing and keys[n_known - 1] >> 32 == len(levels):
            n_known -= 1
        for missing_left in range(1 + has_missing):
            first = (n_known - len(keys)) * missing_left
            end = min(n_known - missing_left, len(keys) - 1)
            cut.score, at = _scan(keys, first, end, slots, rules, node, sides, cut.score)
            if at >= 0 and not rules.is_random:
                _set_threshold(keys[at] >> 32, keys[at + 1] >> 32, levels, cut)
                cut.missing_left = missing_left
