"""The problem of `OneClassSVM`, as in Schölkopf et al., "Estimating the support of a
high-dimensional distribution" (2001).

    minimise ½ αᵀKα   subject to   Σα = ν ΣC,   0 ≤ α ≤ C

The free variables' rows are on the boundary, and are no outliers. Their decisions are zero only to
`tol`, though, and under a small ν they far outnumber the outliers. So it is solved to a part of
`tol`, and the rest of that moves the boundary past them.
"""

from typing import NamedTuple

import numpy as np

from ..._base.threads import NJobs, pool_for
from ..._core.jit import Array
from .cache import RowCache
from .fixed_sum import FixedSum
from .large_pairs import WORTH_DRAFTING
from .problem import Report, SmoParams, Solution
from .refinement import Solvers
from .training import TrainingMatrix

_SOLVED_SHARE, _CLEARANCE = 0.5, 0.25  # of `tol`
_LEAST_OFFSET = 1e-6  # of a mean coefficient times a mean K(x, x). Less is as good as none.
_STEPS_PER_ROW = 1000  # between two looks at whether an offset is emerging


class Boundary(NamedTuple):
    """A solution, with its violation in the units of `tol`."""

    solution: Solution
    tolerance: float  # of its decisions
    is_void: bool  # whether the optimum has no weights, so that every decision is zero


def solve_one_class(
    matrix: TrainingMatrix,
    rows: Array,
    C: Array,
    nu: float,
    settings: SmoParams,
    n_jobs: NJobs,
    report: Report,
) -> Boundary:
    """Solve for those `rows` of the matrix, whose costs `C` have a mean of 1."""
    gram = matrix.float32 or (matrix.exact.draft if len(rows) >= WORTH_DRAFTING else matrix.exact)
    pool = pool_for(n_jobs, len(rows) ** 2 * gram.work_per_value)
    own = settings._replace(tol=_SOLVED_SHARE * settings.tol)
    solvers = Solvers.of(gram, matrix.float32 is not None, pool, own)
    cache = RowCache.in_halves(pool, gram, matrix.cache_bytes, rows)
    task = FixedSum(solvers, np.ones(len(rows)), C, nu, cache, report)
    usual_term = task.total / len(rows) * np.abs(task.diagonal).mean()
    least = max(_LEAST_OFFSET * usual_term, 16 * task.rounding)

    def size_of(solution: Solution) -> float:
        """Return how far the offset is from no score at all, or from the highest possible one."""
        if np.abs(solution.sums).max() < least / 2:
            return 0.0
        offset, highest = -solution.intercept, np.abs(solution.coef).sum() * task.largest_value
        return max(min(abs(offset), abs(highest - offset)), least)

    solution, limit, max_steps = None, 0, solvers.draft.max_steps(len(rows))
    while True:
        limit += _STEPS_PER_ROW * len(rows)
        solution = task.solve(size_of, least, min(limit, max_steps), start=solution, most_unit=1.0)
        size = size_of(solution)
        if solution.n_steps < limit:
            break
        # SMO nears an optimum without weights ever more slowly, and its offset never emerges.
        if abs(solution.intercept) < solution.violation < settings.tol * usual_term:
            size = 0.0
            break
    tolerance = task.tolerance(min(size, 1.0)) if size else max(least / 2, solution.violation)
    tolerance /= _SOLVED_SHARE
    shift = _CLEARANCE * tolerance
    if solution.violation < tolerance:
        shift -= solution.decisions[solution.coef < C].min(initial=0)
    decisions = solution.decisions + shift
    solution = solution._replace(
        intercept=solution.intercept + shift,
        decisions=decisions,
        violation=settings.tol * solution.violation / tolerance,
        duality_gap=max((C * np.maximum(-decisions, 0) + solution.coef * decisions).sum(), 0.0),
    )
    return Boundary(solution, tolerance, not size)
