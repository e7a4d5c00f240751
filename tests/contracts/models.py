"""The estimators that the contracts hold. A new model adds its rows here."""

import numpy as np
import pytest
from sklearn import linear_model, svm
from sklearn.base import clone

from fastclf import SVC, Perceptron

# Each has no randomness that a row's position would change, and is solved tightly.
CLASSIFIERS = {
    "perceptron": Perceptron(max_iter=20, tol=None, shuffle=False, average=True),
    "perceptron-sigmoid": Perceptron(rule="sigmoid", max_iter=50, tol=None, shuffle=False),
    "svc": SVC(tol=1e-9),
    "svc-linear": SVC(kernel="linear", tol=1e-9),
    "svc-probability": SVC(tol=1e-9, probability=True, random_state=0),
}
# Those for which a weight of 2 is the row twice.
EXACT = ["svc", "svc-linear"]
# Those for which any cut of the rows gives the model of one epoch.
EXACT_STREAMS = [
    Perceptron(max_iter=1, tol=None, shuffle=False, average=True, penalty="l2", alpha=0.01),
    Perceptron(max_iter=1, tol=None, shuffle=False, rule="delta", eta0=0.01),
]
# Each class with defaults, and parameters that keep it busy for minutes on a large table of noise.
ENDLESS = {
    "Perceptron": {"max_iter": 10**9, "tol": None},
    "SVC": {"C": 1e6, "tol": 1e-12, "gamma": 0.01},
}
MIRRORED = {Perceptron: linear_model.Perceptron, SVC: svm.SVC}


def each(names):
    return pytest.mark.parametrize("model", list(names), indirect=True)


each_classifier = each(CLASSIFIERS)


def make(name):
    return clone(CLASSIFIERS[name])


def scores(model, X):
    """All that a model says about `X`, as one matrix of numbers."""
    methods = [name for name in ("decision_function", "predict_proba") if hasattr(model, name)]
    return np.column_stack([getattr(model, name)(X) for name in methods])
