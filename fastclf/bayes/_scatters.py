"""The statistics of discriminant analysis: Σ weight (x - mean)(x - mean)ᵀ within the classes.

Blocks merge exactly, as in Chan, Golub and LeVeque, "Updating formulae and a pairwise algorithm
for computing sample variances" (1979).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._base import symmetric
from .._base.byte_products import table_suits_bytes
from .._base.classwise import ClassMoments, ClassRows
from .._base.inputs import as_dense, as_rows
from .._base.memory import require_memory
from .._base.precision import within_float32_range
from .._base.slicing import slices
from .._base.source import Block
from .._base.sums import shared_zeros
from .._base.table import Table
from .._base.threads import CPU_SLOWNESS, TILE_WORK, pool_for
from .._core.jit import Array, read_only
from .._core.scatter import Centring, ScaledRows
from .._core.simd import aligned_zeros
from ._covariance import Covariances, outer_sums
from ._kernels.scatters import add_class_scatters
from ._rounding import RoundingBound

PER_CLASS, POOLED, LOW_RANK = "each", "pooled", "compact"  # as files hold them
_WORTH_FLOAT32 = 64  # columns
# The work of a class that one thread sums, and of one that Ctrl-C can wait for.
_SMALL_CLASS, _LARGE_CLASS = 4e6, 1e9 / CPU_SLOWNESS
_MOST_BUFFERS = 4  # for each thread, where it may help with any class
_CACHED_VALUES = 2**18
_FACTOR_WORK = 2e7  # what Python spends on a class's factor, in the units of a side cubed
_EPSILON = float(np.finfo(float).eps)
_FEWER_COLUMNS = "Use fewer columns, for example with TruncatedSVD, or GaussianNB."


class Scatters(NamedTuple):
    """The within-class scatter matrices: one PER_CLASS, or their sum if POOLED.

    The LOW_RANK form is pooled too. While it has fewer rows than columns it holds them, centred,
    as `factor`, whose product factorᵀ factor is the sum, and no `matrices`. That takes one row
    fewer for each class. The PER_CLASS form may likewise have a factor for each class, all padded
    with zeros to one size.
    """

    form: str
    moments: ClassMoments
    matrices: Array | None  # (classes or 1, columns, columns)
    factor: Array | None  # (rows, columns) or (classes, rows, columns)
    eps: float  # the machine epsilon of any products that no `RoundingBound` has cleared

    @classmethod
    def of(cls, form: str, bound: RoundingBound, block: Block) -> "Scatters":
        """Sum one block's rows."""
        by_class, n_columns = ClassRows.of(block), block.X.shape[1]
        moments, sizes = ClassMoments.of(block, by_class), by_class.stops - by_class.starts
        if form == LOW_RANK and (ends := np.maximum(sizes - 1, 0).cumsum())[-1] < n_columns:
            factor = _empty_factor((ends[-1], n_columns))
            _write_factors(block, by_class, moments, np.split(factor, ends[:-1]))
            return cls(form, moments, None, factor, _EPSILON)
        if bound.is_quadratic and bound.may_regularise and is_low_rank(sizes.max(), n_columns):
            factor = _empty_factor((len(sizes), max(sizes.max() - 1, 1), n_columns))
            _write_factors(block, by_class, moments, factor)
            return cls(form, moments, None, factor, _EPSILON)
        matrices = _ScatterSum(block, by_class, moments, form == PER_CLASS).matrices(bound)
        return cls(form, moments, matrices, None, _EPSILON)

    def merged(self, other: "Scatters") -> "Scatters":
        """Return the statistics of the rows of both."""
        if other.form != self.form:
            raise ValueError(
                "solver, priors or store_covariance has changed since training began, and needs "
                "other statistics. Set it back, or start afresh with fit."
            )
        gaps, moments = self.moments.gaps(other.moments), self.moments.merged(other.moments)
        both = self._replace(moments=moments, eps=max(self.eps, other.eps))
        if self.factor is not None and other.factor is not None:
            if self.form == PER_CLASS:
                factor = _without_padding(np.hstack([self.factor, other.factor, gaps[:, None]]))
                is_small = is_low_rank(*factor.shape[1:])
            else:
                factor = np.vstack([self.factor, other.factor, gaps[gaps.any(axis=1)]])
                is_small = len(factor) < factor.shape[1]
            if is_small:
                return both._replace(factor=factor)
        matrices = self.as_matrices() + other.as_matrices()
        # Not by BLAS, whose threads would still spin while the next block is summed.
        for span in slices(len(gaps), 10 * matrices[0].size):
            if self.form == PER_CLASS:
                matrices[span] += np.einsum("ki,kj->kij", gaps[span], gaps[span])
            else:
                matrices += np.einsum("ki,kj->ij", gaps[span], gaps[span])
        return both._replace(matrices=matrices, factor=None)

    def without_rows(self) -> "Scatters":
        """Rotate a LOW_RANK factor to its principal axes, which tell no more than the matrix."""
        if self.form != LOW_RANK or self.factor is None:
            return self
        is_used, factor = self.factor.any(axis=1), np.zeros(self.factor.shape)
        rows = self.factor[is_used]
        scaled = rows / np.maximum(np.linalg.norm(rows, axis=0), np.finfo(float).tiny)
        factor[is_used] = np.linalg.eigh(scaled @ scaled.T)[1].T @ rows
        return self._replace(factor=factor)

    def as_matrices(self) -> Array:
        """Return the matrices, multiplying out the factor if need be."""
        if self.factor is None:
            assert self.matrices is not None
            return self.matrices
        return outer_sums(self.factor if self.form == PER_CLASS else self.factor[None])

    def covariances(self) -> Covariances:
        """Return each class's covariance matrix, in the PER_CLASS form."""
        return Covariances.of(self.as_matrices(), self.moments.weights)

    def pooled_covariance(self) -> Array:
        """Return the within-class covariance matrix of all rows."""
        return self.pooled().matrix()

    def pooled(self) -> Covariances:
        """Return the same, not multiplied out."""
        matrices = self.as_matrices()
        pooled = matrices if len(matrices) == 1 else matrices.sum(axis=0, keepdims=True)
        return Covariances.of(pooled, self.moments.weights.sum(keepdims=True))

    def total_covariance(self) -> Covariances:
        """Return the covariance matrix about the overall mean: within plus between the classes."""
        overall = self.moments.overall()
        offsets = self.moments.means - overall.means
        between = offsets.T * self.moments.weights @ offsets
        total = self.as_matrices().sum(axis=0, keepdims=True) + between
        return Covariances.of(total, overall.weights)


