import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from fastclf import LogisticRegression
from fastclf._base.source import LocalSource
from fastclf._core.parallel import SERIAL
from fastclf.linear._logistic import (
    costs,
    hessians,
    proximal,
    row_basis,
    row_space,
    solver,
    subsets,
)
from fastclf.linear._logistic._kernels.softmax import write_slopes
from fastclf.linear._logistic.data_term import BlockLoss, DataTerm
from fastclf.linear._logistic.problem import Penalty, Problem
from fastclf.reference import logistic as reference

from ..samples import blobs, clusters
from .logistic import TABLES, least_objective, slopes_of, table, take_route

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
CLASSES = pytest.mark.parametrize("n_classes", [2, 4])


def assert_minimal(model, X, y, least):
    """The gap must bound the distance from the minimum, and be within `tol`."""
    reached = reference.objective(X, y, model.coef_, model.intercept_, model.C, model.l1_ratio)
    assert reached == pytest.approx(model.objective_, rel=1e-7)
    assert reached - least <= model.duality_gap_ + 1e-7 * reached
    assert model.duality_gap_ <= model.tol * reached


@CLASSES
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("C", [1e-3, 100])
def test_every_smooth_route_reaches_the_minimum(name, n_classes, C):
    X, y = table(name, n_classes)
    least = least_objective(X, y, C)
    for route in "whole", "blocks", "diagonal", "sampled", "from-sample", "row-space":
        with pytest.MonkeyPatch.context() as monkeypatch:
            take_route(monkeypatch, route)
            rows = sparse.csr_array(X) if route in ("diagonal", "row-space") else X
            assert_minimal(LogisticRegression(C=C).fit(rows, y), X, y, least)


@CLASSES
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_every_route_of_the_l1_norm_reaches_the_minimum(name, n_classes, l1_ratio):
    X, y = table(name, n_classes)
    least = least_objective(X, y, 0.5, l1_ratio)
    for route, layout in (
        ("hessian", np.array),
        ("columns", np.array),
        ("columns", sparse.csr_array),
    ):
        with pytest.MonkeyPatch.context() as monkeypatch:
            take_route(monkeypatch, route)
            model = LogisticRegression(C=0.5, l1_ratio=l1_ratio).fit(layout(X), y)
            assert_minimal(model, X, y, least)


@CLASSES
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("route", "l1_ratio"), [("diagonal", 0), ("row-space", 0), ("hessian", 0.5), ("columns", 1)]
)
def test_the_gap_is_a_bound_far_from_the_minimum(
    monkeypatch, route, l1_ratio, fit_intercept, n_classes
):
    X, y = table("uneven", n_classes)
    least = least_objective(X, y, 1, l1_ratio, fit_intercept)
    take_route(monkeypatch, route)
    for tol in 0.5, 0.1, 0.01:
        model = LogisticRegression(l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=tol)
        assert_minimal(model.fit(sparse.csr_array(X), y), X, y, least)


@CLASSES
@LAYOUTS
@pytest.mark.parametrize("route", ["hessian", "columns"])
def test_zeros_are_exact(monkeypatch, route, layout, n_classes):
    X, y = table("wide", n_classes)
    weights = np.random.default_rng(0).random(len(y))
    take_route(monkeypatch, route)
    model = LogisticRegression(C=2, l1_ratio=1, tol=1e-10).fit(layout(X), y, weights)
    by_weights, by_intercepts = slopes_of(X, y, model.coef_, model.intercept_, 2 * weights)
    is_used = model.coef_ != 0
    assert 0 < is_used.mean() < 0.2
    assert_allclose(by_weights[is_used], -np.sign(model.coef_[is_used]), atol=1e-7)
    assert np.abs(by_weights).max() < 1 + 1e-7
    assert_allclose(by_intercepts, 0, atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "n_classes", "density", "parameters"),
    [
        ((300_000, 3), 2, 1, {}),  # from a sample
        ((6000, 200), 9, 1, {}),  # each class's block, in float32
        ((3000, 20), 70, 1, {}),
        ((400, 5000), 11, 0.01, {"C": 10}),  # on the rows
        ((3000, 5000), 3, 0.004, {}),  # by the diagonal
        ((800, 5000), 2, 0.01, {"C": 3, "l1_ratio": 1}),  # in working sets
        ((500, 3000), 3, 0.01, {"C": 3, "l1_ratio": 0.8}),
    ],
)
def test_routes_that_sizes_choose(shape, n_classes, density, parameters):
    X, y = clusters(*shape, n_classes, spread=0.3, zeros=1 - density)
    X = sparse.csr_array(X, dtype=np.float32) if density < 1 else X.astype(np.float32)
    model, serial = (LogisticRegression(tol=1e-9, n_jobs=n, **parameters).fit(X, y) for n in (2, 1))
    assert_array_equal(model.coef_, serial.coef_)
    by_weights, by_intercepts = slopes_of(X, y, model.coef_, model.intercept_, model.C)
    slopes, limit = by_weights + (1 - model.l1_ratio) * model.coef_, model.l1_ratio
    residuals = np.abs(slopes + limit * np.sign(model.coef_)) - limit * (model.coef_ == 0)
    assert max(residuals.max(), np.abs(by_intercepts).max()) ** 2 < 1e-8 * model.objective_


