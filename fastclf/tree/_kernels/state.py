"""What growth works on.

The rows are kept in an order in which each node has a range of positions. A split at position p
makes the nodes 2p and 2p + 1, so threads need not agree on numbers. The root is node 0.

A column's values at a node become keys: rank << 32 | slot. A slot is a position, or else one of
a worker's own slots after the last position, which stand for many rows of one rank and class.
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline

NO_NODE = -1
SLOT_MASK = 2**32 - 1
MOST_CELLS = 2**15  # of a histogram
MOST_DIGIT_BITS = 11
GRID_RANKS, GRID_CLASSES = 1024, 16
# Scores within this share of the node's weight are equal, so that rounding never picks a cut.
TIE = 1e-12

NODE = np.dtype(
    [(name, np.int32) for name in ("start", "stop", "depth", "middle")]  # middle is 0 in a leaf
    + [
        ("next", np.int64),
        ("key", np.uint64),
        ("column", np.int64),
        ("missing_left", np.int32),
        ("met_missing", np.int32),
    ]
    + [(name, np.float64) for name in ("threshold", "gain", "impurity", "weight")]
)
# A column's best cut: ranks up to `rank` go left. Its score is -inf if none is allowed.
CUT = np.dtype(
    [(name, np.int64) for name in ("column", "varies", "rank", "missing_left")]
    + [("score", np.float64), ("threshold", np.float64)]
)


class Levels(NamedTuple):
    """Column c's distinct values start at `starts[c]`. The rank `counts[c]` means missing."""

    values: Array
    starts: Array
    counts: Array


class Slots(NamedTuple):
    rows: Array  # of the positions only
    labels: Array
    weights: Array
    counts: Array


class Rules(NamedTuple):
    is_entropy: bool
    is_random: bool
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight: float
    min_gain: float
    max_columns: int


class Summary(NamedTuple):
    """Of the node that is being split."""

    start: int
    stop: int
    key: int
    weight: float
    purity: float  # Σ w² or Σ w log w, over the classes' weights
    present: Array  # the classes that it has
    totals: Array  # each class's weight
    counts: Array  # and rows


class Scratch(NamedTuple):
    """The first axis is the worker."""

    # For the worker that owns a node.
    present: Array
    totals: Array
    counts: Array
    cuts: Array
    drawn: Array  # the columns, in order
    notes: Array  # (workers, columns, 2), zeros at first, for the column operations
    grouped: Array  # a sparse node's keys, by column
    # For the worker that tries a column.
    keys: Array  # (workers, 2, positions + classes)
    sides: Array  # (workers, 3, classes)
    cells: Array  # (workers, 2, cells), zeros between uses
    buckets: Array
    grids: Array  # (workers, ranks + 1, GRID_CLASSES), zeros between uses
    tallies: Array  # (workers, ranks), likewise


@inline
def own_slots(slots: Slots, scratch: Scratch, worker: int) -> int:
    """The first of a worker's slots. It has one for each cell, and then one for each class."""
    return len(slots.rows) + worker * (MOST_CELLS + scratch.totals.shape[1])
