"""What a search's groups of least-squares models have in common. They differ only in the cost."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._base.sharing import Fitted, Fold, Folds, Known, Split
from ..._base.weights import require_some_weight
from ..._core.jit import Array
from .systems import count_units, signs_of

_LEAST_LEFT_OUT = 10  # rows, to repay the residuals of all


class Group:
    """The candidates by their costs, and the rows as the first has checked and weighted them."""

    def __init__(self, candidates: list[Any], rows: Fold | Folds) -> None:
        self.first = clone(candidates[0])
        source = self.first._open(rows.X, rows.y, rows.sample_weight)
        self.source = self.first._apply_class_weights(source)
        require_some_weight(self.source.weight_sums)
        self.n_units = count_units(source.n_classes)
        self._candidates, self._places = candidates, dict[float, list[int]]()
        [self._parameter] = self.first._sharing().parameters
        for place, candidate in enumerate(candidates):
            self._places.setdefault(candidate._linear_problem.C, []).append(place)
        self.costs = sorted(self._places)

    def models_of(
        self, C: float, fitted: Any, source: Any, scores: Array | None = None, split: int = 0
    ) -> Iterator[Fitted]:
        """Yield the candidates of that cost with their fit to `source`, and any test `scores`."""
        for place in self._places[C]:
            model = self._model_at(place)
            model._keep_fit(fitted, source)
            yield Fitted(place, model, None if scores is None else Known(scores.copy()), split)

    def left_out(
        self, splits: list[Split], C: float, residuals: Array, are_exact: Array | bool = True
    ) -> Iterator[Fitted]:
        """Yield the candidates of that cost on splits that each leave one row out.

        The `residuals` (rows, units) are those of the rows that have weight.
        """
        source, rows = self.source, np.flatnonzero(self.source.weights)
        codes, scores = source.codes[rows], np.empty((source.shape[0], self.n_units))
        scores[rows] = signs_of(codes, source.n_classes).T - residuals
        # Without the only row of its class, a model would have other classes.
        is_known = np.zeros(len(scores), bool)
        is_known[rows] = are_exact & (np.bincount(codes)[codes] > 1)
        for place in self._places[C]:
            model = self._model_at(place)
            model._seen = source.weight_sums > 0
            for number, (_, test) in enumerate(splits):
                if is_known[test[0]]:
                    yield Fitted(place, model, Known(scores[test]), number)

    def _model_at(self, place: int) -> Any:
        model = copy.copy(self.first)
        setattr(model, self._parameter, getattr(self._candidates[place], self._parameter))
        return model


def is_leave_one_out(folds: Folds) -> bool:
    """Tell whether only one row's scores are needed of each split, which trains on all the rest."""
    if folds.needs_models or len(folds.splits) < _LEAST_LEFT_OUT:
        return False
    n_others = len(folds.y) - 1
    return all(
        len(test) == 1 and len(train) == n_others and test[0] not in train
        for train, test in folds.splits
    )
