"""Step 1: select a working set of the variables that violate the optimality conditions most."""

import numpy as np

from ...._core.jit import Array, inner, kernel
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.simd import (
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
    State,
    Variables,
    WorkingSet,
    can_fall,
    can_rise,
    is_free,
    of_sign,
)

_SCANNED_AT_ONCE = 2048
# A chunk's candidates: the index of each group's worst violator of either kind, and its value.
_AT_HIGHEST, _AT_LOWEST, _HIGHEST, _LOWEST = range(4)


@kernel
def select_working_set(pool: ThreadPool, state: State, working_set: WorkingSet) -> None:
    """Fill the working set with the worst violators, and with its own newest free variables.

    Without the latter, successive sets would undo each other's work. A problem that fits is
    selected whole. Writes the set's `indices` and `rows`, and its part of the status.
    """
    variables, status, n_variables = state.variables, state.status[0], len(state.rows)
    indices, capacity = working_set.indices, len(working_set.indices)
    n_free = 0
    for at in range(status["n_selected"]):
        n_free += is_free(variables, indices[at])
    n_kept, lanes = min(n_free, capacity // 2), lanes_in(SCAN_REGISTERS, variables.coef)
    is_whole, n_sides = n_variables <= capacity, 2 if len(state.sign_bounds) else 1
    n_groups = max((capacity - n_kept) // (2 * n_sides * lanes), 1) * lanes
    count = n_variables if is_whole else _keep_free(state, indices, n_free - n_kept)
    for side in range(n_sides):
        own = of_sign(variables, state.sign_bounds, side) if n_sides > 1 else variables
        Gmax, Gmin = _find_violators(pool, own, n_variables, n_groups, working_set.candidates)
        if side == 0 or Gmax - Gmin > status["Gmax"] - status["Gmin"]:
            status["Gmax"], status["Gmin"] = Gmax, Gmin
        if not is_whole:
            count = _add_candidates(state, working_set, count, n_groups)

    for at in range(count):
        if is_whole:
            indices[at] = at
        working_set.rows[at], state.is_selected[indices[at]] = state.rows[indices[at]], False
    status["n_selected"], status["n_kept"] = count, n_kept


@inner
def _find_violators(
    pool: ThreadPool, variables: Variables, size: int, n_groups: int, candidates: Array
) -> tuple[float, float]:
    """Deal the variables into groups, and write each group's worst violator of either kind.

    That takes one vector pass and no sort, and it finds most of the true worst. They end up in
    `candidates[0]`, with an index of -∞ where a group has none. Returns Gmax and Gmin.
    """
    best = candidates[0]
    chunk_size = (max(size // len(candidates), _SCANNED_AT_ONCE) // n_groups + 1) * n_groups
    _scan(pool, size, chunk_size, variables, n_groups, candidates)
    lanes, Gmax, Gmin = lanes_in(SCAN_REGISTERS, best), -np.inf, np.inf
    for group in range(0, n_groups, lanes):
        highest, lowest = load(best, (_HIGHEST, group), lanes), load(best, (_LOWEST, group), lanes)
        for own in candidates[1 : -(-size // chunk_size)]:
            rising, falling = (
                load(own, (_HIGHEST, group), lanes),
                load(own, (_LOWEST, group), lanes),
            )
            at = _AT_HIGHEST, group
            store(best, at, where(rising > highest, load(own, at, lanes), load(best, at, lanes)))
            at = _AT_LOWEST, group
            store(best, at, where(falling < lowest, load(own, at, lanes), load(best, at, lanes)))
            highest, lowest = maximum(rising, highest), minimum(falling, lowest)
        Gmax, Gmin = max(Gmax, largest(highest)), min(Gmin, smallest(lowest))
    return Gmax, Gmin


@chunked
def _scan(chunk: Chunk, variables: Variables, n_groups: int, candidates: Array) -> None:
    """Write the candidates among a chunk of the variables, which starts with the first group."""
    own, lanes = candidates[chunk.number], lanes_in(SCAN_REGISTERS, variables.coef)
    zeros = full(lanes, 0, variables.coef)
    for group in range(0, n_groups, lanes):
        highest, lowest = zeros - np.inf, zeros + np.inf
        at_highest = at_lowest = zeros - np.inf
        for start in range(chunk.start + group, chunk.stop, n_groups):
            values = load(variables.neg_gradient, start, lanes)
            rising, falling = can_rise(variables, start, values), can_fall(variables, start, values)
            at_highest = where(rising > highest, start, at_highest)
            at_lowest = where(falling < lowest, start, at_lowest)
            highest, lowest = maximum(rising, highest), minimum(falling, lowest)
        store(own, (_AT_HIGHEST, group), at_highest + positions(lanes))
        store(own, (_AT_LOWEST, group), at_lowest + positions(lanes))
        store(own, (_HIGHEST, group), highest)
        store(own, (_LOWEST, group), lowest)


@inner
def _keep_free(state: State, indices: Array, n_dropped: int) -> int:
    """Keep the set's free variables but the oldest `n_dropped`, mark them, and count them."""
    is_selected, count = state.is_selected, 0
    for at in range(state.status[0]["n_selected"]):
        if is_free(state.variables, indices[at]):
            n_dropped -= 1
            if n_dropped < 0:
                indices[count] = indices[at]
                is_selected[indices[count]] = True
                count += 1
    return count


@inner
def _add_candidates(state: State, working_set: WorkingSet, count: int, n_groups: int) -> int:
    """Add the unmarked candidates to the set's `count` variables, mark them, and count all."""
    indices, is_selected = working_set.indices, state.is_selected
    for at in range(2 * n_groups):
        candidate = working_set.candidates[0, at % 2, at // 2]
        if candidate >= 0 and not is_selected[int(candidate)]:
            indices[count] = int(candidate)
            is_selected[indices[count]] = True
            count += 1
    return count
