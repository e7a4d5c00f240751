import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

from fastclf import KNeighborsClassifier
from fastclf._base.sharing import Fold
from fastclf.neighbors import _index

from ..samples import clusters
from .oracle import assert_as_separate_fits, mean_response, split_scores

X, Y = clusters(150, 7, spread=0.7)
X = X.round()  # so that many rows are equally far
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y)) / 2
GRID = {"n_neighbors": [4, 1, 17, 2], "weights": ["uniform", "distance"]}
SCORERS = {"scoring": ["accuracy", "neg_log_loss"], "refit": False, "cv": 3}


def scaled(model):
    return Pipeline([("scale", MaxAbsScaler()), ("knn", model)])


def of_last_step(grid):
    return {f"knn__{name}": values for name, values in grid.items()}


@pytest.fixture
def searched(monkeypatch):
    """The k of each search of an index."""
    ks, search = [], _index.Index.neighbors
    monkeypatch.setattr(_index.Index, "neighbors", lambda *own: ks.append(own[3]) or search(*own))
    return ks


@pytest.mark.parametrize(
    "layout", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame, lambda X: X[:, :2]]
)
def test_scores_are_exactly_those_of_separate_fits(layout):
    assert_as_separate_fits(KNeighborsClassifier(), GRID, layout(X), Y, **SCORERS)


@pytest.mark.parametrize(
    "options", [{}, SCORERS, {"scoring": mean_response}, {"return_train_score": True}]
)
def test_a_pipeline_with_weights_and_text_labels(options):
    model, y = scaled(KNeighborsClassifier(class_weight="balanced")), np.array([*"abc"])[Y]
    grid, params = of_last_step(GRID | {"p": [1, 2]}), {"knn__sample_weight": WEIGHTS}
    assert_as_separate_fits(model, grid, X, y, params=params, **{"cv": 3} | options)


def test_a_fold_that_lacks_a_class():
    order = Y.argsort()
    assert_as_separate_fits(KNeighborsClassifier(), GRID, X[order], Y[order], cv=KFold(3))


def test_precomputed_distances():
    model = KNeighborsClassifier(metric="precomputed")
    assert_as_separate_fits(model, GRID, cdist(X, X), Y, **SCORERS)


def test_a_callable_may_write_to_its_distances():
    grid = {"n_neighbors": [9, 3], "weights": [lambda own: np.exp(-own, out=own), "distance", None]}
    assert_as_separate_fits(KNeighborsClassifier(), grid, X, Y, **SCORERS)


def test_queries_in_several_batches(monkeypatch):
    monkeypatch.setattr(_index, "BATCH_VALUES", 300)
    assert_as_separate_fits(KNeighborsClassifier(), GRID, X, Y, **SCORERS)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("too_many", [101, 95, None])
def test_too_many_neighbours_fail_alone(too_many, searched):
    """A fold has 100 rows, and fewer than 95 that have weight."""
    grid, params = {"n_neighbors": [3, too_many, 7]}, {"sample_weight": WEIGHTS}
    with pytest.warns(UserWarning, match="(?s)Scoring failed.*n_neighbors"):
        search = assert_as_separate_fits(KNeighborsClassifier(), grid, X, Y, params=params, cv=3)
    assert_array_equal(np.isnan(split_scores(search)), [[False, True, False]] * 3)
    assert searched[6:] == [7] * 3  # after scikit-learn's own


@pytest.mark.parametrize(("spare_bytes", "ks"), [(1e6, [8]), (4e3, [3]), (1e3, [])])
def test_one_search_serves_all_that_there_is_room_for(spare_bytes, ks, searched):
    candidates = [KNeighborsClassifier(3, leaf_size=9), KNeighborsClassifier(8, weights="distance")]
    fold = Fold(X[:100], Y[:100], None, X[100:], False, spare_bytes)
    fitted = list(candidates[0]._sharing().fit_fold(candidates, fold))
    assert searched == ks
    for candidate, (_, model, known, _) in zip(candidates, fitted, strict=True):
        alone = clone(candidate).fit(fold.X, fold.y)
        assert (known is not None) == (model.n_neighbors <= max(ks, default=0))
        assert model.get_params() == alone.get_params()
        assert vars(model).keys() == vars(alone).keys()
        assert_array_equal(model.predict_proba(known or X[100:]), alone.predict_proba(X[100:]))
