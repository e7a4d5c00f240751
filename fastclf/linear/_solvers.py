"""Which solver a linear SVM gets, and which one finishes what the dual solver leaves."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from .._base.progress import Advance
from .._base.source import LocalSource
from .._base.threads import pool_for
from .._core.jit import Array
from . import _newton, _quasi_newton, _small
from ._costs import (
    FEW_PASSES,
    WIDEST,
    gram_passes,
    hessian_passes,
    interior_point_passes,
    is_tall,
    passes_before_hessians,
)
from ._dual import DualSolver
from ._interior_point import InteriorPoint, fits_in_memory
from ._problem import SMOOTH_LOSSES, Problem, Quadratic, Solution
from ._stopping import has_converged

# Matrices that cost more passes than this are never reached, so they need no room.
_MOST_PASSES = 50_000
_LONG_ROW_BYTES = 2**12
_DOMINANT = 3  # a mean square, over the sum of the other columns'
_FINISH_FACTOR = 5  # times `max_iter`: the passes that the interior-point method may cost
_SLACK_SHARE, _LAST_STEPS = 0.1, 3  # of `tol`; at the real C
_PASSES_BY_ITERATION = 10  # of L-BFGS, as `max_iter` counts them: about a Newton step's worth
_GATHERED_VALUES = 2**24


class SolverOptions(NamedTuple):
    """What a solver needs beside its problem."""

    n_jobs: int | None
    random_state: Any
    advance: Advance
    is_on_path: bool = False  # whether the squared hinge goes on from a lower C

    def uncounted(self) -> "SolverOptions":
        """Return the options for an extra solve, which shows its gap but doesn't move the bar."""
        return self._replace(advance=lambda amount, **gap: self.advance(0, **gap))


def suits_newton(problem: Problem, *, is_mapped: bool = False) -> bool:
    """Return whether to begin with Newton's method, and not with the dual solver."""
    objective = problem.objective
    if objective.loss_name not in SMOOTH_LOSSES:
        return False
    if not problem.local or objective.is_l1:
        return True
    # The dual reads rows in a random order, which wastes a disk's time unless they are long.
    source = problem.source
    if is_mapped and source.size * source.dtype.itemsize < _LONG_ROW_BYTES * source.shape[0]:
        return True
    if not _products_before_hessians(problem):
        return True
    return objective.frees_intercept and _has_dominant_column(problem)


def solve_primal(
    problem: Problem,
    starts: Array,
    options: SolverOptions,
    penalty_origins: Array | None = None,
    n_passes_made: int = 0,
) -> Solution:
    """Run Newton's method from `starts`. The L2 penalty is on the distance from its origins."""
    if not (problem.local or is_tall(problem.source.shape)):
        return _solve_wide_blocks(problem, starts, options)
    penalty = Quadratic.l2_penalty(problem)
    n_products = max(0, _products_before_hessians(problem) - n_passes_made)
    if penalty_origins is not None:
        penalty = penalty._replace(coefs=penalty_origins)
    pool = pool_for(options.n_jobs, 8 * problem.source.size * len(starts))
    by_rows = gram_passes(problem) < math.inf
    newton = _newton.NewtonOptions(pool, options.advance, n_products, by_rows=by_rows)
    extra = newton._replace(advance=options.uncounted().advance)
    if problem.local and n_products > FEW_PASSES and not (problem.objective.is_l1 or starts.any()):
        for stage in problem.continuation(problem.mean_squares()):
            starts = _newton.minimise(stage, penalty, starts, extra)[0].coefs
    is_plain = not (problem.objective.is_l1 or np.any(penalty.coefs, where=penalty.hessians > 0))
    n_iter = np.zeros(1)
    if is_plain and not n_products and _small.is_small(problem):
        starts, n_iter = _small.take_steps(pool, problem, starts)
    rest = problem._replace(max_iter=problem.max_iter - int(n_iter.max()))
    solution = _newton.minimise(rest, penalty, starts, newton)[0]
    solution = solution._replace(n_iter=solution.n_iter + n_iter)
    if is_plain:
        for unit in _short_units(problem, solution)[:, None]:
            _reach_hard_margin(problem.only(unit), solution, unit, extra)
    return solution


