"""The perceptron, and its delta-rule and logistic kin."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_array

from .._base import constraints, labels
from .._base.mixing import weighted_sum
from .._base.stopping import Plateau
from .._core.jit import Array
from ._kernels.sgd import StepParams
from ._kernels.step_rules import DELTA, PERCEPTRON, SIGMOID
from ._sgd import SGDOptions
from ._sgd_estimator import SGDEstimator, check_initial
from ._sgd_schedule import rate_divisor
from ._sgd_units import Weights

_RULES = {"perceptron": PERCEPTRON, "delta": DELTA, "sigmoid": SIGMOID}
_INIT_RANGE = 0.05
_CURE = " at the learning rate eta0={rate:g}. Lower it, pass eta0='auto', or scale the columns."


class Perceptron(SGDEstimator):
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
    SGDClassifier : The same steps, with more losses and falling rates.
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

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **SGDEstimator._constraints,
        "l1_ratio": constraints.FRACTION,
        "eta0": constraints.POSITIVE | constraints.one_of("auto"),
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
        intercept = check_initial(intercept, (len(coef),), "intercept").astype(coef.dtype)
        coef, intercept = (labels.in_class_order(part.copy(), order) for part in (coef, intercept))
        if len(coef) == 2:  # two classes have one unit: the difference
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[1]
        model._reset()
        model._seen, model.n_iter_ = np.ones(len(order), bool), 0
        return model

    def _require_probabilities(self) -> None:
        if self.rule != "sigmoid":
            raise AttributeError("probabilities need rule='sigmoid'")

    def _may_standardise(self) -> bool:
        return self.eta0 == "auto"

    def _has_safe_rate(self) -> bool:
        return self.rule != "perceptron"

    def _options(self, max_iter: int) -> SGDOptions:
        step = StepParams(
            _RULES[self.rule],
            *self._penalty_strengths(),
            bias_rate=float(self.fit_intercept),
            average=bool(self.average),
            weighs_loss=self.rule != "perceptron",  # scikit-learn's stops by the unweighted loss
        )
        eta0 = None if self.eta0 == "auto" else float(self.eta0)
        return self._shared_options(
            step, max_iter, eta0=eta0, n_shards=int(self.n_shards), name="Perceptron", cure=_CURE
        )

    def _initial_weights(
        self, shape: tuple[int, int], coef: Any, intercept: Any, random: np.random.RandomState
    ) -> Weights:
        """Check the given weights, and make the others as `init` says."""
        if self.init == "random" and coef is None:
            coef = random.uniform(-_INIT_RANGE, _INIT_RANGE, shape)
        if self.init == "random" and intercept is None and self.fit_intercept:
            intercept = random.uniform(-_INIT_RANGE, _INIT_RANGE, shape[0])
        return super()._initial_weights(shape, coef, intercept, random)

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
