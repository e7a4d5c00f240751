"""SplitMix64, on arrays of keys and counters."""

from typing import Any

import numpy as np


def bits(key: Any, counter: Any) -> Any:
    key, counter = (np.atleast_1d(part).astype(np.uint64) for part in (key, counter))
    z = key + (counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def uniform(key: Any, counter: Any) -> Any:
    return (bits(key, counter) >> 11) / 2**53


def approx_normal(key: Any, counter: Any) -> Any:
    """The sum of the four 16-bit parts, standardised."""
    parts = bits(key, counter)[..., None].view(np.uint16)
    return (parts.sum(axis=-1) - 2.0 * 0xFFFF) * (3**0.5 / 2**16)


def shuffle(key: Any, items: Any) -> Any:
    """A permuted copy, by Fisher and Yates's method."""
    places, items = np.arange(len(items))[:0:-1], items.tolist()
    others = (uniform(key, places) * (places + 1)).astype(int)
    for last, other in zip(places.tolist(), others.tolist(), strict=True):
        items[last], items[other] = items[other], items[last]
    return np.array(items)
