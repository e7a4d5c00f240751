"""LLVM's code generator for this process's level. Numba's own is left to the user's code."""

import functools
from typing import Any

from numba.core import codegen

from .cpu import LEVEL


class _LevelCodegen(codegen.JITCPUCodegen):
    def _get_host_cpu_name(self) -> str:
        return LEVEL.cpu

    def _get_host_cpu_features(self) -> str:
        return ",".join(LEVEL.features)


@functools.cache
def level_codegen() -> Any:
    """Call it under Numba's compiler lock."""
    return _LevelCodegen("fastclf")
