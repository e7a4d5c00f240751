"""What the solvers of a linear SVM are given, and what they return.

Each unit sets one class (y = 1) against the rest (y = -1), and minimises

    penalty(v) + Σ cost · loss(y, z·v)

over its coefficients v. The row z is [x - centre, constant], so v ends in the intercept's weight.
A row's cost is C times its weight. The penalty is ½‖v‖² or ‖v‖₁.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.inputs import strided_sample
from .._base.normal import dot
from .._base.scaling import centred
from .._base.source import RowSource, is_in_memory
from .._core.jit import Array
from .._core.scatter import Centring
from ._kernels.losses import Loss, SquaredHinge, UnitLabels

# The losses that Newton's method can minimise. The others are left to the dual solver.
SMOOTH_LOSSES = {"squared_hinge": SquaredHinge()}
_MOST_STAGES, _STAGE_TOL = 12, 0.1


class Objective(NamedTuple):
    """What is minimised, but for the rows. It is small, so it can be sent to a cluster."""

    loss_name: str  # "squared_hinge", "hinge" or "crammer_singer"
    C: float
    labels: Array  # (units,): the code of each unit's positive class
    positive_weights: Array  # (units,): the factor on the costs of that class
    centring: Centring
    is_l1: bool
    frees_intercept: bool  # from the penalty

    @property
    def loss(self) -> Loss:
        """The smooth loss, for kernels."""
        return SMOOTH_LOSSES[self.loss_name]

    def targets(self, codes: Array, weights: Array) -> UnitLabels:
        """Return the labels and costs of some rows, for kernels."""
        return UnitLabels(codes, weights, self.labels, self.positive_weights, self.C)

    def only(self, units: Array | slice) -> "Objective":
        """Return the objective of those units alone."""
        labels, positive_weights = self.labels[units], self.positive_weights[units]
        return self._replace(labels=labels, positive_weights=positive_weights)


class Problem(NamedTuple):
    """An objective over some rows, and how closely to minimise it."""

    source: RowSource
    objective: Objective
    cost_sum: float  # C times the rows' summed weight
    tol: float  # on the duality gap, as a share of the objective
    max_iter: int

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the coefficients: (units, columns + 1)."""
        return len(self.objective.labels), self.source.shape[1] + 1

    @property
    def local(self) -> Any:
        """The source if it is one block in memory, and None for a large map or a cluster."""
        return self.source if is_in_memory(self.source) else None

    def only(self, units: Array | slice) -> "Problem":
        """Return the problem of those units alone."""
        return self._replace(objective=self.objective.only(units))

    def cheaper(self, factor: float) -> "Problem":
        """Return the problem with C multiplied by `factor`."""
        objective = self.objective._replace(C=self.objective.C * factor)
        return self._replace(objective=objective, cost_sum=self.cost_sum * factor)

    def continuation(self, mean_squares: Array) -> Iterator["Problem"]:
        """Yield easier problems, whose C rises tenfold up to the real one.

        Wide data is nearly separable, and there a cold start sheds only a few rows in each step.
        """
        with np.errstate(over="ignore"):
            row_curvature = mean_squares.sum() * self.objective.C * self.source.max_weight
        for power in range(-int(np.log10(np.clip(row_curvature, 1, 10**_MOST_STAGES))), 0):
            yield self.cheaper(10**power)._replace(tol=max(self.tol, _STAGE_TOL))

    def mean_squares(self) -> Array:
        """Estimate the mean square of each centred column, from a few rows in memory."""
        sample = strided_sample(self.local.X, self.local.weights, 64)
        sample = centred(sample, self.objective.centring.centre)
        with np.errstate(over="ignore"):
            return (sample * sample).sum(axis=0) / max(1, sample.shape[0])


class Solution(NamedTuple):
    """The coefficients, and for each problem its objective, duality gap and iterations."""

    coefs: Array  # (units, columns + 1)
    objectives: Array
    gaps: Array
    n_iter: Array


class Quadratic(NamedTuple):
    """For each unit, a second-order expansion: of the L2 penalty, and of a stream's past losses."""

    coefs: Array  # around which it is taken
    values: Array
    gradients: Array
    hessians: Array  # whole matrices, or their diagonals

    @classmethod
    def l2_penalty(cls, problem: Problem) -> "Quadratic":
        """Return ½‖v‖², less a free intercept's term. Under the L1 penalty it is 0."""
        shape, objective = problem.shape, problem.objective
        diagonal = np.full(shape[1], float(not objective.is_l1))
        diagonal[-1] *= not objective.frees_intercept
        zeros = np.broadcast_to(0.0, shape)
        return cls(zeros, np.zeros(shape[0]), zeros, np.broadcast_to(diagonal, shape))

    def only(self, units: Array | slice) -> "Quadratic":
        """Return the expansions of those units alone."""
        return Quadratic(*(field[units] for field in self))

    def hessian_product(self, vectors: Array) -> Array:
        """Multiply each unit's Hessian by its vector."""
        if self.hessians.ndim == 2:
            return self.hessians * vectors
        return dot(self.hessians, vectors[:, None])

    def at(self, coefs: Array) -> tuple[Array, Array]:
        """Return the values and the gradients at `coefs`."""
        shifts = coefs - self.coefs
        gradients = self.gradients + self.hessian_product(shifts)
        return self.values + dot(shifts, gradients + self.gradients) / 2, gradients


def require_no_overflow(values: Array) -> None:
    """Refuse sums that aren't finite."""
    if not np.isfinite(values).all():
        raise ValueError(
            "X holds values so large that the objective overflows. Scale the columns, or lower C."
        )
