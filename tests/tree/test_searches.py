"""The searches that skip work must find the split that the reference does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastclf import DecisionTreeClassifier
from fastclf.reference import tree as reference
from fastclf.tree import _ranking

from ..samples import clusters


def table(name, n_classes):
    X, y = clusters(1500, 8, n_classes, spread=0.4, zeros=0.97 if name == "rare" else 0.2)
    if name == "binary":
        X = np.where(np.tile(X, 9) > np.linspace(-2, 2, 72), 7, -3)
    elif name == "noise":
        y = np.random.default_rng(1).permutation(y)
    return X, y


@pytest.mark.parametrize("name", ["long", "noise", "binary", "rare"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 5, 18])
@pytest.mark.parametrize(("criterion", "min_leaf"), [("gini", 1), ("gini", 40), ("entropy", 9)])
def test_the_large_nodes_have_the_best_split(name, layout, n_classes, criterion, min_leaf):
    X, y = table(name, n_classes)
    weights = np.random.default_rng(0).lognormal(size=len(y))
    model = DecisionTreeClassifier(criterion=criterion, min_samples_leaf=min_leaf, max_depth=3)
    tree, paths = model.fit(layout(X), y, weights).tree_, model.decision_path(X).tocsc()
    class_weights = np.eye(n_classes)[y] * weights[:, None]
    risks = tree.impurity * tree.weighted_n_node_samples
    for node in np.flatnonzero(tree.children_left >= 0):
        rows = paths[:, node].indices
        best = reference.best_split(X[rows], class_weights[rows], criterion, min_leaf)[0]
        reached = risks[tree.children_left[node]] + risks[tree.children_right[node]]
        assert reached == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("counts", [True, False])
def test_every_layout_of_the_ranks_gives_the_same_tree(splitter, counts, monkeypatch):
    X, y = clusters(700, 300, zeros=0.95)
    X[:, :80], X[:, 80], X[-20:] = X[:, :80] > 0, np.arange(700) % 50, X[0]
    stored = sparse.csr_array(X + (np.arange(300) == 99))
    stored.data[stored.indices == 99] -= 1  # which leaves stored zeros
    X = stored.toarray()
    options = {"splitter": splitter, "count_constant_features": counts, "random_state": 0}
    model = DecisionTreeClassifier(max_features=12, **options)
    expected = model.fit(X, y).tree_
    for rows, constant, value in [
        (X, "_BY_ROW_BYTES", 0),
        (X, "_WORDS_BY_COLUMN", 0),
        (stored, "_GROUPING_COST", 1e-9),
        (stored, "_GROUPING_COST", 5),
        (stored, "_COLUMN_VALUES", -stored.nnz / 300),
    ]:
        monkeypatch.setattr(_ranking, constant, value)
        tree = model.fit(rows, y).tree_
        assert_array_equal(tree.feature, expected.feature)
        assert_allclose(tree.threshold, expected.threshold)


@pytest.mark.parametrize("n_classes", [2, 11])
def test_ranks_by_row_grow_the_same_tree_from_all_columns(n_classes, monkeypatch):
    X, y = clusters(5000, 70, n_classes, spread=0.2)
    X, model = np.rint(9 * X), DecisionTreeClassifier(random_state=0)
    expected = model.fit(X, y).tree_
    monkeypatch.setattr(_ranking, "_BY_ROW_BYTES", 0)
    assert_array_equal(model.fit(X, y).tree_.feature, expected.feature)


def test_constant_columns_need_not_count():
    X, y = clusters(200, 4)
    padded = np.column_stack([X, np.ones((200, 60))])
    best = DecisionTreeClassifier(max_depth=1).fit(X, y).tree_.feature[0]
    for counts in True, False:
        model = DecisionTreeClassifier(max_depth=1, max_features=4, count_constant_features=counts)
        roots = {
            model.set_params(random_state=seed).fit(padded, y).tree_.feature[0]
            for seed in range(40)
        }
        assert roots == ({0, 1, 2, 3} if counts else {best})
