"""The default settings scale up no narrow noise, and still find signal in narrow columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.decomposition import PCA

from fastclf import EvolvedMLPClassifier, GaussianNB, MLPClassifier, Perceptron
from fastclf.reference import bayes as reference

Y = np.random.default_rng(1).integers(2, size=1000)
NETWORK = MLPClassifier(32, learning_rate_init=0.01, max_iter=60, tol=None, random_state=0)
EVOLVED = EvolvedMLPClassifier(4, population_size=100, max_iter=100, tol=None, random_state=0)


def normal(n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(len(Y), n_columns))


def principal_components(dtype=float):
    """Return all components of the first 100 rows. In those rows, the last is rounding error."""
    X = (normal(300) + 1.5 * np.outer(Y, np.arange(300) < 50)).astype(dtype)
    return PCA().fit(X[:100]).transform(X)


def narrow_noise():
    return np.c_[normal(3) + 3 * Y[:, None], 0.01 * normal(200, seed=2)]


def score(model, X, n_rows, weight=1):
    model = clone(model).fit(X[:n_rows], Y[:n_rows], sample_weight=np.full(n_rows, weight))
    return model.score(X[n_rows:], Y[n_rows:])


@pytest.mark.parametrize("model", [Perceptron(), NETWORK, EVOLVED], ids=lambda m: type(m).__name__)
@pytest.mark.parametrize("make", [principal_components, narrow_noise])
@pytest.mark.parametrize("origin", [0, 1000])
def test_narrow_noise_stays_narrow(model, make, origin):
    assert score(model, make() + origin, 100) > 0.9


@pytest.mark.parametrize("model", [Perceptron(), NETWORK, EVOLVED, GaussianNB()], ids=str)
@pytest.mark.parametrize("size", [1e-7, 1e-16])
def test_rounding_error_that_follows_the_classes_is_no_signal(model, size):
    X = normal(2) + np.outer(Y, [8, 1.2])
    X[:100, 1] *= size
    X[100:, 1] = normal(1, seed=2)[100:, 0]
    assert score(model, X, 100) > 0.9


@pytest.mark.parametrize("weight", [1e-3, 1, 1e3])
def test_narrow_noise_alone_is_no_cause_to_standardise(weight):
    X, weights = narrow_noise(), np.full(len(Y), weight)
    auto, raw = (Perceptron(eta0=eta0).fit(X, Y, sample_weight=weights) for eta0 in ("auto", 1))
    assert_array_equal(auto.coef_, raw.coef_)


@pytest.mark.parametrize("wide_signal", [0, 0.5])
@pytest.mark.parametrize("kind", ["xor", "variance"])
def test_a_network_finds_narrow_columns_whose_class_means_agree(kind, wide_signal):
    pair = normal(2)
    if kind == "xor":
        pair[:, 1] = np.copysign(pair[:, 1], pair[:, 0] * (Y - 0.5))
    else:
        pair *= 1 + 9 * Y[:, None]
    X = np.c_[1e-4 * pair, normal(3, seed=2) + wide_signal * Y[:, None]]
    assert score(NETWORK, X, 600) > 0.9


def test_a_multilabel_fit_finds_narrow_signal():
    X = np.c_[1e-3 * (normal(30) + Y[:, None]), 1e3 * normal(1, seed=2)]
    labels = np.c_[Y, 1 - Y]
    assert clone(NETWORK).fit(X[:300], labels[:300]).score(X[300:], labels[300:]) > 0.95


def test_narrow_noise_does_not_hide_an_interaction():
    X = np.c_[normal(2), 0.01 * normal(200, seed=2)]
    X[:, 1] = np.copysign(X[:, 1], X[:, 0] * (Y - 0.5))
    assert score(NETWORK, X, 300) > 0.9


@pytest.mark.parametrize("size", [20, 50, 200])
@pytest.mark.parametrize(
    "model", [Perceptron(average=True), Perceptron(rule="sigmoid"), NETWORK], ids=str
)
def test_a_stream_whose_columns_change_slowly(model, size):
    slow = np.cos(np.arange(len(Y))[:, None] / [400, 600, 800])
    X, model = np.c_[normal(2) + 3 * Y[:, None], slow], clone(model)
    for start in 5 * [*range(0, 800, size)]:
        model.partial_fit(X[start : start + size], Y[start : start + size], classes=[0, 1])
    assert model.score(X[800:], Y[800:]) > 0.9


@pytest.mark.parametrize("weight", [1e-3, 1, 1000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_naive_bayes_smooths_rounding_error_as_scikit_learn_does(dtype, weight):
    X = principal_components(dtype)[:100].astype(float)
    ours = GaussianNB().fit(X, Y[:100], np.full(100, weight))
    assert_allclose(ours.var_, naive_bayes.GaussianNB().fit(X, Y[:100]).var_)
    assert_allclose(ours.var_, reference.GaussianNB().fit(X, Y[:100])._variances)


def test_naive_bayes_does_not_let_rounding_error_decide():
    assert score(GaussianNB(), principal_components(), 100) > 0.99


@pytest.mark.parametrize("weight", [1e-3, 1, 1000])
@pytest.mark.parametrize("width", [1e8, 1e18])
def test_naive_bayes_keeps_a_narrow_column_that_tells_by_its_variance(width, weight):
    X = normal(3) * np.c_[1 + 9 * Y, 1 + 9 * Y, np.full(len(Y), width)]
    assert score(GaussianNB(), X, 500, weight) > 0.93


def test_naive_bayes_judges_columns_alike_by_weights_repeats_and_batches():
    X = normal(40) + np.outer(Y, np.linspace(0, 0.4, 40))
    X[:, 0] *= 1e8
    counts = 1 + np.arange(len(Y)) % 3
    expected = GaussianNB().fit(X.repeat(counts, axis=0), Y.repeat(counts)).var_
    assert 5 < np.count_nonzero(expected[0] < 2) < 39
    stream = GaussianNB()
    for rows in np.array_split(np.arange(len(Y)), 50):
        stream.partial_fit(X[rows], Y[rows], [0, 1], counts[rows])
    assert_allclose(stream.var_, expected)
