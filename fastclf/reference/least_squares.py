"""The least-squares machine under the RBF kernel, exact or by Nyström's method; ridge; the maps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize

from .linear_svm import signs_of
from .svm import gram


def solve_exact(K: Any, signs: Any, C: float) -> tuple[Any, Any]:
    """Solve the KKT system. Return α × y as (rows, units), and b."""
    system = np.block([[np.zeros((1, 1)), np.ones((1, len(K)))], [np.ones((len(K), 1)), K]])
    system[1:, 1:][np.diag_indices(len(K))] += 1 / C
    solution = linalg.solve(system, np.vstack([0 * signs[:1], signs]), assume_a="gen")
    return solution[1:], solution[0]


def solve_nystroem(features: Any, K: Any, signs: Any, C: float) -> tuple[Any, Any]:
    """Regress `signs` on the Gram values `features`, under the penalty K / C of the centres."""
    mean = features.mean(axis=0, dtype=float)
    centred = features - mean
    coef = np.linalg.solve(centred.T @ centred + K / C, centred.T @ signs)
    return coef, signs.mean(axis=0) - mean @ coef


@dataclass
class LSSVC:
    """Each class against the rest, on all rows or on `n_centers` of them."""

    C: float = 1.0
    gamma: float | None = None
    n_centers: int | None = None
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, self._gamma = np.unique(y), self.gamma or 1 / (X.shape[1] * X.var())
        order = np.random.RandomState(self.random_state).permutation(len(X))
        self._centres = X[order[: self.n_centers]] if self.n_centers else X
        K = self._gram(self._centres)
        self._coef, self._intercept = (
            solve_nystroem(self._gram(X), K, signs_of(y), self.C)
            if self.n_centers
            else solve_exact(K, signs_of(y), self.C)
        )
        return self

    def decision_function(self, X: Any) -> Any:
        return (self._gram(X) @ self._coef + self._intercept).squeeze()

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]

    def _gram(self, X: Any) -> Any:
        return gram(X, self._centres, "rbf", self._gamma)


@dataclass
class RidgeClassifier:
    """Ridge regression on ±1, by the normal equations of dense rows."""

    alpha: float = 1.0
    fit_intercept: bool = True
    positive: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.classes_ = np.unique(y)
        return self.fit_signs(X, signs_of(y), sample_weight)

    def fit_signs(self, X: Any, signs: Any, weights: Any) -> Self:
        weights = np.ones(len(X)) if weights is None else weights
        mean, mean_signs = (
            self.fit_intercept * weights @ own / weights.sum() for own in (X, signs)
        )
        rows = np.sqrt(weights)[:, None] * (X - mean)
        matrix = rows.T @ rows + self.alpha * np.eye(len(mean))
        rhs = rows.T @ (np.sqrt(weights)[:, None] * (signs - mean_signs))
        if self.positive:
            factor = linalg.cholesky(matrix)
            targets = linalg.solve_triangular(factor, rhs, trans="T")
            self.coef_ = np.array([optimize.nnls(factor, own)[0] for own in targets.T])
        else:
            self.coef_ = np.linalg.solve(matrix, rhs).T
        self.intercept_ = mean_signs - self.coef_ @ mean
        return self

    def decision_function(self, X: Any) -> Any:
        return X @ self.coef_.T + self.intercept_

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[
            scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)
        ]


def left_out_scores(model: RidgeClassifier, X: Any, y: Any, weights: Any) -> Any:
    """Return each row's scores (rows, units), from a fit to all the other rows."""
    signs, is_other = signs_of(y), ~np.eye(len(X), dtype=bool)
    fits = (model.fit_signs(X, signs, weights * own) for own in is_other)
    return np.array([fit.decision_function(row) for fit, row in zip(fits, X, strict=True)])


def quadratic_features(X: Any, compact: bool) -> Any:
    """Return the rows of `X`, each followed by the products of its values."""
    if not compact:
        return np.hstack([X, (X[:, :, None] * X[:, None]).reshape(len(X), -1)])
    first, second = np.triu_indices(X.shape[1], 1)
    return np.hstack([X, X * X, 2**0.5 * X[:, first] * X[:, second]])
