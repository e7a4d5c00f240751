"""A dense table that kernels can't read as it lies, and that is too large to convert at once."""

import copy
from typing import Any, Self

import numpy as np

from .._core.converting import TYPES
from .._core.jit import Array, read_only
from .._core.parallel import ThreadPool
from .._core.simd import aligned_empty
from .._core.tile import register_width
from .._core.widening import PIECE, STAGED_ROWS, RawRows, Widening, widen_rows
from .frames import arrays_of
from .memory import require_memory
from .slicing import slices
from .threads import NJobs, pool_for

WIDENED_VALUES = 2**21  # the most that a reader converts at once
_TYPE_NUMBERS = {dtype: number for number, dtype in enumerate(TYPES)}
_SMALL_INTEGERS = np.uint8, np.int8, np.uint16, np.int16
_NUMBERS = read_only(np.arange(STAGED_ROWS))
_BY_ROWS = read_only(np.empty(0, np.intp))
# Of a chunk, which stays in the second-level cache. Columns need many rows to be read in order.
_ROW_CHUNK_BYTES, _COLUMN_CHUNK_BYTES = 2**18, 2**19
_VALUE_WORK, _MOST_ROWS, _PLACE_BITS = 4, 2**18, 18
_NARROW = 16  # columns, which are faster to read one at a time


