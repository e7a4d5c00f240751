"""Newton's method in the primal, with an exact line search, over any source of rows.

Each unit minimises  q(v) + Σ cost · loss(y, z·v),  plus ‖v‖₁ under the L1 penalty. The loss is
smooth, and the quadratic q is the L2 penalty, with a stream's past losses if there are any.

The squared hinge is quadratic for as long as the same rows lie inside the margin, so few steps are
needed (Keerthi and DeCoste, "A modified finite Newton method for fast solution of large scale
linear SVMs", 2005). Units advance together, and so share each pass over the rows.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.normal import dot
from .._base.progress import Advance
from .._base.slicing import slices
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._costs import FEW_PASSES
from ._data_term import DataTerm, KeptScores, RecomputedScores
from ._hessians import (
    ColumnHessians,
    DeferredHessians,
    Hessians,
    ImplicitHessians,
    IncrementalHessians,
    hessian_dtype,
)
from ._kernels.line_search import LineSearch
from ._problem import Problem, Quadratic, Solution
from ._row_hessians import RowHessians
from ._stopping import ConvergenceMonitor, Evaluation, has_converged, objectives_and_gaps

_BYTES_PER_SCORE = 16
# Units that advance together get this much memory, or a quarter of the input's if that is more.
_LEAST_GROUP_BYTES = 2**26
LINE_TOL = 1e-3
# With the Hessian at hand, three more digits cost about one more step.
EXPLICIT_TOL_FACTOR = 1e-3


class NewtonOptions(NamedTuple):
    """How to run Newton's method."""

    pool: ThreadPool
    advance: Advance
    n_products: float  # by a unit's Hessian, before it is held as a matrix: from 0 to infinity
    expands: bool = False  # whether to return the smooth part's expansion around the solution
    by_rows: bool = False  # whether that matrix is the rows' Gram matrix


def minimise(
    problem: Problem, penalty: Quadratic, starts: Array, options: NewtonOptions
) -> tuple[Solution, Quadratic | None]:
    """Minimise from `starts`, for as many units at once as memory allows."""
    solutions, expansions = [], []
    for units in slices(len(starts), most=_most_units_at_once(problem, options)):
        with np.errstate(over="ignore", invalid="ignore"):
            solver = _Newton(problem.only(units), penalty.only(units), starts[units], options)
            solutions.append(solver.solve())
            expansions.append(solver.expansion() if options.expands else ())
        del solver  # before the next one allocates
    solution = Solution(*map(np.concatenate, zip(*solutions, strict=True)))
    is_short = ~has_converged(solution.objectives, solution.gaps, problem.tol)
    for unit in np.flatnonzero(is_short & (solution.n_iter < problem.max_iter))[:, None]:
        with np.errstate(over="ignore", invalid="ignore"):
            solver = _Newton(problem.only(unit), penalty.only(unit), solution.coefs[unit], options)
            objective, gap = solver.tight_figures()
        if gap < solution.gaps[unit]:
            solution.objectives[unit], solution.gaps[unit] = objective, gap
    fields = [np.concatenate(field) for field in zip(*expansions, strict=True)]
    return solution, Quadratic(*fields) if options.expands else None


def _most_units_at_once(problem: Problem, options: NewtonOptions) -> float:
    """Return the size of a group of units, or refuse a problem that can't fit in memory."""
    (n_units, size), source, is_explicit = (
        problem.shape,
        problem.source,
        options.n_products < math.inf and not options.by_rows,
    )
    if problem.local:
        unit_bytes = _BYTES_PER_SCORE * source.shape[0] + 8 * size * (size if is_explicit else 10)
        need = unit_bytes + 24 * n_units * size * (size if is_explicit and options.expands else 1)
        most = max(_LEAST_GROUP_BYTES, source.size * source.dtype.itemsize / 4) / unit_bytes
    else:
        need, most = 32 * n_units * size**2, n_units
    require_memory(need, "Newton's method", "Use fewer classes or columns.")
    return most


def _choose_hessians(
    problem: Problem, penalty: Quadratic, data: DataTerm, options: NewtonOptions
) -> Hessians:
    """Return the kind that suits the problem. Matrices wait for `n_products` for each unit."""
    pool, n_products, is_explicit = options.pool, options.n_products, not options.n_products
    matrices: Callable[[], Hessians]
    matrices = functools.partial(IncrementalHessians, pool, problem, penalty, data)
    if not isinstance(data, KeptScores):
        return matrices()
    if problem.objective.is_l1 and not is_explicit:
        return ColumnHessians(problem, penalty, data)
    if options.by_rows:
        matrices = functools.partial(RowHessians, problem, penalty, data)
    if is_explicit:
        return matrices()
    implicit = ImplicitHessians(penalty, data, n_products)
    return DeferredHessians(implicit, matrices, n_products * problem.shape[0])


