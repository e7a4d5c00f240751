"""The models beside scikit-learn's, on its bundled digits."""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event
from sklearn.base import is_outlier_detector
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from .._models import MODELS, Model
from ..svm import LSSVC

_LINE = "{:<30}{:>9}{:>12}{:>14}{:>12}{:>10}"
_HEADLINE = "Perceptron", "SVC", "MLPClassifier"
_DIGITS_AS: dict[str, Callable[[Any], Any]] = {
    "rows": lambda X: X,
    "codes": lambda X: (4 * X).round(),
    "sequences": lambda X: X.reshape(-1, 8, 8),
    "bits": lambda X: X > 0.5,
}
_FOOTNOTE = (
    "\nEach transformer feeds a linear LSSVC. HopfieldNetwork's accuracy is the share of test\n"
    "images that it turns into a stored one of the same digit, and that of NearestNeighbors the\n"
    "share whose nearest training image has the same digit. That of OneClassSVM is the share of\n"
    "test images that it takes for inliers."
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


def _contenders(entry: Model) -> Iterator[Any]:
    """Yield our model, and then scikit-learn's if it has one."""
    ours = entry.cls(**entry.example)
    is_transformer = hasattr(ours, "transform") and not hasattr(ours, "predict")
    yield make_pipeline(ours, LSSVC(kernel="linear")) if is_transformer else ours
    if entry.sklearn_cls:
        yield entry.sklearn_cls(**entry.example)


def _accuracy(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> float:
    if hasattr(model.fit(X, y), "score"):
        return float(model.score(X_test, y_test))
    if hasattr(model, "kneighbors"):
        return float((y[model.kneighbors(X_test)[1][:, 0]] == y_test).mean())
    if is_outlier_detector(model):
        return float((model.predict(X_test) > 0).mean())
    digits = dict(zip(map(bytes, X), y, strict=True))
    return float(([digits.get(bytes(own)) for own in model.recall(X_test)] == y_test).mean())


def _fit_seconds(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def run(*, everything: bool) -> None:
    """Print the accuracy and the time of three models, or of all."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0, stratify=y)
    print(f"Digits: {len(X):,} rows to train on, {len(X_test)} to test. Warm fits, best of five.\n")
    lines = [["", "fastclf", "", "scikit-learn"], ["model", *["accuracy", "fit"] * 2, "speed-up"]]
    for entry in (entry for entry in MODELS if everything or entry.name in _HEADLINE):
        line, times = [entry.name], []
        rows, test_rows = map(_DIGITS_AS[entry.takes], (X, X_test))
        for model in _contenders(entry):
            with (
                event.install_listener("numba:compile", _CompileNotice(entry.name)),
                warnings.catch_warnings(action="ignore"),
            ):
                accuracy = _accuracy(model, rows, y, test_rows, y_test)
                times.append(min(_fit_seconds(model, rows, y) for _ in range(5)))
            line += f"{accuracy:.1%}", f"{1000 * times[-1]:.1f} ms"
        lines.append(line + [f"{theirs / times[0]:.1f}x" for theirs in times[1:]])
    for line in lines:
        print(_LINE.format(*line, *[""] * 3).rstrip())
    if everything:
        print(_FOOTNOTE)
