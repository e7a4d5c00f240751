"""The searches as scikit-learn's classes, with its own as the oracle."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.stats import randint
from sklearn import config_context, model_selection, tree
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, make_scorer, pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclf import DecisionTreeClassifier, GridSearchCV, KNeighborsClassifier, RandomizedSearchCV

from ..samples import clusters
from .oracle import assert_as_separate_fits, mean_response, separate_fits, split_scores

X, Y = clusters(90, spread=0.8, zeros=0)
WEIGHTS, GROUPS = 1 + np.arange(len(Y)) % 5, np.arange(len(Y)) // 10
KNN, K_GRID = KNeighborsClassifier(), {"n_neighbors": [1, 4, 9]}
TREE, TREE_GRID = DecisionTreeClassifier(random_state=0), {"ccp_alpha": [0, 0.03]}


def assert_same_search(model, grid, X=X, y=Y, params=None, **options):
    """Compare all that the two searches keep, except for the times."""
    plain, ours = (
        cls(model, grid, **options).fit(X, y, **params or {})
        for cls in (model_selection.GridSearchCV, GridSearchCV)
    )
    assert {own for own in vars(ours) if own[0] != "_"} == {
        own for own in vars(plain) if own[0] != "_"
    }
    assert list(ours.cv_results_) == list(plain.cv_results_)
    for name, expected in plain.cv_results_.items():
        if name.startswith("param"):
            assert list(ours.cv_results_[name]) == list(expected)
        elif not name.endswith("_time"):
            assert_allclose(ours.cv_results_[name], expected, atol=1e-12, strict=True)
    for name in "best_index_", "best_params_", "best_score_", "n_splits_", "multimetric_":
        assert getattr(ours, name, None) == pytest.approx(getattr(plain, name, None))
    if ours.refit:
        assert_array_equal(ours.predict(X), plain.predict(X))
    return ours


@pytest.mark.parametrize(
    "cv",
    [
        None,
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.ShuffleSplit(1, random_state=0),
        model_selection.TimeSeriesSplit(2),
        model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.PredefinedSplit(GROUPS % 3 - 1),
        [(GROUPS < 6, GROUPS >= 6)],
        [(list(range(40)) * 2, [-1, -2, 50, 50])] * 2,
    ],
)
def test_splitters(cv):
    assert_same_search(KNN, K_GRID, cv=cv, return_train_score=True)


def test_groups_reach_the_splitter():
    assert_same_search(KNN, K_GRID, params={"groups": GROUPS}, cv=model_selection.GroupKFold(3))


@pytest.mark.parametrize(
    ("scoring", "refit"),
    [
        ("roc_auc_ovr", True),
        ("neg_log_loss", False),
        (mean_response, True),
        (make_scorer(accuracy_score, greater_is_better=False), True),
        ("accuracy", lambda results: int(np.argmin(results["mean_test_score"]))),
        (["accuracy", "f1_macro"], "f1_macro"),
        (["accuracy", "f1_macro"], False),
        ({"named": "accuracy", "own": mean_response}, "own"),
        (lambda model, X, y: {"right": model.score(X, y), "rows": len(X)}, "right"),
    ],
)
def test_scorers_and_refit(scoring, refit):
    assert_same_search(KNN, K_GRID, cv=3, scoring=scoring, refit=refit, return_train_score=True)


def test_several_grids_and_parameters_that_share_nothing():
    grids = [K_GRID | {"p": [1, 2]}, {"weights": ["distance"]}, {}]
    assert_same_search(KNN, grids, cv=3)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        sparse.coo_array,
        np.float32,
        lambda X: pd.DataFrame(X, np.arange(len(X))[::-1], list("abcdefg")),
        lambda X: pl.DataFrame(X, list("abcdefg")),
    ],
)
def test_tables_and_labels_as_users_hold_them(form):
    labels = pd.Series(np.array(["x", "y", "z"])[Y], np.arange(len(Y))[::-1], "category")
    assert_same_search(TREE, TREE_GRID, form(X), labels, cv=3)


def test_precomputed_values_are_cut_both_ways():
    model = KNeighborsClassifier(metric="precomputed")
    assert_same_search(model, K_GRID, pairwise_distances(X), cv=3)
    with pytest.raises(ValueError, match="square"):
        GridSearchCV(model, K_GRID).fit(X, Y)


def test_weights_are_split_with_the_rows():
    assert_as_separate_fits(TREE, TREE_GRID, X, Y, params={"sample_weight": WEIGHTS})


@pytest.mark.parametrize("scoring", [None, "metric"])
@pytest.mark.parametrize("is_pipeline", [False, True])
def test_routed_weights_reach_only_those_who_ask(scoring, is_pipeline):
    params = {"to_fit": WEIGHTS, "to_score": WEIGHTS[::-1] ** 2, "groups": GROUPS}
    with config_context(enable_metadata_routing=True):
        model, grid = clone(TREE).set_fit_request(sample_weight="to_fit"), TREE_GRID
        if scoring:
            scoring = make_scorer(accuracy_score).set_score_request(sample_weight="to_score")
        else:
            model.set_score_request(sample_weight="to_score")
        if is_pipeline:
            model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
            grid = {"decisiontreeclassifier__ccp_alpha": TREE_GRID["ccp_alpha"]}
            if not scoring:  # a pipeline's score hands on a sample_weight, whether given or not
                model.set_score_request(sample_weight=True)  # for scikit-learn 1.6
                model[-1].set_score_request(sample_weight=True)
                params["sample_weight"] = params.pop("to_score")
        options = {"scoring": scoring, "cv": model_selection.GroupKFold(3)}
        assert_as_separate_fits(model, grid, X, Y, params=params, **options)


def test_other_libraries_models_with_and_without_labels():
    assert_same_search(tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]})
    assert_same_search(KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, y=None, cv=2)


def test_a_model_that_overwrites_its_rows_spoils_no_other_candidate():
    class Overwriting(BaseEstimator):
        def __init__(self, factor=1):
            self.factor = factor

        def fit(self, X, y):
            X *= self.factor
            self.total_ = X.sum()
            return self

        def score(self, X, y):
            X *= self.factor
            return self.total_ + X.sum()

    assert_same_search(Overwriting(), {"factor": [2, 3]}, refit=False)


def test_random_draws_are_scikit_learn_s_and_share_their_work():
    arguments = KNN, {"n_neighbors": randint(1, 20), "weights": ["uniform", "distance"]}
    plain = model_selection.RandomizedSearchCV(*arguments, random_state=0).fit(X, Y)
    with separate_fits() as alone:
        ours = RandomizedSearchCV(*arguments, random_state=0).fit(X, Y)
    assert (ours.cv_results_["params"], alone) == (plain.cv_results_["params"], [])
    assert_array_equal(split_scores(ours), split_scores(plain))


@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
@pytest.mark.parametrize("error_score", [np.nan, 0, 2])
@pytest.mark.parametrize(
    ("k", "category", "message"),
    [(0, FitFailedWarning, "3 fits failed out of a total of 12"), (61, UserWarning, "Scoring")],
)
def test_a_failed_candidate_ranks_last(error_score, k, category, message):
    good = model_selection.GridSearchCV(KNN, K_GRID, cv=3).fit(X, Y)
    search = GridSearchCV(KNN, {"n_neighbors": [k, 1, 4, 9]}, cv=3, error_score=error_score)
    with pytest.warns(category, match=message):
        search.fit(X, Y)
    assert_equal(split_scores(search), np.insert(split_scores(good), 0, error_score, axis=1))
    assert list(search.cv_results_["rank_test_score"]) == [4, *good.cv_results_["rank_test_score"]]
    assert search.best_params_ == good.best_params_


def test_one_of_several_scorers_may_fail():
    scoring = {"right": "accuracy", "broken": lambda model, X, y: 1 / (model.n_neighbors - 1)}
    search = GridSearchCV(KNN, K_GRID, scoring=scoring, refit="broken", error_score=7)
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        results = search.fit(X, Y).cv_results_
    assert_allclose(results["mean_test_broken"], [7, 1 / 3, 1 / 8])
    assert list(results["rank_test_broken"]) == [3, 1, 2]
    assert results["mean_test_right"].max() <= 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"param_grid": {"n_neighbors": [3, 0]}, "error_score": "raise"}, "n_neighbors"),
        ({"param_grid": {"n_neighbors": [0, -1]}}, "All the 10 fits failed"),
        ({"param_grid": {"typo": [1]}}, "Invalid parameter 'typo'"),
        ({"cv": []}, "No fits were performed"),
        ({"scoring": lambda *_: "good"}, "must return a number"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must be set"),
        ({"n_jobs": "all"}, "n_jobs"),
    ],
)
def test_an_error_leaves_the_earlier_results(changes, message):
    search = GridSearchCV(KNN, K_GRID).fit(X, Y)
    earlier = search.cv_results_, search.best_estimator_
    with pytest.raises(ValueError, match=message):
        search.set_params(**changes).fit(X, Y)
    assert search.cv_results_ is earlier[0]
    assert search.best_estimator_ is earlier[1]


def test_a_new_fit_leaves_nothing_of_the_earlier_one():
    search = GridSearchCV(KNN, K_GRID).fit(X, Y)
    assert not hasattr(search.set_params(refit=False).fit(X, Y), "best_estimator_")
    assert not hasattr(KNN, "classes_")


def test_a_search_may_be_searched_and_cross_validated():
    ours, plain = (
        model_selection.cross_val_score(cls(KNN, K_GRID, cv=2), X, Y, cv=2)
        for cls in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert_array_equal(ours, plain)
    assert_same_search(GridSearchCV(KNN, K_GRID, cv=2), {"estimator__p": [1, 2]}, cv=2)


def test_pickle_keeps_all():
    search = GridSearchCV(KNN, K_GRID).fit(X, Y)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_verbose_says_what_is_shared_and_shows_the_best_score(capsys):
    GridSearchCV(KNN, K_GRID).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    search = GridSearchCV(KNN, K_GRID, verbose=1).fit(X, Y)
    first, *_, last = capsys.readouterr().err.splitlines()
    assert first == f"Sharing {KNN._sharing().summary} (KNeighborsClassifier)."
    assert "15/15 fits" in last
    assert f"best={search.best_score_:.3g}]" in last
    GridSearchCV(tree.DecisionTreeClassifier(), {"max_depth": [1, 2]}, verbose=1).fit(X, Y)
    assert capsys.readouterr().err.startswith("Sharing nothing")
