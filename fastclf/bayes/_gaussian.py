"""Gaussian naive Bayes: log P(x | class) = -½ Σ ((x - mean)² / variance + log(2π variance)).

The means and variances merge over batches as in Chan, Golub and LeVeque (1979).
"""

from typing import Any, ClassVar

import numpy as np

from .._base import constraints
from .._base.centres import class_distances
from .._base.classwise import ClassMoments
from .._base.generative import VECTOR, Generative, has_model, log_priors, priors_of
from .._base.scores import require_finite_scores
from .._base.source import RowSource, in_blocks
from .._base.state import require_fitted, require_shapes
from .._core.jit import Array
from .._core.rows import Matrix

_TINY = np.finfo(float).tiny
_VARIANCE_FLOOR = 1e-9  # times a column's variance, for a class that would otherwise have none
_AUTO_SMOOTHING = 1e-9  # scikit-learn's default
_MOST_AUTO_SHARE = 0.1
_ROUNDING_32, _ROUNDING_64 = 1e-12, 1e-28  # shares of a variance that rounding can leave elsewhere


class GaussianNB(Generative):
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

    _moments: ClassMoments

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

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        moments = source.reduce(ClassMoments.of)
        self._moments = moments = (
            moments if is_first else self._past_moments(source).merged(moments)
        )
        self.class_count_, self.theta_ = moments.weights.copy(), moments.means.copy()
        self.class_prior_ = priors_of(self.priors, moments.weights, must_sum_to_one=True)
        is_auto, variances = isinstance(self.var_smoothing, str), moments.variances
        share = _AUTO_SMOOTHING if is_auto else float(self.var_smoothing)
        self.epsilon_ = added = share * moments.overall().variances.max()
        if is_auto and _MOST_AUTO_SHARE * variances.min() < added:
            added = np.minimum(added, _most_smoothing(moments))
        self.var_ = variances + added
        if not self.var_.min() > _TINY:
            floors = _VARIANCE_FLOOR * moments.typical_variances()
            self.var_ = np.where(self.var_ > _TINY, self.var_, np.where(floors > _TINY, floors, 1))

    def _past_moments(self, source: RowSource) -> ClassMoments:
        """Return the moments to go on from: those of the attributes, which users may have set."""
        shape = source.n_classes, source.shape[1]
        require_shapes(self, theta_=shape, var_=shape, class_count_=shape[:1])
        counts, means, smoothed = (
            np.asarray(own, float) for own in (self.class_count_, self.theta_, self.var_)
        )
        epsilon, own = getattr(self, "epsilon_", 0), getattr(self, "_moments", None)
        variances = np.maximum(smoothed - epsilon * (self.var_smoothing != "auto"), 0)
        if own is not None and own.means.shape == shape:
            # Smoothing rounds small variances away, so take the exact ones where they agree.
            exact = own.variances
            agrees = (exact <= smoothed) & (smoothed <= exact + epsilon)
            is_floored = (exact <= _TINY) & (means == own.means)
            variances = np.where(agrees | is_floored, exact, variances)
        return ClassMoments(counts, means, variances * counts[:, None])

    def _log_scores(self, X: Matrix, *, is_joint: bool = False) -> Array:
        shape = len(self.classes_), X.shape[1]
        require_shapes(self, theta_=shape, var_=shape, class_prior_=shape[:1])
        theta, var = np.asarray(self.theta_, float), np.asarray(self.var_, float)
        is_known = has_model(getattr(self, "class_count_", None), theta)
        priors = log_priors(np.asarray(self.class_prior_), is_known)
        scales, is_possible = 0.5 / var, np.isfinite(priors)
        if not is_joint:
            # A column in which the classes agree could only drown the others in rounding.
            means, variances = theta[is_possible], var[is_possible]
            scales *= ((means != means[0]) | (variances != variances[0])).any(axis=0)
        scores = class_distances(X, theta, scales, 2, self.n_jobs)
        require_finite_scores(scores, X, self.n_jobs)
        return np.subtract(priors - np.log(2 * np.pi * var).sum(axis=1) / 2, scores, out=scores)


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
    # The bounds serve weights that don't count rows, and rounding that follows the classes.
    needed = np.clip(moments.chance_signal(by_variance=True), best / 20, best / 2)
    needed = np.where(variances < _ROUNDING_64 * widest, best / 2, needed)
    return (variances < _ROUNDING_32 * widest) & (signal < needed)
