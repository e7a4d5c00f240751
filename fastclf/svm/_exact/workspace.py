"""The memory of the compiled loop: a problem's state, and the scratch for its working sets."""

import numpy as np

from ..._core.jit import Array
from ..._core.simd import aligned_zeros
from ..._core.tile import round_up, tile_width
from .._gram._kernels.boxes import BOX_ROWS
from .._gram._kernels.inverted_index import InvertedIndex
from .._gram.kernel_matrix import KernelMatrix
from .._gram.locality import n_box_words
from ._kernels.loop import Workspace
from ._kernels.state import STATUS, State, Updates, Variables, WorkingSet, split_by_sign
from ._kernels.update import NearUpdates, UpdateScratch

PADDING = tile_width(np.float32)
# An inverted index is dear to build for each working set, so up to this size one set has all.
_WHOLE_IF_SPARSE, _MOST_WHOLE_WORK = 31 * 64, 1e9
_SCANNED_CHUNKS = 32
_NO_BOUNDS = np.empty((0, 0))


def new_state(rows: Array, variables: Variables, by_sign: bool = False) -> State:
    """Return the state before any step, with a padded copy of `variables`."""
    padded = aligned_zeros((4, round_up(len(rows), PADDING)), np.float64)
    for own, values in zip(padded, variables, strict=True):
        own[: len(rows)] = values
    variables, sign_bounds = Variables(*padded), _NO_BOUNDS
    if by_sign:
        split_by_sign(variables, sign_bounds := aligned_zeros(padded.shape, np.float64))
    return State(rows, variables, sign_bounds, np.zeros(len(rows), bool), np.zeros(1, STATUS))


def state_of(state: State, indices: Array | slice) -> State:
    """Return a new state with some of the variables, which are a problem of the same kind."""
    variables = Variables(*(own[indices] for own in state.variables))
    return new_state(state.rows[indices], variables, len(state.sign_bounds) > 0)


def working_set_capacity(n_variables: int, matrix: KernelMatrix) -> int:
    """Return the most variables in a working set."""
    if n_variables <= 256:
        return round_up(n_variables, 64)
    is_short = n_variables**2 * matrix.work_per_value < _MOST_WHOLE_WORK
    if matrix.form is InvertedIndex and n_variables <= _WHOLE_IF_SPARSE and is_short:
        return _WHOLE_IF_SPARSE
    return 128 if n_variables < 2000 else 256 if n_variables < 8000 else 512


def new_workspace(matrix: KernelMatrix, capacity: int, n_workers: int) -> Workspace:
    """Return the scratch for working sets of that capacity."""
    n_rows = min(capacity, matrix.n_rows)
    n_near, chunk_size = 0, matrix.chunk_size
    if matrix.is_ordered:
        n_near, chunk_size = n_rows, max(chunk_size, BOX_ROWS)
    return Workspace(
        working_set=WorkingSet(
            indices=np.zeros(capacity, np.int64),
            rows=np.zeros(capacity, np.int64),
            variables=Variables(*aligned_zeros((4, capacity), np.float64)),
            sign_bounds=aligned_zeros((4, capacity), np.float64),
            diagonal=aligned_zeros(capacity, np.float64),
            candidates=np.empty((_SCANNED_CHUNKS, 4, capacity // 2)),
            updates=Updates(
                np.zeros(capacity, np.int64), np.zeros(capacity), np.zeros(capacity, bool)
            ),
        ),
        right=matrix.allocate_right(n_rows),
        buffers=matrix.allocate_left(n_workers),
        gram=aligned_zeros((capacity, capacity), matrix.dtype),
        update=UpdateScratch(
            plan=np.zeros((3, capacity), np.int64),
            packed=matrix.allocate_left(1, n_rows)[0],
            rough=np.empty((capacity, 2), matrix.dtype),
            fresh=aligned_zeros((n_workers, capacity, chunk_size), matrix.dtype),
            least_chunk=matrix.least_chunk_size,
            near=NearUpdates(
                is_far=np.empty((n_box_words(matrix.n_rows), n_near), np.int64),
                rows=np.empty((n_workers, n_near), np.int64),
                deltas=np.empty((n_workers, n_near)),
                rough=np.empty((n_workers, n_near, 2), matrix.dtype),
                packed=matrix.allocate_left(n_workers, n_near),
            ),
        ),
    )
