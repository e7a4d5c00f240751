"""The dual solver: coordinate descent with shrinking, in rounds that end in an exact duality gap.

One class against the rest (Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent
method for large-scale linear SVM", 2008), with v = Σ α y z:

    minimise  ½‖v‖² - Σ α                    for 0 ≤ α ≤ cost,  under the hinge
    minimise  ½‖v‖² - Σ α + Σ α² / (4 cost)  for 0 ≤ α,         under the squared hinge

A free intercept adds the constraint Σ α y = 0, which a step on one α can't keep. So each round
penalises the intercept's distance from its last value (Rockafellar, "Augmented Lagrangians and
applications of the proximal point algorithm in convex programming", 1976), and ends by shrinking
the α of the class that outweighs the other. The last intercept is then minimised over exactly.

Crammer and Singer's problem has an α for each row and class, and a visit solves for all of a row's
(Keerthi, Sundararajan, Chang, Hsieh and Lin, "A sequential dual method for large scale multi-class
linear SVMs", 2008).
"""

import math
import threading

import numpy as np

from .._base.inputs import as_rows
from .._base.memory import require_memory
from .._base.normal import dot
from .._base.progress import Advance
from .._base.scaling import centred
from .._base.slicing import slices
from .._base.table import Table
from .._base.threads import concurrent_threads, pool_for, run_tasks
from .._core.jit import Array
from .._core.simd import aligned_zeros
from .._core.tile import round_up
from ._data_term import KeptScores
from ._kernels.centred import CentredRows
from ._kernels.dual import (
    PASS_STATE,
    CrammerSingerDual,
    Dual,
    DualData,
    OneVsRestDual,
    coordinate_passes,
    measure_gap,
)
from ._problem import Problem, Solution, require_no_overflow
from ._rows import row_norms
from ._stopping import has_converged
from ._support import Support, add_all_rows

# A round aims at this share of the gap that it starts with, unless `tol` is nearer.
_ROUND_GAIN = 0.01
_ROUND_PASSES, _PASSES_BEFORE_SUPPORT = 20, 10
# The square of a free intercept's column, as a share of a row's curvature. More lets the intercept
# move faster, but makes the rows more alike.
_INTERCEPT_SHARE = 0.25
_CHUNK_WORK = 5e5
_SCORES_AT_ONCE = 2**18
_WORTH_TASKS = 2e5  # values, times units


