"""Whole pairs of small classes, each solved by SMO on its own Gram matrix. See `small_pairs`."""

from typing import NamedTuple

from ...._core.jit import Array, inline, inner
from ...._core.parallel import Chunk, chunked
from ...._core.simd import (
    full,
    lanes_in,
    load,
    load_part,
    maximum,
    minimum,
    store,
    where,
)
from ...._core.transposing import SIDE, transpose_block
from ..._gram._kernels.bands import GramBand
from .pairs import BatchOutput, Classes, keep_solution, pair_of, side_of
from .probability import N_FOLDS, draw_folds, fit_sigmoid
from .small_nu import solve_nu
from .solve import set_coef, smo_steps
from .state import SCAN_REGISTERS, Variables
from .survey import duality_gap, snap_if_none_is_free, survey_all

PATIENCE = 20_000  # steps, after which a problem is probably ill-conditioned

_WORK_PER_CALL = 2e9  # of each worker, between two chances for Ctrl-C
_STEP_WORK, _VARIABLE_WORK = 500, 8  # of a step: its own, and for each variable

# The rows of a worker's vectors, after those of its `Variables`.
_Y, _COSTS, _WEIGHTS, _DIAGONAL, _SOLUTION, _DECISIONS, _SIGN_BOUNDS = range(4, 11)
N_VECTORS = _SIGN_BOUNDS + 4


class SmallClasses(NamedTuple):
    """The classes of a batch, largest first."""

    members: Classes
    weights: Array  # for each row
    is_pending: Array  # (classes, classes): the pairs that haven't been tried, above the diagonal


class PairBlock(NamedTuple):
    """The Gram values for the pairs between two groups of classes."""

    larger: GramBand  # each row of the first group with its own class
    smaller: GramBand  # the same for the second group
    across: GramBand  # each row of the first group with the second


class BatchOptions(NamedTuple):
    """How to solve each pair. Where an argument is None, Numba skips the code that needs it."""

    nu: float | None  # None for the problem of `SVC`
    tol: float
    max_steps: int  # -1 for no limit
    fold_seed: int | None  # None for no sigmoids
    start: Array  # laid out as `dual_coef`, or empty


class BatchScratch(NamedTuple):
    """Each worker's room for one pair."""

    gram: Array  # (workers, rows + `SIDE`, padded rows)
    vectors: Array  # (workers, `N_VECTORS`, padded rows)
    folds: Array  # (workers, rows)
    work: Array  # (workers,): what each has done in this call


@chunked
def solve_pairs(
    chunk: Chunk,
    pairs: Array,
    classes: SmallClasses,
    block: PairBlock,
    options: BatchOptions,
    scratch: BatchScratch,
    output: BatchOutput,
) -> None:
    """Try a chunk of the `pairs` (pairs, 2) of `classes`, until this worker has done enough.

    A pair that is tried is no longer pending, and one that is solved no longer open.
    """
    gram, vectors = scratch.gram[chunk.worker], scratch.vectors[chunk.worker]
    starts, held, work = classes.members.starts, -1, scratch.work[chunk.worker]
    for at in range(chunk.start, chunk.stop):
        if work > _WORK_PER_CALL:
            break
        a, b = pairs[at, 0], pairs[at, 1]
        n_a, n_b = starts[a + 1] - starts[a], starts[b + 1] - starts[b]
        if a != held:
            _copy_block(block.larger, starts[a], n_a, starts[a], n_a, gram, 0, 0)
            held = a
        _copy_block(block.across, starts[a], n_a, starts[b], n_b, gram, 0, n_a)
        _mirror(gram, n_a, n_a + n_b)
        _copy_block(block.smaller, starts[b], n_b, starts[b], n_b, gram, n_a, n_a)
        folds = scratch.folds[chunk.worker, : n_a + n_b]
        n_steps = _solve_pair(
            a, b, classes, gram, vectors, folds, options, options.fold_seed, output
        )
        work += (n_steps + n_b) * (_STEP_WORK + _VARIABLE_WORK * (n_a + n_b))
        classes.is_pending[a, b] = False
    scratch.work[chunk.worker] = work


@inline
def _copy_block(
    band: GramBand, row: int, height: int, column: int, width: int, out: Array, top: int, left: int
) -> None:
    """Copy the block of the band at (`row`, `column`) to `out` at (`top`, `left`).

    It overwrites up to a register's width beyond the block's right edge.
    """
    lanes = lanes_in(1, out)
    for i in range(height):
        own = row + i - band.first_row
        start = column - band.origins[own]
        for j in range(0, width, lanes):
            store(out, (top + i, left + j), load(band.values, (own, start + j), lanes))


@inline
def _mirror(gram: Array, split: int, size: int) -> None:
    """Write the transpose of `gram[:split, split:size]` to `gram[split:size, :split]`.

    It overwrites up to a block's side beyond the right edge and the bottom.
    """
    for column in range(split, size, SIDE):
        for row in range(0, split, SIDE):
            transpose_block(gram, row, column, gram, (column, row))


