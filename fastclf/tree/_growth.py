"""Growing a tree by CART (Breiman, Friedman, Olshen and Stone, 1984).

Each node takes the column j and the threshold t that minimise

    W(left) I(left) + W(right) I(right),    where left holds its rows with xⱼ ≤ t,

W is a side's weight, and I the Gini impurity 1 - Σ p² or the entropy -Σ p log₂ p of its classes'
shares p, or for tags the mean of each one's impurity. Threads share the columns of the large nodes,
and then the subtrees below those.
"""

import heapq
import threading

import numpy as np
from scipy import sparse

from .._base.source import Block
from .._base.threads import pool_for
from .._core.jit import read_only
from .._core.parallel import SERIAL, ThreadPool
from ._kernels.grow import FRONTIER, LEAST_PART_VALUES, grow
from ._kernels.packed import MOST_COLUMNS, PACKED, PackedTree, list_in_preorder, pack_nodes
from ._kernels.partition import plant_root
from ._kernels.state import NO_NODE, NODE, Builder, Columns, Samples, Splitter, TreeParams
from ._ranking import Ranking
from ._scratch import affordable_pool, allocate_scratch
from ._tags import by_tags

_MOST_ROWS = 2**30
_SUBTREES_PER_THREAD = 16
_VALUES_BETWEEN_INTERRUPTS = 2 * 10**7


def ranked(block: Block, n_trees: int = 1) -> Ranking:
    """Rank the columns, on the threads that growth can afford. Refuse what is too large."""
    X = block.X
    if X.shape[0] > _MOST_ROWS or (sparse.issparse(X) and X.nnz >= 2 * _MOST_ROWS):
        raise ValueError("A tree takes at most 2**30 rows, or 2**31 stored values. Use a sample.")
    if X.shape[1] > MOST_COLUMNS:
        raise ValueError("A tree takes at most 2**28 columns. Drop the empty ones.")
    return Ranking(affordable_pool(pool_for(block.n_jobs, 200 * X.size * n_trees), X), X)


