import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastclf
from fastclf import (
    LSSVC,
    SVC,
    GaussianNB,
    LinearSVC,
    MLPClassifier,
    Perceptron,
    distributed,
)

from ..contracts.models import each_table_model
from ..samples import clusters
from .chunks import X, Y, lazy, never_read


def methods_of(model):
    names = "predict", "predict_proba", "decision_function", "transform"
    return [name for name in names if hasattr(model, name)]


@each_table_model
@pytest.mark.parametrize("is_frame", [False, True])
def test_every_model_predicts_lazily(model, is_frame):
    table = pd.DataFrame(X, columns=list("abcdefg")) if is_frame else X
    held = dd.from_pandas(table, npartitions=3) if is_frame else lazy()[0]
    model.fit(table, Y)
    for method in methods_of(model):
        result, expected = getattr(distributed, method)(model, held), getattr(model, method)(table)
        assert dask.is_dask_collection(result)
        assert is_frame or (result.shape, result.dtype) == (expected.shape, expected.dtype)
        if method == "predict":
            assert_array_equal(np.asarray(result.compute()), expected)
        else:
            assert_allclose(np.asarray(result.compute()), expected, atol=1e-13)


def test_a_pipelines_text_predictions_go_to_parquet(tmp_path):
    frame = pd.DataFrame({"kind": ["a", "b"] * 6})
    model = make_pipeline(OneHotEncoder(), LinearSVC()).fit(frame, frame["kind"])
    held = dd.from_pandas(frame, npartitions=2)
    held.assign(prediction=distributed.predict(model, held)).to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["prediction"].tolist() == ["a", "b"] * 6
    assert model[-1].n_jobs is None


def correlations(rows, others):
    return np.corrcoef(rows, others)[: len(rows), len(rows) :]


def inverse(distances):
    return 1 / distances


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel=correlations),
        LSSVC(kernel=correlations),
        fastclf.KNeighborsClassifier(weights=inverse),
    ],
    ids=["svc", "lssvc", "knn"],
)
def test_a_callable_meets_only_the_users_rows(model):
    table, labels = clusters(60, zeros=0)
    if hasattr(model, "weights"):
        table[0] = 0  # at distance 0 from a blank row
    model.fit(table, labels)
    queries = clusters(30, zeros=0, seed=1)[0]
    predictions = distributed.predict(model, da.from_array(queries, (7, -1)))
    assert_array_equal(predictions.compute(), model.predict(queries))


@pytest.mark.parametrize(
    ("model", "labels", "table"),
    [
        (SVC(decision_function_shape="ovo"), np.arange(400) % 4, X),
        (SVC(decision_function_shape="ovo"), Y == "b", X),
        (Perceptron(), Y == "b", X.astype(np.float32)),
        (GaussianNB(), np.ones(400), X),
        (MLPClassifier(3, max_iter=1, tol=None), X[:, :2] > 0, X),
        (fastclf.LinearDiscriminantAnalysis(), Y, X.astype(np.float32)),
        (fastclf.Autoencoder(2, max_iter=1, tol=None), Y, X.astype(np.float32)),
        (fastclf.QuadraticFeatures(), Y, sparse.csr_array(X)),
        (fastclf.RBFFeatures(5), Y, sparse.csr_array(X)),
    ],
    ids=["pairs", "pair", "binary", "one-class", "tags", "lda", "codes", "sparse", "densified"],
)
def test_a_results_shape_and_type_are_known_without_a_row(model, labels, table):
    model, held = clone(model).fit(table, labels), da.from_array(table, (150, -1), asarray=False)
    for method in methods_of(model):
        apply, expected = getattr(distributed, method), getattr(model, method)(table)
        promised = apply(model, held.map_blocks(never_read, meta=table[:0]))
        result = apply(model, held).compute()
        assert (promised.shape, promised.dtype) == (expected.shape, result.dtype)
        assert sparse.issparse(promised._meta) == sparse.issparse(expected)
        assert method != "transform" or result.dtype == expected.dtype
        if method == "predict":
            assert_array_equal(result, expected)
        else:
            assert abs(result - expected).max() < 1e-4


def test_an_unfitted_model_and_other_columns_are_refused_at_once():
    with pytest.raises(NotFittedError):
        distributed.predict(GaussianNB(), lazy()[0])
    with pytest.raises(ValueError, match="X has 7 features, but GaussianNB is expecting 6"):
        distributed.predict(GaussianNB().fit(X[:, 1:], Y), lazy()[0])
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        distributed.predict(GaussianNB().fit(frame, Y), dd.from_pandas(frame[["b", "a"]], 2))


def test_the_score_is_the_local_one():
    model, weights = GaussianNB().fit(X, Y), np.arange(400) % 3 * (np.arange(400) > 95)
    assert distributed.score(model, *lazy()) == pytest.approx(model.score(X, Y))
    assert distributed.score(model, *lazy(), weights) == pytest.approx(model.score(X, Y, weights))
    with pytest.raises(ValueError, match="Every row has weight zero"):
        distributed.score(model, *lazy(), 0)
    with pytest.raises(TypeError, match="no classifier"):
        distributed.score(fastclf.QuadraticFeatures().fit(X), *lazy())
