"""The problems of `NuSVC` and `OneClassSVM`, in which ν fixes Σα, and p = 0.

Such a problem has no zero to start from. So a large one starts with α at its bound for the rows
that a sample's solution puts furthest on the wrong side.

Nor has it a margin of 1, beside which `tol` would mean something: the size of its decisions shows
only as it is solved. So rough solves cut the violation until that size is known, and the last one
has a tolerance in proportion to it.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._core.jit import Array
from .._gram.kernel_matrix import least_dtype
from ._kernels.state import Updates
from ._kernels.survey import snap_to_bounds
from .cache import RowCache
from .problem import DualProblem, Report, Solution, solution_of
from .refinement import Solvers
from .solver import first_state

_WORTH_SAMPLING, _SAMPLE_STEP = 4000, 4  # rows
_SAMPLE_STEPS_PER_ROW = 20
_ROUGH_CUT = 0.1  # of the violation, in one rough solve
_KNOWN_SHARE = 0.25  # of the decisions' size: the violation at which that is known
_LAST_SHARE = 0.9  # of the tolerance, since the size may yet fall
_ROUNDING = 32 * np.finfo(np.float64).eps


class FixedSum:
    """One such problem on the columns of `cache`. With both signs in `y`, each has half the sum.

    `total` is Σα, and `rounding` the least violation that float64 can tell in such a sum.
    """

    def __init__(
        self, solvers: Solvers, y: Array, C: Array, nu: float, cache: RowCache, report: Report
    ) -> None:
        self.solvers, self.nu, self.cache, self.report = solvers, nu, cache, report
        self.settings = solvers.draft.settings
        self.problem = DualProblem(y, 0.0, C, by_sign=bool(y.min() < y.max()))
        self.sides = [np.flatnonzero(y == sign) for sign in (1, -1)[: 1 + self.problem.by_sign]]
        # A fold or a sample may have too little of one class for ν.
        self.total = min(nu * C.sum(), *(len(self.sides) * C[own].sum() for own in self.sides))
        self.diagonal = solvers.exact.matrix.diagonal(cache.columns)
        self.largest_value = float(np.abs(self.diagonal[C > 0]).max(initial=0)) or 1.0
        self.rounding = _ROUNDING * self.total * self.largest_value

    def tolerance(self, unit: float) -> float:
        """Return the violation to reach, for decisions that are measured in that `unit`."""
        return max(self.settings.tol * unit, self.rounding)

    def solve(
        self,
        size_of: Callable[[Solution], float],
        least_size: float,
        max_steps: int,
        *,
        start: Solution | None = None,
        most_unit: float = math.inf,
        is_rough: bool = False,
    ) -> Solution:
        """Solve to the `tolerance` of the decisions' size, or of `most_unit` if that is less.

        Give up once the size is sure to be under `least_size`, or if `is_rough`, once it is known.
        `max_steps` includes those of a `start`.
        """
        finest_tol = self.tolerance(min(least_size, most_unit))
        self.solvers = self.solvers.with_settings(finest_tol=finest_tol)
        solution = self._afresh(start) if start else self._at(self._start(size_of, least_size))
        is_checked = False
        while True:
            solution = self._snapped(solution)
            size, violation = size_of(solution), max(solution.violation, 0.0)
            unit = min(max(size, least_size), most_unit)
            if self._is_too_coarse(max(unit, violation)):
                self.use_float64()
                solution = self._afresh(solution)
                continue
            is_known = violation < _KNOWN_SHARE * max(size, least_size)
            if is_known and (is_rough or size + violation < least_size):
                return solution
            if is_checked and violation < self.tolerance(unit):
                return solution
            tol, is_checked = _LAST_SHARE * self.tolerance(unit), is_known
            if not is_known:
                tol = max(_ROUGH_CUT * violation, _KNOWN_SHARE / 2 * max(size, least_size))
            solution = self._solve_on(solution, tol, max(size, violation), max_steps, is_known)
            if not solution.violation < tol:
                return solution

    def use_float64(self) -> None:
        """Give up the draft's float32 Gram values, if it has those."""
        if self.solvers.has_draft:
            exact, n = self.solvers.exact, len(self.problem.y)
            self.solvers = self.solvers._replace(draft=exact)
            self.cache = self.cache.restricted(exact.pool, np.arange(n), n, exact.matrix)

    def _is_too_coarse(self, unit: float) -> bool:
        """Tell whether it has float32 Gram values that would blur decisions in that `unit`."""
        if not self.solvers.has_draft:
            return False
        matrix, cost = self.solvers.exact.matrix, min(self.problem.C.max(), self.total) / unit
        norms = matrix.exact_norms[self.cache.columns]
        return least_dtype(matrix.params, norms, cost, self.settings.tol) != np.float32

    def _afresh(self, solution: Solution) -> Solution:
        """Compute its decisions again, in the present precision."""
        return self._at(np.abs(solution.coef))._replace(n_steps=solution.n_steps)

    def _at(self, alpha: Array) -> Solution:
        """Sum up a feasible `alpha`, without a step."""
        problem = self.problem._replace(start=alpha)
        return self.solvers.draft.solve(problem, self.cache, self._report_roughly, 0)

    def _solve_on(
        self, start: Solution, tol: float, size: float, max_steps: int, is_last: bool
    ) -> Solution:
        problem = self.problem._replace(start=self.problem.y * start.coef, sums=start.sums)
        solvers = self.solvers.with_settings(
            tol=tol, max_steps=max_steps - start.n_steps, margin=size
        )
        if is_last:
            solvers = solvers._replace(is_trusted=solvers.is_trusted and not start.is_rough)
            solution = solvers.solve(problem, self.cache, self.report)
        else:
            solution = solvers.draft.solve(problem, self.cache, self._report_roughly)
        is_rough = start.is_rough or solution.is_rough
        return solution._replace(n_steps=start.n_steps + solution.n_steps, is_rough=is_rough)

    def _snapped(self, solution: Solution) -> Solution:
        n = len(solution.coef)
        state = first_state(self.cache, self.problem, solution.coef, solution.sums)
        snap_to_bounds(state.variables, n)
        snapped = solution_of(state, np.zeros(n), solution.n_steps)
        return snapped._replace(is_rough=solution.is_rough)

    def _start(self, size_of: Callable[[Solution], float], least_size: float) -> Array:
        """Return a feasible α, with all but one of each sign at a bound."""
        y, C, alpha = self.problem.y, self.problem.C, np.zeros(len(self.problem.y))
        ranks = y * self._sums_of_sample(size_of, least_size)
        for side in self.sides:
            order = side[np.argsort(ranks[side], kind="stable")]
            before = np.concatenate([[0], C[order[:-1]].cumsum()])
            alpha[order] = np.clip(self.total / len(self.sides) - before, 0, C[order])
        return alpha

    def _sums_of_sample(self, size_of: Callable[[Solution], float], least_size: float) -> Array:
        """Return K @ coef for a rough solution on some of the rows, or zeros if those are few."""
        y, C, sums = self.problem.y, self.problem.C, np.zeros(len(self.problem.y))
        if len(y) < _WORTH_SAMPLING or self.settings.max_steps >= 0:
            return sums
        places = np.sort(np.concatenate([own[C[own] > 0][::_SAMPLE_STEP] for own in self.sides]))
        driver = self.solvers.draft.driver(self.cache, self._report_roughly)
        cache, most = driver.restricted(places, len(places)), _SAMPLE_STEPS_PER_ROW * len(places)
        sample = FixedSum(self.solvers, y[places], C[places], self.nu, cache, self.report)
        coef = sample.solve(size_of, least_size, most, is_rough=True).coef
        used = np.flatnonzero(coef)
        updates = Updates(cache.columns[used], -coef[used], np.zeros(len(used), bool))
        driver.subtract(self.cache, updates, sums)
        return sums

    def _report_roughly(self, violation: float, _: float) -> None:
        self.report(violation, 0.0)
