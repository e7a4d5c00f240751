"""Our models inside scikit-learn's meta-estimators, and the searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble, model_selection, multiclass, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fastclf as fc
from fastclf import to_sklearn

from .pairs import assert_same, data, fitted, refit

X, y, QUERIES = data()
LDA, TREE = fc.LinearDiscriminantAnalysis(), fc.DecisionTreeClassifier(max_depth=3, random_state=0)
VOTERS = [("tree", TREE), ("bayes", fc.GaussianNB()), ("theirs", svm.LinearSVC())]
STEPS = Pipeline([("scale", StandardScaler()), ("model", fc.SVC())])
COMPOSITES = {
    "pipeline": STEPS,
    "columns": make_pipeline(make_column_transformer((LDA, [0, 1, 2]), remainder=LDA), TREE),
    "union": make_pipeline(make_union(LDA, StandardScaler()), "passthrough", fc.LinearSVC()),
    "calibrated": CalibratedClassifierCV(STEPS, cv=2),
    "one vs rest": multiclass.OneVsRestClassifier(fc.LogisticRegression()),
    "one vs one": multiclass.OneVsOneClassifier(fc.LSSVC(kernel="linear")),
    "hard voting": ensemble.VotingClassifier(VOTERS),
    "soft voting": ensemble.VotingClassifier(VOTERS[:2], voting="soft"),
    "stacking": ensemble.StackingClassifier(VOTERS, fc.LogisticRegression(), cv=2),
    "bagging": ensemble.BaggingClassifier(TREE, 3, max_features=3, random_state=0),
    "boosting": ensemble.AdaBoostClassifier(TREE, n_estimators=3, random_state=0),
    "elimination": RFE(fc.RidgeClassifier()),
    "grid": fc.GridSearchCV(STEPS, {"model__C": [0.1, 1]}, cv=2),
    "draws": fc.RandomizedSearchCV(fc.SVC(), {"C": stats.loguniform(1, 9)}, n_iter=2, cv=2),
    "their grid": model_selection.GridSearchCV(fc.GaussianNB(), {"var_smoothing": ["auto", 1]}),
    "grid of models": fc.GridSearchCV(
        STEPS,
        [
            {"model": [TREE], "model__n_jobs": [1]},
            {"model": [fc.LSSVC(kernel="linear")], "model__C": [0.1, 1]},
        ],
        cv=2,
    ),
    "inner search": make_pipeline(LDA, fc.GridSearchCV(TREE, {"max_depth": [1, 2]}, cv=2)),
    "calibrated search": CalibratedClassifierCV(
        fc.RandomizedSearchCV(fc.LSSVC(kernel="linear"), {"C": [1, 2]}, n_iter=2, cv=2), cv=2
    ),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_converts_whole_and_stays_as_it_was(name):
    ours = fitted(COMPOSITES[name])
    before = pickle.dumps(ours)
    for theirs in to_sklearn(ours), to_sklearn(ours, X):
        assert type(theirs).__module__.startswith("sklearn.")
        assert_same(ours, theirs, QUERIES)
    assert refit(clone(theirs), X, y).score(X, y) > 0.5
    refit(theirs, QUERIES, np.arange(len(QUERIES)) % 2)
    assert pickle.dumps(ours) == before


def test_a_search_keeps_its_record_and_its_grid():
    ours = fitted(COMPOSITES["grid"])
    theirs = to_sklearn(ours)
    assert type(theirs) is model_selection.GridSearchCV
    assert (theirs.param_grid, theirs.best_params_) == (ours.param_grid, ours.best_params_)
    pd.testing.assert_frame_equal(pd.DataFrame(theirs.cv_results_), pd.DataFrame(ours.cv_results_))
    assert theirs.score(X, y) == ours.score(X, y)


def test_a_search_of_several_scores_and_no_best_model_converts():
    scoring = ["accuracy", "f1_macro"]
    ours = fitted(fc.GridSearchCV(TREE, {"max_depth": [1, 2]}, scoring=scoring, refit=False, cv=2))
    theirs = to_sklearn(ours)
    assert b"fastclf" not in pickle.dumps(theirs)
    assert [*theirs.scorer_] == scoring
    with pytest.raises(ValueError, match="Leave X out"):
        to_sklearn(ours, X)


def test_models_among_the_results_convert():
    theirs = to_sklearn(fitted(COMPOSITES["grid of models"]))
    models = theirs.cv_results_["param_model"]
    assert [type(own).__name__ for own in models[:2]] == [
        "DecisionTreeClassifier",
        "RidgeClassifier",
    ]
    assert models[1] is theirs.cv_results_["params"][1]["model"]


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (fc.LSSVC(kernel="linear"), {"C": [1e-4, 1e-2, 1]}),
        (fc.LogisticRegression(tol=1e-6, max_iter=9999), {"l1_ratio": [0, 1], "C": [0.05, 0.2]}),
    ],
)
def test_a_refitted_search_tries_the_same_candidates(model, grid):
    ours = fitted(fc.GridSearchCV(model, grid, cv=2))
    again = fitted(to_sklearn(ours))
    scores = ours.cv_results_["mean_test_score"]
    assert np.ptp(scores) > 0.05
    assert_allclose(again.cv_results_["mean_test_score"], scores, atol=0.01)


def test_a_candidate_without_a_counterpart_is_refused_or_warned_of():
    with pytest.raises(ValueError, match="exponential"):
        to_sklearn(fitted(fc.GridSearchCV(fc.SVC(), {"kernel": ["rbf", "exponential"]}, cv=2)))
    with pytest.warns(UserWarning, match="average=True"):
        to_sklearn(fitted(fc.GridSearchCV(fc.Perceptron(), {"average": [False, True]}, cv=2)))


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ((fc.QuadraticFeatures(), fc.GaussianNB()), "QuadraticFeatures: scikit-learn has no"),
        ((fc.LinearDiscriminantAnalysis("lsqr", 0.1), TREE), "transform under 'lsqr'"),
        ((OneHotEncoder(), fc.GaussianNB()), "no sparse rows, which the OneHotEncoder"),
    ],
)
def test_a_pipeline_that_scikit_learn_could_not_run_is_refused(steps, cause):
    with pytest.raises(ValueError, match=cause):
        to_sklearn(fitted(make_pipeline(*steps), X.round(), y))


def test_frozen_models_and_local_functions_are_carried_over():
    ours = make_pipeline(FunctionTransformer(lambda X: X + 0), FrozenEstimator(fitted(TREE)))
    theirs = to_sklearn(ours.fit(X, y), X)
    assert type(theirs[-1].estimator).__module__.startswith("sklearn.")
    assert_array_equal(theirs.predict(QUERIES), ours.predict(QUERIES))


def test_output_and_routing_settings_are_carried_over():
    frame, weights = pd.DataFrame(X, columns=[*"abcde"]), 1.0 + y
    with sklearn.config_context(enable_metadata_routing=True):
        last = fc.LogisticRegression().set_fit_request(sample_weight="size")
        first = clone(LDA).set_output(transform="pandas").set_fit_request(sample_weight=False)
        ours = make_pipeline(first, last).fit(frame, y, size=weights)
        theirs = to_sklearn(ours, frame)
        assert_same(ours, theirs, frame)
        pd.testing.assert_frame_equal(theirs[0].transform(frame), ours[0].transform(frame))
        again = clone(theirs).fit(frame, y, size=weights)
    assert_allclose(again.predict_proba(frame), ours.predict_proba(frame), atol=0.02)
