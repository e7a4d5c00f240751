"""From `n_jobs` to a team for parallel kernels, or to a pool for independent tasks."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import joblib
import numba

from .._core.parallel import ALONE, Team, team_of
from .._core.tile import TILE_ROWS, round_up

Jobs = int | None | Team  # the user's `n_jobs`, or the team that a caller already holds

# Work is counted in values read or multiplied, at roughly ten a nanosecond.
_WORTH_THREADS = 1e6
_BETWEEN_INTERRUPTS = 1e9
# Multiplications on the tile run several times as fast as that.
TILE_WORK = 0.25
# The workqueue layer takes some twenty times as long as the others to start a loop.
_WORTH_WORKQUEUE = 5e6

_BY_ITSELF = contextlib.nullcontext(ALONE)

# Counting reads the container's CPU quota from files, which is too slow for every call.
_machine_cores = functools.cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for. None is -1, all cores; -2 is all but one."""
    # joblib's workers set Numba's limit. Dask's set only OpenMP's, which Numba ignores.
    most = numba.config.NUMBA_NUM_THREADS
    if n_jobs is not None and n_jobs > 0:
        return int(min(n_jobs, most))
    limits = [most, _machine_cores()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    openmp = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if openmp.isdecimal():
        limits.append(int(openmp))
    return int(max(1, min(limits) + 1 + (n_jobs or -1)))


def team_for(n_jobs: Jobs, work: float = math.inf) -> contextlib.AbstractContextManager[Team]:
    """A team for a job of that size. A small one stays on the calling thread."""
    if isinstance(n_jobs, Team):
        return contextlib.nullcontext(n_jobs)
    return team_of(thread_count(n_jobs)) if work >= _WORTH_THREADS else _BY_ITSELF


@contextlib.contextmanager
def team_for_steps(n_jobs: int | None, work: float) -> Iterator[Team]:
    """A team for a long run of steps of that size, between which its threads stay awake."""
    with team_for(n_jobs, 2 * work) as team:
        is_slow = team.size > 1 and numba.threading_layer() == "workqueue"
        yield ALONE if is_slow and work < _WORTH_WORKQUEUE else team


def spells(
    n_items: int, work_per_item: float, most: float = math.inf, least: int = 1
) -> Iterator[slice]:
    """Cut a job into pieces of `least` to `most` items, short enough to answer Ctrl-C between."""
    size = int(max(least, min(most, _BETWEEN_INTERRUPTS / max(work_per_item, 1))))
    if 0 < n_items <= size:
        return iter([slice(0, n_items)])
    return (slice(start, min(start + size, n_items)) for start in range(0, n_items, size))


def even_size(team: Team, n_rows: int, most: float, multiple: int) -> int:
    """A chunk's size, up to about `most`, that gives every thread as many chunks."""
    n_rounds = math.ceil(n_rows / (most * team.size))
    return round_up(-(-n_rows // (n_rounds * team.size)), multiple)


def even_chunks(
    team: Team, n_rows: int, most: float, work_per_row: float
) -> tuple[int, list[slice]]:
    """A chunk's size in whole tiles, and spells that give every thread as many such chunks."""
    size = even_size(team, n_rows, most, TILE_ROWS)
    step = size * team.size
    rounds = spells(-(-n_rows // step), work_per_row * size)
    return size, [slice(own.start * step, min(own.stop * step, n_rows)) for own in rounds]


def run_tasks(
    task: Callable[[Any], None], items: Iterable[Any], n_threads: int, stop: threading.Event
) -> None:
    """Call `task` on each item. An error or Ctrl-C sets `stop`, which a long task must watch."""
    if n_threads == 1:
        for item in items:
            task(item)
        return
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="fastclf")
    try:
        pending = {pool.submit(task, item) for item in items}
        while pending:
            # Without a timeout, Windows doesn't deliver Ctrl-C to a waiting thread.
            done, pending = wait(pending, timeout=0.25, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
    except BaseException:
        stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
