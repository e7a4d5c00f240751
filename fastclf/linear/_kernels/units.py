"""One row against all units' weights, as a step of stochastic gradient descent needs it.

Shuffled dense rows come from memory, and their weights often from the second-level cache. So the
next row is fetched evenly over the whole step, and the weights are read once for two rows.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.jit import Array, implements, inline
from ..._core.rows import Csr, Matrix, add_row, dot_row
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    load_part,
    prefetch,
    store_part,
    total,
)

_MOST_UNITS = 5  # that share a load of the row


class Visit(NamedTuple):
    """The row to score, one to fetch meanwhile, and one whose step is still to be added, or -1."""

    row: int
    ahead: int
    pending: int


def add_and_score(X: Matrix, visit: Visit, steps: Array, weights: Array, scores: Array) -> None:
    """Do `add_row` for any pending row, and then `dot_row`."""


@inline
def _add_products(
    x: Vector, pending: Any, step: float, weights: Array, at: Any, count: int, sums: Vector
) -> Vector:
    """Add `x` times some of one unit's weights to `sums`, after any step along `pending`."""
    moves, values = pending
    own = load_part(weights, at, lanes_of(x), count)
    if moves:
        own = fma(full(lanes_of(x), step, weights), values, own)
        store_part(weights, at, own, count)
    return fma(x, own, sums)


@inline
def _add_columns(
    X: Array, visit: Visit, block: Any, weights: Array, column: int, count: int, sums: Any
) -> Any:
    """Do `_add_products` for each unit of a block: (first unit, units, their steps)."""
    (unit, n_units, steps), (s0, s1, s2, s3, s4), lanes = block, sums, lanes_in(2, weights)
    x = load_part(X, (visit.row, column), lanes, count)
    moves = visit.pending >= 0
    pending = moves, load_part(X, (visit.pending, column), lanes, count) if moves else x
    s0 = _add_products(x, pending, steps[0], weights, (unit, column), count, s0)
    if n_units > 1:
        s1 = _add_products(x, pending, steps[1], weights, (unit + 1, column), count, s1)
    if n_units > 2:
        s2 = _add_products(x, pending, steps[2], weights, (unit + 2, column), count, s2)
        s3 = _add_products(x, pending, steps[3], weights, (unit + 3, column), count, s3)
        s4 = _add_products(x, pending, steps[4], weights, (unit + 4, column), count, s4)
    return s0, s1, s2, s3, s4


@inline
def _score_block(
    X: Array, visit: Visit, unit: int, n_units: int, fetch: Any, arrays: tuple[Array, ...]
) -> int:
    """Serve 1, 2 or 5 units. Fetch from a column on, at a stride, and return where that got to."""
    (fetched, stride), (steps, weights, scores) = fetch, arrays
    n_columns, lanes, last = X.shape[1], lanes_in(2, weights), unit + n_units - 1
    own = steps[unit], steps[min(unit + 1, last)], steps[min(unit + 2, last)]
    block = unit, n_units, (*own, steps[min(unit + 3, last)], steps[last])
    zero, whole = full(lanes, 0, weights), n_columns - n_columns % lanes
    sums = zero, zero, zero, zero, zero
    sums = _add_columns(X, visit, block, weights, whole, n_columns - whole, sums)
    for column in range(0, whole, lanes):
        for _ in range(2):
            prefetch(X, (visit.ahead, min(fetched, whole)))
            fetched += stride
        sums = _add_columns(X, visit, block, weights, column, lanes, sums)
    for i in range(n_units):
        scores[unit + i] = total(sums[i])
    return fetched


@inline
def _score_blocks(X: Array, visit: Visit, arrays: Any) -> None:
    n_units, n_columns = arrays[1].shape
    lanes, rest = lanes_in(2, arrays[1]), n_units % _MOST_UNITS
    n_blocks = n_units // _MOST_UNITS + (rest + 1) // 2
    fetched, stride = 0, max(lanes // 2 >> min(n_blocks // 2, 2), 1)
    for unit in range(0, n_units - rest, _MOST_UNITS):
        fetched = _score_block(X, visit, unit, _MOST_UNITS, (fetched, stride), arrays)
    for unit in range(n_units - rest, n_units - 1, 2):
        fetched = _score_block(X, visit, unit, 2, (fetched, stride), arrays)
    if rest % 2:
        _score_block(X, visit, n_units - 1, 1, (fetched, stride), arrays)
    for back in range(3):
        prefetch(X, (visit.ahead, max(n_columns - 1 - back * lanes // 2, 0)))


@implements(add_and_score, np.ndarray)
def _dense(X: Array, visit: Visit, steps: Array, weights: Array, scores: Array) -> None:
    # In each branch, the compiler drops the other's work.
    if visit.pending >= 0:
        _score_blocks(X, visit, (steps, weights, scores))
    else:
        _score_blocks(X, Visit(visit.row, visit.ahead, -1), (steps, weights, scores))


@implements(add_and_score, Csr)
def _sparse(X: Csr, visit: Visit, steps: Array, weights: Array, scores: Array) -> None:
    if visit.pending >= 0:
        add_row(X, visit.pending, steps, weights)
    dot_row(X, visit.row, weights, scores, visit.ahead)
