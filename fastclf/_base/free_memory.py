"""The memory that this process could take now, on the machine and within its control groups."""

import math
import re
from pathlib import Path

from .machine import _control_groups, _numbers_in, _read, memory_limit

_MEMINFO = Path("/proc/meminfo")
_ASSUMED_FREE = 0.25  # of all memory, where the system doesn't say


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
