"""The support vector machine that bounds the usual rows, and finds the outliers."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.exceptions import ConvergenceWarning

from ..._base import constraints
from ..._base.progress import progress
from ..._base.queries import in_blocks
from ..._base.state import fitting, on_snapshot, require_fitted
from ..._base.weights import check_weights
from ..._core.jit import Array
from ._kernels.pairs import PAIR
from .boundary import solve_one_class
from .budget import extra_cache_bytes
from .large_pairs import PairProgress
from .machine import NU, SupportVectorMachine
from .training import (
    in_local_order,
    mean_weight,
    require_room_for_variables,
    training_matrix,
    training_rows,
)


class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Outlier detector that draws a boundary around all but a given share of the training rows.

    It takes the parameters of :class:`sklearn.svm.OneClassSVM` and solves the same problem.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "exponential", "precomputed"} or callable
        The kernel function, as in `SVC`.
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's γ, as in `SVC`.
    coef0 : float, default=0.0
        The constant of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The violation of the optimality conditions at which to stop, as in LIBSVM for weights whose
        mean is 1. Where the decisions are smaller than 1, it shrinks with them.
    nu : float, default=0.5
        Of the training rows' weight, at most this share is outliers, and at least this share is
        support vectors.
    shrinking : bool, default=True
        Whether to set aside variables that have settled. It changes the time, not the optimum.
    cache_size : float or None, default=None
        Megabytes for cached Gram rows and the solver's scratch, as in `SVC`.
    verbose : int, default=0
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most SMO steps. -1 stands for ten million, plus 2,000 a row.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The support vectors' rows.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        Empty for precomputed and callable kernels.
    n_support_ : ndarray of shape (1,)
    dual_coef_ : ndarray or CSR matrix of shape (1, n_support)
        They sum to `nu` times the rows' total weight.
    coef_ : ndarray or CSR matrix of shape (1, n_features)
        For the linear kernel only.
    intercept_, offset_ : ndarray of shape (1,)
        The constant of the decision, and its negative: the score on the boundary.
    duality_gap_ : ndarray of shape (1,)
        The primal objective minus the dual: a bound on how far either is from the optimum.
    n_iter_ : int
    fit_status_ : int
        0 if the solver reached `tol`, else 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    NuSVC : The same parameter, for rows with labels.

    References
    ----------
    - Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, "Estimating the support of a
      high-dimensional distribution", 2001.
    - Chang and Lin, "LIBSVM: a library for support vector machines", 2011.

    Examples
    --------
    >>> from fastclf import OneClassSVM
    >>> model = OneClassSVM(nu=0.1, gamma=1).fit([[1.0], [1.2], [1.3], [1.5], [1.6]])
    >>> model.predict([[1.25], [4.0]]).tolist()
    [1, -1]
    """

    _tolerance: float  # of the decisions
    _cure, _needs_origin = "raise tol", True
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "nu": NU,
        **SupportVectorMachine._constraints,
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve the dual problem.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The training rows. For a precomputed kernel, their square Gram matrix. For a callable,
            any sequence of samples that it takes.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, which bounds its dual coefficient. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        X = self._begin_fit(X)
        self._solve(X, check_weights(sample_weight, self.shape_fit_[0]))
        return self

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return each row's score less `offset_`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive inside the boundary, and negative for an outlier.
        """
        require_fitted(self, "support_")
        return self._map_decisions(X, lambda decisions: decisions[0])

    @on_snapshot
    def score_samples(self, X: Any) -> Array:
        """Return each row's score, Σ coef K(support vector, x).

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The lower, the more unusual the row is.
        """
        scores = self.decision_function(X)
        scores += self.offset_
        return scores

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Tell the usual rows from the outliers.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 inside the boundary or on it, and -1 for an outlier.
        """
        require_fitted(self, "support_")
        return self._map_decisions(X, lambda decisions: np.where(decisions[0] < 0, -1, 1))

    @property
    def _class_sizes(self) -> Array:
        """Its decision is that of a pair whose second class has no vectors."""
        return np.append(self.n_support_, 0)

    @property
    def _score_tolerance(self) -> float:
        return self._tolerance

    def _solve(self, X: Any, weights: Array) -> None:
        """Solve with weights whose mean is 1, and keep the model in the scale of the given ones."""
        require_room_for_variables(len(weights))
        scale = mean_weight(weights)
        data = training_rows(np.zeros(len(weights), np.intp), np.ones(1), weights / scale, 1.0)
        matrix = training_matrix(self, X, weights, data.costs, None)
        matrix, data = in_local_order(matrix, data, self.n_jobs)
        (rows,), nu = data.by_class, float(self.nu)
        with (
            extra_cache_bytes(self, matrix.exact, [len(rows)]) as extra,
            progress(self.verbose, type(self).__name__, 1, "problems") as advance,
        ):
            matrix = matrix._replace(cache_bytes=matrix.cache_bytes + extra)
            bar = PairProgress(advance)
            solution, tolerance, is_void = solve_one_class(
                matrix, rows, data.costs[rows], nu, self._settings(), self.n_jobs, bar.report
            )
            bar.finish(solution.violation)

        used = np.flatnonzero(solution.coef)
        used = used[rows[used].argsort()]
        self.support_, self.n_support_ = rows[used], np.array([len(used)], np.int32)
        self.intercept_, self._tolerance = np.array([scale * solution.intercept]), scale * tolerance
        self._keep_support(self._reader(X), matrix, scale * solution.coef[None, used], {})
        self.offset_, record = -self.intercept_, np.zeros(1, PAIR)
        record["n_steps"], record["violation"] = solution.n_steps, solution.violation
        record["duality_gap"] = float(solution.duality_gap) * scale * scale
        self._check_convergence(record)
        self.n_iter_ = solution.n_steps
        if is_void:
            warnings.warn(
                "The rows surround the origin of the kernel's space, or nearly, so no boundary "
                f"parts them from it at nu={nu:g}, and the decisions mean nothing. Use "
                "kernel='rbf', or scale the columns without centring them.",
                ConvergenceWarning,
                stacklevel=4,
            )
