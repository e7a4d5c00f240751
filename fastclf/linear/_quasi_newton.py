"""L-BFGS in the primal, for wide rows on a disk or a cluster: a step for each pass over them.

It minimises what `_newton` does, under the L2 penalty, and all units share each pass. That takes
the gradient at the end of the proposed step, and the slopes along the way. Most steps are then
taken whole. One that goes too far is cut back to the least objective, where the gradient is
interpolated. Only points that a pass has evaluated are judged by their gap, and returned.
"""

import functools
import itertools
from typing import Any

import numpy as np

from .._base.normal import dot
from .._base.progress import Advance
from .._base.source import Block
from .._base.threads import pool_for
from .._base.wide import UsedColumns, column_moments
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._block import ScoredBlock
from ._data_term import TABULATED_STEPS, search_table
from ._kernels.line_search import LineSearch
from ._limited_memory import LimitedMemory, count_pairs
from ._newton import LINE_TOL
from ._preconditioner import Curvature, Preconditioner
from ._problem import Objective, Problem, Solution
from ._stopping import Evaluation, first_tol, has_converged, objectives_and_gaps

_MEMORY_BYTES = 2**28  # for the steps that the units remember
_WHOLE_STEP = 0.5  # a best step beyond which the whole one is as good
# The curvature is measured anew once the steps have grown by this factor, or by this number.
_REFRESH_GROWTH, _MOST_REFRESH_GAP = 1.3, 10
_PATIENCE = 50  # steps that lower neither the objective nor the gap, so that only rounding is left


