"""Euclidean brute force: the tile screens every row in float32, and no matrix is ever stored.

With q and t centred and scaled, a row can be within reach r only if q·t - ½‖t‖² ≥ ½(‖q‖² - r).
The left side is one product, since each t ends in -½‖t‖² and each q in 1. Both norms are lowered
by a bound on the product's rounding, so no true neighbour is ever screened out.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._core.jit import Array, inline, inner
from ..._core.parallel import Chunk, chunked
from ..._core.rows import read_row
from ..._core.simd import fma, full, lanes_in, lanes_where, load, load_part, maximum, total
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, store_tile, tile
from .nearest import Search, consider, reach

_LOWEST, _UNDERFLOW, _LARGEST_NORM = -3e38, 1e-30, 1e30
_BLOCK_VALUES = 4096  # of the panels, which stay in the first-level cache while the queries pass


class Packed(NamedTuple):
    centre: Array
    scale: float  # which makes every row's norm at most 1
    panels: Array  # (panels, columns + 1, tile width)


@inline
def _place(packed: Packed, X: Array, row: int, line: Array) -> float:
    """Write the centred row to `line`. Return its scaled squared norm, less the rounding bound."""
    size, lanes = X.shape[1], lanes_in(2, line)
    read_row(X, row, packed.centre, line)
    sums = full(lanes, 0, line)
    for column in range(0, size, lanes):
        x = load_part(line, column, lanes, size - column) * packed.scale
        sums = fma(x, x, sums)
    return total(sums) * (1 - (size + 8) * 2.0**-22)


@chunked
def pack(chunk: Chunk, X: Array, lines: Array, packed: Packed) -> None:
    """Fill one panel. `lines` (workers, columns) is scratch."""
    panel, line = packed.panels[chunk.number], lines[chunk.worker]
    for lane in range(chunk.stop - chunk.start):
        panel[-1, lane] = -_place(packed, X, chunk.start + lane, line) / 2
        for column in range(X.shape[1]):
            panel[column, lane] = line[column] * packed.scale
    for lane in range(chunk.stop - chunk.start, panel.shape[1]):
        panel[-1, lane] = -math.inf


@inner
def _look_closer(
    search: Search, scale: float, query: int, first: int, scores: Array, norms: Array, limits: Array
) -> None:
    """Consider the rows from `first` whose score is above the limit, for a tile's queries."""
    width = lanes_in(TILE_REGISTERS, scores)
    for i in range(min(TILE_ROWS, len(norms))):
        passed = lanes_where(load(scores, (i, 0), width) > limits[i])
        while passed:
            lane, passed = trailing_zeros(passed), passed & (passed - 1)
            if scores[i, lane] > limits[i] and consider(search, query + i, first + lane):
                limit = (norms[i] - reach(search, query + i) * scale * scale) / 2 - _UNDERFLOW
                limits[i] = max(limit, _LOWEST)


@chunked
def screen(
    chunk: Chunk,
    search: Search,
    packed: Packed,
    lines: Array,
    all_norms: Array,
    staging: Array,
    all_limits: Array,
    tiles: Array,
) -> None:
    """Search for a chunk of the queries. The other arrays are each worker's scratch."""
    count, line, scores = chunk.stop - chunk.start, lines[chunk.worker], tiles[chunk.worker]
    staged, norms = staging[chunk.worker, :count], all_norms[chunk.worker, :count]
    limits, (n_panels, depth, width) = all_limits[chunk.worker], packed.panels.shape
    for i in range(len(limits)):
        limits[i] = _LOWEST if i < count else math.inf
    for i in range(count):
        norm = _place(packed, search.queries, chunk.start + i, line)
        # A query beyond float32's range screens nothing out.
        norms[i], scale = (norm, packed.scale) if norm < _LARGEST_NORM else (-math.inf, 0.0)
        for column in range(depth - 1):
            staged[i, column] = line[column] * scale
        staged[i, -1] = 1
    block = max(1, _BLOCK_VALUES // (depth * width))
    for first in range(0, n_panels, block):
        for row in range(0, count, TILE_ROWS):
            own = limits[np.uint64(row) :]
            for panel in range(first, min(first + block, n_panels)):
                sums = tile(staged, row, packed.panels[panel], 0)
                excess = sums[0] - own[0]
                for i in range(1, TILE_ROWS):
                    excess = maximum(excess, sums[i] - own[i])
                if lanes_where(excess > 0):
                    store_tile(scores, 0, 0, sums, TILE_ROWS)
                    place = chunk.start + row, panel * width
                    _look_closer(search, packed.scale, *place, scores, norms[row:], own)
