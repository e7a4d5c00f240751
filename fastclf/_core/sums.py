"""Clearing sums, and adding up those of the chunks."""

from .jit import Array
from .parallel import Chunk, chunked


@chunked
def clear(chunk: Chunk, values: Array) -> None:
    values[chunk.start : chunk.stop] = 0


@chunked
def add_partial_sums(chunk: Chunk, parts: Array, targets: Array, out: Array) -> None:
    """Add a chunk of the columns of each row of `parts`, in turn, to its target row of `out`."""
    for part in range(len(parts)):
        values = parts[part, chunk.start : chunk.stop]
        sums = out[targets[part], chunk.start : chunk.stop]
        for column in range(len(values)):
            sums[column] += values[column]
