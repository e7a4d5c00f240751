"""Linear discriminant analysis: normal classes with means μ, and one covariance matrix Σ.

A class's score is xᵀΣ⁻¹μ - ½ μᵀΣ⁻¹μ + log prior. The discriminant axes maximise the variance
between the classes over that within them: Fisher, "The use of multiple measurements in taxonomic
problems" (1936). Both come from a whitener W, for which WᵀW = Σ⁻¹.
"""

import functools
from typing import Any, ClassVar

import numpy as np
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from .._base import constraints
from .._base.generative import VECTOR, linear_log_scores, log_priors, priors_of
from .._base.normal import dot
from .._base.queries import in_blocks, transforms_in_blocks
from .._base.scores import argmax_scores, linear_scores
from .._base.source import LocalSource, RowSource
from .._base.state import require_fitted, require_shapes
from .._core.jit import Array
from .._core.rows import Matrix
from . import _whitening
from ._covariance import SHRINKAGE, Covariances, Shrinkage, check_shrinkage
from ._products import product
from ._rounding import RoundingBound
from ._scatters import LOW_RANK, PER_CLASS, POOLED, Scatters
from ._summed import Summed

# Beyond this many standard deviations, scores that are measured from the origin would cancel.
_FAR_FROM_ORIGIN = 1e3
_FAR_FROM_MEAN = 1e5  # and beyond this many, so would those from the mean
_ROUNDING = 1e-14  # a standard deviation below this share of the values is only their rounding


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Summed):
    """Linear discriminant analysis: normal classes that share one covariance matrix.

    It takes the parameters of :class:`sklearn.discriminant_analysis.LinearDiscriminantAnalysis`,
    and `n_jobs`.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        "svd" pools the rows. The others weigh each class's covariance by its prior, and can shrink
        it. "eigen" doesn't centre in `transform`.
    shrinkage : float, "auto" or None, default=None
        How far the covariance moves toward a multiple of the identity. "auto" is Ledoit and
        Wolf's estimate, which `partial_fit` can't continue with.
    priors : array of shape (n_classes,), default=None
        None means each class's share of the weight.
    n_components : int or None, default=None
        The columns of `transform`. None means all, which is at most n_classes - 1.
    store_covariance : bool, default=False
        Whether "svd" keeps `covariance_` too.
    tol : float, default=1e-4
        A direction whose standard deviation is below this share of the columns' own is raised to
        that if it separates the classes, and is otherwise ignored.
    covariance_estimator : None
        Not supported.
    n_jobs : int or None, default=None
        The number of threads, apart from LAPACK's. None means all cores.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    xbar_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
    scalings_ : ndarray of shape (n_features, rank)
    explained_variance_ratio_ : ndarray of shape (n_components,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    QuadraticDiscriminantAnalysis : The same with a covariance matrix for each class.
    NearestCentroid : The same without correlations.

    References
    ----------
    - Fisher, "The use of multiple measurements in taxonomic problems", 1936.
    - Ledoit and Wolf, "A well-conditioned estimator for large-dimensional covariance matrices",
      2004.

    Examples
    --------
    >>> from fastclf import LinearDiscriminantAnalysis
    >>> model = LinearDiscriminantAnalysis().fit([[1], [3], [7], [9]], [0, 0, 1, 1])
    >>> model.transform([[5], [8]]).round(3).tolist()
    [[0.0], [3.0]]
    """

    _scatters: Scatters
    _least_classes = 2
    _after_sums = "solver", "shrinkage", "priors", "tol", "n_components", "store_covariance"

    _takes_tables = True
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "solver": constraints.one_of("svd", "lsqr", "eigen"),
        "shrinkage": SHRINKAGE,
        "priors": VECTOR | constraints.NONE,
        "n_components": constraints.integer(1) | constraints.NONE,
        "store_covariance": constraints.BOOLEAN,
        "tol": constraints.NON_NEGATIVE,
        "covariance_estimator": constraints.UNSUPPORTED,
    }

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return `X @ coef_.T + intercept_`.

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

    @transforms_in_blocks
    def transform(self, X: Any) -> Array:
        """Project rows on the axes that best separate the classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates, in the precision of `X`.
        """
        require_fitted(self)
        X, axes = self._checked(X, reset=False), self.scalings_.T[: self._n_features_out]
        offsets = -dot(axes, self.xbar_) * self._is_centred
        return linear_scores(X, axes, offsets, self.n_jobs).astype(X.dtype, copy=False)

    def __getstate__(self) -> dict[str, Any]:
        # Only here, since the rotation costs more than the fit.
        state = super().__getstate__()
        if "_scatters" not in state:
            return state
        return state | {"_scatters": state["_scatters"].without_rows()}

    def _require_enough_rows(self, n_rows: int) -> None:
        if n_rows == len(self.classes_):
            raise ValueError(
                "The number of samples must be more than the number of classes, or no class has "
                "any variance. NearestCentroid takes one row a class."
            )

    @property
    def _regularisation(self) -> float:
        return RoundingBound.of(False, self.shrinkage).shrinkage

    def _form_of_sums(self, source: LocalSource) -> str:
        return self._scatter_form

    def _sum(self, source: RowSource) -> Scatters:
        bound = RoundingBound.of(False, self.shrinkage)
        measure = functools.partial(Scatters.of, self._scatter_form, bound)
        return source.reduce(measure, in_place=True)

    def _learn(self, source: RowSource, *, is_first: bool, sums: Any = None) -> None:
        check_shrinkage(self, is_first)
        most_axes = min(len(self.classes_) - 1, source.shape[1])
        if (self.n_components or 0) > most_axes:
            raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1).")
        batch = sums or self._sum(source)
        self._scatters = scatters = batch if is_first else self._scatters.merged(batch)
        counts, means, _ = scatters.moments
        self.means_, self.priors_ = means.copy(), priors_of(self.priors, counts)
        log_prior = log_priors(self.priors_, counts)
        priors = np.exp(log_prior) / np.exp(log_prior).sum()  # over the classes seen so far
        anchor = means[counts.argmax()]  # about which the sum doesn't cancel
        self.xbar_ = anchor + priors @ (means - anchor)

        shrinkage = Shrinkage(self.shrinkage, source, scatters.moments)
        self.__dict__.pop("covariance_", None)
        within = None
        if scatters.form != LOW_RANK:
            within = _within_covariance(scatters, priors, shrinkage)
            self.covariance_ = within.matrix(0, self.n_jobs)
        if self.solver == "svd":
            within = scatters.pooled() if scatters.factor is None else None
        gaps = (means - self.xbar_) * (counts > 0)[:, None]
        whitener = self._whitener(within, gaps, priors)
        whitened = product(np.vstack([gaps, self.xbar_]), whitener.T, self.n_jobs)
        centres = whitened[:-1]
        self._set_hyperplanes(whitener, centres, whitened[-1], log_prior)

        self._is_centred = self.solver != "eigen"
        if not len(whitener):
            variances, axes = np.zeros(0), whitener
        elif self.solver == "eigen":
            between = shrinkage.apply(scatters.total_covariance()).matrix() - self.covariance_
            variances, axes = _axes_by_eigh(whitener, between)
        else:
            variances, axes = _axes_by_svd(centres * np.sqrt(priors)[:, None], self.tol)
            axes = product(axes, whitener, self.n_jobs)
        self._set_axes(variances, axes, int(self.n_components or most_axes))

    @property
    def _scatter_form(self) -> str:
        """The smallest form of the statistics that these parameters allow."""
        if self.solver == "svd" and not self.store_covariance:
            return LOW_RANK
        return PER_CLASS if self.priors is not None or self.shrinkage == "auto" else POOLED

    def _whitener(self, within: Covariances | None, gaps: Array, priors: Array) -> Array:
        """Return W (rank, columns), for the covariance `within` the classes or else their factor.

        From a factor, W may suit only the span of the `gaps` between the means and `xbar_`.
        """
        served, gaps = gaps, gaps * np.sqrt(priors)[:, None]
        scatters, between = self._scatters, dot(gaps.T, gaps.T)
        counts, means, _ = scatters.moments
        least = _whitening.least_eigenvalue(self.tol, scatters.eps, len(between))
        if within is None:
            assert scatters.factor is not None
            squares = dot(scatters.factor.T, scatters.factor.T)
            variances = squares / (counts.sum() or 1)
        else:
            variances = within.variances[0]
        rounding = np.square(_ROUNDING * np.abs(means).max(axis=0))
        varies = variances > np.minimum(rounding, least * between)
        # With few rows, some combination of columns separates any classes, by chance.
        has_rows = varies.sum() <= (counts.sum() - len(counts)) / 2
        if within is None:
            assert scatters.factor is not None
            scales = varies / np.sqrt(np.where(varies, squares, 1))
            needs = None if has_rows else served
            whitener = _whitening.low_rank_whitener(
                scatters.factor, scales, least, needs, self.n_jobs
            )
            whitener *= counts.sum() ** 0.5
        else:
            whitener = _whitening.truncated_whitener(within, varies, least, self.n_jobs)
        if len(whitener) == len(between):
            return whitener
        has_rows &= 2 * len(whitener) >= varies.sum()
        basis, scales = whitener, np.where(varies, variances, between)
        if not has_rows or len(whitener) == varies.sum():
            if varies.all():
                return whitener
            basis, gaps = whitener[:0], gaps * ~varies
        return np.vstack([whitener, _whitening.separating_rows(basis, gaps, scales, least)])

    def _set_hyperplanes(
        self, whitener: Array, centres: Array, offset: Array, log_prior: Array
    ) -> None:
        """Set `coef_` and `intercept_`. `centres` are the whitened means, measured from `xbar_`.

        `offset` is the whitened `xbar_`.
        """
        origin = self.xbar_
        if len(centres) > 2 and dot(centres, centres).max() > _FAR_FROM_MEAN**2:
            seen = np.flatnonzero(self._scatters.moments.weights)
            from_median = centres[seen] - np.median(centres[seen], axis=0)
            origin = self.means_[seen[dot(from_median, from_median).argmin()]]
            centres = np.zeros_like(centres)
            centres[seen] = (self.means_[seen] - origin) @ whitener.T
        elif (
            self.solver != "svd" and len(centres) > 2 and dot(offset, offset) < _FAR_FROM_ORIGIN**2
        ):
            origin, centres = 0 * origin, centres + offset  # as scikit-learn has them
        coef = product(centres, whitener, self.n_jobs)
        intercept = log_prior - dot(centres, centres) / 2 - dot(coef, origin)
        is_binary = len(coef) == 2
        self.coef_ = np.diff(coef, axis=0) if is_binary else coef
        self.intercept_ = np.diff(intercept) if is_binary else intercept

    def _set_axes(self, variances: Array, axes: Array, n_components: int) -> None:
        """Set `scalings_` and `explained_variance_ratio_`."""
        # Axes that the data lacks are zero, so that `transform` always has as many columns.
        self._n_features_out = n_components
        axes = np.concatenate([axes, np.zeros((max(0, n_components - len(axes)), axes.shape[1]))])
        variances = np.concatenate([variances, np.zeros(n_components)])
        # An axis has either sign. Ours puts the last class that has had weight above the mean.
        last = self.means_[np.flatnonzero(self._scatters.moments.weights).max(initial=0)]
        self.scalings_ = axes.T * np.where(axes @ (last - self.xbar_) < 0, -1, 1)
        self.explained_variance_ratio_ = variances[:n_components] / (variances.sum() or 1)

    def _linear_scores(self, X: Matrix) -> Array:
        n_units = 1 if len(self.classes_) == 2 else len(self.classes_)
        require_shapes(self, coef_=(n_units, X.shape[1]))  # users may have set it by hand
        return linear_log_scores(X, np.asarray(self.coef_), self.intercept_, self.n_jobs)

    def _log_scores(self, X: Matrix) -> Array:
        scores = self._linear_scores(X)
        if len(self.classes_) > 2:
            return scores
        return np.column_stack([np.minimum(-scores, 0), np.minimum(scores, 0)])

    def _predictions(self, X: Matrix) -> Array:
        scores = self._linear_scores(X)
        return argmax_scores(scores if len(self.classes_) > 2 else scores[:, 0], self.n_jobs)


def _within_covariance(scatters: Scatters, priors: Array, shrinkage: Shrinkage) -> Covariances:
    """Return Σ: the mean of the classes' shrunk covariance matrices, under the `priors`."""
    if scatters.form == POOLED:
        return shrinkage.apply(scatters.pooled())
    return shrinkage.apply(scatters.covariances()).mean(priors)


def _axes_by_svd(centres: Array, tol: float) -> tuple[Array, Array]:
    """Return the falling variances of the whitened, weighted `centres`, and their axes there."""
    _, singular, axes = linalg.svd(centres, full_matrices=False)
    # One axis that separates perfectly must not make the others look like none.
    least = max(tol * min(singular[0], 1), 1e-12 * singular[0])
    return singular**2, axes[singular > least]


def _axes_by_eigh(whitener: Array, between: Array) -> tuple[Array, Array]:
    """Return the same from the covariance matrix `between` the classes, with the axes in X."""
    variances, axes = linalg.eigh(whitener @ between @ whitener.T, driver="evd")
    return variances[::-1], axes.T[::-1] @ whitener
