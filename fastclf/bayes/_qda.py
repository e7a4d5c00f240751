"""Quadratic discriminant analysis: normal classes, each with a mean μ and a covariance matrix Σ.

A class's score is -½ (x - μ)ᵀΣ⁻¹(x - μ) - ½ log det Σ + log prior. On shrinking Σ, see Friedman,
"Regularized discriminant analysis" (1989).
"""

import functools
import warnings
from typing import Any, ClassVar

import numpy as np

from .._base import constraints
from .._base.classwise import ClassMoments
from .._base.generative import VECTOR, has_model, log_priors, priors_of
from .._base.queries import in_blocks
from .._base.scores import require_finite_scores
from .._base.source import LocalSource, RowSource
from .._base.state import derived, require_fitted, require_shapes
from .._core.jit import Array
from .._core.rows import Matrix
from ._covariance import (
    SHRINKAGE,
    Covariances,
    FactoredCovariances,
    Shrinkage,
    Stack,
    check_shrinkage,
)
from ._mahalanobis import ClassWhiteners, float32_draft, squared_mahalanobis
from ._rounding import RoundingBound
from ._scatters import PER_CLASS, Scatters, is_low_rank
from ._summed import Summed
from ._whitening import floored_whiteners, least_eigenvalue
from ._woodbury import LowRankPrecisions, invert_factored

_WORTH_FLOAT32 = 64  # columns
_MOST_INFLATION = 1e4  # of a column's variance over its classes' typical one, as by an outlier


