"""A kd-tree with a bounding box on each node, whose leaves are screened a vector at a time."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline, inner, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, uniform
from ..._core.simd import full, lanes_in, lanes_where, load, load_part, maximum, store
from .nearest import Search, add_gaps, consider, over_lanes, reach

LEAF_ROWS = 32
N_SAMPLES = 12
# A node has the rows `order[start:stop]`, rising. Its children are `left` and the node after it.
NODE = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "depth", "left", "column")]
    + [("cut", np.float64)]
)
# In place of `left`. A POINT is a leaf of any size whose rows are all the same.
LEAF, POINT = 0, -1


class KdTree(NamedTuple):
    nodes: Array
    order: Array
    boxes: Array  # (nodes, lowest and highest, columns)
    values: Array  # flat. From `start * columns` on, a leaf's rows as (columns, rows).


@inline
def _widest(X: Array, sample: Array) -> tuple[int, float]:
    """The column in which the sample varies most, or -1, and a value that cuts it in two."""
    best, best_spread, cut = -1, 0.0, 0.0
    for column in range(X.shape[1]):
        low = high = np.float64(X[sample[0], column])
        mean, spread = 0.0, 0.0
        for row in sample:
            value = np.float64(X[row, column])
            mean, low, high = mean + value / N_SAMPLES, min(low, value), max(high, value)
        for row in sample:
            spread += abs(X[row, column] - mean)
        if low < high and spread > best_spread:
            best, best_spread, cut = column, spread, mean if low <= mean < high else low
    return best, cut


@inner
def _odd_one(X: Array, rows: Array, usual: int) -> int:
    """A row that differs from the `usual` one, or else that."""
    for row in rows:
        for column in range(X.shape[1]):
            if X[row, column] != X[usual, column]:
                return row
    return usual


@kernel
def split_nodes(
    X: Array, order: Array, nodes: Array, course: Array, most_rows: int, spare: Array, sample: Array
) -> None:
    """Split nodes in turn, through about `most_rows`. `course` is the next, and their count."""
    while course[0] < course[1] and most_rows > 0:
        node, key = nodes[course[0]], bits(0, course[0])
        rows = order[node.start : node.stop]
        course[0], most_rows = course[0] + 1, most_rows - len(rows)
        if len(rows) <= LEAF_ROWS:
            continue
        for i in range(N_SAMPLES):
            sample[i] = rows[int(uniform(key, i) * len(rows))]
        column, cut = _widest(X, sample)
        if column < 0:
            sample[1] = _odd_one(X, rows, sample[0])
            column, cut = _widest(X, sample)
        if column < 0:
            node.left = POINT
            continue
        n_low = n_high = 0
        for row in rows:
            is_low = X[row, column] <= cut
            rows[n_low], spare[n_high] = row, row
            n_low, n_high = n_low + is_low, n_high + (not is_low)
        for i in range(n_high):
            rows[n_low + i] = spare[i]
        node.left, node.column, node.cut, course[1] = course[1], column, cut, course[1] + 2
        low, high = nodes[node.left], nodes[node.left + 1]
        low.start, low.stop, high.stop = node.start, node.start + n_low, node.stop
        high.start, low.depth, high.depth = low.stop, node.depth + 1, node.depth + 1


@chunked
def fill_leaves(chunk: Chunk, X: Array, tree: KdTree) -> None:
    """Write the values and the boxes of the leaves among a chunk of the nodes."""
    for at in range(chunk.start, chunk.stop):
        node, lows, highs = tree.nodes[at], tree.boxes[at, 0], tree.boxes[at, 1]
        if node.left > LEAF:
            continue
        rows = tree.order[node.start : node.stop if node.left == LEAF else node.start + 1]
        values = tree.values[node.start * X.shape[1] :]
        for column in range(X.shape[1]):
            low = high = X[rows[0], column]
            for i, row in enumerate(rows):
                value = values[column * len(rows) + i] = X[row, column]
                low, high = min(low, value), max(high, value)
            lows[column], highs[column] = low, high


@kernel
def join_boxes(tree: KdTree) -> None:
    boxes = tree.boxes
    for at in range(len(boxes) - 1, -1, -1):
        left = tree.nodes[at].left
        for column in range(boxes.shape[2] if left > LEAF else 0):
            boxes[at, 0, column] = min(boxes[left, 0, column], boxes[left + 1, 0, column])
            boxes[at, 1, column] = max(boxes[left, 1, column], boxes[left + 1, 1, column])


@chunked
def find_homes(chunk: Chunk, queries: Array, nodes: Array, homes: Array) -> None:
    """Write where each query's own leaf starts. `homes` begin at 0, and queries step in turns."""
    is_moving = True
    while is_moving:
        is_moving = False
        for query in range(chunk.start, chunk.stop):
            node = nodes[np.uint64(homes[query])]
            child = node.left + (queries[query, np.uint64(node.column)] > node.cut)
            homes[query] += (node.left > LEAF) * (child - homes[query])
            is_moving |= node.left > LEAF
    for query in range(chunk.start, chunk.stop):
        homes[query] = nodes[homes[query]].start


