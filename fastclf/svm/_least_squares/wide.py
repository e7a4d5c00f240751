"""The problem of `systems` in w, by conjugate gradients, for rows too wide to be summed."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base.classwise import ClassMoments
from ..._base.inputs import as_rows, require_finite_squares
from ..._base.memory import require_memory
from ..._base.normal import count_partial_sums, dot
from ..._base.progress import Advance
from ..._base.slicing import slices
from ..._base.source import Block, LocalSource, RowSource, is_in_memory, merge
from ..._base.sums import add_up, shared_zeros
from ..._base.threads import pool_for
from ..._base.used_columns import MOST_USED
from ..._base.wide import UsedColumns, column_moments, diagonal_share
from ..._core.jit import Array
from ..._core.parallel import SERIAL
from ..._core.rows import Matrix, oriented, slice_rows
from ..._core.simd import aligned_zeros
from ._kernels.gradients import (
    MOST_UNITS,
    Iterates,
    Multipliers,
    Operator,
    add_multiples,
    take_steps,
)
from .systems import LinearProblem, count_units, signs_of

_MOST_STEPS = 5000
_FREE_SHARE = 0.25  # of a budget of steps, before their pace is judged
_PASS_WORK, _ROW_WORK, _VALUE_WORK, _COLUMN_WORK = 2e5, 70, 11, 18
_CACHED_WEIGHTS, _UNCACHED = 2**17, 2  # beyond which a step waits for memory, so much longer
_MOST_BALANCED, _MOST_ERROR = 100, 1000  # over `tol`: see `_Goal`
_LEAST_RESIDUAL = 1e-12  # worth seeking beyond `tol`, since further steps may follow rounding
_SWAMPING = 1000  # a column's squares, over those of the next, or of all of the bulk of them
_UNEVEN = 10  # the ratio of weights for which `tol` leaves room
_FAR = 1e6  # standard deviations from zero, beyond which a column's products would cancel
_SHIFTED_VALUES = 2**20  # at once
# For the diagonal to precondition: the least share of it that counts, and the least ridge, over the
# median column's squares. Conjugate gradients do best with a part of that share.
_LEAST_SHARE, _LEAST_RIDGE, _PART_OF_SHARE = 0.05, 1e-6, 0.25


def step_work(source: RowSource, *, is_dual: bool = False) -> float:
    """Return the rough work of one step for all units, on sparse rows: in w, or in the dual."""
    n_units, (n_rows, n_columns) = count_units(source.n_classes), source.shape
    if is_dual:
        n_rows, n_columns = min(n_columns, source.size), source.n_weighted
    one_pass = _PASS_WORK + _ROW_WORK * n_rows + _VALUE_WORK * source.size
    n_used = min(n_columns, source.size)
    work = -(-n_units // MOST_UNITS) * one_pass + n_units * _COLUMN_WORK * n_used
    return work * (1 if n_used * min(n_units, MOST_UNITS) <= _CACHED_WEIGHTS else _UNCACHED)


def usual_steps(source: RowSource) -> float:
    """Guess the steps: fewest if the rows are few and have many values, so nearly orthonormal."""
    n_rows = source.n_weighted
    return 25 + 40 * min(1, n_rows / source.shape[1] + 5 * n_rows / max(source.size, 1))


def solve_wide(
    source: RowSource, problem: LinearProblem, advance: Advance, budget: float | None = None
) -> tuple[Array, Array, float]:
    """Return w, b and the largest relative residual.

    Given a `budget` of steps, it gives up as soon as that seems too small. The result then
    also counts the bound on the scores' error, since a factor is there to do better.
    """
    (n_rows, n_columns), weight_sums = source.shape, source.weight_sums
    signs, penalty, tol = class_signs(source), 1 / problem.C, problem.tol
    coef_bytes, cure = 8 * n_columns * len(signs), "Drop the empty columns."
    require_memory(coef_bytes + 48 * n_columns, "Conjugate gradients", cure)
    in_memory = is_in_memory(source)
    source, columns = _without_empty_columns(source) if in_memory else (source, slice(None))
    (moments, unweighted, least_weight), used = source.reduce(_Survey.of), UsedColumns()
    if not in_memory:
        columns = (used := UsedColumns.of(source, moments)).columns
    mean, squares, intercept = origin_of(source, moments, problem.has_intercept)
    mean, squares = mean[used.columns], squares[used.columns]
    # In memory, a few units at a time stay in the cache. Elsewhere, all share each pass.
    at_once = min(len(signs), MOST_UNITS) if in_memory else len(signs)
    require_memory(coef_bytes + 8 * len(mean) * (7 * at_once + 6), "Conjugate gradients", cure)
    coef = np.zeros((len(signs), n_columns), order="F" if source.is_sparse else "C")

    rows = ShiftedRows.of(source, mean, squares / weight_sums.sum())._replace(used=used)
    balance = 1 / np.where(squares > 0, squares + penalty, np.inf)
    most_steps, worst = problem.max_iter or _MOST_STEPS, 0.0
    goal = _Goal(tol, most_steps, 1.0, balance, penalty * weight_sums.sum())
    diagonal = None if in_memory else _scale_all_columns(squares, penalty, source.n_weighted)
    if diagonal is None:
        scales = _squares_about_origin(unweighted, problem.has_intercept)[used.columns]
        scales = scales * (weight_sums.sum() / source.n_weighted)
        closing = _close_gaps(scales + penalty)
        shrinking, share = _shrink_swamping_columns(scales / closing, source.n_weighted)
        diagonal, goal = closing * shrinking, goal._replace(share=share)
    else:
        goal = goal._replace(ridge=penalty)
    operator = Operator(mean - rows.shift, penalty, 1 / diagonal)
    goal = goal.narrowed(_light_share(source, least_weight, squares, problem))
    for units in slices(len(signs), most=at_once):
        targets = np.ascontiguousarray(signs[units].T - intercept[units])
        sums, totals = rows.sum_multiples(np.zeros((targets.shape[1], len(mean))), targets)
        rhs = sums - totals[:, None] * operator.centre
        own = goal
        if not problem.has_intercept:
            centred = sums - totals[:, None] * moments.means[0, used.columns]
            varies = np.ptp(targets[weight_sums > 0], axis=0) > 0  # or the mean is all there is
            own = goal.narrowed(_centred_share(centred[varies], rhs[varies], operator.inverse))
        state, residual = _conjugate_gradients(rows, operator, rhs, own, budget)
        coef[units, columns], worst = state.solutions, np.maximum(worst, residual)
        intercept[units] -= dot(state.solutions, mean)
        if budget is not None and not worst <= tol:
            break
        advance(n_rows * len(rhs) / len(signs), residual=worst)
    return coef, intercept, float(worst)


def class_signs(source: RowSource) -> Array:
    """Return y as (units, classes)."""
    return signs_of(np.arange(source.n_classes), source.n_classes)


def mean_signs(source: RowSource, has_intercept: bool) -> Array:
    """Return the units' scores at the rows' mean or, without an intercept, at the origin."""
    return np.average(class_signs(source), axis=1, weights=source.weight_sums) * has_intercept


def origin_of(
    source: RowSource, moments: ClassMoments, has_intercept: bool
) -> tuple[Array, Array, Array]:
    """Return the point that every fit goes through, the columns' squares about it, and its scores.

    With an intercept that is the mean, where the intercept is a problem of its own.
    """
    squares = _squares_about_origin(moments, has_intercept)
    return moments.means[0] * has_intercept, squares, mean_signs(source, has_intercept)


def _squares_about_origin(moments: ClassMoments, has_intercept: bool) -> Array:
    [total], [mean], [squares] = moments
    return squares if has_intercept else squares + total * mean**2


class ShiftedRows(NamedTuple):
    """The rows of `source`, less a `shift` in any columns that lie far from zero."""

    source: RowSource
    shift: Array
    used: UsedColumns = UsedColumns()

    @classmethod
    def of(cls, source: RowSource, mean: Array, variances: Array) -> "ShiftedRows":
        return cls(source, np.where(np.abs(mean) > _FAR * np.sqrt(variances), mean, 0))

    def sum_multiples(self, vectors: Array, offsets: Array) -> Any:
        """Return each unit's sums of m x and of m, for the rows' `Multipliers` m."""
        shift = self.shift if self.shift.any() else None
        measure = functools.partial(_sum_multiples, shift, vectors, offsets)
        return self.source.reduce(self.used.narrowed(measure))


class _Goal(NamedTuple):
    """When to stop. A small residual isn't enough: it may hide what only small columns, or only
    the differences of large ones, can fit. Two more measures, at the scale of `tol`, show that.
    """

    tol: float
    most_steps: int
    share: float  # of the residual's norm, that the bulk of the columns has in the lightest rows
    balance: Array  # which puts the columns' squares at one scale
    convexity: float  # the ridge, times the rows' total weight
    ridge: float = 0.0  # if the preconditioner may lead to weights that no row's score shows

    def narrowed(self, share: float) -> "_Goal":
        """Return the goal for a part of the problem that has only that share of the residual."""
        return self._replace(share=self.share * min(share, 1))

    def balanced_residuals(self, residuals: Array, rhs: Array) -> Array:
        """Return each unit's relative residual with all columns at one scale."""
        left, initial = (dot(own * self.balance, own) for own in (residuals, rhs))
        return np.sqrt(left / np.where(initial > 0, initial, 1)) / _MOST_BALANCED

    def error_bounds(self, residuals: Array, solutions: Array) -> Array:
        """Bound the root mean square error of the rows' scores by the duality gap, if any.

        Given a `ridge`, the bound holds for the relative error of the weights too.
        """
        scales = np.full(len(residuals), self.convexity or np.inf)
        if self.ridge:
            scales = np.minimum(scales, self.ridge**2 * dot(solutions, solutions))
        return np.sqrt(dot(residuals, residuals) / np.where(scales, scales, np.inf)) / _MOST_ERROR


