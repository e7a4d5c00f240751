"""LinearSVC's path along C. Newton's method goes on from the weights, and the dual from α."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._base.mapped import is_mapped
from .._base.sharing import Fold
from .._core.jit import Array
from ._dual import alphas_shape
from ._origin import Attempt
from ._path import Budget, extrapolate
from ._problem import Problem
from ._solvers import SolverOptions, suits_newton
from ._stopping import warn_if_not_converged

_COLD_FACTOR = 2  # on the path's passes, since extrapolation spares the dual its slowest ones
_HELD_ALPHAS = 7  # two arrays for each choice of origin, and three while the next is found


class _Solved(NamedTuple):
    C: float
    coefs: Array
    alphas: Array | None


class SVCPath:
    """The `Path` of the squared hinge. Each cost chooses its origin as a separate fit does."""

    def __init__(self, first: Any, fold: Fold) -> None:
        self._source = first._open(fold.X, fold.y, fold.sample_weight)
        self._opened, self._was_mapped = vars(first), is_mapped(fold.X)
        self._spare_bytes = fold.spare_bytes
        # The last two solutions, by whether their problem had another origin than LIBLINEAR's.
        self._solved: dict[bool, list[_Solved]] = {False: [], True: []}

    def fit(self, model: Any, budget: Budget) -> bool:
        model.__dict__ = self._opened | vars(model)
        solve = functools.partial(self._solve, model, budget)
        solution = model._minimise(model._begin(self._source), solve, self._was_mapped)
        if budget.allows:
            warn_if_not_converged(solution, model.tol, 1)
        return budget.allows

    def _solve(
        self,
        model: Any,
        budget: Budget,
        problem: Problem,
        options: SolverOptions,
        near: Array | None = None,
    ) -> Attempt:
        solve = functools.partial(model._solve, was_mapped=self._was_mapped, near=near)
        if problem.max_iter < model.max_iter:  # a trial of whether a fit from nothing stalls
            return solve(problem, options)
        objective = problem.objective
        solved = self._solved[objective.frees_intercept or bool(objective.centring.centre.any())]
        coefs = solved[-1].coefs if solved else None
        options = options._replace(is_on_path=bool(solved))
        attempt = solve(problem, options, coefs=coefs, alphas=self._first_alphas(problem, solved))
        n_iter = attempt.solution.n_iter.max() * (1 if attempt.alphas is None else _COLD_FACTOR)
        budget.spend(n_iter, has_converged=attempt.has_converged)
        solved[:] = *solved[-1:], _Solved(objective.C, attempt.solution.coefs, attempt.alphas)
        return attempt

    def _first_alphas(self, problem: Problem, solved: list[_Solved]) -> Array | None:
        """Return the α for the dual solver to start from, or None if none are to be kept."""
        shape, C = alphas_shape(problem), problem.objective.C
        is_too_large = 8 * _HELD_ALPHAS * shape[0] * shape[1] > self._spare_bytes
        if is_too_large or suits_newton(problem, is_mapped=self._was_mapped):
            return None
        if not (known := [(own.C, own.alphas) for own in solved if own.alphas is not None]):
            return np.zeros(shape)
        return extrapolate(known, C).clip(0)
