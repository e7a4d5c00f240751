"""The linear models on rows too wide for a Hessian."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer

from fastclf import LSSVC, LinearSVC, distributed
from fastclf._base.wide import diagonal_share
from fastclf.linear import _quasi_newton, _solvers

from ..samples import clusters
from .kills import a_worker_dies


def documents(n_rows=600, n_words=3000, n_classes=10, length=40):
    """Word counts by Zipf's law, sorted by their topic. Every other column is empty."""
    random, y = np.random.default_rng(0), np.arange(n_rows) * n_classes // n_rows
    words = (n_words ** random.random((n_rows, length))).astype(int)
    is_topical = random.random(words.shape) < 0.2
    words = np.where(is_topical, (words + 97 * (1 + y[:, None])) % n_words, words)
    places = np.arange(n_rows).repeat(length), 2 * words.ravel()
    return sparse.csr_matrix((np.ones(words.size), places), (n_rows, 2 * n_words)), y


COUNTS, TOPICS = documents()
TEXT, IS_LATE = TfidfTransformer().fit_transform(COUNTS), TOPICS > 6


def fit_counting(model, X, y, weights=None):
    """Return the model of three chunks, and how often each was read."""
    reads, rows = [], da.from_array(X, (-(-len(y) // 3), -1), asarray=False)
    rows = rows.map_blocks(lambda chunk: reads.append(1) or chunk, meta=X[:0])
    with dask.config.set(scheduler="sync"):
        return distributed.fit(clone(model), rows, y, weights), len(reads) / 3


def objectives(model, X, y, weights=1):
    """Work out a LinearSVC's objectives in NumPy."""
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    slacks = np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
    last = model.penalize_intercept_ * model.intercept_ / model.intercept_scaling
    return model.C * (weights * slacks.T**2).sum(1) + ((model.coef_**2).sum(1) + last**2) / 2


def assert_is_the_local_optimum(ours, X, y, weights=None):
    exact = clone(ours).set_params(tol=1e-9, max_iter=10**5).fit(X, y, weights)
    found, least = (
        objectives(own, X, y, 1 if weights is None else weights) for own in (ours, exact)
    )
    assert ours.penalize_intercept_ == exact.penalize_intercept_
    assert_allclose(ours.objective_, found, rtol=1e-7)
    assert (found - least <= ours.duality_gap_ + 1e-9 * least).all()
    assert (ours.duality_gap_ <= ours.tol * found).all()


@pytest.fixture
def too_large_to_gather(monkeypatch):
    monkeypatch.setattr(_solvers, "_GATHERED_VALUES", 0)


def test_all_classes_of_text_share_a_few_passes():
    model, n_passes = fit_counting(LinearSVC(), TEXT, TOPICS)
    assert_is_the_local_optimum(model, TEXT, TOPICS)
    assert 5 < n_passes <= 30


def with_column(values):
    return sparse.hstack([TEXT, values[:, None]], "csr")


DENSE, SIDES = clusters(90, 300, 2, spread=0.1)
UNITS = np.exp(3 * np.random.default_rng(0).normal(size=300))
PROBLEMS = {
    "free": (LinearSVC(penalize_intercept=False), TEXT, IS_LATE),
    "no-intercept": (LinearSVC(fit_intercept=False), TEXT, IS_LATE),
    "scaled-intercept": (LinearSVC(intercept_scaling=30), TEXT.astype(np.float32), IS_LATE),
    "tiny-C": (LinearSVC(C=1e-9), TEXT, IS_LATE),
    "large-C": (LinearSVC(C=300), TEXT, IS_LATE),
    "counts": (LinearSVC(), COUNTS, IS_LATE),
    "timestamps": (LinearSVC(), with_column(1.7e9 + 1e7 * np.sin(np.arange(600))), IS_LATE),
    "far": (LinearSVC(), DENSE + 100, SIDES),
    "unscaled": (LinearSVC(penalize_intercept=True), DENSE * UNITS, SIDES),
    "empty": (LinearSVC(), sparse.csr_matrix(TEXT.shape), IS_LATE),
}


@pytest.mark.usefixtures("too_large_to_gather")
@pytest.mark.parametrize(("model", "X", "y"), PROBLEMS.values(), ids=PROBLEMS)
def test_passes_alone_reach_the_local_optimum(model, X, y):
    assert_is_the_local_optimum(fit_counting(model, X, y)[0], X, y)


def test_rows_without_weight_may_have_columns_of_their_own():
    weights = np.arange(600) % 3 * (np.arange(600) >= 200)
    X = with_column(1e200 * (weights == 0))
    model = fit_counting(LinearSVC(), X, IS_LATE, weights)[0]
    assert model.coef_[0, -1] == 0
    assert_is_the_local_optimum(model, X, IS_LATE, weights)


def test_small_rows_that_are_slow_are_finished_in_memory():
    model, X, y = PROBLEMS["unscaled"]
    model, n_passes = fit_counting(model, X, y)
    assert_is_the_local_optimum(model, X, y)
    assert 100 < n_passes <= 105


@pytest.mark.parametrize("max_iter", [0, 2])
def test_an_iteration_is_ten_passes_and_too_few_warn(max_iter):
    model = LinearSVC(C=300, max_iter=max_iter, penalize_intercept=True)
    with pytest.warns(ConvergenceWarning, match=f"after {max_iter} iterations"):
        model, n_passes = fit_counting(model, TEXT, IS_LATE)
    assert n_passes == 3 + 10 * max_iter
    assert_allclose(model.objective_, objectives(model, TEXT, IS_LATE))


@pytest.mark.usefixtures("too_large_to_gather")
def test_a_tol_beyond_rounding_ends_with_a_warning():
    with pytest.warns(ConvergenceWarning):
        model, n_passes = fit_counting(LinearSVC(tol=1e-60), TEXT, IS_LATE)
    assert n_passes < 400
    assert model.duality_gap_ < 1e-12 * model.objective_


def test_only_the_used_columns_are_sent(monkeypatch):
    widths, measure = set(), _quasi_newton._measure

    def note_width(objective, ends, *others):
        widths.add(ends.shape[1])
        return measure(objective, ends, *others)

    monkeypatch.setattr(_quasi_newton, "_measure", note_width)
    fit_counting(LinearSVC(), TEXT, IS_LATE)
    assert widths == {len(np.unique(TEXT.indices)) + 1}


def ridge_solution(X, y, C):
    centred = X.toarray() - X.toarray().mean(axis=0)
    signs = np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    gram = centred @ centred.T + np.eye(len(y)) / C + 1 / len(y)
    return np.linalg.solve(gram, signs - signs.mean(axis=0)).T @ centred


@pytest.mark.parametrize(
    ("X", "C", "most_passes"), [(TEXT, 1, 30), (COUNTS, 0.1, 50), (TEXT, 1e9, 100)]
)
def test_least_squares_share_their_passes_and_keep_the_shortest_weights(X, C, most_passes):
    model, n_passes = fit_counting(LSSVC(kernel="linear", C=C), X, TOPICS)
    assert_allclose(model.coef_, ridge_solution(X, TOPICS, C), atol=1e-4)
    assert_allclose(model.intercept_, clone(model).fit(X, TOPICS).intercept_, atol=1e-4)
    assert 5 < n_passes <= most_passes


@pytest.mark.parametrize("n_rows", [30, 300, 3000])
def test_the_diagonal_share_predicts_that_of_the_inverse(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 300)) * np.geomspace(0.01, 1, 300)
    squares, inverse = (X**2).sum(axis=0), np.linalg.inv(np.eye(300) + X.T @ X)
    ratios = inverse.diagonal() * (1 + diagonal_share(squares, n_rows) * squares)
    assert_allclose(ratios, 1, atol=0.25)


@pytest.mark.parametrize("model", [LinearSVC(), LSSVC(kernel="linear")], ids=repr)
def test_a_worker_that_dies_changes_nothing(model, client):
    rows = da.from_array(TEXT, (200, -1), asarray=False)
    expected = fit_counting(model, TEXT, TOPICS)[0]
    with a_worker_dies(client, after_rounds=8):
        ours = distributed.fit(clone(model), rows, TOPICS)
    assert_array_equal(ours.coef_, expected.coef_)
