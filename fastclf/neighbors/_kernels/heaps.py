"""Each query's k nearest rows so far, as a max-heap with the farthest on top.

Of equally far rows the later counts as farther, so the order in which they come doesn't matter.
"""

import numpy as np

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, entry, row_span

PLACEHOLDER = 2**63 - 1  # in place of a row. Any row that is no farther replaces it.


@inline
def _is_nearer(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _sift_down(distances: Array, rows: Array, size: int, distance: float, row: int) -> None:
    """Replace the top of a heap of `size` entries by this row, and restore the order."""
    at = 0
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
        _sift_down(distances, rows, len(rows), distance, row)
    return is_nearer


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
                heap_push(distances[query], rows[query], np.float64(distance), np.int64(row))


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
        distances, rows = all_distances[query], all_rows[query]
        for size in range(len(rows) - 1, 0, -1):
            distance, row = distances[size], rows[size]
            distances[size], rows[size] = distances[0], rows[0]
            _sift_down(distances, rows, size, distance, row)
