from unittest.mock import Mock

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, ShuffleSplit

from fastclf import RidgeClassifier, RidgeClassifierCV
from fastclf._base import blocks
from fastclf.reference import least_squares as reference
from fastclf.svm._least_squares import drafts, linear_fits, refinement, wide_dual

from ..samples import clusters

ALPHAS = [30, 0.01, 1, 1000]
both_origins = pytest.mark.parametrize("fit_intercept", [True, False])
both_containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def problem(n_rows=90, n_columns=8, n_classes=3):
    X, y = clusters(n_rows, n_columns, n_classes, spread=0.5)
    return X + (X != 0), y, np.random.default_rng(0).integers(4, size=n_rows) / 2


def assert_same_weights(model, expected, tolerance=1e-7):
    assert_allclose(np.atleast_2d(model.coef_), np.atleast_2d(expected.coef_), atol=tolerance)
    assert_allclose(model.intercept_, expected.intercept_, atol=tolerance)


@pytest.mark.parametrize("route", ["sums", "dual", "gradients", "positive"])
@pytest.mark.parametrize("n_classes", [2, 11])
@both_origins
@both_containers
def test_each_route_against_the_reference(route, n_classes, fit_intercept, container, monkeypatch):
    X, y, weights = problem(90, 8 if route in ("sums", "positive") else 1100, n_classes)
    if route == "gradients":
        monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
        monkeypatch.setattr(linear_fits, "suits_dual_gradients", lambda _: False)
    elif route == "dual":
        monkeypatch.setattr(linear_fits, "dual_work", lambda *_: 0)
    options = {"alpha": 3, "fit_intercept": fit_intercept, "positive": route == "positive"}
    model = RidgeClassifier(tol=1e-9, **options).fit(container(X), y, weights)
    assert_same_weights(model, reference.RidgeClassifier(**options).fit(X, y, weights))
    assert model.solver_ == {"gradients": "sparse_cg", "positive": "lbfgs"}.get(route, "cholesky")
    assert fit_intercept or not model.intercept_.any()


@pytest.mark.parametrize(
    ("change", "is_drafted"),
    [
        (lambda X: X, True),
        (lambda X: X * np.logspace(-4, 4, 260), True),
        (lambda X: X + 30 * X[:, :1], True),
        (lambda X: 1e3 * X[:, :1] + X, False),
        (lambda X: 1e25 * X, False),
    ],
    ids=["plain", "units", "correlated", "collinear", "huge"],
)
@both_origins
def test_a_draft_in_float32_is_kept_only_where_it_is_right(
    change, is_drafted, fit_intercept, monkeypatch
):
    monkeypatch.setattr(linear_fits, "sum_rows", spy := Mock(wraps=linear_fits.sum_rows))
    X, y, weights = problem(3000, 260)
    X = change(X).astype(np.float32)
    model = RidgeClassifier(fit_intercept=fit_intercept).fit(X, y, weights)
    expected = reference.RidgeClassifier(1, fit_intercept).fit(X.astype(float), y, weights)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-5)
    assert spy.called != is_drafted


def pixels():
    X, y, _ = problem(3000, 260)
    return np.clip(np.rint(50 * X), 0, 255), y


def with_last(X, value):
    X[-2, -1] = value
    return X


@pytest.mark.parametrize(
    ("change", "n_passes"),
    [
        (lambda X: X / 255, 0),
        (lambda X: np.float32(X) / 255, 0),
        (lambda X: np.float32(X) / 127.5 - 1, 0),
        (lambda X: np.float32(X > 60), 0),
        (lambda X: np.float32(X) / 255 + 30, 0),
        (lambda X: with_last(np.float32(X), 256), 2),
        (lambda X: with_last(X, -1), 1),
        (lambda X: with_last(X, 7.001), 1),
    ],
    ids=["float64", "float32", "shifted", "flags", "coarse", "above", "below", "between"],
)
@pytest.mark.usefixtures("eager_threads")
def test_values_on_a_grid_are_summed_as_bytes(change, n_passes, monkeypatch):
    X, y = pixels()
    X, weights, passes = change(X), 3.0 * (np.arange(3000) % 7 > 0), Mock()
    expected = reference.RidgeClassifier().fit(X.astype(float), y, weights).decision_function(X)
    for module, name in (
        (drafts, "_correlations"),
        (drafts, "normal_equations_of"),
        (linear_fits, "sum_rows"),
    ):
        passes.attach_mock(Mock(wraps=getattr(module, name)), name)
        monkeypatch.setattr(module, name, getattr(passes, name))
    model = RidgeClassifier(n_jobs=1).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected, atol=1e-5 if X.itemsize == 4 else 1e-10)
    assert len(passes.mock_calls) == n_passes
    assert_array_equal(RidgeClassifier(n_jobs=3).fit(X, y, weights).coef_, model.coef_)


