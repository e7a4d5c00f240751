"""A table of any types and layout, read where it lies into rows of floats.

Rows whose values lie side by side are converted one by one. Any other table is read by columns: a
register's worth of them at a time go to the first-level cache, and are transposed from there.

A kernel that does little with each row calls `widened` on its chunk, so that the floats never
leave the thread's own cache. Any other is handed a block that `widen_rows` has written.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .converting import convert, gather, gather_runs, value_at
from .cpu import CACHE_LINE_BYTES
from .jit import Array, implements, inline, inner
from .parallel import Chunk, chunked
from .rows import Csr, Matrix
from .simd import lanes_in, prefetch, prefetch_address, store_part
from .transposing import load_columns

STAGED_ROWS = 256  # the most that are read at once
# The values of a column, or of all, in the rows before `stop`. Row i is at `address + i * stride`.
PIECE = np.dtype(
    [(name, np.intp) for name in ("stop", "address", "stride", "type", "itemsize")], align=True
)
_BYTES_AHEAD, _LINE_ROWS, _LEAST_RUN = 4096, CACHE_LINE_BYTES // 4, 12


class RawRows(NamedTuple):
    """The rows of a table from `start` on. Whoever holds them must keep their memory alive."""

    pieces: Array
    firsts: Array  # each column's first piece, and the end. Empty if one piece holds whole rows.
    start: int
    shape: tuple[int, int]


class Widening(NamedTuple):
    """Raw rows, with each worker's scratch for reading them."""

    raw: RawRows
    shape: tuple[int, int]
    numbers: Array  # 0, 1, 2, ... up to `STAGED_ROWS`
    staging: Array  # (workers, a register's lanes, padded `STAGED_ROWS`)
    buffers: Array  # (workers, the most rows of a chunk, columns)


