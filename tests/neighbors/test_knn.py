import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import neighbors

from fastclf import KNeighborsClassifier
from fastclf.neighbors._index import Index
from fastclf.neighbors._kernels.distances import EUCLIDEAN
from fastclf.neighbors._searches import KdTreeSearch
from fastclf.reference import neighbors as reference

from ..samples import clusters

METRICS = [
    ("euclidean", {}),
    ("cityblock", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5}),
    ("minkowski", {"p": 0.5}),
    ("minkowski", {"p": 2, "w": np.arange(40.0) % 3}),
    ("cosine", {}),
    ("hamming", {}),
]


@pytest.fixture(params=["brute force", "scan", "tree", "inverted index"])
def _each_search(request, monkeypatch):
    monkeypatch.setattr(Index, "_prefers_tree", lambda *_: request.param == "tree")
    if request.param != "inverted index":

        def prefers_scan(index, *_):
            return request.param == "scan" or index.metric.params.bound_kind != EUCLIDEAN

        monkeypatch.setattr(Index, "_prefers_scan", prefers_scan)
    else:
        monkeypatch.setattr(Index, "_data", property(_as_sparse))


def _as_sparse(index):
    return index.metric.transform(
        sparse.csr_array(index.training.X[index.candidates]), is_query=False
    )


each_search = pytest.mark.usefixtures("_each_search")


def fitted(X, k=5, **options):
    return KNeighborsClassifier(k, **options).fit(X, np.arange(X.shape[0]) % 2)


@each_search
@pytest.mark.parametrize(("metric", "options"), METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_metric_finds_the_exact_neighbours(metric, options, dtype):
    X = clusters(400, 40)[0].astype(dtype)
    found = fitted(X[:333], 7, metric=metric, metric_params=options).kneighbors(X[333:])
    distances, rows = reference.exact_neighbours(X[:333], X[333:], 7, metric, **options)
    assert_array_equal(found[1], rows)
    assert_allclose(found[0], distances, rtol=1e-12)


@each_search
@pytest.mark.parametrize("seed", range(12))
def test_sizes_at_the_edges_of_tiles_and_leaves(seed):
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.choice([1, 31, 33, 63, 64, 65, 700]), random.choice([1, 2, 17, 65])
    X, queries = random.normal(size=(n_rows, n_columns)), random.normal(size=(seed + 1, n_columns))
    k = random.integers(1, n_rows + 1)
    expected = reference.exact_neighbours(X, queries, k, "euclidean")[1]
    assert_array_equal(fitted(X, k).kneighbors(queries)[1], expected)


@each_search
def test_far_from_the_origin():
    X = np.array([[0], [3], [4], [10]]) + 1.7e9
    assert fitted(X, 4).kneighbors(X[[2]])[0].tolist() == [[0, 1, 4, 6]]


@each_search
@pytest.mark.parametrize("unit", [1e-150, 1e-30, 1, 1e30, 1e140])
def test_close_calls_beside_outliers_in_any_unit(unit):
    random = np.random.default_rng(0)
    X = unit * (random.choice([-1e4, 0, 1e4], (300, 1)) + 1e-6 * random.normal(size=(300, 5)))
    queries = np.vstack([X[:40], X[:3] * 1e6])
    distances = fitted(X[40:]).kneighbors(queries)[0]
    expected = np.hypot.reduce(queries[:, None] - X[40:], axis=2)  # whose squares don't underflow
    assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-14)


@each_search
@pytest.mark.parametrize(
    ("p", "unit"),
    [
        *itertools.product([0.5, 1.5, 2, 3], [1e-300, 1e-160, 1e154, 1e306]),
        *itertools.product([60, 1000, 20000], [1e-9, 0.3, 1, 1e9]),
    ],
)
def test_powers_beyond_the_range_of_float64(p, unit):
    X = unit * clusters(46, 4, spread=0.5)[0]
    with np.errstate(divide="ignore"):
        expected = np.exp(logsumexp(p * np.log(abs(X[40:, None] - X[:40])), axis=2) / p)
    distances, rows = fitted(X[:40], p=p).kneighbors(X[40:])
    assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-12)
    assert_allclose(distances, np.take_along_axis(expected, rows, axis=1), rtol=1e-12)


@each_search
def test_the_largest_finite_p_is_chebyshevs_metric():
    X = clusters(200, 6)[0]
    expected = reference.exact_neighbours(X[:150], X[150:], 5, "chebyshev")[0]
    assert_allclose(fitted(X[:150], p=1e308).kneighbors(X[150:])[0], expected, rtol=1e-15)


@each_search
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_ties_go_to_the_earlier_row(algorithm, metric):
    X = np.random.default_rng(0).integers(3, size=(300, 3))
    rows = fitted(X, 40, algorithm=algorithm, metric=metric).kneighbors(X)[1]
    assert_array_equal(rows, reference.exact_neighbours(X, X, 40, metric)[1])


@pytest.mark.parametrize(
    "X",
    [
        np.array(list(itertools.product(range(400), range(500))), float),
        np.ones((200000, 3)),
        np.vstack([np.ones((199999, 3)), np.zeros(3)]),
        1.003 ** np.arange(100000.0)[:, None],
    ],
    ids=["sorted grid", "one point", "all but one", "geometric"],
)
def test_the_kd_tree_stays_shallow_on_its_worst_orders(X):
    model = fitted(X, metric="manhattan")
    rows = model.kneighbors(X[[0, -1]])[1]
    assert_array_equal(rows, reference.exact_neighbours(X, X[[0, -1]], 5, "cityblock")[1])
    assert model._index._tree._depth <= 3 * np.log2(len(X))


