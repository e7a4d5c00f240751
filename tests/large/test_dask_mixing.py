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
from fastclf.distributed import _rounds, _shuffle
from fastclf.distributed._source import DaskSource

from ..contracts.models import scores
from ..samples import clusters
from .chunks import X, Y, lazy
from .kills import a_worker_dies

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
    assert model.t_ == model._row_counts.n_rows - 600 == 600 * len(first)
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


def rings(n_rows=12000):
    """Three classes that a network takes many steps to learn."""
    table = np.random.default_rng(0).normal(size=(n_rows, 6)).astype(np.float32)
    return table, np.digitize((table[:, :4] ** 2).sum(axis=1), [2.4, 4.6])


def fit_in_shards(model, table, labels, n_shards):
    with dask.config.set(scheduler="sync"):
        rows = da.from_array(table, (3000, -1))
        return distributed.fit(clone(model), rows, labels, n_shards=n_shards)


NETWORKS = {
    "adam": {},
    "sgd": {"solver": "sgd", "learning_rate_init": 0.003},
    "invscaling": {"solver": "sgd", "learning_rate_init": 0.05, "learning_rate": "invscaling"},
    "near-divergence": {"solver": "sgd", "learning_rate_init": 0.3},
    "penalised": {"alpha": 8},
}


@pytest.mark.parametrize("options", NETWORKS.values(), ids=NETWORKS)
def test_shards_learn_about_as_much_as_a_local_fit(options):
    table, labels = rings()
    model = MLPClassifier(32, max_iter=8, tol=None, random_state=0, **options)
    ours, local = fit_in_shards(model, table, labels, 9), clone(model).fit(table, labels)
    assert ours.score(table, labels) > local.score(table, labels) - 0.05
    assert_allclose(ours.loss_, local.loss_, atol=0.12)
    assert (ours.t_, len(ours.loss_curve_)) == (local.t_, 8)
    assert ours._learning_rate_scale == local._learning_rate_scale
    assert ours.get_params() == model.get_params()


@pytest.mark.parametrize("spoiler", [1e3, 1e30], ids=["worse", "diverged"])
def test_a_round_that_a_raised_rate_spoils_is_run_again(spoiler, monkeypatch):
    model = MLPClassifier(32, solver="sgd", learning_rate_init=0.03, max_iter=4, tol=None)
    rates, train = [], _rounds._Steps.partial_fit

    def spoil_raised_rates(steps, *arguments):
        rates.append(steps.rate)
        return train(steps._replace(rate=spoiler) if steps.rate > 0.03 else steps, *arguments)

    monkeypatch.setattr(_rounds._Steps, "partial_fit", spoil_raised_rates)
    table, labels = rings()
    ours = fit_in_shards(model.set_params(random_state=0), table, labels, 9)
    assert max(rates) > 0.03
    assert ours.score(table, labels) > 0.85
    assert ours.t_ == 4 * len(labels)


@pytest.mark.parametrize("n_shards", [1, 8])
def test_a_network_scales_its_columns_as_a_local_fit_does(n_shards):
    table = np.random.default_rng(0).normal(size=(9000, 6))
    labels = (table[:, 0] * table[:, 1] > 0) + 2 * (table[:, 2] > 0.5)
    table[:, :2] *= 1e-3, 1e3  # which say nothing one at a time
    model = MLPClassifier(32, learning_rate_init=0.005, max_iter=10, tol=None, random_state=0)
    ours, local = fit_in_shards(model, table, labels, n_shards), model.fit(table, labels)
    assert_allclose(ours._scaling, local._scaling)
    assert (first := ours.score(table, labels)) > local.score(table, labels) - 0.03 > 0.8
    ours.set_params(max_iter=1, warm_start=True)
    distributed.fit(ours, da.from_array(table), labels, n_shards=n_shards)
    assert ours.score(table, labels) > first - 0.01


def test_a_rate_that_diverges_by_itself_is_reported():
    model = MLPClassifier(32, solver="sgd", learning_rate_init=1e30, random_state=0)
    with pytest.raises(ValueError, match=r"diverged .* learning_rate_init=1e\+30"):
        fit_in_shards(model, *rings(), 4)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("name", ["averaged", "mlp"])
def test_a_class_without_weight_may_fill_whole_chunks(name, shuffle):
    model = clone(STOCHASTIC[name]).set_params(class_weight={"b": 0}, shuffle=shuffle)
    table = da.from_array(X, (tuple(np.unique(Y, return_counts=True)[1]), 7))
    distributed.fit(model.set_params(max_iter=30), table, Y, n_shards=3)
    assert model.score(X[Y != "b"], Y[Y != "b"]) > 0.7


def test_a_worker_that_dies_between_rounds_changes_nothing(client):
    table, labels = rings(6000)
    model = MLPClassifier(9, max_iter=3, tol=None, random_state=0)
    expected = fit_in_shards(model, table, labels, 4)
    with a_worker_dies(client, after_rounds=8):
        distributed.fit(model, da.from_array(table, (3000, -1)), labels, n_shards=4)
    assert_array_equal(scores(model, table), scores(expected, table))
