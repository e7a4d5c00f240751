"""Each query's k nearest rows so far, as a max-heap with the farthest on top.

Of equally far rows the later counts as farther, so the order in which they come doesn't matter.

A search within a radius has a list in place of each heap. Its entry 0 holds the limit, where a heap
has its farthest distance, and -1 less the count of the rows below that. A full list counts on.
"""

import numpy as np

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, entry, row_span

PLACEHOLDER = 2**63 - 1  # in place of a row. Any row that is no farther replaces it.
_CROWDED = 24  # entries of a bucket
_LEAST_RANGE = 1e-290  # of the keys, so that dividing by it can't overflow


@inline
def _is_nearer(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _sift_down(
    distances: Array, rows: Array, at: int, size: int, distance: float, row: int
) -> None:
    """Replace entry `at` of a heap of `size` by this row, and restore the order below it."""
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        child = left + _is_nearer(distances[left], rows[left], distances[right], rows[right])
        if not _is_nearer(distance, row, distances[child], rows[child]):
            break
        distances[at], rows[at], at = distances[child], rows[child], child
    distances[at], rows[at] = distance, row


@inline
def heap_push(distances: Array, rows: Array, distance: float, row: int) -> bool:
    """Replace the farthest row if this one is nearer. Return whether it was."""
    is_nearer = _is_nearer(distance, row, distances[0], rows[0])
    if is_nearer:
        _sift_down(distances, rows, 0, len(rows), distance, row)
    return is_nearer


@inline
def offer(distances: Array, rows: Array, distance: float, row: int) -> bool:
    """Put a row on a heap or on a list, if it is near enough. Return whether it was."""
    if rows[0] >= 0:
        return heap_push(distances, rows, distance, row)
    is_near, at = distance < distances[0], -rows[0]
    if is_near:
        rows[0] -= 1
        if at < len(rows):
            distances[at], rows[at] = distance, row
    return is_near


@inline
def _sort_heap(distances: Array, rows: Array) -> None:
    for size in range(len(rows) - 1, 0, -1):
        distance, row = distances[size], rows[size]
        distances[size], rows[size] = distances[0], rows[0]
        _sift_down(distances, rows, 0, size, distance, row)


@chunked
def clear_heaps(chunk: Chunk, distances: Array, rows: Array) -> None:
    """Fill a chunk of the heaps (queries, k) with placeholders, which any row replaces."""
    for query in range(chunk.start, chunk.stop):
        for i in range(rows.shape[1]):
            distances[query, i], rows[query, i] = np.inf, PLACEHOLDER


@chunked
def push_distances(
    chunk: Chunk, matrix: Matrix, is_allowed: Array, distances: Array, rows: Array
) -> None:
    """Fill the heaps (queries, k) from a `matrix` of distances (queries, rows), dense or CSR."""
    for query in range(chunk.start, chunk.stop):
        for position in range(*row_span(matrix, query)):
            row, distance = entry(matrix, query, position)
            if is_allowed[row]:
                offer(distances[query], rows[query], np.float64(distance), np.int64(row))


@chunked
def merge_heaps(
    chunk: Chunk, part_distances: Array, part_rows: Array, distances: Array, rows: Array
) -> None:
    """Push on the heaps (queries, k) all that their parts (parts × queries, k) hold."""
    for query in range(chunk.start, chunk.stop):
        for part in range(query, len(part_rows), len(rows)):
            for i, row in enumerate(part_rows[part]):
                heap_push(distances[query], rows[query], part_distances[part, i], row)


@chunked
def sort_heaps(chunk: Chunk, all_distances: Array, all_rows: Array) -> None:
    """Sort a chunk of the heaps (queries, k) in place, with the nearest row first."""
    for query in range(chunk.start, chunk.stop):
        _sort_heap(all_distances[query], all_rows[query])


@inline
def _sort_by_buckets(given: tuple[Array, Array], ends: Array, keys: Array, values: Array) -> None:
    """Write the `given` pairs in rising order, through as many buckets of one width.

    A crowded bucket takes heapsort, and insertion does the little that is left. The keys are
    finite and at least 0, and `ends` is scratch.
    """
    count, lowest, highest = len(keys), given[0][0], given[0][0]
    for at in range(count):
        lowest, highest, ends[at] = min(lowest, given[0][at]), max(highest, given[0][at]), 0
    scale, start = (count - 1) / max(highest - lowest, _LEAST_RANGE), 0
    for at in range(count):
        ends[np.uint64((given[0][at] - lowest) * scale)] += 1
    for bucket in range(count):
        ends[bucket], start = start, start + ends[bucket]
    for at in range(count):
        own = np.uint64((given[0][at] - lowest) * scale)
        place = np.uint64(ends[own])
        keys[place], values[place], ends[own] = given[0][at], given[1][at], ends[own] + 1
    start = 0
    for end in ends[:count]:
        if end - start > _CROWDED:
            _heapsort(keys[start:end], values[start:end])
        start = end
    for at in range(1, count):
        key, value, to = keys[at], values[at], at
        while to and _is_nearer(key, value, keys[to - 1], values[to - 1]):
            keys[to], values[to], to = keys[to - 1], values[to - 1], to - 1
        keys[to], values[to] = key, value


@inline
def _heapsort(keys: Array, values: Array) -> None:
    for at in range(len(keys) // 2 - 1, -1, -1):
        _sift_down(keys, values, at, len(keys), keys[at], values[at])
    _sort_heap(keys, values)


@chunked
def sort_lists(
    chunk: Chunk,
    lists: tuple[Array, Array],
    counts: Array,
    starts: Array,
    scratch: Array,
    out: tuple[Array, Array],
) -> None:
    """Write each list that has room for its count to `out`, from its start on, in rising order.

    Both pairs are distances and rows, or the reverse: the first is what to sort by. The `lists` are
    (queries, 1 + capacity), `scratch` is (workers, that), and `out` is flat.
    """
    for query in range(chunk.start, chunk.stop):
        if 0 < counts[query] < lists[0].shape[1]:
            given = lists[0][query, 1:], lists[1][query, 1:]
            span = slice(starts[query], starts[query] + counts[query])
            _sort_by_buckets(given, scratch[chunk.worker], out[0][span], out[1][span])
