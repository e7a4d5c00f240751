"""What the estimators that learn by stochastic gradient descent share."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._base import constraints, labels
from .._base.blocks import open_source
from .._base.classwise import ClassMoments
from .._base.inputs import as_dense
from .._base.queries import in_blocks
from .._base.scaling import (
    ROWS_TO_JUDGE,
    Scaling,
    choose_scaling,
    may_need_scaling,
    measure_columns,
)
from .._base.scores import class_probabilities
from .._base.source import LocalSource
from .._base.state import fitting, on_snapshot
from .._base.weights import class_weights, one_vs_rest, require_some_weight
from .._core.jit import Array
from ._hyperplanes import Hyperplanes
from ._kernels.sgd import StepParams
from ._sgd import Average, Checkpoint, SGDOptions, SGDResult, fit_sgd
from ._sgd_units import OneVsRest, Weights


def _has_probabilities(model: "SGDEstimator") -> bool:
    model._require_probabilities()
    return True


class SGDEstimator(Hyperplanes):
    """Fits and streams by `fit_sgd`. A subclass says with which `_options`."""

    penalty: str | None
    alpha: float
    l1_ratio: Any
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    verbose: int
    random_state: int | np.random.RandomState | None
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    class_weight: dict[Any, float] | str | None
    warm_start: bool
    average: bool | int

    n_iter_: int
    t_: float
    loss_curve_: list[float]
    mistake_curve_: list[int]
    _average: Average | None
    _max_squared_norm: float
    _scaling: Scaling | None
    _columns: ClassMoments | None  # of a stream's first rows, until they suffice to choose that

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "penalty": constraints.one_of("l2", "l1", "elasticnet") | constraints.NONE,
        "alpha": constraints.NON_NEGATIVE,
        "fit_intercept": constraints.BOOLEAN,
        "max_iter": constraints.integer(1),
        "tol": constraints.NON_NEGATIVE | constraints.NONE,
        "shuffle": constraints.BOOLEAN,
        "early_stopping": constraints.BOOLEAN,
        "validation_fraction": constraints.OPEN_FRACTION,
        "n_iter_no_change": constraints.integer(1),
        "warm_start": constraints.BOOLEAN,
    }

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train for up to `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. A large memory map stays on disk.
        y : array-like of shape (n_samples,)
            Their labels.
        coef_init : array-like of shape (n_units, n_features), default=None
            The weights to start from. Two classes have one unit, and more have one each.
        intercept_init : array-like of shape (n_units,), default=None
            The biases to start from.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's step. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        source = open_source(self, X, reset=True)
        classes, codes = labels.encode_labels(y, source.shape[0], n_jobs=self.n_jobs)
        if self.warm_start and hasattr(self, "coef_"):
            self._adopt_given(classes)
            labels.require_same_classes(self.classes_, classes)
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self.classes_ = classes
        self._reset()
        source = source.labelled(codes, len(classes), sample_weight)
        self._scaling = self._scaling_for(source)
        has_converged = self._train(source, coef_init, intercept_init, self.max_iter)
        if not has_converged and self.tol is not None:
            warnings.warn(
                f"Maximum number of iteration reached before convergence: after {self.n_iter_} "
                f"epochs the loss is {self.loss_curve_[-1]:.3g}, with {self.mistake_curve_[-1]} "
                "mistakes. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        require_some_weight(self._seen)
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on this batch.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of the batch.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that will ever come. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's step. None means 1.

        Returns
        -------
        self
            The fitted model.
        """
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        is_first = not hasattr(self, "coef_")
        source = open_source(self, X, reset=not hasattr(self, "n_features_in_"))
        if self._adopt_given(classes):
            self._go_on_from_given()
        self.classes_, codes = labels.encode_batch(self, y, source.shape[0], classes)
        source = source.labelled(codes, len(self.classes_), sample_weight)
        if is_first:
            self._reset()
        if self._judge_stream(source) or is_first:
            coef = intercept = None
        elif self.average and self._average:
            coef, intercept = self._average.last
        else:
            coef, intercept = self.coef_, self.intercept_
        self._train(source, coef, intercept, 1)
        return self

    @available_if(_has_probabilities)
    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each unit's probability of its own class, divided by their sum.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._probabilities(self.decision_function(X))

    @available_if(_has_probabilities)
    @on_snapshot
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _require_probabilities(self) -> None:
        """Raise an AttributeError unless the loss gives probabilities."""
        raise NotImplementedError

    def _probabilities(self, scores: Array) -> Array:
        """Return the probabilities of logistic units."""
        return class_probabilities(scores, self.n_jobs, self._seen, one_vs_rest=True)

    def _may_standardise(self) -> bool:
        """Tell whether the parameters allow training on standardised columns."""
        raise NotImplementedError

    def _has_safe_rate(self) -> bool:
        """Tell whether the rate follows the rows' length, so that no step on raw rows does harm."""
        return False

    def _scaling_for(self, source: LocalSource) -> Scaling | None:
        """Return the scaling that one rate needs on these rows, if any."""
        fit_intercept = bool(self.fit_intercept)
        if self._may_standardise() and may_need_scaling(source, fit_intercept):
            return choose_scaling(source.reduce(measure_columns), fit_intercept)
        return None

    def _judge_stream(self, source: LocalSource) -> bool:
        """Choose a stream's scaling, once it has shown a few rows and two classes.

        Return whether to start afresh, because the steps before that have spoiled the weights.
        """
        n_rows, earlier = self.t_ - 1, self._columns
        if not self._may_standardise() or (n_rows and earlier is None) or not source.n_weighted:
            return False
        n_classes = np.count_nonzero(self._seen | (source.weight_sums > 0))
        is_enough = n_rows + source.n_weighted >= ROWS_TO_JUDGE and n_classes > 1
        if is_enough and earlier is None:
            self._scaling = self._scaling_for(source)
            return False
        columns = source.reduce(measure_columns)
        self._columns = columns = columns if earlier is None else earlier.merged(columns)
        if is_enough:
            self._scaling, self._columns = choose_scaling(columns, bool(self.fit_intercept)), None
        if self._scaling is None:
            return False
        self._max_squared_norm = 0.0
        if is_spoiled := not self._has_safe_rate() and any(self.mistake_curve_):
            self._average = None
        return is_spoiled

    def _options(self, max_iter: int) -> SGDOptions:
        """Translate the parameters for the solver."""
        raise NotImplementedError

    def _shared_options(self, step: StepParams, max_iter: int, **own: Any) -> SGDOptions:
        """Complete a subclass's `own` options."""
        return SGDOptions(
            step=step,
            max_iter=max_iter,
            tol=self.tol,
            n_iter_no_change=self.n_iter_no_change,
            validation_fraction=self.validation_fraction if self.early_stopping else 0,
            shuffle=self.shuffle,
            verbose=self.verbose,
            **own,
        )

    def _penalty_strengths(self) -> tuple[float, float]:
        """Return the factors on ‖w‖₁ and on ‖w‖²/2."""
        l1_share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        alpha = float(self.alpha) if self.penalty else 0.0
        return alpha * float(l1_share), alpha * float(1 - l1_share)

    def _reset(self) -> None:
        """Forget all that training has kept, but for the weights."""
        self.t_, self.loss_curve_, self.mistake_curve_ = 1.0, [], []
        self._seen = np.zeros(len(self.classes_), bool)
        self._average, self._max_squared_norm = None, 0.0
        self._scaling = self._columns = None

    def _go_on_from_given(self) -> None:
        """Let a stream go on from assigned weights, and begin any average anew."""
        seen = self._seen
        if not hasattr(self, "t_"):
            self._reset()
        self._seen, self._average = seen, None

    def _train(self, source: LocalSource, coef: Any, intercept: Any, max_iter: int) -> bool:
        """Run the solver, from those weights if given. Keep its result, and say if it converged."""
        codes, weights, random = source.codes, source.weights, check_random_state(self.random_state)
        factors = class_weights(self.class_weight, self.classes_, codes, weights)
        positive_classes, positive_weights = one_vs_rest(factors, codes, weights)
        shape = len(positive_classes), source.shape[1]
        initial = self._initial_weights(shape, coef, intercept, random)
        problem = OneVsRest(source, positive_classes, positive_weights)
        result = self._descend(problem, initial, max_iter, random, is_given=coef is not None)
        self._average = result.end.average
        self._keep_weights(*result.end.weights)
        self._seen = self._seen | (source.weight_sums > 0)
        self.n_iter_ = len(result.losses)
        self.t_ += self.n_iter_ * result.n_rows
        self.loss_curve_ = self.loss_curve_ + result.losses
        self.mistake_curve_ = self.mistake_curve_ + result.mistakes
        return result.has_converged

    def _descend(
        self, problem: OneVsRest, initial: Weights, max_iter: int, random: Any, *, is_given: bool
    ) -> SGDResult:
        """Call the solver, on standardised columns if they need it.

        `is_given` says whether the first weights are a model of these rows.
        """
        average, scaling = self._average, self._scaling if self._may_standardise() else None
        if scaling:
            problem = problem._replace(source=scaling.source(problem.source))
            average = average and average.mapped(scaling.inwards)
            initial = scaling.inwards(initial) if is_given else initial
        start = Checkpoint(initial, average, self._max_squared_norm)
        result = fit_sgd(problem, start, self._options(max_iter), random)
        end, average, self._max_squared_norm = result.end
        if scaling:
            end, average = scaling.outwards(end), average and average.mapped(scaling.outwards)
        return result._replace(end=Checkpoint(end, average, self._max_squared_norm))

    def _initial_weights(
        self, shape: tuple[int, int], coef: Any, intercept: Any, random: np.random.RandomState
    ) -> Weights:
        """Check the given weights, and make the others zeros. One zero stands for all."""
        return Weights(
            np.zeros((1, 1)) if coef is None else check_initial(as_dense(coef), shape, "coef_init"),
            np.zeros(1)
            if intercept is None
            else check_initial(intercept, shape[:1], "intercept_init"),
        )


def check_initial(values: Any, shape: tuple[int, ...], name: str) -> Array:
    """Return finite weights of that shape. A single unit's may lack their first axis."""
    array = np.asarray(values)
    if array.shape != shape and not (shape[0] == 1 and array.shape == shape[1:]):
        raise ValueError(
            f"Provided {name} does not match dataset: it is {array.shape}, not {shape}."
        )
    array = array if array.dtype.kind == "f" else array.astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(shape)
