"""Directions under the L2 penalty or none: Newton's, from a Hessian that serves for several steps.

The steps since then correct it, as in L-BFGS. So a step costs one pass, and the Hessian may be a
rough one. It is summed anew, from more rows and in more detail, as the steps come to cost as much.
"""

import math

import numpy as np

from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._limited_memory import LimitedMemory, count_pairs
from . import costs, hessians
from .damping import Damping
from .data_term import BlockLoss, DataTerm
from .descent import STEPS_BY_ITERATION
from .problem import Point, Problem, inner_product

_FAST = 0.05  # the share of Newton's decrement that is left after a good step
_GROWTH = 1.3  # of each sample of a Hessian's terms
_MEMORY_BYTES = 2**27
_FREE_PASSES = 8  # that a Hessian may cost from the start
_UNPENALISED_STEPS = 300
_DIAGONAL_LIFE = 10
_KEPT_GROWTH = 0.7  # as a power, from one penalty to the next


class QuasiNewton:
    """The `Directions` of one problem. Its Hessian lasts from one penalty to the next."""

    def __init__(self, pool: ThreadPool, problem: Problem, data: DataTerm) -> None:
        self._pool, self._problem, self._data = pool, problem, data
        size = math.prod(problem.shape)
        self._memory = LimitedMemory(pool, size, count_pairs(8 * size, _MEMORY_BYTES))
        self.matrices: Array | None = None  # or None while a diagonal serves
        shares = problem.class_weights / problem.class_weights.sum()
        self._totals = (problem.class_weights * (1 - shares))[-problem.shape[0] :]
        self._growth, self._n_steps, self._age, self._life = 1.0, 0, 0, 0.0
        self.begin(0.0)

    def begin(self, l2: float, damping: float = 1.0) -> None:
        """Start to solve for this penalty, with that share of the usual damping."""
        self._l2, self._decrement, self.n_iter, self._n_uncounted = l2, math.inf, 0, math.inf
        self._damping, self._growth = Damping(damping), self._growth**_KEPT_GROWTH
        self._inverse: hessians.Inverse | None = None
        self._memory.forget()

    def adopt(self, other: "QuasiNewton", coefs: Array) -> None:
        """Go on from the Hessian of a sample of the rows, at those coefficients."""
        other._growth = math.inf
        other._measure(coefs)
        self.matrices, self._totals, self._life = other.matrices, other._totals, 3

    def next(self, at: Point) -> tuple[Array, float]:
        if self._age >= self._life:
            self._measure(at.coefs)
        if self._inverse is None:
            self._inverse = self._invert(at.gradient)
        if self._n_uncounted >= STEPS_BY_ITERATION:
            self.n_iter, self._n_uncounted = self.n_iter + 1, 0
        direction = self._memory.solve(-at.gradient, self._inverse)
        last, self._decrement = self._decrement, -inner_product(at.gradient, direction)
        self._age += not self._decrement < _FAST * last
        self._n_steps, self._n_uncounted = self._n_steps + 1, self._n_uncounted + 1
        return direction, 0.0

    def stepped(self, start: Point, end: Point, is_whole: bool) -> None:
        self._damping.stepped(is_whole)
        self._memory.remember(end.coefs - start.coefs, end.gradient - start.gradient)

    def restart(self) -> None:
        self._memory.forget()
        self._growth, self._life = 10 * self._growth, 0

    def _measure(self, coefs: Array) -> None:
        """Sum the best Hessian that the steps so far have paid for."""
        # Without a penalty, only the whole Hessian tells how far the minimum is.
        problem, credit = self._problem, self._n_steps + (0 if self._l2 else _UNPENALISED_STEPS)
        estimate, allowed = costs.estimate(problem, True, self._growth), _FREE_PASSES + 3 * credit
        if problem.shape[0] > 1 and estimate.passes > _FREE_PASSES + credit / 3:
            estimate = costs.estimate(problem, False, self._growth)
        self._inverse, self._age, self._n_uncounted = None, 0, math.inf
        if estimate.passes > allowed and (self.matrices is None or estimate.passes == math.inf):
            if self._n_steps:
                self._totals = self._data.sum(BlockLoss.curvature_totals, coefs)
            self.matrices, self._life = None, min(4 + self._n_steps, _DIAGONAL_LIFE)
            return
        self.matrices = None  # before the next ones are allocated
        self.matrices = hessians.sum_hessian(problem, self._data, estimate, coefs, self._l2)
        self._life = np.clip(self._n_steps, estimate.passes / 3, 1.5 * estimate.passes)
        self._growth *= _GROWTH
        if estimate.is_whole:
            self._memory.forget()

    def _invert(self, gradient: Array) -> hessians.Inverse:
        if self.matrices is None:
            return hessians.invert_diagonal(self._problem, self._totals, self._l2)
        ridge = self._problem.factors(self._l2) + self._damping.by_spread(
            gradient, self._problem.mean_squares
        )
        return hessians.invert(self._pool, self._problem, self.matrices, ridge)
