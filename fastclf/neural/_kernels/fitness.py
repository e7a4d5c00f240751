"""The cost of each network of a population on some rows: its log loss, or its errors.

A genome holds each layer as a matrix (units, inputs + 1), whose last column is the bias. These
networks are narrow and their samples long, so the rows lie across the lanes, where training has the
units: in panels (inputs + 1, tile width). Narrow layers then waste no lanes, and the softmax and
its logarithm are vector code too.
"""

from typing import NamedTuple

import numpy as np
from numba.np.arrayobj import reshape_unchecked

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, entry, row_span
from ..._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    load,
    load_part,
    maximum,
    store,
    store_part,
    total,
    where,
)
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, store_tile, tile
from ..._core.vmath import exp_nonpositive, log
from .layers import activated


class PackedRows(NamedTuple):
    """A sample of rows, transposed into panels for the tile."""

    panels: Array  # (panels, inputs + 1, width)
    codes: Array  # (panels, width), as floats
    weights: Array  # (panels, width), 0 for padding


class Architecture(NamedTuple):
    """What all networks of a population share, and scratch for their values."""

    sizes: Array  # of the input and of each layer
    activations: Array  # of each layer
    counts_errors: bool  # or else the cost is the log loss
    values: Array  # (workers, 2, largest layer + 2, width)


@chunked
def pack_rows(
    chunk: Chunk,
    X: Matrix,
    centres: Array,
    factors: Array,
    codes: Array,
    weights: Array,
    rows: Array,
    sample: PackedRows,
) -> None:
    """Fill these panels of the `sample` with their share of `rows`, as (X - centres) * factors."""
    lanes = lanes_in(TILE_REGISTERS, sample.panels)
    for number in range(chunk.start, chunk.stop):
        panel = sample.panels[number]
        for column in range(len(centres)):
            store(panel, (column, 0), full(lanes, -centres[column] * factors[column], panel))
        store(panel, (len(centres), 0), full(lanes, 1, panel))
        store(sample.weights, (number, 0), full(lanes, 0, panel))
        for lane, row in enumerate(rows[number * lanes :][:lanes]):
            sample.codes[number, lane], sample.weights[number, lane] = codes[row], weights[row]
            for position in range(*row_span(X, row)):
                column, value = entry(X, row, position)
                panel[column, lane] = (value - centres[column]) * factors[column]


@inline
def _forward(genes: Array, inputs: Array, n_units: int, activation: int, out: Array) -> None:
    """Write one layer's values for a panel to `out` (units + 1, width), ending in a row of 1."""
    lanes, size = lanes_in(TILE_REGISTERS, out), genes.itemsize
    matrix = reshape_unchecked(genes, (n_units, len(inputs)), (len(inputs) * size, size))
    for unit in range(0, n_units, TILE_ROWS):
        store_tile(out, unit, 0, tile(matrix, unit, inputs, 0), n_units)
    for unit in range(n_units):
        store(out, (unit, 0), activated(activation, load(out, (unit, 0), lanes)))
    store(out, (n_units, 0), full(lanes, 1, out))


@inline
def _costs(scores: Array, codes: Vector, counts_errors: bool) -> Vector:
    """Return each lane's log loss or 0-1 error, from `scores` (classes, width)."""
    lanes = lanes_in(TILE_REGISTERS, scores)
    true_score = sums = full(lanes, 0, scores)
    best_other = full(lanes, -np.inf, scores)
    for code in range(len(scores)):
        score = load(scores, (code, 0), lanes)
        true_score = where(codes == code, score, true_score)
        best_other = where(codes == code, best_other, maximum(best_other, score))
    if counts_errors:
        # The second term is NaN where the score overflowed.
        return where(true_score > best_other, sums, 1.0) + 0.0 * true_score
    peak = maximum(true_score, best_other)
    for code in range(len(scores)):
        sums += exp_nonpositive(load(scores, (code, 0), lanes) - peak)
    return peak - true_score + log(sums)


@chunked
def add_costs(
    chunk: Chunk,
    net: Architecture,
    genomes: Array,
    members: Array,
    sample: PackedRows,
    costs: Array,
    all_scores: Array,
    first_row: int,
) -> None:
    """Add each member's weighted cost on the sample to its entry of `costs`.

    Unless `all_scores` (members, classes, rows) is empty, write those too, from the `first_row` on.
    """
    values, sizes = net.values[chunk.worker], net.sizes
    lanes = lanes_in(TILE_REGISTERS, values)
    for slot in range(chunk.start, chunk.stop):
        member = members[slot]
        sums = full(lanes, 0, values)
        for number in range(len(sample.panels)):
            genes, inputs = genomes[member], sample.panels[number]
            for layer, activation in enumerate(net.activations):
                n_units, out = sizes[layer + 1], values[layer % 2]
                _forward(genes, inputs, n_units, activation, out[1:])
                genes, inputs = genes[n_units * len(inputs) :], out[1 : n_units + 2]
            # A lone output unit scores the second class, against the 0 in the row before it.
            scores = values[(len(sizes) - 2) % 2, int(sizes[-1] > 1) : sizes[-1] + 1]
            row_costs = _costs(scores, load(sample.codes, (number, 0), lanes), net.counts_errors)
            sums = fma(row_costs, load(sample.weights, (number, 0), lanes), sums)
            at = first_row + number * lanes
            for code in range(len(scores) if len(all_scores) else 0):
                own = load(scores, (code, 0), lanes)
                store_part(all_scores, (slot, code, at), own, all_scores.shape[2] - at)
        costs[member] += total(sums)


@chunked
def add_penalties(
    chunk: Chunk, genomes: Array, members: Array, factor: float, costs: Array
) -> None:
    """Add `factor` / 2 times each member's squared genes to its entry of `costs`."""
    lanes, n_genes = lanes_in(2, genomes), genomes.shape[1]
    for member in members[chunk.start : chunk.stop]:
        squares = full(lanes, 0, genomes)
        for at in range(0, n_genes, lanes):
            genes = load_part(genomes, (member, at), lanes, n_genes - at)
            squares = fma(genes, genes, squares)
        costs[member] += factor / 2 * total(squares)
