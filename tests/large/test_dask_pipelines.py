"""A pipeline that is fitted from the chunks is the one that scikit-learn fits from all rows."""

import pickle

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

from fastclf import (
    LSSVC,
    SVC,
    BayesNetClassifier,
    GaussianNB,
    LinearSVC,
    MultinomialNB,
    Perceptron,
    distributed,
)
from fastclf._base.inputs import as_dense
from fastclf.distributed import _steps
from fastclf.distributed._chunks import Chunks

from .chunks import X, Y, held_keys, lazy, never_read
from .kills import dying_once, losing_a_worker

RANDOM = np.random.default_rng(0)
GAPS = np.where(RANDOM.random(X.shape) < [0.2, 0.2, 0, 0, 0, 0, 0], np.nan, X)
GAPS[:, 2], GAPS[:, 3], GAPS[:300, 1], GAPS[399, 4] = 0.1, X[:, 3] + 1e6, np.nan, np.nan
FRAME = pd.DataFrame(
    {
        "size": GAPS[:, 0],
        "mass": X[:, 1],
        "kind": np.where(np.arange(400) == 333, "rare", np.where(X[:, 2] > 0, "p", Y)),
        "town": RANDOM.choice(np.array([*"abcdef", np.nan], object), 400, p=np.arange(7) / 21),
        "floor": np.where(np.arange(400) == 7, np.nan, RANDOM.poisson(2, 400)),
        "id": np.arange(400) // 2,
        "y": Y,
    }
)
TEXTS = pd.Series([" ".join(RANDOM.choice([*"abc", own], 9) * np.array(2, object)) for own in Y])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Parquet files, each with categories of its own."""
    path = tmp_path_factory.mktemp("rows")
    for at, rows in enumerate(np.split(np.arange(400), [1, 91, 300])):
        FRAME.iloc[rows].astype({"kind": "category"}).to_parquet(path / f"{at}.parquet")
    return path


def assert_same_state(ours, theirs, rtol=1e-9):
    assert vars(ours).keys() == vars(theirs).keys()
    for name, value in vars(theirs).items():
        if name == "indicator_":
            assert_array_equal(*(getattr(own.indicator_, "features_", 0) for own in (ours, theirs)))
        elif isinstance(value, np.ndarray | np.number) and value.dtype.kind in "if":
            assert np.shape(vars(ours)[name]) == value.shape
            assert_allclose(vars(ours)[name], value, rtol, 1e-15)
        else:
            assert repr(vars(ours)[name]) == repr(value)


def fit_step(step, table):
    """Fit one transformer, from a sample so small that it can't be the source of the result."""
    with _steps.fit_transformers([step := clone(step)], Chunks(table, Y, None), 2):
        return step


@pytest.mark.parametrize("form", ["array", "float32", "frame", "sparse"])
@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_mean=False, with_std=False),
        MinMaxScaler((-1, 2)),
        MaxAbsScaler(),
        SimpleImputer(add_indicator=True),
    ],
    ids=repr,
)
def test_a_scaler_learns_from_all_chunks(step, form):
    table = GAPS.astype(np.float32) if form == "float32" else GAPS
    held = lazy(table)[0]
    if form == "frame":
        held = dd.from_pandas(table := pd.DataFrame(table, columns=list("abcdefg")), 5)
    if form == "sparse":
        held, table = held.rechunk({1: -1}).map_blocks(sparse.csr_array), sparse.csr_array(table)
        if getattr(step, "with_mean", isinstance(step, MinMaxScaler)):
            with pytest.raises((TypeError, ValueError), match="sparse"):
                fit_step(step, held)
            return
    rtol = 1e-5 if form == "float32" else 1e-9  # where scikit-learn sums in float32
    assert_same_state(fit_step(step, held), clone(step).fit(table), rtol)


