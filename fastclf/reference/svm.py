"""Gram matrices, and the support vector machines by plain SMO on the whole Gram matrix."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np


def gram(X: Any, Z: Any, kernel: str, gamma: float, coef0: float = 0.0, degree: int = 3) -> Any:
    """Return the kernel's value for each row of `X` with each row of `Z`."""
    if kernel in ("rbf", "exponential"):
        X, Z = X - Z.mean(axis=0), Z - Z.mean(axis=0)
        squares = np.square(X).sum(axis=1)[:, None] + np.square(Z).sum(axis=1) - 2 * X @ Z.T
        squares = squares.clip(0)
        return np.exp(-gamma * (squares if kernel == "rbf" else np.sqrt(squares)))
    if kernel == "linear":
        return X @ Z.T
    shifted = gamma * (X @ Z.T) + coef0
    return shifted**degree if kernel == "poly" else np.tanh(shifted)


def scale_gamma(X: Any, kernel: str) -> float:
    """Return the γ of "scale": scikit-learn's, unless offsets that no distance sees swamp it."""
    variance, within = X.var(), X.var(axis=0).mean()
    if kernel in ("rbf", "exponential") and within < variance / 100:
        variance = within
    return float((X.shape[1] * variance) ** (-0.5 if kernel == "exponential" else -1))


def smo(K: Any, y: Any, C: float, p: float, alpha: Any, tol: float, groups: Any) -> Any:
    """Run LIBSVM's SMO on `alpha`, without shrinking, for y = ±1 and the linear term `p`.

    Both variables of a step are in one of the `groups`, which are masks. Return their intercepts.
    """
    start = np.flatnonzero(alpha)
    gradient, diagonal = p + y * ((y * alpha)[start] @ K[start]), K.diagonal()
    while True:
        scores = -y * gradient
        ups = np.where(np.where(y > 0, alpha < C, alpha > 0) & groups, scores, -np.inf)
        lows = np.where(np.where(y > 0, alpha > 0, alpha < C) & groups, scores, np.inf)
        highest, lowest = ups.max(axis=1), lows.min(axis=1)
        worst = (highest - lowest).argmax()
        if highest[worst] - lowest[worst] < tol:
            return (highest + lowest) / 2
        i = ups[worst].argmax()
        slopes = (highest[worst] - lows[worst]).clip(0)
        curvatures = (diagonal[i] + diagonal - 2 * K[i]).clip(1e-12)
        j = (slopes**2 / curvatures).argmax()
        rooms = C - alpha[i] if y[i] > 0 else alpha[i], alpha[j] if y[j] > 0 else C - alpha[j]
        step = min(slopes[j] / curvatures[j], *rooms)
        alpha[i] += y[i] * step
        alpha[j] -= y[j] * step
        gradient += step * y * (K[i] - K[j])


def filled(n: int, total: float) -> Any:
    """Return n values from 0 to 1 with that sum, the largest first."""
    return (total - np.arange(n, dtype=float)).clip(0, 1)


@dataclass
class SVC:
    """One class against each other, with LIBSVM's vote."""

    C: float = 1.0
    kernel: str = "rbf"
    gamma: float | None = None
    coef0: float = 0.0
    degree: int = 3
    tol: float = 1e-3

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._kernel_params = (
            self.kernel,
            self.gamma or scale_gamma(X, self.kernel),
            self.coef0,
            self.degree,
        )
        self._pairs = list(combinations(range(len(self.classes_)), 2))
        coef, self.intercept_ = np.zeros((len(X), len(self._pairs))), np.zeros(len(self._pairs))
        for at, (first, second) in enumerate(self._pairs):
            rows = np.flatnonzero((codes == first) | (codes == second))
            K = gram(X[rows], X[rows], *self._kernel_params)
            signs = np.where(codes[rows] == first, 1.0, -1.0)
            coef[rows, at], self.intercept_[at] = self._solve(K, signs)
        support = coef.any(axis=1)
        self._vectors, self._coef = X[support], coef[support]
        return self

    def _solve(self, K: Any, y: Any) -> tuple[Any, float]:
        """Return yα and the intercept."""
        alpha = np.zeros(len(y))
        (intercept,) = smo(K, y, self.C, -1.0, alpha, self.tol, np.ones((1, len(y)), bool))
        return y * alpha, intercept

    def pair_decisions(self, X: Any) -> Any:
        """Return the decisions (rows, pairs), which are positive for a pair's first class."""
        return gram(X, self._vectors, *self._kernel_params) @ self._coef + self.intercept_

    def predict(self, X: Any) -> Any:
        wins, (first, second) = self.pair_decisions(X) > 0, np.transpose(self._pairs)
        one_hot = np.eye(len(self.classes_))
        return self.classes_[(wins @ one_hot[first] + ~wins @ one_hot[second]).argmax(axis=1)]


@dataclass
class NuSVC(SVC):
    """The same under ν, which stands in for C. `tol` is LIBSVM's, before the margin is made 1."""

    nu: float = 0.5

    def _solve(self, K: Any, y: Any) -> tuple[Any, float]:
        alpha, signs = np.zeros(len(y)), np.array([y > 0, y < 0])
        for own in signs:
            alpha[own] = filled(own.sum(), self.nu * len(y) / 2)
        positive, negative = smo(K, y, 1.0, 0.0, alpha, self.tol, signs)
        margin = (negative - positive) / 2
        return y * alpha / margin, (positive + negative) / 2 / margin


@dataclass
class OneClassSVM:
    """The hyperplane that parts all but a share ν of the rows from the origin."""

    nu: float = 0.5
    kernel: str = "rbf"
    gamma: float | None = None
    coef0: float = 0.0
    degree: int = 3
    tol: float = 1e-3

    def fit(self, X: Any, y: Any = None) -> Self:
        gamma, n = self.gamma or scale_gamma(X, self.kernel), len(X)
        self._kernel_params = self.kernel, gamma, self.coef0, self.degree
        K, alpha = gram(X, X, *self._kernel_params), filled(n, self.nu * n)
        self.intercept_ = smo(K, np.ones(n), 1.0, 0.0, alpha, self.tol, np.ones((1, n), bool))
        self._vectors, self._coef = X[alpha > 0], alpha[alpha > 0]
        return self

    def decision_function(self, X: Any) -> Any:
        return gram(X, self._vectors, *self._kernel_params) @ self._coef + self.intercept_

    def predict(self, X: Any) -> Any:
        return np.where(self.decision_function(X) < 0, -1, 1)
