"""Shuffling rows within windows."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.random import bits, shuffle


@chunked
def shuffle_windows(chunk: Chunk, seed: int, size: int, rows: Array) -> None:
    """Permute each of a chunk of the windows in place. The last takes the rows that are left."""
    for number in range(chunk.start, chunk.stop):
        stop = (number + 1) * size
        shuffle(
            bits(seed, number),
            rows[number * size : stop if stop + size <= len(rows) else len(rows)],
        )
