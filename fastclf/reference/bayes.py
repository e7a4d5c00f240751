"""Naive Bayes, the discriminants, and the Bayesian network, straight from their formulas."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse, special


class _Bayes:
    """Bayes' rule, over a subclass's log P(x | class)."""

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
        return [X[codes == code] for code in range(len(self.classes_))]

    def _learn(self, X: Any, codes: Any) -> None:
        raise NotImplementedError

    def _log_likelihoods(self, X: Any) -> Any:
        raise NotImplementedError


@dataclass
class GaussianNB(_Bayes):
    """Normal classes with independent columns."""

    var_smoothing: Any = "auto"

    def _learn(self, X: Any, codes: Any) -> None:
        parts, overall = self._split(X, codes), X.var(axis=0)
        self._means = np.array([part.mean(axis=0, dtype=float) for part in parts])
        variances = np.array([part.var(axis=0, dtype=float) for part in parts])
        if self.var_smoothing != "auto":
            self._variances = variances + self.var_smoothing * overall.max()
            return
        varying = [own[own > 0] for own in variances.T]
        medians = [np.sort(own)[(len(own) - 1) // 2] if len(own) else 0 for own in varying]
        typical = np.where(medians, medians, np.where(overall, overall, np.inf))
        if (1e-9 * overall.max() > typical / 10).any():
            with np.errstate(all="ignore"):
                left = np.nan_to_num(variances / overall, nan=1).clip(0.01)
            signal, chance = -self._priors @ np.log(left), np.log1p(20 * (len(parts) - 1) / len(X))
            needed = np.clip(chance, signal.max() / 20, signal.max() / 2)
            needed = max(needed, signal[overall.argmax()] / 4)
            typical[(overall < 1e-12 * overall.max()) & (signal < needed)] = np.inf
            typical[(overall < 1e-28 * overall.max()) & (signal < signal.max() / 2)] = np.inf
            typical[((X == 0) | (X == 1)).all(axis=0)] = 1
        self._variances = variances + np.minimum(1e-9 * overall.max(), typical / 10)

    def _log_likelihoods(self, X: Any) -> Any:
        means, variances = self._means, self._variances
        squares = np.square(X, dtype=float) @ (1 / variances).T - 2 * X @ (means / variances).T
        return -(squares + (means**2 / variances + np.log(variances)).sum(axis=1)) / 2


def _class_sums(X: Any, codes: Any) -> Any:
    sums = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ X
    return sums.toarray() if sparse.issparse(sums) else sums


@dataclass
class MultinomialNB(_Bayes):
    """Each class is a smoothed distribution over the columns."""

    alpha: float = 1.0

    def _learn(self, X: Any, codes: Any) -> None:
        counts = _class_sums(X, codes) + self.alpha
        self._log_probs = np.log(counts / counts.sum(axis=1, keepdims=True))

    def _log_likelihoods(self, X: Any) -> Any:
        return X @ self._log_probs.T


@dataclass
class ComplementNB(_Bayes):
    """Each class scores by how badly the other classes' distribution fits, without a prior."""

    alpha: float = 1.0

    def _learn(self, X: Any, codes: Any) -> None:
        sums = _class_sums(X, codes)
        counts = sums.sum(axis=0) - sums + self.alpha
        self._weights = -np.log(counts / counts.sum(axis=1, keepdims=True))
        self._priors = np.ones(len(sums))

    def _log_likelihoods(self, X: Any) -> Any:
        return X @ self._weights.T


@dataclass
class CategoricalNB(_Bayes):
    """Each class has a smoothed distribution over each column's codes."""

    alpha: float = 1.0
    min_categories: int = 1

    def _learn(self, X: Any, codes: Any) -> None:
        self._tables, n_classes = [], len(self.classes_)
        for column in X.T.astype(int):
            size = n_classes * max(column.max() + 1, self.min_categories)
            counts = np.bincount(n_classes * column + codes, None, size).reshape(-1, n_classes)
            self._tables.append(np.log((counts + self.alpha) / (counts + self.alpha).sum(axis=0)))

    def _log_likelihoods(self, X: Any) -> Any:
        return sum(table[own] for table, own in zip(self._tables, X.T.astype(int), strict=True))


