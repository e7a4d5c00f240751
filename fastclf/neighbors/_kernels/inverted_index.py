"""Brute force on sparse rows, through an inverted index.

The reduced distance between two rows is the sum of their reduced norms, less an overlap to which
only the columns that both store contribute. For the Euclidean metric, that is 2 x·z.

A Chebyshev distance is at least each row's largest magnitude, unless the other row stores a value
in that column too. There the overlap only marks which of the two bounds are lost.
"""

import numpy as np

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Csr
from .distances import (
    CHEBYSHEV,
    EUCLIDEAN,
    LEAST_REDUCED,
    MINKOWSKI,
    POWER_WORK,
    MetricParams,
    QueryBatch,
    accumulate,
    neighbor_work,
    try_neighbor,
)

_VALUE_WORK = 20.0  # of a stored value, but for any powers
_SHRINK = 1 - 1e-9  # of the norms, so that the subtraction's rounding can't prune a neighbour
_LARGEST_NORM = 1e307  # so that the sum of two is finite
_ROW_PEAK, _QUERY_PEAK = 1, 2


@inline
def _reduced_norm(metric: MetricParams, X: Csr, row: int) -> float:
    """Return a lower bound on the row's reduced distance from the origin."""
    norm = 0.0
    for value in X.data[X.indptr[row] : X.indptr[row + 1]]:
        norm = accumulate(metric, norm, np.float64(value))
    return norm if metric.kind == CHEBYSHEV else min(norm * _SHRINK, _LARGEST_NORM)


@inline
def _reduced_bound(batch: QueryBatch, query: int) -> float:
    """Return the reduced distance above which a row is no neighbour."""
    farthest = batch.distances[query, 0] / _SHRINK  # a power magnifies its rounding
    return farthest**batch.metric.power * batch.metric.divisor + LEAST_REDUCED


@chunked
def reduced_norms(chunk: Chunk, metric: MetricParams, X: Csr, norms: Array) -> None:
    """Write the `_reduced_norm` of a chunk of the rows to `norms` (rows,)."""
    for row in range(chunk.start, chunk.stop):
        norms[row] = _reduced_norm(metric, X, row)


@chunked
def search_postings(
    chunk: Chunk,
    batch: QueryBatch,
    postings: Csr,
    norms: Array,
    all_overlaps: Array,
    is_done: Array,
    budgets: Array,
) -> None:
    """Fill the heaps of a chunk of the queries, and mark them in `is_done` (queries,).

    `postings` is the training rows, transposed. `all_overlaps` (workers, rows) is scratch, and is
    zero before and after.
    """
    metric, queries, overlaps = batch.metric, batch.queries, all_overlaps[chunk.worker]
    budget, starts = budgets[chunk.worker], batch.data.indptr
    posting_work = _VALUE_WORK + 2 * POWER_WORK * (metric.kind == MINKOWSKI)
    for query in range(chunk.start, chunk.stop):
        if is_done[query] or budget <= 0:
            continue
        bound, norm = _reduced_bound(batch, query), _reduced_norm(metric, queries, query)
        for position in range(queries.indptr[query], queries.indptr[query + 1]):
            column, x = np.int64(queries.indices[position]), np.float64(queries.data[position])
            span = slice(postings.indptr[column], postings.indptr[column + 1])
            rows, values = postings.indices[span], postings.data[span]
            query_term, budget = accumulate(metric, 0.0, x), budget - len(rows) * posting_work
            if metric.kind == EUCLIDEAN:
                for i in range(len(rows)):
                    overlaps[rows[i]] += 2 * x * values[i]
            elif metric.kind == CHEBYSHEV:
                for i in range(len(rows)):
                    row = rows[i]
                    lost = _ROW_PEAK * (abs(values[i]) == norms[row])
                    overlaps[row] = int(overlaps[row]) | lost | _QUERY_PEAK * (abs(x) == norm)
            else:
                for i in range(len(rows)):
                    separately = accumulate(metric, query_term, np.float64(values[i]))
                    overlaps[rows[i]] += separately - accumulate(metric, 0.0, x - values[i])
        n_own, n_tried, n_values = queries.indptr[query + 1] - queries.indptr[query], 0, 0
        for row in range(len(norms)):
            if metric.kind == CHEBYSHEV:  # whose bound is exact, and a later row loses a tie
                lost = int(overlaps[row])
                least = max(norm * (not lost & _QUERY_PEAK), norms[row] * (not lost & _ROW_PEAK))
                is_pruned = least >= batch.distances[query, 0]
            else:
                is_pruned = norm + norms[row] - overlaps[row] > bound  # never by a NaN
            if not is_pruned:
                n_tried, n_values = n_tried + 1, n_values + n_own + starts[row + 1] - starts[row]
                if try_neighbor(batch, query, row):
                    bound = _reduced_bound(batch, query)
            overlaps[row] = 0
        # Merging two rows mispredicts a branch at every other value.
        budget -= n_tried * neighbor_work(batch, n_values // max(n_tried, 1))
        budget, is_done[query] = budget - _VALUE_WORK * (len(norms) + 4 * n_values), True
    budgets[chunk.worker] = budget
