"""Pairs of classes that go through the solver and its cache, as `schedule` arranges them.

The row cache has a segment for each class of a pair. The pairs of a run have their larger class in
common, and that class brings its cached Gram rows along.
"""

import functools
import math
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, field

import numpy as np

from ..._base.progress import Advance
from ..._base.threads import concurrent_threads, pool_for, run_tasks
from .._gram.kernel_matrix import KernelMatrix
from ._kernels.pairs import pair_number
from ._kernels.probability import draw_folds, fit_sigmoid
from .cache import RowCache
from .dual_coef import PairSolutions
from .medium_pairs import MediumPairs, suits_medium_pairs
from .nu_pair import solve_nu_pair
from .pair_options import OneVsOneOptions
from .problem import DualProblem, Report, Solution
from .refinement import Solvers
from .schedule import Run, schedule
from .training import RowCosts

_SHARE_BEFORE_FOLDS = 0.24  # of the time, which grows with the square of the rows
# In a smaller pair, checking a draft in float64 costs more than float32 saves.
WORTH_DRAFTING = 2000


def solve_large_pairs(
    matrix: KernelMatrix,
    cache_bytes: float,
    data: RowCosts,
    options: OneVsOneOptions,
    solutions: PairSolutions,
) -> None:
    """Solve all the open pairs, as exactly as float64 does. In a float32 `matrix`, to `tol`."""
    # Drafts can't be solved as medium pairs, which only a far larger pair makes up for.
    usual, largest = 2 * np.median(solutions.sizes), np.sort(solutions.sizes)[-2:].sum()
    is_large = max(usual, largest / 3) >= WORTH_DRAFTING
    draft = matrix.draft if is_large and options.start is None else matrix
    pairs = solutions.first[solutions.is_open], solutions.second[solutions.is_open]
    n_threads = concurrent_threads(options.n_jobs)
    runs, n_open = schedule(draft, solutions.sizes, pairs, n_threads, cache_bytes)
    solver = PairSolver(draft, draft.dtype == matrix.dtype, data, options, solutions)
    run_tasks(solver.solve_run, runs, n_open, solver.stop)


