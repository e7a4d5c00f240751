"""The pool's threads, and Python tasks on them.

The threads are the system's and not Python's: they start without waiting, and take the GIL only
for a Python task. They share nothing with Numba's or any other library's threads.
"""

import contextlib
import contextvars
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from numba import types

from ..jit import kernel
from ..parallel import ThreadPool
from . import scheduler

_ALIGNMENT = 4096
_ADDRESS, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_calloc = ctypes.PYFUNCTYPE(_ADDRESS, _SIZE, _SIZE)(("PyMem_RawCalloc", ctypes.pythonapi))
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_ulong, _ADDRESS, _ADDRESS)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)
_launch, _serve = (
    kernel(function, no_cfunc_wrapper=False) for function in (scheduler.launch, scheduler.serve)
)


@functools.cache
def address_of(compiled: Any, n_arguments: int) -> int:
    """Compile a function of integers, and return where C would call it."""
    result = compiled.get_compile_result(types.none(*[types.intp] * n_arguments))
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))


class _Workers:
    """This process's pool."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Begin with no threads, as a forked child does."""
        self._lock = threading.Lock()
        self._n_started = self._n_wanted = 0
        self._waiting: set[object] = set()
        self.address = (_calloc(1, scheduler.POOL_BYTES + _ALIGNMENT) | (_ALIGNMENT - 1)) + 1

    def grow_to(self, count: int) -> None:
        """Have at least that many workers."""
        if count > self._n_wanted:
            self._admit(count)

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        """Admit one more worker while this thread waits, which leaves no core idle."""
        token = object()
        try:
            self._waiting.add(token)
            self._admit(0)
            yield
        finally:
            self._waiting.discard(token)
            self._admit(0)

    def _admit(self, least: int) -> None:
        """Start workers. If the system refuses one, jobs still end, since none waits for it."""
        serve = address_of(_serve, 1)
        with self._lock:
            n_wanted = max(self._n_wanted, least)
            count = min(n_wanted + bool(self._waiting), scheduler.MOST_WORKERS)
            scheduler.admit(self.address, count)
            while self._n_started < count:
                self._n_started += 1
                _start_thread(serve, self.address)
            self._n_wanted = n_wanted


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.forget)
standing_in = _workers.standing_in


def thread_pool(size: int, n_cores: int = 1) -> ThreadPool:
    """Return the pool, for jobs of up to `size` threads. Jobs that run at once share `n_cores`."""
    _workers.grow_to(max(size, n_cores) - 1)
    return ThreadPool(size, _workers.address, address_of(_launch, 4))


_open_tasks: dict[int, tuple[contextvars.Context, Callable[[], None]]] = {}


@ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_ssize_t)
def _work_in_python(key: int, _: int) -> None:
    if entry := _open_tasks.get(key):
        context, work = entry
        context.copy().run(work)


@contextlib.contextmanager
def offering(pool: ThreadPool, work: Callable[[], None]) -> Iterator[None]:
    """Let the other threads of `pool` each call `work` once, if they get to it within the block.

    They see the caller's `np.errstate`. The block's end waits for them, deaf to Ctrl-C.
    """
    key, callback, job = id(work), ctypes.cast(_work_in_python, _ADDRESS).value, 0
    try:
        _open_tasks[key] = contextvars.copy_context(), work
        job = scheduler.open_job(pool.address, callback, key, pool.size - 1)
        yield
    finally:
        _open_tasks.pop(key, None)
        scheduler.close_job(job)
