"""What growth works on.

The samples are kept in an order in which each node has a range of positions. A split at position
p makes the nodes 2p and 2p + 1, so threads need not agree on numbers. The root is node 0.

A column's values at a node become entries, `rank << 32 | sample`, which sort by value. A sample is
a position, or else one of a worker's merged samples, which lie after the last position and each
stand for many rows of one rank and class. While a node is open, its samples' labels count only
the classes that it has, from 0 on.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, inline

NO_NODE = -1
SAMPLE_MASK = 2**32 - 1
MOST_BINS = 2**15  # of a histogram, with one for each rank and class
GINI_VALUES = 2**14  # the most that the vectorised histogram takes
FEW_CLASSES, GINI_CLASSES, SOME_CLASSES, MANY_CLASSES = 4, 8, 16, 32  # the lanes of its vectors
MOST_COARSE_BINS = 512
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
        ("n_values", np.int32),  # and how many its own rows do
        ("n_classes", np.int32),
        ("seed", np.uint64),
        ("column", np.int32),
        ("missing_left", np.int16),
        ("met_missing", np.int8),
        ("needs_float64", np.int8),  # to tell the values beside its threshold apart
        ("threshold", np.float64),
        ("gain", np.float64),
        ("weight", np.float64),
    ]
)
# A column's best split: ranks up to `rank` go left. Its score is -inf if none is allowed. Only a
# random split has its threshold. After a coarse search, the best score is from `score` to `bound`.
SPLIT = np.dtype(
    [(name, np.int32) for name in ("column", "swapped", "rank")]
    + [(name, np.int16) for name in ("varies", "missing_left")]
    + [(name, np.float64) for name in ("score", "bound", "threshold")]
)
# A node that is being split, and how many columns are to be searched. Those may have been drawn.
OPEN_NODE = np.dtype(
    {
        "names": ["number", "draws", "n_columns", "term_sum"],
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
    words: Array  # (words, positions): an open dense node's `DenseColumns.words`
    places: Array  # by row, for sparse columns: `node << 32 | position` in the last open node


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
    least_varying: int  # of a node's columns, short of which it draws more


class NodeStats(NamedTuple):
    """The node that is being split."""

    number: Any  # int64, as are the next four
    start: Any
    stop: Any
    first_value: Any
    n_values: Any
    seed: int
    weight: float
    term_sum: float  # over its classes' weights: Σ w² for Gini, or Σ w log w for entropy
    class_weights: Array  # of those that it has
    class_counts: Array


class NodeColumn(NamedTuple):
    """A node's entries in one column. Their ranks are from `low` to below `low + span`."""

    entries: Array
    low: Any  # int64
    span: Any


class TagSets(NamedTuple):
    """Where rows have several labels: the set of tags that each class stands for, and scratch."""

    starts: Array  # (classes + 1,), in `members`
    members: Array
    totals: Array  # (workers, tags): the weight of an open node's rows that have each
    sums: Array  # (workers, 2, tags): the same for the left side, and for a sparse column's zeros


class Scratch(NamedTuple):
    """The memory of growth, which serves tree after tree.

    But for the first four fields, the first axis is the worker, and the shapes are after it.
    """

    n_classes: int
    tags: Any  # `TagSets`, or None
    by_column: Array  # (stored values,): an open sparse node's entries, from its `first_value` on
    entries: Array  # flat, for `entry_buffers`: the larger the nodes, the fewer workers it serves
    # For the worker that owns a node.
    open_nodes: Array  # ()
    classes: Array  # the node's, in the order of its own labels
    own_labels: Array  # for each class, -1 between uses
    class_weights: Array
    class_counts: Array
    varying: Array  # (words,): the bits of the binary columns that vary in a dense node
    splits: Array  # (columns,)
    permutation: Array  # (columns,), the identity between draws. Empty if all are searched.
    column_states: (
        Array  # (columns, 2), zeros when a tree begins: see `DenseColumns` and `SparseColumns`
    )
    used_columns: Array  # of a sparse node: their number, and then those that store a value
    # For the worker that tries a column. The histograms are zero between uses.
    side_sums: Array  # (3, classes)
    histograms: Array  # (2, bins): of weights and of rows
    buckets: Array  # of the radix sort
    gini_weights: Array  # (GINI_VALUES,)
    gini_counts: Array  # (GINI_VALUES // FEW_CLASSES,)
    coarse_terms: Array  # (2, MOST_COARSE_BINS)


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
    nodes: Array  # (2 × rows,), most of them unused and unwritten


@inline
def xlogx(weight: float) -> float:
    return weight * math.log(weight) if weight > 0 else 0.0


@inline
def side_score(class_weights: Array, is_entropy: bool) -> tuple[float, float]:
    """Return one side's part in a split's score, which `split` defines, and its weight."""
    terms = weight = 0.0
    for own in class_weights:
        terms, weight = terms + (xlogx(own) if is_entropy else own * own), weight + own
    if is_entropy:
        return terms - xlogx(weight), weight
    return terms / weight if weight else 0.0, weight


@inline
def is_allowed(params: TreeParams, node: NodeStats, n_left: Any, least_weight: float) -> bool:
    """Tell whether both sides are large enough. `n_left` is read only under a limit on rows."""
    least = params.min_samples_leaf
    has_rows = least == 1 or least <= n_left <= node.stop - node.start - least
    return has_rows and least_weight > 0 and least_weight >= params.min_weight_leaf


@inline
def first_merged_sample(samples: Samples, scratch: Scratch, worker: int) -> int:
    """Return where a worker's merged samples start: one for each bin, then one for each class."""
    return len(samples.rows) + worker * (scratch.histograms.shape[2] + len(scratch.classes[0]))


@inline
def entry_buffers(scratch: Scratch, worker: int, room: int) -> tuple[Array, Array]:
    """View a worker's two buffers, which have `room` for a node's rows and classes."""
    own = scratch.entries[2 * worker * room :]
    return own[:room], own[room : 2 * room]
