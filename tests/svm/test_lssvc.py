import copy
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression, RidgeClassifier

from fastclf import LSSVC, SVC, load, save
from fastclf._base import memory
from fastclf._base.precision import SCORE_TOLERANCE
from fastclf.reference import least_squares as reference
from fastclf.reference.linear_svm import signs_of
from fastclf.reference.svm import gram
from fastclf.svm._least_squares import kernel_fits, linear_fits, rounding, systems, wide

from ..samples import blobs, clusters

each_kernel = pytest.mark.parametrize("kernel", ["rbf", "poly", "exponential"])
each_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
each_route = pytest.mark.parametrize("route", [{}, {"n_centers": 30}, {"max_support": 30}], ids=str)


def scores(model, X):
    return model.decision_function(X).reshape(X.shape[0], -1)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "exponential", "linear"])
@pytest.mark.parametrize("n_classes", [2, 4])
@each_container
def test_the_kkt_system_holds(kernel, n_classes, container):
    X, labels = clusters(330, 5, n_classes)
    model = LSSVC(C=3, kernel=kernel, gamma=0.1, coef0=1).fit(container(X), labels)
    K = gram(X, X, kernel, 0.1, 1)
    for unit, y in enumerate(signs_of(labels).T):
        if kernel == "linear":
            alpha = 3 * (1 - y * scores(model, X)[:, unit])
            assert_allclose(X.T @ (alpha * y), model.coef_[unit], atol=1e-7)
        else:
            alpha = model.dual_coef_[unit] * y
        system = np.block([[0, y], [y[:, None], np.outer(y, y) * K + np.eye(len(y)) / 3]])
        assert_allclose(system @ [model.intercept_[unit], *alpha], [0] + [1] * len(y), atol=1e-5)


@pytest.fixture(params=["dual", "conjugate gradients"])
def each_wide_route(request, monkeypatch):
    if request.param != "dual":
        monkeypatch.setattr(linear_fits, "solve_wide_dual", lambda *given: None)


@pytest.mark.usefixtures("each_wide_route")
@pytest.mark.parametrize("shape", [(200, 7), (400, 290), (50, 90), (50, 1100)])
@pytest.mark.parametrize("n_classes", [2, 3])
@each_container
def test_linear_is_ridge_regression_on_signs(shape, n_classes, container):
    X, y = clusters(*shape, n_classes)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    model = LSSVC(kernel="linear", C=0.2, tol=1e-12).fit(container(X), y, weights)
    ridge = RidgeClassifier(5, solver="svd").fit(X, y, weights)
    assert_allclose(model.coef_, np.atleast_2d(ridge.coef_), atol=1e-9)
    assert_allclose(model.intercept_, ridge.intercept_, atol=1e-9)


@pytest.mark.parametrize("shape", [(200, 7), (30, 60), (30, 1100)])
def test_an_infinite_cost_is_the_shortest_least_squares_fit(shape):
    X, y = clusters(*shape)
    X = np.column_stack([X, 5 * X[:, 0] - X[:, 1], np.full(len(y), 0.1)])
    model = LSSVC(kernel="linear", C=np.inf, tol=1e-12).fit(X, y)
    plain = LinearRegression().fit(X, signs_of(y))
    assert_allclose(model.coef_, plain.coef_, atol=1e-8)
    assert_allclose(model.intercept_, plain.intercept_, atol=1e-8)


