"""Large tables and maps, which are read in blocks. Here a few rows count as large."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastclf import (
    LSSVC,
    SVC,
    BayesNetClassifier,
    CategoricalNB,
    ComplementNB,
    DecisionTreeClassifier,
    GaussianNB,
    KNeighborsClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
    MLPClassifier,
    MultinomialNB,
    Perceptron,
    QuadraticDiscriminantAnalysis,
    QuadraticFeatures,
    RBFFeatures,
)
from fastclf._base import blocks, byte_products, inputs, mapped
from fastclf._base.table import Table
from fastclf._core.byte_scatter import add_byte_products

from ..contracts.models import (
    DETECTORS,
    MAPS,
    MODELS,
    SEARCHES,
    TABLE_CLASSIFIERS,
    TRANSFORMERS,
    each_table_model,
    scores,
)
from ..samples import clusters

BLOCK_ROWS = 64
FITS = (TABLE_CLASSIFIERS | TRANSFORMERS | MAPS | SEARCHES | DETECTORS) | {
    "multinomial": MultinomialNB(),
    "complement": ComplementNB(),
    "categorical": CategoricalNB(),
    "perceptron-shards": Perceptron(rule="delta", n_shards=3, early_stopping=True, random_state=0),
    "mlp-early": MLPClassifier(
        5, batch_size=16, early_stopping=True, max_iter=9, tol=None, random_state=0
    ),
    "mlp-scaled": clone(MODELS["mlp"]).set_params(standardize=True),
    "linear-svc-weighted": LinearSVC(tol=1e-14, class_weight={0: 3}, intercept_scaling=5),
    "lda-auto": LinearDiscriminantAnalysis("eigen", "auto"),
}
# These keep their rows, or factorise a matrix of them.
HOLDING = "svc", "knn", "lssvc", "linear-svc-l1", "linear-svc-hinge", "linear-svc-joint"
HOLDING += "nu-svc", "one-class"


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", BLOCK_ROWS)
    monkeypatch.setattr(inputs, "LARGE_VALUES", 1000)


@pytest.fixture
def on_disk(tmp_path):
    def put(X):
        if sparse.issparse(X):
            return sparse.csr_array(tuple(map(put, (X.data, X.indices, X.indptr))), X.shape)
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", X)
        return np.load(path, mmap_mode="r")

    return put


@pytest.fixture
def conversions(monkeypatch):
    """The shape of each conversion."""
    shapes, allocate = [], Table._allocate

    def spy(table, n_rows, dtype):
        shapes.append((n_rows, table.shape[1]))
        return allocate(table, n_rows, dtype)

    monkeypatch.setattr(Table, "_allocate", spy)
    return shapes


def counts(n_rows=500, n_columns=7):
    X, y = clusters(n_rows, n_columns)
    return np.abs(X).round(), y


def named(X, *types):
    return {f"x{at}": column.astype(types[at % len(types)]) for at, column in enumerate(X.T)}


def in_two(columns):
    return pa.table({name: pa.chunked_array(np.split(own, [77])) for name, own in columns.items()})


# Each with the precision that it is read in.
FORMS = {
    "uint8 map": (lambda X, put: put(X.astype(np.uint8)), np.float32),
    "float16": (lambda X, _: X.astype(np.float16), np.float32),
    "float64 map": (lambda X, put: put(X), np.float64),
    "fortran map": (lambda X, put: put(np.asfortranarray(X, ">i4")), np.float64),
    "pandas": (lambda X, _: pd.DataFrame(named(X, "f4", "i2")), np.float32),
    "polars": (lambda X, _: pl.DataFrame(named(X, "f8", "u1")), np.float64),
    "arrow": (lambda X, _: in_two(named(X, "i8", "f4")), np.float64),
}


def fit(name, X, y):
    weights = np.arange(len(y)) % 3 * (np.arange(len(y)) > 70)
    is_weighted = name not in TRANSFORMERS | MAPS | SEARCHES and not name.startswith("tree")
    return clone(FITS[name]).fit(X, y, **{"sample_weight": weights} if is_weighted else {})


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("form", FORMS)
def test_a_fit_in_blocks_is_the_fit_of_an_array(name, form, on_disk):
    X, y = counts()
    make, dtype = FORMS[form]
    table, is_single = make(X, on_disk), dtype == np.float32
    expected = scores(fit(name, X.astype(dtype), y), X.astype(dtype))
    assert_allclose(scores(fit(name, table, y), table), expected, atol=1e-3 if is_single else 1e-6)


@pytest.mark.parametrize(
    "name", [name for name in FITS if name not in HOLDING and not name.startswith(HOLDING[:2])]
)
def test_no_fit_converts_a_whole_map(name, on_disk, conversions, monkeypatch):
    for module, constant in (
        ("tree._ranking", "_MOST_BLOCK_VALUES"),
        ("_base.byte_products", "_WIDENED_VALUES"),
        ("_base.symmetric", "WIDENED_VALUES"),
        ("linear._logistic.regression_cv", "WIDENED_VALUES"),
        ("hopfield._thermometer", "_BLOCK_BYTES"),
        ("hopfield._projection", "_BLOCK_VALUES"),
    ):
        monkeypatch.setattr(f"fastclf.{module}.{constant}", 2000)
    X, y = counts(5000, 40)
    model = clone(FITS[name]).set_params(
        n_jobs=1, **{"max_iter": 2} if name.startswith(("mlp", "auto")) else {}
    )
    model.fit(on_disk(X.astype(np.uint8)), y)
    assert max(map(np.prod, conversions), default=0) < X.size / 2


@pytest.mark.parametrize(
    "model",
    [
        LinearDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(),
        LSSVC(kernel="linear"),
        LinearSVC(tol=1e-12),
    ],
    ids=repr,
)
@pytest.mark.parametrize("order", "CF")
def test_bytes_are_multiplied_exactly(model, order, monkeypatch):
    monkeypatch.setattr(byte_products, "add_byte_products", spy := Mock(wraps=add_byte_products))
    X, y = clusters(3000, 70, spread=0.2)
    X = (3 * X + 240).round().clip(0, 255)
    expected = scores(clone(model).fit(X, y), X)
    assert_allclose(
        scores(clone(model).fit(np.asarray(X, np.uint8, order), y), X), expected, atol=1e-7
    )
    assert spy.called


@pytest.mark.parametrize("model", [SVC(), KNeighborsClassifier()], ids=repr)
@pytest.mark.parametrize("form", ["fortran", "polars"])
def test_bytes_stay_bytes_in_any_layout(model, form):
    X, y = counts(300, 64)
    X = X.astype(np.uint8)
    table = np.asfortranarray(X) if form == "fortran" else pl.DataFrame(X)
    assert_array_equal(scores(clone(model).fit(table, y), table), scores(model.fit(X, y), X))
    assert (
        inputs.check_table(model, np.asfortranarray(X), reset=False, keeps_bytes=True).dtype
        == np.uint8
    )


@pytest.mark.parametrize("model", [LinearSVC(tol=1e-12, C=0.01), LSSVC(kernel="linear")], ids=repr)
def test_wide_maps(model, on_disk, conversions):
    X, y = clusters(150, 1100, spread=0.2)
    X = X.round()
    expected = scores(clone(model).fit(X, y), X)
    assert_allclose(scores(model.fit(on_disk(X.astype(np.int8)), y), X), expected, atol=1e-4)
    assert max(conversions, default=(0,))[0] <= BLOCK_ROWS


def unsorted(X):
    """Reverse each row's entries."""
    order = np.lexsort([-X.indices, np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))])
    return sparse.csr_array((X.data[order], X.indices[order], X.indptr), X.shape)