def solve_dual(
    problem: Problem, starts: Array, options: SolverOptions, alphas: Array | None = None
) -> Solution:
    """Run the dual solver, with the L2 penalty on the distance from `starts`.

    What it is slow at is finished by Newton's method, or under the other losses by the
    interior-point method. Each has `max_iter` of its own.
    """
    n_passes = _passes_before_finish(problem)
    first = problem._replace(max_iter=int(min(problem.max_iter, n_passes)))
    seed = check_random_state(options.random_state).randint(2**31 - 1)
    dual = DualSolver(
        first,
        options.n_jobs,
        seed,
        options.advance,
        hands_over=n_passes < math.inf,
        is_on_path=options.is_on_path,
    )
    solution = dual.solve(starts, alphas)
    del dual  # with any centred copy of X
    if n_passes == math.inf or not len(short := _short_units(problem, solution)):
        return solution
    if problem.objective.loss_name not in SMOOTH_LOSSES:
        return _finish_by_interior_point(problem, starts, options, solution, alphas)
    rest = problem.only(short)
    finish = solve_primal(rest, solution.coefs[short], options, starts[short], first.max_iter)
    _replace_units(solution, short, finish)
    if alphas is not None:
        alphas[:] = 0  # so that a warm start goes on from the weights
    return solution


def has_finish(problem: Problem) -> bool:
    """Return whether another solver takes over what the dual solver is slow at."""
    return _passes_before_finish(problem) < math.inf


def _solve_wide_blocks(problem: Problem, starts: Array, options: SolverOptions) -> Solution:
    """Run L-BFGS. Where that is slow and the rows are small, finish with them in memory.

    Such rows are few for their length, which makes the hardest problems. In memory, they can have
    the dual solver and their Gram matrix.
    """
    source, most_steps = problem.source, _PASSES_BY_ITERATION * problem.max_iter
    may_gather = source.size <= _GATHERED_VALUES and most_steps > FEW_PASSES
    pool = pool_for(options.n_jobs, 8 * source.size * len(starts))
    most_steps = FEW_PASSES if may_gather else most_steps
    solution = _quasi_newton.minimise(problem, starts, pool, options.advance, most_steps)
    solution = solution._replace(n_iter=np.ceil(solution.n_iter / _PASSES_BY_ITERATION))
    if may_gather and len(short := _short_units(problem, solution)):
        _replace_units(solution, short, _solve_gathered(problem.only(short), options.uncounted()))
    return solution


def _solve_gathered(problem: Problem, options: SolverOptions) -> Solution:
    """Read all rows into memory, and solve there. Newton's method finishes what the dual leaves."""
    X, codes, weights, n_classes, *_ = problem.source.sample(None, None)[0]
    rows = LocalSource(X, options.n_jobs).labelled(codes, n_classes, weights)
    problem, zeros = problem._replace(source=rows), np.zeros(problem.shape)
    if suits_newton(problem):
        return solve_primal(problem, zeros, options)
    # A fit from blocks needs no seed to give the same model each time.
    solution = solve_dual(problem, zeros, options._replace(random_state=0))
    if not has_finish(problem) and len(short := _short_units(problem, solution)):
        finish = solve_primal(problem.only(short), solution.coefs[short], options)
        _replace_units(solution, short, finish)
    return solution


def _has_dominant_column(problem: Problem) -> bool:
    """Return whether one column makes the rows so alike that the dual solver would stall."""
    squares = problem.mean_squares()
    with np.errstate(invalid="ignore"):
        rest = squares.sum() - squares.max() + problem.source.n_weighted / (problem.cost_sum or 1)
    return bool(squares.max() > _DOMINANT * rest)


