"""`to_sklearn`."""

import copy
import warnings
from collections.abc import Callable
from itertools import pairwise
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._base.state import is_ours
from . import bayes, linear, neighbors, neural, private, svm, tree
from .check import check
from .conversion import Conversion, refusal
from .copying import copy_with, rows_by_model
from .parameters import unfitted
from .searches import GRIDS, translated_grid

_FAMILIES: dict[str, Callable[[Conversion], None]] = {
    "LogisticRegression": linear.hyperplanes,
    "LogisticRegressionCV": linear.hyperplanes,
    "LinearSVC": linear.hyperplanes,
    "Perceptron": linear.stochastic,
    "SGDClassifier": linear.stochastic,
    "RidgeClassifier": linear.ridge,
    "RidgeClassifierCV": linear.ridge,
    "LSSVC": linear.ridge,
    "SVC": svm.machine,
    "NuSVC": svm.machine,
    "OneClassSVM": svm.machine,
    "MLPClassifier": neural.network,
    "KNeighborsClassifier": neighbors.search,
    "NearestNeighbors": neighbors.search,
    "NearestCentroid": neighbors.centroids,
    "GaussianNB": bayes.gaussian,
    "MultinomialNB": bayes.multinomial,
    "BernoulliNB": bayes.bernoulli,
    "ComplementNB": bayes.complement,
    "CategoricalNB": bayes.categorical,
    "LinearDiscriminantAnalysis": bayes.linear_discriminant,
    "QuadraticDiscriminantAnalysis": bayes.quadratic_discriminant,
    "DecisionTreeClassifier": tree.tree,
    "ExtraTreeClassifier": tree.tree,
    "RandomForestClassifier": tree.forest,
    "ExtraTreesClassifier": tree.forest,
}
# Attributes that scikit-learn's models lack, or work out from others.
_NOT_COPIED = {
    *("objective_", "duality_gap_", "penalize_intercept_", "n_support_"),
    *("mistake_curve_", "validation_losses_"),
}
_DENSE_ONLY = {
    "GaussianNB",
    "CategoricalNB",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
}


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Return a fitted scikit-learn estimator that predicts the same, and needs no fastclf.

    Each converted model is checked against ours on a few rows. `model` isn't changed, and shares no
    array with the result.

    Parameters
    ----------
    model : estimator
        A fitted model that has a namesake in scikit-learn, or linear `LSSVC`. Or a pipeline, a
        search or any other meta-estimator around such models.
    X : {array-like, sparse matrix} of shape (n_samples, n_features), optional
        Rows as `model` takes them, best the training rows. Some of them join the check. Trees get
        thresholds that keep all of them on their sides in float32, or a warning where none can.

    Returns
    -------
    estimator
        A copy of `model`, in which each of fastclf's parts is scikit-learn's.

    Raises
    ------
    ValueError
        If a part has no counterpart, or fails the check.

    Warns
    -----
    UserWarning
        If a counterpart differs, and how.

    Examples
    --------
    >>> from fastclf import GaussianNB, to_sklearn
    >>> plain = to_sklearn(GaussianNB().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]))
    >>> type(plain).__module__, plain.predict([[4]]).tolist()
    ('sklearn.naive_bayes', ['b'])
    """
    check_is_fitted(model)
    converter = _Converter({} if X is None else rows_by_model(model, X))
    result = converter.copy(model)
    for message in converter.differences:
        warnings.warn(message, stacklevel=2)
    return result


class _Converter:
    """Converts each part once, so that what was one object stays one."""

    def __init__(self, given: dict[int, Any]) -> None:
        self._given = given
        self._done: dict[int, tuple[Any, Any]] = {}  # with the part, so that its id stays its own
        self.differences: dict[str, None] = {}

    def copy(self, whole: Any) -> Any:
        return copy_with(whole, self._replacement)

    def _replacement(self, part: Any) -> Any:
        if id(part) in self._done:
            return self._done[id(part)][1]
        if isinstance(part, type | FunctionType):
            _refuse_our_code(part)
        elif isinstance(part, Pipeline):
            self._check_steps([step for _, step in part.steps])
        elif isinstance(part, BaseEstimator):
            if is_ours(part):
                return self._model(part)
            if grids := vars(part).keys() & GRIDS:
                return self._search(part, *grids)
        return None

    def _model(self, ours: Any) -> Any:
        conversion = unfitted(ours)
        theirs = conversion.theirs
        self._done[id(ours)] = ours, theirs
        vars(theirs).update(self.copy(theirs.get_params(deep=False)))
        private.copy_settings(ours, theirs)
        if any(map(_is_fitted_attribute, vars(ours))):
            conversion.given = self._given.get(id(ours))
            with warnings.catch_warnings(action="ignore"):  # of rows that the user never gave
                copy_fitted_state(conversion)
        self._note(conversion)
        return theirs

    def _search(self, search: Any, grid: str) -> Any:
        cls = type(search)
        if cls.__module__.startswith("fastclf."):
            cls = next(own for own in cls.__mro__ if own.__module__.startswith("sklearn."))
        _refuse_our_code(cls)
        theirs = object.__new__(cls)
        self._done[id(search)] = search, theirs
        state = vars(search) | {grid: translated_grid(search, grid, self._note)}
        theirs.__dict__ = self.copy(state)
        return theirs

    def _check_steps(self, steps: list[Any]) -> None:
        """Notice what our models do in a pipeline, and their counterparts don't."""
        for step, following in pairwise(steps):
            if is_ours(step) and getattr(self._replacement(step), "solver", None) == "lsqr":
                raise refusal(step, "scikit-learn's can't transform under 'lsqr'. Use 'eigen'.")
            if is_ours(step) and not hasattr(self._replacement(step), "transform"):
                raise refusal(step, "scikit-learn's has no transform, so it must be the last step.")
            name = type(following).__name__
            if is_ours(following) and name in _DENSE_ONLY and _gives_sparse_rows(step):
                raise refusal(
                    following,
                    f"scikit-learn's takes no sparse rows, which the {type(step).__name__} before "
                    "it gives. Make them dense, and fit again.",
                )

    def _note(self, conversion: Conversion) -> None:
        name = type(conversion.theirs).__name__
        for how in conversion.differences:
            self.differences[f"scikit-learn's {name} differs from ours. {how}"] = None


