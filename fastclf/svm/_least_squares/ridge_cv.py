"""The ridge classifier that chooses its own penalty."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRouter

from ..._base import constraints, validation
from ..._base.generative import VECTOR
from ..._base.progress import no_progress
from ..._base.source import LocalSource, RowSource
from ..._base.state import fitting, on_snapshot
from ..._base.validation import RowScorer
from ..._base.weights import require_some_weight
from ..._core.jit import Array
from .leave_one_out import leave_one_out
from .ridge import RidgeClassifier, RidgeModel, checked_alphas
from .systems import NormalEquations, count_units, signs_of

_TOL = 1e-6


class RidgeClassifierCV(RidgeModel):
    """A ridge classifier whose `alpha` is chosen by cross-validation.

    By default it leaves out one row at a time, exactly and without refitting. It takes the
    parameters of :class:`sklearn.linear_model.RidgeClassifierCV`, and `n_jobs`.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. The first of the best wins. For leave-one-out they must be above 0.
    fit_intercept : bool, default=True
        Whether there is an intercept. It has no penalty.
    scoring : str, callable or None, default=None
        A scorer, or its name. None is minus the mean squared error under leave-one-out, and
        otherwise the accuracy. Under leave-one-out it is called once for each alpha, on all rows.
    cv : int, splitter, iterable of splits or None, default=None
        None is leave-one-out, and a number is that many stratified folds.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows, in the fits and in the scores.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. It needs `cv=None`.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    alpha_, best_score_ : float
        The chosen penalty, and its score.
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : ndarray of shape (n_units,)
        Two classes have one unit, which favours the second. Otherwise each class has one.
    cv_results_ : ndarray of shape (n_samples, n_units, n_alphas)
        Each left-out row's weighted squared errors, or given a `scoring` its scores. A row of
        weight 0 has zeros.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    RidgeClassifier : The same with a given `alpha`.

    References
    ----------
    - Rifkin and Lippert, "Notes on regularized least squares", 2007.

    Examples
    --------
    >>> from fastclf import RidgeClassifierCV
    >>> model = RidgeClassifierCV([0.01, 100]).fit([[0], [1], [4], [5]], [0, 0, 1, 1])
    >>> model.alpha_, model.predict([[3]]).tolist()
    (0.01, [1])
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "alphas": constraints.POSITIVE | VECTOR,
        "fit_intercept": constraints.BOOLEAN,
        **validation.CONSTRAINTS,
        "store_cv_results": constraints.BOOLEAN,
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Callable[..., float] | None = None,
        cv: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        store_cv_results: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose `alpha`, and fit all rows with it.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Each row's class.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's squared error. None means 1.
        **params : dict
            For the splitter and the scorer, such as `groups`. They need metadata routing.

        Returns
        -------
        self
            The fitted model.
        """
        if self.cv is not None and self.store_cv_results:
            raise ValueError("cv!=None and store_cv_results=True are incompatible.")
        self.__dict__.pop("cv_results_", None)
        source = self._open(X, y, sample_weight)
        if self._needs_only_sums and not params:
            self._learn(source, is_first=True)
            return self
        source = self._apply_class_weights(source)
        require_some_weight(source.weight_sums)
        is_weighted = sample_weight is not None or self.class_weight is not None
        for_splitter, scorer = validation.route(self, self.scoring, source, is_weighted, params)
        if self.cv is None:
            self._keep_best(source, *self._score_left_out(source, scorer))
        else:
            self._keep_best(source, self._score_folds(source, X, for_splitter, scorer))
        return self

    @on_snapshot
    def get_metadata_routing(self) -> MetadataRouter:
        """Say where the arguments of `fit` go.

        Returns
        -------
        MetadataRouter
            With this model, its splitter and any scorer.
        """
        return validation.router_of(self, self.scoring)

    @property
    def _needs_only_sums(self) -> bool:
        return self.cv is None and self.scoring is None and not self.store_cv_results

    @property
    def _alphas(self) -> Array:
        alphas = checked_alphas(self.alphas, "alphas")
        if self.cv is None and not alphas.all():
            raise ValueError("alphas must be above 0 for leave-one-out. Drop the 0, or pass cv.")
        return alphas

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        """Fit a model that `_needs_only_sums`."""
        source = self._apply_class_weights(source)
        require_some_weight(source.weight_sums)
        scores, _, sums = self._leave_one_out(source)
        self._keep_best(source, scores, sums)

    def _leave_one_out(
        self, source: RowSource
    ) -> tuple[Array, list[Array], NormalEquations | None]:
        """Return minus the mean squared errors, any residuals, and any normal equations."""
        options = self._alphas, bool(self.fit_intercept), self.n_jobs
        found, sums = leave_one_out(source, *options, keeps_residuals=not self._needs_only_sums)
        n_values = source.shape[0] * count_units(source.n_classes)
        return -found.squares / n_values, found.residuals, sums

    def _keep_best(
        self, source: RowSource, scores: Array, sums: NormalEquations | None = None
    ) -> None:
        if np.isnan(scores).all():
            raise ValueError("The score of every alpha is NaN. Check scoring, and the folds.")
        best = np.nanargmax(scores)
        self.alpha_, self.best_score_ = float(self._alphas[best]), float(scores[best])
        [fitted] = self._fit_each(source, [self._problem(self.alpha_, _TOL)], no_progress, sums)
        self._keep(fitted.coef, fitted.intercept, source)

    def _score_left_out(
        self, source: LocalSource, scorer: RowScorer
    ) -> tuple[Array, NormalEquations | None]:
        scores, batches, sums = self._leave_one_out(source)
        rows, results = np.flatnonzero(source.weights), np.concatenate(batches)
        if self.scoring is None:
            results = source.weights[rows, None, None] * results**2
        else:
            results = signs_of(source.codes[rows], source.n_classes).T[:, :, None] - results
            n_units = results.shape[1]
            identity = self._model_of(source, np.eye(n_units), np.zeros(n_units))
            scores = np.array([scorer(identity, own, rows) for own in np.moveaxis(results, 2, 0)])
        if self.store_cv_results:
            self.cv_results_ = np.zeros((source.shape[0], *results.shape[1:]))
            self.cv_results_[rows] = results
        return scores, sums

    def _score_folds(
        self, source: LocalSource, X: Any, for_splitter: dict[str, Any], scorer: RowScorer
    ) -> Array:
        """Return each alpha's mean score."""
        problems, scores = [self._problem(alpha, _TOL) for alpha in self._alphas], []
        for fold in validation.folds_of(self, source, X, for_splitter):
            training, held = fold.training_rows(source), source[fold.test]
            fits = self._fit_each(training, problems, no_progress)
            models = (self._model_of(training, *own[:2]) for own in fits)
            scores.append([scorer(model, held, fold.test) for model in models])
        return np.mean(scores, axis=0)

    def _model_of(self, source: RowSource, coef: Array, intercept: Array) -> RidgeClassifier:
        """Return a model with those weights, for a scorer."""
        model = RidgeClassifier(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
        model.classes_, model.n_features_in_ = self.classes_, coef.shape[1]
        model._keep(coef, intercept, source)
        return model
