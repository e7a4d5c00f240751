"""Directions under a penalty with an L1 norm: to the minimum of Newton's model plus that norm."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base import symmetric
from ..._base.inputs import as_rows
from ..._base.memory import require_memory
from ..._base.normal import dot
from ..._base.scaling import centred
from ..._base.scores import linear_scores
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.rows import Csr, Matrix, slice_rows
from .. import _lasso
from .._costs import WIDEST
from .._hessians import transposed
from .._kernels.lasso import QuadraticModel
from . import costs, hessians
from .damping import Damping
from .data_term import BlockLoss, DataTerm
from .problem import Penalty, Point, Problem

_MOST_COEFS = 2 * WIDEST  # of a Hessian
_FIRST_GROWTH = 8  # since no past steps make up for a small sample
_GROWTH = 1.1
_INNER_TOL, _USUAL_STEPS = 0.25, 20
_FAR = 100  # a squared mean, over the variance
_JITTER = 1e-12

Lasso = Callable[["_Expansion"], Array]


def suits_hessian(problem: Problem) -> bool:
    """Tell whether to descend on the whole Hessian, and not on the columns."""
    passes = costs.estimate(problem, True, _FIRST_GROWTH, _MOST_COEFS).passes
    return passes < costs.descent_passes(problem) and math.prod(problem.shape) ** 2 <= max(
        2**16, problem.source.size * problem.shape[0]
    )


def _best_common_shift(weights: Array, penalty: Penalty) -> Array:
    """Return what to take from all units' weights in each column, which changes only the penalty.

    Descent would crawl there, one unit at a time. It is a median (Li and Osher, "A new median
    formula with applications to PDE based denoising", 2009).
    """
    n_units = len(weights)
    if not penalty.l2:
        ranked = np.sort(weights, axis=0)
        return np.clip(0, ranked[(n_units - 1) // 2], ranked[n_units // 2])
    slopes = penalty.l1 / penalty.l2 * np.arange(-n_units, n_units + 1, 2)[:, None] / n_units
    return np.sort(np.vstack([weights, weights.mean(axis=0) + slopes]), axis=0)[n_units]


def _largest_sizes(columns: Matrix) -> Array:
    """Return the largest absolute value in each column but the last. An empty one gets any."""
    if not isinstance(columns, Csr):
        return np.abs(columns[:-1]).max(axis=1)
    sizes = np.zeros(columns.size + 1, columns.dtype)
    np.abs(columns.data, out=sizes[:-1])
    return np.maximum.reduceat(sizes, columns.indptr[:-1])[:-1]


class _Expansion(NamedTuple):
    """The objective over l1, around a point. Free intercepts have no place in it."""

    coefs: Array
    gradient: Array
    ridge: Array
    absorbed: Array


class ProximalNewton:
    """What both kinds of `Directions` share.

    Free intercepts are solved for in terms of the weights, which centres the columns by the rows'
    curvatures. The descent then has only penalised coefficients, and needs about half the passes.
    """

    def __init__(
        self, pool: ThreadPool, problem: Problem, data: DataTerm, penalty: Penalty
    ) -> None:
        self._pool, self._problem, self._data, self._penalty = pool, problem, data, penalty
        self.n_iter, self._damping = 0, Damping()

    def next(self, at: Point) -> tuple[Array, float]:
        self.n_iter += 1
        direction = self._direction(at)
        if len(direction) > 1:
            own = slice(-1 if self._problem.design.frees_intercept else None)
            end = at.coefs[:, own] + direction[:, own]
            shift = _best_common_shift(end, self._penalty)
            # Whichever weight that brings to 0 must get there exactly.
            direction[:, own] = np.where(end == shift, -at.coefs[:, own], direction[:, own] - shift)
        end = at.coefs + direction
        # The difference of the sizes would round away a small step.
        changes = np.where(at.coefs * end > 0, np.sign(end) * direction, abs(end) - abs(at.coefs))
        return direction, float(dot(changes.sum(axis=0), self._problem.factors(self._penalty.l1)))

    def stepped(self, start: Point, end: Point, is_whole: bool) -> None:
        self._damping.stepped(is_whole)

    def restart(self) -> None:
        raise NotImplementedError

    def _direction(self, at: Point) -> Array:
        raise NotImplementedError

    def _ridge(self, at: Point) -> Array:
        """Return the L2 penalty's curvature, damped by the slopes that the L1 norm leaves."""
        limits = self._problem.factors(self._penalty.l1)
        best = np.where(at.coefs, limits * np.sign(at.coefs), -at.gradient.clip(-limits, limits))
        return (self._problem.factors(self._penalty.l2) + self._damped(at.gradient + best)).ravel()

    def _damped(self, slopes: Array) -> Array:
        return np.tile(
            self._damping.by_spread(slopes, self._problem.mean_squares), (len(slopes), 1)
        )

    def _solve(self, vectors: Iterable[Array], couplings: Array, lasso: Lasso) -> Array:
        """Return the direction of some coefficients, each of which has a row in `couplings`.

        Those are the Hessian's columns of the free intercepts, whose own rows come last. The
        `vectors` are the coefficients, their gradient and their ridge.
        """
        coefs, gradient, ridge = vectors
        l1, n_weights = self._penalty.l1, len(coefs) - couplings.shape[1]
        weights, intercepts = slice(n_weights), slice(n_weights, None)
        values, vectors = np.linalg.eigh(couplings[intercepts] + np.diag(ridge[intercepts]))
        is_curved = values > _JITTER * values.max(initial=0)
        root = vectors[:, is_curved] / np.sqrt(values[is_curved])  # of their Hessian's inverse
        absorbed = np.einsum("jk,kr->jr", couplings[weights], root, order="C")
        slopes = dot(root.T, gradient[intercepts])
        reduced = gradient[weights] - dot(absorbed, slopes)
        steps = lasso(
            _Expansion(coefs[weights], reduced / l1, ridge[weights] / l1, absorbed / l1**0.5)
        )
        return np.append(steps, -dot(root, slopes + dot(absorbed.T, steps)))

    def _intercepts_last(self, places: Array) -> tuple[Array, int]:
        """Order places among the coefficients for `_solve`, and count the free intercepts."""
        n_units, size = self._problem.shape
        if not self._problem.design.frees_intercept:
            return places, 0
        intercepts = np.arange(1, n_units + 1) * size - 1
        return np.append(places[places % size != size - 1], intercepts), n_units


class ByHessian(ProximalNewton):
    """Descent on a Hessian that is summed for each step, from any source of rows."""

    _growth: float = _FIRST_GROWTH

    def restart(self) -> None:
        self._growth *= 100

    def _direction(self, at: Point) -> Array:
        problem, pool, (l1, l2) = self._problem, self._pool, self._penalty
        estimate = costs.estimate(problem, True, self._growth)
        [hessian] = hessians.sum_hessian(problem, self._data, estimate, at.coefs, l2)
        self._growth *= _GROWTH
        places, n_free = self._intercepts_last(np.arange(at.coefs.size))
        hessian = symmetric.mirror(pool, hessian)[np.ix_(places, places)]

        def lasso(expansion: _Expansion) -> Array:
            coefs, gradient, ridge, absorbed = expansion
            own = hessian[: len(coefs), : len(coefs)] / l1
            np.fill_diagonal(own, own.diagonal() + ridge)
            _lasso.absorb(pool, own, absorbed)
            return _lasso.direction_by_hessian(pool, own, coefs, gradient, self.n_iter)

        vectors = (own.take(places) for own in (at.coefs, at.gradient, self._ridge(at)))
        direction = np.empty(at.coefs.shape)
        direction.put(places, self._solve(vectors, hessian[:, len(places) - n_free :], lasso))
        return direction


class ByColumns(ProximalNewton):
    """Descent on a transposed copy of rows in memory, or once that stalls, on a small Hessian."""

    def __init__(
        self, pool: ThreadPool, problem: Problem, data: DataTerm, penalty: Penalty
    ) -> None:
        super().__init__(pool, problem, data, penalty)
        source: Any = problem.source
        centre, constant = problem.design.centring
        # Centring would fill sparse columns in, so it waits for those that are far from 0.
        is_centred = (centre**2 > _FAR * problem.mean_squares[:-1]) | (not source.is_sparse)
        self._offsets, X = centre * ~is_centred, centred(source.X, centre * is_centred)
        self._columns = transposed(X, constant)
        self._sizes = np.append(_largest_sizes(self._columns), constant)
        self._weights, self._has_stalled = source.weights, False

    def restart(self) -> None:
        self._has_stalled = True

    def _direction(self, at: Point) -> Array:
        gradient, direction = at.gradient.copy(), np.zeros(at.coefs.shape)
        gradient[:, :-1] += gradient[:, -1:] * self._offsets
        may_move = (at.coefs != 0) | (np.abs(gradient) > self._penalty.l1) | (len(at.coefs) == 1)
        places, n_free = self._intercepts_last(np.flatnonzero(may_move))
        shares = self._data.sum(BlockLoss.all_probabilities, at.coefs)
        columns, weights, couplings = self._factors(shares, places)
        squares = self._problem.mean_squares
        ridge = self._ridge(at) + np.tile(
            _JITTER * at.loss * (squares + ~(squares > 0)), len(at.coefs)
        )

        def lasso(expansion: _Expansion) -> Array:
            coefs, gradient, ridge, absorbed = expansion
            own = slice_rows(columns, slice(0, len(coefs)))
            scaled = weights / self._penalty.l1
            return self._descend(
                QuadraticModel(coefs, gradient, own, scaled, ridge, absorbed, False)
            )

        vectors = (own.take(places) for own in (at.coefs, gradient, ridge))
        direction.put(places, self._solve(vectors, couplings[:, :n_free], lasso))
        direction[:, -1] += dot(direction[:, :-1], self._offsets)
        return direction

    def _damped(self, slopes: Array) -> Array:
        return self._damping.by_size(slopes, self._sizes)

    def _descend(self, model: QuadraticModel) -> Array:
        n_values = model.columns.size
        # In a narrow valley, descent takes its own short steps for a solution.
        if self._has_stalled or self.n_iter > _USUAL_STEPS:
            direction = _lasso.direction_by_few_columns(self._pool, model, n_values, self.n_iter)
            if direction is not None:
                return direction
        direction, is_solved = _lasso.direction_by_columns(model, n_values, _INNER_TOL)
        self._has_stalled |= not is_solved
        return direction

    def _factors(self, shares: Array, places: Array) -> tuple[Matrix, Array, Array]:
        """Return the Hessian at those `places` as columns and weights, and then its `couplings`.

        A row's curvature diag(p) - ppᵀ takes one weight for each class, and a negative one.
        """
        whole, weights, n_units = self._columns, self._weights, self._problem.shape[0]
        if isinstance(whole, Csr):
            indices = whole.indices.view(np.int32)
            whole = sparse.csr_array(
                (whole.data, indices, whole.indptr.astype(np.int32)), whole.shape
            )
        if n_units == 1:
            weights = weights * shares[0] * shares[1]
            return (
                self._columns,
                weights,
                linear_scores(whole, weights[None], np.zeros(1), self._pool),
            )
        units, columns = np.divmod(places, self._problem.shape[1])
        lengths = np.diff(whole.indptr)[columns] if sparse.issparse(whole) else len(weights)
        require_memory(64 * np.sum(lengths + 0 * units), "The L1 penalty", "Lower C.")
        spread = _spread_sparse if sparse.issparse(whole) else _spread_dense
        both, scaled = spread(whole[columns], units, shares)
        couplings = -linear_scores(scaled, weights * shares, np.zeros(n_units), self._pool)
        couplings[np.arange(len(units)), units] -= couplings.sum(axis=1)
        return as_rows(both), np.append(weights * shares, -weights), couplings


def _spread_sparse(columns: Any, units: Array, shares: Array) -> tuple[Any, Any]:
    """Put each of the `columns` in its unit's block, and times that unit's `shares` in a last one.

    Return also that last block alone.
    """
    cells = np.repeat(units * shares.shape[1], np.diff(columns.indptr)) + columns.indices
    by_class = sparse.csr_array((columns.data, cells, columns.indptr), (len(units), shares.size))
    columns.data = columns.data * shares.take(cells)
    return sparse.hstack([by_class, columns], "csr"), columns


def _spread_dense(columns: Array, units: Array, shares: Array) -> tuple[Any, Any]:
    """Do the same, with a last block that stays dense."""
    scaled, (n_units, n_rows) = columns * shares[units], shares.shape
    firsts = n_rows * np.column_stack([units, np.full(len(units), n_units)])
    cells, starts = firsts[..., None] + np.arange(n_rows), 2 * n_rows * np.arange(len(units) + 1)
    parts = np.hstack([columns, scaled]).ravel(), cells.ravel(), starts
    both = sparse.csr_array(parts, (len(units), shares.size + n_rows))
    both.eliminate_zeros()
    return both, scaled
