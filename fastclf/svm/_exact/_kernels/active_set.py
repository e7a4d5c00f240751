"""An active set of variables with its own compact Gram matrix, and SMO on that.

The set lasts from one problem to the next, so few of its Gram values are copied twice. A step's
time goes into reading memory. So it scans a gradient in the Gram values' precision, and a byte for
each variable's bounds. The coefficients stay in float64, and the caller checks the result.
"""

from typing import NamedTuple

import numpy as np

from ...._core.jit import Array, inline, inner
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.simd import (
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
from ...._core.transposing import SIDE, transpose_block
from .solve import TAU, move_pair, position_of
from .state import SCAN_REGISTERS, Variables

_AT_LOWER, _FREE, _AT_UPPER = -1, 0, 1
_VALUES_PER_CHUNK = 2**16
_MIRRORED_AT_ONCE = 4 * SIDE


class ActiveSet(NamedTuple):
    """Some of a problem's variables. Each array has room for the largest set, and is padded."""

    indices: Array  # among the problem's variables
    columns: Array  # of the stored rows, as uint32
    variables: Variables  # whose gradient has the precision of `gram`
    bound: Array  # int8: the one that each variable is at, if any
    diagonal: Array
    gram: Array
    moves: Array  # (2, capacity), uint32: scratch of `remove`


@inner
def remove(pool: ThreadPool, active: ActiveSet, size: int, is_active: Array) -> int:
    """Drop the variables that aren't marked, by moving the last ones there. Return the new size."""
    indices, holes, sources, at, n_moves = active.indices, active.moves[0], active.moves[1], 0, 0
    while at < size:
        if is_active[indices[at]]:
            at += 1
            continue
        size -= 1
        if is_active[indices[size]]:
            indices[at], active.columns[at] = indices[size], active.columns[size]
            holes[n_moves], sources[n_moves] = at, size
            n_moves += 1
    if n_moves:
        lanes, gram = lanes_in(1, active.gram), active.gram
        for move in range(n_moves):
            for start in range(0, sources[0] + 1, lanes):
                store(gram, (holes[move], start), load(gram, (sources[move], start), lanes))
        moves = holes[:n_moves], sources[:n_moves]
        _move_columns(pool, size, _VALUES_PER_CHUNK // n_moves + 1, moves, gram)
    return size


@chunked
def _move_columns(chunk: Chunk, moves: tuple[Array, Array], gram: Array) -> None:
    holes, sources = moves
    for row in gram[chunk.start : chunk.stop]:
        for move in range(len(holes)):
            row[holes[move]] = row[sources[move]]


@inner
def extend(
    pool: ThreadPool, active: ActiveSet, size: int, new_size: int, stored: tuple[Array, Array]
) -> None:
    """Copy the Gram values of the variables from `size` on. `stored` is (values, slot_of)."""
    columns, gram, n_new = active.columns[:new_size], active.gram, new_size - size
    if n_new:
        _gather(pool, n_new, _VALUES_PER_CHUNK // new_size + 1, stored, columns, size, gram)
        chunk_size = (_VALUES_PER_CHUNK // (n_new * _MIRRORED_AT_ONCE) + 1) * _MIRRORED_AT_ONCE
        _mirror(pool, size, chunk_size, size, new_size, gram)


@chunked
def _gather(
    chunk: Chunk, stored: tuple[Array, Array], columns: Array, first: int, gram: Array
) -> None:
    values, slot_of = stored
    for at in range(first + chunk.start, first + chunk.stop):
        row, out = values[slot_of[columns[at]]], gram[at]
        for other in range(len(columns)):
            out[other] = row[columns[other]]


@chunked
def _mirror(chunk: Chunk, size: int, new_size: int, gram: Array) -> None:
    """Copy the new rows to a chunk of the old rows' new columns, and up to a block beyond."""
    for top in range(chunk.start, chunk.stop, _MIRRORED_AT_ONCE):
        for new in range(size, new_size, SIDE):
            for old in range(top, min(top + _MIRRORED_AT_ONCE, chunk.stop), SIDE):
                transpose_block(gram, new, old, gram, (old, new))


@inner
def solve(
    active: ActiveSet, size: int, whole: Variables, level: float, tol: float, most: int
) -> int:
    """Run up to `most` steps of `smo_steps` on a copy of the set's variables, and count them.

    The gradient is taken from `level`, near which it ends, since float32 has most digits there.
    """
    (coef, neg_gradient, lower, upper), gram, bound = active.variables, active.gram, active.bound
    diagonal, lanes = active.diagonal, lanes_in(SCAN_REGISTERS, gram)
    for at in range(size):
        index = active.indices[at]
        coef[at], lower[at], upper[at] = whole.coef[index], whole.lower[index], whole.upper[index]
        neg_gradient[at], diagonal[at] = whole.neg_gradient[index] - level, gram[at, at]
        bound[at] = _bound_of(active.variables, at)
    for at in range(size, size + lanes):
        neg_gradient[at], bound[at] = -np.inf, _AT_LOWER

    zeros = full(lanes, 0, gram)
    i, j, step = 0, 0, 0.0
    for n_steps in range(most + 1):
        highest, lowest, starts = zeros - np.inf, zeros + np.inf, zeros
        for start in range(0, size, lanes):
            change = load(gram, (j, start), lanes) - load(gram, (i, start), lanes)
            values = fma(change, step, load(neg_gradient, start, lanes))
            store(neg_gradient, start, values)
            bounds = full(lanes, load(bound, start, lanes), gram)
            rising = where(bounds < _AT_UPPER, values, -np.inf)
            starts = where(rising > highest, start, starts)
            highest = maximum(rising, highest)
            lowest = minimum(where(bounds > _AT_LOWER, values, np.inf), lowest)
        Gmax = largest(highest)
        if n_steps == most or not Gmax - smallest(lowest) >= tol:
            return n_steps
        i = position_of(Gmax, highest, starts, positions(lanes))

        best, starts = zeros, zeros
        for start in range(0, size, lanes):
            slopes = maximum(Gmax - load(neg_gradient, start, lanes), 0)
            diagonals = load(diagonal, start, lanes) + diagonal[i]
            curvatures = maximum(fma(load(gram, (i, start), lanes), -2, diagonals), TAU)
            can_fall = full(lanes, load(bound, start, lanes), gram) > _AT_LOWER
            gains = where(can_fall, slopes * slopes / curvatures, 0)
            starts = where(gains > best, start, starts)
            best = maximum(gains, best)
        if not largest(best) > 0:
            return n_steps
        j = position_of(largest(best), best, starts, positions(lanes))

        step = move_pair(active.variables, gram, diagonal, i, j)
        bound[i], bound[j] = _bound_of(active.variables, i), _bound_of(active.variables, j)
    return most


@inline
def _bound_of(variables: Variables, at: int) -> int:
    return int(variables.coef[at] == variables.upper[at]) - int(
        variables.coef[at] == variables.lower[at]
    )
