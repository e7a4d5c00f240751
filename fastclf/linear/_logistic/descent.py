"""The loop of every route: find a direction, search along it, and stop by the duality gap."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..._base.progress import Advance, no_progress
from ..._core.jit import Array
from .._stopping import has_converged
from .problem import Point, inner_product

Evaluate = Callable[[Array], Point]

STEPS_BY_ITERATION = 20  # of L-BFGS at most, as `max_iter` counts them
_ARMIJO_SHARE = 1e-4  # of the decrease that the first slope promises
_WOLFE_SHARE = 0.7  # of that slope, which may remain
_MOST_TRIALS, _LEAST_CUT, _MOST_CUT = 40, 0.01, 0.7
_ROUNDING = 1e-13  # of the objective
_PATIENCE, _FAILED_SEARCH = 24, 8  # steps that gain nothing; and what a failed search counts as
_GAIN_MARGIN, _LEAST_SCALE = 10, 1e-4


class Limits(NamedTuple):
    """When to stop."""

    tol: float
    max_iter: int
    advance: Advance = no_progress  # which is told of each step's gap
    # Whether Newton's decrement stands in for the gap, of which no penalty leaves a useful one.
    by_decrement: bool = False


class Directions(Protocol):
    """A way to the minimum."""

    n_iter: int  # with the last direction's

    def next(self, at: Point) -> tuple[Array, float]:
        """Return a direction, and by how much its whole length would change the L1 norm."""

    def stepped(self, start: Point, end: Point, is_whole: bool) -> None:
        """Learn of a step."""

    def restart(self) -> None:
        """Learn that the last direction led nowhere."""


class _Trial(NamedTuple):
    step: float
    change: float  # of the objective
    slope: float


def is_close(at: Point, null: float, limits: Limits) -> bool:
    """Tell whether the gap is small enough. `null` is the objective without any weights.

    Under a strong penalty that is itself near the minimum, so the gain on it must be exact too.
    """
    scale = min(at.objective, _GAIN_MARGIN * (null - at.objective))
    if limits.by_decrement:  # where the objective may fall without end
        scale = max(scale, _LEAST_SCALE * null)
    return bool(at.gap <= _ROUNDING * at.objective or has_converged(scale, at.gap, limits.tol))


def descend(
    evaluate: Evaluate, directions: Directions, at: Point, null: float, limits: Limits
) -> tuple[Point, int]:
    """Return the last point and its iterations."""
    n_idle, least_gap, n_iter = 0, math.inf, 0
    while n_idle < _PATIENCE:
        if is_close(at, null, limits):
            break
        direction, chord = directions.next(at)
        slope = inner_product(at.gradient, direction) + chord
        if limits.by_decrement and slope <= 0 and is_close(at._replace(gap=-slope), null, limits):
            return at._replace(gap=-slope), n_iter
        if directions.n_iter > limits.max_iter:
            break
        end, step = _search(evaluate, at, direction, slope, chord)
        if end is None:
            directions.restart()
            n_idle += _FAILED_SEARCH
        else:
            directions.stepped(at, end, step == 1)
            gains = end.objective < (1 - _ROUNDING) * at.objective or end.gap < least_gap / 2
            n_idle, least_gap = (0, min(least_gap, end.gap)) if gains else (n_idle + 1, least_gap)
            at = end
        shown = -slope if limits.by_decrement else at.gap
        limits.advance(0, gap=shown / (at.objective or 1))
        n_iter = directions.n_iter
    return at, n_iter


def _search(
    evaluate: Evaluate, at: Point, direction: Array, slope: float, chord: float
) -> tuple[Point | None, float]:
    """Take the whole step if the objective falls. Otherwise find a step near the least objective.

    A few far rows can make the loss rise steeply. Only a step that reaches them learns of that.
    """
    low, high, found, step = _Trial(0.0, 0.0, slope), None, None, 1.0
    for _ in range(_MOST_TRIALS if slope < 0 else 0):
        end = evaluate(at.coefs + (direction if step == 1 else step * direction))
        change, end_slope = (
            end.objective - at.objective,
            inner_product(end.gradient, direction) + chord,
        )
        if abs(change) <= _ROUNDING * at.objective:  # then only the slopes can tell
            change = step * (slope + end_slope) / 2
        if change <= _ARMIJO_SHARE * step * slope:
            if high is None or chord or end_slope > _WOLFE_SHARE * slope:
                return end, step
            low, found = _Trial(step, change, end_slope), end
        else:
            high = _Trial(step, change, end_slope)
        step = _interpolate(low, high)
    return found, low.step


def _interpolate(low: _Trial, high: _Trial) -> float:
    """Return the minimum of the cubic through two trials, but keep it away from both."""
    width = high.step - low.step
    bend = low.slope + high.slope - 3 * (high.change - low.change) / width
    root = np.sqrt(bend * bend - low.slope * high.slope)
    share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root)
    return low.step + width * (min(share, _MOST_CUT) if share > _LEAST_CUT else _LEAST_CUT)
