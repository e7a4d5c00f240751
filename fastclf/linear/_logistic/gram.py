"""Sums of sparse rows, and their scores, for rows that are centred without being changed."""

import functools

import numpy as np

from ..._base.inputs import as_rows
from ..._base.normal import dot, limit_partial_sums
from ..._base.sums import add_up
from ..._core.affine import affine_scores
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from ..._core.simd import aligned_empty, aligned_zeros
from .._rows import row_norms
from ._kernels.gram import STRIP, write_gram_products

_VALUES_BY_ROW = 32  # in a part of the columns, for it to pay for its own sums
_CHUNK_COLUMNS = 2048


class CentredGram:
    """The rows Z = X - centre, where the centre is the rows of X summed by their `shares`."""

    def __init__(self, pool: ThreadPool, X: Matrix, shares: Array, n_units: int) -> None:
        self._pool, self._shares, self._columns = pool, shares, as_rows(X.T.tocsr())
        self._X = X
        width = 1 if n_units == 1 else STRIP
        self._strips = aligned_zeros((-(-n_units // width), X.shape[0], width), np.float64)
        n_parts = limit_partial_sums(X.nnz // (_VALUES_BY_ROW * X.shape[0]))
        self._bounds = self._columns.indptr.searchsorted(np.linspace(0, X.nnz, n_parts + 1))
        self._sums = aligned_empty((n_parts, *self._strips.shape))

    def scores(self, factors: Array) -> Array:
        """Return `factors` Z Zᵀ. Both are (units, rows)."""
        strips, raw, scores = self._strips, self._on_raw_rows(factors), np.empty(factors.shape)
        spans = [slice(first, first + STRIP) for first in range(0, len(factors), STRIP)]
        for strip, span in zip(strips, spans, strict=True):
            strip[:, : len(raw[span])] = raw[span].T
        n_tasks = len(self._sums) * len(strips)
        write_gram_products(self._pool, n_tasks, 1, self._columns, self._bounds, strips, self._sums)
        for strip, span in zip(add_up(self._pool, self._sums), spans, strict=True):
            scores[span] = strip.T[: len(scores[span])]
        scores -= dot(scores, self._shares)[:, None]
        return scores

    @functools.cached_property
    def squared_norms(self) -> Array:
        """The diagonal of Z Zᵀ."""
        return row_norms(self._pool, as_rows(self._X)) - 2 * self._offsets

    def products(self, rows: Array) -> Array:
        """Return those rows of Z Zᵀ."""
        raw = (self._X @ self._X[rows].astype(float).T).T.toarray(order="C")
        return raw - self._offsets[rows, None] - self._offsets

    def model(self, factors: Array) -> Array:
        """Return the weights `factors` Z, and then the intercepts that stand for the centre."""
        n_columns, raw = self._columns.shape[0], self._on_raw_rows(factors)
        model, centre = np.empty((n_columns + 1, len(raw))), np.empty((n_columns, 1))
        for vectors, out in (raw, model[:-1]), (self._shares[None], centre):
            inputs = read_only(vectors.T.copy()), read_only(np.zeros(len(vectors)))
            affine_scores(self._pool, n_columns, _CHUNK_COLUMNS, self._columns, *inputs, out)
        model[-1] = -np.einsum("j,jk", centre[:, 0], model[:-1])
        return model.T

    @functools.cached_property
    def _offsets(self) -> Array:
        """What centring takes from a product for each of its two rows."""
        along = self._X @ (self._shares @ self._X)
        return along - dot(along, self._shares) / 2

    def _on_raw_rows(self, factors: Array) -> Array:
        """Return the factors on X's rows that give the same sum as these on Z's."""
        return factors - factors.sum(axis=1, keepdims=True) * self._shares
