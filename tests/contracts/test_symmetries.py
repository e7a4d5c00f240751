"""Seeded properties, for each model whose mathematics promises them."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from ..samples import clusters
from .models import EXACT, MODELS, each, each_model, each_table_model, scores

X, Y = clusters(150, 6, spread=0.8, zeros=0)
QUERIES = X + np.random.default_rng(1).normal(size=X.shape)
RANDOM_SPLITS = ["tree-random", "tree-extra", "trees-extra"]
CONVEX = [name for name in EXACT if name not in ("hopfield", "network", *RANDOM_SPLITS)] + ["knn"]
UNITLESS = ["lda", "network", "tree", *RANDOM_SPLITS, "forest", "hopfield"]
ORIGINLESS = [
    *UNITLESS,
    "svc-linear",
    "linear-svc-free",
    "lssvc-linear",
    "ridge",
    "ridge-cv",
    "lda-shrunk",
    "qda",
    "gaussian",
    "centroid",
    "centroid-median",
    "knn",
    "knn-manhattan",
]


@each([*CONVEX, "hopfield", "network", *RANDOM_SPLITS])
def test_the_order_of_the_rows(model):
    order = np.random.default_rng(0).permutation(len(Y))
    expected = scores(clone(model).fit(X, Y), QUERIES)
    assert_allclose(scores(model.fit(X[order], Y[order]), QUERIES), expected, atol=1e-6)


@each([name for name in CONVEX if name != "tree"])  # whose seed settles ties by the column's number
def test_the_order_of_the_columns(model):
    expected = clone(model).fit(X, Y).predict(QUERIES)
    assert_array_equal(model.fit(X[:, ::-1], Y).predict(QUERIES[:, ::-1]), expected)


@each(
    [name for name in CONVEX if name not in ("knn", "tree")]
    + ["perceptron", "sgd", "network", "knn-manhattan"]
)
def test_the_names_of_the_classes(model):
    names, expected = np.array(["z", "a", "m"]), clone(model).fit(X, Y).predict(QUERIES)
    assert_array_equal(model.fit(X, names[Y]).predict(QUERIES), names[expected])


@each(ORIGINLESS)
@pytest.mark.parametrize("size", [1e3, 1.7e9])
def test_the_origin(model, size):
    if hasattr(model, "tol"):
        model.set_params(tol=1e-7)  # since the shift rounds the rows
    shift, expected = size * np.arange(-2, 4), clone(model).fit(X, Y).predict(QUERIES)
    assert_array_equal(model.fit(X + shift, Y).predict(QUERIES + shift), expected)


@each(UNITLESS)
def test_each_columns_unit(model):
    units, expected = np.logspace(-12, 12, 6), clone(model).fit(X, Y).predict(QUERIES)
    assert_array_equal(model.fit(X * units, Y).predict(QUERIES * units), expected)


@each(["svc", "lssvc", "lssvc-nystroem", "lda-shrunk", "gaussian", "centroid", "knn", "bernoulli"])
@pytest.mark.parametrize("unit", [1e-20, 1e20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_unit_for_all_columns(model, unit, dtype):
    expected = clone(model).fit(X, Y).predict(QUERIES)
    assert_array_equal(model.fit(dtype(X * unit), Y).predict(dtype(QUERIES * unit)), expected)


@each_model
@pytest.mark.parametrize(
    "table",
    [
        X[:, :1],
        np.ones((150, 3)),
        np.zeros((150, 1)),
        np.column_stack([X, X, 0 * Y + 5]),
        X[Y],
        X[:, :2] * 1e-300,
    ],
    ids=["one column", "constant", "zero", "repeated columns", "repeated rows", "tiny"],
)
@pytest.mark.parametrize("rows", [slice(None), [0, 1, 2, 3, 4, 5]], ids=["all", "six"])
def test_degenerate_tables_give_finite_answers(model, table, rows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model.fit(table[rows], Y[rows])
    assert np.isfinite(scores(model, table[:9] * 1.5)).all()


@each_table_model
@pytest.mark.parametrize("size", [7, 15, 17, 31, 33, 63, 65, 129])
def test_sparse_threads_and_batches_on_either_side_of_a_tile(model, size, request):
    X, y = clusters(3 * size + 1, size, spread=0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        expected = scores(clone(model).set_params(n_jobs=1).fit(X, y), X)
        request.getfixturevalue("eager_threads")
        assert_array_equal(scores(model.fit(X, y), X), expected)
        assert_allclose(scores(model, X[:size]), expected[:size], atol=1e-9)
        assert_allclose(
            scores(model.fit(sparse.csr_array(X), y), X), expected, atol=1e-5, rtol=1e-6
        )


@each([name for name, model in MODELS.items() if hasattr(model, "partial_fit")])
def test_a_stream_may_begin_with_one_row(model):
    classes = {"classes": [0, 1, 2]} if hasattr(model, "predict") else {}
    if getattr(model, "n_neighbors", 0):
        model.set_params(n_neighbors=1)
    model.partial_fit(X[:1], Y[:1], **classes)
    assert not classes or (model.predict(QUERIES) == Y[0]).all()