class PairSolver:
    """Solves pairs, or runs of them, on any threads. Each thread keeps its memory between runs.

    If a float32 `matrix` is trusted, a solution on it stands where its rounding is within `tol`.
    """

    def __init__(
        self,
        matrix: KernelMatrix,
        is_trusted: bool,
        data: RowCosts,
        options: OneVsOneOptions,
        solutions: PairSolutions,
    ) -> None:
        self.matrix, self.data, self.options, self.solutions = matrix, data, options, solutions
        self.is_trusted, self.stop, self._own = is_trusted, threading.Event(), threading.local()

    @functools.cached_property
    def _medium(self) -> MediumPairs | None:
        is_suited = suits_medium_pairs(self.matrix, self.options, len(self.data.by_class))
        if self.is_trusted and is_suited:
            return MediumPairs(self.matrix, self.data, self.solutions)
        return None

    def solve_run(self, run: Run) -> None:
        """Solve the pairs of a run, all through the larger class's one segment of the cache."""
        own, by_class, pool = self._own, self.data.by_class, pool_for(self.options.n_jobs)
        pool = pool._replace(size=min(pool.size, run.n_threads))
        if not hasattr(own, "solvers") or own.solvers.draft.pool != pool:
            own.solvers = Solvers.of(self.matrix, self.is_trusted, pool, self.options.settings)
        if not hasattr(own, "cache") or own.cache_bytes < run.cache_bytes:
            own.cache, own.cache_bytes = RowCache(self.matrix, run.cache_bytes), run.cache_bytes
        cache = own.cache
        cache.divide(len(by_class[run.larger]), len(by_class[run.others[0]]))
        cache.push(pool, by_class[run.larger])
        for n_solved in self._medium.solve(own.solvers.draft, cache, run) if self._medium else ():
            if self.stop.is_set():
                raise CancelledError
            self.options.advance(n_solved)
        for other in run.others:
            if self.solutions.is_unsolved(run.larger, other):
                cache.push(pool, by_class[other])
                self.solve_pair(own.solvers, cache, run.larger, other)
                cache.pop()
        cache.pop()

    def _solve(
        self, solvers: Solvers, problem: DualProblem, cache: RowCache, report: Report
    ) -> tuple[Solution, float]:
        """Return the solution, and its ν if that had to be raised, or else 0."""
        if (nu := self.options.nu) is None:
            return solvers.solve(problem, cache, report), 0.0
        return solve_nu_pair(solvers, problem.y, problem.C, nu, cache, report)

    def solve_pair(self, solvers: Solvers, cache: RowCache, a: int, b: int) -> None:
        """Solve the pair whose classes are in `cache`, and fit its sigmoid if one is wanted."""
        data, options, solutions, rows = self.data, self.options, self.solutions, cache.columns
        pair, n_a = pair_number(min(a, b), max(a, b), len(data.by_class)), len(data.by_class[a])
        places, kept = (solutions.place(a, b), solutions.place(b, a)), solutions.pairs[pair]
        costs, y, start = data.costs[rows], np.full(len(rows), 1.0 if a < b else -1.0), None
        y[n_a:] *= -1
        if options.start is not None:
            start = y * np.concatenate([options.start[place] for place in places])
            # A cost that has fallen since calls for a smaller start. One factor keeps yᵀα = 0.
            start = np.clip(start / max(1, (np.abs(start) / costs).max()), -costs, costs)
        share = 1.0 if options.fold_seed is None else _SHARE_BEFORE_FOLDS
        progress = PairProgress(options.advance, self.stop, 0.0, share)
        problem = DualProblem(y, -1.0, costs, start)
        solution, kept["raised_nu"] = self._solve(solvers, problem, cache, progress.report)

        if options.fold_seed is not None:
            decisions, folds = solution.decisions.copy(), np.empty(len(y), np.int64)
            n_folds = draw_folds(int(options.fold_seed), pair, n_a, folds)
            if self.matrix.is_ordered:  # A row's fold follows from its number, not its place.
                folds[np.lexsort((rows, y != y[0]))] = folds.copy()
            for fold in range(n_folds):
                progress.begin((1 - share) / n_folds)
                # A row that may not move is held out, and its gradient still gives its decision.
                held_out = folds == fold
                problem = DualProblem(y, -1.0, costs * ~held_out)
                others, _ = self._solve(solvers, problem, cache, progress.report)
                decisions[held_out] = others.decisions[held_out]
            kept["slope"], kept["offset"] = fit_sigmoid(decisions, y, data.weights[rows])
        progress.finish(solution.violation)

        coef = solution.coef
        solutions.dual_coef[places[0]], solutions.dual_coef[places[1]] = coef[:n_a], coef[n_a:]
        kept["intercept"], kept["violation"] = solution.intercept, solution.violation
        kept["duality_gap"], kept["squares"] = solution.duality_gap, 0.0
        kept["n_steps"] += solution.n_steps
        solutions.weights.pop(pair, None)
        if solution.weights is not None:
            solutions.weights[pair] = solution.weights
        solutions.is_open[pair] = False


@dataclass
class PairProgress:
    """One pair's part of the bar. The solve that is running has the `share` of it from `start`."""

    advance: Advance
    stop: threading.Event = field(default_factory=threading.Event)
    start: float = 0.0
    share: float = 1.0
    done: float = 0.0
    violation: float = 2.0

    def report(self, violation: float, share_done: float) -> None:
        """Move the bar, or stop this pair if another thread has failed."""
        if self.stop.is_set():
            raise CancelledError
        self.violation = violation if violation < math.inf else self.violation
        self._move_to(self.start + 0.99 * self.share * share_done, self.violation)

    def begin(self, share: float) -> None:
        self.start, self.share = self.start + self.share, share

    def finish(self, violation: float) -> None:
        self.report(violation, 0.0)
        self._move_to(1.0, violation)

    def _move_to(self, done: float, violation: float) -> None:
        self.advance(max(0.0, done - self.done), violation=violation)
        self.done = max(done, self.done)
