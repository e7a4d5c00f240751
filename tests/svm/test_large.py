"""What only a large pair does: sampling, early shrinking, overshooting and skipping far rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastclf import SVC
from fastclf._core.parallel import SERIAL
from fastclf.svm._exact import driver, shrinking
from fastclf.svm._exact._kernels.state import Updates
from fastclf.svm._exact._kernels.update import update_gradient
from fastclf.svm._exact.cache import RowCache
from fastclf.svm._exact.training import in_local_order, training_matrix, training_rows
from fastclf.svm._exact.workspace import new_workspace
from fastclf.svm._gram import locality

from ..samples import blobs
from .oracle import assert_kkt, assert_optimal, gram_of


def gram(model, A, B):
    metric = "sqeuclidean" if model.kernel == "rbf" else "euclidean"
    return np.exp(-model.gamma * cdist(A, B, metric))


def assert_at_the_optimum(model, X, labels, slack=1e-8):
    y, coef = 2.0 * labels - 1, np.zeros(len(labels))
    coef[model.support_] = model.dual_coef_[0]
    parts = np.array_split(X, 20)
    sums = [gram(model, part, model.support_vectors_) @ model.dual_coef_[0] for part in parts]
    assert abs(coef.sum()) <= 1e-10 * np.abs(coef).sum()
    assert_kkt(
        y, model.C, y * coef, y * np.concatenate(sums) - 1, model.intercept_[0], 1e-3 + slack
    )


@pytest.fixture
def loops(monkeypatch):
    """The size, the relaxation and the boxes of each call of the compiled loop."""
    smo_loop, calls = driver.smo_loop, []

    def spy(pool, matrix, state, workspace, settings):
        calls.append((len(state.rows), settings.relaxation, matrix.segments[0].boxes.size))
        return smo_loop(pool, matrix, state, workspace, settings)

    monkeypatch.setattr(driver, "smo_loop", spy)
    return calls


def test_a_large_problem_starts_from_a_sample(loops):
    X, y = blobs(20_000, 3, gap=2.2)
    assert_at_the_optimum(SVC(gamma=0.3).fit(X, y), X, y)
    assert loops[0][0] < 1024


def test_a_sample_may_miss_nearly_all_of_a_class():
    X, y = blobs(20_000, 3, gap=0)
    y = (np.arange(len(y)) == 77).astype(int)
    assert_at_the_optimum(SVC(gamma=0.3).fit(X, y), X, y)


@pytest.mark.parametrize("is_misled", [False, True])
def test_far_rows_wait_for_the_end(is_misled, monkeypatch):
    catch_up, n_waiting = shrinking.Shrinking._catch_up_nearest, []

    def spy(self, part, aside, slack, *rest):
        waiting = catch_up(self, part, aside, -slack if is_misled else slack, *rest)
        n_waiting.append(len(waiting))
        return waiting

    monkeypatch.setattr(shrinking.Shrinking, "_catch_up_nearest", spy)
    X, y = blobs(80_000, 3, gap=4)
    assert_at_the_optimum(SVC(gamma=0.05).fit(X, y), X, y)
    assert max(n_waiting) > len(y) / 2


@pytest.mark.usefixtures("eager_threads")
def test_many_free_variables_overshoot_and_shrink_early(loops, monkeypatch):
    monkeypatch.setattr(driver, "_USUAL_CACHE_BYTES", 1e6)
    X, y = blobs(3000, 8, gap=0.6)
    model = SVC(C=10, gamma=0.2, n_jobs=1).fit(X, y)
    assert_optimal(model, gram_of(model, X), y)
    sizes, relaxations, _ = zip(*loops, strict=True)
    assert max(relaxations) > 1
    assert min(sizes) < 0.7 * len(y)
    other = SVC(C=10, gamma=0.2, n_jobs=8, cache_size=1).fit(X, y)
    assert_array_equal(other.dual_coef_, model.dual_coef_)


def test_an_overshoot_that_would_lose_is_dropped(monkeypatch):
    monkeypatch.setattr(shrinking, "_RELAXATION", 3.0)
    X, y = blobs(1200, 8, gap=0.3)
    model = SVC(C=10, gamma=1).fit(X, y)
    assert_optimal(model, gram_of(model, X), y)


def islands(n_rows, is_one_hot=False):
    """Two classes on each of twenty islands, some of which are just within reach of others."""
    X, y = blobs(n_rows, 2, gap=2.5)
    island = np.random.default_rng(1).integers(20, size=n_rows)
    if is_one_hot:
        return np.column_stack([X, np.eye(20)[island] * np.linspace(3, 12, 20)]), y
    return X + 9.0 * np.column_stack(divmod(island, 5)), y


@pytest.mark.parametrize(
    ("kernel", "gamma", "is_one_hot"), [("rbf", 0.5, 0), ("rbf", 0.5, 1), ("exponential", 3, 0)]
)
@pytest.mark.usefixtures("eager_threads")
def test_far_boxes_are_skipped(kernel, gamma, is_one_hot, loops):
    X, y = islands(8400, is_one_hot)
    model = SVC(kernel=kernel, gamma=gamma, n_jobs=1).fit(X, y)
    assert loops[0][2]
    assert_at_the_optimum(model, X, y)
    assert_array_equal(model.support_, sorted(model.support_, key=lambda row: (y[row], row)))
    other = SVC(kernel=kernel, gamma=gamma, n_jobs=8, cache_size=1).fit(X, y)
    assert_array_equal(other.dual_coef_, model.dual_coef_)


@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize(("kernel", "gamma"), [("rbf", 0.5), ("exponential", 3)])
def test_a_skipped_term_is_within_its_bound(kernel, gamma, is_one_hot):
    (X, _), model, ones = islands(4200, is_one_hot), SVC(kernel=kernel, gamma=gamma), np.ones(4200)
    data = training_rows(np.zeros(4200, int), np.ones(1), ones, 1)
    matrix, data = in_local_order(training_matrix(model, X, ones, ones, None), data, 1)
    cache, scratch = RowCache(matrix.exact, 0), new_workspace(matrix.exact, 64, 1).update
    cache.divide(4200)
    cache.push(SERIAL, data.by_class[0])
    errors = []
    for row, delta in enumerate(np.geomspace(1e-4, 1e3, 60) * (-1) ** np.arange(60)):
        values, update = np.zeros(4200), Updates(np.full(1, row), np.full(1, delta), ones[:1] < 0)
        update_gradient(SERIAL, cache.for_kernels(1e-3), update, scratch, values)
        errors.append(np.abs(values + delta * gram(model, X[[row]], X[cache.columns])).max())
    assert 1e-4 < max(errors) < 1e-3


def test_the_order_of_the_rows_changes_no_fold(monkeypatch):
    (X, y), model = islands(8400), SVC(gamma=0.5, probability=True, random_state=0)
    ordered = model.fit(X, y).predict_proba(X[:200])
    monkeypatch.setattr(locality, "LEAST_BOXED_ROWS", len(y))
    assert_allclose(ordered, model.fit(X, y).predict_proba(X[:200]), atol=1e-3)


@pytest.mark.parametrize("n_columns", [3, 60])
def test_rows_that_are_near_or_whose_boxes_overlap_stay_in_their_order(n_columns):
    X, ones = blobs(4200, n_columns, gap=0)[0], np.ones(4200)
    data = training_rows(np.zeros(4200, int), np.ones(1), ones, 1)
    matrix = training_matrix(SVC(gamma=0.5), X, ones, ones, None)
    assert in_local_order(matrix, data, 1)[1] is data
