"""Comparing the indexes of two frames chunk by chunk, and looking rows up by them.

Both go by the labels' 64-bit hashes, which serve every type of index alike.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.jit import Array

_MODULUS = 2**64


def has_index(table: Any) -> bool:
    """Tell whether `table` is a frame or a series, of Dask or of pandas."""
    return hasattr(getattr(table, "_meta", table), "iloc")


def _hashes(chunk: Any) -> Array:
    return pd.util.hash_pandas_object(chunk.index, index=False).to_numpy()


class ChunkIndex(NamedTuple):
    """A checksum of one chunk's index."""

    length: int
    label_sum: int
    ordered_sum: int  # of each label times its position
    first_number: int  # where the index could be a count of rows, and else -1
    is_unique: bool

    @classmethod
    def of(cls, chunk: Any) -> "ChunkIndex":
        hashes, index = _hashes(chunk), chunk.index
        is_count = index.name is None and index.dtype.kind == "i" and index.is_monotonic_increasing
        return cls(
            len(index),
            int(hashes.sum()),
            int(hashes @ np.arange(len(index), dtype=np.uint64)),
            int(index[0]) if is_count and len(index) else -1,
            bool(np.diff(np.sort(hashes)).all()),
        )


class IndexSummary:
    """What the checksums of its chunks say about a whole index."""

    def __init__(self, chunks: list[ChunkIndex]) -> None:
        self.edges = np.cumsum([0, *(own.length for own in chunks)])
        placed = list(zip(self.edges[:-1].tolist(), chunks, strict=True))
        self.labels_by_chunk = [own.label_sum for own in chunks]
        self.labels = sum(self.labels_by_chunk) % _MODULUS
        self.order = sum(own.ordered_sum + at * own.label_sum for at, own in placed) % _MODULUS
        firsts = [(at, own.first_number) for at, own in placed if own.length]
        self.counts_all_rows = all(at == first for at, first in firsts)
        # A merge numbers the rows of each partition from 0, whichever rows they are.
        is_reset = sum(first == 0 for _, first in firsts) >= min(2, len(firsts))
        self.names_rows = not is_reset and all(own.is_unique for own in chunks)


def lookup_table(chunks: list[Any]) -> tuple[Array, Array]:
    """Return the sorted hashes of a series' index, and its values in that order."""
    hashes = np.concatenate([_hashes(chunk) for chunk in chunks])
    order = hashes.argsort()
    return hashes[order], np.concatenate(chunks)[order]


def look_up(table: tuple[Array, Array], chunk: Any, refusal: str) -> Array:
    """Return the value of each of the chunk's rows. Raise the `refusal` unless each has one."""
    hashes, values = table
    wanted = _hashes(chunk)
    starts = hashes.searchsorted(wanted)
    if (hashes.searchsorted(wanted, "right") != starts + 1).any():
        raise ValueError(refusal)
    return values[starts]
