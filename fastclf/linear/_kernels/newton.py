"""The passes over the rows that Newton's method makes: for scores, gradients and curvatures."""

from typing import NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, add_many, dot_one, entry, row_span
from ..._core.simd import (
    Vector,
    full,
    lanes_in,
    lanes_of,
    lanes_where,
    load_part,
    maximum,
    minimum,
    positions,
    sqrt,
    store,
    store_part,
    total,
    where,
)
from ..._core.widening import widened
from .losses import Loss, UnitLabels, weighted_terms


class Planes(NamedTuple):
    """For each of `units`, the function x·vector + bias."""

    units: Array
    vectors: Array  # (len(units), columns or more)
    biases: Array


class GradientSums(NamedTuple):
    """What `add_gradients` writes to. Each side clips the rows' slopes to its own range."""

    sums: Array  # (chunks, units, sides, columns + 2): Σ slope [x, 1], and then the whole loss
    slope_ranges: Array  # (sides, 2)
    rows: Array  # (workers, tile), scratch
    slopes: Array  # the same


class UnitScores(NamedTuple):
    """One unit's score of each row. Empty `scores` stand for a curvature of 0 in every row."""

    unit: int
    scores: Array


class CurvatureChange(NamedTuple):
    """The change of the rows' curvatures, times their costs, from `old` scores to `new` ones."""

    loss: Loss
    targets: UnitLabels
    new: UnitScores
    old: UnitScores


@chunked
def write_scores(
    chunk: Chunk, offset: int, X: Matrix, weights: Array, planes: Planes, scores: Array
) -> None:
    """Write the planes' values to their units' rows of `scores` (units, rows), from `offset` on.

    A row without weight gets 0, since its values may be so large that they overflow.
    """
    rows = widened(X, offset + chunk.start, offset + chunk.stop, chunk.worker)
    for at, unit in enumerate(planes.units):
        vector, bias, out = planes.vectors[at], planes.biases[at], scores[unit]
        for row in range(offset + chunk.start, offset + chunk.stop):
            score = dot_one(rows, row, vector) + bias
            out[row] = score if weights[row] else 0.0


@chunked
def add_gradients(
    chunk: Chunk,
    offset: int,
    X: Matrix,
    loss: Loss,
    targets: UnitLabels,
    units: Array,
    scores: Array,
    out: GradientSums,
) -> None:
    """Add the gradient and the loss of a chunk of the rows to `out.sums[chunk.number]`."""
    rows, slopes, end = out.rows[chunk.worker], out.slopes[chunk.worker], offset + chunk.stop
    lanes = lanes_in(2, scores)
    for first in range(offset + chunk.start, end, len(rows)):
        n_rows = min(len(rows), end - first)
        values = widened(X, first, first + n_rows, chunk.worker)
        for at, unit in enumerate(units):
            for side in range(len(out.slope_ranges)):
                low, high = out.slope_ranges[side, 0], out.slope_ranges[side, 1]
                value_sum = slope_sum = full(lanes, 0, scores)
                for i in range(0, n_rows, lanes):
                    score = load_part(scores, (unit, first + i), lanes, n_rows - i)
                    terms = weighted_terms(loss, targets, unit, first + i, n_rows - i, score)
                    slope = minimum(high, maximum(low, terms[1]))
                    store_part(slopes, i, slope, n_rows - i)
                    value_sum, slope_sum = value_sum + terms[0], slope_sum + slope
                count = 0
                for i in range(n_rows):
                    own = slopes[i]
                    rows[count], slopes[count] = first + i, own
                    count += own != 0
                sums = out.sums[chunk.number, at, side]
                add_many(values, rows[:count], slopes, sums)
                sums[-2] += total(slope_sum)
                sums[-1] += total(value_sum)


@inline
def _curvatures(loss: Loss, targets: UnitLabels, at: UnitScores, row: int, count: int) -> Vector:
    scores = load_part(at.scores, row, lanes_in(2, at.scores), count)
    return weighted_terms(loss, targets, at.unit, row, count, scores)[2]


