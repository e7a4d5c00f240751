"""The least-squares support vector classifier."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ..._base import constraints, labels
from ..._base.blocks import open_source
from ..._base.inputs import check_table
from ..._base.progress import progress
from ..._base.queries import in_blocks
from ..._base.scores import class_scores
from ..._base.sharing import Known, Sharing
from ..._base.source import LocalSource, RowSource
from ..._base.sparse_interface import in_sparse_interface
from ..._base.state import fitting, require_fitted, require_shapes, require_unchanged
from ..._base.weights import require_some_weight
from ..._core.jit import Array
from .._gram.params import KERNEL_CONSTRAINTS, KINDS
from .._gram.user_kernels import require_square
from .history import History
from .kernel_fits import Expansion, KernelFunction, expansion_scores, fit_expansion
from .kernel_groups import KERNEL_SHARING
from .linear_fits import LinearFit, add_batch, copied_for_dual, fit_linear
from .linear_groups import linear_sharing
from .model import LeastSquaresClassifier
from .systems import LinearProblem


class LSSVC(LeastSquaresClassifier):
    """Least-squares support vector classifier: an SVM that is one linear system.

    For each class against the rest it minimises ½‖w‖² + ½ C Σ (y - f(x))², with y = ±1.

    Parameters
    ----------
    C : float, default=1.0
        Smaller values regularise more. `inf` is plain least squares, for the linear kernel only.
    kernel : {"rbf", "linear", "poly", "exponential", "precomputed"} or callable, default="rbf"
        The kernel function, as in :class:`SVC`. It must be positive definite.
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's scale, as in :class:`SVC`.
    coef0 : float, default=0.0
        The constant of the "poly" kernel.
    n_centers : int or None, default=None
        Expand the model on this many rows, drawn at random, and fit it to all (Nyström's method).
        None is exact, and needs a matrix of rows × rows. The linear kernel ignores it.
    max_support : int or None, default=None
        After the fit, keep only this many rows or centres, those with the largest `|α|`, and fit
        their coefficients to all rows again. The linear kernel ignores it.
    tol : float, default=1e-6
        The relative residual at which iterations stop. Only wide or sparse data under the linear
        kernel needs them.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        The seed that draws the centres.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    intercept_ : ndarray of shape (n_units,)
        b. Two classes have one unit, which favours the second. Otherwise each class has one.
    coef_ : ndarray of shape (n_units, n_features)
        w, for the linear kernel only. A model that is given this, `intercept_` and `classes_`
        predicts by them, fitted or not.
    support_ : ndarray of shape (n_support,)
        For the other kernels: the rows on which the model is expanded.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        Those rows. It is empty for a precomputed kernel, and a callable's samples are as given.
    dual_coef_ : ndarray of shape (n_units, n_support)
        Their coefficients, which on the exact route are α × y.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    SVC : The hinge loss, which keeps only some rows as support vectors.
    RBFFeatures : Gram values with some centres, as features for any model.

    References
    ----------
    - Suykens and Vandewalle, "Least squares support vector machine classifiers", 1999.
    - Williams and Seeger, "Using the Nyström method to speed up kernel machines", 2001.

    Examples
    --------
    >>> from fastclf import LSSVC
    >>> model = LSSVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "odd", "odd"])
    >>> model.predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    _history: History | None = None  # which `partial_fit` adds to
    _kernel_function: KernelFunction | None = None  # None for the linear kernel

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "C": constraints.number(lambda value: value > 0, "a number above 0"),
        "kernel": constraints.one_of(*KINDS, "precomputed") | constraints.CALLABLE,
        **KERNEL_CONSTRAINTS,
        "n_centers": constraints.integer(1) | constraints.NONE,
        "max_support": constraints.integer(1) | constraints.NONE,
        "tol": constraints.POSITIVE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        n_centers: int | None = None,
        max_support: int | None = None,
        tol: float = 1e-6,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.n_centers = n_centers
        self.max_support = max_support
        self.tol = tol
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _is_linear(self) -> bool:
        if self.kernel != "linear":
            raise AttributeError(
                "partial_fit needs kernel='linear'. Put fitted RBFFeatures before it for a curve."
            )
        return True

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each class against the rest.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The training rows. For a precomputed kernel, their square Gram matrix. For a callable,
            any sequence of samples that it takes.
        y : array-like of shape (n_samples,)
            Each row's class.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on `C` for each row. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        # Nothing of an earlier kernel may outlive it.
        self.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        self._learn(self._open(X, y, sample_weight), is_first=True)
        return self

    @available_if(_is_linear)
    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch, under the linear kernel. The model is that of `fit` on all rows so far.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The batch's rows.
        y : array-like of shape (n_samples,)
            Each row's class.
        classes : array-like of shape (n_classes,), default=None
            All classes that the stream will have. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on `C` for each row. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        is_first = not hasattr(self, "classes_")
        if not is_first and self._history is None and self._kernel_function is None:
            raise ValueError(
                "This model keeps no sums to add to: its weights were assigned, or fit took wide "
                "data without them. Use partial_fit from the first batch on."
            )
        require_unchanged(self, "kernel", reset=is_first)
        source = open_source(self, X, reset=is_first)
        self.classes_, codes = labels.encode_batch(self, y, source.shape[0], classes)
        if is_first:
            self._reset()
        source = source.labelled(codes, len(self.classes_), sample_weight)
        with progress(self.verbose, "LSSVC", len(codes), "rows") as advance:
            batch = self._apply_class_weights(source)
            fitted = add_batch(self._history, batch, self._linear_problem, self.n_jobs, advance)
            self._keep_linear(fitted)
        self._seen = cast(History, self._history).sums[:, -1] > 0
        return self

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return f(x) for each class.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes one score, which favours the second. A class that has had no row of
            any weight scores below all the others.
        """
        require_fitted(self)
        return class_scores(self._unit_scores(X), vars(self).get("_seen", np.ones(1, bool)))

    def _unit_scores(self, X: Any) -> Array:
        if (function := self._kernel_function) is None or isinstance(X, Known):
            return self._linear_scores(X)
        if not callable(function.kernel):
            X = check_table(self, X, reset=False)
        if function.is_built_in:
            require_shapes(self, support_vectors_=(len(self.support_), X.shape[1]))
        require_shapes(self, dual_coef_=(len(self.intercept_), len(self.support_)))
        return expansion_scores(self, function, X)

    @property
    def _takes_tables(self) -> bool:
        return vars(self).get("_kernel_function") is None

    @property
    def _linear_problem(self) -> LinearProblem:
        return LinearProblem(float(self.C), float(self.tol))

    def _sharing(self) -> Sharing | None:
        if math.isinf(self.C) or self.kernel == "sigmoid":
            return None
        if self.kernel == "linear":
            return linear_sharing("C", needs_sums=True)
        # Rounding could change which rows are pruned.
        return KERNEL_SHARING if self.max_support is None else None

    def _open(self, X: Any, y: Any, sample_weight: Any) -> LocalSource:
        """Check the training data, and set `classes_`."""
        if callable(self.kernel):
            source = LocalSource(X, self.n_jobs)
        else:
            source = open_source(self, X, reset=True)
        if self.kernel == "precomputed":
            require_square(source.X)
        elif self.kernel == "linear":
            source = copied_for_dual(source)
        self.classes_, codes = labels.encode_labels(y, source.shape[0], n_jobs=self.n_jobs)
        return source.labelled(codes, len(self.classes_), sample_weight)

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        """Fit anew to `source`, by the route that suits the kernel and the rows."""
        if self.kernel == "sigmoid":
            raise ValueError("LSSVC can't use kernel='sigmoid': it isn't positive definite.")
        if math.isinf(self.C) and self.kernel != "linear":
            raise ValueError("C=inf needs kernel='linear'. Other kernels need a finite C.")
        source = self._apply_class_weights(source)
        require_some_weight(source.weight_sums)
        with progress(self.verbose, "LSSVC", source.shape[0], "rows") as advance:
            if self.kernel != "linear":
                self._keep_fit(fit_expansion(self, source, advance), source)
            else:
                fitted = fit_linear(
                    source, self._linear_problem, self.n_jobs, advance, needs_sums=True
                )
                self._keep_fit(fitted, source)

    def _keep_fit(self, fitted: LinearFit | Expansion, source: RowSource) -> None:
        self._reset()
        if isinstance(fitted, Expansion):
            self._keep_expansion(fitted)
        else:
            self._keep_linear(fitted, stacklevel=6)
        self._seen = source.weight_sums > 0

    def _reset(self) -> None:
        require_unchanged(self, "kernel", reset=True)
        self._history = self._kernel_function = None

    def _keep_linear(self, fitted: LinearFit, stacklevel: int = 5) -> None:
        self.coef_, self.intercept_, residual, self._history = fitted
        if not residual <= self.tol:
            warnings.warn(
                f"Conjugate gradients stopped at a relative residual of {residual:.2g} "
                f"(tol={self.tol:g}). Scale the columns, or lower C.",
                ConvergenceWarning,
                stacklevel=stacklevel,
            )

    def _keep_expansion(self, fitted: Expansion) -> None:
        self._kernel_function = fitted.function
        self.support_, self.support_vectors_ = fitted.support, fitted.vectors
        if fitted.function.is_built_in:
            self.support_vectors_ = in_sparse_interface(fitted.vectors)
        self.dual_coef_, self.intercept_ = fitted.coef, fitted.intercept