class _Newton:
    """Newton's method for one group of units."""

    def __init__(
        self, problem: Problem, penalty: Quadratic, starts: Array, options: NewtonOptions
    ) -> None:
        pool, advance, n_products, expands, by_rows = options
        is_explicit = n_products < math.inf and not by_rows
        self._objective, self._penalty, self._coefs = problem.objective, penalty, starts.copy()
        self._data: DataTerm
        if problem.local:
            dtype = hessian_dtype(problem) if is_explicit and not expands else np.float64
            self._data = KeptScores(pool, problem, self._coefs, dtype)
        else:
            self._data = RecomputedScores(pool, problem, self._coefs)
        self._hessians = _choose_hessians(problem, penalty, self._data, options)
        has_exact_steps = n_products <= FEW_PASSES and not problem.objective.is_l1
        tol = problem.tol * (EXPLICIT_TOL_FACTOR if has_exact_steps else 1)
        self._monitor = ConvergenceMonitor(starts, tol, problem.max_iter, advance)
        # Of the smooth part, where each unit has stopped.
        self._values, self._gradients = np.empty(len(starts)), np.empty(starts.shape)

    def solve(self) -> Solution:
        """Take Newton steps until the monitor has stopped every unit."""
        monitor, penalty = self._monitor, self._penalty
        while True:
            units = monitor.active
            if self._objective.frees_intercept:
                self._minimise_intercepts(units, penalty)
            at = self._evaluate(units, penalty)
            stays = monitor.update(*objectives_and_gaps(self._objective, at))
            if len(monitor.active) < len(units):
                self._values[units], self._gradients[units] = at.values, at.gradients
                if not len(monitor.active):
                    return monitor.solution(self._coefs)
                at, penalty = Evaluation(*(field[stays] for field in at)), penalty.only(stays)
            self._step(monitor.active, penalty, at)

    def tight_figures(self) -> tuple[Array, Array]:
        """Return the objectives, with gaps from the dual point that the next step predicts.

        Large values magnify rounding in the gradient, and so in the plain gap. This point takes
        that out, even where the step is too small to be made.
        """
        units = self._monitor.active
        at = self._evaluate(units, self._penalty)
        directions = self._hessians.directions(units, at.coefs, at.gradients)
        row_gaps, changes = self._data.slope_changes(directions)
        at = at._replace(
            gradients=at.gradients + changes.sum(axis=1), side_gradients=at.side_gradients + changes
        )
        objectives, gaps = objectives_and_gaps(self._objective, at)
        return objectives, (np.sqrt(row_gaps) + np.sqrt(gaps)) ** 2

    def expansion(self) -> Quadratic:
        """Return the smooth part of the objective, to second order around the solution."""
        return Quadratic(self._coefs, self._values, self._gradients, self._hessians.export())

    def _evaluate(self, units: Array, penalty: Quadratic) -> Evaluation:
        coefs = self._coefs[units]
        losses, side_gradients = self._data.loss_and_gradient(units)
        penalties, penalty_gradients = penalty.at(coefs)
        values, gradients = penalties + losses, penalty_gradients + side_gradients.sum(axis=1)
        return Evaluation(coefs, values, gradients, losses, side_gradients, penalty_gradients)

    def _step(self, units: Array, penalty: Quadratic, at: Evaluation) -> None:
        """Find Newton's directions, and move to the least objective along them."""
        directions = self._hessians.directions(units, at.coefs, at.gradients)
        search = LineSearch(
            first_losses=at.losses.copy(),
            first_slopes=dot(at.gradients, directions),
            penalty_slopes=dot(at.penalty_gradients, directions),
            penalty_curvatures=dot(penalty.hessian_product(directions), directions),
            tol=LINE_TOL,
        )
        if self._objective.is_l1:
            # The norm is convex, so up to the full step it is at most its chord. Only the full
            # step makes coefficients exactly 0.
            chords = (np.abs(at.coefs + directions) - np.abs(at.coefs)).sum(axis=1)
            search = search._replace(
                first_slopes=search.first_slopes + chords,
                penalty_slopes=search.penalty_slopes + chords,
                max_step=1.0,
                prefers_full_step=True,
            )
        steps = self._data.step(units, directions, search)
        self._coefs[units] = at.coefs + steps[:, None] * directions

    def _minimise_intercepts(self, units: Array, penalty: Quadratic) -> None:
        """Move the free intercepts to their best values, where that takes no pass over the rows.

        It tightens the gap. Beside a stream's past losses, which have no slopes to shrink, it is
        also what makes the dual point feasible.
        """
        if isinstance(self._data, KeptScores):
            slopes = penalty.at(self._coefs[units])[1][:, -1]
            curvatures = penalty.hessians.reshape(len(units), -1)[:, -1].copy()
            self._coefs[units, -1] += self._data.minimise_intercepts(units, slopes, curvatures)
