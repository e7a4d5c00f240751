"""The solver of the dual problem that `problem` states.

It selects a working set of the worst violators, solves that by SMO, and updates the whole gradient
in one pass of the register tile. Those steps are in `_kernels`, and `shrinking` decides which
variables they work on. Large working sets and shrinking follow Joachims, "Making large-scale SVM
learning practical" (1999).
"""

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_zeros
from ..._core.tile import round_up
from .._gram.kernel_matrix import KernelMatrix
from ._kernels.loop import Workspace
from ._kernels.state import Updates, Variables
from ._kernels.update import update_gradient
from .cache import RowCache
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
        signed_C, at_zero = y * problem.C, y * -problem.p  # the negative gradient at β = 0
        lower, upper = np.minimum(signed_C, 0), np.maximum(signed_C, 0)
        state = new_state(cache.columns, Variables(np.zeros(n), at_zero, lower, upper))
        cache.unpin()
        settings = self.settings._replace(
            max_steps=self.max_steps(n) if max_steps is None else max_steps
        )
        shrinking = Shrinking(self.pool, cache, self.workspace, settings, at_zero, report)
        shrinking.solve(state, None if problem.start is None else y * problem.start)
        return solution_of(state, at_zero, shrinking.n_steps)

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

    def workspace(self, n_variables: int) -> Workspace:
        """Return the scratch for a problem of that size."""
        capacity = working_set_capacity(n_variables, self.matrix)
        if capacity not in self._workspaces:
            self._workspaces[capacity] = new_workspace(self.matrix, capacity, self.pool.size)
        return self._workspaces[capacity]
