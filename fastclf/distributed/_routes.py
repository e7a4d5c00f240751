"""Which model fits on a cluster, and which way."""

from typing import Any

from .._base.generative import Generative
from ..linear import LinearSVC, Perceptron
from ..neighbors import KNeighborsClassifier
from ..neural import MLPClassifier
from ..svm import LSSVC, SVC
from ._mixing import fit_by_mixing
from ._neighbors import fit_neighbors
from ._source import DaskSource
from ._svc import fit_svc

_NYSTROEM = "LSSVC(n_centers=2000), Nyström's method"
_NEAREST = {
    "HopfieldClassifier": "NearestCentroid",
    "DecisionTreeClassifier": "BayesNetClassifier('tree')",
    "EvolvedMLPClassifier": "MLPClassifier",
    "RecurrentClassifier": "MLPClassifier on windows of the steps",
}


def learn(model: Any, source: DaskSource, n_shards: int | None, earlier: Any) -> None:
    """Train `model`, a fresh clone of `earlier`."""
    if isinstance(model, Perceptron | MLPClassifier):
        is_warm = earlier.warm_start and hasattr(earlier, "classes_")
        fit_by_mixing(model, source, n_shards, earlier if is_warm else None)
    elif isinstance(model, SVC):
        fit_svc(model, source)
    elif isinstance(model, KNeighborsClassifier):
        fit_neighbors(model, source)
    else:
        model._learn(source, is_first=True)


def require_scalable(model: Any) -> None:
    if advice := _advice(model):
        raise ValueError(f"This {type(model).__name__} can't be fitted on a cluster. Use {advice}.")


def _advice(model: Any) -> str | None:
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
    if isinstance(model, SVC | LSSVC):
        if callable(model.kernel) or model.kernel == "precomputed":
            return "a built-in kernel"
        is_scalable = isinstance(model, SVC) or model.kernel == "linear" or model.n_centers
        return None if is_scalable else _NYSTROEM
    if isinstance(model, Perceptron | MLPClassifier):
        if getattr(model, "solver", "") == "lbfgs":
            return "solver='adam'"
        return "early_stopping=False" if model.early_stopping else None
    local = "its own fit on a sample, and then distributed.transform or distributed.predict"
    return _NEAREST.get(type(model).__name__, local)
