"""Data that every model takes, and the comparison of a model with its counterpart."""

import pickle
import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ...samples import clusters

SCORES = "decision_function", "predict_proba", "predict_joint_log_proba", "score_samples"


def data(n_classes=3):
    """Return rows from 0 to 4, their labels, and other such rows."""
    X, y = clusters(200, 5, n_classes, zeros=0.1)
    X = 4 * np.tanh(abs(X) / 2)
    return X[:120], y[:120], X[120:]


def fitted(model, X=None, y=None, **params):
    return clone(model).fit(*(data()[:2] if X is None else (X, y)), **params)


def refit(theirs, X, y):
    """Fit, whatever scikit-learn says of its own solvers and of the defaults it means to change."""
    with warnings.catch_warnings(), np.errstate(divide="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "(?s).*(will change|will be simpl)", FutureWarning)
        warnings.filterwarnings("ignore", "Parameter p is found")  # where its predict wrote it
        return theirs.fit(X, y)


@np.errstate(divide="ignore")  # scikit-learn takes the logarithm of a prior of 0
def assert_same(ours, theirs, X, tolerance=1e-7, but=()):
    assert b"fastclf" not in pickle.dumps(theirs)
    if hasattr(ours, "predict") and "predict" not in but:
        assert_array_equal(theirs.predict(X), ours.predict(X), strict=True)
    for method in {*SCORES, "transform", "kneighbors", "apply"} - {*but}:
        if hasattr(ours, method) and (method, type(ours).__name__) != (
            "transform",
            "MLPClassifier",
        ):
            found = getattr(theirs, method)(X)
            assert_allclose(found, getattr(ours, method)(X), tolerance, tolerance, err_msg=method)
