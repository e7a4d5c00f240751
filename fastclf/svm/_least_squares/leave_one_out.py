"""Each row's residual under the linear fit to all other rows, for many ridges and without a refit.

In the primal, that is its own residual over 1 - h, where the leverage h is its weight times
zᵀ(S + ridge)⁻¹z, for the centred row z and the scatter S. One basis makes that matrix diagonal for
every ridge. Rows that are fewer than their columns take the dual system instead.

See Rifkin and Lippert, "Notes on regularized least squares" (2007).
"""

import functools
import operator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..._base import symmetric
from ..._base.inputs import as_dense, median_row, require_finite_squares
from ..._base.memory import require_memory
from ..._base.normal import dot
from ..._base.progress import no_progress
from ..._base.source import Block, RowSource
from ..._base.threads import NJobs, pool_for
from ..._core.jit import Array
from .linear_fits import sum_rows
from .refinement import inverse_of, needs_refining, weighted_batches, whitened_system
from .systems import DualSystem, NormalEquations, count_units, signs_of
from .wide import mean_signs
from .wide_dual import gram_of, weighted_rows

_CURE = "Pass a number of folds as cv."
# Residuals lose digits below these: 1 - h, and a ridge over the largest value of a Gram matrix.
_LEAST_SPARE, _LEAST_RIDGE = 1e-4, 1e-9


class LeftOut(NamedTuple):
    """The residuals of some rows that have weight."""

    squares: Array  # (ridges,): their weighted sum over the rows and the units
    residuals: list[Array]  # (rows, units, ridges) for each batch, if they are kept
    are_exact: list[Array]  # (rows, ridges) for those: whether they are as good as a refit's

    @classmethod
    def of(cls, residuals: Array, weights: Array, are_exact: Array, *, are_kept: bool) -> "LeftOut":
        squares = np.einsum("i,iur,iur->r", weights, residuals, residuals)
        return cls(squares, [residuals] * are_kept, [are_exact] * are_kept)

    def merged(self, later: "LeftOut") -> "LeftOut":
        return LeftOut(*map(operator.add, self, later))


class _Spectrum(NamedTuple):
    """The fits under all ridges, in a basis B for which (S + ridge)⁻¹ = B diag(inverses) Bᵀ."""

    mean: Array
    basis: Array
    inverses: Array  # (columns, ridges)
    coef: Array  # (columns, units × ridges)
    at_mean: Array  # (units, 1): the scores there
    mean_leverage: float  # of a row of weight 1 there


def leave_one_out(
    source: RowSource, ridges: Array, has_intercept: bool, n_jobs: NJobs, *, keeps_residuals: bool
) -> tuple[LeftOut, NormalEquations | None]:
    """Return the residuals, and the normal equations if it took those."""
    if keeps_residuals:
        n_values = source.shape[0] * count_units(source.n_classes) * len(ridges)
        require_memory(24 * n_values, "The left-out scores", _CURE)
    if source.n_weighted <= source.shape[1]:
        return _in_dual(source, ridges, has_intercept, n_jobs), None
    require_memory(72 * source.shape[1] ** 2, "Leave-one-out", _CURE)
    sums = sum_rows(source, no_progress, _CURE)
    equations = sums if has_intercept else sums.without_intercept()
    spectrum = _spectrum_of(source, equations, ridges, has_intercept, n_jobs)
    return source.reduce(functools.partial(_in_primal, spectrum, keeps_residuals)), sums


def _spectrum_of(
    source: RowSource, equations: NormalEquations, ridges: Array, has_intercept: bool, n_jobs: NJobs
) -> _Spectrum:
    """Take the eigenvectors of the inverse under the least ridge.

    Those of S itself would lose any column that is far narrower than the widest.
    """
    mean, least = equations.mean, ridges.min()
    coef, _, factor = equations.factorised(least, n_jobs)
    whitening, whitened_coef = inverse_of(factor), np.triu(factor) @ coef.T
    at_mean = mean_signs(source, has_intercept)
    if needs_refining(equations, factor):
        scatter, rhs = whitened_system(source, mean, whitening, at_mean, least)
        symmetric.factorise_with_jitter(pool_for(n_jobs), scatter, factor)
        correction = inverse_of(factor)
        whitening, whitened_coef = whitening @ correction, correction.T @ rhs
    values, vectors = linalg.eigh(whitening.T @ whitening, driver="evd")
    inverses = 1 / (1 + np.outer(np.maximum(values, 0), ridges - least))
    paths = ((vectors.T @ whitened_coef)[:, :, None] * inverses[:, None]).reshape(len(mean), -1)
    leverage = has_intercept / equations.scatter[-1, -1]
    return _Spectrum(mean, whitening @ vectors, inverses, paths, at_mean[:, None], leverage)


def _in_primal(spectrum: _Spectrum, keeps_residuals: bool, block: Block) -> LeftOut:
    n_ridges = spectrum.inverses.shape[1]
    found = LeftOut(np.zeros(n_ridges), [], [])
    for X, codes, weights, *_ in weighted_batches(block, max(spectrum.coef.shape)):
        rotated = (as_dense(X) - spectrum.mean) @ spectrum.basis
        scores = (rotated @ spectrum.coef).reshape(len(codes), -1, n_ridges) + spectrum.at_mean
        leverages = np.square(rotated, out=rotated) @ spectrum.inverses + spectrum.mean_leverage
        spare = np.maximum(1 - weights[:, None] * leverages, np.finfo(float).eps)
        residuals = (signs_of(codes, block.n_classes).T[:, :, None] - scores) / spare[:, None]
        own = LeftOut.of(residuals, weights, spare > _LEAST_SPARE, are_kept=keeps_residuals)
        found = found.merged(own)
    return found


def _split_off_median(block: Block) -> tuple[Array, Array]:
    """Return the rows' parts across their median row, and along it.

    Far from the origin, the second would swamp the first in a Gram matrix.
    """
    median = median_row(block.X, block.weights)
    axis = median / (linalg.norm(median) or 1.0)
    along = dot(block.X, axis)
    shifts = np.outer(along, axis)
    return np.subtract(block.X, shifts, out=shifts), along


def _in_dual(source: RowSource, ridges: Array, has_intercept: bool, n_jobs: NJobs) -> LeftOut:
    require_memory(16 * source.n_weighted**2 + 8 * source.size, "Leave-one-out", _CURE)
    _, block, centre = weighted_rows(source, has_intercept)
    pool, residuals = pool_for(n_jobs, source.n_weighted * source.size), []
    X, along = (block.X, None) if has_intercept or source.is_sparse else _split_off_median(block)
    gram = gram_of(pool, X, centre, np.float64)
    require_finite_squares(gram.diagonal())
    matrix = np.empty_like(gram)
    for ridge in ridges.tolist():
        matrix[:] = gram
        system = DualSystem(block._replace(X=matrix), 1 / ridge, has_intercept, along)
        if not system.factorise(pool):
            raise ValueError(
                f"alpha={ridge:g} is lost in the rounding of the rows' products. Raise it, or "
                "scale the columns."
            )
        residuals.append(system.left_out_residuals(pool).T)
    are_exact = ridges > _LEAST_RIDGE * (block.weights * gram.diagonal()).max()
    are_exact = np.tile(are_exact, (len(gram), 1))
    return LeftOut.of(np.stack(residuals, axis=2), block.weights, are_exact, are_kept=True)
