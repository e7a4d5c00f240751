"""`SVC.partial_fit`, and the reserve of rows that it keeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import SVC, load, save
from fastclf.svm._exact import reserve

from ..samples import blobs, clusters
from .oracle import assert_optimal, gram_of


def streamed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=np.unique(y))
    return model


@pytest.mark.usefixtures("each_route")
def test_a_stream_that_its_reserve_can_hold_ends_at_the_optimum():
    X, y = clusters(600, spread=0.8)
    X, y = X[y.argsort()], np.sort(y)
    model = SVC(C=4).partial_fit(X[:300], y[:300], classes=[0, 1, 2])
    model.set_params(C=2).partial_fit(X[300:450], y[300:450]).partial_fit(X[450:], y[450:])
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_optimal(model, gram_of(SVC(gamma=1 / (7 * X[:300].var())), X), y)


@pytest.mark.usefixtures("each_route")
def test_a_stream_after_fit_starts_warm_from_the_support_vectors():
    X, y = clusters(600, spread=0.8)
    model = SVC(gamma=0.1).fit(X[:599], y[:599])
    cold, weights = model.n_iter_.sum(), np.isin(np.arange(600), [*model.support_, 599])
    assert model.partial_fit(sparse.csr_array(X[599:]), y[599:]).n_iter_.sum() < cold / 2
    assert_optimal(model, gram_of(model, X), y, weights)
    assert not hasattr(model.fit(X, y), "_reserve")


def test_one_first_row_does_not_fix_gamma():
    X, y = blobs(200, 6, gap=3)
    X = np.column_stack([X, np.full(200, 2024)])
    model = SVC(tol=1e-6).partial_fit(X[:1], y[:1], [0, 1]).partial_fit(X[1:], y[1:])
    expected = SVC(tol=1e-6).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X), expected, atol=1e-4)


def test_a_stream_sorted_by_class_loses_no_class():
    X, y = clusters(300, zeros=0)
    model = SVC(gamma=0.1)
    for label in range(3):
        model.partial_fit(X[y == label], y[y == label], classes=[0, 1, 2])
        assert set(model.predict(X)) == set(range(label + 1))
        assert model.score(X[y <= label], y[y <= label]) > 0.8


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sorted_rows_end_within_two_points_of_shuffled_ones(n_classes):
    X, y = clusters(12000, 8, n_classes, spread=0.7, zeros=0)
    X, y, queries, truth = np.float32(X[:9000]), y[:9000], np.float32(X[9000:]), y[9000:]
    shuffled, in_order = (
        streamed(SVC(), X[order], y[order], 1000) for order in (np.arange(9000), y.argsort())
    )
    assert in_order.score(queries, truth) > shuffled.score(queries, truth) - 0.02
    assert len(in_order._reserve.codes) <= 4000


def test_the_reserve_is_bounded_and_keeps_the_weight_of_each_class(monkeypatch):
    monkeypatch.setattr(reserve, "_LEAST_ROOM", 100)
    monkeypatch.setattr(reserve, "_MOST_ROOM", 200)
    X, y = blobs(3000, 2, gap=6)
    weights = np.where(np.arange(3000) == 7, 1e4, np.arange(3000) % 3)
    model = SVC()
    for rows in np.split(y.argsort(), 10):
        model.partial_fit(X[rows], y[rows], [0, 1], weights[rows])
        assert len(model._reserve.codes) <= 200
    _, codes, kept, numbers = rows = reserve.join(model._kept_rows())
    assert_allclose(np.bincount(codes, kept), np.bincount(y, weights))
    assert_array_equal(rows.X, X[y.argsort()][numbers])
    assert kept.max() == 1e4


def test_a_streams_probabilities_count_the_rows_that_it_dropped(monkeypatch):
    monkeypatch.setattr(reserve, "_LEAST_ROOM", 500)
    random = np.random.default_rng(0)
    y = 1 * (random.random(4000) < 0.1)
    X = random.normal(size=(4000, 2)) + 1.5 * y[:, None]
    model = streamed(SVC(probability=True, random_state=0), X, y, 1000)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("container", [np.float32, sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_stored_stream_goes_on_as_it_would_have(container, kernel, tmp_path):
    X, y = clusters()
    model = SVC(kernel=kernel)
    for label in range(3):
        save(model, tmp_path / "model.npz")
        copy, batch = load(tmp_path / "model.npz"), (container(X[y == label]), y[y == label])
        scores = [own.partial_fit(*batch, [0, 1, 2]).decision_function(X) for own in (model, copy)]
        assert_array_equal(*scores)
