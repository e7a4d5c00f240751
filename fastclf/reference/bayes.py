"""Naive Bayes, the discriminants, and the Bayesian network, straight from their formulas."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse, special


class _Bayes:
    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self._priors = counts / len(y)
        self._learn(X, codes)
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[(self._log_likelihoods(X) + np.log(self._priors)).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Any:
        return special.softmax(self._log_likelihoods(X) + np.log(self._priors), axis=1)

    def _split(self, X: Any, codes: Any) -> list[Any]:
        return [X[codes == own] for own in range(len(self.classes_))]

    def _learn(self, X: Any, codes: Any) -> None:
        raise NotImplementedError

    def _log_likelihoods(self, X: Any) -> Any:
        raise NotImplementedError


@dataclass
class GaussianNB(_Bayes):
    var_smoothing: float = 1e-9

    def _learn(self, X: Any, codes: Any) -> None:
        parts, floor = self._split(X, codes), self.var_smoothing * X.var(axis=0).max()
        self._means = np.array([part.mean(axis=0, dtype=float) for part in parts])
        self._variances = np.array([part.var(axis=0, dtype=float) for part in parts]) + floor

    def _log_likelihoods(self, X: Any) -> Any:
        means, variances = self._means, self._variances
        squares = np.square(X, dtype=float) @ (1 / variances).T - 2 * X @ (means / variances).T
        return -(squares + (means**2 / variances + np.log(variances)).sum(axis=1)) / 2


def _class_sums(X: Any, codes: Any) -> Any:
    sums = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ X
    return sums.toarray() if sparse.issparse(sums) else sums


@dataclass
class MultinomialNB(_Bayes):
    alpha: float = 1.0

    def _learn(self, X: Any, codes: Any) -> None:
        counts = _class_sums(X, codes) + self.alpha
        self._logs = np.log(counts / counts.sum(axis=1, keepdims=True))

    def _log_likelihoods(self, X: Any) -> Any:
        return X @ self._logs.T


@dataclass
class BernoulliNB(_Bayes):
    alpha: float = 1.0

    def _learn(self, X: Any, codes: Any) -> None:
        totals = np.bincount(codes)[:, None] + 2 * self.alpha
        self._chances = (_class_sums(X > 0, codes) + self.alpha) / totals

    def _log_likelihoods(self, X: Any) -> Any:
        return (X > 0) @ special.logit(self._chances).T + np.log1p(-self._chances).sum(axis=1)


@dataclass
class LinearDiscriminantAnalysis(_Bayes):
    solver: str = "lsqr"

    def _learn(self, X: Any, codes: Any) -> None:
        means = np.array([part.mean(axis=0, dtype=float) for part in self._split(X, codes)])
        centred = X - means.astype(X.dtype)[codes]
        self._coef = np.linalg.lstsq((centred.T @ centred / len(X)).astype(float), means.T)[0]
        self._intercept = -(means.T * self._coef).sum(axis=0) / 2

    def _log_likelihoods(self, X: Any) -> Any:
        return X @ self._coef + self._intercept


@dataclass
class QuadraticDiscriminantAnalysis(_Bayes):
    reg_param: float = 0.0

    def _learn(self, X: Any, codes: Any) -> None:
        self._ellipses = []
        for part in self._split(X, codes):
            centred = part - (mean := part.mean(axis=0))
            covariance = (1 - self.reg_param) * centred.T @ centred / len(part)
            covariance += self.reg_param * np.eye(X.shape[1], dtype=X.dtype)
            self._ellipses.append((mean, linalg.inv(linalg.cholesky(covariance))))

    def _log_likelihoods(self, X: Any) -> Any:
        return np.column_stack(
            [
                np.log(white.diagonal()).sum() - np.square((X - mean) @ white).sum(axis=1) / 2
                for mean, white in self._ellipses
            ]
        )


@dataclass
class BayesNetClassifier(_Bayes):
    """A query's NaN or unseen values are summed out by listing every way to fill them in."""

    structure: Any = "naive"
    alpha: float = 0.1

    def _learn(self, X: Any, codes: Any) -> None:
        self._categories = [np.unique(column) for column in X.T]
        values, self._levels = self._encode(X), np.array(list(map(len, self._categories)))

        def count(*columns: int) -> Any:
            shape = *self._levels[list(columns)], len(self.classes_)
            cells = np.ravel_multi_index((*values.T[list(columns)], codes), shape)
            return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

        parents = {} if self.structure == "naive" else self.structure
        parents = _best_tree(count, X.shape[1]) if parents == "tree" else parents
        self.families = [[*parents.get(child, []), child] for child in range(X.shape[1])]
        tables = (count(*family) + self.alpha for family in self.families)
        self._logs = [np.log(table / table.sum(axis=-2, keepdims=True)) for table in tables]

    def _encode(self, X: Any) -> Any:
        matches = (
            column[:, None] == own for column, own in zip(X.T, self._categories, strict=True)
        )
        return np.column_stack([np.where(m.any(axis=1), m.argmax(axis=1), -1) for m in matches])

    def _complete(self, values: Any) -> Any:
        pairs = zip(self._logs, self.families, strict=True)
        return sum(logs[tuple(values.T[family])] for logs, family in pairs)

    def _log_likelihoods(self, X: Any) -> Any:
        scores = self._complete(values := self._encode(X))
        for row in np.flatnonzero(values.min(axis=1) < 0):
            own = zip(values[row], self._levels, strict=True)
            ways = itertools.product(*(range(n) if value < 0 else [value] for value, n in own))
            scores[row] = special.logsumexp(self._complete(np.array(list(ways))), axis=0)
        return scores


def _best_tree(count: Any, size: int) -> dict[int, list[int]]:
    """The spanning tree of most mutual information given the class, from column 0."""
    information = np.zeros((size, size))
    for i, j in itertools.combinations(range(size), 2):
        joint = count(i, j)
        apart = joint.sum(axis=1)[:, None] * joint.sum(axis=0) / joint.sum(axis=(0, 1))
        information[i, j] = special.rel_entr(joint, apart).sum()
    tree = sparse.csgraph.minimum_spanning_tree(-information)
    sources = sparse.csgraph.breadth_first_order(tree, 0, directed=False)[1]
    return {child: [int(parent)] for child, parent in enumerate(sources) if parent >= 0}
