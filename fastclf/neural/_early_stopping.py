"""Early stopping: judging each epoch on rows that don't train, and keeping the best weights.

The score decides, and the loss where the score can't tell two epochs apart. Accuracy can't at all
where a class is rare, or where a row needs all of its tags right.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from .._base import constraints
from .._core.jit import Array
from ._kernels.losses import SOFTMAX, SQUARED, Targets
from ._outputs import OutputLayer
from ._scoring import SCORING, positive_class, scorer_for
from ._weights import Weights

_RARE = 0.1  # of the commonest class's rows

CONSTRAINTS = {
    "early_stopping": constraints.BOOLEAN,
    "validation_fraction": constraints.BELOW_ONE,
    "scoring": SCORING | constraints.NONE,
}


class ValidationSet(NamedTuple):
    """Rows that don't train. All arrays are by row, or for sequences by label."""

    outputs: Callable[[Weights], Array]  # the last layer's scores
    expected: Array  # class codes, or indicators
    targets: Targets  # whose weights have the classes' factors in them
    sample_weights: Array  # which don't


def require_consistent(estimator: Any, X_val: Any, y_val: Any, *others: Any) -> None:
    """Refuse validation data that is incomplete, or that would be ignored."""
    if all(own is None for own in (X_val, y_val, *others)):
        return
    if X_val is None or y_val is None:
        raise ValueError("Validation data needs both X_val and y_val.")
    if not estimator.early_stopping or estimator.solver == "lbfgs":
        raise ValueError("X_val is for early_stopping=True, under solver='adam' or 'sgd'.")


def mean_loss(outputs: Array, targets: Targets) -> float:
    """Return the loss of training, without its penalty."""
    scores, is_set = outputs.astype(np.float64), targets.indicators
    if len(targets.codes):
        is_set = targets.codes[:, None] == np.arange(scores.shape[1])
    if targets.loss == SOFTMAX:
        losses = np.where(is_set, -log_softmax(scores, axis=1), 0)
    elif targets.loss == SQUARED:
        losses = (expit(scores) - is_set) ** 2 / 2
    else:
        losses = np.logaddexp(0, np.where(is_set, -scores, scores))
    if len(targets.tag_weights):
        losses *= np.where(is_set, *targets.tag_weights.T[::-1])
    return float(np.average(losses.sum(axis=1), weights=targets.weights))


class EarlyStopping:
    """Follows the epochs. `codes` and `sample_weights` are those of the labels `y`."""

    best_weights: Weights

    def __init__(
        self,
        data: ValidationSet,
        layer: OutputLayer,
        scoring: Any,
        codes: Array,
        sample_weights: Array,
    ) -> None:
        self._data, self._layer, self._scoring = data, layer, scoring
        positive = positive_class(layer.classes, codes, sample_weights)
        self._scorer = None if scoring is None else scorer_for(scoring, layer, positive)
        class_sums = np.bincount(codes, sample_weights)
        is_uneven = class_sums[class_sums > 0].min() < _RARE * class_sums.max()
        self._goes_by_loss = scoring is None and (layer.seen is None or is_uneven)
        self.scores: list[float] = []
        self.losses: list[float] = []
        self.best_score, self._best_loss, self._lowest_loss = -math.inf, math.inf, math.inf

    def begin_with(self, weights: Weights) -> None:
        """Let the weights of an earlier fit compete with the epochs."""
        self.has_improved(weights, 0)
        self.scores, self.losses = [], []

    def has_improved(self, weights: Weights, tol: float) -> bool:
        """Take in an epoch's weights, and tell whether they gain `tol` on the earlier ones."""
        outputs = self._data.outputs(weights)
        score, loss = self._score(outputs), mean_loss(outputs, self._data.targets)
        self.scores.append(score)
        self.losses.append(loss)
        has_improved, is_best = loss < self._lowest_loss - tol, loss < self._best_loss
        if not self._goes_by_loss:
            is_level = score >= self.best_score - self._standard_error()
            has_improved = score > self.best_score + tol or (is_level and has_improved)
            is_best = (score, -loss) > (self.best_score, -self._best_loss)
        if is_best:
            self.best_weights, self.best_score, self._best_loss = weights, score, loss
        self._lowest_loss = min(self._lowest_loss, loss)
        return has_improved

    def _score(self, outputs: Array) -> float:
        _, expected, targets, sample_weights = self._data
        if self._scorer is None:
            is_right = (self._layer.codes(outputs) == expected).reshape(len(expected), -1)
            return float(np.average(is_right.all(axis=1), weights=targets.weights))
        if math.isnan(score := self._scorer(outputs, expected, sample_weights)):
            raise ValueError(
                f"scoring={self._scoring!r} is NaN on the validation rows. If they lack a class, "
                "raise validation_fraction, or pass X_val and y_val."
            )
        return score

    def _standard_error(self) -> float:
        """Return that of the best accuracy. Of another score it is unknown."""
        if self._scorer or not 0 < self.best_score < 1:
            return 0.0
        return math.sqrt(self.best_score * (1 - self.best_score) / len(self._data.expected))


def record(estimator: Any, stopping: EarlyStopping | None) -> None:
    """Extend the estimator's validation curves, or without early stopping drop them."""
    if stopping is None:
        estimator.validation_scores_ = estimator.validation_losses_ = None
        estimator.best_validation_score_ = None
        return
    estimator.validation_scores_ = [*(estimator.validation_scores_ or []), *stopping.scores]
    estimator.validation_losses_ = [*(estimator.validation_losses_ or []), *stopping.losses]
    estimator.best_validation_score_ = stopping.best_score
