"""Pairs of classes along rising costs, on stored Gram rows. See `path` for the method.

The rows of each class are consecutive columns of the stored ones. A pair's variables are those of
its first class and then of its second. A row that doesn't train has no cost, and so can't move.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._core.jit import Array, inline, inner, kernel
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.simd import fma, full, lanes_in, load_part, store_part
from . import active_set
from .active_set import ActiveSet
from .pairs import coef_row, pair_number
from .small_pairs import PATIENCE
from .state import SCAN_REGISTERS, Variables
from .survey import snap_if_none_is_free, survey_all

DONE, PAUSED, NEEDS_ROWS = range(3)
# The violation of a pair that has no solution. Only a blurred one may have one in float64.
BLURRED, TOO_HARD = np.nan, np.inf

CURSOR = np.dtype(
    [
        ("pair", np.int64),  # its place in the batch
        ("cost", np.int64),  # its place in the path, or -1 before the pair has begun
        ("n_active", np.int64),
        ("n_steps", np.int64),  # at this cost
        ("n_missing", np.int64),  # of the rows that it needs
        ("is_stuck", np.int64),  # for lack of memory
        ("work", np.int64),  # in this call
    ]
)

# A bounded variable is active within this share of the violation from the intercept, up to
# `_WIDEST_BAND`. One that is active already stays a little longer.
_BAND, _WIDEST_BAND, _STAYING = 0.05, 0.35, 0.01
_LEAST_NEWCOMERS = 64  # of each class. A larger set may gain half its size.
_CUT = 0.05  # of the violation, in one round
_NEAR_THE_END, _LAST_SHARE = 4, 0.9  # of `tol`: where a round goes on to that share of it

_STEP_WORK, _VARIABLE_WORK = 1000, 8  # of a step: its own, and for each variable
_UPDATE_WORK, _UPDATED_AT_ONCE = 4, 4  # of a value, and rows
_VALUES_PER_CHUNK, _LEAST_CHUNK = 2**17, 2048
_LEAST_STEPS = 10  # for which a round counts
_BISECTIONS = 8


class Path(NamedTuple):
    """One fold's problems under one kernel, and their solutions."""

    costs: Array  # rising
    n_wanted: Array  # one number: of the costs, which falls once a pair has failed at one
    starts: Array  # (classes + 1,) among the columns
    weights: Array  # for each column: its share of the cost
    rounding: Array  # for each column: what a unit coefficient adds to the squared error
    most_rounding: float
    tol: float
    patience: int  # the steps for each row of a pair, beyond `PATIENCE`
    dual_coef: Array  # (costs, classes - 1, columns)
    pairs: Array  # (costs, pairs) records of `PAIR`


class PathScratch(NamedTuple):
    """One thread's pair, which it may leave and come back to."""

    cursor: Array  # one record of `CURSOR`
    variables: Variables
    columns: Array  # for each variable
    excess: Array  # for each variable: by how much it violates the conditions
    is_active: Array
    listed: Array  # variables or rows
    deltas: Array
    active: ActiveSet


@kernel
def walk_paths(
    pool: ThreadPool,
    stored: tuple[Array, Array],
    path: Path,
    batch: Array,
    scratch: PathScratch,
    most_work: int,
) -> int:
    """Go on with the `batch` (pairs, 2) from the cursor, and return why it stopped.

    `stored` is (values, slot_of). The rows that it may need are the first of `scratch.listed`.
    """
    cursor = scratch.cursor[0]
    cursor["work"] = 0
    while cursor["pair"] < len(batch):
        a, b = batch[cursor["pair"], 0], batch[cursor["pair"], 1]
        n_a = path.starts[a + 1] - path.starts[a]
        n = n_a + path.starts[b + 1] - path.starts[b]
        if cursor["cost"] < 0:
            _begin_pair(path, a, b, scratch)
        while cursor["cost"] < path.n_wanted[0]:
            if cursor["work"] > most_work:
                return PAUSED
            kept = path.pairs[cursor["cost"], pair_number(a, b, len(path.starts) - 1)]
            _, intercept, Gmax, Gmin = survey_all(scratch.variables, n)
            kept["intercept"], kept["violation"] = intercept, Gmax - Gmin
            if Gmax - Gmin < path.tol:
                if not snap_if_none_is_free(scratch.variables, n):
                    _keep_solution(path, a, b, scratch, kept)
            elif cursor["is_stuck"] or cursor["n_steps"] > PATIENCE + path.patience * n:
                _give_up(path, scratch, kept, TOO_HARD)
            elif not _improve(pool, stored, scratch, (n_a, n), kept, path.tol, most_work):
                return NEEDS_ROWS
        cursor["pair"], cursor["cost"] = cursor["pair"] + 1, -1
    return DONE


@inline
def _give_up(path: Path, scratch: PathScratch, kept: Any, violation: float) -> None:
    """Leave this pair. The others still try this cost, so the outcome is the same in any order."""
    cursor, kept["violation"] = scratch.cursor[0], violation
    path.n_wanted[0], cursor["cost"] = min(path.n_wanted[0], cursor["cost"] + 1), len(path.costs)


