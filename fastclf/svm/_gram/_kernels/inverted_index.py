"""Blocks of the Gram matrix of sparse rows, through an inverted index of the right rows.

For each column, a posting list has the right rows with a value in it. The few columns that many
rows have, such as common words, would make most of the work, so they lie in dense panels and go
on the register tile.
"""

from typing import NamedTuple

import numpy as np

from ...._core.jit import Array, implements, inline
from ...._core.parallel import ThreadPool
from ...._core.simd import full, lanes_in, load, prefetch, store
from ...._core.tile import TILE_REGISTERS, TILE_ROWS, store_tile, tile
from .blocks import KernelParams, LeftRows, Points, apply_kernel, gram_block, pack_left, pack_right

_NEAR, _FAR = 4, 12  # stored values ahead


class InvertedIndex(NamedTuple):
    """Sparse right rows: the rare columns in CSC form, and the common ones in panels."""

    indptr: Array  # column c's entries are those from indptr[c] up to indptr[c + 1]
    indices: Array
    data: Array
    panels: Array  # (panels, common columns, tile width)
    norms: Array


@implements(pack_right, InvertedIndex, inlined=False)
def _build_index(
    right: InvertedIndex, pool: ThreadPool, points: Points, rows: Array, buffers: Array
) -> None:
    X, common_index = points.X, points.common_index
    indptr, width = right.indptr, lanes_in(TILE_REGISTERS, right.panels)
    for column in range(len(indptr)):
        indptr[column] = 0
    for panel in right.panels[: -(-len(rows) // width)]:
        for line in panel:
            store(line, 0, full(width, 0, line))
    for row in rows:
        for position in range(X.indptr[row], X.indptr[row + 1]):
            indptr[X.indices[position]] += common_index[X.indices[position]] < 0
    for column in range(1, len(indptr)):
        indptr[column] += indptr[column - 1]
    # Filling each list from its end leaves it sorted, and leaves `indptr` at its start.
    for j in range(len(rows) - 1, -1, -1):
        row = rows[j]
        right.norms[j] = points.norms[row]
        for position in range(X.indptr[row], X.indptr[row + 1]):
            column, value = X.indices[position], X.data[position]
            if common_index[column] >= 0:
                right.panels[j // width, common_index[column], j % width] = value
            else:
                indptr[column] -= 1
                right.indices[indptr[column]], right.data[indptr[column]] = j, value


@implements(pack_left, InvertedIndex)
def _pack_common_columns(right: InvertedIndex, left: LeftRows) -> None:
    points, rows, packed = left
    X, common_index = points.X, points.common_index
    for i in range(len(rows) if packed.shape[1] else 0):
        for place in range(packed.shape[1]):
            packed[i, place] = 0
        for position in range(X.indptr[rows[i]], X.indptr[rows[i] + 1]):
            if common_index[X.indices[position]] >= 0:
                packed[i, common_index[X.indices[position]]] = X.data[position]


@inline
def _bisect_left(indices: Array, low: int, high: int, wanted: int) -> int:
    """Return the first position from `low` to `high` whose index is at least `wanted`."""
    if low == high or indices[low] >= wanted:
        return low
    if indices[high - 1] < wanted:
        return high
    while low < high:
        middle = (low + high) // 2
        if indices[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _prefetch_lists(right: InvertedIndex, columns: Array, position: int) -> None:
    """Start to fetch the posting list of a later column, and the place of a still later one."""
    last = len(columns) - 1
    prefetch(right.indptr, columns[np.uint64(min(position + _FAR, last))])
    start = right.indptr[columns[np.uint64(min(position + _NEAR, last))]]
    prefetch(right.indices, start)
    prefetch(right.data, start)


@implements(gram_block, InvertedIndex, inlined=False)
def _gram_block_sparse(
    right: InvertedIndex, span: tuple[int, int], params: KernelParams, left: LeftRows, out: Array
) -> None:
    points, rows, packed = left
    X, width, offset = points.X, lanes_in(TILE_REGISTERS, out), np.uint64(span[0])
    for j in range(span[0], span[1], width):
        for first in range(0, len(rows), TILE_ROWS):
            products = tile(packed[: len(rows)], first, right.panels[j // width], 0)
            store_tile(out, first, j - span[0], products, len(rows))
    for i in range(len(rows)):
        sums, row = out[i], rows[i]
        for position in range(X.indptr[row], X.indptr[row + 1]):
            _prefetch_lists(right, X.indices, position)
            feature, value = np.int64(X.indices[position]), X.data[position]
            end = right.indptr[feature + 1]
            low = _bisect_left(right.indices, right.indptr[feature], end, span[0])
            high = _bisect_left(right.indices, low, end, span[1])
            for at in range(np.uint64(low), np.uint64(high)):
                sums[right.indices[at] - offset] += value * right.data[at]
        for column in range(0, span[1] - span[0], width):
            norms = load(right.norms, span[0] + column, width) + points.norms[row]
            store(sums, column, apply_kernel(params, load(sums, column, width), norms))
