"""An interior-point method for the hinge and for Crammer and Singer's loss, which no units slow.

With a vector v for each class, a row's loss is the largest of its excesses

    e[class] = (class ≠ own) + z·v[class] - z·v[own].

The hinge is the case of two classes, with the first one's vector held at 0. Each excess has a slack
t = bound - e ≥ 0 and a multiplier β ≥ 0, and a row's β sum to its cost. Mehrotra's predictor and
corrector drive all β t to 0. Eliminating the rows leaves one system in v (Ferris and Munson,
"Interior-point methods for massive support vector machines", 2002).
"""

import itertools
from typing import NamedTuple

import numpy as np

from .._base import symmetric
from .._base.inputs import as_matrix, as_rows
from .._base.machine import memory_limit
from .._base.normal import dot, intercepts, transposed_product
from .._base.progress import Advance
from .._base.scores import linear_scores
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._problem import Problem, Solution
from ._stopping import has_converged

_MOST_STEPS = 200
_PATIENCE = 15  # steps without a smaller gap, after which only rounding is left
_TO_BOUNDARY = 0.99
_BYTES_PER_EXCESS = 128


class _Point(NamedTuple):
    """An iterate, or a direction."""

    coefs: Array  # (vectors, columns + 1)
    slacks: Array  # (classes, rows)
    multipliers: Array  # (classes, rows)


def fits_in_memory(problem: Problem) -> bool:
    """Tell whether the method has room for one of the problem's units, or for all joint ones."""
    n_units, size = problem.shape
    n_joint = n_units if problem.objective.loss_name == "crammer_singer" else 1
    excesses = _BYTES_PER_EXCESS * max(n_joint, 2) * problem.source.shape[0]
    return excesses + 24 * (n_joint * size) ** 2 <= memory_limit() / 2


