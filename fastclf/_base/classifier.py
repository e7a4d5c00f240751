"""The base of every classifier."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from . import label_checks, labels
from .state import on_snapshot


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier whose `score` takes every kind of label that its `fit` takes."""

    @on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their true labels. A row of several labels counts only if all are right.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None weighs all alike.

        Returns
        -------
        float
            The weighted share of the rows that are predicted right.
        """
        predictions = self.predict(X)
        if predictions.ndim == 1:
            return labels.accuracy(y, predictions, sample_weight, self.n_jobs)
        label_checks.refuse_masked(y, "y")
        weights = labels.check_weights(sample_weight, len(predictions))
        return float(accuracy_score(y, predictions, sample_weight=weights))