@chunked
def write_curvatures(
    chunk: Chunk, loss: Loss, targets: UnitLabels, at: UnitScores, curvatures: Array
) -> None:
    """Write each row's curvature, times its cost, to `curvatures` (rows,)."""
    for row in range(chunk.start, chunk.stop, lanes_in(2, curvatures)):
        count = chunk.stop - row
        store_part(curvatures, row, _curvatures(loss, targets, at, row, count), count)


@inline
def _changes(of: CurvatureChange, row: int, count: int) -> tuple[Vector, Vector]:
    """Return the changes of the rows from `row` on, and their new curvatures."""
    new = _curvatures(of.loss, of.targets, of.new, row, count)
    if len(of.old.scores):
        return new - _curvatures(of.loss, of.targets, of.old, row, count), new
    return new, new


@chunked
def count_changes(chunk: Chunk, of: CurvatureChange, counts: Array) -> None:
    """Write to `counts[chunk.number]` how many curvatures rose, fell, and aren't 0."""
    lanes = lanes_in(2, of.new.scores)
    n_risen = n_fallen = n_curved = full(lanes, 0, of.new.scores)
    for row in range(chunk.start, chunk.stop, lanes):
        change, new = _changes(of, row, chunk.stop - row)
        n_risen = where(change > 0, n_risen + 1, n_risen)
        n_fallen = where(change < 0, n_fallen + 1, n_fallen)
        n_curved = where(new > 0, n_curved + 1, n_curved)
    out = counts[chunk.number]
    out[0], out[1], out[2] = total(n_risen), total(n_fallen), total(n_curved)


@inline
def _list_positive(values: Vector, row: int, at: int, rows: Array, roots: Array) -> int:
    """Append the positive lanes' rows and square roots from `at` on. Return the next place."""
    lanes = lanes_where(values > 0)
    if lanes:
        values = sqrt(values)
    if lanes == (1 << lanes_of(values)) - 1:  # as at a cold start
        store(roots, at, values)
        for lane in range(lanes_of(values)):
            rows[at + lane] = row + lane
        return at + lanes_of(values)
    while lanes:
        lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
        rows[at], roots[at] = (
            row + lane,
            total(where(positions(lanes_of(values)) == lane, values, 0)),
        )
        at += 1
    return at


@chunked
def list_changes(
    chunk: Chunk, offset: int, of: CurvatureChange, starts: Array, rows: Array, roots: Array
) -> None:
    """List the rows from `offset` on whose curvature changed, with the square roots of by how much.

    Those that rose go from `starts[chunk.number, 0]` on, and those that fell from the other start.
    """
    risen, fallen = starts[chunk.number, 0], starts[chunk.number, 1]
    for row in range(offset + chunk.start, offset + chunk.stop, lanes_in(2, roots)):
        change = _changes(of, row, offset + chunk.stop - row)[0]
        risen = _list_positive(change, row, risen, rows, roots)
        fallen = _list_positive(0 - change, row, fallen, rows, roots)


@chunked
def add_squares(chunk: Chunk, X: Matrix, centre: Array, weights: Array, sums: Array) -> None:
    """Over each column's stored values, add up weight (x - centre)², and the weights.

    `sums` is (chunks, 2, columns + 1). Its last value gets all weights, which equals a column's to
    the last bit where that has no gaps.
    """
    squares, covered, whole = (
        sums[chunk.number, 0],
        sums[chunk.number, 1],
        sums[chunk.number, 1, -1],
    )
    for row in range(chunk.start, chunk.stop):
        if weights[row]:
            whole += weights[row]
            for position in range(*row_span(X, row)):
                column, value = entry(X, row, position)
                squares[column] += weights[row] * (value - centre[column]) ** 2
                covered[column] += weights[row]
    covered[-1] = whole
