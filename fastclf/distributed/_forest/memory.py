"""How many rows the workers have room for."""

from typing import Any, NamedTuple

import numpy as np
from dask.system import CPU_COUNT

from ..._base.machine import free_memory
from ..._core.jit import Array
from .._graph import current_client
from .._source import DaskSource

_PROCESS_BYTES = 4e8  # of a worker with its libraries and kernels loaded, and no data
_SHARE = 0.5  # of the rest. Chunks take some too, and Dask pauses a worker short of its limit.
# A task's ranks and scratch, and the trees that it has grown.
_DENSE_VALUE_BYTES, _SPARSE_VALUE_BYTES, _ROW_BYTES, _COLUMN_BYTES = 8, 40, 400, 80
_LABEL_BYTES = 24  # a row's class, its weight, and its draw


class Room(NamedTuple):
    """The bytes that the workers have, and that a row takes."""

    memory: Array  # of each worker
    n_threads: Array
    held: float  # by a row on its way to a task: once in its piece, and once joined
    growing: float  # by a row, in each running task

    @classmethod
    def of(cls, source: DaskSource) -> "Room":
        limits, n_threads = np.array(_workers()).T
        n_values, is_sparse = source.size / source.shape[0], source.is_sparse
        return cls(
            _SHARE * limits - n_threads * _COLUMN_BYTES * source.shape[1],
            n_threads,
            2 * (n_values * (source.dtype.itemsize + 4 * is_sparse) + _LABEL_BYTES),
            n_values * (_SPARSE_VALUE_BYTES if is_sparse else _DENSE_VALUE_BYTES) + _ROW_BYTES,
        )

    @property
    def most_rows(self) -> int:
        """The most rows of which each worker can hold a copy, for all its threads to grow on."""
        return int((self.memory / (self.held + self.n_threads * self.growing)).min())

    @property
    def most_draws(self) -> int:
        """The largest sample, if each thread has one of its own."""
        return int(self._by_thread / (self.held + self.growing))

    def samples_by_task(self, n_draws: int) -> int:
        """Return how many samples each thread can hold, while it grows a tree on one."""
        return max(1, int((self._by_thread / n_draws - self.growing) / self.held))

    @property
    def _by_thread(self) -> float:
        return float((self.memory / self.n_threads).min())


def _workers() -> list[tuple[float, int]]:
    """Return each worker's bytes for data, and its threads. Without a client, this process's."""
    if (client := current_client()) is None:
        return [(free_memory(), CPU_COUNT)]
    if not (found := client.run(_limits, on_error="ignore")):  # all have just died
        client.wait_for_workers(1)
        found = client.run(_limits)
    return list(found.values())


def _limits(dask_worker: Any) -> tuple[float, int]:
    limit = dask_worker.memory_manager.memory_limit
    n_bytes = max(limit - _PROCESS_BYTES, limit / 8) if limit else free_memory()
    return n_bytes, dask_worker.state.nthreads