@pytest.mark.parametrize("gap", [0, 1, -1])
def test_an_imputer_takes_any_mark_for_a_gap_and_drops_an_empty_column(gap):
    table = np.column_stack([np.where(np.isnan(GAPS), gap, GAPS), np.full(400, gap)])
    step = SimpleImputer(missing_values=gap, add_indicator=True)
    with pytest.warns(UserWarning, match="without any observed"):
        ours = fit_step(step, da.from_array(table, (90, -1)))
    assert_same_state(ours, step.fit(table))


LISTED = [["b", "none", "p"], list("fedc"), [0.0, 1, 2, 50], [0, 1]]


@pytest.mark.parametrize(
    "step",
    [
        OneHotEncoder(),
        OneHotEncoder(drop="first", sparse_output=False),
        OneHotEncoder(min_frequency=30),
        OneHotEncoder(min_frequency=0.1, max_categories=4),
        OneHotEncoder(max_categories=1),
        OneHotEncoder(max_categories=7, drop=["p", "f", 2, 199]),
        OneHotEncoder(categories=LISTED, min_frequency=3, handle_unknown="infrequent_if_exist"),
        OrdinalEncoder(encoded_missing_value=-1),
        OrdinalEncoder(min_frequency=150),
        OrdinalEncoder(max_categories=3, handle_unknown="use_encoded_value", unknown_value=3),
    ],
    ids=range(10),
)
def test_an_encoder_learns_from_all_chunks(step, folder):
    columns = ["kind", "town", "floor", "id"]
    ours, local = fit_step(step, dd.read_parquet(folder)[columns]), clone(step).fit(FRAME[columns])
    assert_same_state(ours, local)
    assert_array_equal(*(as_dense(own.transform(FRAME[columns])) for own in (ours, local)))


def test_pandas_na_is_a_missing_value():
    table = FRAME[["town", "town", "floor"]].set_axis(["text", "category", "number"], axis=1)
    held = dd.from_pandas(table.convert_dtypes(), 3).astype({"category": "category"})
    branches = (OneHotEncoder(), [0, 1]), (SimpleImputer(missing_values=pd.NA), [2])
    step = make_column_transformer(*branches, sparse_threshold=0)
    ours = distributed.transform(fit_step(step, held), held).compute()
    assert_allclose(ours, step.fit_transform(table))


@pytest.mark.parametrize("types", [object, ["object", "category"], "string"], ids=str)
def test_a_selector_finds_the_text_that_dask_has_converted(types):
    step = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include=types)),
        (StandardScaler(), make_column_selector(dtype_exclude=types)),
    )
    held = dd.from_pandas(FRAME[["mass", "kind", "town"]].astype({"kind": object}), 3)
    model = distributed.fit(make_pipeline(step, LSSVC(kernel="linear")), held, Y)
    assert [columns for *_, columns in model[0].transformers_] == [["kind", "town"], ["mass"]]
    assert step.transformers[0][2].dtype_include == types


def test_a_frozen_step_stays_as_it_is():
    scaler = StandardScaler().fit(X[:50])
    model = distributed.fit(make_pipeline(FrozenEstimator(scaler), GaussianNB()), *lazy())
    expected = GaussianNB().fit(StandardScaler().fit(X[:50]).transform(X), Y)
    assert_allclose(model[1].theta_, expected.theta_)


def by_column(**options):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return ColumnTransformer(
        [
            ("numbers", numbers, ["size", "floor"]),
            ("kinds", OneHotEncoder(), make_column_selector(dtype_include="category")),
            ("towns", OneHotEncoder(min_frequency=25), ["town"]),
            ("nothing", MinMaxScaler(), []),
            ("id", "drop", ["id"]),
        ],
        **options,
    )


PIPELINES = {
    "dense": make_pipeline(by_column(), LinearSVC(tol=1e-12)),
    "sparse": make_pipeline(
        by_column(sparse_threshold=1, remainder="passthrough"),
        MaxAbsScaler(),
        LSSVC(kernel="linear"),
    ),
    "svc": make_pipeline(by_column(), SVC(tol=1e-9)),
    "nested": make_pipeline(
        make_pipeline(by_column(remainder=MinMaxScaler(), sparse_threshold=0), "passthrough"),
        make_pipeline(make_union(PCA(2), StandardScaler(), "passthrough"), GaussianNB()),
    ),
    "frames": make_pipeline(
        make_column_transformer((MinMaxScaler(), ["mass"]), ("passthrough", ["kind", "town"])),
        BayesNetClassifier(),
    ).set_output(transform="pandas"),
}


