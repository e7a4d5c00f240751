"""Sorting rows by class, and each class's sums over its rows."""

from typing import Any, NamedTuple

import numpy as np

from .jit import Array, Kernel, implements, inline
from .parallel import SERIAL, Chunk, chunked
from .rows import Csr, Matrix, prefetch_row
from .simd import (
    Vector,
    fma,
    full,
    lanes_in,
    load,
    load_part,
    maximum,
    prefetch,
    store,
    store_part,
)
from .widening import Widening, widened

AT_ONCE = 4  # dense rows, which share each load of their class's values
PADDING = 16  # after a row of sums. The last of those columns holds the rows' weight.
_VALUES_AHEAD = 1024

# The first column of a vector, and its count. Whole ones have a constant count, and so no mask.
Strip = tuple[int, int]


class Runs(NamedTuple):
    """Run i is `rows[starts[i] : stops[i]]`, which all have the class `codes[i]`."""

    rows: Array
    starts: Array
    stops: Array
    codes: Array
    order: Array  # the run of each chunk


@chunked
def count_rows(chunk: Chunk, codes: Array, weights: Array, counts: Array) -> None:
    """Count a chunk's rows that have weight, in `counts` (chunks, padded classes)."""
    own = counts[chunk.number]
    for row in range(np.uint64(chunk.start), np.uint64(chunk.stop)):
        own[np.uint64(codes[row])] += weights[row] != 0


@chunked
def place_rows(chunk: Chunk, codes: Array, weights: Array, places: Array, out: Array) -> None:
    """Write those rows' numbers to `out`, from their chunk's and class's `places` on."""
    own = places[chunk.number]
    for row in range(np.uint64(chunk.start), np.uint64(chunk.stop)):
        if weights[row] != 0:
            code = np.uint64(codes[row])
            out[np.uint64(own[code])] = row
            own[code] += 1


class RunKernels(NamedTuple):
    """A kernel `(chunk, X, runs, *arguments)` that adds up one run, and its form for raw rows."""

    by_run: Kernel
    by_part: Kernel

    @classmethod
    def of(cls, body: Kernel) -> "RunKernels":
        """Compile both from the `body` of the first."""
        by_run = chunked(body)

        def by_part(
            chunk: Chunk, X: Widening, first: int, runs: Runs, ends: Array, arguments: Any
        ) -> None:
            """Add up a chunk of the rows from `first` on, which are widened once for all classes.

            `runs.order` is (chunks, classes). Each run is empty as yet, and grows up to its `ends`.
            """
            rows, starts, stops, codes, order = runs
            own, step = order[chunk.number], X.buffers.shape[1]
            for start in range(first + chunk.start, first + chunk.stop, step):
                stop = min(start + step, first + chunk.stop)
                floats = widened(X, start, stop, chunk.worker)
                for at, run in enumerate(own):
                    starts[run] = end = stops[run]
                    while end < ends[run] and rows[end] < stop:
                        end += 1
                    if end > starts[run]:
                        stops[run], one = end, Runs(rows, starts, stops, codes, own[at:])
                        by_run(SERIAL, 1, 1, floats, one, *arguments)

        # Machine code is linked by name, so each copy needs its own.
        by_part.__module__, by_part.__qualname__ = body.__module__, f"{body.__qualname__}.by_part"
        return cls(by_run, chunked(by_part))


