"""Gaussian naive Bayes: log P(x | class) = -½ Σ ((x - mean)² / variance + log(2π variance)).

The means and variances merge over batches as in Chan, Golub and LeVeque (1979).
"""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from .._base import constraints
from .._base.centres import class_distances
from .._base.classwise import ROUNDING, ClassMoments
from .._base.generative import VECTOR, has_model, log_priors, priors_of
from .._base.inputs import require_finite
from .._base.normal import dot
from .._base.queries import in_blocks
from .._base.scores import require_finite_scores
from .._base.source import RowSource
from .._base.state import require_fitted, require_shapes
from .._base.threads import NJobs
from .._base.used_columns import UsedMoments, first_unused
from .._core.jit import Array
from .._core.rows import Matrix
from ._summed import Summed

_TINY = np.finfo(float).tiny
_VARIANCE_FLOOR = 1e-9  # times a column's variance, for a class that would otherwise have none
_AUTO_SMOOTHING = 1e-9  # scikit-learn's default
_MOST_AUTO_SHARE = 0.1
_MOST_SMOOTHING = 1e308  # in place of one that overflows
_ROUNDING_64 = 1e-28  # `ROUNDING`, for float64


class GaussianNB(Summed):
    """Naive Bayes for measurements: each class is a normal distribution with independent columns.

    It takes the parameters of :class:`sklearn.naive_bayes.GaussianNB`, and `n_jobs`.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        None means each class's share of the weight.
    var_smoothing : float or "auto", default="auto"
        This share of the largest column's variance is added to every variance. "auto" is 1e-9,
        but adds to no column more than a tenth of its median variance within the classes, or
        0.1 to a column of 0 and 1. A column that may be mere rounding error has no such limit.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the smoothed variances.
    epsilon_ : float
        What smoothing adds, or under "auto" the most that it adds.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    QuadraticDiscriminantAnalysis : The same with correlated columns.
    MultinomialNB : Naive Bayes for counts.

    References
    ----------
    - John and Langley, "Estimating continuous distributions in Bayesian classifiers", 1995.
    - Chan, Golub and LeVeque, "Updating formulae and a pairwise algorithm for computing sample
      variances", 1979.

    Examples
    --------
    >>> from fastclf import GaussianNB
    >>> GaussianNB().fit([[1], [3], [7], [9]], [0, 0, 1, 1]).predict_proba([[5]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    _moments: ClassMoments  # as `UsedMoments` keeps them

    _takes_tables = True
    _after_sums = "var_smoothing", "priors"
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "priors": VECTOR | constraints.NONE,
        "var_smoothing": constraints.NON_NEGATIVE | constraints.one_of("auto"),
    }

    def __init__(
        self, *, priors: Any = None, var_smoothing: float | str = "auto", n_jobs: int | None = None
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_jobs = n_jobs

    @in_blocks
    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return log P(x, class).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-densities, in the order of `classes_`.
        """
        require_fitted(self)
        return self._log_scores(self._checked(X, reset=False), is_joint=True)

    def _sum(self, source: RowSource) -> UsedMoments:
        return source.reduce(UsedMoments.of, in_place=True)

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        batch = sums or self._sum(source)
        used = batch if is_first else self._past_moments(source).merged(batch)
        used.keep_in(self)
        moments = used.moments
        self.class_count_, self.theta_ = moments.weights.copy(), used.widen(moments.means.copy())
        self.class_prior_ = priors_of(self.priors, moments.weights, must_sum_to_one=True)
        is_auto, variances = isinstance(self.var_smoothing, str), moments.variances
        share = _AUTO_SMOOTHING if is_auto else float(self.var_smoothing)
        widest = float(moments.overall().variances.max())
        self.epsilon_ = added = np.minimum(share * widest, _MOST_SMOOTHING)
        if is_auto and _MOST_AUTO_SHARE * variances.min() < added:
            added = np.minimum(added, _most_smoothing(moments))
        variances += added
        if not variances.min() > _TINY:
            floors = _VARIANCE_FLOOR * moments.typical_variances()
            variances = np.where(variances > _TINY, variances, np.where(floors > _TINY, floors, 1))
        self.var_ = used.widen(variances)

    def _past_moments(self, source: RowSource) -> UsedMoments:
        """Return the moments to go on from: those of the attributes, which users may have set."""
        shape = source.n_classes, source.shape[1]
        require_shapes(self, theta_=shape, var_=shape, class_count_=shape[:1])
        counts, means, smoothed = (
            np.asarray(own, float) for own in (self.class_count_, self.theta_, self.var_)
        )
        own, columns = None, None
        if hasattr(self, "_moments"):
            used = UsedMoments.kept_by(self, shape[1])
            if used.columns is not None:
                spare = first_unused(used.columns)
                is_set = means.any(axis=0) | (smoothed != smoothed[:, [spare]]).any(axis=0)
                columns = None if is_set[spare] else used.joined_with(np.flatnonzero(is_set))
            own = used.over(columns)
        if columns is not None:
            narrow = np.append(columns, first_unused(columns))
            means, smoothed = means.take(narrow, axis=1), smoothed.take(narrow, axis=1)
        epsilon = getattr(self, "epsilon_", 0)
        variances = np.maximum(smoothed - epsilon * (self.var_smoothing != "auto"), 0)
        if own is not None and own.means.shape == means.shape:
            # Smoothing rounds small variances away, so take the exact ones where they agree.
            exact = own.variances
            agrees = (exact <= smoothed) & (smoothed <= exact + epsilon)
            is_floored = (exact <= _TINY) & (means == own.means)
            variances = np.where(agrees | is_floored, exact, variances)
        moments = ClassMoments(counts, means, variances * counts[:, None])
        return UsedMoments(moments, columns, shape[1])

    def _log_scores(self, X: Matrix, *, is_joint: bool = False) -> Array:
        shape = len(self.classes_), X.shape[1]
        require_shapes(self, theta_=shape, var_=shape, class_prior_=shape[:1])
        theta, var = np.asarray(self.theta_, float), np.asarray(self.var_, float)
        is_known = has_model(getattr(self, "class_count_", None), theta)
        offsets = log_priors(np.asarray(self.class_prior_), is_known)
        # A column in which the classes agree could only drown the others in rounding.
        is_possible = np.isfinite(offsets)
        first = int(is_possible.argmax())
        differs = ((theta != theta[first]) | (var != var[first]))[is_possible].any(axis=0)
        if sparse.issparse(X) and 2 * np.count_nonzero(differs) < len(differs):
            require_finite(X, self.n_jobs)
            columns = np.flatnonzero(differs)
            narrow = X[:, columns], theta.T[columns].T, var.T[columns].T, differs[columns]
            scores = _log_densities(*narrow, self.n_jobs)
            if is_joint:  # one class serves for all in the other columns
                common = theta[first, None], var[first, None], ~differs
                scores += _log_densities(X, *common, self.n_jobs)
        else:
            scores = _log_densities(X, theta, var, differs | is_joint, self.n_jobs)
        require_finite_scores(scores, X, self.n_jobs)
        return np.add(scores, offsets, out=scores)


