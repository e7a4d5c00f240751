"""Sparse rows that use few of their columns give the model of dense rows, in little memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone

import fastclf
from fastclf import GaussianNB, MultinomialNB, NearestCentroid

MODELS = [
    GaussianNB(),
    GaussianNB(var_smoothing=0),
    NearestCentroid(shrink_threshold=0.3, priors="empirical"),
    NearestCentroid("manhattan"),
]


def documents(n_rows, n_columns, length, seed=0):
    """Rows of three classes, which all use the first columns and few of the rest."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    columns = random.integers(n_columns, size=(n_rows, length))
    columns[:, :3] = y[:, None] + np.arange(3)
    places = np.arange(n_rows).repeat(length), columns.ravel()
    return sparse.csr_array((random.random(columns.size), places), (n_rows, n_columns)), y


def attributes(model):
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    return {name: value for name, value in fitted.items() if np.ndim(value)}


def assert_same(model, expected, X):
    for name, value in attributes(expected).items():
        assert_allclose(getattr(model, name), value, rtol=1e-7, atol=1e-13, err_msg=name)
    assert_array_equal(model.predict(X), expected.predict(X.toarray()))


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("length", "is_narrow"), [(40, True), (160, False)])
def test_the_model_is_that_of_dense_rows(model, length, is_narrow, tmp_path):
    X, y = documents(90, 8000, length)
    weights = np.arange(90) % 4
    narrow, dense = clone(model).fit(X, y, weights), clone(model).fit(X.toarray(), y, weights)
    assert hasattr(narrow, "_used_columns") == is_narrow
    fastclf.save(narrow, tmp_path / "model")
    assert_same(fastclf.load(tmp_path / "model"), dense, documents(30, 8000, length, seed=1)[0])


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
@pytest.mark.parametrize("has_dense_batch", [False, True])
def test_a_stream_widens_as_it_meets_more_columns(model, has_dense_batch):
    (X, y), stream, kinds = documents(180, 8000, 80), clone(model), []
    for stop in range(60, 181, 60):
        batch = X[stop - 60 : stop]
        batch = batch.toarray() if has_dense_batch and stop == 120 else batch
        stream.partial_fit(batch, y[stop - 60 : stop], [0, 1, 2])
        kinds.append(hasattr(stream, "_used_columns"))
        assert_same(stream, clone(model).fit(X[:stop].toarray(), y[:stop]), X)
    assert kinds == [True, not has_dense_batch, False]


@pytest.mark.parametrize("columns", [[7000, 7001], slice(None)])
@pytest.mark.parametrize("name", ["theta_", "var_"])
def test_a_gaussian_stream_goes_on_from_what_was_set_in_unused_columns(name, columns):
    X, y = documents(60, 8000, 20)
    models = [GaussianNB().fit(own, y) for own in (X, X.toarray())]
    for model in models:
        model.theta_[:, columns] += 2 * (name == "theta_")
        model.var_[:, columns] += 1 + (name == "var_")
        model.partial_fit(X, y)
    assert_same(*models, X)


def test_gaussian_densities_count_the_unused_columns():
    (X, y), queries = documents(60, 8000, 20), documents(9, 8000, 20, seed=1)[0]
    model = GaussianNB(var_smoothing=0.1).fit(X, y)
    expected = naive_bayes.GaussianNB(var_smoothing=0.1).fit(X.toarray(), y)
    for method in "predict_joint_log_proba", "predict_proba":
        scores = getattr(expected, method)(queries.toarray())
        assert_allclose(getattr(model, method)(queries), scores, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("model", [GaussianNB(), NearestCentroid()], ids=repr)
def test_a_bad_value_is_named_by_its_own_column(model):
    X, y = documents(60, 8000, 20)
    bad = X + sparse.csr_array(([np.nan], ([5], [7777])), X.shape)
    for call in lambda: clone(model).fit(bad, y), lambda: clone(model).fit(X, y).predict(bad):
        with pytest.raises(ValueError, match="row 5, column 7777 "):
            call()


@pytest.mark.parametrize("model", [*MODELS[::3], MODELS[2], MultinomialNB()], ids=repr)
def test_a_million_columns_need_little_beside_the_attributes(model):
    (X, y), model = documents(300, 2**20, 20), clone(model)
    clone(model).fit(X, y).predict(X)  # which may compile
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * sum(value.nbytes for value in attributes(model).values())
