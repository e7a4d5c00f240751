"""Fitted attributes that are set by hand, as in federated learning, decide the predictions."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.base import clone

from fastclf import (
    BernoulliNB,
    GaussianNB,
    MultinomialNB,
    NearestCentroid,
    QuadraticDiscriminantAnalysis,
)
from fastclf._base.state import derived
from fastclf.bayes._counts import _LinearForm

from ..samples import clusters

X, Y = clusters(200, 5, 3)
X = np.abs(X)
COUNTS = "feature_log_prob_", "class_log_prior_"
MODELS = [
    (GaussianNB(), ("theta_", "var_", "class_prior_")),
    (MultinomialNB(), COUNTS),
    (MultinomialNB(alpha=np.arange(1, 6), fit_prior=False), COUNTS),
    (BernoulliNB(binarize=1), COUNTS),
    (NearestCentroid(), ("centroids_", "class_prior_", "within_class_std_dev_")),
]


@pytest.mark.parametrize(("model", "names"), MODELS)
@pytest.mark.parametrize("start", ["unfitted", "fitted", "without a class"])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_assigned_attributes_predict(model, names, start, form):
    source, model = clone(model).fit(X, Y), clone(model)
    if start != "unfitted":
        model.fit(X[::-1], Y, (Y > 0) | (start == "fitted"))
        assert model.predict_proba(X)[:, 0].any() == (start == "fitted")
    model.classes_ = source.classes_
    for name in names:
        setattr(model, name, form(getattr(source, name)))
    assert_allclose(model.predict_proba(X), source.predict_proba(X), atol=1e-12)
    setattr(model, names[0], getattr(source, names[0])[:2])
    with pytest.raises(ValueError, match=f"{names[0]} has the shape"):
        model.predict(X)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_centroids_need_no_spread_and_a_class_without_weight_has_none(metric):
    source, model = NearestCentroid(metric).fit(X - 1, Y, Y > 0), NearestCentroid(metric)
    assert source.predict(np.vstack([X, source.centroids_])).all()
    model.classes_, model.class_prior_ = np.arange(3), np.full(3, 1 / 3)
    model.centroids_ = X[:3]
    assert model.predict(X[:3]).tolist() == [0, 1, 2]


def test_a_bernoulli_fit_hands_its_odds_to_the_first_prediction():
    model = BernoulliNB(binarize=1).fit(X, Y)
    fitted = model.feature_log_prob_, model._log_odds, model._log_prob_all_off
    with mock.patch.object(np, "exp", side_effect=AssertionError):  # as checking them takes
        assert derived(model, _LinearForm.of, *fitted).log_odds is model._log_odds


def test_bernoulli_follows_or_refuses_changes_in_place():
    ours, theirs = (cls(binarize=1).fit(X, Y) for cls in (BernoulliNB, naive_bayes.BernoulliNB))
    with pytest.raises(ValueError, match="read-only"):
        ours.feature_log_prob_[0] -= 1
    ours.feature_log_prob_ = ours.feature_log_prob_.copy()
    for _ in range(2):
        ours.feature_log_prob_[0] -= 1
        theirs.feature_log_prob_[0] -= 1
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_gaussian_stream_goes_on_from_assigned_moments(is_fitted):
    source = GaussianNB().fit(X[:100], Y[:100])
    model = GaussianNB().fit(3 * X, Y) if is_fitted else GaussianNB()
    for name in "classes_", "class_count_", "theta_", "var_":
        setattr(model, name, getattr(source, name))
    assert_allclose(model.partial_fit(X[100:], Y[100:]).var_, GaussianNB().fit(X, Y).var_, 1e-6)


def test_qda_follows_its_means_and_priors_and_refuses_other_axes():
    model = QuadraticDiscriminantAnalysis().fit(X, Y)
    expected = QuadraticDiscriminantAnalysis(priors=[0.1, 0.1, 0.8]).fit(X + 1, Y)
    model.means_, model.priors_ = expected.means_, [0.1, 0.1, 0.8]
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    with pytest.raises(AttributeError):
        model.scalings_ = expected.scalings_
    with pytest.raises(ValueError, match="read-only"):
        model.scalings_[0][:] = 1
    assert_array_equal(model.predict(X), expected.predict(X))
    model.rotations_[0] = np.eye(5)
    with pytest.raises(ValueError, match="read-only, but were changed"):
        model.predict(X)


@pytest.mark.parametrize("threshold", [0.1, 0.7, 1e-50, 1e50])
def test_float32_meets_the_threshold_as_float64_does(threshold):
    near = np.float32(min(threshold, 1e38))
    values = np.float32([[np.nextafter(near, np.float32(0))], [near], [np.nextafter(near, np.inf)]])
    wide = values.astype(float)
    models = [BernoulliNB(binarize=threshold).fit(own, [0, 1, 2]) for own in (values, wide)]
    assert_array_equal(models[0].feature_count_, wide > threshold)
    assert_allclose(models[0].predict_proba(values), models[1].predict_proba(wide))
