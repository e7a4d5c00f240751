import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from fastclf import LinearSVC
from fastclf.linear import _newton, _solvers
from fastclf.reference import linear_svm as reference

from ..samples import blobs, clusters

FORMS = {
    "default": {},
    "hinge": {"loss": "hinge"},
    "l1": {"penalty": "l1"},
    "joint": {"multi_class": "crammer_singer"},
}
SHAPES = {"tall": (200, 7), "middle": (500, 140), "wide": (60, 300)}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=list(SHAPES))
each_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def objectives(model, X, y):
    loss = model.loss if model.multi_class == "ovr" else model.multi_class
    return reference.objectives(X, y, model.coef_, model.intercept_, model.C, loss, model.penalty)


def converged(model, *data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.set_params(tol=1e-9, max_iter=20000, random_state=0).fit(*data)


def slopes(model, X, y):
    """Return the squared hinge loss's gradient by the weights, and by the intercept."""
    signs = reference.signs_of(y)
    slacks = (1 - signs * (X @ model.coef_.T + model.intercept_)).clip(0)
    row_slopes = -2 * model.C * signs * slacks
    return row_slopes.T @ X, row_slopes.sum(axis=0)


@each_form
@each_shape
@each_container
def test_the_objective_is_as_reported_and_its_gap_bounds_liblinears(form, shape, container):
    X, y = clusters(*shape, spread=0.3)
    model = LinearSVC(C=0.1, random_state=0, **form).fit(container(X), y)
    best = objectives(converged(svm.LinearSVC(C=0.1, **form), X, y), X, y)
    assert_allclose(model.objective_, objectives(model, X, y), rtol=1e-10)
    assert (model.duality_gap_ <= 1e-4 * model.objective_).all()
    assert (model.objective_ - model.duality_gap_ <= best * (1 + 1e-12)).all()
    assert_allclose(model.objective_, best, rtol=1e-4)


@each_form
@pytest.mark.parametrize("shape", [(150, 5), (40, 300)])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [{"fit_intercept": False}, {"intercept_scaling": 5}, {"class_weight": {0: 3, 1: 0.5}}],
    ids=str,
)
def test_the_problem_is_scikit_learns(form, shape, n_classes, options):
    X, y = clusters(*shape, n_classes, spread=0.5)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, theirs = (
        converged(cls(C=0.2, **form, **options), X, y, weights)
        for cls in (LinearSVC, svm.LinearSVC)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


@each_shape
@each_container
def test_the_reference_agrees(shape, container):
    X, y = clusters(*shape, spread=0.3)
    ours, plain = (cls(tol=1e-12).fit(container(X), y) for cls in (LinearSVC, reference.LinearSVC))
    assert_allclose(ours.coef_, plain.coef_, atol=1e-5)


@each_shape
def test_l1_meets_its_conditions_with_exact_zeros(shape):
    X, y = clusters(*shape, spread=0.2)
    model = LinearSVC("l1", C=0.03, tol=1e-9).fit(X, y)
    slope, is_used = slopes(model, X, y)[0], model.coef_ != 0
    assert 0 < is_used.mean() < 1
    assert_allclose(slope[is_used], -np.sign(model.coef_[is_used]), atol=1e-5)
    assert np.abs(slope[~is_used]).max() <= 1 + 1e-5


@each_shape
@each_container
@pytest.mark.parametrize("shift", [1e3, 1.7e9])
def test_a_free_intercept_is_optimal_wherever_the_origin_is(shape, container, shift):
    X, y = clusters(*shape, spread=0.3)
    model = LinearSVC(penalize_intercept=False, tol=1e-12).fit(container(X), y)
    slope, intercept_slope = slopes(model, X, y)
    assert_allclose(slope, -model.coef_, atol=1e-4)
    assert_allclose(intercept_slope, 0, atol=1e-8)
    far = LinearSVC(penalize_intercept=False, tol=1e-6).fit(container(X + shift), y)
    assert_allclose(far.decision_function(X + shift), model.decision_function(X), atol=0.01)


@pytest.mark.parametrize("form", list(FORMS.values())[1:], ids=list(FORMS)[1:])
def test_a_free_intercept_needs_the_default_objective(form):
    with pytest.raises(ValueError, match="penalize_intercept=False needs"):
        LinearSVC(penalize_intercept=False, **form).fit(*clusters())


def test_l1_with_the_hinge_is_refused():
    with pytest.raises(ValueError, match="penalty='l1' and loss='hinge'"):
        LinearSVC("l1", "hinge").fit(*clusters())


@pytest.mark.parametrize("penalize_intercept", [True, False])
@pytest.mark.parametrize(
    ("load", "unit", "C"),
    [(load_breast_cancer, 1e8, 1), (load_wine, 1, 1e12), (load_wine, 1e12, 1)],
)
def test_separable_rows_in_large_units_reach_the_hard_margin(load, unit, C, penalize_intercept):
    X, y = load(return_X_y=True)
    model = LinearSVC(C=C, penalize_intercept=penalize_intercept).fit(unit * X, y)
    # The same problem with a C that rounding doesn't trouble, and that is as good as infinite.
    mild = clone(model).set_params(C=1e13 if len(set(y)) == 2 else 1e8, intercept_scaling=1 / unit)
    least = mild.fit(X, y).objective_ / unit**2
    assert_allclose(model.objective_, least, rtol=2e-4)
    assert (model.objective_ - model.duality_gap_ <= least * (1 + 1e-4)).all()
    assert (reference.signs_of(y) * (unit * X @ model.coef_.T + model.intercept_) > 0.999).all()


@pytest.mark.parametrize("penalize_intercept", [True, False])
def test_overlapping_rows_in_large_units_converge(penalize_intercept):
    X, y = blobs(300, 3, 1)
    model = LinearSVC(penalize_intercept=penalize_intercept)
    expected = clone(model).fit(1e5 * X, y).objective_
    assert_allclose(model.fit(1e15 * X, y).objective_, expected, rtol=1e-6)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_unscaled_columns_converge(penalty):
    X, y = load_breast_cancer(return_X_y=True)
    model = LinearSVC(penalty).fit(X, y)
    assert model.objective_ <= objectives(converged(svm.LinearSVC(penalty), X, y), X, y) * 1.0001


def test_an_outlier_that_leaves_the_margin_leaves_no_trace():
    X, y = blobs(300, 3, 1)
    spoiled = np.vstack([X, [1e9] * 3]), [*y, 1]
    assert_allclose(
        LinearSVC(tol=1e-12).fit(*spoiled).coef_, LinearSVC(tol=1e-12).fit(X, y).coef_, 1e-6
    )


@each_form
@pytest.mark.parametrize("max_iter", [0, 1])
def test_stopping_short_warns_with_the_gap(form, max_iter):
    with pytest.warns(ConvergenceWarning, match="duality gap is") as caught:
        model = LinearSVC(max_iter=max_iter, **form).fit(*clusters())
    assert model.n_iter_ == max_iter
    assert caught[0].filename == __file__


@each_form
@pytest.mark.parametrize("shape", [(200, 7), (60, 300)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_resumes_and_reaches_the_same_optimum(form, shape, n_classes):
    X, y = clusters(*shape, n_classes, spread=0.3)
    model = LinearSVC(C=0.1, warm_start=True, random_state=0, **form).fit(X, y)
    assert model.fit(X, y).n_iter_ == 0
    for C, rows, weights in (
        (0.01, slice(None), y + 1),
        (0.05, slice(None), y),
        (0.1, slice(40), None),
    ):
        data = X[rows], (y + (C == 0.05))[rows] % n_classes, weights
        cold = clone(model).set_params(C=C).fit(*data)
        assert_allclose(model.set_params(C=C).fit(*data).objective_, cold.objective_, 1e-4, 1e-9)


def test_a_memory_map_takes_newtons_method_whatever_its_shape(tmp_path, monkeypatch):
    X, y = clusters(40, 400)
    expected = LinearSVC().fit(X, y).objective_
    np.save(tmp_path / "X.npy", X)
    monkeypatch.delattr(_solvers, "DualSolver")
    model = LinearSVC().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_allclose(model.objective_, expected, rtol=1e-4)


def test_classes_that_advance_in_groups_give_the_same_model(monkeypatch):
    X, y = clusters(300, 9, 5)
    expected = LinearSVC(tol=1e-12).fit(X, y).coef_
    monkeypatch.setattr(_newton, "_LEAST_GROUP_BYTES", 13000)
    assert_allclose(LinearSVC(tol=1e-12).fit(X, y).coef_, expected, atol=1e-9)


@each_form
@pytest.mark.parametrize("shape", [(6000, 20), (90, 400)])
@pytest.mark.usefixtures("eager_threads")
def test_threads_change_nothing(form, shape):
    X, y = clusters(*shape, 4, spread=0.3)
    one, two = (LinearSVC(C=0.01, random_state=0, n_jobs=n, **form).fit(X, y) for n in (1, 2))
    assert_array_equal(one.coef_, two.coef_)


@each_form
def test_rows_of_zeros_without_an_intercept(form):
    X, y = clusters(60, 300)
    X[::7] = 0
    model = LinearSVC(fit_intercept=False, **form).fit(X, y)
    assert_allclose(model.objective_, objectives(model, X, y))


@pytest.mark.parametrize("form", [*FORMS.values(), {"penalize_intercept": False}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("begins_with_fit", [False, True])
def test_a_stream_comes_close_to_one_fit(form, n_classes, begins_with_fit):
    X, y = clusters(3000, 8, n_classes, spread=0.5)
    whole, online = (LinearSVC(C=0.1, random_state=0, max_iter=9999, **form) for _ in range(2))
    first, *rest = np.array_split(np.arange(len(y)), 10)
    if begins_with_fit:
        online.fit(X[first], y[first])
    else:
        online.partial_fit(X[first], y[first], classes=range(n_classes))
    for rows in rest:
        online.partial_fit(X[rows], y[rows])
    is_newton = "loss" not in form and "multi_class" not in form and not begins_with_fit
    assert np.mean(online.predict(X) == whole.fit(X, y).predict(X)) > (0.99 if is_newton else 0.96)


@each_form
def test_a_wide_stream_learns_from_every_batch(form):
    X, y = clusters(300, 1100, spread=0.3, zeros=0.8)
    X, model = sparse.csr_array(X), LinearSVC(random_state=0, **form)
    for rows in np.array_split(np.arange(300), 5):
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert model.score(X[:60], y[:60]) > 0.9 < model.score(X[-60:], y[-60:])


@each_form
def test_a_batch_without_weight_changes_nothing(form):
    X, y = clusters()
    model = LinearSVC(C=0.1, tol=1e-9, max_iter=10**5, **form).partial_fit(X, y, [0, 1, 2], 0)
    before = model.partial_fit(X, y).coef_
    assert_allclose(model.partial_fit(X, y, sample_weight=0).coef_, before, atol=1e-6)


def test_a_stream_keeps_to_its_objective():
    with pytest.raises(ValueError, match="loss has changed"):
        LinearSVC().fit(*clusters()).set_params(loss="hinge").partial_fit(*clusters())


def test_just_above_the_least_useful_l1_cost_a_weight_appears():
    X, y = [[-1, 0], [0, 1], [1, 1], [1, 1]], [0, 1, 1, 1]
    models = (LinearSVC("l1", C=C, fit_intercept=False).fit(X, y) for C in (0.166, 0.168))
    assert [model.coef_.any() for model in models] == [False, True]
