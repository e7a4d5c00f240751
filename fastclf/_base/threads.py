"""From `n_jobs` to threads, for parallel kernels and for Python tasks."""

import contextlib
import contextvars
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numba

from .._core.cpu import REGISTER_BYTES
from .._core.parallel import SERIAL, ThreadPool
from .._core.pool.workers import offering, standing_in, thread_pool
from .machine import core_limit

NJobs = int | None | ThreadPool  # the user's `n_jobs`, or the pool that a caller already holds

# Work is counted in values read or multiplied, at roughly ten a nanosecond.
_WORTH_THREADS = 1e6
# Multiplications on the tile run several times as fast as that.
TILE_WORK = 0.25
# With 16-byte registers, the same work takes several times as long, which matters for Ctrl-C.
CPU_SLOWNESS = 1 if REGISTER_BYTES > 16 else 4
_TASKS_AT_ONCE = contextvars.ContextVar("tasks_at_once", default=1)  # this thread's among them


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for. None is -1, all cores; -2 is all but one."""
    # joblib's workers set Numba's limit. Dask's set only OpenMP's, which Numba ignores.
    most = numba.config.NUMBA_NUM_THREADS
    if n_jobs is not None and n_jobs > 0:
        return int(min(n_jobs, most))
    limits = [most, core_limit()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    openmp = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if openmp.isdecimal():
        limits.append(int(openmp))
    return int(max(1, min(limits) + 1 + (n_jobs or -1)))


def concurrent_threads(n_jobs: int | None) -> int:
    """Return how many of those threads can run at once, for a job that each further one slows."""
    return min(thread_count(n_jobs), core_limit())


def pool_for(n_jobs: NJobs, work: float = math.inf) -> ThreadPool:
    """Return the threads for a job of that size. A small job stays on the calling thread."""
    if isinstance(n_jobs, ThreadPool):
        return n_jobs
    if work < _WORTH_THREADS or (n_threads := thread_count(n_jobs)) == 1:
        return SERIAL
    n_cores = n_threads if n_jobs is None else thread_count(None)
    if n_threads < n_cores:  # then the workers don't limit the tasks' loops, all taken together
        n_threads //= _TASKS_AT_ONCE.get()
    return thread_pool(n_threads, n_cores) if n_threads > 1 else SERIAL


def run_tasks(
    task: Callable[[Any], None], items: Iterable[Any], n_threads: int, stop: threading.Event
) -> None:
    """Call `task` on each item. An error or Ctrl-C sets `stop`, which a long task must watch.

    A task may call `pool_for`. Threads that are out of tasks then join its loops.
    """
    if n_threads <= 1:
        for item in items:
            task(item)
        return
    items, ended, errors = list(items), threading.Semaphore(0), list[BaseException]()
    numbers = itertools.count()  # which hands each number to one thread

    def wait_for_the_rest() -> None:
        n_left = len(items)
        while ended.acquire(timeout=0):
            n_left -= 1
        with standing_in() if n_left else contextlib.nullcontext():
            while n_left and not stop.is_set():
                # Without a timeout, Windows doesn't deliver Ctrl-C to a waiting thread.
                n_left -= ended.acquire(timeout=0.25)

    def work(is_caller: bool = False) -> None:
        _TASKS_AT_ONCE.set(_TASKS_AT_ONCE.get() * min(n_threads, len(items)))
        try:
            while not stop.is_set() and (number := next(numbers)) < len(items):
                task(items[number])
                ended.release()
            if is_caller:
                wait_for_the_rest()
        except BaseException as error:
            errors.append(error)
            stop.set()
            ended.release()

    with offering(thread_pool(n_threads, thread_count(None)), work):
        contextvars.copy_context().run(work, is_caller=True)
    if errors:
        raise errors[0]  # the later ones may only answer `stop`
