"""Shapes that suit no kernel, and single rows, against scikit-learn."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import is_classifier

from fastclf._models import MODELS as TABLE

from ..cases import DIGITS
from ..datasets import Data
from ..measures import best_times, header, marked, row

SHAPES = {
    "150 × 4": Data(None, 150, 4, 3),
    "900 × 3,000": Data(None, 900, 3000, 3),
    "5,000 × 40, 100 classes": Data(None, 5000, 40, 100),
    "1,021 × 67": Data(None, 1021, 67, 5),
}
# Those that cross-validate are left out, since scikit-learn's take minutes here.
MODELS = {
    own.name: own
    for own in TABLE
    if own.sklearn_module and is_classifier(own.cls()) and not own.name.endswith("CV")
}
_NOT_DEFAULT = {
    "CategoricalNB": {"min_categories": 256},
    "MLPClassifier": {"max_iter": 30, "n_iter_no_change": 30},
    "QuadraticDiscriminantAnalysis": {"solver": "eigen", "shrinkage": 0.1},
}
_BY_CHANCE = "Perceptron", "SGD", "MLP", "Tree", "Forest"  # in names whose errors swing
_ONE_ROW = 3  # the ratio that we aim for


def contenders(name):
    """Ours, and then scikit-learn's, which runs both with every core and with one."""
    peer, parameters = MODELS[name].sklearn_cls, _NOT_DEFAULT.get(name, {})
    parameters = parameters | ({"random_state": 0} if hasattr(peer(), "random_state") else {})
    threaded = [peer(n_jobs=-1, **parameters)] if hasattr(peer(), "n_jobs") else []
    return MODELS[name].cls(**parameters), peer(**parameters), *threaded


def _load(name, data):
    X, y, X_test, y_test = data.load()
    if MODELS[name].cls().__sklearn_tags__().input_tags.positive_only:
        X, X_test = abs(X), abs(X_test)
    return X, y, X_test, y_test


def _fit_and_predict(model, X, y, X_test):
    return model.fit(X, y).predict(X_test)


def _whole(name, data):
    # More rows than are timed, so that the errors can be told apart.
    X, y, X_test, y_test = _load(name, replace(data, n_rows=max(data.n_rows, 4000)))
    X, y, models = X[: data.n_rows], y[: data.n_rows], contenders(name)
    errors = [np.mean(_fit_and_predict(model, X, y, X_test) != y_test) for model in models]
    margin = 0.1 if any(part in name for part in _BY_CHANCE) else 0.01
    is_worse = bool(errors[0] > errors[1] + margin)
    queries = X_test[: len(X) // 4]
    ours, *theirs = best_times(
        *(partial(_fit_and_predict, model, X, y, queries) for model in models)
    )
    text = f"{min(theirs) / ours:.1f}×" + f", error {errors[0]:.2f} for {errors[1]:.2f}" * is_worse
    return marked(text, is_loss=min(theirs) < ours or is_worse)


def _one_row(name):
    X, y, X_test, _ = _load(name, DIGITS)
    ours, *theirs = best_times(
        *(partial(own.fit(X, y).predict, X_test[:1]) for own in contenders(name))
    )
    ratio = min(theirs) / ours
    return marked(f"{ratio:.1f}×, {ours * 1e6:.0f} µs", is_loss=ratio < 1, is_miss=ratio < _ONE_ROW)


def table():
    yield (
        "scikit-learn's time over ours, to fit and predict on generated rows × columns (1×),\n"
        f"and to predict one row of digits ({_ONE_ROW}×).\n"
    )
    yield header("Model", *SHAPES, "One row")
    with warnings.catch_warnings(action="ignore"):
        for name in MODELS:
            cells = *(_whole(name, data) for data in SHAPES.values()), _one_row(name)
            print(line := row(f"`{name}`", *cells), flush=True)
            yield line
