"""Shapes that suit no kernel, and single rows, against scikit-learn."""

import pkgutil
import warnings
from functools import partial

import numpy as np

import fastclf

from ..cases import DIGITS
from ..datasets import Data
from ..measures import header, marked, race, row

SHAPES = {
    "150 × 4": Data(None, 150, 4, 3),
    "900 × 3,000": Data(None, 900, 3000, 3),
    "5,000 × 40, 100 classes": Data(None, 5000, 40, 100),
    "1,021 × 67": Data(None, 1021, 67, 5),
}
# scikit-learn's module, and what differs from the defaults.
MODELS = {
    "Perceptron": ("linear_model", {}),
    "LinearSVC": ("svm", {}),
    "SVC": ("svm", {}),
    "MLPClassifier": ("neural_network", {"max_iter": 30, "n_iter_no_change": 30}),
    "KNeighborsClassifier": ("neighbors", {}),
    "NearestCentroid": ("neighbors", {}),
    "DecisionTreeClassifier": ("tree", {}),
    "GaussianNB": ("naive_bayes", {}),
    "MultinomialNB": ("naive_bayes", {}),
    "BernoulliNB": ("naive_bayes", {}),
    "LinearDiscriminantAnalysis": ("discriminant_analysis", {}),
    "QuadraticDiscriminantAnalysis": (
        "discriminant_analysis",
        {"solver": "eigen", "shrinkage": 0.1},
    ),
}
_ONE_ROW = 3  # the ratio that we aim for


def contenders(name):
    """scikit-learn's model and ours."""
    module, parameters = MODELS[name]
    classes = pkgutil.resolve_name(f"sklearn.{module}:{name}"), getattr(fastclf, name)
    models = [cls(**parameters) for cls in classes]
    seeding = {"random_state": 0} if hasattr(models[0], "random_state") else {}
    return [model.set_params(**seeding) for model in models]


def load(name, data):
    X, y, X_test, y_test = data.load()
    return (abs(X), y, abs(X_test), y_test) if name == "MultinomialNB" else (X, y, X_test, y_test)


def fit_and_predict(model, X, y, X_test):
    return model.fit(X, y).predict(X_test)


def _whole(name, data):
    *tables, y_test = load(name, data)
    jobs = [partial(fit_and_predict, model, *tables) for model in contenders(name)]
    their_error, our_error = (np.mean(job() != y_test) for job in jobs)
    theirs, ours = race(*jobs)
    # Three standard errors of a difference between two coins.
    is_worse = our_error > their_error + 3 * (0.5 / len(y_test)) ** 0.5
    return marked(
        f"{theirs / ours:.1f}×" + ", less accurate" * int(is_worse),
        is_loss=theirs < ours or is_worse,
    )


def _one_row(name):
    X, y, X_test, _ = load(name, DIGITS)
    jobs = [partial(model.fit(X, y).predict, X_test[:1]) for model in contenders(name)]
    theirs, ours = race(*jobs)
    text = f"{theirs / ours:.1f}×, {ours * 1e6:.0f} µs"
    return marked(text, is_loss=theirs < ours, is_miss=theirs < _ONE_ROW * ours)


def table():
    yield (
        "scikit-learn's time over ours, to fit and predict on generated rows × columns (1×),\n"
        f"and to predict one row of digits ({_ONE_ROW}×).\n"
    )
    yield header("Model", *SHAPES, "One row")
    with warnings.catch_warnings(action="ignore"):
        for name in MODELS:
            yield row(
                f"`{name}`", *(_whole(name, data) for data in SHAPES.values()), _one_row(name)
            )
