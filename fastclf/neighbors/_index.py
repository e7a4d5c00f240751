"""The training rows, and the choice of an algorithm to search them.

Each algorithm only rules rows out, by a bound that covers its own rounding, and one routine
measures the rest in float64. So the choice, which a trial makes, can't change the neighbours.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._base.inputs import as_dense, as_floats, as_rows
from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import LocalSource
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix, values_of
from .._core.tile import TILE_ROWS
from ._kernels.distances import (
    CHEBYSHEV,
    EUCLIDEAN,
    HAMMING,
    LEVEL_WORK,
    MANHATTAN,
    MINKOWSKI,
    QueryBatch,
)
from ._kernels.heaps import push_distances, sort_heaps, sort_lists
from ._metrics import DistanceMetric, pairwise_distances
from ._screens import ByteScreen, ProjectionScreen, Screen
from ._searches import (
    OVERFLOW,
    BruteForceSearch,
    Heaps,
    InvertedIndexSearch,
    KdTreeSearch,
    ScanSearch,
    are_lists,
)

_DENSE_ENOUGH = 0.06  # for the tile: the share of a sparse table's values that are stored
BATCH_VALUES = 2**22
# Columns: up to the first, a kd-tree always prunes, and is built as fast as the tile's panels.
_SURE_TREE, _WIDEST_TREE = 4, 128
_N_TRIAL_QUERIES, _SAMPLE_STEP = 24, 8
_SCREEN_RETURN = 6  # times its cost that a screen must promise, since it may fail
_FIRST_CAPACITY, _LIST_SLACK = 256, 16  # of a list; that over the rows that it usually gets
_HELD_SHARE = 0.9  # of the queries, whose first list should hold all their neighbours
_LEAST_TRIAL_STEP = 32  # between the queries whose neighbours are counted first


class TrainingRows(NamedTuple):
    """Rows with their class codes, and the weights of their votes."""

    X: Matrix
    codes: Array
    weights: Array


class Neighbors(NamedTuple):
    """The nearest rows of some queries, and their votes."""

    distances: Array  # (queries, k)
    rows: Array  # (queries, k)
    voters: Array  # (queries, k): where in the next two each of those rows is
    codes: Array
    weights: Array

    def nearest(self, k: int) -> "Neighbors":
        """Copy each query's first k."""
        distances, rows, voters = (own[:, :k].copy() for own in self[:3])
        return self._replace(distances=distances, rows=rows, voters=voters)


class Ragged(NamedTuple):
    """The neighbours of some queries, one query after another."""

    distances: Array
    rows: Array
    counts: Array  # (queries,)


def _capacities_for(counts: Any) -> Any:
    return 2 ** np.frexp(counts)[1].astype(np.int64)


