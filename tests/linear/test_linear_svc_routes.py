"""LinearSVC's routes, each at a size that really switches it on, against float64 NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning

from fastclf import LinearSVC
from fastclf._base import slicing, symmetric
from fastclf._base.blocks import BlockSource
from fastclf._base.source import LocalSource
from fastclf.linear import (
    _block,
    _costs,
    _dual,
    _hessians,
    _linear_svc,
    _newton,
    _row_hessians,
    _small,
)
from fastclf.reference import linear_svm as reference

from ..samples import clusters
from .test_linear_svc import each_container


@pytest.fixture
def spy(monkeypatch):
    """Return a list that gets the arguments of each call of a function or a method."""

    def watch(owner, name):
        calls, function = [], getattr(owner, name)

        def record(*arguments, **keywords):
            calls.append(arguments)
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, record)
        return calls

    return watch


@pytest.fixture
def on_disk(tmp_path):
    def put(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return put


@pytest.fixture
def newton_first(monkeypatch):
    """Begin with Newton's method, as on a memory map of short rows."""
    monkeypatch.setattr(_linear_svc, "suits_newton", lambda *_, **__: True)


def assert_optimal(model, X, y):
    """Under the L2 penalty, the objective is within half the gradient's square of its minimum."""
    X, signs = X.astype(np.float64), reference.signs_of(y)
    slopes = -2 * model.C * signs * (1 - signs * (X @ model.coef_.T + model.intercept_)).clip(0)
    squares = np.square(model.coef_ + slopes.T @ X).sum(axis=1)
    squares += np.square(model.intercept_ + slopes.sum(axis=0))
    objectives = reference.objectives(X, y, model.coef_, model.intercept_, model.C, model.loss)
    assert_allclose(model.objective_, objectives, rtol=1e-9)
    assert (squares / 2 <= model.tol * objectives).all()


def free_minimum(X, y, C):
    """Return the least objective of two classes with a free intercept, by L-BFGS."""
    X, signs = X - X.mean(axis=0), 2.0 * y - 1

    def objective(coefs):
        weights = coefs[:-1]
        slacks = (1 - signs * (X @ weights + coefs[-1])).clip(0)
        slopes = -2 * C * signs * slacks
        gradient = np.append(weights + slopes @ X, slopes.sum())
        return weights @ weights / 2 + C * slacks @ slacks, gradient

    coefs, options = np.zeros(X.shape[1] + 1), {"ftol": 1e-15, "gtol": 1e-12, "maxls": 100}
    for _ in range(3):  # since a line search may stall where the curvature jumps
        coefs = optimize.minimize(objective, coefs, jac=True, method="L-BFGS-B", options=options).x
    return objective(coefs)[0]


@pytest.mark.parametrize(("scale", "dtype"), [(1, np.float32), (100, np.float64)])
def test_hessians_of_many_columns_are_float32_where_that_is_precise_enough(scale, dtype, spy):
    X, y = clusters(2000, 150, spread=0.2)
    scatters = spy(symmetric.OuterProductSum, "__init__")
    assert_optimal(LinearSVC(tol=1e-12).fit(scale * X, y), scale * X, y)
    assert [arguments[-1] for arguments in scatters] == [dtype]


@each_container
@pytest.mark.parametrize("shape", [(150, 4, 3), (3000, 20, 40), (400, 101, 2)], ids=str)
@pytest.mark.usefixtures("eager_threads")
def test_a_small_table_takes_all_its_steps_in_a_kernel(container, shape, spy, monkeypatch):
    (X, y), steps = clusters(*shape, spread=0.5), spy(_newton._Newton, "_step")
    options = {"tol": 1e-10, "penalize_intercept": True}
    one, many = (LinearSVC(n_jobs=n, **options).fit(container(X), y) for n in (1, 8))
    assert_optimal(one, X, y)
    assert_array_equal(one.coef_, many.coef_)
    assert not steps
    monkeypatch.setattr(_small, "_MOST_VALUES", 0)
    assert LinearSVC(**options).fit(container(X), y).n_iter_ == one.n_iter_ > 1


