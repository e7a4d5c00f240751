"""Paths through a fitted tree: in prediction, and in pruning."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from fastclf import DecisionTreeClassifier
from fastclf._base import slicing

from ..samples import clusters


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_short_calls_give_the_same_leaves_and_pruning(container, monkeypatch):
    X, y = clusters(700, spread=0.5)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    leaves, path = model.apply(X), model.cost_complexity_pruning_path(X, y)
    monkeypatch.setattr(slicing, "_WORK_BETWEEN_INTERRUPTS", 1)
    assert_array_equal(model.apply(container(X)), leaves)
    assert_equal(model.cost_complexity_pruning_path(X, y), path)
    X[650, 3] = np.inf
    with pytest.raises(ValueError, match="infinity, first at row 650"):
        model.apply(container(X))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="it has no setting")
def test_decision_paths_follow_the_sparse_interface():
    X, y = clusters()
    model = DecisionTreeClassifier().fit(X, y)
    for owner in model, model.tree_:
        assert type(owner.decision_path(X)) is sparse.csr_matrix
        with sklearn.config_context(sparse_interface="sparray"):
            assert type(owner.decision_path(X)) is sparse.csr_array


@pytest.mark.parametrize(
    ("n_columns", "density", "max_depth"), [(20000, 0.002, None), (90, 0.5, 3)]
)
@pytest.mark.parametrize("n_rows", [1, 63, 64, 700])
def test_sparse_rows_reach_the_leaves_of_dense_ones(n_columns, density, max_depth, n_rows):
    random = np.random.default_rng(0)
    X = sparse.random_array((700, n_columns), density=density, format="csr", random_state=random)
    X.data = np.where(X.data < 0.1, np.nan, X.data - 0.5)
    model = DecisionTreeClassifier(max_depth=max_depth, random_state=0)
    model.fit(X, random.integers(3, size=700))
    assert_array_equal(model.apply(X[:n_rows]), model.apply(X[:n_rows].toarray()))