def test_the_rounding_of_a_grid_is_mended_where_it_exceeds_tol(monkeypatch):
    monkeypatch.delattr(drafts, "normal_equations_of")
    monkeypatch.delattr(linear_fits, "sum_rows")
    X, y = pixels()
    model = RidgeClassifier(tol=1e-8).fit(X := np.float32(X) / 255 + 30, y)
    expected = reference.RidgeClassifier().fit(X.astype(float), y)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("weights", [None, np.arange(3000) > 1500, 1 + np.arange(3000) % 2])
@both_origins
def test_a_grid_under_any_weights(weights, fit_intercept, monkeypatch):
    monkeypatch.setattr(drafts, "TILE_WORK", 1e9)  # for several slices
    X, y = pixels()
    ours, expected = (
        cls(fit_intercept=fit_intercept).fit(X / 255, y, weights)
        for cls in (RidgeClassifier, reference.RidgeClassifier)
    )
    assert_same_weights(ours, expected, 1e-10)


@pytest.mark.parametrize("n_classes", [2, 11])
@pytest.mark.parametrize("is_weighted", [False, True])
@both_origins
@pytest.mark.usefixtures("eager_threads")
def test_gradients_in_the_dual(n_classes, is_weighted, fit_intercept, monkeypatch):
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    monkeypatch.delattr(linear_fits, "solve_wide")
    X, y, weights = problem(90, 1100, n_classes)
    X[:, ::7], weights = 0, weights if is_weighted else None
    one, many = (
        RidgeClassifier(3, tol=1e-9, fit_intercept=fit_intercept, n_jobs=n_jobs).fit(
            sparse.csr_array(X), y, weights
        )
        for n_jobs in (1, 3)
    )
    assert_same_weights(one, reference.RidgeClassifier(3, fit_intercept).fit(X, y, weights))
    assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("alpha", [1e-5, 1])
@both_origins
def test_gradients_in_the_dual_on_rows_of_very_different_weights(alpha, fit_intercept, monkeypatch):
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    random, y = np.random.default_rng(0), np.arange(200) % 3
    X = np.ceil(random.pareto(1.2, (200, 1200))) * (random.random((200, 1200)) < 0.02)
    X[0], weights = 0, np.exp(3 * random.normal(size=200))
    model = RidgeClassifier(alpha, fit_intercept=fit_intercept).fit(sparse.csr_array(X), y, weights)
    expected = reference.RidgeClassifier(alpha, fit_intercept).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=0.02)


def test_a_float32_factor_of_the_dual_is_kept_while_its_steps_gain(monkeypatch):
    monkeypatch.setattr(linear_fits, "dual_work", lambda *_: 0)
    monkeypatch.setattr(wide_dual, "gram_of", spy := Mock(wraps=wide_dual.gram_of))
    solve = wide_dual.DualSystem.solve
    monkeypatch.setattr(wide_dual.DualSystem, "solve", lambda *own: solve(*own[:2], 0.8 * own[2]))
    X, y, _ = problem(90, 1100)
    model = RidgeClassifier().fit(X := X.astype(np.float32), y)
    assert_same_weights(model, reference.RidgeClassifier().fit(X.astype(float), y), 1e-4)
    assert spy.call_count == 1


