"""Copying the training rows on many threads, which also share the page faults."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked


@chunked
def copy_bytes(chunk: Chunk, source: Array, target: Array) -> None:
    """Copy a chunk of one flat array to another."""
    given, own = source[chunk.start : chunk.stop], target[chunk.start : chunk.stop]
    for i in range(len(given)):
        own[i] = given[i]
