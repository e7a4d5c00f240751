"""The best class of each dense row, from scores that may be drafted in float32."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.affine import affine_scores, panel_scores
from ..._core.jit import Array, inline
from ..._core.parallel import SERIAL, Chunk, chunked
from ..._core.rows import Matrix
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
    store_part,
    total,
    where,
)
from ..._core.widening import widened

UNSURE = -1

# For each lane: the best class, its score, the next best score, and NaN unless all were finite.
Ranking = tuple[Vector, Vector, Vector, Vector]


class Rounding(NamedTuple):
    """The rounding of a score: at most `error · (|x|·sizes + floor)`."""

    sizes: Array  # (columns,): each column's largest weight
    floor: float
    error: float  # 0 for float64


@inline
def _add_largest(X: Array, column: int, count: int, sizes: Array, sums: Vector) -> Vector:
    lanes, last = lanes_of(sums), len(X) - 1
    even = odd = full(lanes, 0, sizes)  # two maxima, so that neither waits for the other
    for row in range(0, len(X), 2):
        even = maximum(even, magnitude(load_part(X, (row, column), lanes, count)))
        odd = maximum(odd, magnitude(load_part(X, (min(row + 1, last), column), lanes, count)))
    return fma(maximum(even, odd), load_part(sizes, column, lanes, count), sums)


@inline
def _least_lead(X: Array, bound: Rounding) -> float:
    """Return the lead that rounding can't undo in any of the rows."""
    if not bound.error:
        return 0.0
    n_columns, lanes = X.shape[1], lanes_in(4, bound.sizes)
    whole = n_columns - n_columns % lanes
    sums = _add_largest(X, whole, n_columns - whole, bound.sizes, full(lanes, 0, bound.sizes))
    for column in range(0, whole, lanes):
        sums = _add_largest(X, column, lanes, bound.sizes, sums)
    return 2 * bound.error * (total(sums) + bound.floor)


@inline
def _no_ranking(scores: Array) -> Ranking:
    lanes = lanes_in(1, scores)
    zeros, lowest = full(lanes, 0, scores), full(lanes, -math.inf, scores)
    return zeros, lowest, lowest, zeros


@inline
def _ranked(ranking: Ranking, units: Any, scores: Vector, checked: Vector) -> Ranking:
    """Take in one more score for each lane. `checked` is what must be finite."""
    codes, best, second, zero_or_nan = ranking
    codes, second = where(scores > best, units, codes), maximum(second, minimum(best, scores))
    return codes, maximum(best, scores), second, fma(checked, 0, zero_or_nan)


@inline
def _decide_by_units(scores: Array, least_lead: float) -> int:
    """Return the code of one row, with its many `scores` across the lanes."""
    lanes, ranking = lanes_in(1, scores), _no_ranking(scores)
    units = full(lanes, positions(lanes), scores)
    for unit in range(0, len(scores), lanes):
        own = load_part(scores, unit, lanes, len(scores) - unit)
        ranking = _ranked(ranking, units, where(units < len(scores), own, -math.inf), own)
        units = units + lanes
    codes, best, second, zero_or_nan = ranking
    top = largest(best)
    code = smallest(where(best == top, codes, len(scores)))
    lead = top - largest(where(codes == code, second, best)) + total(zero_or_nan)
    return int(code) if lead > least_lead else UNSURE


@inline
def _decide_by_rows(scores: Array, least_lead: float, out: Array) -> None:
    """Write the codes of the rows, which lie across the lanes. `scores` is (units, rows)."""
    lanes = lanes_in(1, scores)
    for row in range(0, len(out), lanes):
        ranking, count = _no_ranking(scores), len(out) - row
        for unit in range(len(scores)):
            own = load_part(scores, (unit, row), lanes, count)
            ranking = _ranked(ranking, unit, own, own)
        codes, best, second, zero_or_nan = ranking
        is_sure = best - second + zero_or_nan > least_lead
        store_part(scores, (0, row), where(is_sure, codes, UNSURE), count)
    for row in range(len(out)):
        out[row] = scores[0, row]


@inline
def _decide_by_sign(scores: Array, out: Array) -> None:
    """Write the codes of the rows, from the float64 `scores` of a lone unit."""
    for row in range(len(out)):
        out[row] = np.intp(scores[row] > 0) if scores[row] * 0 == 0 else UNSURE


@chunked
def predict_rows(
    chunk: Chunk,
    X: Matrix,
    weights: Array,
    biases: Array,
    bound: Rounding,
    scratch: Array,
    codes: Array,
) -> None:
    """Write each row's class code, or `UNSURE` if a score isn't finite or rounding could decide.

    `weights` is a matrix, and `scratch` is (workers, units, rows at once). Or they are panels that
    hold the biases too, and (workers, rows at once, units).
    """
    scores, floats = scratch[chunk.worker], widened(X, chunk.start, chunk.stop, chunk.worker)
    at_once = scores.shape[1] if weights.ndim == 2 else len(scores)
    for first in range(chunk.start, chunk.stop, at_once):
        end = min(first + at_once, chunk.stop)
        rows, out = floats[first:end], codes[first:end]
        if weights.ndim == 2:
            affine_scores(SERIAL, len(rows), len(rows), rows, weights, biases, scores.T)
            if len(weights) == 1:
                _decide_by_sign(scores[0], out)
            else:
                _decide_by_rows(scores, _least_lead(rows, bound), out)
        else:
            panel_scores(SERIAL, len(rows), len(rows), rows, weights, scores)
            least_lead = _least_lead(rows, bound)
            for row in range(len(out)):
                out[row] = _decide_by_units(scores[row], least_lead)
