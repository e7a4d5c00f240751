"""A search's tasks on our threads, or on joblib's workers."""

import contextlib
import ctypes
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import joblib
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from .._base.machine import core_limit, free_memory
from .._base.state import is_ours
from .._base.threads import concurrent_threads, run_tasks
from ._folds import Data
from ._plan import Task, cut_for
from ._scoring import Outcome, Scoring
from ._trials import Record, Trials

# Of the free memory: once for the folds' rows, and once for what the groups keep.
_SHARE_OF_MEMORY = 0.25
_COPIES_OF_A_FOLD = 3  # as cut out, as transformed, and as a fit packs it

_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


def run(search: Any, tasks: list[Task], data: Data, scoring: Scoring, record: Record) -> None:
    """Run the tasks. Other libraries' models may hold the GIL or a global seed, so get joblib."""
    backend, _ = joblib.parallel.get_active_backend()
    models = (own.last for task in tasks for group in task.groups for own in group.candidates)
    if all(map(is_ours, models)) and type(backend).__name__ != "DaskDistributedBackend":
        _run_on_threads(concurrent_threads(search.n_jobs), tasks, data, scoring, record)
        return
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(search.n_jobs, pre_dispatch=search.pre_dispatch, return_as=return_as)
    tasks = cut_for(joblib.effective_n_jobs(search.n_jobs), tasks)
    # The table goes apart, so that joblib can map it, or send it to each worker once.
    rest = data._replace(X=None)
    for outcomes in parallel(delayed(run_apart)(task, data.X, rest, scoring) for task in tasks):
        for outcome in outcomes:
            record(*outcome)


def run_apart(task: Task, X: Any, rest: Data, scoring: Scoring) -> list[tuple[int, int, Outcome]]:
    """Run one task on a worker, with as much of the memory as that has of the cores."""
    outcomes: list[Any] = []
    spare_bytes = _SHARE_OF_MEMORY * free_memory() * concurrent_threads(None) / core_limit()
    Trials(rest._replace(X=X), scoring, lambda *own: outcomes.append(own), spare_bytes).run(task)
    return outcomes


def _run_on_threads(
    n_threads: int, tasks: list[Task], data: Data, scoring: Scoring, record: Record
) -> None:
    budget, stop, config = _SHARE_OF_MEMORY * free_memory(), _Interruption(), get_config()
    n_folds_at_once = int(min(n_threads, max(1, budget // (_COPIES_OF_A_FOLD * _n_bytes(data.X)))))

    def each(function: Callable[[Any], None], items: list[Any], most: int = n_threads) -> None:
        def call(item: Any) -> None:
            with stop.watching(), config_context(**config):  # which is each thread's own
                function(item)

        run_tasks(call, items, min(most, len(items)), stop)
        if stop.is_set():
            raise KeyboardInterrupt  # in a task, after another's error

    n_groups_at_once = min(n_threads, sum(len(task.groups) for task in tasks))
    trials = Trials(data, scoring, record, budget / n_groups_at_once, each, threading.RLock())
    # scikit-learn's input checks change the filters for a moment, and threads can mix that up.
    with warnings.catch_warnings():
        try:
            each(trials.run, tasks, n_folds_at_once)
        except KeyboardInterrupt:
            raise stop.cause or KeyboardInterrupt from None


def _n_bytes(X: Any) -> float:
    if sparse.issparse(X):
        return 2.0 * X.data.nbytes + 1
    if hasattr(X, "nbytes"):
        return X.nbytes + 1.0
    return 8.0 * X.shape[0] * X.shape[-1] + 1 if hasattr(X, "shape") else sys.getsizeof(X)


class _Interruption(threading.Event):
    """A signal to stop that reaches the other threads' fits as Ctrl-C would, since none looks."""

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
                if self.is_set():
                    raise KeyboardInterrupt
            yield
        finally:
            if is_outermost:
                # An exception that was sent meanwhile arrives with this call. Withdrawing it
                # instead would hang Python 3.11 under a profiler or a debugger.
                with self._lock:
                    self._threads.discard(own)