class DualSolver:
    """Minimises ½‖v - start‖² plus the losses. `max_iter` counts passes' worth of visits.

    If it `hands_over` what it leaves to another solver, its bar counts only what has converged.
    If it doesn't, and the squared hinge `is_on_path`, a round that stalls ends in a `Support` step.
    """

    def __init__(
        self,
        problem: Problem,
        n_jobs: int | None,
        seed: int,
        advance: Advance,
        *,
        hands_over: bool,
        is_on_path: bool,
    ) -> None:
        self._hands_over, self._is_on_path = hands_over, is_on_path
        self._problem, self._n_jobs, self._seed, self._advance = problem, n_jobs, seed, advance
        source, objective = problem.local, problem.objective
        X, (centre, constant) = source.X, objective.centring
        if isinstance(X, Table):  # single rows in random order can't be widened in blocks
            X = np.asarray(X) if (integers := X.small_integers()) is None else integers
        # A free intercept makes up for any centre, and rows are read faster without a near one.
        self._skipped_centre = np.zeros(len(centre))
        if objective.frees_intercept and dot(centre, centre) < problem.mean_squares().sum():
            self._skipped_centre, centre = centre, self._skipped_centre
        if source.is_sparse or not centre.any():
            X = as_rows(centred(X, centre))
        else:
            X = CentredRows(as_rows(X), np.array(centre, float))
        costs = objective.C * source.weights
        self._pool = pool_for(n_jobs, source.size)
        self._rows, self._stop = np.flatnonzero(costs), threading.Event()
        norms = row_norms(self._pool, X)
        require_no_overflow(norms[self._rows])
        if objective.frees_intercept:
            curvature = np.median(norms[self._rows] + 0.5 / costs[self._rows])
            # A power of 2, so that dividing by it is exact.
            constant = 2.0 ** np.round(np.log2(_INTERCEPT_SHARE * curvature) / 2)
        self._examples = DualData(X, constant, norms + constant**2, source.codes, costs)

    def solve(self, starts: Array, alphas: Array | None) -> Solution:
        """Solve from `alphas`, of the shape `alphas_shape`, and leave the last α in them."""
        if self._problem.objective.loss_name == "crammer_singer":
            return self._solve_crammer_singer(starts, alphas)
        return self._solve_one_vs_rest(starts, alphas)

    def _solve_one_vs_rest(self, starts: Array, alphas: Array | None) -> Solution:
        objective, codes, costs = self._problem.objective, *self._examples[-2:]
        is_squared = objective.loss_name == "squared_hinge"
        coefs, figures = self._allocate(starts, 0), np.empty((3, len(starts)))

        def solve_unit(unit: int) -> None:
            own = np.zeros(len(codes)) if alphas is None else alphas[unit]
            label, weight = int(objective.labels[unit]), objective.positive_weights[unit]
            if own.any():
                is_positive = codes == label
                own[:] = np.minimum(own, np.inf if is_squared else costs * weight**is_positive)
                own[costs == 0] = 0
                add_all_rows(self._examples, np.where(is_positive, own, -own), coefs[unit])
            dual = OneVsRestDual(coefs[unit], own, label, weight, is_squared)
            if objective.frees_intercept:
                figures[:, unit] = self._run_free_rounds(dual, starts[unit])
            else:
                figures[:, unit] = self._run_rounds(dual, starts[unit])

        is_large = self._problem.source.size * len(starts) > _WORTH_TASKS
        n_threads = min(len(starts), concurrent_threads(self._n_jobs)) if is_large else 1
        run_tasks(solve_unit, range(len(starts)), n_threads, self._stop)
        solution = Solution(coefs, *figures)
        if objective.frees_intercept:
            for units in slices(len(starts), most=_SCORES_AT_ONCE / len(codes)):
                self._minimise_intercepts(solution, units)
        return solution

    def _solve_crammer_singer(self, starts: Array, alphas: Array | None) -> Solution:
        codes, costs = self._examples.codes, self._examples.costs
        coefs = self._allocate(starts, len(codes))
        alphas = np.zeros((len(codes), len(starts))) if alphas is None else alphas
        if alphas.any():
            own = alphas[np.arange(len(codes)), codes]
            scales = np.divide(np.minimum(own, costs), own, np.zeros_like(own), where=own > 0)
            alphas *= scales[:, None]
            for factors, own_coefs in zip(alphas.T, coefs, strict=True):
                add_all_rows(self._examples, factors.copy(), own_coefs)
        figures = self._run_rounds(CrammerSingerDual(coefs, alphas), starts)
        return Solution(coefs, *np.array(figures)[:, None])

    def _allocate(self, starts: Array, n_rows: int) -> Array:
        """Return a copy of `starts`, if there is also room for each unit's α of `n_rows` rows."""
        need = 8 * (3 * starts.size + len(starts) * n_rows)
        require_memory(need, "The dual solver", "Use fewer classes or columns.")
        return starts.copy()

    def _run_free_rounds(self, dual: OneVsRestDual, start: Array) -> tuple[float, float, int]:
        """Do `_run_rounds` with a free intercept, which a warm start takes from `start`."""
        _, constant, _, codes, costs = self._examples
        negative, positive = np.bincount(codes == dual.label, costs, 2) * (1, dual.positive_weight)
        if dual.alphas.any() and positive and negative:
            dual.coefs[-1] = (start[-1] - dot(dual.coefs[:-1], self._skipped_centre)) / constant
        else:  # the best model without weights
            dual.alphas[:], dual.coefs[:] = 0, start
            dual.coefs[-1] = (positive - negative) / (positive + negative) / constant
        figures = self._run_rounds(dual, start)
        dual.coefs[-1] = constant * dual.coefs[-1] + dot(dual.coefs[:-1], self._skipped_centre)
        return figures

    def _minimise_intercepts(self, solution: Solution, units: slice) -> None:
        """Make free intercepts exact. Under a small C, an error within `tol` would outweigh w·x."""
        problem, codes, costs = self._problem.only(units), *self._examples[-2:]
        data = KeptScores(self._pool, problem, solution.coefs[units], np.float64)
        is_positive = codes == problem.objective.labels[:, None]
        costs = np.where(is_positive, problem.objective.positive_weights[:, None] * costs, costs)

        def losses() -> Array:
            slacks = (1 - np.where(is_positive, 1, -1) * data.block.scores).clip(0)
            return dot(costs * slacks, slacks)

        before, zeros = losses(), np.zeros(len(costs))
        solution.coefs[units, -1] += data.minimise_intercepts(data.block.units, zeros, zeros)
        gains = (before - losses()).clip(0, solution.gaps[units])
        solution.objectives[units] -= gains
        solution.gaps[units] -= gains

    def _balance(self, dual: OneVsRestDual) -> None:
        """Make Σ α y zero, and keep the intercept."""
        is_positive, intercept = self._examples.codes == dual.label, dual.coefs[-1]
        negative, positive = np.bincount(is_positive, dual.alphas, 2)
        if excess := positive - negative:
            share = min(abs(excess) / max(positive, negative), 1)
            cuts = np.where(is_positive == (excess > 0), share * dual.alphas, 0)
            dual.alphas[:] -= cuts
            add_all_rows(self._examples, -np.sign(excess) * cuts, dual.coefs)
            dual.coefs[-1] = intercept

    def _run_rounds(self, dual: Dual, start: Array) -> tuple[float, float, int]:
        """Optimise `dual`. Return the objective, its gap, and the passes that it took."""
        X, tol, n_rows = self._examples.X, self._problem.tol, len(self._rows)
        is_free = self._problem.objective.frees_intercept
        has_support_steps = self._is_on_path and not (self._hands_over or is_free)
        round_visits = n_rows * (_PASSES_BEFORE_SUPPORT if has_support_steps else _ROUND_PASSES)
        work = 20 * (10 + X.size / X.shape[0]) * dual.coefs.size / dual.coefs.shape[-1]
        size = int(1 + _CHUNK_WORK / work)
        scratch = aligned_zeros((self._pool.size, round_up(self._problem.shape[0], 16)), float)
        states, violations = np.zeros(1, PASS_STATE), np.empty(n_rows)
        states["seed"], n_visits, most_visits = self._seed, 0, self._problem.max_iter * n_rows
        while True:
            if is_free:
                self._balance(dual)
            sums, shift = np.zeros(2), (dual.coefs - start).ravel()[: -1 if is_free else None]
            for span in slices(n_rows, work):
                rows = self._rows[span]
                parts = np.empty((-(-len(rows) // size), 2))
                outputs = scratch, violations[span], parts
                measure_gap(self._pool, len(rows), size, dual, self._examples, rows, *outputs)
                sums += parts.sum(axis=0)
            objective, gap = sums[0] + dot(shift, shift) / 2, max(sums[1], 0.0)
            require_no_overflow(objective + gap)
            is_cut_short = n_visits >= most_visits or self._stop.is_set()
            is_met = has_converged(objective, gap, tol)
            is_over = is_met or is_cut_short
            self._advance(is_met if self._hands_over else is_over, gap=gap / (objective or 1))
            if is_over:
                return objective, gap, math.ceil(n_visits / max(n_rows, 1))
            worst = max(violations.max(), 0)
            active = self._rows[violations >= -worst]
            states[["n_active", "position", "n_kept"]] = len(active), 0, 0
            states[["gap", "violation", "last_violation"]] = 0, 0, worst
            round_tol = max(_ROUND_GAIN * gap, tol * (objective - gap) / 2)
            for span in slices(min(round_visits, most_visits - n_visits), work):
                allowed = span.stop - span.start
                made = coordinate_passes(
                    dual, self._examples, active, scratch[0], states, round_tol, allowed
                )
                n_visits += made
                if made < allowed or self._stop.is_set():
                    break
            else:
                # The step leaves a poor primal point, so another round must follow it.
                if has_support_steps and n_visits + 3 * round_visits < most_visits:
                    n_visits += Support(self._examples, dual, self._stop).improve(round_visits)


def alphas_shape(problem: Problem) -> tuple[int, int]:
    """Return (units, rows), or for Crammer and Singer's problem (rows, classes)."""
    n_units, n_rows = problem.shape[0], problem.source.shape[0]
    is_joint = problem.objective.loss_name == "crammer_singer"
    return (n_rows, n_units) if is_joint else (n_units, n_rows)
