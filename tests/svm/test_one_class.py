"""OneClassSVM against its optimality conditions, the reference and LIBSVM, and where that fails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from fastclf import OneClassSVM
from fastclf.reference import svm as reference
from fastclf.svm._exact import boundary

from ..samples import clusters
from .oracle import assert_kkt, dense, gram_of

X = np.abs(clusters(400, 5)[0])


def alpha_of(model):
    alpha = np.zeros(model.shape_fit_[0])
    alpha[model.support_] = dense(model.dual_coef_)[0]
    return alpha


@pytest.mark.usefixtures("each_decision_route")
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "exponential"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
def test_each_kernel_and_form_is_optimal(kernel, form):
    table, C = form(X), np.arange(len(X)) % 3.0
    model = OneClassSVM(nu=0.2, kernel=kernel, gamma=0.05).fit(table, sample_weight=C)
    alpha, tol = alpha_of(model), model.tol * C[C > 0].mean()
    alpha, scores = (
        np.where(np.isclose(alpha, C, 1e-12, 0), C, alpha),
        gram_of(model, table) @ alpha,
    )
    assert alpha.sum() == pytest.approx(0.2 * C.sum())
    assert_kkt(1, C, alpha, scores, model.intercept_, tol)
    assert_allclose(model.score_samples(table), scores, atol=tol)
    decisions = scores - model.offset_
    gap = C @ np.maximum(-decisions, 0) + alpha @ decisions
    assert model.duality_gap_[0] == pytest.approx(gap, abs=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_it_is_the_model_of_libsvm_and_the_reference(kernel):
    ours, theirs, plain = (
        home(nu=0.301, kernel=kernel, tol=1e-7).fit(X)
        for home in (OneClassSVM, svm.OneClassSVM, reference.OneClassSVM)
    )
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.offset_, theirs.offset_, 1e-6)
    assert_allclose(ours.decision_function(X), plain.decision_function(X), atol=1e-6)
    assert_allclose(getattr(ours, "coef_", 0), getattr(theirs, "coef_", 0), 1e-4)
    assert_array_equal(ours.fit_predict(X), np.sign(ours.decision_function(X)))


def test_precomputed_and_callable_kernels_are_the_built_in_one():
    def kernel(A, B):
        return reference.gram(np.array(A), np.array(B), "rbf", 0.2)

    expected, K = OneClassSVM(gamma=0.2, tol=1e-8).fit(X).score_samples(X), kernel(X, X)
    for own, table in (kernel, X.tolist()), ("precomputed", K):
        model = OneClassSVM(kernel=own, tol=1e-8).fit(table)
        assert_allclose(model.score_samples(table), expected, atol=1e-6)


@pytest.mark.parametrize("gamma", [0.3, 80.0], ids=["wide", "narrow"])
def test_many_rows_are_optimal_in_float64_on_any_threads(gamma):
    X = clusters(8400, 3, zeros=0)[0]
    model, serial = (OneClassSVM(nu=0.3, gamma=gamma, n_jobs=n).fit(X) for n in (2, 1))
    assert_array_equal(model.dual_coef_, serial.dual_coef_)
    assert_array_equal(model.support_, np.sort(model.support_))
    assert model.dual_coef_.sum() == pytest.approx(0.3 * len(X))
    assert_kkt(1, 1, alpha_of(model), model.score_samples(X), model.intercept_, model.tol)


@pytest.mark.parametrize("nu", [1e-12, 0.001, 0.05])
@pytest.mark.parametrize("gamma", [1e-7, 0.1, 1e3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nu_bounds_the_outliers_and_the_support_vectors(nu, gamma, dtype):
    """Rows on the boundary are no outliers, though they may be nearly all of the vectors."""
    model = OneClassSVM(nu=nu, gamma=gamma)
    assert (model.fit_predict(X.astype(dtype)) < 0).mean() <= nu <= len(model.support_) / len(X)
    assert model.predict(X[:1] + 30) == -1


def test_a_wide_kernel_finds_the_rows_furthest_from_the_rest():
    model = OneClassSVM(nu=0.1, gamma=1e-7).fit(X)
    centre = model.dual_coef_ @ model.support_vectors_ / model.dual_coef_.sum()
    distances, is_outlier = np.linalg.norm(X - centre, axis=1), model.predict(X) < 0
    assert is_outlier.mean() > 0.08
    assert distances[is_outlier].min() > distances[~is_outlier].max() - 1e-3


@pytest.mark.parametrize("scale", [1e-100, 1 / len(X), 1e100])
def test_the_scale_of_the_weights_is_that_of_the_scores(scale):
    weights = np.ones(len(X))
    plain, scaled = (OneClassSVM(tol=1e-9).fit(X, sample_weight=w * weights) for w in (1, scale))
    assert_allclose(scaled.decision_function(X) / scale, plain.decision_function(X), atol=1e-8)


def test_weights_repeat_rows_and_zeros_drop_them():
    counts = np.arange(len(X)) % 4
    repeated = OneClassSVM(tol=1e-9).fit(X.repeat(counts, axis=0))
    model = OneClassSVM(tol=1e-9).fit(np.where(counts[:, None], X, 1e200), sample_weight=counts)
    assert_allclose(model.decision_function(X), repeated.decision_function(X), atol=1e-6)
    assert counts[model.support_].all()


def test_a_nu_of_1_is_a_density_estimate_whose_peak_is_inside():
    model = OneClassSVM(nu=1).fit(X)
    densities = gram_of(model, X).sum(axis=1)
    assert_allclose(model.score_samples(X), densities)
    assert_array_equal(np.flatnonzero(model.predict(X) > 0), [densities.argmax()])


@pytest.mark.parametrize("n_rows", [1, 2, 300])
def test_equal_rows_are_no_outliers(n_rows):
    model = OneClassSVM().fit(np.ones((n_rows, 3)))
    assert_array_equal(model.predict([[1, 1, 1], [1, 1, 1.1]]), [1, -1])


@pytest.mark.parametrize("units", [1, np.geomspace(1e-2, 1e4, 5)])
def test_a_linear_kernel_around_the_origin_warns(units):
    with pytest.warns(ConvergenceWarning, match="surround the origin") as caught:
        model = OneClassSVM(kernel="linear").fit(units * (X - X.mean(axis=0)))
    assert [own.filename for own in caught] == [__file__]
    assert model.n_iter_ < 10**5


def test_an_origin_that_smo_nears_slowly_warns_of_that_alone():
    X = StandardScaler().fit_transform(load_iris().data)
    with pytest.warns(ConvergenceWarning, match="surround the origin") as caught:
        model = OneClassSVM(kernel="poly", nu=0.1).fit(X)
    assert (len(caught), model.fit_status_) == (1, 0)
    assert model.n_iter_ < 10**6
    assert (model.predict(X) < 0).mean() <= 0.1


def test_a_slow_solve_goes_on_to_the_same_optimum(monkeypatch):
    expected = OneClassSVM(nu=0.1, gamma=1, tol=1e-8).fit(X)
    monkeypatch.setattr(boundary, "_STEPS_PER_ROW", 1)
    model = clone(expected).fit(X)
    assert model.n_iter_ > 2 * len(X)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-7)


def test_a_fit_that_is_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match=r"max_iter=5\), after") as caught:
        model = OneClassSVM(max_iter=5).fit(X)
    assert (model.n_iter_, model.fit_status_, caught[0].filename) == (5, 1, __file__)
