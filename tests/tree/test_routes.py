"""The routes that a size switches on, each at its real size and against the NumPy reference.

A kernel picks the search for a column, where no spy can watch. But each search leaves its own
trace in the worker's scratch, which starts as zeros.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from fastclf import DecisionTreeClassifier
from fastclf._base.source import Block
from fastclf._base.threads import pool_for, thread_count
from fastclf._core.parallel import SERIAL
from fastclf.reference import tree as reference
from fastclf.tree import _growth, _ranking, _scratch

from ..samples import clusters

needs_threads = pytest.mark.skipif(thread_count(2) < 2, reason="needs two threads")


@pytest.fixture
def calls(monkeypatch):
    """For each call of the kernel: the threads on subtrees, those on columns, and the builder."""
    seen, kernel = [], _growth.grow

    def spy(outer, n_stacks, chunk_size, inner, builder, *rest):
        seen.append((outer.size, inner.size, builder))
        kernel(outer, n_stacks, chunk_size, inner, builder, *rest)

    monkeypatch.setattr(_growth, "grow", spy)
    return seen


def search_taken(builder):
    """Of a dense tree with one split, grown on one thread."""
    samples, scratch = builder.splitter.samples, builder.splitter.scratch
    if scratch.coarse_terms.any():
        return "coarse"
    if scratch.buckets.any():
        return "radix sort"
    if (samples.counts != 1).any():  # which only merged samples can be
        return "histogram"
    return "sort of a few" if scratch.side_sums.any() else "gini histogram"


def assert_best_splits(model, X, y, nodes):
    tree, class_weights = model.tree_, np.eye(y.max() + 1)[y]
    paths, risks = model.decision_path(X).tocsc(), tree.impurity * tree.weighted_n_node_samples
    for node in nodes:
        rows = paths[:, node].indices
        assert len(rows) == tree.n_node_samples[node]
        best = reference.best_split(X[rows], class_weights[rows], model.criterion)[0]
        reached = risks[tree.children_left[node]] + risks[tree.children_right[node]]
        assert reached == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize(
    ("n_rows", "n_values", "n_classes", "criterion", "search"),
    [
        (20000, 4000, 4, "gini", "gini histogram"),
        (20000, 2048, 8, "gini", "gini histogram"),
        (20000, 2049, 8, "gini", "histogram"),
        (20000, 512, 32, "gini", "gini histogram"),
        (20000, 513, 32, "gini", "histogram"),
        (20000, 512, 33, "gini", "histogram"),
        (20000, 4095, 4, "entropy", "histogram"),
        (20000, 4096, 4, "entropy", "coarse"),
        (70000, 70000, 3, "gini", "coarse"),  # of ranks beyond 16 bits
        (33, 33, 3, "entropy", "radix sort"),
        (32, 32, 3, "entropy", "sort of a few"),
    ],
)
def test_each_search_at_its_limit(n_rows, n_values, n_classes, criterion, search, calls):
    X, y = clusters(n_rows, 3, n_classes, spread=0.5, zeros=0)
    X = (X.argsort(axis=0).argsort(axis=0) * n_values // n_rows).astype(float)
    model = DecisionTreeClassifier(criterion=criterion, max_depth=1, n_jobs=1).fit(X, y)
    assert search_taken(calls[0][2]) == search
    assert_best_splits(model, X, y, [0])


@needs_threads
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_threads_share_the_columns_and_then_the_subtrees(container, calls):
    X, y = clusters(12000, 10, 4, spread=0.5)
    model = DecisionTreeClassifier(random_state=0, n_jobs=2).fit(container(X), y)
    assert [call[:2] for call in calls] == [(1, 2), (2, 1)]
    internal = np.flatnonzero(model.tree_.children_left >= 0)
    largest_first = internal[np.argsort(-model.tree_.n_node_samples[internal])]
    assert_best_splits(model, X, y, [*largest_first[:20], *largest_first[20::40]])
    assert model.score(X, y) == 1


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options", [{}, {"max_features": 2, "splitter": "random"}, {"max_leaf_nodes": 30}]
)
def test_short_calls_and_little_room_give_the_same_tree(container, options, calls, monkeypatch):
    X, y = clusters(9000, 12, 4, spread=0.5)
    model = DecisionTreeClassifier(random_state=0, n_jobs=1, **options)
    expected, n_calls = vars(model.fit(container(X), y).tree_), len(calls)
    monkeypatch.setattr(_growth, "_VALUES_BETWEEN_INTERRUPTS", 20000)
    monkeypatch.setattr(_scratch, "_SMALL_BYTES", 2**14)
    monkeypatch.setattr(_scratch, "_WHOLE_COLUMNS", 2)
    for n_jobs in 1, 8:
        assert_equal(vars(model.set_params(n_jobs=n_jobs).fit(container(X), y).tree_), expected)
    assert len(calls) > 3 * n_calls
    assert len(calls[-1][2].splitter.scratch.entries) < 5 * len(y)


@pytest.mark.parametrize(
    ("shape", "n_stored"), [((10**6, 50), None), ((10**6, 1000), 10**7), ((1000, 10**6), 10**6)]
)
def test_many_threads_need_no_more_scratch_than_16(shape, n_stored):
    X = np.broadcast_to(0.0, shape)
    if n_stored:
        columns = np.tile(np.arange(n_stored // shape[0], dtype=np.int32), shape[0])
        starts = np.arange(0, n_stored + 1, n_stored // shape[0], dtype=np.int32)
        X = sparse.csr_array((np.empty(n_stored, np.float32), columns, starts), shape)

    def scratch_bytes(n_threads):
        pool = _scratch.affordable_pool(SERIAL._replace(size=n_threads), X)
        return sum(
            part.nbytes
            for part in _scratch.allocate_scratch(pool.size, Block(X, None, None, 2), draws=False)[
                2:
            ]
        )

    assert scratch_bytes(64) < 1.2 * scratch_bytes(16)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 30, 3000, 70000])
@pytest.mark.parametrize("n_jobs", [1, 8])
def test_ranks_are_numpys(dtype, n_rows, n_jobs, monkeypatch):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    odd = [0, -0.0, np.nan, -np.nan, limits.max, limits.min, limits.smallest_subnormal, -1, 1]
    normal = random.normal(size=n_rows)
    columns = [
        random.choice(odd, n_rows),
        np.full(n_rows, np.nan),
        *(random.permutation(n_rows) % count - 9 for count in (375, 376, 4096, 4097, 2**16 - 1)),
        1.7e9 + normal,  # which differ only in their low bits
        np.where(normal > 2, random.choice(odd, n_rows), normal),
    ]
    X = np.column_stack(columns).astype(dtype)
    monkeypatch.setattr(_ranking, "_MOST_BLOCK_VALUES", 2 * n_rows)
    ranked = _ranking.Ranking(pool_for(n_jobs), X).columns(X.shape[1])
    assert ranked.ranks.dtype == (np.uint16 if n_rows < 2**16 else np.uint32)
    for own, ranks, count in zip(X.T, ranked.ranks, ranked.counts, strict=True):
        distinct = np.unique(own[~np.isnan(own)])
        assert count == len(distinct)
        assert_array_equal(ranks, distinct.searchsorted(own))
