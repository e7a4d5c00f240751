"""The best class of each dense row, from scores that may be drafted in float32."""

import math
from typing import NamedTuple

from ..._core.affine import affine_scores, panel_scores
from ..._core.jit import Array, inline
from ..._core.parallel import SERIAL, Chunk, chunked
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    largest,
    load_part,
    magnitude,
    maximum,
    minimum,
    positions,
    smallest,
    total,
    where,
)

UNSURE = -1
_SHARING_ROWS = 4  # that have one bound
_MANY_CLASSES = 16  # to be worth comparing in vectors


class Rounding(NamedTuple):
    """The rounding of a score: at most `error · (|x|·sizes + floor)`."""

    sizes: Array  # (columns,): each column's largest weight
    floor: float
    error: float  # 0 for float64


@inline
def _add_largest(X: Array, row: int, column: int, count: int, sizes: Array, sums: Vector) -> Vector:
    lanes = lanes_of(sums)
    values = magnitude(load_part(X, (row, column), lanes, count))
    for i in range(1, _SHARING_ROWS):
        other = load_part(X, (min(row + i, len(X) - 1), column), lanes, count)
        values = maximum(values, magnitude(other))
    return fma(values, load_part(sizes, column, lanes, count), sums)


@inline
def _rounding(X: Array, row: int, bound: Rounding) -> float:
    """Bound the rounding in a few rows from `row` on, by each column's largest value."""
    n_columns, lanes = X.shape[1], lanes_in(2, bound.sizes)
    whole = n_columns - n_columns % lanes
    sums = _add_largest(X, row, whole, n_columns - whole, bound.sizes, full(lanes, 0, bound.sizes))
    for column in range(0, whole, lanes):
        sums = _add_largest(X, row, column, lanes, bound.sizes, sums)
    return bound.error * (total(sums) + bound.floor)


@inline
def _best_of_many(scores: Array) -> tuple[int, float]:
    """Do `_best_and_lead` in each lane, and then across them."""
    lanes = lanes_in(1, scores)
    best = second = full(lanes, -math.inf, scores)
    codes = zero_or_nan = full(lanes, 0, scores)
    units = full(lanes, positions(lanes), scores)
    for unit in range(0, len(scores), lanes):
        own = load_part(scores, unit, lanes, len(scores) - unit)
        zero_or_nan = fma(own, 0, zero_or_nan)
        own = where(units < len(scores), own, -math.inf)
        codes, units = where(own > best, units, codes), units + lanes
        second, best = maximum(second, minimum(best, own)), maximum(best, own)
    top = largest(best)
    code = smallest(where(best == top, codes, len(scores)))
    runner_up = largest(where(codes == code, second, best))
    return int(code), top - runner_up + total(zero_or_nan)


@inline
def _best_and_lead(scores: Array) -> tuple[int, float]:
    """Return the best class, and its lead over the next, which is NaN unless all are finite."""
    code, best, second, zero_or_nan = 0, scores[0], -math.inf, scores[0] - scores[0]
    if len(scores) >= _MANY_CLASSES:
        return _best_of_many(scores)
    for unit in range(1, len(scores)):
        score = scores[unit]
        # As arithmetic, since a branch here would be mispredicted.
        code = max(code, unit * (score > best))
        second, best = max(second, min(best, score)), max(best, score)
        zero_or_nan += score - score
    return code, best - second + zero_or_nan


@chunked
def predict_rows(
    chunk: Chunk,
    X: Array,
    weights: Array,
    biases: Array,
    bound: Rounding,
    scratch: Array,
    codes: Array,
) -> None:
    """Write each row's class code, or `UNSURE` if a score isn't finite or rounding could decide.

    `weights` is a matrix, or panels that hold the biases too.
    `scratch` is (workers, rows at once, units).
    """
    scores, least = scratch[chunk.worker], 0.0
    for first in range(chunk.start, chunk.stop, len(scores)):
        rows = X[first : min(first + len(scores), chunk.stop)]
        if weights.ndim == 2:
            affine_scores(SERIAL, len(rows), len(rows), rows, weights, biases, scores)
        else:
            panel_scores(SERIAL, len(rows), len(rows), rows, weights, scores)
        for i in range(len(rows)):
            if bound.error and i % _SHARING_ROWS == 0:
                least = 2 * _rounding(rows, i, bound)
            code, lead = _best_and_lead(scores[i])
            codes[first + i] = code if lead >= least else UNSURE
