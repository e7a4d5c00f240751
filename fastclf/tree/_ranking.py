"""Each value's rank among the distinct values of its column. Growth compares only ranks."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._base.inputs import as_rows
from .._base.slicing import slices
from .._base.table import Table
from .._core.jit import Array, read_only
from .._core.parallel import SERIAL, ThreadPool
from .._core.rows import Matrix
from ._kernels.binary import WORD_BITS, pack_bits
from ._kernels.dense import DenseColumns, fill_tables, transpose_ranks
from ._kernels.ranks import RankScratch, copy_ranks, rank_keys, transpose_to_keys
from ._kernels.sort import MOST_DIGIT_BITS
from ._kernels.sparse import SparseColumns
from ._kernels.state import Columns
from ._scratch import columns_at_once

_CACHED_VALUES, _MOST_BLOCK_VALUES, _LINE_COLUMNS = 2**17, 2**23, 16
_CHUNK_ROWS, _CHUNK_VALUES = 256, 2**12
_MOST_HASHED = 2**12  # distinct values
_ROWS_BY_VALUE = 8  # of a column whose values are kept by rank
_WORDS_BY_COLUMN = 2  # of bits, that a node copies in the time that a binary column saves
_BY_ROW_BYTES, _LINE_ROWS = 2**22, 64  # ranks that no cache holds get a copy by rows
# In values of a column that are scanned: grouping one value by column, and finding a column.
_GROUPING_COST, _COLUMN_VALUES = 5, 20


class Ranking:
    """The ranks of `X`, which any number of trees may share for as long as `X` lives."""

    def __init__(self, pool: ThreadPool, X: Matrix) -> None:
        self.pool, self._n_columns = pool, X.shape[1]
        lay_out: Callable[[float], Columns]
        if sparse.issparse(X):
            lay_out = functools.partial(_sparse_columns, *_rank_sparse(X))
        else:
            lay_out = functools.partial(_dense_columns, pool, X, *_rank_dense(pool, X))
        self._lay_out = functools.lru_cache(maxsize=1)(lay_out)

    def columns(self, max_features: int) -> Columns:
        """Lay the ranks out for nodes that search that many columns. The last layout is kept."""
        return self._lay_out(min(1, max_features / self._n_columns))


def _dense_columns(
    pool: ThreadPool, X: Matrix, ranks: Array, counts: Array, share: float
) -> DenseColumns:
    is_short = counts <= max(2, min(_MOST_HASHED, X.shape[0] // _ROWS_BY_VALUE))
    ends = (counts * is_short).cumsum()
    tables, starts = np.full(ends[-1], np.nan), np.where(is_short, ends - counts, -1)
    bits, words = _binary_columns(pool, ranks, counts, share)
    is_large = np.count_nonzero(bits < 0) * ranks[0].nbytes > _BY_ROW_BYTES
    by_row = np.empty((X.shape[0] * is_large, len(counts)), ranks.dtype)
    for span in slices(len(by_row), 20 * len(counts)):
        transpose_ranks(pool, span.stop - span.start, _LINE_ROWS, span.start, ranks, by_row)
    raw = (X if isinstance(X, Table) else Table(X)).raw
    columns = DenseColumns(ranks, counts, raw, tables, starts, by_row, bits, words)
    fill_tables(pool, len(counts), 1 + _CHUNK_VALUES // X.shape[0], columns)
    return columns


def _binary_columns(
    pool: ThreadPool, ranks: Array, counts: Array, share: float
) -> tuple[Array, Array]:
    """Return the `bits` and `words` of `DenseColumns`: none, if nodes would seldom draw them."""
    binary = np.array([own for own in np.flatnonzero(counts == 2) if ranks[own].max() < 2], np.intp)
    n_words, bits = -(-len(binary) // WORD_BITS), np.full(len(counts), -1, np.int32)
    if n_words > _WORDS_BY_COLUMN * share * len(binary):
        binary, n_words = binary[:0], 0
    bits[binary], words = range(len(binary)), np.zeros((n_words, ranks.shape[1]), np.int64)
    pack_bits(pool, ranks.shape[1], _CHUNK_VALUES, ranks, binary, words)
    return bits, words


def _rank_sparse(X: Matrix) -> tuple[Matrix, Array, int]:
    """Return the ranks in the places of `X`, the values by rank, and the rank of zero.

    All stored values and zero are ranked together: the columns are too short to need their own.
    """
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    stored = np.append(X.data, X.dtype.type(0))
    (ranks,), (count,) = _rank_dense(SERIAL, stored[:, None])
    values = np.empty(count + 1)
    values[ranks] = stored
    matrix = sparse.csr_array((ranks[:-1].astype(np.uint32), X.indices, X.indptr), X.shape)
    return matrix, values, int(ranks[-1])


def _sparse_columns(ranks: Matrix, values: Array, zero: int, share: float) -> SparseColumns:
    most_grouped = int(share * (ranks.nnz + _COLUMN_VALUES * ranks.shape[1]) / _GROUPING_COST)
    if share > 1 / _GROUPING_COST:
        most_grouped = ranks.nnz
    by_column = as_rows(ranks.T.tocsr() if most_grouped < ranks.nnz else ranks[:0])
    counts = np.full(ranks.shape[1], len(values) - 1)
    return SparseColumns(as_rows(ranks), counts, values, zero, by_column, most_grouped)


def _rank_dense(pool: ThreadPool, X: Matrix) -> tuple[Array, Array]:
    """Return the ranks (columns, rows) and each column's distinct values but NaN, counted."""
    (n_rows, n_columns), integer = X.shape, np.dtype(f"i{X.dtype.itemsize}")
    infinity = int(X.dtype.type(np.inf).view(integer))
    n_sorters = min(n_columns, columns_at_once(pool.size, n_rows))
    sorters, scratch = pool._replace(size=n_sorters), _rank_scratch(n_sorters, n_rows, integer)
    width = n_sorters * max(_LINE_COLUMNS, _CACHED_VALUES // n_rows)
    width = min(n_columns, width, max(n_sorters, _MOST_BLOCK_VALUES // n_rows))
    block, counts = np.empty((width, n_rows), integer), np.empty(n_columns, np.int64)
    ranks: Array = np.empty((n_columns, n_rows), np.uint16)
    chunk_rows, size = min(_CHUNK_ROWS, 16 + n_rows // pool.size), 1 + _CHUNK_VALUES // n_rows
    for span in slices(n_columns, most=width, multiple=n_sorters if width < n_columns else 1):
        keys = block[: span.stop - span.start]
        floats, first = (np.asarray(X[:, span]), 0) if isinstance(X, Table) else (X, span.start)
        transpose_to_keys(
            pool, n_rows, chunk_rows, read_only(floats.view(integer)), first, infinity, keys
        )
        rank_keys(sorters, len(keys), size, keys, infinity, scratch, counts[span])
        if ranks.itemsize == 2 and n_rows >= 2**16 and counts[span].max() >= 2**16:
            narrow, ranks = ranks[: span.start], np.empty(ranks.shape, np.uint32)
            ranks[: span.start] = narrow
        copy_ranks(pool, len(keys), size, keys, ranks[span])
    return ranks, counts


def _rank_scratch(n_workers: int, n_rows: int, integer: np.dtype[np.integer]) -> RankScratch:
    n_hashed = min(_MOST_HASHED, n_rows // 8)
    return RankScratch(
        entries=np.empty((n_workers, 2, n_rows), np.int64),
        buckets=np.empty((n_workers, 2**MOST_DIGIT_BITS), np.int32),
        distinct=np.empty((n_workers, n_hashed), integer),
        table=np.empty((n_workers, 2 << n_hashed.bit_length()), np.int16),
        numbers=np.empty((n_workers, n_rows), np.uint16),
    )
