"""A look at all variables between two calls of the loop, to decide which to set aside."""

import numpy as np

from ...._core.jit import Array, kernel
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
from .state import SCAN_REGISTERS, State, Variables, can_fall, can_rise


@kernel
def survey(state: State) -> tuple[int, float]:
    """Write Gmax and Gmin. Return the free variables' count and summed negative gradient."""
    variables, lanes = state.variables, lanes_in(SCAN_REGISTERS, state.variables.coef)
    count = sums = full(lanes, 0, variables.coef)
    highest, lowest = sums - np.inf, sums + np.inf
    for start in range(0, len(state.rows), lanes):
        values = load(variables.neg_gradient, start, lanes)
        rising, falling = can_rise(variables, start, values), can_fall(variables, start, values)
        highest, lowest = maximum(rising, highest), minimum(falling, lowest)
        count = where(rising == falling, count + 1, count)
        sums = where(rising == falling, sums + values, sums)
    state.status[0]["Gmax"], state.status[0]["Gmin"] = largest(highest), smallest(lowest)
    return int(total(count)), total(sums)


@kernel
def count_active(variables: Variables, low: float, high: float) -> int:
    """Count the variables that can rise and are above `low`, or can fall and are below `high`."""
    lanes = lanes_in(SCAN_REGISTERS, variables.coef)
    count = full(lanes, 0, variables.coef)
    for start in range(0, len(variables.coef), lanes):
        values = load(variables.neg_gradient, start, lanes)
        rising, falling = can_rise(variables, start, values), can_fall(variables, start, values)
        count = where(maximum(rising - low, high - falling) > 0, count + 1, count)
    return int(total(count))


@kernel
def mark_active(variables: Variables, low: float, high: float, is_active: Array) -> None:
    """Mark those that `count_active` counts."""
    coef, neg_gradient, lower, upper = variables
    for at in range(len(is_active)):
        may_rise = (coef[at] < upper[at]) & (neg_gradient[at] > low)
        is_active[at] = may_rise | ((coef[at] > lower[at]) & (neg_gradient[at] < high))
