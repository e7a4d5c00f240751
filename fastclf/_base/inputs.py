"""From the user's table to rows that a kernel can trust."""

import contextlib
import copy
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._core.jit import Array, read_only
from .._core.parallel import ThreadPool
from .._core.rows import Csr, Matrix, slice_rows, values_of
from .._core.scan import flag_non_finite, flag_non_finite_rows
from .._core.words import MOST_COLUMNS
from .columns import check_columns, validate_table
from .frames import NUMERIC, column_types
from .memory import require_memory
from .slicing import slices
from .table import WIDENED_VALUES, Table
from .threads import NJobs, pool_for

FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_MOST_SPARSE_COLUMNS = 2**32
LARGE_VALUES = 2**22  # beyond which a table is not converted as a whole
_FEW_VALUES, _SCAN_CHUNK = 2**15, 2**16
_LEAST_BYTE_COLUMNS = 64  # with fewer, products are the smaller part of the work


class NotFiniteError(ValueError):
    """NaN or infinity. Its arguments are the table's name, the fault, the row and the column."""

    def __str__(self) -> str:
        return (
            "Input {} contains {}, first at row {}, column {} (counting from 0). Drop such rows, "
            "or fill them in, for example with sklearn.impute.SimpleImputer.".format(*self.args)
        )


@contextlib.contextmanager
def counting_rows_from(start: int) -> Iterator[None]:
    """While working on a block, report a bad value by its row in the whole table."""
    try:
        yield
    except NotFiniteError as error:
        name, fault, row, column = error.args
        error.args = name, fault, start + row, column
        raise


def check_table(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    finite: bool = True,
    keeps_bytes: bool = False,
    is_compact: bool = False,
) -> Matrix:
    """Check `X`, and record (`reset`) or compare its columns. Copy only what must change.

    A caller that passes `finite=False` must notice NaN itself, and then call `require_finite`.
    One that `keeps_bytes` gets dense uint8 as it is, mapped or not, if the tile can take that. If
    it `is_compact`, a large table becomes float32 wherever that is exact. A `Table` is a block of
    queries, whose columns have been checked.
    """
    if isinstance(X, Table):
        X = X if takes_tables(estimator) else _converted(X, keeps_bytes)
    elif is_large(X) and (table := table_of(X, estimator.n_jobs, keeps_bytes)) is not None:
        check_columns(estimator, X, reset=reset)
        X = _converted(table if is_compact else in_plain_precision(table), keeps_bytes)
    elif keeps_bytes and holds_bytes(X):
        check_table(estimator, getattr(X, "iloc", X)[:1], reset=reset, finite=False)
        X = canonical(np.asarray(X))
    else:
        X = canonical(_validated(estimator, X, reset))
    if finite:
        require_finite(X, estimator.n_jobs)
    return X


def _validated(estimator: Any, X: Any, reset: bool) -> Any:
    """Check the columns, and return floats in an array or in CSR form."""
    refuse_masked_or_corrupt(X)
    if _is_plain(estimator, X, reset):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return X
    if isinstance(X, np.ndarray) and X.dtype not in FLOATS:
        require_memory(8 * X.size, "Converting X to float64", "Pass float32, or fewer rows.")
    try:
        return validate_table(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=FLOATS,
            order="C",
            ensure_all_finite=False,
        )
    except (ValueError, TypeError) as error:
        _refuse_other_than_numbers(X, error)
        raise


def _converted(table: Table, keeps_bytes: bool) -> Array:
    return np.asarray(table, np.uint8 if keeps_bytes and holds_bytes(table) else None)


def takes_tables(estimator: Any) -> bool:
    """Tell whether the estimator's kernels predict a `Table` as it is."""
    return getattr(estimator, "_takes_tables", False)


def table_of(X: Any, n_jobs: NJobs, keeps_bytes: bool = False) -> Table | None:
    """View dense numbers as a `Table`, unless kernels can read them without one."""
    if (table := Table.of(X, n_jobs)) is None:
        return None
    is_readable = is_native(table.matrix) or (keeps_bytes and holds_bytes(table.matrix))
    return None if is_readable else table


def is_large(X: Any) -> bool:
    """Tell whether `X` is an array or a frame with so many values that a copy would matter."""
    shape: Any = getattr(X, "shape", ())
    has_many = len(shape) == 2 and isinstance(shape[0], int) and shape[0] * shape[1] > LARGE_VALUES
    return has_many and (isinstance(X, np.ndarray) or hasattr(X, "columns"))


