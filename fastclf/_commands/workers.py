"""The processes that precompile. Importing this module leaves their level open."""

import importlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Build(NamedTuple):
    """A kernel, for some types of arguments."""

    module: str
    kernel: str
    signature: Any


def start(folder: Path, level_name: str | None) -> None:
    """Compile into `folder`. If this CPU lacks the level, give the process only `compile_all`."""
    # Two threads reach the parallel routes, even where the machine has one core.
    os.environ |= {"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    from .._core import cache_files, levels

    cache_files.use_only(folder)
    if level_name:
        os.environ["FASTCLF_CPU"] = level_name
        levels.host_features |= set(levels.named(level_name).features)


def run(job: Callable[[], None]) -> set[Build]:
    """Do a job, and return all the builds that this process has needed so far."""
    from .._core.jit import KERNELS

    with warnings.catch_warnings(action="ignore"):
        job()
    return {
        Build(kernel.py_func.__module__, name, signature)
        for name, kernel in KERNELS.items()
        for signature in kernel.stats.cache_hits | kernel.stats.cache_misses
    }


def compile_all(builds: list[Build]) -> None:
    """Compile without running."""
    from .._core.jit import KERNELS

    importlib.import_module("fastclf._core.pool.workers")  # which makes two kernels of another's
    for build in builds:
        importlib.import_module(build.module)
        KERNELS[build.kernel].compile(build.signature)


def finish() -> None:
    from .._core import cache_files, cpu

    cache_files.mark_precompiled(cpu.LEVEL)