@inner
def _begin_pair(path: Path, a: int, b: int, scratch: PathScratch) -> None:
    """Start from zero, at the first cost."""
    (coef, neg_gradient, lower, upper), cursor, i = scratch.variables, scratch.cursor[0], 0
    for own, sign in (a, 1.0), (b, -1.0):
        for column in range(path.starts[own], path.starts[own + 1]):
            bound = sign * path.costs[0] * path.weights[column]
            coef[i], neg_gradient[i], lower[i], upper[i] = 0, sign, min(bound, 0), max(bound, 0)
            scratch.columns[i], scratch.is_active[i] = column, False
            i += 1
    for spare in range(i, i + lanes_in(SCAN_REGISTERS, coef)):
        coef[spare] = lower[spare] = upper[spare] = 0
    cursor["cost"] = cursor["n_active"] = cursor["n_steps"] = cursor["is_stuck"] = 0


@inner
def _keep_solution(path: Path, a: int, b: int, scratch: PathScratch, kept: Any) -> None:
    """Write it, and its record `kept`, unless rounding may have blurred it. Go to the next cost."""
    (coef, neg_gradient, lower, upper), cursor = scratch.variables, scratch.cursor[0]
    at, i, gap, squares, alpha_sum, norm = cursor["cost"], 0, 0.0, 0.0, 0.0, 0.0
    for own, other, sign in (a, b, 1.0), (b, a, -1.0):
        out = path.dual_coef[at, coef_row(own, other)]
        for column in range(path.starts[own], path.starts[own + 1]):
            out[column], shortfall = coef[i], neg_gradient[i] - kept["intercept"]
            gap += max((lower[i] + upper[i]) * shortfall, 0.0) - coef[i] * shortfall
            squares += coef[i] * coef[i] * path.rounding[column]
            alpha_sum, norm = alpha_sum + sign * coef[i], norm + coef[i] * (sign - neg_gradient[i])
            i += 1
    cursor["work"] += 10 * _VARIABLE_WORK * i
    if not squares < path.most_rounding:
        _give_up(path, scratch, kept, BLURRED)
        return
    kept["duality_gap"], kept["n_steps"] = max(gap, 0.0), cursor["n_steps"]
    cursor["cost"], cursor["n_steps"] = at + 1, 0
    if at + 1 < len(path.costs):
        best = alpha_sum / norm if norm > 0 else np.inf
        _raise_cost(path, scratch, (path.starts[a + 1] - path.starts[a], i), best)


@inner
def _raise_cost(path: Path, scratch: PathScratch, sizes: tuple[int, int], best: float) -> None:
    """Widen the bounds, and scale the solution: by `best`, its optimal factor, if they allow.

    One with no variable at its cost is still optimal.
    """
    (coef, neg_gradient, lower, upper), at = scratch.variables, scratch.cursor[0]["cost"]
    (n_a, n), ratio, is_bounded = sizes, path.costs[at] / path.costs[at - 1], False
    for i in range(n):
        is_bounded |= coef[i] != 0 and coef[i] == lower[i] + upper[i]
    factor = min(max(best, 1.0), ratio) if is_bounded else 1.0
    for i in range(n):
        sign, was_bounded = 1.0 if i < n_a else -1.0, coef[i] == lower[i] + upper[i]
        bound = sign * path.costs[at] * path.weights[scratch.columns[i]]
        lower[i], upper[i] = min(bound, 0), max(bound, 0)
        coef[i] = min(max(factor * coef[i], lower[i]), upper[i])
        if was_bounded and factor == ratio:  # whatever the rounding
            coef[i] = bound
        neg_gradient[i] = sign - factor * (sign - neg_gradient[i])


