"""Which model fits on a cluster, and which way."""

from typing import Any

from sklearn.base import clone

from .._base import constraints
from .._base.generative import Generative
from .._base.weights import require_some_weight
from ..linear import LinearSVC, Perceptron
from ..neural import MLPClassifier
from ..svm import LSSVC
from ._mixing import fit_by_mixing
from ._source import DaskSource

_NYSTROEM = "LSSVC(n_centers=2000), Nyström's method"
_NEAREST = {
    "SVC": _NYSTROEM,
    "KNeighborsClassifier": f"NearestCentroid, or {_NYSTROEM}",
    "HopfieldClassifier": "NearestCentroid",
    "DecisionTreeClassifier": "BayesNetClassifier('tree')",
    "EvolvedMLPClassifier": "MLPClassifier",
    "RecurrentClassifier": "MLPClassifier on windows of the steps",
}


def fit(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, n_shards: int | None = None
) -> Any:
    """Fit `model` to a Dask array or frame, and return it, as an ordinary fitted estimator.

    Parameters
    ----------
    model : estimator
        `NearestCentroid`, a Bayes or discriminant model, a linear or Nyström `LSSVC`, or
        `LinearSVC` with its default objective: these get the result of a local fit. Or
        `Perceptron` or `MLPClassifier`, which train on shards that are averaged after each epoch.
    X : Dask array or frame of shape (n_samples, n_features)
        The training rows, in chunks of any size.
    y : column name, or Dask or local array or series of shape (n_samples,)
        The labels. A named column of `X` is no feature. A series that has the index of `X` is
        matched with its rows by that, and anything else by position, however it is chunked.
    sample_weight : column name, or array or series of shape (n_samples,), default=None
        Each row's weight, matched in the same way.
    n_shards : int or None, default=None
        How many copies train at once, for the two that are averaged. None chooses by the number
        of rows, so that a seed gives the same model on any cluster.

    Returns
    -------
    estimator
        `model` itself, fitted.
    """
    _require_scalable(model)
    constraints.check_parameters(model)
    constraints.require(
        n_shards, constraints.integer(1) | constraints.NONE, "n_shards", "distributed.fit"
    )
    fresh = clone(model)
    source = DaskSource(fresh, X, y, sample_weight)
    require_some_weight(source.weight_sums)
    if isinstance(model, Perceptron | MLPClassifier):
        is_warm = model.warm_start and hasattr(model, "classes_")
        fit_by_mixing(fresh, source, n_shards, model if is_warm else None)
    else:
        fresh._learn(source, is_first=True)
    model.__dict__ = vars(fresh)
    return model


def _require_scalable(model: Any) -> None:
    if advice := _advice(model):
        raise ValueError(f"This {type(model).__name__} can't be fitted on a cluster. Use {advice}.")


def _advice(model: Any) -> str | None:
    if isinstance(model, Generative):
        return "metric='euclidean'" if getattr(model, "metric", "") == "manhattan" else None
    if isinstance(model, LinearSVC):
        return (
            None
            if model._has_default_objective
            else "penalty='l2', loss='squared_hinge' and multi_class='ovr'"
        )
    if isinstance(model, LSSVC):
        if callable(model.kernel) or model.kernel == "precomputed":
            return "a built-in kernel"
        return None if model.kernel == "linear" or model.n_centers else _NYSTROEM
    if isinstance(model, Perceptron | MLPClassifier):
        if getattr(model, "solver", "") == "lbfgs":
            return "solver='adam'"
        return "early_stopping=False" if model.early_stopping else None
    local = "its own fit on a sample, and then distributed.transform or distributed.predict"
    return _NEAREST.get(type(model).__name__, local)
