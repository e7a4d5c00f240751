"""The rows of a search as the columns of one Gram matrix, and each fold's place among them."""

import copy
from typing import Any, NamedTuple

import numpy as np

from ..._base.sharing import Split
from ..._base.weights import class_weights
from ..._core.jit import Array
from .._gram._kernels.blocks import KernelParams
from .dual_coef import PairSolutions
from .training import MatrixPlan, RowCosts, training_matrix


class TableFold(NamedTuple):
    """One split. Its training rows are numbered from zero, as a separate fit numbers them."""

    number: int
    train: Array  # the column of each
    test: Array
    weights: Array  # for each training row, without its class's

    def spread(self, values: Array, n_columns: int) -> Array:
        """Put the training rows' values in their columns, among zeros."""
        spread = np.zeros(n_columns, values.dtype)
        spread[self.train] = values
        return spread


class FoldTable:
    """The rows that train in any fold, class by class from `starts`, and then all others.

    `model` has begun a fit to `X`, and has its classes. A fold that lacks one is left out.
    """

    def __init__(
        self, model: Any, X: Any, codes: Array, weights: Array, splits: list[Split]
    ) -> None:
        self.model, n_classes = model, len(model.classes_)
        groups, tested_in = np.full(len(codes), n_classes), np.zeros(len(codes), int)
        for number, (train, test) in enumerate(splits):
            groups[train], tested_in[test] = codes[train], number
        groups[weights == 0] = n_classes
        order = np.lexsort((tested_in, groups))  # so that a fold's test rows lie together
        self.X, self.codes, columns = X[order], codes[order], np.argsort(order)
        self.starts = groups[order].searchsorted(np.arange(n_classes + 1))
        self.n_columns, self.n_training = len(order), int(self.starts[-1])
        folds = (
            TableFold(number, columns[train], columns[test], weights[train])
            for number, (train, test) in enumerate(splits)
        )
        self.folds = [fold for fold in folds if self._has_all_classes(fold)]
        is_training = (np.arange(self.n_columns) < self.n_training).astype(float)
        self.matrix = training_matrix(model, self.X, is_training, is_training, None)

    def begin(self, candidate: Any, fold: TableFold) -> tuple[Any, RowCosts]:
        """Return a copy of the candidate that has begun its fit to `fold`, and its rows' costs."""
        model = copy.copy(candidate)
        model.__dict__ = vars(self.model) | vars(candidate)
        model.random_state = copy.deepcopy(candidate.random_state)  # as each clone has its own
        model.shape_fit_ = len(fold.train), self.X.shape[1]
        return model, model._row_costs(self.codes[fold.train], fold.weights)

    def kernel_of(self, candidate: Any, fold: TableFold) -> KernelParams:
        """Return the candidate's kernel, whose gamma may follow from the fold's training rows."""
        if not isinstance(candidate.gamma, str):
            return self.matrix.exact.params._replace(gamma=float(candidate.gamma))
        model, data = self.begin(candidate, fold)
        weights, costs = (fold.spread(own, self.n_columns) for own in (fold.weights, data.costs))
        return training_matrix(model, self.X, weights, costs, None).exact.params

    def finish(
        self,
        model: Any,
        fold: TableFold,
        data: RowCosts,
        params: KernelParams,
        solutions: PairSolutions,
    ) -> None:
        """Give a model that has begun all its fitted attributes."""
        exact, float32, layout, _ = self.matrix
        assert layout is not None
        plan = MatrixPlan(params, layout, exact.allows_float32, float32 is not None)
        matrix = plan.matrix(exact.points, 0)
        model._keep(lambda rows: self.X[fold.train[rows]], data, matrix, solutions)
        model._check_convergence(solutions.pairs)

    def _has_all_classes(self, fold: TableFold) -> bool:
        classes, codes = self.model.classes_, self.codes[fold.train]
        factors = class_weights(self.model.class_weight, classes, codes, fold.weights)
        return bool((factors * np.bincount(codes, fold.weights, len(classes))).all())
