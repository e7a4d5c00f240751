"""Sequential minimal optimisation, on a block whose Gram matrix is at hand.

With β = yα, LIBSVM's dual reads

    minimise ½ βᵀKβ - yᵀβ   subject to   Σβ = 0,   lower ≤ β ≤ upper,

where a row's bounds are (0, C) if y = 1 and (-C, 0) if y = -1. Its negative gradient is the
residual r = y - Kβ. Moving weight from row j to row i pays while r_i > r_j, so the violation

    max {r_i : β_i can rise} - min {r_j : β_j can fall}

is at most 0 at the optimum. Each step takes the i of that maximum, and the j that gains most
with it, by the second-order rule of Fan, Chen and Lin (2005).
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    largest,
    load,
    maximum,
    minimum,
    positions,
    smallest,
    store,
    where,
)

SCAN_REGISTERS = 2
# Stands in for a pair's curvature where the Gram matrix is singular or indefinite.
_LEAST_CURVATURE = 1e-12


class Dual(NamedTuple):
    """A problem's variables, in float64. Padding up to the tile's width has both bounds at 0."""

    coef: Array
    residual: Array
    lower: Array
    upper: Array


@inline
def can_rise(dual: Dual, start: int, residual: Vector) -> Vector:
    """The residuals from `start` on, with -∞ for each variable at its upper bound."""
    lanes = lanes_in(SCAN_REGISTERS, dual.coef)
    return where(load(dual.coef, start, lanes) < load(dual.upper, start, lanes), residual, -np.inf)


@inline
def can_fall(dual: Dual, start: int, residual: Vector) -> Vector:
    """The residuals from `start` on, with +∞ for each variable at its lower bound."""
    lanes = lanes_in(SCAN_REGISTERS, dual.coef)
    return where(load(dual.coef, start, lanes) > load(dual.lower, start, lanes), residual, np.inf)


@inline
def _position_of(best: float, values: Vector, starts: Vector, offsets: Vector) -> int:
    return int(smallest(where(values == best, starts + offsets, 2.0**52)))


@inner
def solve_block(dual: Dual, size: int, gram: Array, diagonal: Array, tol: float, most: int) -> int:
    """Step until the violation is below `tol`, at most `most` times. Return the steps taken."""
    coef, residual, lower, upper = dual
    lanes = lanes_in(SCAN_REGISTERS, coef)
    zeros = full(lanes, 0, coef)
    i, j, step = 0, 0, 0.0
    for n_steps in range(most + 1):  # the last round only applies the last step
        # Apply the last step to the residuals, and find the worst violator among them.
        highest, lowest, starts = zeros - np.inf, zeros + np.inf, zeros
        for start in range(0, size, lanes):
            change = full(lanes, load(gram, (j, start), lanes), coef) - load(
                gram, (i, start), lanes
            )
            values = fma(change, step, load(residual, start, lanes))
            store(residual, start, values)
            rising = can_rise(dual, start, values)
            starts = where(rising > highest, start, starts)
            highest = maximum(rising, highest)
            lowest = minimum(can_fall(dual, start, values), lowest)
        top = largest(highest)
        if n_steps == most or not top - smallest(lowest) >= tol:
            return n_steps
        i = _position_of(top, highest, starts, positions(lanes))

        best, starts = zeros, zeros
        for start in range(0, size, lanes):
            slope = maximum(top - can_fall(dual, start, load(residual, start, lanes)), 0)
            ends = load(diagonal, start, lanes) + diagonal[i]
            curvature = maximum(fma(load(gram, (i, start), lanes), -2, ends), _LEAST_CURVATURE)
            gain = slope * slope / curvature
            starts = where(gain > best, start, starts)
            best = maximum(gain, best)
        if not largest(best) > 0:
            return n_steps
        j = _position_of(largest(best), best, starts, positions(lanes))

        bend = diagonal[i] + diagonal[j] - 2.0 * gram[i, j]
        room_i, room_j = upper[i] - coef[i], coef[j] - lower[j]
        step = min((top - residual[j]) / (bend if bend > 0 else _LEAST_CURVATURE), room_i, room_j)
        # A variable that reaches its bound must equal it, whatever the rounding.
        coef[i] = upper[i] if step == room_i else min(coef[i] + step, upper[i])
        coef[j] = lower[j] if step == room_j else max(coef[j] - step, lower[j])
    return most
