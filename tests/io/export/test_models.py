"""Each model's counterpart predicts the same, and is scikit-learn's alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier

import fastclf as fc
from fastclf import to_sklearn
from fastclf._models import MODELS
from fastclf.io._sklearn import convert

from .pairs import assert_same, data, fitted, refit

CONVERTED = [entry for entry in MODELS if entry.sklearn_module or entry.name == "LSSVC"]
TABLES = (
    "coef_",
    "coefs_",
    "support_vectors_",
    "theta_",
    "centroids_",
    "means_",
    "feature_log_prob_",
)
each_model = pytest.mark.parametrize("entry", CONVERTED, ids=lambda entry: entry.name)


def example(entry):
    changes = {"LSSVC": {"kernel": "linear"}, "QuadraticDiscriminantAnalysis": {"reg_param": 0.1}}
    return entry.cls(**changes.get(entry.name, entry.example))


@each_model
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_counterpart_gives_the_same_outputs_and_refits(entry, n_classes):
    X, y, queries = data(n_classes)
    X, queries = (pd.DataFrame(own, columns=[*"abcde"]) for own in (X, queries))
    ours = fitted(example(entry), X, np.array([*"wxyz"])[y])
    before = pickle.dumps(ours)
    theirs = to_sklearn(ours)
    assert type(theirs) is (entry.sklearn_cls or RidgeClassifier)
    assert_same(ours, theirs, queries)
    assert_same(ours, to_sklearn(ours, X), queries)
    refit(clone(theirs), X, y)
    refit(theirs, queries, np.arange(len(queries)) % 3)
    assert pickle.dumps(ours) == before


@each_model
def test_a_model_of_sparse_float32_rows_converts(entry):
    X, y, queries = data()
    ours = fitted(example(entry), sparse.csr_array(X, dtype=np.float32), y)
    queries = queries if entry.name in convert._DENSE_ONLY else sparse.csr_array(queries)
    assert_same(ours, to_sklearn(ours), queries, tolerance=1e-4)


def test_every_counterpart_predicts_where_fastclf_cannot_be_imported(tmp_path, run_python):
    X, y, queries = data()
    models = [fitted(example(entry)) for entry in CONVERTED if entry.name != "NearestNeighbors"]
    grid = {"estimator": [fc.LinearSVC(), fc.GaussianNB()]}
    models.append(fc.GridSearchCV(OneVsRestClassifier(fc.SVC()), grid, cv=2).fit(X, y))
    pairs = [(to_sklearn(model), model.predict(queries)) for model in models]
    (tmp_path / "models").write_bytes(pickle.dumps((pairs, queries)))
    code = """
        import pickle, sys
        sys.modules["fastclf"] = sys.modules["numba"] = None
        with open("models", "rb") as file:
            pairs, queries = pickle.load(file)
        print(sum((model.predict(queries) == labels).all() for model, labels in pairs))
    """
    assert run_python(code) == str(len(models))


def swap_columns(theirs):
    """Spoil whatever holds the model's knowledge, but leave it able to predict."""
    if hasattr(theirs, "_fit_X"):
        theirs._fit_X, theirs._fit_method = theirs._fit_X[:, ::-1].copy(), "brute"
    for tree in getattr(theirs, "estimators_", [theirs]):
        if hasattr(tree, "tree_"):
            tree.tree_.threshold[:] += 0.5
    for name in TABLES:
        if name in vars(theirs):
            values = vars(theirs)[name]
            for own in values if isinstance(values, list) else [values]:
                own[:] = own[..., ::-1].copy()


@each_model
def test_the_check_notices_a_wrong_counterpart(entry, monkeypatch):
    ours, family = fitted(example(entry)), convert._FAMILIES[entry.name]

    def spoiling(conversion):
        family(conversion)
        swap_columns(conversion.theirs)

    monkeypatch.setitem(convert._FAMILIES, entry.name, spoiling)
    with pytest.raises(ValueError, match=f"this {entry.name}: on a few rows"):
        to_sklearn(ours)


def test_the_check_notices_wrong_labels(monkeypatch):
    def spoiling(conversion):
        convert.linear.hyperplanes(conversion)
        conversion.theirs.classes_ = conversion.theirs.classes_[::-1]

    monkeypatch.setitem(convert._FAMILIES, "LinearSVC", spoiling)
    with pytest.raises(ValueError, match="predict gives other labels"):
        to_sklearn(fitted(fc.LinearSVC()))


@pytest.mark.parametrize(
    "entry", [entry for entry in MODELS if entry not in CONVERTED], ids=lambda entry: entry.name
)
def test_a_model_without_a_namesake_is_refused_by_name(entry):
    model = entry.cls()
    model.n_features_in_ = 2  # which is as fitted as the refusal needs
    with pytest.raises(ValueError, match=f"{entry.name}: scikit-learn has no such model"):
        to_sklearn(model)


def test_what_is_no_fitted_model_is_refused():
    with pytest.raises(NotFittedError):
        to_sklearn(fc.SVC())
    with pytest.raises(TypeError, match="not an estimator"):
        to_sklearn("model.npz")


@pytest.mark.parametrize(
    "model",
    [
        fc.Perceptron(),
        fc.SGDClassifier(average=True),
        fc.MLPClassifier(5, tol=0.1),
        fc.GaussianNB(),
        fc.MultinomialNB(),
        fc.CategoricalNB(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_counterpart_goes_on_learning_by_itself(model, n_classes):
    X, y, _ = data(n_classes)
    ours = fitted(model, X, y)
    theirs, before = to_sklearn(ours), pickle.dumps(ours)
    start = pickle.dumps(theirs)
    assert theirs.partial_fit(X, y).predict(X).shape == y.shape
    assert pickle.dumps(theirs) != start
    assert pickle.dumps(ours) == before
