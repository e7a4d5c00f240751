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
CLASSES_AT_ONCE = 8  # whose coefficients against another class lie side by side
_ROWS_AHEAD, _MOST_PREFETCHED, _LINE = 8, 256, CACHE_LINE_BYTES // 8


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
    for second in range(chunk.start + 1, n_classes):
        _prefetch_coefficients(terms, chunk.start, chunk.stop, second)
        for first in range(chunk.start, min(chunk.stop, second)):
            pair = pair_number(first, second, n_classes)
            _prefetch_pairs(terms, first, second, decisions)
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
def decide_few(
    params: KernelParams, vectors: Array, terms: PairTerms, X: Array, gram: Array, decisions: Array
) -> None:
    """Write `decisions` (pairs, rows of X) in float64, from dense rows and without packing.

    `gram` (rows of X, vectors) is scratch.
    """
    lanes, n_classes = lanes_in(1, decisions), len(terms.class_starts) - 1
    zero = full(lanes, 0, decisions)
    for first in range(0, len(vectors), lanes):
        for query in range(len(X)):
            products, count = zero, min(lanes, len(vectors) - first)
            for lane in range(count):
                product = _product(params.kind, X[query], vectors[first + lane], decisions)
                products = where(positions(lanes) == lane, product, products)
            store_part(gram, (query, first), apply_kernel(params, products, zero), count)
    for top in range(0, n_classes - 1, CLASSES_AT_ONCE):
        for second in range(top + 1, n_classes):
            bottom = min(top + CLASSES_AT_ONCE, second)
            _prefetch_coefficients(terms, top, bottom, second)
            for first in range(top, bottom):
                pair = np.uint64(pair_number(first, second, n_classes))
                _prefetch_pairs(terms, first, second, decisions)
                for query in range(np.uint64(0), np.uint64(len(X))):
                    sums = _add_class(zero, terms, first, second - 1, gram, query)
                    sums = _add_class(sums, terms, second, first, gram, query)
                    decisions[pair, query] = terms.intercepts[pair] + total(sums)


@inline
def _add_class(
    sums: Vector, terms: PairTerms, own: int, row: int, gram: Array, query: int
) -> Vector:
    """Add the terms of a class's vectors, by one `row` of their coefficients, to the lanes."""
    at, end = terms.class_starts[np.uint64(own)], terms.class_starts[np.uint64(own + 1)]
    lanes = lanes_of(sums)
    while at < end:
        coef = load_part(terms.dual_coef, (row, at), lanes, end - at)
        sums = fma(coef, load_part(gram, (query, at), lanes, end - at), sums)
        at += lanes
    return sums


@inline
def _prefetch_coefficients(terms: PairTerms, top: int, bottom: int, second: int) -> None:
    """Fetch those of the classes `top` to `bottom`, against a class that comes after `second`."""
    start = terms.class_starts[top]
    end = min(terms.class_starts[bottom], start + _MOST_PREFETCHED) + _LINE
    for vector in range(start, end, _LINE):
        prefetch(terms.dual_coef, (second + _ROWS_AHEAD, vector))


@inline
def _prefetch_pairs(terms: PairTerms, first: int, second: int, decisions: Array) -> None:
    """Fetch for the next pairs of `first`: the CPU doesn't follow so many streams by itself."""
    pair = pair_number(first, second, len(terms.class_starts) - 1) + 4 * _LINE
    prefetch(terms.dual_coef, (first, terms.class_starts[np.uint64(second)] + 8 * _LINE))
    prefetch(terms.intercepts, pair)
    prefetch(decisions, (pair, 0))


@chunked
def count_votes(chunk: Chunk, decisions: Array, n_queries: int, sums: Array) -> None:
    """Add the wins and the decisions of the pairs whose first class is in the chunk, by class.

    `decisions` is (pairs × queries,), and `sums` (chunks, 2, classes × queries). So a class's pairs
    line up with their second classes, and fill the lanes however few the queries are.
    """
    votes, margins = sums[chunk.number, 0], sums[chunk.number, 1]
    lanes, n_classes = lanes_in(1, sums), len(votes) // n_queries
    zero = full(lanes, 0, sums)
    for first in range(chunk.start, chunk.stop):
        n_others, others = n_classes - first - 1, (first + 1) * n_queries
        start, size = pair_number(first, first + 1, n_classes) * n_queries, n_others * n_queries
        for at in range(0, size, lanes):
            values = load_part(decisions, start + at, lanes, size - at)
            _add(votes, others + at, where(values < 0, 1, zero), size - at)
            _add(margins, others + at, 0 - values, size - at)
        for query in range(0, n_queries, lanes):
            wins, margin, count = zero, zero, n_queries - query
            for other in range(n_others):
                values = load_part(decisions, start + other * n_queries + query, lanes, count)
                wins, margin = wins + where(values < 0, zero, 1), margin + values
            _add(votes, first * n_queries + query, wins, count)
            _add(margins, first * n_queries + query, margin, count)


@inline
def _add(sums: Array, at: int, values: Vector, count: int) -> None:
    store_part(sums, at, load_part(sums, at, lanes_of(values), count) + values, count)