@inline
def _gap_to_box(search: Search, query: int, box: Array) -> float:
    queries, lanes = search.queries, lanes_in(1, search.queries)
    sums = full(lanes, 0, queries)
    for column in range(0, box.shape[1], lanes):
        count = box.shape[1] - column
        x = load_part(queries, (query, column), lanes, count)
        below = load_part(box, (0, column), lanes, count) - x
        above = x - load_part(box, (1, column), lanes, count)
        sums = add_gaps(search.metric.screen, sums, maximum(maximum(below, above), 0))
    return np.float64(over_lanes(search.metric.screen, sums))


@inline
def _scan_leaf(
    search: Search, query: int, tree: KdTree, at: int, bound: float, gaps: Array
) -> float:
    """Return the new reach."""
    node, x = tree.nodes[at], search.queries[query]
    rows, values = tree.order[node.start : node.stop], tree.values[node.start * len(x) :]
    if node.left == POINT:
        for row in rows:
            if not consider(search, query, row):
                break
        return reach(search, query)
    sums = full(LEAF_ROWS, 0, x)
    for column in range(len(x)):
        gap = full(LEAF_ROWS, load(values, column * len(rows), LEAF_ROWS), x) - x[column]
        sums = add_gaps(search.metric.screen, sums, gap)
    passed = ~lanes_where(sums > bound) & ((1 << len(rows)) - 1)
    store(gaps, 0, sums)
    while passed:
        lane, passed = trailing_zeros(passed), passed & (passed - 1)
        if _is_within(gaps[lane], bound) and consider(search, query, rows[lane]):
            bound = reach(search, query)
    return bound


@inline
def _is_within(gap: float, bound: float) -> bool:
    return gap <= bound or bound > 3e38  # where a float32 gap may have overflowed


@chunked
def descend(
    chunk: Chunk,
    search: Search,
    tree: KdTree,
    turns: Array,
    stacks: Array,
    all_gaps: Array,
    n_leaves: Array,
) -> None:
    """Search for a chunk of the queries in `turns`, and write each one's `n_leaves` scanned.

    `stacks` (workers, depth + 2) and `all_gaps` (workers, that + leaf rows) are scratch.
    """
    stack, gaps = stacks[chunk.worker], all_gaps[chunk.worker]
    for query in turns[chunk.start : chunk.stop]:
        stack[0], gaps[0], size, bound, count = 0, 0.0, 1, np.inf, 0
        while size:
            size -= 1
            if not _is_within(gaps[size], bound):
                continue
            left = tree.nodes[stack[size]].left
            if left <= LEAF:
                bound = _scan_leaf(search, query, tree, stack[size], bound, gaps[len(stack) :])
                count += 1
                continue
            first = _gap_to_box(search, query, tree.boxes[left])
            second = _gap_to_box(search, query, tree.boxes[left + 1])
            stack[size], stack[size + 1] = left + (first <= second), left + (first > second)
            gaps[size], gaps[size + 1] = max(first, second), min(first, second)
            size += 2
        n_leaves[query] = count
