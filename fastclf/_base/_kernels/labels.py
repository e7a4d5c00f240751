"""A hash table of labels, with linear probing.

`keys` (rows, words) holds each label's bytes. `table` has a power of two of slots, more than there
are keys in it. A slot holds a row that has its key, or -1.
"""

import numpy as np

from ..._core.jit import Array, inline, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.random import GOLDEN, fibonacci_hash


@kernel
def insert_keys(keys: Array, rows: Array, table: Array) -> None:
    """Give the key of each of `rows` a slot."""
    for row in rows:
        table[_slot_of(keys, row, table)] = row


@chunked
def look_up_keys(
    chunk: Chunk, keys: Array, table: Array, slot_codes: Array, codes: Array, least: Array
) -> None:
    """Write the code of each row's slot, and the least such to `least[chunk.number]`."""
    smallest = 0
    for row in range(np.uint64(chunk.start), np.uint64(chunk.stop)):
        code = slot_codes[_slot_of(keys, row, table)]
        codes[row], smallest = code, min(smallest, code)
    least[chunk.number] = smallest


@inline
def _slot_of(keys: Array, row: int, table: Array) -> np.uint64:
    """Return the slot that has this row's key, or else the empty one that would take it."""
    mixed, mask = np.uint64(keys[row, 0]), np.uint64(len(table) - 1)
    for word in range(1, keys.shape[1]):
        mixed = mixed * GOLDEN + np.uint64(keys[row, word])
    slot = (fibonacci_hash(mixed) >> np.uint64(32)) & mask
    while table[slot] >= 0 and not _are_equal(keys, row, np.uint64(table[slot])):
        slot = (slot + np.uint64(1)) & mask
    return slot


@inline
def _are_equal(keys: Array, row: int, other: np.uint64) -> bool:
    is_equal = keys[row, 0] == keys[other, 0]
    for word in range(1, keys.shape[1]):
        if keys[row, word] != keys[other, word]:
            return False
    return is_equal