class _Survey(NamedTuple):
    """What a first pass finds out about the rows that have weight."""

    moments: ClassMoments
    unweighted: ClassMoments  # which show the columns' units
    least_weight: float

    @classmethod
    def of(cls, block: Block) -> "_Survey":
        moments, has_weight = column_moments(block), block.weights > 0
        unweighted = moments
        if (block.weights != has_weight).any():
            unweighted = column_moments(block._replace(weights=1.0 * has_weight))
        return cls(moments, unweighted, block.weights.min(where=has_weight, initial=np.inf))

    def merged(self, other: "_Survey") -> "_Survey":
        moments, unweighted = merge(self[:2], other[:2])
        return _Survey(moments, unweighted, min(self.least_weight, other.least_weight))


def _light_share(
    source: RowSource, least_weight: float, squares: Array, problem: LinearProblem
) -> float:
    """Return how much less an error in the lightest row's score shows in the residual.

    The ridge shows it too, as much as a weight of that over the row's squared length would.
    """
    total = source.weight_sums.sum()
    shown = least_weight + total / problem.C / (squares.sum() or np.inf)
    typical = np.sqrt(total / source.n_weighted) * np.sqrt(source.max_weight)
    return float(max(_UNEVEN * shown / typical, _LEAST_RESIDUAL / problem.tol))


