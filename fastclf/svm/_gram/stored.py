"""Whole rows of a Gram matrix, which are computed when they are first wanted, and then kept."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base import symmetric
from ..._base.slicing import slices
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.pool.workers import standing_in
from ..._core.simd import aligned_empty
from ._kernels.blocks import LINEAR, KernelParams
from ._kernels.matrix import apply_to_products
from .centres import write_gram
from .kernel_matrix import KernelMatrix

_WORTH_MIRRORING = 6  # the work of a value
_APPLIED_AT_ONCE, _APPLYING_WORK = 16, 10  # rows, and of a value


class StoredRows:
    """Room for `n_slots` of the first `n_rows` rows of `matrix`, in `dtype`. Any thread may add.

    Row i is `values[slot_of[i]]`, or absent where that slot is -1. If it `keeps_products`, it has
    the rows' dot products too, from which the next kernel's values come at little cost.
    """

    def __init__(
        self, matrix: KernelMatrix, n_rows: int, n_slots: int, dtype: Any, *, keeps_products: bool
    ) -> None:
        self.matrix, self.n_used, self._lock = matrix, 0, threading.Lock()
        self.values = aligned_empty((n_slots, matrix.n_rows), dtype)
        self.slot_of = np.full(n_rows, -1)
        self._right = self._products = None
        if keeps_products:
            linear = replace(matrix, params=KernelParams(LINEAR, 0.0, 0.0, 0))
            self._products = StoredRows(linear, n_rows, n_slots, matrix.dtype, keeps_products=False)

    def change_kernel(self, params: KernelParams) -> None:
        """Forget the values, and keep the memory."""
        self.matrix, self.n_used, self.slot_of[:] = replace(self.matrix, params=params), 0, -1

    def add(self, pool: ThreadPool, rows: Array) -> bool:
        """Compute those of the distinct `rows` that are absent. Tell whether there was room."""
        with self._turn():
            rows = rows[self.slot_of[rows] < 0]
            slots = slice(self.n_used, self.n_used + len(rows))
            if slots.stop > len(self.values) or not self._compute(pool, rows, self.values[slots]):
                return False
            self.slot_of[rows], self.n_used = np.arange(slots.start, slots.stop), slots.stop
        return True

    def _compute(self, pool: ThreadPool, rows: Array, out: Array) -> bool:
        matrix, products = self.matrix, self._products
        if products is not None:
            if not products.add(pool, rows):
                return False
            source = matrix.params, products.values, products.slot_of, matrix.points.norms
            for span in slices(len(rows), _APPLYING_WORK * matrix.n_rows):
                own = rows[span]
                apply_to_products(pool, len(own), _APPLIED_AT_ONCE, *source, own, out[span])
        elif len(rows):
            self._right = self._right or matrix.pack_right(pool, np.arange(matrix.n_rows))
            is_whole = np.array_equal(rows, np.arange(len(self.slot_of)))
            is_upper = is_whole and matrix.work_per_value > _WORTH_MIRRORING
            write_gram(pool, matrix, rows, self._right, out, is_upper=is_upper)
            if is_upper:
                symmetric.mirror(pool, out)
        return True

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold the lock. While this thread waits for it, its core helps the one that computes."""
        with contextlib.ExitStack() as held:
            with standing_in() if self._lock.locked() else contextlib.nullcontext():
                held.enter_context(self._lock)
            yield
