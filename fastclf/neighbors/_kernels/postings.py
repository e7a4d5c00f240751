"""Sparse brute force. Two rows' gaps add up to their sizes, less what shared columns save."""

import numpy as np

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr
from .nearest import LARGEST, SQUARES, Metric, Search, add_gap, consider

_KEPT = 1 - 1e-9  # of the sizes, so that the subtraction's rounding can't screen out a neighbour


@inline
def _size(metric: Metric, X: Csr, row: int) -> float:
    size = 0.0
    for value in X.data[X.indptr[row] : X.indptr[row + 1]]:
        size = add_gap(metric, size, np.float64(value))
    return 0.0 if metric.kind == LARGEST else size * _KEPT  # a maximum allows no such screen


@chunked
def measure_sizes(chunk: Chunk, metric: Metric, X: Csr, sizes: Array) -> None:
    for row in range(chunk.start, chunk.stop):
        sizes[row] = _size(metric, X, row)


@chunked
def merge_lists(chunk: Chunk, search: Search, columns: Csr, sizes: Array, savings: Array) -> None:
    """Search for a chunk of the queries. `savings` (workers, rows) is scratch of zeros."""
    metric, queries, saved = search.metric, search.queries, savings[chunk.worker]
    for query in range(chunk.start, chunk.stop):
        for position in range(queries.indptr[query], queries.indptr[query + 1]):
            column, x = np.int64(queries.indices[position]), np.float64(queries.data[position])
            span = slice(columns.indptr[column], columns.indptr[column + 1])
            rows, values, own = columns.indices[span], columns.data[span], add_gap(metric, 0.0, x)
            if metric.kind == SQUARES:
                for i in range(len(rows)):
                    saved[rows[i]] += 2 * x * values[i]
            elif metric.kind != LARGEST:
                for i in range(len(rows)):
                    apart = add_gap(metric, own, np.float64(values[i]))
                    saved[rows[i]] += apart - add_gap(metric, 0.0, x - values[i])
        bound, size = np.inf, _size(metric, queries, query)
        for row in range(len(sizes)):
            if not size + sizes[row] - saved[row] > bound and consider(search, query, row):
                bound = search.distances[query, 0] ** metric.power * metric.divisor
            saved[row] = 0
