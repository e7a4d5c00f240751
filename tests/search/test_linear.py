"""LinearSVC and LogisticRegression walk a warm path along C."""

import copy
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import LinearSVC, LogisticRegression
from fastclf._base.sharing import Fold
from fastclf._core.parallel import SERIAL
from fastclf.linear._logistic.gram import CentredGram
from fastclf.linear._logistic.stiff_terms import StiffTerms
from fastclf.linear._support import Support

from .oracle import assert_as_separate_fits, mean_response

COSTS = [1.0, 0.01, 0.3, 0.1]
both_classes = pytest.mark.parametrize("kind", [LinearSVC, LogisticRegression])


def table(n_classes=3):
    return make_classification(240, 8, n_informative=5, n_classes=n_classes, random_state=0)


def documents(n_classes=3, n_rows=300, n_words=6000):
    """Word counts, of which a few occur twice under different labels."""
    random, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    words = (n_words ** random.random((n_rows, 60))).astype(int)
    words = (words + 101 * y[:, None] * (words % 3 == 0)) % n_words
    words[1:60:6] = words[0:60:6]
    at = np.arange(words.size) // words.shape[1], words.ravel()
    return sparse.csr_array((np.ones(words.size), at), (n_rows, n_words)), y


def tf_idf(*arguments):
    X, y = documents(*arguments)
    return TfidfTransformer().fit_transform(X), y


def weights(n_rows):
    return np.random.default_rng(1).integers(0, 4, n_rows) / 2


def walk(model, costs, X, y, sample_weight=None, spare_bytes=1e9):
    candidates = [clone(model).set_params(C=C) for C in costs]
    fold = Fold(X, y, sample_weight, None, True, spare_bytes)
    return (own.model for own in model._sharing().fit_fold(candidates, fold))


def assert_at_the_optimum(models, X, y, sample_weight=None):
    for ours in models:
        separate = clone(ours).fit(X, y, sample_weight)
        assert vars(ours).keys() == vars(separate).keys()
        assert np.all(ours.duality_gap_ <= ours.tol * ours.objective_)
        assert_allclose(ours.objective_, separate.objective_, rtol=ours.tol)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(tol=1e-9),
        LinearSVC(tol=1e-9, class_weight="balanced", penalize_intercept=False),
        LogisticRegression(tol=1e-9, class_weight="balanced"),
        LogisticRegression(tol=1e-9, solver="liblinear"),
        LogisticRegression(tol=1e-9, l1_ratio=0.5),
    ],
    ids=str,
)
@pytest.mark.parametrize(("n_classes", "dtype"), [(2, np.float32), (3, np.float64)])
def test_weighted_rows_in_a_pipeline(model, n_classes, dtype):
    X, y = table(n_classes)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    options = {"params": {"model__sample_weight": weights(len(y))}, "scoring": mean_response}
    assert_as_separate_fits(
        pipeline, {"model__C": COSTS}, X.astype(dtype), y, atol=1e-4, cv=3, **options
    )


@both_classes
def test_documents_in_a_pipeline(kind):
    pipeline = Pipeline([("weigh", TfidfTransformer()), ("model", kind(tol=1e-8, random_state=0))])
    grid, options = {"model__C": [0.1, 1, 10, 100]}, {"cv": 3, "scoring": mean_response}
    assert_as_separate_fits(pipeline, grid, *documents(), atol=1e-4, **options)


@both_classes
def test_a_frame_with_text_labels_and_named_scorers(kind):
    X, y = table()
    frame, labels = pd.DataFrame(X, columns=list("abcdefgh")), np.array(["u", "v", "w"])[y]
    grid = {"C": COSTS, "fit_intercept": [True, False]}
    options = {"scoring": ["accuracy", "f1_macro"], "refit": False, "return_train_score": True}
    assert_as_separate_fits(kind(tol=1e-9), grid, frame, labels, cv=3, **options)


@both_classes
def test_a_fold_that_lacks_a_class(kind):
    X, y = table()
    order, options = np.argsort(y), {"cv": KFold(2), "scoring": mean_response, "atol": 1e-4}
    assert_as_separate_fits(kind(tol=1e-9), {"C": COSTS}, X[order], y[order], **options)


@both_classes
@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_failing_candidate(kind):
    with pytest.warns(FitFailedWarning):
        assert_as_separate_fits(kind(tol=1e-9), {"C": [-1, *COSTS]}, *table(), cv=3, n_alone=3)


@pytest.mark.parametrize(
    ("model", "costs", "n_alone"),
    [
        (LinearSVC(penalty="l1"), COSTS, 4),
        (LinearSVC(loss="hinge", random_state=0), COSTS, 4),
        (LinearSVC(multi_class="crammer_singer", random_state=0), COSTS, 4),
        (LogisticRegression(l1_ratio=1), COSTS, 4),
        (LogisticRegression(tol=1e-9), [0.1, 1, np.inf], 1),
        (LinearSVC(tol=1e-9), [1e-5, 0.1, 1], 1),
    ],
)
def test_what_a_path_would_not_help_or_might_change_is_fitted_alone(model, costs, n_alone):
    assert_as_separate_fits(model, {"C": costs}, *table(), cv=2, n_alone=2 * n_alone)


