"""Dense rows less a centre, which is subtracted as they are read so that they need no copy."""

from typing import NamedTuple

from ..._core.jit import Array, implements, inline
from ..._core.rows import add_one, dot_one, prefetch_row
from ..._core.simd import Vector, fma, full, lanes_in, load, load_part, total
from .drafts import square_norm


class CentredRows(NamedTuple):
    """Stands for `rows - centre`. The centre is float64, and so is the subtraction."""

    rows: Array
    centre: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def size(self) -> int:
        return self.rows.size


@inline
def _load(X: CentredRows, row: int, column: int, count: int) -> Vector:
    lanes = lanes_in(4, X.centre)
    values = full(lanes, load_part(X.rows, (row, column), lanes, count), X.centre)
    return values - load_part(X.centre, column, lanes, count)


@implements(dot_one, CentredRows)
def _dot_one(X: CentredRows, row: int, vector: Array) -> float:
    lanes = lanes_in(4, vector)
    rest = len(X.centre) % lanes
    whole = len(X.centre) - rest
    sums = _load(X, row, whole, rest) * load_part(vector, whole, lanes, rest)
    for column in range(0, whole, lanes):
        sums = fma(_load(X, row, column, lanes), load(vector, column, lanes), sums)
    return total(sums)


@implements(add_one, CentredRows)
def _add_one(X: CentredRows, row: int, step: float, vector: Array) -> None:
    values, centre = X.rows[row], X.centre
    for column in range(len(centre)):
        vector[column] += step * (values[column] - centre[column])


@implements(square_norm, CentredRows)
def _square_norm(X: CentredRows, row: int, like: Array) -> float:
    lanes = lanes_in(4, X.centre)
    sums = full(lanes, 0, X.centre)
    for column in range(0, len(X.centre), lanes):
        values = _load(X, row, column, len(X.centre) - column)
        sums = fma(values, values, sums)
    return total(sums)


@implements(prefetch_row, CentredRows)
def _prefetch_row(X: CentredRows, row: int) -> None:
    prefetch_row(X.rows, row)
