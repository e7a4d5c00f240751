"""The instruction sets that kernels are compiled for.

Code for a level runs on every CPU that has the level's instructions, whoever made it. So LLVM is
never told this CPU's name, which would switch on whatever else it has.
"""

import platform
import sys
from typing import NamedTuple

from llvmlite import binding
from numba.core import codegen, config


class Level(NamedTuple):
    """A target of LLVM."""

    name: str
    cpu: str  # which chooses the tuning, and implies no instructions beyond `features`
    features: tuple[str, ...]  # such as "+avx2"


def _features(names: str) -> tuple[str, ...]:
    return tuple(f"+{name}" for name in names.split())


# The levels of the x86-64 ABI.
_V2 = _features("cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2")
_V3 = _V2 + _features("avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave")
_V4 = _V3 + _features("avx512f avx512bw avx512cd avx512dq avx512vl")
_X86 = (
    Level("avx512-popcnt", "x86-64-v4", _V4 + _features("avx512vnni avx512vpopcntdq")),
    Level("avx512-vnni", "x86-64-v4", _V4 + _features("avx512vnni")),
    Level("avx512", "x86-64-v4", _V4),
    Level("avx2-vnni", "x86-64-v3", _V3 + _features("avxvnni")),
    Level("avx2", "x86-64-v3", _V3),
    Level("sse4", "x86-64-v2", _V2),
    Level("baseline", "x86-64", ()),
)
_ARM = (Level("neon", "generic", ()),)  # which every 64-bit ARM has

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
host_features = set(codegen.get_host_cpu_features().split(","))


def of_numba() -> Level:
    """Numba's own target: exactly this CPU, or what `NUMBA_CPU_NAME` and `_FEATURES` say."""
    cpu = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    listed = config.CPU_FEATURES
    features = codegen.get_host_cpu_features() if listed is None else listed
    return Level("exact", cpu, tuple(features.split(",")))


def known() -> tuple[Level, ...]:
    """This architecture's levels, the best first."""
    if sys.maxsize > 2**32 and (_IS_X86 or IS_ARM):
        return _ARM if IS_ARM else _X86
    return (of_numba(),)


def runnable() -> list[Level]:
    """The levels that this CPU can run, the best first."""
    return [own for own in known() if own.name == "exact" or host_features >= set(own.features)]


def named(name: str) -> Level:
    for level in known():
        if level.name == name:
            return level
    names = ", ".join(level.name for level in known())
    raise ValueError(f"{name!r} is no CPU level of {platform.machine()}, which has: {names}.")
