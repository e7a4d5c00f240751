"""Single passes over all rows of a matrix."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .jit import Array, inline
from .parallel import Chunk, chunked
from .rows import Matrix, entry, row_span
from .simd import (
    fma,
    full,
    lanes_in,
    lanes_where,
    largest,
    load,
    load_part,
    maximum,
    positions,
    total,
    where,
)
from .widening import Widening, widened


@inline
def _has_non_finite(values: Array) -> bool:
    lanes = lanes_in(4, values)
    zero_or_nan = full(lanes, 0, values)
    for start in range(0, len(values), lanes):
        zero_or_nan = fma(load_part(values, start, lanes, len(values) - start), 0, zero_or_nan)
    return total(zero_or_nan) != 0


@chunked
def flag_non_finite(chunk: Chunk, values: Array, flags: Array) -> None:
    """Write to `flags[chunk.number]` whether the chunk of `values` holds a NaN or an infinity."""
    flags[chunk.number] = _has_non_finite(values[chunk.start : chunk.stop])


@chunked
def flag_non_finite_rows(chunk: Chunk, X: Widening, flags: Array) -> None:
    """Do the same for a chunk of a table's rows."""
    rows, found = widened(X, chunk.start, chunk.stop, chunk.worker), False
    for row in range(chunk.start, chunk.stop):
        found |= _has_non_finite(rows[row])
    flags[chunk.number] = found


@chunked
def square_norms(chunk: Chunk, X: Matrix, norms: Array) -> None:
    """Write each row's squared length, in float64."""
    for row in range(chunk.start, chunk.stop):
        norm = np.float64(0)
        for position in range(*row_span(X, row)):
            norm += np.float64(entry(X, row, position)[1]) ** 2
        norms[row] = norm


@chunked
def argmax_rows(chunk: Chunk, scores: Array, codes: Array) -> None:
    """Write the column of each row's largest score, or of the first such, among up to 64."""
    lanes, n_columns = lanes_in(2, scores), scores.shape[1]
    last = (n_columns - 1) // lanes * lanes
    is_own = positions(lanes) < n_columns - last
    for row in range(chunk.start, chunk.stop):
        best = own = where(is_own, load_part(scores, (row, last), lanes, n_columns - last), -np.inf)
        for column in range(0, last, lanes):
            best = maximum(load(scores, (row, column), lanes), best)
        top = largest(best)
        found = lanes_where(own == top) << last
        for column in range(0, last, lanes):
            found |= lanes_where(load(scores, (row, column), lanes) == top) << column
        codes[row] = min(trailing_zeros(found), n_columns - 1)
