"""The log loss of the softmax, for rows that lie across the lanes.

`terms` is (classes, rows). Two classes have one unit, and the first class's score is 0.
"""

from ...._core.jit import Array, inline, inner
from ...._core.parallel import Chunk, chunked
from ...._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    load_part,
    maximum,
    store_part,
    total,
    where,
)
from ...._core.vmath import exp_nonpositive, log

_SERIES_LIMIT = 1e-4


@inline
def _log1p(x: Vector) -> Vector:
    """log(1 + x) for x ≥ 0. A Newton step brings `log` to the precision of float64."""
    rough = log(1.0 + x)
    refined = rough + fma(1.0 + x, exp_nonpositive(0.0 - rough), -1.0)
    return where(x < _SERIES_LIMIT, x * fma(x, fma(x, fma(x, -1 / 4, 1 / 3), -1 / 2), 1.0), refined)


@inner
def softmax_terms(terms: Array, labels: Array, weights: Array, gives_slopes: bool) -> float:
    """Turn scores into weighted slopes, or into probabilities. Return the weighted loss.

    The other classes are summed apart from a row's own, so that a tiny loss keeps its digits.
    """
    lanes = lanes_in(2, weights)
    losses = full(lanes, 0, weights)
    for row in range(0, len(weights), lanes):
        count = len(weights) - row
        label, weight = load_part(labels, row, lanes, count), load_part(weights, row, lanes, count)
        top = load_part(terms, (0, row), lanes, count)
        for k in range(1, len(terms)):
            top = maximum(top, load_part(terms, (k, row), lanes, count))
        own_score = own = others = full(lanes, 0, weights)
        for k in range(len(terms)):
            score = load_part(terms, (k, row), lanes, count) - top
            power, is_own = exp_nonpositive(score), label == k
            store_part(terms, (k, row), power, count)
            own_score, own = where(is_own, score, own_score), where(is_own, power, own)
            others += where(is_own, 0, power)
        losses = fma(weight, _log1p(own - 1.0 + others) - own_score, losses)
        factor = (weight if gives_slopes else full(lanes, 1, weights)) / (own + others)
        for k in range(len(terms)):
            power = load_part(terms, (k, row), lanes, count)
            if gives_slopes:
                power = where(label == k, 0.0 - others, power)
            store_part(terms, (k, row), factor * power, count)
    return total(losses)


@chunked
def write_slopes(chunk: Chunk, terms: Array, labels: Array, weights: Array, losses: Array) -> None:
    """Turn a chunk of the rows' scores into slopes, and write their loss to `losses`."""
    rows = slice(chunk.start, chunk.stop)
    losses[chunk.number] = softmax_terms(terms[:, rows], labels[rows], weights[rows], True)
