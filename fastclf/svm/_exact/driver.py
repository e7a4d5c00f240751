"""Calls of the compiled steps, each short enough for Ctrl-C, and how exact their sums must be."""

import math
import time
from collections.abc import Callable

import numpy as np

from ..._base.slicing import slices
from ..._base.threads import CPU_SLOWNESS
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.tile import TILE_ROWS
from .._gram._kernels.blocks import RBF
from .._gram.kernel_matrix import KernelMatrix
from ._kernels.loop import PAUSED, Workspace, smo_loop
from ._kernels.state import LoopSettings, State, Updates
from ._kernels.update import CachedMatrix, update_gradient
from .budget import is_cheap
from .cache import RowCache
from .problem import Report, SmoParams
from .work import Work
from .workspace import working_set_capacity

_WORK_PER_CALL = 1e9 / CPU_SLOWNESS  # between two chances for Ctrl-C
_PACKED_BYTES = 2**24  # of the rows that catch up together
_USUAL_CACHE_BYTES = 1e8
_LONG_ROW = 14_000  # Gram values. So many are sooner summed roughly than cached, if they are cheap.
_LEAST_CACHED_ROWS = 512  # as a working set has

# Of the violation, to which a set is solved among very many free variables. A looser solution takes
# more sets and fewer repeated updates, which pays only where those aren't cached.
_RELAXED_SHARE, _ROUGH_SHARE = 0.3, 0.6

_SKIPPED_SHARE = 0.01  # of `tol`: the most that all skipped Gram values may add to a gradient
_USUAL_UPDATES = 8  # of each variable


class Driver:
    """Runs one solve's steps on the columns of `cache`, with the Gram values of `matrix`.

    `tol` is that of the settings, less what the boxes that are skipped may add to a violation.
    `was_rough` tells whether any update has taken rough sums.
    """

    gains_by_sampling = True  # whether a large problem is solved sooner from a sample of its rows
    smallest_sample = 1024  # rows

    def __init__(
        self,
        pool: ThreadPool,
        matrix: KernelMatrix,
        cache: RowCache,
        workspace: Callable[[int], Workspace],
        settings: SmoParams,
        report: Report,
    ) -> None:
        self.pool, self.matrix, self.cache, self.workspace = pool, matrix, cache, workspace
        self.settings, self.work, self.was_rough = settings, Work(settings, report), False
        self.has_boxes = any(segment.boxes.size for segment in cache.segments)
        self._error_left = _SKIPPED_SHARE * min(settings.tol, settings.finest_tol) * self.has_boxes
        self.tol, self._size = settings.tol - 2 * self._error_left, cache.n_columns
        is_draft = matrix.dtype == np.float32 and matrix.params.kind == RBF
        self._may_be_rough = is_draft and is_cheap(matrix)

    def may_shrink(self, n_variables: int, n_free: int) -> bool:
        """Tell whether a problem is large enough to gain by setting variables aside."""
        return n_variables >= 2 * working_set_capacity(n_variables, self.matrix)

    def are_cached(self, n_free: int, n_columns: int) -> bool:
        """Tell whether a usual cache would do. The real one must not change the path."""
        n_bytes = max(n_free, _LEAST_CACHED_ROWS) * n_columns * self.matrix.dtype.itemsize
        is_long = self._may_be_rough and n_columns >= _LONG_ROW
        return not (self.has_boxes or is_long) and n_bytes < _USUAL_CACHE_BYTES

    def restricted(self, places: Array, n_slots: int) -> RowCache:
        return self.cache.restricted(self.pool, places, n_slots, self.matrix)

    def run_loop(
        self, cache: RowCache, state: State, tol: float, relaxation: float, n_free: int
    ) -> bool:
        """Go on until it is worth looking at the variables again. Return False if it has ended."""
        status, n, work = state.status[0], len(state.rows), self.work
        n_calls = math.ceil(max(n / 8, 1000) * n * self.matrix.work_per_value / _WORK_PER_CALL)
        max_updates = int(max(n / 8, 1000) / n_calls) + 1
        workspace, is_rough = self.workspace(n), self._is_rough(n_free, n)
        settings = LoopSettings(tol, self.settings.max_steps, max_updates, relaxation)
        if relaxation > 1:
            share = _ROUGH_SHARE if is_rough else _RELAXED_SHARE
            settings = settings._replace(violation_share=share)
        for call in range(n_calls):
            if call:
                work.report()
                if work.is_late():
                    break
            status["n_steps"], status["n_updates"] = work.n_steps, 0
            outcome = smo_loop(self.pool, self._view(cache, is_rough), state, workspace, settings)
            work.n_steps = int(status["n_steps"])
            work.n_values += int(status["n_updates"]) * n
            self.count(int(status["n_updates"]))
            if outcome != PAUSED:
                return False
        return True

    def subtract(self, cache: RowCache, updates: Updates, neg_gradient: Array) -> None:
        """Apply any number of updates to the gradient of the columns of `cache`."""
        n, n_updates, began = cache.n_columns, len(updates.rows), time.monotonic()
        scratch = self.workspace(self._size).update
        n_rows = int(updates.is_free.sum()) if cache is self.cache else n_updates
        matrix = self._view(cache, self.was_rough or self._is_rough(n_rows, n))
        for span in slices(n_updates, n * self.matrix.work_per_value, multiple=TILE_ROWS):
            own = Updates(*(values[span] for values in updates))
            update_gradient(self.pool, matrix, own, scratch, neg_gradient)
            self.work.n_values += len(own.rows) * n
            self.work.report()
        if n_updates >= 100:
            self.work.seconds_per_value = (time.monotonic() - began) / (n_updates * n)

    def updated(self, places: Array, neg_gradient: Array, updates: Updates) -> Array:
        """Apply updates to the gradient of the columns at some rising `places`, and return it."""
        if not len(updates.rows):
            return neg_gradient
        most = _PACKED_BYTES / max(self.matrix.allocate_left(1, 1).nbytes, 1)
        for span in slices(len(places), most=max(most, len(places) / 16)):
            self.subtract(self.restricted(places[span], 0), updates, neg_gradient[span])
        return neg_gradient

    def count(self, n_updates: int) -> None:
        """Note updates that any one variable's gradient may have had."""
        self.work.n_updates += n_updates
        self._error_left *= 1 - n_updates / (_USUAL_UPDATES * self._size)

    def _is_rough(self, n_rows: int, n_columns: int) -> bool:
        """Rough sums are quicker than a cache in main memory, and repay a check in float64."""
        is_rough = self._may_be_rough and not self.are_cached(n_rows, n_columns)
        self.was_rough |= is_rough
        return is_rough

    def _view(self, cache: RowCache, is_rough: bool) -> CachedMatrix:
        """Let each update of the next call use up a small share of the error that is left."""
        return cache.for_kernels(self._error_left / (_USUAL_UPDATES * self._size), is_rough)


def updates_of(state: State, deltas: Array) -> Updates:
    """List the changes that aren't zero, of coefficients that already have them."""
    changed = np.flatnonzero(deltas)
    coef, _, lower, upper = (values[changed] for values in state.variables)
    return Updates(state.rows[changed], deltas[changed], (lower < coef) & (coef < upper))
