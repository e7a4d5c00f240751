"""Sorting entries, `key << 32 | sample`, by a radix sort on their keys."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..._core.jit import Array, inline

MOST_DIGIT_BITS = 11
_FEW_ENTRIES = 32


@inline
def key_range(entries: Array) -> tuple[Any, Any]:
    """Return the lowest key and the highest, as int64."""
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(len(entries)):
        low, high = min(low, np.int32(entries[i] >> 32)), max(high, np.int32(entries[i] >> 32))
    return np.int64(low), np.int64(high)


@inline
def radix_sort(
    buffers: tuple[Array, Array], count: int, low: int, span: int, buckets: Array
) -> int:
    """Sort `count` entries of the first of two `buffers`. Return the one in which they end up.

    Their keys are from `low` to below `low + span`, and not all the same.
    """
    if count <= _FEW_ENTRIES:  # each goes straight to its place, without a branch
        entries = buffers[0][:count]
        for entry in entries:
            place = 0
            for i in range(count):
                place += entries[i] < entry
            buffers[1][np.uint64(place)] = entry
        return 1
    n_bits, most = 64 - leading_zeros(span - 1), min(MOST_DIGIT_BITS, 66 - leading_zeros(count))
    n_passes = -(-n_bits // most)
    digit_bits = -(-n_bits // n_passes)
    mask, base = (1 << digit_bits) - 1, low << 32
    for digit in range(n_passes):
        source, target = buffers[digit & 1][:count], buffers[~digit & 1]
        shift = 32 + digit * digit_bits
        for i in range(mask + 1):
            buckets[i] = 0
        for entry in source:
            buckets[np.uint64((entry - base) >> shift & mask)] += 1
        start = 0
        for i in range(mask + 1):
            buckets[i], start = start, start + buckets[i]
        for entry in source:
            bucket = np.uint64((entry - base) >> shift & mask)
            target[np.uint64(buckets[bucket])] = entry
            buckets[bucket] += 1
    return n_passes & 1
