"""Each class's weight, mean and spread, which batches merge exactly; distances from those means."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._core.classwise import add_class_sums, measure_distances
from .._core.jit import Array, read_only
from .._core.rows import slice_rows
from .inputs import Table, as_rows, require_finite
from .memory import require_memory
from .normal import count_parts
from .parts import Part
from .threads import Jobs, spells, team_for

_CHUNK_ROWS = 128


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
        rows, matrix, is_sparse = np.flatnonzero(weights != 0), as_rows(X), sparse.issparse(X)
        # Sums about one of a class's own rows don't cancel, and are 0 where it is constant.
        members = np.zeros(n_classes, np.intp)
        members[codes[rows]] = rows
        shifts = np.array(X[members].toarray() if is_sparse else X[members], np.float64, order="C")
        totals = np.zeros((count_parts(matrix, 4 * n_classes), n_classes))
        sums = np.zeros((*totals.shape, 2 + is_sparse, X.shape[1]))
        with team_for(n_jobs, 4 * X.size) as team:
            for spell in spells(len(rows), 4 * X.size / X.shape[0]):
                job = matrix, rows[spell], codes, weights, shifts, totals, sums
                add_class_sums(team, len(job[1]), -(-len(job[1]) // len(sums)), *job)
        with np.errstate(over="ignore", invalid="ignore"):
            mass = totals.sum(axis=0)
            shifts[mass == 0] = 0
            firsts, seconds = sums[:, :, :2].sum(axis=0).swapaxes(0, 1)
            if is_sparse:
                unstored = (totals[:, :, None] - sums[:, :, 2]).sum(axis=0) * shifts
                firsts, seconds = firsts - unstored, seconds + unstored * shifts
            offsets = firsts / np.where(mass, mass, 1)[:, None]
            moments = cls(mass, shifts + offsets, np.maximum(seconds - firsts * offsets, 0))
            is_finite = np.isfinite(moments.overall().squares).all()
        if len(rows) < len(codes) or not is_finite:
            require_finite(X, n_jobs)
        if not is_finite:
            raise ValueError("X holds values so large that their squares overflow. Scale it.")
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
    centres, scales = (
        read_only(np.ascontiguousarray(np.broadcast_to(part, (len(centres), X.shape[1])), float))
        for part in (centres, scales)
    )
    work = 2 * (centres.size + 16 * len(centres))
    with team_for(n_jobs, work * len(out)) as team:
        lines = np.zeros((team.size + 1, X.shape[1] + 16))
        for spell in spells(len(out), work):
            job = slice_rows(rows, spell), centres, scales, power, lines, out[spell]
            measure_distances(team, spell.stop - spell.start, _CHUNK_ROWS, *job)
    return out
