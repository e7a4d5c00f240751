"""Each route that a size switches on, at its real size, against NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import log_loss

from fastclf import Autoencoder, EvolvedMLPClassifier, MLPClassifier, RecurrentClassifier
from fastclf._base import slicing
from fastclf._base.threads import thread_count
from fastclf.neural import _backprop, _bptt, _evaluator, _forward, _lbfgs
from fastclf.neural._kernels.layers import SPARSE
from fastclf.reference import evolution, networks, recurrent

from ..samples import clusters
from .oracle import reference_weights, weights_of
from .test_recurrent import sequences

ONE_EPOCH = {"max_iter": 1, "tol": None, "random_state": 0}
needs_threads = pytest.mark.skipif(thread_count(2) < 2, reason="Numba has only one thread")


@pytest.fixture
def spy(monkeypatch):
    """Record the arguments of each call that a module makes to a kernel."""

    def watch(module, name):
        calls, kernel = [], getattr(module, name)

        def record(*arguments):
            calls.append(arguments)
            return kernel(*arguments)

        monkeypatch.setattr(module, name, record)
        return calls

    return watch


def numpy_outputs(model, X):
    activations = ["relu"] * (len(model.coefs_) - 1) + ["identity"]
    layers = list(zip(model.coefs_, model.intercepts_, activations, strict=True))
    return networks.forward(layers, X)[-1]


@pytest.mark.parametrize(("zeros", "stays_sparse"), [(0.99, True), (0.6, False)])
def test_only_very_sparse_rows_get_the_sparse_first_layer(spy, zeros, stays_sparse):
    X, y = clusters(1000, 2000, zeros=zeros)
    steps, passes = spy(_backprop, "train_batches"), spy(_forward, "forward_rows")
    model = MLPClassifier(**ONE_EPOCH).fit(sparse.csr_array(X), y)
    probabilities = model.predict_proba(sparse.csr_array(X))
    assert (steps[-1][1].layers["input_column"][0] == SPARSE) == stays_sparse
    assert passes[-1][3].stays_sparse == stays_sparse
    expected = networks.MLPClassifier(**ONE_EPOCH).fit(X, y)
    assert_allclose(weights_of(model), reference_weights(expected), atol=1e-8)
    assert_allclose(probabilities, softmax(numpy_outputs(model, X), axis=1), atol=1e-10)


def given_network(sizes, dtype):
    random = np.random.default_rng(0)
    coefs = [random.normal(0, n_in**-0.5, (n_in, n_out)) for n_in, n_out in pairwise(sizes)]
    intercepts = [random.normal(size=size) for size in sizes[1:]]
    return MLPClassifier.from_weights([coef.astype(dtype) for coef in coefs], intercepts)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sizes", [(700, 100, 3), (530, 131, 300, 17), (1030, 21), (1030, 1, 3)])
@pytest.mark.parametrize("zeros", [None, 0.5, 0.9])
def test_few_rows_need_no_packing_and_only_many_are_drafted(spy, zeros, sizes, dtype):
    X = clusters(2000, sizes[0], zeros=zeros or 0)[0].astype(dtype)
    model, passes = given_network(sizes, dtype), spy(_forward, "forward_rows")
    expected = softmax(numpy_outputs(model, X.astype(np.float64)), axis=1)
    routes = []
    for n_rows in 1, 7, 33, 100, 2000:
        rows = X[:n_rows] if zeros is None else sparse.csr_array(X[:n_rows])
        probabilities = model.predict_proba(rows)
        routes.append(passes.pop()[3].values.dtype if passes else None)
        atol = 1e-5 if routes[-1] == np.float32 else 1e-12
        assert_allclose(probabilities, expected[:n_rows], atol=atol)
    assert routes[:2] == [None, None]
    assert routes[-1] == dtype or min(sizes) == 1  # whose few weights aren't worth a bound


@pytest.mark.parametrize("n_rows", [1, 2, 3, 8, 11, 30])
def test_few_very_wide_rows_are_the_same_on_any_pool(spy, n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 5000), np.float32)
    model, passes = given_network((5000, 301, 3), np.float32), spy(_forward, "forward_rows")
    one, other = (model.set_params(n_jobs=n).predict_proba(X) for n in (1, 64))
    assert not passes
    assert_array_equal(one, other)
    assert_allclose(one, softmax(numpy_outputs(model, X.astype(np.float64)), axis=1), atol=1e-12)


def test_weights_may_be_assigned_in_any_layout_and_type():
    X, model = clusters(500, 70)[0], given_network((70, 100, 3), np.float64)
    model.coefs_ = [np.asfortranarray(model.coefs_[0], np.longdouble), model.coefs_[1][::-1]]
    model.intercepts_ = [np.arange(200)[::2] % 3, [0, 1, 0]]
    expected = softmax(numpy_outputs(model, X).astype(float), axis=1)
    for rows in slice(None), slice(1):
        assert_allclose(model.predict_proba(X[rows]), expected[rows], atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_many_threads_give_the_same_bits(eager_threads, container):
    X, y = clusters(700, 600, 5, zeros=0.95)
    X, results = container(X.astype(np.float32)), []
    for n_jobs in 1, 3, 8:
        model = MLPClassifier((300, 20), batch_size=512, n_jobs=n_jobs, **ONE_EPOCH).fit(X, y)
        probabilities = [model.predict_proba(X[:n_rows]).ravel() for n_rows in (5, 20, 700)]
        results.append(np.concatenate([weights_of(model), model.loss_curve_, *probabilities]))
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])


@needs_threads
def test_threads_share_a_large_batch(spy):
    X, y = clusters(1100, 200, 10)
    options = ONE_EPOCH | {"hidden_layer_sizes": (256, 30)}
    steps, passes = spy(_backprop, "train_batches"), spy(_forward, "forward_rows")
    model = MLPClassifier(n_jobs=2, **options).fit(X, y)
    probabilities = model.predict_proba(X)
    assert {pool.size for pool, *_ in steps} == {pool.size for pool, *_ in passes} == {2}
    expected = networks.MLPClassifier(**options).fit(X, y)
    assert_allclose(weights_of(model), reference_weights(expected), atol=1e-8)
    assert_allclose(probabilities, softmax(numpy_outputs(model, X), axis=1), atol=1e-10)


@needs_threads
def test_threads_share_a_batch_of_long_sequences(spy):
    random = np.random.default_rng(0)
    X = [random.normal(size=(n, 20)) for n in random.integers(20, 40, 100)]
    y = np.array([steps[-1, :3].argmax() for steps in X])
    options, steps = ONE_EPOCH | {"hidden_size": 100}, spy(_bptt, "train_sequences")
    model = RecurrentClassifier(n_jobs=2, **options).fit(X, y)
    assert {pool.size for pool, *_ in steps} == {2}
    expected = recurrent.RecurrentClassifier(**options).fit(X, y)
    assert_allclose(weights_of(model), reference_weights(expected), atol=1e-8)


@needs_threads
def test_threads_share_a_population(spy):
    X, y = clusters(500, 20)
    options, passes = ONE_EPOCH | {"max_iter": 3}, spy(_evaluator, "add_costs")
    model = EvolvedMLPClassifier(n_jobs=2, **options).fit(X, y)
    assert {pool.size for pool, *_ in passes} == {2}
    expected = evolution.EvolvedMLPClassifier(same_draws=True, **options).fit(X, y)
    assert_allclose(model.fitness_curve_, expected.fitness_curve_, rtol=1e-5)


def test_evolution_samples_many_rows_and_reports_the_fitness_on_all(spy):
    X, y = clusters(5000, 20)
    packs = spy(_evaluator, "pack_rows")
    model = EvolvedMLPClassifier(population_size=200, **ONE_EPOCH | {"max_iter": 10}).fit(X, y)
    first_sample = packs[0][-2]
    assert len(first_sample) == 2000
    assert first_sample.max() > 4900
    expected = log_loss(y, softmax(numpy_outputs(model, X), axis=1))
    expected += model.weight_decay / 2 * np.square(weights_of(model)).sum()
    assert model.fitness_curve_[-1] == pytest.approx(expected, rel=1e-5)
    assert model.fitness_curve_[-1] < model.fitness_curve_[0]


@pytest.mark.parametrize(
    ("n_rows", "survival", "n_packed"),
    [(4000, 0.5, 4000), (4001, 0.5, 2000), (2600, 0.2, 2000), (4001, 0.9, 2000)],
)
def test_evolution_samples_only_where_that_saves_work(spy, n_rows, survival, n_packed):
    packs = spy(_evaluator, "pack_rows")
    EvolvedMLPClassifier(population_size=20, survival=survival, **ONE_EPOCH).fit(*clusters(n_rows))
    assert len(packs[0][-2]) == n_packed


def large_map(folder, dtype):
    """More rows than one block: the map, its values as float64, and their labels."""
    X, y = clusters(70_000, 8, spread=0.5)
    np.save(folder / "X.npy", (2 * X).round().astype(dtype))
    mapped = np.load(folder / "X.npy", mmap_mode="r")
    return mapped, np.array(mapped, np.float64), y


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_a_large_map_is_read_in_place_or_in_blocks(spy, tmp_path, dtype, monkeypatch):
    mapped, X, y = large_map(tmp_path, dtype)
    monkeypatch.setattr("fastclf._base.shuffling.WINDOW_ROWS", 2**20)  # for the reference's order
    options, steps = ONE_EPOCH | {"hidden_layer_sizes": (10,)}, spy(_backprop, "train_batches")
    model = MLPClassifier(**options).fit(mapped, y)
    for *_, batches in steps:
        assert np.shares_memory(batches.X, mapped) == (dtype == np.float64)
        assert dtype == np.float64 or len(batches.X) <= 2**14
    expected = networks.MLPClassifier(**options).fit(X, y)
    atol = 1e-8 if dtype == np.float64 else 1e-5  # bytes are read as float32
    assert_allclose(weights_of(model), reference_weights(expected), atol=atol)
    shares = softmax(numpy_outputs(model, X), axis=1)
    assert_allclose(model.predict_proba(mapped), shares, atol=atol)


def test_lbfgs_finds_a_stationary_point_over_the_blocks_of_a_large_map(spy, tmp_path):
    mapped, X, y = large_map(tmp_path, np.int8)
    passes = spy(_lbfgs, "train_batches")
    model = MLPClassifier((), solver="lbfgs", alpha=1000, random_state=0).fit(mapped, y)
    assert [len(batches.X) for *_, batches in passes[:5]] == [2**14] * 4 + [len(X) - 2**16]
    residuals = softmax(numpy_outputs(model, X), axis=1) - np.eye(3)[y]
    gradient = np.vstack([X.T @ residuals + model.alpha * model.coefs_[0], residuals.sum(axis=0)])
    assert np.abs(gradient).max() / len(X) <= model.tol


def test_reconstruction_errors_of_many_values_come_in_blocks(spy):
    X = np.random.default_rng(0).random((2100, 1024))
    model = Autoencoder(4, pretrain_iter=0, **ONE_EPOCH).fit(X[:50])
    passes = spy(_forward, "forward_rows")
    errors = model.reconstruction_error(X)
    assert [n_rows for _, n_rows, *_ in passes] == [2048, 52]
    (encoder, decoder), (code_bias, bias) = model.coefs_, model.intercepts_
    assert_allclose(errors, np.square((X @ encoder + code_bias) @ decoder + bias - X).mean(axis=1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("network", [MLPClassifier((60, 9)), Autoencoder(9, noise=0.1)], ids=repr)
def test_a_long_step_gives_the_same_model_in_several_calls(spy, monkeypatch, network, container):
    X, y = clusters(900, 100, zeros=0.95)
    model = network.set_params(batch_size=500, **ONE_EPOCH).fit(container(X), y)
    weights, losses = weights_of(model), model.loss_curve_
    monkeypatch.setattr(slicing, "_WORK_BETWEEN_INTERRUPTS", 1)
    steps = spy(_backprop, "train_batches")
    assert_array_equal(weights_of(model.fit(container(X), y)), weights)
    assert model.loss_curve_ == losses
    assert len({batches.first_part for *_, batches in steps}) > 3


@pytest.mark.parametrize("by_step", [False, True])
@pytest.mark.parametrize("hops", [2, None])
def test_long_sequences_give_the_same_results_in_several_calls(spy, monkeypatch, hops, by_step):
    X, y = sequences(40, by_step)
    model = RecurrentClassifier(6, hops=hops, feedback=True, **ONE_EPOCH).fit(X, y)
    weights, loss, probabilities = weights_of(model), model.loss_, model.predict_proba(X)
    monkeypatch.setattr(slicing, "_WORK_BETWEEN_INTERRUPTS", 1)
    steps, passes = spy(_bptt, "train_sequences"), spy(_bptt, "forward_sequences")
    assert_array_equal(weights_of(model.fit(X, y)), weights)
    assert model.loss_ == loss
    assert_array_equal(np.vstack(model.predict_proba(X)), np.vstack(probabilities))
    assert len(steps) > 9
    assert len(passes) == sum(map(len, X))
