"""The level that this process compiles for, and its vector unit.

The shapes of tiles and panels follow from it, in Python too, so all kernels have the same.
"""

import os

from numba.core import config

from . import cache_files, levels
from .levels import Level

VARIABLE = "FASTCLF_CPU"


def requested_level() -> Level | None:
    """The level that the environment names, if any."""
    if name := os.environ.get(VARIABLE):
        if (level := levels.named(name)) not in levels.runnable():
            best = levels.runnable()[0].name
            raise ValueError(f"{VARIABLE} is {name!r}, which this CPU can't run. It has {best!r}.")
        return level
    return None if config.CPU_NAME is None and config.CPU_FEATURES is None else levels.of_numba()


def _best_level() -> Level:
    """The best that was precompiled, or else the CPU's own. Other entries have no say."""
    runnable = levels.runnable()
    return next(filter(cache_files.is_precompiled, runnable), runnable[0])


LEVEL = requested_level() or _best_level()


def _vector_unit() -> tuple[int, int]:
    if "+avx512f" in LEVEL.features:
        return 64, 32
    if "+avx" in LEVEL.features:
        return 32, 16
    return 16, 32 if levels.IS_ARM else 16


REGISTER_BYTES, N_REGISTERS = _vector_unit()
HAS_VNNI = ("+avx512vnni" if REGISTER_BYTES == 64 else "+avxvnni") in LEVEL.features
CACHE_LINE_BYTES = 64