@pytest.mark.parametrize("is_kept", [True, False])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_from_parquet_is_the_local_one(name, is_kept, folder, monkeypatch):
    monkeypatch.setattr(_steps, "_KEPT_SHARE", is_kept)
    held, table = dd.read_parquet(folder), FRAME.drop(columns="y").astype({"kind": "category"})
    weights, local = np.arange(400) % 3, clone(PIPELINES[name])
    last = [key for key in local.get_params() if key.endswith("n_jobs")][-1]
    local.fit(table, Y, **{last.replace("n_jobs", "sample_weight"): weights})
    model = distributed.fit(clone(local), held, "y", weights)

    assert joblib.hash(clone(model)) == joblib.hash(clone(local))
    assert "_Fitted" not in str(pickle.dumps(model))
    assert_array_equal(model[0].get_feature_names_out(), local[0].get_feature_names_out())
    assert type(model[0].transform(table)) is type(local[0].transform(table))
    method = "predict_proba" if hasattr(local, "predict_proba") else "decision_function"
    expected, features = getattr(local, method)(table), held.drop(columns="y")
    assert_allclose(getattr(model, method)(table), expected, atol=1e-6)
    assert_allclose(getattr(distributed, method)(model, features).compute(), expected, atol=1e-6)
    assert distributed.predict(model, features).compute().tolist() == local.predict(table).tolist()
    assert_allclose(distributed.score(model, held, "y", weights), local.score(table, Y, weights))


@pytest.mark.parametrize("excess", [-1e-6, 1e-6])
def test_sparse_or_dense_goes_by_all_rows(excess):
    table = np.random.default_rng(0).random((4000, 5)) < np.linspace(0, 0.6, 4000)[:, None]
    branch = FunctionTransformer(sparse.csr_array), [0, 1, 2, 3, 4]
    step = make_column_transformer(branch, sparse_threshold=table.mean() + excess)
    model = make_pipeline(step, MultinomialNB())
    distributed.fit(model, da.from_array(table * 1.0, (200, -1)), np.arange(4000) % 2)
    assert step.sparse_output_ == (excess > 0) == clone(step).fit(table * 1.0).sparse_output_


def test_branches_share_their_passes(folder):
    reads = []
    held = dd.read_parquet(folder).partitions[2]
    held = held.map_partitions(lambda own: reads.append(1) or own, meta=held._meta)
    distributed.fit(make_pipeline(by_column(sparse_threshold=0), LinearSVC()), held, "y")
    assert len(reads) == 5  # the length, a sample, two steps deep, and the transform


