"""The estimator's options, and the cases that are hard for other libraries."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, get_config, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

from fastclf import SVC
from fastclf.svm._gram.params import KINDS

from ..samples import blobs, clusters


@pytest.mark.parametrize("n_classes", [2, 4, 9])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.usefixtures("each_decision_route")
def test_attributes_and_scores_are_scikit_learns(n_classes, container, kernel):
    X, y = clusters(180, n_classes=n_classes)
    options = {"kernel": kernel, "tol": 1e-9, "class_weight": "balanced"}
    ours, theirs = SVC(**options).fit(container(X), y), svm.SVC(**options).fit(container(X), y)
    names = [
        "support_",
        "n_support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
    ]
    for name in names + ["coef_"] * (kernel == "linear"):
        values = [getattr(model, name) for model in (ours, theirs)]
        assert sparse.issparse(values[0]) == sparse.issparse(values[1])
        assert_allclose(*(v.toarray() if sparse.issparse(v) else v for v in values), atol=1e-3)
    assert_allclose(ours.decision_function(X + 0.1), theirs.decision_function(X + 0.1), atol=1e-3)
    assert hasattr(ours, "coef_") == (kernel == "linear")


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
def test_a_row_of_sparse_weights_is_the_whole_vector(container):
    X, y = clusters(n_classes=2)
    model = SVC(kernel="linear", tol=1e-9)
    expected = model.fit(X, y).coef_[0]
    assert_allclose(model.fit(container(X), y).coef_[0].toarray()[0], expected, atol=1e-6)


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize(
    ("interface", "cls"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
def test_sparse_attributes_follow_the_setting(interface, cls, container):
    X, y = clusters()
    with config_context(sparse_interface=interface):
        model = SVC(kernel="linear").fit(container(X), y)
        for own in model, deepcopy(model).partial_fit(X, y):
            assert {type(own.coef_), type(own.dual_coef_), type(own.support_vectors_)} == {cls}
            assert own.score(X, y) > 0.9


def test_ties_go_to_the_largest_score_or_by_libsvms_vote():
    X, y = clusters(60, 2, 4, spread=0, zeros=0)
    queries = np.random.default_rng(1).normal(size=(2000, 2))
    model = SVC(tol=1e-9).fit(X, y)
    broken = model.predict(queries)
    assert_array_equal(broken, model.decision_function(queries).argmax(axis=1))
    assert_array_equal(model.set_params(decision_function_shape="ovo").predict(queries), broken)
    voted = model.set_params(break_ties=False).predict(queries)
    assert_array_equal(voted, svm.SVC(tol=1e-9).fit(X, y).predict(queries))
    assert (voted != broken).any()
    assert model.decision_function(queries).shape == (2000, 6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.usefixtures("each_route")
def test_precomputed_and_callable_kernels(n_classes):
    X, y = clusters(n_classes=n_classes)
    weights, queries = np.arange(len(y)) % 3, X[:9] + 0.5
    model = SVC(kernel="linear", tol=1e-9).fit(X, y, weights)
    expected = model.decision_function(queries)
    model.set_params(kernel=lambda A, B: A @ B.T).fit(X, y, weights)
    assert_allclose(model.decision_function(queries), expected, atol=1e-6)
    assert not hasattr(model, "coef_")
    assert not hasattr(model, "partial_fit")
    model.set_params(kernel="precomputed").fit(X @ X.T, y, weights)
    assert_allclose(model.decision_function(queries @ X.T), expected, atol=1e-6)
    assert cross_val_score(model, X @ X.T, y).mean() > 0.8


def test_a_callable_kernel_with_weight_on_one_class_alone():
    X, y = clusters()
    assert set(SVC(kernel=np.inner).fit(X, y, y == 1).predict(X)) == {1}


def test_a_callable_kernel_takes_any_samples():
    def shared_letters(words, others):
        return [[len(set(a) & set(b)) for b in others] for a in words]

    model = SVC(kernel=shared_letters).fit(["abc", "bca", "xyz", "zzy"], [0, 0, 1, 1])
    assert model.predict(["cab", "yx"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("precomputed", "square"),
        (lambda A, B: A, r"shape \(120, 7\), not \(120, 120\)"),
        (lambda A, B: A @ B.T * np.nan, "Gram matrix contains NaN"),
    ],
)
def test_bad_gram_matrices(kernel, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(*clusters())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_gram_matrix_of_noise_ends_with_a_feasible_model():
    X, y = clusters(300, 300, 2, spread=0)
    coef = SVC(kernel="precomputed", max_iter=10**6).fit(X, y).dual_coef_
    assert 0 < np.abs(coef).max() <= 1
    assert abs(coef.sum()) < 1e-6


@pytest.mark.parametrize("max_iter", [0, 1, 30])
@pytest.mark.usefixtures("each_route")
def test_stopping_short_warns_how_far_it_got(max_iter):
    X, y = clusters(600, spread=0.5)
    with pytest.warns(ConvergenceWarning, match="violated by .* duality gap is") as caught:
        model = SVC(max_iter=max_iter).fit(X, y)
    assert caught[0].filename == __file__
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [max_iter] * 3)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_a_float32_gram_matrix_cannot_tell_apart(dtype):
    X = np.array([[3, 60000], [5, 60000]], dtype)
    model = SVC(kernel="poly", degree=2, gamma=0.5).fit(X, [0, 1])
    assert_allclose(model.decision_function(X), [-1, 1], atol=1e-3)


def test_a_problem_that_is_cut_short_reports_its_true_gap():
    X, y = blobs(40, 2, gap=1)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = SVC(kernel="linear", max_iter=1000).fit(X * 1e4, y)
    losses = np.maximum(1 - (2 * y - 1) * model.decision_function(X * 1e4), 0)
    gap = np.square(model.coef_).sum() + losses.sum() - np.abs(model.dual_coef_).sum()
    assert_allclose(model.duality_gap_, gap, rtol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "exponential"])
@pytest.mark.parametrize("shift", [1e5, 1.7e9])
@pytest.mark.parametrize("n_empty", [None, 0, 300])
@pytest.mark.usefixtures("each_decision_route")
def test_far_from_the_origin(kernel, shift, n_empty):
    def held(X):
        return X if n_empty is None else sparse.csr_array(np.pad(X, [(0, 0), (0, n_empty)]))

    (X, y), queries = blobs(200, 2, gap=3), blobs(500, 2, gap=3, seed=1)[0]
    model = SVC(kernel=kernel, gamma=0.5, tol=1e-6)
    expected = model.fit(X, y).decision_function(queries)
    shifted = model.fit(held(X + shift), y).decision_function(held(queries + shift))
    assert_allclose(shifted, expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "exponential"])
@pytest.mark.parametrize(
    ("dtype", "unit"), [("f8", 1e-100), ("f8", 1e100), ("f4", 1e-25), ("f4", 1e25)]
)
@pytest.mark.usefixtures("each_decision_route")
def test_the_default_gamma_makes_units_irrelevant(kernel, dtype, unit):
    X, y = clusters()
    expected = SVC(kernel=kernel).fit(X, y).decision_function(X)
    X = (X * unit).astype(dtype)
    assert_allclose(SVC(kernel=kernel).fit(X, y).decision_function(X), expected, atol=2e-3)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_constant_data_predicts_the_larger_class(value):
    X, y = np.full((7, 3), value), [0, 1, 1, 1, 1, 1, 0]
    model = SVC().fit(X, y)
    assert (model._kernel_params.gamma, model.predict(X).tolist()) == (1, [1] * 7)


def test_an_infinite_cost_is_a_hard_margin():
    X, y = blobs(60, 2, gap=8)
    margins = SVC(C=np.inf, kernel="linear").fit(X, y).decision_function(X) * (2 * y - 1)
    assert margins.min() == pytest.approx(1, abs=1e-3)


def test_too_many_labels_are_refused():
    with pytest.raises(ValueError, match="47,000 classes, and SVC takes at most 2,000"):
        SVC().fit(np.ones((47000, 1)), np.arange(47000))


def test_the_numbers_of_the_kernels_are_part_of_the_stored_format():
    assert KINDS == {"linear": 0, "poly": 1, "rbf": 2, "sigmoid": 3, "exponential": 4}
