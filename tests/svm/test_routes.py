"""Each route that a size switches on, at its real size, against NumPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastclf import LSSVC, SVC
from fastclf.reference.least_squares import solve_nystroem
from fastclf.reference.linear_svm import signs_of
from fastclf.reference.svm import gram
from fastclf.svm._exact import decision, driver
from fastclf.svm._exact._kernels.update import NOWHERE
from fastclf.svm._exact.solver import Solver
from fastclf.svm._gram._kernels.blocks import BytePanels, DensePanels, ZeroSkippingPanels
from fastclf.svm._gram._kernels.inverted_index import InvertedIndex
from fastclf.svm._least_squares.deflation import Deflation

from ..samples import blobs, clusters
from .oracle import assert_kkt, dense
from .test_forms import documents, pixels, standardised_one_hot


@pytest.fixture
def loops(monkeypatch):
    """What each call of the solver's compiled loop worked on."""
    smo_loop, calls = driver.smo_loop, []

    def spy(pool, matrix, state, workspace, limits):
        outcome = smo_loop(pool, matrix, state, workspace, limits)
        calls.append(
            {
                "form": type(workspace.right),
                "n_variables": len(state.rows),
                "capacity": len(workspace.working_set.indices),
                "n_selected": int(state.status[0]["n_selected"]),
                "owners": matrix.segments[0].slots.owner.copy(),
            }
        )
        return outcome

    monkeypatch.setattr(driver, "smo_loop", spy)
    return calls


def seen(loops, key):
    return [call[key] for call in loops]


def assert_fits_the_optimum(model, X, labels):
    """Of two classes under the RBF kernel. Only the support vectors' Gram values are needed."""
    model.fit(X, labels)
    rows, y, coef = dense(X).astype(float), 2.0 * labels - 1, np.zeros(len(labels))
    coef[model.support_] = dense(model.dual_coef_)[0]
    expansion = gram(rows, rows[model.support_], "rbf", model.gamma) @ coef[model.support_]
    assert abs(coef.sum()) <= 1e-10 * np.abs(coef).sum()
    assert_kkt(y, model.C, y * coef, y * expansion - 1, model.intercept_[0], model.tol + 1e-8)
    assert_allclose(model.decision_function(X), expansion + model.intercept_[0], atol=1e-7)


def test_a_large_float64_problem_starts_in_float32(monkeypatch):
    solve, dtypes = Solver.solve, []
    monkeypatch.setattr(Solver, "solve", lambda *a: dtypes.append(a[0].matrix.dtype) or solve(*a))
    assert_fits_the_optimum(SVC(gamma=0.2), *blobs(6000, 4, gap=2))
    assert dtypes[0] == "float32"


@pytest.mark.parametrize(("n_rows", "capacity"), [(1999, 128), (2000, 256), (8000, 512)])
def test_large_working_sets(n_rows, capacity, loops):
    assert_fits_the_optimum(SVC(gamma=0.2), *blobs(n_rows, 4, gap=2))
    assert loops[0]["capacity"] == capacity


def test_shrinking(loops):
    assert_fits_the_optimum(SVC(C=100, gamma=0.5), *blobs(2600, 3, gap=1.5))
    assert min(seen(loops, "n_variables")) <= 1300
    assert loops[0]["n_variables"] == 2600


def test_a_full_cache_evicts_rows(loops):
    model = SVC(C=100, gamma=0.5, cache_size=4, shrinking=False)
    assert_fits_the_optimum(model, *blobs(2600, 3, gap=1.5))
    first, last = set(loops[0]["owners"]), set(loops[-1]["owners"])
    assert NOWHERE not in first
    assert first - last


@pytest.mark.parametrize(
    ("make", "gamma", "form"),
    [
        (lambda: pixels(n_columns=64), 1e-6, BytePanels),
        (standardised_one_hot, 0.01, ZeroSkippingPanels),
        (lambda: (sparse.csr_array(clusters(700)[0]), clusters(700)[1]), 0.1, DensePanels),
        (lambda: documents(2100), 0.1, InvertedIndex),
    ],
    ids=["bytes", "skipping zeros", "sparse rows as dense", "inverted index"],
)
def test_the_form_of_the_rows(make, gamma, form, loops):
    X, y = make()
    assert_fits_the_optimum(SVC(gamma=gamma), X, y % 2)
    assert set(seen(loops, "form")) == {form}
    assert loops[0]["capacity"] < len(y)


def test_a_sparse_pair_is_one_working_set(loops):
    X, y = documents(1984)
    assert_fits_the_optimum(SVC(gamma=0.1), X, y % 2)
    assert set(seen(loops, "n_selected")) == {1984}


@pytest.mark.parametrize(("n_queries", "n_calls"), [(1, 1), (40, 1), (300, 0)])
def test_a_few_queries_skip_the_tile(n_queries, n_calls, monkeypatch):
    add, calls = decision.decide_few, []
    monkeypatch.setattr(decision, "decide_few", lambda *a: calls.append(add(*a)))
    X, y = blobs(300, 9, gap=1)
    model, queries = SVC(gamma=0.1).fit(X, y), X[:n_queries] + 0.1
    expected = gram(queries, model.support_vectors_, "rbf", 0.1) @ model.dual_coef_[0]
    assert_allclose(model.decision_function(queries), expected + model.intercept_, atol=1e-12)
    assert len(calls) == n_calls


def test_nystroem_deflates_and_multiplies_in_float32(monkeypatch):
    bind, dtypes = Deflation.bind, []

    def spy(deflation, pool):
        deflate = bind(deflation, pool)
        return lambda values: dtypes.append(values.dtype) or deflate(values)

    monkeypatch.setattr(Deflation, "bind", spy)
    X, y = clusters(4000, 60, spread=0.3)
    X = X.astype(np.float32)
    model = LSSVC(C=10, gamma=0.02, n_centers=1000, random_state=0).fit(X, y)
    assert set(dtypes) == {np.dtype(np.float32)}
    features = gram(X.astype(float), X[model.support_].astype(float), "rbf", 0.02)
    coef, intercept = solve_nystroem(features, features[model.support_], signs_of(y), 10)
    assert_allclose(model.decision_function(X), features @ coef + intercept, atol=1e-3)
