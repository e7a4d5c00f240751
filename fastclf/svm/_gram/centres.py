"""Whole Gram matrices of any rows with some fixed rows, the centres."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.memory import require_memory
from ..._base.precision import SCORE_TOLERANCE, float32_suffices
from ..._base.slicing import even_chunk_size, slices
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from ..._core.simd import aligned_empty
from ..._core.tile import TILE_ROWS
from ._kernels.blocks import LINEAR, POLY, RBF, DensePanels, KernelParams, RightRows
from ._kernels.matrix import BlockScratch, GramOutput, fill_gram
from .kernel_matrix import KernelMatrix, least_dtype
from .layout import SPARE_BYTES, GramLayout

# `LINEAR` itself would be centred, as suits only a solver.
UNCENTRED_PRODUCT = KernelParams(POLY, 1.0, 0.0, 1)

_LEAST_ROWS = 96
# For each thread. With few columns, touching fresh pages is what keeps Ctrl-C waiting.
_BYTES_PER_CALL = 2**25
_FLOAT32_ERROR = 1e-4  # the most that a Gram value may be off, as a share of the largest


class Centres:
    """Rows that are packed once, for their Gram matrix with any others.

    It works in `dtype`, or in float64 where rounding, `magnified` so much, would be too much.
    """

    def __init__(
        self, pool: ThreadPool, X: Matrix, params: KernelParams, dtype: Any, magnified: float = 0
    ) -> None:
        params = UNCENTRED_PRODUCT if params.kind == LINEAR else params
        with np.errstate(over="ignore", invalid="ignore"):
            self._layout = GramLayout(pool, X, np.ones(X.shape[0]), params.kind, SPARE_BYTES)
            points = self._layout.points(pool, X)
        # A product's rounding is relative. That of a distance grows with the norms.
        cost = max(magnified, params.kind != POLY)
        self.dtype = np.result_type(least_dtype(params, points.norms, cost, _FLOAT32_ERROR), dtype)
        # Nor may an outlier's own values be far off, though the bulk's are right.
        outlier = params.gamma * points.norms.max()
        if params.kind == RBF and not float32_suffices(outlier, SCORE_TOLERANCE):
            self.dtype = np.dtype(np.float64)
        self._matrix = KernelMatrix.of(params, self._layout, points, self.dtype)
        self._packed: dict[type, RightRows] = {}

    def gram_with(self, pool: ThreadPool, X: Matrix, dtype: Any = None) -> Array:
        """Return the Gram matrix (rows of X, centres)."""
        with np.errstate(over="ignore", invalid="ignore"):
            points = self._layout.points(pool, X)
        left = KernelMatrix.of(self._matrix.params, self._layout, points, self.dtype)
        if not self._layout.suits(X):
            left = replace(left, form=DensePanels, product_cost=X.shape[1])
        return self._fill(pool, left, dtype or self.dtype, is_upper=False)

    def upper_triangle(self, pool: ThreadPool, dtype: Any = None) -> Array:
        """Return the centres' own Gram matrix, with nothing of meaning below the diagonal."""
        return self._fill(pool, self._matrix, dtype or self.dtype, is_upper=True)

    def sample(self, count: int) -> Array:
        """Pick up to `count` centres, evenly by their norms, from the least to the largest."""
        order = self._matrix.points.norms.argsort(kind="stable")
        return order[np.linspace(0, len(order) - 1, min(count, len(order))).round().astype(int)]

    def magnitudes(self, rows: Array, gram: Array) -> Array:
        """Return what `float32_error` takes for `gram`: that of the centres `rows` with all."""
        (kind, gamma, coef0, degree), norms = self._matrix.params, self._matrix.points.norms
        scaled = gamma * norms.astype(np.float64)
        if kind == POLY:
            slopes = degree * np.abs(gram) ** (1 - 1 / max(degree, 1))
            return slopes * (np.sqrt(scaled[rows, None] * scaled) + abs(coef0))
        return (1 + scaled[rows, None] + scaled) * gram

    def _packed_as(self, pool: ThreadPool, form: type) -> RightRows:
        if form not in self._packed:
            matrix = replace(self._matrix, form=form)
            self._packed[form] = matrix.pack_right(pool, np.arange(matrix.n_rows))
        return self._packed[form]

    def _fill(self, pool: ThreadPool, left: KernelMatrix, dtype: Any, *, is_upper: bool) -> Array:
        """Allocate and compute the Gram matrix of the points of `left` with the centres."""
        n_rows, n_centres = left.n_rows, self._matrix.n_rows
        need = n_rows * n_centres * np.dtype(dtype).itemsize
        require_memory(need, f"A Gram matrix of {n_rows:,} × {n_centres:,}", "Use fewer rows.")
        # The threads touch the pages first. Only what they skip needs zeros.
        matrix = (np.zeros if is_upper else np.empty)((n_rows, n_centres), dtype)
        right = self._packed_as(pool, left.form)
        write_gram(pool, left, np.arange(n_rows), right, matrix, is_upper=is_upper)
        return matrix


def write_gram(
    pool: ThreadPool,
    left: KernelMatrix,
    rows: Array,
    right: RightRows,
    out: Array,
    *,
    is_upper: bool,
) -> None:
    """Write the Gram values of some `rows` of `left` with all the packed `right` rows."""
    row_work, non_finite = out.shape[1] * left.work_per_value, np.zeros(pool.size)
    chunk = next(slices(max(_LEAST_ROWS, left.left_rows_at_once), row_work, least=TILE_ROWS))
    size = even_chunk_size(pool, len(rows), chunk.stop, TILE_ROWS)
    scratch = BlockScratch(
        packed=left.allocate_left(pool.size, size),
        gram=aligned_empty((pool.size, size, 2 * left.chunk_size), left.dtype),
    )
    most = pool.size * _BYTES_PER_CALL / max(out[:1].nbytes, 1)
    for span in slices(len(rows), row_work / pool.size, most=most, multiple=size * pool.size):
        own, output = rows[span], GramOutput(out[span], is_upper, non_finite)
        fill_gram(pool, len(own), size, left.params, left.points, own, right, scratch, output)
    if non_finite.any():
        raise ValueError(
            f"X holds values so large that the kernel's values overflow {out.dtype}. Scale it."
        )
