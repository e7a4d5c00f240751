"""The models beside scikit-learn's, on its bundled digits."""

import importlib
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numba.core import event
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import fastclf

_LINE = "{:<30}{:>9}{:>12}{:>14}{:>12}{:>10}"
_QUICK = {"tol": 0.01, "random_state": 0}


class _Entry(NamedTuple):
    name: str
    home: str | None  # of scikit-learn's class of that name
    parameters: dict[str, Any]
    shaped: Callable[[Any], Any] = lambda X: X


_HEADLINE = [
    _Entry("Perceptron", "linear_model", {"max_iter": 20, "tol": None}),
    _Entry("SVC", "svm", {"C": 10}),
    _Entry("MLPClassifier", "neural_network", _QUICK),
]
_OTHERS = [
    _Entry("LinearSVC", "svm", {}),
    _Entry("KNeighborsClassifier", "neighbors", {}),
    _Entry("NearestCentroid", "neighbors", {}),
    _Entry("GaussianNB", "naive_bayes", {"var_smoothing": 0.01}),
    _Entry("MultinomialNB", "naive_bayes", {}),
    _Entry("BernoulliNB", "naive_bayes", {"binarize": 0.5}),
    _Entry("LinearDiscriminantAnalysis", "discriminant_analysis", {}),
    _Entry(
        "QuadraticDiscriminantAnalysis",
        "discriminant_analysis",
        {"solver": "eigen", "shrinkage": 0.2},
    ),
    _Entry("DecisionTreeClassifier", "tree", {"random_state": 0}),
    _Entry("LSSVC", None, {"C": 10}),
    _Entry("BayesNetClassifier", None, {"structure": "tree", "n_bins": 3}),
    _Entry("RecurrentClassifier", None, _QUICK, lambda X: X.reshape(-1, 8, 8)),
    _Entry("EvolvedMLPClassifier", None, {"max_iter": 200, "tol": None, "random_state": 0}),
    _Entry("HopfieldClassifier", None, {}),
    _Entry("HopfieldNetwork", None, {"rule": "dense"}, lambda X: X > 0.5),
    _Entry("Autoencoder", None, {"hidden_layer_sizes": 16, **_QUICK}),
    _Entry("RBFFeatures", None, {"n_centers": 300, "random_state": 0}),
    _Entry("QuadraticFeatures", None, {"compact": True}),
]
_FOOTNOTE = (
    "\nThe last three feed a linear LSSVC. HopfieldNetwork's accuracy is the share of test images\n"
    "that it turns into a stored one of the same digit."
)


class _CompileNotice(event.Listener):
    """Says so once, when a model first needs a kernel that isn't in the cache."""

    def __init__(self, name: str) -> None:
        self._notice = f"(compiling {name}'s kernels; this happens once, and they are then cached)"

    def on_start(self, _: Any) -> None:
        if self._notice:
            print(self._notice, flush=True)
            self._notice = ""

    def on_end(self, _: Any) -> None:
        pass


def _models(entry: _Entry) -> Iterator[Any]:
    ours = getattr(fastclf, entry.name)(**entry.parameters)
    is_map = hasattr(ours, "transform") and not hasattr(ours, "predict")
    yield make_pipeline(ours, fastclf.LSSVC(kernel="linear")) if is_map else ours
    if entry.home:
        yield getattr(importlib.import_module(f"sklearn.{entry.home}"), entry.name)(
            **entry.parameters
        )


def _accuracy(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> float:
    if not hasattr(model.fit(X, y), "recall"):
        return float(model.score(X_test, y_test))
    digits = dict(zip(map(bytes, X), y, strict=True))
    return float(([digits.get(bytes(own)) for own in model.recall(X_test)] == y_test).mean())


def _fit_seconds(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def run(*, everything: bool) -> None:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0, stratify=y)
    print(f"Digits: {len(X):,} rows to train on, {len(X_test)} to test. Warm fits, best of five.\n")
    lines = [["", "fastclf", "", "scikit-learn"], ["model", *["accuracy", "fit"] * 2, "speed-up"]]
    for entry in _HEADLINE + _OTHERS * everything:
        line, times, rows = [entry.name], [], entry.shaped(X)
        for model in _models(entry):
            with (
                event.install_listener("numba:compile", _CompileNotice(entry.name)),
                warnings.catch_warnings(action="ignore"),
            ):
                accuracy = _accuracy(model, rows, y, entry.shaped(X_test), y_test)
                times.append(min(_fit_seconds(model, rows, y) for _ in range(5)))
            line += f"{accuracy:.1%}", f"{1000 * times[-1]:.1f} ms"
        lines.append(line + [f"{theirs / times[0]:.1f}x" for theirs in times[1:]])
    for line in lines:
        print(_LINE.format(*line, *[""] * 3).rstrip())
    if everything:
        print(_FOOTNOTE)
