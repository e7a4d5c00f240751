"""Complement naive Bayes, where N is a column's weighted total over all classes but one.

    score of that class = -Σ x log p,  p = (N + alpha) / Σ (N + alpha)

See Rennie, Shih, Teevan and Karger, "Tackling the poor assumptions of naive Bayes text classifiers"
(2003).
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._base import constraints
from .._base.generative import linear_log_scores
from .._base.source import RowSource
from .._core.jit import Array
from .._core.rows import Matrix
from ._counts import CountingNB
from ._discrete import LEAST_ALPHA
from ._kernels.counts import LOG_ZERO, complement_weights


class ComplementNB(CountingNB):
    """Naive Bayes for counts in classes of unequal sizes.

    A row goes to the class whose complement, the other classes taken together, fits it worst.
    It takes the parameters of :class:`sklearn.naive_bayes.ComplementNB`, and `n_jobs`.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        What is added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether `class_log_prior_` comes from the classes' weights. The scores leave it out.
    class_prior : array of shape (n_classes,), default=None
        The priors themselves. Only a prior of 0 counts, which rules its class out.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_ : ndarray of shape (n_classes, n_features)
    feature_all_ : ndarray of shape (n_features,)
        The sum of those counts over the classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: each complement's log-probabilities, negated.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    MultinomialNB : Models each class by its own counts.

    References
    ----------
    - Rennie, Shih, Teevan and Karger, "Tackling the poor assumptions of naive Bayes text
      classifiers", 2003.

    Examples
    --------
    >>> from fastclf import ComplementNB
    >>> ComplementNB().fit([[3, 0], [1, 4]], ["ham", "spam"]).predict([[0, 2]]).tolist()
    ['spam']
    """

    _takes_tables = True
    _after_sums = *CountingNB._after_sums, "norm"
    _constraints: ClassVar[dict[str, constraints.Constraint]] = CountingNB._constraints | {
        "norm": constraints.BOOLEAN
    }

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.norm = norm
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        self._update_counts(source, is_first, sums)
        self._update_priors(source, is_first)
        counts, alphas = self.feature_count_, self._alphas(source.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            self.feature_all_, totals = counts.sum(axis=0), counts.sum(axis=1)
            log_totals = self._log_totals(totals.sum() - totals, alphas)
        weights = np.empty(counts.shape[::-1])  # laid out as sparse rows read them
        self._smooth(complement_weights, alphas, self.feature_all_, log_totals, weights)
        if self.norm and len(weights) > 1:  # a lone column has no weight but rounding
            weights /= weights.sum(axis=0)
        self.feature_log_prob_ = weights.T

    def _is_smoothing_alone(self, log_probs: Array) -> bool:
        # Without rows, a class has them all for its complement.
        alphas = np.maximum(self.alpha, 0 if self.force_alpha else LEAST_ALPHA)
        counts = (self.feature_all_ + alphas) / max(alphas.max(), 1)
        with np.errstate(divide="ignore"):
            weights = np.minimum(np.log(counts.sum() or 1) - np.log(counts), -LOG_ZERO)
        scale = weights.sum() if self.norm and len(weights) > 1 else 1
        return np.allclose(scale * log_probs, weights)

    def _log_scores(self, X: Matrix) -> Array:
        weights = self._checked_log_probs(X)
        offsets = np.where(np.isfinite(self._log_priors(weights)), 0, -np.inf)
        return linear_log_scores(X, weights, offsets, self.n_jobs)
