"""The line search of Newton's method: each unit's step to the least objective along a direction.

The objective is convex, so the search looks for the step at which its slope passes 0. It reads the
loss along the line from the rows' scores, or from a table of slopes that one pass has filled.
"""

import math
from typing import Any, NamedTuple

from ..._core.jit import Array, implements, inner
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.simd import fma, full, lanes_in, load_part, store_part, total
from .losses import Loss, UnitLabels, loss_terms, sign_and_cost, weighted_terms

CHUNK_ROWS = 2**11  # of a pass that reads the rows' scores, but not their values
_MOST_TRIALS = 60
_ARMIJO_SHARE = 0.1  # of the decrease that the first slope promises


class LineSearch(NamedTuple):
    """What is known of each line beforehand, and when to stop. The arrays are (lines,)."""

    first_losses: Array  # at step 0
    first_slopes: Array  # of the whole objective, at step 0
    penalty_slopes: Array  # of all but the loss, at step 0
    penalty_curvatures: Array
    tol: float  # the share of the first slope that may remain
    max_step: float = math.inf
    prefers_full_step: bool = False  # whether to take the step 1 if it meets Armijo's condition


class ScoredLines(NamedTuple):
    """The loss along each line, from the rows' scores and their rates of change with the step."""

    loss: Loss
    targets: UnitLabels
    units: Array  # (lines,)
    scores: Array  # (units, rows)
    rates: Array  # (units, rows)
    common_rates: Array  # (lines,): where this isn't 0, it is every row's rate
    pool: ThreadPool  # for the rows of one line
    sums: Array  # (lines, chunks of rows, 3), scratch


class TabulatedLines(NamedTuple):
    """The loss along each line, from its slopes at some steps."""

    steps: Array  # rising from 0
    slopes: Array  # (lines, steps)


def loss_along(lines: Any, at: int, step: float) -> Any:
    """Return the loss after `step` along the line `at`, with its slope and its curvature."""


@chunked
def _sum_along(chunk: Chunk, lines: ScoredLines, at: int, step: float) -> None:
    """Write a chunk's share of `loss_along` to `lines.sums`."""
    unit, common_rate = lines.units[at], lines.common_rates[at]
    scores, rates = lines.scores[unit], lines.rates[unit]
    lanes = lanes_in(2, scores)
    value = slope = curvature = full(lanes, 0, scores)
    for row in range(chunk.start, chunk.stop, lanes):
        count = chunk.stop - row
        rate = full(lanes, common_rate, rates)
        if not common_rate:
            rate = load_part(rates, row, lanes, count)
        score = fma(rate, step, load_part(scores, row, lanes, count))
        terms = weighted_terms(lines.loss, lines.targets, unit, row, count, score)
        value, slope = value + terms[0], fma(terms[1], rate, slope)
        curvature = fma(terms[2] * rate, rate, curvature)
    out = lines.sums[at, chunk.number]
    out[0], out[1], out[2] = total(value), total(slope), total(curvature)


@implements(loss_along, ScoredLines, inlined=False)
def _loss_from_scores(lines: ScoredLines, at: int, step: float) -> tuple[float, float, float]:
    _sum_along(lines.pool, lines.scores.shape[1], CHUNK_ROWS, lines, at, step)
    sums, value, slope, curvature = lines.sums[at], 0.0, 0.0, 0.0
    for i in range(len(sums)):
        value, slope, curvature = value + sums[i, 0], slope + sums[i, 1], curvature + sums[i, 2]
    return value, slope, curvature


@implements(loss_along, TabulatedLines, inlined=False)
def _loss_from_table(lines: TabulatedLines, at: int, step: float) -> tuple[float, float, float]:
    steps, slopes, right = lines.steps, lines.slopes[at], 1
    while right < len(steps) - 1 and steps[right] < step:
        right += 1
    curvature = (slopes[right] - slopes[right - 1]) / (steps[right] - steps[right - 1])
    # The value isn't known, so Armijo's condition never holds.
    return math.inf, slopes[right] - (steps[right] - step) * curvature, curvature


@inner
def best_step(search: LineSearch, lines: Any, at: int) -> float:
    """Run Newton's method on the slope along one line, within a shrinking bracket."""
    first_slope = search.first_slopes[at]
    if not first_slope < 0:
        return 0.0
    penalty_slope, penalty_curvature = search.penalty_slopes[at], search.penalty_curvatures[at]
    sufficient = search.first_losses[at] + _ARMIJO_SHARE * first_slope
    low, high, step = 0.0, math.inf, 1.0
    for _ in range(_MOST_TRIALS):
        value, slope, curvature = loss_along(lines, at, step)
        value += step * (penalty_slope + step * penalty_curvature / 2)
        slope += penalty_slope + step * penalty_curvature
        if step == search.max_step and slope < 0:
            break
        if step == 1 and search.prefers_full_step and value < sufficient:
            break
        low, high = (step, high) if slope < 0 else (low, step)
        guess = step - slope / (curvature + penalty_curvature)
        if abs(slope) <= -search.tol * first_slope or abs(guess - step) < 1e-13 * step:
            break
        step = guess if low < guess < high else min(2 * step, (low + high) / 2)
        step = min(step, search.max_step)
    return step


@chunked
def search_lines(chunk: Chunk, search: LineSearch, lines: Any, steps: Array) -> None:
    """Write the best step along each line to `steps` (lines,)."""
    for at in range(chunk.start, chunk.stop):
        steps[at] = best_step(search, lines, at)


@chunked
def write_first_slopes(chunk: Chunk, lines: ScoredLines, slopes: Array) -> None:
    """Write the loss's slope along each line, at step 0, to `slopes` (lines,)."""
    for at in range(chunk.start, chunk.stop):
        slopes[at] = loss_along(lines, at, 0.0)[1]


@chunked
def tabulate_slopes(chunk: Chunk, lines: ScoredLines, steps: Array, out: Array) -> None:
    """Write a chunk of the rows' slope along each line to `out` (chunks, lines, steps).

    The steps lie across the lanes, so that a row's label and cost are found once for many. The
    lines must have no common rates.
    """
    lanes = lanes_in(4, steps)
    for at, unit in enumerate(lines.units):
        for first in range(0, len(steps), lanes):
            count = len(steps) - first
            own_steps, sums = load_part(steps, first, lanes, count), full(lanes, 0, steps)
            for row in range(chunk.start, chunk.stop):
                sign, cost = sign_and_cost(lines.targets, unit, row)
                rate = lines.rates[unit, row]
                scores = fma(own_steps, rate, lines.scores[unit, row])
                slopes = loss_terms(lines.loss, full(lanes, sign, steps), scores)[1]
                sums = fma(slopes, cost * rate, sums)
            store_part(out, (chunk.number, at, first), sums, count)


@chunked
def take_steps(chunk: Chunk, units: Array, steps: Array, scores: Array, rates: Array) -> None:
    """Add `steps` times `rates` to the units' `scores`, and leave the old scores in `rates`."""
    for at, unit in enumerate(units):
        own_scores, own_rates = scores[unit, chunk.start : chunk.stop], rates[unit, chunk.start :]
        step = steps[at]
        for row in range(len(own_scores)):
            old = own_scores[row]
            own_scores[row] = old + step * own_rates[row]
            own_rates[row] = old


@chunked
def shift_scores(chunk: Chunk, units: Array, shifts: Array, scores: Array) -> None:
    """Add each unit's shift to all its `scores`."""
    for at, unit in enumerate(units):
        own, shift = scores[unit, chunk.start : chunk.stop], shifts[at]
        for row in range(len(own)):
            own[row] += shift
