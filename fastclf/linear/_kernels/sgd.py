"""Steps of stochastic gradient descent, one row at a time.

With the score s = w·x + b and the target y = ±1, each row moves a unit by η e y (x, 1), where e is
the error that `step_rules` gives the margin y s. The passive-aggressive steps instead go as far as
would take the row's hinge loss to 0, within a limit (Crammer and others, 2006).

Three lazy updates keep a step's cost to the row's stored values. Weights are held as
w = scale · v, so that L2 decay changes one number. The L1 penalty accumulates until a weight is
next read (Tsuruoka, Tsujii and Ananiadou, 2009, whose u and q are `total_l1` and `applied_l1`).
And the sum of w over all steps is `scale_sum · v + sums`, where each change of v is taken out of
`sums` for the steps before it.

Weights are float64, since one mistake more or less changes every later step. The perceptron rule
and the hinge need only the side of a threshold that a score is on, so float32 rows may be scored by
a float32 draft of the weights, and again in float64 where rounding could have changed that side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, add_row, dot_row, entry, row_span, weight_at
from ..._core.simd import prefetch
from .drafts import add_and_round, square_norm
from .step_rules import DELTA, HINGE, error_and_loss
from .units import Visit, add_and_score

GRADIENT, PA1, PA2 = range(3)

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

SMALLEST_SCALE = 1e-3
_UNDERFLOW = 1e-30  # above all that float32 loses to it
_PREFETCH_DISTANCE = 4  # rows
_CACHED_COLUMNS = 256  # beside CSR the units' weights interleave, so they share each such block


class StepParams(NamedTuple):
    """The learning rule, the strengths of the penalties, and what else a step updates."""

    rule: int  # one of `step_rules`
    l1: float
    l2: float
    bias_rate: float  # the factor on the intercept's steps: 0 for no intercept
    average: bool
    weighs_loss: bool = False  # whether the summed loss counts each row by its weight
    epsilon: float = 0.0
    max_error: float = math.inf
    method: int = GRADIENT  # or a passive-aggressive step, whose limit is the rate
    power: float = 0.0  # a step's rate is its unit's, over time ** power
    time: float = 1.0  # of the first step
    n_unaveraged: float = 0.0  # the steps before the average begins

    def after(self, n_steps: int) -> "StepParams":
        """Return the parameters with which to go on, after that many steps."""
        return self._replace(time=self.time + n_steps, n_unaveraged=self.n_unaveraged - n_steps)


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
def rate_decay(time: float, power: float) -> float:
    """Return time ** -power, without the cost of a power where none is needed."""
    if power == 0:
        return 1.0
    return 1 / time if power == 1 else time**-power


@inline
def _aggressive_step(method: int, limit: float, loss: float, row_norm: float) -> float:
    """Return the length of a passive-aggressive step, as a multiple of the row."""
    if not (limit and loss):
        return 0.0
    if method == PA1:
        return min(limit, loss / row_norm) if row_norm else 0.0
    return loss / (row_norm + 0.5 / limit)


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
def _is_sure(score: float, threshold: float, unit: Any, squared_error: float) -> bool:
    """Tell whether a draft score is on the right side, given its error for weights of length 1."""
    bound = squared_error * unit["square_norm"] + _UNDERFLOW
    gap = unit["scale"] * score + unit["bias"] - threshold
    return bool(bound * unit["scale"] ** 2 < gap**2 < math.inf)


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
    defers = params.rule >= DELTA and not params.l1
    kink = 1.0 if params.rule == HINGE else 0.0
    first, last = dataset.ranges[task, 0], dataset.ranges[task, 1] - 1
    for position in range(first, last + 1):
        decay = rate_decay(params.time + (position - first), params.power)
        averages = params.average and position - first >= params.n_unaveraged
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
                threshold = kink if dataset.labels[row] == units[u]["label"] else -kink
                if not _is_sure(scores[u], threshold, units[u], state.draft_error**2 * row_norm):
                    if not has_exact:
                        dot_row(X, row, vectors, exact, upcoming)
                    scores[u], has_exact = exact[u], True
        else:
            add_and_score(X, Visit(row, upcoming, pending), steps, vectors, scores)
            pending = -1
        if params.method != GRADIENT:
            row_norm = square_norm(X, row, vectors)

        for u in range(len(units)):
            unit = units[u]
            is_positive = dataset.labels[row] == unit["label"]
            target = 1.0 if is_positive else -1.0
            margin = target * (unit["scale"] * scores[u] + unit["bias"])
            error, loss = error_and_loss(params.rule, margin, params.epsilon)
            if abs(error) > params.max_error:
                error = math.copysign(params.max_error, error)
            weight = dataset.weights[row] * (unit["class_weight"] if is_positive else 1.0)
            unit["loss"] += weight * loss if params.weighs_loss else loss
            unit["mistakes"] += margin <= 0
            rate = unit["rate"] * decay if params.power else unit["rate"]
            if params.method == GRADIENT:
                steps[u] = rate * weight * error * target
            else:
                steps[u] = _aggressive_step(params.method, rate, loss, row_norm) * weight * target
            has_moved |= steps[u] != 0
            if params.bias_rate:
                unit["bias"] += params.bias_rate * steps[u]
            if params.l1 or params.l2:
                unit["total_l1"] += rate * params.l1
                unit["scale"] *= max(0.0, 1 - rate * params.l2)
                if unit["scale"] < SMALLEST_SCALE:
                    scores[u] *= unit["scale"]
                    _apply_lazy_updates(
                        X, u, unit, 0, X.shape[1], (vectors, sums, applied_l1, drafts)
                    )
                steps[u] /= unit["scale"]
            if averages and unit["rate"]:
                sum_steps[u] = -unit["scale_sum"] * steps[u]
                unit["scale_sum"] += unit["scale"]
                unit["bias_sum"] += unit["bias"]
            else:
                sum_steps[u] = 0

        if not has_moved:
            continue
        if averages:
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
