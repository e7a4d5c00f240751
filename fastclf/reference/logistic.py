"""Logistic regression: by Newton's method under the L2 penalty, and its objective under any."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax, softmax


def all_scores(scores: Any) -> Any:
    """Give the first of two classes its score of 0."""
    return np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores


def objective(
    X: Any, y: Any, coef: Any, intercept: Any, C: float, l1_ratio: float = 0, weights: Any = 1
) -> float:
    """Return the penalty plus C times the summed log loss."""
    coef, codes = np.atleast_2d(np.asarray(coef, float)), np.unique(y, return_inverse=True)[1]
    logs = log_softmax(all_scores(X @ coef.T + np.ravel(intercept)), axis=1)
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.square(coef).sum() / 2
    return float(penalty - C * (weights * logs[np.arange(len(codes)), codes]).sum())


@dataclass
class LogisticRegression:
    """Newton's method with conjugate gradients and backtracking. The intercept has no penalty."""

    C: float = 1.0
    tol: float = 1e-6  # on Newton's decrement, as a share of the objective

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, X = np.unique(y), X.astype(float)
        is_own = np.asarray(y)[:, None] == self.classes_
        n_units = len(self.classes_) if len(self.classes_) > 2 else 1
        coefs = np.zeros((n_units, X.shape[1] + 1))

        def scores(vector: Any) -> Any:
            vector = vector.reshape(coefs.shape)
            return all_scores(X @ vector[:, :-1].T + vector[:, -1])

        def gradient(vector: Any, slopes: Any) -> Any:
            slopes, weights = self.C * slopes[:, -n_units:], vector.reshape(coefs.shape)[:, :-1]
            return np.column_stack([weights + slopes.T @ X, slopes.sum(axis=0)]).ravel()

        def value(own: Any) -> float:
            return objective(X, y, own[:, :-1], own[:, -1], self.C)

        while True:
            shares, before = softmax(scores(coefs), axis=1), value(coefs)

            def product(vector: Any, shares: Any = shares) -> Any:
                rates = scores(vector)
                return gradient(vector, shares * (rates - (shares * rates).sum(1, keepdims=True)))

            slopes = gradient(coefs, shares - is_own)
            hessian = LinearOperator((coefs.size,) * 2, product, dtype=float)
            step = cg(hessian, -slopes, rtol=0.3)[0].reshape(coefs.shape)
            decrement = -slopes @ step.ravel()
            while value(coefs + step) > before:
                step /= 2
            coefs += step
            if decrement <= self.tol * before:
                self.coef_, self.intercept_ = coefs[:, :-1], coefs[:, -1]
                return self

    def predict(self, X: Any) -> Any:
        return self.classes_[all_scores(X @ self.coef_.T + self.intercept_).argmax(axis=1)]