class InteriorPoint:
    """Minimises ½‖v - start‖² plus the losses, for one unit or for the joint problem."""

    def __init__(self, pool: ThreadPool, problem: Problem, start: Array) -> None:
        self._pool, self._problem, self._start = pool, problem, start
        source, objective = problem.local, problem.objective
        self._rows, self._is_joint = np.flatnonzero(source.weights), len(start) > 1
        codes, self._costs = source.codes[self._rows], objective.C * source.weights[self._rows]
        if not self._is_joint:
            codes = codes == objective.labels[0]
            self._costs *= np.where(codes, objective.positive_weights[0], 1)
        self._classes = np.arange(max(len(start), 2))
        self._is_own = self._classes[:, None] == codes
        self._X = (
            as_matrix(source.X) if len(self._rows) == source.shape[0] else source.X[self._rows]
        )
        self._kernel_rows = as_rows(self._X)
        self._scatter = symmetric.OuterProductSum(pool, start.shape[1], np.float64)

    def solve(self, advance: Advance) -> tuple[Solution, Array]:
        """Return the solution with the least gap, and its α as the dual solver holds them."""
        excesses = self._excesses(self._start)
        slacks = excesses.max(axis=0) + 1 - excesses
        point = _Point(self._start, slacks, self._costs / slacks / (1 / slacks).sum(axis=0))
        best, least_gap, best_step = (point, np.inf, np.inf), np.inf, 0
        for step in range(min(self._problem.max_iter, _MOST_STEPS) + 1):
            shift = point.coefs - self._start
            residual = shift - self._sum_rows(self._alphas(point))
            losses = (excesses := self._excesses(point.coefs)).max(axis=0)
            objective = np.square(shift).sum() / 2 + dot(self._costs, losses)
            gap = np.square(residual).sum() / 2 + (point.multipliers * (losses - excesses)).sum()
            advance(0, gap=gap / objective)
            if gap < least_gap:
                best, least_gap, best_step = (point, objective, gap), gap, step
            if has_converged(objective, gap, self._problem.tol) or step > best_step + _PATIENCE:
                break
            if not np.isfinite(gap):
                break
            point = self._next(point, residual)
        point, objective, gap = best
        solution = Solution(point.coefs, *np.array([[objective], [gap], [step]]))
        alphas = np.zeros((self._problem.source.shape[0], len(self._start)))
        alphas[self._rows] = self._alphas(point)[-len(self._start) :].T
        return solution, alphas if self._is_joint else np.abs(alphas.T)

    def _next(self, point: _Point, residual: Array) -> _Point:
        """Take one step of the predictor and the corrector."""
        _, slacks, multipliers = point
        ratios, products = multipliers / slacks, multipliers * slacks
        factor = self._factorise(ratios)
        guess = self._direction(point, ratios, factor, residual, -products)
        ahead = _moved(point, guess, 1.0)
        share = (ahead.slacks * ahead.multipliers).sum() / products.sum()
        # Each row's products aim at its share of the costs, so that a weight acts as repetition.
        target = share**3 * products.sum(axis=1).mean() * self._costs / self._costs.sum()
        changes = target - products - guess.slacks * guess.multipliers
        return _moved(
            point, self._direction(point, ratios, factor, residual, changes), _TO_BOUNDARY
        )

    def _direction(
        self, point: _Point, ratios: Array, factor: Array, residual: Array, changes: Array
    ) -> _Point:
        """Return Newton's direction that ends the `residual`, and adds `changes` to all β t."""
        pushes, totals = changes / point.slacks, ratios.sum(axis=0)
        rhs = -residual - self._sum_rows(pushes - ratios * pushes.sum(axis=0) / totals)
        coefs = symmetric.solve(factor, rhs.ravel()).reshape(rhs.shape)
        scores = self._scores(coefs)
        slacks = (pushes + ratios * scores).sum(axis=0) / totals - scores
        return _Point(coefs, slacks, pushes - ratios * slacks)

    def _factorise(self, ratios: Array) -> Array:
        """Return the factor of the system in v. Its terms by pairs of classes don't cancel."""
        n_classes, (n_vectors, size) = len(self._classes), self._start.shape
        matrix, totals = np.eye(n_vectors * size), ratios.sum(axis=0)
        blocks = matrix.reshape(n_vectors, size, n_vectors, size).swapaxes(1, 2)
        rows, centring = np.arange(len(totals)), self._problem.objective.centring
        for one, other in itertools.combinations(range(-n_classes, 0), 2):
            pair, scales = np.zeros((size, size)), np.sqrt(ratios[one] / totals * ratios[other])
            self._scatter.add(pair, self._kernel_rows, centring, rows, scales)
            blocks[other, other] += symmetric.mirror(self._pool, pair)
            if self._is_joint:
                blocks[one, one] += pair
                blocks[one, other] -= pair
        symmetric.factorise_with_jitter(self._pool, matrix, factor := np.empty_like(matrix))
        return factor

    def _alphas(self, point: _Point) -> Array:
        """Return the factors on the rows that sum to v - start at the optimum, for each class."""
        others = np.where(self._is_own, 0, point.multipliers)
        return self._is_own * others.sum(axis=0) - others

    def _scores(self, coefs: Array) -> Array:
        biases = intercepts(self._problem.objective.centring, coefs)
        scores = np.zeros(self._is_own.shape)
        scores[-len(coefs) :] = linear_scores(self._X, coefs[:, :-1], biases, self._pool).T
        return scores

    def _excesses(self, coefs: Array) -> Array:
        scores = self._scores(coefs)
        return ~self._is_own + (scores - (scores * self._is_own).sum(axis=0))

    def _sum_rows(self, factors: Array) -> Array:
        """Return Σ factor z, for each class that has a vector."""
        of = self._pool, self._kernel_rows, self._problem.objective.centring
        return np.array([transposed_product(*of, own) for own in factors[-len(self._start) :]])


def _moved(point: _Point, direction: _Point, reach: float) -> _Point:
    """Take the full step, or that share of the way to where a slack or a multiplier would be 0."""
    steepest = max(
        (-change / now).max() for now, change in zip(point[1:], direction[1:], strict=True)
    )
    length = reach / max(steepest, reach)
    return _Point(*(now + length * change for now, change in zip(point, direction, strict=True)))
