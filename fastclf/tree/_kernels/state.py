"""What growth works on.

The samples are kept in an order in which each node has a range of positions. A split at position
p makes the nodes 2p and 2p + 1, so threads need not agree on numbers. The root is node 0.

A column's values at a node become entries, `rank << 32 | sample`, which sort by value. A sample is
a position, or else one of a worker's merged samples, which lie after the last position and each
stand for many rows of one rank and class.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, inline, view

NO_NODE = -1
SAMPLE_MASK = 2**32 - 1
MOST_BINS = 2**15  # of a histogram, with one for each rank and class
GINI_RANKS, GINI_CLASSES = 1024, 16  # the most that the vectorised histogram takes
# Scores within this share of the node's weight are equal, so that rounding never picks a split.
TIE = 1e-12

NODE = np.dtype(
    [
        ("start", np.int32),
        ("stop", np.int32),
        ("depth", np.int32),
        ("middle", np.int32),  # the right child's first position, or 0 in a leaf
        ("next", np.int32),  # in the list of the nodes that wait
        ("first_value", np.int32),  # how many sparse values the rows before `start` store
        ("seed", np.uint64),
        ("column", np.int64),
        ("missing_left", np.int32),
        ("met_missing", np.int32),
        ("threshold", np.float64),
        ("gain", np.float64),
        ("impurity", np.float64),
        ("weight", np.float64),
    ]
)
# A column's best split: ranks up to `rank` go left. Its score is -inf if none is allowed. Only a
# random split has its threshold.
SPLIT = np.dtype(
    [(name, np.int64) for name in ("column", "varies", "rank", "missing_left")]
    + [("score", np.float64), ("threshold", np.float64)]
)
# A node that is being split: how many classes it has, and how many columns are to be searched.
OPEN_NODE = np.dtype(
    {
        "names": ["number", "n_classes", "n_columns", "term_sum"],
        "formats": [np.int64, np.int64, np.int64, np.float64],
        "itemsize": 128,  # so that no two share a cache line
    }
)
Node = Any  # one record of `NODE`
Split = Any  # one record of `SPLIT`
Columns = Any  # `DenseColumns` or `SparseColumns`


class Samples(NamedTuple):
    """The rows by position, and then each worker's merged samples."""

    rows: Array  # of the positions only
    labels: Array
    weights: Array
    counts: Array  # the rows that each stands for


class TreeParams(NamedTuple):
    """The criterion and the limits on growth, with shares turned into rows and weights."""

    is_entropy: bool
    is_random: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_leaf: float
    min_gain: float
    max_features: int


class NodeStats(NamedTuple):
    """The node that is being split."""

    start: Any  # int64, as are the next two
    stop: Any
    first_value: Any
    seed: int
    weight: float
    term_sum: float  # over its classes' weights: Σ w² for Gini, or Σ w log w for entropy
    classes: Array  # those that it has
    class_weights: Array
    class_counts: Array


class NodeColumn(NamedTuple):
    """A node's entries in one column. Their ranks are from `low` to below `low + span`."""

    entries: Array
    low: Any  # int64
    span: Any


class Scratch(NamedTuple):
    """The memory of growth, which serves tree after tree.

    But for the first three fields, the first axis is the worker, and the shapes are after it.
    """

    n_classes: int
    by_column: Array  # (stored values,): an open sparse node's entries, from its `first_value` on
    entries: Array  # flat, for `entry_buffers`: the larger the nodes, the fewer workers it serves
    # For the worker that owns a node.
    open_nodes: Array  # ()
    classes: Array
    class_weights: Array
    class_counts: Array
    splits: Array  # (columns,)
    permutation: Array  # (columns,), the identity between draws. Empty if all are searched.
    column_states: Array  # (columns, 2), zeros at first: see `DenseColumns` and `SparseColumns`
    used_columns: Array  # of a sparse node: their number, and then those that store a value
    # For the worker that tries a column. The histograms are zero between uses.
    side_sums: Array  # (3, classes)
    histograms: Array  # (2, bins): of weights and of rows
    buckets: Array  # of the radix sort
    gini_weights: Array  # (GINI_RANKS + 1, GINI_CLASSES)
    gini_counts: Array  # (GINI_RANKS,)


class Splitter(NamedTuple):
    """All that the search for a split needs."""

    columns: Columns
    samples: Samples
    params: TreeParams
    scratch: Scratch


class Builder(NamedTuple):
    """A tree while it grows."""

    splitter: Splitter
    labels: Array  # by row
    weights: Array
    nodes: Array  # (2 × rows,), most of them unused


@inline
def first_merged_sample(samples: Samples, scratch: Scratch, worker: int) -> int:
    """Return where a worker's merged samples start: one for each bin, then one for each class."""
    return len(samples.rows) + worker * (scratch.histograms.shape[2] + len(scratch.classes[0]))


@view
def entry_buffers(scratch: Scratch, worker: int, room: int) -> tuple[Array, Array]:
    """View a worker's two buffers, which have `room` for a node's rows and classes."""
    own = scratch.entries[2 * worker * room :]
    return own[:room], own[room : 2 * room]
