"""The best split of one column, for rows that have several tags. Its impurity is the tags' mean.

With w the weight of one side's rows that have a tag, and W that side's weight, a split's score is
the sum over both sides of the tags' mean 2 w² / W for Gini, or of their mean
w log w + (W - w) log (W - w) - W log W for entropy. So a row's move changes the first only for the
few tags that it has.
"""

import math

import numpy as np

from ..._core.jit import Array, implements, inline
from .columns import gather_entries, mark_constant, may_vary, zero_rank
from .criterion import find_splits, sum_terms
from .sort import key_range, radix_sort
from .split import draw_split
from .state import (
    SAMPLE_MASK,
    TIE,
    NodeStats,
    Splitter,
    TagSets,
    entry_buffers,
    first_merged_sample,
    is_allowed,
    xlogx,
)


@inline
def _tags_of(tags: TagSets, splitter: Splitter, owner: int, label: int) -> Array:
    """Return the tags of one of the labels of the owner's node."""
    number = splitter.scratch.classes[owner, label]
    return tags.members[tags.starts[number] : tags.starts[number + 1]]


@inline
def _entropy_terms(part: float, weight: float) -> float:
    return xlogx(part) + xlogx(weight - part)


@implements(sum_terms, TagSets)
def _sum_tag_terms(
    tags: TagSets, splitter: Splitter, class_weights: Array, weight: float, owner: int
) -> float:
    """It also writes the owner's `totals`."""
    totals, term_sum = tags.totals[owner], 0.0
    for tag in range(len(totals)):
        totals[tag] = 0
    for label, part in enumerate(class_weights):
        for tag in _tags_of(tags, splitter, owner, label):
            totals[tag] += part
    for part in totals:
        term_sum += _entropy_terms(part, weight) if splitter.params.is_entropy else 2 * part * part
    return term_sum / len(totals)


@inline
def _merge_zeros(
    tags: TagSets, splitter: Splitter, node: NodeStats, owner: int, worker: int, entries: Array
) -> int:
    """Return an entry that stands for all rows but a sparse column's `entries`."""
    columns, samples, _, scratch = splitter
    zeros, weight = tags.sums[worker, 1], node.weight
    for tag in range(len(zeros)):
        zeros[tag] = tags.totals[owner, tag]
    for entry in entries:
        sample = np.uint64(entry & SAMPLE_MASK)
        weight -= samples.weights[sample]
        for tag in _tags_of(tags, splitter, owner, samples.labels[sample]):
            zeros[tag] -= samples.weights[sample]
    merged = first_merged_sample(samples, scratch, worker)
    samples.weights[merged] = max(weight, 1e-300)
    samples.counts[merged] = node.stop - node.start - len(entries)
    return zero_rank(columns) << 32 | merged


@inline
def _move_left(
    tag: int, weight: float, left: Array, totals: Array, squares: tuple[float, float]
) -> tuple[float, float]:
    """Add `weight` to a tag's on the left, and return each side's new Σ w²."""
    before = left[tag]
    left[tag], rest = before + weight, totals[tag] - before - weight
    return squares[0] + weight * (2 * before + weight), squares[1] - weight * (2 * rest + weight)


@inline
def _entropy_score(left: Array, totals: Array, left_weight: float, right_weight: float) -> float:
    score, of_sides = 0.0, xlogx(left_weight) + xlogx(right_weight)
    for tag, part in enumerate(left):
        if totals[tag]:
            score += _entropy_terms(part, left_weight) - of_sides
            score += _entropy_terms(totals[tag] - part, right_weight)
    return score / len(left)


@inline
def _scan_sorted(
    tags: TagSets,
    splitter: Splitter,
    node: NodeStats,
    workers: tuple[int, int],
    entries: Array,
    limits: tuple[int, int],
    best: float,
) -> tuple[float, int]:
    """Do as `split._scan_sorted` does. The `workers` are the node's owner and this one."""
    (_, samples, params, _), (owner, worker) = splitter, workers
    totals, left, zeros = tags.totals[owner], tags.sums[worker, 0], tags.sums[worker, 1]
    for tag in range(len(left)):
        left[tag] = 0
    squares, left_weight, n_left, found = (0.0, node.term_sum * len(left) / 2), 0.0, 0, -1
    for at in range(limits[0], limits[1]):
        sample = entries[at] & SAMPLE_MASK
        weight = samples.weights[sample]
        if sample < len(samples.rows):
            for tag in _tags_of(tags, splitter, owner, samples.labels[sample]):
                squares = _move_left(tag, weight, left, totals, squares)
        else:
            for tag, part in enumerate(zeros):
                squares = _move_left(tag, part, left, totals, squares)
        left_weight, n_left = left_weight + weight, n_left + samples.counts[sample]
        right_weight = node.weight - left_weight
        if at < 0 or entries[at] >> 32 == entries[at + 1] >> 32:
            continue
        if not is_allowed(params, node, n_left, min(left_weight, right_weight)):
            continue
        if params.is_entropy:
            score = _entropy_score(left, totals, left_weight, right_weight)
        else:
            # Where a side is nearly empty, its running sum is mostly rounding.
            right_term = min(squares[1] / right_weight, len(left) * right_weight)
            score = 2 * (squares[0] / left_weight + right_term) / len(left)
        if score > best + TIE * node.weight:
            best, found = score, at
    return best, found


@implements(find_splits, TagSets, inlined=False)
def _find_tag_splits(
    tags: TagSets,
    splitter: Splitter,
    node: NodeStats,
    owner: int,
    worker: int,
    room: int,
    splits: Array,
    goal: float,
) -> None:
    columns, samples, params, scratch = splitter
    buffers = entry_buffers(scratch, worker, room)
    for split in splits:
        split.score = split.bound = -math.inf
        split.varies, entries = False, buffers[0]
        if not may_vary(columns, node, split.column, scratch, owner):
            continue
        count = gather_entries(columns, samples, node, split.column, scratch, owner, entries)
        if not count:
            continue
        if count < node.stop - node.start:
            entries[count] = _merge_zeros(tags, splitter, node, owner, worker, entries[:count])
            count += 1
        (low, high), missing = key_range(entries[:count]), columns.counts[split.column]
        if low == high:
            mark_constant(columns, node, scratch.column_states[owner, split.column])
            continue
        if params.is_random:
            draw_split(columns, samples.rows, entries[:count], node, split)
            low, high, missing = 0, 1, 2
        is_in = radix_sort(buffers, count, low, high - low + 1, scratch.buckets[worker])
        split.varies, entries, n_known = True, buffers[is_in][:count], count
        while entries[n_known - 1] >> 32 == missing:
            n_known -= 1
        for side in range(1 + (n_known < count)):
            limits = (n_known - count) * side, min(n_known - side, count - 1)
            split.score, at = _scan_sorted(
                tags, splitter, node, (owner, worker), entries, limits, split.score
            )
            if at >= 0 and not params.is_random:
                split.rank, split.missing_left = entries[at] >> 32, side
