"""One pass over the rows. A tile of them is scored, and summed while it is still in the cache.

Dense rows are centred as they are read, in float64. For several units they are copied to the tile,
and end in the constant. For CSR rows, the caller centres the biases and the sums.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._core.classwise import Strip
from ...._core.jit import Array, implements, inline, inner
from ...._core.parallel import Chunk, chunked
from ...._core.rows import Csr, Matrix, add_many, add_row, dot_one, dot_row, entry, row_span
from ...._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_of,
    load,
    load_part,
    prefetch,
    store,
    total,
)
from ...._core.tile import TILE_REGISTERS, TILE_ROWS, multiply, tile
from ...._core.widening import widened
from .softmax import softmax_terms

_SHORT_TILE = 4
_VALUES_AHEAD = 1024


class Labels(NamedTuple):
    """Each row's class and weight."""

    codes: Array
    weights: Array
    places: Array  # for each code, its class among those that have weight


class Model(NamedTuple):
    """The units' scores, as functions of a row."""

    coefs: Array  # (columns, units), padded beside dense rows. One unit's are (1, columns).
    biases: Array  # (units,)
    centre: Array
    constant: float


class Tiles(NamedTuple):
    """Each worker's scratch for one tile of rows that have weight."""

    rows: Array  # (workers, tile)
    values: Array  # (workers, tile, padded columns + 1), for dense rows and several units
    scores: Array  # (workers, tile, padded units)
    terms: Array  # (workers, classes, tile)
    labels: Array  # (workers, tile)
    weights: Array


def _score(X: Matrix, rows: Array, model: Model, tiles: Tiles, worker: int, out: Array) -> None:
    """Write the scores of those rows to `out` (units, rows)."""


def _add_slopes(
    X: Matrix, rows: Array, model: Model, slopes: Array, tiles: Tiles, worker: int, sums: Array
) -> None:
    """Add Σ slope · row to `sums`, for the rows that were last scored.

    `sums` is (units, padded columns + 1) beside dense rows, and (columns + 1, units) beside CSR.
    """


def _scaled_norm(X: Matrix, row: int, model: Model, scales: Array) -> Any:
    """Return Σ scale · value² of a row, which is centred if it is dense."""


@inline
def _centred(X: Array, row: int, centre: Array, at: int, count: int) -> Vector:
    """Return up to two registers of a row's values, from the column `at` on."""
    lanes = lanes_in(2, centre)
    prefetch(X, (row, at + _VALUES_AHEAD))
    return load_part(X, (row, at), lanes, count) - load_part(centre, at, lanes, count)


@inline
def _centred_dot(X: Array, row: int, centre: Array, vector: Array, is_squared: bool) -> float:
    """Multiply `vector` by the centred row, or by its squares."""
    n_columns, lanes = X.shape[1], lanes_in(2, centre)
    whole = n_columns - n_columns % lanes
    x = _centred(X, row, centre, whole, n_columns - whole)
    sums = (x * x if is_squared else x) * load_part(vector, whole, lanes, n_columns - whole)
    for at in range(0, whole, lanes):
        x = _centred(X, row, centre, at, lanes)
        sums = fma(x * x if is_squared else x, load(vector, at, lanes), sums)
    return total(sums)


@implements(_score, np.ndarray)
def _score_dense(
    X: Array, rows: Array, model: Model, tiles: Tiles, worker: int, out: Array
) -> None:
    if len(out) == 1:
        for i, row in enumerate(rows):
            out[0, i] = _centred_dot(X, row, model.centre, model.coefs[0], False) + model.biases[0]
        return
    values, n_columns, lanes = tiles.values[worker], X.shape[1], lanes_in(2, model.centre)
    whole = n_columns - n_columns % lanes
    for i, row in enumerate(rows):
        for at in range(0, whole, lanes):
            store(values, (i, at), _centred(X, row, model.centre, at, lanes))
        store(values, (i, whole), _centred(X, row, model.centre, whole, n_columns - whole))
        values[i, n_columns] = model.constant
    multiply(values[: len(rows), :n_columns], model.coefs, tiles.scores[worker])
    _add_biases(tiles.scores[worker, : len(rows)], model.biases, out)


@inline
def _add_biases(scores: Array, biases: Array, out: Array) -> None:
    for unit in range(len(biases)):
        own, bias = out[unit], biases[unit]
        for i in range(len(scores)):
            own[i] = scores[i, unit] + bias


@inline
def _add_tile(products: tuple[Vector, ...], sums: Array, unit: int, column: int) -> None:
    for i in range(len(products)):
        if unit + i < len(sums):
            at = unit + i, column
            store(sums, at, products[i] + load(sums, at, lanes_of(products[0])))


@inline
def _add_strip(
    zero: Vector, X: Array, rows: Array, centre: Array, slopes: Array, sums: Array, strip: Strip
) -> None:
    (at, count), lanes = strip, lanes_of(zero)
    origin, own = load_part(centre, at, lanes, count), load(sums, at, lanes)
    for i in range(len(rows)):
        own = fma(slopes[i], load_part(X, (rows[i], at), lanes, count) - origin, own)
    store(sums, at, own)


@inline
def _add_one_unit(X: Array, rows: Array, model: Model, slopes: Array, sums: Array) -> None:
    lanes, many = lanes_in(TILE_REGISTERS, sums), lanes_in(4, sums)
    whole, operands = X.shape[1] - X.shape[1] % many, (X, rows, model.centre, slopes, sums)
    for at in range(0, whole, many):
        _add_strip(full(many, 0, sums), *operands, (at, many))
    for at in range(whole, X.shape[1], lanes):
        _add_strip(full(lanes, 0, sums), *operands, (at, X.shape[1] - at))
    own = full(lanes, 0, sums)
    for i in range(0, len(rows), lanes):
        own += load_part(slopes, i, lanes, len(rows) - i)
    sums[X.shape[1]] += model.constant * total(own)