@pytest.mark.parametrize(
    ("units", "offsets"),
    [
        ([1e8], []),
        (np.logspace(2, 9, 20), []),
        (np.logspace(-4, 4, 1100), []),
        ([], [1.7e12]),
        ([0], [1.7e15]),
    ],
    ids=["one unit", "some units", "all units", "a far column", "a constant column"],
)
@each_container
@pytest.mark.usefixtures("each_wide_route")
def test_wide_rows_in_any_units_give_the_ridge_solution(units, offsets, container):
    X, y = clusters(200, 1100, 2, spread=0.1)
    X[:, : len(units)] *= units
    X[:, : len(offsets)] += offsets
    model, near = LSSVC(kernel="linear").fit(container(X[:100]), y[:100]), X - X[0]
    near -= near[:100].mean(axis=0)
    signs, scales = signs_of(y[:100])[:, 0], np.hypot(np.linalg.norm(near, axis=0), 1)
    stacked = np.vstack([near[:100], np.eye(1100)]) / scales
    Q, R = np.linalg.qr(stacked)
    coef = np.linalg.solve(R, Q[:100].T @ (signs - signs.mean())) / scales
    assert_allclose(model.decision_function(X), near @ coef + signs.mean(), atol=SCORE_TOLERANCE)


def test_units_dont_matter_to_plain_least_squares():
    X, y = clusters()
    scaled, model = X * np.logspace(-9, 9, 7), LSSVC(kernel="linear", C=np.inf)
    assert_allclose(scores(model.fit(scaled, y), scaled), scores(model.fit(X, y), X), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_centers", [None, 30])
def test_far_from_the_origin(kernel, n_centers):
    (X, y), model = blobs(200, 3, 3), LSSVC(kernel=kernel, gamma=0.3, n_centers=n_centers)
    near = scores(model.set_params(random_state=0).fit(X, y), X)
    assert_allclose(scores(model.fit(X + 1.7e9, y), X + 1.7e9), near, atol=1e-4)


@each_kernel
def test_nystroem_on_every_row_is_exact(kernel):
    X, y = clusters(300)
    X[1] = X[0]
    exact, sampled = (LSSVC(kernel=kernel, n_centers=m).fit(X, y, 1 + y) for m in (None, 300))
    assert_allclose(scores(sampled, X + 0.1), scores(exact, X + 0.1), atol=1e-5)


def test_the_reference_agrees_on_both_routes():
    X, y = clusters(4000)
    few = X[:200], y[:200]
    assert_allclose(
        scores(LSSVC(C=2).fit(*few), X), scores(reference.LSSVC(2).fit(*few), X), 0, 1e-9
    )
    model = LSSVC(C=2, gamma=0.1, n_centers=50).fit(X, y)
    centres = X[model.support_]
    features, K = gram(X, centres, "rbf", 0.1), gram(centres, centres, "rbf", 0.1)
    coef, intercept = reference.solve_nystroem(features, K, signs_of(y), 2)
    assert_allclose(scores(model, X), features @ coef + intercept, atol=1e-6)


def spy(monkeypatch, owner, name):
    """Return the list that will hold the results of a function's calls."""
    results, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: results.append(function(*given)) or results[-1])
    return results


def float32_gap(model, X, y, weights=None):
    """Return how far the scores are from those of float64 input, among the rows and beyond."""
    X = X.astype(np.float32)
    queries = np.vstack([X, 2 * X[:200]])
    expected = scores(model.fit(X.astype(float), y, weights), queries.astype(float))
    return np.abs(scores(model.fit(X, y, weights), queries) - expected).max()


@pytest.mark.parametrize(
    ("n_columns", "n_centers", "C", "dtype", "is_deflated"),
    [
        (60, 1000, 10, "float32", True),
        (20, 300, 10, "float32", False),
        (3, 1000, 10, "float64", False),
        (3, 50, 1, "float64", False),
    ],
)
def test_nystroem_is_in_float32_only_where_that_is_right(
    n_columns, n_centers, C, dtype, is_deflated, monkeypatch
):
    plans = spy(monkeypatch, kernel_fits, "plan_deflation")
    passes = spy(monkeypatch, kernel_fits, "_nystroem_equations")
    model = LSSVC(C=C, n_centers=n_centers, random_state=0)
    assert float32_gap(model, *clusters(4000, n_columns, spread=0.3)) < SCORE_TOLERANCE / 10
    assert (model._kernel_function.dtype, any(plans), len(passes)) == (dtype, is_deflated, 2)


