"""Euclidean brute force on the register tile, which never stores a matrix of distances.

A row t is within the squared distance r of a query q only if q·t - ½‖t‖² ≥ ½(‖q‖² - r). The left
side, the score, is one tile, whose panels end in -½‖t‖². The right side is the query's threshold.
Floats are centred, scaled and multiplied in float32, and bytes exactly. The norms are lowered by
a bound on the rounding, so that no true neighbour is pruned.

Floats may also be rounded to bytes. By the triangle inequality, a neighbour's bytes are then within
√r of the query's, plus the distances that the two rows were moved by. The same holds for
projections of the rows, which only rounding can move apart.

Bytes are scored so fast that it pays to survey a part of them first, without measuring any, for a
distance within which k rows are sure to lie.

Wide rows of floats are scored in pieces, whose sums round less. Measuring one costs as much as
scoring dozens, so the search first scores many, and takes its first thresholds from the best.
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
    folded_maximum,
    full,
    lanes_in,
    lanes_where,
    largest,
    load,
    load_part,
    magnitude,
    maximum,
    prefetch,
    store,
    total,
)
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, offset_tile, store_tile, tile
from ..._core.words import pack_panel_words, pack_row_words
from .distances import QueryBatch, exact_distance, neighbor_work, pruning_bound, try_neighbor
from .heaps import PLACEHOLDER, heap_push

_LOWEST, _UNDERFLOW, _LARGEST_NORM = -3e38, 1e-30, 1e30
_MARGIN_SLACK = 1 + 2.0**-18  # for scores and thresholds in float32
_NORM_SLACK = 1 + 2.0**-12  # which undoes `_lower_bound`
_BLOCK_VALUES = 4096  # of the panels, which stay in the first-level cache while the queries pass
DEPTH = 512  # the most columns of floats in one sum on the tile
PACKED_COLUMNS = 16  # at once
_VALUES_AHEAD = 512  # to prefetch


class FloatPanels(NamedTuple):
    """The training rows, centred and scaled, in float32."""

    panels: Array  # (panels, columns + 1, tile width)
    scale: float  # which makes every row's norm at most 1
    centre: Array


class BytePanels(NamedTuple):
    """The training rows, with several bytes packed in each 32-bit word."""

    panels: Array  # (panels, words + 1, tile width)
    scale: float  # the levels in a unit of the rows, which is 1 unless they were rounded


Packed = FloatPanels | BytePanels


class TileQueries(NamedTuple):
    """The queries in the type that the panels were packed from."""

    rows: Array
    margins: Array  # by how much rounding may have lengthened each one's distances there, or empty


class QueryScratch(NamedTuple):
    """What each worker, along the first axis, holds for its chunk of the queries."""

    row_buffers: Array  # (workers, over depth)
    queries: Array  # (workers, chunk, depth), packed for the tile
    norms: Array  # (workers, chunk): theirs, squared and lowered
    thresholds: Array  # (workers, chunk)
    scores: Array  # (workers, the panels that are scored first, chunk, tile width)
    maxima: Array  # (workers, chunk, groups of rows), for `_bound_by_maxima`
    n_surveyed: int  # the panels that this goes through, or 0


def _pack_panel(packed: Packed, rows: Array, buffer: Array, panel: Array) -> None:
    """Write each of the training `rows` as a lane of their panel. `buffer` is scratch."""


def _pack_query(packed: Packed, X: Array, row: int, buffer: Array, out: Array) -> Any:
    """Write a query as a row of the tile, and return its lowered squared norm."""


@inline
def _lower_bound(norm: float, n_columns: int) -> float:
    """Lower a squared norm by the most that rounding in float32 can add to a score."""
    return norm * (1 - (min(n_columns, DEPTH) + n_columns // DEPTH + 8) * 2.0**-22)


@implements(_pack_panel, FloatPanels)
def _pack_float_panel(packed: FloatPanels, rows: Array, buffer: Array, panel: Array) -> None:
    n_columns, width = rows.shape[1], lanes_in(TILE_REGISTERS, panel)
    norms = full(width, 0, packed.centre)
    buffer[:] = 0
    for start in range(0, n_columns, PACKED_COLUMNS):
        count = min(PACKED_COLUMNS, n_columns - start)
        centre = load_part(packed.centre, start, PACKED_COLUMNS, count)
        for lane in range(len(rows)):
            prefetch(rows, (lane, start + 4 * PACKED_COLUMNS))
            values = load_part(rows, (lane, start), PACKED_COLUMNS, count)
            store(buffer, lane * PACKED_COLUMNS, (values - centre) * packed.scale)
        for column in range(count):
            own, out = buffer[column:], panel[start + column]
            for lane in range(width):
                out[lane] = own[lane * PACKED_COLUMNS]
        for column in range(start, start + count):
            x = full(width, load(panel, (column, 0), width), packed.centre)
            norms = fma(x, x, norms)
    store(panel, (n_columns, 0), norms * _lower_bound(-0.5, n_columns))


@implements(_pack_query, FloatPanels)
def _pack_float_query(packed: FloatPanels, X: Array, row: int, buffer: Array, out: Array) -> float:
    size, lanes = X.shape[1], lanes_in(2, buffer)
    read_row(X, row, packed.centre, buffer)
    sums = full(lanes, 0, buffer)
    for column in range(0, size, lanes):
        x = load_part(buffer, column, lanes, size - column) * packed.scale
        sums = fma(x, x, sums)
    norm = _lower_bound(total(sums), size)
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


@implements(_pack_panel, BytePanels)
def _pack_byte_panel(packed: BytePanels, rows: Array, buffer: Array, panel: Array) -> None:
    for lane in range(len(rows)):
        pack_panel_words(rows, lane, buffer[: len(panel) - 1], panel, lane)
        panel[-1, lane] -= _squared_norm(rows[lane]) // 2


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
            prefetch(X, (row, column + _VALUES_AHEAD))
            x = load_part(X, (row, column), lanes, count)
            farthest = maximum(farthest, magnitude(x - load_part(centre, column, lanes, count)))
    deviations[chunk.number] = largest(farthest)


@chunked
def pack_panels(chunk: Chunk, X: Array, row_buffers: Array, packed: Packed) -> None:
    """Write a chunk of the rows to its panel. `row_buffers` is each worker's scratch."""
    panel, buffer = packed.panels[chunk.number], row_buffers[chunk.worker]
    _pack_panel(packed, X[chunk.start : chunk.stop], buffer, panel)
    for lane in range(chunk.stop - chunk.start, panel.shape[1]):
        panel[-1, lane] = -(2**31)  # which hardly ever passes


