"""`SVC` along rising costs, for several folds of one table, on Gram rows that they all share.

Each cost starts from the last one's solution, scaled. That tells which variables matter, so SMO
runs on an active set of those, and the whole gradient is updated only between its rounds. It takes
fewer steps than a start from another fold's solution, which has also seen this fold's test rows.
"""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError

import numpy as np

from ..._base.slicing import slices
from ..._base.threads import CPU_SLOWNESS, pool_for, run_tasks
from ..._core.cpu import CACHE_LINE_BYTES
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_zeros
from ..._core.tile import round_up
from .._gram._kernels.blocks import LINEAR, POLY
from .._gram.stored import StoredRows
from ._kernels.active_set import ActiveSet
from ._kernels.held_out import BLOCK_COLUMNS, BLOCK_ROWS, BlockScratch, Solutions, decide
from ._kernels.pairs import PAIR
from ._kernels.path import (
    BLURRED,
    CURSOR,
    DONE,
    NEEDS_ROWS,
    TOO_HARD,
    Path,
    PathScratch,
    walk_paths,
)
from ._kernels.state import Variables
from .rounding import most_squares, stored_terms
from .training import HARD_MARGIN
from .workspace import PADDING

_WORK_PER_CALL = int(2e9 / CPU_SLOWNESS)
_BATCH_WORK = 4e6  # in Gram values of its pairs
# The steps for each row after which a pair is left to the usual solver. That has another method
# for Gram matrices of low rank, which products often have.
_PATIENCE, _PATIENCE_WITH_PRODUCTS = 200, 30
_GRADIENT_ROUNDING = 1e-13  # of a gradient near ±1, after many updates


def near_costs(numbers: list[int], costs: list[float], tol: float) -> list[list[int]]:
    """Cut the numbers of rising costs into paths, whose scaling keeps the rounding under `tol`."""
    paths: list[list[int]] = []
    for number in numbers:
        if not paths or costs[number] * _GRADIENT_ROUNDING > costs[paths[-1][0]] * tol:
            paths.append([])
        paths[-1].append(number)
    return paths


def new_path(stored: StoredRows, starts: Array, weights: Array, costs: Array, tol: float) -> Path:
    """Return a fold's path, with room for its solutions."""
    n_classes, matrix = len(starts) - 1, stored.matrix
    pairs = np.zeros((len(costs), math.comb(n_classes, 2)), PAIR)
    pairs["violation"] = BLURRED
    return Path(
        costs=np.minimum(costs, HARD_MARGIN),
        n_wanted=np.array([len(costs)]),
        starts=starts,
        weights=weights,
        rounding=stored_terms(stored),
        most_rounding=most_squares(matrix, tol),
        tol=tol,
        patience=_PATIENCE_WITH_PRODUCTS if matrix.params.kind in (LINEAR, POLY) else _PATIENCE,
        dual_coef=np.zeros((len(costs), n_classes - 1, len(weights))),
        pairs=pairs,
    )


def outcome_of(path: Path) -> tuple[int, bool]:
    """Return at how many of the first costs all pairs are solved, and if float64 may do more."""
    violations = path.pairs["violation"]
    count = int((violations < path.tol).all(axis=1).sum())
    return count, not (violations[count : count + 1] == TOO_HARD).any()


