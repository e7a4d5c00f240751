"""LIBSVM's general dual problem, the solver's three steps, and a cache that the caller owns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import OneClassSVM

from fastclf._core.parallel import SERIAL
from fastclf.reference.svm import gram
from fastclf.svm._exact._kernels.loop import fill_working_set_gram
from fastclf.svm._exact._kernels.select import select_working_set
from fastclf.svm._exact._kernels.solve import solve_working_set
from fastclf.svm._exact._kernels.state import LoopSettings, Updates, Variables
from fastclf.svm._exact._kernels.update import NOWHERE, update_gradient
from fastclf.svm._exact.cache import RowCache
from fastclf.svm._exact.problem import DualProblem, SmoParams
from fastclf.svm._exact.solver import Solver
from fastclf.svm._exact.workspace import new_state
from fastclf.svm._gram._kernels.blocks import RBF, KernelParams
from fastclf.svm._gram.kernel_matrix import KernelMatrix
from fastclf.svm._gram.layout import GramLayout

from ..samples import clusters
from .oracle import assert_kkt

GAMMA, TOL = 0.5, 1e-6


def cache_of(X, *segments):
    """A cache with those segments of the rows, and the NumPy Gram matrix of its columns."""
    layout = GramLayout(SERIAL, X, np.ones(len(X)), RBF, 0)
    params = KernelParams(RBF, GAMMA, 0.0, 0)
    cache = RowCache(KernelMatrix.of(params, layout, layout.points(SERIAL, X), np.float64), 1e8)
    cache.divide(*map(len, segments))
    for columns in segments:
        cache.push(SERIAL, columns)
    return cache, gram(X[cache.columns], X[cache.columns], "rbf", GAMMA)


def solve(problem, cache, tol=TOL):
    return Solver(cache.matrix, SERIAL, SmoParams(tol)).solve(problem, cache, lambda *_: None)


def two_classes(n_rows):
    """Each segment has rows of both signs."""
    X, labels = clusters(n_rows, 3, 2, spread=0.8, zeros=0)
    return 2.0 * labels - 1, *cache_of(X, *np.split(np.arange(n_rows), [n_rows // 3]))


@pytest.mark.parametrize("n_rows", [100, 600])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_one_class_problem_is_libsvms(n_rows, sign):
    X = clusters(n_rows, 3, zeros=0)[0]
    cache, K = cache_of(X, np.arange(n_rows))
    y, C, start = np.full(n_rows, float(sign)), np.ones(n_rows), np.full(n_rows, 0.25)
    solution = solve(DualProblem(y, 0.0, C, start), cache)
    alpha = y * solution.coef
    assert alpha.sum() == pytest.approx(0.25 * n_rows)
    assert_kkt(y, C, alpha, K @ alpha, solution.intercept, TOL)
    theirs = OneClassSVM(gamma=GAMMA, nu=0.25, tol=TOL).fit(X)
    assert_allclose(sign * solution.decisions, theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_one_sign_with_every_variable_at_a_bound_has_a_finite_intercept(alpha):
    cache, K = cache_of(clusters(50)[0], np.arange(50))
    ones, start = np.ones(50), np.full(50, alpha)
    solution = solve(DualProblem(ones, 0.0, ones, start), cache)
    assert_array_equal(solution.coef, start)
    assert np.isfinite(solution.intercept)
    assert_kkt(ones, ones, start, K @ start, solution.intercept, TOL)


@pytest.mark.parametrize(("n_rows", "is_shrunk"), [(90, False), (1500, True)])
def test_any_linear_term_bounds_and_start(n_rows, is_shrunk, monkeypatch):
    restrict, sizes = RowCache.restricted, []
    monkeypatch.setattr(RowCache, "restricted", lambda *a: sizes.append(len(a[2])) or restrict(*a))
    (y, cache, K), random = two_classes(n_rows), np.random.default_rng(1)
    p, C = random.normal(-1, 1, n_rows), random.uniform(1, 30, n_rows)
    start = C * random.random(n_rows) * np.where(y > 0, 0.3, 0.1)
    solution = solve(DualProblem(y, p, C, start), cache)
    assert bool(sizes) == is_shrunk
    alpha, expansion = y * solution.coef, K @ solution.coef
    assert y @ alpha == pytest.approx(y @ start)
    assert_kkt(y, C, alpha, y * expansion + p, solution.intercept, TOL)
    assert_allclose(solution.decisions, expansion + solution.intercept, atol=1e-8)
    multipliers = y * (expansion + solution.intercept) + p
    gap = alpha @ multipliers + C @ np.maximum(-multipliers, 0)
    assert solution.duality_gap == pytest.approx(gap, abs=1e-7)


def test_a_callers_cache_serves_the_next_solve():
    y, cache, _ = two_classes(600)
    solve(DualProblem(y, -1.0, np.full(600, 1.0)), cache, 1e-3)
    assert all((segment.slots.owner != NOWHERE).any() for segment in cache.segments)
    problem = DualProblem(y, -1.0, np.full(600, 2.0))
    expected = solve(problem, two_classes(600)[1], 1e-3).coef
    assert_array_equal(solve(problem, cache, 1e-3).coef, expected)
    # Only a solver that reads the earlier rows can notice that they have changed.
    for segment in cache.segments:
        segment.slots.values[:] *= 1 + 1e-9
    assert not np.array_equal(solve(problem, cache, 1e-3).coef, expected)


def test_the_three_steps_called_in_turn_are_the_solver():
    (y, cache, K), C, tol = two_classes(600), np.ones(600), 1e-3
    state = new_state(cache.columns, Variables(0 * y, y, np.minimum(y, 0), np.maximum(y, 0)))
    workspace = Solver(cache.matrix, SERIAL, SmoParams(tol)).workspace(600)
    matrix, working_set, status = cache.for_kernels(), workspace.working_set, state.status[0]
    coef, neg_gradient = state.variables.coef[:600], state.variables.neg_gradient[:600]
    for _ in range(1000):
        select_working_set(SERIAL, state, working_set)
        if status["Gmax"] - status["Gmin"] < tol:
            break
        fill_working_set_gram(SERIAL, matrix, status["n_selected"], workspace)
        count = solve_working_set(state, working_set, workspace.gram, LoopSettings(tol, 10**7, 1))
        updates = Updates(*(values[:count] for values in working_set.updates))
        update_gradient(SERIAL, matrix, updates, workspace.update, state.variables.neg_gradient)
        assert_allclose(neg_gradient, y - K @ coef, atol=1e-10)
    solver = Solver(cache.matrix, SERIAL, SmoParams(tol, shrinking=False))
    assert_array_equal(coef, solver.solve(DualProblem(y, -1.0, C), cache, lambda *_: None).coef)
