"""Steps of stochastic gradient descent, one row at a time.

With the score s = w·x + b and the target y = ±1, each row moves a unit by η e (x, 1), where

    perceptron rule   e = y if y s ≤ 0, else 0      loss max(0, -y s)
    delta rule        e = y - s                     loss (y - s)² / 2
    sigmoid rule      e = y σ(-y s)                 loss log(1 + exp(-y s))

Three lazy updates keep a step's cost to the row's stored values. Weights are held as
w = scale · v, so that L2 decay changes one number. The L1 penalty accumulates until a weight is
next read (Tsuruoka, Tsujii and Ananiadou, 2009, whose u and q are `total_l1` and `applied_l1`).
And the sum of w over all steps is `scale_sum · v + sums`, where each change of v is taken out of
`sums` for the steps before it.

Weights are float64, since one mistake more or less changes every later step. The perceptron rule
needs only a score's sign, so float32 rows may be scored by a float32 draft of the weights, and
again in float64 where rounding could have changed that sign.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, add_row, dot_row, entry, row_span, weight_at
from ..._core.simd import prefetch
from .drafts import add_and_round, square_norm
from .units import Visit, add_and_score

PERCEPTRON, DELTA, SIGMOID = range(3)

# A unit's scalars, padded so that threads share no cache line.
_FLOAT_FIELDS = (
    "class_weight",  # on the rows of the unit's own label
    "rate",  # 0 once the unit has stopped
    "bias",
    "bias_sum",
    "scale",
    "scale_sum",
    "total_l1",
    "loss",
    "mistakes",
    "square_norm",  # of v, kept only beside a draft
)
UNIT = np.dtype(
    {
        "names": ["label", *_FLOAT_FIELDS],
        "formats": ["i8"] + ["f8"] * len(_FLOAT_FIELDS),
        "itemsize": 128,
    }
)

_SMALLEST_SCALE = 1e-3
_UNDERFLOW = 1e-30  # above all that float32 loses to it
_PREFETCH_DISTANCE = 4  # rows
_CACHED_COLUMNS = 256  # beside CSR the units' weights interleave, so they share each such block


class StepParams(NamedTuple):
    """The learning rule, the strengths of the penalties, and what else a step updates."""

    rule: int  # PERCEPTRON, DELTA or SIGMOID
    l1: float
    l2: float
    fit_intercept: bool
    average: bool


class Dataset(NamedTuple):
    """Labelled and weighted rows, and the order in which each task visits them."""

    X: Matrix
    labels: Array
    weights: Array
    order: Array
    ranges: Array  # (tasks, 2): the start and stop of each task's rows in `order`


class SGDState(NamedTuple):
    """Each task's units, and their matrices, which are empty where no step needs them.

    Those are (tasks, units, columns) beside dense rows, and (tasks, columns, units) beside CSR.
    """

    units: Array  # (tasks, units)
    vectors: Array  # v
    sums: Array  # float64
    applied_l1: Array  # the signed L1 penalty that each weight has had
    drafts: Array  # v in the rows' precision
    draft_error: float  # a bound on a draft score's rounding, as a share of ‖x‖ ‖v‖
    scratch: Array  # (tasks, 4, units and padding), float64


@inline
def _error_and_loss(rule: int, margin: float) -> tuple[float, float]:
    """Return the error along the target's direction and the loss, for the margin y s."""
    if rule == PERCEPTRON:
        return 1.0 if margin <= 0 else 0.0, max(-margin, 0.0)
    if rule == DELTA:
        return 1 - margin, 0.5 * (1 - margin) ** 2
    tail = math.exp(-abs(margin))
    return (tail if margin > 0 else 1.0) / (1 + tail), max(-margin, 0.0) + math.log1p(tail)


@inline
def _apply_l1(unit: Any, at: Any, vectors: Array, sums: Array, applied_l1: Array) -> None:
    """Move one weight toward zero by the L1 penalty that it has yet to get, and not past zero."""
    before = vectors[at]
    if before > 0:
        vectors[at] = max(0.0, before - (unit["total_l1"] + applied_l1[at]) / unit["scale"])
    elif before < 0:
        vectors[at] = min(0.0, before + (unit["total_l1"] - applied_l1[at]) / unit["scale"])
    applied_l1[at] += unit["scale"] * (vectors[at] - before)
    if sums.size:
        sums[at] -= unit["scale_sum"] * (vectors[at] - before)


@inner
def _apply_lazy_updates(
    X: Matrix, u: int, unit: Any, start: int, stop: int, matrices: tuple[Array, ...]
) -> None:
    """Turn unit `u`'s vector and sums into the true ones, in the columns from `start` to `stop`.

    Columns must come in order, since the last one resets the unit's scale.
    """
    vectors, sums, applied_l1, drafts = matrices
    for column in range(start, min(stop, X.shape[1])):
        at = weight_at(X, u, column)
        if applied_l1.size:
            _apply_l1(unit, at, vectors, sums, applied_l1)
        if sums.size:
            sums[at] += unit["scale_sum"] * vectors[at]
        vectors[at] *= unit["scale"]
        if drafts.size and unit["scale"] != 1:
            drafts[at] = vectors[at]
    if stop >= X.shape[1]:
        unit["square_norm"] *= unit["scale"] ** 2
        unit["scale"], unit["scale_sum"] = 1.0, 0.0


