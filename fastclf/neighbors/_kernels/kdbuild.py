"""Building the kd-tree, breadth first. Threads share a level's nodes, and a large node's rows."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.random import bits, uniform
from ..._core.simd import full, lanes_in, largest, load, load_part, smallest, store, store_part
from .kdtree import DUPLICATES, LEAF, LEAF_ROWS, WIDTH, KdTree

N_SAMPLES = 12
_CHUNKS_PER_THREAD, _CHUNK_ROWS = 16, 1024


class BuildState(NamedTuple):
    """A tree while it is built."""

    nodes: Array
    order: Array
    queue: Array  # the next node to split, and the number of nodes
    marks: Array  # (rows,), scratch
    samples: Array  # (workers, over N_SAMPLES), scratch


@inline
def _choose_split(X: Array, sample: Array) -> tuple[int, float]:
    """Return the column in which the `sample` rows vary most, or -1, and a threshold in it."""
    best, best_spread, threshold = -1, 0.0, 0.0
    for column in range(X.shape[1]):
        low = high = np.float64(X[sample[0], column])
        mean, spread = 0.0, 0.0
        for row in sample:
            value = np.float64(X[row, column])
            mean, low, high = mean + value / N_SAMPLES, min(low, value), max(high, value)
        for row in sample:
            spread += abs(X[row, column] - mean)
        if low < high and spread > best_spread:
            best, best_spread, threshold = column, spread, mean if low <= mean < high else low
    return best, threshold


@inner
def _different_row(X: Array, rows: Array, first: int) -> int:
    """Return one of `rows` that differs from the `first`, or else that."""
    for row in rows:
        for column in range(X.shape[1]):
            if X[row, column] != X[first, column]:
                return row
    return first


@inline
def _copy(source: Array, target: Array) -> None:
    """Copy to the start of `target`, which may overlap `source` from below."""
    lanes = lanes_in(1, source)
    for at in range(0, len(source), lanes):
        store_part(target, at, load_part(source, at, lanes, len(source) - at), len(source) - at)


@chunked
def _partition_chunk(
    chunk: Chunk, X: Array, all_rows: Array, column: int, threshold: float, all_marks: Array
) -> None:
    """Put first, in their order, those of a chunk's rows that go left. Its first mark counts them.

    Marks come first, since waiting for the rows' values is most of a split.
    """
    rows, marks, n_left = all_rows[chunk.start : chunk.stop], all_marks[chunk.start :], 0
    for i in range(len(rows)):
        marks[i] = X[np.uint64(rows[i]), np.uint64(column)] <= threshold
    for i in range(len(rows)):
        row, is_left = rows[i], marks[i]
        rows[np.uint64(n_left)], marks[np.uint64(i - n_left)] = row, row
        n_left += is_left
    _copy(marks[: len(rows) - n_left], rows[n_left:])
    marks[0] = n_left


@inline
def _join_chunks(rows: Array, marks: Array) -> int:
    """Put the left rows of all chunks first, and return how many they are."""
    if len(rows) <= _CHUNK_ROWS:
        return marks[0]
    n_left = 0
    for start in range(0, len(rows), _CHUNK_ROWS):
        own, count = rows[start : start + _CHUNK_ROWS], marks[start]
        _copy(own[count:], marks[start - n_left :])
        _copy(own[:count], rows[n_left:])
        n_left += count
    _copy(marks[: len(rows) - n_left], rows[n_left:])
    return n_left


@chunked
def _partition_nodes(chunk: Chunk, pool: ThreadPool, X: Array, build: BuildState) -> None:
    """Split a chunk of the queued nodes. For now, `left` counts the rows that go there."""
    sample = build.samples[chunk.worker, :N_SAMPLES]
    for at in range(build.queue[0] + chunk.start, build.queue[0] + chunk.stop):
        node, key = build.nodes[at], bits(0, at)
        rows, marks = build.order[node.start : node.stop], build.marks[node.start :]
        if len(rows) <= LEAF_ROWS:
            continue
        for i in range(N_SAMPLES):
            sample[i] = rows[int(uniform(key, i) * len(rows))]
        column, threshold = _choose_split(X, sample)
        if column < 0:
            sample[1] = _different_row(X, rows, sample[0])
            column, threshold = _choose_split(X, sample)
        if column < 0:
            node.left = DUPLICATES
            continue
        _partition_chunk(pool, len(rows), _CHUNK_ROWS, X, rows, column, threshold, marks)
        node.left, node.column, node.threshold = _join_chunks(rows, marks), column, threshold


@kernel
def split_nodes(pool: ThreadPool, X: Array, build: BuildState, most_rows: int) -> None:
    """Split the queued nodes, through about `most_rows`, while `nodes` has room for children."""
    nodes, queue = build.nodes, build.queue
    while queue[0] < queue[1] < len(nodes) - 1 and most_rows > 0:
        first = end = queue[0]
        while end < min(queue[1], first + (len(nodes) - queue[1]) // 2) and most_rows > 0:
            most_rows, end = most_rows - (nodes[end].stop - nodes[end].start), end + 1
        size = 1 + (end - first) // (_CHUNKS_PER_THREAD * pool.size)
        _partition_nodes(pool, end - first, size, pool, X, build)
        for node in nodes[first:end]:
            if node.left > LEAF:
                middle, node.left, queue[1] = node.start + node.left, queue[1], queue[1] + 2
                left, right = nodes[node.left], nodes[node.left + 1]
                left.start, left.stop, left.depth = node.start, middle, node.depth + 1
                right.start, right.stop, right.depth = middle, node.stop, node.depth + 1
                left.left = right.left = LEAF
                left.column = right.column = left.threshold = right.threshold = 0
        queue[0] = end


@inline
def _open_branches(nodes: Array, n_leaves: Array, own: Array) -> int:
    """Replace the node `own[0]` by up to `WIDTH` of its descendants, and count those.

    The fullest is opened first, and only while it needs as many wide levels as that node. So
    the lowest wide nodes, which are the most, come out fullest.
    """
    count, most = 1, 1
    while most * WIDTH < n_leaves[own[0]]:
        most *= WIDTH
    while count < WIDTH:
        fullest = 0
        for lane in range(count):
            fullest = lane if n_leaves[own[lane]] > n_leaves[own[fullest]] else fullest
        if n_leaves[own[fullest]] <= most:
            break
        left = nodes[own[fullest]].left
        own[fullest], own[count], count = left, left + 1, count + 1
    return count


@kernel
def collapse(nodes: Array, n_leaves: Array, children: Array) -> int:
    """Write the wide nodes' `children`, which are zeros, and count the wide nodes.

    `n_leaves` (nodes,) is scratch.
    """
    for at in range(len(nodes) - 1, -1, -1):
        left = nodes[at].left
        n_leaves[at] = n_leaves[left] + n_leaves[left + 1] if left > LEAF else 1
    at, count = 0, 1
    while at < count:  # Until its turn, a wide node holds the number of the node that it opens.
        own, at = children[at], at + 1
        for lane in range(_open_branches(nodes, n_leaves, own)):
            if nodes[own[lane]].left > LEAF:
                children[count, 0], own[lane], count = own[lane], count, count + 1
            else:
                own[lane] = ~own[lane]
    return count


@inline
def _fill_leaf(X: Array, tree: KdTree, at: int, box: Array) -> None:
    node = tree.nodes[at]
    rows = tree.order[node.start : node.stop if node.left == LEAF else node.start + 1]
    values = tree.values[node.start * X.shape[1] :]
    for column in range(X.shape[1]):
        low = high = X[rows[0], column]
        for i, row in enumerate(rows):
            value = values[column * len(rows) + i] = X[row, column]
            low, high = min(low, value), max(high, value)
        box[column, 0], box[column, 1] = low, high


@chunked
def fill_leaves(chunk: Chunk, X: Array, tree: KdTree) -> None:
    """Write the values and boxes of the leaves in a chunk of the wide nodes. Empty other boxes."""
    for at in range(chunk.start, chunk.stop):
        boxes = tree.boxes[at]
        for column in range(X.shape[1]):
            store(boxes, (column, 0, 0), full(WIDTH, math.inf, boxes))
            store(boxes, (column, 1, 0), full(WIDTH, -math.inf, boxes))
        for lane in range(WIDTH):
            if tree.children[at, lane] < 0:
                _fill_leaf(X, tree, ~tree.children[at, lane], boxes[:, :, lane])


@kernel
def merge_boxes(tree: KdTree) -> None:
    """Write the box of each wide node, as the union of its children's."""
    boxes = tree.boxes
    for at in range(len(boxes) - 1, -1, -1):
        for lane in range(WIDTH):
            child = tree.children[at, lane]
            for column in range(boxes.shape[1] if child > 0 else 0):
                boxes[at, column, 0, lane] = smallest(load(boxes, (child, column, 0, 0), WIDTH))
                boxes[at, column, 1, lane] = largest(load(boxes, (child, column, 1, 0), WIDTH))