@pytest.mark.parametrize(("n_columns", "is_faster"), [(5, True), (30, False)])
def test_many_queries_get_the_tree_only_where_it_prunes(n_columns, is_faster, monkeypatch):
    monkeypatch.setattr(Index, "_repays", lambda *_: False)
    X = np.random.default_rng(0).normal(size=(20000, n_columns))
    index = (model := fitted(X))._index
    model.predict(X[:1])
    assert index._tree is None
    model.predict(X[:9000])
    assert isinstance(index._tree, KdTreeSearch)
    assert index._tree_wins == {5: is_faster}


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_votes_are_scikit_learns(weights):
    X, y = clusters(300, spread=0.5, zeros=0)
    ours, theirs = (
        cls(6, weights=weights).fit(X[:200], y[:200])
        for cls in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    for queries in X[150:], None:
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-6)
        for mode in "connectivity", "distance":
            graphs = (model.kneighbors_graph(queries, 3, mode) for model in (ours, theirs))
            assert_allclose(*(graph.toarray() for graph in graphs), atol=1e-6)


def test_votes_are_the_references():
    X, y = clusters(300, spread=0.5, zeros=0)
    ours, theirs = KNeighborsClassifier(), reference.KNeighborsClassifier()
    assert_array_equal(*(model.fit(X[:200], y[:200]).predict(X) for model in (ours, theirs)))


@pytest.mark.usefixtures("eager_threads")
def test_tied_votes_of_many_classes_go_to_the_first():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    y = np.arange(3000) % 1000
    ours = KNeighborsClassifier(n_jobs=8).fit(X[:3000], y)
    theirs = neighbors.KNeighborsClassifier().fit(X[:3000], y)
    assert_array_equal(ours.predict(X[3000:]), theirs.predict(X[3000:]))
    assert_array_equal(ours.predict_proba(X[3000:]), theirs.predict_proba(X[3000:]))


def test_a_weight_multiplies_the_vote():
    model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], [0, 0, 1, 1], [0, 1, 2, 5])
    assert model.predict_proba([[0]]).tolist() == [[1 / 8, 7 / 8]]
    assert model.kneighbors([[0]], return_distance=False).tolist() == [[1, 2, 3]]


def test_a_row_is_not_its_own_neighbour_even_among_copies():
    rows = fitted(np.zeros((5, 1)), 2).kneighbors()[1]
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_precomputed_and_callable_metrics():
    X, y = clusters(60)
    expected = fitted(X[:40], p=3).kneighbors(X[40:])
    called = fitted(
        X[:40], metric=lambda a, b, p: sum(abs(a - b) ** p) ** (1 / p), metric_params={"p": 3}
    )
    given = KNeighborsClassifier(metric="precomputed").fit(cdist(X[:40], X[:40]), y[:40])
    graph = fitted(X[:40], 9, p=3).kneighbors_graph(X[40:], mode="distance")
    for found in (
        called.kneighbors(X[40:]),
        given.kneighbors(cdist(X[40:], X[:40], "minkowski", p=3)),
        given.kneighbors(graph),
    ):
        assert_allclose(found, expected)
    with pytest.raises(ValueError, match="fewer than 10 neighbours"):
        given.kneighbors(graph, 10)


@each_search
def test_a_row_of_zeros_is_at_right_angles_to_all():
    X = np.array([[0, 0], [1e-200, 0], [0, -1e200]])
    distances = fitted(X, 3, metric="cosine").kneighbors([[0, 0], [1, 0]])[0]
    assert_allclose(distances, [[1, 1, 1], [0, 1, 1]], atol=1e-15)


def test_the_model_keeps_its_own_rows():
    X, y = clusters()
    expected, buffer, model = (
        KNeighborsClassifier().fit(X, y).predict(X),
        X[:60].copy(),
        KNeighborsClassifier(),
    )
    model.partial_fit(buffer, y[:60], classes=[0, 1, 2]).predict(X)
    buffer[:] = X[60:]
    model.partial_fit(sparse.csr_array(buffer), y[60:])
    assert_array_equal(model.predict(X), expected)
    assert len(pickle.dumps(model)) < 2 * X.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 9}, "n_neighbors = 9, n_samples_fit = 8"),
        ({"metric": "mahalanobis"}, "'metric' parameter"),
        ({"metric_params": {"V": 1}}, r"\['V'\]"),
        ({"metric_params": {"w": [1]}}, "all 2 columns"),
        ({"p": 1e-4}, "raise a p below 1"),
        ({"p": 0.01, "metric_params": {"w": [1e-5, 1]}}, "Bring w nearer to 1"),
        ({"metric": "precomputed"}, "must be square"),
        ({"metric": lambda a, b: np.nan}, "never NaN"),
        ({"weights": lambda d: -d}, "finite number"),
        ({"weights": lambda d: 0 * d}, "zero weights"),
    ],
)
def test_refusals(options, message):
    X = np.arange(16.0).reshape(8, 2)
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**options).fit(X, [0, 1] * 4).predict(X)
