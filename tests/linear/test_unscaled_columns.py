"""The objectives that coordinate descent solves, on columns that stall it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from fastclf import LinearSVC
from fastclf.linear import _lasso, _newton

from ..samples import clusters
from .test_linear_svc import FORMS, each_container, objectives, slopes

each_hinge = pytest.mark.parametrize("form", [FORMS["hinge"], FORMS["joint"]], ids=str)


def least_hinge_objective(X, y, is_joint):
    """Solve the primal, with a slack for each row, by SciPy's SLSQP."""
    Z, n_classes = np.column_stack([X, np.ones(len(X))]), y.max() + 1
    units, own = np.abs(Z).max(axis=0), np.eye(n_classes)[y]
    differences = own[:, None] - np.eye(n_classes)  # (rows, rivals, classes)
    differences = differences if is_joint else differences[..., 1:]
    margins = np.einsum("irc,ij->ircj", differences, Z / units).reshape(own.size, -1)
    matrix = np.hstack([margins, np.eye(len(X)).repeat(n_classes, axis=0)])
    ridge = np.append(np.resize(units**-2, margins.shape[1]), np.zeros(len(X)))
    return optimize.minimize(
        lambda v: (ridge @ v**2 / 2 + v[ridge == 0].sum(), ridge * v + (ridge == 0)),
        1.0 * (ridge == 0),
        jac=True,
        method="SLSQP",
        constraints=optimize.LinearConstraint(matrix, 1 - own.ravel()),
        options={"ftol": 1e-10, "maxiter": 500},
    ).fun


@pytest.mark.parametrize(("form", "n_classes"), [(FORMS["hinge"], 2), (FORMS["joint"], 3)])
@each_container
def test_the_hinges_reach_the_minimum(form, n_classes, container):
    X, y = clusters(60, 4, n_classes, spread=0.5)
    X *= [1, 1e3, 30, 1e5]
    model = LinearSVC(random_state=0, tol=1e-7, **form).fit(container(X), y)
    assert_allclose(model.objective_, objectives(model, X, y), rtol=1e-9)
    assert_allclose(model.objective_, least_hinge_objective(X, y, n_classes > 2), rtol=1e-6)


@each_hinge
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_the_hinges_converge_on_real_columns(form, load):
    X, y = load(return_X_y=True)
    model = LinearSVC(random_state=0, **form).fit(X, y)
    assert (model.duality_gap_ <= model.tol * model.objective_).all()
    assert model.score(X, y) > 0.96


@each_hinge
def test_weights_act_as_repetition(form):
    X, y = load_wine(return_X_y=True)
    counts = np.arange(len(y)) % 3
    model = LinearSVC(tol=1e-7, class_weight={0: 3}, penalize_intercept=True, **form)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).objective_
    X[counts == 0] = 1e150
    assert_allclose(model.fit(X, y, counts).objective_, expected, rtol=1e-6)


@each_hinge
@pytest.mark.usefixtures("eager_threads")
def test_threads_change_nothing(form):
    X, y = clusters(3000, 12, spread=0.5)
    one, many = (LinearSVC(random_state=0, n_jobs=n, **form).fit(100 * X, y) for n in (1, 8))
    assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("shift", [3, 25, 1000])
def test_l1_needs_few_steps_far_from_the_origin(shift):
    X, y = clusters(500, 40, spread=0.3, zeros=0)
    model = LinearSVC("l1", penalize_intercept=True, tol=1e-7).fit(X + shift, y)
    slope, is_used = slopes(model, X + shift, y)[0], model.coef_ != 0
    assert model.n_iter_ < 30
    assert_allclose(slope[is_used], -np.sign(model.coef_[is_used]), atol=1e-3)


@each_container
@pytest.mark.usefixtures("eager_threads")
def test_l1_on_wide_far_rows_needs_few_steps_and_one_problem(container, monkeypatch):
    X, y = clusters(60, 2000, 2, spread=0.3, zeros=0)
    steps, step = [], _newton._Newton._step
    monkeypatch.setattr(_newton._Newton, "_step", lambda *own: steps.append(step(*own)))
    model = LinearSVC("l1", tol=1e-7, n_jobs=1).fit(container(X + 3), y)
    assert len(steps) == model.n_iter_ < 60
    slope, is_used = slopes(model, X + 3, y)[0], model.coef_ != 0
    assert_allclose(slope[is_used], -np.sign(model.coef_[is_used]), atol=1e-3)
    assert np.abs(slope).max() < 1.001
    many = LinearSVC("l1", tol=1e-7, n_jobs=8).fit(container(X + 3), y)
    assert_array_equal(model.coef_, many.coef_)


def test_l1_that_stalls_on_far_rows_centres_them_long_before_max_iter(monkeypatch):
    X, y = clusters(60, 2000, 2, spread=0.3, zeros=0)
    steps, step = [], _newton._Newton._step
    monkeypatch.setattr(_newton._Newton, "_step", lambda *own: steps.append(step(*own)))
    monkeypatch.setattr(_lasso, "WIDEST", 0)  # as with thousands of nonzero weights
    model = LinearSVC("l1").fit(X + 25, y)
    assert not model.penalize_intercept_
    assert len(steps) < model.max_iter / 4


def test_l1_survives_columns_whose_rows_all_leave_the_margin():
    X, y = load_digits(return_X_y=True)
    model = LinearSVC("l1").fit(X, y)
    assert_allclose(model.objective_, objectives(model, X, y))
    assert np.abs(slopes(model, X, y)[0]).max() < 1.01
