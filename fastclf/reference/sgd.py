"""Stochastic gradient descent on dense rows, vectorised across the units, with nothing lazy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from .random import bits, shuffle


@dataclass
class SGDClassifier:
    """All `max_iter` epochs, with the shuffles of `fastclf.SGDClassifier` at equal seeds.

    The penalty is the elastic net, which an `l1_ratio` of 0 makes L2.
    """

    loss: str = "hinge"
    alpha: float = 1e-4
    l1_ratio: float = 0.0
    epsilon: float = 0.1
    learning_rate: str = "optimal"
    eta0: float = 0.01
    power_t: float = 0.5
    average: int = 0
    max_iter: int = 10
    tol: None = None
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Take a step for each row of each epoch."""
        self.classes_ = np.unique(y)
        units = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        signs = np.where(y[:, None] == units, 1.0, -1.0)
        # The last column of the weights is the bias.
        weights, total = np.zeros((2, len(units), X.shape[1] + 1))
        coef, bias = weights[:, :-1], weights[:, -1]
        owed, paid, t = 0.0, np.zeros(coef.shape), 0
        seed, order = np.random.RandomState(self.random_state).randint(2**31 - 1), np.arange(len(y))
        for epoch in range(self.max_iter):
            order = shuffle(bits(seed, epoch), order)
            for row in order:
                t += 1
                rate, margins = self._rate(t), signs[row] * (coef @ X[row] + bias)
                steps = rate * signs[row] * self._errors(margins)
                coef *= max(0, 1 - rate * self.alpha * (1 - self.l1_ratio))
                if steps.any():
                    coef += np.outer(steps, X[row])
                    bias += steps
                if self.l1_ratio:  # Tsuruoka, Tsujii and Ananiadou's cumulative penalty
                    owed += rate * self.alpha * self.l1_ratio
                    sides = np.sign(coef)
                    shrunk = sides * np.maximum(0, abs(coef) - owed - sides * paid)
                    paid += shrunk - coef
                    coef[:] = shrunk
                if 0 < self.average <= t:
                    total += weights
        if 0 < self.average <= t:
            weights = total / (t - self.average + 1)
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
        return self

    def predict(self, X: Any) -> Any:
        """Return the class whose unit scores highest."""
        scores = X @ self.coef_.T + self.intercept_
        return self.classes_[np.hstack([-scores, scores])[:, -len(self.classes_) :].argmax(1)]

    def _rate(self, t: int) -> float:
        if self.learning_rate == "optimal":
            return 1 / (self.alpha * (t - 1) + self.alpha**0.25)
        return self.eta0 / (t**self.power_t if self.learning_rate == "invscaling" else 1)

    def _errors(self, margins: Any) -> Any:
        """Return minus the loss's derivative at each margin."""
        gaps = 1 - margins
        match self.loss:
            case "hinge":
                return gaps >= 0
            case "perceptron":
                return margins <= 0
            case "log_loss":
                return expit(-margins)
            case "squared_hinge":
                return 2 * gaps.clip(0)
            case "modified_huber":
                return 2 * gaps.clip(0, 2)
            case "squared_error":
                return gaps
            case "huber":
                return gaps.clip(-self.epsilon, self.epsilon)
        beyond = gaps - gaps.clip(-self.epsilon, self.epsilon)
        return np.sign(beyond) if self.loss == "epsilon_insensitive" else 2 * beyond
