"""The normal equations: each class's sum, which gives the right-hand sides, and the matrix."""

from ...._core.jit import Array
from ...._core.parallel import Chunk, chunked
from ...._core.rows import Matrix, add_one, read_row
from ...._core.scatter import Centring
from ...._core.simd import fma, lanes_in, load_part, store_part


@chunked
def class_sums(
    chunk: Chunk,
    X: Matrix,
    centring: Centring,
    rows: Array,
    codes: Array,
    weights: Array,
    sums: Array,
) -> None:
    """Add each of a chunk of the centred `rows`, weighted, to `sums[chunk.number, its code]`.

    `sums` is (chunks, classes + 1, columns + 1). The last row of each chunk's sums is scratch.
    """
    own = sums[chunk.number]
    centred = own[-1]
    centred[-1] = centring.constant
    for row in rows[chunk.start : chunk.stop]:
        read_row(X, row, centring.centre, centred)
        add_one(own, len(own) - 1, weights[row], own[codes[row]])


@chunked
def centred_system(
    chunk: Chunk, scatter: Array, mean: Array, ridge: float, penalty: Array, out: Array
) -> None:
    """Write a chunk of the rows of `ridge * penalty` plus the scatter about the `mean`.

    `scatter` has the constant's row and column too. Only the upper triangles are used.
    """
    size, lanes = len(mean), lanes_in(2, out)
    for row in range(chunk.start, chunk.stop):
        for column in range(row, size, lanes):
            at, count = (row, column), size - column
            means = load_part(mean, column, lanes, count)
            values = fma(means, -scatter[row, size], load_part(scatter, at, lanes, count))
            store_part(out, at, fma(load_part(penalty, at, lanes, count), ridge, values), count)