@inline
def _piece_of(raw: RawRows, column: int, row: int) -> int:
    low, high = raw.firsts[column], raw.firsts[column + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if raw.pieces[middle].stop <= row else (low, middle)
    return low


@inline
def raw_value(raw: RawRows, row: int, column: int) -> float:
    """Return one value."""
    row = raw.start + row
    piece = raw.pieces[_piece_of(raw, column, row) if len(raw.firsts) else 0]
    offset = 0 if len(raw.firsts) else column * piece.itemsize
    return value_at(piece.type, piece.address + row * piece.stride + offset)


@inline
def _read_by_rows(raw: RawRows, first: int, rows: Array, places: Array, out: Array) -> None:
    piece = raw.pieces[0]
    origin, n_bytes = piece.address + first * piece.stride, raw.shape[1] * piece.itemsize
    ahead = 1 + _BYTES_AHEAD // max(n_bytes, 4 * CACHE_LINE_BYTES)
    for i in range(len(rows)):
        later = rows[i + ahead] if i + ahead < len(rows) else rows[i] + ahead
        for offset in range(0, min(n_bytes, _BYTES_AHEAD), CACHE_LINE_BYTES):
            prefetch_address(origin + later * piece.stride + offset)
        convert(piece.type, origin + rows[i] * piece.stride, out[places[i]])


@inline
def _are_in_runs(rows: Array) -> bool:
    """Tell whether `rows` rise, and mostly by 1."""
    n_gaps, n_repeats = 0, 0
    for i in range(1, len(rows)):
        n_gaps += rows[i] > rows[i - 1] + 1
        n_repeats += rows[i] == rows[i - 1]
    return n_repeats == 0 and n_gaps * _LEAST_RUN <= len(rows)


@inline
def _prefetch_column(raw: RawRows, column: int, first: int, rows: Array, step: int) -> None:
    piece = raw.pieces[_piece_of(raw, column, first + rows[0])]
    origin, stride = piece.address + first * piece.stride, piece.stride
    for i in range(0, len(rows), step):
        prefetch_address(origin + rows[i] * stride)
    prefetch_address(origin + rows[-1] * stride)


@inline
def _read_column(
    raw: RawRows, column: int, first: int, rows: Array, in_runs: bool, out: Array
) -> None:
    start = 0
    while start < len(rows):
        piece, stop = raw.pieces[_piece_of(raw, column, first + rows[start])], len(rows)
        if first + rows[-1] >= piece.stop:
            stop = start + 1
            while first + rows[stop] < piece.stop:
                stop += 1
        origin = piece.address + first * piece.stride
        if in_runs and piece.stride == piece.itemsize:
            gather_runs(piece.type, origin, rows[start:stop], out[start:])
        else:
            gather(piece.type, origin, piece.stride, rows[start:stop], out[start:])
        start = stop


@inline
def _read_by_columns(
    raw: RawRows, first: int, rows: Array, places: Array, staging: Array, out: Array
) -> None:
    side, n_columns, in_runs = lanes_in(1, staging), raw.shape[1], _are_in_runs(rows)
    step = _LINE_ROWS if rows[-1] - rows[0] < len(rows) else _LINE_ROWS // (2 if in_runs else 4)
    for left in range(0, n_columns, side):
        for column in range(left, min(left + side, n_columns)):
            _read_column(raw, column, first, rows, in_runs, staging[column - left])
        for top in range(0, len(rows), side):
            # The next columns load meanwhile, each in its turn.
            for at in range(top * side // len(rows), min((top + side) * side // len(rows), side)):
                _prefetch_column(raw, min(left + side + at, n_columns - 1), first, rows, step)
            vectors = load_columns(staging, 0, top, side)
            for i in range(side):
                if top + i < len(rows):
                    store_part(out, (places[top + i], left), vectors[i], n_columns - left)
                    prefetch(out, (places[top + i], left + 2 * side))


@inner
def _read(X: Widening, worker: int, first: int, rows: Array, places: Array, out: Array) -> None:
    """Write the rows `first + rows` to `out[places]`. By columns, `rows` must not fall."""
    if len(X.raw.firsts):
        _read_by_columns(X.raw, X.raw.start + first, rows, places, X.staging[worker], out)
    else:
        _read_by_rows(X.raw, X.raw.start + first, rows, places, out)


@chunked
def widen_rows(chunk: Chunk, X: Widening, rows: Array, places: Array, out: Array) -> None:
    """Write a chunk of `rows`, of up to `STAGED_ROWS`, to their `places` in `out`."""
    own = slice(chunk.start, chunk.stop)
    _read(X, chunk.worker, 0, rows[own], places[own], out)


@inline
def widened(X: Matrix | Widening, start: int, stop: int, worker: int) -> Any:
    """Return a matrix that has the rows `start` to `stop` of `X`, by the same numbers.

    Of a `Widening` it has no others, and lasts until the worker's next call.
    """
    _fill_buffer(X, start, stop, worker)
    return _buffered_rows(X, start, stop, worker)


def _fill_buffer(X: Matrix | Widening, start: int, stop: int, worker: int) -> None:
    """Read those rows into the worker's buffer, if `X` has one."""


@implements(_fill_buffer, Widening)
def _fill(X: Widening, start: int, stop: int, worker: int) -> None:
    rows = X.numbers[: stop - start]
    _read(X, worker, start, rows, rows, X.buffers[worker])


@implements(_fill_buffer, np.ndarray)
@implements(_fill_buffer, Csr)
def _fill_nothing(X: Matrix, start: int, stop: int, worker: int) -> None:
    pass


@intrinsic
def _buffered_rows(_: Any, X: Any, start: Any, stop: Any, worker: Any) -> Any:
    """View the worker's buffer as the rows `start` to `stop` of a matrix, or return a plain `X`."""
    arguments = X, types.intp, types.intp, types.intp
    if getattr(X, "instance_class", None) is not Widening:
        return X(*arguments), lambda context, builder, signature, values: values[0]
    at = Widening._fields.index("buffers")
    result = X[at].copy(ndim=2, readonly=True)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = context.make_array(X[at])(context, builder, builder.extract_value(values[0], at))
        _, height, width = cgutils.unpack_tuple(builder, own.shape)
        first = builder.sub(builder.mul(values[3], height), values[1])
        data = builder.gep(own.data, [builder.mul(first, width)])
        rows = context.make_array(result)(context, builder)
        strides = cgutils.unpack_tuple(builder, own.strides)[1:]
        populate_array(rows, data, [values[2], width], strides, own.itemsize, meminfo=None)
        return rows._getvalue()

    return result(*arguments), emit