def test_the_dual_gives_way_where_a_column_lies_far_from_zero(monkeypatch):
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    X, y, _ = problem(90, 1100)
    X[:, 0] += 1.7e9
    model = RidgeClassifier(tol=1e-8).fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, reference.RidgeClassifier().fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0},
        {"alpha": 0, "fit_intercept": False},
        {"alpha": np.array([50, 0.1, 50])},
        {"class_weight": {1: 4}},
        {"positive": True, "tol": 1e-9},
    ],
    ids=str,
)
def test_against_scikit_learn(options):
    X, y, weights = problem()
    ours, theirs = (cls(**options) for cls in (RidgeClassifier, linear_model.RidgeClassifier))
    assert_same_weights(ours.fit(X, y, weights), theirs.fit(X, y, weights), 1e-5)


@both_origins
def test_a_difference_that_the_sums_lose_is_found_again(fit_intercept):
    X, y, _ = problem(300, 2, 2)
    X = np.column_stack([1e9 * X[:, 0], 1e9 * X[:, 0] + 2 * y - 1])
    assert RidgeClassifier(fit_intercept=fit_intercept).fit(X, y).score(X, y) == 1


@both_origins
@both_containers
def test_leave_one_out_finds_a_difference_that_the_sums_lose(fit_intercept, container):
    X, y, weights = problem(90, 3)
    starts = np.round(1e9 * X[:, 0])
    X = np.column_stack([starts, starts + np.round(X[:, 1] + y), X[:, 2]])
    model = RidgeClassifierCV(
        ALPHAS, fit_intercept=fit_intercept, scoring="accuracy", store_cv_results=True
    ).fit(container(X), y, weights)
    # A rotation leaves the problem as it is, and this one takes the difference exactly.
    rotated = np.column_stack([X[:, :2] @ [[1, 1], [1, -1]] / 2**0.5, X[:, 2]])
    for at, alpha in enumerate(ALPHAS):
        oracle = reference.RidgeClassifier(alpha, fit_intercept)
        expected = reference.left_out_scores(oracle, rotated, y, weights) * (weights > 0)[:, None]
        assert_allclose(model.cv_results_[..., at], expected, atol=1e-5)


@pytest.mark.parametrize("offset", [0, 1e5])
@both_origins
def test_without_a_penalty_wide_rows_get_the_shortest_exact_fit(offset, fit_intercept):
    X, y, _ = problem(40, 1100)
    X, signs = X + offset, 2.0 * (y[:, None] == [0, 1, 2]) - 1
    model = RidgeClassifier(0, fit_intercept=fit_intercept).fit(X, y, np.logspace(-5, 0, 40))
    centred = (own - fit_intercept * own.mean(axis=0) for own in (X, signs))
    assert_allclose(model.coef_.T, np.linalg.lstsq(*centred, rcond=1e-9)[0], atol=1e-6)
    assert_allclose(model.decision_function(X), signs, atol=1e-4)


def by_singular_values(X, y, alpha, weights=1.0, fit_intercept=False):
    """Return the shortest w (columns, units), without squaring X."""
    signs, weights = 2.0 * (y[:, None] == [0, 1, 2]) - 1, weights * np.ones(len(y))
    X, signs = (
        np.sqrt(weights)[:, None] * (own - fit_intercept * np.average(own, 0, weights))
        for own in (X, signs)
    )
    left, values, right = np.linalg.svd(X, full_matrices=False)
    return right.T * (values > 1e-14 * values[0]) * values / (values**2 + alpha) @ left.T @ signs


