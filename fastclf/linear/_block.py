"""The loss of one block of rows, and its derivatives, from the rows' raw scores.

With each row's slope g and curvature h of the loss, both times its cost, a unit's gradient is Σ g z
and its Hessian Σ h zzᵀ.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base import symmetric
from .._base.inputs import as_rows, in_chunks, row_slices
from .._base.normal import (
    centre_sums,
    count_partial_sums,
    dot,
    intercepts,
    normal_product,
    transposed_product,
)
from .._base.slicing import slices
from .._base.sums import add_up, shared_zeros
from .._base.table import Table
from .._base.threads import TILE_WORK, concurrent_threads, run_tasks
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Csr
from ._kernels import newton
from ._kernels.line_search import CHUNK_ROWS, ScoredLines, tabulate_slopes
from ._kernels.matrices import ZEROS, copy_rows
from ._kernels.newton import CurvatureChange, GradientSums, Planes, UnitScores
from ._problem import Objective

# The rows of a tile stay in the second-level cache while the units take turns.
_TILE_VALUES = 2**15
_ROWS_AT_ONCE = 2**20  # of a Hessian's update
_WORTH_OVERLAP, _MOST_TASKS = 1e9, 4  # products in a Hessian; Hessians at once
_ALL_SLOPES, _SLOPES_BY_SIGN = np.array([[-np.inf, np.inf]]), np.array([[-np.inf, 0], [0, np.inf]])
_NO_CURVATURE = UnitScores(0, np.empty(0))


def copy_triangles(
    pool: ThreadPool, matrices: Array, sources: Array, out: Array, targets: Array
) -> None:
    """Copy the upper triangles of `matrices[sources]` to `out[targets]`, or else `ZEROS`."""
    size = matrices.shape[1]
    for span in slices(len(sources), 10 * size**2):
        n_rows, pairs = size * len(sources[span]), (sources[span], targets[span])
        copy_rows(pool, n_rows, 1 + _TILE_VALUES // size, matrices, out, *pairs)


class _HessianScratch(NamedTuple):
    """What adding to a Hessian needs. It is kept, since fresh memory costs page faults."""

    products: symmetric.OuterProductSum
    rows: Array
    roots: Array


class ScoredBlock:
    """Rows in memory, with each unit's `scores` (units, rows) at `coefs`.

    `rows` is a `Block` or a `LocalSource`. Hessians are multiplied out in `hessian_dtype`.
    """

    def __init__(
        self,
        pool: ThreadPool,
        objective: Objective,
        rows: Any,
        coefs: Array,
        hessian_dtype: Any = np.float64,
    ) -> None:
        self.pool, self._hessian_dtype = pool, hessian_dtype
        self._idle: list[_HessianScratch] = []  # a task needs its own
        self._stop = threading.Event()
        self.units: Array = np.arange(len(coefs))
        self._X, self._loss, self._centring = as_rows(rows.X), objective.loss, objective.centring
        self._targets = objective.targets(rows.codes, rows.weights)
        self._slope_ranges = _SLOPES_BY_SIGN if objective.frees_intercept else _ALL_SLOPES
        n_rows, n_columns = self._X.shape
        is_array = not isinstance(self._X, Csr | Table)
        tile = min(max(_TILE_VALUES // n_columns, 16), 512) if is_array else 2048
        self._rows, self._tile = in_chunks(self._X, pool, tile)
        self._spans = list(slices(n_rows, 2 * len(coefs) * (16 + self._X.size / n_rows)))
        self.n_coefs, self.scores = n_columns + 1, self.scores_at(coefs)

    def scores_at(self, coefs: Array) -> Array:
        """Return all units' scores (units, rows) at `coefs`."""
        scores = shared_zeros(self.pool, (len(coefs), self._X.shape[0]))
        if coefs.any():
            self.write_scores(self.units, coefs, scores)
        return scores

    def write_scores(self, units: Array, vectors: Array, out: Array) -> None:
        """Write each row's product with each of `vectors` to `out[units]`."""
        planes = Planes(units, vectors, intercepts(self._centring, vectors))
        X, weights = self._rows, self._targets.weights
        for span in self._spans:
            count = span.stop - span.start
            newton.write_scores(self.pool, count, self._tile, span.start, X, weights, planes, out)

    def loss_and_gradient(self, units: Array) -> tuple[Array, Array]:
        """Return the units' losses, and their gradients as (units, sides, columns + 1).

        There is one side. With a free intercept there are two, which the duality gap needs apart:
        the rows whose slope is negative, and those whose slope is positive.
        """
        X, loss, targets, n_sides = self._X, self._loss, self._targets, len(self._slope_ranges)
        n_chunks, scratch = count_partial_sums(X, len(units)), (self.pool.size, self._tile)
        sums = shared_zeros(self.pool, (n_chunks, len(units), n_sides, X.shape[1] + 2))
        out = GradientSums(sums, self._slope_ranges, np.empty(scratch, np.int64), np.empty(scratch))
        for span in self._spans:
            count = span.stop - span.start
            size = -(-count // n_chunks)
            newton.add_gradients(
                self.pool,
                count,
                size,
                span.start,
                self._rows,
                loss,
                targets,
                units,
                self.scores,
                out,
            )
        sums = add_up(self.pool, sums)
        return sums[:, 0, -1], centre_sums(self._centring, sums[..., :-1])

    def curvatures(self, unit: int) -> Array:
        """Return each row's curvature, times its cost."""
        curvatures = np.empty(self._X.shape[0])
        at = self._loss, self._targets, self._scores_of(unit)
        newton.write_curvatures(self.pool, len(curvatures), CHUNK_ROWS, *at, curvatures)
        return curvatures

    def hessian_diagonal(self, curvatures: Array) -> Array:
        """Return the diagonal of Zᵀ diag(curvatures) Z."""
        centre, constant = self._centring
        sums = np.zeros((count_partial_sums(self._X, 2), 2, self.n_coefs))
        for span, rows in row_slices(self._X, 20 * self._X.size / len(curvatures)):
            weights = curvatures[span]
            size = -(-len(weights) // len(sums))
            newton.add_squares(self.pool, len(weights), size, rows, centre, weights, sums)
        squares, covered = add_up(self.pool, sums)
        uncovered = covered[-1] - covered[:-1]
        return np.append(squares[:-1] + uncovered * centre**2, covered[-1] * constant**2)

    def hessian_product(self, curvatures: Array, vector: Array) -> Array:
        """Return Zᵀ diag(curvatures) Z vector."""
        return normal_product(self.pool, self._X, self._centring, curvatures, vector)

    def weighted_sum(self, weights: Array) -> Array:
        """Return Zᵀ weights."""
        return transposed_product(self.pool, self._X, self._centring, weights)

    def slope_changes(self, directions: Array) -> tuple[Array, Array]:
        """Move each row's slope as Newton's model does along `directions`, but not past 0.

        Return what that adds to the rows' share of the duality gap, and to the gradients of
        the two sides.
        """
        gaps, gradients = np.empty(len(directions)), np.empty((len(directions), 2, self.n_coefs))
        for unit, rates in enumerate(self.scores_at(directions)):
            signs = np.where(self._targets.codes == self._targets.labels[unit], 1.0, -1.0)
            rates = signs * np.minimum(signs * rates, 1 - signs * self.scores[unit])
            changes = self.curvatures(unit) * rates
            gaps[unit] = dot(changes, rates) / 2
            for side, sign in enumerate((1, -1)):
                gradients[unit, side] = self.weighted_sum(changes * (signs == sign))
        return gaps, gradients

    def build_hessians(self, units: Array, matrices: Array) -> None:
        """Write the upper triangles of the units' Hessians to `matrices[units]`."""
        sources = units.copy()  # At a cold start, all units have the same.
        copy_triangles(self.pool, matrices, np.full(len(units), ZEROS), matrices, units)
        for at in range(1, len(units)):
            if self._have_equal_curvatures(units[at], units[at - 1]):
                sources[at] = sources[at - 1]

        def build(unit: int) -> None:
            self._add_change(*self._count_change(unit, _NO_CURVATURE), matrices[unit])

        is_copy = sources != units
        self._for_each(build, units[~is_copy])
        copy_triangles(self.pool, matrices, sources[is_copy], matrices, units[is_copy])

    def update_hessians(
        self, units: Array, old_scores: Array, matrices: Array, *, may_decline: bool = False
    ) -> list[int]:
        """Add the changes of the units' Hessians since `old_scores[units]` to `matrices[units]`.

        If it `may_decline`, it skips and returns the units for which building anew is less work.
        """
        declined = set()

        def update(unit: int) -> None:
            change, counts = self._count_change(unit, UnitScores(unit, old_scores[unit]))
            n_risen, n_fallen, n_curved = counts.sum(axis=0).tolist()
            if may_decline and n_risen + n_fallen > n_curved:
                declined.add(unit)
            else:
                self._add_change(change, counts, matrices[unit])

        self._for_each(update, units)
        return sorted(declined)

    def lines(self, units: Array, rates: Array, common_rate: Array | float = 0.0) -> ScoredLines:
        """Return the lines along which the scores change at `rates`, or all at a `common_rate`."""
        common_rates = np.zeros(len(units)) + common_rate
        sums = np.empty((len(units), -(-self._X.shape[0] // CHUNK_ROWS), 3))
        at = self._loss, self._targets, units, self.scores
        return ScoredLines(*at, rates, common_rates, self.pool, sums)

    def slopes_along(self, lines: ScoredLines, steps: Array) -> Array:
        """Return the loss's slopes (lines, steps)."""
        n_rows, slopes = self._X.shape[0], np.empty((len(lines.units), len(steps)))
        for span in slices(len(slopes), 4 * len(steps) * n_rows):
            part = lines._replace(units=lines.units[span])
            sums = np.empty((-(-n_rows // CHUNK_ROWS), *slopes[span].shape))
            tabulate_slopes(self.pool, n_rows, CHUNK_ROWS, part, steps, sums)
            slopes[span] = add_up(self.pool, sums)
        return slopes

    def _scores_of(self, unit: int) -> UnitScores:
        return UnitScores(unit, self.scores[unit])

    def _have_equal_curvatures(self, unit: int, other: int) -> bool:
        return not self._count_change(unit, self._scores_of(other))[1][:, :2].any()

    def _count_change(self, unit: int, old: UnitScores) -> tuple[CurvatureChange, Array]:
        """Return the change since `old`, and `count_changes` for each chunk of the rows."""
        change = CurvatureChange(self._loss, self._targets, self._scores_of(unit), old)
        counts = np.empty((-(-self._X.shape[0] // CHUNK_ROWS), 3), np.intp)
        newton.count_changes(self.pool, self._X.shape[0], CHUNK_ROWS, change, counts)
        return change, counts

    def _add_change(self, change: CurvatureChange, counts: Array, matrix: Array) -> None:
        """Add the outer products of the rows whose curvature has changed."""
        n_rows = self._X.shape[0]
        try:
            scratch = self._idle.pop()
        except IndexError:
            products = symmetric.OuterProductSum(self.pool, self.n_coefs, self._hessian_dtype)
            most = min(n_rows, _ROWS_AT_ONCE)
            scratch = _HessianScratch(products, np.empty(most, np.intp), np.empty(most))
        products, rows, roots = scratch
        is_few = n_rows <= _ROWS_AT_ONCE or counts[:, :2].sum() <= _ROWS_AT_ONCE
        for span in slices(n_rows, most=np.inf if is_few else _ROWS_AT_ONCE):
            own = counts[span.start // CHUNK_ROWS : -(-span.stop // CHUNK_ROWS), :2]
            ends = own.T.cumsum()  # the rows that rose come first
            if not ends[-1]:
                continue
            starts, count = (
                np.ascontiguousarray(ends.reshape(2, -1).T - own),
                span.stop - span.start,
            )
            newton.list_changes(
                self.pool, count, CHUNK_ROWS, span.start, change, starts, rows, roots
            )
            for sign, side in (1.0, slice(starts[0, 1])), (-1.0, slice(starts[0, 1], ends[-1])):
                listed, scales = rows[side], roots[side]
                for part in slices(len(listed), TILE_WORK * self.n_coefs**2 / 2):
                    if not self._stop.is_set():
                        terms = listed[part], scales[part], sign
                        products.add(matrix, self._X, self._centring, *terms)
        self._idle.append(scratch)

    def _for_each(self, task: Callable[[int], None], units: Array) -> None:
        """Let large Hessians overlap, so that one's threads don't idle between its kernels."""
        n_tasks = 1
        if self._X.shape[0] * self.n_coefs**2 > _WORTH_OVERLAP:
            n_tasks = min(len(units), concurrent_threads(self.pool.size), _MOST_TASKS)
            task = np.errstate(over="ignore", invalid="ignore")(task)  # which is set by thread
        run_tasks(task, units.tolist(), n_tasks, self._stop)