class Witness(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_, self.labels_ = X[:, 0], y
        return self

    def transform(self, X):
        return X


def test_other_steps_learn_from_a_sample_across_the_chunks_with_every_class():
    numbers = np.arange(20000)
    labels = np.where(numbers == 12345, 9, numbers // 5000)
    table = da.from_array(numbers[:, None] * 1.0, ((10000, 0, *[500] * 20), 1))
    step = distributed.fit(make_pipeline(Witness(), GaussianNB()), table, labels, sample_size=400)[
        0
    ]
    assert len(set(step.rows_)) == 401
    assert_array_equal(step.labels_, labels[step.rows_.astype(int)])
    assert_allclose(np.bincount(step.labels_)[[0, 1, 2, 3, 9]], [100] * 4 + [1], rtol=0.25)


def test_a_step_gets_the_weights_if_it_asks():
    weights = np.arange(400) % 3 * (np.arange(400) > 95)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = (
            own.set_fit_request(sample_weight=True) for own in (StandardScaler(), GaussianNB())
        )
        local = make_pipeline(*steps).fit(X, Y, sample_weight=weights)
    assert_same_state(distributed.fit(clone(local), *lazy(), weights)[0], local[0])


def test_steps_give_frames_where_the_clients_setting_says_so():
    table = FRAME[["size", "mass"]]
    steps = SimpleImputer(), make_column_transformer((StandardScaler(), ["mass"])), GaussianNB()
    with sklearn.config_context(transform_output="pandas"):
        local, held = make_pipeline(*steps).fit(table, Y), dd.from_pandas(table, 3)
        model = distributed.fit(clone(local), held, Y)
        shares = distributed.predict_proba(model, held).compute()
        assert_allclose(shares, local.predict_proba(table))
        assert distributed.score(model, held, Y) == pytest.approx(local.score(table, Y))


@pytest.mark.parametrize("form", ["series", "array", "column"])
def test_documents(form):
    steps = HashingVectorizer(n_features=2**12, alternate_sign=False), TfidfTransformer()
    table, held = TEXTS, dd.from_pandas(TEXTS, 3)
    if form == "array":
        held = da.from_array(TEXTS.to_numpy(str), 150)
    if form == "column":
        steps = [make_column_transformer((make_pipeline(*steps), "text"))]
        table, held = table.to_frame("text"), held.to_frame("text")
    local = make_pipeline(*steps, MultinomialNB()).fit(table, Y)
    model = distributed.fit(clone(local), held, Y)
    assert_allclose(distributed.predict_proba(model, held).compute(), local.predict_proba(table))
    assert list(distributed.predict(model, held).compute()) == list(local.predict(table))
    assert distributed.score(model, held, Y) == pytest.approx(local.score(table, Y))


def test_a_step_that_works_in_place_leaves_the_chunks_alone():
    held = da.from_array(X.copy(), (150, -1)).persist()
    model = distributed.fit(make_pipeline(StandardScaler(copy=False), GaussianNB()), held, Y)
    distributed.predict(model, held).compute()
    assert_array_equal(held.compute(), X)


def test_a_failed_fit_leaves_the_pipeline_and_the_workers_as_they_were(client):
    model = make_pipeline(StandardScaler(), LinearSVC()).fit(X, Y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="NaN, first at row") as failure:
        distributed.fit(model, *lazy(GAPS))
    assert_array_equal(model.decision_function(X), before)
    assert failure.traceback
    assert not held_keys(client)


def test_a_warm_start_goes_on():
    last = Perceptron(max_iter=2, tol=None, warm_start=True)
    for _ in range(2):
        distributed.fit(make_pipeline(StandardScaler(), last), *lazy())
    assert len(last.loss_curve_) == 4


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "GaussianNB .* {'kind': 'category', 'town': 'string'}.*OneHotEncoder"),
        ([StandardScaler()], "StandardScaler .*'kind'.*'town'"),
        ([make_column_transformer((SimpleImputer(), ["size", "town"]))], "Imputer .* {'town'"),
        (
            [make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")],
            "GaussianNB .* {'town': 'string'}",
        ),
    ],
)
def test_text_is_refused_before_any_task_runs(steps, message, folder):
    held = dd.read_parquet(folder)
    held = held.map_partitions(never_read, meta=held._meta)
    model = make_pipeline(*steps, GaussianNB()) if steps else GaussianNB()
    with pytest.raises(ValueError, match=message):
        distributed.fit(model, held, "y")
    model.fit(FRAME.drop(columns="y").assign(kind=1, town=2).fillna(0), Y)
    with pytest.raises(ValueError, match=message):
        distributed.score(model, held, "y")
    with pytest.raises(ValueError, match=message):
        distributed.predict(model, held.drop(columns="y"))


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, folder, tmp_path):
    model, held = PIPELINES["dense"], dd.read_parquet(folder)
    expected = distributed.fit(clone(model), held, "y")
    # Each of the four chunks is read five times, last of all to be transformed and kept.
    held = held.map_partitions(dying_once(tmp_path / "reads", 20), meta=held._meta)
    with losing_a_worker(client):
        assert_array_equal(distributed.fit(clone(model), held, "y")[1].coef_, expected[1].coef_)