def test_a_nystroem_draft_that_rounding_spoils_is_made_again(monkeypatch):
    monkeypatch.setattr(kernel_fits, "are_apart", lambda *given: True)
    bounds = spy(monkeypatch, rounding.GramRounding, "in_nystroem")
    model = LSSVC(C=10, n_centers=200, random_state=0)
    assert float32_gap(model, *clusters(4000, 4, spread=0.3)) < SCORE_TOLERANCE / 10
    assert bounds[0] > SCORE_TOLERANCE


@pytest.mark.parametrize(("C", "is_refined"), [(1, False), (40, True)])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_float32_factor_is_refined_where_its_bound_asks(C, is_refined, kernel, monkeypatch):
    factors = spy(monkeypatch, kernel_fits.KernelFit, "_dual_system")
    residuals = spy(monkeypatch, kernel_fits.KernelFit, "_support_scores")
    X, y = clusters(1500, 3, 2, spread=0.3)
    model = LSSVC(C=C, kernel=kernel, degree=2, gamma=0.05, coef0=0.5)
    gap = float32_gap(model, X, y, 1 / (1 + np.arange(len(y)) % 3))
    assert gap < SCORE_TOLERANCE / (100 if is_refined else 1)
    assert (len(factors), bool(residuals)) == (2, is_refined)


def test_what_a_worker_is_sent_has_no_panels(monkeypatch):
    X, y = clusters(4000, 60, spread=0.3)
    sent, equations_of = [], kernel_fits._nystroem_equations

    def on_a_worker(*given):
        sent.append(pickle.loads(pickle.dumps(given[:-1])))
        return equations_of(*sent[-1], given[-1])

    monkeypatch.setattr(kernel_fits, "_nystroem_equations", on_a_worker)
    LSSVC(n_centers=1000, random_state=0).fit(X.astype(np.float32), y)
    _, centres, vectors, deflation = sent[0]
    shapes = [own.shape for own in (centres, vectors, *deflation)]
    assert shapes == [(1000,), (1000, 60), (128,), (128, 1000)]


@each_route
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_changes_nothing(route, dtype):
    (X, y), model = blobs(400, 6, 3), LSSVC(random_state=0, **route)
    expected = model.fit(X[:200], y[:200]).score(X[200:], y[200:])
    X = np.column_stack([X, np.full(len(y), 2024)]).astype(dtype)
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) == expected > 0.99


@pytest.mark.parametrize("C", [1, 1e8])
def test_float32_is_raised_where_it_would_lose_the_ridge(C):
    X, y = clusters(400, 2)
    X = X.astype(np.float32)
    expected = scores(LSSVC(C=C).fit(X.astype(float), y), X)
    assert_allclose(scores(LSSVC(C=C).fit(X, y), X), expected, atol=1e-3)


def test_pruning_keeps_the_largest_multipliers_and_the_accuracy():
    X, y = clusters(600, 4, 2, spread=0.8)
    whole, pruned = (LSSVC(max_support=most).fit(X[:300], y[:300]) for most in (None, 30))
    assert_array_equal(pruned.support_, np.sort(np.abs(whole.dual_coef_[0]).argsort()[-30:]))
    assert_array_equal(pruned.support_vectors_, X[pruned.support_])
    assert pruned.score(X[300:], y[300:]) > whole.score(X[300:], y[300:]) - 0.02


@each_route
def test_precomputed_and_callable_kernels_equal_the_built_in_one(route):
    X, y = clusters()
    options, weights = route | {"random_state": 0}, np.arange(len(y)) % 4
    expected, K = scores(LSSVC(gamma=0.1, **options).fit(X, y, weights), X), gram(X, X, "rbf", 0.1)
    given = LSSVC(kernel="precomputed", **options).fit(K, y, weights)
    assert_allclose(scores(given, K), expected, atol=1e-8)
    assert_array_equal(K, gram(X, X, "rbf", 0.1))
    names = [str(row) for row in range(len(y))]
    called = LSSVC(kernel=lambda A, B: K[np.ix_(np.array(A, int), np.array(B, int))], **options)
    assert_allclose(called.fit(names, y, weights).decision_function(names), expected, atol=1e-8)


