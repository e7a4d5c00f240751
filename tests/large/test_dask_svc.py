"""The exact SVC on Dask, against the optimality conditions in float64 and the local fit."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastclf
from fastclf import SVC, NuSVC, distributed
from fastclf.distributed import _graph
from fastclf.distributed._svc import fit, pairs, rounds, rows, steps

from ..samples import blobs, clusters
from ..svm.oracle import assert_nu_optimal, assert_optimal, dense, gram_of
from .chunks import held_keys
from .kills import dying_once, losing_a_worker

X, Y = clusters(900, 20, spread=0.35)
X, Y = X[Y.argsort()], np.sort(Y)  # so that chunks hold one class
CHUNKS = (0, 1, 290, 0, 409, 200)


def in_rounds(monkeypatch):
    monkeypatch.setattr(fit, "_ROWS_PER_WORKER", 0)
    monkeypatch.setattr(rounds, "_LEAST_SET_ROWS", 128)
    monkeypatch.setattr(rounds, "_SET_ROWS", 128)
    monkeypatch.setattr(rounds, "_WHOLE_SETS", 2)
    monkeypatch.setattr(rows, "_LEAST_SHARD_ROWS", 100)


@pytest.fixture(params=["tasks", "rounds"])
def route(request, monkeypatch):
    """Sizes at which these few rows take many tasks, or many rounds."""
    monkeypatch.setattr(pairs, "_LEAST_GROUP_ROWS", 100)
    if request.param == "rounds":
        in_rounds(monkeypatch)
    return request.param


def lazy(table):
    held = da.from_array(dense(table), (CHUNKS if table.shape[0] == len(X) else 350, -1))
    return held.map_blocks(sparse.csr_matrix) if sparse.issparse(table) else held


def fit_as_locally(model, table, y=Y, weights=None):
    """Fit on Dask, and check the conditions and the agreement with a local fit."""
    local = clone(model).fit(table, y, weights)
    distributed.fit(model, lazy(table), y, weights)
    assert model._kernel_params.gamma == pytest.approx(local._kernel_params.gamma, rel=1e-9)
    gram = gram_of(clone(model).set_params(gamma=model._kernel_params.gamma), table)
    costs = local.class_weight_[y] * (1 if weights is None else weights)
    is_rounded = table.dtype == np.float32  # whose conditions hold to `tol` more
    assert_optimal(model, gram, y, costs, slack=model.tol if is_rounded else 1e-4)
    scores = (
        own.set_params(decision_function_shape="ovo").decision_function(table)
        for own in (model, local)
    )
    assert_allclose(*scores, atol=0.02)
    assert_array_equal(dense(model.support_vectors_), dense(table)[model.support_])
    assert vars(model).keys() == vars(local).keys()
    for name in "support_vectors_", "dual_coef_", "support_", "n_support_", "n_iter_":
        ours, theirs = getattr(model, name), getattr(local, name)
        assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
    return local


def assert_same_model(model, expected):
    for name in "support_", "dual_coef_", "intercept_", "n_iter_", "support_vectors_":
        assert_array_equal(getattr(model, name), getattr(expected, name))


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "exponential"])
def test_each_kernel(kernel):
    model = SVC(kernel=kernel, gamma=0.005 if kernel == "sigmoid" else "scale")
    local = fit_as_locally(model, X + 0.5)
    if kernel == "linear":
        assert_allclose(model.coef_, local.coef_, atol=0.005)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nu_svc_is_the_local_one(dtype, monkeypatch):
    monkeypatch.setattr("fastclf.svm._exact.fixed_sum._WORTH_SAMPLING", 500)
    table, weights = X.astype(dtype), 1e-3 * (np.arange(len(X)) % 4)
    model = NuSVC(gamma=0.05, class_weight={0: 2}, probability=True, random_state=0)
    local = clone(model).fit(table, Y, weights)
    distributed.fit(model, lazy(table), Y, weights)
    assert_nu_optimal(model, gram_of(model, table), Y, weights * (1 + (Y == 0)), slack=1e-4)
    assert_allclose(model.predict_proba(table), local.predict_proba(table), atol=0.1)
    assert vars(model).keys() == vars(local).keys()


def test_an_infeasible_nu_is_refused():
    with pytest.raises(ValueError, match=r"largest nu that works is 0\.2\."):
        distributed.fit(NuSVC(class_weight={0: 9}), lazy(X), Y)


def wide(table):
    """Each value in one of many columns, so that a sample of the rows misses most of them."""
    columns = 7 * np.random.default_rng(0).integers(150, size=table.shape) + 1050 * np.arange(20)
    at = np.arange(table.size) // 20, columns.ravel()
    return sparse.csr_array((table.ravel(), at), (len(table), 21_000))


FORMS = {
    "float32": np.float32,
    "bytes": lambda X: np.tile(np.clip(128 + 30 * X, 0, 255), 4).astype(np.uint8),
    "far from zero": lambda X: X + 1e7,
    "one-hot": lambda X: np.tile(X > 1, 15).astype(float),
    "sparse but full": sparse.csr_array,
    "sparse and wide": wide,
}


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_rows(form, monkeypatch):
    monkeypatch.setattr("fastclf.distributed._svc.survey._SAMPLED_VALUES", 0)
    table = FORMS[form](X)
    if form == "far from zero":  # which would cost the oracle its digits
        model = distributed.fit(SVC(gamma=0.05), lazy(table), Y)
        assert_optimal(model, gram_of(model, table - 1e7), Y, slack=1e-4)
    else:
        fit_as_locally(SVC(C=3), table)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}])
def test_weights(class_weight):
    weights = np.random.default_rng(0).integers(4, size=len(Y)) * (np.arange(len(Y)) > 100)
    table = np.where(weights[:, None], X, 50)
    fit_as_locally(SVC(class_weight=class_weight), table, weights=weights)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("class_weight", [{1: 0}, {0: 0, 1: 0}])
def test_classes_without_weight_keep_their_labels(class_weight):
    model, table = SVC(class_weight=class_weight), np.where(Y[:, None] == 1, 1e200, X)
    expected = clone(model).fit(table, Y).decision_function(X)
    distributed.fit(model, lazy(table), Y)
    assert np.mean(np.abs(model.decision_function(X) - expected) < 0.01) > 0.99
    assert model.classes_.tolist() == [0, 1, 2]


@pytest.mark.usefixtures("route")
def test_probabilities_come_from_the_folds_of_a_local_fit():
    model = SVC(probability=True, random_state=0)
    local = fit_as_locally(model, X[:600], Y[:600])
    assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=0.003)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_uneven_classes_in_groups(dtype, monkeypatch):
    monkeypatch.setattr(pairs, "_LEAST_GROUP_ROWS", 150)
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(24), [400, 1, *range(2, 46, 2)]))
    table = (clusters(len(y), 6)[0] + np.cos(y[:, None] * np.arange(6))).astype(dtype)
    model = SVC(probability=True, random_state=0, tol=1e-5)
    local = fit_as_locally(model, table, y)
    assert_allclose(model.predict_proba(table), local.predict_proba(table), atol=0.02)


def test_only_pairs_too_large_for_a_task_take_rounds(monkeypatch):
    shared, solve = [], rounds.PairSolver.solve_pair

    def spy(self, solvers, cache, a, b):
        if isinstance(cache, rounds._Columns):
            shared.append((a, b))
        solve(self, solvers, cache, a, b)

    monkeypatch.setattr(rounds.PairSolver, "solve_pair", spy)
    monkeypatch.setattr(fit, "MOST_TASK_BYTES", 500 * X[0].nbytes)
    fit_as_locally(SVC(), X, np.where(np.arange(len(Y)) < 800, Y, 3))
    assert shared == [(0, 1)]


def test_a_pair_of_real_size_is_exact_in_float64():
    table, y = blobs(26_000, 4, gap=2.2)
    model = distributed.fit(SVC(), da.from_array(table, (7000, -1)), y)
    alpha = np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    gamma = 1 / (4 * table.var())
    sums = [
        fastclf.reference.svm.gram(own, model.support_vectors_, "rbf", gamma, 0, 0)
        @ model.dual_coef_[0]
        for own in np.array_split(table, 20)
    ]
    margins = (2 * y - 1) * (np.concatenate(sums) + model.intercept_)
    assert abs(model.dual_coef_.sum()) < 1e-9
    assert margins[alpha < 1].min() > 1 - model.tol
    assert margins[alpha > 0].max() < 1 + model.tol


def test_rounds_with_more_free_variables_than_a_set_holds(monkeypatch):
    in_rounds(monkeypatch)
    table, y = blobs(1500, 3, gap=1.5)
    model = SVC(C=10, gamma=3)
    fit_as_locally(model, table, y)
    assert np.count_nonzero(np.abs(model.dual_coef_) < 10) > 2 * rounds._SET_ROWS


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_unscaled_columns_go_to_the_interior_point_method(form):
    table, y = blobs(400, 2, gap=1)
    table = form(1e4 * table + 1e5)
    model = distributed.fit(SVC(kernel="linear"), lazy(table), y)
    expected = SVC(kernel="linear").fit(table, y).decision_function(table)
    assert_allclose(model.decision_function(table), expected, atol=0.01)


def test_a_kernel_of_low_rank_is_factored_in_rounds(monkeypatch):
    in_rounds(monkeypatch)
    table, y = blobs(300, 2, gap=1)
    fit_as_locally(SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=1e4), table, y)


@pytest.mark.usefixtures("route")
def test_max_iter_stops_with_a_warning():
    with pytest.warns(ConvergenceWarning, match=r"max_iter=90.* 3 of 3 pairs") as caught:
        model = distributed.fit(SVC(max_iter=90), lazy(X), Y)
    assert (model.n_iter_.tolist(), model.fit_status_) == ([90] * 3, 1)
    assert caught[0].filename == __file__


@pytest.mark.usefixtures("route")
def test_max_time_leaves_a_usable_model():
    table, y = blobs(6000, 5, gap=1.5)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = distributed.fit(SVC(max_time=1e-6), da.from_array(table, (2500, -1)), y)
    assert model.fit_status_ == 1
    assert model.score(table, y) > 0.9


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("own", "of_fit"), [(1, 0), (0, 1)])
def test_a_bar_counts_the_pairs(own, of_fit, capsys):
    distributed.fit(SVC(verbose=own), lazy(X), Y, verbose=of_fit)
    assert "3/3 pairs" in capsys.readouterr().err


@pytest.mark.parametrize("kernel", ["precomputed", np.inner])
def test_other_kernels_are_refused(kernel):
    with pytest.raises(ValueError, match=r"SVC .* a built-in kernel"):
        distributed.fit(SVC(kernel=kernel), lazy(X), Y)


def test_the_model_is_an_ordinary_one(tmp_path):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=np.array(["a", "b", "c"])[Y])
    model = distributed.fit(SVC(), dd.from_pandas(frame, npartitions=3), "y")
    labels = frame.pop("y")
    fastclf.save(model, tmp_path / "model")
    assert_array_equal(fastclf.load(tmp_path / "model").predict(frame), model.predict(frame))
    assert np.mean(model.predict(frame) == SVC().fit(frame, labels).predict(frame)) > 0.99
    assert model.partial_fit(frame[:10], labels[:10]).shape_fit_ == (910, 20)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_chunks_that_change_their_order_keep_their_labels(form):
    def shuffled(part):
        return part[np.random.default_rng().permutation(len(part))]

    both = da.from_array(np.column_stack([X, Y]), (400, -1)).map_blocks(shuffled)
    model = distributed.fit(SVC(), both[:, :-1].map_blocks(form), both[:, -1].astype(int))
    assert np.mean(model.predict(X) == SVC().fit(X, Y).predict(X)) > 0.99


def test_chunks_that_change_their_rows_are_refused():
    noisy = lazy(X).map_blocks(lambda part: part + np.random.default_rng().random())
    with pytest.raises(ValueError, match=r"other rows.* persist X"):
        distributed.fit(SVC(), noisy, Y)


@pytest.mark.parametrize(
    ("route", "module", "function", "n_calls"),
    [
        ("tasks", pairs, pairs._solve_pairs, 3),
        ("rounds", rounds, steps.gradient_change, 9),
    ],
    ids=["tasks", "rounds"],
    indirect=["route"],
)
def test_a_worker_that_dies_changes_nothing(
    route, module, function, n_calls, client, monkeypatch, tmp_path
):
    y = Y if route == "tasks" else Y % 2
    table = lazy(X).persist()
    expected = distributed.fit(SVC(), table, y)
    assert_optimal(expected, gram_of(expected, X), y, slack=1e-4)
    monkeypatch.setattr(
        module, function.__name__, dying_once(tmp_path / "calls", n_calls, function)
    )
    with losing_a_worker(client):
        assert_same_model(distributed.fit(SVC(), table, y), expected)


def test_the_number_of_shards_changes_nothing(monkeypatch):
    in_rounds(monkeypatch)
    models = []
    for n_threads in 1, 5:
        monkeypatch.setattr(_graph, "CPU_COUNT", n_threads)
        models.append(distributed.fit(SVC(), lazy(np.float32(X)), Y % 2))
    assert_same_model(*models)


def fails(*arguments):
    raise MemoryError


def test_a_failed_fit_leaves_nothing_on_the_workers(route, client, monkeypatch):
    monkeypatch.setattr(
        *((pairs, "_solve_pairs") if route == "tasks" else (rounds, "solve_set")), fails
    )
    model = SVC()
    with pytest.raises(MemoryError) as caught:  # whose traceback is still held
        distributed.fit(model, lazy(X), Y)
    assert not held_keys(client), caught
    assert not hasattr(model, "classes_")