@inline
def _is_sure(score: float, unit: Any, squared_error: float) -> bool:
    """Tell whether a draft score has the right sign, given its error for weights of length 1."""
    bound = squared_error * unit["square_norm"] + _UNDERFLOW
    return bool(bound * unit["scale"] ** 2 < (unit["scale"] * score + unit["bias"]) ** 2 < math.inf)


@chunked
def sgd_steps(chunk: Chunk, params: StepParams, dataset: Dataset, state: SGDState) -> None:
    """Take a step for each row in one task's range. A chunk is one task.

    Writes that task's part of `state`, and adds to its units' `loss` and `mistakes`.
    """
    X, order, task = dataset.X, dataset.order, chunk.number
    units, vectors = state.units[task], state.vectors[task]
    sums, applied_l1 = state.sums[task], state.applied_l1[task]
    scores, steps = state.scratch[task, 0], state.scratch[task, 1]
    sum_steps, exact = state.scratch[task, 2], state.scratch[task, 3]
    drafts, row_norm, pending = state.drafts[task], 0.0, -1
    # Where each row moves every unit, a step is added as the next row reads the weights.
    defers = params.rule != PERCEPTRON and not params.l1
    last = dataset.ranges[task, 1] - 1
    for position in range(dataset.ranges[task, 0], last + 1):
        upcoming = order[min(position + _PREFETCH_DISTANCE, last)]
        prefetch(dataset.labels, upcoming)
        prefetch(dataset.weights, upcoming)
        row, has_moved = order[position], False
        if params.l1:
            for at in range(*row_span(X, row)):
                column, value = entry(X, row, at)
                for u in range(len(units) if value else 0):
                    if units[u]["rate"]:
                        _apply_l1(units[u], weight_at(X, u, column), vectors, sums, applied_l1)
        if drafts.size:
            add_and_score(X, Visit(row, upcoming, -1), steps, drafts, scores)
            row_norm, has_exact = square_norm(X, row, drafts) + _UNDERFLOW, False
            for u in range(len(units)):
                if not _is_sure(scores[u], units[u], state.draft_error**2 * row_norm):
                    if not has_exact:
                        dot_row(X, row, vectors, exact, upcoming)
                    scores[u], has_exact = exact[u], True
        else:
            add_and_score(X, Visit(row, upcoming, pending), steps, vectors, scores)
            pending = -1

        for u in range(len(units)):
            unit = units[u]
            is_positive = dataset.labels[row] == unit["label"]
            target = 1.0 if is_positive else -1.0
            margin = target * (unit["scale"] * scores[u] + unit["bias"])
            error, loss = _error_and_loss(params.rule, margin)
            weight = dataset.weights[row] * (unit["class_weight"] if is_positive else 1.0)
            # scikit-learn's perceptron stops by the unweighted loss.
            unit["loss"] += loss if params.rule == PERCEPTRON else weight * loss
            unit["mistakes"] += margin <= 0
            steps[u] = unit["rate"] * weight * error * target
            has_moved |= steps[u] != 0
            if params.fit_intercept:
                unit["bias"] += steps[u]
            if params.l1 or params.l2:
                unit["total_l1"] += unit["rate"] * params.l1
                unit["scale"] *= max(0.0, 1 - unit["rate"] * params.l2)
                if unit["scale"] < _SMALLEST_SCALE:
                    scores[u] *= unit["scale"]
                    _apply_lazy_updates(
                        X, u, unit, 0, X.shape[1], (vectors, sums, applied_l1, drafts)
                    )
                steps[u] /= unit["scale"]
            if params.average and unit["rate"]:
                sum_steps[u] = -unit["scale_sum"] * steps[u]
                unit["scale_sum"] += unit["scale"]
                unit["bias_sum"] += unit["bias"]
            else:
                sum_steps[u] = 0

        if not has_moved:
            continue
        if params.average:
            add_row(X, row, sum_steps, sums)
        if defers and position < last:
            pending = row
        elif not drafts.size:
            add_row(X, row, steps, vectors)
        else:
            for u in range(len(units)):
                if steps[u]:
                    add_and_round(X, row, u, steps[u], vectors, drafts)
                    growth = steps[u] * (2 * scores[u] + steps[u] * row_norm)
                    units[u]["square_norm"] = abs(units[u]["square_norm"] + growth)


@chunked
def apply_lazy_updates(chunk: Chunk, X: Matrix, state: SGDState) -> None:
    """Bring one task's part of `state` up to date, after an epoch. No row of `X` is read."""
    task = chunk.number
    matrices = state.vectors[task], state.sums[task], state.applied_l1[task], state.drafts[task]
    for start in range(0, X.shape[1], _CACHED_COLUMNS):
        for u in range(state.units.shape[1]):
            unit = state.units[task, u]
            if unit["rate"]:
                _apply_lazy_updates(X, u, unit, start, start + _CACHED_COLUMNS, matrices)
