"""Gram values: the similarity of each of some source rows to each of many target rows.

Sources are read where they lie. Targets are first arranged for the product, in one of three
forms, and the operations below are written once for each:

    Panels    dense and centred, in tile-wide panels
    Postings  sparse: for each column, the targets that have a value in it
    Lookup    the user's own Gram matrix

A value depends on its two rows alone, to the last bit, so a cached one equals a fresh one.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline, kernel
from ..._core.parallel import Chunk, Team, chunked
from ..._core.rows import Rows, read_row
from ..._core.simd import Vector, fma, full, lanes_in, load, maximum, sqrt, store, where
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, store_tile, tile
from ..._core.vmath import decay, tanh

LINEAR, POLY, RBF, SIGMOID, EXPONENTIAL = range(5)

# A float64 squared distance below this share of the squared norms is rounding error. Its
# square root would be far from zero.
_DISTANCE_NOISE = 2.0**-48


class Similarity(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


class Points(NamedTuple):
    """The rows `X - centre`, and their squared norms in the working precision."""

    X: Rows
    centre: Array
    norms: Array


class Panels(NamedTuple):
    values: Array  # (panels, columns, tile width)
    norms: Array


class Postings(NamedTuple):
    starts: Array  # column c's entries are those from starts[c] up to starts[c + 1]
    targets: Array
    values: Array
    norms: Array


class Lookup(NamedTuple):
    columns: Array


Targets = Any  # one of the three


def arrange(targets: Targets, team: Team, points: Points, rows: Array, staging: Array) -> None:
    """Make `points[rows]` the targets. `staging` is scratch, (workers, tile rows, columns)."""


def stage(targets: Targets, points: Points, rows: Array, staged: Array) -> None:
    """Copy what `gram_block` needs of the sources `points[rows]` to `staged` (rows, columns)."""


def gram_block(
    targets: Targets,
    span: tuple[int, int],
    similarity: Similarity,
    points: Points,
    rows: Array,
    staged: Array,
    out: Array,
) -> None:
    """Write the Gram values of the staged sources and a span of targets to `out[source, :]`.

    The span starts at a multiple of the tile's width. `out` is filled up to the next multiple.
    """


@inline
def _finish(similarity: Similarity, products: Vector, norms: Vector) -> Vector:
    """Turn dot products into Gram values. `norms` is the sum of both rows' squared norms."""
    if similarity.kind == LINEAR:
        return products
    if similarity.kind == POLY:
        base, exponent = fma(products, similarity.gamma, similarity.coef0), similarity.degree
        power = where(base == base, 1, base)
        while exponent:
            if exponent & 1:
                power *= base
            base *= base
            exponent >>= 1
        return power
    if similarity.kind == SIGMOID:
        return tanh(fma(products, similarity.gamma, similarity.coef0))
    distances = maximum(0, fma(products, -2, norms))
    if similarity.kind == EXPONENTIAL:
        distances = where(distances < norms * _DISTANCE_NOISE, 0, sqrt(distances))
    return decay(distances * -similarity.gamma)


# Panels.


@chunked
def _pack(chunk: Chunk, points: Points, rows: Array, staging: Array, panels: Panels) -> None:
    panel, staged = panels.values[chunk.number], staging[chunk.worker]
    # A few rows at a time, so that each line of the panel is visited a few times, not 64.
    for first in range(chunk.start, chunk.stop, TILE_ROWS):
        count = min(TILE_ROWS, chunk.stop - first)
        for i in range(count):
            read_row(points.X, rows[first + i], points.centre, staged[i])
            panels.norms[first + i] = points.norms[rows[first + i]]
        lane = np.uint64(first - chunk.start)
        for column in range(panel.shape[0]):
            for i in range(TILE_ROWS):
                if i < count:
                    panel[column, lane + np.uint64(i)] = staged[i, column]


@implements(arrange, Panels)
def _arrange_panels(
    targets: Panels, team: Team, points: Points, rows: Array, staging: Array
) -> None:
    _pack(team, len(rows), targets.values.shape[2], points, rows, staging, targets)


@implements(stage, Panels)
def _stage_dense(targets: Panels, points: Points, rows: Array, staged: Array) -> None:
    for i in range(len(rows)):
        read_row(points.X, rows[i], points.centre, staged[i])


