"""Products with a large matrix, without BLAS."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.tile import multiply


@chunked
def scale_by(chunk: Chunk, matrix: Array, factor: float, out: Array) -> None:
    """Write a chunk of the rows of `matrix * factor`."""
    for row in range(chunk.start, chunk.stop):
        values, own = matrix[row], out[row]
        for column in range(len(own)):
            own[column] = values[column] * factor


@chunked
def multiply_strip(chunk: Chunk, a: Array, b: Array, strips: Array, out: Array) -> None:
    """Write a chunk of the columns of `a @ b` to `out` (chunks, rows, the chunks' size).

    `b` may have any layout. `strips` (workers, rows of b, that size) is scratch.
    """
    strip, columns = strips[chunk.worker], b[:, chunk.start : chunk.stop]
    for row in range(len(b)):
        strip[row, columns.shape[1] :] = 0
        for column in range(columns.shape[1]):
            strip[row, column] = columns[row, column]
    multiply(a, strip, out[chunk.number])
