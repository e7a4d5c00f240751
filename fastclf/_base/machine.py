"""The memory and the cores that this process may use.

Containers, Slurm and systemd set limits on a control group. Those of the process's own group hold,
and so do those of each group above it. Limits are read once, since that is too slow for every call.
"""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import joblib

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMINFO = Path("/proc/meminfo")
_ASSUMED_FREE = 0.25  # of all memory, where the system doesn't say


@functools.cache
def memory_limit() -> float:
    """Return the bytes of the machine or of the job: infinite if the system doesn't say."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups("memory"):
        limits += _numbers_in(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def free_memory() -> float:
    """Return the bytes that are free, or 0 if nothing is known."""
    if found := re.search(r"MemAvailable:\s*(\d+) kB", _read(_MEMINFO)):
        free = [1024.0 * int(found[1])]
    else:
        free = [_ASSUMED_FREE * memory_limit() if memory_limit() < math.inf else 0.0]
    for group in _control_groups("memory"):
        limits = _numbers_in(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        used = sum(_numbers_in(group, "memory.current", "memory.usage_in_bytes"))
        # Files that were read long ago count as used, but give way.
        idle = re.search(r"^inactive_file (\d+)", _read(group / "memory.stat"), re.MULTILINE)
        free += [limit - used + (int(idle[1]) if idle else 0) for limit in limits]
    return max(0.0, min(free))


@functools.cache
def core_limit() -> int:
    """Return the cores of the machine, or the job's CPU quota, rounded up."""
    limits = [joblib.cpu_count()]
    for group in _control_groups("cpu"):
        match _numbers_in(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return int(min(limits))


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and its ancestors, in cgroups v1 and v2."""
    for line in _read(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = _CGROUPS / controller if controllers else _CGROUPS, PurePosixPath(path)
            yield from (root / group.relative_to("/") for group in (own, *own.parents))


def _numbers_in(group: Path, *files: str) -> list[int]:
    """Return the numbers in those files. "max" and -1, which mean no limit, are left out."""
    return [int(word) for file in files for word in _read(group / file).split() if word.isdecimal()]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
