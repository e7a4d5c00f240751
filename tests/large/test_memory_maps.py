import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastclf import (
    LSSVC,
    BayesNetClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
    MLPClassifier,
    Perceptron,
)
from fastclf._base import mapped
from fastclf._base.blocks import BlockSource

from ..contracts.models import MODELS, SUMMED, each_table_model, scores
from ..samples import clusters

BLOCK_ROWS = 64
NAMES = (
    "perceptron",
    "linear-svc",
    "linear-svc-free",
    "lssvc-linear",
    "lssvc-nystroem",
    "mlp",
    "mlp-online",
    "mlp-lbfgs",
    "autoencoder",
    "network",
)
STREAMING = (
    {name: MODELS[name] for name in NAMES}
    | SUMMED
    | {
        "perceptron-shards": Perceptron(
            rule="delta", n_shards=3, early_stopping=True, random_state=0
        ),
        "mlp-early": MLPClassifier(
            5, batch_size=16, early_stopping=True, max_iter=9, tol=None, random_state=0
        ),
        "linear-svc-weighted": LinearSVC(tol=1e-14, class_weight={0: 3}, intercept_scaling=5),
        "lda-auto": LinearDiscriminantAnalysis("eigen", "auto"),
    }
)
LAYOUTS = {
    "uint8": lambda X: X.astype(np.uint8),
    "float64": lambda X: X,
    "float16": lambda X: X.astype(np.float16),
    "fortran": lambda X: np.asfortranarray(X, ">i4"),
}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(mapped, "_MOST_BLOCK_ROWS", BLOCK_ROWS)


@pytest.fixture
def on_disk(tmp_path):
    def put(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return put


@pytest.fixture
def reads(monkeypatch):
    """The number of rows of each conversion."""
    counts, read = [], BlockSource.__getitem__

    def spy(source, rows):
        counts.append(len(block := read(source, rows)) * (not source.is_native))
        return block

    monkeypatch.setattr(BlockSource, "__getitem__", spy)
    return counts


def counts(n_rows=500, n_columns=7):
    X, y = clusters(n_rows, n_columns)
    return np.abs(X).round(), y


@pytest.mark.parametrize("name", STREAMING)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_fit_in_blocks_is_the_fit_in_memory(name, layout, on_disk, reads):
    X, y = counts()
    weights = [] if name == "autoencoder" else [np.arange(len(y)) % 3 * (np.arange(len(y)) > 70)]
    options = [{"sample_weight": own} for own in weights] or [{}]
    expected = scores(clone(STREAMING[name]).fit(X, y, **options[0]), X)
    model = clone(STREAMING[name]).fit(on_disk(LAYOUTS[layout](X)), y, **options[0])
    assert_allclose(scores(model, X), expected, atol=1e-6)
    if layout != "float64" and name != "network":  # which never converts
        assert 0 < max(reads) <= BLOCK_ROWS


@pytest.mark.parametrize("model", [LinearSVC(tol=1e-12, C=0.01), LSSVC(kernel="linear")], ids=repr)
def test_wide_maps(model, on_disk, reads):
    X, y = clusters(150, 1100, spread=0.2)
    X = X.round()
    expected = scores(clone(model).fit(X, y), X)
    assert_allclose(scores(model.fit(on_disk(X.astype(np.int8)), y), X), expected, atol=1e-4)
    assert max(reads) == BLOCK_ROWS


def test_bins_are_the_same_from_any_blocks_and_near_the_quantiles(on_disk):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(9000, 3)) + np.array([0, 5, 1.7e9]), random.integers(2, size=9000)
    whole, in_blocks = (BayesNetClassifier().fit(table, y) for table in (X, on_disk(X)))
    for column, edges in whole.bin_edges_.items():
        assert_array_equal(in_blocks.bin_edges_[column], edges)
        assert_allclose(np.bincount(edges.searchsorted(X[:, column])), 9000 / 8, rtol=0.02)


@each_table_model
def test_every_model_predicts_in_blocks(model, on_disk, monkeypatch):
    X, y = counts()
    expected, table = scores(model.fit(X, y), X), on_disk(X.astype(np.uint8))
    predictions = getattr(model, "predict", len)(X)

    def refuse_the_whole(n_bytes, purpose, _):
        assert n_bytes < X.nbytes, purpose

    monkeypatch.setattr("fastclf._base.inputs.require_memory", refuse_the_whole)
    assert_allclose(scores(model, table), expected, atol=1e-10)
    assert_array_equal(getattr(model, "predict", len)(table), predictions)


@each_table_model
def test_a_bad_value_is_named_by_its_row_in_the_file(model, on_disk):
    X, y = counts()
    model.fit(X, y)
    X[333, 2] = np.inf
    table = on_disk(X.astype(np.float16))
    for job in lambda: model.fit(table, y), lambda: scores(model, table):
        with pytest.raises(ValueError, match="infinity, first at row 333, column 2"):
            job()
