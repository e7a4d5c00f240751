"""One pair of a `NuSVC`, as in Schölkopf et al., "New support vector algorithms" (2000).

    minimise ½ αᵀQα   subject to   yᵀα = 0,   Σα = ν ΣC,   0 ≤ α ≤ C

Divided by its margin r, the solution is that of `SVC` with the costs C / r. But where the classes
overlap by more than ν, the optimum has no weights and no margin, and that quotient is noise. So the
margin has a floor. A pair that falls below it gets the solution of `SVC` at the floor's costs,
which is the solution for a larger ν.
"""

import functools
import math

import numpy as np
from scipy.optimize import brentq

from ..._core.jit import Array
from .cache import RowCache
from .fixed_sum import FixedSum
from .ill_conditioned import by_interior_point, patience_for
from .low_rank import Features, plan_features
from .problem import DualProblem, Report, Solution
from .refinement import Solvers

# The floor is this share of `tol`, for unit weights and kernel. LIBSVM's solution is noise by then.
_FLOOR_SHARE, _USUAL_TOL = 0.1, 1e-3
_LEAST_VARIANCE = 1e-14  # of the columns' sum. Less may be rounding.
_NU_SHARE = 0.01  # of `tol`: how near to ν a search of the costs comes


def solve_nu_pair(
    solvers: Solvers, y: Array, C: Array, nu: float, cache: RowCache, report: Report
) -> tuple[Solution, float]:
    """Return the solution for a margin of 1, and its ν if that had to be raised, or else 0."""
    task, solver = FixedSum(solvers, y, C, nu, cache, report), solvers.draft
    features, max_steps = plan_features(solver, cache), solver.max_steps(len(y))
    patience = patience_for(features, len(y)) if features.are_rows else max_steps
    usual_cost, variance = C[C > 0].mean(), _variance(task)
    # Under a tiny ν no coefficient reaches its cost, and the margin shrinks with them.
    floor = _floor(task, min(usual_cost, task.total / 2) * variance)
    floor = max(floor, task.rounding / _USUAL_TOL)
    first = task.solve(lambda own: own.margin, floor, min(patience, max_steps))
    is_solved = first.margin >= floor and first.violation < task.tolerance(first.margin)
    is_void = first.margin + max(first.violation, 0.0) < floor
    if is_solved or first.n_steps >= max_steps or not (is_void or features.are_rows):
        return _with_unit_margin(task, first, floor), 0.0

    task.require_precision(floor := max(floor, _floor(task, usual_cost * variance)))
    if features.are_rows:
        second, factor = _search_costs(task, plan_features(task.solvers.draft, task.cache))
    else:
        second, factor = _solve_with_costs(task, 1 / floor, max_steps - first.n_steps), 1 / floor
    alpha, costs = np.abs(second.coef), factor * C
    reached = alpha.sum() / costs.sum()
    # A hard margin, with no variable at its cost, is the solution for every smaller ν too.
    is_raised = reached > nu * (1 + task.settings.tol) and (alpha >= costs)[C > 0].any()
    return second._replace(n_steps=first.n_steps + second.n_steps), reached if is_raised else 0.0


def _variance(task: FixedSum) -> float:
    """Estimate the rows' variance in the kernel's space, by their distances from a usual one."""
    rows = np.flatnonzero(task.problem.C)
    row = rows[np.argpartition(task.diagonal[rows], len(rows) // 2)[len(rows) // 2]]
    values = task.solvers.draft.gram_row(task.cache, row)
    squares = task.diagonal + task.diagonal[row] - 2 * values
    return float(np.abs(squares[rows]).mean() / 2) or 1.0


def _floor(task: FixedSum, term: float) -> float:
    """Return the least margin, given what a usual support vector adds to a decision."""
    return float(_FLOOR_SHARE * min(task.settings.tol, _USUAL_TOL) * term)


def _with_unit_margin(task: FixedSum, solution: Solution, floor: float) -> Solution:
    """Divide by the margin. A solve that was cut short may not yet have one to speak of."""
    unit = solution.margin
    if not unit > max(solution.violation, floor / 2):
        unit = max(np.abs(solution.decisions).mean(), floor)
    return Solution(
        solution.coef / unit,
        solution.intercept / unit,
        solution.decisions / unit,
        solution.n_steps,
        task.settings.tol * solution.violation / task.tolerance(unit),
        solution.duality_gap / unit / unit,
    )


def _solve_with_costs(task: FixedSum, factor: float, max_steps: int) -> Solution:
    """Solve the problem of `SVC`, with the costs times `factor`."""
    tol = factor * task.tolerance(1 / factor)
    solvers = task.solvers.with_settings(tol=tol, max_steps=max_steps, finest_tol=math.inf)
    problem = DualProblem(task.problem.y, -1.0, factor * task.problem.C)
    solution = solvers.solve(problem, task.cache, task.report)
    return solution._replace(violation=solution.violation * task.settings.tol / tol)


def _search_costs(task: FixedSum, features: Features) -> tuple[Solution, float]:
    """Find the factor on the costs that gives ν under the linear kernel, or else the largest.

    SMO can't tell a margin that lies in columns of small units from none. The interior-point
    method can, so the floor here is that of the smallest column.
    """
    y, C, tol = task.problem.y, task.problem.C, task.settings.tol
    variances = features.solver.dense_rows(task.cache)[C > 0].var(axis=0)
    variances = variances[variances > _LEAST_VARIANCE * variances.sum()]
    highest = -math.log(_floor(task, C[C > 0].mean() * min(variances, default=1.0)))
    lowest = min(-math.log(4 * C.sum() * task.largest_value), highest)  # where a class is all bound

    @functools.lru_cache(maxsize=4)
    def solve(log_factor: float) -> Solution:
        factor = math.exp(log_factor)
        solution = by_interior_point(features, DualProblem(y, -1.0, factor * C), tol, task.report)
        return solution or _solve_with_costs(task, factor, task.settings.max_steps)

    def excess(log_factor: float) -> float:
        """Return the logarithm of the solution's ν over the wanted one, or 0 if that is near."""
        error = math.log(np.abs(solve(log_factor).coef).sum() / task.total) - log_factor
        return error if abs(error) > _NU_SHARE * tol else 0.0

    if excess(highest) >= 0:
        found = highest
    elif excess(lowest) <= 0:
        found = lowest
    else:
        found = brentq(excess, lowest, highest, xtol=_NU_SHARE * tol, disp=False)
    return solve(found), math.exp(found)
