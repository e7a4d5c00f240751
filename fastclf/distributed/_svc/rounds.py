"""One pair of classes on all workers, a large working set at a time.

In a round, the client selects a working set, one worker solves it, and its changed rows go to
every shard, which updates the gradient of its own. A round costs Dask tens of milliseconds. So a
set has thousands of variables, and is itself solved by the local solver, in sets of the usual size.

These classes stand in for the solver's driver and cache. So sampling, shrinking, refinement and the
folds of `probability` are those of a local fit.
"""

import operator
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from ..._base.slicing import slices
from ..._core.jit import Array
from ..._core.parallel import SERIAL, ThreadPool
from ...svm._exact._kernels.state import State, Updates, Variables
from ...svm._exact._kernels.survey import survey
from ...svm._exact.cache import RowCache
from ...svm._exact.driver import Driver
from ...svm._exact.dual_coef import PairSolutions
from ...svm._exact.large_pairs import PairSolver
from ...svm._exact.pair_options import OneVsOneOptions
from ...svm._exact.problem import Report, SmoParams
from ...svm._exact.refinement import Solvers
from ...svm._exact.solver import Solver, centred_rows
from ...svm._exact.training import RowCosts, TrainingMatrix
from ...svm._gram.kernel_matrix import KernelMatrix
from .._graph import Layer
from .job import Job
from .rows import ClusterRows
from .selection import Selector
from .steps import changes_of, gradient_change, solve_set

_SET_ROWS, _LEAST_SET_ROWS = 5120, 256
_MOST_SET_BYTES = 2**25
_WHOLE_SETS = 4  # A problem of up to so many sets' variables is solved in one task.
_SETS_AT_ONCE = 8  # of the changes that variables catch up with
_VIOLATION_SHARE = 0.05  # to which a set is solved: the other variables will shift its optimum
_STEPS_PER_VARIABLE = 20


def solve_in_rounds(
    job: Job,
    rows: ClusterRows,
    data: RowCosts,
    options: OneVsOneOptions,
    solutions: PairSolutions,
    matrix: TrainingMatrix,
) -> None:
    """Solve the open pairs, one after another. The `matrix` has the norms, but not the rows."""
    draft, is_trusted = matrix.exact.draft, matrix.float32 is not None
    pairs = PairSolver(draft, is_trusted, data, options, solutions)
    for pair in np.flatnonzero(solutions.is_open):
        a, b = int(solutions.first[pair]), int(solutions.second[pair])
        columns = np.concatenate([data.by_class[a], data.by_class[b]])
        with rows.sharded(np.sort(columns)) as alone, alone.sharing(job) as (shards, shared):
            first, second = (
                _Solver(own, options.settings, matrix.layout, shared, shards)
                for own in (draft, matrix.exact)
            )
            pairs.solve_pair(Solvers(first, second, is_trusted), _Columns(draft, columns), a, b)


class _Columns(RowCache):
    """Columns whose rows are on the workers, so that none is packed or cached here."""

    def __init__(self, matrix: KernelMatrix, columns: Array) -> None:
        super().__init__(matrix, 0)
        self._columns = [columns]

    def restricted(
        self, pool: ThreadPool, kept: Array, n_slots: int, matrix: KernelMatrix
    ) -> RowCache:
        return _Columns(matrix, self.columns[kept])


class _Solver(Solver):
    """A solver whose rows are in the `shards`."""

    def __init__(
        self,
        matrix: KernelMatrix,
        settings: SmoParams,
        layout: Any,
        job: TaskRef,
        shards: ClusterRows,
    ) -> None:
        super().__init__(matrix, SERIAL, settings)
        self.layout, self.job, self.shards = layout, job, shards

    def driver(self, cache: RowCache, report: Report) -> Driver:
        return _Driver(self, cache, report)

    def gram_row(self, cache: RowCache, index: int) -> Array:
        updates = Updates(cache.columns[[index]], np.full(1, -1.0), np.zeros(1, bool))
        driver = _Driver(self, cache, lambda *_: None, allows_rough=False)
        driver.subtract(cache, updates, values := np.zeros(cache.n_columns))
        return values

    def dense_rows(self, cache: RowCache) -> Array:
        points = self.layout.points(SERIAL, self.shards.read(cache.columns))
        return centred_rows(replace(self.matrix, points=points), np.arange(cache.n_columns))


