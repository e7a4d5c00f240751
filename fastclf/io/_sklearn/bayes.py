"""Naive Bayes and the discriminants."""

import copy

import numpy as np

from ..._core.jit import Array
from ...bayes._kernels.counts import LOG_ZERO
from . import private
from .conversion import NEVER, Conversion
from .copying import without_column_names

_NEARLY_CERTAIN = -1e-11  # a log-probability above this leaves few digits of 1 - p
_MOST_CERTAIN = -2e-16  # and one above this leaves none


def possible_classes(conversion: Conversion) -> Array:
    """Tell which classes can win. One that has had no rows can't, whatever its prior is."""
    ours = without_column_names(conversion.ours)
    return np.isfinite(ours._scores(np.zeros((1, ours.n_features_in_)))[0])


def gaussian(conversion: Conversion) -> None:
    """Convert GaussianNB."""
    theirs = conversion.theirs
    theirs.class_prior_ = theirs.class_prior_ * possible_classes(conversion)
    stds = np.sqrt(theirs.var_.min(axis=0))
    conversion.rows = conversion.between(theirs.theta_) + stds * conversion.noise()


def multinomial(conversion: Conversion) -> None:
    """Convert MultinomialNB."""
    theirs = conversion.theirs
    _rule_out_by_prior(conversion)
    theirs.feature_log_prob_ = np.maximum(theirs.feature_log_prob_, LOG_ZERO, order="C")
    conversion.rows = np.floor(abs(conversion.noise()))


def complement(conversion: Conversion) -> None:
    """Convert ComplementNB, whose scores in scikit-learn have no prior."""
    theirs, is_possible = conversion.theirs, possible_classes(conversion)
    conversion.rows = np.ceil(abs(conversion.noise()))
    if not is_possible.all():
        theirs.feature_log_prob_[~is_possible] = NEVER
        conversion.differs(
            f"The classes {theirs.classes_[~is_possible].tolist()} have no rows or no prior, and "
            "get weights that rule them out. That fails for a row of zeros.",
            "predict_joint_log_proba",
        )


def bernoulli(conversion: Conversion) -> None:
    """Convert BernoulliNB. scikit-learn works out log(1 - p) from log p, and we keep both."""
    multinomial(conversion)
    theirs = conversion.theirs
    is_certain = (theirs.feature_log_prob_ > _NEARLY_CERTAIN).any(axis=0)
    is_on = (conversion.noise() > 0) | is_certain
    conversion.rows = is_on * (1.0 + 2 * (theirs.binarize or 0))
    if is_certain.any():
        theirs.feature_log_prob_ = np.minimum(theirs.feature_log_prob_, _MOST_CERTAIN)
        conversion.given = None
        conversion.differs(
            f"With so small an alpha, {np.count_nonzero(is_certain)} columns are certain to be on "
            "in some class. Rows in which they are off get other scores."
        )


def categorical(conversion: Conversion) -> None:
    """Convert CategoricalNB."""
    theirs = conversion.theirs
    _rule_out_by_prior(conversion)
    theirs.feature_log_prob_ = [np.maximum(own, LOG_ZERO) for own in theirs.feature_log_prob_]
    columns = [conversion.draws(own.shape[1]) for own in theirs.feature_log_prob_]
    conversion.rows = np.column_stack(columns)


def linear_discriminant(conversion: Conversion) -> None:
    """Convert LinearDiscriminantAnalysis."""
    ours, theirs = conversion.ours, conversion.theirs
    private.set_components(theirs, ours._n_features_out)
    conversion.rows = conversion.between(theirs.means_)
    if theirs.solver == "lsqr":
        conversion.differs("With solver='lsqr' it has no transform. 'eigen' has one.", "transform")


def quadratic_discriminant(conversion: Conversion) -> None:
    """Convert QuadraticDiscriminantAnalysis."""
    theirs, shapes = conversion.theirs, copy.copy(conversion.ours._whiteners)  # which would cache
    theirs.scalings_, theirs.rotations_ = ([*map(np.array, own)] for own in shapes.eigenpairs)
    theirs.priors_ = theirs.priors_ * possible_classes(conversion)
    conversion.rows = conversion.between(theirs.means_)


def _rule_out_by_prior(conversion: Conversion) -> None:
    theirs = conversion.theirs
    is_possible = possible_classes(conversion)
    theirs.class_log_prior_ = np.where(is_possible, theirs.class_log_prior_, -np.inf)
