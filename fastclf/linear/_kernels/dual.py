"""Dual coordinate descent, a row at a time, with shrinking. `_dual` states the problems.

The coefficients are kept at Σ α [x, constant]. The duality gap is then a sum with one term for each
row, and a pass adds those up as it goes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, shuffle
from ..._core.rows import Matrix, add_one, dot_one, prefetch_row
from ..._core.simd import prefetch
from .fetch import prefetch_span

# Where the descent stands. The pass has seen `position` of the `n_active` rows, and kept `n_kept`.
PASS_STATE = np.dtype(
    [(name, np.int64) for name in ("seed", "n_passes", "n_active", "position", "n_kept")]
    + [(name, np.float64) for name in ("gap", "violation", "last_violation")]
)
# A row's curvature times its cost is at least this, so that its step can't be lost in rounding.
_LEAST_CURVATURE = 1e-6
_NEAR, _FAR = 2, 8  # how many visits ahead a row's values are fetched, and its other figures


class DualData(NamedTuple):
    """The rows, with one norm, class code and cost for each."""

    X: Matrix
    constant: float
    norms: Array  # squared, with the constant
    codes: Array
    costs: Array


class OneVsRestDual(NamedTuple):
    """One class against the rest."""

    coefs: Array  # (columns + 1,)
    alphas: Array  # (rows,)
    label: int
    positive_weight: float  # the factor on the costs of that class
    is_squared: bool


class CrammerSingerDual(NamedTuple):
    """Crammer and Singer's problem. A row's α sum to 0, and only its own class's is positive."""

    coefs: Array  # (classes, columns + 1)
    alphas: Array  # (rows, classes)


Dual = Any  # one of the two


def visit(dual: Dual, examples: DualData, row: int, updates: bool, scratch: Array) -> Any:
    """Return the row's loss, its term of the gap, and its violation of the optimality conditions.

    The violation is negative where α rests against its bounds. Then optimise α, if asked.
    `scratch` has room for a value for each class.
    """


@inline
def _score(examples: DualData, row: int, coefs: Array) -> float:
    """Return the product of [x, constant] with `coefs`."""
    return dot_one(examples.X, row, coefs) + examples.constant * coefs[-1]


@inline
def _add_row(examples: DualData, row: int, step: float, coefs: Array) -> None:
    """Add `step` times [x, constant] to `coefs`."""
    if step:
        add_one(examples.X, row, step, coefs)
        coefs[-1] += step * examples.constant


@implements(visit, OneVsRestDual, inlined=False)
def _visit_one_vs_rest(
    dual: OneVsRestDual, examples: DualData, row: int, updates: bool, scratch: Array
) -> Any:
    is_positive = examples.codes[row] == dual.label
    sign, factor = (1.0, dual.positive_weight) if is_positive else (-1.0, 1.0)
    cost, alpha = factor * examples.costs[row], dual.alphas[row]
    slack = 1 - sign * _score(examples, row, dual.coefs)
    loss, ridge, upper = cost * max(slack, 0), 0.0, cost
    if dual.is_squared:
        loss, ridge, upper = loss * slack, 0.5 / cost, math.inf
    slope = slack - ridge * alpha
    if updates and slope:
        dual.alphas[row] = min(max(alpha + slope / (examples.norms[row] + ridge), 0), upper)
        _add_row(examples, row, sign * (dual.alphas[row] - alpha), dual.coefs)
    violation = slope if alpha == 0 else -slope if alpha == upper else abs(slope)
    return loss, loss - alpha * (slack - ridge * alpha / 2), violation


@implements(visit, CrammerSingerDual, inlined=False)
def _visit_crammer_singer(
    dual: CrammerSingerDual, examples: DualData, row: int, updates: bool, scratch: Array
) -> Any:
    own, cost = examples.codes[row], examples.costs[row]
    alphas, slopes, lowest = dual.alphas[row], scratch[: len(dual.coefs)], -1
    for m in range(len(slopes)):
        slopes[m] = _score(examples, row, dual.coefs[m]) + (m != own)
        if alphas[m] < cost * (m == own) and (lowest < 0 or slopes[m] < slopes[lowest]):
            lowest = m
    loss, dual_term, violation = 0.0, 0.0, -math.inf
    for m in range(len(slopes)):
        loss = max(loss, cost * (slopes[m] - slopes[own]))
        dual_term += alphas[m] * (slopes[own] - slopes[m])
        if m != lowest:
            violation = max(violation, slopes[m] - slopes[lowest])
    if updates and violation > 0:
        _solve_row(dual, examples, row, slopes)
    return loss, loss - dual_term, violation


