"""What a label may be: all text or all numbers, discrete, and none missing."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from .._core.jit import Array

# All labels are of one of these.
_FAMILIES: dict[str, Any] = {"text": str, "bytes": bytes, "numbers": Real | np.bool_}
FOR_NAMES = "For lists of tags' names, use sklearn.preprocessing.MultiLabelBinarizer."
_FOR_TAGS = (
    "This takes one label a row. For a matrix of 0 and 1 with a column for each tag, wrap the "
    "model in sklearn.multiclass.OneVsRestClassifier."
)


def check_labels(y: Any, n_rows: int) -> Array:
    """Return `y` as a vector of labels that can be sorted, with none missing."""
    return check_label_values(label_vector(y, n_rows), is_list(y))


def is_list(y: Any) -> bool:
    """Tell whether `y` has no type of its own for its labels."""
    return isinstance(y, list | tuple | range)


def label_vector(y: Any, n_rows: int) -> Array:
    """Return `y` as an array with an item for each row."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError(f"y must be a dense vector, not a sparse matrix. {_FOR_TAGS}")
    refuse_masked(y, "y")
    refuse_dask(y, "y")
    # As objects first, or NumPy would turn a NaN among strings into the label "nan".
    labels = np.asarray(y, dtype=object if is_list(y) else None)
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {labels.shape} instead. {_FOR_TAGS}"
        )
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    require_same_rows(n_rows, len(labels))
    return labels


def check_label_values(labels: Array, is_from_list: bool) -> Array:
    """Check the items of a `label_vector`, or some of them, and give them their type."""
    if labels.dtype == object:
        labels = _infer_dtype(labels, keep_objects=not is_from_list)
    if hasattr(labels.dtype, "na_object"):  # a StringDType that can hold missing values
        _require_one_family(labels.tolist())
        labels = labels.astype("T")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if labels.dtype.kind in "fmM" and not np.isfinite(labels).all():
        row = np.isfinite(labels).argmin()
        raise ValueError(f"Input y contains NaN or infinity, first at row {row}. Drop such rows.")
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise ValueError("Unknown label type: continuous. A classifier needs discrete labels in y.")
    return labels


def _infer_dtype(labels: Array, keep_objects: bool) -> Array:
    """Give labels held as Python objects a type of their own, if one holds them all exactly."""
    items = labels.tolist()
    if _require_one_family(items) != "numbers":
        # NumPy's own strings drop trailing zero bytes.
        return labels if keep_objects or (text := np.array(items)).tolist() != items else text
    numbers = np.array(items)
    if numbers.dtype.kind in "biu":
        return numbers
    # NumPy makes floats of integers on both sides of 2^63, and of those beside a float.
    others = np.array([0 if isinstance(item, Integral) else item for item in items])
    if others.dtype.kind != "i":
        others = others.astype(float)
        if not (np.isfinite(others) & (others == np.floor(others))).all():
            return others  # to be refused
        if (others == numbers).all() or np.abs(numbers).max() < 2**53:
            return numbers
    integers = list(map(int, items))
    low, high = min(integers), max(integers)
    if low >= -(2**63) and high < 2**63:
        return np.array(integers, np.int64)
    return np.array(integers, np.uint64 if low >= 0 and high < 2**64 else object)


def family_of(items: list[Any]) -> str | None:
    """Return the name of the family that all `items` are of, if there is one."""
    kinds = set(map(type, items))
    names = (name for name, own in _FAMILIES.items() if all(issubclass(k, own) for k in kinds))
    return next(names, None)


def _require_one_family(items: list[Any]) -> str:
    if family := family_of(items):
        return family
    names = sorted({type(item).__name__ for item in items})
    first = _FAMILIES.get(family_of(items[:1]) or "", ())
    row = next(row for row, item in enumerate(items) if not isinstance(item, first))
    cure = f" {FOR_NAMES}" if isinstance(items[row], list | tuple | set) else ""
    raise ValueError(
        f"Unknown label type: y holds values of types {names}, with {items[row]!r} at row {row}. "
        f"Labels must be all text or all numbers, and none missing (None, NaN or NA).{cure}"
    )


def require_same_rows(n_rows: int, n_labels: int) -> None:
    if n_labels != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, y has {n_labels}."
        )


def refuse_masked(values: Any, name: str) -> None:
    """Refuse masked values, since converting the array would uncover what lies under the mask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(
            f"Input {name} has masked values, first at row {row}. They are missing: drop such rows."
        )


def refuse_dask(values: Any, name: str) -> None:
    if hasattr(values, "__dask_graph__"):
        raise TypeError(
            f"{name} is a Dask collection. Computed apart from X, it may come in another order, "
            "since Dask repeats each shuffle. Use fastclf.distributed, or compute the whole frame "
            "once and take both from that."
        )
