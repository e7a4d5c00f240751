"""Nearest neighbours by brute force, and the nearest centroid."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

_BLOCK_VALUES = 2**24


def exact_neighbours(X: Any, queries: Any, k: int, metric: str, **options: Any) -> tuple[Any, Any]:
    """Return the k nearest rows' distances and numbers, by float64 distance and then by row."""
    distances = cdist(queries, X, metric, **options)
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def exact_radius_neighbours(
    X: Any, queries: Any, radius: Any, metric: str, **options: Any
) -> tuple[list[Any], list[Any]]:
    """Return the distances and the numbers of the rows at up to `radius`, nearest first."""
    distances, rows = exact_neighbours(X, queries, len(X), metric, **options)
    is_near = distances <= np.reshape(radius, (-1, 1))
    cuts = is_near.sum(axis=1).cumsum()[:-1]
    return np.split(distances[is_near], cuts), np.split(rows[is_near], cuts)


@dataclass
class NearestNeighbors:
    """The nearest rows by the cosine, from blocks of the matrix of products."""

    n_neighbors: int = 5

    def fit(self, X: Any) -> Self:
        self._units = X / np.linalg.norm(X, axis=1, keepdims=True)
        return self

    def kneighbors(self, X: Any) -> tuple[Any, Any]:
        parts = []
        for block in np.array_split(X, 1 + len(X) * len(self._units) // _BLOCK_VALUES):
            distances = 1 - block / np.linalg.norm(block, axis=1, keepdims=True) @ self._units.T
            rows = distances.argpartition(self.n_neighbors - 1)[:, : self.n_neighbors]
            rows = np.take_along_axis(rows, np.take_along_axis(distances, rows, 1).argsort(), 1)
            parts.append((np.take_along_axis(distances, rows, 1), rows))
        return np.vstack([own[0] for own in parts]), np.vstack([own[1] for own in parts])


@dataclass
class KNeighborsClassifier:
    """The vote of the nearest rows, from blocks of the matrix of Euclidean distances."""

    n_neighbors: int = 5

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, self._codes = np.unique(y, return_inverse=True)
        self._X, self._half_norms = X, np.einsum("ij,ij->i", X, X) / 2
        return self

    def predict(self, X: Any) -> Any:
        votes = []
        for block in np.array_split(X, 1 + len(X) * len(self._X) // _BLOCK_VALUES):
            order = (self._half_norms - block @ self._X.T).argpartition(self.n_neighbors - 1)
            nearest = self._codes[order[:, : self.n_neighbors]]
            votes.append(np.eye(len(self.classes_))[nearest].sum(axis=1))
        return self.classes_[np.vstack(votes).argmax(axis=1)]


class NearestCentroid:
    """The nearest of the classes' means."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_ = np.unique(y)
        self.centroids_ = np.array([X[y == own].mean(axis=0, dtype=float) for own in self.classes_])
        return self

    def predict(self, X: Any) -> Any:
        half_norms = np.square(self.centroids_).sum(axis=1) / 2
        return self.classes_[(X @ self.centroids_.T - half_norms).argmax(axis=1)]
