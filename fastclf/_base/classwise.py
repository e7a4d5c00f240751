"""Each class's weight, mean and spread, which batches merge exactly; distances from those means."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.classwise import AT_ONCE, PADDING, Runs, add_moments, measure_distances
from .._core.jit import Array, Kernel, read_only
from .._core.rows import slice_rows
from .._core.simd import aligned_zeros
from .._core.tile import round_up
from .inputs import Table, as_rows, require_finite, require_finite_squares
from .memory import require_memory
from .normal import count_parts
from .parts import Part
from .threads import Jobs, spells, team_for

_CHUNK_ROWS = 128


def sum_by_class(
    kernel: Kernel, part: Part, rows: Array, shape: tuple[int, ...], *arguments: Any
) -> Array:
    """Each class's sums of that `shape`, which `kernel` adds up over runs of those `rows`.

    A run has one class, so that its sums stay in the first-level cache.
    """
    X, classes, work = as_rows(part.X), np.arange(part.n_classes), 4 * part.X.size
    sums = np.zeros((part.n_classes + count_parts(X, 4) - 1, *shape))
    with team_for(part.n_jobs, work) as team:
        for spell in spells(len(rows), work / X.shape[0]):
            codes = part.codes[rows[spell]]
            sizes = np.bincount(codes, minlength=part.n_classes)
            order = codes.astype(np.min_scalar_type(part.n_classes)).argsort(kind="stable")
            # Each class has a run. Those that are too long have further ones, after all of those.
            longest, ends = -(-len(codes) // (len(sums) - part.n_classes + 1)), sizes.cumsum()
            further = classes.repeat(np.maximum(sizes - 1, 0) // longest)
            turns = np.arange(1, len(further) + 1) - further.searchsorted(further)
            owners = np.concatenate([classes, further])
            starts = (ends - sizes)[owners] + longest * np.concatenate([0 * classes, turns])
            runs = Runs(
                rows[spell][order], starts, np.minimum(starts + longest, ends[owners]), owners
            )
            kernel(team, len(owners), 1, X, runs, part.weights, *arguments, sums)
            for own, more in zip(further, sums[part.n_classes :], strict=False):
                sums[own] += more
                more[:] = 0
    return sums[: part.n_classes]


class ClassMoments(NamedTuple):
    weights: Array  # (classes,)
    means: Array  # (classes, columns)
    squares: Array  # the weighted sums of squared distances from those

    @classmethod
    def of(cls, part: Part) -> "ClassMoments":
        """In one pass, which also notices NaN: `X` needs no check of its own."""
        X, codes, weights, n_classes, n_jobs, _ = part
        cure = "Use fewer classes or columns."
        require_memory(64 * n_classes * X.shape[1], "The classes' means and variances", cure)
        rows, is_sparse = np.flatnonzero(weights != 0), sparse.issparse(X)
        # Sums about one of a class's own rows don't cancel, and are 0 where it is constant.
        members = np.zeros(n_classes, np.intp)
        members[codes[rows]] = rows
        shifts = np.array(X[members].toarray() if is_sparse else X[members], np.float64, order="C")
        with np.errstate(over="ignore", invalid="ignore"):
            sums = sum_by_class(
                add_moments, part, rows, (2 + is_sparse, X.shape[1] + PADDING), shifts
            )
            mass, sums = sums[:, 0, -1].copy(), sums[:, :, :-PADDING]
            shifts[mass == 0] = 0
            firsts, seconds = sums[:, 0], sums[:, 1]
            if is_sparse:
                unstored = (mass[:, None] - sums[:, 2]) * shifts
                firsts, seconds = firsts - unstored, seconds + unstored * shifts
            offsets = firsts / np.where(mass, mass, 1)[:, None]
            moments = cls(mass, shifts + offsets, np.maximum(seconds - firsts * offsets, 0))
            squares = moments.overall().squares
        if len(rows) < len(codes) or not np.isfinite(squares).all():
            require_finite(X, n_jobs)
        require_finite_squares(squares)
        return moments

    @property
    def variances(self) -> Array:
        return self.squares / np.where(self.weights, self.weights, 1)[:, None]

    def overall(self) -> "ClassMoments":
        """As one class."""
        total, anchor = self.weights.sum(keepdims=True), self.means[self.weights.argmax()]
        weights = self.weights[:, None]
        mean = anchor + (weights * (self.means - anchor)).sum(axis=0) / (total[0] or 1)
        squares = (self.squares + weights * (self.means - mean) * (self.means - mean)).sum(axis=0)
        return ClassMoments(total, mean[None], squares[None])

    def gaps(self, other: "ClassMoments") -> Array:
        """For each class, the vector whose square a merger adds to the two spreads."""
        weights = self.weights + other.weights
        factors = np.sqrt(self.weights / np.where(weights, weights, 1) * other.weights)
        return factors[:, None] * (other.means - self.means)

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        weights = self.weights + other.weights
        shares = (other.weights / np.where(weights, weights, 1))[:, None]
        squares = self.squares + other.squares + np.square(self.gaps(other))
        return ClassMoments(weights, self.means + shares * (other.means - self.means), squares)


def class_distances(X: Table, centres: Array, scales: Array, power: int, n_jobs: Jobs) -> Array:
    """Σ scale |x - centre|^power, as (rows, classes). NaN in `X` shows in the result."""
    rows, out = as_rows(X), np.empty((X.shape[0], len(centres)))
    shape = len(centres), X.shape[1]
    centres, scales = (read_only(np.full(shape, part, float)) for part in (centres, scales))
    work = 2 * (centres.size + 16 * len(centres))
    with team_for(n_jobs, work * len(out)) as team:
        lines = aligned_zeros((team.size, AT_ONCE + 1, round_up(X.shape[1], PADDING)), float)
        for spell in spells(len(out), work):
            job = slice_rows(rows, spell), centres, scales, power, lines, out[spell]
            measure_distances(team, spell.stop - spell.start, _CHUNK_ROWS, *job)
    return out
