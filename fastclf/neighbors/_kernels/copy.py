"""Copies of the training rows: as they are, or at unit length."""

import math

import numpy as np

from ..._core.jit import Array, kernel
from ..._core.parallel import Chunk, chunked


@chunked
def copy_bytes(chunk: Chunk, source: Array, target: Array) -> None:
    """Copy a chunk of one flat array to another."""
    given, own = source[chunk.start : chunk.stop], target[chunk.start : chunk.stop]
    for i in range(len(given)):
        own[i] = given[i]


@kernel
def write_unit_rows(X: Array, zero_axis: int, out: Array) -> None:
    """Write each dense row over its norm to `out` (rows, columns + 2), which holds zeros.

    A row of zeros gets a 1 at `zero_axis` instead.
    """
    for row in range(len(X)):
        x, unit, scale, square = X[row], out[row], 1.0, 0.0
        for column in range(len(x)):
            square += np.float64(x[column]) ** 2
        if not 1e-200 < square < 1e200:  # where squares may have left the range of float64
            largest = square = 0.0
            for value in x:
                largest = max(largest, abs(np.float64(value)))
            scale = 1 / largest if largest > 1e-300 else 1.0
            for column in range(len(x)):
                unit[column] = x[column] * scale
            for column in range(len(x)):
                square += unit[column] ** 2
        if square:
            factor = scale / math.sqrt(square)
            for column in range(len(x)):
                unit[column] = x[column] * factor
        else:
            unit[zero_axis] = 1
