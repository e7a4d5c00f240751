"""The nearest-centroid classifier."""

from typing import Any, ClassVar, cast

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._base import constraints
from .._base.centres import class_distances
from .._base.classwise import ClassMoments
from .._base.generative import VECTOR, Generative, has_model, log_priors, priors_of
from .._base.normal import dot
from .._base.queries import in_blocks
from .._base.scores import require_finite_scores
from .._base.source import LocalSource, RowSource
from .._base.state import require_shapes, require_unchanged
from .._base.used_columns import UsedMoments
from .._core.jit import Array
from .._core.rows import Matrix
from ._medians import class_medians

# A class with this many times the variance of all the tighter ones together holds an outlier.
_OUTLYING = 1e6


def _is_euclidean(model: "NearestCentroid") -> bool:
    if model.metric != "euclidean":
        raise AttributeError("this method needs metric='euclidean'")
    return True


class NearestCentroid(Generative):
    """Each class is its centroid, and a row belongs to the nearest.

    It takes the parameters of :class:`sklearn.neighbors.NearestCentroid`, and `n_jobs`.

    Parameters
    ----------
    metric : {"euclidean", "manhattan"}, default="euclidean"
        The centroid is the mean or the median. Only "euclidean" has probabilities and
        `partial_fit`.
    shrink_threshold : float or None, default=None
        Move each centroid toward that of all rows by this many standard errors in each column,
        so that columns which tell the classes little drop out (Tibshirani et al., 2002).
    priors : {"uniform", "empirical"} or array of shape (n_classes,), default="uniform"
        Under unequal priors, each column is measured in its own standard deviations.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
    centroids_ : ndarray of shape (n_classes, n_features)
    deviations_ : ndarray of shape (n_classes, n_features)
        The centroids' distances from that of all rows, in standard errors, after shrinking.
    within_class_std_dev_ : ndarray of shape (n_features,)
        Pooled over the classes, but for those that an outlier makes 1,000 times as wide.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    KNeighborsClassifier : Keeps every row, so a class may have any shape.
    GaussianNB : Gives each class its own variances too.

    References
    ----------
    - Tibshirani, Hastie, Narasimhan and Chu, "Diagnosis of multiple cancer types by shrunken
      centroids of gene expression", 2002.

    Examples
    --------
    >>> from fastclf import NearestCentroid
    >>> NearestCentroid().fit([[0], [2], [8], [10]], [0, 0, 1, 1]).centroids_.tolist()
    [[1.0], [9.0]]
    """

    _moments: ClassMoments  # as `UsedMoments` keeps them
    _least_classes = 2

    _takes_tables = True
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "metric": constraints.one_of("euclidean", "manhattan"),
        "shrink_threshold": constraints.POSITIVE | constraints.NONE,
        "priors": constraints.one_of("uniform", "empirical") | VECTOR,
    }

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        shrink_threshold: float | None = None,
        priors: Any = "uniform",
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.shrink_threshold = shrink_threshold
        self.priors = priors
        self.n_jobs = n_jobs

    partial_fit = available_if(_is_euclidean)(Generative.partial_fit)
    predict_proba = available_if(_is_euclidean)(Generative.predict_proba)
    predict_log_proba = available_if(_is_euclidean)(Generative.predict_log_proba)

    @available_if(_is_euclidean)
    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return 2 log prior - (distance / standard deviation)², for each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The scores. For two classes, the second's less the first's.
        """
        return self._decisions(X)

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        """Add a batch to the class moments, and derive the model from them."""
        require_unchanged(self, "metric", reset=is_first)
        batch = source.reduce(UsedMoments.of, in_place=True)
        used = batch if is_first else UsedMoments.kept_by(self, source.shape[1]).merged(batch)
        used.keep_in(self)
        counts, centroids, squares = moments = used.moments
        priors = self.priors
        if isinstance(priors, str):
            priors = None if priors == "empirical" else np.full(len(counts), 1 / len(counts))
        self.class_prior_ = priors_of(priors, counts)
        self._power = 2 if self.metric == "euclidean" else 1
        if self.metric == "manhattan":
            centroids = class_medians(cast(LocalSource, source), used.columns)
            squares = squares + counts[:, None] * (centroids - moments.means) ** 2
        is_pooled = ~_holds_outliers(moments)
        stds, errors = _standard_errors(counts, squares, is_pooled, used.n_left_out)
        pooled = moments if is_pooled.all() else ClassMoments(*(own[is_pooled] for own in moments))
        overall = pooled.overall().means
        centroids, deviations = _shrink(centroids, overall, errors, self.shrink_threshold)
        self.within_class_std_dev_, self.deviations_ = used.widen(stds), used.widen(deviations)
        order: Any = "F" if source.is_sparse else "C"  # as predict reads them
        self.centroids_ = used.widen(centroids.copy(order), order)

    def _log_scores(self, X: Matrix) -> Array:
        """Return the discriminant scores, (rows, classes)."""
        shape = len(self.classes_), X.shape[1]
        require_shapes(self, centroids_=shape, class_prior_=shape[:1])
        priors, centroids = np.asarray(self.class_prior_), np.asarray(self.centroids_)
        is_uniform, stds = np.allclose(priors, 1 / len(priors)), np.ones(1)
        if not is_uniform or hasattr(self, "within_class_std_dev_"):  # users may set the centroids
            require_shapes(self, within_class_std_dev_=shape[1:])
            stds = np.asarray(self.within_class_std_dev_, float)
        power = getattr(self, "_power", 2 if self.metric == "euclidean" else 1)
        # Under equal priors plain distances decide, so all columns get one scale.
        if is_uniform:
            stds = np.sqrt(dot(stds, stds) / len(stds))
            priors = np.full(len(priors), 1 / shape[0])
        scales = np.broadcast_to(1 / np.where(stds > 1e-150, stds, 1) ** power, shape[1:])
        distances = class_distances(X, centroids, scales, power, self.n_jobs)
        require_finite_scores(distances, X, self.n_jobs)
        counts = self._moments.weights if hasattr(self, "_moments") else None
        log_prior = log_priors(priors, has_model(counts, centroids))
        if power == 2:
            return np.subtract(2 * log_prior, distances, out=distances)
        # Only the order of these shows, so equal priors needn't round small distances away.
        distances *= distances
        return np.subtract(2 * (log_prior - log_prior.max()), distances, out=distances)


def _holds_outliers(moments: ClassMoments) -> Array:
    """Return which classes, at most half, are so wide that pooling them would swamp the rest."""
    counts, means, squares = moments
    seen, is_wide = np.flatnonzero(counts), np.zeros(len(counts), bool)
    variances, n_pooled = squares.sum(axis=1)[seen] / counts[seen], max(2, (len(seen) + 1) // 2)
    if len(seen) > n_pooled and variances.max() > _OUTLYING * variances.min():
        order = variances.argsort(kind="stable")
        seen, variances = seen[order], variances[order]
        gaps = means[seen] - means[seen[0]]
        tighter = (counts[seen] * (variances + dot(gaps, gaps))).cumsum() / counts[seen].cumsum()
        is_jump = (variances[1:] > _OUTLYING * tighter[:-1]) & (tighter[:-1] > 0)
        is_wide[seen[n_pooled:]] = is_jump[n_pooled - 1 :].cumsum() > 0
    return is_wide


def _standard_errors(
    counts: Array, squares: Array, is_pooled: Array, n_left_out: int
) -> tuple[Array, Array]:
    """Return the pooled standard deviations s (columns,), and the errors m (s + median of s).

    A class's m is √(1/its weight - 1/all weight). `squares` are summed about the centroids. The
    median also counts `n_left_out` columns of zeros.
    """
    weight_sum, is_seen = counts.sum() or 1, counts > 0
    pooled, n_pooled = counts[is_pooled].sum() or 1, (is_seen & is_pooled).sum()
    degrees_of_freedom = pooled - n_pooled if pooled > n_pooled + 1e-9 else pooled
    stds = np.sqrt(squares.sum(axis=0, where=is_pooled[:, None]) / degrees_of_freedom)
    m = np.sqrt(np.where(is_seen, 1 / np.where(is_seen, counts, 1) - 1 / weight_sum, 0))
    ranked = np.sort(stds)  # `np.median` would show in the smallest fits
    low, high = (max((len(stds) - n_left_out - side) // 2, 0) for side in (1, 0))
    median = (ranked[low] + ranked[high]) / 2
    return stds, m[:, None] * (stds + median)


def _shrink(
    centroids: Array, overall: Array, errors: Array, threshold: float | None
) -> tuple[Array, Array]:
    """Soft-threshold the centroids' deviations from the `overall` mean. Return both."""
    deviations = np.divide(centroids - overall, errors, np.zeros_like(errors), where=errors > 0)
    if threshold:
        deviations = np.sign(deviations) * np.maximum(abs(deviations) - threshold, 0)
        centroids = np.where(errors > 0, overall + errors * deviations, centroids)
    return centroids, deviations
