"""Sums of outer products, ZᵀZ, on the tile.

A block of Z's rows lies in panels: (panels, rows, PANEL). Only the upper triangle of a result
means anything. Products have the precision of the panels, and their sums that of the result.
"""

from typing import NamedTuple

import numpy as np

from .jit import Array, inline, inner
from .parallel import Chunk, Team, chunked
from .rows import Rows, read_row
from .simd import Vector, fma, lanes_in, lanes_of, load, load_part, prefetch, store, store_part
from .tile import TILE_REGISTERS, TILE_ROWS, tile, tile_width

PANEL = tile_width(np.float32)
_SHORT_TILE = 4  # a panel is whole tiles, and then at most this many rows
_STAGED_AT_ONCE = MIRRORED_AT_ONCE = 32


class Design(NamedTuple):
    """The matrix Z: the rows `X - centre`, each followed by `constant`."""

    X: Rows
    centre: Array
    constant: float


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
            operands = left.T, row - top, right, column - start
            if bottom - row > _SHORT_TILE:
                _add_rows(tile(*operands), sign, out, row, column, bottom)
            else:  # the compiler drops the sums that aren't used
                _add_rows(tile(*operands)[:_SHORT_TILE], sign, out, row, column, bottom)


@chunked
def add_products(
    chunk: Chunk, panels: Array, depth: int, sign: float, out: Array, first: int, end: int
) -> None:
    """Add the products of one panel with those from `first` up to it, over `depth` rows.

    Chunks count back from the panel before `end`, so that the longest come first.
    """
    right = end - 1 - chunk.number
    for left in range(first, right + 1):
        strips = panels[left, :depth], panels[right, :depth]
        add_block(*strips, sign, out, left * PANEL, right * PANEL)


@chunked
def _stage(
    chunk: Chunk, design: Design, rows: Array, roots: Array, lines: Array, panels: Array
) -> None:
    line, n_columns, lanes = lines[chunk.worker], len(design.centre), lanes_in(2, lines)
    line[n_columns] = design.constant
    for i in range(chunk.start, chunk.stop):
        read_row(design.X, rows[i], design.centre, line)
        for column in range(0, n_columns + 1, lanes):
            at = column // PANEL, i, column % PANEL
            store(panels, at, load(line, column, lanes) * roots[i])


@chunked
def add_outer_products(
    chunk: Chunk,
    team: Team,
    design: Design,
    rows: Array,
    roots: Array,
    sign: float,
    lines: Array,
    blocks: Array,
    sums: Array,
) -> None:
    """Add `sign * roots[i]**2` times the outer square of each `rows[i]` to `sums[chunk.number]`.

    Either the chunks run side by side, or `team` shares the work of the only one. `lines`
    (workers, padded columns) and `blocks` (workers, panels, rows, PANEL) are scratch of zeros.
    """
    panels, own_lines = blocks[chunk.worker], lines[chunk.worker :]
    n_panels, depth, _ = panels.shape
    for first in range(chunk.start, chunk.stop, depth):
        count = min(depth, chunk.stop - first)
        _stage(team, count, _STAGED_AT_ONCE, design, rows[first:], roots[first:], own_lines, panels)
        add_products(team, n_panels, 1, panels, count, sign, sums[chunk.number], 0, n_panels)


@chunked
def mirror_rows(chunk: Chunk, offset: int, matrix: Array) -> None:
    """Copy the upper triangle to the lower one, for a chunk of the rows from `offset` on."""
    top, bottom = offset + chunk.start, offset + chunk.stop
    for start in range(0, bottom, MIRRORED_AT_ONCE):
        for row in range(top, bottom):
            for column in range(start, min(start + MIRRORED_AT_ONCE, row)):
                matrix[row, column] = matrix[column, row]