@implements(_add_slopes, np.ndarray)
def _add_dense(
    X: Array, rows: Array, model: Model, slopes: Array, tiles: Tiles, worker: int, sums: Array
) -> None:
    if len(sums) == 1:
        _add_one_unit(X, rows, model, slopes[0], sums[0])
        return
    values = tiles.values[worker]
    for column in range(0, sums.shape[1], lanes_in(TILE_REGISTERS, sums)):
        for unit in range(0, len(sums), TILE_ROWS):
            # The compiler drops the products that aren't used.
            if len(sums) - unit == 1:
                _add_tile(tile(slopes, unit, values, column)[:1], sums, unit, column)
            elif len(sums) - unit <= _SHORT_TILE:
                _add_tile(tile(slopes, unit, values, column)[:_SHORT_TILE], sums, unit, column)
            else:
                _add_tile(tile(slopes, unit, values, column), sums, unit, column)


@implements(_scaled_norm, np.ndarray)
def _dense_norm(X: Array, row: int, model: Model, scales: Array) -> float:
    return _centred_dot(X, row, model.centre, scales, True)


@implements(_score, Csr)
def _score_sparse(X: Csr, rows: Array, model: Model, tiles: Tiles, worker: int, out: Array) -> None:
    scores = tiles.scores[worker, : len(rows)]
    for i, row in enumerate(rows):
        if len(out) == 1:
            scores[i, 0] = dot_one(X, row, model.coefs[0])
        else:
            dot_row(X, row, model.coefs, scores[i], rows[min(i + 2, len(rows) - 1)])
    _add_biases(scores, model.biases, out)


@implements(_add_slopes, Csr)
def _add_sparse(
    X: Csr, rows: Array, model: Model, slopes: Array, tiles: Tiles, worker: int, sums: Array
) -> None:
    steps = tiles.scores[worker, 0, : len(slopes)]
    for i, row in enumerate(rows):
        for unit in range(len(steps)):
            steps[unit] = slopes[unit, i]
            sums[-1, unit] += steps[unit]
        if len(steps) > 1:
            add_row(X, row, steps, sums)
    if len(steps) == 1:
        add_many(X, rows, slopes[0], sums[:, 0])


@implements(_scaled_norm, Csr)
def _sparse_norm(X: Csr, row: int, model: Model, scales: Array) -> float:
    norm = 0.0
    for position in range(*row_span(X, row)):
        column, value = entry(X, row, position)
        norm += scales[column] * value * value
    return norm


@inner
def _score_tile(
    X: Matrix, start: int, stop: int, labels: Labels, model: Model, tiles: Tiles, worker: int
) -> int:
    """Fill the worker's tile with the rows that have weight, and their scores. Count them."""
    rows, terms, count = tiles.rows[worker], tiles.terms[worker], 0
    own_labels, weights = tiles.labels[worker], tiles.weights[worker]
    for row in range(start, stop):
        rows[count], weights[count] = row, labels.weights[row]
        own_labels[count], terms[0, count] = labels.places[labels.codes[row]], 0
        count += labels.weights[row] != 0
    if count:
        _score(X, rows[:count], model, tiles, worker, terms[len(terms) - len(model.biases) :])
    return count


@chunked
def add_gradient(
    chunk: Chunk,
    offset: int,
    X: Matrix,
    labels: Labels,
    model: Model,
    tiles: Tiles,
    sums: Array,
    losses: Array,
) -> None:
    """Add the gradient and the loss of a chunk of the rows to its place in `sums` and `losses`."""
    worker, height, end = chunk.worker, tiles.rows.shape[1], offset + chunk.stop
    terms = tiles.terms[worker]
    for start in range(offset + chunk.start, end, height):
        stop = min(start + height, end)
        values = widened(X, start, stop, worker)
        count = _score_tile(values, start, stop, labels, model, tiles, worker)
        weights = tiles.weights[worker, :count]
        losses[chunk.number] += softmax_terms(terms, tiles.labels[worker], weights, True)
        slopes = terms[len(terms) - len(model.biases) :, :count]
        _add_slopes(
            values, tiles.rows[worker, :count], model, slopes, tiles, worker, sums[chunk.number]
        )


@chunked
def write_probabilities(
    chunk: Chunk,
    offset: int,
    X: Matrix,
    labels: Labels,
    model: Model,
    tiles: Tiles,
    scales: Array,
    out: Array,
) -> None:
    """For a tile of rows from `offset` on, write the probabilities and then 1 + Σ scale · value².

    `out` is (classes + 1, rows), counted from `offset`. Rows without weight are left as they are,
    and so is its last row if there are no `scales`.
    """
    worker, start, stop = chunk.worker, offset + chunk.start, offset + chunk.stop
    values, terms = widened(X, start, stop, worker), tiles.terms[worker]
    count = _score_tile(values, start, stop, labels, model, tiles, worker)
    softmax_terms(terms, tiles.labels[worker], tiles.weights[worker, :count], False)
    for i, row in enumerate(tiles.rows[worker, :count]):
        for k in range(len(terms)):
            out[k, row - offset] = terms[k, i]
        if len(scales):
            out[-1, row - offset] = 1 + _scaled_norm(values, row, model, scales)
