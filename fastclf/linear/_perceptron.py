"""The perceptron, and its delta-rule and logistic kin."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.metaestimators import available_if

from .._base import constraints, labels
from .._base.blocks import open_source
from .._base.classwise import ClassMoments
from .._base.inputs import as_dense
from .._base.mixing import weighted_sum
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
from .._base.stopping import Plateau
from .._base.weights import class_weights, one_vs_rest, require_some_weight
from .._core.jit import Array
from ._hyperplanes import Hyperplanes
from ._kernels.sgd import DELTA, PERCEPTRON, SIGMOID, StepParams
from ._sgd import Average, Checkpoint, SGDOptions, fit_sgd
from ._sgd_schedule import rate_divisor
from ._sgd_units import OneVsRest, Weights

_RULES = {"perceptron": PERCEPTRON, "delta": DELTA, "sigmoid": SIGMOID}
_INIT_RANGE = 0.05


class Perceptron(Hyperplanes):
    """Linear threshold units, one for each class against the rest, that learn row by row.

    It takes the parameters of :class:`sklearn.linear_model.Perceptron`, and four more.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, default=None
        The penalty on the weights.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The L1 share of the "elasticnet" penalty.
    fit_intercept : bool, default=True
        Whether each unit has a bias.
    max_iter : int, default=1000
        The most epochs in `fit`.
    tol : float or None, default=1e-3
        A unit stops after `n_iter_no_change` epochs in which its mean loss plus penalty (or its
        validation accuracy) hasn't improved by this much. None runs all `max_iter` epochs.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    eta0 : float or "auto", default="auto"
        The constant learning rate. "auto" is 1 for the perceptron rule. For the others it starts
        too low to diverge on the longest row, and halves whenever a unit's loss rises. With
        "auto", columns whose origin or units would defeat one rate are standardised for training.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    random_state : int, RandomState or None, default=0
        The seed of the shuffles, of random first weights and of the validation rows.
    early_stopping : bool, default=False
        Whether to stop by the accuracy on a stratified `validation_fraction` of the rows.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` holds out.
    n_iter_no_change : int, default=5
        The epochs without improvement after which a unit stops.
    class_weight : dict or "balanced", default=None
        With over two classes, a class's factor applies only within its own unit.
    warm_start : bool, default=False
        Whether `fit` starts from the weights of the last one.
    rule : {"perceptron", "delta", "sigmoid"}, default="perceptron"
        Learn from mistakes alone; from the score's distance to ±1; or as a logistic unit.
    init : {"zeros", "random"}, default="zeros"
        Start from zeros, or from weights drawn uniformly from ±0.05.
    average : bool, default=False
        Whether the model is the mean of the weights after every step.
    n_shards : int, default=1
        Train on this many parts of each epoch at once, then take the mean of their weights.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The epochs that the last call ran, for its slowest unit.
    t_ : float
        One more than the number of rows learned from, over all epochs.
    loss_curve_ : list of float
        For each epoch, the mean loss of a row as it was met, summed over the units.
    mistake_curve_ : list of int
        For each epoch, the rows met on the wrong side or on the boundary, summed over the units.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    LinearSVC : A linear classifier with the widest margin, solved to a tolerance.
    MLPClassifier : Layers of such units, for classes that no hyperplane separates.

    References
    ----------
    - Rosenblatt, "The perceptron: a probabilistic model for information storage and organization
      in the brain", 1958.
    - Widrow and Hoff, "Adaptive switching circuits", 1960.
    - Freund and Schapire, "Large margin classification using the perceptron algorithm", 1999.
    - McDonald, Hall and Mann, "Distributed training strategies for the structured perceptron",
      2010.

    Examples
    --------
    >>> from fastclf import Perceptron
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> Perceptron().fit(corners, [0, 0, 0, 1]).predict(corners).tolist()
    [0, 0, 0, 1]
    """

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
        "l1_ratio": constraints.FRACTION,
        "fit_intercept": constraints.BOOLEAN,
        "max_iter": constraints.integer(1),
        "tol": constraints.NON_NEGATIVE | constraints.NONE,
        "shuffle": constraints.BOOLEAN,
        "eta0": constraints.POSITIVE | constraints.one_of("auto"),
        "early_stopping": constraints.BOOLEAN,
        "validation_fraction": constraints.OPEN_FRACTION,
        "n_iter_no_change": constraints.integer(1),
        "warm_start": constraints.BOOLEAN,
        "rule": constraints.one_of(*_RULES),
        "init": constraints.one_of("zeros", "random"),
        "average": constraints.BOOLEAN,
        "n_shards": constraints.integer(1),
    }

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float | str = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        rule: str = "perceptron",
        init: str = "zeros",
        average: bool = False,
        n_shards: int = 1,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.rule = rule
        self.init = init
        self.average = average
        self.n_shards = n_shards

    @classmethod
    def from_weights(
        cls, coef: Any, intercept: Any, classes: Any = None, **parameters: Any
    ) -> Self:
        """Make a fitted model from given weights, which `partial_fit` can train further.

        Parameters
        ----------
        coef : array-like of shape (n_features,) or (n_classes, n_features)
            One vector for two classes, where a positive score means `classes[1]`, or a row for
            each class.
        intercept : float or array-like of shape (n_classes,)
            The bias of each vector.
        classes : array-like of shape (n_classes,), default=None
            The labels, in the order of `coef`. None means 0, 1 and so on.
        **parameters : dict
            Keywords for the constructor.

        Returns
        -------
        Perceptron
            The fitted model.

        Examples
        --------
        >>> either = Perceptron.from_weights([2**0.5, 2**0.5], -1)
        >>> either.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist()
        [0, 1, 1, 1]
        """
        model = cls(**parameters)
        constraints.check_parameters(model)
        coef = check_array(np.atleast_2d(coef), dtype=(np.float64, np.float32), input_name="coef")
        model.classes_, order = labels.given_classes(classes, len(coef))
        intercept = _check_initial(intercept, (len(coef),), "intercept").astype(coef.dtype)
        coef, intercept = (labels.in_class_order(part.copy(), order) for part in (coef, intercept))
        if len(coef) == 2:  # two classes have one unit: the difference
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[1]
        model._reset()
        model._seen, model.n_iter_ = np.ones(len(order), bool), 0
        return model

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

    def _is_logistic(self) -> bool:
        if self.rule != "sigmoid":
            raise AttributeError("probabilities need rule='sigmoid'")
        return True

    @available_if(_is_logistic)
    @in_blocks
    def predict_proba(self, X: Any) -> Array:
        """Return each logistic unit's output, divided by their sum.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        scores = self.decision_function(X)
        return class_probabilities(scores, self.n_jobs, self._seen, one_vs_rest=True)

    @available_if(_is_logistic)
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

    def _scaling_for(self, source: LocalSource) -> Scaling | None:
        """Return the scaling that the automatic rate needs on these rows, if any."""
        fit_intercept = bool(self.fit_intercept)
        if self.eta0 == "auto" and may_need_scaling(source, fit_intercept):
            return choose_scaling(source.reduce(measure_columns), fit_intercept)
        return None

    def _judge_stream(self, source: LocalSource) -> bool:
        """Choose a stream's scaling, once it has shown a few rows and two classes.

        Return whether to start afresh, because the steps before that have spoiled the weights.
        """
        n_rows, earlier = self.t_ - 1, self._columns
        if self.eta0 != "auto" or (n_rows and earlier is None) or not source.n_weighted:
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
        if is_spoiled := self.rule == "perceptron" and any(self.mistake_curve_):
            self._average = None
        return is_spoiled

    def _train(self, source: LocalSource, coef: Any, intercept: Any, max_iter: int) -> bool:
        """Run the solver, from those weights if given. Keep its result, and say if it converged."""
        codes, weights, random = source.codes, source.weights, check_random_state(self.random_state)
        factors = class_weights(self.class_weight, self.classes_, codes, weights)
        positive_classes, positive_weights = one_vs_rest(factors, codes, weights)
        shape = len(positive_classes), source.shape[1]
        initial = self._initial_weights(shape, coef, intercept, random)
        average, scaling = self._average, self._scaling if self.eta0 == "auto" else None
        if scaling:
            source, average = scaling.source(source), average and average.mapped(scaling.inwards)
            initial = initial if coef is None else scaling.inwards(initial)
        result = fit_sgd(
            OneVsRest(source, positive_classes, positive_weights),
            Checkpoint(initial, average, self._max_squared_norm),
            self._options(max_iter),
            random,
        )
        end, average, self._max_squared_norm = result.end
        if scaling:
            end, average = scaling.outwards(end), average and average.mapped(scaling.outwards)
        self._average = average
        self._keep_weights(*end)
        self._seen = self._seen | (source.weight_sums > 0)
        self.n_iter_ = len(result.losses)
        self.t_ += self.n_iter_ * result.n_rows
        self.loss_curve_ = self.loss_curve_ + result.losses
        self.mistake_curve_ = self.mistake_curve_ + result.mistakes
        return result.has_converged

    def _options(self, max_iter: int) -> SGDOptions:
        """Translate the parameters for the solver."""
        l1_share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        alpha = float(self.alpha) if self.penalty else 0.0
        return SGDOptions(
            step=StepParams(
                rule=_RULES[self.rule],
                l1=alpha * float(l1_share),
                l2=alpha * float(1 - l1_share),
                fit_intercept=bool(self.fit_intercept),
                average=bool(self.average),
            ),
            eta0=None if self.eta0 == "auto" else float(self.eta0),
            max_iter=max_iter,
            tol=self.tol,
            n_iter_no_change=self.n_iter_no_change,
            validation_fraction=self.validation_fraction if self.early_stopping else 0,
            shuffle=self.shuffle,
            n_shards=int(self.n_shards),
            verbose=self.verbose,
        )

    def _initial_weights(
        self, shape: tuple[int, int], coef: Any, intercept: Any, random: np.random.RandomState
    ) -> Weights:
        """Check the given weights, and make the others as `init` says. One zero stands for all."""
        if coef is not None:
            coef = _check_initial(as_dense(coef), shape, "coef_init")
        elif self.init == "random":
            coef = random.uniform(-_INIT_RANGE, _INIT_RANGE, shape)
        else:
            coef = np.zeros((1, 1))
        if intercept is not None:
            intercept = _check_initial(intercept, shape[:1], "intercept_init")
        elif self.init == "random" and self.fit_intercept:
            intercept = random.uniform(-_INIT_RANGE, _INIT_RANGE, shape[0])
        else:
            intercept = np.zeros(1)
        return Weights(coef, intercept)

    def _mix_shards(self, start: Self, shards: Sequence[Self], shares: Array) -> None:
        """Become the mean of the `shards`, as `mixing.Mixable` describes."""
        self.mistake_curve_.append(sum(sum(shard.mistake_curve_) for shard in shards))
        self._seen = np.any([shard._seen for shard in shards], axis=0)
        self._max_squared_norm = max(shard._max_squared_norm for shard in shards)
        if start._average is None:
            weights = [(shard.coef_, shard.intercept_) for shard in shards]
            self._keep_weights(*weighted_sum(weights, shares))
        else:
            averages = [shard._average for shard in shards if shard._average]
            self._average = start._average.mixed(averages, shares)
            self._keep_weights(*self._average.mean())

    def _end_mixed_epoch(self, plateau: Plateau, losses: list[float]) -> tuple[Plateau, bool]:
        """Halve the automatic rate if the loss rose. Return the plateau, and whether to stop."""
        if len(losses) > 1:
            # Each `partial_fit` derives its rate from this norm, so that is what must change.
            self._max_squared_norm *= rate_divisor(losses[-1], losses[-2])
        return plateau, plateau.n_no_improvement >= self.n_iter_no_change


def _check_initial(values: Any, shape: tuple[int, ...], name: str) -> Array:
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