@both_classes
def test_a_binding_max_iter_gives_the_separate_fits_and_their_warnings(kind):
    (X, y), model = table(), kind(max_iter=1, tol=1e-12)
    with pytest.warns(ConvergenceWarning):
        assert_as_separate_fits(model, {"C": COSTS}, X, y, cv=2, n_alone=6, scoring=mean_response)
    with pytest.warns(ConvergenceWarning) as caught:
        fastclf.GridSearchCV(model, {"C": COSTS}, cv=2, refit=False).fit(X, y)
    assert len(caught) == 8


def test_a_path_ends_before_a_cost_that_only_warm_starts_would_reach():
    X, y = table()
    y, costs = X[:, 0] > 0, np.logspace(-3, 4, 8)
    model = LinearSVC(max_iter=LinearSVC(C=costs[-1]).fit(X, y).n_iter_ - 2)
    models = list(walk(model, costs, X, y))
    assert 1 < len(models) < len(costs)
    assert_at_the_optimum(models, X, y)  # where a separate fit's warning is an error


@pytest.mark.parametrize("offset", [0, 8, 1000])
def test_each_cost_chooses_the_origin_of_its_separate_fit(offset):
    X, y = table()
    models = list(walk(LinearSVC(), COSTS, X + offset, y))
    assert len(models) == len(COSTS)
    assert_at_the_optimum(models, X + offset, y)


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVC(warm_start=True), LogisticRegression()])
@pytest.mark.parametrize("rows", [table, tf_idf])
def test_a_model_never_changes_once_it_is_yielded(model, rows):
    pairs = [(own, copy.deepcopy(own)) for own in walk(model, [0.1, 1, 1, 3], *rows())]
    assert len(pairs) == 4
    for ours, as_yielded in pairs:
        for name, value in vars(as_yielded).items():
            if isinstance(value, np.ndarray):
                assert_array_equal(getattr(ours, name), value)
    assert_at_the_optimum([ours for ours, _ in pairs], *rows())


def test_a_path_without_room_for_the_multipliers():
    models = list(walk(LinearSVC(random_state=0), COSTS, *tf_idf(), spare_bytes=0))
    assert len(models) == len(COSTS)
    assert_at_the_optimum(models, *tf_idf())


def test_the_dual_converges_on_documents_that_have_two_labels():
    (X, y), costs = tf_idf(3, 4500, 20000), [1, 10, 100]
    own = np.where(np.arange(len(y)) % 100 == 99, 0, 1 + y)
    model = LinearSVC(random_state=0, class_weight={0: 2})
    with mock.patch.object(Support, "improve", autospec=True, side_effect=Support.improve) as steps:
        models = list(walk(model, costs, X, y, own))
    assert steps.called
    assert len(models) == len(costs)
    signs, last = np.where(y[:, None] == np.arange(3), 1, -1), models[-1]
    assert_at_the_optimum([last.set_params(max_iter=10**5)], X, y, own)  # as descent alone needs
    losses = own[:, None] * (1 - signs * last.decision_function(X)).clip(0) ** 2
    losses[y == 0, 0] *= 2
    penalties = ((last.coef_**2).sum(axis=1) + last.intercept_**2) / 2
    assert_allclose(last.objective_, penalties + last.C * losses.sum(axis=0))


@pytest.mark.parametrize(("n_classes", "solver"), [(2, "liblinear"), (2, "lbfgs"), (3, "lbfgs")])
def test_a_path_with_stiff_terms_reports_its_true_objective(n_classes, solver):
    (X, y), costs = tf_idf(n_classes), np.logspace(1, 4, 7)
    X, own = X.astype(np.float32), weights(len(y))
    spy = mock.patch.object(StiffTerms, "correct", autospec=True, side_effect=StiffTerms.correct)
    with spy as corrections:
        models = list(walk(LogisticRegression(solver=solver), costs, X, y, own))
    assert corrections.called
    assert len(models) == len(costs)
    assert_at_the_optimum(models, X, y, own)
    last = models[-1]
    penalty = (last.coef_**2).sum() + (solver == "liblinear") * (last.intercept_**2).sum()
    loss = -own @ last.predict_log_proba(X)[np.arange(len(y)), y]
    assert_allclose(last.objective_, penalty / 2 + last.C * loss, rtol=1e-7)


def test_stiff_terms_invert_their_share_of_the_hessian():
    random, l2 = np.random.default_rng(0), 1e-3
    X, (scores, factors) = random.normal(size=(6, 9)), random.normal(size=(2, 3, 6))
    gram, Z = CentredGram(SERIAL, sparse.csr_array(X), np.full(6, 1 / 6), 3), X - X.mean(axis=0)
    hessian = l2 * np.eye(27)
    for z, shares in zip(Z, special.softmax(scores, axis=0).T, strict=True):
        for other, share in enumerate(shares):
            term = np.kron(np.eye(3)[shares.argmax()] - np.eye(3)[other], z)
            hessian += shares.max() * share * np.outer(term, term)
    expected = np.linalg.solve(hessian, l2 * (factors @ Z).ravel()).reshape(3, 9)
    images = factors @ Z @ Z.T
    StiffTerms.of(SERIAL, gram, scores, np.ones(6), l2).correct(factors, images)
    assert_allclose(factors @ Z, expected, atol=1e-9)
    assert_allclose(images, expected @ Z.T, atol=1e-9)
