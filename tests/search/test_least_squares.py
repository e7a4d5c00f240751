"""Searches over the cost of `LSSVC` and the alpha of `RidgeClassifier`, against separate fits."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

from fastclf import LSSVC, RidgeClassifier
from fastclf._base.sharing import Fold
from fastclf.svm._least_squares import kernel_fits, linear_groups, linear_paths, shifts, systems

from .oracle import assert_as_separate_fits, mean_response

COSTS = [10, 0.1, 1, 100]
LINEAR = [(RidgeClassifier(), "alpha"), (LSSVC(kernel="linear"), "C")]
ALL = [*LINEAR, (LSSVC(), "C"), (LSSVC(n_centers=30, random_state=0), "C")]


def _mixed(y, scores):
    return float(np.mean(scores * np.cos(np.arange(scores.size)).reshape(scores.shape)))


# As one of scikit-learn's scorers it gets the scores that a group has at hand.
KNOWN_RESPONSE = make_scorer(_mixed, response_method="decision_function")


def blobs(n_rows=150, n_columns=6, n_classes=3, dtype=np.float64):
    random = np.random.default_rng(0)
    y = random.permutation(n_rows) % n_classes
    X = random.normal(size=(n_rows, n_columns)) + random.normal(size=(n_classes, n_columns))[y]
    return X.astype(dtype), y


def some_weights(n_rows):
    return np.random.default_rng(1).choice([0, 0.5, 1, 3], n_rows)


def spy(monkeypatch, owner, name):
    watched = mock.create_autospec(getattr(owner, name), side_effect=getattr(owner, name))
    monkeypatch.setattr(owner, name, watched)
    return watched


def shared_fits(model, name, values, X, y, weights=None, X_test=None, spare_bytes=1e9):
    """Return a group's models on one fold, each with the model of a separate fit."""
    candidates = [clone(model).set_params(**{name: value}) for value in values]
    fold = Fold(X, y, weights, X_test, True, spare_bytes)
    found = list(candidates[0]._sharing().fit_fold(candidates, fold))
    return [(own, clone(candidates[own.candidate]).fit(X, y, weights)) for own in found]


@pytest.fixture
def free_steps(monkeypatch):
    """Let the costs of a small problem share a factor, as those of a large one do."""
    monkeypatch.setattr(shifts, "_ENTRY_WORK", 1e5)
    return spy(monkeypatch, shifts.ShiftedSystem, "solve_each")


@pytest.mark.parametrize(("model", "name"), ALL)
@pytest.mark.parametrize("scoring", [KNOWN_RESPONSE, mean_response])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_a_pipeline_with_weights(model, name, scoring, form):
    X, y = blobs(n_columns=30)
    model = clone(model).set_params(class_weight="balanced")
    pipeline = Pipeline([("scale", MaxAbsScaler()), ("last", model)])
    assert_as_separate_fits(
        pipeline,
        {f"last__{name}": COSTS},
        form(X),
        y,
        params={"last__sample_weight": some_weights(len(y))},
        atol=1e-4 if form is np.float32 else 1e-8,
        scoring=scoring,
        cv=2,
    )


@pytest.mark.parametrize(("model", "name"), ALL)
def test_a_pipeline_whose_other_parameters_are_searched_too(model, name):
    pipeline = Pipeline([("select", SelectKBest()), ("last", model)])
    grid = {f"last__{name}": COSTS[:3], "last__class_weight": [None, {0: 3}], "select__k": [2, 5]}
    assert_as_separate_fits(pipeline, grid, *blobs(), scoring=KNOWN_RESPONSE, cv=2, atol=1e-8)


