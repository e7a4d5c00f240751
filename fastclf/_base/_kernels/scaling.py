"""Standardising dense rows."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked


@chunked
def standardise_rows(chunk: Chunk, X: Array, centre: Array, units: Array, out: Array) -> None:
    """Write (x - centre) / units to `out`, in float64."""
    for row in range(chunk.start, chunk.stop):
        for column in range(X.shape[1]):
            out[row, column] = (X[row, column] - centre[column]) / units[column]
