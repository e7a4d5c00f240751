"""The arrays that hold the numbers of a pandas or Polars frame, or of an Arrow table."""

import re
from typing import Any

import numpy as np

from .._core.jit import Array

NUMERIC = re.compile(r"(u?int|(half)?float|double|bool)(8|16|32|64|ean|\[|$)", re.IGNORECASE)


def column_types(X: Any) -> dict[Any, str]:
    """Return the name of each column's type, by its own name. It is empty unless `X` is a frame."""
    if hasattr(X, "dtypes") and hasattr(X, "columns"):
        return dict(zip(X.columns, map(str, X.dtypes), strict=True))
    if hasattr(X, "column_names"):
        return dict(zip(X.column_names, map(str, X.schema.types), strict=True))
    return {}


def arrays_of(X: Any) -> Array | list[list[Array]] | None:
    """View a frame as one matrix, or else each column as its chunks. None if any isn't numeric.

    Only a column with missing values, which become NaN, or of Arrow's packed booleans is copied.
    """
    if hasattr(X, "iloc"):
        return _pandas_arrays(X)
    if not all(map(NUMERIC.match, column_types(X).values())):
        return None
    if hasattr(X, "column_names"):
        return list(map(_arrow_chunks, X.columns))
    if hasattr(X, "get_columns"):
        return [
            [_numbers(own.to_numpy()) for own in column.get_chunks()] for column in X.get_columns()
        ]
    return None


def _pandas_arrays(X: Any) -> Array | list[list[Array]] | None:
    types = set(X.dtypes)
    if not all(NUMERIC.match(str(own)) for own in types):
        return None
    if len(types) == 1 and isinstance(types.pop(), np.dtype):
        head = X.iloc[:1]
        if np.may_share_memory(head.to_numpy(), head.to_numpy()):
            return X.to_numpy()
    return [_pandas_chunks(column) for _, column in X.items()]


def _pandas_chunks(column: Any) -> list[Array]:
    if isinstance(column.dtype, np.dtype):
        return [column.to_numpy()]
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_chunks(column.array.__arrow_array__())
    if column.hasnans:
        return [
            column.to_numpy(np.result_type(column.dtype.numpy_dtype, np.float32), na_value=np.nan)
        ]
    return [column.to_numpy(column.dtype.numpy_dtype)]


def _arrow_chunks(column: Any) -> list[Array]:
    chunks = getattr(column, "chunks", [column])  # a record batch's column is one array
    return [_numbers(own.to_numpy(zero_copy_only=False)) for own in chunks]


def _numbers(values: Array) -> Array:
    """Booleans with gaps come as objects."""
    return values.astype(np.float32) if values.dtype == object else values
