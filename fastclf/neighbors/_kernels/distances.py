"""Exact distances, and the bound beyond which a row can't be a neighbour.

A reduced distance is the sum over the columns, before any root is taken: for the Euclidean
metric, the square. A search only proposes rows that a cheap bound can't rule out. Their distance
is then taken here, in float64 and in one way, so that all searches give the same neighbours.
Where the sum leaves the range of float64, the differences are first divided by the largest.

How many rows that takes depends on the data. So each search counts its work down from its worker's
entry of `budgets`, returns when that is spent, and can be called again to go on.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline, inner
from ..._core.rows import Csr, Matrix, row_span
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    largest,
    load,
    load_part,
    magnitude,
    maximum,
    total,
    where,
)
from .heaps import offer

# How differences add up: as squares, magnitudes, their maximum, their number, or other powers.
EUCLIDEAN, MANHATTAN, CHEBYSHEV, HAMMING, MINKOWSKI = range(5)
_UNIT_ROUNDING = 1e-12  # of the squared length of a unit row, even one of many thousand values
# Work, in the units of `_base.threads`: of one power, and of one level of a heap.
POWER_WORK, LEVEL_WORK = 200.0, 100.0
LEAST_REDUCED = 1e-290  # below which the terms that underflow may matter
_DOUBLES = np.zeros(1)  # for its type


class MetricParams(NamedTuple):
    """A metric as kernels take it: the distance is (reduced distance / divisor) ** (1 / power)."""

    kind: int
    power: float
    divisor: float  # 1, unless the power is
    bound_kind: int  # one that vectorises, for pruning. Its norm is never above MINKOWSKI's.


class QueryBatch(NamedTuple):
    """Queries, the training rows to search, and the heaps that take the neighbours."""

    metric: MetricParams
    data: Matrix
    queries: Matrix
    distances: Array  # (queries, k), at first infinite
    rows: Array  # (queries, k), at first beyond every row


@inline
def accumulate_lanes(kind: int, sums: Vector, differences: Vector) -> Vector:
    """Add a vector of differences to a reduced distance, lane by lane."""
    if kind == EUCLIDEAN:
        return fma(differences, differences, sums)
    if kind == MANHATTAN:
        return sums + magnitude(differences)
    if kind == CHEBYSHEV:
        return maximum(sums, magnitude(differences))
    return where(differences == 0, sums, sums + 1)


@inline
def reduce_lanes(kind: int, sums: Vector) -> float:
    """Combine the lanes of `accumulate_lanes` into one reduced distance."""
    return largest(sums) if kind == CHEBYSHEV else total(sums)


@inline
def accumulate(metric: MetricParams, sums: float, difference: float) -> float:
    """Add one column's difference to a reduced distance."""
    if metric.kind == EUCLIDEAN:
        return sums + difference * difference
    if metric.kind == CHEBYSHEV:
        return max(sums, abs(difference))
    if metric.kind == HAMMING:
        return sums + (difference != 0)
    return sums + (abs(difference) if metric.kind == MANHATTAN else abs(difference) ** metric.power)


@inline
def pruning_bound(batch: QueryBatch, query: int, n_terms: int) -> float:
    """Return the reduced distance, of the `bound_kind`, above which a row is no neighbour.

    It allows for the rounding of a sum of `n_terms` in float32.
    """
    metric, distance = batch.metric, batch.distances[query, 0]
    is_squared = metric.bound_kind == EUCLIDEAN and metric.power > 1
    slack = 1 + (n_terms + 16) * 2.0**-22
    return (distance * distance if is_squared else distance) * metric.divisor * slack + 1e-37


@inline
def is_within(reduced: float, bound: float) -> bool:
    """Tell whether a row may be a neighbour, by a reduced distance and the `pruning_bound`."""
    return reduced <= bound or bound > 3e38  # where a float32 sum may have overflowed


def _reduced_distance(
    data: Matrix, row: int, queries: Matrix, query: int, metric: MetricParams, unit: float
) -> Any:
    """Return the reduced distance between a row and a query, in float64.

    Only the kind MINKOWSKI takes a `unit` other than 1, by which it divides the differences.
    """