def is_native(X: Any) -> bool:
    """Tell whether kernels can read an array or a CSR matrix where it lies."""
    if sparse.issparse(X):
        return X.dtype in FLOATS and X.indices.itemsize == 4 and _afresh(X).has_canonical_format
    is_plain = isinstance(X, np.ndarray) and not np.ma.is_masked(X)
    return is_plain and X.dtype in FLOATS and X.flags.c_contiguous and X.flags.aligned


def in_plain_precision(table: Table) -> Table:
    """Return the table, read as a small one of those types is: as float64, unless it is float32."""
    return table.with_dtype(table.common_type if table.common_type in FLOATS else np.float64)


def in_chunks(X: Matrix | Table, pool: ThreadPool, size: int) -> tuple[Any, int]:
    """View rows for a kernel that calls `widened`, with a chunk size of up to `size` for it."""
    if not isinstance(X, Table):
        return X, size
    rows = X.widening(pool, size)
    return rows, rows.buffers.shape[1]


def row_slices(X: Matrix | Table, work_per_row: float) -> Iterator[tuple[slice, Matrix]]:
    """Yield `slices` of the result of `as_rows`, with their values: a `Table`'s as floats."""
    is_table = isinstance(X, Table)
    for span in slices(
        X.shape[0], work_per_row, most=WIDENED_VALUES / X.shape[1] if is_table else math.inf
    ):
        yield span, read_only(np.asarray(X[span])) if is_table else slice_rows(X, span)


def as_rows(X: Matrix) -> Matrix:
    """View a checked table as the one type that kernels are compiled for. A `Table` stays one."""
    if isinstance(X, np.ndarray):
        return read_only(X)
    if isinstance(X, Table):
        return X
    indices = X.indices.view(np.uint32) if X.indices.itemsize == 4 else X.indices.astype(np.uint32)
    parts = X.data, indices, X.indptr.astype(np.int64)
    data, indices, indptr = (read_only(np.ascontiguousarray(part)) for part in parts)
    return Csr(data, indices, indptr, (int(X.shape[0]), int(X.shape[1])))


