"""Reading the columns of a frame, array or sparse matrix: each as text or as numbers."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._base.inputs import NotFiniteError, refuse_masked_or_corrupt
from .._core.jit import Array


class Column(NamedTuple):
    """One column. Row i has `values[i]`, or `values[indices[i]]`, where index -1 is missing."""

    name: Any
    values: Array  # numbers, of which NaN is missing, or else text as objects
    indices: Array | None
    is_declared: bool  # as a pandas categorical


def as_table(X: Any) -> Any:
    """Return a frame, a CSC matrix or a 2-D array that isn't empty. No value is converted."""
    if hasattr(X, "columns") and all(X.shape):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    refuse_masked_or_corrupt(X)
    X = np.array(X, object) if isinstance(X, list | tuple) else X
    return check_array(X, accept_sparse="csc", dtype=None, ensure_all_finite=False)


def read_columns(X: Any, names: list[Any], chosen: Iterable[int] | None = None) -> Iterator[Column]:
    """Read the columns of a table from `as_table`, or the `chosen` ones, one at a time."""
    is_sparse = sparse.issparse(X)
    for at in range(len(names)) if chosen is None else chosen:
        if is_sparse:
            span = slice(X.indptr[at], X.indptr[at + 1])
            yield read_column(names[at], np.bincount(X.indices[span], X.data[span], X.shape[0]))
        elif hasattr(X, "column_names"):  # Arrow
            yield read_column(names[at], X.column(at))
        else:
            yield read_column(names[at], X.iloc[:, at] if hasattr(X, "iloc") else X[:, at])


def read_column(name: Any, series: Any) -> Column:
    """Read a series, an array or a list. Refuse infinity, and what is neither text nor numbers."""
    dtype = "" if isinstance(series, np.ndarray) else str(getattr(series, "dtype", ""))
    if dtype == "category":
        levels = series.cat.categories
        is_numeric = levels.dtype.kind in "biuf"
        declared = read_column(name, list(levels if is_numeric else map(str, levels)))
        codes = np.append(np.asarray(declared.indices), -1).astype(np.intp)[series.cat.codes]
        return declared._replace(indices=codes, is_declared=True)
    values = np.asarray(series, object if isinstance(series, list | tuple) else None)
    if values.dtype.kind == "f" and "int" in dtype.lower():  # gaps have made floats of them
        values = np.array(series.to_list(), object)
    indices = None
    if values.dtype == np.uint8:
        values, indices = np.arange(256), values.astype(np.intp)
    elif values.dtype.kind in "OUT":
        values, indices = _factorize(name, values.tolist())
    elif values.dtype.kind not in "biuf":
        raise TypeError(f"Column {name!r} has the type {values.dtype}. Make it numbers or text.")
    if values.dtype.kind == "f":
        values = values + 0.0  # which leaves one zero
        if np.count_nonzero(is_infinite := np.isinf(values)):
            rows = is_infinite if indices is None else np.append(is_infinite, False)[indices]
            raise NotFiniteError("X", "infinity", int(rows.argmax()), repr(name))
    return Column(name, values, indices, False)


def _factorize(name: Any, items: list[Any]) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each item's index among them, or -1 if missing."""
    try:
        distinct = set(items)
    except TypeError:
        raise TypeError(f"Column {name!r}: each argument must be a string or a number.") from None
    # NaN and NaT aren't equal to themselves, and pandas' NA doesn't say.
    present = [x for x in distinct if x is not None and repr(x == x) in ("True", "np.True_")]
    is_text = any(isinstance(value, str) for value in present)
    if not all(isinstance(value, str if is_text else Real | np.bool_) for value in present):
        kinds = sorted({type(value).__name__ for value in present})
        raise TypeError(f"Column {name!r} holds {kinds}. It must be all text or all numbers.")
    index_of = {value: index for index, value in enumerate(sorted(present))}
    values = np.array(list(index_of), object if is_text else None)
    values = values.astype(float) if values.dtype == object and not is_text else values
    return values, np.array([index_of.get(item, -1) for item in items], np.intp)


def positions(keys: Any, names: list[Any], parameter: str) -> list[int]:
    """Turn the column names or positions that a `parameter` holds into positions."""
    position_of = {name: at for at, name in enumerate(names)} | {at: at for at in range(len(names))}
    if unknown := [key for key in keys if key not in position_of]:
        raise ValueError(f"{parameter} names {unknown}, which are not columns of X.")
    return [position_of[key] for key in keys]


def by_position(
    given: Mapping[Any, Any] | None, names: list[Any], parameter: str
) -> dict[int, Any]:
    """Do the same to the keys of a dict. None is an empty one."""
    given = given or {}
    return dict(zip(positions(given, names, parameter), given.values(), strict=True))