def test_a_mapped_gram_matrix_gives_the_model_of_one_in_memory(tmp_path):
    X, y = clusters(2100)
    np.save(tmp_path / "gram.npy", K := gram(X, X, "rbf", 0.1))
    model = LSSVC(kernel="precomputed", n_centers=40, max_support=20, random_state=0)
    expected = scores(model.fit(K, y), K)
    mapped = np.load(tmp_path / "gram.npy", mmap_mode="r")
    assert_allclose(scores(model.fit(mapped, y), K), expected, atol=1e-8)


@each_route
def test_wide_sparse_rows_equal_dense_ones(route):
    X, y = clusters(100, 900, zeros=0.98)
    model, held = LSSVC(random_state=0, **route), sparse.csr_array(X)
    assert_allclose(scores(model.fit(held, y), held), scores(model.fit(X, y), X), atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "exponential"])
def test_gamma_is_svcs(kernel):
    X, y = clusters()
    ours, svc = (cls(kernel=kernel).fit(X, y) for cls in (LSSVC, SVC))
    assert ours._kernel_function.kernel == pytest.approx(svc._kernel_params)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "sigmoid"}, "isn't positive definite"),
        ({"C": np.inf}, "C=inf needs kernel='linear'"),
        ({"kernel": "poly", "coef0": -9, "degree": 2}, "not positive definite"),
        ({"kernel": lambda A, B: -A @ B.T, "C": 1e-4, "n_centers": 50}, "not positive definite"),
        ({"kernel": "precomputed"}, "square"),
    ],
)
def test_what_has_no_solution_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        LSSVC(**options).fit(*clusters())


def test_too_many_rows_are_pointed_to_nystroem(monkeypatch):
    X, y = clusters(3000)
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**24)
    with pytest.raises(ValueError, match=r"3,000 rows would need .* n_centers"):
        LSSVC().fit(X, y)
    assert LSSVC(n_centers=100).fit(X, y).score(X, y) > 0.8


def test_a_stream_goes_on_from_fit_and_from_batches_without_weight():
    (X, y), model = clusters(), LSSVC(kernel="linear")
    X += 1e8
    expected = LSSVC(kernel="linear").fit(X, y).coef_
    assert_allclose(
        model.fit(X[:50], y[:50]).partial_fit(X[50:], y[50:]).coef_, expected, atol=1e-9
    )
    empty = LSSVC(kernel="linear").partial_fit(X, y, [0, 1, 2], sample_weight=0)
    assert_allclose(empty.partial_fit(X, y).coef_, expected, atol=1e-9)
    assert not hasattr(LSSVC(), "partial_fit")


def test_conjugate_gradients_warn_when_short_and_keep_no_stream(monkeypatch):
    X, y = clusters(50, 1100)
    monkeypatch.setattr(wide, "_MOST_STEPS", 2)
    monkeypatch.setattr(linear_fits, "solve_wide_dual", lambda *given: None)
    with pytest.warns(ConvergenceWarning, match="residual of"):
        model = LSSVC(kernel="linear").fit(X, y)
    with pytest.raises(ValueError, match="from the first batch on"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 40])
@pytest.mark.parametrize("C", [0.01, 1e4])
@pytest.mark.usefixtures("eager_threads")
def test_few_dense_wide_rows_need_no_conjugate_gradients(dtype, n_classes, C, monkeypatch):
    monkeypatch.delattr(linear_fits, "solve_wide")
    X, y = clusters(300, 1061, n_classes)
    X, weights = (X + 100).astype(dtype), np.arange(len(y)) % 4
    alone, shared = (LSSVC(kernel="linear", C=C, n_jobs=n).fit(X, y, weights) for n in (1, 8))
    assert_array_equal(alone.coef_, shared.coef_)
    ridge = RidgeClassifier(1 / C, solver="svd").fit(X.astype(float), y, weights)
    assert_allclose(alone.decision_function(X), ridge.decision_function(X.astype(float)), 0, 1e-5)


