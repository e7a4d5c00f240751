"""CART: each node sorts every column, and scores all its splits at once. And a forest of that."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special


def risk(totals: Any, criterion: str) -> Any:
    """Return the weight times the impurity, from each class's weight along the last axis."""
    weight = totals.sum(axis=-1)
    if criterion == "gini":
        return weight - np.square(totals).sum(axis=-1) / weight
    return (special.entr(totals).sum(axis=-1) - special.entr(weight)) / np.log(2)


def best_split(
    X: Any, class_weights: Any, criterion: str, min_leaf: int = 1
) -> tuple[float, int, float]:
    """Return the least risk, with its column and threshold. NaN sorts last.

    `class_weights` (rows, classes) has each row's weight under its class.
    """
    best, sizes = (np.inf, -1, np.nan), np.arange(1, len(X))
    for column, values in enumerate(X.T):
        ordered = values[order := values.argsort()]
        may_split = ~(ordered[:-1] >= ordered[1:]) & ~np.isnan(ordered[:-1])
        splits = np.flatnonzero(may_split & (np.minimum(sizes, sizes[::-1]) >= min_leaf))
        if len(splits):
            sums = class_weights[order].cumsum(axis=0)
            risks = risk(sums[splits], criterion) + risk(sums[-1] - sums[splits], criterion)
            at = splits[risks.argmin()]
            best = min(best, (risks.min(), column, ordered[at : at + 2].mean(dtype=float)))
    return best


@dataclass
class DecisionTreeClassifier:
    """An unpruned tree, grown breadth first."""

    criterion: str = "gini"
    random_state: int = 0  # of the columns' order. Of equal splits it takes the first.
    max_features: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        class_weights, groups, nodes = np.eye(len(self.classes_))[codes], [np.arange(len(y))], []
        random = np.random.default_rng(self.random_state)
        for rows in groups:
            totals, column, threshold = class_weights[rows].sum(axis=0), -1, np.nan
            if np.count_nonzero(totals) > 1:
                column, threshold = self._split(X[rows], class_weights[rows], random)
            nodes.append((column, threshold, len(groups), totals.argmax()))
            if column >= 0:
                is_left = X[rows, column] <= threshold
                groups += rows[is_left], rows[~is_left]
        self._nodes = [np.array(part) for part in zip(*nodes, strict=True)]
        return self

    def predict(self, X: Any) -> Any:
        (columns, thresholds, lefts, predictions), at = self._nodes, np.zeros(len(X), int)
        while len(rows := np.flatnonzero(columns[at] >= 0)):
            at[rows] = lefts[at[rows]] + (X[rows, columns[at[rows]]] > thresholds[at[rows]])
        return self.classes_[predictions[at]]

    def _split(self, X: Any, class_weights: Any, random: Any) -> tuple[int, float]:
        """Search `max_features` columns, or as many more as it takes for one to vary."""
        if self.max_features is None:
            return best_split(X, class_weights, self.criterion)[1:]
        order = random.permutation(X.shape[1])
        drawn = order[: max(self.max_features, 1 + (X[0] != X).any(axis=0)[order].argmax())]
        _, at, threshold = best_split(X[:, drawn], class_weights, self.criterion)
        return drawn[at] if at >= 0 else -1, threshold


@dataclass
class RandomForestClassifier:
    """The majority of trees that each have a bootstrap sample, and draw √d columns at a node."""

    n_estimators: int = 100
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        random, n_drawn = np.random.default_rng(self.random_state), int(X.shape[1] ** 0.5)
        samples = enumerate(random.integers(len(y), size=(self.n_estimators, len(y))))
        self.classes_ = np.unique(y)
        self._trees = [
            DecisionTreeClassifier("gini", seed, n_drawn).fit(X[rows], y[rows])
            for seed, rows in samples
        ]
        return self

    def predict(self, X: Any) -> Any:
        votes = np.sum([tree.predict(X)[:, None] == self.classes_ for tree in self._trees], axis=0)
        return self.classes_[votes.argmax(axis=1)]
