"""The linear support vector classifier."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from .._base import constraints, labels
from .._base.blocks import open_source
from .._base.inputs import as_dense, check_table
from .._base.mapped import is_mapped
from .._base.normal import dot, intercepts
from .._base.progress import progress
from .._base.scores import linear_scores
from .._base.sharing import Sharing
from .._base.source import LocalSource, RowSource
from .._base.state import fitting, require_shapes, require_unchanged
from .._base.weights import class_weights, one_vs_rest, require_some_weight
from .._core.jit import Array
from .._core.scatter import Centring
from ._costs import FEW_PASSES, hessian_passes, is_tall
from ._dual import alphas_shape
from ._held_rows import after_held, hold, is_mixed
from ._hyperplanes import Hyperplanes
from ._origin import Attempt, central_row, centre_if_far, solve_or_centre
from ._path import along_costs
from ._problem import Objective, Problem, Solution
from ._solvers import SolverOptions, solve_dual, solve_primal, suits_newton
from ._stopping import warn_if_not_converged
from ._stream import StreamSummary, solve_batch
from ._svc_path import SVCPath

_OBJECTIVE_PARAMETERS = (
    "penalty",
    "loss",
    "multi_class",
    "fit_intercept",
    "intercept_scaling",
    "penalize_intercept",
)
_CALLER = 4  # the user's frame, counted from `_fit_source` or `_fit_batch`, as `warn` counts


class LinearSVC(Hyperplanes):
    """Linear support vector classifier, in time that grows linearly with the data.

    It takes the parameters of :class:`sklearn.svm.LinearSVC`, and three more.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        The norm of the weights. "l1" makes them sparse, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The loss of a row is max(0, 1 - y·score), squared or as it is.
    dual : "auto" or bool, default="auto"
        It has no effect: the solver is chosen from the data.
    tol : float, default=1e-4
        The duality gap may be at most this share of the objective.
    C : float, default=1.0
        The cost of a unit of loss. Smaller values regularise more.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One class against the rest, or one joint problem, which ignores `penalty` and `loss`.
    fit_intercept : bool, default=True
        Whether the scores have a constant term.
    intercept_scaling : float, default=1
        The intercept is the weight of a further column with this value, and penalised as such.
    class_weight : dict or "balanced", default=None
        A factor on `C`. With over two classes under "ovr", it applies only in a class's own unit.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        The seed of the order in which the dual solver visits rows.
    max_iter : int, default=1000
        The most steps of each solver. For the dual, those are passes' worth of visits to rows.
        For wide rows on a cluster, or that a map gives in blocks, each is ten passes.
    penalize_intercept : "auto" or bool, default="auto"
        True penalises the intercept like a weight, as LIBLINEAR does. False leaves it free, so
        that moving the origin changes nothing, and needs the default `penalty`, `loss` and
        `multi_class`. "auto" is True, unless that spoils the fit of columns far from the origin.
        Then it frees the intercept, or under the other objectives centres those columns.
    warm_start : bool, default=False
        Whether `fit` starts from the last solution. It changes the time, not the optimum.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
        Each unit's weights.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Each unit's constant term.
    objective_ : ndarray of shape (n_problems,)
        The penalty plus `C` times the losses, for each unit or for the one joint problem.
        After `partial_fit` it is that of the problem that the last batch posed.
    duality_gap_ : ndarray of shape (n_problems,)
        A bound on how far `objective_` is above its minimum.
    penalize_intercept_ : bool
        Whether the problem was LIBLINEAR's. False if the intercept was free or columns centred.
    n_iter_ : int
        The iterations of the slowest problem, by the solver that finished it.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names, if X had any.

    See Also
    --------
    SVC : The support vector machine with a kernel.
    LSSVC : The least-squares machine, which solves one linear system.
    Perceptron : A linear classifier that learns a row at a time.

    References
    ----------
    - Fan, Chang, Hsieh, Wang and Lin, "LIBLINEAR: a library for large linear classification", 2008.
    - Keerthi and DeCoste, "A modified finite Newton method for fast solution of large scale linear
      SVMs", 2005.
    - Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for
      large-scale linear SVM", 2008.
    - Crammer and Singer, "On the algorithmic implementation of multiclass kernel-based vector
      machines", 2001.

    Examples
    --------
    >>> from fastclf import LinearSVC
    >>> model = LinearSVC().fit([[-2.0], [-1.0], [1.0], [2.0]], ["cold", "cold", "warm", "warm"])
    >>> model.coef_.round(3).tolist(), model.predict([[0.5]]).tolist()
    ([[0.8]], ['warm'])
    """

    _alphas: Array | None  # the dual solver's last α, kept for a warm start
    _was_joint: bool  # when those were found

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "penalty": constraints.one_of("l2", "l1"),
        "loss": constraints.one_of("squared_hinge", "hinge"),
        "dual": constraints.BOOLEAN | constraints.one_of("auto"),
        "tol": constraints.POSITIVE,
        "C": constraints.POSITIVE,
        "multi_class": constraints.one_of("ovr", "crammer_singer"),
        "fit_intercept": constraints.BOOLEAN,
        "intercept_scaling": constraints.POSITIVE,
        "max_iter": constraints.integer(0),
        "penalize_intercept": constraints.BOOLEAN | constraints.one_of("auto"),
        "warm_start": constraints.BOOLEAN,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        penalize_intercept: bool | str = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalize_intercept = penalize_intercept
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the objective, to within `tol`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Under the default objective, a large memory map is read in blocks.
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
        self._fit_source(self._open(X, y, sample_weight, is_warm=is_warm), is_warm, is_mapped(X))
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Solve for this batch together with a summary of the earlier ones.

        This is approximate. While the classes aren't mixed, as in a stream sorted by label, the
        model holds up to 20,000 of the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch's rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that the stream will hold. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss.

        Returns
        -------
        self
            The updated model.
        """
        is_first, is_new = not hasattr(self, "coef_"), not hasattr(self, "n_features_in_")
        source = LocalSource(check_table(self, X, reset=is_new), self.n_jobs)
        if self._adopt_given(classes):
            self._go_on_from_given()
        self.classes_, codes = labels.encode_batch(self, y, source.shape[0], classes)
        self._fit_batch(source.labelled(codes, len(self.classes_), sample_weight), is_first)
        return self

    @property
    def _is_joint(self) -> bool:
        return self.multi_class == "crammer_singer"

    @property
    def _has_default_objective(self) -> bool:
        return (self.penalty, self.loss, self.multi_class) == ("l2", "squared_hinge", "ovr")

    @property
    def _chooses_origin(self) -> bool:
        return bool(self.fit_intercept) and self.penalize_intercept == "auto"

    def _reads_in_blocks(self, source: LocalSource) -> bool:
        """Tell whether to keep nothing for each row of a map, and pay for that with passes."""
        if not (source.is_mapped and self._has_default_objective):
            return False
        is_narrow = is_tall(source.shape) and hessian_passes(source) <= FEW_PASSES
        return is_narrow or not (source.is_native and source.is_cached)

    def _learn(self, source: RowSource, *, is_first: bool) -> None:
        """Fit to a cluster's rows, with `classes_` already set."""
        self._fit_source(source, is_warm=not is_first, was_mapped=False)

    def _sharing(self) -> Sharing | None:
        # Under the L1 penalty, the optimum need not be unique. The hinges take about as many
        # passes from the last cost's α as from none.
        return along_costs(SVCPath) if self._has_default_objective else None

    def _open(self, X: Any, y: Any, sample_weight: Any, *, is_warm: bool = False) -> LocalSource:
        """Check the training data, and set `classes_`."""
        source = open_source(self, X, reset=not (is_warm and hasattr(self, "n_features_in_")))
        classes, codes = labels.encode_labels(y, source.shape[0], n_jobs=self.n_jobs)
        if is_warm:
            self._adopt_given(classes)
            labels.require_same_classes(self.classes_, classes)
        self.classes_ = classes
        source = source if self._reads_in_blocks(source) else source.in_one_block()
        return source.labelled(codes, len(classes), sample_weight)

    def _fit_source(self, source: RowSource, is_warm: bool, was_mapped: bool) -> None:
        """Minimise the objective over all of `source`, wherever it lies."""

        def solve(problem: Problem, options: SolverOptions, near: Array | None = None) -> Attempt:
            is_dual = not suits_newton(problem, is_mapped=was_mapped)
            alphas = self._first_alphas(problem) if self.warm_start and is_dual else None
            coefs = self._coefs(problem) if is_warm else None
            return self._solve(problem, options, was_mapped, coefs=coefs, alphas=alphas, near=near)

        problem = self._begin(source)
        del source  # whose weights the problem may have replaced
        warn_if_not_converged(self._minimise(problem, solve, was_mapped), self.tol, _CALLER)

    def _begin(self, source: RowSource) -> Problem:
        """Forget all rows, and pose the problem of these."""
        self._reset()
        problem = self._make_problem(source)
        require_some_weight(self._seen)
        return problem

    def _minimise(
        self, problem: Problem, solve: Callable[..., Attempt], was_mapped: bool
    ) -> Solution:
        """Choose the origin, and keep the solution. `solve` is as `solve_or_centre` takes it."""
        with self._solver_options(problem) as options:
            if self._chooses_origin:
                is_dual = not suits_newton(problem, is_mapped=was_mapped)
                attempt = solve_or_centre(problem, solve, options, is_dual=is_dual)
            else:
                attempt = solve(problem, options)
        problem, solution, alphas = attempt
        self._alphas = alphas if self.warm_start else None
        if self._alphas is not None:
            self._was_joint = self._is_joint
        self._keep(problem, solution)
        self._summary = StreamSummary(problem.cost_sum)
        return solution

    def _solve(
        self,
        problem: Problem,
        options: SolverOptions,
        was_mapped: bool,
        *,
        coefs: Array | None = None,
        alphas: Array | None = None,
        near: Array | None = None,
    ) -> Attempt:
        """Run the solver that suits `problem`, from an earlier `coefs` and `alphas`, or `near`."""
        starts = np.zeros(problem.shape)
        is_primal = suits_newton(problem, is_mapped=was_mapped)
        # Without α to go on from, only Newton's method can use the last weights.
        if coefs is not None and self._has_default_objective and is_tall(problem.source.shape):
            is_primal = alphas is None or not alphas.any()
        if is_primal:
            starts = starts if near is None else near
            starts = starts if coefs is None else coefs
            return Attempt(problem, solve_primal(problem, starts, options))
        if coefs is not None and problem.objective.frees_intercept:
            starts[:, -1] = coefs[:, -1]
        return Attempt(problem, solve_dual(problem, starts, options, alphas), alphas)

    def _fit_batch(self, batch: LocalSource, is_first: bool) -> None:
        """Learn one more batch of a stream."""
        if is_first:
            self._reset()
        require_unchanged(self, *_OBJECTIVE_PARAMETERS, reset=False)
        summary = self._summary
        if summary.held and not batch.n_weighted:
            return
        if not summary.fixes_centre:
            self.penalize_intercept_ = bool(self.penalize_intercept)
        source = after_held(summary.held, batch)
        problem = self._make_problem(source)
        if problem.cost_sum and not summary.fixes_centre:
            problem = centre_if_far(problem) if self._chooses_origin else problem
            summary = StreamSummary(0.0, held=summary.held)  # batches without weight had no centre
        has_past = bool(summary.cost_sum)
        holds = bool(problem.cost_sum) and not is_mixed(source, self._seen, has_past=has_past)
        coefs = np.zeros(problem.shape) if is_first else self._coefs(problem)
        with self._solver_options(problem) as options:
            solution, self._summary = solve_batch(problem, coefs, summary, options, holds=holds)
        self._keep(problem, solution)
        if holds:
            scores = linear_scores(source.X, self.coef_, self.intercept_, self.n_jobs)
            self._summary = self._summary._replace(held=hold(source, scores))
        warn_if_not_converged(solution, self.tol, _CALLER)

    def _go_on_from_given(self) -> None:
        """Let a stream go on from assigned weights, and not from its own last solution."""
        seen = self._seen
        if not hasattr(self, "_summary"):
            self._reset()
        self._seen, self._summary = seen, self._summary._replace(last_coefs=None, held=None)

    def _reset(self) -> None:
        """Check that the parameters go together, and forget all rows."""
        if not self._is_joint and (self.penalty, self.loss) == ("l1", "hinge"):
            raise ValueError(
                "Unsupported set of arguments: The combination of penalty='l1' and loss='hinge' "
                "is not supported. Change either."
            )
        if not (self.penalize_intercept or self._has_default_objective):
            raise ValueError(
                "penalize_intercept=False needs penalty='l2', loss='squared_hinge' and "
                "multi_class='ovr'. Otherwise centre the columns, or raise intercept_scaling."
            )
        require_unchanged(self, *_OBJECTIVE_PARAMETERS, reset=True)
        self._seen, self._summary = np.zeros(len(self.classes_), bool), StreamSummary(0.0)
        self.penalize_intercept_ = bool(self.penalize_intercept)
        self._alphas = getattr(self, "_alphas", None)

    def _make_problem(self, source: RowSource) -> Problem:
        """Turn the parameters into a problem over `source`. Note its classes."""
        codes, weight_sums = np.arange(source.n_classes), source.weight_sums
        factors = class_weights(self.class_weight, self.classes_, codes, weight_sums)
        common = np.ones(len(codes))  # the factors that hold in every unit
        if self._is_joint:
            unit_labels, positive_weights, common = codes, common, factors
        else:
            unit_labels, positive_weights = one_vs_rest(factors, codes, common)
        source, weight_sums = source.reweighted(common), weight_sums * common
        self._seen = self._seen | (weight_sums > 0)
        is_free = bool(
            self.fit_intercept and self._has_default_objective and not self.penalize_intercept_
        )
        if self._summary.fixes_centre:
            centre = np.array(self._centre)
        else:
            is_centred = is_free and weight_sums.any()
            centre = central_row(source) if is_centred else np.zeros(source.shape[1])
        constant = 1.0 if is_free else float(self.fit_intercept * self.intercept_scaling)
        objective = Objective(
            loss_name=self.multi_class if self._is_joint else self.loss,
            C=float(self.C),
            labels=unit_labels,
            positive_weights=positive_weights,
            centring=Centring(centre, constant),
            is_l1=self.penalty == "l1" and not self._is_joint,
            frees_intercept=is_free,
        )
        cost_sum = objective.C * float(weight_sums.sum())
        return Problem(source, objective, cost_sum, float(self.tol), int(self.max_iter))

    @contextlib.contextmanager
    def _solver_options(self, problem: Problem) -> Iterator[SolverOptions]:
        """Open the progress bar, and yield it with the threads and the seed."""
        n_problems = 1 if self._is_joint else problem.shape[0]
        with progress(self.verbose, "LinearSVC", n_problems, "problems") as advance:
            yield SolverOptions(self.n_jobs, self.random_state, advance)

    def _coefs(self, problem: Problem) -> Array:
        """Return the fitted model in the coordinates of `problem`."""
        n_units = len(self.classes_) if len(self.classes_) > 2 else 1
        require_shapes(self, coef_=(n_units, self.n_features_in_), intercept_=(n_units,))
        coef, (centre, constant) = as_dense(self.coef_), problem.objective.centring
        last = (self.intercept_ + dot(coef, centre)) / (constant or np.inf)
        coefs = np.ascontiguousarray(np.column_stack([coef, last]), np.float64)
        return np.vstack([-coefs, coefs]) / 2 if self._is_joint and n_units == 1 else coefs

    def _first_alphas(self, problem: Problem) -> Array:
        """Return the last fit's α if they fit, since the dual can start from any, or else zeros."""
        last, shape = self._alphas, alphas_shape(problem)
        is_alike = last is not None and last.shape == shape and self._was_joint == self._is_joint
        return np.array(last) if is_alike else np.zeros(shape)

    def _keep(self, problem: Problem, solution: Solution) -> None:
        """Set the fitted attributes."""
        coefs, self.objective_, self.duality_gap_, n_iter = solution
        if len(coefs) == 2:  # two classes have one unit: the difference
            coefs = np.diff(coefs, axis=0)
        order: Any = "F" if problem.source.is_sparse else "C"  # as predict reads them
        centring = problem.objective.centring
        self._keep_weights(np.array(coefs[:, :-1], order=order), intercepts(centring, coefs))
        self._centre = centring.centre
        if problem.objective.frees_intercept or centring.centre.any():
            self.penalize_intercept_ = False
        self.n_iter_ = int(n_iter.max())
