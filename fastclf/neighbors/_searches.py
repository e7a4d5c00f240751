"""The search algorithms. Each arranges the training rows once, and then fills queries' heaps."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._base.inputs import as_rows, median_row
from .._base.memory import require_memory
from .._base.slicing import even_chunk_size, slices
from .._base.threads import TILE_WORK
from .._core.cpu import HAS_VNNI
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.rows import Matrix, slice_rows
from .._core.simd import aligned_empty, aligned_zeros
from .._core.tile import TILE_ROWS, register_width, round_up, tile_width
from .._core.words import n_words
from ._kernels import brute, inverted_index, kdbuild, kdtree, scan
from ._kernels.distances import (
    EUCLIDEAN,
    MINKOWSKI,
    POWER_WORK,
    MetricParams,
    QueryBatch,
    neighbor_work,
)
from ._kernels.heaps import clear_heaps, merge_heaps

OVERFLOW = "X holds values so large that distances overflow. Scale it, or raise a p below 1."
_PURPOSE, _CURE = "The index of the training rows", "Use fewer rows or columns, or float32."
_PACKED_QUERY_VALUES, _CHUNK_ROWS = 3 * 2**16, 128
_LEAST_BLOCK = 96  # queries, with fewer of which a thread waits for the panels to come from memory
_MERGED_QUERIES, _FILLED_NODES, _CLEARED_ENTRIES = 8, 4, 2**12  # in a chunk
_FIRST_SCORES = 2**18  # that a thread holds, to bound its heaps by
_MOST_OVERLAP_BYTES = 2**28
_WORD_COST = 1 if HAS_VNNI else 1.25  # of a product of packed bytes, in those of floats
_LONGEST_CHUNK = 2e10  # products
_BUDGET = 2e9  # the work of a thread in one call, which Ctrl-C waits for


class Heaps(NamedTuple):
    """Each query's nearest rows so far, as max-heaps (queries, k), or as lists within a radius."""

    distances: Array
    rows: Array

    @classmethod
    def empty(cls, pool: ThreadPool, n_queries: int, k: int) -> "Heaps":
        """Make heaps of placeholders, which any row replaces."""
        heaps = cls(np.empty((n_queries, k)), np.empty((n_queries, k), np.int64))
        heaps.clear(pool)
        return heaps

    def clear(self, pool: ThreadPool) -> None:
        n_queries, k = self.rows.shape
        clear_heaps(pool, n_queries, 1 + _CLEARED_ENTRIES // k, *self)

    @classmethod
    def lists(cls, radii: Array, capacity: int) -> "Heaps":
        """Make empty lists, which count all rows within their `radii` and keep that many."""
        shape = len(radii), 1 + capacity
        return cls(np.empty(shape), np.empty(shape, np.int64)).emptied(radii)

    def emptied(self, radii: Array) -> "Heaps":
        """Make the first of these lists over into empty ones, since fresh pages are slow."""
        lists = Heaps(self.distances[: len(radii)], self.rows[: len(radii)])
        with np.errstate(over="ignore"):
            lists.distances[:, 0], lists.rows[:, 0] = np.nextafter(radii, np.inf), -1
        return lists

    @property
    def counts(self) -> Array:
        """The rows within the radius of each list."""
        return -1 - self.rows[:, 0]


def are_lists(heaps: Heaps | QueryBatch) -> bool:
    """Tell whether the search is one within a radius."""
    return bool(heaps.rows[0, 0] < 0)


class _Split(NamedTuple):
    """How brute force is cut into chunks: each part of the rows, by each block of the queries."""

    n_items: int  # rows, or panels
    n_parts: int
    block_size: int


class ScanSearch:
    """Subtracts each query from every dense row. It needs no index, and suits any metric."""

    @staticmethod
    def cycles(n_rows: int, n_columns: int, dtype: Any) -> float:
        """Estimate the CPU cycles of one query."""
        return n_rows * (n_columns / register_width(dtype) + 6)

    def run(self, pool: ThreadPool, batch: QueryBatch) -> None:
        """Fill the heaps of `batch`."""
        n_parts = _n_parts(pool, batch, batch.data.size)
        sharers = pool._replace(size=pool.size // n_parts)
        size = even_chunk_size(sharers, len(batch.rows), _LEAST_BLOCK, scan.AT_ONCE)
        split, bounds = _Split(len(batch.data), n_parts, size), np.empty((pool.size, size))
        _search_parts(pool, scan.scan_rows, batch, split, bounds)


class BruteForceSearch:
    """Multiplies each query with every dense row, on the register tile, in float32 or bytes."""

    def __init__(self, pool: ThreadPool, X: Array, byte_scale: float = 1.0) -> None:
        (n_rows, n_columns), width = X.shape, tile_width(np.float32)
        depth = n_words(n_columns) if X.dtype == np.uint8 else n_columns
        require_memory(X.nbytes + 4 * n_rows * (depth + 1), _PURPOSE, _CURE)
        shape = -(-n_rows // width), depth + 1, width
        self._packed: brute.Packed
        if X.dtype == np.uint8:
            self._packed = brute.BytePanels(aligned_zeros(shape, np.int32), byte_scale)
            buffers = self._row_buffers(pool)
        else:
            panels, centre = aligned_zeros(shape, np.float32), median_row(X, np.ones(n_rows))
            self._packed = brute.FloatPanels(panels, _scale_for(pool, X, centre), centre)
            buffers = aligned_zeros((pool.size, width * brute.PACKED_COLUMNS), np.float32)
        brute.pack_panels(pool, n_rows, width, as_rows(X), buffers, self._packed)

    @property
    def scale(self) -> float:
        """The length in the panels of a unit of the rows."""
        return self._packed.scale

    @staticmethod
    def cycles(n_rows: int, n_columns: int, dtype: Any) -> float:
        """Estimate the CPU cycles of one query."""
        depth = _WORD_COST * n_words(n_columns) if dtype == np.uint8 else n_columns
        return n_rows * (depth + 4) / (2 * register_width(np.float32))

    @staticmethod
    def build_cycles(n_rows: int, n_columns: int) -> float:
        """Estimate the CPU cycles that packing the panels takes."""
        return n_rows * (3 * n_columns + 20)

    def run(
        self,
        pool: ThreadPool,
        batch: QueryBatch,
        converted: brute.TileQueries | None = None,
        most_work: float = math.inf,
    ) -> bool:
        """Fill the heaps of `batch`, or return False if measuring takes `most_work` a query."""
        rows, margins = converted or (batch.queries, np.empty(0))
        panels, (n_queries, k) = self._packed.panels, batch.rows.shape
        depth, width = panels.shape[1] - 1, panels.shape[2]
        most = max(_LEAST_BLOCK, min(_PACKED_QUERY_VALUES / depth, 384))
        most = min(most, _LONGEST_CHUNK / panels.size)
        # A chunk looks at its budget between panels, whose rows may all need measuring.
        most = min(most, _BUDGET / (width * neighbor_work(batch, batch.data.shape[1])))
        n_parts = _n_parts(pool, batch, TILE_WORK * panels.size)
        sharers = pool._replace(size=pool.size // n_parts)  # of one part
        size = even_chunk_size(sharers, n_queries, most, TILE_ROWS)
        is_bounded = panels.dtype == np.float32 and depth > brute.DEPTH and k <= width
        is_bounded = is_bounded and not are_lists(batch)
        n_first = min(1 + _FIRST_SCORES // (size * width), len(panels)) if is_bounded else 1
        n_groups = round_up(2 * k, register_width(np.float32))
        n_surveyed = self._count_surveyed(batch, len(panels) // n_parts, n_groups)
        scratch = brute.QueryScratch(
            row_buffers=self._row_buffers(pool),
            queries=aligned_zeros((pool.size, size, depth), panels.dtype),
            norms=np.empty((pool.size, size)),
            thresholds=aligned_zeros((pool.size, size), np.float32),
            scores=aligned_empty((pool.size, n_first, size, width), np.float32),
            maxima=aligned_empty((pool.size, size, n_groups if n_surveyed else 0), np.float32),
            n_surveyed=n_surveyed,
        )
        work, split = TILE_WORK * panels.size / pool.size, _Split(len(panels), n_parts, size)
        for span in slices(n_queries, work, multiple=size * sharers.size):
            arguments = self._packed, brute.TileQueries(rows[span], margins[span]), scratch
            own, limit = _slice_batch(batch, span), most_work * (span.stop - span.start)
            if not _search_parts(pool, brute.search_panels, own, split, *arguments, limit=limit):
                return False
        return True

    def _count_surveyed(self, batch: QueryBatch, n_panels: int, n_groups: int) -> int:
        """Return how many panels of bytes to survey: those that cost as much as k measurements."""
        width, k, n_columns = self._packed.panels.shape[2], batch.rows.shape[1], batch.data.shape[1]
        is_bytes = isinstance(self._packed, brute.BytePanels)
        if not is_bytes or batch.metric.kind != EUCLIDEAN or are_lists(batch):
            return 0
        panel_cycles = self.cycles(width, n_columns, np.uint8)
        count = min(int(k * neighbor_work(batch, n_columns) / panel_cycles), n_panels // 3)
        return count if count * register_width(np.float32) >= n_groups else 0

    def _row_buffers(self, pool: ThreadPool) -> Array:
        dtype = np.int32 if isinstance(self._packed, brute.BytePanels) else np.float64
        return np.zeros((pool.size, self._packed.panels.shape[1] + 16), dtype)


class KdTreeSearch:
    """Visits only those leaves of a kd-tree whose bounding box may hold a neighbour."""

    def __init__(self, pool: ThreadPool, X: Array) -> None:
        (n_rows, n_columns), rows = X.shape, as_rows(X)
        require_memory(2.3 * X.nbytes + 40 * n_rows, _PURPOSE, _CURE)
        build = kdbuild.BuildState(
            nodes=np.empty(3 + 4 * n_rows // kdtree.LEAF_ROWS, kdtree.NODE),
            order=np.arange(n_rows),
            queue=np.array([0, 1]),
            marks=np.empty(n_rows, np.int64),
            samples=np.empty((pool.size, kdbuild.N_SAMPLES + 16), np.int64),
        )
        build.nodes[0] = 0, n_rows, 0, kdtree.LEAF, 0, 0
        while build.queue[0] < build.queue[1]:
            if build.queue[1] >= len(build.nodes) - 1:  # where splits are very uneven
                build = build._replace(nodes=np.tile(build.nodes, 2))
            kdbuild.split_nodes(pool, rows, build, 10**8 // (10 + n_columns))
        nodes = build.nodes[: build.queue[1]]
        children = np.zeros((1 + len(nodes) // 2, kdtree.WIDTH), np.int64)
        n_wide = kdbuild.collapse(nodes, np.empty(len(nodes), np.int64), children)
        self._tree = kdtree.KdTree(
            nodes=nodes,
            order=build.order,
            children=children[:n_wide].copy(),
            boxes=aligned_empty((n_wide, n_columns, 2, kdtree.WIDTH), X.dtype),
            values=np.empty(X.size + kdtree.LEAF_ROWS, X.dtype),
        )
        self._depth = int(nodes["depth"][-1])
        kdbuild.fill_leaves(pool, n_wide, _FILLED_NODES, rows, self._tree)
        kdbuild.merge_boxes(self._tree)

    @staticmethod
    def build_cycles(n_rows: int, n_columns: int) -> float:
        """Estimate the CPU cycles that building the tree takes."""
        return n_rows * (12 * n_columns + 10 * math.log2(n_rows))

    def run(self, pool: ThreadPool, batch: QueryBatch) -> float:
        """Fill the heaps of `batch`. Return an estimate of the CPU cycles that one query took."""
        tree, n_queries, stack_size = self._tree, len(batch.rows), kdtree.WIDTH * (self._depth + 2)
        stacks = kdtree.Stacks(
            children=np.empty((pool.size, stack_size), np.int64),
            distances=np.empty((pool.size, stack_size + kdtree.LEAF_ROWS + 16)),
        )
        n_leaves, leaf_cycles = np.zeros(n_queries, np.int64), 70 + 6 * tree.boxes.shape[1]
        # In the order of their leaves, queries take the same branches, and find them in the cache.
        leaves = np.empty(n_queries, np.int64)
        kdtree.find_leaves(pool, n_queries, 64, batch.queries, tree.nodes, leaves)
        waiting = np.sort(leaves) & (2**32 - 1)
        for budgets in _budgets(pool):
            size = min(64, 1 + len(waiting) // (16 * pool.size))
            kdtree.search_tree(
                pool, len(waiting), size, batch, tree, waiting, stacks, n_leaves, budgets
            )
            if budgets.min() <= 0:
                waiting = waiting[n_leaves[waiting] == 0]
        return float(n_leaves.mean() * leaf_cycles)


class InvertedIndexSearch:
    """Compares sparse rows through each column's posting list: the rows that store a value."""

    def __init__(self, pool: ThreadPool, X: Matrix, metric: MetricParams) -> None:
        require_memory(24 * X.nnz + 16 * X.shape[1], _PURPOSE, "Drop the empty columns.")
        self._postings, self._norms = as_rows(sparse.csr_array(X.T)), np.empty(X.shape[0])
        rows, value_work = as_rows(X), POWER_WORK if metric.kind == MINKOWSKI else 10
        for span in slices(X.shape[0], value_work * X.nnz / X.shape[0]):
            norms = self._norms[span]
            inverted_index.reduced_norms(
                pool, len(norms), 1024, metric, slice_rows(rows, span), norms
            )

    def run(self, pool: ThreadPool, batch: QueryBatch) -> None:
        """Fill the heaps of `batch`."""
        postings, norms = self._postings, self._norms
        most_bytes = max(_MOST_OVERLAP_BYTES, 16 * postings.size)  # which is about the index's size
        n_workers = min(pool.size, len(batch.rows), max(2, most_bytes // norms.nbytes))
        pool, overlaps = pool._replace(size=n_workers), np.zeros((n_workers, len(norms)))
        is_done, size = np.zeros(len(batch.rows), bool), min(4, len(batch.rows) // n_workers)
        for budgets in _budgets(pool):
            inverted_index.search_postings(
                pool, len(is_done), size, batch, postings, norms, overlaps, is_done, budgets
            )


def _n_parts(pool: ThreadPool, batch: QueryBatch, query_work: float) -> int:
    """Return how many threads share the rows, where the queries are too few for all."""
    n_queries, k = batch.rows.shape
    if (n_spare := pool.size // -(-n_queries // _LEAST_BLOCK)) < 2 or are_lists(batch):
        return 1
    # Each part measures some 8 k rows before its heap prunes well, which must stay a trifle.
    least_work = 32 * k * neighbor_work(batch, batch.data.shape[1])
    most = int(max(1, min(n_spare, query_work / least_work)))
    # Few threads may be left over.
    return max(n for n in range(1, most + 1) if pool.size % n <= pool.size // 8)


def _search_parts(
    pool: ThreadPool,
    kernel: Callable[..., None],
    batch: QueryBatch,
    split: _Split,
    *arguments: Any,
    limit: float = math.inf,
) -> bool:
    """Let `kernel` search each part of the rows with heaps of its own, and merge those.

    Return False if it stopped short, at the `limit` on its work.
    """
    (n_queries, k), (n_items, n_parts, block_size), parts = batch.rows.shape, split, batch
    if n_parts > 1:
        parts = QueryBatch(*batch[:3], *Heaps.empty(pool, n_parts * n_queries, k))
    edges = [n_items * part // n_parts for part in range(n_parts + 1)]
    n_blocks = -(-n_queries // block_size)
    remaining = np.array([[own] * n_blocks for own in itertools.pairwise(edges)])
    while (remaining[..., 0] < remaining[..., 1]).any():
        if limit <= 0:
            return False
        budgets = np.full(pool.size, budget := min(_BUDGET, limit))
        kernel(pool, n_parts * n_blocks, 1, parts, *arguments, remaining, budgets)
        limit -= (budget - budgets).sum()
    if n_parts > 1:
        merge_heaps(pool, n_queries, _MERGED_QUERIES, *parts[3:], batch.distances, batch.rows)
    return True


def _budgets(pool: ThreadPool) -> Iterator[Array]:
    """Yield fresh budgets (workers,) for a search's calls, until one leaves some of each."""
    while True:
        yield (budgets := np.full(pool.size, _BUDGET))
        if budgets.min() > 0:
            return


def _slice_batch(batch: QueryBatch, span: slice) -> QueryBatch:
    """View some of the queries, with their heaps."""
    queries = slice_rows(batch.queries, span)
    return QueryBatch(batch.metric, batch.data, queries, batch.distances[span], batch.rows[span])


def _scale_for(pool: ThreadPool, X: Array, centre: Array) -> float:
    """Return a power of two that makes every row's distance from `centre` at most 1."""
    deviations = np.zeros(-(-len(X) // _CHUNK_ROWS))
    brute.max_deviations(pool, len(X), _CHUNK_ROWS, as_rows(X), centre, deviations)
    if (radius := float(deviations.max()) * X.shape[1] ** 0.5) == math.inf:
        raise ValueError(OVERFLOW)
    return 2.0 ** -max(math.frexp(radius)[1], -400)