def test_a_hessian_of_many_rows_is_updated_by_the_few_that_change(spy):
    X, y = clusters(_block._ROWS_AT_ONCE + 999, 3, 2, spread=0.7)
    sums = spy(symmetric.OuterProductSum, "add")
    assert_optimal(model := LinearSVC(tol=1e-12).fit(X, y), X, y)
    assert model.n_iter_ >= 3
    assert sum(len(arguments[4]) for arguments in sums) < 2 * len(X)


@pytest.mark.parametrize("scale", [0.03, 3], ids=["at once", "by rising costs"])
@pytest.mark.usefixtures("newton_first")
def test_wide_data_takes_conjugate_gradients(scale, spy):
    X, y = clusters(200, 600, 2, spread=0.2)
    X, model = scale * X, LinearSVC(penalize_intercept=False, tol=1e-8)
    solves, stages = spy(_hessians, "conjugate_gradients"), spy(_newton, "minimise")
    assert_allclose(model.fit(X, y).objective_, free_minimum(X, y, 1), rtol=1e-6)
    assert solves
    costs = [arguments[0].objective.C for arguments in stages]
    assert_allclose(costs, [1e-3, 1e-2, 0.1, 1] if scale > 1 else [1])


@each_container
@pytest.mark.parametrize("n_positive", [1, 40])
@pytest.mark.parametrize("C", [1e-5, 1])
def test_the_dual_frees_the_intercept_of_wide_rows(container, n_positive, C, spy):
    X, y = clusters(80, 4200, 2, spread=0.1)[0] + 3, np.arange(80) < n_positive
    newton, least = spy(_newton, "minimise"), free_minimum(X, y, C)
    model = LinearSVC(C=C, penalize_intercept=False, random_state=0)
    for tol in 0.3, 1e-2, 1e-7:
        model.set_params(tol=tol).fit(container(X), y)
        slacks = (1 - (2 * y - 1) * model.decision_function(X)).clip(0)
        assert_allclose(model.objective_, np.square(model.coef_).sum() / 2 + C * slacks @ slacks)
        assert model.objective_ - model.duality_gap_ <= least * (1 + 1e-9)
    assert_allclose(model.objective_, least, rtol=1e-6)
    assert not newton


@each_container
def test_the_duals_intercept_is_exact_where_a_small_cost_makes_all_scores_small(container, spy):
    X, y = clusters(80, 4200, 2, spread=0.1)[0] / 100, np.arange(80) % 2
    newton, model = spy(_newton, "minimise"), LinearSVC(C=1e-6, penalize_intercept=False)
    for seed in range(3):
        assert model.set_params(random_state=seed).fit(container(X), y).score(X, y) == 1
    assert not newton


def test_the_dual_reads_sparse_rows_in_place_if_their_centre_is_near(spy):
    X, y = clusters(60, 4200, spread=0.1, zeros=0.8)
    solves, X = spy(_dual.DualSolver, "solve"), sparse.csr_array(np.abs(X))
    model = LinearSVC(penalize_intercept=False, class_weight={1: 3}, C=1e-3, tol=0.1).fit(X, y)
    assert model._centre.any()
    assert np.shares_memory(solves[0][0]._examples.X.data, X.data)
    signs = reference.signs_of(y)
    costs = model.C * np.where(signs > 0, [1, 3, 1], 1)
    slacks = (1 - signs * model.decision_function(X)).clip(0)
    assert_allclose((costs * signs * slacks).sum(axis=0), 0, atol=1e-14)
    penalties = np.square(model.coef_).sum(axis=1) / 2
    assert_allclose(model.objective_, penalties + (costs * slacks**2).sum(axis=0))


@pytest.mark.parametrize("shift", [0.3, 3], ids=["near", "far"])
def test_the_dual_with_a_free_intercept_resumes_and_serves_a_class_without_weight(shift):
    X, y = clusters(60, 4200, spread=0.1)
    model = LinearSVC(penalize_intercept=False, warm_start=True, random_state=0).fit(X + shift, y)
    assert model.fit(X + shift, y).n_iter_ == 0
    model.fit(X + shift, y, sample_weight=y < 2)
    assert (model.objective_[2], model.intercept_[2]) == (0, -1)
    assert_allclose(model.objective_[1], free_minimum(X[y < 2], y[y < 2], 1), rtol=1e-4)