def _products_before_hessians(problem: Problem) -> float:
    """Return how often Newton's method multiplies by a unit's Hessian before it holds that."""
    source = problem.source
    # From a disk or a cluster, passes cost too much to try.
    if not problem.local:
        return 0
    is_too_wide = source.shape[1] > WIDEST or hessian_passes(source) > _MOST_PASSES
    if is_too_wide and gram_passes(problem) == math.inf:
        return math.inf
    if problem.objective.is_l1:
        # Descent on a Hessian pays unless it is larger than the data, or dear to sum.
        is_cheap = not source.is_sparse and source.shape[1] <= source.shape[0]
        return 0 if is_cheap or hessian_passes(source) <= FEW_PASSES else math.inf
    return passes_before_hessians(problem)


def _passes_before_finish(problem: Problem) -> float:
    """Return after how many passes another solver takes over from the dual, or infinity."""
    if problem.objective.loss_name in SMOOTH_LOSSES:
        n_passes = passes_before_hessians(problem)
        if problem.objective.frees_intercept:
            # Centred rows stall the dual by their columns' units, which Newton's method allows for.
            return min(n_passes, FEW_PASSES)
        return (
            n_passes if n_passes < problem.max_iter or is_tall(problem.source.shape) else math.inf
        )
    cost = interior_point_passes(problem)
    is_affordable = cost <= _FINISH_FACTOR * problem.max_iter and fits_in_memory(problem)
    return cost if is_affordable else math.inf


def _finish_by_interior_point(
    problem: Problem,
    starts: Array,
    options: SolverOptions,
    solution: Solution,
    alphas: Array | None,
) -> Solution:
    """Solve anew what is short of `tol`, and keep whichever solution has the smaller gap."""
    pool = pool_for(options.n_jobs, 8 * problem.source.size)
    is_joint = problem.objective.loss_name == "crammer_singer"
    for unit in _short_units(problem, solution):
        own = slice(None) if is_joint else slice(unit, unit + 1)
        with np.errstate(all="ignore"):
            solver = InteriorPoint(pool, problem.only(own), starts[own])
            finish, last_alphas = solver.solve(options.advance)
        options.advance(1)
        if finish.gaps < solution.gaps[unit]:
            _replace_units(solution, own, finish)
            if alphas is not None:
                alphas[own] = last_alphas
    return solution


def _replace_units(solution: Solution, units: Array | slice, other: Solution) -> None:
    for whole, part in zip(solution, other, strict=True):
        whole[units] = part


def _short_units(problem: Problem, solution: Solution) -> Array:
    return np.flatnonzero(~has_converged(solution.objectives, solution.gaps, problem.tol))


def _reach_hard_margin(
    problem: Problem, solution: Solution, unit: Array, options: _newton.NewtonOptions
) -> None:
    """Improve one `unit` of `solution`, if C is so large that its slacks are lost in rounding.

    Its rows are then separable, and a smaller C gives nearly the same margin. That problem's
    minimum is a bound on this one's, and its solution, stretched a little, leaves no loss.
    """
    penalty, slack = Quadratic.l2_penalty(problem), _SLACK_SHARE * problem.tol
    row_cost = problem.cost_sum / max(1, problem.source.n_weighted)
    # No slack is above the objective over its row's cost.
    while solution.objectives[unit] < slack * row_cost / 2:
        factor = solution.objectives[unit].item() / (slack * row_cost)
        cheaper = problem.cheaper(factor)
        soft = _newton.minimise(cheaper, penalty, np.zeros(problem.shape), options)[0]
        last = problem._replace(max_iter=min(problem.max_iter, _LAST_STEPS))
        hard = _newton.minimise(last, penalty, (1 + slack) * soft.coefs, options)[0]
        before = solution.objectives[unit]
        if hard.objectives < (1 + 3 * slack) * before:
            solution.coefs[unit], solution.objectives[unit] = hard.coefs, hard.objectives
        least = max(soft.objectives - soft.gaps, before - solution.gaps[unit], 0)
        solution.gaps[unit] = max(solution.objectives[unit] - least, 0)
        if unit not in _short_units(problem, solution) or not hard.objectives < before / 2:
            return
