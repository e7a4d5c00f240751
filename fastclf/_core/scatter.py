"""Sums of outer products, ZᵀZ, on the tile: BLAS's syrk, for Hessians and normal equations.

A block of Z's rows lies in panels: (panels, rows, PANEL). Only the upper triangle of a result
means anything. Products have the precision of the panels, and their sums that of the result.
"""

from typing import NamedTuple

import numpy as np

from .jit import Array, inline, inner, kernel
from .parallel import Chunk, ThreadPool, chunked
from .rows import Matrix, prefetch_row, read_row
from .simd import Vector, fma, lanes_in, lanes_of, load, load_part, prefetch, store, store_part
from .tile import TILE_REGISTERS, TILE_ROWS, tile, tile_width

PANEL = tile_width(np.float32)
_SHORT_TILE = 4  # a panel is whole tiles, and then at most this many rows
MIRRORED_AT_ONCE = 32
_PACKED_VALUES = 4096  # at least, in one chunk
_ROWS_AHEAD = 8
_MOST_BLOCKS, _CHUNKS_PER_THREAD = 16, 16


class Centring(NamedTuple):
    """The map from a row x of the data to the row z = [x - centre, constant] of Z."""

    centre: Array
    constant: float


class ScaledRows(NamedTuple):
    """The rows `scales[i] * Z[rows[i]]`, whose outer products count with `sign`."""

    X: Matrix
    centres: Array  # (1 or classes, columns)
    codes: Array  # which of several centres each row of X has
    constant: float
    rows: Array
    scales: Array
    sign: float


class Workspace(NamedTuple):
    """Scratch for `add_outer_products`, allocated as zeros."""

    row_buffers: Array  # (workers, padded columns), float64
    panels: Array  # (workers or 1, panels, a multiple of `depth`, PANEL)
    depth: int  # the rows whose products are summed in registers


class Blocks(NamedTuple):
    """Part of an upper triangle, in panels: the columns `start` to `end`, from row `first` down."""

    first: int
    start: int
    end: int


@inline
def _add_rows(
    sums: tuple[Vector, ...], sign: float, out: Array, row: int, column: int, bottom: int
) -> None:
    width, count = lanes_of(sums[0]), len(out) - column
    for i in range(len(sums)):
        if row + i < bottom:
            at = row + i, column
            store_part(out, at, fma(sums[i], sign, load_part(out, at, width, count)), count)


@inner
def add_block(left: Array, right: Array, sign: float, out: Array, top: int, start: int) -> None:
    """Add `sign * left.T @ right` to `out` from `[top, start]` on, as far as both reach."""
    width, size = lanes_in(TILE_REGISTERS, right), len(out)
    for column in range(start, min(start + PANEL, size), width):
        bottom = min(top + PANEL, column + width, size)
        for row in range(top, bottom, TILE_ROWS):
            for i in range(TILE_ROWS):
                for lane in range(0, width, lanes_in(1, out)):
                    prefetch(out, (row + i, column + lane))
            if bottom - row > _SHORT_TILE:
                sums = tile(left.T, row - top, right, column - start)
                _add_rows(sums, sign, out, row, column, bottom)
            else:  # the compiler drops the sums that aren't used
                fewer = tile(left.T, row - top, right, column - start)[:_SHORT_TILE]
                _add_rows(fewer, sign, out, row, column, bottom)


@chunked
def _add_blocks(
    chunk: Chunk, panels: Array, n_rows: int, depth: int, sign: float, blocks: Blocks, out: Array
) -> None:
    """Do `add_products` for a chunk of the blocks, which are numbered down each column."""
    left, right = blocks.first + chunk.start, blocks.start
    for _ in range(chunk.stop - chunk.start):
        while left > right:
            left, right = left - (right + 1 - blocks.first), right + 1
        for row in range(0, n_rows, depth):
            stop, top, start = min(row + depth, n_rows), left * PANEL, right * PANEL
            add_block(panels[left, row:stop], panels[right, row:stop], sign, out, top, start)
        left += 1


@kernel
def add_products(
    pool: ThreadPool,
    panels: Array,
    n_rows: int,
    depth: int,
    sign: float,
    blocks: Blocks,
    out: Array,
) -> None:
    """Add the products of the panels' first `n_rows` to those `blocks` of `out`.

    One thread sums a block, `depth` rows at a time, so the chunks may follow from the pool.
    """
    first, start, end = blocks
    count = (end - start) * (start + end + 1 - 2 * first) // 2
    size = min(max(count // (_CHUNKS_PER_THREAD * pool.size), 1), _MOST_BLOCKS)
    _add_blocks(pool, count, size, panels, n_rows, depth, sign, blocks, out)


@chunked
def _pack_rows(chunk: Chunk, terms: ScaledRows, first: int, buffers: Array, panels: Array) -> None:
    """Write a chunk of the rows from `first` on into `panels`."""
    centres, buffer, lanes = terms.centres, buffers[chunk.worker], lanes_in(2, buffers)
    buffer[centres.shape[1]] = terms.constant
    for i in range(chunk.start, chunk.stop):
        row, scale = terms.rows[first + i], terms.scales[first + i]
        prefetch_row(terms.X, terms.rows[min(first + i + _ROWS_AHEAD, len(terms.rows) - 1)])
        read_row(terms.X, row, centres[terms.codes[row] if len(centres) > 1 else 0], buffer)
        for column in range(0, centres.shape[1] + 1, lanes):
            store(panels, (column // PANEL, i, column % PANEL), load(buffer, column, lanes) * scale)


@chunked
def add_outer_products(
    chunk: Chunk,
    pool: ThreadPool,
    terms: ScaledRows,
    blocks: Blocks,
    workspace: Workspace,
    sums: Array,
) -> None:
    """Add the outer product of each of a chunk of the rows with itself to `sums[chunk.number]`.

    Either the chunks run side by side, and clear their sums first, or `pool` shares the work of
    the only one.
    """
    panels, buffers = workspace.panels[chunk.worker], workspace.row_buffers[chunk.worker :]
    out, least = sums[chunk.number], 1 + _PACKED_VALUES // terms.centres.shape[1]
    if len(sums) > 1:
        out[:] = 0
    for first in range(chunk.start, chunk.stop, panels.shape[1]):
        count = min(panels.shape[1], chunk.stop - first)
        _pack_rows(pool, count, max(least, count // (4 * pool.size)), terms, first, buffers, panels)
        add_products(pool, panels, count, workspace.depth, terms.sign, blocks, out)


@chunked
def mirror_rows(chunk: Chunk, offset: int, matrix: Array) -> None:
    """Copy the upper triangle to the lower one, for a chunk of the rows from `offset` on."""
    top, bottom = offset + chunk.start, offset + chunk.stop
    for start in range(0, bottom, MIRRORED_AT_ONCE):
        for row in range(top, bottom):
            for column in range(start, min(start + MIRRORED_AT_ONCE, row)):
                matrix[row, column] = matrix[column, row]
