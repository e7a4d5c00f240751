"""Forests from chunks are the local ones, whether or not a worker has room for all rows."""

import re
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastclf import ExtraTreesClassifier, RandomForestClassifier, distributed
from fastclf.distributed._forest import fit, memory, whole

from .chunks import X as FINITE
from .chunks import Y, held_keys, lazy
from .kills import a_worker_dies

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random(FINITE.shape) < 0.05, np.nan, FINITE)
X[:, 0], X[:, 1] = FINITE[:, 0] > 0, np.arange(400) % 97 == 0  # of two values, and nearly constant
WEIGHTS = RANDOM.random(400) * (np.arange(400) > 90) * (np.arange(400) % 7 > 0)
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
SAMPLED = [
    RandomForestClassifier(7, max_samples=60),
    RandomForestClassifier(7, max_samples=0.15, class_weight="balanced", min_samples_leaf=0.01),
    RandomForestClassifier(7, max_samples=60, class_weight={"b": 0}, min_impurity_decrease=0.01),
    RandomForestClassifier(7, max_samples=60, class_weight="balanced_subsample", ccp_alpha=0.01),
    ExtraTreesClassifier(7, bootstrap=True, max_samples=60, min_weight_fraction_leaf=0.05),
]
WHOLE = [
    RandomForestClassifier(60, max_depth=4, oob_score=True, class_weight="balanced"),
    ExtraTreesClassifier(3, class_weight="balanced_subsample", max_leaf_nodes=9),
    ExtraTreesClassifier(1),
]


@pytest.fixture(autouse=True)
def _own_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def small_workers(monkeypatch):
    """Let there be room for about 200 rows."""
    monkeypatch.setattr(memory, "_workers", lambda: [(250_000, 1), (10**9, 4)])
    monkeypatch.setattr(fit, "whole_rows", None)


@pytest.fixture(params=["whole", "sampled"])
def route(request):
    if request.param == "sampled":
        request.getfixturevalue("small_workers")
    return request.param


def forest(**params):
    return RandomForestClassifier(
        **{"n_estimators": 9, "max_samples": 60, "random_state": 0} | params
    )


def assert_same(model, local):
    for own, expected in zip(model._trees, local._trees, strict=True):
        assert_array_equal(own, expected)
    assert_array_equal(model.predict(X), local.predict(X))
    assert vars(model).keys() == vars(local).keys()
    if local.oob_score:
        assert_array_equal(model.oob_decision_function_, local.oob_decision_function_)
        assert model.oob_score_ == local.oob_score_


def fit_both(model, layout, weights):
    model = clone(model).set_params(random_state=0)
    chunks = lazy(X)[0].rechunk({1: -1}).map_blocks(layout)
    return distributed.fit(model, chunks, Y, weights), clone(model).fit(layout(X), Y, weights)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@LAYOUTS
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize("model", WHOLE + SAMPLED)
def test_rows_that_fit_give_the_local_forest(model, weights, layout):
    model, local = fit_both(model, layout, weights)
    assert_same(model, local)
    assert_array_equal(model.estimators_samples_, local.estimators_samples_)


@LAYOUTS
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize("model", SAMPLED)
def test_samples_of_sorted_rows_give_the_local_forest(small_workers, model, weights, layout):
    model, local = fit_both(model, layout, weights)
    assert_same(model, local)
    if weights is None and model.class_weight in (None, "balanced_subsample"):
        assert_array_equal(model.estimators_samples_, local.estimators_samples_)
    else:
        with pytest.raises(AttributeError, match="estimators_samples_ is unknown"):
            _ = model.estimators_samples_


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (forest(max_samples=None), r"max_samples=\d+"),
        (forest(max_samples=0.9, oob_score=True), r"max_samples=\d+, oob_score=False"),
        (forest(oob_score=True), "oob_score=False"),
        (ExtraTreesClassifier(3, random_state=0), r"bootstrap=True, max_samples=\d+"),
    ],
)
def test_what_cannot_fit_is_refused_with_parameters_that_work(small_workers, model, advice):
    with pytest.raises(ValueError, match=f"400 rows.* Pass {advice}, and") as caught:
        distributed.fit(model, *lazy(X))
    assert not hasattr(model, "classes_")
    words = {"True": True, "False": False}
    for name, value in re.findall(r"(\w+)=(\w+)", str(caught.value)):
        model.set_params(**{name: words[value] if value in words else int(value)})
    assert_same(distributed.fit(model, *lazy(X)), clone(model).fit(X, Y))


