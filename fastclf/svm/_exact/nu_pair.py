"""One pair of a `NuSVC`, as in Schölkopf et al., "New support vector algorithms" (2000).

    minimise ½ αᵀQα   subject to   yᵀα = 0,   Σα = ν ΣC,   0 ≤ α ≤ C

Divided by its margin r, the solution is that of `SVC` with the costs C / r. But where the classes
overlap by more than ν, the optimum has no weights and no margin, and that quotient is noise. So the
margin has a floor. A pair that falls below it gets the solution of `SVC` at the floor's costs,
which is the solution for a larger ν.

The interior-point method takes costs, and no ν. So where SMO is slow and the Gram matrix has a low
rank, the costs that give ν are searched for.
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
    task, max_steps = FixedSum(solvers, y, C, nu, cache, report), solvers.draft.max_steps(len(y))
    features = plan_features(solvers.draft, cache)
    usual_cost, variance = C[C > 0].mean(), _variance(task)
    # Under a tiny ν no coefficient reaches its cost, and the margin shrinks with them.
    floor = _floor(task, min(usual_cost, task.total / 2) * variance)
    floor = max(floor, task.rounding / _USUAL_TOL)
    first = task.solve(_margin, floor, min(patience_for(features, len(y)), max_steps))
    is_solved = _margin(first) >= floor and first.violation < task.tolerance(_margin(first))
    if is_solved or first.n_steps >= max_steps:
        return _with_unit_margin(task, first, floor), 0.0

    task.use_float64()
    features, second = plan_features(task.solvers.draft, task.cache), None
    factor = 1 / max(floor, _floor(task, usual_cost * variance))
    if features.are_rows:
        second, factor = _search_costs(task, features, _largest_linear_factor(task, features))
    elif features.build(lambda: report(math.inf, 0.0)) is not None:
        second, factor = _search_costs(task, features, factor)
    elif not _is_void(first, floor):
        first = task.solve(_margin, floor, max_steps, start=first)
        if first.n_steps >= max_steps or not _is_void(first, floor):
            return _with_unit_margin(task, first, floor), 0.0
    if second is None or second.weights is None:  # A factor only approximates the Gram matrix.
        second = _solve_with_costs(task, factor, max_steps - first.n_steps, second)
    alpha, costs = np.abs(second.coef), factor * C
    reached = alpha.sum() / costs.sum()
    # A hard margin, with no variable at its cost, is the solution for every smaller ν too.
    is_raised = reached > nu * (1 + task.settings.tol) and (alpha >= costs)[C > 0].any()
    return second._replace(n_steps=first.n_steps + second.n_steps), reached if is_raised else 0.0


def _margin(solution: Solution) -> float:
    """An indefinite kernel may have a negative margin. LIBSVM divides by that as well."""
    return abs(solution.margin)


def _is_void(solution: Solution, floor: float) -> bool:
    """Tell whether the margin is sure to be under its floor."""
    return _margin(solution) + max(solution.violation, 0.0) < floor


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
    if not abs(unit) > max(solution.violation, floor / 2):
        unit = max(np.abs(solution.decisions).mean(), floor)
    return Solution(
        solution.coef / unit,
        solution.intercept / unit,
        solution.decisions / unit,
        solution.n_steps,
        task.settings.tol * solution.violation / task.tolerance(abs(unit)),
        solution.duality_gap / unit / unit,
    )


def _solve_with_costs(
    task: FixedSum, factor: float, max_steps: int, start: Solution | None = None
) -> Solution:
    """Solve the problem of `SVC` with the costs times `factor`, from zero or from `start`."""
    tol = factor * task.tolerance(1 / factor)
    solvers = task.solvers.with_settings(tol=tol, max_steps=max_steps, finest_tol=math.inf)
    alpha = None if start is None else np.abs(start.coef)
    problem = DualProblem(task.problem.y, -1.0, factor * task.problem.C, alpha)
    solution = solvers.solve(problem, task.cache, task.report)
    return solution._replace(violation=solution.violation * task.settings.tol / tol)


def _largest_linear_factor(task: FixedSum, features: Features) -> float:
    """Return 1 over the floor of the smallest column.

    SMO can't tell a margin that lies in columns of small units from none. The interior-point
    method can.
    """
    C = task.problem.C
    variances = features.solver.dense_rows(task.cache)[C > 0].var(axis=0)
    variances = variances[variances > _LEAST_VARIANCE * variances.sum()]
    return 1 / _floor(task, C[C > 0].mean() * min(variances, default=1.0))


def _search_costs(task: FixedSum, features: Features, largest: float) -> tuple[Solution, float]:
    """Find the factor on the costs that gives ν, or else the `largest`, and solve for it."""
    y, C, tol, highest = task.problem.y, task.problem.C, task.settings.tol, math.log(largest)
    lowest = min(-math.log(4 * C.sum() * task.largest_value), highest)  # where a class is all bound

    @functools.lru_cache(maxsize=4)
    def solve(log_factor: float) -> Solution:
        factor = math.exp(log_factor)
        solution = by_interior_point(features, DualProblem(y, -1.0, factor * C), tol, task.report)
        return solution or _solve_with_costs(task, factor, patience_for(features, len(y)))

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
