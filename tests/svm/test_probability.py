import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from fastclf import SVC
from fastclf.svm._exact._kernels.probability import draw_folds, fit_sigmoid
from fastclf.svm._exact.probability import couple

from ..samples import blobs, clusters


@pytest.mark.parametrize("X", [[-3, 3], [-3, -2, 2, 3]])
def test_probability_rises_with_the_decision_on_the_least_data(X):
    model = SVC(probability=True).fit(np.reshape(X, (-1, 1)), np.array(X) > 0)
    assert (np.diff(model.predict_proba(np.linspace(-2, 2, 9)[:, None])[:, 1]) > 0).all()


def test_probabilities_approach_the_true_ones():
    (X, y), (queries, _) = blobs(2000, 2, gap=1.5), blobs(500, 2, gap=1.5, seed=1)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    truth = expit(1.5 * (queries - 0.75).sum(axis=1))
    assert np.abs(model.predict_proba(queries)[:, 1] - truth).mean() < 0.02


@pytest.mark.usefixtures("each_route")
def test_sigmoids_see_held_out_rows_so_memorised_noise_gives_no_confidence():
    X, y = clusters(300, 20, spread=0)
    model = SVC(C=100, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert log_loss(y, model.predict_proba(X)) > 0.85


def test_the_sigmoid_is_recovered_and_its_slope_stays_positive():
    random = np.random.default_rng(0)
    decisions, weights = random.normal(size=20000), np.ones(20000)
    y = np.where(random.random(20000) < expit(2 * decisions - 1), 1.0, -1.0)
    assert_allclose(fit_sigmoid(decisions, y, weights), (2, -1), atol=0.08)
    slope, offset = fit_sigmoid(decisions, -y, weights)
    assert 0 < slope < 0.01
    assert expit(offset) == pytest.approx((y < 0).mean(), abs=1e-3)


def test_weights_that_sum_to_one_give_the_same_sigmoid():
    decisions, is_first = blobs(200, 1, gap=3)
    ones, arguments = np.ones(200), (decisions[:, 0].copy(), 2.0 * is_first - 1)
    assert_allclose(fit_sigmoid(*arguments, ones / 200), fit_sigmoid(*arguments, ones), rtol=1e-6)


def test_coupling_recovers_consistent_odds():
    truth = np.random.default_rng(0).dirichlet([2] * 5, 50)
    first, second = np.triu_indices(5, 1)
    decisions = logit(truth[:, first] / (truth[:, first] + truth[:, second]))
    coupled = couple(decisions.T, np.tile([1.0, 0], (10, 1)), np.ones(5, bool))
    assert_allclose(coupled, truth, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 3, 10, 150])
@pytest.mark.parametrize("size", [0.1, 3, 100])
def test_coupling_minimises_its_quadratic_form_for_each_row_alone(n_classes, size):
    random, (first, second) = np.random.default_rng(0), np.triu_indices(n_classes, 1)
    strengths = random.normal(size=(n_classes, 11))
    decisions = size * (strengths[first] - strengths[second] + random.normal(size=(len(first), 11)))
    sigmoids, present = random.uniform(0.5, 2, (len(first), 2)), np.ones(n_classes, bool)
    coupled = couple(decisions, sigmoids, present)
    for row, own in enumerate(coupled):
        r = np.zeros((n_classes, n_classes))
        wins = expit(decisions[:, row] * sigmoids[:, 0] + sigmoids[:, 1]).clip(1e-7, 1 - 1e-7)
        r[first, second], r[second, first] = wins, 1 - wins
        Q, ones = np.diag(np.square(r).sum(axis=0)) - r * r.T, np.ones((n_classes, 1))
        conditions = np.block([[Q, ones], [ones.T, 0]])
        assert_allclose(own, np.linalg.solve(conditions, np.eye(n_classes + 1)[-1])[:-1], 0, 1e-12)
        assert_array_equal(couple(decisions[:, [row]], sigmoids, present)[0], own)


@pytest.mark.parametrize("seed", range(20))
def test_the_sigmoid_is_stationary_on_few_rows_with_outliers(seed):
    random = np.random.default_rng(seed)
    y = np.repeat([1.0, -1.0], [n_first := random.integers(1, 30), n_second := 1 + seed])
    decisions = (seed % 3 - 1) * y + random.standard_cauchy(len(y)) * (seed % 5)
    slope, offset = fit_sigmoid(decisions, y, np.ones(len(y)))
    targets = np.where(y > 0, (n_first + 1) / (n_first + 2), 1 / (n_second + 2))
    errors, size = expit(slope * decisions + offset) - targets, np.abs(decisions).mean() or 1
    assert abs(errors.mean()) < 1e-8
    derivative = (errors * decisions).mean() / size
    assert abs(derivative) < 1e-8 or (derivative > 0 and slope * size == pytest.approx(1e-3))


@pytest.mark.parametrize(("n_leading", "n_rows", "n_folds"), [(1, 9, 0), (2, 4, 4), (13, 40, 5)])
def test_folds_are_stratified(n_leading, n_rows, n_folds):
    folds = np.empty(n_rows, np.int64)
    assert draw_folds(0, 0, n_leading, folds) == n_folds
    for own in folds, folds[:n_leading], folds[n_leading:]:
        assert np.ptp(np.bincount(own, minlength=5)) <= 1


def rare_classes(n_rows, shares, seed):
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), n_rows, p=shares)
    return random.normal(size=(n_rows, 2)) + np.array([[0, 0], [1, 1], [-1, 1]])[y], y


@pytest.mark.parametrize("shares", [[0.97, 0.03], [0.87, 0.03, 0.1]])
@pytest.mark.parametrize("class_weight", ["balanced", {1: 10}])
def test_class_weights_move_the_decision_and_not_the_probabilities(shares, class_weight):
    (X, y), (queries, truth) = rare_classes(4000, shares, 0), rare_classes(4000, shares, 1)
    model = SVC(probability=True, class_weight=class_weight, random_state=0).fit(X, y)
    probabilities, constant = model.predict_proba(queries), np.tile(shares, (4000, 1))
    assert_allclose(probabilities.mean(axis=0), np.bincount(y) / 4000, rtol=0.1)
    assert log_loss(truth, probabilities) < 0.95 * log_loss(truth, constant)
    predictions = model.predict(queries)
    assert_array_equal(predictions, model.set_params(probability=False).fit(X, y).predict(queries))
    assert (predictions == 1).sum() > 2 * (probabilities.argmax(axis=1) == 1).sum()


def test_sample_weights_do_move_the_probabilities():
    X, y = rare_classes(2000, [0.9, 0.1], 0)
    weights = np.where(y == 1, 9, 1)
    model = SVC(probability=True, random_state=0).fit(X, y, weights)
    mean = np.average(model.predict_proba(X)[:, 1], weights=weights)
    assert mean == pytest.approx(np.average(y, weights=weights), abs=0.02)


def test_probabilities_leave_the_decisions_alone_and_must_be_asked_for_before_fit():
    X, y = clusters()
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    expected = model.decision_function(X)
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
    assert_array_equal(model.fit(X, y).decision_function(X), expected)
    assert not hasattr(model, "probA_")
