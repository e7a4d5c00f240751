"""Substitution with a Cholesky factor U that is mirrored, so that Uᵀ lies below its diagonal.

Both directions then read whole rows, which the CPU fetches ahead. That is over twice as fast as
`_core.triangular` once the factor has outgrown the cache.
"""

from ...._core.jit import Array, kernel
from ...._core.parallel import Chunk, ThreadPool, chunked
from ...._core.simd import lanes_in, load, store
from ...._core.tile import TILE_ROWS, multiply
from ...._core.triangular import BAND, substitute

_CHUNK_ROWS = 2 * TILE_ROWS


@chunked
def _subtract_solved(chunk: Chunk, rows: Array, solved: Array, products: Array, out: Array) -> None:
    """Take `rows @ solved` from a chunk of the rows of `out`."""
    own, lanes = products[chunk.worker], lanes_in(1, out)
    multiply(rows[chunk.start : chunk.stop], solved, own)
    for row in range(chunk.start, chunk.stop):
        for column in range(0, out.shape[1], lanes):
            product = load(own, (row - chunk.start, column), lanes)
            store(out, (row, column), load(out, (row, column), lanes) - product)


@kernel
def substitute_mirrored(
    pool: ThreadPool,
    factor: Array,
    is_backward: bool,
    rows: tuple[int, int],
    products: Array,
    strips: Array,
) -> None:
    """Do `substitute`, for one strip of any width."""
    size, strip = len(factor), strips[0]
    for done in range(rows[0], rows[1], BAND):
        count = min(BAND, size - done)
        top, first = (size - done - count, size - done) if is_backward else (done, 0)
        band, solved = slice(top, top + count), slice(first, first + done)
        if done:
            terms = factor[band, solved], strip[solved], products, strip[band]
            _subtract_solved(pool, count, _CHUNK_ROWS, *terms)
        substitute(pool, factor[band, band], is_backward, (0, count), products, strips[:, band])
