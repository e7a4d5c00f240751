"""Rows made ready for blocks of Gram values: their precision, and the buffers of their form."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._base.inputs import as_rows
from ..._base.precision import float32_suffices, within_float32_range
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_empty, aligned_zeros
from ..._core.tile import TILE_ROWS, register_width, round_up, tile_width
from ..._core.transposing import SIDE
from ..._core.words import n_words
from ._kernels.blocks import (
    EXPONENTIAL,
    LINEAR,
    POLY,
    SIGMOID,
    ZERO_SKIPPING_REGISTERS,
    BytePanels,
    KernelParams,
    Points,
    PrecomputedColumns,
    RightRows,
    ZeroSkippingPanels,
    run_pack_right,
)
from ._kernels.inverted_index import InvertedIndex
from .layout import NO_COMMON_COLUMNS, GramLayout

_CACHED_COLUMNS = 128  # of a panel, which then stays in the first-level cache


@dataclass(frozen=True)
class KernelMatrix:
    """The Gram matrix of some points, which is never held whole: blocks are computed on demand.

    It knows the sizes that suit its `form`, and allocates the operands of `gram_block`.
    """

    params: KernelParams
    points: Points
    form: type
    exact_norms: Array  # those of the points, before any rounding to float32
    product_cost: float = 0  # in columns on the tile
    is_ordered: bool = False  # whether its columns come in the order of `locality`
    allows_float32: bool = False  # whether a solver may draft in that

    @classmethod
    def of(cls, params: KernelParams, layout: GramLayout, points: Points, dtype: Any) -> Self:
        """Return the matrix of `points`, which `layout` has placed, with values in `dtype`."""
        return cls(params, points, layout.form, points.norms, layout.product_cost).astype(dtype)

    @classmethod
    def precomputed(cls, matrix: Array) -> Self:
        """Wrap the user's own square matrix."""
        norms = np.empty(len(matrix), matrix.dtype)
        points = Points(as_rows(matrix), np.empty(0), norms, NO_COMMON_COLUMNS)
        return cls(KernelParams(LINEAR, 0.0, 0.0, 0), points, PrecomputedColumns, norms)

    def astype(self, dtype: Any) -> Self:
        """Return the same matrix with values in `dtype`."""
        # A norm that overflows belongs to a row without weight, or shows in the result.
        with np.errstate(over="ignore"):
            norms = self.exact_norms.astype(dtype, copy=False)
        return replace(self, points=self.points._replace(norms=norms))

    @property
    def draft(self) -> Self:
        """The same matrix in the least precision that it allows."""
        return self.astype(np.float32) if self.allows_float32 else self

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the Gram values."""
        return self.points.norms.dtype

    @property
    def n_rows(self) -> int:
        return len(self.points.norms)

    @property
    def work_per_value(self) -> float:
        """The rough cost of one Gram value, in the units of `_base.threads`."""
        if self.form is InvertedIndex:
            return 20 + self.product_cost / 8
        return 2 + self.product_cost * self._packed_dtype.itemsize / 32

    @property
    def chunk_size(self) -> int:
        """The right rows in a thread's chunk. An inverted index is searched anew for each chunk."""
        if self.form is InvertedIndex:
            return 1024
        return max(2 * tile_width(self.dtype), self._panel_width)

    @property
    def least_chunk_size(self) -> int:
        """The same, where there would be too few chunks for the threads."""
        return max(self.chunk_size // 2, self._panel_width)

    @property
    def queries_at_once(self) -> int:
        """The most queries in a chunk. Each packs all support vectors, dearly if it skips zeros."""
        n_bytes = 4096 if self.form is ZeroSkippingPanels else 1024
        return max(self.chunk_size, n_bytes // self.dtype.itemsize)

    @property
    def left_rows_at_once(self) -> int:
        """The left rows that pass over each panel. One that outgrows the first cache needs more."""
        is_large = len(self.points.centre) > _CACHED_COLUMNS
        return (128 // self._packed_dtype.itemsize if is_large else 8) * TILE_ROWS

    @property
    def packed_columns(self) -> int:
        """The length of a packed left row."""
        size = len(self.points.centre)
        if self.form is BytePanels:
            return n_words(size)
        return 2 * size + 1 if self.form is ZeroSkippingPanels else size

    def diagonal(self, rows: Array) -> Array:
        """Return K(x, x) for some rows, in float64."""
        if self.form is PrecomputedColumns:
            return self.points.X[rows, rows].astype(np.float64)
        (kind, gamma, coef0, degree), norms = self.params, self.points.norms[rows].astype(float)
        if kind == POLY:
            return (gamma * norms + coef0) ** degree
        if kind == SIGMOID:
            return np.tanh(gamma * norms + coef0)
        return norms if kind == LINEAR else np.ones(len(rows))

    def allocate_left(self, n_workers: int, n_rows: int = SIDE) -> Array:
        """Allocate room for each worker to pack `n_rows` left rows, or to transpose right ones."""
        return np.empty((n_workers, n_rows, self.packed_columns), self._packed_dtype)

    def allocate_right(self, n_rows: int, among: Array | None = None) -> RightRows:
        """Allocate room to pack any `n_rows` right rows, or exactly those listed."""
        X, width = self.points.X, self._panel_width
        if self.form is PrecomputedColumns:
            return PrecomputedColumns(np.empty(n_rows, np.int64), np.empty(0, self.dtype))
        norms = np.zeros(round_up(n_rows, width), self.dtype)
        depth = self.packed_columns + 1 if self.form is BytePanels else len(self.points.centre)
        # The threads that pack the rows are then the first to touch their pages.
        allocate = aligned_zeros if among is None or self.form is InvertedIndex else aligned_empty
        panels = allocate((len(norms) // width, depth, width), self._packed_dtype)
        panels[-1:] = 0
        if self.form is not InvertedIndex:
            return self.form(panels, norms)
        lengths = np.diff(X.indptr) if among is None else X.indptr[among + 1] - X.indptr[among]
        n_values, indptr = np.sort(lengths)[-n_rows:].sum(), np.empty(X.shape[1] + 1, np.int64)
        indices, data = np.empty(n_values, np.uint32), np.empty(n_values, self.dtype)
        return InvertedIndex(indptr, indices, data, panels, norms)

    def pack_right(self, pool: ThreadPool, rows: Array) -> RightRows:
        """Return a copy of `rows`, packed as right rows."""
        right = self.allocate_right(len(rows), rows)
        run_pack_right(right, pool, self.points, rows, self.allocate_left(pool.size))
        return right

    @property
    def _packed_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int32) if self.form is BytePanels else self.dtype

    @property
    def _panel_width(self) -> int:
        if self.form is ZeroSkippingPanels:
            return ZERO_SKIPPING_REGISTERS * register_width(self.dtype)
        return tile_width(self._packed_dtype)


def least_dtype(params: KernelParams, norms: Array, cost: float, tol: float) -> np.dtype[Any]:
    """Return float32 if a Gram value's rounding, times `cost`, stays below `tol`. Else float64."""
    kind, gamma, coef0, degree = params
    largest = norms.max()
    # The outliers' errors touch only their own rows, so they get more slack than the bulk's.
    typical = max(norms.mean(), largest / 1000)
    with np.errstate(over="ignore", invalid="ignore"):
        if kind == LINEAR:
            size, peak = typical, largest
        elif kind == POLY:
            size, peak = (gamma * np.array([typical, largest]) + abs(coef0)) ** degree
        else:
            size, peak = 1 + gamma * typical, max(gamma, 1) * largest
        if not max(largest, peak) < 1e300:
            raise ValueError(
                "X holds values so large that the kernel's values overflow and are not finite. "
                "Scale the columns, for example with sklearn.preprocessing.StandardScaler."
            )
        in_range = within_float32_range(np.array([largest, max(largest, peak)]))
        is_exact_enough = float32_suffices(size * cost, tol)
    # The exponential kernel takes a square root, which halves the digits of a short distance.
    if kind != EXPONENTIAL and in_range and is_exact_enough:
        return np.dtype(np.float32)
    return np.dtype(np.float64)
