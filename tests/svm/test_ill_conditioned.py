"""Problems on which SMO alone would stop short. Any warning fails these tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_wine

from fastclf import SVC
from fastclf.svm._exact import ill_conditioned, low_rank

from ..samples import blobs, clusters
from .oracle import assert_optimal, gram_of


def least_hinge_loss(X, y):
    """The limit of the problem as C grows, which is a linear programme."""
    signed = (2 * y - 1)[:, None] * np.column_stack([X, np.ones(len(X))])
    costs = np.append(np.zeros(signed.shape[1]), np.ones(len(X)))
    bounds = [(None, None)] * signed.shape[1] + [(0, None)] * len(X)
    return linprog(costs, -np.hstack([signed, np.eye(len(X))]), -np.ones(len(X)), bounds=bounds).fun


def hinge_loss(model, X, y):
    return np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()


FORMS = {
    "dense": np.asarray,
    "float32": np.float32,
    "far from zero": lambda X: X + 1e3 * X.max(),
    "repeated columns": lambda X: np.column_stack([X, X, 0 * X]),
    "sparse": sparse.csr_array,
    "wide": lambda X: sparse.csr_array(np.pad(X + X.max(), [(0, 0), (5000, 0)])),
}


@pytest.mark.parametrize("unit", [1e4, 1e9])
@pytest.mark.parametrize("form", FORMS)
def test_large_values_give_the_least_hinge_loss(unit, form):
    X, y = blobs(40, 2, gap=1)
    table = FORMS[form](X * unit)
    model = SVC(kernel="linear").fit(table, y)
    assert model.fit_status_ == 0
    assert hinge_loss(model, table, y) == pytest.approx(least_hinge_loss(X, y), rel=1e-4)


def test_an_infinite_cost_on_overlapping_classes_gives_the_least_hinge_loss():
    X, y = blobs(40, 2, gap=1)
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert hinge_loss(model, X, y) == pytest.approx(least_hinge_loss(X, y), rel=1e-4)


def one_large_column(n_rows, n_columns):
    X, y = clusters(n_rows, n_columns, spread=0.1)
    return X * np.append(1e4, np.ones(n_columns - 1)), y


@pytest.mark.parametrize(
    "table",
    [
        load_breast_cancer(return_X_y=True),
        load_wine(return_X_y=True),
        one_large_column(900, 10),
        one_large_column(90, 200),
    ],
    ids=["breast cancer", "wine", "tall", "wide"],
)
def test_unscaled_columns_meet_the_conditions(table):
    X, y = table
    weights = np.arange(len(y)) % 4 + 0.5
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y, weights)
    assert_optimal(model, gram_of(model, X), y, weights, slack=3e-4)


def test_the_weights_are_those_of_the_dual_coefficients():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear").fit(X, y)
    assert_allclose(model.coef_, model.dual_coef_ @ model.support_vectors_, atol=1e-6)


def test_folds_and_streams_converge_too():
    X, y = blobs(200, 2, gap=1)
    expected = SVC(kernel="linear", C=100, probability=True, random_state=0).fit(X, y)
    model = SVC(kernel="linear", probability=True, random_state=0)
    for rows in slice(199), slice(199, None):
        model.partial_fit(X[rows] * 1e8, y[rows], [0, 1])
    assert_allclose(model.decision_function(X * 1e8), expected.decision_function(X), atol=0.05)
    assert_allclose(model.predict_proba(X * 1e8), expected.predict_proba(X), atol=0.05)


@pytest.mark.parametrize("kernel", ["poly", "rbf", "precomputed", "linear"])
def test_any_gram_matrix_of_low_rank(kernel, monkeypatch):
    monkeypatch.setattr(low_rank, "_MOST_VALUES", 200 * 200)
    X, y = blobs(200, 2, gap=1)
    model = SVC(kernel=kernel, gamma=0.5, C=1e7 if kernel == "rbf" else 1)
    if kernel == "poly":
        X = 10 * X + 20
    if kernel == "linear":  # with too many columns for a dense copy
        X = sparse.hstack([1e4 * X, sparse.eye_array(200), sparse.eye_array(200)], "csr")
    K = 1e8 * X @ X.T if kernel == "precomputed" else gram_of(model, X)
    model.fit(K if kernel == "precomputed" else X, y)
    assert_optimal(model, K, y, slack=3e-4)
    assert model.n_iter_ < 10**6


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.usefixtures("no_batches")
def test_an_ordinary_problem_is_left_to_smo(kernel, monkeypatch):
    monkeypatch.delattr(ill_conditioned, "by_interior_point")
    X, y = clusters(900, spread=0.6)
    model = SVC(kernel=kernel).fit(X, y)
    assert_optimal(model, gram_of(model, X), y)
