"""The linear problem under many costs, from one set of sums or one Gram matrix."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._base.progress import no_progress
from ..._base.source import Block, LocalSource, merge
from ..._base.threads import pool_for
from ..._core.jit import Array
from .drafts import needs_no_step, sum_on_grid
from .linear_fits import LinearFit, deferred_history, dual_works, solve_sums, sum_rows
from .products import copy_rows
from .systems import LinearProblem, NormalEquations, normal_equations_of
from .wide_dual import solve_wide_duals

Path = Iterator[tuple[float, LinearFit]]  # with each fit's cost, and without those that failed

_MOST_PARTS, _LEAST_PART_ROWS = 32, 400  # on average, for a part to repay its merging


class Sums(NamedTuple):
    """Normal equations, with each column's squared errors if they were summed on a grid."""

    equations: NormalEquations
    errors: Array

    def merged(self, other: "Sums") -> "Sums":
        return Sums(self.equations.merged(other.equations), self.errors + other.errors)


class LinearPath(NamedTuple):
    """A problem, and the rising costs to put in place of its own."""

    problem: LinearProblem
    costs: list[float]
    needs_sums: bool  # as in `fit_linear`

    def in_primal(self, source: LocalSource) -> Path:
        """Solve from the sums of all rows."""
        return self.solve(source.reduce(self._sum, in_place=True), source)

    def in_dual(self, source: LocalSource) -> Path:
        """Solve from the Gram matrix: in the cheaper precision as far as that goes."""
        left, history = list(self.costs), deferred_history(source) if self.needs_sums else None
        for _, dtype in dual_works(source, len(left)):
            for C, found in solve_wide_duals(source, self.problem, left.copy(), dtype):
                left.remove(C)
                yield C, LinearFit(*found, history=history)

    def sum_by_parts(
        self, source: LocalSource, parts: list[Array]
    ) -> Callable[[LocalSource], Sums]:
        """Return what sums a fold, which is `source` with weight on only some whole `parts`.

        Each part is summed once. A fold adds up its own, since taking the others from the total
        would leave the rounding of a test row's outliers.
        """

        @functools.cache
        def sum_part(number: int) -> Sums:
            rows = parts[number]
            labels = source.codes[rows], source.weights[rows], source.n_classes
            return self._sum(Block(rows_of(source, rows), *labels, source.n_jobs))

        def sum_fold(fold: LocalSource) -> Sums:
            own = (sum_part(number) for number, rows in enumerate(parts) if fold.weights[rows[0]])
            return functools.reduce(merge, own)

        return sum_fold

    def solve(self, sums: Sums, source: LocalSource) -> Path:
        """Solve from the `sums` of `source`, or from exact ones if a grid is too far off."""
        (equations, errors), n_jobs = sums, source.n_jobs
        if errors.any():
            own = equations if self.problem.has_intercept else equations.without_intercept()
            factor = own.factorised(1 / self.costs[-1], n_jobs)[-1]
            if not needs_no_step(pool_for(n_jobs), own, factor, errors, self.problem.tol):
                equations = sum_rows(source, no_progress, "Use fewer columns.")
        for C in self.costs:
            yield C, solve_sums(equations, source, self.problem._replace(C=C), n_jobs)

    def _sum(self, block: Block) -> Sums:
        if isinstance(block.X, np.ndarray) and not self.needs_sums:
            with np.errstate(all="ignore"):
                if found := sum_on_grid(pool_for(block.n_jobs), block):
                    return Sums(*found)
        return Sums(normal_equations_of(block), np.zeros(block.X.shape[1]))


def common_parts(source: LocalSource, trains: list[Array]) -> list[Array] | None:
    """Part the rows that have weight by the sets that they are in, with the largest part first.

    Return None if the parts would be too many or too small.
    """
    most = min(_MOST_PARTS, source.n_weighted // _LEAST_PART_ROWS)
    numbers, has_weight = np.zeros(source.shape[0], np.intp), source.weights != 0
    for train in trains:
        numbers *= 2
        numbers[train] += 1
        is_used = np.bincount(numbers) > 0
        if is_used.sum() > most:
            return None
        numbers = (np.cumsum(is_used) - 1)[numbers]
    parts = (np.flatnonzero((numbers == own) & has_weight) for own in range(numbers.max() + 1))
    # The first part's centre becomes that of a merged sum, so it must not be an outlier's.
    return sorted(filter(len, parts), key=len, reverse=True)


def rows_of(source: LocalSource, rows: Array) -> Any:
    """Return a copy of some rows."""
    pool = pool_for(source.n_jobs, source.size)
    return copy_rows(pool, source.X, rows) if source.is_native else source[rows]
