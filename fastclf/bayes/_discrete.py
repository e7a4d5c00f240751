"""What naive Bayes models of counts and of categories share: their smoothing and their priors."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._base import constraints
from .._base.generative import VECTOR, priors_of
from .._base.queries import in_blocks
from .._base.source import RowSource
from .._base.state import require_shapes
from .._core.jit import Array
from ._summed import Summed

LEAST_ALPHA = 1e-10


class DiscreteNB(Summed):
    """The base class."""

    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
    class_count_: Array

    _after_sums: ClassVar[tuple[str, ...]] = "alpha", "force_alpha", "fit_prior", "class_prior"
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "alpha": constraints.NON_NEGATIVE | VECTOR,
        "force_alpha": constraints.BOOLEAN,
        "fit_prior": constraints.BOOLEAN,
        "class_prior": VECTOR | constraints.NONE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    @in_blocks
    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return log P(x, class), without the terms that no class changes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        return self._scores(X)

    def _alphas(self, n_columns: int) -> Array:
        """Return `alpha`, checked: one for all columns, or one for each."""
        alphas = np.array(self.alpha, np.float64)
        if alphas.shape not in ((), (n_columns,)) or not 0 <= alphas.min() <= alphas.max() < np.inf:
            raise ValueError(f"alpha must hold a number of at least 0 for all {n_columns} columns.")
        if alphas.min() < LEAST_ALPHA and not self.force_alpha:
            message = f"alpha too small: it is raised to {LEAST_ALPHA:g}, since force_alpha=False."
            warnings.warn(message, stacklevel=5)
            alphas = np.maximum(alphas, LEAST_ALPHA)
        return np.atleast_1d(alphas)

    def _update_priors(self, source: RowSource, is_first: bool) -> None:
        """Add the rows to `class_count_`, and set `class_log_prior_`."""
        if not is_first:
            require_shapes(self, class_count_=(source.n_classes,))
        self.class_count_ = source.weight_sums + (0 if is_first else self.class_count_)
        priors = priors_of(self.class_prior, self.class_count_ * self.fit_prior)
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(priors)
