"""Our model for scikit-learn's parameters, and its fit."""

import inspect
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.utils.validation import validate_data

from .._models import Model
from ..io._sklearn import private
from ..io._sklearn.conversion import Conversion
from ..io._sklearn.convert import copy_fitted_state
from ..io._sklearn.parameters import SKLEARN_SETTINGS, is_same
from . import _departures, _forests


class Refusal(Exception):
    """The reason to leave a call to scikit-learn."""


def namesake(entry: Model, model: Any) -> Any:
    """Return our unfitted model of the problem that scikit-learn's `model` stands for."""
    if sklearn.get_config()["array_api_dispatch"]:
        raise Refusal("array_api_dispatch is on")
    ours: Any = _forests.CLASSES.get(entry.name, entry.cls)()
    vars(ours).update({name: own for name, own in SKLEARN_SETTINGS.items() if name in vars(ours)})
    for name, parameter in inspect.signature(type(model)).parameters.items():
        value = getattr(model, name)
        # We might call a function with other arguments, or use up the splits and then give up.
        if callable(value) or isinstance(value, Iterator):
            raise Refusal(f"{name} is a function or an iterator")
        if _takes(ours, name, value):
            setattr(ours, name, value)
        elif not is_same(value, parameter.default):  # another version's may stand for "not used"
            raise Refusal(f"fastclf doesn't take {name}={reprlib.repr(value)}")
    return ours


def _takes(ours: Any, name: str, value: Any) -> bool:
    constraint = ours._constraints.get(name)
    return name in vars(ours) and (constraint is None or constraint.accepts(value))


def fit(entry: Model, model: Any, X: Any, /, *arguments: Any, **keywords: Any) -> None:
    """Give `model` the attributes of a fit. An error leaves it as it was."""
    if getattr(model, "warm_start", False):
        raise Refusal("warm_start goes on from scikit-learn's state")
    if private.has_callbacks(model):
        raise Refusal("it has callbacks")
    private.check_parameters(model)
    call = inspect.signature(type(model).fit).bind(model, X, *arguments, **keywords)
    if sparse.issparse(call.arguments.get("y")):
        raise Refusal("y is sparse, as the predictions must then be")
    if reason := _departures.other_problem(model, call.arguments.get("sample_weight")):
        raise Refusal(reason)
    ours, theirs = namesake(entry, model), type(model)(**model.get_params(deep=False))
    if entry.family == "tree":
        X = _as_trees_see_it(theirs, X)
    if getattr(model, "gamma", None) == "scale" and model.kernel != "precomputed":
        ours.gamma = _departures.scale_gamma(X)
    ours.fit(X, *arguments, **keywords)
    _departures.match_labels(ours)

    # This checks the result under the user's own parameters, which `to_sklearn` would change.
    copy_fitted_state(conversion := Conversion(ours, theirs))
    if conversion.unchecked - {"transform"}:
        raise Refusal(" ".join(conversion.differences))
    if sparse.issparse(X):
        theirs.predict(sparse.csr_array((1, X.shape[1])))  # fails if it takes only dense rows
    if entry.name in _forests.CLASSES:
        _forests.copy_bootstrap(ours, theirs)
    _departures.match_attributes(ours, theirs, X)
    model.__dict__ = private.kept_by_refit(model) | vars(theirs)


def _as_trees_see_it(theirs: Any, X: Any) -> Any:
    """Round to float32, so that we part no rows that scikit-learn's prediction can't tell apart."""
    finite = sparse.issparse(X) or "allow-nan"
    return validate_data(theirs, X, accept_sparse=True, dtype=np.float32, ensure_all_finite=finite)
