"""A look at all variables between two calls of the loop, to decide which to set aside."""

import numpy as np

from ...._core.jit import Array, inner, kernel
from ...._core.simd import (
    full,
    lanes_in,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    total,
    where,
)
from .state import SCAN_REGISTERS, State, Variables, can_fall, can_rise, of_sign

_RESIDUE, _LAST_RESIDUE = 1e-12, 1e-9  # of a coefficient. The last may be that of all costs.


@kernel
def survey(state: State) -> tuple[int, float, float]:
    """Write Gmax and Gmin. Return the count of free variables, the intercept and the margin."""
    variables, size, status = state.variables, len(state.rows), state.status[0]
    if len(state.sign_bounds):
        n_free, intercept, margin, Gmax, Gmin = survey_signs(variables, state.sign_bounds, size)
    else:
        (n_free, intercept, Gmax, Gmin), margin = survey_all(variables, size), 0.0
    status["Gmax"], status["Gmin"] = Gmax, Gmin
    return n_free, intercept, margin


@inner
def survey_all(variables: Variables, size: int) -> tuple[int, float, float, float]:
    """Return the count of free variables, the intercept, Gmax and Gmin.

    The intercept is the free variables' mean negative gradient, or else from Gmax to Gmin.
    """
    lanes = lanes_in(SCAN_REGISTERS, variables.coef)
    count = sums = full(lanes, 0, variables.coef)
    highest, lowest = sums - np.inf, sums + np.inf
    for start in range(0, size, lanes):
        values = load(variables.neg_gradient, start, lanes)
        rising, falling = can_rise(variables, start, values), can_fall(variables, start, values)
        highest, lowest = maximum(rising, highest), minimum(falling, lowest)
        count = where(rising == falling, count + 1, count)
        sums = where(rising == falling, sums + values, sums)
    n_free, Gmax, Gmin = int(total(count)), largest(highest), smallest(lowest)
    if n_free:
        return n_free, total(sums) / n_free, Gmax, Gmin
    # With one sign only, it may be that no variable can rise, or that none can fall.
    if Gmax == -np.inf:
        return 0, Gmin if Gmin < np.inf else 0.0, Gmax, Gmin
    return 0, (Gmax + Gmin) / 2 if Gmin < np.inf else Gmax, Gmax, Gmin


@inner
def survey_signs(
    variables: Variables, sign_bounds: Array, size: int
) -> tuple[int, float, float, float, float]:
    """Return the count of free variables, the intercept, the margin, Gmax and Gmin.

    Adding y times the margin to the negative gradient puts both signs' free variables at the
    intercept. Gmax and Gmin include that, and are those of the sign that violates more.
    """
    n_positive, positive, Gmax, Gmin = survey_all(of_sign(variables, sign_bounds, 0), size)
    n_negative, negative, highest, lowest = survey_all(of_sign(variables, sign_bounds, 1), size)
    n_free, intercept = n_positive + n_negative, (positive + negative) / 2
    margin = (negative - positive) / 2
    if highest - lowest > Gmax - Gmin:
        return n_free, intercept, margin, highest - margin, lowest - margin
    return n_free, intercept, margin, Gmax + margin, Gmin + margin


@inner
def duality_gap(variables: Variables, size: int, intercept: float) -> float:
    gap = 0.0
    for i in range(size):
        shortfall = variables.neg_gradient[i] - intercept
        bound = variables.lower[i] + variables.upper[i]
        gap += max(bound * shortfall, 0.0) - variables.coef[i] * shortfall
    return max(gap, 0.0)


@kernel
def count_active(variables: Variables, margin: float, low: float, high: float) -> int:
    """Count the variables that can rise and are above `low`, or can fall and are below `high`."""
    lanes = lanes_in(SCAN_REGISTERS, variables.coef)
    count = full(lanes, 0, variables.coef)
    for start in range(0, len(variables.coef), lanes):
        values = load(variables.neg_gradient, start, lanes)
        values = where(load(variables.lower, start, lanes) < 0, values - margin, values + margin)
        rising, falling = can_rise(variables, start, values), can_fall(variables, start, values)
        count = where(maximum(rising - low, high - falling) > 0, count + 1, count)
    return int(total(count))


@kernel
def mark_active(
    variables: Variables, margin: float, low: float, high: float, is_active: Array
) -> None:
    """Mark those that `count_active` counts."""
    coef, neg_gradient, lower, upper = variables
    for at in range(len(is_active)):
        value = neg_gradient[at] + (-margin if lower[at] < 0 else margin)
        may_rise = (coef[at] < upper[at]) & (value > low)
        is_active[at] = may_rise | ((coef[at] > lower[at]) & (value < high))


@kernel
def snap_to_bounds(variables: Variables, size: int) -> None:
    """Put coefficients at their bounds, where only the rounding of a fixed sum keeps them off.

    Such a one would count as free, and settle the intercept all alone.
    """
    coef, _, lower, upper = variables
    most = 0.0
    for at in range(size):
        most = max(most, abs(coef[at]))
    for at in range(size):
        residue = _RESIDUE * min(most, upper[at] - lower[at])
        for bound in lower[at], upper[at]:
            if abs(coef[at] - bound) < residue:
                coef[at] = bound


@kernel
def snap_if_none_is_free(variables: Variables, size: int) -> bool:
    """Do likewise, but only if that leaves all at their bounds. Tell whether any has moved.

    Balanced classes end so under a low cost. Their intercept is then the middle of a wide range,
    and a residue would put it at either end, where the model predicts one class.
    """
    coef, _, lower, upper = variables
    most, has_moved = 0.0, False
    for at in range(size):
        most = max(most, abs(coef[at]))
    for at in range(size):
        residue = _LAST_RESIDUE * min(most, upper[at] - lower[at])
        if not min(coef[at] - lower[at], upper[at] - coef[at]) <= residue:
            return False
    for at in range(size):
        bound = lower[at] if coef[at] - lower[at] < upper[at] - coef[at] else upper[at]
        has_moved, coef[at] = has_moved | (coef[at] != bound), bound
    return has_moved
