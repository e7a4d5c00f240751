"""Logistic regression."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np

from ..._base import constraints
from ..._base.inputs import as_dense
from ..._base.progress import progress
from ..._base.sharing import Sharing
from ..._base.source import RowSource
from ..._base.state import fitting
from .._path import along_costs
from .descent import Limits
from .model import CONSTRAINTS, COST, UNSET, LogisticModel
from .path import LogisticPath
from .problem import Penalty
from .solver import Fit, Solver

_CALLER = 4  # the user's frame, counted from `_learn`, as `warn` counts


class LogisticRegression(LogisticModel):
    """Logistic regression, binary or multinomial, which reaches the optimum on unscaled columns.

    It takes the parameters of :class:`sklearn.linear_model.LogisticRegression`.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, default="deprecated"
        The older way to choose the penalty. "l2" and "l1" override `l1_ratio`, and None overrides
        `C`. By default those two decide.
    C : float, default=1.0
        The cost of a unit of loss. Smaller values regularise more, and infinity means no penalty.
    l1_ratio : float, default=0.0
        The share of the L1 norm in the penalty, which sets weights to exactly 0.
    dual : bool, default=False
        It has no effect.
    tol : float, default=1e-4
        The duality gap may be at most this share of the objective.
    fit_intercept : bool, default=True
        Whether the scores have a constant term.
    intercept_scaling : float, default=1
        Under `solver="liblinear"`, the intercept is the weight of a column with this value.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    random_state : int, RandomState or None, default=None
        It has no effect: the same rows always give the same model.
    solver : str, default="lbfgs"
        Any of scikit-learn's names, with any penalty: the method is chosen from the data.
        "liblinear" penalises the intercept like a weight, as LIBLINEAR does. The others don't.
    max_iter : int, default=100
        The most iterations. Each is a Hessian with its steps, and at most 20 steps.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` starts from the last solution. It changes the time, not the optimum.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
        The weights.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant terms.
    objective_ : float
        The penalty plus `C` times the summed log loss, or without a penalty that sum alone.
    duality_gap_ : float
        A bound on how far `objective_` is above its minimum. Without a penalty it is an estimate.
    n_iter_ : ndarray of shape (1,)
        The iterations.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if X had any.

    See Also
    --------
    LogisticRegressionCV : The same, with the penalty chosen by cross-validation.
    SGDClassifier : The same loss for a stream of rows.

    References
    ----------
    - Liu and Nocedal, "On the limited memory BFGS method for large scale optimization", 1989.
    - Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic regression", 2012.

    Examples
    --------
    >>> from fastclf import LogisticRegression
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], ["cold", "cold", "warm", "warm"])
    >>> model.predict_proba([[0.5]]).round(2).tolist()
    [[0.38, 0.62]]
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = CONSTRAINTS | {
        "penalty": constraints.one_of("l2", "l1", "elasticnet", UNSET) | constraints.NONE,
        "C": COST,
        "l1_ratio": constraints.FRACTION | constraints.NONE,
        "warm_start": constraints.BOOLEAN,
    }

    def __init__(
        self,
        penalty: str | None = UNSET,
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the objective, to within `tol`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A large table or memory map is read where it lies.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss.

        Returns
        -------
        self
            The fitted model.
        """
        is_warm = self.warm_start and hasattr(self, "coef_")
        self._learn(self._open(X, y, sample_weight, is_warm=is_warm), is_first=not is_warm)
        return self

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        """Fit to any source of rows, with `classes_` already set."""
        (C, l1_ratio), source, start = self._cost_and_ratio(), self._weighted(source), None
        if not is_first:
            start = np.column_stack([as_dense(self.coef_), self._check_given(source.shape[1])])
        fit = self._minimise(source, self._solver(source, start), C, l1_ratio)
        self._warn_of([fit], _CALLER)

    def _sharing(self) -> Sharing | None:
        # Without some of the L2 penalty, the optimum need not be unique.
        has_l2 = self.penalty == "l2" or (self.penalty not in ("l1", None) and self.l1_ratio != 1)
        return along_costs(LogisticPath) if has_l2 and math.isfinite(self.C) else None

    def _minimise(self, source: RowSource, solver: Solver, C: float, l1_ratio: float) -> Fit:
        """Run the `solver` of that `source`, and set the fitted attributes."""
        with progress(self.verbose, "LogisticRegression", 1, "problems") as advance:
            limits = Limits(float(self.tol), int(self.max_iter), advance)
            fit = solver.solve(Penalty.of(C, l1_ratio), limits)
            advance(1)
        self._keep(fit.model, source.weight_sums > 0, source.is_sparse)
        factor = C if math.isfinite(C) else 1.0
        self.objective_, self.duality_gap_ = factor * float(fit.objective), factor * float(fit.gap)
        self.n_iter_ = np.array([fit.n_iter], np.int32)
        return fit

    def _cost_and_ratio(self) -> tuple[float, float]:
        """Return `C` and `l1_ratio`, as far as `penalty` leaves them."""
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        C, given = float(self.C), float(self.l1_ratio or 0)
        l1_ratio = {"l2": 0.0, "l1": 1.0, None: 0.0}.get(self.penalty, given)
        if given not in (0, l1_ratio):
            message = f"penalty={self.penalty!r} overrides l1_ratio={given}. Pass only one of them."
            warnings.warn(message, stacklevel=_CALLER + 1)
        if self.penalty is None and C not in (1, math.inf):
            message = f"penalty=None overrides C={C}. Pass only one of them."
            warnings.warn(message, stacklevel=_CALLER + 1)
        return math.inf if self.penalty is None else C, l1_ratio