def long_indices(X):
    return sparse.csr_array(
        (X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)), X.shape
    )


SPARSE_FORMS = {
    "plain": lambda X: X,
    "bytes": lambda X: X.astype(np.uint8),
    "unsorted": unsorted,
    "long indices": long_indices,
    "beyond memory": lambda X: X,
}


@pytest.mark.parametrize(
    "name", [name for name in FITS if FITS[name].__sklearn_tags__().input_tags.sparse]
)
@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_csr_whose_arrays_are_maps(name, form, on_disk, monkeypatch):
    X, y = counts(700)
    X = sparse.csr_array(X)
    monkeypatch.setattr(mapped, "_CACHED_SHARE", 0 if form == "beyond memory" else 0.5)
    table, model = on_disk(SPARSE_FORMS[form](X)), clone(FITS[name])
    assert mapped.is_mapped(table)
    model.set_params(**{"shuffle": False} if hasattr(model, "shuffle") else {})
    assert_allclose(
        scores(clone(model).fit(table, y), table), scores(model.fit(X, y), X), atol=1e-6
    )


def test_a_corrupt_sparse_map_is_refused(on_disk):
    X, y = counts(700)
    X = sparse.csr_array(X).astype(np.uint8)
    X.indices[-1] = 7
    with pytest.raises(ValueError, match="corrupt"):
        GaussianNB().fit(on_disk(X), y)


def test_bins_are_the_same_from_any_blocks_and_near_the_quantiles(on_disk, monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(9000, 3)) + np.array([0, 5, 1.7e9]), random.integers(2, size=9000)
    in_blocks = BayesNetClassifier().fit(on_disk(X), y)
    monkeypatch.undo()
    for column, edges in BayesNetClassifier().fit(X, y).bin_edges_.items():
        assert_array_equal(in_blocks.bin_edges_[column], edges)
        assert_allclose(np.bincount(edges.searchsorted(X[:, column])), 9000 / 8, rtol=0.02)


