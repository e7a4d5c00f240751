"""A forest's votes. A block of rows walks down tree after tree, so both stay in the cache."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr, Matrix
from ..._core.simd import full, lanes_in, largest, load_part, magnitude, maximum, prefetch, total
from .apply import SET_ROWS, mark_holders, node_at, unmark_holders, walk_sets
from .masks import mask_of
from .packed import FLAG_BITS, MISSING_LEFT, PackedTree, add_leaf

LEAST_WALKS = 256  # that step in turns. Fewer rows walk several trees at once.
_SETTLING_TREES, _SETTLING_MARGIN = 6, 1e-6


class PackedForest(NamedTuple):
    """Trees, one after another in the arrays of a `PackedTree`."""

    nodes: Array
    part_classes: Array
    part_weights: Array
    starts: Array  # (trees + 1, 2): each tree's first node and first part, and their ends
    most_at_once: int  # trees, whose nodes then count in 31 bits


class Ballot(NamedTuple):
    """What a walk is for. Of its two results, one is empty."""

    trees: tuple[int, int]  # their range
    sums: Array  # (rows, classes), to which each leaf's shares are added
    leaves: Array  # (rows, trees)
    in_bag: Array  # (trees of that range, rows), which have no vote, or empty
    may_settle: bool  # whether a row stops once no other class can catch up
    faults: Array  # (1,), set where a row holds infinity


class WalkScratch(NamedTuple):
    """X's flat `values`, and each worker's memory, whose shapes are after the worker's axis."""

    values: Array
    rows: Array  # (chunk,): those still to vote on, counted from the chunk's first
    walks: Array  # (3, chunk or `LEAST_WALKS`): leaves, their rows' offsets, and the active walks
    sets: Array  # for sparse rows, as in `apply_sparse`


@inline
def _tree_of(forest: PackedForest, number: int) -> PackedTree:
    first, part = forest.starts[number, 0], forest.starts[number, 1]
    return PackedTree(forest.nodes[first:], forest.part_classes[part:], forest.part_weights[part:])


@implements(node_at, PackedTree)
def _packed_node(tree: PackedTree, at: Any, n_columns: int) -> Any:
    node = tree.nodes[at]
    right = np.int64(at) + np.int64(node.right) if node.code >= 0 else 0
    missing_left = node.code & MISSING_LEFT != 0
    return np.int64(node.code >> FLAG_BITS), node.threshold, missing_left, np.int64(at) + 1, right


def _find_leaves(
    X: Matrix,
    forest: PackedForest,
    trees: tuple[int, int],
    block: tuple[int, Array, bool],
    scratch: WalkScratch,
    worker: int,
) -> None:
    """Write the leaf of each tree and row, by trees, to the worker's first `walks`.

    The `block` is its first row, the rows from there that walk, and whether any holds NaN.
    """


@inline
def _step_all(nodes: Array, values: Array, walks: Array, count: int, has_nan: bool) -> None:
    """Take walks, `node << 32 | slot`, down in turns, so that none waits for memory or a branch."""
    last, offsets, active = walks[0], walks[1], walks[2]
    while count:
        own, count = active[:count], 0
        for walk in own:
            node, slot = nodes[np.uint64(walk) >> np.uint64(32)], np.uint32(walk)
            code, right = np.int64(node.code), np.int64(node.right)
            is_split = mask_of(code >= 0)
            x = values[np.uint64(offsets[slot] + (code >> FLAG_BITS & is_split))]
            is_left = x <= node.threshold
            if has_nan:
                is_left |= (x != x) & (code & MISSING_LEFT != 0)
            step = right - (right - 1 & mask_of(is_left))
            last[slot], active[np.uint64(count)] = walk, walk + (step << 32)
            prefetch(nodes, (walk >> 32) + (step & is_split))
            count -= is_split


@implements(_find_leaves, np.ndarray)
def _dense_leaves(
    X: Array,
    forest: PackedForest,
    trees: tuple[int, int],
    block: tuple[int, Array, bool],
    scratch: WalkScratch,
    worker: int,
) -> None:
    (start, rows, has_nan), first = block, forest.starts[trees[0], 0]
    walks, count = scratch.walks[worker], 0
    leaves, offsets, active = walks[0], walks[1], walks[2]
    for tree in range(*trees):
        root = forest.starts[tree, 0] - first
        for row in rows:
            offsets[count], active[count], count = row * X.shape[1], root << 32 | count, count + 1
    nodes, values = forest.nodes[first:], scratch.values[start * X.shape[1] :]
    if has_nan:
        _step_all(nodes, values, walks, count, True)
    else:
        _step_all(nodes, values, walks, count, False)
    for number, tree in enumerate(range(*trees)):
        own, root = leaves[number * len(rows) :], forest.starts[tree, 0] - first
        for i in range(len(rows)):
            own[i] = (own[i] >> 32) - root


