"""`NearestNeighbors`, and above all the search within a radius on each route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors

from fastclf import NearestNeighbors
from fastclf._base import memory
from fastclf.neighbors import _index, _searches
from fastclf.reference import neighbors as reference

from ..samples import clusters

X = clusters(900, 9, zeros=0.05)[0]
X, QUERIES = X[:700], X[700:]


def assert_same(actual, expected):
    for ours, theirs, compare in zip(
        actual, expected, (assert_allclose, assert_array_equal), strict=True
    ):
        assert list(map(len, ours)) == list(map(len, theirs))
        compare(np.concatenate(ours), np.concatenate(theirs))


def assert_finds(model, queries, radius, expected):
    assert_same(model.radius_neighbors(queries, radius, sort_results=True), expected)
    orders = [rows.argsort() for rows in expected[1]]
    by_row = [[own[order] for own, order in zip(part, orders, strict=True)] for part in expected]
    assert_same(model.radius_neighbors(queries, radius), by_row)


def take_route(monkeypatch, route):
    monkeypatch.setattr(_index.Index, "_prefers_tree", lambda *_: route == "tree")
    monkeypatch.setattr(_index.Index, "_prefers_scan", lambda *_: route == "scan")
    monkeypatch.setattr(_index, "_dense_enough", lambda *_: 1)
    return sparse.csr_array if route == "sparse" else np.asarray


ROUTES = [("tile", "euclidean"), ("tile", "cosine")] + [
    (route, metric)
    for route in ("scan", "tree", "sparse")
    for metric in ("euclidean", "cosine", "cityblock", "chebyshev", "hamming")
]


@pytest.mark.parametrize(("route", "metric"), ROUTES)
@pytest.mark.usefixtures("eager_threads")
def test_radii_that_hold_no_row_to_all_rows(route, metric, monkeypatch):
    container = take_route(monkeypatch, route)
    monkeypatch.setattr(_index, "BATCH_VALUES", 40000)
    monkeypatch.setattr(_searches, "_BUDGET", 1e6)
    distances = reference.exact_neighbours(X, QUERIES, len(X), metric)[0]
    radii = distances[np.arange(200), np.linspace(0, 699, 200, dtype=int)] + 1e-9
    radii[:4] = 0, np.inf, distances[2, 255] + 1e-9, distances[3, 256] + 1e-9
    expected = reference.exact_radius_neighbours(X, QUERIES, radii, metric)
    for n_jobs in 1, 3:
        model = NearestNeighbors(metric=metric, n_jobs=n_jobs).fit(container(X))
        assert_finds(model, container(QUERIES), radii, expected)


@pytest.mark.parametrize(("route", "metric"), [own for own in ROUTES if own[1] != "cosine"])
@pytest.mark.parametrize("radius", [0, 1, 2])
def test_the_boundary_counts_and_so_do_copies(route, metric, radius, monkeypatch):
    container, grid = take_route(monkeypatch, route), np.maximum(X[:, :3].round(), 0)
    model = NearestNeighbors(metric=metric, radius=radius).fit(container(grid))
    expected = reference.exact_radius_neighbours(grid, grid[:50], radius, metric)
    assert_finds(model, container(grid[:50]), None, expected)


@pytest.mark.parametrize("route", ["tile", "scan", "tree", "sparse"])
def test_many_crowded_queries_are_mostly_searched_once(route, monkeypatch):
    container, queries = take_route(monkeypatch, route), np.vstack([X, QUERIES])
    model, fill, sizes = NearestNeighbors().fit(container(X)), _index.Index._fill, []
    monkeypatch.setattr(
        _index.Index, "_fill", lambda *own: sizes.append(own[2].shape[0]) or fill(*own)
    )
    radius = np.median(reference.exact_neighbours(X, QUERIES, 400, "euclidean")[0][:, -1])
    found = model.radius_neighbors(container(queries), radius, sort_results=True)
    assert_same(found, reference.exact_radius_neighbours(X, queries, radius, "euclidean"))
    assert sum(sizes) < 1.2 * len(queries)


@pytest.mark.parametrize("values", [[0, 5e-324, 1e-310], [0, 1, 1.7e308], [1, 2, 1e9]])
def test_distances_of_any_range_are_sorted(values):
    distances = np.random.default_rng(0).choice(values, 200)
    model = NearestNeighbors(metric=lambda a, b: distances[int(max(a[0], b[0]))])
    [rows] = model.fit(np.arange(200)[:, None]).radius_neighbors([[0]], np.inf, False, True)
    assert_array_equal(rows, distances.argsort(kind="stable"))


@pytest.mark.parametrize(("dtype", "n_columns"), [(np.uint8, 70), (np.float32, 600)])
@pytest.mark.parametrize("n_queries", [1, 100])
@pytest.mark.usefixtures("eager_threads")
def test_bytes_and_wide_rows_on_the_tile(dtype, n_columns, n_queries, monkeypatch):
    take_route(monkeypatch, "tile")
    monkeypatch.setattr(_index, "_FIRST_CAPACITY", 4)
    rows = np.random.default_rng(0).integers(256, size=(500, n_columns)).astype(dtype)
    radius = np.median(reference.exact_neighbours(rows, rows, 9, "euclidean")[0][:, -1])
    expected = reference.exact_radius_neighbours(rows, rows[:n_queries], radius, "euclidean")
    model = NearestNeighbors(radius=radius, n_jobs=4).fit(rows)
    assert_finds(model, rows[:n_queries], None, expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"p": 3}, {"metric": "cosine", "radius": 0.2}, {"metric": lambda a, b: abs(a - b).max()}],
)
@pytest.mark.parametrize("queries", [None, QUERIES[:20]])
def test_against_scikit_learn(options, queries, monkeypatch):
    monkeypatch.setattr(_index, "BATCH_VALUES", 9000)
    ours, theirs = (
        cls(**{"radius": 3} | options).fit(X[:99] + np.sin(np.arange(99 * 9)).reshape(99, 9))
        for cls in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_same(ours.kneighbors(queries), theirs.kneighbors(queries))
    for mode in "connectivity", "distance":
        for method in "kneighbors_graph", "radius_neighbors_graph":
            own, expected = (getattr(model, method)(queries, mode=mode) for model in (ours, theirs))
            assert type(own) is type(expected)
            assert own.nnz == expected.nnz > 0
            assert_allclose(own.toarray(), expected.toarray())


def test_only_the_stored_ones_of_sparse_distances_count():
    graph = NearestNeighbors(n_neighbors=9).fit(X).kneighbors_graph(mode="distance")
    ours, theirs = (
        cls(metric="precomputed", radius=2.5).fit(graph).radius_neighbors(graph, sort_results=True)
        for cls in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_same(ours, theirs)


@pytest.mark.parametrize("unit", [1e-250, 1, 1e250])
def test_the_cosine_against_the_reference_in_any_unit(unit):
    ours = NearestNeighbors(metric="cosine").fit(unit * X).kneighbors(unit * QUERIES)
    assert_same(ours, reference.NearestNeighbors().fit(X).kneighbors(QUERIES))


@pytest.mark.parametrize("route", ["tile", "scan", "tree", "sparse"])
def test_rows_at_right_angles_tie_at_a_cosine_distance_of_one(route, monkeypatch):
    container, words = take_route(monkeypatch, route), np.where(X > 1, X, 0)[:200]
    model = NearestNeighbors(metric="cosine").fit(container(words))
    distances, rows = model.kneighbors(container(words), 200)
    assert_array_equal(np.argwhere(words @ words.T == 0)[:, 1], rows[distances == 1])
    assert model.radius_neighbors_graph(container(words), 1).nnz == 200**2
    assert model.radius_neighbors_graph(container(-words), 2).nnz == 200**2


def test_unit_rows_beyond_memory_are_refused(monkeypatch):
    model = NearestNeighbors(metric="cosine").fit(X)
    monkeypatch.setattr(memory, "memory_limit", lambda: X.nbytes)
    with pytest.raises(ValueError, match="unit length would need"):
        model.kneighbors(X[:1])


def test_equally_many_neighbours_still_come_as_objects():
    rows = NearestNeighbors().fit([[0], [5]]).radius_neighbors([[0], [5]], return_distance=False)
    assert (rows.dtype, rows.shape) == (object, (2,))


@pytest.mark.parametrize("radius", [-1, np.nan, "1", [1, 2]])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(ValueError, match="radius must be"):
        NearestNeighbors().fit(X).radius_neighbors(QUERIES, radius)


def test_a_result_beyond_memory_is_refused(monkeypatch):
    model = NearestNeighbors(radius=np.inf).fit(X)
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**6)
    with pytest.raises(ValueError, match=r"would need .* lower the radius"):
        model.radius_neighbors()


def test_a_metric_that_changes_its_mind_is_refused():
    calls = iter(range(10**6))
    model = NearestNeighbors(metric=lambda a, b: 2.0 * (next(calls) < 400)).fit(X)
    with pytest.raises(ValueError, match="the same distance"):
        model.radius_neighbors(X[:1])
