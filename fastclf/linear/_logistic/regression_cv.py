"""Logistic regression that chooses its own penalty."""

import threading
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter

from ..._base import constraints, validation
from ..._base.generative import VECTOR
from ..._base.memory import require_memory
from ..._base.progress import Advance, progress
from ..._base.slicing import slices
from ..._base.source import LocalSource
from ..._base.state import fitting, on_snapshot
from ..._base.table import WIDENED_VALUES
from ..._base.threads import concurrent_threads, run_tasks
from ..._core.jit import Array
from .descent import Limits
from .model import CONSTRAINTS, COST, UNSET, LogisticModel
from .problem import Penalty
from .regression import LogisticRegression
from .solver import Fit

_DEFAULT = "warn"  # scikit-learn's name for a default that it means to change
_CALLER = 3
# Products in a pass, between which folds run side by side. Fewer wait for Python, and more keep
# all threads busy alone.
_SIDE_BY_SIDE = 2**18, 2**25


class LogisticRegressionCV(LogisticModel):
    """Logistic regression whose `C` and `l1_ratio` are chosen by cross-validation.

    Each fold solves for its costs in rising order, each from the last solution. It takes the
    parameters of :class:`sklearn.linear_model.LogisticRegressionCV`.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The costs to try, or how many, evenly on a log scale from 1e-4 to 1e4.
    l1_ratios : array-like or None, default="warn"
        The shares of the L1 norm to try. None and "warn" mean only 0, and then the fitted
        attributes of the older form have no axis for them.
    fit_intercept : bool, default=True
        Whether the scores have a constant term.
    cv : int, splitter, iterable of splits or None, default=None
        A number is that many stratified folds, and None is five.
    dual : bool, default=False
        It has no effect.
    penalty : {"l2", "l1", "elasticnet"}, default="deprecated"
        The older way to choose the penalty. "l2" and "l1" override `l1_ratios`.
    scoring : str, callable or None, default="warn"
        A scorer, or its name. None and "warn" mean the accuracy. `score` uses it too.
    solver : str, default="lbfgs"
        As in `LogisticRegression`.
    tol : float, default=1e-4
        In each fit, the duality gap may be at most this share of the objective.
    max_iter : int, default=100
        The most iterations of each fit.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows in the fits, but not in the scores.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    verbose : int, default=0
        Whether to show a progress bar.
    refit : bool, default=True
        Whether to fit all rows with the penalty of the best mean score. Otherwise the weights and
        the penalty are the means of each fold's best.
    intercept_scaling : float, default=1.0
        As in `LogisticRegression`.
    random_state : int, RandomState or None, default=None
        It has no effect.
    use_legacy_attributes : bool, default="warn"
        Whether the attributes below have scikit-learn's older form. "warn" means True.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_units, n_features)
        The weights. Two classes have one unit, and otherwise each class has one.
    intercept_ : ndarray of shape (n_units,)
        The constant terms.
    Cs_, l1_ratios_ : ndarray
        The values that were tried.
    C_, l1_ratio_ : float
        The chosen ones. In the older form, each is an array with that value for each unit.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
        The scores. In the older form, a dict by class of arrays (n_folds, n_cs, n_l1_ratios).
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_cs, n_units, n_coefs)
        Each fit's weights, and then any intercept. In the older form, a dict by class of arrays
        (n_folds, n_cs, n_l1_ratios, n_coefs).
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
        Each fit's iterations. In the older form, (1, n_folds, n_cs, n_l1_ratios).
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if X had any.

    See Also
    --------
    LogisticRegression : The same with a given penalty.

    References
    ----------
    - Friedman, Hastie and Tibshirani, "Regularization paths for generalized linear models via
      coordinate descent", 2010.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import LogisticRegressionCV
    >>> model = LogisticRegressionCV(Cs=[0.01, 10], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **CONSTRAINTS,
        **validation.CONSTRAINTS,
        "Cs": constraints.integer(1) | VECTOR,
        "l1_ratios": constraints.one_of(_DEFAULT) | VECTOR | constraints.NONE,
        "penalty": constraints.one_of("l2", "l1", "elasticnet", UNSET),
        "refit": constraints.BOOLEAN,
        "use_legacy_attributes": constraints.BOOLEAN | constraints.one_of(_DEFAULT),
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = _DEFAULT,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = UNSET,
        scoring: str | Callable[..., float] | None = _DEFAULT,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
        use_legacy_attributes: bool | str = _DEFAULT,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Score each penalty on each fold, and keep the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss, and on its part in the scores.
        **params : dict
            For the splitter and the scorer, such as `groups`. They need metadata routing.

        Returns
        -------
        self
            The fitted model.
        """
        costs, ratios = self._grid()
        given = self._open(X, y, sample_weight)
        source, is_weighted = self._weighted(given), sample_weight is not None
        scoring = self._scorer(is_for_folds=True)
        for_splitter, scorer = validation.route(self, scoring, given, is_weighted, params)
        folds = validation.folds_of(self, given, X, for_splitter)
        shape = len(folds), len(ratios), len(costs)
        n_units = source.n_classes if source.n_classes > 2 else 1
        need = 8 * np.prod(shape, dtype=float) * n_units * (source.shape[1] + 1)
        require_memory(need, "coefs_paths_", "Use fewer Cs or folds.")
        models, scores = np.empty((*shape, n_units, source.shape[1] + 1)), np.empty(shape)
        with progress(self.verbose, "LogisticRegressionCV", scores.size, "fits") as advance:
            fits = self._walk_paths(source, folds, costs, ratios, models, advance)
        for fold, own, out in zip(folds, models, scores, strict=True):
            seen = fold.training_rows(source).weight_sums > 0
            fitted = [self._model_of(given, own[at], seen) for at in np.ndindex(out.shape)]
            out.flat[:] = self._score_fold(given, fold.test, fitted, scorer)
        n_iter = np.reshape([fit.n_iter for fit in fits], shape).astype(np.int32)

        at = self._best(scores)
        model, C, ratio = models[at].mean(axis=0), costs[at[2]].mean(), ratios[at[1]].mean()
        if self.refit:
            C, ratio = costs[at[2][0]], ratios[at[1][0]]  # which a mean might round
            limits = Limits(float(self.tol), int(self.max_iter))
            fits.append(self._solver(source, model).solve(Penalty.of(C, ratio), limits))
            model = fits[-1].model
        self._keep(model, source.weight_sums > 0, source.is_sparse)
        self.Cs_, self.l1_ratios_, self.C_, self.l1_ratio_ = costs, ratios, float(C), float(ratio)
        self.coefs_paths_ = models if self.fit_intercept else models[..., :-1]
        self.scores_, self.n_iter_ = scores, n_iter
        if self.use_legacy_attributes:
            self._to_older_form()
        self._warn_of(fits, _CALLER)
        return self

    @on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the score that `scoring` names.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to classify.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None weighs all alike.

        Returns
        -------
        float
            The score, by default the accuracy.
        """
        if self._scoring is None:
            return super().score(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self._scorer(is_for_folds=False)(self, X, y, **weights))

    @on_snapshot
    def get_metadata_routing(self) -> MetadataRouter:
        """Say where the arguments of `fit` go.

        Returns
        -------
        MetadataRouter
            With this model, its splitter and any scorer.
        """
        return validation.router_of(self, self._scoring)

    @property
    def _scoring(self) -> Any:
        return None if self.scoring == _DEFAULT else self.scoring

    def _scorer(self, *, is_for_folds: bool) -> Any:
        scorer = self._scoring and check_scoring(self, self._scoring)
        return validation.knowing_classes(scorer, self.classes_, is_for_folds=is_for_folds)

    @property
    def _has_ratios(self) -> bool:
        return not isinstance(self.l1_ratios, str | None)

    def _grid(self) -> tuple[Array, Array]:
        """Return the costs and the shares of the L1 norm."""
        if self.penalty == "elasticnet" and not self._has_ratios:
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        costs = np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else self.Cs
        ratios = {"l2": [0], "l1": [1]}.get(
            self.penalty, self.l1_ratios if self._has_ratios else [0]
        )
        for name, values, each in ("Cs", costs, COST), ("l1_ratios", ratios, constraints.FRACTION):
            for value in values if len(values) else [values]:
                constraints.require(
                    value, each, name, "LogisticRegressionCV, in each of its values,"
                )
        return np.array(costs, float), np.array(ratios, float)

    def _walk_paths(
        self,
        source: LocalSource,
        folds: list[validation.Fold],
        costs: Array,
        ratios: Array,
        models: Array,
        advance: Advance,
    ) -> list[Fit]:
        """Fill `models` (folds, ratios, costs, ...). Return their fits, in that order."""
        fits, stop = dict[tuple[int, ...], Fit](), threading.Event()

        def watch(amount: float, **measures: float) -> None:
            if stop.is_set():
                raise InterruptedError
            advance(0, **measures)

        def walk(path: tuple[int, ...]) -> None:
            solver = self._solver(folds[path[0]].training_rows(source))
            limits = Limits(float(self.tol), int(self.max_iter), watch)
            for at in np.argsort(costs, kind="stable"):
                fit = solver.solve(Penalty.of(costs[at], ratios[path[1]]), limits)
                models[*path, at] = fit.model
                fits[*path, at] = fit._replace(model=models[*path, at])
                advance(1)

        is_shared = _SIDE_BY_SIDE[0] < source.size * models.shape[3] < _SIDE_BY_SIDE[1]
        n_tasks = concurrent_threads(self.n_jobs) if is_shared else 1
        run_tasks(walk, np.ndindex(models.shape[:2]), n_tasks, stop)
        return [fits[key] for key in sorted(fits)]

    def _model_of(self, source: LocalSource, model: Array, seen: Array) -> LogisticRegression:
        """Return one of a fold's models. For its accuracy, it predicts the classes' codes."""
        fitted = LogisticRegression(n_jobs=self.n_jobs)
        fitted.classes_ = self.classes_ if self._scoring else np.arange(source.n_classes)
        fitted.n_features_in_ = source.shape[1]
        fitted._keep(model, seen, source.is_sparse)
        return fitted

    def _score_fold(
        self, source: LocalSource, rows: Array, models: list[Any], scorer: validation.RowScorer
    ) -> list[float]:
        """Score the models on held-out `rows`, of which only a scorer needs all at once."""
        if self._scoring:
            held = source[rows]
            return [scorer(model, held, rows) for model in models]
        right = np.zeros(len(models))
        for span in slices(len(rows), most=WIDENED_VALUES * source.shape[0] / (1 + source.size)):
            held, codes, weights = (
                own[rows[span]] for own in (source, source.codes, source.weights)
            )
            right += [weights[model.predict(held) == codes].sum() for model in models]
        return list(right / source.weights[rows].sum())

    def _best(self, scores: Array) -> tuple[Array, Array, Array]:
        """Return the place of each fold's chosen model. Of equal scores, the first cost's wins."""
        n_folds, n_ratios, _ = scores.shape
        ranked = np.broadcast_to(scores.sum(axis=0), scores.shape) if self.refit else scores
        ranked = ranked.swapaxes(1, 2).reshape(n_folds, -1)
        if np.isnan(ranked).all(axis=1).any():
            raise ValueError("The score of every penalty is NaN. Check scoring, and the folds.")
        at_cost, at_ratio = np.divmod(np.nanargmax(ranked, axis=1), n_ratios)
        return np.arange(n_folds), at_ratio, at_cost

    def _to_older_form(self) -> None:
        """Give the attributes the form that scikit-learn's have had since before the softmax."""

        def arranged(values: Array) -> Array:
            return values.swapaxes(1, 2) if self._has_ratios else values[:, 0]

        state, classes = self.__dict__, self.classes_[-len(self.coef_) :]
        paths = np.moveaxis(arranged(self.coefs_paths_), -2, 0)
        state["coefs_paths_"] = dict(zip(classes, paths, strict=True))
        state["scores_"] = {label: arranged(self.scores_).copy() for label in classes}
        state["n_iter_"] = arranged(self.n_iter_)[None]
        for name in "C_", "l1_ratio_":
            state[name] = np.full(len(classes), state[name])
