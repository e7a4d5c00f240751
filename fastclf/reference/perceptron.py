"""Threshold units, vectorised across the units. The rows must come one at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from .random import bits, shuffle


@dataclass
class Perceptron:
    """SGD for all `max_iter` epochs, with the shuffles of `fastclf.Perceptron` at equal seeds.

    The rate is a number, so the columns are never standardised.
    """

    rule: str = "perceptron"
    eta0: float = 1.0
    max_iter: int = 10
    tol: None = None
    l2: float = 0.0
    average: bool = False
    n_shards: int = 1
    random_state: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on each shard of each epoch, and go on from their mean."""
        self.classes_ = np.unique(y)
        units = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        targets = (y[:, None] == units).astype(float)
        rates = self.eta0 * (np.ones(len(y)) if sample_weight is None else sample_weight)
        # The last row of the weights is the bias.
        weights = np.zeros((X.shape[1] + 1, len(units)))
        self._sum = np.zeros(weights.shape)
        seed, order = np.random.RandomState(self.random_state).randint(2**31 - 1), np.arange(len(y))
        edges = np.arange(1, self.n_shards) * len(y) // self.n_shards
        for epoch in range(self.max_iter):
            order = shuffle(bits(seed, epoch), order)
            shards = np.split(order, edges)
            results = [self._sgd_epoch(X, targets, rates, rows, weights.copy()) for rows in shards]
            weights = np.mean(results, axis=0)
        if self.average:
            weights = self._sum / (self.max_iter * len(y))
        self.coef_, self.intercept_ = weights[:-1].T, weights[-1]
        return self

    def predict(self, X: Any) -> Any:
        """Return the class with the largest score."""
        scores = X @ self.coef_.T + self.intercept_
        return self.classes_[(scores[:, 0] > 0) * 1 if scores.shape[1] == 1 else scores.argmax(1)]

    def _sgd_epoch(self, X: Any, targets: Any, rates: Any, rows: Any, weights: Any) -> Any:
        """Take a step for each of `rows`. Update `weights` in place, and return them."""
        coef, bias, is_sparse = weights[:-1], weights[-1], sparse.issparse(X)
        for row in rows:
            if is_sparse:
                stored = slice(X.indptr[row], X.indptr[row + 1])
                columns, x = X.indices[stored], X.data[stored]
            else:
                columns, x = slice(None), X[row]
            scores, t = x @ coef[columns] + bias, targets[row]
            if self.rule == "perceptron":
                errors = t - np.where(scores == 0, 1 - t, scores > 0)
            else:
                errors = 2 * t - 1 - scores if self.rule == "delta" else t - expit(scores)
            if self.l2:
                coef *= max(0, 1 - self.eta0 * self.l2)
            if errors.any():
                steps = float(rates[row]) * errors
                coef[columns] += np.outer(x, steps)
                bias += steps
            if self.average:
                self._sum += weights
        return weights
