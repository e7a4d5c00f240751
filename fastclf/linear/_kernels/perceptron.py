"""The plain perceptron rule, and the hinge, with a task's units in the lanes of one vector.

On short rows, most of a step in `sgd` goes to adding up each unit's lanes and to its scalars. Here
a stored value meets all the units in one instruction, and so do the margins and the losses.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.cpu import REGISTER_BYTES
from ..._core.jit import Array, implements, inline, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, shuffle
from ..._core.rows import Csr, Matrix, entry, row_span
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_of,
    lanes_where,
    load,
    maximum,
    minimum,
    positions,
    prefetch,
    store,
    total,
    where,
)
from .fetch import prefetch_span, prefetch_values
from .sgd import SMALLEST_SCALE, Dataset, StepParams, rate_decay

MOST_UNITS = 8  # of a task: a column's weights then fill a cache line
# Where tasks would otherwise queue for the threads, and the registers hold twice the sums.
MOST_QUEUED_UNITS = MOST_UNITS * (2 if REGISTER_BYTES == 64 else 1)
_NEAR, _FAR = 8, 16  # how many steps ahead a row's values are fetched, and its other figures
_unsigned: Any = np.uintp  # which spares Numba a test for negative indices


class Turn(NamedTuple):
    """Each task's rows are cut into parts. The chunks take those from the `first` on, by parts."""

    first: int
    n_parts: int


@inline
def _gather(units: Array, zeros: Vector) -> tuple[Vector, ...]:
    """Return the units' labels, class weights, rates, biases, losses, mistakes and scales."""
    labels = class_weights = rates = biases = losses = mistakes = zeros
    scales = zeros + 1
    for u in range(len(units)):
        unit, is_own = units[u], positions(lanes_of(zeros)) == u
        labels = where(is_own, unit["label"], labels)
        class_weights = where(is_own, unit["class_weight"], class_weights)
        rates, biases = where(is_own, unit["rate"], rates), where(is_own, unit["bias"], biases)
        losses = where(is_own, unit["loss"], losses)
        mistakes = where(is_own, unit["mistakes"], mistakes)
        scales = where(is_own, unit["scale"], scales)
    return labels, class_weights, rates, biases, losses, mistakes, scales


@inline
def _rescale(weights: Array, scales: Vector, least: float) -> Vector:
    """Multiply the weights by those of their scales that are under `least`. Return the new ones."""
    factors = where(scales < least, scales, 1)
    for column in range(len(weights)):
        store(weights, (column, 0), factors * load(weights, (column, 0), lanes_of(scales)))
    return where(scales < least, 1, scales)


def _prefetch_weights(X: Matrix, row: int, at: Any, weights: Array, lanes: int) -> None:
    """Start to fetch the weights that a sparse row's value will meet."""


@implements(_prefetch_weights, np.ndarray)
def _dense_weights(X: Array, row: int, at: Any, weights: Array, lanes: int) -> None:
    pass


@implements(_prefetch_weights, Csr)
def _sparse_weights(X: Csr, row: int, at: Any, weights: Array, lanes: int) -> None:
    for unit in range(0, lanes, MOST_UNITS):
        prefetch(weights, (X.indices[at], unit))


