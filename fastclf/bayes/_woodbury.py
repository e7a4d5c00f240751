"""Regularised QDA on classes with far fewer rows than columns, without any matrix of columns.

Such a covariance matrix is Σ = FᵀF + D, for a factor F of few rows and a diagonal D. If F is
rotated so that F D⁻¹Fᵀ is a diagonal Λ, Woodbury's identity gives Σ⁻¹ = D⁻¹ - BᵀB for
B = (I + Λ)^-½ F D⁻¹, and det Σ = det D det(I + Λ).

A Cholesky factor would be cheaper than that rotation, but B would then give away the training
rows, as the unrotated F does. After it, both tell no more than Σ.
"""

import functools

import numpy as np

from .._base.inputs import as_dense, require_finite
from .._base.normal import dot
from .._base.scores import linear_scores
from .._base.slicing import slices
from .._base.threads import NJobs
from .._core.jit import Array
from .._core.rows import Matrix
from ._covariance import FactoredCovariances
from ._mahalanobis import ClassShapes
from ._products import product_in_strips

# Of Σ over D. A distance is a difference of terms of about that size, which must not cancel.
_MOST_TRACE = 1e10
_BLOCK_VALUES, _FEW_ROWS = 2**22, 16


class LowRankPrecisions(ClassShapes):
    """Each class's Σ⁻¹: the `diagonals` (classes, columns) of D⁻¹, and B as `corrections`."""

    def __init__(self, diagonals: Array, corrections: Array, half_log_dets: Array) -> None:
        self.diagonals, self.corrections = diagonals, corrections
        self.half_log_dets = half_log_dets

    @functools.cached_property
    def _ranks(self) -> list[int]:
        """How many rows of each correction come before its padding of zeros, or at least 1."""
        return [1 + np.flatnonzero(own.any(axis=1)).max(initial=0) for own in self.corrections]

    def squared_mahalanobis(self, X: Matrix, means: Array, n_jobs: NJobs) -> Array:
        """Return (rows, classes)."""
        require_finite(X, n_jobs)
        distances = np.empty((X.shape[0], len(means)))
        for code, rank in enumerate(self._ranks):
            correction = self.corrections[code, :rank]
            for span in slices(len(distances), most=_BLOCK_VALUES / X.shape[1]):
                centred = np.subtract(as_dense(X[span]), means[code], dtype=np.float64)
                if len(centred) < _FEW_ROWS:  # which don't pay for copying the correction
                    products = linear_scores(centred, correction, np.zeros(rank), n_jobs)
                else:
                    products = product_in_strips(centred, correction.T, n_jobs)
                with np.errstate(over="ignore", invalid="ignore"):
                    whole = dot(np.square(centred, out=centred), self.diagonals[code])
                    distances[span, code] = whole - dot(products, products)
        return distances

    def _eigenpair(self, code: int) -> tuple[Array, Array]:
        correction = self.corrections[code]
        values, axes = np.linalg.eigh(np.diag(self.diagonals[code]) - correction.T @ correction)
        return 1 / values, axes


def invert_factored(
    covariances: FactoredCovariances, is_seen: Array, least: float, n_jobs: NJobs
) -> tuple[LowRankPrecisions, Array] | None:
    """Return the inverses and the rotated rows.

    Return None if D is too small for that, or to keep the matrices above `least`.
    """
    all_rows, factors, variances, ridges = covariances
    ridges = np.where(is_seen[:, None], ridges, 1)
    if not (ridges > np.maximum(least * variances, np.finfo(float).tiny)).all():
        return None
    if (variances / ridges).sum(axis=1).max() > _MOST_TRACE:
        return None
    rotated, corrections = np.zeros(all_rows.shape), np.zeros(all_rows.shape)
    half_log_dets = np.log(ridges).sum(axis=1) / 2
    for code, padded in enumerate(all_rows):
        if not len(rows := padded[padded.any(axis=1)]):
            continue
        values, vectors = np.linalg.eigh(product_in_strips(rows / ridges[code], rows.T, n_jobs))
        values = factors[code] * np.maximum(values, 0)
        half_log_dets[code] += np.log1p(values).sum() / 2
        rotated[code, : len(rows)] = rows = product_in_strips(vectors.T, rows, n_jobs)
        rows *= np.sqrt(factors[code] / (1 + values))[:, None]
        np.divide(rows, ridges[code], out=corrections[code, : len(rows)])
    return LowRankPrecisions(1 / ridges, corrections, half_log_dets), rotated