@pytest.mark.parametrize(("model", "name"), ALL)
def test_frames_text_labels_named_scorers_and_training_scores(model, name):
    X, y = blobs(n_columns=10, n_classes=2)
    X, y = pd.DataFrame(X / 4, columns=list("abcdefghij")), pd.Series(np.array(["no", "yes"])[y])
    options = {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc", "return_train_score": True}
    assert_as_separate_fits(model, {name: [*COSTS, 1.0]}, X, y, cv=2, **options)
    assert_as_separate_fits(model, {name: COSTS}, X, y, cv=2)


@pytest.mark.parametrize(("model", "name"), [*ALL, (RidgeClassifier(fit_intercept=False), "alpha")])
@pytest.mark.parametrize("shape", [(200, 30), (60, 1100)])
def test_the_models_are_those_of_separate_fits(model, name, shape):
    X, y = blobs(*shape)
    weights, queries = some_weights(len(y)) * (y != 1), X[:20] + 0.1
    pairs = shared_fits(model, name, COSTS, X, y, weights, queries)
    assert len(pairs) == len(COSTS)
    for (_, shared, known, _), alone in pairs:
        assert vars(shared).keys() == vars(alone).keys()
        assert shared.get_params() == alone.get_params()
        assert_array_equal(getattr(shared, "support_", 0), getattr(alone, "support_", 0))
        for rows in queries, known:
            assert_allclose(
                shared.decision_function(rows), alone.decision_function(queries), 0, 1e-8
            )


def test_a_shared_linear_machine_can_go_on_learning():
    X, y = blobs()
    for (_, shared, *_), alone in shared_fits(LSSVC(kernel="linear"), "C", COSTS, X[:99], y[:99]):
        assert_allclose(*(own.partial_fit(X[99:], y[99:]).coef_ for own in (shared, alone)))


@pytest.mark.parametrize(("model", "name"), ALL)
def test_a_group_without_memory_yields_nothing(model, name):
    assert not shared_fits(model, name, COSTS, *blobs(), spare_bytes=100)


@pytest.mark.parametrize(("model", "name"), ALL)
def test_a_fold_that_lacks_a_class(model, name):
    X, y = blobs(1300)
    X, y = (X[:90], y[:90]) if name == "C" and model.kernel == "rbf" else (X, y)
    y[:3] = -1
    assert_as_separate_fits(
        model, {name: COSTS}, X, y, cv=KFold(3), scoring=mean_response, atol=1e-9
    )


@pytest.mark.parametrize(
    ("model", "grid", "n_alone"),
    [
        (RidgeClassifier(), {"alpha": [-1, 0, 1, 2, [1, 2, 3]]}, 6),
        (RidgeClassifier(positive=True), {"alpha": [-1, 1, 2]}, 6),
        (LSSVC(), {"C": [1, 2, np.inf]}, 2),
        (LSSVC(max_support=20), {"C": [-1, 1, 2]}, 6),
        (LSSVC(kernel="poly", coef0=-1), {"C": [1e-4, 1e-3, 10, 100]}, 4),
    ],
)
def test_what_fails_or_shares_nothing_is_fitted_alone(model, grid, n_alone, free_steps):
    with pytest.warns(FitFailedWarning):
        assert_as_separate_fits(model, grid, *blobs(), n_alone=n_alone, cv=2, error_score=-1)


@pytest.mark.parametrize(
    "options",
    [{}, {"gamma": 0}, {"gamma": 1e4}, {"kernel": "exponential"}, {"kernel": "poly", "coef0": 1}],
)
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-3), (np.float64, 1e-7)])
@pytest.mark.parametrize("n_classes", [2, 20])
def test_neighbouring_costs_share_a_factor(options, dtype, atol, n_classes, free_steps):
    X, y = blobs(260, n_classes=n_classes, dtype=dtype)
    X[1], weights, costs = X[0], some_weights(200) + 1e-9, np.logspace(-2, 3, 8)
    pairs = shared_fits(LSSVC(**options), "C", costs, X[:200], y[:200], weights, X[200:])
    assert len(pairs) == len(costs)
    assert free_steps.called
    for (_, shared, known, _), alone in pairs:
        exact = alone.fit(X[:200].astype(float), y[:200], weights).decision_function(X[200:])
        for rows in X[200:], known:
            assert_allclose(shared.decision_function(rows), exact, rtol=0, atol=atol)


def test_a_draft_from_a_shared_factor_is_refined(monkeypatch, free_steps):
    monkeypatch.setattr(kernel_fits, "SCORE_TOLERANCE", 1e-5)
    refined = spy(monkeypatch, shifts.ShiftedSystem, "solve_under")
    X, y = blobs(200, dtype=np.float32)
    for (_, shared, *_), alone in shared_fits(LSSVC(), "C", [3, 10, 30], X, y):
        assert_allclose(shared.decision_function(X), alone.decision_function(X), 0, 3e-4)
    assert refined.called


