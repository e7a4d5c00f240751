"""The k-nearest-neighbours classifier."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._base import constraints, labels, multilabel
from .._base.classifier import Classifier
from .._base.sharing import Sharing
from .._base.state import derived, fitting, on_snapshot, require_fitted
from .._base.threads import pool_for
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array, read_only
from .._core.rows import Matrix
from ._index import TrainingRows
from ._kernels.votes import count_votes
from ._model import NeighborSearch, joined
from ._sharing import SHARING

_VOTE_WORK, _CHUNK_VOTES = 100, 2**10
_NO_VOTES = "All neighbors of some sample get zero weights. Change weights."


class TagVoters(NamedTuple):
    """What the training rows vote for, where they have several labels."""

    sets: Array  # (sets, tags), of which a row's code picks one
    factors: Array  # (tags, 2): on the votes against and for


class KNeighborsClassifier(NeighborSearch, Classifier):
    """The vote of the nearest training rows, which are found exactly.

    It takes the parameters of :class:`sklearn.neighbors.KNeighborsClassifier`, and two more.
    Neighbours are ordered by their float64 distance, and then by their row.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal votes, or votes by inverse distance. A callable turns an array of distances into
        weights of the same shape.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Has no effect: the algorithm is chosen from the data.
    leaf_size : int, default=30
        Has no effect.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        One of "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "hamming" and
        "precomputed", or a function of two rows.
    metric_params : dict, default=None
        Minkowski's `p` and column weights `w`, or keywords for a callable.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    class_weight : dict, list of dict or "balanced", default=None
        A factor on the votes of each class's rows. Each tag has a dict of its own.
    verbose : int, default=0
        Whether searches show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list with one for each tag
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    outputs_2d_ : bool
        Whether `y` held tags.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    NearestCentroid : Keeps one point for each class, where this keeps every row.

    References
    ----------
    - Cover and Hart, "Nearest neighbor pattern classification", 1967.
    - Friedman, Bentley and Finkel, "An algorithm for finding best matches in logarithmic expected
      time", 1977.

    Examples
    --------
    >>> from fastclf import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [3], [4], [10]], ["low", "low", "high", "high"])
    >>> [part.tolist() for part in model.kneighbors([[4]])], model.predict([[4]]).tolist()
    ([[[0.0, 1.0, 4.0]], [[2, 1, 0]]], ['low'])
    """

    classes_: Any
    outputs_2d_: bool
    _tags: TagVoters | None
    _least_classes = 1

    _constraints: ClassVar[dict[str, constraints.Constraint]] = NeighborSearch._constraints | {
        "weights": constraints.one_of("uniform", "distance")
        | constraints.CALLABLE
        | constraints.NONE,
        "class_weight": multilabel.CLASS_WEIGHT,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.class_weight = class_weight
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _is_not_precomputed(self) -> bool:
        if self.metric == "precomputed":
            raise AttributeError("partial_fit needs rows, not precomputed distances")
        return True

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the training rows. Queries build the index, once it pays.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, or under "precomputed" the square matrix of their distances. They
            are copied, unless they are a read-only memory map.
        y : array-like of shape (n_samples,) or (n_samples, n_tags)
            Their labels, or a matrix of 0 and 1 with a column for each tag.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's vote. With 0, a row is nobody's neighbour.

        Returns
        -------
        self
            The fitted model.
        """
        X = self._own_rows(X, reset=True)
        self._reset(X)
        if multilabel.has_tags(y):
            self.classes_, sets, codes = multilabel.encode_sets(y, X.shape[0])
            sums = np.bincount(codes, check_weights(sample_weight, len(codes)))
            factors = multilabel.tag_weights(self.class_weight, self.classes_, sets, sums)
            self._tags, self.outputs_2d_ = TagVoters(sets, factors), True
        else:
            least = self._least_classes
            self.classes_, codes = labels.encode_labels(y, X.shape[0], least, self.n_jobs)
        self._add_rows(X, codes, sample_weight)
        require_some_weight(self._index.training.weights)
        return self

    @available_if(_is_not_precomputed)
    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows. The first call fixes the metric.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to add.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that will ever come. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's vote. With 0, a row is nobody's neighbour.

        Returns
        -------
        self
            The fitted model.
        """
        is_first = not hasattr(self, "classes_")
        if multilabel.has_tags(y) or (not is_first and self.outputs_2d_):
            raise ValueError("partial_fit takes one label a row. For tags, fit to all rows.")
        X = self._own_rows(X, reset=is_first)
        self.classes_, codes = labels.encode_batch(self, y, X.shape[0], classes)
        if is_first:
            self._reset(X)
        elif self._effective_metric()[0] != self._index.effective_metric:
            raise ValueError("metric has changed since training began. Start afresh with fit.")
        self._add_rows(X, codes, sample_weight)
        return self

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """Return the class with the most votes, or the first such.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
            The queries, or under "precomputed" their distances to the training rows. None stands
            for the training rows, each of which is then not its own neighbour.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_tags)
            The labels.
        """
        require_fitted(self, "_index")
        if self._tags:
            parts = self._tag_shares(self._tags, X)
            return joined([multilabel.predicted_tags(own, self.classes_) for own in parts])
        winners = np.concatenate([winners for winners, _ in self._votes(X, with_shares=False)])
        return self.classes_.take(winners)

    @on_snapshot
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features) or None
            The queries, or under "precomputed" their distances to the training rows. None stands
            for the training rows, each of which is then not its own neighbour.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list with one for each tag
            The shares, in the order of `classes_`.
        """
        require_fitted(self, "_index")
        if self._tags:
            shares = joined([*self._tag_shares(self._tags, X)])
            return multilabel.tag_probabilities(shares, self.classes_)
        return joined([shares for _, shares in self._votes(X, with_shares=True)])

    def _sharing(self) -> Sharing:
        return SHARING

    def _reset(self, X: Matrix) -> None:
        super()._reset(X)
        self._tags, self.outputs_2d_ = None, False

    @property
    def _is_multilabel(self) -> bool:
        return self.outputs_2d_

    def _add_rows(self, X: Matrix, codes: Array, sample_weight: Any) -> None:
        """Add a batch to the index, with the weights of its votes."""
        weights = check_weights(sample_weight, len(codes), self.n_jobs)
        if self.class_weight is not None and not self._tags:
            weights *= class_weights(self.class_weight, self.classes_, codes, weights)[codes]
        self._index = self._index.in_memory().extended(TrainingRows(X, codes, weights))
        self.n_samples_fit_ += len(codes)

    def _votes(self, X: Any, *, with_shares: bool) -> Iterator[tuple[Array, Array]]:
        """Yield the winning classes and each class's share, for a batch of queries at a time."""
        with contextlib.closing(self._search(X, None)) as batches:
            for distances, _, rows, codes, weights in batches:
                n_classes = len(self.classes_)
                if (last := derived(self, np.max, codes)) >= n_classes:
                    raise ValueError(f"classes_ has {n_classes} labels, but needs {last + 1}.")
                factors = read_only(np.ascontiguousarray(self._distance_weights(distances)))
                pool = pool_for(self.n_jobs, _VOTE_WORK * rows.size)
                sums, winners = np.zeros((pool.size, n_classes + 16)), np.empty(len(rows), np.intp)
                shares = np.zeros((len(rows) * with_shares, n_classes))
                size, voters = 1 + _CHUNK_VOTES // rows.shape[1], map(read_only, (codes, weights))
                count_votes(pool, len(rows), size, rows, factors, *voters, sums, winners, shares)
                if winners.min() < 0:
                    raise ValueError(_NO_VOTES)
                yield winners, shares

    def _tag_shares(self, tags: TagVoters, X: Any) -> Iterator[Array]:
        """Yield the share of the votes for each tag's second class, in batches of queries."""
        sets = derived(self, sparse.csr_array, tags.sets)
        with contextlib.closing(self._search(X, None)) as batches:
            for distances, _, rows, codes, weights in batches:
                factors = self._distance_weights(distances)
                votes = weights[rows] * factors if len(factors) else weights[rows]
                starts, shape = (
                    np.arange(0, rows.size + 1, rows.shape[1]),
                    (len(rows), len(tags.sets)),
                )
                by_set = sparse.csr_array((votes.ravel(), codes[rows].ravel(), starts), shape)
                ayes, totals = (by_set @ sets).toarray(), votes.sum(axis=1, keepdims=True)
                if not totals.all():
                    raise ValueError(_NO_VOTES)
                noes, ayes = (totals - ayes) * tags.factors[:, 0], ayes * tags.factors[:, 1]
                yield np.divide(ayes, ayes + noes, ayes, where=ayes > 0)

    def _distance_weights(self, distances: Array) -> Array:
        """Return the factor that `weights` puts on each neighbour's vote, or none if all are 1."""
        if callable(self.weights):
            factors = np.asarray(self.weights(distances), np.float64)
            if factors.shape != distances.shape or not 0 <= factors.min() <= factors.max() < np.inf:
                raise ValueError("weights must return a finite number ≥ 0 for each distance.")
            return factors
        if self.weights != "distance":
            return distances[:0]
        # Relative to the nearest, so that rows at distance 0 get all the weight.
        nearest = distances[:, :1]
        return np.divide(nearest, distances, np.ones_like(distances), where=distances > nearest)
