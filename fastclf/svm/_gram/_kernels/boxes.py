"""Bounding boxes of neighbouring rows, which bound a kernel of distance from above.

A box holds `BOX_ROWS` consecutive right rows. Boxes are an array (columns + 1, 3, boxes), whose
last axis is padded to whole words of bits. For each centred column it has the least value, the
largest, and the squared gap from zero to those. The extra column has the sum of the squared gaps.
"""

import math

from ...._core.jit import Array, inline, inner, kernel
from ...._core.parallel import Chunk, chunked
from ...._core.rows import entry, row_span
from ...._core.simd import (
    Vector,
    fma,
    full,
    lanes_in,
    lanes_where,
    largest,
    load,
    maximum,
    minimum,
    smallest,
)
from ...._core.tile import TILE_REGISTERS
from .blocks import RBF, KernelParams, Points

BOX_ROWS = 64  # a multiple of every panel's width
WORD_BITS = 64
MOST_DEPTH = 100

_LOW, _HIGH, _AT_ZERO = range(3)
_LEAF_ROWS, _SAMPLED_ROWS = 32, 256
_ROUNDING = 0.1  # of an exponent: far more than that of a distance


@chunked
def fill_boxes(chunk: Chunk, panels: Array, boxes: Array) -> None:
    """Write the box of a chunk of dense panels. The zeros that pad the last one count as rows."""
    lanes, box, squares = lanes_in(1, panels), chunk.number, 0.0
    for column in range(panels.shape[1]):
        low = high = load(panels, (chunk.start, column, 0), lanes)
        for panel in range(chunk.start, chunk.stop):
            for lane in range(0, panels.shape[2], lanes):
                values = load(panels, (panel, column, lane), lanes)
                low, high = minimum(values, low), maximum(values, high)
        boxes[column, _LOW, box], boxes[column, _HIGH, box] = smallest(low), largest(high)
        boxes[column, _AT_ZERO, box] = max(smallest(low), -largest(high), 0) ** 2
        squares += boxes[column, _AT_ZERO, box]
    boxes[-1, _AT_ZERO, box] = squares


@chunked
def find_far_boxes(
    chunk: Chunk,
    params: KernelParams,
    terms: tuple[Points, Array, Array],
    negligible: float,
    boxes: Array,
    is_far: Array,
) -> None:
    """Write `is_far` (words, terms), with a bit set for each box in which a term is negligible.

    A term is `factor * K(row, x)`, and `terms` holds the dense points, the rows and the factors.
    """
    points, rows, factors = terms
    width = lanes_in(TILE_REGISTERS, boxes)
    for term in range(chunk.start, chunk.stop):
        reach = (math.log(abs(factors[term]) / negligible) + _ROUNDING) / params.gamma
        squared_reach = reach if params.kind == RBF else reach * abs(reach)
        for word in range(boxes.shape[2] // WORD_BITS):
            bits = 0
            for bit in range(0, WORD_BITS, width):
                squares = _squared_distances(points, rows[term], boxes, word * WORD_BITS + bit)
                bits |= lanes_where(squares > squared_reach) << bit
            is_far[word, term] = bits


@inline
def _squared_distances(points: Points, row: int, boxes: Array, box: int) -> Vector:
    """Return those of a row from a tile's width of boxes, at the cost of its nonzero values."""
    width = lanes_in(TILE_REGISTERS, boxes)
    squares = load(boxes, (len(boxes) - 1, _AT_ZERO, box), width)
    for position in range(*row_span(points.X, row)):
        column, value = entry(points.X, row, position)
        if value != points.centre[column]:
            own, x = boxes[column], full(width, value - points.centre[column], boxes)
            gaps = maximum(load(own, (_LOW, box), width) - x, x - load(own, (_HIGH, box), width))
            gaps = maximum(gaps, 0)
            squares = fma(gaps, gaps, squares - load(own, (_AT_ZERO, box), width))
    return squares


@kernel
def sort_by_locality(X: Array, rows: Array, ranges: Array, stack: Array) -> None:
    """Sort `rows` as the leaves of a kd-tree that halves the widest column of each node.

    Unlike a split at the median, that parts the values of a rare one-hot code at once. `ranges`
    (2, columns) and `stack` (`MOST_DEPTH`, 2) are scratch.
    """
    start, stop, depth, n_waiting = 0, len(rows), 0, 0
    while start < len(rows):
        n_below = 0
        if stop - start > _LEAF_ROWS and depth < MOST_DEPTH:
            n_below = _split(X, rows[start:stop], ranges)
        if 0 < n_below < stop - start:
            depth += 1
            stack[n_waiting, 0], stack[n_waiting, 1] = stop, depth
            stop, n_waiting = start + n_below, n_waiting + 1
        else:
            start, n_waiting = stop, max(n_waiting - 1, 0)
            stop, depth = stack[n_waiting, 0], stack[n_waiting, 1]


@inner
def _split(X: Array, rows: Array, ranges: Array) -> int:
    """Put first the rows in the lower half of a sample's widest column, and count them."""
    low, high, widest = ranges[0], ranges[1], 0
    for column in range(X.shape[1]):
        low[column] = high[column] = X[rows[0], column]
    for at in range(0, len(rows), len(rows) // _SAMPLED_ROWS + 1):
        x = X[rows[at]]
        for column in range(len(x)):
            low[column], high[column] = min(low[column], x[column]), max(high[column], x[column])
    for column in range(X.shape[1]):
        if high[column] - low[column] > high[widest] - low[widest]:
            widest = column
    middle, n_below = low[widest] / 2 + high[widest] / 2, 0
    for at in range(len(rows)):
        row = rows[at]
        rows[at], rows[n_below] = rows[n_below], row
        n_below += X[row, widest] < middle
    return n_below
