"""The demo: the headline models beside scikit-learn's, on its bundled digits."""

import argparse
import time
from typing import Any

from numba.core import event
from sklearn import linear_model, neural_network, svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastclf

_MODELS: list[tuple[Any, Any, dict[str, Any]]] = [
    (fastclf.Perceptron, linear_model.Perceptron, {"max_iter": 20, "tol": None}),
    (fastclf.SVC, svm.SVC, {"C": 10}),
    (fastclf.MLPClassifier, neural_network.MLPClassifier, {"tol": 0.01, "random_state": 0}),
]
_LINE = "{:<16}{:>10}{:>12}{:>14}{:>12}{:>11}"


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


def _fit_seconds(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def main() -> None:
    argparse.ArgumentParser(prog="python -m fastclf", description=__doc__).parse_args()
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0, stratify=y)
    print(f"Digits: {len(X):,} rows to train on, {len(X_test)} to test. Warm fits, best of five.\n")
    results = []
    for ours, theirs, parameters in _MODELS:
        models = ours(**parameters), theirs(**parameters)
        with event.install_listener("numba:compile", _CompileNotice(ours.__name__)):
            accuracies = [model.fit(X, y).score(X_test, y_test) for model in models]
        seconds = [min(_fit_seconds(model, X, y) for _ in range(5)) for model in models]
        cells = [
            (f"{a:.1%}", f"{1000 * s:.1f} ms") for a, s in zip(accuracies, seconds, strict=True)
        ]
        results.append((ours.__name__, *cells[0], *cells[1], f"{seconds[1] / seconds[0]:.1f}x"))
    print(_LINE.format("", "fastclf", "", "scikit-learn", "", "").rstrip())
    for line in ("model", "accuracy", "fit", "accuracy", "fit", "speed-up"), *results:
        print(_LINE.format(*line))


if __name__ == "__main__":
    main()