@each_table_model
def test_every_model_predicts_in_blocks(model, on_disk, conversions, monkeypatch):
    X, y = counts()
    monkeypatch.setattr("fastclf.neighbors._index.BATCH_VALUES", BLOCK_ROWS * X.shape[1])
    expected, table = scores(model.fit(X, y), X), on_disk(X.astype(np.uint8))
    assert_allclose(scores(model, table), expected, atol=1e-10)
    assert_array_equal(getattr(model, "predict", len)(table), getattr(model, "predict", len)(X))
    if not isinstance(model, QuadraticFeatures):
        assert max(conversions, default=(0,))[0] <= BLOCK_ROWS


def peak_bytes(job, *arguments):
    job(*arguments)  # which may compile
    tracemalloc.start()
    try:
        job(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", [QuadraticFeatures(), RBFFeatures(1500)], ids=repr)
def test_long_features_are_not_held_twice(model, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_BLOCK_ROWS", 2**16)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 10**5)
    frame = pd.DataFrame(named(counts(2000, 40)[0], "f8", "i2"))
    features = model.fit_transform(frame)
    assert peak_bytes(model.transform, frame) < 1.3 * features.nbytes


def test_a_pooled_scatter_is_not_cut_wherever_the_class_changes(monkeypatch):
    monkeypatch.setattr(np, "split", spy := Mock(wraps=np.split))
    X, y = counts()
    LinearDiscriminantAnalysis().fit(np.asfortranarray(X), y)
    assert all(len(call.args[1]) < 3 for call in spy.call_args_list)


def test_automatic_shrinkage_reads_each_row_once_more(conversions):
    X, y = counts()[0].astype(np.int16), np.arange(500) % 20
    LinearDiscriminantAnalysis("lsqr", "auto").fit(X, y)
    assert sum(map(np.prod, conversions)) < 3 * X.size


def test_a_frame_of_c_ordered_floats_is_read_as_its_array():
    X, y = counts()
    frame, model = pd.DataFrame(X, copy=False), Perceptron()
    assert np.shares_memory(blocks.open_source(model, frame, reset=True).X, X)
    assert np.shares_memory(inputs.check_table(model, frame, reset=True), X)
    assert not np.shares_memory(KNeighborsClassifier().fit(frame, y)._index.training.X, X)


@pytest.mark.parametrize(
    "make",
    [pa.record_batch, lambda own: pl.DataFrame(own).cast({"x0": pl.Int128})],
    ids=["batch", "128"],
)
def test_other_frames_of_numbers(make):
    X, y = counts()
    assert_allclose(
        GaussianNB().fit(make(named(X, "i4", "f8")), y).theta_, GaussianNB().fit(X, y).theta_
    )


@pytest.mark.parametrize("name", ["lda", *TRANSFORMERS, *MAPS])
def test_integers_are_transformed_in_float64(name):
    X, y = counts()
    model = clone(FITS[name]).fit(X.astype(np.float32), y)
    assert model.transform(X.astype(np.int16)).dtype == np.float64
    assert model.transform(np.asfortranarray(X, np.float32)).dtype == np.float32


@each_table_model
def test_a_bad_value_is_named_by_its_row_in_the_table(model, on_disk):
    X, y = counts()
    model.fit(X, y)
    X[333, 2] = np.inf
    for table in on_disk(X.astype(np.float16)), pd.DataFrame(X):
        for job in lambda own: clone(model).fit(own, y), lambda own: scores(model, own):
            with pytest.raises(ValueError, match="infinity, first at row 333, column 2"):
                job(table)


@each_table_model
def test_a_large_frame_has_its_columns_compared(model):
    X, y = counts()
    frame = pd.DataFrame(named(X, "f4"))
    with pytest.raises(NotFittedError):
        scores(model, frame)
    assert list(model.fit(frame, y).feature_names_in_) == list(frame)
    with pytest.raises(ValueError, match="feature names"):
        scores(model, frame.iloc[:, ::-1])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_text_column_is_named(make):
    X, y = counts()
    with pytest.raises(ValueError, match=r"takes numbers.*'town'"):
        GaussianNB().fit(make(named(X, "f4") | {"town": ["Ely"] * len(y)}), y)


def test_a_tree_takes_missing_values_from_a_frame():
    X, y = counts()
    X[::5, 1] = np.nan
    frame, model = pl.DataFrame(X).fill_nan(None), DecisionTreeClassifier(random_state=0)
    assert_array_equal(clone(model).fit(frame, y).tree_.threshold, model.fit(X, y).tree_.threshold)


def test_a_users_code_gets_slices_of_their_own_frame():
    X, y = counts()
    frame, seen = pd.DataFrame(named(X, "f4")), set()

    class Watching(LSSVC):
        def decision_function(self, X):
            seen.add(type(X))
            return super().decision_function(X)

    def kernel(A, B):
        seen.add(type(A))
        return np.asarray(A) @ np.asarray(B).T

    for model in Watching(kernel="linear"), LSSVC(kernel=kernel):
        assert model.fit(frame, y).score(frame, y) > 0.5
    assert seen == {pd.DataFrame}
