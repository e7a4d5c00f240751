"""Newton's directions: from Hessians that are held, or that are only ever multiplied by.

A unit's Hessian is the penalty's plus the data term's.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._base import symmetric
from .._base.inputs import as_matrix, as_rows
from .._base.memory import require_memory
from .._base.normal import conjugate_gradients, dot
from .._base.precision import float32_suffices
from .._base.scaling import centred
from .._base.slicing import slices
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from ._block import copy_triangles
from ._data_term import DataTerm, KeptScores
from ._kernels.lasso import QuadraticModel
from ._kernels.matrices import solve_each
from ._lasso import direction_by_columns, direction_by_few_columns, direction_by_hessian
from ._problem import Problem, Quadratic, require_no_overflow

_HESSIAN_TOL = 0.12  # well below the penalty's curvature of 1
_WORTH_FLOAT32 = 128  # columns
# A matrix that has shrunk to this share of what it was holds too much of its old rounding.
_CANCELLED = 1e-4
_LEAST_PIVOT = 1e-6  # as a share of the largest
_FEW_VALUES = 2**12  # in all matrices, up to which LAPACK's cheaper calls are the faster
_INNER_TOL = 0.03
_LEAST_CG_STEPS, _MOST_CG_STEPS = 5, 250
_JITTER = 1e-15  # of the diagonal, for each column
_CACHED_VALUES = 2**16  # of the factors that are found together, unless threads want more
_DIAGONAL_SHARE = 0.01  # of the data term's, in the preconditioner


class Hessians(Protocol):
    """The units' Hessians, each to be asked for once after each of the unit's steps."""

    def directions(self, units: Array, coefs: Array, gradients: Array) -> Array:
        """Return Newton's directions. All three arrays have a row for each of `units`."""

    def export(self) -> Array:
        """Return all units' Hessians, as `Quadratic` holds them."""


def hessian_dtype(problem: Problem) -> Any:
    """Return float32 where its products are faster, and precise enough for a direction.

    The duality gap is float64's all the same, so this can cost steps but never change the answer.
    """
    objective = problem.objective
    if problem.shape[1] <= _WORTH_FLOAT32 or objective.is_l1:
        return np.float64
    largest = max(problem.mean_squares().max(), objective.centring.constant**2)
    diagonal = 2 * problem.cost_sum * max(1, objective.positive_weights.max()) * largest
    return np.float32 if float32_suffices(diagonal, _HESSIAN_TOL) else np.float64


