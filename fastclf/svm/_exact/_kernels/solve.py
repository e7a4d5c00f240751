"""Step 2: solve the working set by sequential minimal optimisation (SMO).

The set's Gram matrix is at hand, and all other variables stay fixed. Each SMO step moves one
pair: the i of Gmax, and the j that gains most with it. That is the second-order rule of Fan, Chen
and Lin, "Working set selection using second order information for training support vector
machines" (2005).

With far more free variables than a set holds, later sets undo much of each one's work, and it pays
to overshoot, as successive over-relaxation does. The newcomers' gradient is stretched for that.
The variables that were kept aren't stretched, so they cancel the overshoot's far-reaching effects.
"""

import numpy as np

from ...._core.jit import Array, inline, inner, kernel
from ...._core.simd import (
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
from .state import (
    SCAN_REGISTERS,
    LoopSettings,
    State,
    Variables,
    WorkingSet,
    can_fall,
    can_rise,
    is_free,
    of_sign,
    split_by_sign,
)

# LIBSVM's τ: it stands in for a pair's curvature where the Gram matrix is singular or indefinite.
TAU = 1e-12
_STEPS_PER_VARIABLE = 4
_STEPS_WHEN_WHOLE = 100_000
_STEPS_PER_TURN = 8  # of one sign
# Of the fall in the stretched objective. A solution that lowers the true one by less is dropped.
_LEAST_TRUE_GAIN = 0.05


@kernel
def solve_working_set(
    state: State, working_set: WorkingSet, gram: Array, settings: LoopSettings
) -> int:
    """Improve the selected variables, and return how many changed.

    `gram` (capacity, capacity) is their Gram matrix. Writes the problem's coefficients and
    `working_set.updates`, but not its gradient.
    """
    status, sub, diagonal = state.status[0], working_set.variables, working_set.diagonal
    count, most, tol, excess = status["n_selected"], _STEPS_WHEN_WHOLE, settings.tol, 0.0
    sign_bounds, by_sign = working_set.sign_bounds, len(state.sign_bounds) > 0
    if len(state.rows) > len(working_set.indices):
        tol = max(tol, settings.violation_share * (status["Gmax"] - status["Gmin"]))
        most = _STEPS_PER_VARIABLE * count
        excess = settings.relaxation - 1 if status["n_kept"] else 0.0
    most = min(most, settings.max_steps - status["n_steps"])
    for at in range(count):
        diagonal[at] = gram[at, at]
    while True:
        _load_subproblem(state, working_set)
        levels = _stretch(sub, count, status["n_kept"], excess, by_sign) if excess else (0.0, 0.0)
        if by_sign:
            split_by_sign(sub, sign_bounds)
            n_steps = smo_steps_by_sign(sub, sign_bounds, count, gram, diagonal, tol, most)
        else:
            n_steps = smo_steps(sub, count, gram, diagonal, tol, most)
        if not excess or _has_gained(state, working_set, levels, excess):
            break
        excess = 0.0
    status["n_steps"] += n_steps
    return _store_solution(state, working_set)


@inner
def _stretch(
    variables: Variables, count: int, n_kept: int, excess: float, by_sign: bool
) -> tuple[float, float]:
    """Move the newcomers' values away from the mean of the kept ones: of their sign, if `by_sign`.

    Returns that mean for the positive variables, and for the negative.
    """
    _, neg_gradient, lower, _ = variables
    positive, negative, n_negative = 0.0, 0.0, 0
    for at in range(n_kept):
        if by_sign and lower[at] < 0:
            negative, n_negative = negative + neg_gradient[at], n_negative + 1
        else:
            positive += neg_gradient[at]
    positive /= max(n_kept - n_negative, 1)
    levels = positive, negative / max(n_negative, 1) if by_sign else positive
    for at in range(n_kept, count):
        neg_gradient[at] += excess * (neg_gradient[at] - levels[int(lower[at] < 0)])
    return levels


@inner
def _has_gained(
    state: State, working_set: WorkingSet, levels: tuple[float, float], excess: float
) -> bool:
    """Tell whether the solution for a stretched gradient lowers the true objective enough."""
    whole, sub, status = state.variables, working_set.variables, state.status[0]
    gain = by_stretching = 0.0
    for at in range(status["n_selected"]):
        index, level = working_set.indices[at], levels[int(sub.lower[at] < 0)]
        delta, slope = sub.coef[at] - whole.coef[index], whole.neg_gradient[index] - level
        added = excess * slope if at >= status["n_kept"] else 0.0
        gain += delta * (slope + added + sub.neg_gradient[at] - level) / 2
        by_stretching += delta * added
    return gain - by_stretching > _LEAST_TRUE_GAIN * gain


@inner
def smo_steps(
    variables: Variables, size: int, gram: Array, diagonal: Array, tol: float, most: int
) -> int:
    """Run SMO on the first `size` variables until their violation is under `tol`.

    Writes their coefficients and gradient, and returns the steps taken: at most `most`.
    """
    coef, neg_gradient, _, _ = variables
    lanes = lanes_in(SCAN_REGISTERS, coef)
    zeros = full(lanes, 0, coef)
    i, j, step = 0, 0, 0.0
    for n_steps in range(most + 1):  # the last round only applies the last step
        # Apply the last step to the gradient, and pick i: the worst violator that can rise.
        highest, lowest, starts = zeros - np.inf, zeros + np.inf, zeros
        for start in range(0, size, lanes):
            row_j = full(lanes, load(gram, (j, start), lanes), coef)
            change = row_j - load(gram, (i, start), lanes)
            values = fma(change, step, load(neg_gradient, start, lanes))
            store(neg_gradient, start, values)
            rising = can_rise(variables, start, values)
            starts = where(rising > highest, start, starts)
            highest = maximum(rising, highest)
            lowest = minimum(can_fall(variables, start, values), lowest)
        Gmax = largest(highest)
        if n_steps == most or not Gmax - smallest(lowest) >= tol:
            return n_steps
        i = position_of(Gmax, highest, starts, positions(lanes))

        # Pick j: the variable that can fall and, with i, lowers the objective most.
        best, starts = zeros, zeros
        for start in range(0, size, lanes):
            falling = can_fall(variables, start, load(neg_gradient, start, lanes))
            slopes = maximum(Gmax - falling, 0)
            diagonals = load(diagonal, start, lanes) + diagonal[i]
            curvatures = maximum(fma(load(gram, (i, start), lanes), -2, diagonals), TAU)
            gains = slopes * slopes / curvatures
            starts = where(gains > best, start, starts)
            best = maximum(gains, best)
        if not largest(best) > 0:
            return n_steps
        j = position_of(largest(best), best, starts, positions(lanes))

        step = move_pair(variables, gram, diagonal, i, j)
    return most


@inline
def move_pair(variables: Variables, gram: Array, diagonal: Array, i: int, j: int) -> float:
    """Raise i and lower j to their optimum within the bounds, and return by how much."""
    coef, neg_gradient, lower, upper = variables
    slope, curvature = (
        neg_gradient[i] - neg_gradient[j],
        diagonal[i] + diagonal[j] - 2.0 * gram[i, j],
    )
    room_i, room_j = upper[i] - coef[i], coef[j] - lower[j]
    step = min(slope / (curvature if curvature > 0 else TAU), room_i, room_j)
    # A variable that reaches its bound must equal it, whatever the rounding.
    coef[i] = upper[i] if step == room_i else min(coef[i] + step, upper[i])
    coef[j] = lower[j] if step == room_j else max(coef[j] - step, lower[j])
    return float(step)


@inner
def smo_steps_by_sign(
    variables: Variables,
    sign_bounds: Array,
    size: int,
    gram: Array,
    diagonal: Array,
    tol: float,
    most: int,
) -> int:
    """Do `smo_steps` with pairs of one sign. The signs take turns, until neither has a step."""
    n_steps, before = 0, -1
    while before < n_steps < most:
        before = n_steps
        for side in range(2):
            own, turn = of_sign(variables, sign_bounds, side), min(_STEPS_PER_TURN, most - n_steps)
            n_steps += smo_steps(own, size, gram, diagonal, tol, turn)
    return n_steps


@inline
def set_coef(variables: Variables, n: int, gram: Array, i: int, value: float) -> None:
    """Move a coefficient from zero to `value`, and update the gradient."""
    coef, neg_gradient, _, _ = variables
    coef[i], lanes = value, lanes_in(SCAN_REGISTERS, coef)
    for j in range(0, n, lanes):
        row = full(lanes, load(gram, (i, j), lanes), coef)
        store(neg_gradient, j, fma(row, -value, load(neg_gradient, j, lanes)))


@inline
def position_of(best: float, values: Vector, starts: Vector, offsets: Vector) -> int:
    """Return the first index at which `best` was found, given where each lane found its value."""
    return int(smallest(where(values == best, starts + offsets, 2.0**52)))


@inner
def _load_subproblem(state: State, working_set: WorkingSet) -> None:
    """Copy the selected variables to the working set, and fix its spare ones at zero."""
    whole, sub, count = state.variables, working_set.variables, state.status[0]["n_selected"]
    for at in range(count):
        index = working_set.indices[at]
        sub.coef[at], sub.neg_gradient[at] = whole.coef[index], whole.neg_gradient[index]
        sub.lower[at], sub.upper[at] = whole.lower[index], whole.upper[index]
    for at in range(count, len(working_set.indices)):
        sub.coef[at] = sub.lower[at] = sub.upper[at] = 0


@inner
def _store_solution(state: State, working_set: WorkingSet) -> int:
    """Copy the coefficients back, list those that changed as updates, and count them."""
    coef, sub, updates, count = state.variables.coef, working_set.variables, working_set.updates, 0
    for at in range(state.status[0]["n_selected"]):
        index = working_set.indices[at]
        if sub.coef[at] != coef[index]:
            updates.rows[count] = working_set.rows[at]
            updates.deltas[count] = sub.coef[at] - coef[index]
            updates.is_free[count] = is_free(sub, at)
            state.status[0]["n_repeats"] += coef[index] != 0
            coef[index] = sub.coef[at]
            count += 1
    state.status[0]["n_updates"] += count
    return count