def _centred_share(centred: Array, rhs: Array, inverse: Array) -> float:
    """Return the least share of a unit's `rhs` that doesn't come from the rows' mean.

    Far from the origin, a first step takes all of the rest.
    """
    part, whole = (dot(own * inverse, own) for own in (centred, rhs))
    least = (part / np.where(whole > 0, whole, 1)).min(initial=1)
    return max(float(least) ** 0.5, _LEAST_RESIDUAL)


def _conjugate_gradients(
    rows: ShiftedRows, operator: Operator, rhs: Array, goal: _Goal, budget: float | None
) -> tuple[Iterates, float]:
    """Solve for each row of `rhs`. Also return the worst relative residual."""
    directions, offsets = rhs * operator.inverse, np.empty((rows.source.n_classes, len(rhs)))
    require_finite_squares(initial := dot(rhs, directions))
    norms, limits = initial.copy(), (goal.share * goal.tol) ** 2 * initial
    scalars = -dot(directions, operator.centre), norms, limits
    state = Iterates(np.zeros_like(rhs), rhs.copy(), directions, *scalars)
    scales = 1 / np.where(initial > 0, initial, 1)
    for step in range(goal.most_steps + 1):
        worst = float((norms * scales).max()) ** 0.5
        is_late = budget is not None and is_behind(step / budget, worst, goal.share * goal.tol)
        if (is_last := is_late or step == goal.most_steps) or not (norms > limits).any():
            balanced = goal.balanced_residuals(state.residuals, rhs)
            hidden = np.maximum(balanced, goal.error_bounds(state.residuals, state.solutions))
            short = hidden > goal.tol
            lowered = norms[short] * (goal.tol / hidden[short] / 2) ** 2
            limits[short] = np.maximum(lowered, _LEAST_RESIDUAL**2 * initial[short])
            if is_last or not (norms > limits).any():
                break
        offsets[:] = state.offsets
        take_steps(SERIAL, len(rhs), 1, operator, *rows.sum_multiples(directions, offsets), state)
    return state, float(np.max(balanced if budget is None else hidden, initial=worst / goal.share))


def is_behind(share: float, residual: float, tol: float) -> bool:
    """Tell whether, with that share of a budget spent, the rest may cost about a whole one.

    The steps so far are paid for either way. But no solve goes beyond twice the budget.
    """
    return share >= _FREE_SHARE and not residual <= tol ** (share / (1 + share / 2))


def _without_empty_columns(source: RowSource) -> tuple[RowSource, Array | slice]:
    """Narrow sparse rows in memory, if that shortens a step. Also return the columns left."""
    if not (isinstance(source, LocalSource) and source.is_sparse):
        return source, slice(None)
    X, is_used = source.X, np.zeros(source.shape[1], bool)
    is_used[X.indices] = True
    if not 0 < len(columns := np.flatnonzero(is_used)) < MOST_USED * len(is_used):
        return source, slice(None)
    indices = (is_used.cumsum(dtype=X.indices.dtype) - 1)[X.indices]
    narrow = sparse.csr_array((X.data, indices, X.indptr), (X.shape[0], len(columns)))
    labels = source.codes, source.n_classes, source.weights
    return LocalSource(narrow, source.n_jobs).labelled(*labels), columns


