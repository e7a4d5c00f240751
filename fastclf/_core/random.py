"""Random numbers that depend only on a key and a counter, so any thread may draw any of them.

The bits are those of SplitMix64 (Steele, Lea and Flood, 2014), seeded with the key.
"""

import numpy as np

from .jit import Array, inline

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def bits(key: int, counter: int) -> np.uint64:
    """Draw 64 random bits, which can be the key of a further stream."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * _MIXERS[0]
    z = (z ^ (z >> np.uint64(27))) * _MIXERS[1]
    return z ^ (z >> np.uint64(31))


@inline
def fibonacci_hash(word: np.uint64) -> np.uint64:
    """Spread a key over the upper half of the result, from which a hash table takes its slot."""
    return (word ^ word >> np.uint64(32)) * GOLDEN


@inline
def uniform(key: int, counter: int) -> float:
    """Draw a number in [0, 1)."""
    return np.int64(bits(key, counter) >> np.uint64(11)) * 2.0**-53


@inline
def approx_normal(key: int, counter: int) -> float:
    """Draw a nearly normal number of mean 0 and variance 1: the sum of four uniform ones."""
    z = np.int64(bits(key, counter))
    total = (z & 0xFFFF) + (z >> 16 & 0xFFFF) + (z >> 32 & 0xFFFF) + (z >> 48 & 0xFFFF)
    return (total - 2 * 0xFFFF) * (3**0.5 / 2**16)


@inline
def shuffle(key: int, items: Array) -> None:
    """Permute `items` in place, by Fisher and Yates's method."""
    for last in range(len(items) - 1, 0, -1):
        other = int(uniform(key, last) * (last + 1))
        items[last], items[other] = items[other], items[last]