@inline
def _solve_row(dual: CrammerSingerDual, examples: DualData, row: int, values: Array) -> None:
    """Find the row's best α from the slopes in `values`: a projection on a simplex."""
    own, cost = examples.codes[row], examples.costs[row]
    alphas = dual.alphas[row]
    curvature = max(examples.norms[row], _LEAST_CURVATURE / cost)
    for m in range(len(values)):
        values[m] += curvature * (cost * (m == own) - alphas[m])
    threshold = -math.inf
    for _ in range(len(values)):
        excess, count = -curvature * cost, 0
        for value in values:
            excess, count = excess + value * (value > threshold), count + (value > threshold)
        if not excess / count > threshold:
            break
        threshold = excess / count
    others = 0.0
    for m in range(len(values)):
        values[m] = min(threshold - values[m], 0) / curvature
        others += values[m] * (m != own)
    values[own] = min(-others, cost) if values[own] else cost
    for m in range(len(values)):
        _add_row(examples, row, values[m] - alphas[m], dual.coefs[m])
        alphas[m] = values[m]


@kernel
def add_rows(examples: DualData, start: int, stop: int, factors: Array, coefs: Array) -> None:
    """Add Σ factor [x, constant], over the rows from `start` to `stop`, to `coefs`."""
    for row in range(start, stop):
        _add_row(examples, row, factors[row], coefs)


@kernel
def score_rows(examples: DualData, rows: Array, coefs: Array, scores: Array) -> None:
    """Write the product of each of `rows`, as [x, constant], with `coefs`."""
    for at in range(len(rows)):
        scores[at] = _score(examples, rows[at], coefs)


@chunked
def measure_gap(
    chunk: Chunk,
    dual: Dual,
    examples: DualData,
    rows: Array,
    scratch: Array,
    violations: Array,
    sums: Array,
) -> None:
    """Write the violation of each of `rows`, and their loss and gap to `sums[chunk.number]`."""
    losses = gaps = 0.0
    for at in range(chunk.start, chunk.stop):
        loss, gap, violations[at] = visit(dual, examples, rows[at], False, scratch[chunk.worker])
        losses, gaps = losses + loss, gaps + gap
    sums[chunk.number, 0], sums[chunk.number, 1] = losses, gaps


def _prefetch_alphas(dual: Dual, row: int) -> None:
    """Start to fetch the row's α."""


@implements(_prefetch_alphas, OneVsRestDual)
def _prefetch_alpha(dual: OneVsRestDual, row: int) -> None:
    prefetch(dual.alphas, row)


@implements(_prefetch_alphas, CrammerSingerDual)
def _prefetch_first_alphas(dual: CrammerSingerDual, row: int) -> None:
    prefetch(dual.alphas, (row, 0))


@kernel
def coordinate_passes(
    dual: Dual,
    examples: DualData,
    rows: Array,
    scratch: Array,
    states: Array,
    tol: float,
    most_visits: int,
) -> int:
    """Pass over the active start of `rows` until a pass's gap is below `tol`. Return the visits.

    Fewer than `most_visits` means that it got there. Otherwise the next call goes on from
    `states`, which holds one `PASS_STATE`. It writes to `dual`, and shuffles and shrinks `rows`.
    """
    state = states[0]
    for n_visits in range(most_visits):
        if state.position == state.n_active:
            if state.gap <= tol or not state.n_kept:
                return n_visits
            state.n_active, state.position, state.n_kept = state.n_kept, 0, 0
            state.last_violation, state.violation, state.gap = state.violation, 0, 0
        if state.position == 0:
            state.n_passes += 1
            shuffle(bits(state.seed, state.n_passes), rows[: state.n_active])
        row = rows[state.position]
        prefetch_row(examples.X, rows[min(state.position + _NEAR, state.n_active - 1)])
        far = rows[min(state.position + _FAR, state.n_active - 1)]
        prefetch_span(examples.X, far)
        prefetch(examples.norms, far)
        prefetch(examples.codes, far)
        prefetch(examples.costs, far)
        _prefetch_alphas(dual, far)
        _, gap, violation = visit(dual, examples, row, True, scratch)
        state.gap += gap
        state.violation = max(state.violation, violation)
        rows[state.n_kept] = row
        state.n_kept += violation > -state.last_violation
        state.position += 1
    return most_visits
