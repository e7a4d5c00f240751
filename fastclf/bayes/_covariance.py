"""Covariance matrices, and shrinking one Σ of d columns to (1 - s) Σ + s (trace Σ / d) I.

"auto" shrinks the correlation matrix instead, by the s of Ledoit and Wolf, "A well-conditioned
estimator for large-dimensional covariance matrices" (2004).
"""

import functools
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._base import constraints
from .._base.centres import class_distances
from .._base.classwise import ClassMoments
from .._base.memory import require_memory
from .._base.normal import dot
from .._base.slicing import slices
from .._base.source import Block, RowSource
from .._base.threads import NJobs
from .._core.jit import Array
from ._products import scaled

SHRINKAGE = constraints.FRACTION | constraints.one_of("auto") | constraints.NONE
_COPIED_VALUES = 2**21


def check_shrinkage(model: Any, is_first: bool) -> None:
    """Refuse a `shrinkage` that the model's solver, or a later batch, can't take."""
    if model.shrinkage is not None and model.solver == "svd":
        raise NotImplementedError("shrinkage not supported with 'svd' solver. Use solver='eigen'.")
    if model.shrinkage == "auto" and not is_first:
        raise ValueError(
            "shrinkage='auto' is estimated from all rows at once, so partial_fit can't continue "
            "with it. Pass a number."
        )


class Covariances(NamedTuple):
    """A stack of matrices, never multiplied out: `factors` times `sums`, but for the diagonals."""

    sums: Array  # (matrices, columns, columns)
    factors: Array  # (matrices, 1)
    variances: Array  # (matrices, columns): the diagonals

    @classmethod
    def of(cls, sums: Array, weights: Array) -> "Covariances":
        """Take scatter matrices, and the weight of each one's rows."""
        weights = np.where(weights, weights, 1)[:, None]
        return cls(sums, 1 / weights, sums.diagonal(axis1=1, axis2=2) / weights)

    def take(self, chosen: Array | slice) -> "Covariances":
        return Covariances(*(field[chosen] for field in self))

    def shrunk(self, amounts: Array | float, targets: Array | float) -> "Covariances":
        """Move each matrix by its amount toward the diagonal matrix of its `targets`."""
        variances = (1 - amounts) * self.variances + amounts * targets
        return Covariances(self.sums, (1 - amounts) * self.factors, variances)

    def matrix(self, at: int = 0, n_jobs: NJobs = 1) -> Array:
        """Multiply one matrix out."""
        matrix = scaled(self.sums[at], self.factors[at, 0], n_jobs)
        np.fill_diagonal(matrix, self.variances[at])
        return matrix

    def squared_norm(self, at: int, variances: Array) -> float:
        """Return one matrix's squared Frobenius norm, in columns standardised by `variances`."""
        return float(
            dot(np.square(self.matrix(at) / np.sqrt(variances)).sum(axis=1), 1 / variances)
        )

    def mean(self, shares: Array) -> "Covariances":
        """Return the one matrix that is the mean under those `shares`."""
        sums = np.einsum("k,kij", shares * self.factors[:, 0], self.sums)
        return Covariances(sums[None], np.ones((1, 1)), dot(self.variances.T, shares)[None])


class FactoredCovariances(NamedTuple):
    """The same where each matrix is `factors` times rowsᵀ rows, plus the diagonal `ridges`."""

    rows: Array  # (matrices, rows, columns), padded with zeros
    factors: Array
    variances: Array
    ridges: Array  # (matrices, columns)

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "FactoredCovariances":
        weights = np.where(weights, weights, 1)[:, None]
        variances = np.einsum("kij,kij->kj", rows, rows) / weights
        return cls(rows, 1 / weights, variances, np.zeros_like(variances))

    def shrunk(self, amounts: Array | float, targets: Array | float) -> "FactoredCovariances":
        diagonals = (
            (1 - amounts) * own + amounts * targets for own in (self.variances, self.ridges)
        )
        return FactoredCovariances(self.rows, (1 - amounts) * self.factors, *diagonals)

    def squared_norm(self, at: int, variances: Array) -> float:
        """Do what `Covariances` does, for a matrix that has no ridge yet."""
        rows = self.rows[at] * np.sqrt(self.factors[at] / variances)
        return float(np.square(rows @ rows.T).sum())

    def multiplied(self) -> Covariances:
        """Return the matrices in their other form."""
        return Covariances(outer_sums(self.rows), self.factors, self.variances)


def outer_sums(rows: Array) -> Array:
    """Return rowsᵀ rows, for each of a stack."""
    n_bytes = 32 * len(rows) * rows.shape[2] ** 2
    require_memory(n_bytes, "The covariance matrices", "Use fewer columns.")
    return rows.swapaxes(1, 2) @ rows


Stack = TypeVar("Stack", Covariances, FactoredCovariances)


class Shrinkage(NamedTuple):
    """The parameter `shrinkage`, with the rows that "auto" reads again, and their moments."""

    amount: Any
    source: RowSource
    moments: ClassMoments

    def apply(self, covariances: Stack) -> Stack:
        """Shrink each class's covariance matrix, or the one of all rows."""
        if not self.amount:
            return covariances
        if self.amount != "auto":
            targets = covariances.variances.mean(axis=1, keepdims=True)
            return covariances.shrunk(float(self.amount), targets)
        is_per_class = len(covariances.variances) > 1
        weights, means, _ = self.moments if is_per_class else self.moments.overall()
        amounts, targets = np.zeros((len(weights), 1)), np.zeros(means.shape)
        for at in np.flatnonzero(weights).tolist():
            amounts[at], targets[at] = self._ledoit_wolf(
                covariances, at, at if is_per_class else None, means[at], weights[at]
            )
        return covariances.shrunk(amounts, targets)

    def _ledoit_wolf(
        self, covariances: Stack, at: int, code: int | None, mean: Array, weight_sum: float
    ) -> tuple[float, Array]:
        """Estimate the best amount. Also return the diagonal of the target."""
        diagonal = covariances.variances[at]
        variances, mean_eigenvalue = np.where(diagonal > 0, diagonal, 1), np.mean(diagonal > 0)
        # These are squared Frobenius norms, of matrices in standardised columns.
        norm = covariances.squared_norm(at, variances)
        measure = functools.partial(_fourth_powers, code, mean, 1 / variances)
        powers = self.source.reduce(measure, in_place=True)
        sampling_error = (powers / weight_sum - norm) / weight_sum
        distance = norm - len(diagonal) * mean_eigenvalue**2
        amount = np.clip(sampling_error / distance, 0, 1) if distance > 0 else 0
        return amount, mean_eigenvalue * variances


def _fourth_powers(code: int | None, mean: Array, scales: Array, block: Block) -> float:
    """Return Σ weight (Σ scale (x - mean)²)² over a class's rows, or for None over all rows."""
    rows = np.flatnonzero(block.weights if code is None else block.weights * (block.codes == code))
    total = 0.0
    for span in slices(len(rows), most=_COPIED_VALUES * len(block.codes) / max(block.X.size, 1)):
        squares = class_distances(block.X[rows[span]], mean[None], scales, 2, block.n_jobs)[:, 0]
        total += float(dot(block.weights[rows[span]], squares**2))
    return total
