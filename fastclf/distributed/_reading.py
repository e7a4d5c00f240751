"""On a worker: checking a chunk once, and reading it as a Block in each pass.

The check keeps only the rows' class codes and weights, so the rows themselves are never held
twice. Those are right only while X comes in the same order, which a shuffle or a random loader
doesn't promise. So a checksum of some rows goes with them, and a chunk that fails it is new.
"""

import copy
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from .._base import labels
from .._base.generative import Generative
from .._base.inputs import LARGE_VALUES, check_table, counting_rows_from, require_finite
from .._base.source import Block
from .._base.weights import check_weights
from .._core.jit import Array
from ..neighbors import KNeighborsClassifier
from ..svm import SVC, NuSVC

_CHECKSUM_ROWS = 64


class Summary(NamedTuple):
    """What the client learns of one chunk."""

    columns: Any  # the chunk without its rows
    dtype: Any  # once checked
    is_sparse: bool
    size: int
    classes: Array
    class_stats: Array  # for each class: its summed weight, its weighted rows, its largest weight


class Checked(NamedTuple):
    """What stays with the workers of one chunk."""

    summary: Summary
    codes: Array  # among the chunk's own classes, in the smallest type
    weights: Array | None
    is_ready: bool  # whether the model takes X as it is
    checksum: int


def encode_chunk(start: int, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    """Return a chunk's own classes, its rows' codes among them, and their weights."""
    try:
        classes, codes = labels.encode_labels(y, X.shape[0], 1)
        return classes, codes, check_weights(sample_weight, len(codes))
    except ValueError as error:
        raise ValueError(f"In the chunk that starts at row {start}: {error}") from None


def joined_labels(parts: Sequence[Array]) -> Array:
    """Join the labels of some chunks, which may differ in type."""
    # NumPy would join signed and unsigned integers as floats, and numbers and text as text.
    is_mixed = len({own.dtype.kind for own in parts}) > 1
    return np.concatenate(parts, dtype=object if is_mixed else None)


def take_rows(X: Any, rows: Array | slice) -> Any:
    """Return some rows of a chunk of any kind, by position."""
    return (X.tocsr() if sparse.issparse(X) else getattr(X, "iloc", X))[rows]


def check_chunk(model: Any, start: int, X: Any, y: Any, sample_weight: Any) -> Checked:
    """Check a chunk for an unfitted `model`, and encode its labels."""
    classes, codes, weights = encode_chunk(start, X, y, sample_weight)
    with counting_rows_from(start):
        table = _converted(model, X, finite=True)
    max_weights = np.zeros(len(classes))
    np.maximum.at(max_weights, codes, weights)
    stats = np.array([np.bincount(codes, weights), np.bincount(codes, weights > 0), max_weights])
    columns = copy.deepcopy(take_rows(X, slice(0)))
    dtype = getattr(table, "dtype", np.dtype(np.float64))
    return Checked(
        Summary(columns, dtype, sparse.issparse(table), table.size, classes, stats),
        codes.astype(np.min_scalar_type(len(classes))),
        None if sample_weight is None else weights,
        table is X or _shares_its_arrays(table, X),
        checksum_of(X),
    )


def common_dtype(summaries: Sequence[Summary]) -> Any:
    """Return the type in which a local fit would read all these chunks as one table."""
    dtype = np.result_type(*{own.dtype for own in summaries})
    is_large = sum(own.size for own in summaries) > LARGE_VALUES
    is_compact = dtype == np.float64 and is_large and all(map(_fits_float32, summaries))
    return np.dtype(np.float32) if is_compact else dtype


def _fits_float32(summary: Summary) -> bool:
    """Tell whether a chunk is dense, and of types that float32 holds exactly."""
    columns = summary.columns
    types = set(columns.dtypes) if hasattr(columns, "columns") else {columns.dtype}
    is_exact = all(isinstance(own, np.dtype) and np.can_cast(own, np.float32) for own in types)
    return is_exact and not summary.is_sparse


class Reader(NamedTuple):
    """Turns a chunk into a Block. All blocks get one type and form, though the chunks differ."""

    model: Any
    classes: Array
    factors: Array
    dtype: Any
    is_sparse: bool
    is_shuffled: bool

    def read(self, start: int, checked: Checked, X: Any, *vectors: Any) -> Block:
        """Read a chunk. It needs its `vectors`, y and the weights, if they change order with X."""
        if self.is_shuffled or checksum_of(X) != checked.checksum:
            if vectors:
                checked = check_chunk(self.model, start, X, *vectors)
            else:
                with counting_rows_from(start):
                    X = _converted(self.model, X, finite=True)
        if not checked.is_ready:
            X = _converted(self.model, X, finite=False)
        own = checked.summary.classes.astype(self.classes.dtype)
        codes = np.searchsorted(self.classes, own).take(checked.codes)
        weights = self.factors.take(codes)
        if checked.weights is not None:
            weights *= checked.weights
        return Block(self._in_common_form(X), codes, weights, len(self.classes))

    def _in_common_form(self, X: Any) -> Any:
        if get_tags(self.model).input_tags.string:
            return X
        X = X.astype(self.dtype, copy=False)
        return sparse.csr_array(X) if self.is_sparse else X


def _converted(model: Any, X: Any, *, finite: bool) -> Any:
    """Return X as the model's `fit` would take it. The client compares the chunks' columns."""
    model = clone(model)
    if getattr(model, "_takes_any_columns", False):
        return model._checked(X, reset=True)
    keeps_bytes = isinstance(model, SVC | NuSVC | KNeighborsClassifier)
    X = check_table(model, X, reset=True, finite=False, keeps_bytes=keeps_bytes, is_compact=True)
    if finite and not isinstance(model, Generative):  # whose own passes notice NaN
        require_finite(X, model.n_jobs, allow_nan=get_tags(model).input_tags.allow_nan)
    return X


def _shares_its_arrays(table: Any, X: Any) -> bool:
    is_csr = sparse.issparse(X) and X.format == table.format == "csr"
    return is_csr and np.may_share_memory(table.data, X.data)


def checksum_of(X: Any) -> int:
    """Return a checksum of some rows, which tells most orders of a table apart."""
    sample = take_rows(X, slice(None, None, 1 + X.shape[0] // _CHECKSUM_ROWS))
    if sparse.issparse(sample):
        return zlib.crc32(sample.data.tobytes() + sample.indices.tobytes())
    sample = np.asarray(sample)
    is_text = sample.dtype.kind in "OT"
    return zlib.crc32(repr(sample.tolist()).encode() if is_text else sample.tobytes())
