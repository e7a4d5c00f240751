"""From labels to their sorted classes and each row's code, without sorting or checking every row.

Each row has a key of fixed width, such that equal keys mean equal labels: the label's bytes, its
address or its category's number. One row for each key is checked and sorted, and the rest are
looked up.
"""

import collections
import contextlib
import itertools
import math
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.jit import Array, read_only
from ._kernels.labels import insert_keys, look_up_keys
from .label_checks import check_label_values, check_labels, is_list, label_vector
from .slicing import slices
from .threads import NJobs, pool_for, run_tasks

MANY_LABELS = 4096  # fewer are sorted
_SAMPLE, _GROWTH, _CHUNK_ROWS = 512, 64, 2**13
_WORK_PER_LABEL, _PART_ROWS = 15, 2**16

LabelsAt = Callable[[Array], Array]  # the checked labels of some rows


def factorise(y: Any, n_rows: int, n_jobs: NJobs = 1) -> tuple[Array, Array]:
    """Return the sorted classes of `y`, and each row's position among them."""
    if n_rows >= MANY_LABELS:
        # A bad label is met again below, where its message can name the first such row.
        with contextlib.suppress(ValueError, TypeError):
            return _look_up(*(_column_keys(y, n_rows, n_jobs) or _array_keys(y, n_rows)), n_jobs)
    labels = check_labels(y, n_rows)
    if labels.dtype.kind == "T":  # whose long strings `searchsorted` misreads in some releases
        return np.unique(labels, return_inverse=True)
    classes = np.unique(labels)
    return classes, classes.searchsorted(labels)


def _look_up(keys: Array, labels_at: LabelsAt, n_jobs: NJobs) -> tuple[Array, Array]:
    """Look all rows up among the keys of a sample, and again with more while any is missed."""
    n_rows, word = len(keys), f"u{math.gcd(keys.itemsize, 8)}"
    words = read_only(np.require(np.ascontiguousarray(keys).view(word), requirements="A"))
    words, pool = words.reshape(n_rows, -1), pool_for(n_jobs, n_rows * _WORK_PER_LABEL)
    codes, least = np.empty(n_rows, np.intp), np.empty(-(-n_rows // _CHUNK_ROWS), np.intp)
    rows, sample_size = np.arange(0, n_rows, n_rows // _SAMPLE), _SAMPLE
    while True:
        table = np.full(2 << len(rows).bit_length(), -1)
        insert_keys(words, rows, table)
        slot_codes, is_used = table.copy(), table >= 0
        classes, slot_codes[is_used] = np.unique(labels_at(table[is_used]), return_inverse=True)
        look_up_keys(pool, n_rows, _CHUNK_ROWS, words, table, slot_codes, codes, least)
        if not least.any():
            return classes, codes
        missed = np.flatnonzero(codes < 0)
        sample_size *= _GROWTH
        rows = np.append(table[is_used], missed[:: 1 + len(missed) // sample_size])


def _column_keys(y: Any, n_rows: int, n_jobs: NJobs) -> tuple[Array, LabelsAt] | None:
    """Let pandas or Polars number its own text or categories, and so make no object for a row."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(getattr(y, "dtype", None), pandas.api.extensions.ExtensionDtype):
        y = getattr(y, "array", y)
        keys = y.codes if hasattr(y, "codes") else _pandas_keys(y, n_jobs)
    elif polars and isinstance(y, polars.Series) and y.dtype in (polars.Categorical, polars.Enum):
        keys = y.to_physical().to_numpy()
    elif polars and isinstance(y, polars.Series) and y.dtype == polars.String:
        keys = y.cast(polars.Enum(y.unique().drop_nulls())).to_physical().to_numpy()
    else:
        return None
    return (keys, lambda rows: check_labels(y[rows], len(rows))) if len(keys) == n_rows else None


def _pandas_keys(y: Any, n_jobs: NJobs) -> Array:
    """Number a part of the rows on each thread, which Arrow allows. No two parts share a key."""
    n_parts = min(pool_for(n_jobs, len(y) * _WORK_PER_LABEL).size, 1 + len(y) // _PART_ROWS)
    keys = np.empty(len(y), np.intp)

    def number(part: slice) -> None:
        np.add(y[part].factorize()[0], 2 * part.start, out=keys[part])

    run_tasks(number, slices(len(y), most=math.ceil(len(y) / n_parts)), n_parts, threading.Event())
    return keys


def _array_keys(y: Any, n_rows: int) -> tuple[Array, LabelsAt]:
    keys = labels = np.ascontiguousarray(label_vector(y, n_rows))
    if labels.dtype == object:
        keys = np.frombuffer(labels, np.uintp)  # the addresses, which serve if rows share objects
        if len(set(keys[:: n_rows // _SAMPLE].tolist())) > 0.9 * _SAMPLE:
            is_text = isinstance(labels[0], str)
            keys = labels = labels if is_text else check_label_values(labels, is_list(y))
    if keys.dtype.kind in "OT":
        numbers: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        keys = np.fromiter(map(numbers.__getitem__, labels), np.intp, n_rows)
    return keys, lambda rows: check_label_values(labels[rows], is_list(y))
