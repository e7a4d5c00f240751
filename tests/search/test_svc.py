import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastclf import SVC, NuSVC
from fastclf._base.sharing import Fold, Folds, Split
from fastclf.svm._exact import search
from fastclf.svm._gram.stored import StoredRows

from ..samples import blobs, clusters
from ..svm.oracle import assert_nu_optimal, assert_optimal, gram_of
from .oracle import assert_as_separate_fits, mean_response, split_scores

X, Y = clusters(240, 7, spread=0.7)
WIDE, _ = clusters(240, 700, spread=0.1)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y)) / 2
COSTS = [10, 0.1, 300, 1]
GRID = {"C": COSTS, "gamma": [0.02, "scale"]}


def splits_of(y, n_splits=3):
    return [Split(*own) for own in StratifiedKFold(n_splits).split(y, y)]


def shared(models, X, y, weights=None, spare_bytes=1e9, splits=None):
    folds = Folds(X, y, weights, splits or splits_of(y), True, spare_bytes)
    return list(models[0]._sharing().fit_folds(models, folds))


def assert_right(fitted, X, y, weights=None, splits=None, check=assert_optimal):
    """Each model is optimal on its own fold, and knows its decisions on the test rows."""
    for _, model, known, number in fitted:
        train, test = (splits or splits_of(y))[number]
        own = None if weights is None else weights[train]
        check(model, gram_of(model, X[train]), y[train], own, slack=model.tol / 2)
        model.decision_function_shape = "ovo"
        assert_allclose(model.decision_function(known), model.decision_function(X[test]), atol=1e-3)


@pytest.fixture
def stored(monkeypatch):
    """Each set of stored rows."""
    made = []

    def make(*arguments, **options):
        made.append(StoredRows(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(search, "StoredRows", make)
    return made


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1}, {"kernel": "exponential"}],
)
def test_each_solution_is_optimal_on_its_fold(options, weights):
    rows = WIDE / 10 if options.get("kernel") == "linear" else X
    models = [SVC(C=C, gamma=gamma, **options) for C in (1, 0.01, 3) for gamma in (0.02, 0.1)]
    fitted = shared(models, rows, Y, weights)
    assert len({(own.candidate, own.split) for own in fitted}) == len(fitted) == 18
    assert_right(fitted, rows, Y, weights)


def test_large_pairs_store_only_the_rows_that_they_use(stored):
    X, y = blobs(2700, 3, gap=2)
    splits = splits_of(y, 9)[:1]
    fitted = shared(
        [SVC(C=C, gamma=0.3) for C in COSTS], X, y, splits=splits * 2 + splits_of(y)[1:2]
    )
    assert len(fitted) == 12
    assert 0 < stored[0].n_used < 0.9 * len(y)
    assert_right([own for own in fitted if own.split == 0], X, y, splits=splits)


def test_dear_products_serve_every_gamma(stored):
    fitted = shared([SVC(C=C, gamma=gamma) for C in (1, 30) for gamma in (1e-3, 4e-3)], WIDE, Y)
    assert len(fitted) == 12
    assert stored[0]._products.n_used == len(Y)
    assert_right(fitted, WIDE, Y)


def test_what_float32_would_blur_is_solved_in_float64(stored):
    fitted = shared([SVC(C=C, gamma=0.02, tol=1e-5) for C in (0.01, 1e3)], X, Y)
    assert len(fitted) == 6
    assert [own.values.dtype for own in stored] == [np.float32, np.float64]
    assert_right(fitted, X, Y)


@pytest.mark.parametrize("spare_bytes", [0, 2e5, 4.5e5])
def test_little_memory_leaves_fits_out_and_spoils_none(stored, spare_bytes):
    fitted = shared([SVC(C=C, gamma=0.1) for C in (0.1, 1)], X, Y, spare_bytes=spare_bytes)
    assert all(own.values.nbytes <= spare_bytes for own in stored)
    assert bool(fitted) == (spare_bytes > 3e5)
    assert_right(fitted, X, Y)


def test_nu_shares_dear_values_and_leaves_out_what_is_infeasible():
    y = np.where(np.arange(len(Y)) % 3, Y, 0)
    fitted = shared([NuSVC(nu=nu, gamma=1e-3) for nu in (0.2, 0.4, 0.95)], WIDE, y)
    assert sorted(own.candidate for own in fitted) == [0, 0, 0, 1, 1, 1]
    assert_right(fitted, WIDE, y, check=assert_nu_optimal)


