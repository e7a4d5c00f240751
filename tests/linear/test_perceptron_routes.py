"""The routes that a size switches on, each at its real size and against the NumPy reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastclf import Perceptron, SGDClassifier
from fastclf._base.blocks import BlockSource
from fastclf._base.threads import thread_count
from fastclf.linear import _sgd_units
from fastclf.reference import perceptron as reference

from ..samples import clusters


@pytest.fixture
def steps(monkeypatch):
    """The threads, the tasks and the rows in memory, of each call of the kernel."""
    calls, kernel = [], _sgd_units.sgd_steps

    def spy(pool, n_tasks, chunk_size, params, dataset, state):
        calls.append((pool.size, n_tasks, dataset.X.shape[0]))
        kernel(pool, n_tasks, chunk_size, params, dataset, state)

    monkeypatch.setattr(_sgd_units, "sgd_steps", spy)
    return calls


def assert_same_weights(ours, theirs):
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


@pytest.mark.skipif(thread_count(2) < 2, reason="needs two threads")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_threads_share_the_units_in_groups(container, steps):
    X, y = clusters(3000, 120, 7, spread=0.2)  # 7 units, so the second group is short
    options = {"rule": "sigmoid", "eta0": 0.01, "max_iter": 3, "tol": None, "average": True}
    ours = Perceptron(n_jobs=2, **options).fit(container(X), y)
    assert set(steps) == {(2, 2, 3000)}
    assert_same_weights(ours, reference.Perceptron(**options).fit(X, y))


@pytest.mark.parametrize("cls", [Perceptron, SGDClassifier])
@pytest.mark.parametrize(("n_threads", "n_classes"), [(2, 40), (3, 61)])
@pytest.mark.usefixtures("eager_threads")
def test_tasks_in_parts_take_the_same_steps(cls, n_threads, n_classes, monkeypatch):
    X, y = clusters(1001, 31, n_classes, spread=0.3)
    model, turns, turn = cls(max_iter=3, tol=None, random_state=0), [], _sgd_units.Turn
    whole = clone(model).set_params(n_jobs=1).fit(X, y)
    monkeypatch.setattr(_sgd_units, "concurrent_threads", lambda _: n_threads)
    monkeypatch.setattr(_sgd_units, "Turn", lambda *own: turns.append(own) or turn(*own))
    model.fit(X, y)
    assert {n_parts for _, n_parts in turns} == {n_threads}
    assert_array_equal(model.coef_, whole.coef_)
    assert_array_equal(model.intercept_, whole.intercept_)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3, 7, 19])
@pytest.mark.parametrize("n_shards", [1, 3])
@pytest.mark.usefixtures("eager_threads")
def test_the_plain_rule_on_short_rows_keeps_units_in_lanes(container, n_classes, n_shards, steps):
    X, y = clusters(300, 31, n_classes, spread=0.3)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"eta0": 0.3, "max_iter": 3, "tol": None, "n_shards": n_shards}
    one, many = (
        Perceptron(n_jobs=n, **options).fit(container(X), y, sample_weight=weights) for n in (1, 8)
    )
    assert not steps
    assert_same_weights(one, reference.Perceptron(**options).fit(X, y, weights))
    assert_array_equal(one.coef_, many.coef_)
    general = Perceptron(average=True, **options).fit(container(X), y, sample_weight=weights)
    assert steps
    assert one.mistake_curve_ == general.mistake_curve_
    assert_allclose(one.loss_curve_, general.loss_curve_)


@pytest.mark.parametrize(("dtype", "most_in_memory"), [(np.int8, 2**14), (np.float64, 70001)])
def test_a_large_map_is_converted_in_blocks_or_read_in_place(
    dtype, most_in_memory, steps, tmp_path, monkeypatch
):
    X, y = clusters(70001, 4)
    np.save(tmp_path / "X.npy", (X := X.round()).astype(dtype))
    table, gathered, gather = np.load(tmp_path / "X.npy", mmap_mode="r"), [], BlockSource.gather

    def spy(source, rows, *per_row):
        gathered.append(np.shares_memory((result := gather(source, rows, *per_row))[0], table))
        return result

    monkeypatch.setattr(BlockSource, "gather", spy)
    monkeypatch.setattr("fastclf._base.shuffling.WINDOW_ROWS", 2**20)  # for the reference's order
    options = {"rule": "delta", "max_iter": 1, "tol": None, "n_shards": 2}
    ours = Perceptron(**options).fit(table, y)
    assert set(gathered) == {dtype == np.float64}
    assert max(n_rows for _, _, n_rows in steps) == most_in_memory
    automatic_rate = 0.25 / (np.square(X).sum(axis=1).max() + 1)
    assert_same_weights(ours, reference.Perceptron(eta0=automatic_rate, **options).fit(X, y))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{}, {"average": True, "n_shards": 2}, {"init": "random"}, {"rule": "delta"}],
    ids=str,
)
@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1, 3e3), (1e-25, 0), (1e20, 0)])
def test_float32_rows_give_the_float64_model(container, options, unit, shift):
    X, y = clusters(400, _sgd_units._WORTH_DRAFTS // 7 + 9, 7, spread=0.1)
    X = np.float32(unit * (X + shift))
    eta0 = "auto" if "rule" in options else 1  # a number leaves the columns as they are
    model = Perceptron(eta0=eta0, max_iter=5, tol=None, **options)
    single, double = (clone(model).fit(container(own), y) for own in (X, X.astype(float)))
    assert single.mistake_curve_ == double.mistake_curve_
    assert_allclose(single.coef_, double.coef_, atol=1e-12 * np.abs(double.coef_).max())


def test_a_sign_that_float32_gets_wrong_is_found_again():
    coef, row = np.zeros((2, _sgd_units._WORTH_DRAFTS))
    coef[:2], row[:2] = (1 + 1e-9, -1), 1
    model = Perceptron.from_weights(coef, -1e-10).partial_fit(np.float32([row]), [1])
    assert model.mistake_curve_ == [0]


def test_slices_count_the_cost_of_a_strong_l2_penalty(steps):
    X = sparse.eye_array(3000, 50_000, format="csr")
    for alpha in 1e-4, 1:  # at which every step visits every weight
        steps.clear()
        Perceptron(penalty="l2", alpha=alpha, max_iter=1, tol=None).fit(X, np.arange(3000) % 2)
        assert (len(steps) > 1) == (alpha == 1)


@pytest.mark.parametrize("alpha", [1e-4, 0.1, 1])
@pytest.mark.parametrize("average", [False, True])
def test_drafts_follow_the_l2_penalty(alpha, average):
    X, y = clusters(300, 600, 4, spread=0.1)
    X = X.astype(np.float32)
    form = {"penalty": "l2", "alpha": alpha, "average": average, "max_iter": 4, "tol": None}
    drafted, exact = (Perceptron(**form).fit(rows, y) for rows in (X, X.astype(float)))
    assert drafted.mistake_curve_ == exact.mistake_curve_
    assert_array_equal(drafted.coef_, exact.coef_)
