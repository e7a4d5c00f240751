"""Reading a large table in blocks: a memory map, or one that would otherwise need a whole copy."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._core.jit import Array
from .._core.rows import Matrix
from .columns import check_columns
from .inputs import (
    FLOATS,
    as_rows,
    canonical,
    check_table,
    counting_rows_from,
    holds_bytes,
    is_large,
    is_native,
    refuse_masked_or_corrupt,
    require_finite,
    table_of,
)
from .mapped import Prefetcher, exceeds_memory, is_mapped, stored_bytes
from .memory import require_memory
from .shuffling import WINDOW_ROWS, Windows
from .slicing import slices
from .source import Block, LocalSource, Sum, merge
from .table import Table
from .threads import NJobs

BLOCK_VALUES, _MOST_BLOCK_ROWS = 2**22, 2**16
_IN_PLACE_VALUES = 2**26
_VALUES_PER_COLUMN = 8  # at least, so that a sparse block pays for its sums of every column


def block_rows(X: Any, n_values: int = BLOCK_VALUES) -> int:
    """Return how many rows to read at once."""
    if not sparse.issparse(X):
        return max(1, min(_MOST_BLOCK_ROWS, n_values // max(1, X.shape[1])))
    n_values = max(BLOCK_VALUES, min(_IN_PLACE_VALUES, _VALUES_PER_COLUMN * X.shape[1]))
    return max(1, min(4 * _MOST_BLOCK_ROWS, n_values * X.shape[0] // max(1, X.nnz)))


def has_blocks(X: Any) -> bool:
    """Tell whether `X` is a large table, or a map of more rows than one block."""
    if is_mapped(X) and X.ndim == 2 and all(X.shape):
        return X.shape[0] > block_rows(X) or is_large(X) or exceeds_memory(X)
    return is_large(X)


class BlockSource(LocalSource):
    """Rows that are read a block at a time: a `Table`, or a map, dense or sparse.

    `file` is the map, if there is one. Where it exceeds the memory, passes load ahead.
    """

    _gathered: Array | None = None

    def __init__(self, X: Any, n_jobs: NJobs = 1, file: Any = None) -> None:
        super().__init__(X, n_jobs)
        self.is_mapped, self._prefetcher = file is not None, None
        self.is_native, self.block_rows = isinstance(X, np.ndarray), block_rows(X)
        if self.is_sparse:
            self.dtype = X.dtype if X.dtype in FLOATS else np.dtype(np.float64)
        if isinstance(X, Table) and X.is_by_columns:
            self.gather_rows = min(WINDOW_ROWS, block_rows(X, _IN_PLACE_VALUES))
        elif not self.is_native:
            self.gather_rows = self.block_rows
        if exceeds_memory(file):
            self._prefetcher, self.is_cached = Prefetcher(file), False
            self._row_bytes = stored_bytes(file) / file.shape[0]

    @property
    def _windows(self) -> Windows:
        return Windows.on_disk(self.n_classes, self._row_bytes)

    def __getitem__(self, rows: Any) -> Matrix:
        if not self.is_sparse:
            return np.asarray(self.X[rows], self.dtype)
        X = _sparse_rows(self.X, rows) if isinstance(rows, slice) else self.X[rows]
        return canonical(X.astype(self.dtype, copy=False))

    def limit_blocks(self, n_results: int) -> None:
        """Shorten the blocks, for a job that makes that many values of each row."""
        self.block_rows = min(self.block_rows, max(1, BLOCK_VALUES // max(1, n_results)))

    def most_rows(self, *, in_place: bool) -> float:
        """Return the rows of a block. One read `in_place` takes no memory, and is larger."""
        most = block_rows(self.X, _IN_PLACE_VALUES) if in_place else self.block_rows
        return min(most, self._windows.size) if self._prefetcher else most

    def spans(self, *, in_place: bool = False) -> Iterator[slice]:
        """Yield each block's rows, while the next one loads."""
        spans = list(slices(self.shape[0], most=self.most_rows(in_place=in_place)))
        if self._prefetcher is None:
            yield from spans
            return
        try:
            for at, rows in enumerate(spans):
                self._prefetcher.load(spans[at + 1 : at + 2])
                yield rows
        finally:  # after an error, the caller may close the map
            self._prefetcher.wait()

    def view(self, rows: slice) -> Any:
        """Return those rows, as a `Table` where they are one."""
        return self.X[rows] if isinstance(self.X, Table) else self[rows]

    def reduce(
        self, measure: Callable[[Block], Sum], *, in_place: bool = False, **overrides: Any
    ) -> Sum:
        if in_place and not self.is_mapped:
            return super().reduce(measure, **overrides)

        def results() -> Iterator[Sum]:
            read = self.view if in_place else self.__getitem__
            for rows in self.spans(in_place=in_place):
                with counting_rows_from(rows.start):
                    result = measure(self._block(read(rows), rows, **overrides))
                yield result

        return functools.reduce(merge, results())

    def sample(self, count: int | None, random_state: Any) -> tuple[Block, Array, Array]:
        block, rows, _ = super().sample(count, random_state)
        return block._replace(X=self).take(rows), np.arange(len(rows)), rows

    def gather(self, rows: Array, *per_row: Array) -> tuple[Any, ...]:
        if self.is_native:
            return super().gather(rows, *per_row)
        matching = (values[rows] if len(values) else values for values in per_row)
        return as_rows(self.gathered(rows)), np.arange(len(rows)), *matching

    def gathered(self, rows: Array) -> Matrix:
        """Return `self[rows]`, perhaps over the last result, since fresh pages are slow."""
        if not isinstance(self.X, Table):
            return self[rows]
        self._gathered = self.X.take(rows, self._gathered)
        return self._gathered

    def shuffled(self, rows: Array, random: np.random.RandomState, batch_size: int = 1) -> Array:
        if self._prefetcher is None:
            return super().shuffled(rows, random, batch_size)
        order = self._windows.deal(rows, np.random.default_rng(random.randint(2**31 - 1)))
        for number in range(max(1, len(rows) // self._windows.size)):
            span = self._windows.span(number, len(rows))
            order[span] = super().shuffled(order[span], random, batch_size)
        return order

    def prefetch(self, order: Array, span: slice) -> None:
        if self._prefetcher is None:
            return
        first, stop = (-(-end // self._windows.size) for end in (span.start, span.stop))
        # Each window that begins in the span asks for the next, and the first for itself too.
        for number in range(first + bool(first), stop + 1):
            rows = order[self._windows.span(number, len(order))]
            self._prefetcher.load(_runs_of(rows, self._windows.run))

    def in_one_block(self) -> LocalSource:
        if self.is_sparse and not is_native(self.X):
            require_memory(
                16 * self.size, "A copy of X", "Pass floats, with sorted 32-bit indices."
            )
            return LocalSource(self[:], self.n_jobs)
        return LocalSource(canonical(self.X) if self.is_sparse else self.X, self.n_jobs)

    def require_finite(self) -> None:
        """Refuse NaN and infinity, by their row in the whole table."""
        if getattr(self.X, "common_type", self.X.dtype).kind == "f":
            for rows in self.spans(in_place=True):
                with counting_rows_from(rows.start):
                    require_finite(self.view(rows), self.n_jobs)


class RawBlockSource(BlockSource):
    """Slices of a large array or frame as they are, for a model that reads any columns itself."""

    def __init__(self, X: Any, n_jobs: NJobs) -> None:
        super().__init__(X, n_jobs, X if is_mapped(X) else None)
        self.block_rows = block_rows(X, 4 * BLOCK_VALUES)  # for the Python spent on each column

    def most_rows(self, *, in_place: bool) -> float:
        return super().most_rows(in_place=False)

    def __getitem__(self, rows: Any) -> Any:
        return self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows]


def _sparse_rows(X: Any, rows: slice) -> Any:
    """Slice CSR without SciPy's pass over the columns."""
    start, stop, _ = rows.indices(X.shape[0])
    indptr = X.indptr[start : stop + 1]
    values = slice(indptr[0], indptr[-1])
    parts = X.data[values], X.indices[values], indptr - indptr[0]
    return sparse.csr_array(parts, (stop - start, X.shape[1]))


def _runs_of(rows: Array, least_gap: int) -> Iterator[slice]:
    """Yield spans that cover `rows`, in rising order. They take in any smaller gaps."""
    rows = np.sort(rows)
    ends = np.flatnonzero(np.diff(rows, append=np.iinfo(rows.dtype).max) > least_gap)
    for first, last in zip(np.append(0, ends + 1), ends, strict=False):
        yield slice(rows[first], rows[last] + 1)


def open_blocks(X: Any, n_jobs: NJobs, keeps_bytes: bool = False) -> BlockSource | None:
    """Return a source of `X` if it should be read in blocks. Its columns are not yet checked."""
    if not has_blocks(X):
        return None
    file = X if is_mapped(X) else None
    if sparse.issparse(X):
        refuse_masked_or_corrupt(X)
        is_usable = X.dtype.kind in "biuf" and (exceeds_memory(X) or not is_native(X))
        return BlockSource(X, n_jobs, file) if is_usable else None
    if is_native(X):
        return None if file is None else BlockSource(np.asarray(X), n_jobs, file)
    if (table := table_of(X, n_jobs, keeps_bytes)) is None:
        return None
    source = BlockSource(table, n_jobs, file)
    if keeps_bytes and holds_bytes(table):
        source.dtype = np.dtype(np.uint8)
    return source


def open_source(
    estimator: Any, X: Any, *, reset: bool, finite: bool = True, keeps_bytes: bool = False
) -> LocalSource:
    """Check `X` as `check_table` does, but leave a large table or map where it lies."""
    if (source := open_blocks(X, estimator.n_jobs, keeps_bytes)) is None:
        X = check_table(estimator, X, reset=reset, finite=finite, keeps_bytes=keeps_bytes)
        return LocalSource(X, estimator.n_jobs)
    check_columns(estimator, X, reset=reset)
    if finite:
        source.require_finite()
    return source


def open_table(estimator: Any, X: Any, *, reset: bool, finite: bool = True) -> Matrix | Table:
    """Do `open_source`, for a model that reads the rows itself."""
    return open_source(estimator, X, reset=reset, finite=finite).in_one_block().X
