"""The decomposition method's loop: select a working set, solve it, update the gradient."""

from typing import NamedTuple

from ...._core.jit import Array, kernel
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.tile import TILE_ROWS
from ...._core.transposing import SIDE, transpose_block
from ..._gram._kernels.blocks import (
    KernelParams,
    LeftRows,
    RightRows,
    gram_block,
    pack_left,
    pack_right,
)
from .select import select_working_set
from .solve import solve_working_set
from .state import LoopSettings, State, Updates, WorkingSet
from .update import CachedMatrix, UpdateScratch, update_gradient

CONVERGED, PAUSED, STUCK = range(3)

_MOST_TILES, _MIRRORED_AT_ONCE = 8, 2 * SIDE  # of rows, in a chunk
_WORTH_MIRRORING = 150  # columns. With fewer, a Gram value is computed as soon as it is copied.


class Workspace(NamedTuple):
    """All the scratch of the loop, for working sets of one capacity."""

    working_set: WorkingSet
    right: RightRows  # its rows, packed
    buffers: Array  # for `pack_right`
    gram: Array  # (capacity, capacity): its Gram matrix
    update: UpdateScratch


@kernel
def smo_loop(
    pool: ThreadPool,
    matrix: CachedMatrix,
    state: State,
    workspace: Workspace,
    settings: LoopSettings,
) -> int:
    """Solve one working set after another. Return why it stopped, with the status up to date."""
    status, working_set, n_updated = state.status[0], workspace.working_set, 0
    neg_gradient, (rows, deltas, is_free) = state.variables.neg_gradient, working_set.updates
    if not status["n_selected"]:
        select_working_set(pool, state, working_set)
    while True:
        if status["Gmax"] - status["Gmin"] < settings.tol:
            return CONVERGED
        if status["n_steps"] >= settings.max_steps:
            return STUCK
        if n_updated >= settings.max_updates:
            return PAUSED

        steps_before = status["n_steps"]
        fill_working_set_gram(pool, matrix, status["n_selected"], workspace)
        count = solve_working_set(state, working_set, workspace.gram, settings)
        if count == 0:
            return STUCK

        if len(state.rows) <= len(working_set.indices):  # so SMO has kept the whole gradient
            for index in range(len(state.rows)):
                neg_gradient[index] = working_set.variables.neg_gradient[index]
        else:
            updates = Updates(rows[:count], deltas[:count], is_free[:count])
            update_gradient(pool, matrix, updates, workspace.update, neg_gradient)
        n_updated += max(count, (status["n_steps"] - steps_before) // 4)
        select_working_set(pool, state, working_set)


@kernel
def fill_working_set_gram(
    pool: ThreadPool, matrix: CachedMatrix, count: int, workspace: Workspace
) -> None:
    """Write the Gram matrix of the `count` selected rows to `workspace.gram`."""
    rows, right = workspace.working_set.rows[:count], workspace.right
    pack_right(right, pool, matrix.points, rows, workspace.buffers)
    left = LeftRows(matrix.points, rows, workspace.update.packed)
    size = TILE_ROWS * min(count // (2 * TILE_ROWS * pool.size) + 1, _MOST_TILES)
    is_mirrored = len(matrix.points.centre) >= _WORTH_MIRRORING
    _fill_rows(pool, count, size, matrix.params, left, right, is_mirrored, workspace.gram)
    if is_mirrored:
        _mirror_lower_triangle(pool, count, _MIRRORED_AT_ONCE, count, workspace.gram)


@chunked
def _fill_rows(
    chunk: Chunk,
    params: KernelParams,
    left: LeftRows,
    right: RightRows,
    is_mirrored: bool,
    gram: Array,
) -> None:
    """Write whole rows, or each up to the end of its block on the diagonal, the longest first."""
    points, rows, packed = left
    start, stop = len(rows) - chunk.stop, len(rows) - chunk.start
    own = LeftRows(points, rows[start:stop], packed[start:])
    n_columns = min(stop + -stop % SIDE, len(rows)) if is_mirrored else len(rows)
    pack_left(right, own)
    gram_block(right, (0, n_columns), params, own, gram[start:])


@chunked
def _mirror_lower_triangle(chunk: Chunk, size: int, gram: Array) -> None:
    for row in range(chunk.start, chunk.stop, SIDE):
        for column in range(row + SIDE, size, SIDE):
            transpose_block(gram, column, row, gram, (row, column))