@pytest.mark.parametrize(
    ("costs", "n_drafts"), [([1, 3], 2), ([1, 3, 10], 1), ([3, 10], 0), ([1, 3, 100], 2)]
)
def test_the_last_draft_gives_way_to_a_near_float64_factor(costs, n_drafts, monkeypatch):
    rounding = kernel_fits.KernelFit._rounding
    monkeypatch.setattr(
        kernel_fits.KernelFit, "_rounding", lambda fit, X: rounding(fit, X) if fit.C < 5 else None
    )
    X, y = blobs(dtype=np.float32)
    pairs = shared_fits(LSSVC(), "C", costs, X, y)
    dtypes = [own.model._kernel_function.dtype for own, _ in pairs]
    assert dtypes == ["float32"] * n_drafts + ["float64"] * (len(costs) - n_drafts)
    for (_, shared, *_), alone in pairs:
        assert_allclose(shared.decision_function(X), alone.decision_function(X), 0, 1e-4)


def test_costs_whose_steps_run_out_are_fitted_alone(monkeypatch, free_steps):
    monkeypatch.setattr(shifts, "_usual_steps", lambda *_: 1)
    assert_as_separate_fits(LSSVC(), {"C": COSTS}, *blobs(), n_alone=8, cv=2)


def test_a_large_problem_takes_few_factors_on_any_threads(monkeypatch):
    (X, y), costs = blobs(1500, 40, dtype=np.float32), np.logspace(-1, 1, 6)
    factors, found = spy(monkeypatch, systems.DualSystem, "factorise"), []
    for n_jobs in 1, 2:
        candidates = [LSSVC(C=C, n_jobs=n_jobs) for C in costs]
        fits = candidates[0]._sharing().fit_fold(candidates, Fold(X, y, None, None, True, 1e9))
        found.append([own.model for own in fits])
    assert factors.call_count <= 4
    for one, two, C in zip(*found, costs, strict=True):
        assert_array_equal(one.dual_coef_, two.dual_coef_)
        alone = LSSVC(C=C).fit(X, y)
        assert_allclose(
            one.decision_function(X[:99] + 1), alone.decision_function(X[:99] + 1), 0, 1e-3
        )


def test_a_users_kernel_is_called_once_for_all_costs():
    (X, y), calls = blobs(), []
    model = LSSVC(kernel=lambda A, B: calls.append(len(A)) or rbf_kernel(A, B))
    assert len(shared_fits(model, "C", COSTS, X, y)) == len(COSTS)
    assert sum(calls) == (1 + len(COSTS)) * len(X)  # with the separate fits
    options = {"scoring": KNOWN_RESPONSE, "cv": 2, "atol": 1e-10}
    assert_as_separate_fits(model, {"C": COSTS}, X, y, **options)
    assert_as_separate_fits(LSSVC(kernel="precomputed"), {"C": COSTS}, rbf_kernel(X), y, **options)


@pytest.mark.parametrize(("model", "name"), LINEAR)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "cv", [3, TimeSeriesSplit(3), ShuffleSplit(2, test_size=0.3, train_size=0.5, random_state=0)]
)
def test_rows_are_summed_once_for_all_folds(model, name, form, cv, monkeypatch):
    (X, y), sums = blobs(2400, 30), spy(monkeypatch, linear_paths, "normal_equations_of")
    model = clone(model).set_params(class_weight={0: 3})
    params = {"sample_weight": some_weights(len(y))}
    with pytest.warns(UserWarning, match="sample_weight"):  # which this scorer doesn't take
        assert_as_separate_fits(
            model,
            {name: COSTS},
            form(X),
            y,
            params=params,
            cv=cv,
            scoring=KNOWN_RESPONSE,
            atol=1e-10,
        )
    n_summed = sum(len(call.args[0].codes) for call in sums.call_args_list)
    assert 0 < n_summed <= np.count_nonzero(params["sample_weight"])


def test_balanced_weights_are_each_folds_own():
    X, y = blobs(1500)
    y[:300] = 0
    model, options = RidgeClassifier(class_weight="balanced"), {"scoring": mean_response}
    assert_as_separate_fits(model, {"alpha": COSTS}, X, y, cv=KFold(3), atol=1e-10, **options)


def test_an_outlier_among_the_test_rows_blurs_nothing():
    X, y = blobs(1500)
    X[0], rows = 1e12, np.arange(1500)
    cv = [(rows[500:], rows[1:500]), (rows[1:1000], rows[1000:]), (rows[:1000], rows[1000:])]
    options = {"scoring": mean_response, "cv": cv, "atol": 1e-7}
    with mock.patch.object(linear_paths, "_LEAST_PART_ROWS", 1):
        assert_as_separate_fits(RidgeClassifier(), {"alpha": COSTS}, X, y, **options)


