"""What the feed-forward classifiers share, however they find their weights."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._base import constraints
from .._base.classifier import Classifier
from .._base.inputs import as_dense, as_matrix, check_table
from .._base.memory import require_memory
from .._base.queries import in_blocks, transforms_in_blocks
from .._base.state import on_snapshot, require_fitted
from .._core.jit import Array
from . import _weights
from ._forward import forward
from ._outputs import OutputLayer, RowCounts
from ._weights import Weights

CONSTRAINTS = {
    "hidden_layer_sizes": _weights.per_layer(constraints.integer(1)),
    "activation": _weights.per_layer(constraints.one_of(*_weights.ACTIVATIONS)),
    "warm_start": constraints.BOOLEAN,
    "initial_weights": constraints.NONE
    | constraints.Constraint(
        lambda value: isinstance(value, tuple | list) and len(value) == 2,
        "a pair (coefs, intercepts)",
    ),
}


class FeedForwardClassifier(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Classifier):
    """A classifier that predicts by a forward pass through `coefs_` and `intercepts_`."""

    hidden_layer_sizes: Any
    activation: Any
    initial_weights: Any
    n_jobs: int | None

    classes_: Array
    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    n_features_in_: int
    _activations: list[str]  # of the hidden layers
    _row_counts: RowCounts
    _is_multilabel, _takes_tables = False, True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Predict each row's most probable class, or its labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The classes or, after a multilabel fit, rows of 0 and 1.
        """
        outputs = self._output_scores(X)
        return self._output_layer.predict(outputs)

    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. A row sums to 1, except after a multilabel fit.
        """
        outputs = self._output_scores(X)
        return self._output_layer.predict_proba(outputs)

    @on_snapshot
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @transforms_in_blocks
    def transform(self, X: Any) -> Array:
        """Return the values of the last hidden layer, as features for another model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            What the output layer reads, which without a hidden layer is `X` itself. It is float32
            if `X` and the weights are.
        """
        require_fitted(self)
        hidden = self._fitted_weights().select(slice(-1))
        X = check_table(self, X, reset=False, finite=not hidden.coefs)
        dtype = np.result_type(X.dtype, self.coefs_[0].dtype)
        if not hidden.coefs:
            require_memory(8.0 * X.shape[0] * X.shape[1], "The result", "Add a hidden layer.")
            return np.array(as_dense(as_matrix(X)), dtype)
        return forward(hidden, self._activations, X, self.n_jobs, dtype)

    @property
    def _n_features_out(self) -> int:
        return len(self.coefs_[-1])

    @property
    def _output_layer(self) -> OutputLayer:
        seen = None if self._is_multilabel else self._row_counts.seen
        return OutputLayer(self.classes_, seen, self.out_activation_ == "logistic", self.n_jobs)

    def _hidden_activations(self, n_hidden: int) -> list[str]:
        """Return a name for each layer. Like `initial_weights`, those given may stop short."""
        names = self.activation
        if not isinstance(names, str) and 0 < len(names) == self._n_given_layers < n_hidden:
            names = [*names, *["relu"] * (n_hidden - len(names))]
        return _weights.hidden_activations(names, n_hidden)

    @property
    def _n_given_layers(self) -> int:
        given = self.initial_weights
        return 0 if given is None else len(_weights.check(*given).coefs)

    def _output_scores(self, X: Any) -> Array:
        """Check `X`, and return the output layer's scores (rows, units)."""
        require_fitted(self)
        X, weights = check_table(self, X, reset=False, finite=False), self._fitted_weights()
        return forward(weights, [*self._activations, "identity"], X, self.n_jobs)

    @property
    def _n_output_units(self) -> int:
        return 1 if len(self.classes_) == 2 and not self._is_multilabel else len(self.classes_)

    def _fitted_weights(self) -> Weights:
        return _weights.fitted(self, self.n_features_in_, self._n_output_units)

    def _initial_weights(self, n_features: int, random: Any) -> Weights:
        """Return the `initial_weights`, as far as they go, and then random ones."""
        hidden = _weights.hidden_sizes(self.hidden_layer_sizes)
        sizes = [n_features, *hidden, self._n_output_units]
        names = self._hidden_activations(len(hidden))
        weights = _weights.draw(sizes, [*names, names[-1] if names else "identity"], random)
        if self.initial_weights is not None:
            given = _weights.check(*self.initial_weights)
            if _weights.sizes_of(given) != sizes[: len(given.coefs) + 1]:
                raise ValueError(
                    f"initial_weights has layers of {_weights.sizes_of(given)} units, the input's "
                    f"included, but X, hidden_layer_sizes and y call for {sizes}."
                )
            weights = given.followed_by(weights.select(slice(len(given.coefs), None)))
        return weights
