"""Classifiers that model each class, and predict by Bayes' rule: shared methods and priors."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .._core.jit import Array
from . import labels
from .blocks import open_source
from .classifier import Classifier
from .constraints import Constraint
from .inputs import check_table, counting_rows_from
from .queries import in_blocks
from .scores import argmax_scores, class_probabilities, linear_scores
from .slicing import slices
from .source import LocalSource, RowSource
from .state import fitting, require_fitted
from .table import Table
from .weights import require_some_weight

# `predict` keeps a block's scores in the cache, if its rows still pay for preparing the model.
_MOST_SCORES, _LEAST_ROWS = 2**20, 2**11
VECTOR = Constraint(
    lambda value: not isinstance(value, str) and np.ndim(value) == 1, "a list of numbers"
)


class Generative(Classifier):
    """The base class. A subclass fits a batch in `_learn`, and scores rows in `_log_scores`."""

    classes_: Array
    n_jobs: int | None
    _least_classes = 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to these rows, forgetting any earlier ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A row's weight counts as that many copies of it. None means 1 for all.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._learn(self._begin(X, y, sample_weight), is_first=True)
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows, to get the model of `fit` on all rows so far, or for bins nearly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The batch's rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            Every label that any batch will have. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            A row's weight counts as that many copies of it. None means 1 for all.

        Returns
        -------
        self
            The fitted classifier.
        """
        is_first = not hasattr(self, "classes_")
        source = self._open(X, reset=is_first)
        self.classes_, codes = labels.encode_batch(self, y, source.shape[0], classes)
        self._learn(source.labelled(codes, len(self.classes_), sample_weight), is_first=is_first)
        return self

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        require_fitted(self)
        X, classes = self._checked(X, reset=False), np.asarray(self.classes_)
        n_rows = max(_MOST_SCORES // len(classes), _LEAST_ROWS)
        if not isinstance(X, np.ndarray | Table) or len(X) <= n_rows:
            return classes.take(self._predictions(X))
        codes = np.empty(len(X), np.intp)
        for span in slices(len(X), most=n_rows):
            with counting_rows_from(span.start):
                codes[span] = self._predictions(X[span])
        return classes.take(codes)

    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each class's posterior probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return class_probabilities(self._scores(X), self.n_jobs)

    @in_blocks
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, which stays exact where that underflows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        scores = self._scores(X)
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def _scores(self, X: Any) -> Array:
        """Check the user's `X`, and return its `_log_scores`."""
        require_fitted(self)
        return self._log_scores(self._checked(X, reset=False))

    def _predictions(self, X: Any) -> Array:
        """Return the class codes of checked rows."""
        return argmax_scores(self._log_scores(X), self.n_jobs)

    def _decisions(self, X: Any) -> Array:
        """Shape the scores as `decision_function` does: for two classes, their difference."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """Check rows to predict. The subclass's own passes notice NaN."""
        return check_table(self, X, reset=reset, finite=False)

    def _open(self, X: Any, *, reset: bool) -> LocalSource:
        """Check rows to train on, likewise."""
        return open_source(self, X, reset=reset, finite=False)

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> LocalSource:
        """Check all that `fit` is given. Record the columns and `classes_`."""
        source = self._open(X, reset=True)
        self.classes_, codes = labels.encode_labels(
            y, source.shape[0], self._least_classes, self.n_jobs
        )
        source = source.labelled(codes, len(self.classes_), sample_weight)
        require_some_weight(source.weights)
        self._require_enough_rows(len(codes))
        return source

    def _require_enough_rows(self, n_rows: int) -> None:
        """Refuse too few rows for `fit`, in a subclass that needs more than one a class."""

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        """Add the rows to the statistics, or begin with them, and set the fitted attributes."""
        raise NotImplementedError

    def _log_scores(self, X: Any) -> Array:
        """Return the log-probabilities (rows, classes), up to a constant in each row."""
        raise NotImplementedError


def linear_log_scores(X: Any, coef: Array, offsets: Any, n_jobs: int | None) -> Array:
    """Return `linear_scores`, whose `offsets` may be infinite for a class without weight."""
    offsets = np.full(len(coef), offsets, float)
    if np.isfinite(offsets).all():
        return linear_scores(X, coef, offsets, n_jobs)
    return linear_scores(X, coef, np.zeros(len(coef)), n_jobs) + offsets


def priors_of(given: Any, counts: Array, *, must_sum_to_one: bool = False) -> Array:
    """Return the `given` priors, checked, or else the classes' shares of the `counts`."""
    if given is None:
        return counts / counts.sum() if counts.any() else np.full(len(counts), 1 / len(counts))
    priors = np.array(given, np.float64)
    if priors.shape != counts.shape:
        raise ValueError(f"Number of priors must match number of classes: {len(counts)}.")
    if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
        raise ValueError(f"Priors must be non-negative, finite, and not all zero: {given}.")
    if not np.isclose(priors.sum(), 1):
        if must_sum_to_one:
            raise ValueError(f"The sum of the priors should be 1. It is {priors.sum():g}.")
        warnings.warn("The priors do not sum to 1. Renormalizing them.", stacklevel=5)
    return priors / priors.sum()


def has_model(counts: Any, means: Any) -> Array:
    """Return which classes have had weight, or else have `means` that were set by hand."""
    if counts is None or len(counts) != len(means) or np.all(counts):
        return np.ones(len(means), bool)
    return (np.asarray(counts) > 0) | np.any(means, axis=1)


def log_priors(priors: Array, counts: Array) -> Array:
    """Return the priors' logarithms: -inf for a class without weight, unless no other is left."""
    possible = priors * (counts > 0)
    with np.errstate(divide="ignore"):
        return np.log(possible if possible.any() else priors)
