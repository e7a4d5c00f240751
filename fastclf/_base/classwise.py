"""Sums over each class's rows: its weight, mean and variance, which batches merge exactly."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.classwise import PADDING, RunKernels, Runs, add_moments, finish_moments
from .._core.jit import Array, read_only
from ._kernels.by_class import cut_runs, sort_by_class
from .inputs import as_dense, as_rows, require_finite, require_finite_squares
from .memory import require_memory
from .normal import MOST_PARTIAL_SUMS, count_partial_sums
from .slicing import slices
from .source import Block
from .sums import add_to_targets
from .table import Table
from .threads import pool_for

_CHANCE_F = 10  # an F statistic that a column of noise seldom reaches
ROUNDING = 1e-12  # the share of a variance that float32 rounding can leave in another column
_LEAST_SHARE = 0.01  # of a column's variance, so that a constant class has a finite signal
# Of sorting a row, of fetching it, and of adding a stored value to sums that may be in no cache.
_SORT_WORK, _ROW_WORK, _STORED_WORK = 30, 100, 50
_CHUNK_VALUES = 2**13
# Threads can't share runs evenly unless they are many, which a table of so many rows affords.
_TALL, _MORE_RUNS = 2**17, 4
_ROWS_PER_RUN = 16  # of a part of a `Table`, at least


class ClassRows(NamedTuple):
    """A block's rows that have weight, by class: class i has `rows[starts[i] : stops[i]]`."""

    rows: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, block: Block) -> "ClassRows":
        """Sort by counting. Each class's rows keep their order."""
        labels, n_rows = (read_only(block.codes), read_only(block.weights)), len(block.codes)
        pool = pool_for(block.n_jobs, _SORT_WORK * n_rows)
        size = max(_CHUNK_VALUES, 16 * block.n_classes, -(-n_rows // (2 * MOST_PARTIAL_SUMS)))
        counts = np.zeros((-(-n_rows // size), block.n_classes + PADDING), np.intp)
        bounds, rows = np.empty(block.n_classes + 1, np.intp), np.empty(n_rows, np.intp)
        sort_by_class(pool, size, *labels, counts, bounds, rows)
        return cls(rows[: bounds[-1]], bounds[:-1], bounds[1:])

    def runs(self, n_extra: int) -> Runs:
        """Give each class a run. Those that are too long get extra runs, after all of those."""
        rows, starts, stops = self
        if not n_extra or not len(rows):
            classes = np.arange(len(starts))
            return Runs(rows, starts, stops, classes, classes)
        fields = np.empty((4, len(starts) + n_extra), np.intp)
        count = cut_runs(starts, stops, -(-len(rows) // (n_extra + 1)), Runs(rows, *fields))
        starts, stops, codes, first_rows = fields[:, :count]
        # Runs through one part of X follow each other, and so share its cache lines.
        return Runs(rows, starts, stops, codes, first_rows.argsort())


def most_runs(block: Block) -> int:
    """Return how many runs `sum_by_class` may add up."""
    if isinstance(block.X, Table):
        return block.n_classes * count_partial_sums(block.X, _ROWS_PER_RUN * block.n_classes)
    return block.n_classes + _MORE_RUNS * MOST_PARTIAL_SUMS


def sum_by_class(
    kernels: RunKernels, block: Block, by_class: ClassRows, shape: tuple[int, ...], *arguments: Any
) -> Array:
    """Return each class's sums of that `shape`, which `kernels` add up over runs of its rows.

    A run has one class, so that its sums stay in the first-level cache.
    """
    X, n_classes = as_rows(block.X), block.n_classes
    if isinstance(X, Table):
        return _sum_by_parts(kernels, block, by_class, shape, arguments)
    n_runs = count_partial_sums(X, 4) * (_MORE_RUNS if X.shape[0] >= _TALL else 1)
    runs = by_class.runs(n_runs - 1)
    sums, pool = np.zeros((len(runs.codes), *shape)), pool_for(block.n_jobs, 4 * X.size)
    work = _ROW_WORK * X.shape[0] + (_STORED_WORK if sparse.issparse(block.X) else 4) * X.size
    for span in slices(len(sums), work / len(sums), multiple=pool.size):
        own = runs._replace(order=runs.order[span])
        kernels.by_run(pool, len(own.order), 1, X, own, block.weights, *arguments, sums)
    add_to_targets(pool, sums[n_classes:], runs.codes[n_classes:], sums)
    return sums[:n_classes]


def _sum_by_parts(
    kernels: RunKernels, block: Block, by_class: ClassRows, shape: tuple[int, ...], arguments: Any
) -> Array:
    """Do the same for a `Table`, which is cut into parts that each have a run of every class."""
    X, n_classes, n_runs = block.X, block.n_classes, most_runs(block)
    order, pool = np.arange(n_runs).reshape(-1, n_classes), pool_for(block.n_jobs, 4 * X.size)
    size = -(-len(X) // len(order))
    firsts = np.arange(len(order) + 1) * size
    bounds = np.transpose(
        [
            start + by_class.rows[start:stop].searchsorted(firsts)
            for start, stop in zip(*by_class[1:], strict=True)
        ]
    )
    starts, ends = bounds[:-1].flatten(), bounds[1:].flatten()
    runs = Runs(by_class.rows, starts, starts.copy(), order.ravel() % n_classes, order)
    sums, rows = np.zeros((n_runs, *shape)), X.widening(pool)
    for span in slices(len(X), _ROW_WORK + 4 * X.shape[1], multiple=size * pool.size):
        own, count = runs._replace(order=order[span.start // size :]), span.stop - span.start
        kernels.by_part(
            pool, count, size, rows, span.start, own, ends, (block.weights, *arguments, sums)
        )
    add_to_targets(pool, sums[n_classes:], runs.codes[n_classes:], sums)
    return sums[:n_classes]


def centred_sums(block: Block, centre: Array) -> Array:
    """Return each class's Σ weight [x - centre, 1], for dense rows."""
    shifts, n_columns = np.tile(centre, (block.n_classes, 1)), len(centre)
    sums = sum_by_class(add_moments, block, ClassRows.of(block), (2, n_columns + PADDING), shifts)
    return np.column_stack([sums[:, 0, :n_columns], sums[:, 0, -1]])


class ClassMoments(NamedTuple):
    """Each class's weight, mean and squared deviations, merged as by Chan et al. (1979)."""

    weights: Array  # (classes,)
    means: Array  # (classes, columns)
    squares: Array  # the weighted sums of squared distances from those

    @classmethod
    def of(cls, block: Block, by_class: ClassRows | None = None) -> "ClassMoments":
        """Sum a block in one pass, which also notices NaN: `X` needs no check of its own."""
        X, codes, _, n_classes, n_jobs, *_ = block
        cure = "Use fewer classes or columns."
        require_memory(64 * n_classes * X.shape[1], "The classes' means and variances", cure)
        rows, starts, _ = by_class = by_class or ClassRows.of(block)
        # Sums about one of a class's own rows don't cancel, and are 0 where it is constant.
        anchors = rows.take(starts, mode="clip") if len(rows) else starts
        means = np.ascontiguousarray(as_dense(X[anchors]), np.float64)
        shape = 2 + sparse.issparse(X), X.shape[1] + PADDING
        sums = sum_by_class(add_moments, block, by_class, shape, means)
        moments = cls(sums[:, 0, -1].copy(), means, np.empty_like(means))
        pool, size = pool_for(n_jobs, 20 * means.size), 1 + _CHUNK_VALUES // X.shape[1]
        finish_moments(pool, n_classes, size, sums, means, moments.squares)
        del sums
        with np.errstate(over="ignore", invalid="ignore"):
            squares = moments.overall().squares
        if len(rows) < len(codes) or not np.isfinite(squares).all():
            require_finite(X, n_jobs)
        require_finite_squares(squares)
        return moments

    @property
    def variances(self) -> Array:
        return self.squares / np.where(self.weights, self.weights, 1)[:, None]

    def typical_variances(self) -> Array:
        """Return each column's lower median variance over the classes that vary, or else overall.

        Unlike a pooled variance, it stays as it is if one class has an outlier.
        """
        variances = np.sort(self.variances, axis=0)
        n_varying = np.count_nonzero(variances, axis=0)
        medians = variances[-1 - n_varying // 2, np.arange(len(n_varying))]
        return medians if medians.all() else np.where(medians, medians, self.overall().variances[0])

    def signal(self, *, by_variance: bool = False) -> Array:
        """Return how well each column tells the classes apart. Noise stays under `chance_signal`.

        It is twice the log-likelihood that a row gains if each class has a mean of its own, and
        with `by_variance` a variance too.
        """
        shares, whole = self.weights[:, None] / self.weights.sum(), self.overall().variances
        left = np.divide(self.variances, whole, out=np.ones_like(self.means), where=whole > 0)
        if by_variance:
            return -(shares * np.log(left.clip(_LEAST_SHARE))).sum(axis=0)
        return -np.log((shares * left).sum(axis=0).clip(_LEAST_SHARE))

    def chance_signal(self, *, by_variance: bool = False) -> float:
        """Return the `signal` that noise seldom reaches, if the weights count rows."""
        n_parameters = max(int(np.count_nonzero(self.weights)) - 1, 1) * (1 + by_variance)
        return float(np.log1p(_CHANCE_F * n_parameters / self.weights.sum()))

    def inherit_signal(self, signal: Array) -> Array:
        """Tell which columns may be rounding error, and owe their `signal` to the widest column.

        Such error grows with the values that were rounded, and so follows their classes a little.
        """
        variances = self.overall().variances[0]
        widest = variances.argmax()
        return (variances < ROUNDING * variances[widest]) & (signal < signal[widest] / 4)

    def are_flags(self) -> Array:
        """Tell which columns hold only 0 and 1, by their variance of p (1 - p)."""
        means, variances = self.means, self.variances
        return (np.abs(variances - means * (1 - means)) <= 1e-6 * variances).all(axis=0)

    def overall(self) -> "ClassMoments":
        """Return the moments of all rows, as one class."""
        total, anchor = self.weights.sum(keepdims=True), self.means[self.weights.argmax()]
        gaps = self.means - anchor
        mean = anchor + np.einsum("k,kj", self.weights, gaps) / (total[0] or 1)
        np.subtract(self.means, mean, out=gaps)
        squares = self.squares.sum(axis=0) + np.einsum("k,kj,kj->j", self.weights, gaps, gaps)
        return ClassMoments(total, mean[None], squares[None])

    def gaps(self, other: "ClassMoments") -> Array:
        """Return for each class the vector whose square a merge adds to the squared deviations."""
        weights = self.weights + other.weights
        factors = np.sqrt(self.weights / np.where(weights, weights, 1) * other.weights)
        return factors[:, None] * (other.means - self.means)

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        weights = self.weights + other.weights
        shares = (other.weights / np.where(weights, weights, 1))[:, None]
        squares = self.squares + other.squares + np.square(self.gaps(other))
        return ClassMoments(weights, self.means + shares * (other.means - self.means), squares)
