"""What the two logistic estimators share."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._base import constraints, labels
from ..._base.blocks import open_source
from ..._base.queries import in_blocks
from ..._base.scores import class_probabilities
from ..._base.source import LocalSource, RowSource
from ..._base.state import on_snapshot
from ..._base.weights import class_weights, require_some_weight
from ..._core.jit import Array
from .._hyperplanes import Hyperplanes
from .solver import Fit, Solver

Source = TypeVar("Source", bound=RowSource)

UNSET = "deprecated"  # scikit-learn's default of `penalty`
CONSTRAINTS = {
    "dual": constraints.BOOLEAN,
    "tol": constraints.NON_NEGATIVE,
    "fit_intercept": constraints.BOOLEAN,
    "intercept_scaling": constraints.POSITIVE,
    "solver": constraints.one_of(
        "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"
    ),
    "max_iter": constraints.integer(0),
}
# Below this, the squares of a penalty's slopes overflow.
COST = constraints.number(lambda value: value >= 1e-100, "a number from 1e-100 up, or infinity")


class LogisticModel(Hyperplanes):
    """A linear model whose probabilities are the softmax of its scores."""

    tol: float
    max_iter: int
    fit_intercept: bool
    intercept_scaling: float
    solver: str
    class_weight: Any

    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability. A class that had no row of any weight gets 0.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return class_probabilities(self.decision_function(X), self.n_jobs, self._seen)

    @on_snapshot
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _open(self, X: Any, y: Any, sample_weight: Any, *, is_warm: bool = False) -> LocalSource:
        """Check the training data, but for NaN, which the solver notices. Set `classes_`."""
        reset = not (is_warm and hasattr(self, "n_features_in_"))
        source = open_source(self, X, reset=reset, finite=False)
        classes, codes = labels.encode_labels(y, source.shape[0], n_jobs=self.n_jobs)
        if is_warm:
            self._adopt_given(classes)
            labels.require_same_classes(self.classes_, classes)
        self.classes_ = classes
        if source.is_cached and not source.is_sparse:
            source = source.in_one_block()
        return source.labelled(codes, len(classes), sample_weight)

    def _weighted(self, source: Source) -> Source:
        """Apply `class_weight`."""
        codes = np.arange(source.n_classes)
        source = source.reweighted(
            class_weights(self.class_weight, self.classes_, codes, source.weight_sums)
        )
        require_some_weight(source.weight_sums)
        return source

    def _solver(self, source: RowSource, model: Array | None = None) -> Solver:
        """Return the solver, which starts from a `Fit.model` if there is one."""
        is_free = bool(self.fit_intercept) and self.solver != "liblinear"
        constant = 1.0 if is_free else float(self.fit_intercept * self.intercept_scaling)
        return Solver(source, constant, is_free, self.n_jobs, model)

    def _keep(self, model: Array, seen: Array, is_sparse: bool) -> None:
        """Set the weights from a `Fit.model`, and which classes had any weight."""
        order: Any = "F" if is_sparse else "C"  # as predict reads them
        self._keep_weights(np.asarray(model[:, :-1], order=order), model[:, -1].copy())
        self._seen = seen

    def _warn_of(self, fits: Sequence[Fit], stacklevel: int) -> None:
        """Warn of fits that stopped short, and of those that have no minimum."""
        name, messages = type(self).__name__, []
        if any(fit.is_separable for fit in fits):
            messages.append(
                f"{name} has no best weights without a penalty, since the classes are separable: "
                "a hyperplane splits them, or some rows from all of another class. The weights are "
                "finite, but their size means nothing. Use a finite C."
            )
        if short := [fit for fit in fits if fit.is_short_of(self.tol)]:
            worst = max(short, key=lambda fit: fit.gap / fit.objective)
            messages.append(
                f"{name} failed to converge: after {worst.n_iter} iterations the objective may "
                f"be {worst.gap / worst.objective:.2g} of itself above its minimum "
                f"(tol={self.tol:g}). Lower C, standardise the columns, remove far outliers, or "
                "increase the number of iterations with max_iter."
            )
        for message in messages:
            warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
