"""Large sets made from a seed, where the real ones are too small. Each returns X and y."""

import itertools

import numpy as np
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

from .datasets import Data, Split, read

_MEASURED = 10  # covtype's first columns. The others are indicators.


def clusters(n_rows, n_columns=20):
    """Two classes of eight overlapping clusters each. One label in fifty is random."""
    shape = {"n_informative": n_columns // 2, "n_clusters_per_class": 8}
    X, y = make_classification(n_rows, n_columns, flip_y=0.02, random_state=0, **shape)
    return scale(X).astype(np.float32), y


def jittered_covtype(n_rows):
    """Rows of covtype, drawn again and again with noise. The commonest class faces the rest."""
    source, random = read("covtype_93k"), np.random.default_rng(0)
    rows = random.integers(len(source.y), size=n_rows)
    X = scale(source.X)[rows]
    X[:, :_MEASURED] += 0.1 * random.standard_normal((n_rows, _MEASURED))
    return X.astype(np.float32), 1 * (source.y[rows] == np.bincount(source.y).argmax())


def shifted_fashion(n_copies):
    """Fashion-MNIST as bytes. Each further copy is rolled by a pixel, in a way of its own."""
    source = read("fashion_mnist")
    images = source.X.astype(np.uint8).reshape(-1, 28, 28)
    shifts = itertools.islice(itertools.product((0, 1, -1), repeat=2), n_copies)
    X = np.vstack([np.roll(images, shift, (1, 2)).reshape(len(images), -1) for shift in shifts])
    return X, np.tile(source.y.astype(int), n_copies)


def embeddings(n_rows, n_columns=384, n_classes=500):
    """Unit vectors, scattered around one for each class, with a falling spectrum."""
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=n_rows)
    centres = random.standard_normal((n_classes, n_columns))
    X = centres[y] + 2 * random.standard_normal((n_rows, n_columns))
    rotation = np.linalg.qr(random.standard_normal((n_columns, n_columns))).Q
    X = X / np.sqrt(1 + np.arange(n_columns) / 8) @ rotation
    return (X / np.linalg.norm(X, axis=1)[:, None]).astype(np.float32), y


class Embeddings(Data):
    """`embeddings`, with one more for each twenty as a query."""

    def load(self):
        X, y = embeddings(self.n_rows + self.n_rows // 20, self.n_columns, self.n_classes)
        X, size = X.astype(self.dtype, copy=False), self.n_rows
        return Split(X[:size], y[:size], X[size:], y[size:])


class Clusters(Data):
    """`clusters`, with one more row for each twenty as the test."""

    def load(self):
        (X, y), size = clusters(self.n_rows + self.n_rows // 20, self.n_columns), self.n_rows
        return Split(X[:size], y[:size], X[size:], y[size:])
