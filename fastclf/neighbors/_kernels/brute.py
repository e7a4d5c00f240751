"""Euclidean brute force on the register tile, which never stores a matrix of distances.

A row t is within the squared distance r of a query q only if q·t - ½‖t‖² ≥ ½(‖q‖² - r). The left
side, the score, is one tile, whose panels end in -½‖t‖². The right side is the query's threshold.
Floats are centred, scaled and multiplied in float32, and bytes exactly. The norms are lowered by
a bound on the rounding, so that no true neighbour is pruned.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, implements, inline, inner
from ..._core.parallel import Chunk, chunked
from ..._core.rows import read_row
from ..._core.simd import (
    fma,
    full,
    lanes_in,
    lanes_where,
    largest,
    load,
    load_part,
    magnitude,
    maximum,
    total,
)
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, offset_tile, store_tile
from ..._core.words import pack_panel_words, pack_row_words
from .distances import QueryBatch, neighbor_work, pruning_bound, try_neighbor

_LOWEST, _UNDERFLOW, _LARGEST_NORM = -3e38, 1e-30, 1e30
_BLOCK_VALUES = 4096  # of the panels, which stay in the first-level cache while the queries pass


class FloatPanels(NamedTuple):
    """The training rows, centred and scaled, in float32."""

    panels: Array  # (panels, columns + 1, tile width)
    scale: float  # which makes every row's norm at most 1
    centre: Array


class BytePanels(NamedTuple):
    """The training rows, with several bytes packed in each 32-bit word."""

    panels: Array  # (panels, words + 1, tile width)
    scale: float  # 1


Packed = FloatPanels | BytePanels


class QueryScratch(NamedTuple):
    """What each worker, along the first axis, holds for its chunk of the queries."""

    row_buffers: Array  # (workers, over depth)
    queries: Array  # (workers, chunk, depth), packed for the tile
    norms: Array  # (workers, chunk): theirs, squared and lowered
    thresholds: Array  # (workers, chunk)
    scores: Array  # (workers, TILE_ROWS, tile width)


def _pack_row(packed: Packed, X: Array, row: int, buffer: Array, panel: Array, lane: int) -> None:
    """Write a training row as a lane of its panel. `buffer` is scratch."""


def _pack_query(packed: Packed, X: Array, row: int, buffer: Array, out: Array) -> Any:
    """Write a query as a row of the tile, and return its lowered squared norm."""


@inline
def _lower_bound(norm: float, n_columns: int) -> float:
    """Lower a squared norm by the most that rounding in float32 can add to a score."""
    return norm * (1 - (n_columns + 8) * 2.0**-22)


@inline
def _centre_row(packed: FloatPanels, X: Array, row: int, buffer: Array) -> float:
    """Write the centred row to `buffer`. Return its scaled squared norm, lowered."""
    size, lanes = X.shape[1], lanes_in(2, buffer)
    read_row(X, row, packed.centre, buffer)
    sums = full(lanes, 0, buffer)
    for column in range(0, size, lanes):
        x = load_part(buffer, column, lanes, size - column) * packed.scale
        sums = fma(x, x, sums)
    return _lower_bound(total(sums), size)


@implements(_pack_row, FloatPanels)
def _pack_float_row(
    packed: FloatPanels, X: Array, row: int, buffer: Array, panel: Array, lane: int
) -> None:
    panel[-1, lane] = -_centre_row(packed, X, row, buffer) / 2
    for column in range(X.shape[1]):
        panel[column, lane] = buffer[column] * packed.scale


@implements(_pack_query, FloatPanels)
def _pack_float_query(packed: FloatPanels, X: Array, row: int, buffer: Array, out: Array) -> float:
    norm = _centre_row(packed, X, row, buffer)
    # A query beyond float32's range prunes nothing.
    norm, scale = (norm, packed.scale) if norm < _LARGEST_NORM else (-math.inf, 0.0)
    for column in range(len(out)):
        out[column] = buffer[column] * scale
    return norm


@inline
def _squared_norm(values: Array) -> Any:
    square = np.int64(0)
    for at in range(len(values)):
        square += np.int64(values[at]) * np.int64(values[at])
    return square


@implements(_pack_row, BytePanels)
def _pack_byte_row(
    packed: BytePanels, X: Array, row: int, buffer: Array, panel: Array, lane: int
) -> None:
    pack_panel_words(X, row, buffer[: len(panel) - 1], panel, lane)
    panel[-1, lane] -= _squared_norm(X[row]) // 2


@implements(_pack_query, BytePanels)
def _pack_byte_query(packed: BytePanels, X: Array, row: int, buffer: Array, out: Array) -> float:
    pack_row_words(X, row, out)
    # The sums are exact, but they are compared in float32.
    return _lower_bound(_squared_norm(X[row]), X.shape[1])


@chunked
def max_deviations(chunk: Chunk, X: Array, centre: Array, deviations: Array) -> None:
    """Write to `deviations[chunk.number]` how far any of the chunk's values is from `centre`."""
    lanes = lanes_in(2, centre)
    farthest = full(lanes, 0, centre)
    for row in range(chunk.start, chunk.stop):
        for column in range(0, len(centre), lanes):
            count = len(centre) - column
            x = load_part(X, (row, column), lanes, count)
            farthest = maximum(farthest, magnitude(x - load_part(centre, column, lanes, count)))
    deviations[chunk.number] = largest(farthest)


