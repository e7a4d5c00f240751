"""Large pairs are drafted in float32, and checked in float64 where that rounding could matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastclf import SVC
from fastclf._core.parallel import SERIAL
from fastclf.svm._exact import driver, large_pairs
from fastclf.svm._exact._kernels.state import Updates
from fastclf.svm._exact._kernels.update import update_gradient
from fastclf.svm._exact.cache import RowCache
from fastclf.svm._exact.solver import Solver
from fastclf.svm._exact.training import training_matrix
from fastclf.svm._exact.workspace import new_workspace

from ..samples import blobs
from .oracle import assert_optimal, gram_of
from .test_large import assert_at_the_optimum, gram, islands


@pytest.fixture
def updates(monkeypatch):
    """For each update outside the loop: its precision, its columns, and whether it was rough."""
    update, calls = driver.update_gradient, []

    def spy(pool, matrix, *rest):
        n_columns = sum(segment.size for segment in matrix.segments)
        calls.append((matrix.points.norms.dtype, n_columns, matrix.is_rough))
        update(pool, matrix, *rest)

    monkeypatch.setattr(driver, "update_gradient", spy)
    return calls


def n_checked(updates):
    return sum(n_columns for dtype, n_columns, _ in updates if dtype == np.float64)


@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize("gamma", [1e-3, 0.03, 0.2])
@pytest.mark.parametrize("n_updates", [1, 49, 333])
def test_rough_sums_are_as_close_as_float32_gram_values(n_updates, gamma, is_one_hot):
    X, model, ones = islands(3001, is_one_hot)[0], SVC(gamma=gamma), np.ones(3001)
    matrix = training_matrix(model, X, ones, ones, None).exact.draft
    cache, scratch = RowCache(matrix, 0), new_workspace(matrix, 128, 1).update
    cache.divide(1000, 2001)
    for columns in np.split(np.arange(3001), [1000]):
        cache.push(SERIAL, columns)
    rows, deltas = np.arange(n_updates), np.random.default_rng(0).normal(size=n_updates)
    values, update = np.append(ones, 7.0), Updates(rows, deltas, rows < 0)
    update_gradient(SERIAL, cache.for_kernels(is_rough=True), update, scratch, values)
    rounding = 1e-6 * (1 + gamma * matrix.exact_norms.max()) * np.linalg.norm(deltas)
    assert_allclose(values, np.append(1 - gram(model, X, X[rows]) @ deltas, 7), 0, rounding)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("eager_threads")
def test_rough_sums_are_checked_on_the_near_rows_alone(dtype, updates):
    X, y = blobs(50_000, 3, gap=2)
    model = SVC(gamma=0.3, n_jobs=1).fit(X := X.astype(dtype), y)
    assert any(is_rough for *_, is_rough in updates)
    assert 0 < n_checked(updates) < len(y) / 10
    assert_at_the_optimum(model, X, y)
    other = SVC(gamma=0.3, n_jobs=8, cache_size=1).fit(X, y)
    assert_array_equal(other.dual_coef_, model.dual_coef_)


@pytest.mark.parametrize(("tol", "checks_all"), [(1e-3, False), (2e-5, True)])
def test_many_free_variables_are_all_checked_only_if_their_errors_matter(
    tol, checks_all, updates, monkeypatch
):
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 0)
    X, y = blobs(2000, 20, gap=1)
    model = SVC(C=5, gamma=0.1, tol=tol).fit(X, y)
    n_free = np.count_nonzero(np.abs(model.dual_coef_) < 5)
    assert n_free > 700
    assert n_checked(updates) >= n_free if checks_all else 0 < n_checked(updates) < 400
    assert_optimal(model, gram_of(model, X), y, slack=1e-6)


def test_many_rows_of_bytes_are_drafted(updates):
    X, y = blobs(6000, 9, gap=1.5)
    X = np.clip(128 + 20 * X, 0, 255).astype(np.uint8)
    assert_at_the_optimum(SVC(gamma=2e-4).fit(X, y), X, y)
    assert 0 < n_checked(updates) < len(y) / 2


@pytest.mark.parametrize(("error", "precision"), [(1e-3, "float32"), (0.05, "float64")])
def test_a_draft_that_fails_the_check_is_solved_on(error, precision, monkeypatch):
    solve, dtypes = Solver.solve, []

    def disturbed(solver, problem, *rest):
        noise = np.random.default_rng(0).uniform(-error, error, len(problem.y)) * (not dtypes)
        dtypes.append(solver.matrix.dtype)
        solution = solve(solver, problem._replace(p=problem.p + noise), *rest)
        return solution._replace(decisions=solution.decisions + problem.y * noise)

    monkeypatch.setattr(Solver, "solve", disturbed)
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 0)
    X, y = blobs(2000, 6, gap=1)
    assert_optimal(model := SVC(C=3).fit(X, y), gram_of(model, X), y, slack=1e-7)
    assert dtypes[:2] == ["float32", precision]


def test_a_draft_and_its_correction_share_the_steps(monkeypatch):
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 0)
    X, y = blobs(2000, 6, gap=1)
    with pytest.warns(ConvergenceWarning):
        assert SVC(max_iter=300).fit(X, y).n_iter_[0] == 300


def test_the_folds_of_a_draft_give_the_probabilities_of_float64(monkeypatch):
    (X, y), model = blobs(2000, 6, gap=1), SVC(probability=True, random_state=0, tol=1e-4)
    expected = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(large_pairs, "WORTH_DRAFTING", 0)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-4)
