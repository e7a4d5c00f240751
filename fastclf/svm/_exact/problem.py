"""The dual problem of a support vector machine, in LIBSVM's general form:

    minimise ½ αᵀQα + pᵀα   subject to   yᵀα = Δ,   0 ≤ α ≤ C,

where Q_ij = y_i y_j K(x_i, x_j) and y = ±1. The start must be feasible, and so sets Δ. `SVC` has
p = -1 and Δ = 0. `OneClassSVM` has y = 1 and p = 0. `NuSVC` has p = 0, and keeps Σα as it starts
too, whose multiplier is the margin. See Chang and Lin, "LIBSVM: a library for support vector
machines" (2011).

The solver works in β = yα, where the objective is ½ βᵀKβ + (yp)ᵀβ.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array
from ._kernels.state import State
from ._kernels.survey import survey

# Hears the violation, or ∞ for none, and about what share of the work is done. It may raise.
Report = Callable[[float, float], None]


class DualProblem(NamedTuple):
    """The problem above. Each array has a value for each column of a `RowCache`, which gives K."""

    y: Array
    p: Array | float
    C: Array
    start: Array | None = None  # α. None is zero
    sums: Array | None = None  # K @ (y * start), if that is known
    by_sign: bool = False  # whether each sign's sum of α is fixed


class SmoParams(NamedTuple):
    """When the solver stops, and whether it shrinks."""

    tol: float
    max_steps: int = -1  # -1 for a limit that only a hopeless problem reaches
    shrinking: bool = True
    deadline: float = math.inf  # on the clock of `time.monotonic`
    margin: float = 1.0  # about how far the decisions of the rows that matter are from zero
    finest_tol: float = math.inf  # of any solve that may go on from this one's gradient


class Solution(NamedTuple):
    """The decision function `K @ coef + intercept`, and how close it is to the optimum."""

    coef: Array  # yα
    intercept: float  # LIBSVM's -ρ
    decisions: Array  # on the problem's own rows
    n_steps: int
    violation: float
    duality_gap: float
    weights: Array | None = None  # Σ coef x, where a linear problem was solved for that itself
    is_rough: bool = False  # whether `rough_sums` went into it
    margin: float = 0.0  # LIBSVM's r, where each sign's sum is fixed

    @property
    def sums(self) -> Array:
        """K @ coef."""
        return self.decisions - self.intercept


def excess_of(state: State, indices: Array | slice, intercept: float, margin: float) -> Array:
    """Return how far some variables' negative gradient is above that of a free one."""
    excess = state.variables.neg_gradient[indices] - intercept
    if margin:
        excess += np.where(state.variables.lower[indices] < 0, -margin, margin)
    return excess


def slack_of(state: State, indices: Array | slice, intercept: float, margin: float) -> Array:
    """Return how far some variables' gradient is from letting them move: 0 or less if it does."""
    coef, _, lower, upper = state.variables
    coef, excess = coef[indices], excess_of(state, indices, intercept, margin)
    return np.minimum(
        np.where(coef < upper[indices], -excess, np.inf),
        np.where(coef > lower[indices], excess, np.inf),
    )


def solution_of(state: State, at_zero: Array, n_steps: int = 0) -> Solution:
    """Sum up a state, given its negative gradient at β = 0."""
    coef, neg_gradient, lower, upper = (values[: len(at_zero)] for values in state.variables)
    (_, intercept, margin), status = survey(state), state.status[0]
    shortfall = excess_of(state, slice(len(at_zero)), intercept, margin)  # y (margin - p) - f(x)
    gap = np.maximum((lower + upper) * shortfall, 0).sum() - (coef * shortfall).sum()
    violation = float(status["Gmax"] - status["Gmin"])
    decisions = at_zero - (neg_gradient - intercept)
    return Solution(coef, intercept, decisions, n_steps, violation, max(gap, 0.0), margin=margin)


def primal_objective(state: State, at_zero: Array) -> float:
    """Return the objective that the model minimises, which says how good a rough one is."""
    solution, neg_gradient = solution_of(state, at_zero), state.variables.neg_gradient
    dual = (solution.coef * (at_zero + neg_gradient[: len(at_zero)])).sum() / 2
    return float(dual + solution.duality_gap)
