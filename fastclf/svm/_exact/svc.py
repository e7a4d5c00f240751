"""The support vector classifier."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from ..._base import constraints, labels
from ..._base.classifier import Classifier
from ..._base.inputs import as_dense, as_floats, check_table
from ..._base.progress import progress
from ..._base.queries import in_blocks
from ..._base.scores import require_finite_scores
from ..._base.sparse_interface import in_sparse_interface
from ..._base.state import fitting, on_snapshot, require_fitted, require_shapes, require_unchanged
from ..._base.weights import check_weights, class_weights
from ..._core.jit import Array
from .._gram._kernels.blocks import KernelParams
from .._gram.layout import GramLayout
from .._gram.params import KERNEL_CONSTRAINTS, KINDS
from .._gram.user_kernels import count_samples, is_built_in, pick_samples
from .budget import extra_cache_bytes
from .decision import decisions_of, votes_and_scores
from .dual_coef import PairSolutions, linear_weights
from .one_vs_one import fit_one_vs_one
from .pair_options import OneVsOneOptions
from .probability import couple
from .problem import SmoParams
from .reserve import StreamRows, draw_reserve, join
from .training import (
    RowCosts,
    TrainingMatrix,
    in_local_order,
    refuse_too_many_classes,
    training_matrix,
    training_rows,
)

_OPTIONAL = {"coef_", "_support_samples", "_reserve", "n_features_in_", "feature_names_in_"}


class SVC(Classifier):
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

    support_: Array
    n_support_: Array
    support_vectors_: Any
    dual_coef_: Any
    _support_weights: Array
    _reserve: StreamRows  # after `partial_fit`
    _kernel_params: KernelParams | None  # None for a precomputed or callable kernel

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "C": constraints.number(lambda value: value > 0, "a number above 0"),
        "kernel": constraints.one_of(*KINDS, "precomputed") | constraints.CALLABLE,
        **KERNEL_CONSTRAINTS,
        "shrinking": constraints.BOOLEAN,
        # scikit-learn's default, which arrives with its `get_params()`.
        "probability": constraints.BOOLEAN | constraints.one_of("deprecated"),
        "tol": constraints.POSITIVE,
        "cache_size": constraints.POSITIVE | constraints.NONE,
        "max_iter": constraints.integer(-1),
        "max_time": constraints.POSITIVE | constraints.NONE,
        "decision_function_shape": constraints.one_of("ovr", "ovo"),
        "break_ties": constraints.BOOLEAN,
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _has_built_in_kernel(self) -> bool:
        if not is_built_in(self.kernel):
            raise AttributeError("partial_fit needs a built-in kernel, not precomputed or callable")
        return True

    def _has_probability(self) -> bool:
        if self.probability in (False, "deprecated"):
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem of each pair of classes.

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
        self.__dict__ = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        if not callable(self.kernel):
            keeps_bytes = self.kernel != "precomputed"
            X = check_table(self, X, reset=True, keeps_bytes=keeps_bytes, is_compact=True)
        n_rows = count_samples(X)
        self.classes_, codes = labels.encode_labels(y, n_rows, n_jobs=self.n_jobs)
        self.shape_fit_ = getattr(X, "shape", (n_rows,))
        require_unchanged(self, "kernel", reset=True)
        self._solve(X, codes, check_weights(sample_weight, n_rows))
        return self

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

    @in_blocks
    def decision_function(self, X: Any) -> Array:
        """Return a score for each class, or the decision of each pair.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            For two classes one decision, which favours the second. Otherwise each class's votes
            plus a tie-breaker or, under "ovo", decisions that favour each pair's first class.
        """
        require_fitted(self)
        if (n_classes := len(self.classes_)) == 2:
            return self._map_decisions(X, lambda decisions: decisions[0])
        if self.decision_function_shape == "ovo":
            return self._map_decisions(X, np.transpose)
        return self._map_decisions(X, lambda own: votes_and_scores(own, n_classes, self.n_jobs)[1])

    @in_blocks
    def predict(self, X: Any) -> Array:
        """Return the class that wins the most of its pairs, for each row.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            A label from `classes_` for each row.
        """
        require_fitted(self)
        return self.classes_[self._map_decisions(X, self._predictions)]

    @available_if(_has_probability)
    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability. It needs a fit with `probability=True`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Rows that sum to 1. They follow the classes' real shares, whatever `class_weight` is,
            so the likeliest class may differ from what `predict` returns.
        """
        require_fitted(self)
        if self._sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        require_shapes(self, classes_=self._present.shape, intercept_=(len(self._sigmoids),))
        sigmoids, present = self._sigmoids * [self._sign, 1], self._present
        return self._map_decisions(X, lambda own: couple(own, sigmoids, present, self.n_jobs))

    @available_if(_has_probability)
    @on_snapshot
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
            The queries. For a precomputed kernel, their Gram matrix with the training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The natural logarithms, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def _sign(self) -> int:
        """A pair's decision favours its first class, but scikit-learn's binary one the second."""
        return -1 if len(self.classes_) == 2 else 1

    def _kept_rows(self) -> list[StreamRows]:
        """Return the support vectors, and the reserve that `partial_fit` has left, if any."""
        self._require_shapes()
        codes = np.repeat(np.arange(len(self.classes_)), self.n_support_)
        support = StreamRows(self.support_vectors_, codes, self._support_weights, self.support_)
        return [support, self._reserve] if hasattr(self, "_reserve") else [support]

    def _solve(self, X: Any, codes: Array, weights: Array, start: Array | None = None) -> None:
        """Solve all pairs, from zero or from the dual coefficients `start`, and keep the model."""
        settings, data = self._settings(), self._row_costs(codes, weights)
        has_begun = start is not None and start.any()
        earlier = self._kernel_params if has_begun and isinstance(self.gamma, str) else None
        matrix = training_matrix(self, X, weights, data.costs, earlier.gamma if earlier else None)
        matrix, data = in_local_order(matrix, data, self.n_jobs)
        sizes = [len(rows) for rows in data.by_class]
        with (
            extra_cache_bytes(self, matrix.float32 or matrix.exact, sizes) as extra,
            self._solving(settings, start, self.verbose) as options,
        ):
            matrix = matrix._replace(cache_bytes=matrix.cache_bytes + extra)
            solutions = fit_one_vs_one(matrix, data, options)
        self._keep(lambda rows: X[rows], data, matrix, solutions)
        if callable(self.kernel):
            self._support_samples = pick_samples(X, self.support_)
        self._check_convergence(solutions.pairs)

    def _settings(self) -> SmoParams:
        """Return the solver's limits. `max_time` counts from now."""
        deadline = time.monotonic() + float(self.max_time or math.inf)
        return SmoParams(float(self.tol), int(self.max_iter), self.shrinking, deadline)

    def _row_costs(self, codes: Array, weights: Array) -> RowCosts:
        """Set `class_weight_`, and return each row's cost."""
        refuse_too_many_classes(len(self.classes_), len(codes))
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weights)
        return training_rows(codes, self.class_weight_, weights, self.C)

    @contextlib.contextmanager
    def _solving(
        self, settings: SmoParams, start: Array | None, verbose: int
    ) -> Iterator[OneVsOneOptions]:
        """Yield how to solve the pairs, with a bar that lasts as long as the block."""
        seed, n_pairs = None, math.comb(len(self.classes_), 2)
        if hasattr(self, "predict_proba"):
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        with progress(verbose, "SVC", n_pairs, "pairs") as advance:
            yield OneVsOneOptions(settings, start, seed, self.n_jobs, advance)

    def _keep(
        self,
        read: Callable[[Array], Any],
        data: RowCosts,
        matrix: TrainingMatrix,
        solutions: PairSolutions,
    ) -> None:
        """Set the fitted attributes. `read` returns the training rows of some numbers."""
        self._kernel_params = None
        if matrix.layout is not None:
            self._kernel_params = matrix.exact.params
            self._dtype = "float64" if matrix.float32 is None else "float32"
        self._present = np.array([len(rows) > 0 for rows in data.by_class])
        (self.support_, dual_coef), pairs = solutions.support(), solutions.pairs
        codes, self._support_weights = data.codes[self.support_], data.weights[self.support_]
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_)).astype(np.int32)
        self._sigmoids = None
        if hasattr(self, "predict_proba"):
            self._sigmoids = np.stack([pairs["slope"], pairs["offset"]], 1)
        self.intercept_ = self._sign * pairs["intercept"]
        self._keep_support(read, dual_coef if self._sign > 0 else -dual_coef, matrix.layout)
        if matrix.layout is not None and self.kernel == "linear":
            solved = {pair: self._sign * own for pair, own in solutions.weights.items()}
            coef, shifts = linear_weights(self, solved, matrix.layout)
            self.coef_, self.intercept_ = in_sparse_interface(coef), self.intercept_ - shifts

    def _keep_support(
        self, read: Callable[[Array], Any], dual_coef: Array, layout: GramLayout | None
    ) -> None:
        """Keep the support vectors and their coefficients."""
        vectors = np.empty((0, 0)) if layout is None else as_floats(read(self.support_))
        is_sparse = sparse.issparse(vectors)
        self.support_vectors_ = in_sparse_interface(vectors)
        self.dual_coef_ = (
            in_sparse_interface(sparse.csr_array(dual_coef)) if is_sparse else dual_coef
        )

    def _check_convergence(self, pairs: Array) -> None:
        """Keep how far each pair got. Warn of any that stopped short, and refuse an overflow."""
        self.n_iter_, self.duality_gap_ = pairs["n_steps"].copy(), pairs["duality_gap"].copy()
        if not all(np.isfinite(own).all() for own in (self.intercept_, as_dense(self.dual_coef_))):
            raise ValueError(
                "The dual coefficients or intercepts are not finite. Scale the columns, or lower C."
            )
        violations = pairs["violation"]
        n_short = np.count_nonzero(violations >= self.tol)
        self.fit_status_ = int(n_short > 0)
        if n_short:
            limits = f"max_iter={self.max_iter}"
            if self.max_time is not None:
                limits += f", max_time={self.max_time:g}"
            warnings.warn(
                f"Solver terminated early ({limits}) on {n_short} of {len(pairs)} "
                f"pairs, after up to {self.n_iter_.max():,} steps. The optimality conditions are "
                f"violated by {violations.max():.3g} (tol={self.tol:g}), and the duality gap is "
                f"{self.duality_gap_.max():.3g}. Scale the columns, lower C, or raise the limit.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _require_shapes(self) -> None:
        n_classes, n_vectors = len(self.classes_), int(self.n_support_.sum())
        require_shapes(
            self,
            n_support_=(n_classes,),
            dual_coef_=(n_classes - 1, n_vectors),
            intercept_=(n_classes * (n_classes - 1) // 2,),
            support_vectors_=(n_vectors, self.n_features_in_) if self._kernel_params else (0, 0),
        )

    def _map_decisions(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """Apply `finish` to the decisions (pairs, rows) of each batch, and join the results."""
        self._require_shapes()
        X, batches = decisions_of(self, X)
        results = []
        for decisions in batches:
            require_finite_scores(decisions, X, self.n_jobs)
            results.append(finish(decisions))
        return np.concatenate(results) if len(results) > 1 else np.ascontiguousarray(results[0])

    def _predictions(self, decisions: Array) -> Array:
        """Return each row's class code, given the decisions (pairs, rows)."""
        if len(self.classes_) == 2:
            return (decisions[0] > 0).astype(np.intp)
        votes, scores = votes_and_scores(decisions, len(self.classes_), self.n_jobs)
        return (scores if self.break_ties else votes).argmax(axis=1)