@inline
def _steps(
    dataset: Dataset, span: Any, rule: Any, units: Array, weights: Array, zeros: Vector
) -> None:
    """Step as many units as `zeros` has lanes. A constant `is_hinge` drops the other's work.

    The `span` has the task's first position, and where these steps start and stop.
    """
    params, is_hinge, settles = rule
    X, order, lanes = dataset.X, dataset.order, lanes_of(zeros)
    labels, class_weights, rates, biases, losses, mistakes, scales = _gather(units, zeros)
    positive_steps, negative_steps = rates * class_weights, zeros - rates
    first, last = span[0], span[2] - 1
    for position in range(span[1], last + 1):
        far = _unsigned(order[_unsigned(min(position + _FAR, last))])
        prefetch(dataset.labels, far)
        prefetch(dataset.weights, far)
        prefetch_span(X, far)
        prefetch_values(X, _unsigned(order[_unsigned(min(position + _NEAR, last))]))
        row = _unsigned(order[_unsigned(position)])
        start, stop = row_span(X, row)
        following = _unsigned(order[_unsigned(min(position + 1, last))])
        later = row_span(X, following)
        fetched, end = _unsigned(later[0]), _unsigned(later[1])
        s0 = s1 = s2 = zeros  # sums that take turns, so that none waits for its last term
        for at in range(_unsigned(start), _unsigned(stop)):
            column, value = entry(X, row, at)
            s0, s1, s2 = s1, s2, fma(value, load(weights, (column, 0), lanes), s0)
            if fetched < end:
                _prefetch_weights(X, following, fetched, weights, lanes)
                fetched += _unsigned(1)
        for at in range(fetched, end):  # the rest of a longer row
            _prefetch_weights(X, following, at, weights, lanes)
        scores = fma(scales, s0 + s1 + s2, biases) if is_hinge else s0 + s1 + s2 + biases
        is_positive = labels == dataset.labels[row]
        margins = where(is_positive, scores, zeros - scores)
        gaps = margins - 1 if is_hinge else margins
        losses = losses - minimum(0, gaps)
        mistakes = where(margins > 0, mistakes, mistakes + 1)
        steps = where(gaps > 0, 0, where(is_positive, positive_steps, negative_steps))
        if is_hinge:
            decay = rate_decay(params.time + (position - first), params.power)
            steps, scales = (
                steps * decay,
                scales * maximum(0, zeros + 1 - rates * (decay * params.l2)),
            )
            if lanes_where(scales < SMALLEST_SCALE):
                scales = _rescale(weights, scales, SMALLEST_SCALE)
        if lanes_where(steps > 0) | lanes_where(steps < 0):
            steps = steps * dataset.weights[row]
            biases = fma(steps, params.bias_rate, biases)
            steps = steps / scales if is_hinge else steps
            for at in range(_unsigned(start), _unsigned(stop)):
                column, value = entry(X, row, at)
                store(weights, (column, 0), fma(value, steps, load(weights, (column, 0), lanes)))
    if settles and lanes_where(scales < 1):
        scales = _rescale(weights, scales, 1.0)
    for u in range(len(units)):
        unit, is_own = units[u], positions(lanes) == u
        unit["scale"] = total(where(is_own, scales, 0))
        unit["bias"], unit["loss"] = (
            total(where(is_own, biases, 0)),
            total(where(is_own, losses, 0)),
        )
        unit["mistakes"] = total(where(is_own, mistakes, 0))


@inline
def _steps_by_width(
    number: int, turn: Turn, rule: Any, dataset: Dataset, units: Array, weights: Array
) -> None:
    (part, task), width = divmod(turn.first + number, len(units)), units.shape[1]
    first, count = dataset.ranges[task, 0], dataset.ranges[task, 1] - dataset.ranges[task, 0]
    span = first, first + count * part // turn.n_parts, first + count * (part + 1) // turn.n_parts
    own_rule = rule[0], rule[1], rule[2] and part == turn.n_parts - 1
    own = dataset, span, own_rule, units[task], weights[task]
    if width == 1:
        _steps(*own, full(1, 0, weights))
    elif width == 2:
        _steps(*own, full(2, 0, weights))
    elif width == 4:
        _steps(*own, full(4, 0, weights))
    elif width == MOST_UNITS or MOST_QUEUED_UNITS == MOST_UNITS:  # which drops the last branch
        _steps(*own, full(MOST_UNITS, 0, weights))
    else:
        _steps(*own, full(MOST_QUEUED_UNITS, 0, weights))


@chunked
def perceptron_steps(
    chunk: Chunk, turn: Turn, params: StepParams, dataset: Dataset, units: Array, weights: Array
) -> None:
    """Do `sgd_steps` at a constant rate, without a penalty or an average.

    `units` is (tasks, width) and `weights` (tasks, columns, width), for a power of 2 up to 16.
    """
    _steps_by_width(chunk.number, turn, (params, False, False), dataset, units, weights)


@chunked
def hinge_steps(
    chunk: Chunk,
    turn: Turn,
    params: StepParams,
    dataset: Dataset,
    units: Array,
    weights: Array,
    settles: bool,
) -> None:
    """Do that for the hinge, with L2 decay and any rate. If it `settles`, the scales end at 1."""
    _steps_by_width(chunk.number, turn, (params, True, settles), dataset, units, weights)


@kernel
def shuffle_rows(seed: int, epoch: int, rows: Array) -> None:
    """Permute `rows` in place, in a way that follows from the seed and the epoch."""
    shuffle(bits(seed, epoch), rows)