@LAYOUTS
@pytest.mark.parametrize("n_classes", [2, 3, 7, 13])
@pytest.mark.parametrize("n_columns", [1, 16, 37])
def test_gradient_and_hessian_against_differences(layout, n_classes, n_columns):
    X, y = clusters(150, n_columns, n_classes)
    random = np.random.default_rng(0)
    weights = random.integers(3, size=len(y))
    source = LocalSource(layout(X)).labelled(y, n_classes, weights)
    problem = Problem.of(source, 1.0, True)
    data, (coefs, step) = DataTerm(problem, SERIAL), random.normal(0, 0.3, (2, *problem.shape))
    (low, before), (loss, gradient), (high, after) = (
        data.sum(BlockLoss.loss_and_gradient, coefs + size * step) for size in (-1e-5, 0, 1e-5)
    )
    model = problem.to_model(coefs)
    expected = reference.objective(X, y, model[:, :-1], model[:, -1], 1, weights=weights)
    assert loss + np.square(coefs[:, :-1]).sum() / 2 == pytest.approx(expected, rel=1e-12)
    assert (high - low) / 2e-5 == pytest.approx((gradient * step).sum(), rel=1e-6)
    [upper] = hessians.sum_hessian(problem, data, costs.Estimate(True, 1, 0), coefs, 0)
    product = (np.triu(upper) + np.triu(upper, 1).T) @ step.ravel()
    assert_allclose(product, (after - before).ravel() / 2e-5, atol=1e-5)


@pytest.mark.parametrize("margin", [-300, -5, 0, 3, 9.2, 9.3, 40, 300])
def test_a_tiny_loss_keeps_its_digits(margin):
    terms, losses = np.array([[0.0], [margin], [-1]]), np.empty(1)
    write_slopes(SERIAL, 1, 1, terms, np.ones(1), np.ones(1), losses)
    expected = np.logaddexp(0, logsumexp([-margin, -1 - margin]))
    assert losses[0] == pytest.approx(expected, rel=2e-12, abs=0)
    assert terms[1, 0] == pytest.approx(np.expm1(-expected), rel=1e-13, abs=0)


@pytest.mark.parametrize("l2", [0, 0.1, 30])
@pytest.mark.parametrize("n_units", [3, 4])
def test_the_best_common_shift(n_units, l2):
    weights = np.random.default_rng(0).normal(1, 1, (n_units, 50))
    best = proximal._best_common_shift(weights, Penalty(1, l2))
    least, *others = (
        (abs(own := weights - best - move) + l2 * own**2 / 2).sum(axis=0)
        for move in (0, -1e-4, 1e-4)
    )
    assert (least <= np.min(others, axis=0) + 1e-12).all()