def test_warm_start_adds_trees_to_the_same_columns_and_classes(route):
    model = distributed.fit(forest(n_estimators=4, warm_start=True), *lazy(X))
    model.set_params(n_estimators=9)
    with pytest.raises(ValueError, match="X has 3 features"):
        distributed.fit(model, da.from_array(X[:, :3]), Y)
    with pytest.raises(ValueError, match="classes"):
        distributed.fit(model, lazy(X)[0], Y == "b")
    assert len(model) == 4
    assert_same(distributed.fit(model, *lazy(X)), forest().fit(X, Y))
    with pytest.warns(UserWarning, match="does not fit new trees") as caught:
        distributed.fit(model, *lazy(X))
    assert caught[0].filename == __file__
    assert_same(model, forest().fit(X, Y))


def test_warm_start_keeps_the_earlier_trees_their_names_and_their_samples():
    frame = pd.DataFrame(X).add_prefix("c")
    model, local = (forest(warm_start=True).fit(frame[::2], Y[::2]) for _ in range(2))
    for own in model, local:
        own.set_params(n_estimators=20, oob_score=True)
    with pytest.raises(ValueError, match="feature names differ"):
        distributed.fit(model, dd.from_pandas(frame.iloc[:, ::-1], 3), Y)
    distributed.fit(model, dd.from_pandas(frame, 3), Y)
    assert_array_equal(model.oob_decision_function_, local.fit(frame, Y).oob_decision_function_)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, bool])
def test_chunks_of_other_types(route, dtype):
    table = np.abs(9 * FINITE).astype(dtype)
    model, local = distributed.fit(forest(), *lazy(table)), forest().fit(table, Y)
    assert_same(model, local)


def test_bad_input_is_named(route):
    table = X.copy()
    table[333, 2] = np.inf
    with pytest.raises(ValueError, match="infinity, first at row 333, column 2"):
        distributed.fit(forest(), *lazy(table))
    with pytest.raises(ValueError, match="Every row has weight zero"):
        distributed.fit(forest(class_weight={"b": 0}), *lazy(X), Y == "b")
    with pytest.warns(UserWarning, match="only 4 draws") as caught:
        distributed.fit(forest(max_samples=0.01), *lazy(X))
    assert caught[0].filename == __file__


def test_a_bar_counts_the_trees(route, capsys):
    distributed.fit(forest(verbose=1), *lazy(X))
    assert "9/9 trees" in capsys.readouterr().err


def test_a_pipeline_passes_missing_values_on(route):
    frame = pd.DataFrame(X[:, 2:5]).add_prefix("c").assign(kind=np.where(X[:, 0], "u", "v"))
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model, chunks = make_pipeline(columns, forest()), dd.from_pandas(frame.assign(y=Y), 4)
    distributed.fit(model, chunks, "y")
    shares = distributed.predict_proba(model, chunks.drop(columns="y")).compute()
    assert_array_equal(shares, clone(model).fit(frame, Y).predict_proba(frame))


def test_rows_that_come_back_in_another_order_give_no_out_of_bag_score():
    with (
        mock.patch.object(whole, "_order_of", side_effect=range(99)),
        pytest.raises(ValueError, match="another order"),
    ):
        distributed.fit(forest(oob_score=True), *lazy(X))


def test_the_workers_own_limits_count(client):
    limits = [own["memory_limit"] for own in client.scheduler_info()["workers"].values()]
    assert memory._workers() == [(limit - memory._PROCESS_BYTES, 1) for limit in limits]


def test_a_cluster_grows_and_predicts_and_keeps_nothing(route, client):
    model = forest(n_estimators=30, oob_score=route == "whole", class_weight="balanced")
    local = clone(model).fit(X, Y, WEIGHTS)
    assert_same(distributed.fit(model, *lazy(X), WEIGHTS), local)
    assert not held_keys(client)
    assert_array_equal(distributed.predict(model, lazy(X)[0]).compute(), local.predict(X))
    with pytest.raises(ValueError, match="Every row has weight zero"):
        distributed.fit(forest(class_weight={"b": 0}), *lazy(X), Y == "b")
    assert not held_keys(client)


def test_a_worker_that_dies_changes_nothing(route, client):
    model = forest(n_estimators=45, oob_score=route == "whole")
    with a_worker_dies(client, after_rounds=2):
        distributed.fit(model, *lazy(X))
    assert_same(model, clone(model).fit(X, Y))
