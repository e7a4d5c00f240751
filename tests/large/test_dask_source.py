"""What a pass over the chunks does, sends and leaves behind."""

import functools
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Event
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer

from fastclf import (
    LSSVC,
    SVC,
    GaussianNB,
    KNeighborsClassifier,
    LinearSVC,
    MLPClassifier,
    Perceptron,
    distributed,
)
from fastclf._base import inputs, labels
from fastclf.distributed import _reading
from fastclf.distributed._graph import Layer, graph_of
from fastclf.distributed._source import DaskSource

from ..contracts.models import scores
from .chunks import EXACT, X, Y, held_keys, lazy

FRAME = pd.DataFrame(X, columns=list("abcdefg")).assign(y=Y)


def count_rows(block):
    return len(block.codes)


@pytest.mark.parametrize("form", ["array", "sparse", "frame"])
def test_a_chunk_is_checked_and_encoded_once(form, monkeypatch):
    calls = []

    def counted(function, *arguments, **keywords):
        calls.append(function.__name__)
        return function(*arguments, **keywords)

    checks = [(module, "require_finite") for module in (inputs, _reading)]
    for module, name in (labels, "factorise"), *checks:
        monkeypatch.setattr(module, name, functools.partial(counted, getattr(module, name)))
    table = da.from_array(X, (100, -1))
    arguments = {
        "array": (table, da.from_array(Y, 150)),
        "sparse": (table.map_blocks(sparse.coo_array), Y),
        "frame": (dd.from_pandas(FRAME, 4), "y"),
    }
    assert distributed.fit(LinearSVC(), *arguments[form]).n_iter_ > 2
    # Once more for the chunks' classes together.
    assert (calls.count("factorise"), calls.count("require_finite")) == (4 + 1, 4)


def test_rows_that_come_in_a_new_order_are_encoded_anew():
    def mixed(chunk):
        return chunk.sample(frac=1, ignore_index=True)

    held = dd.from_pandas(FRAME.sample(frac=1, random_state=0), 3, sort=False)
    model = distributed.fit(LinearSVC(tol=1e-12), held.map_partitions(mixed), "y")
    assert_allclose(model.coef_, LinearSVC(tol=1e-12).fit(X, Y).coef_, atol=1e-6)


def held_bytes(dask_scheduler):
    return sum(task.nbytes for task in dask_scheduler.tasks.values() if task.who_has)


@pytest.mark.parametrize("is_persisted", [False, True])
def test_the_workers_keep_a_byte_for_each_row_and_at_last_nothing(is_persisted, client):
    table = da.random.default_rng(0).integers(9, size=(40000, 100), chunks=(10000, -1), dtype="u1")
    table = table.persist() if is_persisted else table
    keys = table.dask.keys() if is_persisted else set()
    with DaskSource(LinearSVC(), table, np.arange(40000) % 3) as source:
        assert source.reduce(count_rows) == 40000
        assert 40000 <= client.run_on_scheduler(held_bytes) - is_persisted * table.nbytes < 100000
    assert held_keys(client, keys) == set(keys)


class Counted:
    """A measure that notes each process that unpickles it."""

    def __init__(self, path):
        self.path, self.weights = path, np.zeros(2**21)

    def __setstate__(self, state):
        vars(self).update(state)
        with self.path.open("a") as file:
            print(os.getpid(), file=file)

    def __call__(self, block):
        return 1


def test_a_measure_goes_once_to_each_worker(client, tmp_path):
    table = da.random.default_rng(0).random((48000, 100), chunks=(2000, -1)).persist()
    with DaskSource(LinearSVC(), table, np.arange(48000) % 3) as source:
        assert source.reduce(Counted(tmp_path / "arrivals")) == 24
    arrivals = list(map(int, (tmp_path / "arrivals").read_text().split()))
    assert [arrivals.count(own) for own in client.run(os.getpid).values()] == [1, 1]


def test_bytes_stay_bytes_for_the_models_that_keep_them():
    table = da.ones((400, 64), chunks=(150, -1), dtype=np.uint8)
    for model, kind in (SVC(), "u"), (KNeighborsClassifier(), "u"), (LinearSVC(), "f"):
        source = DaskSource(model, table, Y)
        assert source.reduce(lambda block: block.X.dtype.char) == 3 * source.dtype.char
        assert source.dtype.kind == kind