@dataclass
class BernoulliNB(_Bayes):
    """Each class has a smoothed probability for each column to be above 0."""

    alpha: float = 1.0

    def _learn(self, X: Any, codes: Any) -> None:
        totals = np.bincount(codes)[:, None] + 2 * self.alpha
        self._probs = (_class_sums(X > 0, codes) + self.alpha) / totals

    def _log_likelihoods(self, X: Any) -> Any:
        return (X > 0) @ special.logit(self._probs).T + np.log1p(-self._probs).sum(axis=1)


@dataclass
class LinearDiscriminantAnalysis(_Bayes):
    """Normal classes with the pooled covariance matrix, solved by least squares."""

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
    """Normal classes, each whitened by the Cholesky factor of its covariance matrix."""

    reg_param: float = 0.0

    def _learn(self, X: Any, codes: Any) -> None:
        self._gaussians = []
        for part in self._split(X, codes):
            centred = part - (mean := part.mean(axis=0))
            covariance = (1 - self.reg_param) * centred.T @ centred / len(part)
            covariance += self.reg_param * np.eye(X.shape[1], dtype=X.dtype)
            self._gaussians.append((mean, linalg.inv(linalg.cholesky(covariance))))

    def _log_likelihoods(self, X: Any) -> Any:
        return np.column_stack(
            [
                np.log(whitener.diagonal()).sum() - np.square((X - mean) @ whitener).sum(axis=1) / 2
                for mean, whitener in self._gaussians
            ]
        )


@dataclass
class BayesNetClassifier(_Bayes):
    """A Bayesian network, which sums out missing values by listing every way to fill them in."""

    structure: Any = "naive"
    alpha: float = 0.1

    def _learn(self, X: Any, codes: Any) -> None:
        self._categories = [np.unique(column) for column in X.T]
        values, self._n_levels = self._encode(X), np.array(list(map(len, self._categories)))

        def count(*columns: int) -> Any:
            shape = *self._n_levels[list(columns)], len(self.classes_)
            cells = np.ravel_multi_index((*values.T[list(columns)], codes), shape)
            return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

        parents = {} if self.structure == "naive" else self.structure
        parents = _chow_liu_tree(count, X.shape[1]) if parents == "tree" else parents
        self._scopes = [[*parents.get(child, []), child] for child in range(X.shape[1])]
        tables = (count(*scope) + self.alpha for scope in self._scopes)
        self._log_probs = [np.log(table / table.sum(axis=-2, keepdims=True)) for table in tables]

    def _encode(self, X: Any) -> Any:
        matches = (
            column[:, None] == known for column, known in zip(X.T, self._categories, strict=True)
        )
        return np.column_stack([np.where(m.any(axis=1), m.argmax(axis=1), -1) for m in matches])

    def _log_joint(self, values: Any) -> Any:
        pairs = zip(self._log_probs, self._scopes, strict=True)
        return sum(log_probs[tuple(values.T[scope])] for log_probs, scope in pairs)

    def _log_likelihoods(self, X: Any) -> Any:
        scores = self._log_joint(values := self._encode(X))
        for row in np.flatnonzero(values.min(axis=1) < 0):
            pairs = zip(values[row], self._n_levels, strict=True)
            fillings = itertools.product(
                *(range(n) if value < 0 else [value] for value, n in pairs)
            )
            scores[row] = special.logsumexp(self._log_joint(np.array(list(fillings))), axis=0)
        return scores


def _chow_liu_tree(count: Any, size: int) -> dict[int, list[int]]:
    """Return the spanning tree of most mutual information given the class, from column 0."""
    information = np.zeros((size, size))
    for i, j in itertools.combinations(range(size), 2):
        joint = count(i, j)
        independent = joint.sum(axis=1)[:, None] * joint.sum(axis=0) / joint.sum(axis=(0, 1))
        information[i, j] = special.rel_entr(joint, independent).sum()
    tree = sparse.csgraph.minimum_spanning_tree(-information)
    parents = sparse.csgraph.breadth_first_order(tree, 0, directed=False)[1]
    return {child: [int(parent)] for child, parent in enumerate(parents) if parent >= 0}
