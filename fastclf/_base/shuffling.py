"""A random order of many rows that reads them in runs of neighbours.

The rows are cut into as many equal strata as a window has runs. Each window takes a random run from
every stratum, and is then shuffled. So each is an even sample of the table, however that is sorted.

A run fills cache lines of each column. All tables get this order, whatever their layout, so that
a seed gives one model. On a disk, the same is done first with far longer runs.
"""

from typing import NamedTuple

import numpy as np

from .._core.jit import Array
from ._kernels.shuffling import shuffle_windows
from .machine import memory_limit
from .threads import NJobs, pool_for

WINDOW_ROWS = 2**14
_RUN_ROWS, _ROW_WORK = 32, 40
_RUNS_PER_CLASS = 16  # or else a table that is sorted by label would show few classes at a time
_READ_BYTES, _MOST_LOADED_BYTES = 2**19, 2**29  # of a run on a disk, and of its window
_LOADED_SHARE, _LEAST_RUNS = 1 / 8, 256


class Windows(NamedTuple):
    """Each window has `n_runs` runs of `run` rows."""

    run: int
    n_runs: int

    @classmethod
    def in_memory(cls, n_classes: int, batch_size: int) -> "Windows":
        """Return windows that hold about a whole number of batches."""
        size = max(WINDOW_ROWS // batch_size, 1) * batch_size
        run = min(
            _RUN_ROWS, 1 << max(1, WINDOW_ROWS // (_RUNS_PER_CLASS * n_classes)).bit_length() - 1
        )
        return cls(run, size // run)

    @classmethod
    def on_disk(cls, n_classes: int, row_bytes: float) -> "Windows":
        """Return windows of which the system's cache holds a few."""
        n_bytes = min(_MOST_LOADED_BYTES, _LOADED_SHARE * memory_limit())
        run_bytes = min(_READ_BYTES, n_bytes / max(_LEAST_RUNS, _RUNS_PER_CLASS * n_classes))
        run = max(1, int(run_bytes / row_bytes))
        return cls(run, max(1, int(n_bytes / (run * row_bytes))))

    @property
    def size(self) -> int:
        return self.run * self.n_runs

    def deal(self, rows: Array, random: np.random.Generator) -> Array:
        """Return `rows` by window, in their runs. The last window also takes those left over."""
        n_runs, n_windows, order = len(rows) // self.run, len(rows) // self.size, rows.copy()
        is_spare = np.zeros(n_runs, bool)
        is_spare[random.choice(n_runs, n_runs - n_windows * self.n_runs, replace=False)] = True
        strata = np.flatnonzero(~is_spare).reshape(self.n_runs, n_windows)
        runs = np.append(random.permuted(strata, axis=1).T, np.flatnonzero(is_spare))
        source, out = (own[: n_runs * self.run].reshape(-1, self.run) for own in (rows, order))
        source.take(runs, axis=0, out=out, mode="clip")
        return order

    def shuffled(self, rows: Array, random: np.random.Generator, n_jobs: NJobs) -> Array:
        """Deal `rows`, and shuffle each window."""
        order, pool = self.deal(rows, random), pool_for(n_jobs, _ROW_WORK * len(rows))
        n_windows, seed = max(1, len(rows) // self.size), int(random.integers(2**31))
        shuffle_windows(pool, n_windows, 1, seed, self.size, order)
        return order

    def span(self, number: int, n_rows: int) -> slice:
        """Return where a window lies in an order of `n_rows`. Past the last, it is empty."""
        n_windows = max(1, n_rows // self.size)
        return slice(
            *(own * self.size if own < n_windows else n_rows for own in (number, number + 1))
        )


def is_windowed(n_rows: int) -> bool:
    """Tell whether that many rows are shuffled in windows."""
    return n_rows >= 2 * WINDOW_ROWS
