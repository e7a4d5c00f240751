import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

import fastclf
from fastclf import (
    DecisionTreeClassifier,
    ExtraTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from fastclf._base.sharing import Fold
from fastclf.tree import _growth

from ..tree.test_forest import mixed_table
from .oracle import assert_as_separate_fits, mean_response, separate_fits

X, Y = mixed_table(600)  # enough for threads
WEIGHTS = np.random.default_rng(0).random(len(Y)) * (np.arange(len(Y)) % 7 > 0)
TREE_GRID = {"max_features": [1, 1.0], "ccp_alpha": [0.02, 0, 0.004]}
FOREST_GRID = {"max_features": [1, 1.0], "ccp_alpha": [0.01, 0], "n_estimators": [2, 5]}
TREE, FOREST = DecisionTreeClassifier(random_state=0), RandomForestClassifier(3, random_state=0)
EACH_KIND = pytest.mark.parametrize(("model", "grid"), [(TREE, TREE_GRID), (FOREST, FOREST_GRID)])
EACH_CLASS = pytest.mark.parametrize(
    ("model", "grid"),
    [
        (TREE, TREE_GRID),
        (ExtraTreeClassifier(random_state=np.random.RandomState(0)), TREE_GRID),
        (FOREST, FOREST_GRID),
        (ExtraTreesClassifier(random_state=np.random.RandomState(0)), FOREST_GRID),
    ],
)


def counted(monkeypatch, cls, name):
    calls, method = [], getattr(cls, name)
    monkeypatch.setattr(cls, name, lambda *own: calls.append(1) or method(*own))
    return calls


def fit_together(model, grid, X=X, weights=None, spare_bytes=1e9):
    """Return the candidates, and their models once all have been yielded."""
    candidates = [clone(clone(model).set_params(**own)) for own in ParameterGrid(grid)]
    fitted = model._sharing().fit_fold(candidates, Fold(X, Y, weights, None, True, spare_bytes))
    models = {own.candidate: own.model for own in fitted}
    return candidates, [models[number] for number in range(len(candidates))]


def state_of(model):
    state = vars(model) | {"random_state": None}
    return state | {"tree_": vars(model.tree_)} if "tree_" in state else state


def assert_same_models(model, grid, X=X, weights=None, spare_bytes=1e9):
    for candidate, own in zip(*fit_together(model, grid, X, weights, spare_bytes), strict=True):
        assert_equal(state_of(own), state_of(candidate.fit(X, Y, weights)))


@EACH_CLASS
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame])
def test_models_are_exactly_those_of_separate_fits(model, grid, layout):
    others = {"class_weight": [None, "balanced", {1: 3}], "criterion": ["gini", "entropy"]}
    assert_same_models(model, grid | others, layout(X), WEIGHTS)


def test_each_parameter_of_a_tree_counts():
    values = {
        "splitter": "random",
        "max_depth": 2,
        "min_samples_split": 0.2,
        "min_samples_leaf": 9,
        "min_weight_fraction_leaf": 0.1,
        "max_leaf_nodes": 5,
        "min_impurity_decrease": 0.01,
        "count_constant_features": False,
        "random_state": 1,
    }
    grids = [{}, *({name: [value]} for name, value in values.items())]
    assert_same_models(clone(TREE).set_params(max_features=2), grids)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_out_of_bag_scores_are_each_forests_own(weights):
    grid = {
        "n_estimators": [9, 1, 4],
        "ccp_alpha": [0.02, 0.005],
        "max_samples": [None, 0.5],
        "class_weight": [None, "balanced_subsample"],
    }
    assert_same_models(clone(FOREST).set_params(oob_score=True), grid, weights=weights)


def test_a_smaller_forest_warns_for_itself_and_can_be_stored(tmp_path):
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        _, (small, _) = fit_together(FOREST, {"n_estimators": [2, 60], "oob_score": [True]})
    assert len(caught) == 1
    fastclf.save(small, tmp_path / "forest")
    assert_equal(fastclf.load(tmp_path / "forest").predict_proba(X), small.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "grid", "spare_bytes", "n_grown"),
    [
        (TREE, TREE_GRID, 1e9, 2),
        (TREE, TREE_GRID, 0, 2),
        (FOREST, FOREST_GRID, 1e9, 2 * 5),
        (FOREST, FOREST_GRID, 0, 2 * 2 * 5),  # with no room for unpruned trees
    ],
)
def test_nothing_is_ranked_or_grown_twice(model, grid, spare_bytes, n_grown, monkeypatch):
    assert_same_models(model, grid, spare_bytes=spare_bytes)
    rankings = counted(monkeypatch, _growth.Ranking, "__init__")
    growths = counted(monkeypatch, _growth.Grower, "grow")
    fit_together(model, grid, spare_bytes=spare_bytes)
    assert (len(rankings), len(growths)) == (1, n_grown)


@EACH_CLASS
@pytest.mark.parametrize("scoring", ["neg_log_loss", mean_response])
def test_a_pipeline_with_weights_and_text_labels(model, grid, scoring):
    pipeline = Pipeline([("scale", MaxAbsScaler()), ("model", model)])
    grid = {f"model__{name}": values for name, values in grid.items()}
    options = {"scoring": scoring, "return_train_score": True, "cv": 2}
    y, params = np.array([*"abcd"])[Y], {"model__sample_weight": WEIGHTS}
    assert_as_separate_fits(pipeline, grid, X, y, params=params, **options)


@EACH_KIND
def test_a_fold_that_lacks_a_class(model, grid):
    order = Y.argsort()
    assert_as_separate_fits(model, grid, X[order], Y[order], cv=KFold(3))


def test_a_class_weight_of_zero_takes_a_tree_its_own_ranks():
    grid = {"class_weight": [None, {0: 0}, "balanced"]}
    assert_as_separate_fits(TREE, grid, X, Y, n_alone=3, cv=3)
    assert_as_separate_fits(FOREST, grid, X, Y, cv=3)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (TREE, {"class_weight": [{9: 2}, None, {1: 2}, "balanced"]}),
        (FOREST, {"bootstrap": [False, True], "max_samples": [0.5, None]}),
    ],
)
def test_a_candidate_that_fails_spoils_no_other(model, grid):
    with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 12"):
        assert_as_separate_fits(model, grid, X, Y, n_alone=3, cv=3)


def test_forests_without_a_seed_share_their_trees_too():
    search = fastclf.GridSearchCV(RandomForestClassifier(), {"n_estimators": [1, 30]}, cv=3)
    with separate_fits() as alone:
        assert search.fit(X, Y).best_params_ == {"n_estimators": 30}
    assert not alone