def strided_rows(weights: Array, most: int) -> Array:
    """Return the numbers of up to `most` rows that have weight, evenly spaced."""
    if weights.min(initial=1) > 0:
        return np.arange(0, len(weights), max(1, -(-len(weights) // most)))
    rows = np.flatnonzero(weights != 0)
    return rows[:: max(1, -(-len(rows) // most))]


def strided_sample(X: Matrix, weights: Array, most: int) -> Matrix:
    """Return the `strided_rows` of `X`, as float64."""
    return X[strided_rows(weights, most)].astype(np.float64)


def median_row(X: Matrix, weights: Array) -> Array:
    """Return the columns' medians over a few rows: an origin about which squares don't cancel.

    Unlike with a mean, a constant column becomes exactly zero.
    """
    sample = strided_sample(X, weights, 9)
    sample = as_dense(sample)
    return np.sort(sample, axis=0)[len(sample) // 2] if len(sample) else np.zeros(X.shape[1])


def are_finite(values: Array) -> bool:
    """Do `np.isfinite(values).all()`, which for a few values takes twice as long."""
    return np.count_nonzero(np.isfinite(values)) == values.size


def require_finite(X: Matrix, n_jobs: NJobs, name: str = "X", *, allow_nan: bool = False) -> None:
    """Refuse infinity and NaN, naming the row and the column of the first."""
    if isinstance(X, Table):
        _require_finite_table(X, n_jobs, name, allow_nan)
        return
    is_tiny = isinstance(X, np.ndarray) and X.size < _FEW_VALUES
    if X.dtype == np.uint8 or (is_tiny and are_finite(X)):
        return
    values = values_of(as_rows(X))
    flags = np.empty(-(-len(values) // _SCAN_CHUNK), bool)
    pool = pool_for(n_jobs, len(values))
    flag_non_finite(pool, len(values), _SCAN_CHUNK, values, flags)
    for start in np.flatnonzero(flags) * _SCAN_CHUNK:
        part = values[start : start + _SCAN_CHUNK]
        if (is_bad := np.isinf(part) if allow_nan else ~np.isfinite(part)).any():
            _refuse_value(X, values, int(start + is_bad.argmax()), name)


def _require_finite_table(X: Table, n_jobs: NJobs, name: str, allow_nan: bool) -> None:
    pool = pool_for(n_jobs, X.size)
    for span in slices(len(X) * (X.common_type.kind == "f"), 10 * X.shape[1]):
        rows, size = in_chunks(X[span], pool, _SCAN_CHUNK)
        flags = np.empty(-(-rows.shape[0] // size), bool)
        flag_non_finite_rows(pool, rows.shape[0], size, rows, flags)
        for start in (span.start + np.flatnonzero(flags) * size).tolist():
            with counting_rows_from(start):
                require_finite(np.asarray(X[start : start + size]), 1, name, allow_nan=allow_nan)


def require_finite_squares(sums: Any) -> None:
    """Refuse data whose sums of squares have overflowed."""
    if not np.isfinite(sums).all():
        raise ValueError("X holds values so large that their squares overflow. Scale it.")


def _refuse_value(X: Matrix, values: Array, position: int, name: str) -> None:
    if sparse.issparse(X):
        row, column = np.searchsorted(X.indptr, position, "right") - 1, X.indices[position]
    else:
        row, column = divmod(position, X.shape[1])
    fault = "NaN" if np.isnan(values[position]) else "infinity"
    raise NotFiniteError(name, fault, int(row), int(column))


def holds_bytes(X: Any) -> bool:
    """Tell whether `X` is dense uint8 that the tile can multiply as it is."""
    if isinstance(X, np.ndarray):
        is_uint8 = X.dtype == np.uint8 and X.ndim == 2 and not np.ma.is_masked(X)
    elif isinstance(X, Table):
        is_uint8 = X.common_type == np.uint8
    else:
        is_uint8 = hasattr(X, "iloc") and X.ndim == 2 and set(map(str, X.dtypes)) == {"uint8"}
    return is_uint8 and suits_bytes(X.shape[1])


def suits_bytes(n_columns: int) -> bool:
    """Tell whether rows of that width are worth multiplying as bytes."""
    return _LEAST_BYTE_COLUMNS <= n_columns <= MOST_COLUMNS


def _is_plain(estimator: Any, X: Any, reset: bool) -> bool:
    """Tell whether scikit-learn's slower check would have nothing to do or to say."""
    return (
        type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
        and X.ndim == 2
        and 0 not in X.shape
        and X.dtype in FLOATS
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == getattr(estimator, "n_features_in_", None))
    )


def _refuse_other_than_numbers(X: Any, error: Exception) -> None:
    if not re.search("convert|cast|promot|float", str(error)):
        return
    if others := {name: kind for name, kind in column_types(X).items() if not NUMERIC.match(kind)}:
        raise ValueError(
            f"This model takes numbers, but X has the columns {dict(list(others.items())[:10])}. "
            "Encode them, for example with sklearn.preprocessing.OneHotEncoder, or drop them. "
            "BayesNetClassifier takes categories as they are."
        ) from error


def refuse_masked_or_corrupt(X: Any) -> None:
    """Catch what converting `X` would hide, or crash on."""
    if type(X) is np.ndarray:
        return
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked values. Drop those rows, or fill them in with X.filled().")
    if not sparse.issparse(X):
        return
    if X.shape[-1] > _MOST_SPARSE_COLUMNS:
        raise ValueError(f"X has {X.shape[-1]:,} columns; the limit is 2**32. Drop the empty ones.")
    if hasattr(X, "check_format"):
        try:
            copy.copy(X).check_format()  # which may replace the arrays of the matrix it checks
        except ValueError as error:
            raise ValueError(f"The sparse matrix X is corrupt: {error}. Build it anew.") from error


def as_dense(X: Any) -> Any:
    """Return a sparse matrix or a `Table` as an array, and anything else as it is."""
    return X.toarray() if sparse.issparse(X) else as_matrix(X)


def as_matrix(X: Any) -> Any:
    """Convert a `Table`, for code that needs all of its values at hand."""
    return np.asarray(X) if isinstance(X, Table) else X


def as_floats(X: Matrix) -> Matrix:
    """Convert a matrix that was checked with `keeps_bytes` to float64, if it holds bytes."""
    if X.dtype != np.uint8:
        return X
    require_memory(8 * X.size, "Converting X to float64", "Pass float32, or fewer rows.")
    return X.astype(np.float64)


def canonical(X: Any) -> Matrix:
    """Make an array C-contiguous and aligned, or a CSR matrix sorted and free of duplicates."""
    if not sparse.issparse(X):
        is_ready = type(X) is np.ndarray and X.flags.c_contiguous and X.flags.aligned
        return X if is_ready else np.require(X, requirements=["C", "A", "E"])
    X = _afresh(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _afresh(X: Any) -> Any:
    """A new container looks at its indices, where the user's may hold a stale flag."""
    return sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
