"""The best Gini cut of a column with few ranks and classes, from a histogram of ranks by classes.

A rank's line is one vector, so a cut costs a few instructions however many rows it moves.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline
from ..._core.simd import full, lanes_where, load, load_part, maximum, store, total
from .state import GRID_CLASSES, SLOT_MASK, TIE, Rules, Slots, Summary

_RANKS_AT_ONCE = 32


@inline
def scan_grid(
    keys: Array,
    low: int,
    span: int,
    slots: Slots,
    rules: Rules,
    node: Summary,
    grid: Array,
    tallies: Array,
) -> tuple[float, int, int]:
    """Return the best score, and the ranks below and above its cut. The scratch stays zero."""
    is_limited = rules.min_leaf > 1
    for key in keys:
        slot, line = np.uint64(key & SLOT_MASK), np.uint64((key >> 32) - low)
        grid[line, slots.labels[slot]] += slots.weights[slot]
        tallies[line] = tallies[line] + slots.counts[slot] if is_limited else 1.0
    for label in node.present:
        grid[-1, label] = node.totals[label]
    right = load(grid, (len(grid) - 1, 0), GRID_CLASSES)
    left = zero = full(GRID_CLASSES, 0, grid)
    store(grid, (len(grid) - 1, 0), zero)
    best, below, above, last, n_left = -np.inf, -1, -1, -1, 0.0
    margin, most_left = TIE * node.weight, node.stop - node.start - rules.min_leaf
    for first in range(0, span, _RANKS_AT_ONCE):
        filled = lanes_where(load_part(tallies, first, _RANKS_AT_ONCE, span - first) > 0)
        while filled:
            line, filled = first + trailing_zeros(filled), filled & (filled - 1)
            left_weight, right_weight = total(left), total(right)
            scaled = total(left * left * right_weight + right * right * left_weight)
            divisor = left_weight * right_weight
            if scaled > (best + margin) * divisor and divisor > 0:
                is_allowed = not is_limited or rules.min_leaf <= n_left <= most_left
                if is_allowed and min(left_weight, right_weight) >= rules.min_weight:
                    best, below, above = scaled / divisor, low + last, low + line
            moved = load(grid, (line, 0), GRID_CLASSES)
            left, right, last = left + moved, maximum(right - moved, 0), line
            n_left += tallies[np.uint64(line)]
            store(grid, (line, 0), zero)
            tallies[np.uint64(line)] = 0
    return best, below, above
