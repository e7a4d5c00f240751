"""The base of every classifier."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from . import labels, multilabel
from .state import on_snapshot, snapshot_of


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
        if self._predicts_text():
            classes = self.classes_
            with snapshot_of(self, classes_=np.arange(len(classes))) as numbered:
                is_right = labels.match_codes(y, classes, numbered.predict(X), self.n_jobs)
            return labels.accuracy(is_right, sample_weight)
        predictions = self.predict(X)
        if predictions.ndim == 1:
            return labels.accuracy(labels.match_labels(y, predictions), sample_weight)
        tags = multilabel.check_tags(y, len(predictions))[0] if multilabel.has_tags(y) else y
        if np.shape(tags) != predictions.shape:
            raise ValueError(f"y must have {predictions.shape[1]} columns, as it had in training.")
        return labels.accuracy((tags == predictions).all(axis=1), sample_weight)

    def _predicts_text(self) -> bool:
        """Tell whether `predict` only picks from text classes. A user's own may do otherwise."""
        classes = vars(self).get("classes_")
        is_text = isinstance(classes, np.ndarray) and classes.dtype.kind in labels.TEXT_KINDS
        return is_text and self.predict.__module__.startswith("fastclf.")