@inner
def _improve(
    pool: ThreadPool,
    stored: tuple[Array, Array],
    scratch: PathScratch,
    sizes: tuple[int, int],
    kept: Any,
    tol: float,
    most_work: int,
) -> bool:
    """Renew the active set, solve it, and update the gradient. Return False if rows are missing."""
    cursor, (n_a, n), violation = scratch.cursor[0], sizes, kept["violation"]
    least, most = (
        -min(_BAND * violation, _WIDEST_BAND),
        max(_LEAST_NEWCOMERS, cursor["n_active"] // 2),
    )
    _measure_excess(scratch, n, kept["intercept"])
    n_new = _list_newcomers(scratch, (0, n_a), least, most, 0)
    n_new = _list_newcomers(scratch, (n_a, n), least, most, n_new)
    if _list_missing(scratch, n_new, stored[1]):
        return False
    size = _renew(pool, stored, scratch, n_new, least - _STAYING)

    step_work = _STEP_WORK + _VARIABLE_WORK * size
    tol = _CUT * violation if _CUT * violation > _NEAR_THE_END * tol else _LAST_SHARE * tol
    n_steps = active_set.solve(
        scratch.active, size, scratch.variables, kept["intercept"], tol, most_work // step_work + 1
    )
    n_changed = _list_changes(scratch, size, stored[1])
    changes = stored[0], scratch.listed[:n_changed], scratch.deltas
    chunk_size = max(_LEAST_CHUNK, _VALUES_PER_CHUNK // (n_changed + 1), n // (2 * pool.size))
    for start, stop in (0, n_a), (n_a, n):
        gradient = scratch.variables.neg_gradient[start:stop]
        _update(pool, stop - start, chunk_size, changes, scratch.columns[start], gradient)
    cursor["n_steps"] += max(n_steps, _LEAST_STEPS)
    cursor["work"] += n_steps * step_work + (n_changed + n_new + _LEAST_STEPS) * n * _UPDATE_WORK
    return True


@inner
def _renew(
    pool: ThreadPool, stored: tuple[Array, Array], scratch: PathScratch, n_new: int, least: float
) -> int:
    """Keep the active variables whose excess is over `least`, add the listed, and count all."""
    active, cursor = scratch.active, scratch.cursor[0]
    for i in active.indices[: cursor["n_active"]]:
        scratch.is_active[i] = scratch.excess[i] > least
    size = n_kept = active_set.remove(pool, active, cursor["n_active"], scratch.is_active)
    cursor["is_stuck"] = n_new > 0 and n_kept == len(active.indices)
    for i in scratch.listed[: min(n_new, len(active.indices) - n_kept)]:
        active.indices[size], active.columns[size], scratch.is_active[i] = (
            i,
            scratch.columns[i],
            True,
        )
        size += 1
    active_set.extend(pool, active, n_kept, size, stored)
    cursor["n_active"] = size
    return size


@inline
def _measure_excess(scratch: PathScratch, n: int, intercept: float) -> None:
    """Write how far each variable is from letting the intercept be. -∞ is for one without cost."""
    (coef, neg_gradient, lower, upper), out = scratch.variables, scratch.excess
    for i in range(n):
        above = neg_gradient[i] - intercept
        out[i] = max(
            above if coef[i] < upper[i] else -np.inf, -above if coef[i] > lower[i] else -np.inf
        )


@inner
def _list_newcomers(
    scratch: PathScratch, span: tuple[int, int], least: float, most: int, count: int
) -> int:
    """Add the `most` inactive variables of a span with the largest excess over `least`."""
    excess, listed, stop, high = scratch.excess, scratch.listed, count, least
    for i in range(span[0], span[1]):  # with no branch, which would be a guess
        listed[stop], high = i, max(high, excess[i])
        stop += (excess[i] > least) & ~scratch.is_active[i]
    if stop - count <= most:
        return stop
    n_above_high = 0
    for _ in range(_BISECTIONS):
        middle, n_above = (least + high) / 2, 0
        for i in listed[count:stop]:
            n_above += excess[i] > middle
        if n_above > most:
            least = middle
        else:
            high, n_above_high = middle, n_above
    n_ties = most - n_above_high
    for i in listed[count:stop]:
        if excess[i] > high or (n_ties and excess[i] > least):
            listed[count], n_ties = i, n_ties - (excess[i] <= high)
            count += 1
    return count


@inline
def _list_missing(scratch: PathScratch, n_new: int, slot_of: Array) -> int:
    """Count the newcomers whose rows aren't stored. Any such rows replace the list."""
    count = 0
    for i in scratch.listed[:n_new]:
        if slot_of[scratch.columns[i]] < 0:
            scratch.listed[count] = scratch.columns[i]
            count += 1
    scratch.cursor[0]["n_missing"] = count
    return count


@inline
def _list_changes(scratch: PathScratch, size: int, slot_of: Array) -> int:
    """Take over the active set's coefficients, list the slots of those that moved, and count."""
    active, coef, count = scratch.active, scratch.variables.coef, 0
    for at in range(size):
        index, value = active.indices[at], active.variables.coef[at]
        scratch.listed[count], scratch.deltas[count] = (
            slot_of[active.columns[at]],
            value - coef[index],
        )
        count += value != coef[index]
        coef[index] = value
    return count


@chunked
def _update(
    chunk: Chunk, changes: tuple[Array, Array, Array], first_column: int, neg_gradient: Array
) -> None:
    """Subtract the stored rows times their deltas. Reading several at once is faster."""
    (values, slots, deltas), lanes = changes, lanes_in(SCAN_REGISTERS, neg_gradient)
    for first in range(0, len(slots), _UPDATED_AT_ONCE):
        last = len(slots) - 1
        for start in range(chunk.start, chunk.stop, lanes):
            count = chunk.stop - start
            sums = load_part(neg_gradient, start, lanes, count)
            for k in range(_UPDATED_AT_ONCE):
                at = min(first + k, last)
                row = load_part(values, (slots[at], first_column + start), lanes, count)
                sums = fma(full(lanes, row, sums), -deltas[at] * (first + k <= last), sums)
            store_part(neg_gradient, start, sums, count)