@pytest.mark.parametrize(("tol", "is_summed_again"), [(1e-4, False), (1e-12, True)])
def test_pixels_are_summed_as_bytes_if_that_is_exact_enough(tol, is_summed_again, monkeypatch):
    X, y = blobs(1800, 40)
    X = (X.clip(-2, 2) * 10).round().astype(np.float32) / 255
    floats, again = (
        spy(monkeypatch, linear_paths, own) for own in ("normal_equations_of", "sum_rows")
    )
    options = {"scoring": KNOWN_RESPONSE, "cv": 3, "atol": max(tol / 100, 1e-10)}
    assert_as_separate_fits(RidgeClassifier(tol=tol), {"alpha": COSTS}, X, y, **options)
    assert not floats.called
    assert again.called == is_summed_again


def test_nearly_equal_columns_are_refined_on_the_folds_own_rows():
    X, y = blobs(1500)
    X[:, 0] *= 1e7
    X[:, 1] += X[:, 0]
    options = {"scoring": mean_response, "cv": 3, "atol": 1e-7}
    assert_as_separate_fits(RidgeClassifier(), {"alpha": COSTS}, X, y, **options)


@pytest.mark.parametrize(("model", "name"), LINEAR)
@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
def test_wide_rows_share_their_gram_matrix(model, name, form):
    X, y = blobs(80, 1200)
    assert_as_separate_fits(
        model, {name: COSTS}, form(X), y, scoring=KNOWN_RESPONSE, cv=2, atol=1e-4
    )


def test_many_sparse_rows_are_left_to_conjugate_gradients():
    X = sparse.random_array((4000, 20000), density=5e-4, format="csr", rng=0)
    assert not shared_fits(RidgeClassifier(), "alpha", COSTS, X, np.arange(4000) % 2)


@pytest.mark.parametrize(
    ("model", "name"),
    [*LINEAR, (RidgeClassifier(fit_intercept=False), "alpha"), (LSSVC(gamma="auto"), "C")],
)
@pytest.mark.parametrize("n_columns", [4, 40])
def test_leave_one_out_needs_no_refits(model, name, n_columns, monkeypatch):
    X, y = blobs(24, n_columns)
    model, fits = (
        clone(model).set_params(class_weight={1: 2}),
        spy(monkeypatch, linear_groups.Group, "models_of"),
    )
    options = {"scoring": KNOWN_RESPONSE, "cv": LeaveOneOut(), "atol": 1e-9}
    assert_as_separate_fits(model, {name: [0.1, 10]}, X, y, **options)
    assert not fits.called


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LSSVC(), "C"),
        (LSSVC(gamma=0.1, class_weight="balanced"), "C"),
        (LSSVC(gamma=0.1, n_centers=5, random_state=0), "C"),
        (RidgeClassifier(class_weight="balanced"), "alpha"),
    ],
)
def test_a_left_out_row_has_no_say_in_derived_defaults(model, name):
    options = {"scoring": KNOWN_RESPONSE, "cv": LeaveOneOut(), "atol": 1e-9}
    assert_as_separate_fits(model, {name: [0.1, 10]}, *blobs(15), **options)


@pytest.mark.parametrize(("model", "name"), [LINEAR[0], (LSSVC(gamma=0.1), "C")])
def test_leave_one_out_refits_the_rows_that_it_cannot_derive(model, name, monkeypatch):
    X, y = blobs(20, 3)
    X[0, 0], y[1], weights = 1e4, 9, np.where(np.arange(20) == 2, 0, 2)  # far, lone and unweighted
    fits = spy(monkeypatch, linear_groups.Group, "models_of")
    scorer = make_scorer(
        lambda y, scores: np.tanh(scores).sum(), response_method="decision_function"
    )
    options = {"scoring": scorer, "cv": LeaveOneOut(), "params": {"sample_weight": weights}}
    with pytest.warns(UserWarning, match="sample_weight"):
        assert_as_separate_fits(model, {name: [0.1, 10]}, X, y, atol=1e-7, **options)
    assert fits.call_count == (6 if name == "alpha" else 4)
