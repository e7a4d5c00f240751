"""The folds and the sigmoid of one pair, and the coupling of all pairs. See `probability`."""

import math

from ...._core.jit import Array, inline, inner, kernel
from ...._core.random import bits, shuffle

N_FOLDS = 5

_LEAST_SLOPE = 1e-3  # for decisions scaled to unit size
_MOST_NEWTON_STEPS = 100
_RIDGE = 1e-12  # for decisions that are all equal
_LEAST_DECREASE, _LOSS_ROUNDING = 1e-18, 1e-14


@kernel
def draw_folds(seed: int, pair: int, n_leading: int, folds: Array) -> int:
    """Write each row's stratified fold, where the `n_leading` rows of one class come first.

    Return the number of folds. There are none if a class would be left without a row.
    """
    for row in range(len(folds)):
        folds[row] = row % N_FOLDS
    shuffle(bits(seed, 2 * pair), folds[:n_leading])
    shuffle(bits(seed, 2 * pair + 1), folds[n_leading:])
    return min(N_FOLDS, len(folds)) if 2 <= n_leading <= len(folds) - 2 else 0


@kernel
def fit_sigmoid(decisions: Array, y: Array, weights: Array) -> tuple[float, float]:
    """Return the slope, which is positive, and the offset of P(y = 1 | decision)."""
    positive = negative = size = 0.0
    for row in range(len(y)):
        positive += weights[row] * (y[row] > 0)
        negative += weights[row] * (y[row] < 0)
        size += abs(decisions[row]) / len(y)
    # Platt's targets: as if each class had one more row of either label.
    # Weights that were scaled down, as to sum to 1, still stand for a row each.
    unit = min(1.0, (positive + negative) / len(y))
    targets = (positive + unit) / (positive + 2 * unit), unit / (negative + 2 * unit)
    size = size if size > 0 else 1.0
    problem = decisions, size, y, targets, weights, positive + negative
    slope, offset = _newton(problem, 1.0, True)
    if not slope >= _LEAST_SLOPE:  # The loss is convex, so the bound holds with equality.
        slope, offset = _newton(problem, _LEAST_SLOPE, False)
    return slope / size, offset


@inner
def _newton(problem: tuple, slope: float, moves_slope: bool) -> tuple[float, float]:
    """Minimise the cross-entropy from that slope, by Newton's method with backtracking."""
    offset, least = 0.0, math.inf
    slope_step = offset_step = 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        loss, gs, go, hss, hso, hoo = _loss_terms(problem, slope - slope_step, offset - offset_step)
        if not loss < least + _LOSS_ROUNDING:
            slope_step, offset_step = slope_step / 4, offset_step / 4
            continue
        slope, offset, least = slope - slope_step, offset - offset_step, loss
        slope_step = (gs - go * hso / hoo) / (hss - hso * hso / hoo) if moves_slope else 0.0
        offset_step = (go - hso * slope_step) / hoo
        if gs * slope_step + go * offset_step < _LEAST_DECREASE:
            break
    return slope, offset


@inline
def _loss_terms(problem: tuple, slope: float, offset: float) -> tuple[float, ...]:
    """Return the mean cross-entropy, and its gradient and Hessian in the (s)lope and (o)ffset."""
    decisions, size, y, targets, weights, weight_sum = problem
    loss = gs = go = hso = 0.0
    hss = hoo = _RIDGE
    for row in range(len(y)):
        x, share = decisions[row] / size, weights[row] / weight_sum
        logit, target = slope * x + offset, targets[0] if y[row] > 0 else targets[1]
        tail = math.exp(-abs(logit))
        loss += share * (max(logit, 0.0) + math.log(1 + tail) - target * logit)
        error = share * ((1.0 if logit > 0 else tail) / (1 + tail) - target)
        curvature = share * tail / (1 + tail) ** 2
        gs, go = gs + error * x, go + error
        hss, hso, hoo = hss + curvature * x * x, hso + curvature * x, hoo + curvature
    return loss, gs, go, hss, hso, hoo
