"""Bands of the Gram matrix: consecutive rows, each with a range of columns of its own."""

from typing import NamedTuple

import numpy as np

from ...._core.jit import Array
from ...._core.parallel import Chunk, chunked
from ...._core.tile import tile_width
from .blocks import KernelParams, LeftRows, RightRows, gram_block, pack_left

ALIGNMENT = tile_width(np.float32)  # of a span of right rows, in any form and precision


class GramBand(NamedTuple):
    """The Gram values of consecutive rows, each with a range of columns of its own."""

    first_row: int
    origins: Array  # for each row: the column of its first value
    values: Array


@chunked
def fill_band(
    chunk: Chunk,
    params: KernelParams,
    left: LeftRows,
    right: RightRows,
    spans: tuple[Array, Array],
    band: GramBand,
) -> None:
    """Write a chunk of the band: each row from its start in `spans` to its end. Both must rise.

    `left.packed` has a first axis for the workers.
    """
    origin, end = spans[0][chunk.start] // ALIGNMENT * ALIGNMENT, spans[1][chunk.stop - 1]
    for row in range(chunk.start, chunk.stop):
        band.origins[row] = origin
    if spans[0][chunk.start] < end:
        own = LeftRows(left.points, left.rows[chunk.start : chunk.stop], left.packed[chunk.worker])
        pack_left(right, own)
        gram_block(right, (origin, end), params, own, band.values[chunk.start :])