@pytest.mark.parametrize("n_centers", [None, 1000])
@pytest.mark.usefixtures("eager_threads")
def test_threads_change_no_bit_of_a_large_float32_fit(n_centers):
    X, y = clusters(4000 if n_centers else 1100, 60, 7, spread=0.3)
    alone, shared = (
        LSSVC(n_centers=n_centers, random_state=0, n_jobs=n).fit(np.float32(X), y) for n in (1, 8)
    )
    assert alone._kernel_function.dtype == "float32"
    assert_array_equal(alone.dual_coef_, shared.dual_coef_)


@pytest.mark.parametrize(
    ("shape", "n_classes", "route"),
    [
        ((2000, 1500), 2, "solve_wide"),
        ((2000, 1500), 200, "normal_equations_of"),
        ((1500, 2000), 3, "solve_wide"),
        ((1500, 2000), 200, "solve_wide_dual"),
    ],
)
def test_sparse_rows_take_a_factor_if_there_are_many_classes(shape, n_classes, route, monkeypatch):
    results = spy(monkeypatch, linear_fits, route)
    X, y = clusters(*shape, n_classes, zeros=0.99)
    model = LSSVC(kernel="linear", C=0.1).fit(sparse.csr_array(X), y)
    assert results[-1][0] is model.coef_ or results[-1][0] is model._history.centre
    errors = signs_of(y) - scores(model, X)
    assert_allclose(0.1 * errors.T @ X, model.coef_, atol=1e-3)
    assert_allclose(errors.sum(axis=0), 0, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3, 5, 10])
@pytest.mark.parametrize("shape", [(3000, 700), (300, 40_000)], ids=["tall", "empty columns"])
@pytest.mark.usefixtures("eager_threads")
def test_units_share_the_passes_of_conjugate_gradients(shape, n_classes, monkeypatch):
    monkeypatch.setattr(linear_fits, "_trials", lambda *given: [])
    monkeypatch.setattr(linear_fits, "_NARROW", 0)
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    X = sparse.random(*shape, 40 / shape[1], "csr", random_state=np.random.default_rng(0))
    y, weights = np.arange(shape[0]) % n_classes, np.arange(shape[0]) % 7
    alone, shared = (LSSVC(kernel="linear", tol=1e-11, n_jobs=n).fit(X, y, weights) for n in (1, 8))
    assert_array_equal(alone.coef_, shared.coef_)
    errors = weights[:, None] * (signs_of(y) - scores(alone, X))
    assert_allclose(errors.T @ X, alone.coef_, atol=1e-7)
    assert_allclose(errors.sum(axis=0), 0, atol=1e-7)


def test_slow_conjugate_gradients_give_way_to_a_factor(monkeypatch):
    steps = spy(monkeypatch, wide, "take_steps")
    X, y = clusters(2000, 900, zeros=0.99)
    X *= np.logspace(0, 3, 900)
    model = LSSVC(kernel="linear").fit(sparse.csr_array(X), y)
    assert 0 < len(steps) < 50
    assert_allclose(model.coef_, RidgeClassifier().fit(X, y).coef_, atol=1e-9)


@pytest.fixture(params=["a factor", "no factor"])
def with_and_without_a_factor(request, monkeypatch):
    if request.param == "no factor":
        monkeypatch.setattr(linear_fits, "_NARROW", 0)
        monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)


def ridge_scores(X, y):
    """Return the scores of C=1 by a QR factor, whose rounding doesn't depend on the units."""
    centred, signs = X - X.mean(axis=0), signs_of(y)
    Q = np.linalg.qr(np.vstack([centred, np.eye(X.shape[1])]))[0][: len(X)]
    return Q @ (Q.T @ (signs - signs.mean(axis=0))) + signs.mean(axis=0)


@pytest.mark.parametrize("shape", [(2000, 800), (700, 800)], ids=["tall", "wide"])
@pytest.mark.usefixtures("with_and_without_a_factor")
def test_columns_in_small_units_are_not_hidden_by_a_majority_in_large_ones(shape):
    X, y = clusters(*shape, zeros=0.98)
    X[:, :450] *= 1e8
    model = LSSVC(kernel="linear").fit(sparse.csr_array(X), y)
    assert_allclose(scores(model, X), ridge_scores(X, y), atol=1e-5)