class Grower:
    """Grows tree after tree on one block's ranks, each on the rows that then have `weights`.

    Another thread may set `stop`, which ends the growth with an error.
    """

    def __init__(
        self,
        n_workers: int,
        block: Block,
        columns: Columns,
        params: TreeParams,
        stop: threading.Event | None = None,
    ) -> None:
        X, (n_rows, n_columns), is_sparse = block.X, block.X.shape, sparse.issparse(block.X)
        draws = params.max_features < n_columns
        scratch = allocate_scratch(n_workers, block, draws=draws)
        size = n_rows + n_workers * (scratch.histograms.shape[2] + scratch.classes.shape[1])
        samples = Samples(
            rows=np.empty(n_rows, np.uint32),
            labels=np.empty(size, np.uint32),
            weights=np.empty(size),
            counts=np.ones(size, np.int32),
            words=np.empty((0 if is_sparse else len(columns.words), n_rows), np.int64),
            places=np.empty(n_rows * is_sparse, np.int64),
        )
        self.weights, labels = np.empty(n_rows), read_only(block.codes.astype(np.uint32))
        splitter = Splitter(columns, samples, params, scratch)
        self._builder = Builder(splitter, labels, self.weights, np.empty(2 * n_rows, NODE))
        self._stack, self._preorder = np.empty((2, 2 * n_rows), np.int32)
        self._row_values = 10 + (
            X.nnz // n_rows if is_sparse else min(n_columns, params.max_features)
        )
        self._n_workers, self._n_jobs = n_workers, block.n_jobs
        self._stop = stop or threading.Event()
        self._sets = None if block.label_sets is None else sparse.csr_array(block.label_sets)
        if block.label_sets is not None and params.is_entropy:  # where each value meets each tag
            self._row_values *= block.label_sets.shape[1]

    def grow(self, seed: int, max_leaf_nodes: int | None, unit_weight: float) -> PackedTree:
        """Grow a tree, best first if the leaves are limited. `weights` are in that unit."""
        pool = pool_for(self._n_jobs) if self._n_workers > 1 else SERIAL
        pool, builder = pool._replace(size=min(pool.size, self._n_workers)), self._builder
        n_rows = plant_root(builder, seed)
        if max_leaf_nodes is None:
            self._grow_all(pool, n_rows)
        else:
            self._grow_best_first(pool, max_leaf_nodes)
        n_nodes, n_parts = list_in_preorder(builder.nodes, self._stack, self._preorder)
        tree = PackedTree(np.empty(n_nodes, PACKED), np.empty(n_parts, np.int32), np.empty(n_parts))
        pack_nodes(builder, self._preorder, unit_weight, tree)
        return tree if self._sets is None else by_tags(tree, self._sets)

    def _grow_all(self, pool: ThreadPool, n_rows: int) -> None:
        """Grow the whole tree, in calls short enough for Ctrl-C."""
        row_values, n_subtrees = self._row_values, _SUBTREES_PER_THREAD * pool.size
        least_rows = _VALUES_BETWEEN_INTERRUPTS // (_SUBTREES_PER_THREAD * row_values)
        if pool.size > 1:
            least_rows = min(least_rows, max(n_rows // n_subtrees, LEAST_PART_VALUES // row_values))
        if self._n_workers > 1:  # of whom each has a share of the room, though the pool has fewer
            least_rows = min(least_rows, n_rows // self._n_workers)
        roots = (
            self._split_large_nodes(pool, 0, max(2, least_rows)) if n_rows >= least_rows else [0]
        )
        frontiers = np.zeros(len(roots), FRONTIER)
        frontiers["first"] = roots
        while len(frontiers):
            count = min(len(frontiers), n_subtrees)
            budget = _VALUES_BETWEEN_INTERRUPTS * pool.size // max(count, pool.size)
            self._require_running()
            grow(pool, count, 1, SERIAL, self._builder, frontiers, 0, row_values, budget)
            frontiers = frontiers[frontiers["first"] != NO_NODE]

    def _split_large_nodes(self, pool: ThreadPool, first: int, least_rows: int) -> list[int]:
        """Split the nodes that wait from the `first` on, and those below with `least_rows`.

        Return the smaller ones below those, unlinked, with the largest first.
        """
        frontiers, budget = np.array([(first, NO_NODE, 0, 0)], FRONTIER), _VALUES_BETWEEN_INTERRUPTS
        while frontiers["first"][0] != NO_NODE or frontiers["n_open"][0]:
            self._require_running()
            grow(SERIAL, 1, 1, pool, self._builder, frontiers, least_rows, self._row_values, budget)
        links, starts, stops = (self._builder.nodes[name] for name in ("next", "start", "stop"))
        number, deferred = frontiers["deferred"][0], []
        while number != NO_NODE:
            deferred.append((starts[number] - stops[number], int(number)))
            links[number], number = NO_NODE, links[number]
        return [number for _, number in sorted(deferred)]

    def _grow_best_first(self, pool: ThreadPool, max_leaf_nodes: int) -> None:
        """Split every leaf on trial, keep the split that gains most, and undo the others."""
        nodes, new_leaves = self._builder.nodes, [0]
        frontier: list[tuple[float, int]] = []  # a heap of negated gains, and their nodes
        for n_leaves in range(1, max_leaf_nodes + 1):
            self._split_large_nodes(pool, new_leaves[0], _MOST_ROWS)
            for number in new_leaves:
                if nodes["middle"][number]:  # rounded, so that equal gains go by position
                    heapq.heappush(frontier, (-float(f"{nodes['gain'][number]:.10e}"), number))
            if not frontier or n_leaves == max_leaf_nodes:
                break
            middle = int(nodes["middle"][heapq.heappop(frontier)[1]])
            new_leaves = [2 * middle, 2 * middle + 1]
            nodes["next"][2 * middle] = 2 * middle + 1
        nodes["middle"][[number for _, number in frontier]] = 0

    def _require_running(self) -> None:
        if self._stop.is_set():
            raise InterruptedError
