"""Peers that need some lines to look like our estimators."""

import os
import pkgutil

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline


def _scale(X):
    return 1 / (X.shape[1] * float(X.var()))


class Liblinear:
    """With the solver and the tolerance that scikit-learn picks."""

    def __init__(self, C):
        from liblinear import liblinearutil

        self._library, self.C = liblinearutil, C

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        options = f"-s {1 if X.shape[0] < X.shape[1] else 2} -c {self.C} -B 1 -e 1e-4 -q"
        self._model = self._library.train(codes, sparse.csr_matrix(X), options)
        return self

    @property
    def _weights(self):
        model, n_units = self._model, len(self.classes_) if len(self.classes_) > 2 else 1
        weights = np.ctypeslib.as_array(model.w, (model.nr_feature + 1, n_units)).T
        order = np.argsort(model.get_labels())
        return weights[order] if n_units > 1 else weights if order[0] else -weights

    @property
    def coef_(self):
        return self._weights[:, :-1]

    @property
    def intercept_(self):
        return self._weights[:, -1]

    def predict(self, X):
        scores = X @ self.coef_.T + self.intercept_
        return self.classes_[
            scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)
        ]


class _BinaryLogistic:
    """A peer that states its penalty in terms of its own."""

    library: str

    def __init__(self, C=1.0, l1_ratio=0):
        self._library, self.C, self.l1_ratio = pkgutil.resolve_name(self.library), C, l1_ratio

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._model = model = self._make(len(y)).fit(X, codes)
        self.coef_, self.intercept_ = np.ravel(model.coef_), np.ravel(model.intercept_)
        return self

    def predict(self, X):
        return self.classes_[1 * (self._model.predict(X) > 0.5)]


class Glum(_BinaryLogistic):
    library = "glum:GeneralizedLinearRegressor"

    def _make(self, n_rows):
        return self._library(family="binomial", alpha=1 / (self.C * n_rows), l1_ratio=0)


class Skglm(_BinaryLogistic):
    """At its default `tol` it ends a tenth above the minimum."""

    library = "skglm:SparseLogisticRegression"

    def _make(self, n_rows):
        return self._library(alpha=1 / (self.C * n_rows), tol=1e-5)


class SnapML(_BinaryLogistic):
    library = "snapml:LogisticRegression"

    def _make(self, n_rows):
        penalty = {"penalty": "l1", "dual": False} if self.l1_ratio else {}
        n_jobs = 1 << os.cpu_count().bit_length() - 1  # it takes only powers of 2
        return self._library(regularizer=1 / self.C, fit_intercept=True, n_jobs=n_jobs, **penalty)


class SnapForest:
    """With exact splits, and scikit-learn's depth and leaves."""

    def __init__(self, **parameters):
        forest = pkgutil.resolve_name("snapml:RandomForestClassifier")
        self._model = forest(max_features="sqrt", n_jobs=os.cpu_count(), **parameters)

    def fit(self, X, y):
        self._model.fit(X, y)
        return self

    def predict(self, X):
        return self._model.predict(X)


class YdfForest:
    """With scikit-learn's depth and leaves, and without the out-of-bag scores."""

    def __init__(self, n_estimators, random_state):
        self._learner = pkgutil.resolve_name("ydf:RandomForestLearner")(
            label="y",
            num_trees=n_estimators,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            random_seed=random_state,
        )

    def fit(self, X, y):
        self._model = self._learner.train({"x": X, "y": y}, verbose=0)
        return self

    def predict(self, X):
        shares = self._model.predict({"x": X})
        best = shares.argmax(axis=1) if shares.ndim > 1 else 1 * (shares > 0.5)
        return np.array(self._model.label_classes(), int)[best]


class Lazy:
    """Puts a model's fit off until it has to predict."""

    def __init__(self, path, **parameters):
        self.model = pkgutil.resolve_name(path)(**parameters)

    def fit(self, X, y):
        self._data = X, y
        return self

    def fit_predict(self, X):
        return self.model.fit(*self._data).predict(X)


class LazySearch(Lazy):
    """The same for a search, whose answer is judged by the label of the nearest row."""

    def fit_predict(self, X):
        rows, y = self._data
        return y[self.model.fit(rows).kneighbors(X)[1][:, 0]]


class FaissCosine:
    """Five neighbours from its exact index of inner products, among rows of unit length."""

    def __init__(self):
        import faiss

        self._library = faiss

    def fit(self, X):
        self._index = self._library.IndexFlatIP(X.shape[1])
        self._index.add(self._units(X))
        return self

    def kneighbors(self, X):
        products, rows = self._index.search(self._units(X), 5)
        return 1 - products, rows

    def _units(self, X):
        self._library.normalize_L2(X := X.copy())
        return X


class Faiss:
    """The vote of five neighbours from its exact index."""

    def __init__(self):
        import faiss

        self._library = faiss

    def fit(self, X, y):
        self._classes, self._codes = np.unique(y, return_inverse=True)
        self._index = self._empty_index(X)
        self._index.add(X)
        return self

    def _empty_index(self, X):
        return self._library.IndexFlatL2(X.shape[1])

    def predict(self, X):
        codes, size = self._codes[self._index.search(X, 5)[1]], len(self._classes)
        votes = np.bincount(
            (codes + size * np.arange(len(X))[:, None]).ravel(), None, size * len(X)
        )
        return self._classes[votes.reshape(-1, size).argmax(axis=1)]


class FaissPanorama(Faiss):
    """Its exact index that rules rows out by their first principal components, in eight levels."""

    def _empty_index(self, X):
        n_columns = X.shape[1]
        index = self._library.index_factory(n_columns, f"PCA{n_columns},FlatL2Panorama8")
        index.train(X)
        return index


class KernelRidgeClassifier:
    def __init__(self, C):
        self.C = C

    def fit(self, X, y):
        self._classes = np.unique(y)
        targets = np.where(y[:, None] == self._classes, 1, -1).astype(X.dtype)
        self._model = KernelRidge(1 / self.C, kernel="rbf", gamma=_scale(X)).fit(X, targets)
        return self

    def predict(self, X):
        return self._classes[self._model.predict(X).argmax(axis=1)]


class NystroemClassifier:
    def __init__(self, C, n_centers, random_state):
        self._map = Nystroem(n_components=n_centers, random_state=random_state)
        self._model = make_pipeline(self._map, RidgeClassifier(1 / C))

    def fit(self, X, y):
        self._map.gamma = _scale(X)
        self._model.fit(X, y)
        return self

    def predict(self, X):
        return self._model.predict(X)
