"""From floats to their ranks, through integer keys that have the same order.

A column with few distinct keys is numbered through a hash table, and only those keys are sorted.
"""

from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline, inner
from ..._core.parallel import Chunk, chunked
from ..._core.random import fibonacci_hash
from .sort import key_range, radix_sort
from .state import SAMPLE_MASK


class RankScratch(NamedTuple):
    """Each worker's memory. All shapes are after the first axis, which is the worker."""

    entries: Array  # (2, rows)
    buckets: Array
    distinct: Array  # as many keys as the hash table may take
    table: Array  # of a power of two, up to 2¹⁶, that is well above their number
    numbers: Array  # (rows,): each key's position in `distinct`


@chunked
def transpose_to_keys(chunk: Chunk, X: Array, first: int, infinity: int, keys: Array) -> None:
    """Write a chunk of the rows to `keys` (columns, rows), from the `first` column on.

    `X` and `infinity` are floats, viewed as integers. NaN gets the key `infinity`.
    """
    rows, magnitude_bits = X[chunk.start : chunk.stop], np.iinfo(X.dtype).max
    for column in range(len(keys)):
        own, at = keys[column, chunk.start : chunk.stop], np.uint64(first + column)
        for i in range(len(rows)):
            size = rows[i, at] & magnitude_bits
            own[i] = infinity if size > infinity else -size if rows[i, at] < 0 else size


@inner
def _sort(entries: Array, spare: Array, buckets: Array) -> None:
    low, high = key_range(entries)
    if low < high and radix_sort((entries, spare), len(entries), low, high - low + 1, buckets):
        for i in range(len(entries)):
            entries[i] = spare[i]


@inline
def _sort_low_halves(keys: Array, entries: Array, spare: Array, buckets: Array) -> None:
    """Finish sorting by 64-bit `keys`, whose high halves the `entries` are sorted by."""
    start = 0
    for stop in range(1, len(entries) + 1):
        if stop < len(entries) and entries[stop] >> 32 == entries[start] >> 32:
            continue
        run, start = entries[start:stop], stop
        if len(run) > 1:
            for i in range(len(run)):
                row = run[i] & SAMPLE_MASK
                run[i] = ((np.int64(keys[row]) & SAMPLE_MASK) - 2**31) << 32 | row
            _sort(run, spare, buckets)


@inner
def _rank_by_sorting(keys: Array, infinity: int, buffers: Array, buckets: Array) -> int:
    """Replace the keys by their ranks. Return how many distinct ones are below `infinity`."""
    entries, low_bits = buffers[0, : len(keys)], 8 * keys.itemsize - 32
    for row in range(len(keys)):
        entries[row] = np.int64(keys[row]) >> low_bits << 32 | row
    _sort(entries, buffers[1], buckets)
    if low_bits:
        _sort_low_halves(keys, entries, buffers[1], buckets)
    rank, last = -1, np.int64(-infinity)
    for entry in entries:
        at = np.uint64(entry & SAMPLE_MASK)
        rank, last = rank + (keys[at] != last), np.int64(keys[at])
        keys[at] = rank
    return rank + (last != infinity)


@inline
def _number_keys(keys: Array, distinct: Array, table: Array, numbers: Array) -> int:
    """Write the `distinct` keys and each key's number. Return how many, or 0 if they don't fit."""
    count, mask = 0, np.uint64(len(table) - 1)
    for i in range(len(table)):
        table[i] = -1
    for i in range(len(keys)):
        at = (fibonacci_hash(np.uint64(keys[i])) >> np.uint64(48)) & mask
        while table[at] >= 0 and distinct[np.uint16(table[at])] != keys[i]:
            at = (at + np.uint64(1)) & mask
        if table[at] < 0:
            if count == len(distinct):
                return 0
            table[at], distinct[count], count = count, keys[i], count + 1
        numbers[i] = table[at]
    return count


@chunked
def rank_keys(
    chunk: Chunk, all_keys: Array, infinity: int, scratch: RankScratch, counts: Array
) -> None:
    """Replace a chunk of the columns' keys by their ranks, and count their known values."""
    buffers, buckets = scratch.entries[chunk.worker], scratch.buckets[chunk.worker]
    distinct, numbers = scratch.distinct[chunk.worker], scratch.numbers[chunk.worker]
    for column in range(chunk.start, chunk.stop):
        keys = all_keys[column]
        n_distinct = _number_keys(keys, distinct, scratch.table[chunk.worker], numbers)
        to_sort = distinct[:n_distinct] if n_distinct else keys
        counts[column] = _rank_by_sorting(to_sort, infinity, buffers, buckets)
        for i in range(len(keys) if n_distinct else 0):
            keys[i] = distinct[numbers[i]]


@chunked
def copy_ranks(chunk: Chunk, wide: Array, ranks: Array) -> None:
    """Copy a chunk of the columns to `ranks` (columns, rows), whose type may be narrower."""
    for column in range(chunk.start, chunk.stop):
        for row in range(wide.shape[1]):
            ranks[column, row] = wide[column, row]