def is_low_rank(n_rows: int, n_columns: int) -> bool:
    """Tell whether a class is fitted and scored faster by its rows than by its matrix."""
    return 11.0 * n_rows**2 * n_columns + _FACTOR_WORK < float(n_columns) ** 3


def _empty_factor(shape: tuple[int, ...]) -> Array:
    require_memory(24 * math.prod(map(int, shape)), "The centred rows", _FEWER_COLUMNS)
    return np.zeros(shape)


def _without_padding(factors: Array) -> Array:
    """Move each factor's rows of zeros to its end, and drop those that all have."""
    is_used = factors.any(axis=2)
    order = np.argsort(~is_used, axis=1, kind="stable")[:, : max(is_used.sum(axis=1).max(), 1)]
    return factors[np.arange(len(factors))[:, None], order]


def _write_factors(
    block: Block, by_class: ClassRows, moments: ClassMoments, factors: Iterable[Array]
) -> None:
    """Write for each class rows whose outer products sum to its scatter: one fewer than it has.

    A class's centred rows depend on each other. A Householder reflection makes the first of them
    zero, and amounts to centring the others on a point between the mean and that row.
    """
    (all_rows, starts, stops), X = by_class, block.X
    for code, factor in enumerate(factors):
        if stops[code] - starts[code] < 2:
            continue
        first, others = np.split(all_rows[starts[code] : stops[code]], [1])
        mean, root = moments.means[code], np.sqrt(block.weights[first] / moments.weights[code])
        shift = root / (1 + root) * (as_dense(X[first]) - mean)
        for span in slices(len(others), most=_CACHED_VALUES / X.shape[1]):
            out = np.subtract(as_dense(X[others[span]]), mean, out=factor[span])
            out -= shift
            out *= np.sqrt(block.weights[others[span], None])


