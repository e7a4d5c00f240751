"""SMO where that is quick, and otherwise an interior-point method on explicit features.

A step of SMO moves a coefficient by about 1 / K(x, x). So with large Gram values of low rank, as
the linear kernel has on unscaled columns, it would take ever so many steps to reach C.
"""

import math
import time

import numpy as np

from ..._base.precision import SCORE_TOLERANCE
from ..._core.jit import Array
from .cache import RowCache
from .interior_point import solve_primal
from .low_rank import Features, plan_features
from .problem import DualProblem, Report, Solution
from .solver import Solver


def patience_for(features: Features, n_rows: int) -> int:
    """Return the SMO steps that take about as long as the interior-point method."""
    return 20_000 + n_rows * min(30 + features.most_rank**2 // 300, 1000)


def solve_dual(solver: Solver, problem: DualProblem, cache: RowCache, report: Report) -> Solution:
    """Solve by SMO. The other method can take over only a problem with p = -1 and Δ = 0."""
    n_rows, tol = len(problem.y), solver.settings.tol
    features, max_steps = plan_features(solver, cache), solver.max_steps(n_rows)
    patience = patience_for(features, n_rows)
    if max_steps <= patience or not np.any(problem.p):
        return solver.solve(problem, cache, report)

    first = solver.solve(problem, cache, report, patience)
    if first.violation >= tol and first.n_steps < patience and solver.settings.deadline < math.inf:
        return first  # which has stopped for the time
    if first.violation < tol and features.rounding_of(first.coef) < SCORE_TOLERANCE:
        return first
    try:
        second = by_interior_point(features, problem, tol, report)
    except TimeoutError:
        return first
    if second is None or second.weights is None:
        rest = problem._replace(start=problem.y * (second or first).coef, sums=None)
        second = solver.solve(rest, cache, report, max_steps - first.n_steps)
    return second._replace(n_steps=first.n_steps + second.n_steps)


@np.errstate(all="ignore")
def by_interior_point(
    features: Features, problem: DualProblem, tol: float, report: Report
) -> Solution | None:
    """Solve on the features. If they are the rows themselves, the solution has `weights`."""

    def pause() -> None:
        report(math.inf, 0.0)
        if time.monotonic() >= features.solver.settings.deadline:
            raise TimeoutError

    pause()
    if (X := features.build(pause)) is None:
        return None
    y, C, basis = problem.y, problem.C, None
    X -= (mean := X.mean(axis=0))
    if X.shape[1] > len(X):  # The weights lie in the span of the rows.
        basis, triangle = np.linalg.qr(X.T)
        X = triangle.T
    X, has_cost = np.column_stack([X, np.ones(len(X))]), C > 0
    plane = solve_primal(X if has_cost.all() else X[has_cost], y[has_cost], C[has_cost], tol, pause)
    if plane is None:
        return None

    alpha, decisions = np.zeros(len(y)), X @ np.append(plane.weights, plane.intercept)
    alpha[has_cost], shortfall = plane.alpha, 1 - y * decisions
    violation = 2 * np.abs(shortfall[(alpha > 0) & (alpha < C)]).max(initial=0)
    gap = max(C @ np.maximum(shortfall, 0) - alpha @ shortfall, 0.0)
    weights: Array = plane.weights if basis is None else basis @ plane.weights
    solution = Solution(y * alpha, plane.intercept - weights @ mean, decisions, 0, violation, gap)
    return solution._replace(weights=weights) if features.are_rows else solution