class Table:
    """Numbers of any types and layout, which stay where they lie and are read as `dtype`.

    That is float32 if it holds them all exactly, and otherwise float64. As with an array, slices
    of the rows or the columns are views, and an array of row numbers gives those rows' values.
    """

    ndim = 2

    def __init__(self, arrays: Array | list[list[Array]], n_jobs: NJobs = 1) -> None:
        """Take a matrix, or for each column its chunks."""
        self._arrays, self.n_jobs = arrays, n_jobs
        if isinstance(arrays, np.ndarray):
            self.raw, types = _raw_matrix(arrays), {arrays.dtype}
        else:
            self.raw, types = _raw_columns(arrays), _types_in(arrays)
        self.common_type = np.result_type(*types)
        self.dtype = np.result_type(self.common_type, np.float32)

    @classmethod
    def of(cls, X: Any, n_jobs: NJobs) -> Self | None:
        """View an array or a frame, unless it holds anything but plain numbers."""
        arrays = X if isinstance(X, np.ndarray) else arrays_of(X)
        if isinstance(arrays, np.ndarray):
            is_plain = arrays.dtype in _TYPE_NUMBERS and not np.ma.is_masked(arrays)
            return cls(np.asarray(arrays), n_jobs) if is_plain else None
        return cls(arrays, n_jobs) if arrays and _types_in(arrays) <= set(TYPES) else None

    @property
    def shape(self) -> tuple[int, int]:
        return self.raw.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def is_by_columns(self) -> bool:
        """Whether a few scattered rows cost as much to read as all their neighbours."""
        return bool(len(self.raw.firsts))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice | tuple):
            return self.take(np.asarray(index))
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        (top, bottom), (left, right) = _bounds(rows, len(self)), _bounds(columns, self.shape[1])
        view, (pieces, firsts, start, _) = copy.copy(self), self.raw
        if self.is_by_columns:
            firsts = firsts[left : right + 1]
        elif left:
            pieces = pieces.copy()
            pieces["address"] += left * pieces["itemsize"]
        view.raw = RawRows(pieces, firsts, start + top, (bottom - top, right - left))
        return view

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        dtype = np.dtype(dtype or self.dtype)
        out = self._allocate(len(self), dtype)
        for span in slices(len(self), 60 * self.shape[1], most=_MOST_ROWS):
            rows = np.arange(span.start, span.stop)
            if dtype.kind == "f":
                self._read(rows, rows, out)
            else:
                out[span] = self.take(rows)
        return out

    def __reduce__(self) -> Any:
        """Addresses mean nothing to another process."""
        return np.asarray, (np.asarray(self),)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @property
    def matrix(self) -> Array | None:
        """The array itself, if the table is all of one C-ordered array."""
        X = self._arrays
        if not isinstance(X, np.ndarray) or X.shape != self.shape:
            return None
        return X if X.flags.c_contiguous and X.flags.aligned else None

    def small_integers(self) -> Array | None:
        """Return the `matrix` if it holds integers that kernels can be built for."""
        X = self.matrix
        return X if X is not None and X.dtype in _SMALL_INTEGERS else None

    def with_dtype(self, dtype: Any) -> Self:
        """Return the table, read as that type."""
        other = copy.copy(self)
        other.dtype = np.dtype(dtype)
        return other

    def take(self, rows: Array, out: Array | None = None) -> Array:
        """Return the values of those rows, in `out` if that has their very shape."""
        if rows.dtype == bool:
            raise IndexError("A table takes row numbers, and not a mask.")
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"The table has {len(self)} rows.")
        if out is None or out.shape != (len(rows), self.shape[1]):
            out = self._allocate(len(rows), self.dtype)
        for span in slices(len(rows), 15 * self.shape[1], most=_MOST_ROWS):
            own, places = rows[span].astype(np.intp), np.arange(span.stop - span.start)
            if self.is_by_columns:  # which is several times as fast as `argsort`
                keys = np.sort(own << _PLACE_BITS | places)
                own, places = keys >> _PLACE_BITS, keys & (_MOST_ROWS - 1)
            self._read(own, places, out[span])
        return out

    def widening(self, pool: ThreadPool, most_rows: int = STAGED_ROWS) -> Widening:
        """View it for kernels, whose chunks may have as many rows as the result's buffers."""
        n_bytes, least = (_COLUMN_CHUNK_BYTES, 32) if self.is_by_columns else (_ROW_CHUNK_BYTES, 4)
        n_rows = least * max(1, n_bytes // (least * self.dtype.itemsize * self.shape[1]))
        return self.scratch(pool, min(most_rows, STAGED_ROWS, n_rows))

    def scratch(self, pool: ThreadPool, n_rows: int) -> Widening:
        """Do `widening` for chunks of that many rows, which is at most `STAGED_ROWS`."""
        dtype, lanes = self.dtype, register_width(self.dtype)
        staging = aligned_empty((pool.size, lanes, STAGED_ROWS + lanes), dtype)
        buffers = aligned_empty((pool.size, n_rows, self.shape[1]), dtype)
        return Widening(self.raw, self.shape, _NUMBERS, staging, buffers)

    def _allocate(self, n_rows: int, dtype: np.dtype[Any]) -> Array:
        n_bytes = dtype.itemsize * n_rows * self.shape[1]
        require_memory(n_bytes, f"Converting X to {dtype}", "Pass fewer rows.")
        return np.empty((n_rows, self.shape[1]), dtype)

    def _read(self, rows: Array, places: Array, out: Array) -> None:
        pool = pool_for(self.n_jobs, _VALUE_WORK * len(rows) * self.shape[1])
        size = min(STAGED_ROWS, 16 + len(rows) // (4 * pool.size))
        widening = self.with_dtype(out.dtype).scratch(pool, 0)
        widen_rows(pool, len(rows), size, widening, rows, places, out)


def _types_in(columns: list[list[Array]]) -> set[np.dtype[Any]]:
    return {chunk.dtype for chunks in columns for chunk in chunks}


def _bounds(span: slice, count: int) -> tuple[int, int]:
    start, stop, step = span.indices(count)
    if step != 1:
        raise IndexError("A table's slice takes no step.")
    return start, max(start, stop)


def _piece(values: Array, start: int) -> tuple[int, ...]:
    """Describe an array that holds the rows from `start` on."""
    address, stride = values.__array_interface__["data"][0], values.strides[0]
    kind = _TYPE_NUMBERS[values.dtype], values.itemsize
    return start + len(values), address - start * stride, stride, *kind


def _raw_matrix(X: Array) -> RawRows:
    pieces, shape = np.array([_piece(X, 0)], PIECE), (X.shape[0], X.shape[1])
    if X.strides[1] == X.itemsize and shape[1] >= _NARROW:
        return RawRows(pieces, _BY_ROWS, 0, shape)
    pieces = pieces.repeat(shape[1])
    pieces["address"] += np.arange(shape[1]) * X.strides[1]
    return RawRows(pieces, read_only(np.arange(shape[1] + 1)), 0, shape)


def _raw_columns(columns: list[list[Array]]) -> RawRows:
    pieces: list[tuple[int, ...]] = []
    firsts, n_rows = [0], 0
    for chunks in columns:
        n_rows = 0
        for chunk in chunks:
            pieces.append(_piece(chunk, n_rows))
            n_rows += len(chunk)
        firsts.append(len(pieces))
    bounds = read_only(np.array(firsts, np.intp))
    return RawRows(np.array(pieces, PIECE), bounds, 0, (n_rows, len(columns)))