class QuadraticDiscriminantAnalysis(Summed):
    """Quadratic discriminant analysis: normal classes, each with its own covariance matrix.

    It takes the parameters of
    :class:`sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis`, and `n_jobs`.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Whether `reg_param` ("svd") or `shrinkage` ("eigen") regularises.
    shrinkage : float, "auto" or None, default=None
        As in :class:`LinearDiscriminantAnalysis`.
    priors : array of shape (n_classes,), default=None
        None means each class's share of the weight.
    reg_param : float, default=0.0
        Each covariance becomes (1 - reg_param) Σ + reg_param I.
    store_covariance : bool, default=False
        Whether to keep `covariance_`.
    tol : float, default=1e-4
        A direction's standard deviation is raised to this share of the columns' own, with a
        warning, if it is below that.
    covariance_estimator : None
        Not supported.
    n_jobs : int or None, default=None
        The number of threads, apart from LAPACK's. None means all cores.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    covariance_ : list of ndarray of shape (n_features, n_features), if stored
    scalings_ : list of ndarray of shape (n_features,)
    rotations_ : list of ndarray of shape (n_features, n_features)
        The covariances' eigenvalues and eigenvectors, read-only and computed on first use.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    LinearDiscriminantAnalysis : The same with one covariance matrix for all classes.
    GaussianNB : The same with diagonal ones.

    References
    ----------
    - Friedman, "Regularized discriminant analysis", 1989.
    - Ledoit and Wolf, "A well-conditioned estimator for large-dimensional covariance matrices",
      2004.

    Examples
    --------
    >>> from fastclf import QuadraticDiscriminantAnalysis
    >>> model = QuadraticDiscriminantAnalysis().fit([[-1], [1], [-9], [9]], [0, 0, 1, 1])
    >>> model.predict([[-5], [0], [5]]).tolist()
    [1, 0, 1]
    """

    _scatters: Scatters
    _whiteners: ClassWhiteners | LowRankPrecisions
    _least_classes = 2
    _after_sums = "reg_param", "shrinkage", "priors", "tol", "store_covariance"

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "solver": constraints.one_of("svd", "eigen"),
        "shrinkage": SHRINKAGE,
        "priors": VECTOR | constraints.NONE,
        "reg_param": constraints.FRACTION,
        "store_covariance": constraints.BOOLEAN,
        "tol": constraints.NON_NEGATIVE,
        "covariance_estimator": constraints.UNSUPPORTED,
    }

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    @property
    def scalings_(self) -> list[Array]:
        """Each class's variances along its principal axes, from the largest down."""
        require_fitted(self)
        return self._whiteners.eigenpairs[0]

    @property
    def rotations_(self) -> list[Array]:
        """Each class's principal axes, as columns."""
        require_fitted(self)
        return self._whiteners.eigenpairs[1]

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return the classes' scores, whose largest is the prediction.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
            The log-odds of `classes_[1]`, or log-probabilities up to a constant in each row.
        """
        return self._decisions(X)

    @property
    def _bound(self) -> RoundingBound:
        return RoundingBound.of(True, self.shrinkage, self.reg_param * (self.solver == "svd"))

    @property
    def _regularisation(self) -> float:
        return self._bound.shrinkage + self._bound.reg_param

    def _form_of_sums(self, source: LocalSource) -> bool:
        """Tell whether the classes have factors in place of matrices."""
        most_rows = np.bincount(source.codes, source.weights > 0).max()
        return self._bound.may_regularise and is_low_rank(int(most_rows), source.shape[1])

    def _sum(self, source: RowSource) -> Scatters:
        return source.reduce(functools.partial(Scatters.of, PER_CLASS, self._bound), in_place=True)

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        check_shrinkage(self, is_first)
        batch = sums or self._sum(source)
        self._scatters = scatters = batch if is_first else self._scatters.merged(batch)
        counts, means, _ = scatters.moments
        self.means_, self.priors_ = means.copy(), priors_of(self.priors, counts)

        least = least_eigenvalue(self.tol, scatters.eps, source.shape[1])
        self.__dict__.pop("covariance_", None)
        if scatters.factor is None:
            self._whiten(self._regularised(scatters.covariances(), source), least)
            return
        factored = self._regularised(FactoredCovariances.of(scatters.factor, counts), source)
        inverted = invert_factored(factored, counts > 0, least, self.n_jobs)
        # Either way, the model must not keep the factor as it is: the centred training rows.
        if inverted is None:
            whole = factored.multiplied()
            self._scatters = scatters._replace(matrices=whole.sums, factor=None)
            self._whiten(whole, least)
            return
        self._whiteners, rotated = inverted
        self._scatters = scatters._replace(factor=rotated)
        if self.store_covariance:
            self._store(factored.multiplied())

    def _regularised(self, covariances: Stack, source: RowSource) -> Stack:
        if self.solver == "svd":
            covariances = covariances.shrunk(float(self.reg_param), 1.0)
        return Shrinkage(self.shrinkage, source, self._scatters.moments).apply(covariances)

    def _store(self, covariances: Covariances) -> None:
        codes = range(len(self.classes_))
        self.covariance_ = [covariances.matrix(code, self.n_jobs) for code in codes]

    def _whiten(self, covariances: Covariances, least: float) -> None:
        """Keep the whiteners of whole matrices, and warn of those that needed the floor."""
        moments = self._scatters.moments
        fallback = _fallback_variances(moments)
        whiteners, is_floored = floored_whiteners(covariances, fallback, least, self.n_jobs)
        self._whiteners = ClassWhiteners(whiteners)
        if self.store_covariance:
            self._store(covariances)
        if singular := self.classes_[is_floored & (moments.weights > 0)].tolist():
            warnings.warn(
                f"The covariance matrices of the classes {singular[:10]} are not full rank, so "
                "their least variances were raised to a floor. Drop constant and collinear "
                f"columns, or raise {'reg_param' if self.solver == 'svd' else 'shrinkage'}.",
                stacklevel=5,
            )

    def _log_scores(self, X: Matrix) -> Array:
        n_classes = len(self._whiteners.half_log_dets)
        require_shapes(self, means_=(n_classes, X.shape[1]), priors_=(n_classes,))
        if self._whiteners.has_replaced_eigenpairs:
            raise ValueError("scalings_ and rotations_ are read-only, but were changed. Fit again.")
        distances = self._squared_distances(X)
        require_finite_scores(distances, X, self.n_jobs)
        is_known = has_model(self._scatters.moments.weights, self.means_)
        log_prior = log_priors(np.asarray(self.priors_), is_known)
        return log_prior - self._whiteners.half_log_dets - distances / 2

    def _squared_distances(self, X: Matrix) -> Array:
        if isinstance(self._whiteners, LowRankPrecisions):
            return self._whiteners.squared_mahalanobis(X, np.asarray(self.means_), self.n_jobs)
        exact, draft = self._whiteners.matrices, None
        if X.dtype == np.float32 and X.shape[1] > _WORTH_FLOAT32:
            draft = derived(self, float32_draft, self._whiteners, self._scatters.moments)
        if draft is None:
            return squared_mahalanobis(X, self.means_, exact, self.n_jobs)
        return draft.squared_mahalanobis(X, self.means_, exact, self.n_jobs)


def _fallback_variances(moments: ClassMoments) -> Array:
    """Return each column's scale, for the classes in which it is constant."""
    overall = moments.overall().variances[0]
    if moments.squares.all():
        return overall
    return np.minimum(overall, _MOST_INFLATION * moments.typical_variances())
