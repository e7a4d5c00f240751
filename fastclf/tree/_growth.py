"""Growing a tree by CART (Breiman, Friedman, Olshen and Stone, 1984).

Each node takes the column j and the threshold t that minimise

    W(left) I(left) + W(right) I(right),    where left holds its rows with xⱼ ≤ t,

W is a side's weight, and I the Gini impurity 1 - Σ p² or the entropy -Σ p log₂ p of its classes'
shares p. Threads share the columns of the large nodes, and then the subtrees below those.
"""

import heapq

import numpy as np
from scipy import sparse

from .._base.source import Block
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.parallel import SERIAL, ThreadPool
from ._kernels.grow import FRONTIER, LEAST_PART_VALUES, grow
from ._kernels.state import NO_NODE, NODE, Builder, Columns, Samples, Scratch, Splitter, TreeParams
from ._ranking import rank_columns
from ._scratch import affordable_pool, allocate_scratch
from ._tree import Tree

_MOST_ROWS = 2**30
_SUBTREES_PER_THREAD = 16
_VALUES_BETWEEN_INTERRUPTS = 2 * 10**7


def grow_tree(
    block: Block, params: TreeParams, max_leaf_nodes: int | None, seed: int, unit_weight: float
) -> Tree:
    """Grow a tree on rows that all have weight: best first if the leaves are limited."""
    X, (n_rows, n_columns), is_sparse = block.X, block.X.shape, sparse.issparse(block.X)
    if n_rows > _MOST_ROWS or (is_sparse and X.nnz >= 2 * _MOST_ROWS):
        raise ValueError("A tree takes at most 2**30 rows, or 2**31 stored values. Use a sample.")
    pool = affordable_pool(pool_for(block.n_jobs, 200 * X.size), X)
    columns, draws = rank_columns(pool, X), params.max_features < n_columns
    scratch = allocate_scratch(pool.size, X, block.n_classes, draws=draws)
    rows, labels = np.arange(n_rows, dtype=np.uint32), block.codes.astype(np.uint32)
    builder = root_only(columns, rows, labels, block.weights, params, scratch, seed)
    row_values = 10 + (X.nnz // n_rows if is_sparse else min(n_columns, params.max_features))
    if max_leaf_nodes is None:
        grow_all(pool, builder, row_values)
    else:
        grow_best_first(pool, builder, row_values, max_leaf_nodes)
    return Tree.from_builder(pool, builder, unit_weight)


def root_only(
    columns: Columns,
    rows: Array,
    labels: Array,
    weights: Array,
    params: TreeParams,
    scratch: Scratch,
    seed: int,
) -> Builder:
    """Make a tree whose root holds these `rows`, which growth reorders. The rest is by row."""
    n_workers, _, n_bins = scratch.histograms.shape
    size = len(rows) + n_workers * (n_bins + scratch.classes.shape[1])
    samples = Samples(rows, np.empty(size, np.uint32), np.empty(size), np.ones(size, np.int32))
    samples.labels[: len(rows)], samples.weights[: len(rows)] = labels[rows], weights[rows]
    nodes = np.zeros(2 * len(rows), NODE)
    nodes["stop"][0], nodes["next"][0], nodes["seed"][0] = len(rows), NO_NODE, seed
    return Builder(Splitter(columns, samples, params, scratch), labels, weights, nodes)


def grow_all(pool: ThreadPool, builder: Builder, row_values: int) -> None:
    """Grow the whole tree, in calls short enough for Ctrl-C. A row counts as `row_values`."""
    n_rows, n_subtrees = len(builder.splitter.samples.rows), _SUBTREES_PER_THREAD * pool.size
    least_rows = _VALUES_BETWEEN_INTERRUPTS // (_SUBTREES_PER_THREAD * row_values)
    if pool.size > 1:
        least_rows = min(least_rows, max(n_rows // n_subtrees, LEAST_PART_VALUES // row_values))
        least_rows = min(least_rows, n_rows // pool.size)  # which each worker has room for
    roots = [0]
    if n_rows >= least_rows:
        roots = _split_large_nodes(pool, builder, 0, max(2, least_rows), row_values)
    frontiers = np.zeros(len(roots), FRONTIER)
    frontiers["first"] = roots
    while len(frontiers):
        count = min(len(frontiers), n_subtrees)
        budget = _VALUES_BETWEEN_INTERRUPTS * pool.size // max(count, pool.size)
        grow(pool, count, 1, SERIAL, builder, frontiers, 0, row_values, budget)
        frontiers = frontiers[frontiers["first"] != NO_NODE]


def _split_large_nodes(
    pool: ThreadPool, builder: Builder, first: int, least_rows: int, row_values: int
) -> list[int]:
    """Split the nodes that wait from the `first` on, and those below them that have `least_rows`.

    Return the smaller ones below those, unlinked, with the largest first.
    """
    frontiers, budget = np.array([(first, NO_NODE, 0, 0)], FRONTIER), _VALUES_BETWEEN_INTERRUPTS
    while frontiers["first"][0] != NO_NODE or frontiers["n_open"][0]:
        grow(SERIAL, 1, 1, pool, builder, frontiers, least_rows, row_values, budget)
    links, starts, stops = (builder.nodes[name] for name in ("next", "start", "stop"))
    number, deferred = frontiers["deferred"][0], []
    while number != NO_NODE:
        deferred.append((starts[number] - stops[number], int(number)))
        links[number], number = NO_NODE, links[number]
    return [number for _, number in sorted(deferred)]


def grow_best_first(
    pool: ThreadPool, builder: Builder, row_values: int, max_leaf_nodes: int
) -> None:
    """Split every leaf on trial, and keep the split that gains most. The others are undone."""
    nodes, new_leaves = builder.nodes, [0]
    frontier: list[tuple[float, int]] = []  # a heap of negated gains, and their nodes
    for n_leaves in range(1, max_leaf_nodes + 1):
        _split_large_nodes(pool, builder, new_leaves[0], _MOST_ROWS, row_values)
        for number in new_leaves:
            if nodes["middle"][number]:  # rounded, so that equal gains go by position
                heapq.heappush(frontier, (-float(f"{nodes['gain'][number]:.10e}"), number))
        if not frontier or n_leaves == max_leaf_nodes:
            break
        middle = int(nodes["middle"][heapq.heappop(frontier)[1]])
        new_leaves = [2 * middle, 2 * middle + 1]
        nodes["next"][2 * middle] = 2 * middle + 1
    nodes["middle"][[number for _, number in frontier]] = 0
