"""The memory that growth works in. However many threads there are, it stays near the size of X."""

import numpy as np
from scipy import sparse

from .._base.machine import free_memory
from .._base.memory import require_memory
from .._base.source import Block
from .._base.table import Table
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from .._core.simd import aligned_zeros
from ._kernels.binary import WORD_BITS
from ._kernels.sort import MOST_DIGIT_BITS
from ._kernels.state import (
    FEW_CLASSES,
    GINI_VALUES,
    MOST_BINS,
    MOST_COARSE_BINS,
    OPEN_NODE,
    SPLIT,
    Scratch,
    TagSets,
)

_SMALL_BYTES = 2**26  # of scratch, which no thread is left out for
_WHOLE_COLUMNS = 16  # that are sorted at once, if more would take more than that
_ENTRY_BYTES, _COLUMN_BYTES, _ROW_BYTES = 16, 80, 200
_MEMORY_SHARE = 0.25  # of what is free
_PADDING = 16  # items, which keep two workers off one cache line


def columns_at_once(n_workers: int, n_rows: int) -> int:
    """Return how many of the workers get room to sort a column of all rows."""
    return min(n_workers, max(_WHOLE_COLUMNS, _SMALL_BYTES // (_ENTRY_BYTES * n_rows)))


def affordable_pool(pool: ThreadPool, X: Matrix) -> ThreadPool:
    """Leave out the threads whose state for each column would dwarf `X`. Refuse what can't fit."""
    most_bytes = max(4 * _SMALL_BYTES, _ranks_bytes(X))
    n_workers = min(pool.size, max(2, most_bytes // (_COLUMN_BYTES * X.shape[1])))
    need = growth_bytes(n_workers, X)
    require_memory(need, "Growing the tree", "Use fewer rows, columns or threads.")
    return pool._replace(size=n_workers)


def growth_bytes(n_workers: int, X: Matrix) -> int:
    """Return about the most that one tree's ranks and scratch take."""
    n_rows, n_columns = X.shape
    # Ranking holds a column's keys beside its entries.
    row_bytes = _ROW_BYTES + 2 * _ENTRY_BYTES * min(n_columns, columns_at_once(n_workers, n_rows))
    return _ranks_bytes(X) + row_bytes * n_rows + _COLUMN_BYTES * n_columns * n_workers


def _ranks_bytes(X: Matrix) -> int:
    value_bytes = 40 if sparse.issparse(X) else 8
    if isinstance(X, Table):  # whose narrow types have few ranks
        value_bytes = min(value_bytes, 4 * X.common_type.itemsize)
    return value_bytes * X.size


def affordable_trees(n_threads: int, X: Matrix) -> int:
    """Return how many trees may grow side by side, each in scratch of its own."""
    n_stored = X.nnz if sparse.issparse(X) else X.size // WORD_BITS
    tree_bytes = (
        (_ROW_BYTES + _ENTRY_BYTES) * X.shape[0] + _COLUMN_BYTES * X.shape[1] + 8 * n_stored
    )
    return int(
        min(n_threads, max(1, max(4 * _SMALL_BYTES, _MEMORY_SHARE * free_memory()) // tree_bytes))
    )


def _tag_sets(n_workers: int, label_sets: Array) -> TagSets:
    sets, n_tags = sparse.csr_array(label_sets), label_sets.shape[1]
    sums = np.zeros((n_workers, n_tags)), np.zeros((n_workers, 2, n_tags))
    return TagSets(sets.indptr.astype(np.int64), sets.indices.astype(np.uint32), *sums)


def allocate_scratch(n_workers: int, block: Block, *, draws: bool) -> Scratch:
    """Allocate for trees on any rows of the `block`, whose nodes may draw their columns."""

    def each(dtype: type | np.dtype[np.void], *shape: int) -> Array:
        return np.zeros((n_workers, *shape), dtype)

    X, n_classes = block.X, block.n_classes
    (n_rows, n_columns), n_stored = X.shape, X.nnz if sparse.issparse(X) else 0
    n_entries = min(n_columns, columns_at_once(n_workers, n_rows)) * n_rows
    return Scratch(
        n_classes=n_classes,
        tags=None if block.label_sets is None else _tag_sets(n_workers, block.label_sets),
        by_column=np.empty(n_stored, np.int64),
        entries=np.empty(2 * (n_entries + n_workers * (n_classes + 2 * _PADDING)), np.int64),
        open_nodes=each(OPEN_NODE),
        classes=each(np.uint32, n_classes + 2 * _PADDING),
        own_labels=np.full((n_workers, n_classes + 2 * _PADDING), -1, np.int32),
        class_weights=each(float, n_classes + _PADDING),
        class_counts=each(np.int64, n_classes + _PADDING),
        varying=each(np.int64, n_columns // WORD_BITS + _PADDING),
        splits=each(SPLIT, n_columns + _PADDING),
        permutation=np.arange(n_columns * draws, dtype=np.uint32)[None].repeat(n_workers, axis=0),
        column_states=each(np.int64, n_columns + _PADDING, 2),
        used_columns=each(np.uint32, min(n_stored, n_columns) + 2 * _PADDING),
        side_sums=each(float, 3, n_classes + _PADDING),
        histograms=each(float, 2, min(MOST_BINS, n_rows + n_classes)),
        buckets=each(np.int32, 2**MOST_DIGIT_BITS),
        gini_weights=aligned_zeros((n_workers, GINI_VALUES), float),
        gini_counts=each(float, GINI_VALUES // FEW_CLASSES),
        coarse_terms=each(float, 2, MOST_COARSE_BINS),
    )
