"""Sums of outer products of rows of bytes, which the tile takes exactly and three times as fast.

Here a word holds one column's values in several rows. The sums are whole numbers, so they don't
depend on how the threads share them, and centring them afterwards cancels nothing.
"""

from typing import NamedTuple

import numpy as np

from .jit import Array
from .parallel import Chunk, ThreadPool, chunked
from .scatter import PANEL, add_block
from .words import GROUP, SHIFT

_BITS = 32 // GROUP
_LOWERED = sum(SHIFT << _BITS * place for place in range(GROUP))


class WordPanels(NamedTuple):
    """Scratch of zeros, each (workers or 1, panels, words, PANEL)."""

    left: Array  # lowered by `SHIFT`
    right: Array


@chunked
def _pack_words(chunk: Chunk, X: Array, left: Array, right: Array) -> None:
    """Pack the rows of a chunk of the words, with a last column of ones."""
    n_columns = X.shape[1]
    for word in range(chunk.start, chunk.stop):
        rows = X[GROUP * word : GROUP * (word + 1)]
        for panel in range(len(right)):
            words, lowered, first = right[panel, word], left[panel, word], panel * PANEL
            words[:] = 0
            for place in range(len(rows)):
                values, bit = rows[place, first : first + PANEL], np.int32(_BITS * place)
                for lane in range(len(values)):
                    words[lane] |= np.int32(values[lane]) << bit
                if len(values) < PANEL:
                    words[n_columns - first] |= 1 << bit
            for lane in range(PANEL):
                lowered[lane] = words[lane] ^ _LOWERED


@chunked
def _add_blocks(chunk: Chunk, left: Array, right: Array, n_words: int, sums: Array) -> None:
    for number in range(chunk.start, chunk.stop):
        column, row = divmod(number, len(left))
        if row <= column:
            operands = left[row, :n_words], right[column, :n_words]
            add_block(*operands, 1.0, sums, row * PANEL, column * PANEL)


@chunked
def add_byte_products(
    chunk: Chunk, pool: ThreadPool, X: Array, panels: WordPanels, sums: Array
) -> None:
    """Add (z - SHIFT) zᵀ to the worker's `sums`, for z = [x, 1] and a chunk of the rows x.

    `X` holds bytes as floats, and a chunk must fit the panels. Either the chunks run side by side,
    or `pool` shares the work of each.
    """
    left, right = panels.left[chunk.worker], panels.right[chunk.worker]
    n_words = (chunk.stop - chunk.start + GROUP - 1) // GROUP
    _pack_words(pool, n_words, 8, X[chunk.start : chunk.stop], left, right)
    _add_blocks(pool, len(left) ** 2, 1, left, right, n_words, sums[chunk.worker])


@chunked
def add_centred(
    chunk: Chunk, sums: Array, totals: Array, centre: Array, factors: Array, out: Array
) -> None:
    """Add those `sums` to a chunk of the rows of `out`, as of (z - centre) times `factors`.

    `totals` is Σ z, and `factors` is (2, columns): those of the left and of the right.
    """
    count = totals[-1]
    for i in range(chunk.start, chunk.stop):
        whole = np.rint(centre[i])  # about which the sums are still exact
        total, part = totals[i] - count * whole, centre[i] - whole
        for j in range(i, len(out)):
            other = np.rint(centre[j])
            exact = sums[i, j] + (SHIFT - whole) * totals[j] - other * total
            rest = part * (totals[j] - count * other) + (centre[j] - other) * (total - count * part)
            out[i, j] += factors[0, i] * factors[1, j] * (exact - rest)
