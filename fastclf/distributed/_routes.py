"""Which model fits on a cluster, and which way."""

import functools
from collections.abc import Callable
from typing import Any

from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._base.generative import Generative
from ..linear import LinearSVC, LogisticRegression, Perceptron
from ..neighbors import KNeighborsClassifier
from ..neural import MLPClassifier
from ..svm import LSSVC, SVC, NuSVC, RidgeClassifier, RidgeClassifierCV
from ..tree._forest import Forest
from ._forest import fit_forest
from ._mixing import fit_by_mixing
from ._neighbors import fit_neighbors
from ._source import DaskSource
from ._svc import fit_svc

_NYSTROEM = "LSSVC(n_centers=2000), Nyström's method"
_NEAREST = {
    "SGDClassifier": "LogisticRegression or LinearSVC",
    "LogisticRegressionCV": "its own fit on a sample, and then LogisticRegression with that C_",
    "HopfieldClassifier": "NearestCentroid",
    "NearestNeighbors": "KNeighborsClassifier, which has kneighbors too, with any labels",
    "DecisionTreeClassifier": "RandomForestClassifier",
    "ExtraTreeClassifier": "ExtraTreesClassifier",
    "EvolvedMLPClassifier": "MLPClassifier",
    "RecurrentClassifier": "MLPClassifier on windows of the steps",
}


def route_of(model: Any, n_shards: int | None, earlier: Any) -> Callable[[DaskSource], None]:
    """Return what trains `model`, a fresh clone of `earlier`.

    The caller runs it, so that warnings count as many frames to the user's as in a local fit.
    """
    if isinstance(model, Perceptron | MLPClassifier):
        start = earlier if earlier.warm_start and hasattr(earlier, "classes_") else None
        return functools.partial(fit_by_mixing, model, n_shards=n_shards, earlier=start)
    if isinstance(model, SVC | NuSVC):
        return functools.partial(fit_svc, model)
    if isinstance(model, KNeighborsClassifier):
        return functools.partial(fit_neighbors, model)
    if isinstance(model, Forest):
        return functools.partial(fit_forest, model, earlier=earlier)
    return functools.partial(model._learn, is_first=True)


def require_scalable(model: Any) -> None:
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        raise ValueError(
            "A search spreads its candidates over the cluster, and not its rows. Call its own fit "
            "on rows in memory, within `with joblib.parallel_config(backend='dask')`."
        )
    if advice := _advice(model):
        raise ValueError(f"This {type(model).__name__} can't be fitted on a cluster. Use {advice}.")


def _advice(model: Any) -> str | None:
    if isinstance(model, LogisticRegression | RidgeClassifier | Forest):
        return None
    if isinstance(model, RidgeClassifierCV):
        return (
            None if model._needs_only_sums else "cv=None, scoring=None and store_cv_results=False"
        )
    if isinstance(model, Generative):
        return "metric='euclidean'" if getattr(model, "metric", "") == "manhattan" else None
    if isinstance(model, KNeighborsClassifier):
        return "a metric of the rows" if model.metric == "precomputed" else None
    if isinstance(model, LinearSVC):
        return (
            None
            if model._has_default_objective
            else "penalty='l2', loss='squared_hinge' and multi_class='ovr'"
        )
    if isinstance(model, SVC | NuSVC | LSSVC):
        if callable(model.kernel) or model.kernel == "precomputed":
            return "a built-in kernel"
        is_scalable = not isinstance(model, LSSVC) or model.kernel == "linear" or model.n_centers
        return None if is_scalable else _NYSTROEM
    if isinstance(model, Perceptron | MLPClassifier):
        if getattr(model, "solver", "") == "lbfgs":
            return "solver='adam'"
        return "early_stopping=False" if model.early_stopping else None
    local = "its own fit on a sample, and then distributed.transform or distributed.predict"
    return _NEAREST.get(type(model).__name__, local)