@inline
def _solve_pair(
    a: int,
    b: int,
    small: SmallClasses,
    gram: Array,
    vectors: Array,
    folds: Array,
    options: BatchOptions,
    fold_seed: int | None,
    output: BatchOutput,
) -> int:
    """Solve the pair whose matrix is in `gram`, and its folds. Return all the steps taken.

    It writes the `output` only if all of them converge, or reach the user's limit.
    """
    classes, n = small.members, len(folds)
    pair, n_a = pair_of(classes, a, b, output), classes.starts[a + 1] - classes.starts[a]
    y, decisions = vectors[_Y, :n], vectors[_DECISIONS, :n]
    for own, other, first in (a, b, 0), (b, a, n_a):
        row, size, k, column = side_of(classes, own, other)
        sign = 1.0 if classes.codes[own] < classes.codes[other] else -1.0
        for at in range(size):
            i = first + at
            y[i], vectors[_COSTS, i] = sign, classes.costs[row + at]
            vectors[_WEIGHTS, i], vectors[_DIAGONAL, i] = small.weights[row + at], gram[i, i]
            vectors[_SOLUTION, i] = options.start[k, column + at] if len(options.start) else 0.0

    variables = Variables(vectors[0], vectors[1], vectors[2], vectors[3])
    _reset(variables, vectors, folds, N_FOLDS)
    if len(options.start):
        _move_to(variables, vectors[_SOLUTION, :n], gram)
    n_steps, is_done, violation, intercept = _run_smo(
        variables, n, gram, vectors, options, options.nu
    )
    figures, all_steps = (intercept, violation, duality_gap(variables, n, intercept)), n_steps
    for i in range(n):
        shortfall = variables.neg_gradient[i] - intercept
        vectors[_SOLUTION, i], decisions[i] = variables.coef[i], y[i] - shortfall

    if fold_seed is not None:
        for fold in range(draw_folds(fold_seed, pair, n_a, folds)):
            if not is_done:
                break
            _reset(variables, vectors, folds, fold)
            fold_steps, is_done, _, fold_intercept = _run_smo(
                variables, n, gram, vectors, options, options.nu
            )
            all_steps += fold_steps + n
            for i in range(n):
                if folds[i] == fold:
                    decisions[i] = y[i] - variables.neg_gradient[i] + fold_intercept
    if not is_done:
        return all_steps

    keep_solution(classes, a, b, vectors[_SOLUTION], n_steps, figures, output)
    if fold_seed is not None:
        kept = output.pairs[pair]
        kept["slope"], kept["offset"] = fit_sigmoid(decisions, y, vectors[_WEIGHTS, :n])
    return all_steps


@inline
def _reset(variables: Variables, vectors: Array, folds: Array, held_out: int) -> None:
    """Start at zero. A row that is held out may not move, and its gradient gives its decision."""
    lanes = lanes_in(SCAN_REGISTERS, vectors)
    for i in range(0, len(folds), lanes):
        y = load_part(vectors, (_Y, i), lanes, len(folds) - i)
        bounds = y * load(vectors, (_COSTS, i), lanes)
        own_folds = full(lanes, load_part(folds, i, lanes, len(folds) - i), vectors)
        bounds = where(own_folds == held_out, 0, bounds)
        store(variables.coef, i, full(lanes, 0, vectors))
        store(variables.neg_gradient, i, y)
        store(variables.lower, i, minimum(bounds, 0))
        store(variables.upper, i, maximum(bounds, 0))


@inner
def _move_to(variables: Variables, start: Array, gram: Array) -> None:
    """Go from zero to `start`, or as far as the bounds allow. One factor keeps the sum at zero."""
    _, _, lower, upper = variables
    excess = 1.0
    for i in range(len(start)):
        if start[i] != 0:
            excess = max(excess, abs(start[i]) / (upper[i] - lower[i]))
    for i in range(len(start)):
        if start[i] != 0:
            set_coef(
                variables, len(start), gram, i, min(max(start[i] / excess, lower[i]), upper[i])
            )


@inline
def _run_smo(
    variables: Variables,
    n: int,
    gram: Array,
    vectors: Array,
    options: BatchOptions,
    nu: float | None,
) -> tuple[int, bool, float, float]:
    """Return the steps, whether they end the problem, its violation and its intercept."""
    most = options.max_steps if 0 <= options.max_steps < PATIENCE else PATIENCE
    if nu is not None:
        problem = vectors[_Y, :n], gram, vectors[_DIAGONAL], nu
        return solve_nu(variables, problem, vectors[_SIGN_BOUNDS:], options.tol, most)
    n_steps = smo_steps(variables, n, gram, vectors[_DIAGONAL], options.tol, most)
    snap_if_none_is_free(variables, n)
    _, intercept, Gmax, Gmin = survey_all(variables, n)
    is_done = Gmax - Gmin < options.tol or n_steps == options.max_steps
    return n_steps, is_done, Gmax - Gmin, intercept
