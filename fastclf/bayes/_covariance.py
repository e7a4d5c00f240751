"""Shrinking a covariance matrix Σ of d columns to (1 - s) Σ + s (trace Σ / d) I.

"auto" shrinks the correlation matrix instead, by the s of Ledoit and Wolf, "A well-conditioned
estimator for large-dimensional covariance matrices" (2004).
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._base import constraints
from .._base.centres import class_distances
from .._base.classwise import ClassMoments
from .._base.normal import dot
from .._base.source import Block, RowSource
from .._core.jit import Array

SHRINKAGE = constraints.FRACTION | constraints.one_of("auto") | constraints.NONE


def check_shrinkage(model: Any, is_first: bool) -> None:
    """Refuse a `shrinkage` that the model's solver, or a later batch, can't take."""
    if model.shrinkage is not None and model.solver == "svd":
        raise NotImplementedError("shrinkage not supported with 'svd' solver. Use solver='eigen'.")
    if model.shrinkage == "auto" and not is_first:
        raise ValueError(
            "shrinkage='auto' is estimated from all rows at once, so partial_fit can't continue "
            "with it. Pass a number."
        )


class Shrinkage(NamedTuple):
    """The parameter `shrinkage`, with the rows that "auto" reads again, and their moments."""

    amount: Any
    source: RowSource
    moments: ClassMoments

    def apply(self, covariance: Array, code: int | None = None) -> Array:
        """Shrink the covariance matrix of the class `code`, or by default that of all rows."""
        if not self.amount:
            return covariance
        moments = self.moments.overall() if code is None else self.moments
        weight_sum, mean = moments.weights[code or 0], moments.means[code or 0]
        if not weight_sum:
            return covariance
        amount, target = self.amount, np.full(len(covariance), covariance.diagonal().mean())
        if amount == "auto":
            amount, target = self._ledoit_wolf(covariance, code, mean, weight_sum)
        return (1 - amount) * covariance + np.diag(amount * target)

    def _ledoit_wolf(
        self, covariance: Array, code: int | None, mean: Array, weight_sum: float
    ) -> tuple[float, Array]:
        """Estimate the best amount. Also return the diagonal of the target."""
        diagonal = covariance.diagonal()
        variances, mean_eigenvalue = np.where(diagonal > 0, diagonal, 1), np.mean(diagonal > 0)
        # These are squared Frobenius norms, of matrices in standardised columns.
        norm = dot(np.square(covariance / np.sqrt(variances)).sum(axis=1), 1 / variances)
        powers = self.source.reduce(functools.partial(_fourth_powers, code, mean, 1 / variances))
        sampling_error = (powers / weight_sum - norm) / weight_sum
        distance = norm - len(covariance) * mean_eigenvalue**2
        amount = np.clip(sampling_error / distance, 0, 1) if distance > 0 else 0
        return amount, mean_eigenvalue * variances


def _fourth_powers(code: int | None, mean: Array, scales: Array, block: Block) -> float:
    """Return Σ weight (Σ scale (x - mean)²)² over a class's rows, or for None over all rows."""
    rows = np.flatnonzero(block.weights if code is None else block.weights * (block.codes == code))
    squares = class_distances(block.X[rows], mean[None], scales, 2, block.n_jobs)[:, 0]
    return float(dot(block.weights[rows], squares**2))
