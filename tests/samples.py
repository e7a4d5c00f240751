"""Small seeded data for the tests."""

import numpy as np

CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
AND, OR, XOR = np.array([[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]])


def blobs(n_rows, n_columns, gap, seed=0):
    """Two equal classes of unit noise, with class 1 shifted by `gap` in every column."""
    y = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns)) + gap * y[:, None], y


def clusters(n_rows=120, n_columns=7, n_classes=3, spread=1.5, zeros=0.3, seed=0):
    """Overlapping classes. A share `zeros` of the values is 0."""
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    X = spread * random.normal(size=(n_classes, n_columns))[y] + random.normal(
        size=(n_rows, n_columns)
    )
    return X * (random.random(X.shape) >= zeros), y
