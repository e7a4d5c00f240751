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
from fastclf import (
    LSSVC,
    BayesNetClassifier,
    GaussianNB,
    LinearSVC,
    MLPClassifier,
    NearestCentroid,
    Perceptron,
    distributed,
)
from fastclf._core.pool import workers

from ..contracts.models import scores
from ..samples import clusters
from .chunks import EXACT, X, Y, lazy
from .kills import dying_once, losing_a_worker


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.usefixtures("client")
def test_an_exact_fit_is_the_local_one(name):
    weights = np.arange(len(Y)) % 3 * (np.arange(len(Y)) > 95)
    model = distributed.fit(clone(EXACT[name]), *lazy(), da.from_array(weights, 77))
    local = clone(EXACT[name]).fit(X, Y, weights)
    assert_allclose(scores(model, X), scores(local, X), atol=1e-6)
    assert_array_equal(model.classes_, local.classes_)
    assert_array_equal(getattr(model, "support_", 0), getattr(local, "support_", 0))
    assert vars(model).keys() == vars(local).keys()


def test_workers_start_no_threads_of_their_own(client):
    table, labels = clusters(18000, 60)
    model = distributed.fit(GaussianNB(), da.from_array(table, (9000, 60)), labels)
    distributed.predict(model, da.from_array(table, (9000, 60))).compute()
    assert set(client.run(lambda: workers._workers._n_started).values()) == {0}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_worker_that_dies_in_mid_fit_changes_nothing(container, client, tmp_path):
    table = da.from_array(X, (100, -1)).map_blocks(container)
    expected = distributed.fit(LinearSVC(), table, Y)
    table = table.map_blocks(dying_once(tmp_path / "reads", 14), meta=table._meta)
    with losing_a_worker(client):
        assert_array_equal(distributed.fit(LinearSVC(), table, Y).coef_, expected.coef_)


@pytest.mark.usefixtures("client")
def test_frames_with_text_gaps_and_unknown_lengths():
    frame = pd.DataFrame(
        {
            "size": X[:, 0],
            "kind": np.array(["a", "b", None])[(X[:, 1] > 0) + (X[:, 2] > 1) * 1],
            "y": Y,
        }
    )
    held = dd.from_pandas(frame, npartitions=5)
    held, frame = (own[own["y"] != "b"] for own in (held, frame))
    columns = ["size", "kind"]
    model = distributed.fit(
        BayesNetClassifier("tree"), held[columns], held["y"].repartition(npartitions=2)
    )
    local = BayesNetClassifier("tree").fit(frame[columns], frame["y"])
    expected = pd.DataFrame(local.predict_proba(frame[columns]), frame.index, local.classes_)
    pd.testing.assert_frame_equal(
        distributed.predict_proba(model, held[columns]).compute(), expected, check_column_type=False
    )
    assert (
        distributed.predict(model, held[columns]).compute().tolist()
        == local.predict(frame[columns]).tolist()
    )


def test_arrays_of_unknown_length():
    table, labels = lazy()
    is_kept = table[:, 0] > -1
    model = distributed.fit(GaussianNB(), table[is_kept], labels[is_kept])
    local = GaussianNB().fit(X[X[:, 0] > -1], Y[X[:, 0] > -1])
    assert_allclose(
        distributed.predict_proba(model, table[is_kept]).compute(),
        local.predict_proba(X[X[:, 0] > -1]),
    )


@pytest.mark.parametrize(
    "model", [LinearSVC(C=0.1, tol=1e-12), LSSVC(kernel="linear"), fastclf.BernoulliNB()], ids=repr
)
def test_wide_sparse_chunks(model):
    table, labels = clusters(60, 1100, 2, zeros=0.98)
    held = da.from_array(table, (25, -1)).map_blocks(sparse.csr_matrix)
    expected = scores(clone(model).fit(table, labels), table)
    assert_allclose(scores(distributed.fit(model, held, labels), table), expected, atol=1e-5)
    assert_array_equal(distributed.predict(model, held).compute(), model.predict(table))


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (LSSVC(), "n_centers"),
        (LinearSVC(loss="hinge"), "squared_hinge"),
        (NearestCentroid("manhattan"), "euclidean"),
        (MLPClassifier(solver="lbfgs"), "adam"),
        (Perceptron(early_stopping=True), "early_stopping=False"),
        (fastclf.DecisionTreeClassifier(), "DecisionTreeClassifier .* RandomForestClassifier"),
        (fastclf.ExtraTreeClassifier(), "ExtraTreeClassifier .* ExtraTreesClassifier"),
        (fastclf.SGDClassifier(), "LogisticRegression or LinearSVC"),
        (fastclf.LogisticRegressionCV(), "a sample, and then LogisticRegression"),
        (fastclf.NearestNeighbors(), "KNeighborsClassifier"),
        (fastclf.RidgeClassifierCV(cv=3), "cv=None"),
        (fastclf.OneClassSVM(), "OneClassSVM .* a sample"),
        (fastclf.NuSVC(kernel="precomputed"), "a built-in kernel"),
        (fastclf.Autoencoder(), "Autoencoder .* a sample"),
    ],
)
def test_other_models_are_refused_with_the_nearest_that_scales(model, advice):
    with pytest.raises(ValueError, match=advice):
        distributed.fit(model, *lazy())


@pytest.mark.parametrize(
    "model", [LinearSVC(max_iter=1), Perceptron(max_iter=1), MLPClassifier(max_iter=1)], ids=repr
)
def test_a_warning_points_at_the_caller(model):
    with pytest.warns(ConvergenceWarning) as caught:
        distributed.fit(clone(model), *lazy())
    assert [own.filename for own in caught] == [__file__]


def test_bad_input_leaves_the_earlier_model():
    model, spoiled = GaussianNB().fit(X, Y), X.copy()
    before, spoiled[250, 5] = model.predict_proba(X), np.nan
    for arguments, message in [
        (lazy(spoiled), "NaN, first at row 250, column 5"),
        (lazy(labels=Y[1:]), "X has 400 rows, y has 399"),
        ((*lazy(), np.where(np.arange(400) == 101, -1.0, 1)), "starts at row 91: Negative"),
        ((lazy()[0][:0], Y[:0]), "no rows"),
        ((X, Y), "must be a Dask"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            distributed.fit(model, *arguments)
    assert_array_equal(model.predict_proba(X), before)


def test_labels_keep_their_values_and_masks_across_chunks():
    table, huge = lazy()[0], [5] * 91 + [2**63 + 1] * 209 + [2**63 + 2] * 100
    assert distributed.fit(GaussianNB(), table, huge).classes_.tolist() == sorted(set(huge))
    masked = np.ma.masked_equal(np.where(np.arange(400) == 160, -1, Y == "b"), -1)
    for labels in masked, da.from_array(masked, 150, asarray=False):
        with pytest.raises(ValueError, match=r"starts at row 91: .*masked"):
            distributed.fit(GaussianNB(), table, labels)
