"""The order in which nodes are split. Those that wait form a list, linked by `next`.

Large nodes are split in batches, the largest first, and threads share all of a batch's columns.
Below them, each thread grows whole subtrees, depth first. Work is counted in values searched.
"""

import math
from typing import Any

import numpy as np

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, ThreadPool, chunked
from . import split, tags  # noqa: F401, for their bodies of the criterion
from .criterion import find_splits
from .node import begin_node, finish_node, node_stats
from .state import NO_NODE, Builder

# The first node that waits and the first that is deferred; the nodes of the batch under way, and
# how many parts of their columns have been searched.
FRONTIER = np.dtype([(name, np.int64) for name in ("first", "deferred", "n_open", "n_done")])
Frontier = Any  # one record of it

LEAST_PART_VALUES = 2**14
_PARTS_PER_THREAD = 16
_COLUMN_VALUES = 10  # what searching a column costs, even one that the node has no value in


@inline
def _n_rows(builder: Builder, number: int) -> int:
    return builder.nodes[number].stop - builder.nodes[number].start


@inline
def _open_values(builder: Builder, owner: int, row_values: int) -> int:
    """Return the work of searching the owner's node."""
    own = builder.splitter.scratch.open_nodes[owner]
    row_values = row_values if own.n_columns else _COLUMN_VALUES
    return row_values * _n_rows(builder, own.number) + _COLUMN_VALUES * own.n_columns


@inline
def _grow_depth_first(
    builder: Builder, frontier: Frontier, worker: int, row_values: int, budget: int
) -> None:
    nodes, scratch, first = builder.nodes, builder.splitter.scratch, frontier.first
    room = len(scratch.entries) // (2 * len(scratch.open_nodes))
    while first != NO_NODE and budget > 0:
        node = nodes[first]
        begin_node(builder, first, worker)
        finish_node(builder, worker, worker, room, 0)
        first, budget = np.int64(node.next), budget - _open_values(builder, worker, row_values)
        if node.middle:
            left = 2 * node.middle
            nodes[left].next, nodes[left + 1].next, first = left + 1, first, left
    frontier.first = first


@chunked
def _begin_nodes(chunk: Chunk, builder: Builder) -> None:
    begin_node(builder, builder.splitter.scratch.open_nodes[chunk.start].number, chunk.start)


@chunked
def _search_parts(chunk: Chunk, builder: Builder, n_done: int, n_parts: int, room: int) -> None:
    """Search one of the `n_parts` parts of an open node's columns."""
    (owner, part), scratch = divmod(n_done + chunk.start, n_parts), builder.splitter.scratch
    count = scratch.open_nodes[owner].n_columns
    splits = scratch.splits[owner, count * part // n_parts : count * (part + 1) // n_parts]
    node = node_stats(builder, owner)
    find_splits(scratch.tags, builder.splitter, node, owner, chunk.worker, room, splits, math.nan)


@chunked
def _finish_nodes(chunk: Chunk, builder: Builder, room: int) -> None:
    n_searched = builder.splitter.scratch.open_nodes[chunk.start].n_columns
    finish_node(builder, chunk.start, chunk.worker, room, n_searched)


@inline
def _enqueue(builder: Builder, frontier: Frontier, number: int, least_rows: int) -> None:
    """Let a node wait behind the larger ones, or defer it if it has under `least_rows`."""
    nodes, n_rows = builder.nodes, _n_rows(builder, number)
    if n_rows < least_rows:
        nodes[number].next, frontier.deferred = frontier.deferred, number
        return
    before, after = NO_NODE, frontier.first
    while after != NO_NODE and _n_rows(builder, after) > n_rows:
        before, after = after, np.int64(nodes[after].next)
    nodes[number].next = after
    if before == NO_NODE:
        frontier.first = number
    else:
        nodes[before].next = number


@inline
def _advance_batch(
    pool: ThreadPool, builder: Builder, frontier: Frontier, row_values: int, budget: int
) -> int:
    """Begin a batch if none is open, and search its columns for up to a `budget` on each thread.

    Return the work of a thread. Once all are searched, split the nodes, and set `n_done` to 0.
    """
    scratch = builder.splitter.scratch
    if not frontier.n_open:
        while frontier.first != NO_NODE and frontier.n_open < pool.size:
            scratch.open_nodes[frontier.n_open].number = frontier.first
            frontier.first, frontier.n_open = (
                builder.nodes[frontier.first].next,
                frontier.n_open + 1,
            )
        _begin_nodes(pool, frontier.n_open, 1, builder)
    n_rows, n_columns, n_values = 1, 1, 1  # the most that a node has
    for owner in range(frontier.n_open):
        n_rows = max(n_rows, _n_rows(builder, scratch.open_nodes[owner].number))
        n_columns = max(n_columns, scratch.open_nodes[owner].n_columns)
        n_values = max(n_values, _open_values(builder, owner, row_values))
    n_workers = min(pool.size, len(scratch.entries) // (2 * (n_rows + scratch.n_classes)))
    room = len(scratch.entries) // (2 * n_workers)
    pool = ThreadPool(n_workers, pool.address, pool.launcher)

    n_parts = max(_PARTS_PER_THREAD * n_workers // frontier.n_open, 8 * n_values // budget)
    n_parts = max(1, min(n_parts, n_columns, n_values // LEAST_PART_VALUES))
    part_values, n_left = n_values // n_parts, n_parts * frontier.n_open - frontier.n_done
    count = min(n_left, n_workers * (1 + budget // part_values))
    _search_parts(pool, count, 1, builder, frontier.n_done, n_parts, room)
    frontier.n_done = frontier.n_done + count if count < n_left else 0
    if not frontier.n_done:
        _finish_nodes(pool, frontier.n_open, 1, builder, room)
    return part_values * -(-count // n_workers)


@inline
def _grow_large_nodes(
    pool: ThreadPool,
    builder: Builder,
    frontier: Frontier,
    least_rows: int,
    row_values: int,
    budget: int,
) -> None:
    spent = 0
    while (frontier.n_open or frontier.first != NO_NODE) and 2 * spent < budget:
        spent += _advance_batch(pool, builder, frontier, row_values, budget)
        if frontier.n_done:
            continue
        for own in builder.splitter.scratch.open_nodes[: frontier.n_open]:
            middle = builder.nodes[own.number].middle
            for side in range(2 if middle else 0):
                _enqueue(builder, frontier, 2 * middle + side, least_rows)
        frontier.n_open = 0


@chunked
def grow(
    chunk: Chunk,
    pool: ThreadPool,
    builder: Builder,
    frontiers: Array,
    least_rows: int,
    row_values: int,
    budget: int,
) -> None:
    """Grow one of the `frontiers` for about a `budget` of values, at `row_values` a row.

    Without `least_rows`, each is a subtree. Otherwise `pool` shares the only one, and children with
    fewer rows are deferred. One kernel does both, so that the search is compiled once.
    """
    frontier = frontiers[chunk.start]
    if least_rows:
        _grow_large_nodes(pool, builder, frontier, least_rows, row_values, budget)
    else:
        _grow_depth_first(builder, frontier, chunk.worker, row_values, budget)