def _scale_all_columns(squares: Array, penalty: float, n_rows: int) -> Array | None:
    """Return a preconditioner that saves many passes over many rows, or None.

    It leads away from the shortest w, and only a ridge that is large enough leads back.
    """
    if not (squares.any() and penalty > _LEAST_RIDGE * np.median(squares[squares > 0])):
        return None
    share = diagonal_share(squares / penalty, n_rows)
    return 1 + _PART_OF_SHARE * share * squares / penalty if share >= _LEAST_SHARE else None


def _close_gaps(squares: Array) -> Array | float:
    """Return divisors that bring groups of columns in very different units near each other.

    A group has one divisor, which keeps its own weights the shortest that fit.
    """
    rising = np.sort(squares[squares > 0])
    gaps = rising[1:] / rising[:-1] / _SWAMPING
    if not (is_wide := gaps > 1).any():
        return 1.0
    groups = np.searchsorted(rising[1:][is_wide], squares, "right")
    return np.append(1, gaps[is_wide]).cumprod()[groups]


def _shrink_swamping_columns(squares: Array, n_rows: int) -> tuple[Array, float]:
    """Return a preconditioner, and the share of the residual's norm that the other columns have.

    A few columns in huge units would make up all of the residual. To scale every column would
    split the one eigenvalue of the directions that no row has, and lead away from the shortest w.
    """
    varying = np.sort(squares[squares > 0])
    bulk = varying[: len(varying) - min(n_rows, len(varying) // 2)].sum()
    if not (varying > bulk).any():
        return np.ones_like(squares), 1.0
    diagonal = np.maximum(squares / (_SWAMPING * bulk), 1)
    return diagonal, float(bulk / (squares / diagonal).sum()) ** 0.5


def _sum_multiples(
    shift: Array | None, vectors: Array, offsets: Array, block: Block
) -> tuple[Array, Array]:
    """Do `ShiftedRows.sum_multiples` for one block."""
    parts = [
        sum_few_multiples(shift, vectors[units], np.ascontiguousarray(offsets[:, units]), block)
        for units in slices(len(vectors), most=MOST_UNITS)
    ]
    sums, totals = zip(*parts, strict=True)
    return parts[0] if len(parts) == 1 else (np.concatenate(sums), np.concatenate(totals))


def sum_few_multiples(
    shift: Array | None, vectors: Array, offsets: Array, block: Block
) -> tuple[Array, Array]:
    """Do `_sum_multiples` for as many units as the kernel takes."""
    whole, (n_units, n_columns) = as_rows(block.X), vectors.shape
    work = whole.size * (4 + 2 * n_units)
    if sparse.issparse(block.X):
        work = _ROW_WORK * whole.shape[0] + _VALUE_WORK * whole.size
        padded = aligned_zeros((n_columns, 1 << (n_units - 1).bit_length()), np.float64)
        for unit, vector in enumerate(vectors):  # NumPy's transpose would loop over the few units
            padded[:, unit] = vector
        vectors = padded
    pool, count = pool_for(block.n_jobs, work), count_partial_sums(whole, n_units)
    sums, totals = shared_zeros(pool, (count, *vectors.shape)), np.zeros((count, 2, 2 * MOST_UNITS))
    for first, X in [(0, whole)] if shift is None else _shifted(block.X, shift):
        for span in slices(X.shape[0], work / whole.shape[0]):
            own, size = slice(first + span.start, first + span.stop), span.stop - span.start
            by = Multipliers(block.weights[own], block.codes[own], vectors, offsets)
            add_multiples(pool, size, -(-size // count), slice_rows(X, span), by, totals, sums)
    by_unit = oriented(whole, add_up(pool, sums))[:n_units]
    return np.ascontiguousarray(by_unit), totals[:, 0, :n_units].sum(axis=0)


def _shifted(X: Matrix, shift: Array) -> Iterator[tuple[int, Matrix]]:
    """Yield spans of `X - shift`, by their first row. Sparse rows have no zeros where it shifts."""
    for span in slices(X.shape[0], most=_SHIFTED_VALUES * X.shape[0] / max(X.size, 1)):
        if sparse.issparse(part := X[span]):
            values = part.data - shift[part.indices]
            part = sparse.csr_array((values, part.indices, part.indptr), part.shape)
            yield span.start, as_rows(part)
        else:
            yield span.start, as_rows(part - shift)
