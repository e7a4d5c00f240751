"""The solver of the dual problem that `problem` states.

It selects a working set of the worst violators, solves that by SMO, and updates the whole gradient
in one pass of the register tile. Those steps are in `_kernels`, and `shrinking` decides which
variables they work on. Large working sets and shrinking follow Joachims, "Making large-scale SVM
learning practical" (1999).
"""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_zeros
from ..._core.tile import round_up
from .._gram._kernels.inverted_index import InvertedIndex
from .._gram.kernel_matrix import KernelMatrix
from ._kernels.loop import Workspace
from ._kernels.state import State, Updates, Variables
from ._kernels.survey import snap_if_none_is_free
from ._kernels.update import update_gradient
from .cache import RowCache
from .driver import Driver, updates_of
from .problem import DualProblem, Report, SmoParams, Solution, solution_of
from .shrinking import Shrinking
from .workspace import PADDING, new_state, new_workspace, working_set_capacity


class Solver:
    """Solves problems on one kernel matrix, one after another, with scratch that it keeps."""

    def __init__(self, matrix: KernelMatrix, pool: ThreadPool, settings: SmoParams) -> None:
        self.matrix, self.pool, self.settings = matrix, pool, settings
        self._workspaces: dict[int, Workspace] = {}

    def solve(
        self, problem: DualProblem, cache: RowCache, report: Report, max_steps: int | None = None
    ) -> Solution:
        """Solve `problem` on the columns of `cache`, which must be of this solver's matrix."""
        y, n = problem.y, len(problem.y)
        coef = np.zeros(n) if problem.start is None else y * problem.start
        state = first_state(cache, problem, coef, problem.sums)
        cache.unpin()
        limit = self.max_steps(n) if max_steps is None else max_steps
        driver, at_zero = self.with_settings(max_steps=limit).driver(cache, report), y * -problem.p
        if problem.sums is None and coef.any():
            driver.subtract(cache, updates := updates_of(state, coef), state.variables.neg_gradient)
            driver.count(len(updates.rows))
        Shrinking(driver, at_zero).solve(state)
        snap_if_none_is_free(state.variables, len(at_zero))
        return solution_of(state, at_zero, driver.work.n_steps)._replace(is_rough=driver.was_rough)

    def with_settings(self, **changes: Any) -> "Solver":
        """Return a solver with other settings, which shares this one's scratch."""
        solver = copy.copy(self)
        solver.settings = self.settings._replace(**changes)
        return solver

    def driver(self, cache: RowCache, report: Report) -> Driver:
        """Return a driver of this solver's steps, on the columns of `cache`."""
        return Driver(self.pool, self.matrix, cache, self.workspace, self.settings, report)

    def max_steps(self, n_variables: int) -> int:
        """Return the usual limit on the steps for a problem of that size."""
        limit = self.settings.max_steps
        return 10**7 + 2000 * n_variables if limit < 0 else limit

    def gram_row(self, cache: RowCache, index: int) -> Array:
        """Return one variable's Gram values with all the columns of `cache`, in float64."""
        rows = cache.columns
        values = aligned_zeros(round_up(len(rows), PADDING), np.float64)
        updates = Updates(rows[[index]], np.full(1, -1.0), np.zeros(1, bool))
        scratch = self.workspace(len(rows)).update
        update_gradient(self.pool, cache.for_kernels(), updates, scratch, values)
        return values[: len(rows)]

    def dense_rows(self, cache: RowCache) -> Array:
        """Return the rows that the columns of `cache` stand for, as `centred_rows` does."""
        return centred_rows(cache.matrix, cache.columns)

    def workspace(self, n_variables: int) -> Workspace:
        """Return the scratch for a problem of that size."""
        capacity = working_set_capacity(n_variables, self.matrix)
        if capacity not in self._workspaces:
            self._workspaces[capacity] = new_workspace(self.matrix, capacity, self.pool.size)
        return self._workspaces[capacity]


def centred_rows(matrix: KernelMatrix, rows: Array) -> Array:
    """Return some of the matrix's rows about its origin, dense and in float64."""
    X = matrix.points.X
    if isinstance(X, np.ndarray):
        return X[rows] - matrix.points.centre
    picked = sparse.csr_array(X[:3], X.shape)[rows].astype(np.float64).toarray()
    # An inverted index's rows are already about the origin.
    return picked if matrix.form is InvertedIndex else picked - matrix.points.centre


def first_state(cache: RowCache, problem: DualProblem, coef: Array, sums: Array | None) -> State:
    """Return the state at `coef`. Without `sums`, or `K @ coef`, its gradient is that at 0."""
    signed_C, at_zero = problem.y * problem.C, problem.y * -problem.p
    lower, upper = np.minimum(signed_C, 0), np.maximum(signed_C, 0)
    neg_gradient = at_zero if sums is None else at_zero - sums
    return new_state(cache.columns, Variables(coef, neg_gradient, lower, upper), problem.by_sign)
