"""The threads of a search, and how an error or Ctrl-C stops them all.

After an error, the running fits end and no other begins. Ctrl-C can't wait for that, and a fit
watches no signal, so it is raised in each thread as Python raises it in the main one.
"""

import contextlib
import ctypes
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from sklearn import config_context, get_config

from .._base.threads import pool_for, run_tasks

_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


class Threads:
    """Runs loops, which may be nested, with up to `size` fits at once. Use it within `running`."""

    def __init__(self, size: int) -> None:
        self.size, self._config = size, get_config()
        self._errors, self._interruption = list[Exception](), _Interruption()
        self._free_fits = threading.Semaphore(size)
        # Held around earlier steps and users' scorers, which may not be safe on several threads.
        self.foreign_code = threading.RLock()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Raise what stopped the loops first, and nothing that only followed from it."""
        # scikit-learn's input checks change the filters for a moment, and threads can mix that up.
        filters: Any = warnings.catch_warnings() if self.size > 1 else contextlib.nullcontext()
        try:
            with filters, contextlib.suppress(CancelledError):
                yield
        except KeyboardInterrupt as error:
            raise self._interruption.cause or error from None
        if self._errors:
            raise self._errors[0]

    def each(self, function: Callable[[Any], None], items: Sequence[Any]) -> None:
        """Call `function` on each item."""

        def call(item: Any) -> None:
            try:
                # scikit-learn's settings are each thread's own.
                with self._interruption.watching(), config_context(**self._config):
                    self.check()
                    function(item)
            except Exception as error:  # if `run_tasks` saw it, its wait would be deaf to Ctrl-C
                if not self._errors:
                    self._errors.append(error)

        n_threads = min(self.size, len(items))
        if n_threads > 1:  # the outer loops may have taken some
            n_threads = min(n_threads, pool_for(self.size).size)
        run_tasks(call, items, n_threads, self._interruption)
        self.check()

    @contextlib.contextmanager
    def fitting(self) -> Iterator[None]:
        """Count as one of the fits at once, since nested loops may have taken more threads."""
        while not self._free_fits.acquire(timeout=0.25):
            self.check()
        self.check()
        yield
        self._free_fits.release()  # not after an error, which no other fit is to follow

    def check(self) -> None:
        """Give up, if any thread has."""
        if self._interruption.is_set():
            raise KeyboardInterrupt
        if self._errors:
            raise CancelledError


class _Interruption(threading.Event):
    """A signal to stop, which raises `KeyboardInterrupt` in the threads that are watching."""

    def __init__(self) -> None:
        super().__init__()
        self.cause: BaseException | None = None
        self._lock, self._threads = threading.RLock(), set[int]()

    def set(self) -> None:
        with self._lock:
            if not self.is_set():
                self.cause = sys.exception()
                super().set()
                for thread in self._threads - {threading.get_ident()}:
                    _raise_in_thread(thread, KeyboardInterrupt)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Let this thread be interrupted within the block, and never after it."""
        own = threading.get_ident()
        is_outermost = own not in self._threads
        try:
            with self._lock:
                self._threads.add(own)
            yield
        finally:
            if is_outermost:
                # An exception that was sent meanwhile arrives with this call. Withdrawing it
                # instead would hang Python 3.11 under a profiler or a debugger.
                with self._lock:
                    self._threads.discard(own)