def test_columns_that_stay_hidden_are_warned_of(monkeypatch):
    monkeypatch.setattr(wide, "_close_gaps", lambda squares: 1.0)
    monkeypatch.setattr(wide, "_MOST_STEPS", 100)
    monkeypatch.setattr(linear_fits, "_NARROW", 0)
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    X, y = clusters(1000, 100, zeros=0.9)
    X[:, :70] *= 1e14
    with pytest.warns(ConvergenceWarning, match="residual of"):
        LSSVC(kernel="linear").fit(sparse.csr_array(X), y)


@pytest.mark.usefixtures("with_and_without_a_factor")
def test_the_small_difference_of_two_large_columns_is_not_hidden():
    X, y = clusters(2500, 800, 2, zeros=0.98)
    X *= 1e3
    X[:, 1] = X[:, 0] + (X[:, 0] != 0) * (2 * y - 1) * 1e-2
    model = LSSVC(kernel="linear").fit(sparse.csr_array(X), y)
    assert_allclose(scores(model, X), ridge_scores(X, y), atol=1e-4)


@pytest.mark.parametrize(("scale", "is_dual"), [(1, True), (300, False)])
def test_square_float32_rows_take_the_dual_unless_it_loses_the_ridge(scale, is_dual, monkeypatch):
    sums = spy(monkeypatch, linear_fits, "normal_equations_of")
    X, y = clusters(1110, 1100)
    X = np.float32(scale * X)
    model = LSSVC(kernel="linear").fit(X, y)
    assert bool(sums) != is_dual
    expected = RidgeClassifier().fit(X.astype(float), y).decision_function(X.astype(float))
    assert_allclose(model.decision_function(X), expected, atol=1e-5)


def sent_by(model, how, path):
    """Return the model as it arrives elsewhere, and the bytes that stand for it."""
    if how == "save":
        save(model, path)
        return load(path), path.read_bytes()
    if how == "pickle":
        return pickle.loads(sent := pickle.dumps(model)), sent
    other = copy.deepcopy(model)
    return other, pickle.dumps(other._history._held)


@pytest.mark.parametrize("how", ["save", "pickle", "deepcopy"])
@pytest.mark.parametrize(("n_rows", "zeros"), [(100, 0), (100, 0.99), (2000, 0.99)])
def test_a_fit_that_took_no_sums_shares_no_rows_and_can_go_on(
    n_rows, zeros, how, tmp_path, monkeypatch
):
    X, y = clusters(n_rows + 50, 1024, zeros=zeros)
    X, weights = sparse.csr_array(X) if zeros else X, np.arange(len(y)) % 4
    options = {"kernel": "linear", "C": 0.1, "class_weight": {0: 2}}
    expected = LSSVC(**options).partial_fit(X, y, [0, 1, 2], weights).coef_
    sums, first = spy(monkeypatch, linear_fits, "normal_equations_of"), X[50:].copy()
    model, kept = (LSSVC(**options).fit(first, y[50:], weights[50:]) for _ in range(2))
    assert not sums
    row = (first[[0]].data if zeros else first[0]).tobytes()
    assert row in pickle.dumps(first)
    first *= 0
    other, sent = sent_by(model, how, tmp_path / "model")
    assert row not in sent
    for own in other, model, kept:
        own.partial_fit(X[:50], y[:50], sample_weight=weights[:50])
        assert_allclose(own.coef_, expected, atol=1e-9)