def test_a_column_that_dwarfs_the_others_goes_to_newtons_method_at_once(spy):
    X, y = clusters(80, 4200, 2, spread=0.1)
    X[:, 0] *= 1000
    dual = spy(_dual.DualSolver, "solve")
    model = LinearSVC(penalize_intercept=False, tol=1e-8).fit(X, y)
    assert_allclose(model.objective_, free_minimum(X, y, 1), rtol=1e-6)
    assert not dual


def test_a_gap_within_tol_is_no_sign_that_the_penalty_spoils_wide_rows(spy):
    X, y = clusters(100, 10_000, spread=0.3, zeros=0)
    solves = spy(_dual.DualSolver, "solve")
    assert LinearSVC(random_state=0, tol=1e-3).fit(X + 1.3, y).penalize_intercept_
    assert len(solves) == 1


def test_a_hinge_that_stalls_on_wide_far_rows_is_centred_long_before_max_iter(spy):
    X, y = clusters(40, 4200, 2, spread=0.3, zeros=0)
    solves = spy(_dual.DualSolver, "solve")
    assert not LinearSVC(loss="hinge", random_state=0).fit(X + 20, y).penalize_intercept_
    assert [solver._problem.max_iter for solver, *_ in solves] == [100, 1000]


@each_container
@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.usefixtures("eager_threads")
def test_wide_rows_in_unequal_units_are_finished_by_their_gram_matrix(container, is_free, spy):
    X, y = clusters(260, 4200, 2, spread=0.1)
    X = (X + 1) * np.random.default_rng(0).lognormal(0, 2, 4200)
    weights, grams = np.arange(260) % 50 > 0, spy(_row_hessians, "centred_gram")
    options = {"penalize_intercept": not is_free, "intercept_scaling": 3, "random_state": 0}
    one, many = (LinearSVC(n_jobs=n, **options).fit(container(X), y, weights) for n in (1, 8))
    assert len(grams) == 2
    assert_array_equal(one.coef_, many.coef_)
    # The rows' span holds the weights, so a basis of it gives a narrow problem of the same minimum.
    narrow = np.linalg.qr(X[weights].T, "r").T
    expected = LinearSVC(tol=1e-8, **options).fit(narrow, y[weights])
    assert_allclose(one.objective_, expected.objective_, rtol=1e-4)


def test_long_rows_of_a_map_are_left_to_the_dual(on_disk, spy):
    X, y = clusters(60, 4200, 2, spread=0.1)
    expected, newton = LinearSVC(random_state=0).fit(X, y), spy(_newton, "minimise")
    assert_array_equal(LinearSVC(random_state=0).fit(on_disk(X), y).coef_, expected.coef_)
    assert not newton


def test_classes_advance_in_groups_that_fit_in_memory(spy):
    X, y = clusters(110_000, 2, 40)
    groups = spy(_newton._Newton, "__init__")
    assert_optimal(LinearSVC(C=1e-3).fit(X, y), X, y)
    assert [len(arguments[3]) for arguments in groups] == [38, 2]


def test_the_dual_hands_over_to_newtons_method_where_it_is_slow(spy):
    X, y = clusters(900, 400, spread=0.1, zeros=0.98)
    X[:, 0] = 50 + np.arange(900) % 40
    dual, newton = spy(_dual.DualSolver, "solve"), spy(_newton, "minimise")
    model = LinearSVC(random_state=0, penalize_intercept=True)
    assert_optimal(model.fit(sparse.csr_array(X), y), X, y)
    assert len(dual) == len(newton) == 1


@pytest.mark.parametrize("n_rows", [599, 600, 601])
def test_as_many_rows_as_columns_need_no_hessian(n_rows, spy):
    X, y = clusters(n_rows, 600, 2, spread=0.2)
    matrices = spy(_hessians.IncrementalHessians, "__init__")
    model = LinearSVC(random_state=0, penalize_intercept=True).fit(X, y)
    least = reference.LinearSVC(tol=1e-10).fit(X, y)
    best = reference.objectives(X, y, least.coef_, least.intercept_, 1, model.loss)
    assert_allclose(model.objective_, best, rtol=1e-4)
    assert not matrices


