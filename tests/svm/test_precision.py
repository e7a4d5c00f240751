"""float32 rows give the model and the decisions of float64 arithmetic on the same values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastclf
from fastclf import SVC
from fastclf.reference.svm import gram
from fastclf.svm._exact import classifier, decision, refinement
from fastclf.svm._exact.dual_coef import by_pair
from fastclf.svm._exact.solver import Solver

from ..samples import clusters
from .oracle import assert_optimal, dense, gram_of

pytestmark = pytest.mark.usefixtures("early_tile")


def exact_decisions(model, X):
    vectors = dense(model.support_vectors_).astype(float)
    K = gram(dense(X).astype(float), vectors, model.kernel, model.gamma, model.coef0, model.degree)
    return np.squeeze(K @ by_pair(dense(model.dual_coef_), model.n_support_).T + model.intercept_)


def noisy_halves(n_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 20)).astype(np.float32)
    return X, 1 * (X[:, 0] + X[:, 1] + 3 * random.normal(size=n_rows) > 0)


@pytest.fixture
def precisions(monkeypatch):
    """That of each solve, and that of each block of queries with the number of its rows."""
    solve, decide, calls = Solver.solve, decision._decisions_of_rows, []
    monkeypatch.setattr(Solver, "solve", lambda *a: calls.append(a[0].matrix.dtype) or solve(*a))
    monkeypatch.setattr(
        decision,
        "_decisions_of_rows",
        lambda *a: calls.append((a[2].dtype, len(a[3]))) or decide(*a),
    )
    return calls


def test_large_coefficients_on_a_nearly_constant_kernel():
    X, y = noisy_halves(8000)
    single, double = (SVC(C=800, gamma=1e-5).fit(own, y) for own in (X, X.astype(float)))
    batch = single.decision_function(X[:500])
    assert_allclose(batch, double.decision_function(X[:500].astype(float)), atol=0.01)
    assert_allclose(batch, exact_decisions(single, X[:500]), atol=1e-3)
    alone = [single.decision_function(row[None])[0] for row in X[:20]]
    assert_allclose(alone, batch[:20], atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 10, "gamma": 0.05},
        {"C": 100, "gamma": 1e-3},
        {"C": 800, "gamma": 1e-5},
        {"C": 800, "gamma": 1e-5, "max_iter": 10**6},
        {"C": 500, "gamma": 1e-4, "kernel": "poly", "coef0": 1},
        {"C": 500, "gamma": 1e-4, "kernel": "sigmoid"},
        {"C": 3, "gamma": 1, "kernel": "linear"},
    ],
    ids=str,
)
@pytest.mark.parametrize("form", ["dense", "sparse", "sentinels"])
def test_the_conditions_and_the_decisions_hold_in_float64(options, form):
    X, y = noisy_halves(1200)
    if form == "sentinels":
        X[:12, 5] = -99 if "kernel" in options else -999
    if form == "sparse":
        X = sparse.csr_array(np.pad(X, [(0, 0), (0, 500)]))
    model = SVC(**options).fit(X, y)
    assert_optimal(model, gram_of(model, X), y, slack=model.tol / 2)
    for queries in X, X.astype(float), 30 * X:
        assert_allclose(model.decision_function(queries), exact_decisions(model, queries), 0, 1e-3)


def test_an_ordinary_fit_and_its_predictions_stay_in_float32(precisions):
    X, y = noisy_halves(3000)
    SVC(C=10).fit(X, y).predict(X[:99])
    assert precisions == ["float32", ("float32", 99)]


def test_only_the_pairs_that_need_it_are_finished_in_float64(monkeypatch):
    refine, refined = refinement.refine, []
    monkeypatch.setattr(refinement, "refine", lambda *a: refined.append(a) or refine(*a))
    X, y = noisy_halves(1500)
    X[:50, 2], y[:50] = 100, 2
    model = SVC(C=500, gamma=1e-4).fit(X, y)
    assert len(refined) == 1
    assert_optimal(model, gram_of(model, X), y, slack=1e-4)


def test_only_the_queries_that_need_it_are_decided_in_float64(precisions):
    X, y = clusters(300)
    model = SVC(kernel="poly", gamma=0.05, decision_function_shape="ovo").fit(np.float32(X), y)
    queries = np.float32(X[:40] * np.where(np.arange(40) % 4, 1, 1000)[:, None])
    assert_allclose(model.decision_function(queries), exact_decisions(model, queries), 1e-9, 1e-3)
    assert precisions[-2:] == [("float32", 30), ("float64", 10)]


def test_a_query_beyond_the_range_of_float32_squares_is_far_from_every_vector():
    X, y = noisy_halves(100)
    model = SVC().fit(X, y)
    assert_allclose(model.decision_function(X * np.float32(5e37)), model.intercept_[0])


def test_gram_values_between_a_few_far_rows():
    X = noisy_halves(2000)[0]
    X[:3, 5] = -700
    expected = gram(X[:3].astype(float), X.astype(float), "rbf", 0.05)
    assert_allclose(fastclf.gram(X[:3], X, gamma=0.05), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "flaw", "C", "takes_bytes"),
    [
        (np.float32, 0, 1, True),
        (np.float64, 0, 1e4, True),
        (np.float64, 1e-3, 1, False),  # in one value, which the sample doesn't see
        (np.float64, 5, 1, False),  # beyond the highest level
        (np.float32, 0, 1e4, False),  # which magnifies float32's distance from the grid
    ],
)
def test_floats_on_a_grid_reach_their_own_optimum(dtype, flaw, C, takes_bytes, monkeypatch):
    random, found, in_bytes = np.random.default_rng(0), [], classifier.in_bytes
    X = (random.integers(256, size=(700, 200)) / 255 - 0.5).astype(dtype)
    y = np.digitize(X[:, :9].sum(axis=1) + random.normal(size=700), [-0.5, 0.5])
    X[333, 77] += flaw

    def spy(matrix, *others):
        found.append((solved := in_bytes(matrix, *others)) is not matrix)
        return solved

    monkeypatch.setattr(classifier, "in_bytes", spy)
    model = SVC(C=C, gamma=0.02).fit(X, y)
    assert found == [takes_bytes]
    assert_optimal(model, gram_of(model, X), y, slack=model.tol / (2 if X.itemsize == 4 else 100))
    assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("largest", [1, 1e-323])
def test_subnormal_values_are_on_no_grid(largest):
    X = np.random.default_rng(0).choice([0, 5e-324, largest], (60, 200))
    model = SVC(gamma=0.02).fit(X, y := np.arange(60) % 2)
    assert_optimal(model, gram_of(model, X), y)
