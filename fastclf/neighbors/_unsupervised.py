"""The search for neighbours by itself, without labels."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from .._base import constraints
from .._base.progress import progress
from .._base.state import fitting, on_snapshot, require_fitted
from .._base.threads import pool_for
from .._core.jit import Array
from ._index import Ragged, TrainingRows
from ._model import GRAPH_MODES, NeighborSearch, joined


class NearestNeighbors(NeighborSearch):
    """An exact search for the nearest training rows, or for all within a radius.

    It takes the parameters of :class:`sklearn.neighbors.NearestNeighbors`, and `verbose`.
    Distances are those of float64, and of equally near rows the earlier counts as nearer.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds.
    radius : float, default=1.0
        How far `radius_neighbors` looks.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Has no effect: the algorithm is chosen from the data.
    leaf_size : int, default=30
        Has no effect.
    metric : str or callable, default="minkowski"
        One of "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "hamming" and
        "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        Minkowski's `p` and column weights `w`, or keywords for a callable.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    verbose : int, default=0
        Whether searches show a progress bar.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    KNeighborsClassifier : Lets the nearest rows vote on a label.

    References
    ----------
    - Friedman, Bentley and Finkel, "An algorithm for finding best matches in logarithmic expected
      time", 1977.

    Examples
    --------
    >>> from fastclf import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0], [3], [4], [10]])
    >>> [part.tolist() for part in search.kneighbors([[9]])]
    [[[1.0, 5.0]], [[3, 2]]]
    >>> [rows.tolist() for rows in search.radius_neighbors(radius=3, return_distance=False)]
    [[1], [0, 2], [1], []]
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = NeighborSearch._constraints | {
        "radius": constraints.number(lambda value: value >= 0, "a number of at least 0")
        | constraints.NONE
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows to search. Queries build the index, once it pays.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, or under "precomputed" the square matrix of their distances. They are copied,
            unless they are a read-only memory map.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted model.
        """
        self._reset(X := self._own_rows(X, reset=True))
        self.n_samples_fit_ = n_rows = X.shape[0]
        rows = TrainingRows(X, np.zeros(n_rows, np.intp), np.ones(n_rows))
        self._index = self._index.extended(rows)
        return self

    @on_snapshot
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at up to `radius` from each query.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None, default=None
            The queries, or under "precomputed" their distances to the training rows. None stands
            for the training rows, each of which is then not its own neighbour.
        radius : float or array of shape (n_queries,), default=None
            The largest distance of a neighbour. None means the model's own.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether the nearest come first. Otherwise they are in the order of their rows.

        Returns
        -------
        distances : ndarray of shape (n_queries,)
            An array of float64 for each query. Left out unless `return_distance`.
        rows : ndarray of shape (n_queries,)
            For each query, an array of its neighbours' positions among the training rows.
        """
        batches = self._within(X, radius, sort_results)
        rows = joined([_split(own.rows, own.counts) for own in batches])
        if not return_distance:
            return rows
        return joined([_split(own.distances, own.counts) for own in batches]), rows

    @on_snapshot
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the graph that links each query to the training rows at up to `radius` from it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None, default=None
            The queries, or under "precomputed" their distances to the training rows. None stands
            for the training rows, each of which is then not its own neighbour.
        radius : float or array of shape (n_queries,), default=None
            The largest distance of a neighbour. None means the model's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or its distance.
        sort_results : bool, default=False
            Whether each query's edges are stored with the shortest first, or else by column.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
            The edges, as CSR.
        """
        constraints.require(mode, GRAPH_MODES, "mode", "radius_neighbors_graph")
        batches = self._within(X, radius, sort_results)
        return self._graph(Ragged(*map(joined, zip(*batches, strict=True))), mode)

    def _within(self, X: Any, radius: Any, by_distance: bool) -> list[Ragged]:
        require_fitted(self, "_index")
        n_queries, [(_, queries)] = self._open_queries(X)
        radii = _checked_radii(self.radius if radius is None else radius, n_queries)
        pool, batches = pool_for(self.n_jobs, n_queries * self._index.query_work), []
        with progress(self.verbose, type(self).__name__, n_queries, "queries") as advance:
            first = 0
            for found in self._index.within(pool, queries, radii, by_distance):
                batches.append(_without_self(first, found) if X is None else found)
                first += len(found.counts)
                advance(len(found.counts))
        return batches


def _checked_radii(radius: Any, n_queries: int) -> Array:
    """Return each query's radius."""
    radii = np.asarray(radius)
    if (
        radii.dtype.kind not in "iuf"
        or radii.shape not in ((), (n_queries,))
        or not radii.min() >= 0
    ):
        raise ValueError(
            f"radius must be a number of at least 0, or one for each of the {n_queries} queries."
        )
    return np.broadcast_to(radii.astype(np.float64), n_queries)


def _without_self(first: int, found: Ragged) -> Ragged:
    """Drop each training row, from the `first` on, from its own neighbours."""
    is_self = found.rows == np.arange(first, first + len(found.counts)).repeat(found.counts)
    counts = found.counts - np.bincount(found.rows[is_self] - first, minlength=len(found.counts))
    return Ragged(found.distances[~is_self], found.rows[~is_self], counts)


def _split(values: Array, counts: Array) -> Array:
    """Return an array of objects, with a view of each query's values."""
    bounds = pairwise([0, *counts.cumsum().tolist()])
    return np.fromiter((values[start:stop] for start, stop in bounds), object, len(counts))