@pytest.mark.usefixtures("newton_first")
def test_conjugate_gradients_give_way_once_they_have_cost_what_matrices_would(spy):
    X, y = clusters(600, 400, 2, spread=0.05)
    products, sums = spy(_block, "normal_product"), spy(symmetric.OuterProductSum, "add")
    model = LinearSVC(penalize_intercept=False, tol=1e-8).fit(X, y)
    assert_allclose(model.objective_, free_minimum(X, y, 1), rtol=1e-6)
    assert 0 < len(products) < 2 * _costs.hessian_passes(LocalSource(X))
    assert sums


def test_a_warm_start_goes_on_from_where_newtons_method_finished(spy):
    X, y = clusters(650, 400, 2, spread=0.05)
    dual, newton = spy(_dual.DualSolver, "solve"), spy(_newton, "minimise")
    assert_optimal(model := LinearSVC(warm_start=True, random_state=0).fit(X, y), X, y)
    assert len(dual) == len(newton) == 1
    assert model.fit(X, y).n_iter_ == 0


@pytest.mark.parametrize("options", [{}, {"penalize_intercept": False}, {"penalty": "l1"}], ids=str)
@pytest.mark.usefixtures("eager_threads")
def test_threads_that_share_the_rows_of_one_unit_change_nothing(options):
    X, y = clusters(70_001, 8, 3, spread=0.5)
    one, many = (LinearSVC(n_jobs=n, **options).fit(X, y) for n in (1, 8))
    assert_array_equal(one.coef_, many.coef_)
    assert_array_equal(one.duality_gap_, many.duality_gap_)


@pytest.mark.usefixtures("eager_threads")
def test_the_large_hessians_of_several_classes_overlap(spy):
    X, y = clusters(12_000, 300, 5, spread=0.1)
    one, tasks = LinearSVC(C=0.01, n_jobs=1).fit(X, y), spy(_block, "run_tasks")
    assert_optimal(many := LinearSVC(C=0.01, n_jobs=8).fit(X, y), X, y)
    assert_array_equal(one.coef_, many.coef_)
    assert max(arguments[2] for arguments in tasks) > 1


@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_a_large_map_is_read_in_blocks_twice_for_each_step(dtype, on_disk, spy):
    X, y = clusters(150_000, 6, spread=0.7)
    X = on_disk(X.astype(dtype))
    passes, blocks = spy(BlockSource, "reduce"), spy(_block.ScoredBlock, "__init__")
    assert_optimal(model := LinearSVC(tol=1e-10).fit(X, y), X, y)
    assert len(passes) == 2 * model.n_iter_ + 2
    assert max(len(arguments[3].X) for arguments in blocks) == 2**16


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("C", [1e-7, 1e-3])
def test_the_gap_is_a_bound_with_a_free_intercept(is_mapped, C, on_disk):
    # One class is rare, so the intercept has far to go. With a small C, it has little curvature.
    X, y = clusters(70_000, 3, 10)
    y = (y == 0).astype(int)
    X, least = on_disk(X) if is_mapped else X, free_minimum(X, y, C)
    model = LinearSVC(C=C, penalize_intercept=False, max_iter=0, tol=1e-12)
    with pytest.warns(ConvergenceWarning, match="failed to converge"):
        model.fit(X, y)
    assert model.objective_ - model.duality_gap_ <= least < model.objective_
    for tol in 100, 1, 1e-4:
        model.set_params(max_iter=100, tol=tol).fit(X, y)
        assert model.objective_ - model.duality_gap_ <= least * (1 + 1e-12)
    assert_allclose(model.objective_, least, rtol=1e-6)


@pytest.mark.parametrize("options", [{"penalty": "l1"}, {"penalize_intercept": False}, {}], ids=str)
def test_slicing_each_pass_for_ctrl_c_leaves_the_optimum(options, monkeypatch):
    X, y = clusters(40, 300, 2, spread=0.3)
    expected = LinearSVC(C=0.05, **options).fit(X, y).objective_
    monkeypatch.setattr(slicing, "_WORK_BETWEEN_INTERRUPTS", 20000)
    assert_allclose(LinearSVC(C=0.05, **options).fit(X, y).objective_, expected, rtol=1e-4)