@chunked
def pack_panels(chunk: Chunk, X: Array, row_buffers: Array, packed: Packed) -> None:
    """Write a chunk of the rows to its panel. `row_buffers` is each worker's scratch."""
    panel, buffer = packed.panels[chunk.number], row_buffers[chunk.worker]
    for lane in range(chunk.stop - chunk.start):
        _pack_row(packed, X, chunk.start + lane, buffer, panel, lane)
    for lane in range(chunk.stop - chunk.start, panel.shape[1]):
        panel[-1, lane] = -(2**31)  # which hardly ever passes


@inline
def _threshold(batch: QueryBatch, query: int, norm: float, scale: float) -> float:
    """Return the score that a row must pass, given the query's heap so far."""
    return max((norm - pruning_bound(batch, query) * scale * scale) / 2 - _UNDERFLOW, _LOWEST)


@inner
def _try_candidates(
    batch: QueryBatch,
    scale: float,
    query: int,
    first: int,
    scores: Array,
    norms: Array,
    thresholds: Array,
) -> int:
    """Measure the rows, from `first`, whose `scores` pass, for the tile that starts at `query`.

    Raises the `thresholds` as the heaps improve, and returns the number of rows measured.
    """
    width, n_measured = lanes_in(TILE_REGISTERS, scores), 0
    for i in range(min(TILE_ROWS, len(norms))):
        passed = lanes_where(load(scores, (i, 0), width) > thresholds[i])
        while passed:
            lane, passed = trailing_zeros(passed), passed & (passed - 1)
            is_near = scores[i, lane] > thresholds[i] and first + lane < len(batch.data)
            n_measured += is_near
            if is_near and try_neighbor(batch, query + i, first + lane):
                thresholds[i] = _threshold(batch, query + i, norms[i], scale)
    return n_measured


@chunked
def search_panels(
    chunk: Chunk,
    whole: QueryBatch,
    packed: Packed,
    scratch: QueryScratch,
    remaining: Array,
    budgets: Array,
) -> None:
    """Search one part of the panels for one block of the queries.

    Each part has heaps of its own, after those of the last. `remaining` (parts, blocks, 2) is the
    range of panels that each search has still to go through. Only measuring rows counts toward the
    budget.
    """
    (part, number), worker = divmod(chunk.start, remaining.shape[1]), chunk.worker
    first, end, budget = remaining[part, number, 0], remaining[part, number, 1], budgets[worker]
    if budget <= 0 or first >= end:
        return
    heaps, size = part * len(whole.queries), scratch.queries.shape[1]
    batch = QueryBatch(
        whole.metric, whole.data, whole.queries, whole.distances[heaps:], whole.rows[heaps:]
    )
    first_query, count = number * size, min(size, len(whole.queries) - number * size)
    buffer, scores = scratch.row_buffers[worker], scratch.scores[worker]
    queries, norms = scratch.queries[worker, :count], scratch.norms[worker, :count]
    thresholds, (_, depth, width) = scratch.thresholds[worker], packed.panels.shape
    for i in range(len(thresholds)):
        thresholds[i] = math.inf
    for i in range(count):
        norms[i] = _pack_query(packed, batch.queries, first_query + i, buffer, queries[i])
        thresholds[i] = _threshold(batch, first_query + i, norms[i], packed.scale)
    block, lanes = max(1, _BLOCK_VALUES // (depth * width)), lanes_in(TILE_REGISTERS, thresholds)
    row_work = neighbor_work(batch, batch.data.shape[1])
    while first < end and budget > 0:
        for row in range(0, count, TILE_ROWS):
            own = thresholds[np.uint64(row) :]
            for panel in range(first, min(first + block, end)):
                sums = offset_tile(queries, row, packed.panels[panel])
                excess = full(lanes, sums[0], own) - own[0]
                for i in range(1, TILE_ROWS):
                    excess = maximum(excess, full(lanes, sums[i], own) - own[i])
                if lanes_where(excess > 0):
                    store_tile(scores, 0, 0, sums, TILE_ROWS)
                    query, start = first_query + row, panel * width
                    budget -= row_work * _try_candidates(
                        batch, packed.scale, query, start, scores, norms[row:], own
                    )
        first += block
    remaining[part, number, 0], budgets[worker] = first, budget
