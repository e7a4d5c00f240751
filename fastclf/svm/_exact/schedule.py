"""Which of the large pairs run together, and with what share of the threads and the cache.

Several pairs are open at once, the largest first, and idle threads join the loops of any of them.
So one pair's serial steps overlap with the others' work. But each open pair holds a copy of its
rows, and takes cache from the others. None of this changes a result.
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import Array
from .._gram.kernel_matrix import KernelMatrix

# With less work than this in a Gram row for each, threads that share a pair mostly wait.
_WORTH_SHARING = 1e4
_KEEPS_BUSY = 1e5  # and with this much they seldom do
_WORTH_TASKS = 1e7
_FREE_COPIES = 1.3  # of all rows. Any more come out of the cache.
_CACHED_ROWS = 0.2  # that are worth having, for each row of the smaller class
_WORKING_SET = 512


class Run(NamedTuple):
    """Pairs that are solved in turn, so that their `larger` class keeps its cached Gram rows."""

    larger: int
    others: list[int]  # by falling size
    n_threads: int
    cache_bytes: float


def schedule(
    matrix: KernelMatrix, sizes: Array, pairs: tuple[Array, Array], n_threads: int, budget: float
) -> tuple[list[Run], int]:
    """Return the runs of those pairs of classes, in order, and how many may be open at once."""
    first, second = pairs
    is_swapped = sizes[second] > sizes[first]
    larger, smaller = np.where(is_swapped, second, first), np.where(is_swapped, first, second)
    order = np.lexsort((-sizes[smaller], larger))
    larger, smaller = larger[order], smaller[order]
    n_rows = (sizes[larger] + sizes[smaller]).astype(float)
    work = n_rows * sizes[smaller] * matrix.work_per_value

    # Any runs that are open at once must fit, and a run needs the memory of its first pair.
    n_open = n_threads if work.sum() > 2 * _WORTH_TASKS else 1
    while True:
        starts = _run_starts(larger, work, n_open)
        needs = _Needs.of(matrix, n_rows[starts], sizes[smaller[starts]], n_threads)
        largest = np.argsort(-n_rows[starts], kind="stable")[:n_open]
        n_fitting = needs.count_fitting(largest, sizes.sum() * _row_bytes(matrix), budget)
        if n_fitting == n_open:
            break
        n_open = max(n_fitting, n_open * 3 // 4)

    spare = budget - needs.overhead(largest, sizes.sum() * _row_bytes(matrix))[-1]
    most = np.sort(needs.cache)[-n_open:].sum()
    shares = needs.cache / most if n_open > 1 else np.ones(len(starts))
    others = np.split(smaller, starts[1:])
    return [
        Run(
            int(larger[starts[at]]), others[at].tolist(), int(needs.threads[at]), spare * shares[at]
        )
        for at in np.argsort(-np.add.reduceat(work, starts), kind="stable")
    ], n_open


class _Needs(NamedTuple):
    """For each run: the most threads that it can use, those that it keeps busy, and its bytes."""

    threads: Array
    busy: Array  # as a share of all threads
    copy: Array
    scratch: Array
    cache: Array

    @classmethod
    def of(cls, matrix: KernelMatrix, n_rows: Array, n_smaller: Array, n_threads: int) -> "_Needs":
        row_work, itemsize = n_rows * matrix.work_per_value, matrix.dtype.itemsize
        threads = np.minimum(1 + row_work // max(_WORTH_SHARING, 1), n_threads)
        return cls(
            threads,
            busy=np.maximum(row_work / _KEEPS_BUSY, 1) / n_threads,
            copy=n_rows * _row_bytes(matrix),
            scratch=np.minimum(n_rows, _WORKING_SET) * threads * matrix.chunk_size * itemsize,
            cache=_CACHED_ROWS * n_smaller * n_rows * itemsize,
        )

    def overhead(self, runs: Array, data_bytes: float) -> Array:
        """Return what the first one, two and so on of `runs` take from the cache for other uses."""
        copies = np.maximum(self.copy[runs].cumsum() - _FREE_COPIES * data_bytes, 0)
        return copies + self.scratch[runs].cumsum() - self.scratch[runs[0]]

    def count_fitting(self, runs: Array, data_bytes: float, budget: float) -> int:
        """Count the `runs` that have the cache they need, or are needed to fill the threads."""
        overhead = self.overhead(runs, data_bytes)
        has_cache = overhead + self.cache[runs].cumsum() <= budget
        is_needed = self.busy[runs].cumsum() - self.busy[runs] < 1
        return max(1, int(((has_cache | is_needed) & (overhead <= budget / 2)).sum()))


def _row_bytes(matrix: KernelMatrix) -> int:
    """Return the size of a packed row, or at most that."""
    return matrix.allocate_left(1, 1).nbytes


def _run_starts(larger: Array, work: Array, n_open: int) -> Array:
    """Begin a run with each class, and cut any that would outlast the others."""
    is_start = np.diff(larger, prepend=-1) != 0
    before = work.cumsum() - work
    within = before - np.maximum.accumulate(before * is_start)
    return np.flatnonzero(is_start | (np.diff(within * n_open // work.sum(), prepend=0) != 0))
