"""Where LinearSVC stops: once the duality gap is at most `tol` times the objective.

Every solver stops by `has_converged`, so `tol` means one thing. The primal solvers get their gap
from `objectives_and_gaps`, and the dual solver adds its own up row by row.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.normal import dot
from .._base.progress import Advance
from .._core.jit import Array
from ._problem import Objective, Solution, require_no_overflow


def has_converged(objectives: Any, gaps: Any, tol: float) -> Any:
    """Return whether each objective is certain to be within the share `tol` of its minimum."""
    return gaps <= tol * objectives


def first_tol(starts: Array, tol: float) -> float:
    """Return the `tol` for the `starts`. Zeros may be within it, but others are better."""
    return tol if starts.any() else min(tol, 1e-12)


class Evaluation(NamedTuple):
    """The smooth part of some units' objectives, which is all but an L1 norm, at `coefs`."""

    coefs: Array
    values: Array
    gradients: Array
    losses: Array  # the data term's share of `values`
    side_gradients: Array  # its share of `gradients`, as (units, sides, columns + 1)
    penalty_gradients: Array  # the rest of them


def objectives_and_gaps(objective: Objective, at: Evaluation) -> tuple[Array, Array]:
    """Return the objectives, and upper bounds on how far each is above its minimum.

    The dual point is the rows' slopes, shrunk as far as it takes to make it feasible. Under the
    plain L2 penalty it always is, and the gap is half the gradient's squared norm.
    """
    objectives, gaps = at.values, dot(at.gradients, at.gradients) / 2
    require_no_overflow(objectives + gaps)
    if objective.is_l1:
        # No column's sum of slopes may be above 1.
        scales, norms = 1 / np.maximum(1, np.abs(at.gradients).max(1)), np.abs(at.coefs).sum(1)
        gaps = objective.loss.shrinkage_gap(1 - scales, at.values) + norms
        return objectives + norms, np.maximum(gaps + scales * dot(at.coefs, at.gradients), 0)
    if objective.frees_intercept:
        # The slopes must sum to 0, so those of the side that outweighs the other are shrunk.
        excess = at.gradients[:, -1]
        heavier = at.side_gradients[np.arange(len(excess)), (excess > 0).astype(np.intp)]
        shrinkage = (excess / np.where(heavier[:, -1], heavier[:, -1], np.inf)).clip(0, 1)
        residuals = at.gradients - shrinkage[:, None] * heavier
        gaps = objective.loss.shrinkage_gap(shrinkage, at.losses) + dot(residuals, residuals) / 2
    return objectives, gaps


class ConvergenceMonitor:
    """Decides which units are still `active` in Newton's method, and keeps their last figures."""

    def __init__(self, starts: Array, tol: float, max_iter: int, advance: Advance) -> None:
        self.active, self._n_iter = np.arange(len(starts)), np.full(len(starts), -1)
        self._objectives, self._gaps = np.full((2, len(starts)), np.inf)
        self._tol, self._max_iter, self._advance = tol, max_iter, advance
        self._next_tol = first_tol(starts, tol)

    def update(self, objectives: Array, gaps: Array) -> Array:
        """Take in the active units' figures, and return which of those stay active."""
        active = self.active
        # Once neither falls, only rounding is left.
        improves = (objectives < self._objectives[active]) | (gaps < self._gaps[active])
        self._objectives[active], self._gaps[active] = objectives, gaps
        self._n_iter[active] += 1
        has_time = self._n_iter[active] < self._max_iter
        stays = improves & has_time & ~has_converged(objectives, gaps, self._next_tol)
        self.active, self._next_tol = active[stays], self._tol
        worst = (gaps / np.maximum(objectives, 1e-300)).max()
        self._advance(len(active) - len(self.active), gap=worst)
        return stays

    def solution(self, coefs: Array) -> Solution:
        """Return `coefs` with each unit's last figures."""
        return Solution(coefs, self._objectives, self._gaps, self._n_iter)


def warn_if_not_converged(solution: Solution, tol: float, stacklevel: int) -> None:
    """Warn of problems that stopped short, with how far they got."""
    _, objectives, gaps, n_iter = solution
    if (is_short := ~has_converged(objectives, gaps, tol)).any():
        share = (gaps[is_short] / objectives[is_short]).max()
        warnings.warn(
            f"LinearSVC failed to converge on {is_short.sum()} of {len(is_short)} problems: "
            f"after {int(n_iter.max())} iterations the duality gap is {share:.2g} of the objective "
            f"(tol={tol:g}). Standardise the columns, lower C, or increase the number of "
            "iterations with max_iter.",
            ConvergenceWarning,
            stacklevel=stacklevel + 1,
        )
