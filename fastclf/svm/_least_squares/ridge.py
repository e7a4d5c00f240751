"""The ridge classifier: the linear problem of `systems`, with C = 1 / alpha."""

import math
import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ..._base import constraints, labels
from ..._base.blocks import open_source
from ..._base.generative import VECTOR
from ..._base.progress import Advance, progress
from ..._base.queries import in_blocks
from ..._base.scores import class_scores
from ..._base.sharing import Sharing
from ..._base.source import LocalSource, RowSource
from ..._base.state import fitting, require_fitted
from ..._base.weights import require_some_weight
from ..._core.jit import Array
from .linear_fits import LinearFit, copied_for_dual, fit_linear, solve_sums
from .linear_groups import linear_sharing
from .model import LeastSquaresClassifier
from .positive import solve_positive
from .systems import LinearProblem, NormalEquations, count_units

_LEAST_TOL = 1e-12
_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"


class RidgeModel(LeastSquaresClassifier):
    """What the classifier shares with its cross-validated form."""

    fit_intercept: bool
    _takes_tables = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return each row's score for each class.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes one score, which favours the second. A class that has had no row of
            any weight scores below all the others.
        """
        require_fitted(self)
        return class_scores(self._linear_scores(X), vars(self).get("_seen", np.ones(1, bool)))

    def _open(self, X: Any, y: Any, sample_weight: Any) -> LocalSource:
        """Check the training data, and set `classes_`."""
        source = copied_for_dual(open_source(self, X, reset=True))
        self.classes_, codes = labels.encode_labels(y, source.shape[0], n_jobs=self.n_jobs)
        return source.labelled(codes, len(self.classes_), sample_weight)

    def _problem(self, alpha: float, tol: float, max_iter: int | None = None) -> LinearProblem:
        C = 1 / float(alpha) if alpha else math.inf
        most_steps = None if max_iter is None else int(max_iter)
        return LinearProblem(C, max(float(tol), _LEAST_TOL), bool(self.fit_intercept), most_steps)

    def _fit_each(
        self,
        source: RowSource,
        problems: list[LinearProblem],
        advance: Advance,
        sums: NormalEquations | None = None,
    ) -> Iterator[LinearFit]:
        """Solve the problems in turn. Once one has the normal equations, the rest use those."""
        for problem in problems:
            if sums is None:
                is_shared = len(problems) > 1
                fitted = fit_linear(source, problem, self.n_jobs, advance, needs_sums=is_shared)
                sums = fitted.history.equations() if fitted.history else None
            else:
                fitted = solve_sums(sums, source, problem, self.n_jobs)
            yield warn_if_short(fitted, problem)

    def _keep(self, coef: Array, intercept: Array, source: RowSource) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_, self._seen = intercept, source.weight_sums > 0


def warn_if_short(fitted: LinearFit, problem: LinearProblem) -> LinearFit:
    """Return the fit, with a warning if its iterations ran out."""
    if not fitted.residual <= problem.tol:
        warnings.warn(
            f"The solver stopped at a relative residual of {fitted.residual:.2g} "
            f"(tol={problem.tol:g}). Scale the columns, narrow the range of the weights, or raise "
            "alpha or max_iter.",
            ConvergenceWarning,
            stacklevel=6,
        )
    return fitted


def checked_alphas(alphas: Any, name: str) -> Array:
    """Return one alpha, or a list of them, as a vector."""
    values = np.atleast_1d(alphas)
    if values.dtype.kind not in "iuf" or not (
        len(values) and 0 <= values.min() <= values.max() < np.inf
    ):
        raise ValueError(f"{name} must hold finite numbers of at least 0. Got {alphas!r}.")
    return values.astype(np.float64)


class RidgeClassifier(RidgeModel):
    """Ridge regression on ±1, for each class against the rest.

    It minimises Σ (y - w·x - b)² + alpha ‖w‖². It takes the parameters of
    :class:`sklearn.linear_model.RidgeClassifier`, and two more.

    Parameters
    ----------
    alpha : float or array of shape (n_units,), default=1.0
        The penalty, or each unit's own. With 0, it is the shortest w of plain least squares.
    fit_intercept : bool, default=True
        Whether there is a b. It has no penalty.
    copy_X : bool, default=True
        Has no effect: X is never changed.
    max_iter : int or None, default=None
        The most iterations. None means 5,000, or with `positive` 15,000.
    tol : float, default=1e-4
        The relative residual at which iterations stop. Only wide or sparse rows, and `positive`,
        need them.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    solver : str, default="auto"
        Any of scikit-learn's. It has no effect: the method is chosen from the data.
    positive : bool, default=False
        Whether every weight must be at least 0.
    random_state : int, RandomState or None, default=None
        Has no effect: nothing is drawn.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : ndarray of shape (n_units,)
        Two classes have one unit, which favours the second. Otherwise each class has one.
    solver_ : {"cholesky", "sparse_cg", "lbfgs"}
        Whether the fit took a factor, conjugate gradients or L-BFGS-B.
    n_iter_ : None
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    RidgeClassifierCV : Chooses `alpha` by cross-validation.
    LSSVC : The same loss with kernels, and with `partial_fit`.

    References
    ----------
    - Hoerl and Kennard, "Ridge regression: biased estimation for nonorthogonal problems", 1970.

    Examples
    --------
    >>> from fastclf import RidgeClassifier
    >>> model = RidgeClassifier(alpha=2).fit([[0], [2]], ["low", "high"])
    >>> model.coef_.round(6).tolist(), model.predict([[1.5]]).tolist()
    ([-0.5], ['high'])
    """

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "alpha": constraints.NON_NEGATIVE | VECTOR,
        "fit_intercept": constraints.BOOLEAN,
        "copy_X": constraints.BOOLEAN,
        "max_iter": constraints.integer(1) | constraints.NONE,
        "tol": constraints.NON_NEGATIVE,
        "solver": constraints.one_of(*_SOLVERS),
        "positive": constraints.BOOLEAN,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each class against the rest.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Each row's class.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's squared error. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        self._learn(self._open(X, y, sample_weight), is_first=True)
        return self

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        alphas, n_units = checked_alphas(self.alpha, "alpha"), count_units(source.n_classes)
        if len(alphas) not in (1, n_units):
            raise ValueError(f"alpha has {len(alphas)} values, but there are {n_units} unit(s).")
        source = self._apply_class_weights(source)
        require_some_weight(source.weight_sums)
        distinct, owners = np.unique(alphas, return_inverse=True)
        problems = [self._problem(alpha, self.tol, self.max_iter) for alpha in distinct]
        fit_each = self._fit_each_positive if self.positive else self._fit_each
        with progress(self.verbose, "RidgeClassifier", source.shape[0], "rows") as advance:
            fits = fit_each(source, problems, advance)
            coef, intercept, residual, _ = next(fits)
            for at, fitted in enumerate(fits, 1):
                units = owners == at
                coef[units], intercept[units] = fitted.coef[units], fitted.intercept[units]
        self._keep_fit(LinearFit(coef, intercept, residual), source)

    def _keep_fit(self, fitted: LinearFit, source: RowSource) -> None:
        self._keep(fitted.coef, fitted.intercept, source)
        self.solver_ = "lbfgs" if self.positive else "sparse_cg" if fitted.residual else "cholesky"
        self.n_iter_ = None

    @property
    def _linear_problem(self) -> LinearProblem:
        """The problem of an `alpha` that is one number."""
        return self._problem(self.alpha, self.tol, self.max_iter)

    def _sharing(self) -> Sharing | None:
        is_plain = isinstance(self.alpha, Real) and not self.positive
        has_one_optimum = is_plain and math.isfinite(self._linear_problem.C)
        return linear_sharing("alpha") if has_one_optimum else None

    def _fit_each_positive(
        self, source: RowSource, problems: list[LinearProblem], advance: Advance
    ) -> Iterator[LinearFit]:
        for problem in problems:
            yield warn_if_short(LinearFit(*solve_positive(source, problem, advance)), problem)
