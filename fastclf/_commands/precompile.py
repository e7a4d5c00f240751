"""Filling the cache of kernels, on all cores.

For a level that this CPU can run, processes of that level take the models' routes. For any other,
the routes are taken at this CPU's own level, and the builds that they needed are compiled again.
"""

import contextlib
import difflib
import multiprocessing
import os
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from tqdm import tqdm

from .._base.machine import free_memory
from .._base.threads import thread_count
from .._core import cache_files, cpu, levels
from .._core.levels import Level
from .._models import MODELS
from ..io import load
from . import jobs, workers
from .workers import Build

Job = Callable[[], None]
_WORKER_BYTES = 2**30


def run(targets: Sequence[str], level_names: Sequence[str], trusted: Sequence[str]) -> None:
    """Compile for those models and files, or for all models, and for those levels, or this one."""
    todo, folder = jobs_for(targets, trusted), _writable_folder()
    own = cpu.requested_level() or levels.runnable()[0]
    for level in map(levels.named, dict.fromkeys(level_names)) if level_names else [own]:
        if level == own or level in levels.runnable():
            _work(todo, folder, level)
        else:
            builds = _work(todo, folder, own, is_final=False)
            _work(_jobs_by_module(builds), folder, level)
        print(f"The kernels for {level.name} are in {folder}")


def jobs_for(targets: Sequence[str], trusted: Sequence[str] = ()) -> list[Job]:
    models = {model.name: model for model in MODELS}
    todo: list[Job] = [jobs.start_threads]
    for target in dict.fromkeys(targets or models):
        if target in models:
            todo += jobs.of_model(models[target])
        elif Path(target).is_file():
            todo += _jobs_for_file(target, trusted)
        else:
            close = difflib.get_close_matches(target, models, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The models: {', '.join(models)}."
            raise SystemExit(f"{target} is neither a model nor a file. {hint}")
    if not targets or models.keys() & set(targets):
        todo.append(jobs.prepare_many_rows)
    # Jobs that are alike would compile the same kernels at the same time.
    random.Random(0).shuffle(todo)
    return todo


def _jobs_for_file(path: str, trusted: Sequence[str]) -> list[Job]:
    try:
        stored = load(path, trusted=trusted)
    except (OSError, ValueError, ImportError) as error:
        raise SystemExit(str(error)) from error
    if not (found := jobs.models_in(stored)):
        raise SystemExit(f"{path} holds no fitted model of fastclf's.")
    return [job for model in found for job in jobs.of_fitted(model)]


def _jobs_by_module(builds: set[Build]) -> list[Job]:
    """A module's kernels share their callees, which a process compiles once."""
    by_module = defaultdict(list)
    for build in builds:
        by_module[build.module].append(build)
    groups = sorted(by_module.values(), key=len, reverse=True)
    return [partial(workers.compile_all, group) for group in groups]


def _work(todo: list[Job], folder: Path, level: Level, *, is_final: bool = True) -> set[Build]:
    """Run the jobs in new processes, and return the builds that they needed."""
    n_workers = min(thread_count(None), len(todo), _workers_that_fit())
    setup = folder, level.name if level in levels.known() else None
    context, builds = multiprocessing.get_context("spawn"), set[Build]()
    executor = ProcessPoolExecutor(n_workers, context, workers.start, setup)
    try:
        futures = [executor.submit(workers.run, job) for job in todo]
        # A build's log gets no bar.
        for future in tqdm(as_completed(futures), level.name, len(todo), unit="job", disable=None):
            builds |= future.result()
        if is_final:
            executor.submit(workers.finish).result()
    finally:
        executor.shutdown(cancel_futures=True)
    return builds


def _workers_that_fit() -> int:
    return max(1, int(free // _WORKER_BYTES)) if (free := free_memory()) else thread_count(None)


def _writable_folder() -> Path:
    for folder in cache_files.own_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    raise SystemExit(f"{folder} can't be written. Set NUMBA_CACHE_DIR to a folder that can.")
