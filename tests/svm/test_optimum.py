"""The solver, against the optimality conditions, LIBSVM and the NumPy reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm

from fastclf import SVC
from fastclf.reference import svm as reference
from fastclf.svm._exact import large_pairs
from fastclf.svm._exact._kernels.update import NOWHERE
from fastclf.svm._exact.cache import RowCache
from fastclf.svm._exact.solver import Solver

from ..samples import clusters
from .oracle import assert_optimal, dense, gram_of, objectives

KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 3, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5},
    {"kernel": "exponential", "gamma": 0.3},
]
each_kernel = pytest.mark.parametrize("options", KERNELS, ids=lambda options: options["kernel"])


def documents(n_rows, n_classes=2, n_columns=400):
    """Too sparse for the tile."""
    X, y = clusters(n_rows, n_columns, n_classes, zeros=0.97)
    return sparse.csr_array(X), y


@each_kernel
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.usefixtures("each_route")
def test_the_optimum_is_libsvms(options, n_classes, is_sparse):
    X, y = documents(700, n_classes) if is_sparse else clusters(700, 7, n_classes, spread=0.6)
    options = options | {"C": 2, "tol": 1e-6, "decision_function_shape": "ovo"}
    ours = SVC(**options).fit(X, y)
    K = gram_of(ours, X)
    assert_optimal(ours, K, y)
    theirs = svm.SVC(**options | {"kernel": "precomputed"}).fit(K, y)
    assert_allclose(objectives(ours, K, y), objectives(theirs, K, y), rtol=1e-7)
    assert_allclose(ours.decision_function(X), theirs.decision_function(K), atol=1e-3)


@each_kernel
@pytest.mark.usefixtures("each_decision_route")
def test_against_the_reference(options):
    X, y = clusters(150)
    ours = SVC(tol=1e-8, decision_function_shape="ovo", break_ties=False, **options).fit(X, y)
    theirs = reference.SVC(tol=1e-8, **options).fit(X, y)
    assert_allclose(ours.decision_function(X + 0.3), theirs.pair_decisions(X + 0.3), atol=1e-5)
    assert_array_equal(ours.predict(X + 0.3), theirs.predict(X + 0.3))


@pytest.mark.parametrize("n_rows", [2, 3, 15, 17, 63, 64, 65, 127, 129, 255, 256, 257, 515])
@pytest.mark.parametrize("n_columns", [1, 33])
@pytest.mark.usefixtures("each_route")
def test_sizes_on_either_side_of_each_edge(n_rows, n_columns):
    X, y = clusters(n_rows, n_columns, 2, spread=0.3, zeros=0)
    weights = np.random.default_rng(0).uniform(0.1, 3, n_rows)
    model = SVC(gamma=0.2).fit(X, y, weights)
    assert_optimal(model, gram_of(model, X), y, weights)


@each_kernel
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.usefixtures("each_route")
def test_float32_is_optimal_to_its_rounding(options, is_sparse):
    X, y = documents(600, 3) if is_sparse else clusters(600, spread=0.6)
    model = SVC(**options).fit(X.astype(np.float32), y)
    assert model._dtype == ("float64" if model.kernel == "exponential" else "float32")
    assert_optimal(model, gram_of(model, X.astype(np.float32)), y, slack=2e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.usefixtures("no_batches")
def test_a_float32_start_ends_at_the_float64_optimum(is_sparse, monkeypatch):
    X, y = documents(600, 3) if is_sparse else clusters(600, spread=0.6)
    solve, precisions = Solver.solve, []
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 0)
    monkeypatch.setattr(
        Solver, "solve", lambda *a: precisions.append(a[0].matrix.dtype) or solve(*a)
    )
    model = SVC(C=10).fit(X, y)
    assert precisions[:3] == 3 * ["float32"]
    assert_optimal(model, gram_of(model, X), y)
    assert (model.n_iter_ >= model.n_support_.min() / 2).all()


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
@pytest.mark.usefixtures("eager_threads")
def test_shrinking_keeps_the_optimum_and_the_cache_changes_no_bit(form, monkeypatch):
    X, y = clusters(2600, 3, 2, spread=0.8, zeros=0)
    options = {"C": 100, "gamma": 0.5}
    K = gram_of(SVC(**options), X)
    if form == "sparse":
        X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 200))], "csr")
    if form == "precomputed":
        X, options = K, options | {"kernel": "precomputed"}
    restrict, sizes = RowCache.restricted, []
    monkeypatch.setattr(RowCache, "restricted", lambda *a: sizes.append(len(a[2])) or restrict(*a))

    with monkeypatch.context() as undrafted:  # since a draft's check restricts the cache too
        undrafted.setattr(large_pairs, "WORTH_DRAFTING", 6000)
        assert_optimal(SVC(shrinking=False, **options).fit(X, y), K, y)
    assert not sizes
    roomy = SVC(n_jobs=1, **options).fit(X, y)
    assert sizes
    assert_optimal(roomy, K, y)
    for megabytes in 1e-6, 0.3, 3:
        cramped = SVC(cache_size=megabytes, **options).fit(X, y)
        assert_array_equal(dense(cramped.dual_coef_), dense(roomy.dual_coef_))


def test_a_problem_and_its_shrunk_form_can_share_a_working_set():
    """Variables left in the set would be selected twice, in about one of seven such fits."""
    for seed in range(40):
        X, y = clusters(1500, 3, 2, spread=0.8, zeros=0, seed=seed)
        coef = SVC(C=100, gamma=0.5).fit(X, y).dual_coef_
        assert abs(coef.sum()) <= 1e-10 * abs(coef).sum()


@pytest.mark.usefixtures("no_batches")
def test_a_class_brings_its_gram_rows_to_its_next_pair(monkeypatch):
    solve, inherited = Solver.solve, []

    def spy(solver, problem, cache, *rest):
        inherited.append((cache.segments[0].slots.slot_of[cache.columns] != NOWHERE).sum())
        return solve(solver, problem, cache, *rest)

    monkeypatch.setattr(Solver, "solve", spy)
    SVC(C=100, n_jobs=1).fit(*clusters(600, spread=0.3))
    assert [count > 0 for count in inherited] == [False, True, False]


def test_sparse_columns_cost_nothing_while_they_are_empty():
    X, y = documents(200, 3)
    spread = sparse.csr_array((X.data, X.indices.astype(np.int64) * 10**7, X.indptr), (200, 2**32))
    for kernel in "rbf", "poly":
        narrow, wide = (
            SVC(kernel=kernel, gamma=0.05, tol=1e-9).fit(M[:100], y[:100]) for M in (X, spread)
        )
        assert_allclose(wide.decision_function(spread), narrow.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("n_columns", [400, 40000])
def test_the_scale_of_sparse_data_is_that_of_its_dense_form(n_columns):
    X, y = documents(60)
    X = sparse.hstack([X, np.full((60, 1), 3.0), sparse.csr_array((60, n_columns))], "csr")
    assert SVC().fit(X, y)._kernel_params.gamma == pytest.approx(
        1 / (X.shape[1] * X.toarray().var())
    )


@pytest.mark.parametrize("n_rows", [101, 230, 347, 3001, 4003])
def test_with_all_rows_at_their_costs_the_intercept_is_the_middle_of_its_range(n_rows):
    """The classes' balanced weights have the same sum only to rounding."""
    y = np.arange(n_rows) % 7 < 2
    X = np.random.default_rng(0).normal(size=(n_rows, 2)) + 2 * y[:, None]
    model = SVC(C=0.1 / n_rows, class_weight="balanced").fit(X, y)
    decisions = model.decision_function(X)
    assert abs(decisions[y].max() + decisions[~y].min()) < 1e-5
    assert model.score(X, y) > 0.85
