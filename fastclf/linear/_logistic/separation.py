"""No penalty. If a hyperplane separates some rows, the loss then has no minimum.

Such weights go on growing while the loss has all but stopped falling (Albert and Anderson, "On the
existence of maximum likelihood estimates in logistic regression models", 1984).
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._base.scores import linear_scores
from ..._base.slicing import slices
from ..._base.source import Block
from ..._core.jit import Array
from .descent import Limits
from .problem import Point, Problem

_STAGE_FACTOR, _LEAST_TOL = 1e-3, 1e-13
_MOVING = 0.5  # a change of a margin, which Newton's method makes in each step on separated rows
_STILL, _SPENT = 0.1, 20  # a change that is next to none; a margin that leaves next to no loss
_FAR = 200  # a margin that no loss has driven there: an outlier's, which moves at any step
_LATE_DAMPING = 1e-6  # since more hides from Newton's decrement what near-parallel columns can gain
_MOST_SCORES = 2**21


class Margins(NamedTuple):
    """The leads of the rows' own classes over the others, and how they have changed."""

    least: float
    fall: float  # the largest
    farthest: float  # of those that have risen by `_MOVING`, if any have

    def merged(self, other: "Margins") -> "Margins":
        return Margins(min(self.least, other.least), *map(max, self[1:], other[1:]))


def minimise(
    problem: Problem,
    descend: Callable[[Point, Limits, float], tuple[Point, int]],
    at: Point,
    limits: Limits,
) -> tuple[Point, int, bool]:
    """Descend in stages, until the margins stand still. Return also whether they never did.

    `descend` also takes a share of the usual damping.
    """
    tol = max(_STAGE_FACTOR * limits.tol, _LEAST_TOL / _STAGE_FACTOR)
    at, n_iter = descend(at, limits._replace(tol=tol, by_decrement=True), 1.0)
    if _margins(problem, at, at).least > 0:
        return at, n_iter, True
    while n_iter < limits.max_iter:
        last, tol = at, max(_STAGE_FACTOR * tol, _LEAST_TOL)
        own = limits._replace(tol=tol, max_iter=limits.max_iter - n_iter, by_decrement=True)
        at, count = descend(at, own, _LATE_DAMPING)
        at, n_iter = at._replace(gap=min(at.gap, last.gap)), n_iter + count
        _, fall, farthest = _margins(problem, last, at)
        if fall < _MOVING and farthest == -np.inf:
            break
        # Rows that have run that far, at no cost to others, might not move in another stage.
        has_escaped = fall < _STILL and farthest > _SPENT
        if has_escaped or tol < 2 * _LEAST_TOL or n_iter >= limits.max_iter:
            return at, n_iter, True
    return at, n_iter, False


def _margins(problem: Problem, start: Point, end: Point) -> Margins:
    models = np.vstack([problem.to_model(start.coefs), problem.to_model(end.coefs)])
    return problem.source.reduce(functools.partial(_block_margins, problem.design.places, models))


def _block_margins(places: Array, models: Array, block: Block) -> Margins:
    found, rows = Margins(np.inf, 0.0, -np.inf), np.flatnonzero(block.weights)
    width = len(models) + block.X.size / max(1, block.X.shape[0])
    for span in slices(len(rows), most=_MOST_SCORES / width):
        scores = linear_scores(block.X[rows[span]], models[:, :-1], models[:, -1], block.n_jobs)
        before, after = (
            _leads(own, places[block.codes[rows[span]]]) for own in np.hsplit(scores, 2)
        )
        changes = (after - before) * (np.abs(after) < _FAR)
        farthest = after[changes >= _MOVING].max(initial=-np.inf)
        found = found.merged(Margins(after.min(), -changes.min(), farthest))
    return found


def _leads(scores: Array, labels: Array) -> Array:
    scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    is_own = labels[:, None] == np.arange(scores.shape[1])
    return (scores[is_own][:, None] - scores)[~is_own]
