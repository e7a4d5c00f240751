import copy
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastclf import (
    MLPClassifier,
    Perceptron,
    distributed,
)
from fastclf.distributed import _shuffle
from fastclf.distributed._source import DaskSource

from ..contracts.models import scores
from ..samples import clusters
from .chunks import X, Y, lazy

MIXED = [
    Perceptron(max_iter=4, tol=None, shuffle=False, average=True, class_weight="balanced"),
    Perceptron(max_iter=4, tol=None, shuffle=False),
    MLPClassifier(
        6,
        max_iter=4,
        tol=None,
        shuffle=False,
        batch_size=1,
        initial_weights=([np.eye(7, 6), np.eye(6, 3)], [np.zeros(6), np.zeros(3)]),
    ),
]


@pytest.mark.parametrize("model", MIXED, ids=["averaged", "perceptron", "mlp"])
def test_one_shard_is_the_local_fit(model):
    ours, local = distributed.fit(clone(model), *lazy(), n_shards=1), clone(model).fit(X, Y)
    assert_allclose(scores(ours, X), scores(local, X), atol=1e-9)
    assert_allclose(ours.loss_curve_, local.loss_curve_)
    assert (ours.t_, ours.n_iter_, vars(ours).keys()) == (
        local.t_,
        local.n_iter_,
        vars(local).keys(),
    )


@pytest.mark.parametrize("model", MIXED[:2], ids=["averaged", "perceptron"])
def test_two_shards_are_the_perceptrons_own_two(model):
    ours = distributed.fit(clone(model), da.from_array(X, (200, 7)), Y, n_shards=2)
    assert_allclose(
        scores(ours, X), scores(clone(model).set_params(n_shards=2).fit(X, Y), X), atol=1e-9
    )


@pytest.mark.usefixtures("client")
def test_a_mixed_network_learns_stops_and_goes_on():
    table, labels = clusters(600)
    model = MLPClassifier(
        9, learning_rate_init=0.03, tol=0.05, n_iter_no_change=2, warm_start=True, random_state=0
    )
    distributed.fit(model, da.from_array(table, (150, 7)), labels)
    first = model.loss_curve_
    assert model.score(table, labels) > 0.85
    assert (model.t_, model._row_counts.n_rows) == (600 * len(first),) * 2
    distributed.fit(model, da.from_array(table, (150, 7)), labels).partial_fit(table, labels)
    assert model.loss_curve_[: len(first)] == first
    assert max(model.loss_curve_[len(first) :]) < first[0] / 2


def test_a_higher_loss_than_before_a_warm_start_does_not_halve_the_rate():
    model = Perceptron(rule="delta", max_iter=1, tol=None, shuffle=False, warm_start=True)
    table, shuffled = da.from_array(X), np.random.default_rng(0).permutation(Y)
    for labels in Y, shuffled, shuffled:
        distributed.fit(model, table, labels, n_shards=1)
    local = clone(model)
    for labels in Y, shuffled, shuffled:
        local.partial_fit(X, labels, classes=np.unique(Y))
    assert local.loss_curve_[1] > local.loss_curve_[0]
    assert_allclose(model.coef_, local.coef_)


STOCHASTIC = {
    "perceptron": Perceptron(random_state=0),
    "averaged": Perceptron(average=True, max_iter=5, tol=None),
    "mlp": MLPClassifier(9, learning_rate_init=0.01, max_iter=6, tol=None, random_state=0),
}


@pytest.mark.parametrize("name", STOCHASTIC)
@pytest.mark.parametrize("n_shards", [None, 8])
def test_rows_sorted_by_label_fit_as_well_as_shuffled_ones(name, n_shards):
    table, labels = clusters(24000, 12, 2, spread=0.4)
    shuffled, in_order = (
        distributed.fit(
            clone(STOCHASTIC[name]),
            da.from_array(table[rows], (4000, -1)),
            labels[rows],
            n_shards=n_shards,
        ).score(table, labels)
        for rows in (slice(None), labels.argsort())
    )
    assert shuffled > 0.7
    assert in_order > shuffled - 0.01


@pytest.mark.parametrize("name", ["averaged", "mlp"])
def test_a_seed_gives_the_same_model_on_any_cluster(name, cluster):
    table, labels = clusters(6000)
    results = []
    for scheduler in cluster, "sync", "threads":
        with dask.config.set(scheduler=scheduler, num_workers=3):
            model = distributed.fit(
                clone(STOCHASTIC[name]), da.from_array(table, (1500, 7)), labels
            )
        results.append(scores(model, table))
    assert_array_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_blocks", [1, 3, 11, 30])
def test_blocks_are_even_samples_that_hold_each_row_once(n_blocks, container, monkeypatch):
    monkeypatch.setattr(_shuffle, "_FAN_OUT", 3)
    numbers = np.arange(12000)
    table = da.from_array(numbers[:, None] * 1.0, ((1, 0, 1999, *[1000] * 10), 1))
    source = DaskSource(Perceptron(), table.map_blocks(container), numbers // 3000, numbers % 4)
    with _shuffle.shuffled(source, n_blocks, 0) as shuffled:
        layer = shuffled.layer("read")
        blocks = layer.compute([shuffled.add(layer, at, copy.copy) for at in range(n_blocks)])
    rows = [sparse.csr_array(block.X).toarray()[:, 0] for block in blocks]
    assert_array_equal(np.sort(np.concatenate(rows)), numbers[numbers % 4 > 0])
    assert shuffled.counts.tolist() == list(map(len, rows))
    assert_allclose(shuffled.counts, 9000 / n_blocks, rtol=0.03)
    for own, block in zip(rows, blocks, strict=True):
        assert_array_equal([block.codes, block.weights], [own // 3000, own % 4])
        assert_allclose(np.bincount(block.codes) / len(own), [0.25] * 4, atol=0.1)


def test_without_a_cluster_the_rows_stay_out_of_memory_and_leave_no_files(tmp_path):
    table = da.random.default_rng(0).random((40000, 100), chunks=(1000, -1))
    model, labels = Perceptron(max_iter=1, tol=None), np.arange(40000) // 20000
    clone(model).fit(X, Y)  # which loads the kernels
    tracemalloc.start()
    try:
        with dask.config.set(scheduler="sync", temporary_directory=tmp_path / "scratch"):
            distributed.fit(model, table, labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes / 2
    assert list((tmp_path / "scratch").iterdir()) == []


def test_there_may_be_more_shards_than_rows():
    model = Perceptron(max_iter=20, tol=None)
    distributed.fit(model, da.from_array(np.eye(3), (1, 3)), [0, 1, 2], n_shards=9)
    assert model.predict(np.eye(3)).tolist() == [0, 1, 2]