def graded(n_rows, n_columns):
    """Return rows whose spread differs a hundredfold between directions."""
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(n_columns, n_columns)))[0]
    return random.normal(size=(n_rows, n_columns)) * np.logspace(0, -2, n_columns) @ rotation


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize(
    "make",
    [
        lambda: graded(600, 100),
        lambda: np.tile(graded(600, 5), 2),
        lambda: graded(80, 200),
        lambda: problem(80, 1100)[0],
    ],
    ids=["tall", "copies", "wide", "wider"],
)
def test_columns_far_from_the_origin_without_an_intercept(make, alpha):
    X = make() + 1e7
    y = np.arange(len(X) // 2) % 3
    model = RidgeClassifier(alpha, fit_intercept=False).fit(X[::2], y)
    assert_allclose(model.decision_function(X), X @ by_singular_values(X[::2], y, alpha), atol=2e-3)


def test_indicators_beside_far_columns_stand_in_for_an_intercept():
    X, y, weights = problem()
    X = np.column_stack([X + 1e7, np.eye(4)[np.arange(90) % 4]])
    ours, expected = (RidgeClassifier(0, fit_intercept=own) for own in (False, True))
    scores = (own.fit(X, y, weights).decision_function(X) for own in (ours, expected))
    assert_allclose(*scores, atol=1e-5)


@both_origins
def test_many_differences_that_the_sums_lose_are_found_again(fit_intercept):
    X, y = graded(300, 100) + 1e7 * np.cos(np.arange(300))[:, None], np.arange(300) % 3
    model = RidgeClassifier(1e-3, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.coef_.T, by_singular_values(X, y, 1e-3, 1.0, fit_intercept), atol=1e-4)


def test_leave_one_out_on_wide_rows_far_from_the_origin():
    X, y, weights = problem(30, 40)
    X, weights = X + 1e7, weights + 1
    model = RidgeClassifierCV([1], fit_intercept=False, scoring="accuracy", store_cv_results=True)
    folds = zip(X, weights * (1 - np.eye(30)), strict=True)
    expected = [row @ by_singular_values(X, y, 1, others) for row, others in folds]
    assert_allclose(model.fit(X, y, weights).cv_results_[..., 0], expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [0, 1e-5, 1])
@pytest.mark.parametrize("heavy", [slice(5), slice(1, None)], ids=["few heavy", "one light"])
def test_light_rows_of_a_wide_map_are_fitted_too(alpha, heavy, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 16)
    (X, y, _), weights = problem(80, 1100), np.ones(40)
    X[:, :50], weights[heavy] = 0, 1e6
    X[[0, 40], :50] = 1  # columns that only one row of the training has
    np.save(tmp_path / "X.npy", X[:40])
    model = RidgeClassifier(alpha).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y[:40], weights)
    expected = by_singular_values(X[:40], y[:40], alpha, weights, True)
    assert model.solver_ == "sparse_cg"
    assert_allclose((X - X[1]) @ model.coef_.T, (X - X[1]) @ expected, atol=0.01)


def test_a_class_without_weight_takes_no_more_steps_without_an_intercept(monkeypatch):
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    X, y, _ = problem(40, 1100)
    model = RidgeClassifier(fit_intercept=False, max_iter=18).fit(X, y, y > 0)
    assert_allclose(model.coef_.T, by_singular_values(X, y, 1, y > 0), atol=1e-5)


@pytest.mark.parametrize("positive", [False, True])
def test_too_few_iterations_warn(positive, monkeypatch):
    monkeypatch.setattr(linear_fits, "_LARGEST_FACTOR", 0)
    with pytest.warns(ConvergenceWarning, match="relative residual of"):
        RidgeClassifier(max_iter=1, positive=positive).fit(*problem(40, 1100))


@pytest.mark.parametrize("shape", [(60, 8, 2), (60, 8, 3), (30, 40, 2), (30, 40, 4)], ids=str)
@both_origins
@both_containers
def test_leave_one_out_is_a_fit_without_each_row(shape, fit_intercept, container, monkeypatch):
    monkeypatch.setattr(refinement, "_BATCH_VALUES", 200)
    X, y, weights = problem(*shape)
    model = RidgeClassifierCV(
        ALPHAS, fit_intercept=fit_intercept, scoring="accuracy", store_cv_results=True
    ).fit(container(X), y, weights)
    accuracies = []
    for at, alpha in enumerate(ALPHAS):
        expected = reference.left_out_scores(
            reference.RidgeClassifier(alpha, fit_intercept), X, y, weights
        )
        assert_allclose(model.cv_results_[..., at], expected * (weights > 0)[:, None], atol=1e-8)
        predictions = expected.argmax(axis=1) if shape[2] > 2 else expected[:, 0] > 0
        accuracies.append(np.average(predictions == y, weights=weights))
    assert model.alpha_ == ALPHAS[np.argmax(accuracies)]
    assert_allclose(model.best_score_, max(accuracies))
    refit = reference.RidgeClassifier(model.alpha_, fit_intercept).fit(X, y, weights)
    assert_same_weights(model, refit)