@implements(_find_leaves, Csr)
def _sparse_leaves(
    X: Csr,
    forest: PackedForest,
    trees: tuple[int, int],
    block: tuple[int, Array, bool],
    scratch: WalkScratch,
    worker: int,
) -> None:
    (start, rows, _), members = block, 0
    leaves, by_row = scratch.walks[worker, 0], scratch.walks[worker, 1, :SET_ROWS]
    for row in rows:
        members |= 1 << row
    for number, tree in enumerate(range(*trees)):
        walk_sets(_tree_of(forest, tree), X, start, members, scratch.sets[worker], by_row)
        for i, row in enumerate(rows):
            leaves[number * len(rows) + i] = by_row[row]


def _open_block(X: Matrix, start: int, stop: int, sets: Array) -> Any:
    """Prepare for those rows' walks, and return the range of their values."""


def _close_block(X: Matrix, start: int, stop: int, sets: Array) -> None:
    """Undo that."""


@implements(_open_block, np.ndarray)
def _open_dense(X: Array, start: int, stop: int, sets: Array) -> tuple[int, int]:
    return start * X.shape[1], stop * X.shape[1]


@implements(_close_block, np.ndarray)
def _close_dense(X: Array, start: int, stop: int, sets: Array) -> None:
    pass


@implements(_open_block, Csr)
def _open_sparse(X: Csr, start: int, stop: int, sets: Array) -> tuple[int, int]:
    mark_holders(X, start, stop, sets)
    return X.indptr[start], X.indptr[stop]


@implements(_close_block, Csr)
def _close_sparse(X: Csr, start: int, stop: int, sets: Array) -> None:
    unmark_holders(X, start, stop, sets)


@inline
def _scan(values: Array) -> tuple[bool, bool]:
    """Tell whether any value is infinite, and whether any may be NaN."""
    lanes = lanes_in(4, values)
    sizes = sums = full(lanes, 0, values)
    for start in range(0, len(values), lanes):
        own = magnitude(load_part(values, start, lanes, len(values) - start))
        sizes, sums = maximum(own, sizes), sums + own
    return largest(sizes) == math.inf, math.isnan(total(sums))


@inline
def _drop_settled(sums: Array, rows: Array, n_votes_left: int) -> int:
    """Keep the rows whose leading class may yet be caught, and return their number."""
    count = 0
    for row in rows:
        first = second = 0.0
        for own in sums[row]:
            first, second = max(first, own), max(second, min(first, own))
        rows[np.uint64(count)] = row
        count += first - second < n_votes_left + _SETTLING_MARGIN
    return count


@inline
def _record(
    forest: PackedForest, number: int, start: int, rows: Array, leaves: Array, ballot: Ballot
) -> None:
    tree, sums = _tree_of(forest, number), ballot.sums[start:]
    for i, row in enumerate(rows):
        leaf = np.uint64(leaves[i])
        if len(ballot.leaves):
            ballot.leaves[start + row, number] = leaf
        else:
            add_leaf(tree, leaf, tree.nodes[leaf].threshold, sums[np.uint64(row)])


@chunked
def walk(
    chunk: Chunk, forest: PackedForest, X: Matrix, first: int, ballot: Ballot, scratch: WalkScratch
) -> None:
    """Fill the `ballot` for a chunk of the rows from the `first` on. Votes add up in tree order."""
    start, stop, worker = first + chunk.start, first + chunk.stop, chunk.worker
    low, high = _open_block(X, start, stop, scratch.sets[worker])
    has_infinity, has_nan = _scan(scratch.values[low:high])
    if has_infinity:
        ballot.faults[0] = True
    rows, count, (tree, end) = scratch.rows[worker], stop - start, ballot.trees
    for row in range(count):
        rows[row] = row
    next_settling = (end + 1) // 2 + 1 if ballot.may_settle else end
    while tree < end:
        n_trees = min(max(1, LEAST_WALKS // max(count, 1)), forest.most_at_once, end - tree)
        if len(ballot.in_bag):
            in_bag, n_trees, count = ballot.in_bag[tree - ballot.trees[0], start:stop], 1, 0
            for row in range(len(in_bag)):
                rows[np.uint64(count)] = row
                count += not in_bag[row]
        block = start, rows[:count], has_nan
        _find_leaves(X, forest, (tree, tree + n_trees), block, scratch, worker)
        for number in range(n_trees):
            leaves = scratch.walks[worker, 0, number * count :]
            _record(forest, tree + number, start, rows[:count], leaves, ballot)
        tree += n_trees
        if next_settling <= tree < end:
            count = _drop_settled(ballot.sums[start:], rows[:count], end - tree)
            next_settling = tree + _SETTLING_TREES
    _close_block(X, start, stop, scratch.sets[worker])
