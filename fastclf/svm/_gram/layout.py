"""Choosing the origin, and the form of `_kernels.blocks` that suits the rows."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._base.inputs import as_dense, as_rows, strided_sample
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from ..._core.scan import square_norms
from ..._core.simd import aligned_zeros
from ..._core.tile import round_up
from ..._core.words import n_words
from ._kernels.blocks import (
    EXPONENTIAL,
    LINEAR,
    RBF,
    BytePanels,
    DensePanels,
    Points,
    ZeroSkippingPanels,
)
from ._kernels.inverted_index import InvertedIndex
from ._kernels.moments import centred_norms, column_sums

NO_COMMON_COLUMNS = np.empty(0, np.int32)
# A sparse model may take this much more memory as dense, to predict faster.
SPARE_BYTES = 2**26

# Moving the origin changes these kernels' solutions at most in the intercept.
_CENTRED_KINDS = LINEAR, RBF, EXPONENTIAL
# Above this share of stored values, the tile is faster than an inverted index.
_DENSE_ENOUGH = 0.05
# The same goes for one column, if that share of the rows has it.
_COMMON_COLUMN = 0.1
_INDEXED_COST = 80  # of a product through the index, in columns on the tile
# Below this share of values that aren't zero, skipping the zeros beats the tile.
_SKIPPING_DENSITY = 0.3
_NONZERO_COST = 2  # of each value that remains, in columns on the tile
_MOST_SKIPPING_COLUMNS = 2**24  # a packed row holds the numbers of its columns as float32
_WORTH_SKIPPING_ZEROS = 50_000  # values
_SAMPLED_ROWS = 31
_CHUNK_ROWS = 256
_MOST_PARTIAL_SUMS = 16
_MEAN_ROUNDING = 1e-13


class GramLayout:
    """The origin and the form for Gram values with some reference rows, such as a training set.

    Far from the origin, a distance taken from norms and products drowns in rounding. So the
    origin moves to the reference's mean; in sparse form, only in columns that have no zeros.
    Bytes stay where they are, since their products are exact.

    `form` is the class in which right rows are packed, and `product_cost` the cost of one dot
    product, in columns on the tile. Sparse rows may take up to `spare_bytes` as dense. If
    they are only a sample of the reference, `used_columns` lists the columns that all of it uses.
    """

    def __init__(
        self,
        pool: ThreadPool,
        X: Matrix,
        weights: Array,
        kind: int,
        spare_bytes: float,
        used_columns: Array | None = None,
    ) -> None:
        self.n_columns = X.shape[1]
        self.is_dense = not sparse.issparse(X) or _is_faster_as_dense(X, spare_bytes)
        self._used_columns = None if self.is_dense else used_columns
        if not self.is_dense and used_columns is None and X.nnz < X.shape[1]:
            self._used_columns = np.unique(X.indices)
        rows, X = np.flatnonzero(weights), self._narrowed(X)
        self.mean = _weighted_mean(pool, X, rows, weights)
        is_centred = kind in _CENTRED_KINDS and X.dtype != np.uint8
        self.origin = self.mean.copy() if is_centred else np.zeros_like(self.mean)

        self.form: type = DensePanels
        self.product_cost: float = X.shape[1]
        self._common_index = NO_COMMON_COLUMNS
        if X.dtype == np.uint8:
            self.form, self.product_cost = BytePanels, n_words(X.shape[1])
        elif not self.is_dense:
            counts = np.bincount(X.indices, minlength=X.shape[1])
            self.origin[counts < len(rows)] = 0
            self._use_inverted_index(counts / X.shape[0])
        elif len(rows) * X.shape[1] > _WORTH_SKIPPING_ZEROS:
            sample = as_dense(strided_sample(X, weights, _SAMPLED_ROWS))
            self._skip_zeros_if_many(sample, is_centred)

    def points(self, pool: ThreadPool, X: Matrix) -> Points:
        """Place any rows `X` about the origin. Their norms are float64."""
        norms = np.empty(X.shape[0])
        if self.is_dense:
            rows, scratch = as_rows(X), aligned_zeros((pool.size, round_up(X.shape[1], 16)), float)
            centred_norms(pool, len(norms), _CHUNK_ROWS, rows, self.origin, scratch, norms)
            return Points(rows, self.origin, norms, NO_COMMON_COLUMNS)
        X = sparse.csr_array(X)
        if self.origin.any():
            X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ self.sparse_row(self.origin)
        rows = as_rows(self._narrowed(X))
        square_norms(pool, len(norms), _CHUNK_ROWS, rows, norms)
        return Points(rows, np.zeros(self._common_index.max() + 1), norms, self._common_index)

    def suits(self, X: Matrix) -> bool:
        """Tell whether other rows have about as many zeros as the reference, where that matters."""
        if self.form is not ZeroSkippingPanels:
            return True
        sample = as_dense(strided_sample(X, np.ones(X.shape[0]), _SAMPLED_ROWS))
        cost = _NONZERO_COST * (sample != self.origin).sum(axis=1).mean()
        return bool(cost < 2 * self.product_cost + 16)

    def sparse_row(self, values: Array) -> Any:
        """Return the origin, the mean or the like as one sparse row, in the user's columns."""
        stored = np.flatnonzero(values)
        columns = stored if self._used_columns is None else self._used_columns[stored]
        return sparse.csr_array((values[stored], columns, [0, len(stored)]), (1, self.n_columns))

    def _use_inverted_index(self, shares: Array) -> None:
        """Put the commonest columns in panels, which may be as large as X, and index the rest."""
        common = np.flatnonzero(shares > _COMMON_COLUMN)
        common = np.sort(common[np.argsort(-shares[common], kind="stable")[: int(shares.sum())]])
        self._common_index = np.full(len(shares), -1, np.int32)
        self._common_index[common] = np.arange(len(common))
        n_indexed = np.square(shares[self._common_index < 0]).sum()
        self.form, self.product_cost = InvertedIndex, len(common) + _INDEXED_COST * n_indexed

    def _skip_zeros_if_many(self, sample: Array, is_centred: bool) -> None:
        """If most columns have one usual value, put the origin there and skip the zeros.

        Even standardised one-hot codes are then mostly zeros again.
        """
        usual = np.sort(sample, axis=0)[len(sample) // 2] * is_centred
        shares = (sample != usual).mean(axis=0)
        if shares.mean() < _SKIPPING_DENSITY and len(shares) < _MOST_SKIPPING_COLUMNS:
            self.origin = np.where(shares < 0.5, usual, self.origin)
            self.form, self.product_cost = ZeroSkippingPanels, _NONZERO_COST * shares.sum()

    def _narrowed(self, X: Matrix) -> Matrix:
        """Renumber the columns that the reference uses. All others share one, which it doesn't."""
        if (used := self._used_columns) is None:
            return X
        if 16 * X.nnz > X.shape[1]:  # enough values to repay a table of all columns
            places = np.full(X.shape[1], len(used), X.indices.dtype)
            places[used] = np.arange(len(used))
            indices = places[X.indices]
        else:
            found = np.searchsorted(used, X.indices)
            indices = np.where(np.append(used, -1)[found] == X.indices, found, len(used))
        return sparse.csr_array((X.data, indices, X.indptr), (X.shape[0], len(used) + 1))


def _is_faster_as_dense(X: Matrix, spare_bytes: float) -> bool:
    """Tell whether sparse rows are full enough for dense panels, and there is room for those."""
    n_values = X.shape[0] * X.shape[1]
    has_room = n_values * X.dtype.itemsize <= max(spare_bytes, 2 * X.data.nbytes)
    return X.nnz > _DENSE_ENOUGH * n_values and has_room


def _weighted_mean(pool: ThreadPool, X: Matrix, rows: Array, weights: Array) -> Array:
    size = max(_CHUNK_ROWS, -(-len(rows) // _MOST_PARTIAL_SUMS))
    sums = np.zeros((-(-len(rows) // size), X.shape[1]))
    column_sums(pool, len(rows), size, as_rows(X), rows, weights / weights.sum(), sums)
    # A constant column must leave nothing once it is centred, however large it is.
    mean, first = sums.sum(axis=0), as_dense(X[rows[0] : rows[0] + 1])[0]
    return np.where(np.abs(mean - first) < _MEAN_ROUNDING * np.abs(mean), first, mean)
