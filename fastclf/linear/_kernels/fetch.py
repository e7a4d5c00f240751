"""Fetching rows ahead of their turn, for solvers that visit them in a random order."""

import numpy as np

from ..._core.jit import Array, implements
from ..._core.rows import Csr, Matrix, prefetch_row
from ..._core.simd import prefetch
from .centred import CentredRows


def prefetch_span(X: Matrix, row: int) -> None:
    """Start to fetch what tells where the row's values lie."""


def prefetch_values(X: Matrix, row: int) -> None:
    """Do `prefetch_row`, and fetch the row's end, which may lie in one more cache line."""


@implements(prefetch_span, np.ndarray)
@implements(prefetch_span, CentredRows)
def _dense_span(X: Array, row: int) -> None:
    pass


@implements(prefetch_span, Csr)
def _sparse_span(X: Csr, row: int) -> None:
    prefetch(X.indptr, row)


@implements(prefetch_values, np.ndarray)
def _dense_values(X: Array, row: int) -> None:
    prefetch_row(X, row)
    prefetch(X, (row, X.shape[1] - 1))


@implements(prefetch_values, Csr)
def _sparse_values(X: Csr, row: int) -> None:
    prefetch_row(X, row)
    prefetch(X.data, X.indptr[row + 1])
    prefetch(X.indices, X.indptr[row + 1])
