"""Naive Bayes and the discriminants take each fold's sums once."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

import fastclf
from fastclf._base.sharing import Fold

from .oracle import assert_as_separate_fits, mean_response

LDA, QDA = fastclf.LinearDiscriminantAnalysis, fastclf.QuadraticDiscriminantAnalysis
PRIORS = [None, [0.2, 0.5, 0.3]]
CASES = [
    (fastclf.GaussianNB(), {"var_smoothing": ["auto", 0.1], "priors": PRIORS}),
    (fastclf.MultinomialNB(), {"alpha": [0.1, np.arange(1.0, 7)], "class_prior": PRIORS}),
    (fastclf.BernoulliNB(), {"alpha": [0.1, 5], "fit_prior": [True, False]}),
    (fastclf.ComplementNB(), {"alpha": [0.1, 5], "norm": [True, False]}),
    (fastclf.CategoricalNB(), {"alpha": [0.1, 5], "min_categories": [30, None]}),
    (LDA(), {"solver": ["lsqr", "eigen"], "shrinkage": [0.3, None]}),
    (LDA("lsqr", priors=PRIORS[1]), {"shrinkage": ["auto", 0.3], "tol": [1e-4, 0.9]}),
    (QDA(), {"reg_param": [0.5, 0], "priors": PRIORS}),
    (QDA(solver="eigen"), {"shrinkage": ["auto", 0.3, None]}),
]
each_case = pytest.mark.parametrize(("model", "grid"), CASES, ids=lambda own: type(own).__name__)


def counts(n_rows=150, n_columns=6):
    random, y = np.random.default_rng(0), np.arange(n_rows) % 3
    return random.poisson(random.uniform(1, 4, (3, n_columns))[y]).astype(float), y


def weights(n_rows=150):
    return np.random.default_rng(1).integers(0, 4, n_rows) / 2


def shared_fits(model, grid, X, y):
    """Yield each of a group's models beside its separate fit, once all of them are fitted."""
    candidates = [clone(model).set_params(**own) for own in ParameterGrid(grid)]
    group = list(model._sharing().fit_fold(candidates, Fold(X, y, None, None, True, 1e9)))
    assert len(group) == len(candidates)
    for own in group:
        assert not hasattr(candidates[own.candidate], "classes_")
        yield own.model, clone(candidates[own.candidate]).fit(X, y)


@each_case
def test_a_frame_with_text_labels_and_named_scorers(model, grid):
    X, y = counts()
    frame, labels = pd.DataFrame(X, columns=list("abcdef")), np.array(["u", "v", "w"])[y]
    options = {"scoring": ["accuracy", "neg_log_loss"], "refit": False, "return_train_score": True}
    assert_as_separate_fits(model, grid, frame, labels, cv=3, **options)


@each_case
@pytest.mark.parametrize("layout", [np.float32, sparse.csr_array])
def test_weighted_rows_in_a_pipeline(model, grid, layout):
    X, y = counts()
    pipeline = Pipeline([("scale", MaxAbsScaler()), ("model", model)])
    grid = {f"model__{name}": values for name, values in grid.items()}
    params = {"model__sample_weight": weights()}
    assert_as_separate_fits(
        pipeline, grid, layout(X), y, params=params, cv=3, scoring=mean_response
    )


@each_case
def test_the_rows_are_summed_once_for_each_fold(model, grid):
    kind = type(model)
    with mock.patch.object(kind, "_sum", autospec=True, side_effect=kind._sum) as summed:
        fastclf.GridSearchCV(model, grid, cv=3, refit=False).fit(*counts())
    assert summed.call_count == 3


@each_case
def test_the_models_have_the_state_of_separate_fits(model, grid):
    for ours, separate in shared_fits(model, grid, *counts()):
        assert vars(ours).keys() == vars(separate).keys()
        for name in (own for own in vars(separate) if own.endswith("_")):
            np.testing.assert_equal(getattr(ours, name), getattr(separate, name))


@each_case
def test_a_model_that_goes_on_learning_leaves_the_others_alone(model, grid):
    X, y = counts()
    for ours, separate in shared_fits(model, grid, X, y):
        if getattr(ours, "shrinkage", None) != "auto":
            ours.partial_fit(X[:30], y[:30])
            separate.partial_fit(X[:30], y[:30])
        assert_array_equal(ours.predict_proba(X), separate.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "grid", "n_rows", "n_columns"),
    [
        (LDA(), {"solver": ["svd", "lsqr"], "priors": PRIORS}, 60, 300),
        (LDA("lsqr"), {"shrinkage": [0.9, 1e-6, None]}, 900, 70),
        (QDA(), {"reg_param": [0.5, 0.1, 0]}, 60, 300),
        (QDA(), {"reg_param": [0.9, 1e-6]}, 900, 70),
    ],
)
@pytest.mark.filterwarnings("ignore:The covariance matrices")
def test_candidates_that_need_other_or_more_precise_sums(model, grid, n_rows, n_columns):
    X, y = counts(n_rows, n_columns)
    X = X.astype(np.float32)
    for ours, separate in shared_fits(model, grid, X, y):
        assert (ours._scatters.factor is None) == (separate._scatters.factor is None)
        assert_allclose(ours.decision_function(X), separate.decision_function(X), 1e-4, 1e-3)


def test_a_threshold_makes_a_group_of_its_own():
    grid = {"alpha": [0.1, 5], "binarize": [0, 2]}
    assert_as_separate_fits(fastclf.BernoulliNB(), grid, *counts(), scoring=mean_response)


def test_a_fold_that_lacks_a_class():
    X, y = counts()
    order, grid = np.argsort(y), {"var_smoothing": [1e-9, 0.1]}
    options = {"cv": KFold(3), "scoring": mean_response}
    assert_as_separate_fits(fastclf.GaussianNB(), grid, X[order], y[order], **options)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_only_a_failing_candidate_is_fitted_alone():
    grid = {"solver": ["svd", "lsqr"], "shrinkage": [None, 0.1, 0.5]}
    with pytest.warns(FitFailedWarning, match="shrinkage not supported"):
        assert_as_separate_fits(LDA(), grid, *counts(), cv=3, n_alone=6)


def test_each_candidate_gives_its_own_warning():
    X, y = counts()
    X[:, 0] = 1
    with pytest.warns(UserWarning, match="not full rank") as caught:
        fastclf.GridSearchCV(QDA(), {"reg_param": [0, 0.1]}, cv=3, refit=False).fit(X, y)
    assert len(caught) == 3
