"""The two loops of L-BFGS, which multiply a vector by the inverse Hessian that past steps show."""

from typing import NamedTuple

from ..._core.jit import Array, inner, kernel
from ..._core.parallel import Chunk, ThreadPool, chunked
from ..._core.simd import fma, full, lanes_in, load_part, store_part, total

CHUNK_VALUES = 2**14


class Pairs(NamedTuple):
    """Past steps, each with the gradient's change over it."""

    steps: Array  # (pairs, coefficients)
    changes: Array
    curvatures: Array  # (pairs,): the products of those two
    factors: Array  # (pairs,), which the first loop leaves for the second
    sums: Array  # (chunks,), scratch


@chunked
def _add_and_sum(
    chunk: Chunk, vector: Array, factor: float, added: Array, other: Array, sums: Array
) -> None:
    lanes = lanes_in(4, vector)
    products = full(lanes, 0, vector)
    for at in range(chunk.start, chunk.stop, lanes):
        count = chunk.stop - at
        values = load_part(vector, at, lanes, count)
        values = fma(factor, load_part(added, at, lanes, count), values)
        store_part(vector, at, values, count)
        products = fma(values, load_part(other, at, lanes, count), products)
    sums[chunk.number] = total(products)


@inner
def _add_and_dot(
    pool: ThreadPool, vector: Array, factor: float, added: Array, other: Array, sums: Array
) -> float:
    """Add `factor * added` to `vector`, and in the same pass find its product with `other`."""
    _add_and_sum(pool, len(vector), CHUNK_VALUES, vector, factor, added, other, sums)
    product = 0.0
    for i in range(len(sums)):
        product += sums[i]
    return product


@kernel
def run_loop(pool: ThreadPool, pairs: Pairs, order: Array, is_first: bool, vector: Array) -> None:
    """Run the first or the second loop on `vector`, in place, over the pairs in that `order`."""
    read, added = (pairs.steps, pairs.changes) if is_first else (pairs.changes, pairs.steps)
    factor, last = 0.0, read[order[0]]
    for i in order:
        share = _add_and_dot(pool, vector, factor, last, read[i], pairs.sums) / pairs.curvatures[i]
        if is_first:
            pairs.factors[i] = share
        factor, last = -share if is_first else pairs.factors[i] - share, added[i]
    _add_and_dot(pool, vector, factor, last, last, pairs.sums)
