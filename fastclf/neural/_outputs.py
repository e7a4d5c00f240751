"""From labels to an output layer's targets, and from its scores to probabilities."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from .._base import multilabel
from .._base.scores import argmax_scores, class_probabilities, class_scores
from .._core.jit import Array
from ._kernels.losses import Targets

NO_CODES, NO_INDICATORS = np.empty(0, np.intp), np.empty((0, 0), bool)


class EncodedLabels(NamedTuple):
    """Each row's class in `codes`, or its many labels in `indicators`, where its code is 0."""

    classes: Array
    codes: Array  # (rows,)
    indicators: Array | None = None  # (rows, labels) of booleans

    @property
    def expected(self) -> Array:
        """Whichever of those two says what a row should be predicted as."""
        return self.codes if self.indicators is None else self.indicators

    def take(self, rows: Array) -> "EncodedLabels":
        indicators = None if self.indicators is None else self.indicators[rows]
        return EncodedLabels(self.classes, self.codes[rows], indicators)

    def targets(self, loss: int, weights: Array, n_outputs: int) -> Targets:
        """Return the targets of an output layer. A lone unit stands for the second class."""
        if self.indicators is not None:
            return Targets(loss, weights, NO_CODES, self.indicators)
        if n_outputs == 1:
            return Targets(loss, weights, NO_CODES, self.codes[:, None] == 1)
        return Targets(loss, weights, self.codes, NO_INDICATORS)


def encode_multilabel(y: Any, n_rows: int) -> EncodedLabels | None:
    """Read `y` as a matrix of 0 and 1 with a column for each label, if it has several columns."""
    if not multilabel.has_tags(y):
        return None
    indicators = multilabel.check_tags(y, n_rows)[0]
    return EncodedLabels(np.arange(indicators.shape[1]), np.zeros(n_rows, np.intp), indicators)


def tag_weights(class_weight: Any, y: Any, indicators: Array, weights: Array) -> Array:
    """Return `Targets.tag_weights`. A dict's keys are y's column names, or their numbers."""
    if class_weight is None:
        return np.empty((0, 2))
    names = list(getattr(y, "columns", numbers := range(indicators.shape[1])))
    if isinstance(class_weight, Mapping):
        keys = names if class_weight.keys() <= {*names} else numbers
        if unknown := [key for key in class_weight if key not in keys]:
            raise ValueError(f"The keys {unknown} of class_weight are no columns of y.")
        class_weight = [{1: class_weight.get(key, 1)} for key in keys]
    return multilabel.tag_weights(class_weight, [np.arange(2)] * len(names), indicators, weights)


class RowCounts(NamedTuple):
    """The rows of nonzero weight that a model has met: their classes, number and summed weight."""

    seen: Array  # (classes,) of booleans
    n_rows: int = 0
    weight_sum: float = 0.0

    def after(self, codes: Array, weights: Array) -> "RowCounts":
        """Count some more rows."""
        seen = self.seen | (np.bincount(codes, weights, len(self.seen)) > 0)
        n_rows = self.n_rows + int(np.count_nonzero(weights))
        return RowCounts(seen, n_rows, self.weight_sum + weights.sum())

    def after_shard(self, start: "RowCounts", end: "RowCounts") -> "RowCounts":
        """Count the rows that another copy of the model met, between `start` and `end`."""
        return RowCounts(
            self.seen | end.seen,
            self.n_rows + (end.n_rows - start.n_rows),
            self.weight_sum + (end.weight_sum - start.weight_sum),
        )

    @property
    def mean_weight(self) -> float:
        """The unit in which rows are weighted, so that weights matter in a batch of one row too."""
        return float(self.weight_sum / self.n_rows) if self.n_rows else 1.0


class OutputLayer(ClassifierMixin, BaseEstimator):
    """A classifier whose `X` is a network's output scores (rows, units), so scorers take it too.

    It never predicts a class that wasn't `seen`. For tags that is None.
    """

    def __init__(
        self, classes: Array, seen: Array | None, is_logistic: bool, n_jobs: int | None
    ) -> None:
        self.classes, self.seen, self.is_logistic, self.n_jobs = classes, seen, is_logistic, n_jobs

    @property
    def classes_(self) -> Any:
        return [np.arange(2)] * len(self.classes) if self.seen is None else self.classes

    def codes(self, X: Array) -> Array:
        """Predict in the form of `EncodedLabels.expected`."""
        if self.seen is None:
            return X > 0
        return argmax_scores(class_scores(X, self.seen), self.n_jobs)

    def labels(self, codes: Array) -> Array:
        """Turn that form into the user's."""
        return codes.astype(int) if self.seen is None else self.classes.take(codes)

    def predict(self, X: Array) -> Array:
        return self.labels(self.codes(X))

    def predict_proba(self, X: Array) -> Array:
        """A tag's probability is above a half just where its score is above 0."""
        if self.seen is None:
            shares = expit(X.astype(np.float64))
            return np.where(X > 0, np.maximum(shares, np.nextafter(0.5, 1)), shares)
        scores = class_scores(X, self.seen)
        return class_probabilities(scores, self.n_jobs, self.seen, one_vs_rest=self.is_logistic)
