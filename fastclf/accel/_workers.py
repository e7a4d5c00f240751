"""Passing the patch on to other processes. A forked one has it already."""

import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

_KEY = "fastclf.accel"


class _CalledOnUnpickling:
    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return self._function, ()


def call_in_workers(function: Callable[[], None] | None) -> None:
    """Have the workers of joblib and multiprocessing call `function` as they start, or nothing."""
    # Each new process gets a pickle of this dictionary, whichever library starts it.
    process: Any = multiprocessing.current_process()
    process._config[_KEY] = function and _CalledOnUnpickling(function)
    # joblib keeps its workers for the next call, unless that one's arguments seem to differ.
    if executor := sys.modules.get("joblib.executor"):
        vars(executor)["_executor_args"] = {}