@implements(gram_block, Panels, inlined=False)
def _gram_panels(
    targets: Panels,
    span: tuple[int, int],
    similarity: Similarity,
    points: Points,
    rows: Array,
    staged: Array,
    out: Array,
) -> None:
    width, sources = lanes_in(TILE_REGISTERS, out), staged[: len(rows)]
    for target in range(span[0], span[1], width):
        panel, column = targets.values[target // width], target - span[0]
        for first in range(0, len(rows), TILE_ROWS):
            store_tile(out, first, column, tile(sources, first, panel, 0), len(rows))
        norms = load(targets.norms, target, width)
        for i in range(len(rows)):
            products = load(out, (i, column), width)
            store(out, (i, column), _finish(similarity, products, norms + points.norms[rows[i]]))


# Postings.


@implements(arrange, Postings, inlined=False)
def _arrange_postings(
    targets: Postings, team: Team, points: Points, rows: Array, staging: Array
) -> None:
    X, starts = points.X, targets.starts
    for column in range(len(starts)):
        starts[column] = 0
    for row in rows:
        for position in range(X.indptr[row], X.indptr[row + 1]):
            starts[X.indices[position]] += 1
    for column in range(1, len(starts)):
        starts[column] += starts[column - 1]
    # Filling each list from its end leaves it sorted, and leaves `starts` at its start.
    for target in range(len(rows) - 1, -1, -1):
        row = rows[target]
        targets.norms[target] = points.norms[row]
        for position in range(X.indptr[row], X.indptr[row + 1]):
            column = X.indices[position]
            starts[column] -= 1
            targets.targets[starts[column]] = target
            targets.values[starts[column]] = X.data[position]


@inline
def _first_from(targets: Array, low: int, high: int, wanted: int) -> int:
    """The first position from `low` to `high` whose target is at least `wanted`."""
    if low == high or targets[low] >= wanted:
        return low
    if targets[high - 1] < wanted:
        return high
    while low < high:
        middle = (low + high) // 2
        if targets[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@implements(gram_block, Postings, inlined=False)
def _gram_postings(
    targets: Postings,
    span: tuple[int, int],
    similarity: Similarity,
    points: Points,
    rows: Array,
    staged: Array,
    out: Array,
) -> None:
    X, width, offset = points.X, lanes_in(TILE_REGISTERS, out), np.uint64(span[0])
    for i in range(len(rows)):
        sums, row = out[i], rows[i]
        for column in range(0, span[1] - span[0], width):
            store(sums, column, full(width, 0, out))
        for position in range(X.indptr[row], X.indptr[row + 1]):
            feature, value = np.int64(X.indices[position]), X.data[position]
            end = targets.starts[feature + 1]
            low = _first_from(targets.targets, targets.starts[feature], end, span[0])
            high = _first_from(targets.targets, low, end, span[1])
            for at in range(np.uint64(low), np.uint64(high)):
                sums[targets.targets[at] - offset] += value * targets.values[at]
        for column in range(0, span[1] - span[0], width):
            norms = load(targets.norms, span[0] + column, width) + points.norms[row]
            store(sums, column, _finish(similarity, load(sums, column, width), norms))


# Lookup.


@implements(arrange, Lookup)
def _arrange_lookup(
    targets: Lookup, team: Team, points: Points, rows: Array, staging: Array
) -> None:
    for target in range(len(rows)):
        targets.columns[target] = rows[target]


@implements(stage, Lookup)
@implements(stage, Postings)
def _stage_nothing(targets: Targets, points: Points, rows: Array, staged: Array) -> None:
    pass


@implements(gram_block, Lookup)
def _gram_lookup(
    targets: Lookup,
    span: tuple[int, int],
    similarity: Similarity,
    points: Points,
    rows: Array,
    staged: Array,
    out: Array,
) -> None:
    for i in range(len(rows)):
        for target in range(span[0], span[1]):
            out[i, target - span[0]] = points.X[rows[i], targets.columns[target]]


@kernel
def arrange_targets(
    targets: Targets, team: Team, points: Points, rows: Array, staging: Array
) -> None:
    """`arrange`, for Python to call."""
    arrange(targets, team, points, rows, staging)
