"""What a fitted linear classifier does, however it was trained."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._base import label_checks, labels
from .._base.classifier import Classifier
from .._base.inputs import FLOATS, as_dense, canonical, check_table
from .._base.queries import in_blocks
from .._base.scores import argmax_scores, class_scores, linear_scores
from .._base.sparse_interface import in_sparse_interface
from .._base.state import require_fitted, require_shapes
from .._core.jit import Array
from ._predictions import predict_codes, suits_kernel


class Hyperplanes(Classifier):
    """Scores and predicts by one hyperplane for each unit: `coef_` and `intercept_`.

    Users may assign those, and `classes_`, to a fitted model or to a new one.
    """

    classes_: Array
    coef_: Any
    intercept_: Array
    n_jobs: int | None
    # For each class, whether it has had a row of any weight. None while the weights are a user's.
    _seen: Any
    _takes_tables = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("coef_", "intercept_"):
            value = _as_weights(value, n_axes=2 if name == "coef_" else 1)
            self.__dict__.setdefault("intercept_", np.zeros(1))
            self._seen = None
        elif name == "classes_" and not isinstance(value, np.ndarray):
            value = label_checks.check_labels(value, len(value))
        super().__setattr__(name, value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return each row's score for each class.

        A class that has had no row of any weight scores below all the others.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            The scores. For two classes, a positive one means `classes_[1]`.
        """
        X, intercept, seen = self._check_queries(X)
        return class_scores(linear_scores(X, self.coef_, intercept, self.n_jobs), seen)

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the class with the largest score, for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        (X, intercept, seen), coef = self._check_queries(X), self.coef_
        if suits_kernel(X, coef) and np.count_nonzero(seen) == len(seen):
            return self.classes_.take(predict_codes(X, coef, intercept, self.n_jobs))
        scores = class_scores(linear_scores(X, coef, intercept, self.n_jobs), seen)
        return self.classes_.take(argmax_scores(scores, self.n_jobs))

    def sparsify(self) -> Self:
        """Hold `coef_` in CSR form, which is smaller after a strong L1 penalty.

        Its class follows scikit-learn's `sparse_interface` setting.

        Returns
        -------
        self
            The model, which predicts as before.
        """
        require_fitted(self)
        self.__dict__.update(coef_=in_sparse_interface(sparse.csr_array(self.coef_)))
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again.

        Returns
        -------
        self
            The model, which predicts as before.
        """
        require_fitted(self)
        self.__dict__.update(coef_=as_dense(self.coef_))
        return self

    def _check_queries(self, X: Any) -> tuple[Any, Array, Array]:
        """Return `X` checked but for NaN, each unit's intercept, and which classes were seen."""
        require_fitted(self)
        require_fitted(self, "coef_")
        X = check_table(self, X, reset=False, finite=False)
        if self._seen is None:
            return X, self._check_given(X.shape[1]), np.ones(len(self.classes_), bool)
        return X, self.intercept_, self._seen

    def _keep_weights(self, coef: Array, intercept: Array) -> None:
        """Set the weights that training found, as opposed to a user's."""
        self.__dict__.update(coef_=coef, intercept_=intercept)

    def _check_given(self, n_columns: int) -> Array:
        """Check weights that a user assigned. Return an intercept for each unit."""
        n_units = len(self.classes_) if len(self.classes_) > 2 else 1
        require_shapes(self, coef_=(n_units, n_columns))
        if self.intercept_.shape != (1,):
            require_shapes(self, intercept_=(n_units,))
        values = self.coef_.data if sparse.issparse(self.coef_) else self.coef_
        if not (np.isfinite(values).all() and np.isfinite(self.intercept_).all()):
            raise ValueError("The coef_ or intercept_ that was assigned contains NaN or infinity.")
        return np.resize(self.intercept_, n_units)

    def _adopt_given(self, classes: Any) -> bool:
        """Make assigned weights the start of training, and return whether there were any.

        They are those of `classes_`, or without that of these `classes`.
        """
        if getattr(self, "_seen", ()) is not None or "coef_" not in vars(self):
            return False
        if not hasattr(self, "classes_"):
            self.classes_ = labels.stream_classes(self, classes)
        parts = as_dense(self.coef_), self._check_given(self.n_features_in_)
        self.classes_, order = labels.given_classes(self.classes_, len(parts[1]))
        self._keep_weights(*(labels.in_class_order(part, order) for part in parts))
        self._seen = np.ones(len(order), bool)
        return True


def _as_weights(values: Any, n_axes: int) -> Any:
    """Return floats, in an array of at least `n_axes` or in CSR form."""
    if sparse.issparse(values):
        matrix = canonical(sparse.csr_array(values))
        return in_sparse_interface(matrix if matrix.dtype in FLOATS else matrix.astype(float))
    array = np.asarray(values)
    array = array if array.dtype in FLOATS else array.astype(float)
    return array if array.ndim >= n_axes else array.reshape((1,) * (n_axes - 1) + (-1,))
