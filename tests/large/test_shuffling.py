"""The order of many rows, in memory and on a disk."""

import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastclf import BayesNetClassifier, GaussianNB, MLPClassifier, Perceptron
from fastclf._base import inputs, mapped, shuffling
from fastclf._base.shuffling import Windows
from fastclf._base.source import LocalSource
from fastclf.reference import perceptron as reference

from ..samples import clusters

ONE_EPOCH = {"max_iter": 1, "tol": None, "random_state": 0}
MODELS = [Perceptron(average=True, **ONE_EPOCH), MLPClassifier(9, batch_size=50, **ONE_EPOCH)]


@pytest.mark.parametrize("n_rows", [0, 7, 40, 79, 80, 81, 1003])
def test_each_row_comes_once(n_rows):
    rows, windows = 3 * np.arange(n_rows), Windows(4, 10)
    if n_rows:
        assert_array_equal(np.sort(windows.shuffled(rows, np.random.default_rng(0), 1)), rows)
    spans = [windows.span(number, n_rows) for number in range(30)]
    assert_array_equal(np.concatenate([rows[span] for span in spans]), rows)


def test_a_window_is_an_even_sample_in_random_order():
    windows, random = Windows(4, 50), np.random.default_rng(0)
    first, second = (
        windows.shuffled(np.arange(4000), random, 2).reshape(20, 200) for _ in range(2)
    )
    for window in first:
        assert_array_equal(np.bincount(window // 400), 20)
        assert len(np.unique(window // 4)) == 50
        assert abs(np.corrcoef(window, np.arange(200))[0, 1]) < 0.25
    assert len(np.intersect1d(first[0], second[0])) < 50


@pytest.mark.parametrize("n_classes", [3, 100, 1000])
def test_each_window_has_every_class_of_a_sorted_table(n_classes):
    codes = np.arange(n_rows := 4 * shuffling.WINDOW_ROWS) * n_classes // n_rows
    source = LocalSource(np.zeros((n_rows, 1))).labelled(codes, n_classes)
    for window in source.shuffled(np.arange(n_rows), np.random.RandomState(0)).reshape(4, -1):
        assert_allclose(np.bincount(codes[window]), len(window) / n_classes, rtol=0.15)


def test_the_rows_left_over_are_no_end_of_the_table():
    order = Windows(4, 50).deal(np.arange(4190), np.random.default_rng(0))
    assert 1500 < order[4000:].mean() < 2700


def test_an_epoch_takes_its_steps_in_that_order(monkeypatch):
    X, y = clusters(2 * shuffling.WINDOW_ROWS + 99, 4)
    orders, shuffled = [], LocalSource.shuffled
    monkeypatch.setattr(
        LocalSource, "shuffled", lambda *own: orders.append(shuffled(*own)) or orders[-1]
    )
    ours = Perceptron(rule="delta", eta0=1e-3, **ONE_EPOCH).fit(X, y)
    monkeypatch.setattr(reference, "shuffle", lambda *_: orders[0])
    theirs = reference.Perceptron(rule="delta", eta0=1e-3, **ONE_EPOCH).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_seed_gives_one_model_in_any_layout(model, monkeypatch):
    monkeypatch.setattr(inputs, "LARGE_VALUES", 1000)
    X, y = clusters(3 * shuffling.WINDOW_ROWS + 99, 20)
    weights, X = np.arange(len(y)) % 40 > 0, X.round().astype(np.float32)
    expected = clone(model).fit(X, y, sample_weight=weights)
    for table in X.astype(np.int8), pd.DataFrame(X):
        for name, value in vars(clone(model).fit(table, y, sample_weight=weights)).items():
            if name in ("coef_", "loss_curve_"):
                assert_allclose(value, getattr(expected, name), rtol=1e-6)


@pytest.fixture
def beyond_memory(tmp_path, monkeypatch):
    """Put rows in a map that counts as too large to cache. Also give the rows of each load."""
    monkeypatch.setattr(mapped, "_CACHED_SHARE", 0)
    monkeypatch.setattr(shuffling, "_MOST_LOADED_BYTES", 2**17)
    loads, load = [], mapped.Prefetcher.load

    def spy(prefetcher, spans):
        loads.append(spans := list(spans))
        load(prefetcher, spans)

    def put(X):
        if sparse.issparse(X):
            return sparse.csr_array(tuple(map(put, (X.data, X.indices, X.indptr))), X.shape)
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", X)
        return np.load(path, mmap_mode="r")

    monkeypatch.setattr(mapped.Prefetcher, "load", spy)
    return put, loads


def rows_of(spans):
    return np.array([row for span in spans for row in range(span.start, span.stop)], int)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("form", [np.int8, np.float32, sparse.csr_array])
def test_a_file_that_is_sorted_by_label(model, form, beyond_memory):
    (put, loads), (X, y) = beyond_memory, clusters(70_000, 16, spread=0.4)
    X, order = X.round(), y.argsort(kind="stable")
    expected = clone(model).fit(X, y).score(X, y)
    assert clone(model).fit(put(form(X[order])), y[order]).score(X, y) > expected - 0.01
    windows = [rows_of(spans) for spans in loads if len(spans) > 1]
    assert_array_equal(np.sort(np.concatenate(windows)), np.arange(len(y)))
    for rows in windows:
        assert_allclose(np.bincount(y[order][rows]) / len(rows), np.bincount(y) / len(y), atol=0.07)


@pytest.mark.parametrize("order", "CF")
def test_a_pass_loads_each_next_block_in_order(order, beyond_memory):
    (put, loads), (X, y) = beyond_memory, clusters(70_000, 16)
    model = GaussianNB().fit(put(np.asarray(X, np.float32, order)), y)
    assert_array_equal(np.concatenate(list(map(rows_of, loads))), np.arange(2**17 // 64, len(y)))
    assert_allclose(model.theta_, GaussianNB().fit(X, y).theta_, atol=1e-6)


def test_a_failed_pass_leaves_no_thread_on_the_map(beyond_memory, monkeypatch):
    (put, _), (X, y), touched = beyond_memory, clusters(9000, 16), []
    monkeypatch.setattr(mapped, "_touch_pages", lambda own: time.sleep(0.2) or touched.append(own))
    X[0, 0] = np.nan
    for model in GaussianNB(), Perceptron():
        with pytest.raises(ValueError, match="NaN"):
            model.fit(put(X), y)
        assert touched.pop().size


@pytest.mark.filterwarnings("error")
def test_a_map_of_text_is_loaded_ahead(beyond_memory):
    (put, loads), y = beyond_memory, np.arange(40_000) % 2
    X = np.array([["a", "b"], ["c", "d"]])[y]
    assert BayesNetClassifier().fit(put(X), y).score(X, y) == 1
    assert any(loads)
