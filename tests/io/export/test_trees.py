"""scikit-learn's trees round to float32."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastclf as fc
from fastclf import to_sklearn

from .pairs import assert_same, data, fitted

STEP = 2.0**-23  # between the float32 numbers from 1 to 2
TREES = [
    fc.DecisionTreeClassifier(random_state=0),
    fc.ExtraTreeClassifier(random_state=0),
    fc.RandomForestClassifier(5, random_state=0),
    fc.ExtraTreesClassifier(5, random_state=0),
]
each_tree = pytest.mark.parametrize("model", TREES, ids=lambda model: type(model).__name__)


def a_step_apart(n_rows=200):
    """Return values that each round to a float32 number of their own, and random labels."""
    random = np.random.default_rng(0)
    steps = np.arange(n_rows) + random.uniform(-0.49, 0.49, n_rows)
    return 1.5 + STEP * steps[:, None], random.integers(2, size=n_rows)


@each_tree
def test_missing_values_and_importances_are_kept(model):
    X, y, queries = data()
    X[y == 0, 1], X[::5, 2], queries[::2, 1:4] = np.nan, np.nan, np.nan
    theirs = to_sklearn(ours := fitted(model, X, y))
    assert_same(ours, theirs, queries)
    assert_allclose(theirs.feature_importances_, ours.feature_importances_)


@each_tree
def test_every_float32_value_goes_our_way(model):
    X, y = a_step_apart()
    ours = fitted(model, X[::2].astype(np.float32), y[::2])
    assert_same(ours, to_sklearn(ours), X.astype(np.float32))


@each_tree
@pytest.mark.parametrize("unit", [10, -1000])
def test_decimals_that_lie_on_thresholds_go_our_way(model, unit):
    tenths = np.arange(-200, 200)[:, None] / unit
    ours = fitted(model, tenths[::2], a_step_apart()[1])
    assert_same(ours, to_sklearn(ours), tenths)
    assert_same(ours, to_sklearn(ours, tenths.astype(np.float32)), tenths.astype(np.float32))


def test_midpoints_keep_rows_that_float32_tells_apart():
    X, y = a_step_apart()
    assert_array_equal(to_sklearn(fitted(TREES[0], X, y), X).predict(X), y)
    assert_array_equal(to_sklearn(fitted(TREES[0], X, y)).predict(X), y)


@each_tree
@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_thresholds_move_to_keep_given_rows_on_their_sides(model, table):
    X, y = a_step_apart()
    ours = fitted(model, X, y)
    assert_same(ours, to_sklearn(ours, table(X)), X)


def test_given_rows_reach_a_tree_through_its_pipeline():
    X, y = a_step_apart()
    ours = make_pipeline(FunctionTransformer(np.negative), TREES[1]).fit(X, y)
    assert (ours.predict(X.astype(np.float32)) != y).any()
    assert_array_equal(to_sklearn(ours, X).predict(X), y)


@each_tree
@pytest.mark.parametrize("is_given", [False, True])
def test_rows_that_float32_merges_give_a_warning(model, is_given):
    _, y = a_step_apart()
    frame = pd.DataFrame({"flat": 0.0, "fine": 1 + 1e-10 * np.arange(len(y))})
    with pytest.warns(UserWarning, match=r"no threshold parts .* columns \['fine'\]"):
        to_sklearn(fitted(model, frame, y), frame if is_given else None)


def test_a_lone_split_that_needs_float64_warns_until_it_is_pruned(tmp_path):
    X, y = np.repeat([-5, 1, 1 + 1e-9], [20, 20, 3])[:, None], np.repeat([0, 1, 0], [20, 20, 3])
    forest = fc.RandomForestClassifier(2, bootstrap=False).fit(X, y)
    forest.estimators_ = list(forest.estimators_)
    for model in forest, fc.DecisionTreeClassifier(ccp_alpha=1e-3).fit(X, y):
        fc.save(model, tmp_path / "model.npz")
        with pytest.warns(UserWarning, match="no threshold parts"):
            to_sklearn(fc.load(tmp_path / "model.npz"))
    pruned = fc.DecisionTreeClassifier(ccp_alpha=0.2).fit(X, y)
    assert to_sklearn(pruned).get_n_leaves() == 2


def test_one_split_among_timestamps_warns_until_rows_settle_it():
    days, y = 1.7e9 + 86400 * np.arange(10.0)[:, None], np.arange(10) > 4
    with pytest.warns(UserWarning, match="pass X to find out"):
        to_sklearn(fitted(TREES[0], days, y))
    assert_array_equal(to_sklearn(fitted(TREES[0], days, y), days).predict(days), y)


@each_tree
def test_a_tree_of_one_leaf_and_one_class_converts(model):
    X, y, queries = data()
    ours = fitted(model, X, 0 * y)
    assert_same(ours, to_sklearn(ours), queries)


def test_a_forest_grows_on_and_claims_no_samples_that_it_never_drew():
    X, y, _ = data()
    theirs = to_sklearn(fitted(TREES[2]))
    assert not hasattr(theirs, "estimators_samples_")
    assert len(theirs.set_params(warm_start=True, n_estimators=7).fit(X, y).estimators_) == 7
