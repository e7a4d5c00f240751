"""The folds and the sigmoid of one pair, and the coupling of all pairs. See `probability`."""

import math

from ...._core.jit import Array, inline, inner, kernel
from ...._core.parallel import Chunk, chunked
from ...._core.random import bits, shuffle
from ...._core.simd import (
    fma,
    full,
    lanes_in,
    largest,
    load,
    load_part,
    maximum,
    minimum,
    store,
    store_part,
    where,
)
from ...._core.vmath import logistic
from .pairs import pair_number

N_FOLDS = 5

_LEAST_SLOPE = 1e-3  # for decisions scaled to unit size
_MOST_NEWTON_STEPS = 100
_RIDGE = 1e-12  # for decisions that are all equal
_LEAST_DECREASE, _LOSS_ROUNDING = 1e-18, 1e-14
_LEAST_PROBABILITY, _TINY = 1e-7, 1e-300
_RESIDUAL_SHARE = 1e-30  # of its first square, at which the coupling stops

# The vectors of the coupling, each with a value for every class.
_DIAGONAL, _SOLUTION, _RESIDUAL, _DIRECTION, _PRODUCT = range(5)
N_COUPLING_VECTORS = 5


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


@chunked
def couple_rows(
    chunk: Chunk,
    decisions: Array,
    sigmoids: Array,
    classes: Array,
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    """Write the probabilities of `classes` to `out` (all classes, rows), for a chunk of the rows.

    Each lane of a register holds a row. `scratch` has the shapes (workers, the pairs of `classes`,
    lanes) and (workers, `N_COUPLING_VECTORS`, classes, lanes).
    """
    weights, vectors = scratch[0][chunk.worker], scratch[1][chunk.worker]
    lanes, diagonal = lanes_in(1, out), vectors[_DIAGONAL]
    zero = full(lanes, 0, out)
    for row in range(chunk.start, chunk.stop, lanes):
        for i in range(len(classes)):
            store(diagonal, (i, 0), zero)
        at = 0
        for i in range(len(classes)):
            for j in range(i + 1, len(classes)):
                pair = pair_number(classes[i], classes[j], len(out))
                own = load_part(decisions, (pair, row), lanes, chunk.stop - row)
                wins = logistic(fma(own, sigmoids[pair, 0], sigmoids[pair, 1]))
                wins = minimum(maximum(wins, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
                losses = 1 - wins
                store(diagonal, (i, 0), fma(losses, losses, load(diagonal, (i, 0), lanes)))
                store(diagonal, (j, 0), fma(wins, wins, load(diagonal, (j, 0), lanes)))
                store(weights, (at, 0), wins * losses)
                at += 1

        _conjugate_gradients(weights, vectors)
        sums = zero
        for i in range(len(classes)):
            sums += maximum(load(vectors, (_SOLUTION, i, 0), lanes), _TINY)
        for i in range(len(classes)):
            shares = maximum(load(vectors, (_SOLUTION, i, 0), lanes), _TINY) / sums
            store_part(out, (classes[i], row), shares, chunk.stop - row)


@inner
def _conjugate_gradients(weights: Array, vectors: Array) -> None:
    """Solve (Q + 11ᵀ) p = 1 in each lane, preconditioned by the diagonal.

    A lane that has converged takes no more steps, so it doesn't depend on the others.
    """
    diagonal, solution, residual = vectors[_DIAGONAL], vectors[_SOLUTION], vectors[_RESIDUAL]
    direction, product, lanes = vectors[_DIRECTION], vectors[_PRODUCT], lanes_in(1, vectors)
    squares = zero = full(lanes, 0, vectors)
    for i in range(len(diagonal)):
        scaled = 1 / (load(diagonal, (i, 0), lanes) + 1)
        store(solution, (i, 0), zero)
        store(residual, (i, 0), zero + 1)
        store(direction, (i, 0), scaled)
        squares += scaled
    least = squares * _RESIDUAL_SHARE
    for _ in range(2 * len(diagonal) + 10):
        if not largest(squares - least) > 0:
            return
        _multiply(diagonal, weights, direction, product)
        curvature = zero
        for i in range(len(diagonal)):
            curvature = fma(load(direction, (i, 0), lanes), load(product, (i, 0), lanes), curvature)
        step, new_squares = where(squares > least, squares / curvature, 0), zero
        for i in range(len(diagonal)):
            moved = fma(step, load(direction, (i, 0), lanes), load(solution, (i, 0), lanes))
            left = load(residual, (i, 0), lanes) - step * load(product, (i, 0), lanes)
            scaled = left / (load(diagonal, (i, 0), lanes) + 1)
            store(solution, (i, 0), moved)
            store(residual, (i, 0), left)
            store(product, (i, 0), scaled)
            new_squares = fma(left, scaled, new_squares)
        kept, squares = where(new_squares > least, new_squares / squares, 0), new_squares
        for i in range(len(diagonal)):
            turned = fma(kept, load(direction, (i, 0), lanes), load(product, (i, 0), lanes))
            store(direction, (i, 0), turned)


@inline
def _multiply(diagonal: Array, weights: Array, p: Array, out: Array) -> None:
    """Write (Q + 11ᵀ) p to `out`. Off the diagonal, Q has each pair's weight with a minus sign."""
    lanes, at = lanes_in(1, p), 0
    sums = full(lanes, 0, p)
    for i in range(len(p)):
        sums += load(p, (i, 0), lanes)
    for i in range(len(p)):
        store(out, (i, 0), fma(load(diagonal, (i, 0), lanes), load(p, (i, 0), lanes), sums))
    for i in range(len(p)):
        own, result = load(p, (i, 0), lanes), load(out, (i, 0), lanes)
        for j in range(i + 1, len(p)):
            weight = load(weights, (at, 0), lanes)
            result -= weight * load(p, (j, 0), lanes)
            store(out, (j, 0), load(out, (j, 0), lanes) - weight * own)
            at += 1
        store(out, (i, 0), result)
