"""Contracts 1 and 2: a drop-in, at home among scikit-learn's tools."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from fastclf import (
    LSSVC,
    SVC,
    Autoencoder,
    BayesNetClassifier,
    BernoulliNB,
    CategoricalNB,
    DecisionTreeClassifier,
    EvolvedMLPClassifier,
    GaussianNB,
    HopfieldClassifier,
    HopfieldNetwork,
    KNeighborsClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
    MLPClassifier,
    MultinomialNB,
    NearestCentroid,
    NearestNeighbors,
    NuSVC,
    OneClassSVM,
    Perceptron,
    QuadraticDiscriminantAnalysis,
    QuadraticFeatures,
    RBFFeatures,
    SGDClassifier,
)

from ..marks import needs_mirrored_scikit_learn
from ..samples import clusters
from .models import MIRRORED, MODELS, each_classifier, each_table_model, examples_beyond, scores

DIFFERENT_DEFAULTS = {
    Perceptron: {"eta0"},
    SVC: {"break_ties", "cache_size", "probability"},
    NuSVC: {"break_ties", "cache_size", "probability"},
    OneClassSVM: {"cache_size"},
    GaussianNB: {"var_smoothing"},
}
CHECKED = [
    Perceptron(),
    Perceptron(rule="sigmoid", average=True),
    SGDClassifier(),
    SGDClassifier("log_loss", average=True),
    SVC(tol=1e-10),
    SVC(probability=True),
    SVC(kernel="precomputed"),
    NuSVC(nu=0.3, tol=1e-10),
    OneClassSVM(),
    OneClassSVM(tol=1e-10),
    LinearSVC(tol=1e-14),
    LinearSVC(tol=1e-14, penalize_intercept=False),
    LinearSVC(loss="hinge", tol=1e-10),
    LSSVC(),
    LSSVC(kernel="linear"),
    LSSVC(n_centers=50),
    QuadraticFeatures(),
    RBFFeatures(),
    MLPClassifier(max_iter=100, learning_rate_init=0.01),
    Autoencoder(max_iter=5),
    EvolvedMLPClassifier(population_size=100, max_iter=100),
    HopfieldClassifier(),
    KNeighborsClassifier(),
    KNeighborsClassifier(metric="precomputed"),
    NearestCentroid(),
    NearestNeighbors(),
    GaussianNB(),
    MultinomialNB(),
    BernoulliNB(),
    CategoricalNB(),
    LinearDiscriminantAnalysis(),
    QuadraticDiscriminantAnalysis(),
    BayesNetClassifier("tree"),
    DecisionTreeClassifier(),
]


def expected_failures(estimator):
    options, failures = estimator.get_params(), {}
    if options.get("probability") or isinstance(estimator, Perceptron | SGDClassifier):
        reason = "with random folds or row-by-row steps, a weight is not quite a repeated row"
        for form in "dense", "sparse":
            failures[f"check_sample_weight_equivalence_on_{form}_data"] = reason
    if options.get("bootstrap"):
        for form in "dense", "sparse":
            failures[f"check_sample_weight_equivalence_on_{form}_data"] = "it shuffles the rows"
    if isinstance(estimator, KNeighborsClassifier) and estimator.metric != "precomputed":
        for form in "dense", "sparse":
            failures[f"check_sample_weight_equivalence_on_{form}_data"] = "it weighs the vote"
    if options.get("metric") == "precomputed":
        failures["check_class_weight_classifiers"] = "it passes similarities as distances"
    if "precomputed" in (options.get("kernel"), options.get("metric")):
        failures["check_estimators_nan_inf"] = "its matrix has the wrong width, which we say first"
    if isinstance(estimator, fastclf.RidgeClassifier):
        failures["check_non_transformer_estimators_n_iter"] = "n_iter_ is None, as scikit-learn's"
    if isinstance(estimator, NuSVC):
        failures["check_class_weight_classifiers"] = "its weights leave no nu above 1e-6 feasible"
    if isinstance(estimator, OneClassSVM) and estimator.tol < 1e-7:
        failures["check_outliers_train"] = "it wants seven digits of decisions as small as tol"
    elif isinstance(estimator, OneClassSVM):
        for form in "dense", "sparse":
            failures[f"check_sample_weight_equivalence_on_{form}_data"] = "they agree only to tol"
    if isinstance(estimator, HopfieldClassifier):
        failures["check_class_weight_classifiers"] = "a query stops at the first memory it meets"
    return failures


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:The covariance matrices")
@parametrize_with_checks(
    [*CHECKED, *examples_beyond(CHECKED).values()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
    ],
)
def test_the_checks_that_feed_no_real_values(check):
    check("HopfieldNetwork", HopfieldNetwork())


def test_every_public_class_is_under_contract():
    classes = {name for name in fastclf.__all__ if inspect.isclass(getattr(fastclf, name))}
    classes -= {"StepTransformer"}  # which takes no table
    classes -= {"HopfieldNetwork", "RecallTrace"}  # which take no real values: see tests/hopfield
    classes -= {"GridSearchCV", "RandomizedSearchCV"}  # which hold a model: see tests/search
    assert classes == {type(model).__name__ for model in MODELS.values()}


@pytest.mark.parametrize(("ours", "theirs"), MIRRORED.items())
@needs_mirrored_scikit_learn
def test_parameters_are_scikit_learns(ours, theirs):
    own, mirrored = inspect.signature(ours).parameters, inspect.signature(theirs).parameters
    assert list(own)[: len(mirrored)] == list(mirrored)
    assert all(own[name].kind == own[name].KEYWORD_ONLY for name in own.keys() - mirrored.keys())
    differing = {name for name in mirrored if own[name].default != mirrored[name].default}
    assert differing == DIFFERENT_DEFAULTS.get(ours, set())
    for method in {"fit", "partial_fit"} & set(dir(theirs)):
        own, mirrored = (
            inspect.signature(getattr(cls, method)).parameters for cls in (ours, theirs)
        )
        assert list(own)[: len(mirrored)] == list(mirrored)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")
@pytest.mark.parametrize(("ours", "theirs"), MIRRORED.items())
@pytest.mark.parametrize("n_classes", [2, 3])
def test_fitted_attributes_are_scikit_learns(ours, theirs, n_classes):
    X, y = clusters(n_classes=n_classes)
    own, mirrored = ours(**theirs().get_params()).fit(abs(X), y), theirs().fit(abs(X), y)
    for name, value in vars(mirrored).items():
        if name == "estimators_":  # which unpacks each tree when it is asked for
            assert [*map(type, value)] == [MIRRORED[type(tree)] for tree in own.estimators_]
        elif name.endswith("_") and not name.startswith("_"):
            assert type(getattr(own, name)).__name__ == type(value).__name__ or np.isscalar(
                value
            ), name
            assert isinstance(value, list) or np.ndim(getattr(own, name)) == np.ndim(value), name


@each_classifier
def test_pipeline_search_and_pickle(model):
    X, y = clusters()
    step = type(model).__name__.lower()
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {f"{step}__n_jobs": [1, 2]}, cv=3)
    best = search.fit(X, y).best_estimator_
    least = {"multinomialnb": 0.55, "bayesnetclassifier": 0.55}
    least |= {"complementnb": 0.45, "categoricalnb": 0.45}  # which see no sign either
    assert search.best_score_ > least.get(step, 0.7)
    assert_array_equal(scores(pickle.loads(pickle.dumps(best)), X), scores(best, X))


@each_table_model
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(model, frame, monkeypatch):
    monkeypatch.delattr(pl.DataFrame, "__dataframe__", raising=False)  # as from Polars 2
    X, y = clusters()
    columns = {f"€ {i}": column for i, column in enumerate(X.T)}
    expected = scores(clone(model).fit(X, y), X)
    assert_array_equal(scores(model.fit(frame(columns), y), frame(columns)), expected)
    assert list(model.feature_names_in_) == list(columns)
    with pytest.raises(ValueError, match="feature names"):
        scores(model, frame(dict(reversed(columns.items()))))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@each_classifier
@pytest.mark.parametrize(
    "names", [["007", "1e3"], [False, True], [-(2**62), 2**62 + 1], [1.0, 2.0]]
)
def test_labels_keep_their_type_in_any_holder(model, names):
    X, y = clusters(n_classes=2)
    expected = [names[code] for code in clone(model).fit(X, y).predict(X)]
    labels = [names[code] for code in y]
    series = pd.Series(labels)
    holders = labels, np.array(labels), np.array(labels, object), pl.Series(labels), series
    for holder in *holders, series.astype("category"):
        predicted = model.fit(X, holder).predict(X).tolist()
        assert predicted == expected
        assert type(predicted[0]) is type(names[0])
