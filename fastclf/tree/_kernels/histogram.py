"""The best Gini split of a column with few ranks and classes, from a histogram of the two.

A rank's class weights are one vector, so a split costs a few instructions however many rows move.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline
from ..._core.simd import Vector, lanes_of, lanes_where, load, load_part, maximum, store, total
from .state import TIE, NodeColumn, NodeStats, Samples, TreeParams, is_allowed

_RANKS_AT_ONCE = 32


@inline
def scan_gini_histogram(
    given: tuple[NodeColumn, Samples, TreeParams, NodeStats],
    zero: Vector,
    weights: Array,
    counts: Array,
) -> tuple[float, int]:
    """Return the best score, and the last rank on the left of its split.

    `zero` has a lane for each class. The flat histograms `weights` (ranks, lanes) and `counts`
    (ranks,) are zero before and after.
    """
    column, samples, params, node = given
    (entries, low, span), lanes = column, lanes_of(zero)
    is_limited = params.min_samples_leaf > 1
    labels, own_weights = samples.labels, samples.weights
    for i in range(len(entries)):
        sample, at = np.uint32(entries[i]), np.uint64((entries[i] >> 32) - low)
        weights[at * np.uint64(lanes) + labels[sample]] += own_weights[sample]
    # A few ranks are sooner looked at than marked.
    is_marked = is_limited or 4 * span > len(entries)
    for entry in entries if is_marked else entries[:0]:
        at = np.uint64((entry >> 32) - low)
        counts[at] = counts[at] + samples.counts[np.uint32(entry)] if is_limited else 1.0
    for offset in range(0 if is_marked else span):
        counts[offset] = lanes_where(load(weights, offset * lanes, lanes) > 0) != 0
    left, right = zero, load_part(node.class_weights, 0, lanes, len(node.class_weights))
    best, below, last, n_left, margin = -np.inf, -1, -1, 0.0, TIE * node.weight
    for first in range(0, span, _RANKS_AT_ONCE):
        filled = lanes_where(load_part(counts, first, _RANKS_AT_ONCE, span - first) > 0)
        while filled:
            offset, filled = first + trailing_zeros(filled), filled & (filled - 1)
            left_weight, right_weight = total(left), total(right)
            numerator = total(left * left * right_weight + right * right * left_weight)
            divisor = left_weight * right_weight
            is_better = numerator > (best + margin) * divisor and divisor > 0
            if is_better and is_allowed(params, node, n_left, min(left_weight, right_weight)):
                best, below = numerator / divisor, low + last
            moved = load(weights, offset * lanes, lanes)
            left, right, last = left + moved, maximum(right - moved, 0), offset
            n_left += counts[np.uint64(offset)]
            store(weights, offset * lanes, zero)
            counts[np.uint64(offset)] = 0
    return best, below
