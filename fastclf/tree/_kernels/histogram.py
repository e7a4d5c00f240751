"""The best Gini split of a column with few ranks and classes, from a histogram of the two.

A rank's class weights are one vector, so a split costs a few instructions however many rows move.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline
from ..._core.simd import full, lanes_where, load, load_part, maximum, store, total
from .state import GINI_CLASSES, SAMPLE_MASK, TIE, NodeColumn, NodeStats, Samples, TreeParams

_RANKS_AT_ONCE = 32


@inline
def scan_gini_histogram(
    column: NodeColumn,
    samples: Samples,
    params: TreeParams,
    node: NodeStats,
    weights: Array,
    counts: Array,
) -> tuple[float, int]:
    """Return the best score, and the last rank on the left of its split.

    The histograms `weights` (ranks + 1, classes) and `counts` (ranks,) are zero before and after.
    """
    entries, low, span = column
    is_limited = params.min_samples_leaf > 1
    for entry in entries:
        sample, at = np.uint64(entry & SAMPLE_MASK), np.uint64((entry >> 32) - low)
        weights[at, samples.labels[sample]] += samples.weights[sample]
        counts[at] = counts[at] + samples.counts[sample] if is_limited else 1.0
    for label in node.classes:  # through the spare row, into a vector
        weights[-1, label] = node.class_weights[label]
    right = load(weights, (len(weights) - 1, 0), GINI_CLASSES)
    left = zero = full(GINI_CLASSES, 0, weights)
    store(weights, (len(weights) - 1, 0), zero)
    best, below, last, n_left = -np.inf, -1, -1, 0.0
    margin, most_left = TIE * node.weight, node.stop - node.start - params.min_samples_leaf
    for first in range(0, span, _RANKS_AT_ONCE):
        filled = lanes_where(load_part(counts, first, _RANKS_AT_ONCE, span - first) > 0)
        while filled:
            offset, filled = first + trailing_zeros(filled), filled & (filled - 1)
            left_weight, right_weight = total(left), total(right)
            numerator = total(left * left * right_weight + right * right * left_weight)
            divisor = left_weight * right_weight
            if numerator > (best + margin) * divisor and divisor > 0:
                is_allowed = not is_limited or params.min_samples_leaf <= n_left <= most_left
                if is_allowed and min(left_weight, right_weight) >= params.min_weight_leaf:
                    best, below = numerator / divisor, low + last
            moved = load(weights, (offset, 0), GINI_CLASSES)
            left, right, last = left + moved, maximum(right - moved, 0), offset
            n_left += counts[np.uint64(offset)]
            store(weights, (offset, 0), zero)
            counts[np.uint64(offset)] = 0
    return best, below
