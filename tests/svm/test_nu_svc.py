"""NuSVC against its optimality conditions, the reference and LIBSVM, and where LIBSVM fails."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.exceptions import ConvergenceWarning

from fastclf import SVC, NuSVC
from fastclf.reference import svm as reference
from fastclf.svm._exact import classifier, fixed_sum, large_pairs, nu_pair, shrinking

from ..samples import clusters
from .oracle import assert_nu_optimal, gram_of

X, Y = clusters(450, 6, spread=0.8)
MOONS, SIDES = make_moons(300, noise=0.35, random_state=0)


def decisions(model, X):
    return model.set_params(decision_function_shape="ovo").decision_function(X)


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "exponential"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
def test_each_kernel_and_form_is_optimal(kernel, form):
    table, weights = form(X), np.arange(len(X)) % 4 / 7
    model = NuSVC(nu=0.7, kernel=kernel, gamma=0.2).fit(table, Y, weights)
    slack = 1e-4 if form is np.float32 else 1e-9
    assert_nu_optimal(model, gram_of(model, table), Y, weights, slack)


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_is_the_model_of_libsvm_and_the_reference(n_classes):
    y = Y % n_classes
    ours, theirs = (cls(nu=0.6, tol=1e-7).fit(X, y) for cls in (NuSVC, svm.NuSVC))
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_allclose(decisions(ours, X), decisions(theirs, X), atol=1e-5)
    expected = reference.NuSVC(nu=0.6, tol=1e-7).fit(X, y).pair_decisions(X)
    assert_allclose(decisions(ours, X), expected if n_classes > 2 else -expected[:, 0], atol=1e-5)


def test_precomputed_and_callable_kernels_are_the_built_in_one():
    def kernel(A, B):
        return reference.gram(A, B, "rbf", 0.2)

    expected, K = decisions(NuSVC(gamma=0.2, tol=1e-8).fit(X, Y), X), kernel(X, X)
    for own, table in (kernel, X), ("precomputed", K):
        model = NuSVC(kernel=own, tol=1e-8).fit(table, Y)
        assert_allclose(decisions(model, table), expected, atol=1e-6)


def test_small_pairs_stay_in_batches(monkeypatch):
    monkeypatch.delattr(large_pairs, "solve_nu_pair")
    assert NuSVC(probability=True).fit(X, Y).fit_status_ == 0


@pytest.mark.parametrize(("gamma", "nu"), [(0.3, 0.6), (80.0, 0.6)], ids=["wide", "narrow"])
def test_a_large_pair_is_optimal_in_float64_on_any_threads(gamma, nu, monkeypatch):
    """It starts from a sample, and is drafted in float32. The narrow kernel skips boxes."""
    matrices = []
    monkeypatch.setattr(shrinking, "_RELAXED_SETS", 0.2)
    solve = fixed_sum.FixedSum.solve
    monkeypatch.setattr(
        fixed_sum.FixedSum,
        "solve",
        lambda own, *a, **k: matrices.append(own.cache.matrix) or solve(own, *a, **k),
    )
    X, y = clusters(8400, 3, 2, spread=0.8, zeros=0)
    model, serial = (NuSVC(nu=nu, gamma=gamma, n_jobs=n).fit(X, y) for n in (2, 1))
    assert [(own.dtype, own.is_ordered) for own in matrices] == [(np.float32, gamma > 1)] * 4
    assert_array_equal(model.dual_coef_, serial.dual_coef_)
    alpha, signs = np.zeros(len(y)), 2 * y - 1
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    margins, C = signs * model.decision_function(X), alpha.sum() / (nu * len(y))
    assert alpha.max() == pytest.approx(C)
    assert abs(signs @ alpha) < 1e-9 * alpha.sum()
    assert margins[alpha < alpha.max()].min() > 1 - model.tol
    assert margins[alpha > 0].max() < 1 + model.tol


@pytest.mark.parametrize(
    ("weights", "class_weight", "most"),
    [(None, None, 0.4), ([1] * 8 + [0.25] * 8, None, 2 / 17), (None, {"c": 0.5}, 2 / 9)],
)
def test_an_infeasible_nu_is_refused_at_once_with_the_largest(
    weights, class_weight, most, monkeypatch
):
    y, model = np.repeat(list("abc"), [8, 6, 2]), NuSVC(class_weight=class_weight)
    with monkeypatch.context() as patch:
        patch.delattr(classifier, "training_matrix")
        with pytest.raises(ValueError, match=r"nu is infeasible: class 'c' .* 'a'") as error:
            model.set_params(nu=1.001 * most).fit(X[:16], y, weights)
    named = float(re.search(r"works is ([\d.]+\d)", str(error.value))[1])
    assert named == pytest.approx(most, rel=1e-3)
    for nu in named, most:
        assert model.set_params(nu=nu).fit(X[:16], y, weights).fit_status_ == 0


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize(("n_rows", "nu"), [(300, 1.0), (200, 0.5)])
def test_the_largest_nu_has_a_finite_model(n_rows, nu):
    rows = np.argsort(SIDES, kind="stable")[:n_rows]
    X, y = MOONS[rows], SIDES[rows]
    model = NuSVC(nu=nu, probability=True, random_state=0).fit(X, y)
    assert_nu_optimal(model, gram_of(model, X), y)
    assert model.n_support_[1] == np.count_nonzero(y)
    assert (model.predict_proba(X).argmax(axis=1) == y).mean() > 0.75


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize("scale", [1e-200, 1 / len(X), 1e200])
def test_the_scale_of_the_weights_changes_nothing(scale):
    weights = 1.0 + np.arange(len(X)) % 3
    models = (NuSVC(tol=1e-8).fit(X, Y, own * weights) for own in (1, scale))
    assert_allclose(*(decisions(model, X) for model in models), atol=1e-6)


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize("nu", [1e-3, 1e-12])
def test_a_tiny_nu_is_the_hard_margin(nu):
    expected = SVC(C=np.inf, gamma=2, tol=1e-6).fit(X, Y)
    model = NuSVC(nu=nu, gamma=2).fit(X, Y)
    assert_allclose(decisions(model, X), decisions(expected, X), atol=3e-3)


@pytest.mark.usefixtures("each_route")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tol_is_a_share_of_a_small_margin(dtype):
    X = MOONS.astype(dtype)
    model = NuSVC(nu=0.2).fit(X, SIDES)
    assert np.abs(model.dual_coef_).max() > 200
    assert_nu_optimal(model, gram_of(model, X), SIDES, slack=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("nu", [1e-9, 0.1])
def test_a_nu_that_leaves_no_margin_is_raised(kernel, nu):
    with pytest.warns(ConvergenceWarning, match="next to no margin") as caught:
        model = NuSVC(nu=nu, kernel=kernel).fit(MOONS, SIDES)
    assert [own.filename for own in caught] == [__file__]
    C = np.abs(model.dual_coef_).max()
    raised = np.abs(model.dual_coef_).sum() / (C * len(MOONS))
    assert f"up to {raised:.3g}." in str(caught[0].message)
    assert_nu_optimal(model.set_params(nu=raised), gram_of(model, MOONS), SIDES, slack=1e-6)
    assert model.score(MOONS, SIDES) > 0.8


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("rows", [np.ones((20, 2)), MOONS[:20]])
def test_rows_that_are_in_both_classes_get_no_decision(kernel, rows):
    with pytest.warns(ConvergenceWarning, match="next to no margin"):
        model = NuSVC(kernel=kernel).fit(np.tile(rows, (2, 1)), np.arange(40) // 20)
    assert_allclose(model.decision_function(rows), 0, atol=1e-3)


@pytest.mark.parametrize("nu", [0.03, 0.1])
def test_a_linear_margin_in_columns_of_small_units_is_found(nu, monkeypatch):
    search, calls = nu_pair._search_costs, []
    monkeypatch.setattr(nu_pair, "_search_costs", lambda *a: calls.append(a) or search(*a))
    X, y = load_breast_cancer(return_X_y=True)
    model = NuSVC(nu=nu, kernel="linear").fit(X, y)
    alpha, margins = np.abs(model.dual_coef_), (2 * y - 1) * model.decision_function(X)
    assert calls
    assert alpha.sum() / alpha.max() / len(y) == pytest.approx(nu, rel=1e-4)
    assert (margins < 1 - model.tol).mean() <= nu <= (margins < 1 + model.tol).mean()
    assert_allclose(model.coef_, SVC(C=alpha.max(), kernel="linear").fit(X, y).coef_, 0.01, 0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("kernel", "gamma", "nu"), [("rbf", 0.05, 0.26), ("poly", 0.05, 0.27)])
def test_a_small_margin_under_a_low_rank_is_found_soon(kernel, gamma, nu, dtype):
    X = MOONS.astype(dtype)
    model = NuSVC(nu=nu, kernel=kernel, gamma=gamma, coef0=1, tol=1e-6).fit(X, SIDES)
    alpha = np.abs(model.dual_coef_)
    reached = alpha.sum() / alpha.max() / len(X)
    assert reached == pytest.approx(nu, rel=1e-6)
    assert model.n_iter_ < 10**6
    assert_nu_optimal(model.set_params(nu=reached), gram_of(model, X), SIDES, slack=1e-6)


def test_smo_goes_on_where_the_rank_is_too_high_for_a_search(monkeypatch):
    monkeypatch.setattr(nu_pair, "patience_for", lambda *_: 20)
    X, y = clusters(1400, 6, 2, spread=0.8)
    model = NuSVC(nu=0.6).fit(X, y)
    assert_nu_optimal(model, gram_of(model, X), y)


def test_a_negative_margin_turns_the_decisions_round_as_in_libsvm():
    X, y = load_breast_cancer(return_X_y=True)
    ours, theirs = (cls(kernel="sigmoid").fit(X, y) for cls in (NuSVC, svm.NuSVC))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)
    assert ours.score(X, y) > 0.7


@pytest.mark.usefixtures("each_route")
def test_probabilities_are_about_those_of_an_svc_of_the_same_cost():
    y = Y % 2
    model = NuSVC(probability=True, random_state=0).fit(X, y)
    same = SVC(C=np.abs(model.dual_coef_).max(), probability=True, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), same.predict_proba(X), atol=0.05)


@pytest.mark.parametrize("max_iter", [0, 5])
def test_a_fit_that_is_cut_short_warns_and_is_finite(max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}.* 3 of 3 pairs"):
        model = NuSVC(max_iter=max_iter).fit(X, Y)
    assert_array_equal(model.n_iter_, max_iter)
    assert model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X)).all()
