"""Each form of the rows gives the optimum, and the decisions, of plain float64 arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclf import SVC, gram
from fastclf._core.parallel import SERIAL
from fastclf.svm._exact.solver import Solver
from fastclf.svm._gram._kernels.blocks import RBF, BytePanels, DensePanels, ZeroSkippingPanels
from fastclf.svm._gram._kernels.inverted_index import InvertedIndex
from fastclf.svm._gram.layout import GramLayout

from ..samples import clusters
from .oracle import assert_optimal, dense, gram_of

pytestmark = pytest.mark.usefixtures("early_tile")


def layout_of(X):
    return GramLayout(SERIAL, X, np.ones(X.shape[0]), RBF, 0)


def pixels(n_rows=700, n_columns=67):
    X, y = clusters(n_rows, n_columns, spread=0.3, zeros=0.1)
    return np.clip(128 + 60 * X, 0, 255).astype(np.uint8), y


def one_hot():
    X, y = clusters(700, 9, spread=0.7, zeros=0)
    codes = np.digitize(X, np.linspace(-2, 2, 9))[:, :, None] == np.arange(10)
    return np.column_stack([codes.reshape(700, -1), X[:, 0]]), y


def standardised_one_hot():
    X, y = one_hot()
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def documents(n_rows=700):
    """A few words that most have, and many that few have."""
    X, y = clusters(n_rows, 600, spread=0.5, zeros=0)
    return sparse.csr_array(
        X * (np.random.default_rng(1).random(X.shape) < 2 / np.arange(1, 601))
    ), y


FORMS = {
    "bytes": (pixels, BytePanels),
    "one-hot": (one_hot, ZeroSkippingPanels),
    "standardised": (standardised_one_hot, ZeroSkippingPanels),
    "documents": (documents, InvertedIndex),
    "many documents": (lambda: documents(3100), InvertedIndex),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "exponential"])
@pytest.mark.usefixtures("no_batches")
def test_the_optimum_and_its_decisions(name, kernel, monkeypatch):
    (make, form), forms, solve = FORMS[name], set(), Solver.solve
    monkeypatch.setattr(
        Solver, "solve", lambda own, *rest: forms.add(own.matrix.form) or solve(own, *rest)
    )
    X, y = make()
    scale = 1e4 if name == "bytes" else 1
    options = {"C": 0.1 / scale} if kernel == "linear" else {"gamma": 0.01 / scale}
    model = SVC(kernel=kernel, decision_function_shape="ovo", **options).fit(X, y)
    assert forms == {DensePanels if (name, kernel) == ("standardised", "poly") else form}
    K = gram_of(model, X)
    assert_optimal(model, K, y, slack=1e-7)

    terms, ends = (
        K[:, model.support_] * dense(model.dual_coef_)[0],
        model.n_support_.cumsum(),
    )
    expected = terms[:, : ends[1]].sum(axis=1) + model.intercept_[0]
    for rows in slice(0, 1), slice(2, 6), slice(2, 7), slice(None):
        assert_allclose(model.decision_function(X[rows])[:, 0], expected[rows], atol=1e-7)


def test_bytes_and_floats_mix():
    X, y = pixels()
    on_bytes, on_floats = (SVC(tol=1e-8).fit(table, y) for table in (X, X.astype(float)))
    assert on_bytes.support_vectors_.dtype == np.float64
    expected = on_floats.decision_function(X.astype(float))
    for model in on_bytes, on_floats:
        for queries in (
            X,
            np.asfortranarray(X),
            pd.DataFrame(X),
            X.astype(float),
            sparse.csr_array(X),
        ):
            assert_allclose(model.decision_function(queries), expected, atol=1e-6)


@pytest.mark.parametrize("shift", [0.5, -1, 256])
def test_queries_of_bytes_to_support_vectors_that_are_none(shift):
    X, y = pixels(200)
    model = SVC().fit(X + float(shift), y)
    assert_array_equal(model.decision_function(X), model.decision_function(X.astype(float)))


def test_mostly_zero_centres_meet_rows_that_are_not():
    centres = standardised_one_hot()[0]
    X = np.random.default_rng(0).normal(size=(30, centres.shape[1]))
    expected = np.exp(-0.01 * cdist(X, centres, "sqeuclidean"))
    assert_allclose(gram(X, centres, gamma=0.01), expected, rtol=1e-12)
    layout = layout_of(centres)
    assert (layout.suits(X), layout.suits(centres[::7])) == (False, True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_centres", [575, 576, 577, 592, 593, 640])
def test_mostly_zero_rows_on_either_side_of_a_panels_edge(n_centres, dtype):
    X = one_hot()[0].astype(dtype)
    centres = X[:n_centres]
    assert layout_of(centres).form is ZeroSkippingPanels
    expected = np.exp(-0.01 * cdist(X, centres, "sqeuclidean"))
    assert_allclose(gram(X, centres, gamma=0.01), expected, rtol=20 * np.finfo(dtype).eps)


def test_a_mostly_zero_query_decides_alike_in_any_batch():
    X, y = one_hot()
    model, queries = SVC(C=0.01).fit(X, y), np.tile(X, (4, 1))
    assert layout_of(model.support_vectors_).form is ZeroSkippingPanels
    whole = model.decision_function(queries)
    for n_rows in 5, 31, 33, 64, 513, 1025:
        assert_array_equal(model.decision_function(queries[-n_rows:]), whole[-n_rows:])


def test_support_vectors_narrowed_by_hand_still_meet_floats():
    X, y = pixels(200)
    model, queries = SVC().fit(np.float32(X), y), np.float32(X + 0.4)
    expected = model.decision_function(queries)
    model.support_vectors_ = model.support_vectors_.astype(np.uint8)
    assert_allclose(model.decision_function(queries), expected, atol=1e-4)


def test_a_frame_of_bytes_with_any_index():
    X, y = pixels(90)
    frame = pd.DataFrame(X, index=10.0 + np.arange(90)).add_prefix("pixel")
    assert_array_equal(SVC().fit(frame, y).predict(frame), SVC().fit(X, y).predict(X))


def test_the_panels_of_common_columns_are_no_larger_than_the_sparse_rows():
    X = sparse.random_array((200, 500), density=0.2, format="csr", random_state=0)
    points = layout_of(X).points(SERIAL, X)
    assert (points.common_index >= 0).sum() in (99, 100)
