"""QDA's squared distances ‖W (x - mean)‖², drafted in float32 by the rule of `_base.precision`.

Take a row that lies t standard deviations s from the mean in each of d columns. Its distance is
about t √d, and each whitened value is a sum of magnitude t |W| s. So half the squared distance is
off by the `float32_error` of that square, times the root mean square of |W| s over √d.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._base.classwise import ClassMoments
from .._base.inputs import as_rows
from .._base.normal import dot
from .._base.precision import SCORE_TOLERANCE, float32_suffices, within_float32_range
from .._base.slicing import slices
from .._base.threads import TILE_WORK, NJobs, pool_for
from .._core.jit import Array, read_only
from .._core.rows import Matrix, slice_rows
from .._core.simd import aligned_zeros
from .._core.tile import round_up, tile_width
from ._kernels.mahalanobis import Buffers, squared_distances

_MOST_ROWS_AT_ONCE = 2**14


class ClassShapes:
    """The classes' covariance matrices Σ, in a form that suits prediction."""

    half_log_dets: Array  # ½ log det Σ

    @functools.cached_property
    def eigenpairs(self) -> tuple[list[Array], list[Array]]:
        """Each Σ's falling eigenvalues, and its eigenvectors. Predictions don't need them."""
        pairs = [self._eigenpair(code) for code in range(len(self.half_log_dets))]
        values, axes = ([read_only(pair[i]) for pair in pairs] for i in range(2))
        self._handed_out = values + axes
        return values, axes

    @property
    def has_replaced_eigenpairs(self) -> bool:
        """Whether a user has put other arrays into the lists of `eigenpairs`."""
        if "eigenpairs" not in vars(self):
            return False
        return not all(map(operator.is_, self._handed_out, operator.add(*self.eigenpairs)))

    def _eigenpair(self, code: int) -> tuple[Array, Array]:
        raise NotImplementedError


class ClassWhiteners(ClassShapes):
    """Each class's lower triangular W, as `matrices` (classes, columns, columns)."""

    def __init__(self, matrices: Array) -> None:
        self.matrices = np.asarray(matrices, np.float64)
        self.half_log_dets = -np.log(self.matrices.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def _eigenpair(self, code: int) -> tuple[Array, Array]:
        whitener = self.matrices[code]
        factor = linalg.solve_triangular(whitener, np.eye(len(whitener)), lower=True)
        axes, singular, _ = linalg.svd(factor)
        return singular**2, axes


class Draft(NamedTuple):
    """The whiteners in float32, and the magnitude of a score's sums per squared distance."""

    matrices: Array
    magnitude: float

    def squared_mahalanobis(self, X: Matrix, means: Array, exact: Array, n_jobs: NJobs) -> Array:
        """Measure in float32, and by the `exact` whiteners the rows that are far from all classes.

        A farther class's score is then right to the same share of its distance.
        """
        distances = squared_mahalanobis(X, means, self.matrices, n_jobs)
        is_clear = float32_suffices(self.magnitude * distances.min(axis=1), SCORE_TOLERANCE)
        unclear = np.flatnonzero(~(is_clear & np.isfinite(distances).all(axis=1)))
        for span in slices(len(unclear), most=_MOST_ROWS_AT_ONCE):
            distances[unclear[span]] = squared_mahalanobis(X[unclear[span]], means, exact, n_jobs)
        return distances


def float32_draft(whiteners: ClassWhiteners, moments: ClassMoments) -> Draft | None:
    """Return the draft, or None if the bound wouldn't clear even the training rows."""
    matrices, magnitude = np.empty(whiteners.matrices.shape, np.float32), 0.0
    n_columns = whiteners.matrices.shape[1]
    for exact, variances, out in zip(whiteners.matrices, moments.variances, matrices, strict=True):
        variances = np.maximum(variances, exact.diagonal() ** -2)  # which regularising has raised
        if not within_float32_range(variances):
            return None
        out[:] = exact
        sums = dot(np.abs(out), np.sqrt(variances, dtype=np.float32))
        magnitude = max(magnitude, float(np.hypot.reduce(sums)) / n_columns)
        if not float32_suffices(2 * magnitude * n_columns, SCORE_TOLERANCE):
            return None
    return Draft(matrices, magnitude)


def squared_mahalanobis(X: Matrix, means: Array, whiteners: Array, n_jobs: NJobs) -> Array:
    """Return (rows, classes), multiplying in the precision of `whiteners`. NaN in `X` shows."""
    whiteners, rows, (n_rows, n_columns) = read_only(whiteners), as_rows(X), X.shape
    means, width = read_only(np.ascontiguousarray(means, float)), tile_width(whiteners.dtype)
    distances = np.empty((n_rows, len(means)))
    work = TILE_WORK * len(means) * (n_columns + 16) ** 2
    pool = pool_for(n_jobs, n_rows * work)
    buffers = Buffers(
        np.zeros((pool.size + 1, n_columns)),
        aligned_zeros((pool.size, n_columns, width), float),
        aligned_zeros((pool.size, n_columns, width), whiteners.dtype),
    )
    for span in slices(n_rows, work, most=_MOST_ROWS_AT_ONCE, least=width * pool.size):
        count, block = span.stop - span.start, slice_rows(rows, span)
        out = np.empty((len(means), round_up(count, width)))
        squared_distances(pool, count, width, block, means, whiteners, buffers, out)
        distances[span] = out[:, :count].T
    return distances
