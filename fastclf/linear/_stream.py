"""LinearSVC's `partial_fit`: each batch is solved together with a summary of the earlier ones."""

from typing import NamedTuple

import numpy as np

from .._base.threads import pool_for
from .._core.jit import Array
from . import _newton
from ._held_rows import HeldRows
from ._problem import SMOOTH_LOSSES, Problem, Quadratic, Solution
from ._solvers import SolverOptions, solve_dual, solve_primal, suits_newton

# A stream holds a Hessian for each class, for good. Beyond this many columns, it is the diagonal.
_WIDEST_STREAM = 1024


class StreamSummary(NamedTuple):
    """What a stream keeps of its rows: their expansion, or else the last batch's solution."""

    cost_sum: float  # of the rows that it sums up, and so not of those held
    expansion: Quadratic | None = None
    last_coefs: Array | None = None
    held: HeldRows | None = None

    @property
    def fixes_centre(self) -> bool:
        """Whether it has anything in the coordinates of an earlier batch's problem."""
        return bool(self.cost_sum or (self.held and self.last_coefs is not None))


def solve_batch(
    problem: Problem, coefs: Array, summary: StreamSummary, options: SolverOptions, *, holds: bool
) -> tuple[Solution, StreamSummary]:
    """Learn any held rows and one more batch, in a stream whose model is `coefs`.

    Return the new summary too. If the caller `holds` these rows, it leaves them out.
    """
    cost_sum = summary.cost_sum + problem.cost_sum
    is_fresh = not (summary.fixes_centre or (coefs.any() and not summary.held))
    is_primal = problem.objective.frees_intercept or suits_newton(problem)
    if is_fresh and holds:
        if is_primal:
            return solve_primal(problem, coefs, options), StreamSummary(0.0)
        return solve_dual(problem, np.zeros(problem.shape), options), StreamSummary(0.0)
    if problem.objective.loss_name in SMOOTH_LOSSES and (summary.expansion or is_fresh):
        past, (n_units, size) = summary.expansion, coefs.shape
        if past and not summary.held:
            # The past losses are least at `coefs`, even if those were assigned by hand.
            past = past._replace(coefs=coefs)
        is_explicit = size <= _WIDEST_STREAM + 1
        work = n_units * (8 * problem.source.size + is_explicit * size**3 / 24)
        pool = pool_for(options.n_jobs, work)
        newton = _newton.NewtonOptions(
            pool, options.advance, 0 if is_explicit else np.inf, expands=not holds
        )
        penalty = past or Quadratic.l2_penalty(problem)
        solution, expansion = _newton.minimise(problem, penalty, coefs, newton)
        if holds:
            return solution, StreamSummary(summary.cost_sum, past)
        return solution, StreamSummary(cost_sum, expansion)
    # With no curvature to hold on to, each solution only stays near the last. That leans to the
    # latest batch, so the model is their mean, in which later ones count for more.
    last = coefs if summary.last_coefs is None else np.array(summary.last_coefs)
    last = np.zeros(problem.shape) if is_fresh else last
    if is_primal:
        solution = solve_primal(problem, last, options, penalty_origins=last)
    else:
        solution = solve_dual(problem, last, options)
    share = 1 - (summary.cost_sum / cost_sum) ** 2 if cost_sum else 0.0
    mean = solution._replace(coefs=coefs + share * (solution.coefs - coefs))
    if holds:
        return mean, StreamSummary(summary.cost_sum, last_coefs=last)
    return mean, StreamSummary(cost_sum, last_coefs=solution.coefs)