class PathSolver:
    """Solves paths on `n_threads` threads, whose active sets have up to `capacity` variables."""

    def __init__(
        self, stored: StoredRows, starts: Array, capacity: int, n_jobs: int | None, n_threads: int
    ) -> None:
        self.stored, self.n_jobs, self.n_threads = stored, n_jobs, n_threads
        self._batches, sizes = list(_batches_of(np.diff(starts))), np.sort(np.diff(starts))
        self._shape = int(sizes[-2:].sum()), capacity, stored.values.dtype
        self._idle: list[PathScratch] = []

    def solve(self, paths: list[Path]) -> None:
        """Solve all pairs of each, as far as its costs allow."""
        stop = threading.Event()

        def walk(task: tuple[Path, Array]) -> None:
            try:
                scratch = self._idle.pop()
            except IndexError:
                scratch = _new_scratch(*self._shape)
            self._walk(*task, scratch, stop)
            self._idle.append(scratch)

        tasks = [(path, batch) for batch in self._batches for path in paths]
        run_tasks(walk, tasks, min(self.n_threads, len(tasks)), stop)

    def _walk(self, path: Path, batch: Array, scratch: PathScratch, stop: threading.Event) -> None:
        stored, cursor, pool = self.stored, scratch.cursor[0], pool_for(self.n_jobs)
        rows, cursor["pair"], cursor["cost"] = (stored.values, stored.slot_of), 0, -1
        while (outcome := walk_paths(pool, rows, path, batch, scratch, _WORK_PER_CALL)) != DONE:
            if stop.is_set():
                raise CancelledError
            if outcome == NEEDS_ROWS:
                cursor["is_stuck"] = not stored.add(pool, scratch.listed[: cursor["n_missing"]])


def decisions_along(
    pool: ThreadPool, stored: StoredRows, solutions: Solutions, columns: Array
) -> Array:
    """Return the decisions (solutions, pairs, columns) of some rows, in one pass for all."""
    is_used = solutions.dual_coef[..., : len(stored.slot_of)].any(axis=(0, 1))
    rows = stored.values, np.where(is_used, stored.slot_of, -1)
    shape, padding = (pool.size, BLOCK_ROWS), CACHE_LINE_BYTES // 8
    gram = aligned_zeros((*shape, BLOCK_COLUMNS + padding), np.float64)
    scratch = BlockScratch(gram, np.zeros(shape, np.uint32), np.zeros(shape))
    out, columns = np.empty((*solutions.intercepts.shape, len(columns))), columns.astype(np.uint32)
    work = 20 * len(stored.slot_of) + solutions.dual_coef.size / 8
    for span in slices(len(columns), work, multiple=BLOCK_COLUMNS):
        tests = columns, span.start
        decide(pool, span.stop - span.start, BLOCK_COLUMNS, rows, solutions, tests, scratch, out)
    return out


def _batches_of(sizes: Array) -> Iterator[Array]:
    """Yield the pairs (pairs, 2), the largest first, and small ones together."""
    pairs = np.stack(np.triu_indices(len(sizes), 1), axis=1)
    work = np.square(sizes[pairs].sum(axis=1) + 100.0)
    order = np.argsort(-work, kind="stable")
    numbers = (work[order].cumsum() - work[order]) // _BATCH_WORK
    yield from np.split(pairs[order], np.flatnonzero(np.diff(numbers)) + 1)


def _new_scratch(n_variables: int, capacity: int, dtype: np.dtype[np.floating]) -> PathScratch:
    n, m = round_up(n_variables, PADDING) + PADDING, round_up(capacity, PADDING) + PADDING
    coef, lower, upper = aligned_zeros((3, m), np.float64)
    return PathScratch(
        cursor=np.zeros(1, CURSOR),
        variables=Variables(*aligned_zeros((4, n), np.float64)),
        columns=np.zeros(n, np.int64),
        excess=np.zeros(n),
        is_active=np.zeros(n, bool),
        listed=np.zeros(n, np.int64),
        deltas=np.zeros(n),
        active=ActiveSet(
            indices=np.zeros(capacity, np.int64),
            columns=np.zeros(capacity, np.uint32),
            variables=Variables(coef, aligned_zeros(m, dtype), lower, upper),
            bound=aligned_zeros(m, np.int8),
            diagonal=aligned_zeros(m, dtype),
            # An odd number of cache lines, so that a column spreads over the CPU's cache.
            gram=aligned_zeros((m, m + CACHE_LINE_BYTES // dtype.itemsize), dtype),
            moves=np.zeros((2, capacity), np.uint32),
        ),
    )
