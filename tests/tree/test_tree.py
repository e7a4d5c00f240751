import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_iris

from fastclf import DecisionTreeClassifier, export_text
from fastclf.reference import tree as reference

from ..samples import clusters

ARRAYS = "children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"


def grown(X, y, weights=None, **options):
    return DecisionTreeClassifier(**{"random_state": 0} | options).fit(X, y, weights)


def assert_same_tree(one, other):
    for name in ARRAYS:
        assert_allclose(getattr(one.tree_, name), getattr(other.tree_, name), err_msg=name)


def table(kind, n_rows=700):
    X, y = clusters(n_rows, 5, 4, spread=0.7)
    holes = np.random.default_rng(1).random(X.shape) < 0.1 * (1 + y[:, None] % 2)
    return {"fine": X, "coarse": X.round(), "holes": np.where(holes, np.nan, X.round(1))}[kind], y


@pytest.mark.parametrize("kind", ["fine", "coarse", "holes"])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("min_leaf", "is_weighted"), [(1, False), (1, True), (7, True)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_every_split_is_the_best_there_is(kind, criterion, min_leaf, is_weighted, container):
    X, y = table(kind)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y)) ** is_weighted
    model = grown(container(X), y, weights, criterion=criterion, min_samples_leaf=min_leaf)
    tree, class_weights = model.tree_, np.eye(4)[y] * weights[:, None]
    risks = tree.impurity * tree.weighted_n_node_samples
    for node, rows in enumerate(model.decision_path(container(X)).toarray().T > 0):
        totals = class_weights[rows].sum(axis=0)
        assert tree.n_node_samples[node] == rows.sum() >= min_leaf
        assert_allclose(tree.value[node, 0], totals / totals.sum())
        assert risks[node] == pytest.approx(reference.risk(totals, criterion), abs=1e-9)
        # Negated, the missing values go to the other side.
        best = reference.best_split(
            np.hstack([X, -X])[rows], class_weights[rows], criterion, min_leaf
        )[0]
        if tree.children_left[node] < 0:
            assert best == np.inf or np.count_nonzero(totals) == 1
        else:
            reached = risks[tree.children_left[node]] + risks[tree.children_right[node]]
            assert reached == pytest.approx(best, abs=1e-9)


def test_the_reference_gives_the_same_predictions():
    X, y = clusters(300, 1, zeros=0)
    queries = np.linspace(-5, 5, 999)[:, None]
    theirs = reference.DecisionTreeClassifier().fit(X, y)
    assert_array_equal(grown(X, y).predict(queries), theirs.predict(queries))


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.004},
        {"min_impurity_decrease": 0.012, "criterion": "log_loss"},
        {"max_leaf_nodes": 11},
        {"ccp_alpha": 0.004},
        {"class_weight": {0: 3}, "max_depth": 3},
    ],
)
def test_stopping_rules_are_scikit_learns(options):
    X, y = table("fine", 2000)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours = grown(X, y, weights, **options)
    theirs = sklearn_tree.DecisionTreeClassifier(random_state=0, **options).fit(X, y, weights)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_allclose(ours.tree_.predict(X), theirs.tree_.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    paths = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs))
    if "ccp_alpha" not in options:  # whose path is that of the whole tree, with its ties
        assert_allclose(*(list(path.values()) for path in paths), atol=1e-12)


def test_the_text_is_scikit_learns():
    X, y = table("coarse")
    theirs = sklearn_tree.DecisionTreeClassifier(max_depth=2).fit(X, y)
    options = {"decimals": 1, "show_weights": True, "class_names": list("abcd"), "spacing": 2}
    expected = sklearn_tree.export_text(theirs, **options)
    assert export_text(grown(X, y, max_depth=2), **options) == expected


@pytest.mark.parametrize("options", [{"splitter": "random"}, {"max_features": 1}])
@pytest.mark.parametrize("kind", ["fine", "holes"])
@pytest.mark.usefixtures("eager_threads")
def test_random_trees_follow_their_seed_alone_and_fit_the_rows(options, kind):
    X, y = table(kind)
    model = grown(X, y, n_jobs=1, **options)
    assert_same_tree(model, grown(sparse.csr_array(X), y, n_jobs=2, **options))
    assert model.score(X, y) == pytest.approx(grown(X, y).score(X, y))
    assert export_text(model) != export_text(grown(X, y, random_state=1, **options))


def test_random_thresholds_and_columns_are_uniform():
    X, y = np.array([[0.0] * 3, [1.0] * 3]), [0, 1]
    trees = [grown(X, y, random_state=seed, splitter="random").tree_ for seed in range(300)]
    assert np.histogram([tree.threshold[0] for tree in trees], 3, (0, 1))[0].min() > 70
    assert np.bincount([tree.feature[0] for tree in trees]).min() > 70


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (load_iris().data * 1e-8, load_iris().target),
        (1.7e9 + np.arange(10)[:, None], np.arange(10) >= 5),
        ([[1.0], [np.nextafter(1, 2)], [np.nextafter(1, 0)]], [0, 1, 1]),
        ([[-1.7e308], [1.7e308], [1.6e308]], [0, 0, 1]),
    ],
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_any_unit(X, y, splitter):
    assert grown(X, y, splitter=splitter).score(X, y) == 1


def test_missing_values_alone_can_split():
    model = grown([[4], [4], [np.nan], [np.nan]], [0, 0, 1, 1])
    assert model.get_n_leaves() == 2
    assert model.predict([[np.nan], [4], [99]]).tolist() == [1, 0, 0]


def test_a_missing_value_unseen_in_training_goes_to_the_heavier_child():
    assert grown([[0], [1], [2]], [0, 1, 1]).predict([[np.nan]]) == 1
    assert grown([[0], [1], [2]], [0, 1, 1], [3, 1, 1]).predict([[np.nan]]) == 0


def test_a_deep_tree_needs_no_recursion():
    X, y = np.arange(1500)[:, None], np.arange(1500) % 2
    model = pickle.loads(pickle.dumps(grown(X, y)))
    assert (model.get_depth(), model.score(X, y)) == (1499, 1)
    assert export_text(model).count("class:") == 1500
    assert model.decision_path(X).sum(axis=1).max() == 1500
    assert len(model.cost_complexity_pruning_path(X, y).ccp_alphas) > 1


def test_more_distinct_values_than_16_bits_hold():
    X = np.random.default_rng(0).permutation(70000)[:, None]
    assert grown(X, X[:, 0] > 69000).tree_.threshold[0] == 69000.5


@pytest.mark.parametrize(("name", "value"), [("children_left", 0), ("feature", 5)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_arrays_edited_by_hand_are_refused(name, value, container):
    X, y = table("fine")
    model = grown(X, y)
    getattr(model.tree_, name)[0] = value
    with pytest.raises(ValueError, match="doesn't exist"):
        model.predict(container(X))


def test_the_text_says_where_missing_values_go_and_keeps_a_timestamps_digits():
    X = [[1.7e12], [1.7e12 + 2], [np.nan]]
    assert "feature_0 is missing" in export_text(grown(X, [0, 0, 1]))
    assert "feature_0 <= 1700000000001 or missing" in export_text(grown(X, [0, 1, 0]))