@pytest.mark.parametrize(
    ("dtype", "lengths", "expected"),
    [
        (np.uint8, (2**17 + 1, 10), np.float32),
        (np.int16, (2**16, 2**16, 1), np.float32),
        (np.int16, (2**16, 10), np.float64),
        (np.int32, (2**17 + 1, 10), np.float64),
    ],
)
def test_the_whole_table_sets_the_precision_and_not_its_chunks(dtype, lengths, expected):
    table = da.full((sum(lengths), 32), np.iinfo(dtype).max, chunks=(lengths, -1), dtype=dtype)
    source = DaskSource(MLPClassifier(), table, np.arange(len(table)) % 2)
    blocks = source.reduce(lambda block: block.X.dtype.char)
    assert blocks == np.dtype(expected).char * len(lengths)
    assert source.sample(9, 0)[0].X.min() == np.iinfo(dtype).max


def test_chunks_of_different_types_make_one_table():
    table = X.round()
    parts = (
        table[:100].astype(np.float32),
        sparse.coo_array(table[100:300]),
        table[300:].astype(int),
    )
    held = da.vstack([da.from_delayed(dask.delayed(own), own.shape, float) for own in parts])
    model = LSSVC(n_centers=30, random_state=0)
    expected = scores(clone(model).fit(table, Y), table)
    assert_allclose(scores(distributed.fit(model, held, Y), table), expected, atol=1e-6)


def test_a_chunk_with_other_columns_is_refused():
    parts = [dask.delayed(own) for own in (FRAME[:200], FRAME[200:][list("bacdefgy")])]
    with pytest.raises(ValueError, match="same order"):
        distributed.fit(GaussianNB(), dd.from_delayed(parts, FRAME[:0], verify_meta=False), "y")


IN_ORDER = {"max_iter": 3, "tol": None, "shuffle": False, "random_state": 0}
SPARSE = EXACT | {
    "knn": KNeighborsClassifier(),
    "perceptron": Perceptron(**IN_ORDER),
    "mlp": MLPClassifier(5, **IN_ORDER),
}


@pytest.mark.parametrize("name", SPARSE)
def test_hashed_documents(name):
    random, hasher = np.random.default_rng(0), HashingVectorizer(n_features=16, norm=None)
    words = [f"word{at}" for at in range(60)]
    texts = pd.Series([" ".join([*random.choice(words, 9), own * 2]) for own in Y])
    hasher.set_params(alternate_sign=False)
    held = dd.from_pandas(texts, 3).map_partitions(hasher.transform, meta=np.empty((0, 16)))
    model, table = distributed.fit(clone(SPARSE[name]), held, Y), hasher.transform(texts)
    if name in ("perceptron", "mlp"):
        dense = held.map_blocks(sparse.csr_matrix.toarray, meta=held._meta)
        expected = distributed.fit(clone(model), dense, Y)
    else:
        expected = clone(model).fit(table, Y)
    assert_allclose(scores(model, table), scores(expected, table), atol=1e-6)
    assert_array_equal(distributed.predict(model, held).compute(), model.predict(table))
    assert distributed.score(model, held, Y) == pytest.approx(model.score(table, Y))


def test_a_failed_task_ends_a_pass_that_has_a_bar_at_once(client):
    def wait(name):
        return Event(name).wait(30) or Event("waited in vain").set()

    layer = Layer("fail", graph_of({}))
    one, other = ([own] for own in client.nthreads())
    tasks = [layer.add(wait, "raised", near=one), layer.add(divmod, 1, 0, near=other)]
    with pytest.raises(ZeroDivisionError):
        layer.compute(tasks, tasks, lambda: None)
    Event("raised").set()
    assert not Event("waited in vain").is_set()


@pytest.mark.parametrize("has_cluster", [False, True])
def test_verbose_shows_each_pass(has_cluster, request, capsys):
    if has_cluster:
        request.getfixturevalue("client")
    distributed.fit(GaussianNB(), *lazy())
    assert not capsys.readouterr().err
    distributed.fit(GaussianNB(), *lazy(), verbose=1)
    last = capsys.readouterr().err.split("\r")[-1]
    assert all(own in last for own in ("GaussianNB", "4/4 chunks", "pass=2"))
    for model in LinearSVC(verbose=1), KNeighborsClassifier(verbose=1):
        distributed.fit(model, *lazy())
        assert "4/4 chunks" in capsys.readouterr().err
