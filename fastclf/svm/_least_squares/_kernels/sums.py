"""The normal equations: each class's sum, the products of sparse rows, and the matrix."""

import numpy as np

from ...._core.jit import Array, inline
from ...._core.parallel import Chunk, chunked
from ...._core.rows import Csr, Matrix, add_one, read_row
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
def add_sparse_products(
    chunk: Chunk,
    X: Csr,
    centre: tuple[Array, Array],
    rows: Array,
    labels: tuple[Array, Array],
    buffers: tuple[Array, Array],
    out: tuple[Array, Array],
) -> None:
    """Add the centred `rows`, weighted, to a chunk of the columns' sums of products and by class.

    `labels` has the codes and the weights, and `out` the upper triangle and (classes, columns).
    `centre` has the columns and the values that aren't zero, and `buffers` (workers, columns) has
    room for those of a row. Each sum runs in the order of the rows, whatever the chunks.
    """
    columns, values = buffers[0][chunk.worker], buffers[1][chunk.worker]
    (codes, weights), (scatter, by_class) = labels, out
    for row in rows:
        count = _centred_entries(X, row, centre, columns, values)
        for i in range(count):
            if chunk.start <= columns[i] < chunk.stop:
                sums, factor = scatter[columns[i]], weights[row] * values[i]
                by_class[codes[row], columns[i]] += factor
                for j in range(np.uint64(i), np.uint64(count)):
                    sums[np.uint64(columns[j])] += factor * values[j]


@inline
def _centred_entries(
    X: Csr, row: int, centre: tuple[Array, Array], columns: Array, values: Array
) -> int:
    """Write the columns and the values of `X[row] - centre`, and count them."""
    at, end, shifted, count = np.int64(X.indptr[row]), np.int64(X.indptr[row + 1]), 0, 0
    while at < end or shifted < len(centre[0]):
        own = np.int64(X.indices[at]) if at < end else X.shape[1]
        other = centre[0][shifted] if shifted < len(centre[0]) else X.shape[1]
        columns[count], values[count] = min(own, other), 0.0
        if own <= other:
            values[count] += X.data[at]
            at += 1
        if other <= own:
            values[count] -= centre[1][shifted]
            shifted += 1
        count += 1
    return count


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
