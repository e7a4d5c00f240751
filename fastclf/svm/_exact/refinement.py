"""From a draft on float32 Gram values to a solution that meets the conditions in float64.

Rounding can only matter to a variable that is free, or nearer to a violation than its gradient's
error. Only those get their gradient again in float64. If they then violate the conditions, the
solver goes on from there, which may bring others near. Of many, the worst are checked first, and
the others only if errors like theirs could lift the violation to `tol`.
"""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._gram.kernel_matrix import KernelMatrix
from .cache import RowCache
from .driver import updates_of
from .ill_conditioned import solve_dual
from .problem import DualProblem, Report, SmoParams, Solution, slack_of, solution_of
from .rounding import cleared_rows, rounding_bound, squared_terms
from .solver import Solver, first_state

# The bound leaves out rough sums. So near is this many times the bound, or the largest error seen.
_SAFETY = 4
_SMALL_CORRECTION, _CORRECTED_SHARE = 10, 0.9  # of `tol`: the violation before one, and after
_CHECKED_FIRST = 384
_MOST_SLOTS = 1024  # each of which the draft's cache loses
# A draft that is likely to be checked leaves room for its rounding: going on in float64 is dear.
_SELDOM_CLEARED, _DRAFT_SHARE = 14_000, 0.7  # rows, and of `tol`


class Solvers(NamedTuple):
    """The solvers of one kernel matrix, in the least precision that it allows and in float64.

    If a float32 draft is trusted, it stands where its rounding is within `tol`.
    """

    draft: Solver
    exact: Solver
    is_trusted: bool

    @classmethod
    def of(
        cls, draft: KernelMatrix, is_trusted: bool, pool: ThreadPool, settings: SmoParams
    ) -> "Solvers":
        exact = draft.astype(np.float64) if draft.allows_float32 else draft
        return cls(Solver(draft, pool, settings), Solver(exact, pool, settings), is_trusted)

    @property
    def has_draft(self) -> bool:
        return self.draft.matrix.dtype != self.exact.matrix.dtype

    def with_settings(self, **changes: Any) -> "Solvers":
        draft, exact = (own.with_settings(**changes) for own in (self.draft, self.exact))
        return self._replace(draft=draft, exact=exact)

    def solve(self, problem: DualProblem, cache: RowCache, report: Report) -> Solution:
        """Solve on the draft's `cache`, as exactly as float64 does."""
        solver, tol = self.draft, self.draft.settings.tol
        if self.has_draft and (not self.is_trusted or len(problem.y) >= _SELDOM_CLEARED):
            solver = solver.with_settings(tol=_DRAFT_SHARE * tol)
        solution = solve_dual(solver, problem, cache, report)
        if not self.has_draft or solution.weights is not None:  # which owe nothing to Gram values
            return solution
        if self.is_trusted and not needs_refinement(cache, solution, tol):
            return solution
        return refine(self, problem, cache, solution, report)


def needs_refinement(cache: RowCache, draft: Solution, tol: float) -> bool:
    """Tell whether a draft's rounding may exceed `tol`."""
    matrix = cache.matrix
    norms = matrix.exact_norms[cache.columns]
    squares = squared_terms(matrix.params, draft.coef, norms).sum()
    largest = norms.max(keepdims=True)  # whose bound is the largest
    return draft.is_rough or not cleared_rows(matrix.params, squares, largest, tol)[0]


def refine(
    solvers: Solvers, problem: DualProblem, cache: RowCache, draft: Solution, report: Report
) -> Solution:
    """Finish a `draft` from the float32 `cache`, if there is time."""
    settings = solvers.exact.settings

    def pause(violation: float, _: float) -> None:
        report(violation, 1.0)
        if time.monotonic() >= settings.deadline:
            raise TimeoutError

    try:
        return _Refinement(solvers, problem, cache, pause).finish(draft)
    except TimeoutError:  # The draft stands, but isn't known to be within `tol`.
        return draft._replace(violation=max(draft.violation, settings.tol))


class _Refinement:
    def __init__(
        self, solvers: Solvers, problem: DualProblem, cache: RowCache, report: Report
    ) -> None:
        self.solvers, self.problem, self.cache, self.report = solvers, problem, cache, report
        self.driver = solvers.exact.driver(cache, report)
        self.norms = cache.matrix.exact_norms[cache.columns]
        self.room = self.driver.tol  # for the violation, beside the error of exact gradients

    def finish(self, solution: Solution) -> Solution:
        problem, driver, n = self.problem, self.driver, len(self.norms)
        error = self._bound(solution.coef) + driver.settings.tol - driver.tol
        at_zero, is_exact = problem.y * -problem.p, np.zeros(n, bool)
        while True:
            state = first_state(self.cache, problem, solution.coef, solution.sums)
            slack = slack_of(state, slice(n), solution.intercept, solution.margin)
            # It is -∞ where ν leaves no variable any room.
            slack -= abs(solution.violation) if solution.violation > -math.inf else 0.0
            is_near = ~(slack > _SAFETY * error)
            if not is_exact.any():
                is_near[slack.argsort(kind="stable")[_CHECKED_FIRST:]] = False
            elif solution.violation + 2 * _SAFETY * error < self.room:
                is_near[:] = False
            is_near |= problem.C == 0  # which is held out, and whose decision is wanted
            if not len(near := np.flatnonzero(is_near & ~is_exact)):
                return solution
            self.report(math.inf, 1.0)
            values = driver.updated(near, at_zero[near], updates_of(state, solution.coef))
            error = max(error, np.abs(values - state.variables.neg_gradient[near]).max())
            state.variables.neg_gradient[near], is_exact[near] = values, True
            solution = solution_of(state, at_zero, solution.n_steps)
            if solution.violation >= self.room:
                solution = self._corrected(solution)
                if solution.weights is not None or not solution.violation < self.room:
                    return solution

    def _corrected(self, start: Solution) -> Solution:
        """Solve on. Float32 Gram values will do for a change so small that it rounds to little."""
        (draft, exact, _), room = self.solvers, self.room
        if start.violation < _SMALL_CORRECTION * room:
            solution = self._solve_on(draft, self.cache, start, _CORRECTED_SHARE * room)
            skipped = self.driver.settings.tol - self.driver.tol
            room -= 2 * _SAFETY * self._bound(solution.coef - start.coef) + skipped
            if solution.violation < room:
                self.room = room
                return solution
        places = np.arange(len(start.coef))
        return self._solve_on(exact, self.driver.restricted(places, _MOST_SLOTS), start, self.room)

    def _solve_on(self, solver: Solver, cache: RowCache, start: Solution, tol: float) -> Solution:
        limit = solver.settings.max_steps
        solver = solver.with_settings(tol=tol, max_steps=limit - start.n_steps * (limit >= 0))
        problem = self.problem._replace(start=self.problem.y * start.coef, sums=start.sums)
        solution = solve_dual(solver, problem, cache, self.report)
        return solution._replace(n_steps=start.n_steps + solution.n_steps)

    def _bound(self, coef: Array) -> float:
        params = self.cache.matrix.params
        squares = squared_terms(params, coef, self.norms).sum()
        return float(rounding_bound(params, squares, self.norms).max())