@inline
def _threshold(batch: QueryBatch, query: int, norm: float, units: tuple[float, Array]) -> float:
    """Return the score that a row must pass, given the query's heap so far.

    `units` are the panels' scale, and the queries' margins.
    """
    scale, margins = units
    bound = pruning_bound(batch, query, 0) * scale * scale  # the norms allow for the sums' rounding
    if len(margins):
        bound = (math.sqrt(bound) + margins[query]) ** 2 * _MARGIN_SLACK
    return max((norm - bound) / 2 - _UNDERFLOW, _LOWEST)


@inner
def _try_candidates(
    batch: QueryBatch,
    units: tuple[float, Array],
    query: int,
    first: int,
    scores: Array,
    norms: Array,
    thresholds: Array,
) -> int:
    """Measure the rows, from `first`, whose `scores` pass, for the queries from `query` on.

    Raises the `thresholds` as the heaps improve, and returns the number of rows measured.
    """
    width, n_measured = lanes_in(TILE_REGISTERS, scores), 0
    for i in range(min(len(scores), len(norms))):
        passed = lanes_where(load(scores, (i, 0), width) > thresholds[i])
        while passed:
            lane, passed = trailing_zeros(passed), passed & (passed - 1)
            is_near = scores[i, lane] > thresholds[i] and first + lane < len(batch.data)
            n_measured += is_near
            if is_near and try_neighbor(batch, query + i, first + lane):
                thresholds[i] = _threshold(batch, query + i, norms[i], units)
    return n_measured


@inner
def _score_panel(queries: Array, panel: Array, scores: Array) -> None:
    """Write `scores` (queries, tile width), from `DEPTH` rows of the panel at a time."""
    width = lanes_in(TILE_REGISTERS, scores)
    for row in range(0, len(queries), TILE_ROWS):
        store_tile(scores, row, 0, offset_tile(queries[:, :DEPTH], row, panel), len(scores))
    for start in range(DEPTH, queries.shape[1], DEPTH):
        for row in range(0, len(queries), TILE_ROWS):
            sums = tile(queries[:, start : start + DEPTH], row, panel[start:], 0)
            for i in range(TILE_ROWS):
                at = row + i, 0
                store(scores, at, load(scores, at, width) + full(width, sums[i], scores))


@inner
def _bound_heap(batch: QueryBatch, query: int, first: int, scores: Array) -> None:
    """Bring an empty heap's placeholders in to the farthest of the k rows that score best.

    `scores` (panels, tile width) are those of the rows from `first` on.
    """
    distances, rows = batch.distances[query], batch.rows[query]
    width = lanes_in(TILE_REGISTERS, scores)
    for panel in range(len(scores)):
        passed = lanes_where(load(scores, (panel, 0), width) > -distances[0])
        while passed:
            lane, passed = trailing_zeros(passed), passed & (passed - 1)
            row = np.int64(first + panel * width + lane)
            if row < len(batch.data):
                heap_push(distances, rows, -np.float64(scores[panel, lane]), row)
    farthest = 0.0
    for row in rows:
        farthest = max(
            farthest, math.inf if row == PLACEHOLDER else exact_distance(batch, query, row)
        )
    for i in range(len(rows)):
        distances[i], rows[i] = farthest, PLACEHOLDER