@pytest.mark.usefixtures("eager_threads")
def test_the_products_of_sparse_rows_skip_zeros_even_beside_far_columns(monkeypatch):
    calls = spy(monkeypatch, systems, "add_sparse_products")
    X, y = clusters(900, 300, zeros=0.97)
    X[:, [0, 77, 299]] += 1e8
    X[5, 77], weights = 0, np.arange(len(y)) % 3
    expected = LSSVC(kernel="linear").fit(X, y, weights).coef_
    monkeypatch.setattr(linear_fits, "_trials", lambda *given: [])
    assert not calls
    alone, shared = (
        LSSVC(kernel="linear", n_jobs=n).fit(sparse.csr_array(X), y, weights).coef_ for n in (1, 8)
    )
    assert calls
    assert_array_equal(alone, shared)
    assert_allclose(alone, expected, atol=1e-9)


def test_a_refit_drops_the_other_routes_attributes():
    model = LSSVC().fit(*clusters())
    assert not hasattr(model.set_params(kernel="linear").fit(*clusters()), "support_")
    assert not hasattr(model.set_params(kernel="rbf").fit(*clusters()), "coef_")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist])
def test_weights_that_are_set_by_hand_predict(n_classes, container):
    X, codes = clusters(n_classes=n_classes)
    y = np.array(["a", "b", "c"])[codes]
    fitted, given = LSSVC(kernel="linear").fit(X, y), LSSVC(kernel="linear")
    for name in "classes_", "coef_", "intercept_":
        with pytest.raises(NotFittedError):
            given.predict(X)
        setattr(given, name, container(getattr(fitted, name)))
    assert_array_equal(given.decision_function(X), fitted.decision_function(X))
    assert_array_equal(given.predict(X), fitted.predict(X))
    with pytest.raises(ValueError, match="shape"):
        given.predict(X[:, 1:])
    with pytest.raises(ValueError, match="weights were assigned"):
        given.partial_fit(X, y)
    given.classes_ = np.arange(4)
    with pytest.raises(ValueError, match="classes_ calls for"):
        given.predict(X)


def test_assigned_weights_speak_for_a_class_that_the_model_never_saw():
    X, y = clusters()
    whole = LSSVC(kernel="linear").fit(X, y)
    local = LSSVC(kernel="linear").partial_fit(X[y > 0], y[y > 0], [0, 1, 2])
    assert 0 not in local.predict(X)
    local.coef_, local.intercept_ = whole.coef_, whole.intercept_
    assert_array_equal(local.predict(X), whole.predict(X))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize(
    ("setting", "cls"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
@each_route
def test_sparse_support_vectors_follow_the_setting(setting, cls, route):
    X, y = clusters(100, 300, zeros=0.98)
    with sklearn.config_context(sparse_interface=setting):
        model = LSSVC(random_state=0, **route).fit(sparse.coo_array(X), y)
    assert type(model.support_vectors_) is cls
    assert_allclose(scores(model, cls(X)), scores(model.fit(X, y), X), atol=1e-9)


def short_events(spread):
    """Rows of a start, another column and an end. Their labels follow the duration."""
    random = np.random.default_rng(0)
    durations, others = random.exponential(size=2000), random.standard_normal(2000)
    starts = 1.7e9 + spread * random.standard_normal(2000)
    y = np.digitize(durations + 0.3 * others, [0.5, 1.5])
    return np.column_stack([starts, others, starts + durations]), y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("spread", [1e6, 3e7, 1e9])
def test_a_linear_fit_finds_the_small_difference_of_two_large_columns(spread, container):
    (X, y), weights = short_events(spread), np.arange(2000) % 3
    model = LSSVC(kernel="linear").fit(container(X), y, weights)
    expected = RidgeClassifier(solver="svd").fit(X - X.mean(axis=0), y, weights)
    scores = expected.decision_function(X - X.mean(axis=0))
    assert_allclose(model.decision_function(X), scores, atol=1e-4)


def test_a_stream_names_the_column_that_its_sums_have_lost():
    X, y = short_events(3e7)
    model = LSSVC(kernel="linear").partial_fit(X[:1000], y[:1000], [0, 1, 2])
    with pytest.warns(linalg.LinAlgWarning, match="column 2 is within rounding") as caught:
        model.partial_fit(X[1000:], y[1000:])
    assert caught[0].filename == __file__