def copy_fitted_state(conversion: Conversion) -> None:
    """Give the counterpart our fitted state, and check it."""
    ours, theirs = conversion.ours, conversion.theirs
    names = {*filter(_is_fitted_attribute, vars(ours))} - _NOT_COPIED - {"tree_"}
    if hasattr(theirs, "kernel"):
        names -= {"coef_"}
    vars(theirs).update(copy.deepcopy({name: vars(ours)[name] for name in sorted(names)}))
    with np.errstate(all="ignore"):  # a prior of 0 has no logarithm
        _FAMILIES[type(ours).__name__](conversion)
        check(conversion)


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _gives_sparse_rows(step: Any) -> bool:
    """Tell whether it is an encoder, a `ColumnTransformer` or a text vectoriser that does."""
    is_text = type(step).__module__ == "sklearn.feature_extraction.text"
    return is_text or any(getattr(step, own, False) for own in ("sparse_output", "sparse_output_"))


def _refuse_our_code(code: Any) -> None:
    """Refuse a function or a class that couldn't be unpickled without fastclf."""
    if any(
        (own.__module__ or "").startswith("fastclf.") for own in getattr(code, "__mro__", [code])
    ):
        raise ValueError(
            f"to_sklearn can't convert {code.__module__}.{code.__qualname__}, which needs fastclf. "
            "It takes fastclf's own models, but not their subclasses, nor its functions."
        )
