"""What the least-squares classifiers share: predictions, class weights and linear scores."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..._base.classifier import Classifier
from ..._base.inputs import check_table
from ..._base.queries import in_blocks
from ..._base.scores import argmax_scores, linear_scores
from ..._base.sharing import Known
from ..._base.source import RowSource
from ..._base.state import require_fitted
from ..._base.weights import class_weights
from ..._core.jit import Array
from .systems import count_units

Source = TypeVar("Source", bound=RowSource)


class LeastSquaresClassifier(Classifier):
    """The base class."""

    class_weight: Any
    n_jobs: int | None
    classes_: Array
    coef_: Array
    intercept_: Array
    decision_function: Callable[[Any], Array]
    _seen: Array  # for each class, whether it has had a row of any weight

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "coef_" and "_seen" in vars(self):  # a user's weights speak for every class
            self._seen = np.ones_like(self._seen)
        super().__setattr__(name, value)

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the class with the largest score, for each row.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The rows to classify, as `decision_function` takes them.

        Returns
        -------
        ndarray of shape (n_samples,)
            A label from `classes_` for each row.
        """
        predictions = argmax_scores(self.decision_function(X), self.n_jobs)
        return np.take(self.classes_, predictions)

    def _linear_scores(self, X: Any) -> Array:
        """Score by `coef_` and `intercept_`, which a user may have assigned in any container."""
        if isinstance(X, Known):
            return X.value
        require_fitted(self, "coef_")
        require_fitted(self, "intercept_")
        X = check_table(self, X, reset=False, finite=False)
        coef = self.coef_ if sparse.issparse(self.coef_) else np.atleast_2d(self.coef_)
        intercept, n_classes = np.ravel(self.intercept_), len(self.classes_)
        if len(intercept) != (n_units := count_units(n_classes)):
            raise ValueError(
                f"intercept_ has the shape {intercept.shape}, but classes_ calls for {(n_units,)}."
            )
        return linear_scores(X, coef, intercept, self.n_jobs)

    def _apply_class_weights(self, source: Source) -> Source:
        """Return `source` under `class_weight`."""
        codes = np.arange(source.n_classes)
        return source.reweighted(
            class_weights(self.class_weight, self.classes_, codes, source.weight_sums)
        )