class IncrementalHessians:
    """Matrices that are updated by only the rows whose curvature has changed.

    Under the squared hinge, those are the few that enter or leave the margin.
    """

    def __init__(
        self, pool: ThreadPool, problem: Problem, penalty: Quadratic, data: DataTerm
    ) -> None:
        self._pool, self._problem, self._penalty, self._data = pool, problem, penalty, data
        n_units, size = problem.shape
        self._matrices = np.zeros((n_units, size, size))  # the data term's, in the upper triangle
        self._diagonals = np.zeros((n_units, size))  # a copy, which is faster to read
        self._peak_traces = np.full(n_units, np.inf)  # infinite for a matrix that is out of date
        self._n_steps = 0
        at_once = min(n_units, max(pool.size, _CACHED_VALUES // size**2))
        self._sum, self._factors = np.empty((size, size)), np.zeros((at_once, size, size))

    def directions(self, units: Array, coefs: Array, gradients: Array) -> Array:
        self._update(units)
        self._n_steps += 1
        if self._problem.objective.is_l1:
            return np.array(list(map(self._lasso_direction, units, coefs, gradients)))
        if self._matrices.size <= _FEW_VALUES:
            return np.array(list(map(self._solve_one, units, gradients)))
        groups = slices(len(units), most=len(self._factors))
        return np.concatenate([self._solve(units[group], gradients[group]) for group in groups])

    def export(self) -> Array:
        units = range(len(self._matrices))
        self._update(np.array(units))
        return np.array([symmetric.mirror(self._pool, self._whole(unit).copy()) for unit in units])

    def _update(self, units: Array) -> None:
        """Bring the matrices up to date: by their changes where that is possible and cheaper."""
        matrices, peaks = self._matrices, self._peak_traces
        diagonals = matrices.diagonal(axis1=1, axis2=2)
        peaks[self._data.update_hessians(units[peaks[units] < np.inf], matrices)] = np.inf
        self._diagonals[units] = diagonals[units]
        traces = self._diagonals[units].sum(axis=1)
        if len(stale := units[~(traces >= _CANCELLED * peaks[units])]):
            self._data.build_hessians(stale, matrices)
            peaks[stale], self._diagonals[stale] = 0, diagonals[stale]
            traces = self._diagonals[units].sum(axis=1)
        peaks[units] = np.maximum(peaks[units], traces)

    def _whole(self, unit: int) -> Array:
        """Return the data term's Hessian plus the penalty's, in a buffer that the units share."""
        matrix, penalty = self._matrices[unit], self._penalty.hessians[unit]
        require_no_overflow(matrix.diagonal())
        if penalty.ndim == 2:
            return np.add(matrix, penalty, out=self._sum)
        self._sum[:] = matrix
        np.fill_diagonal(self._sum, matrix.diagonal() + penalty)
        return self._sum

    def _solve(self, units: Array, gradients: Array) -> Array:
        """Return Newton's directions under the L2 penalty, with the units side by side."""
        pool, penalties, factors = self._pool, self._penalty.hessians, self._factors[: len(units)]
        copy_triangles(pool, self._matrices, units, factors, np.arange(len(units)))
        if penalties.ndim == 3:
            factors += penalties[units]
            penalties = penalties.diagonal(axis1=1, axis2=2)
        require_no_overflow(diagonals := self._diagonals[units] + penalties[units])
        size = diagonals.shape[1]
        factors.reshape(len(units), -1)[:, :: size + 1] = diagonals * (1 + _JITTER * size)
        for at in np.flatnonzero(~symmetric.factorise_each(pool, factors)):
            symmetric.factorise_with_jitter(pool, self._whole(units[at]), factors[at])
        solve_each(pool, len(units), 1, factors, directions := -gradients)
        return directions

    def _solve_one(self, unit: int, gradient: Array) -> Array:
        direction = _solve_by_lapack(self._whole(unit), gradient)
        return self._solve(np.array([unit]), gradient[None])[0] if direction is None else direction

    def _lasso_direction(self, unit: int, coefs: Array, gradient: Array) -> Array:
        return direction_by_hessian(self._pool, self._whole(unit), coefs, gradient, self._n_steps)


class ImplicitHessians:
    """For wide data: conjugate gradients, which only multiply by the Hessians."""

    def __init__(self, penalty: Quadratic, data: KeptScores, most_products: float = np.inf) -> None:
        self._ridges, self._block = penalty.hessians, data.block
        self._most_steps = int(np.clip(most_products, _LEAST_CG_STEPS, _MOST_CG_STEPS))
        self.n_products = 0  # over all units

    def directions(self, units: Array, coefs: Array, gradients: Array) -> Array:
        return np.array(list(map(self._solve, units, gradients)))

    def export(self) -> Array:
        block = self._block
        return self._ridges + [block.hessian_diagonal(block.curvatures(own)) for own in block.units]

    def _solve(self, unit: int, gradient: Array) -> Array:
        block, ridge = self._block, self._ridges[unit]
        curvatures = block.curvatures(unit)
        require_no_overflow(diagonal := block.hessian_diagonal(curvatures))

        def product(vector: Array) -> Array:
            self.n_products += 1
            return block.hessian_product(curvatures, vector) + ridge * vector

        # The diagonal alone would spread out the many directions in which only the penalty curves.
        preconditioner = ridge + _DIAGONAL_SHARE * diagonal
        preconditioner[preconditioner == 0] = 1
        norm = np.sqrt(dot(gradient, gradient))
        solution, _ = conjugate_gradients(
            product,
            -gradient / norm,
            lambda own: own / preconditioner,
            _INNER_TOL,
            self._most_steps,
        )
        return norm * solution


class DeferredHessians:
    """Conjugate gradients until they have taken `n_products`, and matrices from then on."""

    def __init__(
        self, implicit: ImplicitHessians, matrices: Callable[[], Hessians], n_products: float
    ) -> None:
        self._implicit, self._matrices = implicit, functools.cache(matrices)
        self._n_products = n_products

    def directions(self, units: Array, coefs: Array, gradients: Array) -> Array:
        return self._current().directions(units, coefs, gradients)

    def export(self) -> Array:
        return self._current().export()

    def _current(self) -> Hessians:
        return self._implicit if self._implicit.n_products < self._n_products else self._matrices()


class ColumnHessians(ImplicitHessians):
    """For wide data under the L1 penalty: coordinate descent, on a transposed copy of X.

    Once that stalls, it holds the Hessian of a few columns.
    """

    def __init__(self, problem: Problem, penalty: Quadratic, data: KeptScores) -> None:
        super().__init__(penalty, data)
        self._problem, self._n_steps = problem, 0
        self._has_stalled = False

    @functools.cached_property
    def _columns(self) -> Matrix:
        centre, constant = self._problem.objective.centring
        return transposed(centred(as_matrix(self._problem.local.X), centre), constant)

    def directions(self, units: Array, coefs: Array, gradients: Array) -> Array:
        self._n_steps += 1
        return np.array(list(map(self._direction, units, coefs, gradients)))

    def _direction(self, unit: int, coefs: Array, gradient: Array) -> Array:
        curvatures, ridge = self._block.curvatures(unit), self._ridges[unit].copy()
        none = np.empty((len(coefs), 0))
        model = QuadraticModel(coefs, gradient, self._columns, curvatures, ridge, none, False)
        pool, n_values = self._block.pool, self._problem.source.size
        if self._has_stalled:
            direction = direction_by_few_columns(pool, model, n_values, self._n_steps)
            if direction is not None:
                return direction
        direction, is_solved = direction_by_columns(model, n_values)
        self._has_stalled |= not is_solved
        return direction


def _solve_by_lapack(matrix: Array, gradient: Array) -> Array | None:
    """Return Newton's direction for a small matrix, or None if that is nearly singular."""
    factor, direction, fault = lapack.dposv(matrix, -gradient)
    pivots = factor.diagonal()
    return direction if not fault and pivots.min() > _LEAST_PIVOT * pivots.max() else None


def transposed(X: Matrix, constant: float) -> Matrix:
    """Return the columns of [X, constant], as rows."""
    n_bytes = X.size * (X.dtype.itemsize + 4)
    require_memory(2 * n_bytes, "The L1 penalty's copy of X", "Use penalty='l2'.")
    last = np.full((1, X.shape[0]), constant, X.dtype)
    if sparse.issparse(X):
        return as_rows(sparse.vstack([X.T.tocsr(), sparse.csr_array(last)], "csr"))
    columns = np.empty((X.shape[1] + 1, X.shape[0]), X.dtype)
    return as_rows(np.concatenate([X.T, last], out=columns))
