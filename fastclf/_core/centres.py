"""Each row's distance Σ scale |x - centre|^power from each class, for a power of 1 or 2.

A sparse row's distance is that of a row of zeros, corrected at its stored values.
"""

from typing import NamedTuple

from .classwise import AT_ONCE
from .jit import Array, inline
from .parallel import Chunk, chunked
from .rows import Csr, Matrix, read_row
from .simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_where,
    load,
    load_part,
    magnitude,
    store,
    store_part,
    total,
)
from .widening import widened

_LARGEST_TERM = 1e6  # that a stored value may correct. Larger ones would cancel.


class CentreMetric(NamedTuple):
    """Both arrays are (classes, columns) beside dense rows.

    Beside sparse rows they are (columns, classes), and all classes may share one column of scales.
    """

    centres: Array
    scales: Array
    power: int


@inline
def _add_distance_terms(
    x: Vector, centre: Vector, scale: Vector, power: int, sums: Vector
) -> Vector:
    gap = x - centre
    return fma(gap * gap if power == 2 else magnitude(gap), scale, sums)


@chunked
def measure_distances(
    chunk: Chunk, X: Matrix, metric: CentreMetric, buffers: Array, out: Array
) -> None:
    """Write each row's distance from each class's centre to `out` (rows, classes).

    `buffers` (workers, AT_ONCE + 1, padded columns) is scratch of zeros.
    """
    centres, scales, power = metric
    own, n_columns, lanes = buffers[chunk.worker], X.shape[1], lanes_in(2, buffers)
    rows = widened(X, chunk.start, chunk.stop, chunk.worker)
    for row in range(chunk.start, chunk.stop, AT_ONCE):
        n_rows = min(AT_ONCE, chunk.stop - row)
        for i in range(n_rows):
            read_row(rows, row + i, own[AT_ONCE], own[i])
        for code in range(len(centres)):
            a = b = c = d = full(lanes, 0, buffers)
            for column in range(0, n_columns, lanes):
                centre = load_part(centres, (code, column), lanes, n_columns - column)
                scale = load_part(scales, (code, column), lanes, n_columns - column)
                a = _add_distance_terms(load(own, (0, column), lanes), centre, scale, power, a)
                b = _add_distance_terms(load(own, (1, column), lanes), centre, scale, power, b)
                c = _add_distance_terms(load(own, (2, column), lanes), centre, scale, power, c)
                d = _add_distance_terms(load(own, (3, column), lanes), centre, scale, power, d)
            for i, distance in enumerate((total(a), total(b), total(c), total(d))):
                if i < n_rows:
                    out[row + i, code] = distance


@chunked
def measure_across_classes(
    chunk: Chunk, X: Matrix, metric: CentreMetric, buffers: Array, out: Array
) -> None:
    """Do the same with the classes across the lanes, which spares each distance a sum over them.

    The metric is in panels: (panels or 1, columns, two registers of classes). `buffers` (workers,
    a chunk's rows + 1, padded columns) is scratch of zeros.
    """
    centres, scales, power = metric
    own, lanes, n_rows = buffers[chunk.worker], lanes_in(2, buffers), chunk.stop - chunk.start
    rows = widened(X, chunk.start, chunk.stop, chunk.worker)
    for i in range(n_rows):
        read_row(rows, chunk.start + i, own[-1], own[i])
    for panel in range(len(centres)):
        code, own_scales = panel * lanes, scales[min(panel, len(scales) - 1)]
        for row in range(0, n_rows, AT_ONCE):
            a = b = c = d = full(lanes, 0, buffers)
            for column in range(X.shape[1]):
                centre = load(centres, (panel, column, 0), lanes)
                scale = load(own_scales, (column, 0), lanes)
                a = _add_distance_terms(own[row, column], centre, scale, power, a)
                b = _add_distance_terms(own[row + 1, column], centre, scale, power, b)
                c = _add_distance_terms(own[row + 2, column], centre, scale, power, c)
                d = _add_distance_terms(own[row + 3, column], centre, scale, power, d)
            for i, distances in enumerate((a, b, c, d)):
                if row + i < n_rows:
                    store_part(out, (chunk.start + row + i, code), distances, out.shape[1] - code)


@inline
def _column_of(metric: CentreMetric, column: int, code: int) -> tuple[Vector, Vector]:
    """Load one column's centres and scales, for the classes from `code` on."""
    centres, scales, _ = metric
    lanes, count = lanes_in(1, centres), centres.shape[1] - code
    centre = load_part(centres, (column, code), lanes, count)
    if scales.shape[1] == 1:
        return centre, full(lanes, scales[column, 0], centres)
    return centre, load_part(scales, (column, code), lanes, count)


@chunked
def measure_zeros(chunk: Chunk, metric: CentreMetric, is_far: Array, sums: Array) -> None:
    """Add a chunk of the columns' terms for a row of zeros to `sums` (chunks, padded classes).

    Columns with too large a term are left out, and marked in `is_far`.
    """
    own, lanes = sums[chunk.number], lanes_in(1, sums)
    zeros = full(lanes, 0, sums)
    for column in range(chunk.start, chunk.stop):
        far_lanes = 0
        for code in range(0, metric.centres.shape[1], lanes):
            centre, scale = _column_of(metric, column, code)
            terms = _add_distance_terms(zeros, centre, scale, metric.power, zeros)
            far_lanes |= lanes_where(terms > _LARGEST_TERM)
        is_far[column] = far_lanes != 0
        for code in range(0, 0 if far_lanes else metric.centres.shape[1], lanes):
            centre, scale = _column_of(metric, column, code)
            before = load(own, code, lanes)
            store(own, code, _add_distance_terms(zeros, centre, scale, metric.power, before))


@chunked
def add_stored_terms(
    chunk: Chunk, X: Csr, metric: CentreMetric, is_far: Array, buffers: Array, out: Array
) -> None:
    """Correct `out` (rows, classes) by the stored values, in the columns that aren't far.

    `buffers` (workers, padded classes) is scratch.
    """
    sums, n_classes, lanes = buffers[chunk.worker], out.shape[1], lanes_in(1, out)
    for row in range(chunk.start, chunk.stop):
        sums[:n_classes] = 0
        for position in range(X.indptr[row], X.indptr[row + 1]):
            x, column = full(lanes, X.data[position], out), X.indices[position]
            for code in range(0, 0 if is_far[column] else n_classes, lanes):
                centre, scale = _column_of(metric, column, code)
                if metric.power == 2:
                    change = x * (x - 2 * centre)
                else:
                    change = magnitude(x - centre) - magnitude(centre)
                store(sums, code, fma(change, scale, load(sums, code, lanes)))
        for code in range(n_classes):
            out[row, code] += sums[code]