@inline
def rows_ahead(X: Array) -> int:
    """Return how far ahead to prefetch: narrow rows are summed sooner than memory answers."""
    return AT_ONCE * min(max(_VALUES_AHEAD // (AT_ONCE * X.shape[1]), 1), 8)


@inline
def next_rows(rows: Array, weights: Array, at: int) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Return `AT_ONCE` rows and their weights. Past the end, the last repeats with weight 0."""
    n = len(rows)
    a, b = rows[min(at, n - 1)], rows[min(at + 1, n - 1)]
    c, d = rows[min(at + 2, n - 1)], rows[min(at + 3, n - 1)]
    row_weights = weights[b] * (at + 1 < n), weights[c] * (at + 2 < n), weights[d] * (at + 3 < n)
    return (a, b, c, d), (weights[a], *row_weights)


@inline
def read_doubles(X: Array, row: int, ahead: int, strip: Strip, sums: Array) -> Vector:
    """Load two registers of `sums`' precision from a dense row, and prefetch row `ahead`."""
    lanes, (column, count) = lanes_in(2, sums), strip
    for lane in range(0, lanes, lanes_in(1, X)):
        prefetch(X, (ahead, column + lane))
    return full(lanes, load_part(X, (row, column), lanes, count), sums)


def _add_moments(X: Matrix, rows: Array, weights: Array, shift: Array, sums: Array) -> None:
    """Add weight (x - shift) and weight (x - shift)² to `sums[0]` and `sums[1]`.

    CSR rows add only their stored values, and those values' weight to `sums[2]`.
    """


@inline
def _add_strip(X: Array, group: Any, shift: Array, sums: Array, strip: Strip) -> None:
    ((own, row_weights), later), (column, count), lanes = group, strip, lanes_in(2, sums)
    origin = load_part(shift, column, lanes, count)
    firsts, seconds = load(sums, (0, column), lanes), load(sums, (1, column), lanes)
    for i in range(AT_ONCE):
        offsets = read_doubles(X, own[i], later[i], strip, sums) - origin
        weighted = offsets * row_weights[i]
        firsts, seconds = firsts + weighted, fma(weighted, offsets, seconds)
    store(sums, (0, column), firsts)
    store(sums, (1, column), seconds)


@implements(_add_moments, np.ndarray)
def _dense_moments(X: Array, rows: Array, weights: Array, shift: Array, sums: Array) -> None:
    lanes, ahead = lanes_in(2, sums), rows_ahead(X)
    whole = X.shape[1] - X.shape[1] % lanes
    for at in range(0, len(rows), AT_ONCE):
        group = next_rows(rows, weights, at), next_rows(rows, weights, at + ahead)[0]
        for column in range(0, whole, lanes):
            _add_strip(X, group, shift, sums, (column, lanes))
        if whole < X.shape[1]:
            _add_strip(X, group, shift, sums, (whole, X.shape[1] - whole))


@implements(_add_moments, Csr)
def _sparse_moments(X: Csr, rows: Array, weights: Array, shift: Array, sums: Array) -> None:
    for at, row in enumerate(rows):
        prefetch_row(X, rows[min(at + 1, len(rows) - 1)])
        for position in range(X.indptr[row], X.indptr[row + 1]):
            column = X.indices[position]
            offset = X.data[position] - shift[column]
            sums[0, column] += weights[row] * offset
            sums[1, column] += weights[row] * offset * offset
            sums[2, column] += weights[row]


@RunKernels.of
def add_moments(
    chunk: Chunk, X: Matrix, runs: Runs, weights: Array, shifts: Array, sums: Array
) -> None:
    """Add one run's moments about its class's shift to `sums` (runs, 2 or 3, padded columns)."""
    run, weight_sum = runs.order[chunk.number], 0.0
    rows = runs.rows[runs.starts[run] : runs.stops[run]]
    _add_moments(X, rows, weights, shifts[runs.codes[run]], sums[run])
    for row in rows:
        weight_sum += weights[row]
    sums[run, 0, -1] += weight_sum


@chunked
def finish_moments(chunk: Chunk, sums: Array, means: Array, squares: Array) -> None:
    """Turn a chunk of the classes' shifts into their `means`, and write the `squares` about them.

    `sums` is as `add_moments` left it, with one run a class.
    """
    lanes = lanes_in(1, means)
    for code in range(chunk.start, chunk.stop):
        weight = sums[code, 0, -1]
        for column in range(0, means.shape[1], lanes):
            at, count = (code, column), means.shape[1] - column
            shift = load_part(means, at, lanes, count if weight else 0)
            firsts = load(sums, (code, 0, column), lanes)
            seconds = load(sums, (code, 1, column), lanes)
            if sums.shape[1] > 2:
                unstored = (weight - load(sums, (code, 2, column), lanes)) * shift
                firsts, seconds = firsts - unstored, seconds + unstored * shift
            offsets = firsts / (weight if weight else 1.0)
            store_part(means, at, shift + offsets, count)
            store_part(squares, at, maximum(0, seconds - firsts * offsets), count)
