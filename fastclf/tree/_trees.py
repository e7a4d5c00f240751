"""A forest's packed trees, and their votes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.inputs import as_rows, require_finite
from .._base.memory import require_memory
from .._base.slicing import even_chunk_size, slices
from .._base.threads import NJobs, pool_for
from .._core.jit import Array, read_only
from .._core.rows import Matrix, values_of
from ._kernels.apply import SET_ROWS
from ._kernels.packed import PACKED, PackedTree
from ._kernels.walk import LEAST_WALKS, Ballot, PackedForest, WalkScratch, walk
from ._tree import Tree, unpacked

_BLOCK_BYTES, _MOST_BLOCK_ROWS = 2**19, 2048  # of rows, which stay in the cache beside a tree
_MOST_BUCKETS, _BUCKETS_BY_VALUE = 2**16, 16
_WALK_WORK, _SPARSE_WALK_WORK = 400, 2000  # of one row in one tree
_NO_SUMS, _NO_LEAVES, _NO_BAGS = np.empty((0, 1)), np.empty((0, 1), np.intp), np.empty((0, 1), bool)


Shape = tuple[int, int, bool]  # the last three fields of `Trees`


class Trees(NamedTuple):
    """The arrays of a `PackedForest`, in plain types that a file can hold."""

    nodes: Array  # (nodes, 2): the bytes of each `PACKED` record, as int64
    part_classes: Array
    part_weights: Array
    starts: Array  # (trees + 1, 2)
    seeds: Array
    by_entropy: Array  # each tree's impurity, which is otherwise Gini's
    n_columns: int
    n_classes: int  # or tags
    has_tags: bool

    @classmethod
    def of(
        cls, trees: Sequence[PackedTree], seeds: Array, by_entropy: Array, shape: Shape
    ) -> "Trees":
        """Put trees one after another."""
        starts = np.cumsum([(0, 0), *((len(own.nodes), len(own.part_classes)) for own in trees)], 0)
        require_memory(16 * starts[-1].sum(), "The forest", "Use fewer or smaller trees.")
        nodes = np.concatenate([own.nodes.view(np.int64) for own in trees]).reshape(-1, 2)
        classes = np.concatenate([own.part_classes for own in trees])
        weights = np.concatenate([own.part_weights for own in trees])
        return cls(nodes, classes, weights, starts, np.asarray(seeds, np.int64), by_entropy, *shape)

    def tree(self, number: int) -> PackedTree:
        """View one of them."""
        nodes, parts = (slice(*own) for own in self.starts[number : number + 2].T)
        records = self.nodes[nodes].reshape(-1).view(PACKED)
        return PackedTree(records, self.part_classes[parts], self.part_weights[parts])

    def first(self, count: int) -> "Trees":
        """View that many of them."""
        n_nodes, n_parts = self.starts[count]
        return self._replace(
            nodes=self.nodes[:n_nodes],
            part_classes=self.part_classes[:n_parts],
            part_weights=self.part_weights[:n_parts],
            starts=self.starts[: count + 1],
            seeds=self.seeds[:count],
            by_entropy=self.by_entropy[:count],
        )

    def unpacked(self, number: int) -> Tree:
        """Return one of them as scikit-learn's arrays."""
        is_entropy = bool(self.by_entropy[number])
        return unpacked(
            self.tree(number), self.n_columns, self.n_classes, is_entropy, self.has_tags
        )

    def for_kernels(self) -> PackedForest:
        """View them all."""
        arrays = self.nodes.reshape(-1).view(PACKED), *self[1:4]
        nodes, classes, weights, starts = (read_only(np.ascontiguousarray(own)) for own in arrays)
        most_at_once = max(1, 2**31 // int(np.diff(self.starts[:, 0]).max()))
        return PackedForest(nodes, classes, weights, starts, most_at_once)


def add_votes(
    forest: PackedForest,
    X: Matrix,
    sums: Array,
    n_jobs: NJobs,
    trees: tuple[int, int] | None = None,
    in_bag: Array = _NO_BAGS,
    *,
    may_settle: bool = False,
) -> None:
    """Add the shares of each row's leaves to `sums` (rows, classes), as `Ballot` describes."""
    trees = trees or (0, len(forest.starts) - 1)
    _walk_all(
        forest, X, Ballot(trees, sums, _NO_LEAVES, in_bag, may_settle, np.zeros(1, bool)), n_jobs
    )


def leaves_of(forest: PackedForest, X: Matrix, n_jobs: NJobs) -> Array:
    """Return each row's leaf in each tree."""
    shape = X.shape[0], len(forest.starts) - 1
    require_memory(8 * shape[0] * shape[1], "The leaves", "Pass fewer rows at a time.")
    ballot = Ballot(
        (0, shape[1]), _NO_SUMS, np.empty(shape, np.intp), _NO_BAGS, False, np.zeros(1, bool)
    )
    _walk_all(forest, X, ballot, n_jobs)
    return ballot.leaves


def _walk_all(forest: PackedForest, X: Matrix, ballot: Ballot, n_jobs: NJobs) -> None:
    """It notices infinity in `X`, which needs no check of its own."""
    rows, (n_rows, n_columns), is_dense = as_rows(X), X.shape, isinstance(X, np.ndarray)
    work = (ballot.trees[1] - ballot.trees[0]) * (_WALK_WORK if is_dense else _SPARSE_WALK_WORK)
    pool, size, n_buckets = pool_for(n_jobs, work * n_rows), min(n_rows, SET_ROWS), 0
    if is_dense:
        most = min(_MOST_BLOCK_ROWS, max(SET_ROWS, _BLOCK_BYTES // (n_columns * X.itemsize)))
        size = even_chunk_size(pool, n_rows, most, 1)
    else:
        n_values = _BUCKETS_BY_VALUE * size * X.nnz // n_rows
        n_buckets = min(_MOST_BUCKETS, 2 << int(min(n_columns, n_values)).bit_length())
    scratch = WalkScratch(
        values_of(rows),
        np.empty((pool.size, size), np.int64),
        np.empty((pool.size, 3, max(size, LEAST_WALKS)), np.int64),
        np.zeros((pool.size, 2 * SET_ROWS + n_buckets), np.int64),
    )
    for span in slices(n_rows, work / pool.size, multiple=size * pool.size):
        walk(pool, span.stop - span.start, size, forest, rows, span.start, ballot, scratch)
    if ballot.faults[0]:
        require_finite(X, n_jobs, allow_nan=True)
