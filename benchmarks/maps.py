"""Gram matrices and feature maps, ours and the others', behind one `fit` and `transform`."""

import numpy as np
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import PolynomialFeatures

from fastclf import gram
from fastclf.reference import least_squares, svm


class Gram:
    def __init__(self, kernel="rbf", n_centers=None, n_jobs=None):
        self.kernel, self.n_centers, self.n_jobs = kernel, n_centers, n_jobs

    def fit(self, X, y):
        self.centres = X[: self.n_centers]
        return self

    def transform(self, X):
        return gram(X, self.centres, self.kernel, n_jobs=self.n_jobs)


class SklearnGram(Gram):
    def transform(self, X):
        return pairwise_kernels(X, self.centres, self.kernel)


class NumpyGram(Gram):
    def transform(self, X):
        return svm.gram(X, self.centres, self.kernel, 1 / X.shape[1])


class SklearnQuadratic(PolynomialFeatures):
    """As many columns as our compact form, without its √2."""

    def __init__(self, compact=True):
        super().__init__(include_bias=False)
        self.compact = compact


class NumpyQuadratic:
    def __init__(self, compact):
        self.compact = compact

    def fit(self, X, y):
        return self

    def transform(self, X):
        return least_squares.quadratic_features(np.asarray(X), self.compact)
