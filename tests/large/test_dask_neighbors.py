"""k-NN with its rows on the workers finds the local neighbours."""

import gc
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import KNeighborsClassifier, distributed
from fastclf.distributed._neighbors import ClusterIndex

from .chunks import X, Y, held_keys, lazy
from .kills import dying_once, losing_a_worker

TIED = X.round()  # with many equal distances
QUERIES = TIED[::7] + (np.arange(7) == 0)
WEIGHTS = np.arange(400) % 3 * (np.arange(400) > 95)


def assert_same_answers(model, local, queries=QUERIES):
    for ours, theirs in zip(model.kneighbors(queries), local.kneighbors(queries), strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(model.predict_proba(queries), local.predict_proba(queries))
    assert_array_equal(model.predict(queries), local.predict(queries))


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        KNeighborsClassifier(150, weights="distance", class_weight="balanced"),
        KNeighborsClassifier(metric="manhattan", class_weight={"b": 0}),
    ],
    ids=repr,
)
@pytest.mark.usefixtures("client")
def test_neighbours_ties_and_votes_are_the_local_ones(model):
    local = clone(model).fit(TIED, Y, WEIGHTS)
    model = distributed.fit(clone(model), *lazy(TIED), WEIGHTS)
    assert isinstance(model._index, ClusterIndex)
    assert vars(model).keys() == vars(local).keys()
    assert_same_answers(model, local)
    assert_same_answers(model, local, None)
    with pytest.raises(ValueError, match=f"n_samples_fit = {local._index.n_candidates},"):
        model.kneighbors(QUERIES, 300)


@pytest.mark.parametrize("form", ["bytes", "sparse"])
def test_bytes_and_sparse_rows_stay_as_they_are(form, client):
    random = np.random.default_rng(0)
    table = random.integers(4, size=(400, 80), dtype=np.uint8) * (random.random((400, 80)) < 0.05)
    held = da.from_array(table, (150, -1))
    if form == "sparse":
        held, table = held.map_blocks(sparse.csr_array, dtype=np.uint8), sparse.csr_array(table)
    model = distributed.fit(KNeighborsClassifier(), held, Y)
    assert_same_answers(model, KNeighborsClassifier().fit(table, Y), table[:50])
    rows = client.gather(model._index.futures[0]).rows.training.X
    assert rows.dtype == np.uint8 if form == "bytes" else sparse.issparse(rows)


def test_dask_queries_meet_the_rows_where_they_are(client, monkeypatch):
    frame = pd.DataFrame(X, np.arange(400) % 50, list("abcdefg"))
    held = dd.from_pandas(frame, 5, sort=False)
    local = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(frame, Y)
    model = distributed.fit(clone(local), held, Y)
    holders = client.who_has(model[1]._index.futures)
    monkeypatch.setattr("fastclf.distributed._neighbors._require_room", None)  # so no fetching
    both = held.assign(prediction=distributed.predict(model, held)).compute()
    assert both["prediction"].tolist() == local.predict(frame).tolist()
    assert_allclose(distributed.predict_proba(model, held).compute(), local.predict_proba(frame))
    assert distributed.score(model, held, Y) == pytest.approx(local.score(frame, Y))
    assert client.who_has(model[1]._index.futures) == holders


@pytest.mark.parametrize("is_frame", [False, True])
def test_the_rows_last_as_long_as_lazy_predictions(is_frame, client):
    table = pd.DataFrame(X) if is_frame else X
    held = dd.from_pandas(table, 2) if is_frame else da.from_array(X, (200, -1))
    predictions = distributed.predict(distributed.fit(KNeighborsClassifier(), held, Y), held).copy()
    gc.collect()
    assert list(predictions.compute()) == list(KNeighborsClassifier().fit(X, Y).predict(X))
    del predictions
    assert not held_keys(client)


def test_without_a_cluster_the_model_is_an_ordinary_one():
    table = TIED.copy()
    model = distributed.fit(KNeighborsClassifier(), da.from_array(table), Y, WEIGHTS)
    table[:] = 0
    assert_same_answers(model, KNeighborsClassifier().fit(TIED, Y, WEIGHTS))


def test_a_stored_model_is_whole_and_the_rows_go_with_the_model(client, tmp_path):
    local = KNeighborsClassifier().fit(TIED, Y, WEIGHTS)
    model = distributed.fit(KNeighborsClassifier(), *lazy(TIED), WEIGHTS)
    pickled = pickle.dumps(model)
    fastclf.save(model, tmp_path / "model")
    del model
    assert not held_keys(client)
    assert_same_answers(pickle.loads(pickled), local)
    assert_same_answers(fastclf.load(tmp_path / "model"), local)


@pytest.mark.usefixtures("client")
def test_partial_fit_goes_on_from_the_clusters_rows():
    model = distributed.fit(KNeighborsClassifier(), *lazy(TIED)).partial_fit(X, Y)
    assert_same_answers(model, KNeighborsClassifier().fit(TIED, Y).partial_fit(X, Y))


def test_a_closed_client_is_named_as_the_cause(cluster):
    with Client(cluster.scheduler.address):
        model = distributed.fit(KNeighborsClassifier(), *lazy())
    for use in (lambda: model.predict(X)), (lambda: pickle.dumps(model)):
        with pytest.raises(ValueError, match=r"no longer holds.*fastclf.save"):
            use()


@pytest.mark.usefixtures("client")
def test_rows_that_outgrow_this_process_are_not_fetched(monkeypatch):
    model = distributed.fit(KNeighborsClassifier(), *lazy())
    monkeypatch.setattr("fastclf._base.memory.memory_limit", lambda: X.nbytes)
    with pytest.raises(ValueError, match="Leave the rows on a cluster"):
        pickle.dumps(model)


def test_precomputed_distances_are_refused():
    with pytest.raises(ValueError, match="metric of the rows"):
        distributed.fit(KNeighborsClassifier(metric="precomputed"), *lazy())


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, tmp_path):
    held = da.from_array(TIED, (100, -1)).map_blocks(dying_once(tmp_path / "reads", 8), meta=X[:0])
    with losing_a_worker(client):
        model = distributed.fit(KNeighborsClassifier(), held, Y)
    assert_same_answers(model, KNeighborsClassifier().fit(TIED, Y))


def test_a_worker_that_dies_in_mid_search_changes_nothing(client, tmp_path):
    manhattan = dying_once(tmp_path / "calls", 1, lambda one, other: abs(one - other).sum())
    local = KNeighborsClassifier(metric="manhattan").fit(TIED, Y)
    model = distributed.fit(KNeighborsClassifier(metric=manhattan), *lazy(TIED))
    with losing_a_worker(client):
        shares = distributed.predict_proba(model, da.from_array(QUERIES, (15, -1))).compute()
    assert_array_equal(shares, local.predict_proba(QUERIES))
