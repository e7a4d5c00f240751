"""The table of grid searches."""

import pkgutil
from dataclasses import dataclass, replace

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline

from .case import Maker
from .cases import ADULT, COVTYPE, FASHION, LETTER, NEWS
from .datasets import Data

N_FOLDS = 5
MARGIN = 0.002  # between the two mean scores of any candidate


@dataclass(frozen=True)
class Search:
    name: str
    data: Data  # if it is raw counts, a `TfidfTransformer` goes before the model
    model: Maker
    grid: dict  # in which gamma is a multiple of the data's "scale"
    target: float | None  # the plain search's time over ours
    peer: Maker | None = None  # the plain search's model, if that isn't ours

    def ours(self, X):
        return self._make("fastclf", self.model, X)

    def plain(self, X, n_jobs):
        return self._make("sklearn.model_selection", self.peer or self.model, X, n_jobs=n_jobs)

    def _make(self, home, maker, X, **options):
        model, grid = pkgutil.resolve_name(maker.path)(**maker.parameters), dict(self.grid)
        if "gamma" in grid:
            grid["gamma"] = np.divide(grid["gamma"], X.shape[1] * X.var(dtype=float))
        if self.data.is_raw:
            model = Pipeline([("tfidf", TfidfTransformer()), ("model", model)])
            grid = {f"model__{name}": values for name, values in grid.items()}
        make = pkgutil.resolve_name(f"{home}:GridSearchCV")
        return make(model, grid, cv=N_FOLDS, error_score="raise", **options)


def _svc(name, data, target):
    grid = {"C": (0.3, 1, 3, 10, 30, 100), "gamma": (1 / 4, 1 / 2, 1, 2, 4)}
    return Search(f"svc-{name}", replace(data, n_rows=10000), Maker("fastclf:SVC"), grid, target)


def _linear(name, model):
    yield Search(f"{name}-covtype", COVTYPE, model, {"C": np.logspace(-3, 2.5, 12)}, 2)
    yield Search(f"{name}-news20", replace(NEWS, is_raw=True), model, {"C": _COSTS}, 2)


_COSTS = np.logspace(-2, 3.5, 12)
_SEARCHES = [
    _svc("fashion", FASHION, 4),
    replace(
        _svc("fashion-sklearn", FASHION, None),
        model=Maker("fastclf:SVC", {"break_ties": False}),
        peer=Maker("sklearn.svm:SVC", {"cache_size": 4000}),
    ),
    _svc("adult", ADULT, 2.5),
    _svc("letter", LETTER, 2.5),
    _svc("covtype", COVTYPE, 2.5),
    *_linear("linear-svc", Maker("fastclf:LinearSVC", {"random_state": 0})),
    *_linear("logistic", Maker("fastclf:LogisticRegression")),
    Search(
        "lssvc-letter",
        replace(LETTER, n_rows=5000),
        Maker("fastclf:LSSVC", {"kernel": "rbf"}),
        {"C": _COSTS},
        2,
    ),
    Search("ridge-fashion", FASHION, Maker("fastclf:RidgeClassifier"), {"alpha": _COSTS}, 8),
    Search(
        "knn-fashion",
        replace(FASHION, n_rows=20000),
        Maker("fastclf:KNeighborsClassifier"),
        {"n_neighbors": range(1, 30, 2), "weights": ("uniform", "distance")},
        20,
    ),
]
SEARCHES = {search.name: search for search in _SEARCHES}
USUAL_SEARCHES = [search.name for search in _SEARCHES if not search.peer]
