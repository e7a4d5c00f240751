"""Where our classes depart from scikit-learn's on purpose, an unchanged program must not."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array, get_tags

_STOCHASTIC = {"Perceptron", "SGDClassifier"}
_RIDGE = {"RidgeClassifier", "RidgeClassifierCV"}
_BAYES = {"GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"}
_LDA = "LinearDiscriminantAnalysis"
# These make an array of strings of labels that are Python objects, as pandas holds text.
_WITH_STRING_LABELS = {*_STOCHASTIC, *_RIDGE, *_BAYES, _LDA, "MLPClassifier"}
_SLIGHT_SMOOTHING = 1e-9  # GaussianNB's default


def other_problem(model: Any, weights: Any) -> str | None:
    """Say why our class would solve another problem than `model` stands for, if it would."""
    name, class_weight = type(model).__name__, getattr(model, "class_weight", None)
    if name == "NuSVC" and class_weight is not None:
        return "fastclf counts class_weight, which scikit-learn's NuSVC ignores"
    if weights is None:
        return None
    if isinstance(class_weight, str):
        return f"fastclf counts sample_weight in class_weight={class_weight!r}"
    if name == "GaussianNB" and model.var_smoothing > _SLIGHT_SMOOTHING:
        return "fastclf counts sample_weight in var_smoothing"
    if name == "CategoricalNB" and not np.all(weights):
        return "fastclf leaves out the categories that only rows of weight 0 have"
    return None


def scale_gamma(X: Any) -> float:
    """Return gamma="scale" from all values alike, whatever their weights and columns' means."""
    X = check_array(X, accept_sparse="csr", dtype=float)
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return 1 / (X.shape[1] * variance) if variance else 1.0


def match_labels(ours: Any) -> None:
    """Give the classes the type that scikit-learn's predictions have."""
    if type(ours).__name__ in _WITH_STRING_LABELS and ours.classes_.dtype == object:
        ours.classes_ = np.array(ours.classes_.tolist())


def match_attributes(ours: Any, theirs: Any, X: Any) -> None:
    """Make a converted model give the outputs that scikit-learn's own fit would."""
    name = type(theirs).__name__
    if name == "NearestCentroid":  # the conversion kept our scores, with one unit for all columns
        theirs.within_class_std_dev_ = ours.within_class_std_dev_
    if name == _LDA and theirs.solver == "svd":  # which has no axis beyond the rank
        theirs.scalings_ = theirs.scalings_[:, theirs.scalings_.any(axis=0)]
    if _keeps_float32(theirs) and _is_float32(X):
        _round_to_float32(theirs)


def _keeps_float32(model: Any) -> bool:
    """Tell whether scikit-learn's fit to float32 rows has float32 weights, and so outputs."""
    name, solver = type(model).__name__, getattr(model, "solver", None)
    if name == "GaussianNB" or (name == "LogisticRegression" and solver == "lbfgs"):
        return get_tags(model).array_api_support  # which came in the same version
    return name in {*_STOCHASTIC, *_RIDGE, _LDA, "LogisticRegression"} and solver != "liblinear"


def _round_to_float32(model: Any) -> None:
    exempt = {"classes_", *model.get_params(deep=False)}
    if type(model).__name__ in _STOCHASTIC and len(model.classes_) == 2 and not model.average:
        exempt.add("intercept_")  # which its solver returns as a Python float
    for name, value in vars(model).items():
        if isinstance(value, np.ndarray) and value.dtype == np.float64 and name not in exempt:
            setattr(model, name, value.astype(np.float32))


def _is_float32(X: Any) -> bool:
    if hasattr(X, "columns"):
        first = _safe_indexing(X, [0])  # which is public, despite its name
        X = check_array(first, accept_sparse=True, dtype=[np.float64, np.float32])
    return bool(getattr(X, "dtype", None) == np.float32)
