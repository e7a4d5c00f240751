"""The plain perceptron rule, with a task's units side by side in the lanes of one vector.

On short rows, most of a step in `sgd` goes to adding up each unit's lanes and to its scalars. Here
a stored value meets all the units in one instruction, and so do the margins and the losses.
"""

from typing import Any

import numpy as np

from ..._core.jit import Array, inline, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, shuffle
from ..._core.rows import entry, row_span
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_of,
    lanes_where,
    load,
    minimum,
    positions,
    prefetch,
    store,
    total,
    where,
)
from .fetch import prefetch_span, prefetch_values
from .sgd import Dataset

MOST_UNITS = 8  # of a task: a column's weights then fill a cache line
_NEAR, _FAR = 8, 16  # how many steps ahead a row's values are fetched, and its other figures
_unsigned: Any = np.uintp  # which spares Numba a test for negative indices


@inline
def _gather(units: Array, zeros: Vector) -> tuple[Vector, ...]:
    """Return the units' labels, class weights, rates, biases, losses and mistakes."""
    labels = class_weights = rates = biases = losses = mistakes = zeros
    for u in range(len(units)):
        unit, is_own = units[u], positions(lanes_of(zeros)) == u
        labels = where(is_own, unit["label"], labels)
        class_weights = where(is_own, unit["class_weight"], class_weights)
        rates, biases = where(is_own, unit["rate"], rates), where(is_own, unit["bias"], biases)
        losses = where(is_own, unit["loss"], losses)
        mistakes = where(is_own, unit["mistakes"], mistakes)
    return labels, class_weights, rates, biases, losses, mistakes


@inline
def _steps(
    dataset: Dataset, task: int, bias_input: float, units: Array, weights: Array, zeros: Vector
) -> None:
    """Do `perceptron_steps` for as many units as `zeros` has lanes."""
    X, order, lanes = dataset.X, dataset.order, lanes_of(zeros)
    labels, class_weights, rates, biases, losses, mistakes = _gather(units, zeros)
    positive_steps, negative_steps = rates * class_weights, zeros - rates
    last = dataset.ranges[task, 1] - 1
    for position in range(dataset.ranges[task, 0], last + 1):
        far = _unsigned(order[_unsigned(min(position + _FAR, last))])
        prefetch(dataset.labels, far)
        prefetch(dataset.weights, far)
        prefetch_span(X, far)
        prefetch_values(X, _unsigned(order[_unsigned(min(position + _NEAR, last))]))
        row = _unsigned(order[_unsigned(position)])
        start, stop = row_span(X, row)
        s0 = s1 = s2 = zeros  # sums that take turns, so that none waits for its last term
        for at in range(_unsigned(start), _unsigned(stop)):
            column, value = entry(X, row, at)
            s0, s1, s2 = s1, s2, fma(value, load(weights, (column, 0), lanes), s0)
        scores, is_positive = s0 + s1 + s2 + biases, labels == dataset.labels[row]
        margins = where(is_positive, scores, zeros - scores)
        losses = losses - minimum(0, margins)
        mistakes = where(margins > 0, mistakes, mistakes + 1)
        steps = where(margins > 0, 0, where(is_positive, positive_steps, negative_steps))
        if lanes_where(steps > 0) | lanes_where(steps < 0):
            steps = steps * dataset.weights[row]
            biases = fma(steps, bias_input, biases)
            for at in range(_unsigned(start), _unsigned(stop)):
                column, value = entry(X, row, at)
                store(weights, (column, 0), fma(value, steps, load(weights, (column, 0), lanes)))
    for u in range(len(units)):
        unit, is_own = units[u], positions(lanes) == u
        unit["bias"], unit["loss"] = (
            total(where(is_own, biases, 0)),
            total(where(is_own, losses, 0)),
        )
        unit["mistakes"] = total(where(is_own, mistakes, 0))


@chunked
def perceptron_steps(
    chunk: Chunk, bias_input: float, dataset: Dataset, units: Array, weights: Array
) -> None:
    """Do `sgd_steps` without a penalty or an average. `bias_input` is 1, or 0 for no intercept.

    `units` is (tasks, width) and `weights` (tasks, columns, width), for a width of 1, 2, 4 or 8.
    """
    task, width = chunk.number, units.shape[1]
    own = dataset, task, bias_input, units[task], weights[task]
    if width == 1:
        _steps(*own, full(1, 0, weights))
    elif width == 2:
        _steps(*own, full(2, 0, weights))
    elif width == 4:
        _steps(*own, full(4, 0, weights))
    else:
        _steps(*own, full(MOST_UNITS, 0, weights))


@kernel
def shuffle_rows(seed: int, epoch: int, rows: Array) -> None:
    """Permute `rows` in place, in a way that follows from the seed and the epoch."""
    shuffle(bits(seed, epoch), rows)
