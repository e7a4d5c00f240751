"""Many pairs of classes: in batches, several large ones at once, and their decisions."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import SVC
from fastclf.reference.svm import gram
from fastclf.svm._exact import decision, large_pairs, small_pairs
from fastclf.svm._exact.dual_coef import by_pair
from fastclf.svm._exact.schedule import schedule
from fastclf.svm._gram._kernels.blocks import RBF, DensePanels, KernelParams, Points
from fastclf.svm._gram.kernel_matrix import KernelMatrix

from ..samples import clusters
from .oracle import assert_optimal, dense, gram_of
from .test_forms import FORMS
from .test_precision import exact_decisions


def classes_of(sizes, n_columns=6):
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return random.normal(size=(len(sizes), n_columns))[y] + random.normal(
        size=(len(y), n_columns)
    ), y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uneven_classes_in_several_groups(dtype, by_solver, monkeypatch):
    monkeypatch.setattr(large_pairs, "suits_medium_pairs", lambda *_: False)
    sizes = [3, 330, 1, 500, 64, 65, *range(2, 250, 14)]
    X, y = classes_of(sizes, 4)
    X, weights = X.astype(dtype), np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = SVC(C=3, gamma=0.2).fit(X, y, weights)
    assert_optimal(
        model, gram_of(model, X), y, weights, slack=2e-4 if dtype == np.float32 else 1e-9
    )
    assert len(by_solver) == len(sizes) - 1
    assert all(3 in pair for pair in by_solver)


@pytest.mark.parametrize(
    ("sizes", "dtype", "n_left"),
    [
        ([480, 400], np.float32, 0),
        ([560, 400], np.float32, 1),
        ([1024, 9, 9, 9, 9, 9], np.float32, 0),
        ([1025, 9, 9, 9, 9, 9], np.float32, 5),
        ([768, 9, 9], np.float64, 0),
        ([769, 9, 9], np.float64, 2),
    ],
)
def test_long_rows_and_more_classes_allow_larger_classes(sizes, dtype, n_left, by_solver):
    X, y = classes_of(sizes, 400)
    model = SVC().fit(X := X.astype(dtype), y)
    assert_optimal(model, gram_of(model, X), y, slack=2e-4 if dtype == np.float32 else 1e-9)
    assert len(by_solver) == n_left


@pytest.mark.parametrize("name", ["bytes", "standardised", "documents"])
@pytest.mark.parametrize("cache_size", [0.5, 200])
def test_each_form_of_the_rows(name, cache_size, by_solver):
    X = FORMS[name][0]()[0]
    y, gamma = np.arange(X.shape[0]) % 50, 1e-6 if name == "bytes" else 0.01
    model = SVC(gamma=gamma, cache_size=cache_size, decision_function_shape="ovo").fit(X, y)
    assert not by_solver
    assert_optimal(model, gram_of(model, X), y, slack=1e-7)
    assert_allclose(model.decision_function(X[:90]), exact_decisions(model, X[:90]), atol=1e-7)


@pytest.mark.parametrize("sizes", [[*range(1, 60)], [370, 20, 400, 350, 9, 280]], ids=len)
@pytest.mark.usefixtures("eager_threads")
def test_neither_threads_nor_the_cache_change_a_bit(sizes):
    X, y = classes_of(sizes, 4)

    def results(n_jobs, cache_size):
        model = SVC(probability=True, random_state=0, n_jobs=n_jobs, cache_size=cache_size)
        model.fit(X.astype(np.float32), y)
        outputs = model.predict_proba(X[:99]), model.decision_function(X[:99])
        return model.dual_coef_, model.intercept_, model.n_iter_, model.duality_gap_, *outputs

    expected = results(1, 200)
    for n_jobs, cache_size in (8, 200), (3, 2), (8, 1e-6):
        for own, wanted in zip(results(n_jobs, cache_size), expected, strict=True):
            assert_array_equal(own, wanted)


def test_both_routes_draw_the_same_folds(monkeypatch):
    X, y = classes_of([30, 50, 2, 40, 1])
    model, weights = SVC(probability=True, random_state=0, tol=1e-10), 1 + np.arange(len(y)) % 3
    expected = model.fit(X, y, weights).predict_proba(X)
    monkeypatch.setattr(small_pairs, "_SMALL_CLASS", 0)
    assert_allclose(model.fit(X, y, weights).predict_proba(X), expected, atol=1e-6)


def test_only_an_ill_conditioned_pair_leaves_the_batch(by_solver):
    X, y = clusters(240, 2, 4, spread=0.5, zeros=0)
    X = 1e3 * (X + 50 * np.array([[0, 0], [1, 0], [0, 0], [0, 1]])[y])
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert by_solver == [{0, 2}]
    alone = SVC(kernel="linear").fit(X[y % 2 == 0], y[y % 2 == 0])
    assert_allclose(model.decision_function(X)[:, 1], -alone.decision_function(X), atol=1e-3)


def test_a_batch_finishes_in_float64_what_float32_cannot_settle(monkeypatch):
    solve, calls = small_pairs.solve_pairs, []
    monkeypatch.setattr(
        small_pairs, "solve_pairs", lambda *a: calls.append((a[7].gram.dtype, a[1])) or solve(*a)
    )
    X, y = clusters(700, 20, 3, spread=0.05, zeros=0)
    X[y == 2, 2] += 100
    model = SVC(C=500, gamma=1e-4).fit(X := np.float32(X), y)
    assert calls == [("float32", 3), ("float64", 1)]
    assert_optimal(model, gram_of(model, X), y, slack=1e-4)


def test_a_long_batch_pauses_for_ctrl_c(monkeypatch):
    solve, calls = small_pairs.solve_pairs, []
    monkeypatch.setattr(small_pairs, "solve_pairs", lambda *a: calls.append(a[1]) or solve(*a))
    X, y = clusters(1000, 2, 25, spread=0, zeros=0)
    with pytest.warns(match="300 of 300"):
        model = SVC(kernel="linear", C=1e9, max_iter=10_000, n_jobs=1).fit(X, y)
    assert calls[0] == 300 > calls[1]
    assert set(model.n_iter_) == {10_000}


@pytest.mark.parametrize("n_queries", [1, 3, 5, 17, 150])
@pytest.mark.parametrize("n_classes", [decision._MANY_CLASSES - 1, decision._MANY_CLASSES])
@pytest.mark.usefixtures("each_decision_route")
def test_decisions_and_votes_of_many_classes(n_classes, n_queries):
    X, y = classes_of(1 + np.arange(n_classes) % 9)
    X, queries = X.astype(np.float32), np.float32(X[:n_queries] + 0.1)
    model = SVC(gamma=0.2, decision_function_shape="ovo").fit(X, y, y != 4)
    decisions = model.decision_function(queries)
    assert_allclose(decisions, np.atleast_2d(exact_decisions(model, queries)), atol=1e-5)
    votes, sums = np.zeros((2, n_queries, n_classes))
    for own, pair in zip(decisions.T, combinations(range(n_classes), 2), strict=True):
        votes[:, pair] += np.column_stack([own >= 0, own < 0])
        sums[:, pair] += np.column_stack([own, -own])
    scores = model.set_params(decision_function_shape="ovr").decision_function(queries)
    assert_allclose(scores, votes + sums / (3 * (np.abs(sums) + 1)), atol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "exponential", "sigmoid"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_small_model_decides_on_dozens_of_queries_without_the_tile(kernel, dtype, monkeypatch):
    monkeypatch.delattr(decision, "_tiled_decisions")
    X, y = classes_of([1, 9, 17, 30], 19)
    X = np.clip(100 + 10 * X, 0, 255).astype(dtype)
    model = SVC(kernel=kernel, gamma=1e-5, decision_function_shape="ovo").fit(X, y)
    assert_allclose(model.decision_function(X[::-1]), exact_decisions(model, X[::-1]), atol=1e-9)


@pytest.mark.parametrize("n_queries", [1, 40])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("offset", "is_expanded"), [(0, True), (1e7, False)])
def test_a_linear_model_of_many_classes_decides_by_its_vectors_unless_they_cancel(
    offset, is_expanded, container, n_queries
):
    X, y = classes_of([2] * 50, 60)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(container(X + offset), y)
    queries = X[:n_queries] + offset + 0.5
    assert decision._are_vectors_cheaper(model, queries) == (n_queries > 1)
    assert decision._agree(model, container(queries)) == is_expanded
    expected = queries @ dense(model.coef_).T + model.intercept_
    assert_allclose(model.decision_function(container(queries)), expected, atol=1e-7)
    model.coef_ = 2 * dense(model.coef_)
    expected = queries @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(container(queries)), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["coef_", "dual_coef_", "support_vectors_", "intercept_"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_linear_model_follows_its_weights_whatever_is_edited_in_place(name, container):
    X, y = classes_of([2] * 50, 60)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(container(X), y)
    queries = container(X + 0.5)
    assert decision._are_vectors_cheaper(model, queries)
    model.predict(queries)
    edited = getattr(model, name)
    (edited.data if sparse.issparse(edited) else edited)[7] += 0.01
    expected = (X + 0.5) @ dense(model.coef_).T + model.intercept_
    assert_allclose(model.decision_function(queries), expected, atol=1e-9)


@pytest.mark.parametrize(("container", "by_vectors"), [(dense, True), (sparse.csr_array, False)])
def test_short_sparse_queries_meet_sparse_weights_but_never_copy_dense_ones(container, by_vectors):
    X = sparse.random_array((100, 900), density=0.2, format="csr", random_state=0)
    queries = sparse.random_array((1000, 900), density=0.002, format="csr", random_state=1)
    model = SVC(kernel="linear", decision_function_shape="ovo")
    model.fit(container(X), np.arange(100) % 25)
    assert decision._are_vectors_cheaper(model, queries) == by_vectors
    expected = queries @ dense(model.coef_).T + model.intercept_
    assert_allclose(model.decision_function(queries), expected, atol=1e-9)


def test_a_weight_on_a_column_that_no_vector_has_counts():
    X, y = classes_of([2] * 50, 60)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X * (np.arange(60) > 0), y)
    model.coef_[3, 0] = 1
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-9)


def test_a_precomputed_kernel_of_many_classes():
    X, y = classes_of([4] * 60)
    K = gram(X, X, "rbf", 0.2)
    model = SVC(kernel="precomputed", decision_function_shape="ovo").fit(K, y)
    assert_optimal(model, K, y)
    expansions = by_pair(dense(model.dual_coef_), model.n_support_) @ K[model.support_]
    assert_allclose(model.decision_function(K), expansions.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("n_threads", [1, 2, 16, 64])
@pytest.mark.parametrize("budget", [0, 2e8, 1e10])
@pytest.mark.parametrize(
    ("sizes", "n_columns"),
    [
        ([6000] * 10, 784),
        ([34000, 45000, 5700, 440, 1500, 2800, 3300], 54),
        ([17454, 6786, 429, 7996, 8618], 20),  # whose longest pairs don't need the most cache
        ([600] * 26, 16),
    ],
)
def test_open_pairs_share_the_cache(sizes, n_columns, budget, n_threads):
    sizes, pairs = np.array(sizes), np.triu_indices(len(sizes), 1)
    points = Points(None, np.zeros(n_columns), np.zeros(sizes.sum(), np.float32), None)
    matrix = KernelMatrix(KernelParams(RBF, 1.0, 0.0, 0), points, DensePanels, n_columns)
    runs, n_open = schedule(matrix, sizes, pairs, n_threads, budget)
    listed = sorted(tuple(sorted([run.larger, other])) for run in runs for other in run.others)
    assert listed == list(zip(*pairs, strict=True))
    assert all((np.diff(sizes[[run.larger, *run.others]]) <= 0).all() for run in runs)
    assert min(2, n_threads) * (budget > 2e8) <= n_open <= n_threads
    caches = sorted(run.cache_bytes for run in runs)[-n_open:]
    n_rows = sum(sorted(sizes[run.larger] + sizes[run.others[0]] for run in runs)[-n_open:])
    copies = 4 * n_columns * max(0, n_rows - 1.3 * sizes.sum())
    assert sum(caches) + copies <= budget * (1 + 1e-9)
