"""Timing a job's chunks, tasks and serial stretches on one thread, as Cilkscale does.

The library knows nothing of this. It is handed a pool whose launcher runs one chunk at a time, and
told of cores that aren't there. Times are this thread's CPU time.
"""

import contextlib
import functools
import os
import sys
import time
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba import types
from threadpoolctl import threadpool_limits

from fastclf._base import threads
from fastclf._core import jit
from fastclf._core.parallel import ThreadPool, chunked
from fastclf._core.pool.primitives import WORD, call_work, load, store
from fastclf._core.pool.workers import address_of
from fastclf._models import MODELS

# A job opens with one of the first two. Each of its chunks or tasks has an END, and then it closes.
LOOP, TASKS, END, CLOSE, ENTER, LEAVE = range(6)  # the last two for a kernel, which frees the GIL
EVENT = np.dtype(
    [
        ("kind", "i8"),
        ("nanoseconds", "i8"),  # on the clock, and in a `Record` since the last event
        ("size", "i8"),  # a job's most workers, or the bytes that a kernel was handed
        ("site", "i8"),  # a loop's address, or the number of a kernel's call in the source
    ]
)
_MOST_EVENTS = 2**27  # whose pages are touched only as they fill
_CLOCK = time.CLOCK_THREAD_CPUTIME_ID
_read_clock = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.intp))


class Record(NamedTuple):
    events: np.ndarray
    sites: list[tuple[str, str]]  # a kernel's name, and the line that called it


@jit.kernel
def _log(log, kind, size, site):
    """Append an event to the log at that address. Its first entry holds the count."""
    count = min(load(log) + 1, _MOST_EVENTS)
    store(log, count)
    event = log + count * 4 * WORD
    _read_clock(_CLOCK, event)  # seconds and nanoseconds
    store(event + WORD, load(event) * 10**9 + load(event + WORD))
    store(event, kind)
    store(event + 2 * WORD, size)
    store(event + 3 * WORD, site)


@functools.partial(jit.kernel, no_cfunc_wrapper=False)
def _launch(log, work, frame, n_workers):
    """Stand in for the scheduler. To `work`, the items seem to end with each chunk."""
    n_items, chunk_size = load(frame + WORD), load(frame + 2 * WORD)
    _log(log, LOOP, n_workers, work)
    for number in range(-(-n_items // chunk_size)):
        store(frame, max(number, 1))
        store(frame + WORD, min(n_items, (number + 1) * chunk_size))
        call_work(work, frame, min(number, 1))
        _log(log, END, 0, 0)
    _log(log, CLOSE, 0, 0)


@chunked
def _do_nothing(chunk):
    pass


class _Recorder:
    """Compiled code and Python each keep a log. The clock puts them in order."""

    def __init__(self):
        self._compiled = np.zeros(_MOST_EVENTS + 1, EVENT)
        self._python, self._sites = [], {}
        self._launcher = address_of(_launch, 4)
        self._pauses = []  # (clock, nanoseconds) of the recorder's own work

    def thread_pool(self, size, n_cores=1):
        return ThreadPool(size, self._compiled.ctypes.data, self._launcher)

    def log(self, kind, size=0, site=0):
        self._python.append((kind, time.thread_time_ns(), size, site))

    def run_tasks(self, task, items, n_threads, stop):
        is_parallel = n_threads > 1
        log = self.log if is_parallel else lambda *_: None
        log(TASKS, n_threads)
        for item in items:
            task(item)
            log(END)
        log(CLOSE)

    def call(self, kernel, *arguments):
        start, caller = time.thread_time_ns(), sys._getframe(2)
        line = f"{caller.f_globals['__name__'].removeprefix('fastclf.')}:{caller.f_lineno}"
        name = kernel.py_func.__qualname__.removesuffix(".run")
        site = self._sites.setdefault((name, line), len(self._sites))
        self.log(ENTER, sum(dict(_arrays_in(arguments)).values()), site)
        self._pauses.append((self._python[-1][1], self._python[-1][1] - start))
        try:
            return super(jit._Entry, kernel).__call__(*arguments)
        finally:
            self.log(LEAVE, 0, site)

    def finished(self):
        n_compiled = self._compiled["kind"][0]
        if n_compiled == _MOST_EVENTS:
            raise OverflowError(f"The job has over {_MOST_EVENTS:,} chunks.")
        events = np.concatenate([self._compiled[1 : n_compiled + 1], np.array(self._python, EVENT)])
        events = events[events["nanoseconds"].argsort(kind="stable")]
        clock = events["nanoseconds"]
        gaps = np.diff(clock, prepend=clock[0])
        when, own = np.array(self._pauses, np.int64).reshape(-1, 2).T
        gaps[clock.searchsorted(when)] -= own
        clock[:] = gaps
        return Record(events[1:], list(self._sites))


def _arrays_in(values):
    """Yield the address and the bytes of each array."""
    for value in values:
        if isinstance(value, np.ndarray):
            yield value.ctypes.data, value.nbytes
        elif isinstance(value, tuple):
            yield from _arrays_in(value)


@contextlib.contextmanager
def _recording(recorder, n_workers):
    for model in MODELS:
        _ = model.cls  # so that its module is there to be patched
    modules = [module for name, module in sys.modules.items() if name.startswith("fastclf.")]
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1, "blas"):
        patch.setattr(numba.config, "NUMBA_NUM_THREADS", n_workers)
        patch.setenv("OMP_NUM_THREADS", str(n_workers))
        patch.setattr(os, "sched_getaffinity", lambda _: range(n_workers), raising=False)
        patch.setattr(threads, "core_limit", lambda: n_workers)
        patch.setattr(threads, "thread_pool", recorder.thread_pool)
        patch.setattr(jit._Entry, "__call__", lambda *call: recorder.call(*call), raising=False)
        for module in modules:
            if "run_tasks" in vars(module):
                patch.setattr(module, "run_tasks", recorder.run_tasks)
        yield


@functools.cache
def _nanoseconds_to_log():
    recorder = _Recorder()
    recorder.log(LEAVE)
    _do_nothing(recorder.thread_pool(2), 1000, 1)
    return int(np.median(recorder.finished().events["nanoseconds"]))


def record(job, n_workers):
    """Run `job`, whose kernels must be warm and whose `n_jobs` must be None."""
    recorder = _Recorder()
    with _recording(recorder, n_workers):
        recorder.log(LEAVE)
        job()
        recorder.log(LEAVE)
    result = recorder.finished()
    gaps = result.events["nanoseconds"]
    gaps[:] = np.maximum(gaps - _nanoseconds_to_log(), 0)
    return result