def test_leave_one_out_on_columns_in_very_different_units():
    X, y, _ = problem()
    X, weights = X * np.logspace(9, -2, 8) + 1e3, np.ones(len(y))
    model = RidgeClassifierCV(ALPHAS, scoring="accuracy", store_cv_results=True).fit(X, y)
    for at, alpha in enumerate(ALPHAS):
        expected = reference.left_out_scores(reference.RidgeClassifier(alpha), X, y, weights)
        assert_allclose(model.cv_results_[..., at], expected, atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store_cv_results": True, "class_weight": {0: 2}},
        {"scoring": "f1_macro"},
        {"cv": 4},
        {"cv": ShuffleSplit(3, test_size=0.4, random_state=0), "scoring": "balanced_accuracy"},
        {"cv": [(np.arange(70) % 50, np.arange(50, 90))], "fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_columns", [8, 100])
def test_the_choice_against_scikit_learn(options, n_columns):
    X, y, _ = problem(90, n_columns)
    ours, theirs = (
        cls(ALPHAS, **options).fit(X, y)
        for cls in (RidgeClassifierCV, linear_model.RidgeClassifierCV)
    )
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_)
    assert_allclose(getattr(ours, "cv_results_", 0), getattr(theirs, "cv_results_", 0))
    assert_same_weights(ours, theirs)


@pytest.mark.parametrize("cv", [None, 3])
def test_a_scorer_gets_the_labels_and_the_scores_of_two_classes(cv):
    X, y, weights = problem(n_classes=2)

    def area(model, X, labels):
        return metrics.roc_auc_score(labels == "yes", model.decision_function(X))

    plain, named = (
        RidgeClassifierCV(ALPHAS, cv=cv, scoring=own).fit(
            X, np.array(["no", "yes"])[y], weights > 0
        )
        for own in (area, "roc_auc")
    )
    assert 0.6 < plain.best_score_ < 1
    assert_allclose(plain.best_score_, named.best_score_)


def test_groups_reach_the_splitter():
    (X, y, weights), groups = problem(), np.arange(90) % 7
    model = RidgeClassifierCV(ALPHAS, cv=GroupKFold(3))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, weights, groups=groups)
    splits = list(model.cv.split(X, y, groups))
    assert model.best_score_ == RidgeClassifierCV(ALPHAS, cv=splits).fit(X, y, weights).best_score_


@pytest.mark.parametrize("options", [{"scoring": "f1_macro", "store_cv_results": True}, {"cv": 3}])
@pytest.mark.parametrize("n_columns", [8, 100])
def test_a_map_gives_the_choice_of_an_array(options, n_columns, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 16)
    X, y, weights = problem(90, n_columns)
    np.save(tmp_path / "X.npy", X := X.round().astype(np.int16))
    mapped, plain = (
        RidgeClassifierCV(ALPHAS, **options).fit(own, y, weights)
        for own in (np.load(tmp_path / "X.npy", mmap_mode="r"), X)
    )
    assert_array_equal([mapped.alpha_, mapped.best_score_], [plain.alpha_, plain.best_score_])
    assert_allclose(getattr(mapped, "cv_results_", 0), getattr(plain, "cv_results_", 0), atol=1e-9)


def test_a_refit_drops_results_that_are_no_longer_asked_for():
    model = RidgeClassifierCV(store_cv_results=True).fit(*problem())
    assert not hasattr(model.set_params(store_cv_results=False).fit(*problem()), "cv_results_")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RidgeClassifier([1, 2]), "2 values, but there are 3"),
        (RidgeClassifier([1, -2, 3]), "at least 0"),
        (RidgeClassifierCV([]), "at least 0"),
        (RidgeClassifierCV([1, "2"]), "at least 0"),
        (RidgeClassifierCV([0, 1]), "above 0 for leave-one-out"),
        (RidgeClassifierCV(cv=3, store_cv_results=True), "incompatible"),
        (RidgeClassifierCV(cv=[]), "no split"),
        (RidgeClassifierCV(scoring="nonsense"), "'scoring' parameter"),
        (RidgeClassifierCV(scoring=lambda *_: np.nan), "every alpha is NaN"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*problem())