class _ScatterSum:
    """Sums a block's scatter about the class means, into a matrix a class or one for all."""

    def __init__(
        self, block: Block, by_class: ClassRows, moments: ClassMoments, is_per_class: bool
    ) -> None:
        (rows, starts, stops), (weights, means, squares) = by_class, moments
        self._is_table, n_seen = isinstance(block.X, Table), int(np.count_nonzero(weights))
        self._is_exact = self._is_table and table_suits_bytes(block.X, block.weights[rows], n_seen)
        if not is_per_class:
            if self._is_table and not self._is_exact:  # which is read fastest in its own order
                rows = np.flatnonzero(block.weights)
            starts, stops = starts[:1], stops[-1:]
            weights, squares = weights.sum(keepdims=True), squares.sum(axis=0, keepdims=True)
        self._bounds, self._sizes = (starts, stops), stops - starts
        self._weights, self._squares, n_columns = weights, squares, block.X.shape[1]
        n_bytes = 8 * n_columns**2 * (3 * len(weights) + 4)
        require_memory(n_bytes, "The covariance matrices", _FEWER_COLUMNS)
        self._work = TILE_WORK * (n_columns + 16) ** 2 * (self._sizes / 2 + 32)
        self._pool = pool_for(block.n_jobs, 2 * self._work.sum())
        self._out = shared_zeros(self._pool, (len(weights), n_columns, n_columns))
        centres, scales = (read_only(means), read_only(block.codes)), np.sqrt(block.weights[rows])
        self._terms = ScaledRows(as_rows(block.X), *centres, 0.0, rows, scales, 1.0)
        self._summers: dict[type, symmetric.OuterProductSum] = {}

    def matrices(self, bound: RoundingBound) -> Array:
        """Return the sums. Wide float32 rows are drafted in float32, where `bound` clears them."""
        is_left = np.asarray(self._squares.any(axis=1))
        is_float32 = self._terms.X.dtype == np.float32 and not self._is_exact
        if is_float32 and self._out.shape[1] > _WORTH_FLOAT32:
            is_left[self._draft(bound, np.flatnonzero(is_left))] = False
        self._add(np.flatnonzero(is_left), np.float64)
        return self._out

    def _draft(self, bound: RoundingBound, groups: Array) -> Array:
        """Sum some of the matrices `groups` in float32, and return which."""
        squares, sizes = self._squares[groups], self._sizes[groups]
        variances = squares / self._weights[groups, None]
        products = np.where(squares > 0, squares / sizes[:, None], 1)
        if not within_float32_range(products):
            return groups[:0]
        is_clear = bound.clears_by_ridge(variances)
        self._add(groups[is_clear], np.float32)
        for at in np.flatnonzero(~is_clear & bound.may_clear(variances, sizes)):
            self._add(groups[at : at + 1], np.float32)
            matrix, weight_sum = self._out[groups[at]], self._weights[groups[at]]
            is_clear[at] = bound.clears(self._pool, matrix, weight_sum)
            if not is_clear[at]:  # and the others would hardly do better
                matrix[:] = 0
                break
        return groups[is_clear]

    def _add(self, groups: Array, dtype: type) -> None:
        """Sum the matrices `groups`: side by side, but for those that need slices."""
        if not len(groups):
            return
        pool, terms, out = self._pool, self._terms, self._out
        if dtype not in self._summers:  # which appends a constant to each row
            self._summers[dtype] = symmetric.OuterProductSum(pool, out.shape[1] + 1, dtype)
        summer, work = self._summers[dtype], self._work[groups]
        is_beside = (work < _SMALL_CLASS) & (not self._is_table)
        if len(groups) > 1 and not self._is_table:
            for at in np.flatnonzero(~is_beside & (work < _LARGE_CLASS)):
                is_beside[at] = summer.shares_blocks(int(self._sizes[groups[at]]))
        for group in groups[~is_beside]:
            own = slice(*(bound[group] for bound in self._bounds))
            centring, rows = Centring(terms.centres, 0.0), (terms.rows[own], terms.scales[own])
            summer.add(out[group], terms.X, centring, *rows, codes=terms.codes)
            symmetric.mirror(pool, out[group])
        if is_beside.any():
            self._add_side_by_side(summer, groups[is_beside])

    def _add_side_by_side(self, summer: symmetric.OuterProductSum, groups: Array) -> None:
        pool, work = self._pool, self._work[groups].max()
        n_workers = min(pool.size, len(groups))
        n_helping = min(pool.size, _MOST_BUFFERS * pool.size // n_workers)
        helpers = pool._replace(size=1 if work < _SMALL_CLASS else n_helping)
        workspace = summer.workspace(n_workers)
        shape = n_workers * helpers.size, workspace.row_buffers.shape[1]
        workspace = workspace._replace(row_buffers=aligned_zeros(shape, np.float64))
        for span in slices(len(groups), work / pool.size):
            own = self._terms, groups[span], self._bounds, workspace, self._out
            add_class_scatters(pool, len(groups[span]), 1, helpers, *own)
