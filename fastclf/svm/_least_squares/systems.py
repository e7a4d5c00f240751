"""Ridge regression on signs y = ±1, one class against the rest, with a free intercept:

    minimise ½ ‖w‖² + ½ C Σ s_i (y_i - w·φ(x_i) - b)²,

where s are the rows' weights. This is the machine of Suykens and Vandewalle, "Least squares
support vector machine classifiers" (1999). It is solved by one of three linear systems:

    NormalEquations  in w, from sums over the rows
    wide.solve_wide  in w, by conjugate gradients, where those sums would be too large
    DualSystem       in α, from the Gram matrix: that of a kernel, or of a few wide rows

Each gives coefficients (units, features) and intercepts (units,). Two classes have one unit.
Without `has_intercept`, b is 0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..._base import symmetric
from ..._base.classwise import centred_sums
from ..._base.grid import Grid
from ..._base.inputs import as_rows, median_row, require_finite_squares
from ..._base.normal import count_partial_sums, dot
from ..._base.slicing import slices
from ..._base.source import Block
from ..._base.sums import add_up, shared_zeros
from ..._base.table import Table
from ..._base.threads import TILE_WORK, NJobs, pool_for
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from ..._core.scatter import Centring
from ._kernels.sums import add_sparse_products, centred_system, class_sums

_CHUNK_VALUES = 2**16
_SPARSE_PRODUCT_WORK = 9  # in the units of `_base.threads`
_LEAST_SPARSE_COLUMNS = 24
_MOST_CACHED_COLUMNS = 2000  # beyond which scattered sums wait for memory


class LinearProblem(NamedTuple):
    """The problem under the linear kernel, and when iterations on it stop."""

    C: float
    tol: float
    has_intercept: bool = True
    max_iter: int | None = None  # or the solver's own limit


def count_units(n_classes: int) -> int:
    """Two classes have one unit."""
    return n_classes if n_classes > 2 else 1


def signs_of(codes: Array, n_classes: int) -> Array:
    """Return y (units, rows): 1 for the rows of each unit's class, and -1 for the rest."""
    return np.where(codes == np.arange(n_classes == 2, n_classes)[:, None], 1.0, -1.0)