def _log_densities(X: Matrix, means: Array, var: Array, is_used: Array, n_jobs: NJobs) -> Array:
    """Return (rows, classes), in the columns that `is_used` marks. NaN in any column shows."""
    scales = np.log(var)
    constants = dot(scales, is_used) + np.log(2 * np.pi) * np.count_nonzero(is_used)
    np.divide(0.5 * is_used, var, out=scales)
    distances = class_distances(X, means, scales, 2, n_jobs)
    return np.subtract(-constants / 2, distances, out=distances)


def _most_smoothing(moments: ClassMoments) -> Array:
    """Return the most that "auto" adds to each column."""
    # A rare flag's variance is far below its step of 1. Smoothed by so little, one odd flag would
    # overrule all other columns.
    is_flag = moments.are_flags()
    scales = np.where(is_flag, 1, moments.typical_variances())
    is_limited = (scales > 0) & (is_flag | ~_may_be_rounding(moments))
    return np.where(is_limited, _MOST_AUTO_SHARE * scales, np.inf)


def _may_be_rounding(moments: ClassMoments) -> Array:
    """Tell which columns are as narrow as the widest one's rounding, and show little signal."""
    variances, signal = moments.overall().variances[0], moments.signal(by_variance=True)
    widest, best = variances.max(), signal.max()
    # The bounds serve weights that don't count rows.
    needed = np.clip(moments.chance_signal(by_variance=True), best / 20, best / 2)
    needed = np.where(variances < _ROUNDING_64 * widest, best / 2, needed)
    return (variances < ROUNDING * widest) & (signal < needed) | moments.inherit_signal(signal)
