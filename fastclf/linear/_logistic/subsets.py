"""Fewer rows or columns, which stand in for all."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._base.inputs import canonical, require_finite, strided_rows
from ..._base.source import LocalSource, RowSource, is_in_memory
from ..._base.threads import NJobs
from ..._base.used_columns import MOST_USED
from ..._core.jit import Array

_WORTH_NARROWING = 4096  # columns


def sample_rows(source: RowSource, count: int | None, n_jobs: NJobs) -> LocalSource:
    """Return about that many rows, or all. An array's are evenly spaced, since a draw is slow."""
    if count and is_in_memory(source):
        block = source.reduce(lambda whole: whole.take(strided_rows(whole.weights, count)))
    else:
        block, places, _ = source.sample(count, 0)
        block = block.take(places)
    return LocalSource(canonical(block.X), n_jobs).labelled(
        block.codes, block.n_classes, block.weights
    )


def without_empty_columns(source: RowSource) -> tuple[RowSource, Array | None]:
    """Drop them if they are many, as after hashing. Return also the others, or None for all.

    Their weights stay 0, but would cost each step as much as any.
    """
    if not (is_in_memory(source) and source.is_sparse and source.shape[1] > _WORTH_NARROWING):
        return source, None
    rows: Any = source
    X, is_used = rows.X, np.zeros(source.shape[1], bool)
    is_used[X.indices] = True
    if not 0 < len(columns := np.flatnonzero(is_used)) < MOST_USED * source.shape[1]:
        return source, None
    require_finite(X, rows.n_jobs)  # while it can name the column
    places = is_used.cumsum(dtype=X.indices.dtype) - 1
    narrow = sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], len(columns)))
    labels = rows.codes, rows.n_classes, rows.weights
    return LocalSource(narrow, rows.n_jobs).labelled(*labels), columns
