"""From our parameters to an unfitted counterpart, which scikit-learn can clone and fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._models import MODELS, Parameters
from . import private
from .conversion import Conversion, refusal

_CLASSES = {model.name: model for model in MODELS}
_WITHOUT_EFFECT = {"n_jobs", "verbose", "max_time"}  # on what a finished fit finds
# The values of our own parameters that give scikit-learn's behaviour.
SKLEARN_SETTINGS = {"standardize": False, "penalize_intercept": True}


def unfitted(ours: Any) -> Conversion:
    """Begin a conversion. The counterpart's parameters are still the same objects as ours."""
    name = type(ours).__name__
    cls = _CLASSES["RidgeClassifier" if name == "LSSVC" else name].sklearn_cls
    if cls is None:
        raise refusal(ours, "scikit-learn has no such model. fastclf.save stores it.")
    conversion, parameters = Conversion(ours, cls()), ours.get_params(deep=False)
    if name in _TRANSLATIONS:
        _TRANSLATIONS[name](conversion, parameters)
    defaults, lost = type(ours)().get_params(), []
    for key, value in parameters.items():
        if private.takes(conversion.theirs, key, value):
            setattr(conversion.theirs, key, value)
        elif key not in _WITHOUT_EFFECT and not any(
            key in usual and is_same(value, usual[key]) for usual in (defaults, SKLEARN_SETTINGS)
        ):
            lost.append(f"{key}={value!r}" if np.isscalar(value) or value is None else key)
    if lost:
        conversion.differs(f"It doesn't take {', '.join(lost)}, so a refit gives another model.")
    return conversion


def is_same(first: Any, second: Any) -> bool:
    """Compare two values of a parameter. Containers must be one object."""
    return first is second or bool(np.isscalar(first) and np.isscalar(second) and first == second)


def _logistic(conversion: Conversion, parameters: Parameters) -> None:
    """Our solvers are hints, and scikit-learn's each take only some problems."""
    del parameters["dual"]
    penalty, has_grid = parameters["penalty"], "l1_ratios" in parameters
    key = "l1_ratios" if has_grid else "l1_ratio"
    if penalty == "deprecated":
        given = parameters[key]
        ratios = {0} if isinstance(given, str | None) else set(np.ravel(given))
        penalty = "l2" if ratios == {0} else "l1" if ratios == {1} else "elasticnet"
    if parameters.get("C") == math.inf:
        penalty = None
    _write_penalty(conversion, parameters, penalty, key)

    if parameters["solver"] == "liblinear":
        is_binary = len(getattr(conversion.ours, "classes_", ())) == 2
        if is_binary and penalty in ("l1", "l2"):
            return
        parameters["solver"] = "lbfgs"
    if penalty in ("l1", "elasticnet"):
        parameters["solver"] = "saga"


def _write_penalty(conversion: Conversion, parameters: Parameters, penalty: Any, key: str) -> None:
    """Say it with `l1_ratio` and `C`, or before scikit-learn 1.8 with `penalty`."""
    if conversion.theirs.penalty != "deprecated":
        parameters["penalty"] = penalty
        parameters.pop("use_legacy_attributes", None)
        if penalty != "elasticnet":
            del parameters[key]
        if penalty is None:
            del parameters["C"]
        return
    del parameters["penalty"]
    if key == "l1_ratio":
        del parameters["n_jobs"]  # which is deprecated
        parameters[key] = {"l1": 1.0, "elasticnet": parameters[key]}.get(penalty, 0.0)
        parameters["C"] = parameters["C"] if penalty else math.inf
    elif penalty != "elasticnet":
        parameters[key] = (float(penalty == "l1"),)


def _without(*hints: str) -> Callable[[Conversion, Parameters], None]:
    """Leave the route to scikit-learn, where some routes refuse some problems."""

    def translate(conversion: Conversion, parameters: Parameters) -> None:
        for hint in hints:
            del parameters[hint]

    return translate


def _lssvc(conversion: Conversion, parameters: Parameters) -> None:
    if (kernel := parameters["kernel"]) != "linear":
        raise refusal(
            conversion.ours, f"scikit-learn has no counterpart of kernel={kernel!r}, only 'linear'."
        )
    ridge = {name: parameters[name] for name in ("tol", "class_weight", "random_state")}
    ridge["alpha"] = 1 / parameters["C"]
    parameters.clear()
    parameters.update(ridge)


def _svm(conversion: Conversion, parameters: Parameters) -> None:
    if parameters["kernel"] == "exponential":
        raise refusal(conversion.ours, "scikit-learn has no kernel='exponential'.")
    if not parameters.get("probability", True):
        del parameters["probability"]  # which is deprecated, even if False
    if parameters.get("decision_function_shape") == "ovo":
        breaks_ties = parameters.pop("break_ties")
        if breaks_ties and len(getattr(conversion.ours, "classes_", ())) > 2:
            conversion.differs(
                "With decision_function_shape='ovo' it can't break ties, so where votes tie, the "
                "first class wins.",
                "predict",
            )


def _mlp(conversion: Conversion, parameters: Parameters) -> None:
    given, n_hidden = parameters["activation"], np.size(parameters["hidden_layer_sizes"])
    names = {given} if isinstance(given, str) else {*conversion.ours._hidden_activations(n_hidden)}
    names = names or {"identity"}
    if len(names) > 1:
        raise refusal(conversion.ours, f"scikit-learn can't mix activations: activation={given!r}.")
    if names == {"step"}:
        raise refusal(conversion.ours, "scikit-learn has no activation='step'.")
    (parameters["activation"],) = names
    if parameters["tol"] is None:  # which means never to stop early
        parameters |= {"tol": 0.0, "n_iter_no_change": max(1, parameters["max_iter"])}


def _neighbors(conversion: Conversion, parameters: Parameters) -> None:
    metric, options = parameters["metric"], dict(parameters["metric_params"] or {})
    # scikit-learn's trees would assume the triangle inequality of any function.
    parameters["algorithm"] = "brute" if callable(metric) else "auto"
    if not callable(metric):
        parameters["metric"] = {"p": "minkowski", "infinity": "chebyshev"}.get(metric, metric)
        if "p" in options:
            parameters |= {"p": options.pop("p"), "metric_params": options or None}


def _bernoulli(conversion: Conversion, parameters: Parameters) -> None:
    """NumPy would round a Python float to the precision of `X`."""
    threshold = parameters["binarize"]
    if threshold and float(np.float32(threshold)) != threshold:
        parameters["binarize"] = np.float64(threshold)


def _lda(conversion: Conversion, parameters: Parameters) -> None:
    """scikit-learn's "lsqr" can't transform, and its "svd" can't shrink."""
    if parameters["solver"] == "lsqr" and not parameters["shrinkage"]:
        parameters |= {"solver": "svd", "shrinkage": None}


_TRANSLATIONS: dict[str, Callable[[Conversion, Parameters], None]] = {
    "LogisticRegression": _logistic,
    "LogisticRegressionCV": _logistic,
    "LinearSVC": _without("dual"),
    "RidgeClassifier": _without("solver"),
    "LSSVC": _lssvc,
    "SVC": _svm,
    "NuSVC": _svm,
    "OneClassSVM": _svm,
    "MLPClassifier": _mlp,
    "KNeighborsClassifier": _neighbors,
    "NearestNeighbors": _neighbors,
    "BernoulliNB": _bernoulli,
    "LinearDiscriminantAnalysis": _lda,
}