@inner
def _survey(queries: Array, panels: Array, maxima: Array) -> None:
    """Deal the panels' rows into groups, and write each query's best score in each group."""
    lanes, (_, depth, width) = lanes_in(1, maxima), panels.shape
    block, n_slots = max(1, _BLOCK_VALUES // (depth * width)), maxima.shape[1] // lanes
    for i in range(len(maxima)):
        for group in range(0, maxima.shape[1], lanes):
            store(maxima, (i, group), full(lanes, -math.inf, maxima))
    for first in range(0, len(panels), block):
        for row in range(0, len(queries), TILE_ROWS):
            slot = first % n_slots
            for panel in panels[first : first + block]:
                sums = offset_tile(queries, row, panel)
                for i in range(TILE_ROWS):
                    at, best = (row + i, slot * lanes), full(lanes, folded_maximum(sums[i]), maxima)
                    store(maxima, at, maximum(best, load(maxima, at, lanes)))
                slot = slot + 1 if slot + 1 < n_slots else 0


@inner
def _bound_by_maxima(
    batch: QueryBatch, query: int, norm: float, units: tuple[float, Array], maxima: Array
) -> None:
    """Bring an empty heap's placeholders in to a distance that k groups of bytes reach."""
    distances, rows, (scale, margins) = batch.distances[query], batch.rows[query], units
    for group, score in enumerate(maxima):
        heap_push(distances, rows, -np.float64(score), np.int64(group))
    square = norm * _NORM_SLACK + 2 * distances[0] + 2
    square = max(square + abs(distances[0]) * (_MARGIN_SLACK - 1), 0.0)
    reach = (math.sqrt(square) + (margins[query] if len(margins) else 0.0)) / scale * _MARGIN_SLACK
    for i in range(len(rows)):
        distances[i] = reach if batch.metric.power == 2 else reach * reach / batch.metric.divisor
        rows[i] = PLACEHOLDER


@chunked
def search_panels(
    chunk: Chunk,
    whole: QueryBatch,
    packed: Packed,
    given: TileQueries,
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
    units = packed.scale, given.margins
    for i in range(len(thresholds)):
        thresholds[i] = math.inf
    for i in range(count):
        norms[i] = _pack_query(packed, given.rows, first_query + i, buffer, queries[i])
        thresholds[i] = _threshold(batch, first_query + i, norms[i], units)
    block, lanes = max(1, _BLOCK_VALUES // (depth * width)), lanes_in(1, thresholds)
    row_work = neighbor_work(batch, batch.data.shape[1])
    is_wide = isinstance(queries[0, 0], np.float32) and queries.shape[1] > DEPTH
    is_first = first == len(packed.panels) * part // len(remaining)
    is_bounding, maxima = is_first and len(scores) > 1, scratch.maxima[worker]
    if is_first and scratch.n_surveyed:
        _survey(queries, packed.panels[first : first + scratch.n_surveyed], maxima)
        for i in range(count):
            _bound_by_maxima(batch, first_query + i, norms[i], units, maxima[i])
            thresholds[i] = _threshold(batch, first_query + i, norms[i], units)
    while is_wide and first < end and budget > 0:
        n_scored = min(len(scores), end - first) if is_bounding else 1
        for i in range(n_scored):
            _score_panel(queries, packed.panels[first + i], scores[i])
        for i in range(count if is_bounding else 0):
            _bound_heap(batch, first_query + i, first * width, scores[:n_scored, i])
            thresholds[i] = _threshold(batch, first_query + i, norms[i], units)
            budget -= row_work * batch.rows.shape[1]
        for i in range(n_scored):
            budget -= row_work * _try_candidates(
                batch, units, first_query, first * width, scores[i], norms, thresholds
            )
            first, is_bounding = first + 1, False
            if budget <= 0:
                break
    tile_scores = scores[0, :TILE_ROWS]
    while first < end and budget > 0:
        for row in range(0, count, TILE_ROWS):
            own = thresholds[np.uint64(row) :]
            for panel in range(first, min(first + block, end)):
                sums = offset_tile(queries, row, packed.panels[panel])
                passed = 0
                for i in range(TILE_ROWS):
                    passed |= lanes_where(full(lanes, folded_maximum(sums[i]), own) > own[i])
                if passed:
                    store_tile(tile_scores, 0, 0, sums, TILE_ROWS)
                    query, start = first_query + row, panel * width
                    budget -= row_work * _try_candidates(
                        batch, units, query, start, tile_scores, norms[row:], own
                    )
        first += block
    remaining[part, number, 0], budgets[worker] = first, budget
