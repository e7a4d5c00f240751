import os

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, model_selection, tree
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastclf import SVC, GridSearchCV, KNeighborsClassifier, distributed

from ..samples import clusters
from ..search.oracle import split_scores

X, Y = clusters(150, spread=0.8)
FRAME = pd.DataFrame(X, columns=list("abcdefg"))
SCALER = make_column_transformer((StandardScaler(), ["a", "c", "d"]))


def on_cluster(search, X=X, **params):
    with joblib.parallel_config(backend="dask"):
        return search.fit(X, Y, **params)


class Counted(np.ndarray):
    """Counts how often this process pickles it."""

    n_sent = 0

    def __reduce_ex__(self, protocol):
        Counted.n_sent += 1
        return np.asarray(self).__reduce_ex__(protocol)


@pytest.mark.parametrize(
    ("model", "grid", "rows"),
    [
        (SVC(tol=1e-6), {"C": [0.1, 1, 10], "gamma": [0.03, "scale"]}, X),
        (
            make_pipeline(SCALER, KNeighborsClassifier()),
            {"kneighborsclassifier__n_neighbors": [1, 4, 9]},
            FRAME,
        ),
        (tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, X),
    ],
)
def test_scores_are_those_of_separate_fits(client, model, grid, rows):
    options = {"cv": 3, "scoring": ["accuracy", "f1_macro"], "refit": "accuracy"}
    plain = model_selection.GridSearchCV(model, grid, **options).fit(rows, Y)
    ours = on_cluster(GridSearchCV(model, grid, **options), rows)
    assert_allclose(split_scores(ours), split_scores(plain))
    assert_array_equal(ours.predict(rows), plain.predict(rows))


def test_workers_fit_whole_groups_and_the_rows_are_sent_once(client, monkeypatch):
    monkeypatch.setattr(Counted, "n_sent", 0)
    grid = {"n_neighbors": [1, 3, 5, 7], "p": [1, 2]}
    search = GridSearchCV(KNeighborsClassifier(), grid, cv=3, scoring=lambda *_: os.getpid())
    tasks = len(client.get_task_stream(start=0))
    on_cluster(search, X.view(Counted))
    assert set(split_scores(search).ravel()) <= set(client.run(os.getpid).values())
    assert Counted.n_sent == 1
    assert 0 < len(client.get_task_stream(start=0)) - tasks <= 2 * 3


def test_routed_weights_reach_the_workers(client):
    weights, grid = 1 + np.arange(len(Y)) % 5, {"max_depth": [1, 3]}
    with config_context(enable_metadata_routing=True):
        model = tree.DecisionTreeClassifier(random_state=0).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        plain = model_selection.GridSearchCV(model, grid).fit(X, Y, sample_weight=weights)
        ours = on_cluster(GridSearchCV(model, grid), sample_weight=weights)
    assert_allclose(split_scores(ours), split_scores(plain))


def test_failures_and_the_bar_reach_the_client(client, capsys):
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [0, 3]}, error_score=2, verbose=1)
    with pytest.warns(FitFailedWarning, match="5 fits failed out of a total of 10"):
        assert on_cluster(search).best_params_ == {"n_neighbors": 3}
    assert "10/10 fits" in capsys.readouterr().err
    with pytest.raises(ValueError, match="n_neighbors"):
        on_cluster(search.set_params(error_score="raise"))


def test_a_search_predicts_on_chunks_and_says_how_to_fit():
    search, chunks = (
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 9]}),
        da.from_array(X, 50),
    )
    with pytest.raises(ValueError, match=r"parallel_config\(backend='dask'\)"):
        distributed.fit(search, chunks, Y)
    assert_array_equal(distributed.predict(search.fit(X, Y), chunks).compute(), search.predict(X))
