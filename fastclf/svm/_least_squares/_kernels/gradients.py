"""Conjugate gradients for several units at once, which then share each pass over the rows."""

from typing import NamedTuple

import numpy as np

from ...._core.jit import Array, implements, inline
from ...._core.parallel import Chunk, chunked
from ...._core.rows import Csr, Matrix, add_row, dot_row
from ...._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    load,
    load_part,
    store,
    store_part,
    total,
)

MOST_UNITS = 8  # whose weights for one column fill a cache line


class Multipliers(NamedTuple):
    """For each unit: a row's weight × (its product with a vector + an offset for its class)."""

    weights: Array
    codes: Array
    vectors: Array  # `oriented`. Beside CSR rows, the units are padded to a power of 2.
    offsets: Array  # (classes, units)


class Operator(NamedTuple):
    """What a step needs besides the rows' products."""

    centre: Array  # which those lack
    ridge: float
    inverse: Array  # of the preconditioner's diagonal


class Iterates(NamedTuple):
    """Each unit's state."""

    solutions: Array  # (units, columns)
    residuals: Array
    directions: Array
    offsets: Array  # (units,): minus the direction's product with the centre
    norms: Array  # of the preconditioned residuals, squared
    limits: Array  # on those, under which a unit has ended


@chunked
def add_multiples(chunk: Chunk, X: Matrix, by: Multipliers, totals: Array, sums: Array) -> None:
    """Add a chunk of the rows, times their multipliers, to `sums[chunk.number]`.

    `totals` is (chunks, 2, at least `MOST_UNITS`): the sums of the multipliers, and then scratch.
    """
    _add_multiples(X, chunk, by, totals[chunk.number], sums[chunk.number])


def _add_multiples(X: Matrix, chunk: Chunk, by: Multipliers, totals: Array, sums: Array) -> None:
    """Do `add_multiples`, given the chunk's own sums."""


@implements(_add_multiples, np.ndarray)
def _add_dense(X: Array, chunk: Chunk, by: Multipliers, totals: Array, sums: Array) -> None:
    steps = totals[1]
    for row in range(chunk.start, chunk.stop):
        if by.weights[row]:
            dot_row(X, row, by.vectors, steps, min(row + 1, chunk.stop - 1))
            for unit in range(len(sums)):
                steps[unit] = by.weights[row] * (steps[unit] + by.offsets[by.codes[row], unit])
                totals[0, unit] += steps[unit]
            add_row(X, row, steps, sums)


@implements(_add_multiples, Csr)
def _add_sparse(X: Csr, chunk: Chunk, by: Multipliers, totals: Array, sums: Array) -> None:
    # Vectors that fit exactly: a masked store would stall the loads of its neighbours.
    if sums.shape[1] == 1:
        _add_lanes(full(1, 0, sums), X, chunk, by, totals, sums)
    elif sums.shape[1] == 2:
        _add_lanes(full(2, 0, sums), X, chunk, by, totals, sums)
    elif sums.shape[1] == 4:
        _add_lanes(full(4, 0, sums), X, chunk, by, totals, sums)
    else:
        _add_lanes(full(MOST_UNITS, 0, sums), X, chunk, by, totals, sums)


@inline
def _add_lanes(
    zero: Vector, X: Csr, chunk: Chunk, by: Multipliers, totals: Array, sums: Array
) -> None:
    lanes, one, summed = lanes_of(zero), np.uint64(1), load(totals, (0, 0), lanes_of(zero))
    for row in range(chunk.start, chunk.stop):
        if not by.weights[row]:
            continue
        start, end = np.uint64(X.indptr[row]), np.uint64(X.indptr[row + 1])
        # Two sums, so that neither waits for the other.
        at, even, odd = (
            start,
            zero,
            load_part(by.offsets, (by.codes[row], 0), lanes, by.offsets.shape[1]),
        )
        while at + one < end:
            even = fma(X.data[at], load(by.vectors, (X.indices[at], 0), lanes), even)
            odd = fma(X.data[at + one], load(by.vectors, (X.indices[at + one], 0), lanes), odd)
            at += one + one
        if at < end:
            even = fma(X.data[at], load(by.vectors, (X.indices[at], 0), lanes), even)
        steps = (even + odd) * by.weights[row]
        summed += steps
        for position in range(start, end):
            place = X.indices[position], 0
            store(sums, place, fma(X.data[position], steps, load(sums, place, lanes)))
    store(totals, (0, 0), summed)


@chunked
def take_steps(
    chunk: Chunk, operator: Operator, images: Array, totals: Array, iterates: Iterates
) -> None:
    """Move a chunk of the units, given the sums of `add_multiples` for their directions.

    `images` (units, columns) is overwritten. A unit that finds no curvature ends where it is.
    """
    (centre, ridge, inverse), size, lanes = operator, images.shape[1], lanes_in(2, images)
    for unit in range(chunk.start, chunk.stop):
        solution, residual = iterates.solutions[unit], iterates.residuals[unit]
        image, direction, norm = images[unit], iterates.directions[unit], iterates.norms[unit]
        if not norm > iterates.limits[unit]:
            continue
        curvatures = norms = offsets = full(lanes, 0, images)
        for at in range(0, size, lanes):
            count = size - at
            along = load_part(direction, at, lanes, count)
            own = fma(along, ridge, load_part(image, at, lanes, count))
            own = fma(load_part(centre, at, lanes, count), -totals[unit], own)
            store_part(image, at, own, count)
            curvatures = fma(own, along, curvatures)
        if not total(curvatures) > 0:
            iterates.limits[unit] = norm
            continue

        length = norm / total(curvatures)
        for at in range(0, size, lanes):
            count = size - at
            left = load_part(residual, at, lanes, count)
            left = fma(load_part(image, at, lanes, count), -length, left)
            store_part(residual, at, left, count)
            norms = fma(left * left, load_part(inverse, at, lanes, count), norms)

        kept = total(norms) / norm
        for at in range(0, size, lanes):
            count = size - at
            along, moved = (
                load_part(direction, at, lanes, count),
                load_part(solution, at, lanes, count),
            )
            store_part(solution, at, fma(along, length, moved), count)
            steepest = load_part(residual, at, lanes, count) * load_part(inverse, at, lanes, count)
            along = fma(along, kept, steepest)
            store_part(direction, at, along, count)
            offsets = fma(along, load_part(centre, at, lanes, count), offsets)
        iterates.norms[unit], iterates.offsets[unit] = total(norms), -total(offsets)
