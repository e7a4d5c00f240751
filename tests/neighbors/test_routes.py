"""The routes that a size switches on, each at its real size and against NumPy."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclf import KNeighborsClassifier, NearestCentroid
from fastclf._base import centres
from fastclf._base.table import Table
from fastclf._base.threads import pool_for
from fastclf.neighbors import _medians, _searches
from fastclf.neighbors._index import Index
from fastclf.neighbors._kernels.brute import BytePanels, FloatPanels
from fastclf.neighbors._searches import (
    BruteForceSearch,
    InvertedIndexSearch,
    KdTreeSearch,
    ScanSearch,
)
from fastclf.reference.neighbors import exact_neighbours

from ..samples import clusters


@pytest.fixture
def runs(monkeypatch):
    """The search and the number of queries, of each run."""
    calls = []
    for cls in BruteForceSearch, ScanSearch, KdTreeSearch, InvertedIndexSearch:

        def spy(search, pool, batch, *others, run=cls.run):
            calls.append((search, len(batch.rows)))
            return run(search, pool, batch, *others)

        monkeypatch.setattr(cls, "run", spy)
    return calls


@pytest.fixture
def reads(monkeypatch):
    """The rows of each conversion of a memory map."""
    counts, allocate = [], Table._allocate

    def spy(table, n_rows, dtype):
        counts.append(n_rows)
        return allocate(table, n_rows, dtype)

    monkeypatch.setattr(Table, "_allocate", spy)
    return counts


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def assert_exact(X, queries, container=np.asarray, metric="euclidean"):
    """Search for all queries, and check a hundred or so, spread over them."""
    model = KNeighborsClassifier(metric=metric).fit(container(X), np.arange(len(X)) % 2)
    distances, rows = model.kneighbors(queries if container is np.asarray else container(queries))
    checked = slice(None, None, -1 - len(queries) // 100)
    expected = exact_neighbours(X, queries[checked], 5, metric)
    assert_array_equal(rows[checked], expected[1])
    assert_allclose(distances[checked], expected[0], rtol=1e-12)


def test_many_queries_in_few_columns_take_the_kd_tree(runs):
    X = np.random.default_rng(0).normal(size=(29000, 5))
    assert_exact(X[:20000], X[20000:])
    assert [(type(search), count) for search, count in runs] == [
        (KdTreeSearch, 24),  # the trial
        (KdTreeSearch, 9000),
    ]


@pytest.mark.parametrize(
    ("n_columns", "rank", "n_queries", "searches"),
    [
        (4, 4, 1, [KdTreeSearch]),
        (30, 2, 3, [ScanSearch]),
        (30, 2, 240, [BruteForceSearch]),
        (30, 2, 1200, [KdTreeSearch, KdTreeSearch, KdTreeSearch]),
        (30, 30, 1200, [KdTreeSearch, BruteForceSearch]),
    ],
)
def test_fewer_queries_first_try_a_tree_of_some_rows(
    n_columns, rank, n_queries, searches, runs, monkeypatch
):
    monkeypatch.setattr(_searches, "register_width", lambda _: 16)  # the same costs on any CPU
    monkeypatch.setattr(Index, "_repays", lambda *_: False)
    random = np.random.default_rng(0)
    X = random.normal(size=(20000 + n_queries, rank)) @ random.normal(size=(rank, n_columns))
    assert_exact(X[:20000], X[20000:])
    assert [type(search) for search, _ in runs] == searches


@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
@pytest.mark.parametrize(("n_queries", "n_parts"), [(1, 4), (100, 2), (400, 1)])
def test_threads_share_the_rows_for_few_queries(dtype, n_queries, n_parts, monkeypatch):
    X = np.random.default_rng(0).integers(2, size=(80000 + n_queries, 130), dtype=np.uint8)
    X, parts, search = X.astype(dtype), set(), _searches._search_parts

    def spy(pool, kernel, batch, split, *others, **limit):
        parts.add(split.n_parts)
        return search(pool, kernel, batch, split, *others, **limit)

    monkeypatch.setattr(_searches, "_search_parts", spy)
    model = KNeighborsClassifier(2, n_jobs=4).fit(X[:80000], np.arange(80000) % 2)
    distances, rows = model.kneighbors(X[80000:])
    assert parts == {n_parts}
    expected = exact_neighbours(X[:80000], X[80000::33], 2, "euclidean")
    assert_array_equal((distances[::33], rows[::33]), expected)


@pytest.mark.parametrize("is_uneven", [False, True])
def test_threads_build_the_same_kd_tree(is_uneven):
    X = np.random.default_rng(0).normal(size=(20000, 4))
    X = np.eye(300)[np.arange(400) % 300] if is_uneven else X  # each split sheds a row or two
    one, other = (KdTreeSearch(pool_for(n_jobs), X)._tree for n_jobs in (1, 8))
    assert_equal(one[:4], other[:4])
    assert (len(one.nodes) > len(X) / 4) == is_uneven

    def rows_under(child):
        if child < 0:
            return one.order[one.nodes["start"][~child] : one.nodes["stop"][~child]]
        parts = [rows_under(own) for own in one.children[child] if own]
        for lane, rows in enumerate(parts):
            assert_array_equal(one.boxes[child, :, :, lane].T, [X[rows].min(0), X[rows].max(0)])
        return np.concatenate(parts)

    assert_array_equal(np.sort(rows_under(0)), np.arange(len(X)))


@pytest.mark.parametrize(("n_queries", "forms"), [(200, [FloatPanels]), (2999, [BytePanels] * 2)])
def test_wide_rows_take_brute_force_in_float32_or_bytes(n_queries, forms, runs):
    X = np.random.default_rng(0).normal(size=(6001 + n_queries, 150)) + 1000
    assert_exact(X[:6001], X[6001:])
    assert [type(search._packed) for search, _ in runs] == forms


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize(("k", "n_jobs"), [(1, 1), (5, 1), (5, 64), (16, 3), (70, 3)])
@pytest.mark.parametrize("kind", ["ties", "far clusters", "little budget"])
def test_very_wide_rows_are_scored_in_pieces(kind, k, n_jobs, monkeypatch):
    monkeypatch.setattr(Index, "_prefers_scan", lambda *_: False)
    monkeypatch.setattr(_searches, "_FIRST_SCORES", 2000)
    random = np.random.default_rng(0)
    X = random.integers(2, size=(1520, 1100)).astype(np.float32)
    if kind == "far clusters":  # whose scores are mostly rounding
        X = random.normal(size=X.shape) + 3000 * X[np.arange(len(X)) % 3]
    elif kind == "little budget":
        monkeypatch.setattr(_searches, "_BUDGET", 3e5)
    X[700:1400] = X[:700]
    model = KNeighborsClassifier(k, n_jobs=n_jobs).fit(X[:1501], np.arange(1501) % 2)
    distances, rows = model.kneighbors(X[1495:])
    expected = exact_neighbours(X[:1501], X[1495:], k, "euclidean")
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0], rtol=1e-12)


def test_single_queries_are_scanned_until_an_index_pays(runs):
    X = np.random.default_rng(0).normal(size=(3100, 200))
    model = KNeighborsClassifier().fit(X[:3000], np.arange(3000) % 2)
    rows = np.vstack([model.kneighbors(query[None])[1] for query in X[3000:]])
    assert_array_equal(rows, exact_neighbours(X[:3000], X[3000:], 5, "euclidean")[1])
    assert (type(runs[0][0]), type(runs[-1][0])) == (ScanSearch, BruteForceSearch)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "hamming"])
@pytest.mark.parametrize(("n_columns", "cls"), [(5, KdTreeSearch), (150, ScanSearch)])
def test_other_metrics_take_the_tree_where_it_prunes(metric, n_columns, cls, runs):
    X = np.random.default_rng(0).integers(6, size=(10000, n_columns)).astype(np.float32)
    assert_exact(X[:9001], X[9001:], metric=metric)
    assert type(runs[-1][0]) is cls


@pytest.mark.parametrize(("zeros", "cls"), [(0.2, ScanSearch), (0.3, InvertedIndexSearch)])
def test_other_powers_keep_well_filled_rows_sparse(zeros, cls, runs):
    X, y = clusters(320, 130, zeros=zeros)
    model = KNeighborsClassifier(p=3).fit(sparse.csr_array(X[:300]), y[:300])
    expected = np.sort(cdist(X[300:], X[:300], "minkowski", p=3))[:, :5]
    assert_allclose(model.kneighbors(X[300:])[0], expected)
    assert [type(search) for search, _ in runs] == [cls]


def test_images_take_brute_force_on_bytes(runs):
    X = np.random.default_rng(0).integers(256, size=(4000, 784), dtype=np.uint8)
    assert_exact(X[:3001], X[3001:])
    assert [type(search._packed) for search, _ in runs] == [BytePanels]


@pytest.mark.parametrize(
    ("metric", "zeros", "cls"),
    [
        ("euclidean", 0.93, BruteForceSearch),
        ("euclidean", 0.95, InvertedIndexSearch),
        ("chebyshev", 0.91, ScanSearch),
        ("chebyshev", 0.93, InvertedIndexSearch),
        ("cityblock", 0.87, ScanSearch),
        ("cityblock", 0.89, InvertedIndexSearch),
    ],
)
def test_well_filled_sparse_rows_are_searched_as_dense(metric, zeros, cls, runs):
    X = clusters(3300, 300, zeros=zeros)[0]
    assert_exact(X[:3000], X[3000:], sparse.csr_array, metric)
    assert [type(search) for search, _ in runs] == [cls]


@pytest.mark.parametrize(("n_columns", "stays_sparse"), [(69, False), (70, True)])
def test_narrow_sparse_rows_are_searched_as_dense_for_chebyshev(n_columns, stays_sparse, runs):
    X = clusters(3300, n_columns, zeros=0.99)[0]
    assert_exact(X[:3000], X[3000:], sparse.csr_array, "chebyshev")
    assert isinstance(runs[-1][0], InvertedIndexSearch) == stays_sparse


def test_queries_in_a_large_map_are_converted_in_batches(reads, tmp_path):
    X = np.random.default_rng(0).integers(-99, 99, size=(34000, 130), dtype=np.int8)
    assert_exact(X[:200], on_disk(X, tmp_path))
    assert (len(reads), sum(reads)) == (2, 34000)


@pytest.mark.parametrize(("zeros", "n_calls"), [(0.89, 0), (0.91, 1)])
def test_centroids_measure_only_stored_values_below_a_tenth(zeros, n_calls, monkeypatch):
    X, y = clusters(5000, 600, 5, spread=0.2, zeros=zeros)
    calls, kernel = [], centres.add_stored_terms
    monkeypatch.setattr(centres, "add_stored_terms", lambda *given: calls.append(kernel(*given)))
    predictions = NearestCentroid().fit(sparse.csr_array(X), y).predict(sparse.csr_array(X))
    assert len(calls) == n_calls
    means = [X[y == code].mean(axis=0) for code in range(5)]
    assert_array_equal(predictions, cdist(X, means).argmin(axis=1))


def test_medians_of_a_large_map_convert_one_class_at_a_time(reads, tmp_path, monkeypatch):
    monkeypatch.setattr(_medians, "_VALUES_SORTED_AT_ONCE", 200_000)
    X, y = clusters(90000, 4, zeros=0)
    X = (100 * X).astype(np.int16)
    model = NearestCentroid("manhattan").fit(on_disk(X, tmp_path), y)
    assert reads == [3, 3, 30000, 30000, 30000]  # each block's anchors, then the medians
    assert_array_equal(model.centroids_, [np.median(X[y == code], axis=0) for code in range(3)])


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize(
    ("p", "container", "module", "name"),
    [
        (1.5, np.asarray, _searches.brute, "search_panels"),
        (3.5, np.asarray, _searches.scan, "scan_rows"),
        (3.5, np.asarray, _searches.kdtree, "search_tree"),
        (3.5, sparse.csr_array, _searches.inverted_index, "search_postings"),
    ],
)
def test_a_search_goes_on_where_its_budget_ran_out(p, container, module, name, monkeypatch):
    X, y = clusters(700, 130, zeros=0.95)
    calls, kernel = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(kernel(*given)))
    monkeypatch.setattr(_searches, "_BUDGET", 1e5)
    monkeypatch.setattr(Index, "_prefers_tree", lambda *_: name == "search_tree")
    monkeypatch.setattr(Index, "_prefers_scan", lambda *_: name == "scan_rows")
    model = KNeighborsClassifier(9, p=p, n_jobs=2).fit(container(X[:670]), y[:670])
    distances = model.kneighbors(container(X[670:]))[0]
    assert len(calls) > 5
    assert_allclose(distances, np.sort(cdist(X[670:], X[:670], "minkowski", p=p))[:, :9])


def test_a_callable_metric_measures_in_float64():
    X = np.float32([[1e8, 1], [1e8, 0]])
    model = KNeighborsClassifier(1, metric=lambda x, z: np.abs(x - z).sum()).fit(X, [0, 1])
    assert model.predict(np.zeros((1, 2), np.float32)) == 1


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="it has no setting")
def test_the_graph_follows_the_sparse_interface():
    model = KNeighborsClassifier().fit(*clusters())
    assert type(model.kneighbors_graph()) is sparse.csr_matrix
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(model.kneighbors_graph()) is sparse.csr_array


def test_too_few_assigned_classes_are_refused_before_the_votes_are_counted():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = KNeighborsClassifier().fit(X, np.arange(300))
    model.classes_ = model.classes_[:2]
    with pytest.raises(ValueError, match="classes_ has 2 labels, but needs 300"):
        model.predict_proba(X)
