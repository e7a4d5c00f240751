"""From Gram values to each pair's decision, and from those to each class's score."""

from typing import NamedTuple

import numpy as np

from ...._core.cpu import CACHE_LINE_BYTES
from ...._core.jit import Array, inline, kernel
from ...._core.parallel import Chunk, chunked
from ...._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    load,
    load_part,
    positions,
    prefetch,
    store,
    store_part,
    total,
    where,
)
from ...._core.tile import TILE_REGISTERS
from ..._gram._kernels.blocks import (
    EXPONENTIAL,
    RBF,
    KernelParams,
    LeftRows,
    Points,
    RightRows,
    apply_kernel,
    gram_block,
    pack_left,
)
from ..._gram._kernels.matrix import BlockScratch
from .pairs import pair_number

NARROW_REGISTERS = 2  # of float64: the queries that `sum_pairs` takes at a time, at the least
_ROWS_AHEAD, _MOST_PREFETCHED = 2, 256


class PairTerms(NamedTuple):
    """What turns the support vectors' Gram values into decisions. They are sorted by class."""

    class_starts: Array  # (classes + 1,)
    dual_coef: Array  # (classes - 1, vectors) in LIBSVM's layout, float64
    intercepts: Array


class SupportVectors(NamedTuple):
    """The support vectors, and their part in the decisions."""

    points: Points
    rows: Array  # 0, 1, 2, ...
    terms: PairTerms


@inline
def _pair_of(own: int, row: int, n_classes: int) -> int:
    """Return the pair to which a row of `dual_coef` belongs, for support vectors of class `own`."""
    first, second = (row, own) if row < own else (own, row + 1)
    return pair_number(first, second, n_classes)


@chunked
def add_decisions(
    chunk: Chunk,
    params: KernelParams,
    support: SupportVectors,
    queries: RightRows,
    scratch: BlockScratch,
    nonzeros: Array,
    decisions: Array,
) -> None:
    """Add each pair's Σ coef K(vector, query) to `decisions`, for a chunk of the queries.

    `decisions` is (pairs, queries padded to the tile's width). `nonzeros` (workers, left rows) is
    scratch.
    """
    packed, gram = scratch.packed[chunk.worker], scratch.gram[chunk.worker]
    used, n_others = nonzeros[chunk.worker], len(support.terms.dual_coef)
    end_query = chunk.stop + -chunk.stop % lanes_in(TILE_REGISTERS, gram)
    for own in range(n_others + 1):
        end = support.terms.class_starts[own + 1]
        for first in range(support.terms.class_starts[own], end, len(gram)):
            last = min(first + len(gram), end)
            vectors = LeftRows(support.points, support.rows[first:last], packed)
            pack_left(queries, vectors)
            gram_block(queries, (chunk.start, chunk.stop), params, vectors, gram)
            for row in range(n_others):
                sums = decisions[_pair_of(own, row, n_others + 1), chunk.start : end_query]
                _add_terms(support.terms.dual_coef[row, first:last], gram, used, sums)


