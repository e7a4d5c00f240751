"""Whole Gram matrices, written row by row."""

from typing import NamedTuple

from ...._core.jit import Array
from ...._core.parallel import Chunk, chunked
from ...._core.simd import fma, full, lanes_in, load_part, store_part, total
from .blocks import KernelParams, LeftRows, Points, RightRows, apply_kernel, gram_block, pack_left


class BlockScratch(NamedTuple):
    """Room for each worker to pack some left rows, and for their block of Gram values."""

    packed: Array  # (workers, left rows, packed columns)
    gram: Array  # (workers, left rows, right rows)


class GramOutput(NamedTuple):
    """Where `fill_gram` writes."""

    matrix: Array  # (left rows, right rows)
    is_upper: bool  # whether the blocks left of the diagonal are skipped
    non_finite: Array  # (workers,): zeros, which a value that isn't finite turns to NaN


@chunked
def fill_gram(
    chunk: Chunk,
    params: KernelParams,
    points: Points,
    rows: Array,
    right: RightRows,
    scratch: BlockScratch,
    output: GramOutput,
) -> None:
    """Write the Gram values of a chunk of `points[rows]` to that chunk of `output.matrix`."""
    own, block, out = rows[chunk.start : chunk.stop], scratch.gram[chunk.worker], output.matrix
    left = LeftRows(points, own, scratch.packed[chunk.worker])
    n_right, size, lanes = out.shape[1], block.shape[1], lanes_in(2, block)
    non_finite = full(lanes, 0, out)
    pack_left(right, left)
    for start in range(own[0] // size * size if output.is_upper else 0, n_right, size):
        count = min(size, n_right - start)
        gram_block(right, (start, start + count), params, left, block)
        for i in range(len(own)):
            for column in range(0, count, lanes):
                values = full(lanes, load_part(block, (i, column), lanes, count - column), out)
                store_part(out, (chunk.start + i, start + column), values, count - column)
                non_finite = fma(values, 0, non_finite)
    output.non_finite[chunk.worker] += total(non_finite)


@chunked
def apply_to_products(
    chunk: Chunk,
    params: KernelParams,
    products: Array,
    slot_of: Array,
    norms: Array,
    rows: Array,
    out: Array,
) -> None:
    """Write the Gram values of a chunk of `rows`, each from its slot of the dot `products`."""
    lanes = lanes_in(4, products)
    for at in range(chunk.start, chunk.stop):
        slot, norm = slot_of[rows[at]], norms[rows[at]]
        for start in range(0, len(norms), lanes):
            count = len(norms) - start
            both = load_part(norms, start, lanes, count) + norm
            values = apply_kernel(params, load_part(products, (slot, start), lanes, count), both)
            store_part(out, (at, start), values, count)
