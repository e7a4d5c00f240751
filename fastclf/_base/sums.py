"""Partial sums: clearing them and adding them up, on all threads."""

import math
from typing import Any

import numpy as np

from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.simd import aligned_empty, aligned_zeros
from .._core.sums import add_partial_sums, clear

_CHUNK_VALUES, _CLEARED_BYTES = 2**15, 2**18


def shared_zeros(pool: ThreadPool, shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Return `aligned_zeros` that the threads clear, and whose page faults they share."""
    n_bytes = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if pool.size == 1 or n_bytes < 4 * _CLEARED_BYTES:
        return aligned_zeros(shape, dtype)
    out, size = aligned_empty(shape, dtype), max(_CLEARED_BYTES, n_bytes // (4 * pool.size))
    clear(pool, n_bytes, size, out.reshape(-1).view(np.uint8))
    return out


def add_to_targets(pool: ThreadPool, parts: Array, targets: Array, out: Array) -> None:
    """Add each of `parts`, in turn, to `out[target]`. Both are contiguous."""
    if parts.size:
        parts, size = parts.reshape(len(parts), -1), max(64, _CHUNK_VALUES // len(parts))
        add_partial_sums(pool, parts.shape[1], size, parts, targets, out.reshape(len(out), -1))


def add_up(pool: ThreadPool, parts: Array) -> Array:
    """Return `parts.sum(axis=0)`, on all threads."""
    if len(parts) == 1:
        return parts[0]
    total = np.zeros_like(parts[:1])
    add_to_targets(pool, parts, np.zeros(len(parts), np.intp), total)
    return total[0]