@chunked
def sum_pairs(
    chunk: Chunk, gram: Array, terms: PairTerms, scratch: tuple[Array, Array], decisions: Array
) -> None:
    """Write the decisions (pairs, queries) of the pairs whose first class is in the chunk.

    `gram` is (vectors, queries padded to `NARROW_REGISTERS`). `scratch` has the shapes (workers,
    the most vectors of a class) and (workers, padded queries).
    """
    starts, dual_coef, intercepts = terms
    used, sums = scratch[0][chunk.worker], scratch[1][chunk.worker]
    lanes, n_classes, n_queries = (
        lanes_in(NARROW_REGISTERS, sums),
        len(starts) - 1,
        decisions.shape[1],
    )
    ahead = min(starts[chunk.stop], starts[chunk.start] + _MOST_PREFETCHED)
    for second in range(chunk.start + 1, n_classes):
        for vector in range(starts[chunk.start], ahead, CACHE_LINE_BYTES // 8):
            prefetch(dual_coef, (second + _ROWS_AHEAD, vector))
        for first in range(chunk.start, min(chunk.stop, second)):
            pair = pair_number(first, second, n_classes)
            for query in range(0, n_queries, lanes):
                store(sums, query, full(lanes, intercepts[pair], sums))
            for own, row in (first, second - 1), (second, first):
                start, end = starts[own], starts[own + 1]
                _add_terms(dual_coef[row, start:end], gram[start:end], used, sums)
            for query in range(0, n_queries, lanes):
                store_part(decisions, (pair, query), load(sums, query, lanes), n_queries - query)


@inline
def _add_terms(coef: Array, gram: Array, used: Array, sums: Array) -> None:
    """Add `coef @ gram` to `sums`, in float64: the classes' terms nearly cancel.

    With many classes most coefficients are zero, so the others are first listed in `used`.
    """
    count = 0
    for vector in range(len(coef)):
        used[count] = vector
        count += coef[vector] != 0
    if count:
        wide, narrow = lanes_in(TILE_REGISTERS, gram), lanes_in(NARROW_REGISTERS, sums)
        done = _add_strips(full(wide, 0, sums), coef, gram, used[:count], sums, 0)
        _add_strips(full(narrow, 0, sums), coef, gram, used[:count], sums, done)


@inline
def _add_strips(
    zero: Vector, coef: Array, gram: Array, used: Array, sums: Array, query: int
) -> int:
    """From `query` on, do the strips of `zero`'s width that fit. Return the first query left."""
    width = lanes_of(zero)
    while query + width <= len(sums):
        own = load(sums, query, width)
        for at in range(len(used)):
            own = fma(full(width, coef[used[at]], sums), load(gram, (used[at], query), width), own)
        store(sums, query, own)
        query += width
    return query


@chunked
def largest_squares(chunk: Chunk, terms: PairTerms, sizes: Array, largest: Array) -> None:
    """Raise `largest` (workers, classes) to each class's Σ coef² size, in a chunk of its pairs."""
    starts, dual_coef, lanes = terms.class_starts, terms.dual_coef, lanes_in(1, sizes)
    for row in range(chunk.start, chunk.stop):
        for own in range(len(starts) - 1):
            sums, end = full(lanes, 0, sizes), starts[own + 1]
            for at in range(starts[own], end, lanes):
                coef = load_part(dual_coef, (row, at), lanes, end - at)
                sums = fma(coef * coef, load_part(sizes, at, lanes, end - at), sums)
            largest[chunk.worker, own] = max(largest[chunk.worker, own], total(sums))


@inline
def _product(kind: int, x: Array, z: Array, like: Array) -> float:
    """Return x·z, or for a kernel of distances -½‖x - z‖², in the precision of `like`."""
    lanes, is_radial = lanes_in(2, like), kind in (RBF, EXPONENTIAL)
    sums = full(lanes, 0, like)
    for column in range(0, len(x), lanes):
        left = full(lanes, load_part(x, column, lanes, len(x) - column), like)
        right = load_part(z, column, lanes, len(x) - column)
        sums = fma(left - right, left - right, sums) if is_radial else fma(left, right, sums)
    return total(sums) * (-0.5 if is_radial else 1)


@kernel
def add_few_decisions(
    params: KernelParams, vectors: Array, terms: PairTerms, X: Array, gram: Array, decisions: Array
) -> None:
    """Add to `decisions` (pairs, rows of X) in float64, from dense rows and without packing.

    `gram` (vectors,) is scratch.
    """
    starts, dual_coef, lanes = terms.class_starts, terms.dual_coef, lanes_in(1, decisions)
    zero = full(lanes, 0, decisions)
    for query in range(len(X)):
        for first in range(0, len(vectors), lanes):
            products, count = zero, min(lanes, len(vectors) - first)
            for lane in range(count):
                product = _product(params.kind, X[query], vectors[first + lane], decisions)
                products = where(positions(lanes) == lane, product, products)
            store_part(gram, first, apply_kernel(params, products, zero), count)
        for row in range(len(dual_coef)):
            for own in range(len(starts) - 1):
                terms_sum = _dot(dual_coef[row], gram, starts[own], starts[own + 1])
                decisions[_pair_of(own, row, len(starts) - 1), query] += terms_sum


@inline
def _dot(x: Array, z: Array, start: int, end: int) -> float:
    """Return x·z over a range, which is often too short to repay the sum across a register."""
    lanes, result = lanes_in(2, z), 0.0
    whole = end - (end - start) % lanes
    if whole > start:
        sums = full(lanes, 0, z)
        for at in range(start, whole, lanes):
            sums = fma(load(x, at, lanes), load(z, at, lanes), sums)
        result = total(sums)
    for at in range(np.uint64(whole), np.uint64(end)):
        result += x[at] * z[at]
    return result


@chunked
def count_votes(chunk: Chunk, decisions: Array, sums: Array) -> None:
    """Add the wins and the decisions of the pairs whose first class is in the chunk, by class.

    `sums` is (chunks, 2, classes, queries padded to a register).
    """
    votes, margins = sums[chunk.number, 0], sums[chunk.number, 1]
    lanes, n_classes = lanes_in(1, sums), len(votes)
    for first in range(chunk.start, chunk.stop):
        for second in range(first + 1, n_classes):
            pair = pair_number(first, second, n_classes)
            for query in range(0, decisions.shape[1], lanes):
                values = load_part(decisions, (pair, query), lanes, decisions.shape[1] - query)
                losses = where(values < 0, 1, full(lanes, 0, sums))
                _add(votes, first, query, 1 - losses)
                _add(votes, second, query, losses)
                _add(margins, first, query, values)
                _add(margins, second, query, 0 - values)


@inline
def _add(sums: Array, row: int, column: int, values: Vector) -> None:
    store(sums, (row, column), load(sums, (row, column), lanes_of(values)) + values)
