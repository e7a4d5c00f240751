"""The benchmarks' data: read from the folder `FASTCLF_DATA`, downloaded, or generated."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, minmax_scale


class Split(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any


class UnavailableError(Exception):
    """The data set is not in the folder, and scikit-learn has no fetcher for it."""


@dataclass(frozen=True)
class Data:
    """A data set by its file's name, or a generated one where that is None."""

    name: str | None
    n_rows: int
    n_columns: int
    n_classes: int
    dtype: type = np.float32
    is_sparse: bool = False
    is_categorical: bool = False
    is_raw: bool = False  # whether it stays unscaled
    asks_all_rows: bool = False  # whether the queries are the training rows, too many for a cache
    longest: int = 0  # where the rows are sequences, their most steps

    def stand_in(self, most_rows):
        """Generated data of the same width and classes, which needs no download."""
        return replace(self, name=None, n_rows=min(self.n_rows, most_rows))

    def load(self):
        X, y, X_test, y_test = read(self.name) if self.name else self._generate()
        X, y = X[: self.n_rows], y[: self.n_rows]
        if self.longest:
            X, X_test = ([steps.astype(self.dtype) for steps in part] for part in (X, X_test))
            return Split(X, y, X_test, y_test)
        if self.asks_all_rows:
            X_test, y_test = X, y
        if self.is_categorical:
            X, X_test = X.round(), X_test.round()
        elif self.name == "fashion_mnist" and not self.is_raw:
            X, X_test = X / 255, X_test / 255
        elif not self.is_raw:
            scaler = (TfidfTransformer() if self.is_sparse else StandardScaler()).fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        layout = {} if self.is_sparse else {"order": "C"}
        return Split(X.astype(self.dtype, **layout), y, X_test.astype(self.dtype, **layout), y_test)

    def _generate(self):
        n_rows = self.n_rows + self.n_rows // 4
        if self.is_sparse:
            X, y = _documents(n_rows, self.n_columns, self.n_classes)
        elif self.longest:
            X, y = _drifts(n_rows, self.n_columns, self.n_classes, self.longest)
        else:
            X, y = datasets.make_classification(
                n_rows,
                self.n_columns,
                n_informative=min(self.n_columns, max(8, self.n_columns // 2), 100),
                n_redundant=0,
                n_classes=self.n_classes,
                random_state=0,
            )
            X = np.rint(255 * minmax_scale(X)) if self.is_raw else X
        return Split(X[: self.n_rows], y[: self.n_rows], X[self.n_rows :], y[self.n_rows :])


class Halves(Data):
    """The first half of the classes against the rest."""

    def load(self):
        X, y, X_test, y_test = super().load()
        half = (y.max() + 1) // 2
        return Split(X, 1 * (y < half), X_test, 1 * (y_test < half))


class Flags(Data):
    """Generated columns of 0 and 1, of which a quarter are 1."""

    def load(self):
        X, y, X_test, y_test = super().load()
        cuts = np.quantile(X, 0.75, axis=0)
        return Split((cuts < X).astype(self.dtype), y, (X_test > cuts).astype(self.dtype), y_test)


class Patterns(Data):
    """Random patterns of ±1. The test is 1,000 of them with a tenth of their bits flipped."""

    def load(self):
        random = np.random.default_rng(0)
        patterns = random.choice(np.array([-1, 1], self.dtype), (self.n_rows, self.n_columns))
        truths = patterns[np.arange(1000) % self.n_rows]
        flips = random.permuted(np.indices(truths.shape)[1] < self.n_columns / 10, axis=1)
        return Split(patterns, patterns, np.where(flips, -truths, truths), truths)


def _documents(n_rows, n_words, n_classes, length=200):
    """Word counts with Zipf's law, where each class has its own use of a third of the words."""
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=n_rows)
    words = (n_words ** random.random((n_rows, length))).astype(int)
    words = (words + 101 * y[:, None] * (words % 3 == 0)) % n_words
    at = np.arange(words.size, dtype=np.int32) // length, words.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(words.size), at), (n_rows, n_words)), y


def _drifts(n_sequences, n_features, n_classes, longest):
    """Random walks of unequal lengths, where each class drifts its own way."""
    random = np.random.default_rng(0)
    y, ways = random.integers(n_classes, size=n_sequences), random.random((n_classes, n_features))
    lengths = random.integers(longest // 4, longest + 1, n_sequences)
    moves = (random.normal(size=(n, n_features)) + ways[c] for n, c in zip(lengths, y, strict=True))
    return [steps.cumsum(axis=0) for steps in moves], y


def read(name):
    """The data set as it is published, unscaled."""
    if name == "digits":
        X, X_test, y, y_test = train_test_split(
            *datasets.load_digits(return_X_y=True), random_state=0
        )
        return Split(X, y, X_test, y_test)
    folder = os.environ.get("FASTCLF_DATA")
    if not folder:
        return _download(name)
    if name == "a9a":
        paths = [Path(folder, file) for file in ("a9a", "a9a.t")]
        X, y, X_test, y_test = datasets.load_svmlight_files(paths)
        return Split(X, 1 * (y > 0), X_test, 1 * (y_test > 0))
    with np.load(Path(folder) / f"{name}.npz") as arrays:

        def table(key):
            if (lengths := arrays.get(key.replace("X", "lengths"))) is not None:
                return [steps[:n] for steps, n in zip(arrays[key], lengths, strict=True)]
            if key in arrays:
                return arrays[key].astype(np.float64)
            parts = tuple(arrays[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
            return sparse.csr_matrix(parts, tuple(arrays[f"{key}_shape"]))

        return Split(table("X_train"), arrays["y_train"], table("X_test"), arrays["y_test"])


# OpenML's name and version, and how many of the first rows are for training.
_OPENML = {
    "fashion_mnist": ("Fashion-MNIST", 1, 60000),
    "adult": ("adult", 2, 32561),
    "letter": ("letter", 1, 15000),
    "pendigits": ("pendigits", 1, 7494),
}


def _download(name):
    if name == "news20_counts":
        train, test = (datasets.fetch_20newsgroups(subset=part) for part in ("train", "test"))
        words = CountVectorizer().fit(train.data)
        return Split(
            words.transform(train.data), train.target, words.transform(test.data), test.target
        )
    if name == "covtype_93k":
        X, y = datasets.fetch_covtype(return_X_y=True)
        X, X_test, y, y_test = train_test_split(
            X, y, train_size=74369, test_size=18593, random_state=0
        )
        return Split(X, y, X_test, y_test)
    if name not in _OPENML:
        raise UnavailableError(f"{name} can't be downloaded: put it in the folder FASTCLF_DATA")
    import pandas as pd

    title, version, n_train = _OPENML[name]
    frame, target = datasets.fetch_openml(title, version=version, as_frame=True, return_X_y=True)
    X, y = pd.get_dummies(frame).to_numpy(np.float64), pd.factorize(target, sort=True)[0]
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])
