"""Products with the Gram matrix of sparse rows, which is never built."""

import numpy as np

from ...._core.jit import Array
from ...._core.parallel import Chunk, chunked
from ...._core.rows import Csr, add_one, dot_one
from ...._core.simd import fma, full, load, store

STRIP = 8  # units, which fill a cache line. With more, the rows' values would leave the cache.


@chunked
def write_gram_products(
    chunk: Chunk, columns: Csr, bounds: Array, strips: Array, out: Array
) -> None:
    """Write X Xᵀ strip, for one strip of units and the `columns` of X between two `bounds`.

    `strips` is (strips, rows, `STRIP` or 1), and `out` has that for each part of the columns.
    """
    part, number = divmod(chunk.number, len(strips))
    strip, sums = strips[number], out[part, number]
    sums[:] = 0
    for column in range(bounds[part], bounds[part + 1]):
        if strip.shape[1] == 1:
            add_one(columns, column, dot_one(columns, column, strip[:, 0]), sums[:, 0])
            continue
        start, stop = np.uint64(columns.indptr[column]), np.uint64(columns.indptr[column + 1])
        weights = full(STRIP, 0, strip)
        for at in range(start, stop):
            weights = fma(columns.data[at], load(strip, (columns.indices[at], 0), STRIP), weights)
        for at in range(start, stop):
            row = columns.indices[at], 0
            store(sums, row, fma(columns.data[at], weights, load(sums, row, STRIP)))