def _trial_queries(X: Matrix) -> Matrix:
    return X[:: 1 + X.shape[0] // _N_TRIAL_QUERIES].copy()


def _write_sorted(
    pool: ThreadPool, lists: Heaps, starts: Array, out: Ragged, by_distance: bool
) -> None:
    size, counts, step = lists.rows.shape[1], lists.counts, 1 if by_distance else -1
    scratch = np.empty((pool.size, size), np.int64)
    for span in slices(len(starts), LEVEL_WORK * size * math.log2(size) / pool.size):
        own, count = (lists.distances[span], lists.rows[span])[::step], span.stop - span.start
        places = counts[span], starts[span]
        sort_lists(pool, count, 1 + 4096 // size, own, *places, scratch, out[:2][::step])


def require_distances(X: Matrix) -> Matrix:
    """Return precomputed distances, unless one is negative."""
    if values_of(as_rows(X)).min(initial=0) < 0:
        raise ValueError("Negative values in data: precomputed distances must be at least 0.")
    return X


def _dense_enough(kind: int, n_columns: int) -> float:
    """Return the share of stored values beyond which sparse rows are searched faster as dense.

    The inverted index takes a time that grows with the square of that share.
    """
    if kind in (MANHATTAN, HAMMING):  # a scan has a cost for each value, and one for each row
        return math.sqrt(0.011 + 1.3 / n_columns)
    if kind == CHEBYSHEV:  # for which a kd-tree prunes well in few columns
        return 0.08 if n_columns >= 70 else 0.0
    # Other powers have no bound that prunes dense rows well.
    return 0.75 if kind == MINKOWSKI else _DENSE_ENOUGH


class Index:
    """The training rows, and the structures that search them, each built on first use.

    Those are no part of a pickle. `metric` is a `DistanceMetric`, a function of two rows, or None
    if the distances are precomputed. A fit on a cluster gives the model a `ClusterIndex` instead.
    """

    def __init__(
        self,
        batches: tuple[TrainingRows, ...],
        effective_metric: Any,
        metric_options: dict[str, Any],
        n_columns: int,
    ) -> None:
        self._batches, self.n_columns = batches, n_columns
        self.effective_metric, self.metric_options = effective_metric, metric_options
        self.metric: Any = None
        if callable(effective_metric):
            self.metric = functools.partial(effective_metric, **metric_options)
        elif effective_metric != "precomputed":
            self.metric = DistanceMetric.named(effective_metric, metric_options, n_columns)
        self._brute_force: dict[bool, BruteForceSearch] = {}  # by whether it takes bytes
        self._screens: dict[type[Screen], Screen] = {}
        self._screen_wins: dict[tuple[type[Screen], int], bool] = {}  # so far, by kind and k
        self._tree: KdTreeSearch | None = None
        self._inverted_index: InvertedIndexSearch | None = None
        self._n_queries = 0
        self._sample_cycles: dict[int, float] = {}  # of a query in a tree of some rows, by k
        self._tree_wins: dict[int, bool] = {}  # the result of the trial, by k

    @property
    def batches(self) -> tuple[TrainingRows, ...]:
        """The batches as they are stored: joined into one."""
        return (self.training,) if self._batches else ()

    def __reduce__(self) -> Any:
        return Index, (self.batches, self.effective_metric, self.metric_options, self.n_columns)

    def extended(self, batch: TrainingRows) -> "Index":
        """Return an index with one more batch. Nothing is copied until the next search."""
        batches = *self._batches, batch
        return Index(batches, self.effective_metric, self.metric_options, self.n_columns)

    @functools.cached_property
    def training(self) -> TrainingRows:
        """The rows of all batches."""
        if len(self._batches) > 1:
            tables, codes, weights = zip(*self._batches, strict=True)
            if any(map(sparse.issparse, tables)):
                X = sparse.vstack(list(map(sparse.csr_array, tables)))
            else:
                X = np.vstack(tables)
            self._batches = (TrainingRows(X, np.concatenate(codes), np.concatenate(weights)),)
        return self._batches[0]

    @functools.cached_property
    def candidates(self) -> Array:
        """The numbers of the rows that have weight: only they can be neighbours."""
        return np.flatnonzero(self.training.weights != 0)

    @property
    def n_candidates(self) -> int:
        """How many they are."""
        return len(self.candidates)

    @property
    def query_work(self) -> float:
        """About what one query costs, to choose the number of threads."""
        return self.training.X.size / 4 + 1000

    def in_memory(self) -> "Index":
        """Return the index with its rows in this process, where a cluster's has to fetch them."""
        return self

    def training_parts(self) -> Iterator[tuple[int, Matrix]]:
        """Yield the training rows in parts, each with the number of its first."""
        yield 0, self.training.X

    @property
    def takes_bytes(self) -> bool:
        """Whether uint8 queries can be multiplied with the rows as they are."""
        if self.training.X.dtype != np.uint8 or not isinstance(self.metric, DistanceMetric):
            return False
        params, column_scales, is_cosine = self.metric
        return params.bound_kind == EUCLIDEAN and column_scales is None and not is_cosine

    def neighbors(
        self, pool: ThreadPool, queries: LocalSource, k: int
    ) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each slice of the `queries`, with its neighbours and their votes."""
        for span, distances, rows in self.kneighbors(pool, queries, k):
            yield span, Neighbors(distances, rows, rows, *self.training[1:])

    def kneighbors(
        self, pool: ThreadPool, queries: LocalSource, k: int
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Yield each slice of the `queries`, with its neighbours' distances and rows, in order."""
        is_renumbered = self.metric is not None and len(self.candidates) < len(self.training.codes)
        for span, X in self._query_batches(queries, k):
            distances, rows = heaps = Heaps.empty(pool, X.shape[0], k)
            self._fill(pool, X, heaps, queries.shape[0] - span.start)
            if isinstance(self.metric, DistanceMetric) and distances[:, 0].max() == np.inf:
                raise ValueError(OVERFLOW)
            if self.metric is None and rows[:, 0].max() >= self.n_columns:
                raise ValueError(f"A row of the sparse distances has fewer than {k} neighbours.")
            for part in slices(len(rows), LEVEL_WORK * k * math.log2(2 * k) / pool.size):
                sort_heaps(pool, len(rows[part]), max(1, 1024 // k), distances[part], rows[part])
            yield span, distances, self.candidates[rows] if is_renumbered else rows

    def within(
        self, pool: ThreadPool, queries: LocalSource, radii: Array, by_distance: bool
    ) -> Iterator[Ragged]:
        """Yield the candidates within the `radii` of a batch of the `queries` at a time.

        They are in the order of their rows, or else `by_distance`. A query that has more of them
        than a first list holds is searched again, with room for all.
        """
        n_found, room, first = 0, None, self._first_capacity(pool, queries, radii)
        for span, X in self._query_batches(queries, first):
            own = radii[span]
            lists = room = room.emptied(own) if room else Heaps.lists(own, first)
            self._fill(pool, X, lists, queries.shape[0] - span.start)
            counts, size = lists.counts, int(lists.counts.sum())
            n_found += size
            require_memory(32 * n_found, "The neighbours", "Ask in batches, or lower the radius.")
            out = Ragged(np.empty(size), np.empty(size, np.int64), counts)
            starts = counts.cumsum() - counts
            _write_sorted(pool, lists, starts, out, by_distance)
            capacities = _capacities_for(counts) * (counts > first)
            for capacity in np.unique(capacities[capacities > 0]).tolist():
                crowded = np.flatnonzero(capacities == capacity)
                for part in slices(len(crowded), most=BATCH_VALUES / capacity):
                    lists = Heaps.lists(own[again := crowded[part]], capacity)
                    self._fill(pool, X[again], lists, len(crowded) - part.start)
                    if (lists.counts != counts[again]).any():
                        raise ValueError("The metric must always give two rows the same distance.")
                    _write_sorted(pool, lists, starts[again], out, by_distance)
            yield out

    def _first_capacity(self, pool: ThreadPool, queries: LocalSource, radii: Array) -> int:
        """Return room for the neighbours of most queries, if they are many enough to count some."""
        if (step := len(radii) // _N_TRIAL_QUERIES) < _LEAST_TRIAL_STEP:
            return _FIRST_CAPACITY
        rows = np.arange(0, len(radii), step)
        lists = Heaps.lists(radii[rows], _FIRST_CAPACITY)
        self._fill(pool, queries[rows], lists, len(radii))
        return max(_FIRST_CAPACITY, int(_capacities_for(np.quantile(lists.counts, _HELD_SHARE))))

    def _query_batches(self, queries: LocalSource, k: int) -> Iterator[tuple[slice, Matrix]]:
        """Yield slices of the `queries` with their rows, few enough to hold k neighbours each."""
        n_queries, n_columns = queries.shape
        per_query = k + (queries.size / n_queries if self._is_sparse else n_columns)
        per_query += len(self.candidates) * callable(self.metric)
        for span in slices(n_queries, most=BATCH_VALUES / per_query):
            # SciPy would copy even a slice of all rows.
            is_whole = queries.is_sparse and queries.is_native and span == slice(0, n_queries)
            yield span, queries.X if is_whole else queries[span]

    def _fill(self, pool: ThreadPool, X: Matrix, heaps: Heaps, n_to_come: int) -> None:
        if isinstance(self.metric, DistanceMetric):
            self._search(pool, X, heaps, n_to_come)
        else:
            self._select(pool, X, heaps)

    @functools.cached_property
    def _candidate_rows(self) -> Matrix:
        X = self.training.X
        return X if len(self.candidates) == X.shape[0] else X[self.candidates]

    @functools.cached_property
    def _data(self) -> Matrix:
        """The candidates as floats, in the metric's coordinates."""
        X = as_floats(self._candidate_rows)
        is_built_in = isinstance(self.metric, DistanceMetric)
        kind = self.metric.params.kind if is_built_in else EUCLIDEAN
        if sparse.issparse(X) and X.nnz > _dense_enough(kind, X.shape[1]) * math.prod(X.shape):
            X = X.toarray()
        return self.metric.transform(X, is_query=False) if is_built_in else X

    @functools.cached_property
    def _kernel_data(self) -> Matrix:
        return as_rows(self._data)

    @property
    def _is_sparse(self) -> bool:
        """Whether sparse queries stay sparse."""
        return self.metric is None or (not self.takes_bytes and sparse.issparse(self._data))

    def _select(self, pool: ThreadPool, X: Matrix, heaps: Heaps) -> None:
        """Fill the heaps from all distances: precomputed ones, or those of a callable."""
        if self.metric is None:
            matrix, is_allowed = require_distances(X), self.training.weights != 0
        else:
            matrix = pairwise_distances(self.metric, as_floats(X), self._data)
            is_allowed = np.ones(len(self.candidates), bool)
        push_distances(pool, len(heaps.rows), 16, as_rows(matrix), is_allowed, *heaps)

    def _search(self, pool: ThreadPool, X: Matrix, heaps: Heaps, n_to_come: int) -> None:
        """Fill the heaps by the algorithm that suits the metric, the rows and the queries."""
        params = self.metric.params
        if self._is_sparse:
            if self._inverted_index is None:
                self._inverted_index = InvertedIndexSearch(pool, self._data, params)
            self._inverted_index.run(pool, self._float_batch(X, heaps))
        elif self._prefers_tree(pool, X, heaps, n_to_come):
            self._tree = self._tree or KdTreeSearch(pool, self._data)
            self._tree.run(pool, self._float_batch(X, heaps))
        elif self._prefers_scan(X, n_to_come):
            ScanSearch().run(pool, self._float_batch(X, heaps))
        else:
            self._multiply(pool, X, heaps, n_to_come)
        self._n_queries += max(X.shape[0], TILE_ROWS)  # as fewer take brute force as long

    def _multiply(self, pool: ThreadPool, X: Matrix, heaps: Heaps, n_to_come: int) -> None:
        """Fill the heaps by brute force: through the first screen that pays, or else in full."""
        if are_bytes := X.dtype == np.uint8 and self.takes_bytes:
            data = as_rows(self._candidate_rows)
            batch = QueryBatch(self.metric.params, data, as_rows(X), *heaps)
        else:
            batch = self._float_batch(X, heaps)
        kinds = (ProjectionScreen,) if are_bytes else (ProjectionScreen, ByteScreen)
        if not are_lists(heaps) and any(self._screen(own, pool, batch, n_to_come) for own in kinds):
            return
        if are_bytes not in self._brute_force:
            self._brute_force[are_bytes] = BruteForceSearch(pool, batch.data)
        self._brute_force[are_bytes].run(pool, batch)

    def _screen(
        self, kind: type[Screen], pool: ThreadPool, batch: QueryBatch, n_to_come: int
    ) -> bool:
        """Fill the heaps through a screen, if the queries are many enough and it prunes well."""
        key = kind, (k := batch.rows.shape[1])
        if key not in self._screen_wins:
            if not self._repays(kind, n_to_come):
                return False
            if kind not in self._screens:
                self._screens[kind] = kind(pool, batch.data)
            sample = as_rows(_trial_queries(batch.queries))
            trial = QueryBatch(*batch[:2], sample, *Heaps.empty(pool, len(sample), k))
            self._screen_wins[key] = self._screens[kind].run(pool, trial)
        if not self._screen_wins[key]:
            return False
        # Another thread's search may overwrite the entry, which so can't speak for these heaps.
        is_done = self._screen_wins[key] = self._screens[kind].run(pool, batch)
        return is_done

    def _repays(self, kind: type[Screen], n_to_come: int) -> bool:
        shape = self._candidate_rows.shape
        saved = (self._n_queries + n_to_come) * kind.saved_cycles(*shape)
        return saved > _SCREEN_RETURN * kind.build_cycles(*shape)

    def _float_batch(self, X: Matrix, heaps: Heaps) -> QueryBatch:
        """Bring the queries into the form of `_data`: its container, coordinates and precision."""
        X = as_floats(X)
        X = sparse.csr_array(X) if self._is_sparse else as_dense(X)
        X = self.metric.transform(X, is_query=True)
        X = as_rows(X.astype(np.result_type(X.dtype, self._data.dtype), copy=False))
        return QueryBatch(self.metric.params, self._kernel_data, X, heaps.distances, heaps.rows)

    def _prefers_scan(self, X: Matrix, n_to_come: int) -> bool:
        """Tell whether the tile can't serve, or the queries are too few to pay for its panels."""
        if self.metric.params.bound_kind != EUCLIDEAN:
            return True
        if self._brute_force or (X.dtype == np.uint8 and self.takes_bytes):
            return False
        (n_rows, n_columns), dtype = self._data.shape, np.result_type(X.dtype, self._data.dtype)
        scan, tile = (
            own.cycles(n_rows, n_columns, dtype) for own in (ScanSearch, BruteForceSearch)
        )
        n_queries = self._n_queries + n_to_come
        return n_queries * (scan - tile) < BruteForceSearch.build_cycles(n_rows, n_columns)

    def _prefers_tree(self, pool: ThreadPool, X: Matrix, heaps: Heaps, n_to_come: int) -> bool:
        """Once the queries are many enough to pay for a kd-tree, try it on a few of them."""
        (n_rows, n_columns), k = self._candidate_rows.shape, heaps.rows.shape[1]
        if are_lists(heaps):  # for which a few nearest rows stand in
            k = 1 + k // _LIST_SLACK
        if n_columns <= _SURE_TREE:
            return True
        if self.metric.params.bound_kind == EUCLIDEAN:
            may_round = self._screen_wins.get((ByteScreen, k), self._repays(ByteScreen, n_to_come))
            dtype = np.uint8 if may_round and not are_lists(heaps) else X.dtype
            brute_cycles = BruteForceSearch.cycles(n_rows, n_columns, dtype)
        else:
            brute_cycles = ScanSearch.cycles(n_rows, n_columns, self._data.dtype)
        n_queries = self._n_queries + n_to_come
        build_cycles = KdTreeSearch.build_cycles(n_rows, n_columns)
        if n_columns > _WIDEST_TREE or n_queries * brute_cycles < build_cycles:
            return False
        # A tree that doesn't prune is wasted. Unless that is little, a small one is tried first.
        if self._tree is None and n_queries * brute_cycles < _SAMPLE_STEP * build_cycles:
            if k not in self._sample_cycles:
                rows = self._data[::_SAMPLE_STEP].copy()
                self._sample_cycles[k] = self._trial(pool, KdTreeSearch(pool, rows), rows, X, k)
            if n_queries * (brute_cycles - 2 * self._sample_cycles[k]) < build_cycles:
                return False
        if k not in self._tree_wins:
            self._tree = self._tree or KdTreeSearch(pool, self._data)
            self._tree_wins[k] = self._trial(pool, self._tree, self._data, X, k) < brute_cycles
        return self._tree_wins[k]

    def _trial(self, pool: ThreadPool, tree: KdTreeSearch, rows: Array, X: Matrix, k: int) -> float:
        """Return the cycles that a query takes in the `tree` of these `rows`, from a few of `X`."""
        sample = _trial_queries(X)
        batch = self._float_batch(sample, Heaps.empty(pool, sample.shape[0], k))
        return tree.run(pool, batch._replace(data=as_rows(rows)))