def minimise(
    problem: Problem, starts: Array, pool: ThreadPool, advance: Advance, most_steps: int
) -> Solution:
    """Minimise from `starts`, in at most two passes more than `most_steps`."""
    moments = problem.source.reduce(column_moments, n_jobs=pool)
    used = UsedColumns.of(problem.source, moments)
    columns = np.append(np.arange(problem.shape[1] - 1)[used.columns], -1)
    coefs, n_steps = starts.take(columns, axis=1), 0
    with np.errstate(all="ignore"):
        for stage in () if starts.any() else problem.continuation(moments.variances[0]):
            if (allowed := most_steps // 2 - n_steps - 1) > 0:
                solver = _QuasiNewton(stage, used, pool, coefs)
                coefs, *_, n_iter = solver.solve(allowed, lambda amount, **gap: advance(0, **gap))
                n_steps += int(n_iter.max()) + 1
        solution = _QuasiNewton(problem, used, pool, coefs).solve(most_steps - n_steps, advance)
    coefs = np.zeros(problem.shape)
    coefs[:, columns] = solution.coefs
    return solution._replace(coefs=coefs, n_iter=solution.n_iter + n_steps)


class _Unit:
    """One unit's `coefs`, the `direction` of its next step, and the steps that it remembers."""

    preconditioner: Preconditioner

    def __init__(self, start: Array, memory: LimitedMemory) -> None:
        self.coefs, self.direction = start, np.zeros_like(start)
        self._gradient: Array | None = None  # at `coefs`, or None until a pass has taken it there
        self._memory = memory

    def move(self, end_gradient: Array, best_step: float) -> None:
        """Step along the direction, given the gradient at its end. Then choose the next one."""
        if self._gradient is None:
            self._gradient = end_gradient.copy()
        else:
            change = end_gradient - self._gradient
            curvature = float(dot(change, self.direction))
            # The share of that change at which no slope is left.
            share = float(-dot(self._gradient, self.direction) / curvature)
            if not (curvature > 0 and best_step > 0 and share > 0 and (share < 2 or best_step > 1)):
                # An interpolated gradient has misled. The next pass takes the true one.
                self.coefs = self.coefs + best_step * self.direction
                self._gradient, self.direction = None, np.zeros_like(change)
                return
            if min(best_step, share) > _WHOLE_STEP:
                best_step = share = 1.0
            step, change = best_step * self.direction, share * change
            self._memory.remember(step, change)
            self.coefs, self._gradient = self.coefs + step, self._gradient + change
        self.direction = self._memory.solve(-self._gradient, self.preconditioner.solve)


class _QuasiNewton:
    """L-BFGS for all units of one problem, in the `used` columns."""

    def __init__(
        self, problem: Problem, used: UsedColumns, pool: ThreadPool, starts: Array
    ) -> None:
        objective, centring = problem.objective, problem.objective.centring
        centring = centring._replace(centre=centring.centre[used.columns])
        self._problem = problem._replace(objective=objective._replace(centring=centring))
        self._used, self._pool, self._starts = used, pool, starts
        self._ridge = np.append(np.ones(starts.shape[1] - 1), not objective.frees_intercept)
        n_pairs = count_pairs(starts.nbytes, _MEMORY_BYTES)
        self._units = {
            unit: _Unit(start, LimitedMemory(pool, len(start), n_pairs))
            for unit, start in enumerate(starts)
        }

    def solve(self, most_steps: int, advance: Advance) -> Solution:
        """Step until every unit has converged, stalled or run out of steps."""
        best = Solution(self._starts.copy(), *np.full((3, len(self._starts)), np.inf))
        least_gaps, last_gains = best.gaps.copy(), np.zeros(len(best.gaps))
        tol, next_refresh = first_tol(self._starts, self._problem.tol), 0.0
        for n_steps in itertools.count():
            units, refreshes = np.array(list(self._units)), n_steps >= next_refresh
            if refreshes:
                next_refresh = min(_REFRESH_GROWTH * n_steps, n_steps + _MOST_REFRESH_GAP)
            at, steps = self._evaluate(units, refreshes)
            objectives, gaps = objectives_and_gaps(self._problem.objective, at)
            is_done = has_converged(objectives, gaps, tol)
            is_best = is_done | (objectives < best.objectives[units])
            for whole, own in zip(best[:3], (at.coefs, objectives, gaps), strict=True):
                whole[units[is_best]] = own[is_best]
            best.n_iter[units], tol = n_steps, self._problem.tol
            last_gains[units[is_best | (gaps < least_gaps[units])]] = n_steps
            least_gaps[units] = np.minimum(least_gaps[units], gaps)
            is_done |= (n_steps >= most_steps) | (n_steps - last_gains[units] >= _PATIENCE)
            advance(int(is_done.sum()), gap=(gaps / np.maximum(objectives, 1e-300)).max())
            for row, unit in enumerate(units):
                if is_done[row]:
                    del self._units[unit]
                else:
                    self._units[unit].move(at.gradients[row], steps[row])
            if not self._units:
                break
            del at  # before the next pass allocates
        return best

    def _evaluate(self, units: Array, refreshes: bool) -> tuple[Evaluation, Array]:
        """Make a pass. Return the objective at the ends of the directions, and the best steps."""
        states, objective = self._units.values(), self._problem.objective.only(units)
        directions = np.array([own.direction for own in states])
        ends = np.array([own.coefs + own.direction for own in states])
        measure = functools.partial(_measure, objective, ends, directions, refreshes)
        losses, side_gradients, slopes, curvatures = self._problem.source.reduce(
            self._used.narrowed(measure), n_jobs=self._pool
        )
        for own, curvature in zip(states, curvatures, strict=False):
            own.preconditioner = Preconditioner(curvature, objective)

        penalty_slopes = np.array([dot(self._ridge * own.coefs, own.direction) for own in states])
        bends = np.einsum("ij,ij,j->i", directions, directions, self._ridge)
        search = LineSearch(losses, slopes[:, 0] + penalty_slopes, penalty_slopes, bends, LINE_TOL)
        penalty_gradients = self._ridge * ends
        values = losses + dot(ends, penalty_gradients) / 2
        gradients = penalty_gradients + side_gradients.sum(axis=1)
        at = Evaluation(ends, values, gradients, losses, side_gradients, penalty_gradients)
        return at, search_table(search, slopes)


def _measure(
    objective: Objective, ends: Array, directions: Array, with_curvatures: bool, block: Block
) -> tuple[Any, ...]:
    """Return a block's losses and gradients at `ends`, and its slopes on the way there."""
    with np.errstate(all="ignore"):
        scored = ScoredBlock(pool_for(block.n_jobs), objective, block, ends)
        lines = scored.lines(scored.units, scored.scores_at(directions))
        slopes = scored.slopes_along(lines, TABULATED_STEPS - 1)
        curvatures = [Curvature.of(scored, unit) for unit in scored.units if with_curvatures]
        return *scored.loss_and_gradient(scored.units), slopes, curvatures
