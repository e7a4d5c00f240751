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
_MOST_SCORES = 2**21


class Margins(NamedTuple):
    """The least and the largest lead of a row's own class over another."""

    least: float
    largest: float

    def merged(self, other: "Margins") -> "Margins":
        return Margins(min(self.least, other.least), max(self.largest, other.largest))


def minimise(
    problem: Problem,
    descend: Callable[[Point, Limits], tuple[Point, int]],
    at: Point,
    limits: Limits,
) -> tuple[Point, int, bool]:
    """Descend in stages, until the margins stand still. Return also whether they never did."""
    tol = max(_STAGE_FACTOR * limits.tol, _LEAST_TOL / _STAGE_FACTOR)
    at, n_iter = descend(at, limits._replace(tol=tol, by_decrement=True))
    if _margins(problem, at.coefs).least > 0:
        return at, n_iter, True
    while n_iter < limits.max_iter:
        last, tol = at, max(_STAGE_FACTOR * tol, _LEAST_TOL)
        own = limits._replace(tol=tol, max_iter=limits.max_iter - n_iter, by_decrement=True)
        at, count = descend(at, own)
        at, n_iter = at._replace(gap=min(at.gap, last.gap)), n_iter + count
        change = _margins(problem, at.coefs - last.coefs)
        if max(change.largest, -change.least) < _MOVING:
            break
        if tol < 2 * _LEAST_TOL or n_iter >= limits.max_iter:
            return at, n_iter, True
    return at, n_iter, False


def _margins(problem: Problem, coefs: Array) -> Margins:
    measure = functools.partial(_block_margins, problem.design.places, problem.to_model(coefs))
    return problem.source.reduce(measure)


def _block_margins(places: Array, model: Array, block: Block) -> Margins:
    found, rows = Margins(np.inf, -np.inf), np.flatnonzero(block.weights)
    width = len(model) + block.X.size / max(1, block.X.shape[0])
    for span in slices(len(rows), most=_MOST_SCORES / width):
        scores = linear_scores(block.X[rows[span]], model[:, :-1], model[:, -1], block.n_jobs)
        scores = np.column_stack([0 * scores, scores]) if len(model) == 1 else scores
        is_own = places[block.codes[rows[span]], None] == np.arange(scores.shape[1])
        leads = (scores[is_own][:, None] - scores)[~is_own]
        found = found.merged(Margins(leads.min(), leads.max()))
    return found