class _Driver(Driver):
    """Runs each step of a solve as a graph of tasks, which ends with the step."""

    gains_by_sampling = False  # since its first sets are samples

    def __init__(
        self, solver: _Solver, cache: RowCache, report: Report, *, allows_rough: bool = True
    ) -> None:
        super().__init__(SERIAL, solver.matrix, cache, solver.workspace, solver.settings, report)
        self.job, self.shards = solver.job, solver.shards
        self._may_be_rough &= allows_rough
        n_rows = np.clip(_MOST_SET_BYTES / self.shards.row_bytes, _LEAST_SET_ROWS, _SET_ROWS)
        self._set_size, self.smallest_sample = int(n_rows), _WHOLE_SETS * int(n_rows)
        self._selector: Selector | None = None

    def may_shrink(self, n_variables: int, n_free: int) -> bool:
        """While a set keeps all free variables, few others change twice, so nothing is saved."""
        return n_variables > self.smallest_sample and n_free > self._set_size // 2

    def are_cached(self, n_free: int, n_columns: int) -> bool:
        return False

    def run_loop(
        self, cache: RowCache, state: State, tol: float, relaxation: float, n_free: int
    ) -> bool:
        """Run one round."""
        n, status, work = len(state.rows), state.status[0], self.work
        is_whole, max_steps = n <= self.smallest_sample, self.settings.max_steps - work.n_steps
        if is_whole:
            indices = np.arange(n)
        else:
            if self._selector is None or self._selector.state is not state:
                self._selector = Selector(state, self._set_size)
            indices = self._selector.select()
            tol = max(tol, _VIOLATION_SHARE * (status["Gmax"] - status["Gmin"]))
            max_steps = min(max_steps, _STEPS_PER_VARIABLE * len(indices))
        indices = indices[state.rows[indices].argsort()]
        before = Variables(*(own[indices] for own in state.variables))
        settings, layer = self.settings._replace(tol=tol, max_steps=max_steps), self._layer("solve")
        pieces = self.shards.pieces(layer, state.rows[indices])
        task = self.matrix.dtype, before, len(state.sign_bounds) > 0, settings
        changes = layer.add(solve_set, *task, self.job, *pieces)
        solution = layer.add(operator.attrgetter("solved"), changes)  # without the rows

        coef, neg_gradient = state.variables[:2]
        if is_whole:
            (solved,) = layer.compute([solution])
            neg_gradient[indices] = solved.neg_gradient
        else:
            (solved,) = self._update(layer, changes, state.rows, neg_gradient, solution)
        coef[indices] = solved.coef
        n_changed = int(np.count_nonzero(solved.coef != before.coef))
        work.n_steps, work.n_values = work.n_steps + solved.n_steps, work.n_values + n_changed * n
        self.count(n_changed)
        self.was_rough |= solved.is_rough
        survey(state)
        return n_changed > 0 and not is_whole

    def subtract(self, cache: RowCache, updates: Updates, neg_gradient: Array) -> None:
        order, n = updates.rows.argsort(), cache.n_columns
        for span in slices(len(order), most=_SETS_AT_ONCE * self._set_size):
            began, some = time.monotonic(), order[span]
            layer = self._layer("changes")
            pieces = self.shards.pieces(layer, updates.rows[some])
            changes = layer.add(changes_of, updates.deltas[some], *pieces)
            self._update(layer, changes, cache.columns, neg_gradient)
            self.work.n_values += len(some) * n
            if len(some) >= _LEAST_SET_ROWS:
                self.work.seconds_per_value = (time.monotonic() - began) / (len(some) * n)
            self.work.report()

    def updated(self, places: Array, neg_gradient: Array, updates: Updates) -> Array:
        if len(places):
            self.subtract(self.restricted(places, 0), updates, neg_gradient)
        return neg_gradient

    def _layer(self, name: str) -> Layer:
        return Layer(name, self.shards.graph)

    def _update(
        self, under: Layer, changes: TaskRef, rows: Array, neg_gradient: Array, *others: TaskRef
    ) -> Sequence[Any]:
        """Apply the `changes` to the gradient of `rows`. Compute the `others` in the same go."""
        order, layer = rows.argsort(kind="stable"), Layer("update", under.graph)
        first = self.matrix.dtype, self._may_be_rough, self.job, changes
        tasks = self.shards.map(layer, gradient_change, rows[order], *first)
        results = layer.compute([*tasks, *others])
        neg_gradient[order] += np.concatenate(results[: len(tasks)])
        self.was_rough |= self._may_be_rough
        return results[len(tasks) :]
