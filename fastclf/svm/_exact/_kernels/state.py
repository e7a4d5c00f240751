"""What the steps of the solver share: the variables, the working set and the status.

The variables are the dual coefficients β = yα. With G the gradient of LIBSVM's objective in α,
the negative gradient in β is -yG. Raising β_i and lowering β_j by as much pays while it is
larger at i than at j. So with

    Gmax = max {-y_i G_i : β_i can rise}    and    Gmin = min {-y_j G_j : β_j can fall},

the violation Gmax - Gmin is at most 0 at the optimum. LIBSVM calls the two sets I_up and I_low.

A problem may fix each sign's sum. A pair must then have one sign, and each sign has a violation of
its own. So the steps look at one sign at a time, through bounds that let the other neither rise
nor fall.
"""

from typing import NamedTuple

import numpy as np

from ...._core.jit import Array, inline, kernel
from ...._core.simd import Vector, lanes_in, load, where

SCAN_REGISTERS = 2

STATUS = np.dtype(
    [
        ("Gmax", np.float64),
        ("Gmin", np.float64),
        ("n_selected", np.int64),  # the size of the working set, or 0 if none is selected
        ("n_kept", np.int64),  # its first variables, which come from the set before
        ("n_steps", np.int64),
        ("n_updates", np.int64),  # the changes of a coefficient, each of which costs a Gram row
        ("n_repeats", np.int64),  # those of coefficients that weren't zero
    ]
)


class Variables(NamedTuple):
    """Dual coefficients, in float64. Padding up to the tile's width has both bounds at 0."""

    coef: Array
    neg_gradient: Array
    lower: Array
    upper: Array


class State(NamedTuple):
    """A dual problem, as far as it has been solved."""

    rows: Array  # of the data, for each variable
    variables: Variables
    sign_bounds: Array  # from `split_by_sign`, or empty unless each sign's sum is fixed
    is_selected: Array  # scratch of the selection, and all False outside it
    status: Array  # one record of `STATUS`


class LoopSettings(NamedTuple):
    """When to stop for good (`tol`, `max_steps`), when to pause, and how far to overshoot."""

    tol: float
    max_steps: int
    max_updates: int  # in one call
    relaxation: float = 1.0
    # A set is solved only to this share of the violation: the others will shift its optimum.
    violation_share: float = 0.2


class Updates(NamedTuple):
    """Changes to the coefficients of some rows of the data."""

    rows: Array
    deltas: Array
    is_free: Array  # a variable at a bound tends to stay there, so its row is seldom needed again


class WorkingSet(NamedTuple):
    """The selected variables and their subproblem. Each array has room for the largest set."""

    indices: Array  # among the problem's variables
    rows: Array  # of the data
    variables: Variables
    sign_bounds: Array
    diagonal: Array  # of their Gram matrix, in float64
    candidates: Array  # (chunks, 4, capacity / 2), float64: scratch of the selection
    updates: Updates  # what the last solve changed


@inline
def is_free(variables: Variables, index: int) -> bool:
    """Tell whether a variable is at neither bound."""
    return bool(variables.lower[index] < variables.coef[index] < variables.upper[index])


@kernel
def split_by_sign(variables: Variables, sign_bounds: Array) -> None:
    """Write `sign_bounds` (4, variables): the bounds for the positive sign, then the negative."""
    for at in range(len(variables.coef)):
        lower, upper = variables.lower[at], variables.upper[at]
        for row, is_own in (0, upper > 0), (2, lower < 0):
            sign_bounds[row, at] = lower if is_own else np.inf
            sign_bounds[row + 1, at] = upper if is_own else -np.inf


@inline
def of_sign(variables: Variables, sign_bounds: Array, side: int) -> Variables:
    """View the variables so that only the positive (`side` 0) or the negative ones can move."""
    lower, upper = sign_bounds[2 * side], sign_bounds[2 * side + 1]
    return Variables(variables.coef, variables.neg_gradient, lower, upper)


@inline
def can_rise(variables: Variables, start: int, values: Vector) -> Vector:
    """Return `values`, with -∞ for each variable from `start` on that is at its upper bound."""
    lanes = lanes_in(SCAN_REGISTERS, variables.coef)
    coef, upper = load(variables.coef, start, lanes), load(variables.upper, start, lanes)
    return where(coef < upper, values, -np.inf)


@inline
def can_fall(variables: Variables, start: int, values: Vector) -> Vector:
    """Return `values`, with +∞ for each variable from `start` on that is at its lower bound."""
    lanes = lanes_in(SCAN_REGISTERS, variables.coef)
    coef, lower = load(variables.coef, start, lanes), load(variables.lower, start, lanes)
    return where(coef > lower, values, np.inf)
