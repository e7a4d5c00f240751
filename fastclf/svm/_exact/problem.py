"""The dual problem of a support vector machine, in LIBSVM's general form:

    minimise ½ αᵀQα + pᵀα   subject to   yᵀα = Δ,   0 ≤ α ≤ C,

where Q_ij = y_i y_j K(x_i, x_j) and y = ±1. The start must be feasible, and so sets Δ. `SVC` has
p = -1 and Δ = 0; a one-class machine has y = 1 and p = 0. See Chang and Lin, "LIBSVM: a library
for support vector machines" (2011).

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


class SmoParams(NamedTuple):
    """When the solver stops, and whether it shrinks."""

    tol: float
    max_steps: int = -1  # -1 for a limit that only a hopeless problem reaches
    shrinking: bool = True
    deadline: float = math.inf  # on the clock of `time.monotonic`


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

    @property
    def sums(self) -> Array:
        """K @ coef."""
        return self.decisions - self.intercept


def intercept_of(state: State, n_free: int, free_sum: float) -> float:
    """Return the free variables' mean negative gradient, or else a value from Gmax to Gmin."""
    if n_free:
        return free_sum / n_free
    # With one sign only, it may be that no variable can rise, or that none can fall.
    ends = [end for end in state.status[0].item()[:2] if not math.isinf(end)]
    return sum(ends) / len(ends) if ends else 0.0


def slack_of(state: State, indices: Array | slice, intercept: float) -> Array:
    """Return how far some variables' gradient is from letting them move: 0 or less if it does."""
    coef, neg_gradient, lower, upper = (values[indices] for values in state.variables)
    excess = neg_gradient - intercept
    return np.minimum(
        np.where(coef < upper, -excess, np.inf), np.where(coef > lower, excess, np.inf)
    )


def solution_of(state: State, at_zero: Array, n_steps: int = 0) -> Solution:
    """Sum up a state, given its negative gradient at β = 0."""
    coef, neg_gradient, lower, upper = (values[: len(at_zero)] for values in state.variables)
    intercept, status = intercept_of(state, *survey(state)), state.status[0]
    shortfall = neg_gradient - intercept  # -yp - f(x)
    gap = np.maximum((lower + upper) * shortfall, 0).sum() - (coef * shortfall).sum()
    violation = float(status["Gmax"] - status["Gmin"])
    return Solution(coef, intercept, at_zero - shortfall, n_steps, violation, max(gap, 0.0))


def primal_objective(state: State, at_zero: Array) -> float:
    """Return the objective that the model minimises, which says how good a rough one is."""
    solution, neg_gradient = solution_of(state, at_zero), state.variables.neg_gradient
    dual = (solution.coef * (at_zero + neg_gradient[: len(at_zero)])).sum() / 2
    return float(dual + solution.duality_gap)
