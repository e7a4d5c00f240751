"""A kd-tree with bounding boxes, whose branches and leaves are measured a vector at a time.

The search is that of Friedman, Bentley and Finkel (1977): depth first, the nearest child first,
and past every box that is farther than the k-th neighbour so far. It walks wide nodes, which each
stand for a few levels of the binary tree, as in ray tracing. Distances here are reduced.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.simd import full, lanes_where, load, maximum, popcount, store
from .distances import (
    QueryBatch,
    accumulate_lanes,
    is_within,
    neighbor_work,
    pruning_bound,
    try_neighbor,
)

LEAF_ROWS, WIDTH = 32, 8
# A node has the rows `order[start:stop]`, rising. Its children are `left` and the node after it.
NODE = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "depth", "left", "column")]
    + [("threshold", np.float64)]
)
# In place of `left`. DUPLICATES marks a leaf of any size whose rows are all the same.
LEAF, DUPLICATES = 0, -1


class KdTree(NamedTuple):
    """The nodes, the rows in the order of the leaves, and what a search reads of them."""

    nodes: Array
    order: Array
    children: Array  # (wide nodes, WIDTH): a later wide node, `~node` for a leaf, or 0 for none
    boxes: Array  # the children's: (wide nodes, columns, lowest and highest, WIDTH)
    values: Array  # flat. From `start * columns` on, a leaf's rows as (columns, rows).


class Stacks(NamedTuple):
    """Each worker's stack of the nodes that are still to visit."""

    children: Array  # (workers, over WIDTH for each level)
    distances: Array  # (workers, that + LEAF_ROWS): to their boxes, then scratch for one vector


@chunked
def find_leaves(chunk: Chunk, queries: Array, nodes: Array, leaves: Array) -> None:
    """Write to `leaves` (queries,), for each query, `start << 32 | query` of its own leaf.

    The queries step down in turns, so that none waits for memory.
    """
    for query in range(chunk.start, chunk.stop):
        leaves[query] = 0
    is_moving = True
    while is_moving:
        is_moving = False
        for query in range(chunk.start, chunk.stop):
            node = nodes[np.uint64(leaves[query])]
            child = node.left + (queries[query, np.uint64(node.column)] > node.threshold)
            leaves[query] += (node.left > LEAF) * (child - leaves[query])
            is_moving |= node.left > LEAF
    for query in range(chunk.start, chunk.stop):
        leaves[query] = nodes[leaves[query]].start << 32 | query


@inline
def _push_children(
    batch: QueryBatch, query: int, tree: KdTree, at: int, bound: float, top: tuple[Array, Array]
) -> int:
    """Stack those children of a wide node that are within `bound`, the nearest last. Count them."""
    (stack, distances), x, boxes = top, batch.queries[query], tree.boxes[at]
    sums = full(WIDTH, 0, x)
    for column in range(len(x)):
        below = full(WIDTH, load(boxes, (column, 0, 0), WIDTH), x) - x[column]
        above = x[column] - full(WIDTH, load(boxes, (column, 1, 0), WIDTH), x)
        sums = accumulate_lanes(batch.metric.bound_kind, sums, maximum(maximum(below, above), 0))
    is_empty = load(boxes, (0, 0, 0), WIDTH) > load(boxes, (0, 1, 0), WIDTH)
    passed = waiting = ~(lanes_where(sums > bound) | lanes_where(is_empty)) & ((1 << WIDTH) - 1)
    own = distances[-WIDTH:]
    store(own, 0, sums)
    while waiting:
        lane, waiting = trailing_zeros(waiting), waiting & (waiting - 1)
        # Its place is its rank, which takes no branch, as a sort would.
        farther = lanes_where(sums > own[lane]) | lanes_where(sums == own[lane]) & waiting
        place = popcount(farther & passed)
        stack[place], distances[place] = tree.children[at, lane], own[lane]
    return popcount(passed)


@inline
def _scan_leaf(
    batch: QueryBatch, query: int, tree: KdTree, at: int, bound: float, distances: Array
) -> tuple[float, int]:
    """Try those rows of leaf `at` that are within `bound`. Return the new bound, and how many."""
    node, x, n_tried = tree.nodes[at], batch.queries[query], 0
    rows, values = tree.order[node.start : node.stop], tree.values[node.start * len(x) :]
    if node.left == DUPLICATES:
        for row in rows:
            if not try_neighbor(batch, query, row):
                break
            n_tried += 1
        return pruning_bound(batch, query, len(x)), n_tried
    sums = full(LEAF_ROWS, 0, x)
    for column in range(len(x)):
        difference = full(LEAF_ROWS, load(values, column * len(rows), LEAF_ROWS), x) - x[column]
        sums = accumulate_lanes(batch.metric.bound_kind, sums, difference)
    passed = ~lanes_where(sums > bound) & ((1 << len(rows)) - 1)
    store(distances, 0, sums)
    while passed:
        lane, passed = trailing_zeros(passed), passed & (passed - 1)
        if is_within(distances[lane], bound):
            n_tried += 1
            if try_neighbor(batch, query, rows[lane]):
                bound = pruning_bound(batch, query, len(x))
    return bound, n_tried


@chunked
def search_tree(
    chunk: Chunk,
    batch: QueryBatch,
    tree: KdTree,
    order: Array,
    stacks: Stacks,
    n_leaves: Array,
    budgets: Array,
) -> None:
    """Fill the heaps of a chunk of the queries in `order`.

    Writes to `n_leaves` (queries,) how many leaves each one scanned, if the budget reached to it.
    """
    stack, distances = stacks.children[chunk.worker], stacks.distances[chunk.worker]
    to_rows, budget, n_columns = distances[len(stack) :], budgets[chunk.worker], tree.boxes.shape[1]
    node_work, row_work = 200 + 30 * n_columns, neighbor_work(batch, n_columns)
    for query in order[chunk.start : chunk.stop]:
        if budget <= 0:
            break
        stack[0], distances[0], size, count = 0, 0.0, 1, 0
        bound = pruning_bound(batch, query, n_columns)
        while size:
            size -= 1
            if not is_within(distances[size], bound):
                continue
            child, budget = stack[size], budget - node_work
            if child < 0:
                bound, n_tried = _scan_leaf(batch, query, tree, ~child, bound, to_rows)
                count, budget = count + 1, budget - n_tried * row_work
            else:
                top = stack[size:], distances[size:]
                size += _push_children(batch, query, tree, child, bound, top)
        n_leaves[query] = count
    budgets[chunk.worker] = budget