@CLASSES
def test_it_equals_the_reference(n_classes):
    X, y = table("plain", n_classes)
    ours, theirs = LogisticRegression().fit(X, y), reference.LogisticRegression(tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Inconsistent values")
@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {"solver": "liblinear", "intercept_scaling": 0.3, "class_weight": "balanced"}),
        (2, {"solver": "liblinear", "penalty": "l1", "C": 0.1}),
        (3, {"solver": "saga", "penalty": "elasticnet", "l1_ratio": 0.6, "C": 0.1}),
        (3, {"solver": "newton-cg", "fit_intercept": False, "class_weight": {0: 5}}),
        (3, {"solver": "newton-cg", "penalty": None}),
    ],
)
def test_it_solves_scikit_learns_problem(n_classes, parameters):
    X, y = table("plain", n_classes)
    ours, theirs = (
        cls(tol=1e-10, max_iter=9999, random_state=0, **parameters).fit(X + 0.5, y)
        for cls in (LogisticRegression, linear_model.LogisticRegression)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


def test_raw_columns_on_which_lbfgs_gives_up():
    X, y = load_breast_cancer(return_X_y=True)
    X = X.astype(np.float32)
    assert_minimal(LogisticRegression().fit(X, y), X, y, least_objective(X, y, 1))


def test_without_a_penalty_two_groups_get_their_log_odds():
    X, y = np.c_[[0, 0, 1e6, 1e6]], [0, 1, 0, 1]
    model = LogisticRegression(C=np.inf).fit(X, y, [30, 10, 5, 20])
    assert_allclose(model.decision_function(X), np.log([1 / 3, 1 / 3, 4, 4]), atol=1e-4)


def separable(name):
    if name == "wholly":
        return blobs(60, 2, 9)
    return load_iris(return_X_y=True) if name == "one class" else table(name, 2)


@LAYOUTS
@pytest.mark.parametrize("name", ["wholly", "one class", "rare", "wide"])
def test_separable_rows_end_with_finite_weights_and_a_warning(name, layout):
    X, y = separable(name)
    with pytest.warns(ConvergenceWarning, match="classes are separable") as caught:
        model = LogisticRegression(penalty=None).fit(layout(X), y)
    assert [own.filename for own in caught] == [__file__]
    assert np.abs(model.decision_function(X)).max() < 1e4
    assert model.score(X, y) >= LogisticRegression(C=1e6).fit(X, y).score(X, y)


@CLASSES
@pytest.mark.parametrize("name", ["plain", "units", "far", "collinear", "uneven"])
def test_overlapping_rows_need_no_penalty(name, n_classes):
    X, y = table(name, n_classes)
    loss = LogisticRegression(C=np.inf).fit(X, y).objective_
    assert loss == pytest.approx(least_objective(X, y, 1e14) / 1e14, rel=1e-6)


@pytest.mark.parametrize("degree", [3, 4])
def test_nearly_parallel_columns_need_no_penalty(degree):
    random, powers = np.random.default_rng(0), np.arange(1, degree + 1)
    years = random.uniform(1990, 2020, (3000, 1))
    y = (2 * np.sin((years[:, 0] - 1990) / 4) + random.logistic(size=3000) > 0).astype(int)
    least = least_objective(((years - 2005) / 15) ** powers, y, 1e14) / 1e14
    assert LogisticRegression(C=np.inf).fit(years**powers, y).objective_ == pytest.approx(least)


def with_outlier(value):
    """Return a table in which one row lies that far on its own class's side."""
    X, y = table("plain", 2)
    slopes = LogisticRegression().fit(X, y).coef_[0]
    column = np.abs(slopes).argmax()
    X[y.argmax(), column] = value * np.sign(slopes[column])
    return X, y


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("value", [1e4, 1e6, 1e8])
def test_an_outlier_is_no_separation(value, sign):
    X, y = with_outlier(sign * value)
    loss = LogisticRegression(C=np.inf).fit(X, y).objective_
    assert loss == pytest.approx(LogisticRegression(C=1e9).fit(X, y).objective_ / 1e9)


@LAYOUTS
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("value", [1e12, 1e15, 1e37])
def test_the_gap_is_a_bound_beside_a_huge_outlier(value, l1_ratio, layout):
    least = least_objective(*with_outlier(100), 1, l1_ratio)  # where that row has no loss either
    X, y = with_outlier(value)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(layout(X), y)
    assert model.objective_ - model.duality_gap_ <= least * (1 + 1e-7)


def test_a_rare_category_of_sparse_rows_is_noticed_beside_an_id():
    random = np.random.default_rng(0)
    X, y = clusters(5000, 5, 5, spread=0.6)
    X = np.column_stack([X, 1e6 + np.arange(5000), np.eye(61)[random.geometric(0.1, 5000) % 61]])
    with pytest.warns(ConvergenceWarning, match="separable"):
        dense = LogisticRegression(C=np.inf).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(sparse.csr_array(X), y)
    assert model.objective_ == pytest.approx(dense.objective_, rel=1e-8)


def test_a_weak_l1_norm_with_rare_classes_and_raw_columns():
    X, y = load_wine(return_X_y=True)
    y[0], y[1:3] = 3, 4
    rows = np.r_[0, 2, 14:59, 73:130, 140:178]
    model = LogisticRegression(C=1e4, l1_ratio=1).fit(X[rows], y[rows])
    by_weights, _ = slopes_of(X[rows], y[rows], model.coef_, model.intercept_, model.C)
    assert np.abs(by_weights).max() < 1.001


@CLASSES
@pytest.mark.parametrize("n_first", [0, 1])
@pytest.mark.parametrize(
    "parameters", [{}, {"fit_intercept": False}, {"solver": "liblinear", "intercept_scaling": 3}]
)
def test_wide_dense_rows_in_their_own_basis(monkeypatch, parameters, n_first, n_classes):
    X, y = clusters(40, 1100, n_classes)
    X, weights = np.exp(X / 2 + np.linspace(-2, 6, 1100)), np.arange(40) % 3
    X[1] = X[2]
    planned = row_basis.iterations_before_basis
    assert planned(Problem.of(LocalSource(X), 1, True)) == 0
    monkeypatch.setattr(solver, "iterations_before_basis", lambda own: planned(own) + n_first)
    model = LogisticRegression(C=1e-4, max_iter=30, **parameters).fit(X, y, weights)
    by_weights, _ = slopes_of(X, y, model.coef_, model.intercept_, model.C * weights)
    assert np.square(by_weights + model.coef_).sum() / 2 < 1e-6 * model.objective_


@CLASSES
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_empty_columns_cost_and_change_nothing(l1_ratio, n_classes):
    X, y = table("wide", n_classes)
    columns = 7 + 50 * np.arange(100)
    wide = sparse.csr_array(X) @ sparse.eye_array(5000, format="csr")[columns]
    assert subsets.without_empty_columns(LocalSource(wide))[0].shape[1] <= 100
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True).fit(wide, y)
    assert_minimal(model, wide, y, least_objective(X, y, 1, l1_ratio))
    assert model.fit(wide, y).n_iter_ == 0
    wide.data[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(wide, y)


def test_a_weak_penalty_leaves_the_rows_only_for_columns_in_other_units():
    X = sparse.random_array((50, 2000), density=0.05, format="csr", rng=0)
    years = sparse.hstack([X, np.full((50, 1), 2020.0)], "csr")
    assert row_space.suits_row_space(LocalSource(X), Penalty.of(1e8, 0))
    assert not row_space.suits_row_space(LocalSource(years), Penalty.of(1, 0))
    y, rotated = np.arange(50) % 3, np.linalg.cholesky((X @ X.T).toarray())
    assert_minimal(LogisticRegression(C=1e8).fit(X, y), X, y, least_objective(rotated, y, 1e8))


def test_a_strong_penalty_still_gives_the_weights_their_direction():
    X, y = table("plain", 2)
    model = LogisticRegression(C=1e-10).fit(X, y)
    assert_allclose(model.coef_[0] * 1e10, (y - y.mean()) @ X, rtol=1e-3)


def test_stopping_short_warns_with_the_gap():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match=r"after 1 iterations .* \(tol=0.0001\)") as caught:
        model = LogisticRegression(max_iter=1).fit(X, y)
    assert caught[0].filename == __file__
    assert model.objective_ - least_objective(X, y, 1) <= model.duality_gap_


