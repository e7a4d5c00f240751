"""Logistic regression's path along C, on one `Solver`, which keeps its sums and its Hessian."""

from typing import Any

from ..._base.sharing import Fold
from .._path import Budget


class LogisticPath:
    """The `Path` of a `LogisticRegression`."""

    def __init__(self, first: Any, fold: Fold) -> None:
        self._source = first._weighted(first._open(fold.X, fold.y, fold.sample_weight))
        self._opened, self._solver = vars(first), first._solver(self._source)

    def fit(self, model: Any, budget: Budget) -> bool:
        model.__dict__ = self._opened | vars(model)
        fit = model._minimise(self._source, self._solver, *model._cost_and_ratio())
        budget.spend(fit.n_iter, has_converged=not fit.is_short_of(model.tol))
        if budget.allows:
            model._warn_of([fit], 1)
        return budget.allows
