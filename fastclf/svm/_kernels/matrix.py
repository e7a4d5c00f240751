"""Whole Gram matrices, written row by row."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.simd import fma, full, lanes_in, load_part, store_part, total
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, tile
from .gram import Points, Similarity, Targets, gram_block, stage


@chunked
def fill_gram(
    chunk: Chunk,
    similarity: Similarity,
    points: Points,
    rows: Array,
    targets: Targets,
    is_upper: bool,
    staging: Array,
    grams: Array,
    out: Array,
    poisons: Array,
) -> None:
    """Write the Gram values of a chunk of `rows` to those rows of `out`.

    `is_upper` skips the spans left of the diagonal. A value that isn't finite makes
    `poisons[chunk.worker]` NaN. `staging` and `grams` (workers, chunk, span) are scratch.
    """
    own, staged, block = rows[chunk.start : chunk.stop], staging[chunk.worker], grams[chunk.worker]
    n_targets, size, lanes = out.shape[1], block.shape[1], lanes_in(2, block)
    poison = full(lanes, 0, out)
    stage(targets, points, own, staged)
    for start in range(own[0] // size * size if is_upper else 0, n_targets, size):
        count = min(size, n_targets - start)
        gram_block(targets, (start, start + count), similarity, points, own, staged, block)
        for i, row in enumerate(own):
            for column in range(0, count, lanes):
                values = full(lanes, load_part(block, (i, column), lanes, count - column), out)
                store_part(out, (row, start + column), values, count - column)
                poison = fma(values, 0, poison)
    poisons[chunk.worker] += total(poison)


@chunked
def subtract_product(chunk: Chunk, left: Array, panels: Array, out: Array) -> None:
    """Take `left` times a matrix, held in tile-wide `panels`, from a chunk of the rows of `out`."""
    width = lanes_in(TILE_REGISTERS, out)
    for column in range(0, out.shape[1], width):
        count = out.shape[1] - column
        for row in range(chunk.start, chunk.stop, TILE_ROWS):
            sums = tile(left, row, panels[column // width], 0)
            for i in range(TILE_ROWS):
                if row + i < chunk.stop:
                    at = row + i, column
                    store_part(out, at, load_part(out, at, width, count) - sums[i], count)
