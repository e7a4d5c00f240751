"""Contract 2: inside scikit-learn's meta-estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclf import SVC, DecisionTreeClassifier

from ..samples import blobs, clusters
from .models import TABLE_CLASSIFIERS, each, scores

X, Y = clusters(150)
ONE_OF_EACH = {type(model): name for name, model in reversed(TABLE_CLASSIFIERS.items())}.values()

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@each(ONE_OF_EACH)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=3),
        lambda model: BaggingClassifier(model, 3, random_state=0),
        lambda model: AdaBoostClassifier(model, n_estimators=3, random_state=0),
    ],
    ids=["calibrated", "bagged", "boosted"],
)
def test_ensembles(model, wrap):
    assert wrap(model).fit(X, Y).score(X, Y) > 0.6


def test_a_search_on_two_processes():
    grid = {"svc": [TABLE_CLASSIFIERS[name] for name in ONE_OF_EACH]}
    one, two = (
        GridSearchCV(make_pipeline(SVC()), grid, cv=2, n_jobs=n, error_score="raise").fit(X, Y)
        for n in (1, 2)
    )
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


def test_boosted_stumps_are_scikit_learns():
    single = X.astype(np.float32)
    ours, theirs = (
        AdaBoostClassifier(stump, n_estimators=9).fit(single, Y)
        for stump in (DecisionTreeClassifier(max_depth=1), None)
    )
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)


@each(["perceptron", "svc-linear", "linear-svc", "lssvc-linear", "lda", "tree"])
def test_feature_elimination_keeps_the_signal(model):
    (noise, y), signal = blobs(200, 6, 0), blobs(200, 1, 3, seed=1)[0]
    assert RFE(model, n_features_to_select=1).fit(np.hstack([noise, signal]), y).support_[-1]


@each(ONE_OF_EACH)
def test_weights_are_routed(model):
    weights = np.arange(len(Y)) % 3
    expected = scores(clone(model).fit(X, Y, sample_weight=weights), X)
    with sklearn.config_context(enable_metadata_routing=True):
        unchanged = StandardScaler(with_mean=False, with_std=False).set_fit_request(
            sample_weight=False
        )
        pipeline = make_pipeline(unchanged, model.set_fit_request(sample_weight="trust"))
        assert_array_equal(scores(pipeline.fit(X, Y, trust=weights)[-1], X), expected)


@each(["autoencoder", "quadratic", "rbf", "lda"])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_transformers_return_frames_on_request(model, library):
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    result = clone(model).set_output(transform=library).fit_transform(frame, Y)
    assert type(result).__module__.startswith(library)
    assert list(result.columns) == list(model.fit(frame, Y).get_feature_names_out())
    assert_array_equal(result.to_numpy(), model.transform(frame))