class NormalEquations(NamedTuple):
    """Weighted sums over the rows z = [x - centre, 1]. Those of batches add up."""

    centre: Array
    scatter: Array  # of zzᵀ, in the upper triangle
    sums: Array  # of z, for each class

    @classmethod
    def empty(cls, block: Block) -> "NormalEquations":
        """Return the sums of no rows yet, about a centre that suits those of `block`."""
        size, centre = block.X.shape[1] + 1, median_row(block.X, block.weights)
        return cls(centre, np.zeros((size, size)), np.zeros((block.n_classes, size)))

    @property
    def mean(self) -> Array:
        return self.centre + self.scatter[:-1, -1] / (self.scatter[-1, -1] or 1.0)

    @property
    def squares(self) -> Array:
        """Each column's sum of squares about the centre."""
        return self.scatter.diagonal()[:-1]

    def add(self, pool: ThreadPool, block: Block, dtype: Any = np.float64) -> None:
        """Add the block's rows, multiplying in `dtype`."""
        if self._skips_zeros(block.X):
            self._add_stored_values(pool, block)
        elif isinstance(block.X, Table):
            self._add_table(pool, block, dtype)
        else:
            self._add_whole_rows(pool, block, dtype)
        self._finish()

    def add_on_grid(self, pool: ThreadPool, block: Block, grid: Grid) -> Array | None:
        """Add dense rows that have one weight or none. Return what `Grid.add_products` does."""
        rows, weight = np.flatnonzero(block.weights), block.weights.max()
        errors = grid.add_products(pool, self.scatter, block.X, rows, self.centre, weight)
        self.sums[:] += centred_sums(block._replace(n_jobs=pool), self.centre)
        self._finish()
        return errors

    def _finish(self) -> None:
        require_finite_squares(self.scatter.diagonal())
        # The mean must be that of the right-hand sides, which float32 products would miss.
        self.scatter[:, -1] = self.sums.sum(axis=0)

    def _skips_zeros(self, X: Matrix) -> bool:
        """Tell whether products of only the stored values cost less than those on the tile."""
        if not sparse.issparse(X) or X.shape[1] < _LEAST_SPARSE_COLUMNS:
            return False
        lengths = np.diff(X.indptr) + float(np.count_nonzero(self.centre))
        work = _sparse_product_work(X.shape[1])
        return bool(work * dot(lengths, lengths) < TILE_WORK * len(lengths) * X.shape[1] ** 2)

    def _add_whole_rows(self, pool: ThreadPool, block: Block, dtype: Any) -> None:
        X, codes, weights = as_rows(block.X), block.codes, block.weights
        centring, (n_classes, size) = Centring(self.centre, 1.0), self.sums.shape
        scatter = symmetric.OuterProductSum(pool, size, dtype)
        sums = shared_zeros(pool, (count_partial_sums(X, n_classes), n_classes + 1, size))
        for span in slices(X.shape[0], 4 * size, most=2**20):
            rows = span.start + np.flatnonzero(weights[span] != 0)
            scatter.add(self.scatter, X, centring, rows, np.sqrt(weights[rows]))
            chunk_size = 1 + len(rows) // len(sums)
            class_sums(pool, len(rows), chunk_size, X, centring, rows, codes, weights, sums)
        self.sums[:] += add_up(pool, sums)[:-1]

    def _add_table(self, pool: ThreadPool, block: Block, dtype: Any) -> None:
        rows, centring = np.flatnonzero(block.weights), Centring(self.centre, 1.0)
        scatter = symmetric.OuterProductSum(pool, len(self.scatter), dtype)
        scatter.add(self.scatter, block.X, centring, rows, np.sqrt(block.weights[rows]))
        self.sums[:] += centred_sums(block._replace(n_jobs=pool), self.centre)

    def _add_stored_values(self, pool: ThreadPool, block: Block) -> None:
        X, size, shifted = as_rows(block.X), block.X.shape[1], np.flatnonzero(self.centre)
        centre = shifted, self.centre[shifted].astype(np.float64)
        rows, labels = np.flatnonzero(block.weights), (block.codes, block.weights)
        buffers = np.empty((pool.size, size), np.int64), np.empty((pool.size, size))
        # Every chunk reads all rows, and the first have the most to add.
        chunk_size, out = -(-size // (2 * pool.size - 1)), (self.scatter, self.sums)
        add_sparse_products(pool, size, chunk_size, X, centre, rows, labels, buffers, out)
        self.sums[:, -1] += np.bincount(*labels, block.n_classes)

    def merged(self, other: "NormalEquations") -> "NormalEquations":
        """Return the sums over the rows of both, without changing either."""
        if not (self.sums.any() and other.sums.any()):
            return self if self.sums.any() else other
        _, scatter, sums = other._about(self.centre)
        scatter += self.scatter
        return NormalEquations(self.centre, scatter, sums + self.sums)

    def _about(self, centre: Array) -> "NormalEquations":
        """Return new sums of the same rows, which around that centre are z + shift."""
        shift, total = np.append(self.centre - centre, 0), self.scatter[:, -1]
        halfway = total + total[-1] / 2 * shift
        scatter = np.einsum("ki,kj->ij", [shift, halfway], [halfway, shift])
        scatter += self.scatter
        return NormalEquations(centre, scatter, self.sums + self.sums[:, -1:] * shift)

    def without_intercept(self) -> "NormalEquations":
        """Return sums about the origin whose mean is set to 0, so that w doesn't count on b."""
        with np.errstate(over="ignore", invalid="ignore"):
            moved = self._about(np.zeros_like(self.centre))
        require_finite_squares(moved.squares)
        moved.scatter[:-1, -1] = moved.sums[:, -1] = 0
        return moved

    def solve(self, pool: ThreadPool, ridge: float, penalty: Array) -> tuple[Array, Array]:
        """Minimise the squared errors plus `ridge` times wᵀ penalty w.

        `penalty` is overwritten with the Cholesky factor of the system in w.
        """
        total = self.scatter[-1, -1] or 1.0
        mean, rhs = self.scatter[:-1, -1] / total, self._signed_sums()
        rhs, mean_signs = rhs[:, :-1] - rhs[:, -1:] * mean, rhs[:, -1] / total
        size, matrix = len(mean), shared_zeros(pool, (len(mean), len(mean)))
        scatter = read_only(np.ascontiguousarray(self.scatter))
        centred_system(pool, size, 1 + _CHUNK_VALUES // size, scatter, mean, ridge, penalty, matrix)
        if ridge:
            symmetric.factorise_with_jitter(pool, matrix, penalty)
            coef = symmetric.solve(penalty, rhs, pool)
        else:
            coef = _minimum_norm_solution(matrix, rhs)
        return coef, mean_signs - dot(coef, mean + self.centre)

    def factorised(self, ridge: float, n_jobs: NJobs) -> tuple[Array, ...]:
        """Return w and b under the plain penalty and, given a ridge, their system's factor."""
        size = len(self.centre)
        pool = pool_for(n_jobs, TILE_WORK * (size + 1) ** 3 / 3)
        factor = shared_zeros(pool, (size, size))
        np.fill_diagonal(factor, 1)
        return *self.solve(pool, ridge, factor), factor

    def minimum(self, coef: Array, intercept: Array) -> Array:
        """Return each unit's squared errors plus its penalty, at the solution given."""
        rhs, offsets = self._signed_sums(), intercept + dot(coef, self.centre)
        return np.abs(self.scatter[-1, -1] - dot(coef, rhs[:, :-1]) - offsets * rhs[:, -1])

    def _signed_sums(self) -> Array:
        """Return each unit's weighted sum of y z."""
        sums = 2 * self.sums - self.sums.sum(axis=0)
        return sums[1:] if len(sums) == 2 else sums


def summing_work(n_rows: int, n_columns: int, n_values: int) -> float:
    """Return the rough work of summing the normal equations, if the rows are about equally full."""
    on_tile = TILE_WORK * n_rows * n_columns**2
    return min(on_tile, _sparse_product_work(n_columns) * n_values**2 / n_rows) / 2


def _sparse_product_work(n_columns: int) -> int:
    return _SPARSE_PRODUCT_WORK * (1 if n_columns <= _MOST_CACHED_COLUMNS else 2)


def normal_equations_of(block: Block, dtype: Any = np.float64) -> NormalEquations:
    """Sum the normal equations of a block's rows, multiplying in `dtype`."""
    equations, (n_rows, n_columns) = NormalEquations.empty(block), block.X.shape
    work_per_row = TILE_WORK * (n_columns + 1) ** 2
    pool = pool_for(block.n_jobs, work_per_row * n_rows)
    for span in slices(n_rows, work_per_row / 2, least=1024):
        equations.add(pool, block.take(span), dtype)
        block.advance(span.stop - span.start, columns=n_columns)
    return equations


def _minimum_norm_solution(matrix: Array, rhs: Array) -> Array:
    """Solve a system that may be singular, for the shortest solution of each row of `rhs`."""
    # The rank is found with all columns at one scale, so that their units don't matter.
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = linalg.eigh(matrix / scales / scales[:, None], lower=False)
    vectors /= scales[:, None]
    return shortest_solution(values, vectors, rhs @ vectors, 1e-14 * len(values))


def shortest_solution(values: Array, vectors: Array, rhs: Array, cutoff: float) -> Array:
    """Solve a system that the `vectors` turn into a diagonal one, of those rising `values`.

    `rhs` is in their basis. Values under a `cutoff`, as a share of the largest, count as 0.
    """
    is_kept = values > cutoff * values[-1]
    null = linalg.qr(vectors[:, ~is_kept], mode="economic")[0]
    coef = rhs[:, is_kept] / values[is_kept] @ vectors[:, is_kept].T
    return coef - coef @ null @ null.T


class DualSystem:
    """The KKT system in c = α × y and b: (K + ridge) c + b = y, with Σ c = 0."""

    def __init__(
        self, block: Block, C: float, has_intercept: bool = True, column: Array | None = None
    ) -> None:
        """`block.X` is the rows' Gram matrix, whose upper triangle is read and overwritten.

        Without an intercept, b is the weight of a `column` that the matrix leaves out, if any.
        """
        self._matrix, self.signs = block.X, signs_of(block.codes, block.n_classes)
        self._column = np.ones(len(block.X)) if has_intercept else column
        self._penalty = 0 if has_intercept else 1  # on b
        with np.errstate(over="ignore", divide="ignore"):
            self.ridge = np.minimum(1 / (C * block.weights), np.finfo(block.X.dtype).max / 4)

    def factorise(self, pool: ThreadPool, advance: Callable[[float], Any] = float) -> bool:
        """Prepare to `solve`. Return whether the matrix was positive definite."""
        np.fill_diagonal(self._matrix, self._matrix.diagonal() + self.ridge)
        return symmetric.factorise(pool, self._matrix, advance)

    def solve(self, pool: ThreadPool, targets: Array) -> tuple[Array, Array]:
        """Return c and b, with `targets` (units, rows) in place of y."""
        if self._column is None:
            return self._substitute(pool, targets), np.zeros(len(targets))
        solutions = self._substitute(pool, np.vstack([self._column, targets]))
        sums = (solutions * self._column).sum(axis=1)
        intercept = sums[1:] / (sums[0] + self._penalty)
        return solutions[1:] - intercept[:, None] * solutions[0], intercept

    def left_out_residuals(self, pool: ThreadPool) -> Array:
        """Return y - f(x) (units, rows), each from a fit without that row. It uses up the factor.

        That is c over the diagonal of the system's inverse (Cawley and Talbot, 2004).
        """
        dual_coef, ones = self.solve(pool, self.signs)[0], np.ones((1, len(self.ridge)))
        diagonal = np.zeros(len(self.ridge))
        if self._column is not None:
            solved = symmetric.solve(self._matrix, self._column)
            diagonal -= solved * (solved / (dot(solved, self._column) + self._penalty))
        diagonal += symmetric.invert_factors(pool, self._matrix[None], ones)[0]
        return dual_coef / np.where(diagonal > 0, diagonal, np.inf)

    def _substitute(self, pool: ThreadPool, rhs: Array) -> Array:
        return symmetric.solve(self._matrix, rhs, pool)
