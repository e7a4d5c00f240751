"""Rows that are screened as bytes or as projections have their exact neighbours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastclf import NearestNeighbors
from fastclf.neighbors._index import Index
from fastclf.neighbors._screens import ByteScreen, ProjectionScreen, Screen

projected = pytest.mark.parametrize("screen", [ProjectionScreen], ids=["projected"])


@pytest.fixture
def screen():
    return ByteScreen


@pytest.fixture
def outcomes(screen, monkeypatch):
    """Whether each search through the screen was seen through."""
    found, run = [], Screen.run
    monkeypatch.setattr(Screen, "run", lambda *a: found.append(run(*a)) or found[-1])
    monkeypatch.setattr(Index, "_prefers_tree", lambda *_: False)
    monkeypatch.setattr(Index, "_prefers_scan", lambda *_: False)
    monkeypatch.setattr(Index, "_repays", lambda _, kind, n_to_come: kind is screen)
    return found


@pytest.fixture
def no_limit(screen, monkeypatch):
    monkeypatch.setattr(screen, "saved_cycles", staticmethod(lambda *_: 1e12))


def table(kind, n_columns):
    random = np.random.default_rng(n_columns)
    X = random.normal(size=(3050, n_columns))
    if kind == "ties":
        X = np.rint(X)
    elif kind == "half steps":  # which rounding moves the most
        X = random.integers(4, size=X.shape) + 0.5 + 1e-9 * X
        X[0], X[1] = 0, 255
    elif kind == "outlier":
        X[5, 0] = 300
    elif kind == "far queries":
        X[3000:] += np.geomspace(1, 1e6, 50)[:, None] * np.sign(X[3000:])
    elif kind == "far origin":
        X += 1e9
    elif kind in ("tiny", "huge"):
        X *= 1e-120 if kind == "tiny" else 1e120
    elif kind == "constant":
        X[:3000] = 7
    return X[:3000], X[3000:]


def assert_nearest(X, queries, k, n_jobs=1, **metric):
    distances, rows = (
        NearestNeighbors(n_neighbors=k, n_jobs=n_jobs, **metric).fit(X).kneighbors(queries)
    )
    expected = cdist(queries.astype(float), X.astype(float), **metric)
    assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-11)
    assert_allclose(distances, np.take_along_axis(expected, rows, axis=1), rtol=1e-11)
    return rows, expected.argsort(kind="stable")[:, :k]


@pytest.mark.usefixtures("no_limit", "eager_threads")
@pytest.mark.parametrize(("n_columns", "k", "n_jobs"), [(9, 5, 1), (37, 1, 3), (130, 20, 2)])
@pytest.mark.parametrize(
    "kind",
    ["ties", "half steps", "outlier", "far queries", "far origin", "tiny", "huge", "constant"],
)
def test_no_neighbour_and_no_tie_is_missed(kind, n_columns, k, n_jobs, outcomes):
    assert_array_equal(*assert_nearest(*table(kind, n_columns), k, n_jobs))
    assert outcomes == [True, True]  # the trial, and the search


@pytest.mark.usefixtures("no_limit")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "metric", [{"metric": "cosine"}, {"metric": "minkowski", "p": 1.5}], ids=str
)
def test_metrics_that_the_euclidean_bounds(metric, dtype, outcomes):
    X, queries = table("normal", 40)
    assert_nearest(X.astype(dtype), queries, 5, **metric)
    assert outcomes == [True, True]


def test_bytes_that_prune_nothing_give_way_to_floats(outcomes):
    X, queries = table("normal", 40)
    X[5, 0] = 1e6
    assert_array_equal(*assert_nearest(X, queries, 5))
    assert outcomes == [False]


def test_later_queries_that_bytes_cannot_prune_are_searched_again(outcomes):
    X, queries = table("normal", 200)
    model = NearestNeighbors().fit(X := 0.01 * X + X[:30].repeat(100, axis=0))
    model.kneighbors(X[:50])
    rows = model.kneighbors(queries := 100 * queries, return_distance=False)
    assert_array_equal(rows, cdist(queries, X).argsort()[:, :5])
    assert outcomes == [True, True, False]


@pytest.mark.parametrize("k", [1, 5, 40])
def test_a_survey_bounds_true_bytes_too(k):
    X = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (20050, 64))
    assert_array_equal(*assert_nearest(X[:20000], X[20000:], k))


def few_directions(dtype, origin=1.0, unit=1.0):
    """Whole numbers in a subspace, whose distances tie, and which a projection only rounds."""
    random = np.random.default_rng(0)
    X = random.integers(3, size=(3050, 8)) @ random.integers(4, size=(8, 100))
    X = (origin + unit * X).astype(dtype)
    return X[:3000], X[3000:]


@projected
@pytest.mark.usefixtures("no_limit", "eager_threads")
@pytest.mark.parametrize(("k", "n_jobs"), [(1, 3), (20, 1)])
@pytest.mark.parametrize(
    ("dtype", "origin", "unit"),
    [
        ("u1", 0, 1),
        ("f4", 0, 2.0**-90),
        ("f4", 0, 2.0**80),
        ("f4", 2.0**23, 1),
        ("f8", 0, 1),
        ("f8", 2.0**50, 1),
    ],
)
def test_projections_miss_no_neighbour_and_no_tie(dtype, origin, unit, k, n_jobs, outcomes):
    assert_array_equal(*assert_nearest(*few_directions(dtype, origin, unit), k, n_jobs))
    assert outcomes == [True, True]


@projected
@pytest.mark.usefixtures("no_limit")
@pytest.mark.parametrize(
    "metric", [{}, {"metric": "cosine"}, {"metric": "minkowski", "p": 1.5}], ids=str
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_projections_bound_queries_outside_their_subspace(metric, dtype, outcomes):
    X, queries = few_directions(dtype)
    noise = np.random.default_rng(0).normal(size=queries.shape)
    assert_nearest(X, queries + noise * np.geomspace(1, 1e6, 50)[:, None], 5, **metric)
    assert outcomes == [True, True]


@projected
@pytest.mark.usefixtures("no_limit")
@pytest.mark.parametrize("fault", ["noise", "wide noise", "constant", "huge row", "huge query"])
def test_projections_give_way_on_rows_that_do_not_suit_them(fault, outcomes):
    X, queries = few_directions(np.float32)
    if fault in ("noise", "constant"):
        X = np.random.default_rng(0).random(X.shape) * (fault == "noise") + 1
    elif fault == "wide noise":  # of which the directions hold all that they were fitted to
        X, queries = np.split(np.random.default_rng(0).random((1600, 600)), [1595])
    else:
        (X if fault == "huge row" else queries)[1] = 3e38
    assert_nearest(X, queries, 5)
    assert outcomes[-1:] == [False]
