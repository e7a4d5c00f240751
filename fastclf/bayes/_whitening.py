"""Whitening: a matrix W with W Σ Wᵀ = I, so that ‖W (x - mean)‖ is the Mahalanobis distance.

Rank is decided on correlations, so that the columns' units don't matter. `least` is always the
least eigenvalue of the correlation matrix that counts as more than 0.
"""

import numpy as np
from scipy import linalg

from .._base import symmetric
from .._base.normal import dot
from .._base.slicing import slices
from .._base.sums import shared_zeros
from .._base.threads import TILE_WORK, NJobs, pool_for
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._covariance import Covariances

_LEAST_SEPARATING = 1e-8  # with a lower variance, the scores would be so large that they cancel


def least_eigenvalue(tol: float, eps: float, n_columns: int) -> float:
    """Return `least`: `tol` squared, or more if products of precision `eps` round by more."""
    return max(float(tol) ** 2, eps * (8 * n_columns**0.5 + n_columns / 8))


def truncated_whitener(within: Covariances, varies: Array, least: float, n_jobs: NJobs) -> Array:
    """Return W (rank, columns), which leaves out the directions that have no variance.

    It reads only the columns that `varies` marks.
    """
    pool, scales = _pool_for(n_jobs, within), varies / _column_scales(within.variances)
    whiteners, is_full_rank = _full_rank_whiteners(pool, within, scales, least)
    if is_full_rank[0]:
        return whiteners[0] if varies.all() else whiteners[0, varies]
    correlations = _correlations(pool, within, scales, varies[None])[0]
    values, vectors = linalg.eigh(correlations.T, driver="evd", check_finite=False)
    return (vectors[:, values > least] / np.sqrt(values[values > least])).T * scales


def low_rank_whitener(
    factor: Array, scales: Array, least: float, served: Array | None, n_jobs: NJobs
) -> Array:
    """Return the same for Σ = factorᵀ factor, through the smaller matrix factor factorᵀ.

    `scales` give the columns the norm 1, or 0 to leave them out. If W need only suit the span
    of the rows `served`, it may have as few rows itself, and then needs no eigenvalues.
    """
    factor = factor[factor.any(axis=1)]
    factor *= scales
    # By NumPy's BLAS and LAPACK, since SciPy's have threads of their own, which would compete.
    gram = factor @ factor.T
    pool = pool_for(n_jobs, TILE_WORK * len(gram) ** 3 / 6)
    if served is not None and len(gram) and _factorise_if_above(pool, gram, least):
        # gram⁻¹ factor is a whitener, of which only the directions of the whitened rows count.
        whitened = symmetric.solve(gram, served * scales @ factor.T, pool)
        directions = np.linalg.qr(whitened.T)[0].T
        return symmetric.solve(gram, directions, pool) @ factor * scales
    values, vectors = np.linalg.eigh(gram)
    return (vectors[:, values > least] / values[values > least]).T @ factor * scales


def _factorise_if_above(pool: ThreadPool, matrix: Array, least: float) -> bool:
    """Overwrite `matrix` with its Cholesky factor, unless an eigenvalue is below `least`."""
    shifted = matrix.copy()
    np.fill_diagonal(shifted, matrix.diagonal() - least)
    return symmetric.factorise(pool, shifted) and symmetric.factorise(pool, matrix)


def floored_whiteners(
    covariances: Covariances, fallback: Array, least: float, n_jobs: NJobs
) -> tuple[Array, Array]:
    """Return each matrix's lower triangular W, and whether an eigenvalue was raised to `least`.

    A constant column takes its scale from the variances in `fallback`.
    """
    pool, varies = _pool_for(n_jobs, covariances), covariances.variances > 0
    # Such a column is an eigenvector, so its scale alone can raise it.
    scales = 1 / np.where(
        varies, _column_scales(covariances.variances), least**0.5 * _column_scales(fallback)
    )
    whiteners, is_full_rank = _full_rank_whiteners(pool, covariances, scales, least)
    singular = np.flatnonzero(~is_full_rank)
    for span in slices(len(singular), 2 * (scales.shape[1] + 32) ** 3):
        own = singular[span]
        correlations = _correlations(pool, covariances.take(own), scales[own], 1)
        values, vectors = np.linalg.eigh(correlations, "U")
        count = (values < least).sum(axis=1).max()
        lifts = vectors[..., :count] * np.sqrt(np.maximum(least - values[:, None, :count], 0))
        correlations += lifts @ lifts.swapaxes(1, 2)
        if not symmetric.factorise_each(pool, correlations).all():
            raise ValueError("A covariance matrix is singular to within rounding. Raise tol.")
        symmetric.invert_factors(pool, correlations, scales[own])
        whiteners[own] = correlations
    return whiteners, ~(is_full_rank & varies.all(axis=1))


def separating_rows(whitener: Array, gaps: Array, variances: Array, least: float) -> Array:
    """Return rows for a truncated W: the directions that it left out, where the classes differ.

    `gaps` (classes, columns) has the product gapsᵀ gaps, the covariance between the classes.
    `variances` give the columns' scales, in which the rows of `whitener` are orthogonal. Each such
    direction gets the variance `least`.
    """
    scales, floor = _column_scales(variances), max(least, _LEAST_SEPARATING) ** 0.5
    basis, gaps = whitener * scales, gaps / scales
    basis /= np.sqrt(dot(basis, basis))[:, None]
    _, singular, directions = linalg.svd(gaps - gaps @ basis.T @ basis, full_matrices=False)
    # Far classes leave a little of their gaps behind, by rounding alone.
    is_separating = singular > max(floor, _LEAST_SEPARATING * np.abs(gaps).max())
    return directions[is_separating] / floor / scales


def _full_rank_whiteners(
    pool: ThreadPool, covariances: Covariances, scales: Array, least: float
) -> tuple[Array, Array]:
    """Return each lower triangular W, and whether it holds: if no eigenvalue is below `least`."""
    whiteners = _correlations(pool, covariances, scales, 1)
    is_full_rank = symmetric.factorise_each(pool, whiteners)
    if is_full_rank.any():
        # These sums are those of the eigenvalues' inverses, so they mostly settle the matter.
        traces = symmetric.invert_factors(pool, whiteners, scales).sum(axis=1)
        if len(unclear := np.flatnonzero(is_full_rank & ~(traces < 1 / least))):
            shifted = _correlations(pool, covariances.take(unclear), scales[unclear], 1 - least)
            is_full_rank[unclear] = symmetric.factorise_each(pool, shifted)
    return whiteners, is_full_rank


def _correlations(
    pool: ThreadPool, covariances: Covariances, scales: Array, diagonal: Array | float
) -> Array:
    """Return the upper triangles after multiplying the columns by `scales`, with that diagonal."""
    sums, factors, _ = covariances
    diagonals, out = np.full(scales.shape, diagonal, float), shared_zeros(pool, sums.shape)
    return symmetric.scale(pool, sums, scales * np.sqrt(factors), diagonals, out)


def _pool_for(n_jobs: NJobs, covariances: Covariances) -> ThreadPool:
    n_matrices, size, _ = covariances.sums.shape
    return pool_for(n_jobs, TILE_WORK * n_matrices * (size + 32) ** 3 / 6)


def _column_scales(variances: Array) -> Array:
    return np.sqrt(np.where(variances > 0, variances, 1))
