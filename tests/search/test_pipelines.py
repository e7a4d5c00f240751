"""A pipeline's earlier steps are fitted once for each fold and setting, and nothing leaks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection, tree
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from fastclf import DecisionTreeClassifier, GridSearchCV, KNeighborsClassifier

from ..samples import clusters
from .oracle import assert_as_separate_fits, mean_response, split_scores

X, Y = clusters(90, spread=0.8, zeros=0)
K_GRID = {"last__n_neighbors": [1, 4, 9]}
TREE = DecisionTreeClassifier(random_state=0)


def behind(step, last=None):
    return Pipeline([("step", step), ("last", last or KNeighborsClassifier())])


class Stretch(TransformerMixin, BaseEstimator):
    """Scales the first column, and notes each fit's factor and rows."""

    fits = None

    def __init__(self, factor=1):
        self.factor = factor

    def fit(self, X, y=None):
        if self.factor < 0:
            raise ValueError("a negative factor")
        self.fits.append((self.factor, X.tobytes()))
        self.scale_ = np.where(np.arange(X.shape[1]), 1, self.factor)
        return self

    def transform(self, X):
        return X * self.scale_


class CrossFitting(StandardScaler):
    """Like `TargetEncoder`, it gives the training rows other values than `transform` would."""

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X) + 0.5


@pytest.fixture
def fits(monkeypatch):
    monkeypatch.setattr(Stretch, "fits", [])
    return Stretch.fits


@pytest.mark.parametrize("scoring", [None, mean_response])
@pytest.mark.parametrize(
    ("last", "grid"),
    [
        (KNeighborsClassifier(), K_GRID | {"last__p": [1, 2]}),
        (tree.DecisionTreeClassifier(), {"last__max_depth": [1, 2]}),
        (TREE, {"last": [TREE, KNeighborsClassifier()]}),
    ],
)
def test_earlier_steps_see_each_fold_s_training_rows_once_a_setting(fits, last, grid, scoring):
    grid, cv = grid | {"step__factor": [1, 5]}, model_selection.KFold(3)
    GridSearchCV(behind(Stretch(), last), grid, cv=cv, scoring=scoring, refit=False).fit(X, Y)
    expected = [(factor, X[train].tobytes()) for factor in (1, 5) for train, _ in cv.split(X)]
    assert sorted(fits) == sorted(expected)


@pytest.mark.parametrize("scoring", [None, ["accuracy", "roc_auc_ovr"], mean_response])
@pytest.mark.parametrize(
    ("step", "grid"),
    [
        (SelectKBest(), {"step__k": [2, 5]}),
        (PCA(), {"step": [PCA(2), "passthrough", None, MinMaxScaler()]}),
        (CrossFitting(), {}),
        (Pipeline([("a", StandardScaler()), ("b", PCA())]), {"step__b__n_components": [2, 3]}),
    ],
)
def test_the_last_step_shares_behind_any_steps(step, grid, scoring):
    options = {"cv": 2, "scoring": scoring, "refit": False, "return_train_score": True}
    assert_as_separate_fits(behind(step), K_GRID | grid, X, Y, atol=1e-12, **options)


@pytest.mark.parametrize("scoring", [None, mean_response])
def test_a_step_that_works_in_place_scales_no_rows_twice(scoring):
    options = {"cv": 2, "scoring": scoring, "refit": False, "return_train_score": True}
    ours = GridSearchCV(behind(StandardScaler(copy=False)), K_GRID, **options).fit(X, Y)
    plain = model_selection.GridSearchCV(behind(StandardScaler()), K_GRID, **options).fit(X, Y)
    assert_array_equal(split_scores(ours), split_scores(plain))


def test_a_frame_with_categories_that_a_fold_lacks():
    frame = pd.DataFrame({"size": X[:, 0], "kind": [f"k{own:.0f}" for own in 2 * X[:, 1]]})
    step = make_column_transformer(
        (StandardScaler(), ["size"]), (OneHotEncoder(handle_unknown="ignore"), ["kind"])
    )
    search = assert_as_separate_fits(behind(step, TREE), {"last__ccp_alpha": [0, 0.02]}, frame, Y)
    assert list(search.feature_names_in_) == ["size", "kind"]


def test_a_list_of_documents():
    documents = [" ".join(f"w{at}x{own:.0f}" for at, own in enumerate(row)) for row in X]
    grid = {"last__ccp_alpha": [0, 0.02], "step__ngram_range": [(1, 1), (1, 2)]}
    assert_as_separate_fits(behind(TfidfVectorizer(), TREE), grid, documents, Y, cv=2)


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_weights_named_by_their_step():
    weights = 1 + np.arange(len(Y)) % 5
    params = {"step__sample_weight": weights[::-1], "last__sample_weight": weights}
    model, grid = behind(StandardScaler(), TREE), {"last__ccp_alpha": [0, 0.02]}
    assert_as_separate_fits(model, grid, X, Y, params=params)


def test_each_grid_has_its_own_last_step():
    grids = [K_GRID, {"last": [TREE], "last__ccp_alpha": [0, 0.02]}]
    assert_as_separate_fits(behind(StandardScaler()), grids, X, Y, cv=3)


def test_a_failed_step_fails_only_its_own_candidates(fits):
    arguments = behind(Stretch()), K_GRID | {"step__factor": [-1, 2]}
    with pytest.warns(FitFailedWarning, match="15 fits failed"):
        plain = model_selection.GridSearchCV(*arguments, error_score=0).fit(X, Y)
    with pytest.warns(FitFailedWarning, match="(?s)15 fits failed.*a negative factor"):
        ours = GridSearchCV(*arguments, error_score=0).fit(X, Y)
    assert_array_equal(split_scores(ours), split_scores(plain))


def test_a_step_that_refuses_the_test_rows_fails_the_score():
    rows = np.append(Y[:-1], 7)[:, None]  # the last row has a category of its own
    search = GridSearchCV(behind(OneHotEncoder(sparse_output=False)), K_GRID, error_score=-1)
    with pytest.warns(UserWarning, match="unknown categories"):
        scores = split_scores(search.set_params(cv=model_selection.KFold(5)).fit(rows, Y))
    assert_array_equal(scores == -1, [[False] * 3] * 4 + [[True] * 3])