@pytest.mark.parametrize("gamma", ["scale", 0.1])
def test_nothing_leaks_from_the_test_rows(gamma):
    models = [SVC(C=C, gamma=gamma, class_weight="balanced", tol=1e-7) for C in (0.1, 1, 3)]
    splits = splits_of(Y)
    other_X, other_y, test = X.copy(), Y.copy(), splits[0].test
    other_X[test], other_y[test] = 3 * X[test] + 1, 0
    fitted = [
        own.model for own in shared(models, other_X, other_y, splits=splits) if own.split == 0
    ]
    assert len(fitted) == len(models)
    for model in fitted:
        alone = SVC(**model.get_params()).fit(X[splits[0].train], Y[splits[0].train])
        assert_array_equal(model.class_weight_, alone.class_weight_)
        assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-5)


def test_a_model_has_all_that_a_separate_fit_has():
    models = [SVC(C=C, tol=1e-7) for C in (0.1, 1, 0.3)]
    fold = Fold(pd.DataFrame(X).add_prefix("x"), np.array([*"abc"])[Y], None, None, True, 1e9)
    *_, last = models[0]._sharing().fit_fold(models, fold)
    alone = models[1].fit(fold.X, fold.y)
    assert vars(last.model).keys() == vars(alone).keys()
    for name in "support_", "support_vectors_", "n_support_", "classes_", "feature_names_in_":
        assert_array_equal(getattr(last.model, name), getattr(alone, name))
    assert_allclose(last.model.dual_coef_, alone.dual_coef_, atol=1e-3)


def test_threads_change_nothing():
    serial, parallel = (shared([SVC(C=C, n_jobs=n) for C in COSTS], X, Y) for n in (1, 3))
    for one, other in zip(serial, parallel, strict=True):
        assert_array_equal(one.known.value, other.known.value)


@pytest.mark.parametrize(
    "layout",
    [np.float32, sparse.csr_array, pd.DataFrame, lambda X: (2 * X + 20).astype("u1")],
)
def test_scores_are_those_of_separate_fits(layout):
    assert_as_separate_fits(SVC(tol=1e-7), GRID, layout(X), Y, cv=3)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {}),
        (Y > 0, {"scoring": "roc_auc"}),
        (Y, {"scoring": mean_response}),
        (Y, {"return_train_score": True, "cv": ShuffleSplit(2, train_size=0.5, random_state=0)}),
    ],
)
def test_a_pipeline_with_weights(y, options):
    model = Pipeline([("scale", StandardScaler()), ("svc", SVC(class_weight="balanced", tol=1e-7))])
    grid = {f"svc__{name}": values for name, values in GRID.items()}
    options = {"cv": 3, "params": {"svc__sample_weight": WEIGHTS}} | options
    assert_as_separate_fits(model, grid, X, y, atol=1e-4, **options)


@pytest.mark.parametrize("options", [{}, {"kernel": "poly", "coef0": 1}])
def test_a_tiny_gamma_keeps_the_signs_of_its_tiny_decisions(options):
    grid = {"C": [0.01, 0.1, 1], "gamma": [1e-10]}
    found = assert_as_separate_fits(SVC(**options), grid, X, Y, cv=2)
    assert found.cv_results_["mean_test_score"].min() > 0.6


def test_a_far_lower_cost_does_not_spoil_the_later_ones():
    models = [SVC(C=C, gamma=0.1) for C in (1e-300, 1e-30, 1e-20, 1e-14, 1, 3)]
    fitted = shared(models, X, Y)
    assert len(fitted) == 18
    assert_right(fitted, X, Y)


def test_balanced_classes_under_low_costs():
    model, grid = SVC(class_weight="balanced"), {"C": [1e-4, 1e-3, 3e-3], "gamma": [0.01, 0.03]}
    found = assert_as_separate_fits(model, grid, X, Y > 0, cv=7, scoring="balanced_accuracy")
    assert split_scores(found).min() > 0.5


@pytest.mark.parametrize("seed", [0, np.random.RandomState(0)])
def test_probabilities(seed):
    model = SVC(probability=True, random_state=seed, tol=1e-5)
    grid = {"C": [0.3, 3], "gamma": [1e-3]}
    assert_as_separate_fits(model, grid, WIDE, Y, atol=1e-3, cv=2, scoring="neg_log_loss")


def test_a_fold_that_lacks_a_class_is_fitted_by_itself():
    order = np.argsort(Y == 2, kind="stable")
    model, grid = SVC(gamma=0.1, tol=1e-7), {"C": [0.1, 1, 3]}
    assert_as_separate_fits(model, grid, X[order], Y[order], cv=KFold(3))


@pytest.mark.parametrize("options", [{"kernel": "sigmoid"}, {"max_iter": 10**6}])
def test_a_solution_that_depends_on_its_start_is_not_shared(options):
    assert_as_separate_fits(SVC(**options), {"C": [0.1, 1]}, X, Y, cv=2, n_alone=4)