@pytest.mark.parametrize(("route", "l1_ratio"), [("whole", 0), ("row-space", 0), ("columns", 1)])
def test_a_warm_start_changes_the_time_and_not_the_minimum(monkeypatch, route, l1_ratio):
    take_route(monkeypatch, route)
    X, y = table("wide", 3)
    rows, least = sparse.csr_array(X), least_objective(X, y, 1, l1_ratio)
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True, tol=1e-12).fit(rows, y)
    assert model.set_params(tol=1e-4).sparsify().fit(rows, y).n_iter_ == 0
    model.coef_ = 1e6 + np.arange(model.coef_.size).reshape(3, -1)
    assert_minimal(model.fit(rows, y), X, y, least)


@CLASSES
def test_a_class_without_weight_has_no_probability_by_its_weights_alone(n_classes):
    X, y = table("plain", n_classes)
    model, other = LogisticRegression().fit(X, y, y != 1), linear_model.LogisticRegression()
    vars(other).update(classes_=model.classes_, coef_=model.coef_, intercept_=model.intercept_)
    assert not model.predict_proba(X)[:, 1].any()
    assert_allclose(other.predict_proba(X), model.predict_proba(X), atol=1e-15)


def test_parameters_that_contradict_each_other():
    X, y = table("plain", 2)
    with pytest.warns(UserWarning, match="penalty='l2' overrides l1_ratio=1"):
        model = LogisticRegression("l2", l1_ratio=1).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)
    with pytest.warns(UserWarning, match="penalty=None overrides C=2"):
        LogisticRegression(None, C=2).fit(X, y)
    with pytest.raises(ValueError, match="l1_ratio must be specified"):
        LogisticRegression("elasticnet", l1_ratio=None).fit(X, y)


def test_weights_whose_sum_overflows_are_refused():
    with pytest.raises(ValueError, match="its sum overflows"):
        LogisticRegression().fit(*blobs(60, 2, 1), np.full(60, 1e307))
