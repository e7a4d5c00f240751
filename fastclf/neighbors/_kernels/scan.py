"""Brute force without an index: the differences from each dense row, read where it lies."""

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.simd import Vector, full, lanes_in, load_part, prefetch
from .distances import (
    CHEBYSHEV,
    EUCLIDEAN,
    HAMMING,
    MANHATTAN,
    QueryBatch,
    accumulate_lanes,
    is_within,
    neighbor_work,
    pruning_bound,
    reduce_lanes,
    try_neighbor,
)

AT_ONCE = 4  # queries, which share each load of a row
_BLOCK_VALUES = 2**15  # of the rows, which stay in the second-level cache while the queries pass
_MOST_BLOCK_ROWS, _VALUES_AHEAD = 64, 512

Sums = tuple[Vector, ...]


@inline
def _add_columns(kind: int, x: Array, own: tuple[Array, ...], at: int, n: int, sums: Sums) -> Sums:
    lanes = lanes_in(1, own[0])
    values = full(lanes, load_part(x, at, lanes, n), own[0])
    return (
        accumulate_lanes(kind, sums[0], values - load_part(own[0], at, lanes, n)),
        accumulate_lanes(kind, sums[1], values - load_part(own[1], at, lanes, n)),
        accumulate_lanes(kind, sums[2], values - load_part(own[2], at, lanes, n)),
        accumulate_lanes(kind, sums[3], values - load_part(own[3], at, lanes, n)),
    )


@inline
def _scan(kind: int, batch: QueryBatch, query: int, first: int, end: int, bounds: Array) -> int:
    """Try those rows that are within the `bounds` of the queries from `query` on. Count them."""
    queries, last, n_tried = batch.queries[query:], len(bounds) - 1, 0
    own = queries[0], queries[min(1, last)], queries[min(2, last)], queries[min(3, last)]
    lanes, n_columns = lanes_in(1, queries), queries.shape[1]
    zero, whole = full(lanes, 0, queries), n_columns - n_columns % lanes
    for row in range(first, end):
        x = batch.data[row]
        sums = _add_columns(kind, x, own, whole, n_columns - whole, (zero, zero, zero, zero))
        for column in range(0, whole, lanes):
            prefetch(x, column + _VALUES_AHEAD)
            sums = _add_columns(kind, x, own, column, lanes, sums)
        reduced = (
            reduce_lanes(kind, sums[0]),
            reduce_lanes(kind, sums[1]),
            reduce_lanes(kind, sums[2]),
            reduce_lanes(kind, sums[3]),
        )
        for i in range(min(AT_ONCE, len(bounds))):
            if is_within(reduced[i], bounds[i]):
                n_tried += 1
                if try_neighbor(batch, query + i, row):
                    bounds[i] = pruning_bound(batch, query + i, n_columns)
    return n_tried


@inline
def _scan_by_kind(batch: QueryBatch, query: int, first: int, end: int, bounds: Array) -> int:
    """Do `_scan` with a constant kind, so that its inner loop has no branch."""
    if batch.metric.bound_kind == EUCLIDEAN:
        return _scan(EUCLIDEAN, batch, query, first, end, bounds)
    if batch.metric.bound_kind == MANHATTAN:
        return _scan(MANHATTAN, batch, query, first, end, bounds)
    if batch.metric.bound_kind == CHEBYSHEV:
        return _scan(CHEBYSHEV, batch, query, first, end, bounds)
    return _scan(HAMMING, batch, query, first, end, bounds)


@chunked
def scan_rows(
    chunk: Chunk, whole: QueryBatch, all_bounds: Array, remaining: Array, budgets: Array
) -> None:
    """Search one part of the rows for one block of the queries, as `search_panels` does.

    `all_bounds` (workers, queries in a block) is scratch, and `remaining` holds ranges of rows.
    """
    (part, number), worker = divmod(chunk.start, remaining.shape[1]), chunk.worker
    first, end, budget = remaining[part, number, 0], remaining[part, number, 1], budgets[worker]
    heaps, size, n_columns = part * len(whole.queries), all_bounds.shape[1], whole.data.shape[1]
    batch = QueryBatch(
        whole.metric, whole.data, whole.queries, whole.distances[heaps:], whole.rows[heaps:]
    )
    first_query = number * size
    bounds = all_bounds[worker, : len(whole.queries) - first_query]
    for i in range(len(bounds)):
        bounds[i] = pruning_bound(batch, first_query + i, n_columns)
    block = min(1 + _BLOCK_VALUES // n_columns, _MOST_BLOCK_ROWS)
    row_work = neighbor_work(batch, n_columns)
    while first < end and budget > 0:
        stop = min(first + block, end)
        for i in range(0, len(bounds), AT_ONCE):
            n_tried = _scan_by_kind(batch, first_query + i, first, stop, bounds[i:])
            budget -= n_tried * row_work + (stop - first) * (2 * n_columns + 100)
        first = stop
    remaining[part, number, 0], budgets[worker] = first, budget
