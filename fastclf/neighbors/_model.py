"""What the models that search their training rows share: keeping those, and the k nearest."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._base import constraints
from .._base.blocks import open_source
from .._base.inputs import check_table, is_large
from .._base.mapped import is_mapped
from .._base.memory import require_memory
from .._base.progress import progress
from .._base.sharing import Known
from .._base.source import LocalSource
from .._base.sparse_interface import in_sparse_interface
from .._base.state import on_snapshot, require_fitted
from .._base.threads import pool_for
from .._core.jit import Array, read_only
from .._core.rows import Matrix
from ._index import Index, Neighbors, Ragged, require_distances
from ._kernels.copy import copy_bytes
from ._metrics import METRICS, POWER, effective_metric

GRAPH_MODES = constraints.one_of("connectivity", "distance")
_CHUNK_BYTES = 2**21  # a huge page, which two threads would each clear


class NeighborSearch(BaseEstimator):
    """The base class. A subclass calls `_reset`, and then adds rows to `_index`."""

    n_neighbors: int
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: int
    _index: Index

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "n_neighbors": constraints.integer(1) | constraints.NONE,
        "algorithm": constraints.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": constraints.integer(1),
        "p": POWER | constraints.NONE,
        "metric": constraints.one_of(*METRICS) | constraints.CALLABLE,
        "metric_params": constraints.instance(Mapping, "a dict") | constraints.NONE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_index": state["_index"].in_memory()} if "_index" in state else state

    @on_snapshot
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows, with the nearest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None, default=None
            The queries, or under "precomputed" their distances to the training rows. None stands
            for the training rows, each of which is then not its own neighbour.
        n_neighbors : int, default=None
            How many to find. None means the model's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In float64. Left out unless `return_distance`.
        rows : ndarray of shape (n_queries, n_neighbors)
            The neighbours' positions among the training rows.
        """
        parts = self._search(X, n_neighbors, holds_all=True)
        distances, rows = map(joined, zip(*(own[:2] for own in parts), strict=True))
        return (distances, rows) if return_distance else rows

    @on_snapshot
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the graph that links each query to its nearest training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None, default=None
            The queries, or under "precomputed" their distances to the training rows. None stands
            for the training rows, each of which is then not its own neighbour.
        n_neighbors : int, default=None
            How many to find. None means the model's own number.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or its distance.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            The edges, as CSR.
        """
        constraints.require(mode, GRAPH_MODES, "mode", "kneighbors_graph")
        distances, rows = self.kneighbors(X, n_neighbors)
        counts = np.full(len(rows), rows.shape[1])
        return self._graph(Ragged(distances.ravel(), rows.ravel(), counts), mode)

    def _graph(self, found: Ragged, mode: str) -> Any:
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        parts = values, found.rows, np.append(0, found.counts.cumsum())
        shape = len(found.counts), self.n_samples_fit_
        return in_sparse_interface(sparse.csr_matrix(parts, shape))

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        return effective_metric(self.metric, self.p, self.metric_params, type(self).__name__)

    def _reset(self, X: Matrix) -> None:
        """Fix the metric, and start an index without rows."""
        name, options = self._effective_metric()
        if name == "precomputed" and require_distances(X).shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be square. It is {X.shape}.")
        self.effective_metric_, self.effective_metric_params_ = name, dict(options)
        self._index, self.n_samples_fit_ = Index((), name, options, X.shape[1]), 0

    def _own_rows(self, X: Any, *, reset: bool) -> Matrix:
        """Check rows to keep, which are copied since the caller may write to theirs again."""
        keeps_bytes = self.metric != "precomputed"
        rows = check_table(self, X, reset=reset, keeps_bytes=keeps_bytes, is_compact=True)
        if not sparse.issparse(rows):
            is_converted = is_large(X) and rows is not X and rows.flags.owndata
            if is_converted or (is_mapped(rows) and not rows.flags.writeable):
                return rows
        require_memory(2 * rows.size * rows.dtype.itemsize, "A copy of X", "Pass a memory map.")
        return _copied(rows, self.n_jobs)

    def _open_queries(self, X: Any) -> tuple[int, Iterable[tuple[int, LocalSource]]]:
        """Return the number of queries, and parts of them, each with the number of its first."""
        if X is None:
            parts = self._index.training_parts()
            return self.n_samples_fit_, ((start, LocalSource(own)) for start, own in parts)
        queries = open_source(self, X, reset=False, keeps_bytes=self._index.takes_bytes)
        return queries.shape[0], [(0, queries)]

    def _search(
        self, X: Any, k: int | None, *, holds_all: bool = False
    ) -> Generator[Neighbors, None, None]:
        """Yield the neighbours of a batch of queries at a time.

        If the caller `holds_all` batches, they must fit in memory.
        """
        require_fitted(self, "_index")
        index, k = self._index, self.n_neighbors if k is None else k
        constraints.require(k, constraints.integer(1), "n_neighbors", type(self).__name__)
        if isinstance(X, Known):
            yield from (found.nearest(k) for found in X.value)
            return
        (n_queries, parts), is_training = self._open_queries(X), X is None
        k, n_candidates = int(k), index.n_candidates
        if k + is_training > n_candidates:
            raise ValueError(
                f"Expected n_neighbors {'<' if is_training else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_candidates}, counting the rows that "
                "have weight."
            )
        if holds_all:
            require_memory(32 * k * n_queries, "The neighbours", "Ask in batches, or for fewer.")
        pool = pool_for(self.n_jobs, n_queries * index.query_work)
        with progress(self.verbose, type(self).__name__, n_queries, "queries") as advance:
            for start, queries in parts:
                for span, found in index.neighbors(pool, queries, k + is_training):
                    advance(len(found.rows))
                    yield _without_self(start + span.start, found) if is_training else found


def _copied(X: Matrix, n_jobs: int | None) -> Matrix:
    """Return a copy of a checked table, which threads share if it is large and dense."""
    if sparse.issparse(X) or (pool := pool_for(n_jobs, X.nbytes)).size == 1:
        return X.copy()
    copy = np.empty(X.shape, X.dtype)
    source, target = (table.reshape(-1).view(np.uint8) for table in (X, copy))
    copy_bytes(pool, len(target), _CHUNK_BYTES, read_only(source), target)
    return copy


def joined(batches: Sequence[Array]) -> Array:
    """Concatenate the batches, without copying a lone one."""
    return batches[0] if len(batches) == 1 else np.concatenate(batches)


def _without_self(first: int, found: Neighbors) -> Neighbors:
    """Drop each training row from its own neighbours, or the last where copies displaced it."""
    is_other = found.rows != first + np.arange(len(found.rows))[:, None]
    is_other[is_other.all(axis=1), -1] = False
    distances, rows, voters = (own[is_other].reshape(len(own), -1) for own in found[:3])
    return found._replace(distances=distances, rows=rows, voters=voters)