@implements(_reduced_distance, np.ndarray)
def _dense_reduced(
    data: Array, row: int, queries: Array, query: int, metric: MetricParams, unit: float
) -> float:
    if metric.kind == MINKOWSKI:
        powers = 0.0
        for column in range(data.shape[1]):
            difference = np.float64(data[row, column]) - queries[query, column]
            powers += abs(difference / unit) ** metric.power
        return powers
    lanes = lanes_in(2, _DOUBLES)
    sums, whole = full(lanes, 0, _DOUBLES), data.shape[1] - data.shape[1] % lanes
    for column in range(0, whole, lanes):
        x = full(lanes, load(data, (row, column), lanes), _DOUBLES)
        sums = accumulate_lanes(metric.kind, sums, x - load(queries, (query, column), lanes))
    for column in range(whole, data.shape[1], lanes):
        count = data.shape[1] - column
        x = full(lanes, load_part(data, (row, column), lanes, count), _DOUBLES)
        differences = x - load_part(queries, (query, column), lanes, count)
        sums = accumulate_lanes(metric.kind, sums, differences)
    return reduce_lanes(metric.kind, sums)


@implements(_reduced_distance, Csr)
def _sparse_reduced(
    data: Csr, row: int, queries: Csr, query: int, metric: MetricParams, unit: float
) -> float:
    (i, i_end), (j, j_end), sums = row_span(data, row), row_span(queries, query), 0.0
    while i < i_end or j < j_end:
        in_row = j == j_end or (i < i_end and data.indices[i] <= queries.indices[j])
        in_query = i == i_end or (j < j_end and queries.indices[j] <= data.indices[i])
        difference = (data.data[i] if in_row else 0.0) - (queries.data[j] if in_query else 0.0)
        sums, i, j = accumulate(metric, sums, difference / unit), i + in_row, j + in_query
    return sums


@inline
def neighbor_work(batch: QueryBatch, n_values: int) -> float:
    """Return the work of `try_neighbor`, for rows that differ in so many values."""
    value_work = POWER_WORK if batch.metric.kind == MINKOWSKI else 3.0
    return n_values * value_work + LEVEL_WORK * (2 + math.log2(batch.rows.shape[1]))


@inner
def _rescaled_distance(batch: QueryBatch, query: int, row: int) -> float:
    """Return a Minkowski distance whose powers overflow or underflow, as `hypot` would."""
    metric, data, queries, _, _ = batch
    chebyshev = MetricParams(CHEBYSHEV, 1.0, 1.0, CHEBYSHEV)
    unit = _reduced_distance(data, row, queries, query, chebyshev, 1.0)
    if not 0 < unit < math.inf:
        return unit
    minkowski = MetricParams(MINKOWSKI, metric.power, 1.0, metric.bound_kind)
    return unit * _reduced_distance(data, row, queries, query, minkowski, unit) ** (
        1 / metric.power
    )


@inline
def _cosine_distance(rounded: float) -> float:
    """Undo the rounding of unit rows, so that all at right angles tie at 1, and none exceeds 2."""
    return 1.0 if abs(rounded - 1) < _UNIT_ROUNDING else min(rounded, 2.0)


@inner
def exact_distance(batch: QueryBatch, query: int, row: int) -> float:
    """Return the exact distance between a query and a training row."""
    metric = batch.metric
    reduced = _reduced_distance(batch.data, row, batch.queries, query, metric, 1.0)
    if metric.power == 1:
        distance = reduced / metric.divisor
        return _cosine_distance(distance) if metric.kind == EUCLIDEAN else distance
    if not LEAST_REDUCED < reduced < math.inf:
        return _rescaled_distance(batch, query, row)
    return math.sqrt(reduced) if metric.power == 2 else reduced ** (1 / metric.power)


@inner
def try_neighbor(batch: QueryBatch, query: int, row: int) -> bool:
    """Measure a row, and offer it to the query's heap or list. Return whether it got in."""
    distance = exact_distance(batch, query, row)
    return offer(batch.distances[query], batch.rows[query], distance, row)
