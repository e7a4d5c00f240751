"""Linear classifiers of many losses, by stochastic gradient descent at a scheduled rate."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base import constraints
from .._base.inputs import strided_rows
from .._base.source import LocalSource
from .._core.jit import Array
from ._kernels import step_rules
from ._kernels.sgd import GRADIENT, PA1, PA2, StepParams
from ._sgd import SGDOptions
from ._sgd_estimator import SGDEstimator

_LOSSES = {
    "hinge": step_rules.HINGE,
    "log_loss": step_rules.SIGMOID,
    "modified_huber": step_rules.MODIFIED_HUBER,
    "squared_hinge": step_rules.SQUARED_HINGE,
    "perceptron": step_rules.PERCEPTRON,
    "squared_error": step_rules.DELTA,
    "huber": step_rules.HUBER,
    "epsilon_insensitive": step_rules.INSENSITIVE,
    "squared_epsilon_insensitive": step_rules.SQUARED_INSENSITIVE,
}
_AGGRESSIVE = {"pa1": PA1, "pa2": PA2}
_MAX_ERROR = 1e12  # keeps a squared loss finite while its rate is still too high
# Where a row moves few weights, the intercept would drown them, since every row moves it.
_SPARSE_SHARE, _SPARSE_BIAS_RATE, _SAMPLE_ROWS = 0.05, 0.01, 64
_LEAST_VALUES = 0.5  # in a mean row
_DIVERGED_LOSS = 1e6  # of a row: weights of zero have at most 1 for each unit
_FALSE = constraints.Constraint(lambda value: value is False or value is np.False_, "False")
_CURE = ". Scale the columns, or lower the learning rate."


class SGDClassifier(SGDEstimator):
    """A linear SVM, logistic regression or their kin, learned one row at a time.

    It takes the parameters of :class:`sklearn.linear_model.SGDClassifier`, and `standardize`. Each
    class has a unit against the rest.

    Parameters
    ----------
    loss : str, default="hinge"
        One of "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron",
        "squared_error", "huber", "epsilon_insensitive" and "squared_epsilon_insensitive". The
        second and third give probabilities.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        The penalty on the weights.
    alpha : float, default=0.0001
        The strength of the penalty. It also sets the "optimal" rate.
    l1_ratio : float or None, default=0.15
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
    epsilon : float, default=0.1
        The distance from the target at which "huber" turns linear, or an insensitive loss begins.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.
    random_state : int, RandomState or None, default=None
        The seed of the shuffles and of the validation rows.
    learning_rate : str, default="optimal"
        The rate of step t: 1 / (alpha (t - 1) + alpha ** 0.25) for "optimal", `eta0` for
        "constant", and `eta0 / t ** power_t` for "invscaling". "adaptive" starts at `eta0`, and
        goes on at a fifth of its rate where `tol` would stop it, down to 1e-6. "pa1" and "pa2" take
        the hinge's passive-aggressive steps, which `eta0` limits.
    eta0 : float, default=0.01
        The first rate of every schedule but "optimal".
    power_t : float, default=0.5
        The exponent of "invscaling".
    early_stopping : bool, default=False
        Whether to stop by the accuracy on a stratified `validation_fraction` of the rows.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` holds out.
    n_iter_no_change : int, default=5
        The epochs without improvement after which a unit stops.
    class_weight : dict or "balanced", default=None
        With over two classes, a class's factor applies only within its own unit.
    warm_start : bool, default=False
        Whether `fit` starts from the weights of the last one. The rate starts anew.
    average : bool or int, default=False
        Whether the model is the mean of the weights after every step, or from this step on.
    standardize : "auto" or False, default="auto"
        With "auto" and the "optimal" rate, columns whose origin or units would defeat that rate are
        standardised for training, and the penalty is on their weights.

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
    LinearSVC : Solves the hinges to a tolerance, with no rate to choose.
    Perceptron : The same steps, at a constant or automatic rate.

    References
    ----------
    - Bottou, "Stochastic gradient descent tricks", 2012.
    - Zhang, "Solving large scale linear prediction problems using stochastic gradient descent
      algorithms", 2004.
    - Crammer, Dekel, Keshet, Shalev-Shwartz and Singer, "Online passive-aggressive algorithms",
      2006.

    Examples
    --------
    >>> from fastclf import SGDClassifier
    >>> X, y = [[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"]
    >>> SGDClassifier(random_state=0).fit(X, y).predict([[-3], [3]]).tolist()
    ['no', 'yes']
    """

    _density: float  # the share of nonzero values in the rows so far

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **SGDEstimator._constraints,
        "loss": constraints.one_of(*_LOSSES),
        "l1_ratio": constraints.FRACTION | constraints.NONE,
        "epsilon": constraints.NON_NEGATIVE,
        "learning_rate": constraints.one_of(
            "optimal", "constant", "invscaling", "adaptive", *_AGGRESSIVE
        ),
        "eta0": constraints.POSITIVE,
        "power_t": constraints.FINITE,
        "average": constraints.BOOLEAN | constraints.integer(1),
        "standardize": constraints.one_of("auto") | _FALSE,
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
        standardize: str | bool = "auto",
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.standardize = standardize

    def _require_probabilities(self) -> None:
        if self.loss not in ("log_loss", "modified_huber"):
            raise AttributeError("probabilities need loss='log_loss' or 'modified_huber'")

    def _probabilities(self, scores: Array) -> Array:
        if self.loss == "log_loss":
            return super()._probabilities(scores)
        shares = 1 + np.clip(
            np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, -1, 1
        )
        is_possible = True if self._seen is None or not self._seen.any() else self._seen
        shares = shares.astype(float) * is_possible
        shares[~shares.any(axis=1)] = is_possible
        return shares / shares.sum(axis=1, keepdims=True)

    def _reset(self) -> None:
        super()._reset()
        self._density = 0.0

    def _may_standardise(self) -> bool:
        return self.standardize == "auto" and self.learning_rate == "optimal"

    def _train(self, source: LocalSource, coef: Any, intercept: Any, max_iter: int) -> bool:
        self._measure_density(source)
        has_converged = super()._train(source, coef, intercept, max_iter)
        # The limit on the error keeps such weights finite, and so `tol` may well stop them.
        if self.loss.startswith("squared") and self.loss_curve_[-1] > _DIVERGED_LOSS:
            warnings.warn(
                f"Training diverged: the rate is too high for loss={self.loss!r}. Pass "
                "learning_rate='adaptive', with an eta0 well under 1 over a row's squared length.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return has_converged

    def _measure_density(self, source: LocalSource) -> None:
        """Take a sample of these rows into the density, whatever holds them."""
        if n_rows := source.n_weighted:
            sample = source[strided_rows(source.weights, _SAMPLE_ROWS)]
            n_values = np.count_nonzero(sample.data if source.is_sparse else sample)
            density = n_values / (sample.shape[0] * sample.shape[1])
            self._density += float((density - self._density) * n_rows / (self.t_ - 1 + n_rows))

    def _bias_rate(self) -> float:
        """Slow the intercept on sparse rows, unless they are so empty that it is all they have."""
        is_sparse = _LEAST_VALUES / self.n_features_in_ <= self._density < _SPARSE_SHARE
        return _SPARSE_BIAS_RATE if is_sparse else 1.0

    def _options(self, max_iter: int) -> SGDOptions:
        self._check_combination()
        rate, power, time = float(self.eta0), 0.0, float(self.t_)
        if self.learning_rate == "optimal":  # Bottou's, whose first rate is alpha ** -0.25
            rate, power, time = 1 / float(self.alpha), 1.0, time - 1 + float(self.alpha) ** -0.75
        elif self.learning_rate == "invscaling":
            power = float(self.power_t)
        step = StepParams(
            _LOSSES[self.loss],
            *self._penalty_strengths(),
            bias_rate=self._bias_rate() if self.fit_intercept else 0.0,
            average=bool(self.average),
            epsilon=float(self.epsilon),
            max_error=_MAX_ERROR,
            method=_AGGRESSIVE.get(self.learning_rate, GRADIENT),
            power=power,
            time=time,
            n_unaveraged=max(0.0, float(self.average) - self.t_),
        )
        slowing = "plateau" if self.learning_rate == "adaptive" else None
        return self._shared_options(
            step, max_iter, eta0=rate, n_shards=1, name="SGDClassifier", cure=_CURE, slowing=slowing
        )

    def _check_combination(self) -> None:
        """Refuse parameters that are valid alone, but not together."""
        if self.learning_rate == "optimal" and not self.alpha:
            raise ValueError(
                "learning_rate='optimal' divides by alpha, which is 0. Choose another schedule, or "
                "for no penalty keep alpha and pass penalty=None."
            )
        if self.learning_rate in _AGGRESSIVE and self.loss != "hinge":
            raise ValueError(f"learning_rate={self.learning_rate!r} needs loss='hinge'.")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs a number for l1_ratio.")
