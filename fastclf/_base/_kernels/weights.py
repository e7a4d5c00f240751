"""Making and summing the weights of many rows."""

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked


@chunked
def fill_ones(chunk: Chunk, weights: Array) -> None:
    weights[chunk.start : chunk.stop] = 1


@chunked
def sum_by_class(chunk: Chunk, codes: Array, weights: Array, sums: Array) -> None:
    """Add to `sums` (chunks, 4, classes). Four rows at once don't wait for one sum."""
    for row in range(np.uint64(chunk.start), np.uint64(chunk.stop)):
        sums[chunk.number, row & np.uint64(3), np.uint64(codes[row])] += weights[row]
