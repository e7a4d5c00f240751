"""The support vector classifier."""

import math
import time
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from ..._base import constraints, labels
from ..._base.inputs import as_dense, check_table
from ..._base.sharing import Sharing
from ..._base.state import fitting, require_unchanged
from ..._base.weights import check_weights
from ..._core.jit import Array
from .._gram.user_kernels import is_built_in
from .classifier import PairwiseClassifier
from .problem import SmoParams
from .reserve import StreamRows, draw_reserve, join
from .search import sharing_of


class SVC(PairwiseClassifier):
    """Support vector classifier, solved exactly, one class against each other.

    It takes the parameters of :class:`sklearn.svm.SVC` and solves the same problem.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of margin violation. Smaller values regularise more.
    kernel : {"rbf", "linear", "poly", "sigmoid", "exponential", "precomputed"} or callable
        The kernel function. "exponential" is exp(-γ‖x - z‖). A callable takes two sets of
        samples, of any kind, and returns their Gram matrix.
    degree : int, default=3
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's γ. "scale" is 1 / (columns × the weighted variance of X), and "auto" is
        1 / columns. For "exponential", whose distance isn't squared, each is the root of that.
        For it and "rbf", the gaps between the columns' means are left out of the variance where
        they are over 99% of it.
    coef0 : float, default=0.0
        The constant of the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Whether to set aside variables that have settled. It changes the time, not the optimum.
    probability : bool, default=False
        Whether to fit `predict_proba` too, by five-fold cross-validation within each pair.
    tol : float, default=1e-3
        The violation of the optimality conditions at which to stop, as in LIBSVM.
    cache_size : float or None, default=None
        Megabytes for cached Gram rows and the solver's scratch, over all threads. None is 200, or
        as much more as the job can use, up to a quarter of the free memory.
    class_weight : dict or "balanced", default=None
        A factor on `C` for each class.
    verbose : int, default=0
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most SMO steps for one pair of classes. -1 stands for ten million, plus 2,000 a row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=True
        Whether tied votes go to the larger summed decision. If False they go to the first
        class, as in LIBSVM, and `predict` may then differ from the largest score.
    random_state : int, RandomState or None, default=None
        The seed of the folds behind `probability`. The solver itself is deterministic.
    max_time : float or None, default=None
        Seconds after which a fit ends with the model that it has reached, and a warning.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        The support vectors' rows, by class. `partial_fit` counts rows over all its batches.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        Empty for precomputed and callable kernels.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or CSR matrix of shape (n_classes - 1, n_support)
        In scikit-learn's layout, and with its signs.
    coef_ : ndarray or CSR matrix of shape (n_pairs, n_features)
        For the linear kernel only.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
    duality_gap_ : ndarray of shape (n_pairs,)
        The primal objective minus the dual: a bound on how far either is from the optimum.
    fit_status_ : int
        0 if every pair reached `tol`, else 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    NuSVC : The same models, chosen by their share of support vectors.
    LinearSVC : The linear kernel alone, in time that grows only with the size of the data.
    LSSVC : A squared loss, whose Nyström route takes far more rows.

    References
    ----------
    - Chang and Lin, "LIBSVM: a library for support vector machines", 2011.
    - Fan, Chen and Lin, "Working set selection using second order information for training
      support vector machines", 2005.
    - Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise
      coupling", 2004.

    Examples
    --------
    >>> from fastclf import SVC
    >>> model = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "odd", "odd"])
    >>> model.predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    _reserve: StreamRows  # after `partial_fit`
    _cure = "lower C"

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "C": constraints.number(lambda value: value > 0, "a number above 0"),
        **PairwiseClassifier._constraints,
        "max_time": constraints.POSITIVE | constraints.NONE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: int | np.random.RandomState | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _has_built_in_kernel(self) -> bool:
        if not is_built_in(self.kernel):
            raise AttributeError("partial_fit needs a built-in kernel, not precomputed or callable")
        return True

    @available_if(_has_built_in_kernel)
    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Solve again on this batch and the rows kept so far, from the last solution.

        It keeps the support vectors, and a weighted sample of 4,000 to 32,000 other rows, so the
        batches may come in any order. `gamma` is fixed once two classes have met.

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
        X = check_table(self, X, reset=is_first)
        self.classes_, codes = labels.encode_batch(self, y, X.shape[0], classes)
        weights = check_weights(sample_weight, X.shape[0])
        require_unchanged(self, "kernel", reset=is_first)
        n_seen = 0 if is_first else self.shape_fit_[0]
        rows, start = StreamRows(X, codes, weights, n_seen + np.arange(X.shape[0])), None
        if not is_first:
            rows = join([*self._kept_rows(), rows])
            n_new = len(rows.codes) - len(self.support_)
            start = np.pad(self._sign * as_dense(self.dual_coef_), [(0, 0), (0, n_new)])
        self.shape_fit_ = n_seen + X.shape[0], X.shape[1]
        self._solve(rows.X, rows.codes, rows.weights, start)
        self._reserve = draw_reserve(rows, self.support_, self.shape_fit_[0])
        self.support_ = rows.numbers[self.support_]
        return self

    def _kept_rows(self) -> list[StreamRows]:
        """Return the support vectors, and the reserve that `partial_fit` has left, if any."""
        self._require_shapes()
        codes = np.repeat(np.arange(len(self.classes_)), self.n_support_)
        support = StreamRows(self.support_vectors_, codes, self._support_weights, self.support_)
        return [support, self._reserve] if hasattr(self, "_reserve") else [support]

    def _settings(self) -> SmoParams:
        """Return the solver's limits. `max_time` counts from now."""
        deadline = time.monotonic() + float(self.max_time or math.inf)
        return super()._settings()._replace(deadline=deadline)

    def _limits(self) -> str:
        max_time = "" if self.max_time is None else f", max_time={self.max_time:g}"
        return super()._limits() + max_time

    def _sharing(self) -> Sharing | None:
        return sharing_of(self, "C")

    def _cost(self, codes: Array, weights: Array) -> float:
        return self.C
