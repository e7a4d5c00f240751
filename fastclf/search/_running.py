"""A search's tasks in this process, within its memory, or on joblib's workers."""

import math
from collections import deque
from collections.abc import Collection
from typing import Any

import joblib
from sklearn.utils.parallel import Parallel, delayed

from .._base.machine import core_limit, free_memory
from .._base.state import is_ours
from .._base.threads import concurrent_threads
from ._folds import Data
from ._plan import Task, cut_for
from ._scoring import Outcome, Scoring
from ._threads import Threads
from ._trials import FoldTrial, Record, Trials

# Of the free memory: once for the folds' rows, and once for what the groups keep.
_SHARE_OF_MEMORY = 0.25
_COPIES_OF_A_FOLD = 3  # as cut out, as transformed, and as a fit packs it


def run(search: Any, tasks: list[Task], data: Data, scoring: Scoring, record: Record) -> None:
    """Run the tasks. Other libraries' models may hold the GIL or a global seed, so get joblib."""
    backend, _ = joblib.parallel.get_active_backend()
    is_on_dask = type(backend).__name__ == "DaskDistributedBackend"
    if not is_on_dask and all(is_ours(own.last) for task in tasks for own in task.candidates):
        _run_here(tasks, data, scoring, record, concurrent_threads(search.n_jobs), free_memory())
    elif (n_workers := joblib.effective_n_jobs(search.n_jobs)) == 1:
        _run_here(tasks, data, scoring, record, 1, free_memory())
    else:
        most_bytes = _bytes_of_a_thread(backend.client) if is_on_dask else math.inf
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(search.n_jobs, pre_dispatch=search.pre_dispatch, return_as=return_as)
        call, parts = delayed(_run_on_worker), cut_for(n_workers, tasks)
        for outcomes in parallel(call(task, data, scoring, most_bytes) for task in parts):
            for outcome in outcomes:
                record(outcome)


def _bytes_of_a_thread(client: Any) -> float:
    """Return a thread's part of its Dask worker's limit, past which the worker is killed."""
    workers = client.scheduler_info()["workers"].values()
    parts = (own["memory_limit"] / own["nthreads"] for own in workers if own["memory_limit"])
    return min(parts, default=math.inf)


def _run_on_worker(task: Task, data: Data, scoring: Scoring, most_bytes: float) -> list[Outcome]:
    """Run one task, with as much of the memory as it has of the cores, up to `most_bytes`."""
    n_bytes = min(most_bytes, free_memory() * concurrent_threads(None) / core_limit())
    outcomes: list[Outcome] = []
    # Under Dask's backend, a ColumnTransformer would send the fold on to other workers.
    with joblib.parallel_config(backend="threading", n_jobs=1):
        _run_here([task], data, scoring, outcomes.append, 1, n_bytes)
    return outcomes


def _run_here(
    tasks: list[Task], data: Data, scoring: Scoring, record: Record, n_threads: int, n_bytes: float
) -> None:
    """Run the tasks across folds, and then fold by fold the others and all that those left.

    Where memory allows fewer fits at once than there are cores, the rest work within the fits.
    """
    budget = _SHARE_OF_MEMORY * n_bytes
    threads = Threads(max(1, min(n_threads, int(budget / (_COPIES_OF_A_FOLD * data.n_bytes)))))
    trials = Trials(data, scoring, record, threads)
    across = [task for task in tasks if task.spans_folds]
    queue = deque(task for task in tasks if not task.spans_folds)

    def spare_bytes(tasks: Collection[Task]) -> float:
        return budget / min(threads.size, sum(len(task.groups) for task in tasks) or 1)

    def fit_across_folds(task: Task) -> None:
        queue.extend(trials.fit_across_folds(task, spare))

    def fit_next_fold(_: int) -> None:
        with threads.foreign_code:  # in order, since earlier steps may draw from the global seed
            trial = FoldTrial(trials, queue.popleft(), spare)
        trial.run()

    with threads.running():
        spare = spare_bytes(across)
        threads.each(fit_across_folds, across)
        spare = spare_bytes(queue)
        threads.each(fit_next_fold, range(len(queue)))
