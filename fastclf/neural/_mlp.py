"""The multi-layer perceptron."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from .._base import constraints, labels
from .._base.blocks import open_source
from .._base.classwise import ClassMoments
from .._base.mixing import weighted_sum
from .._base.progress import progress
from .._base.scaling import ROWS_TO_JUDGE, measure_columns
from .._base.source import LocalSource
from .._base.state import fitting, require_unchanged
from .._base.stopping import Plateau
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array
from . import _epochs, _feed_forward, _lbfgs, _optimizer, _weights
from ._backprop import TrainingSet, ValidationSet, train_minibatches
from ._epochs import EpochLoop, EpochParams, Schedule
from ._feed_forward import FeedForwardClassifier
from ._kernels.losses import BINARY, SOFTMAX, SQUARED
from ._lbfgs import LbfgsParams, LbfgsResult, train_lbfgs
from ._network import Network, is_worth_keeping_sparse, training_dtype
from ._optimizer import Optimizer, OptimizerParams, OptimizerState, effective_batch_size
from ._outputs import EncodedLabels, RowCounts, encode_multilabel
from ._scaling import ColumnScaling
from ._weights import Weights

_BELOW_ONE = constraints.number(lambda value: 0 <= value < 1, "a number of at least 0 and below 1")


class MLPClassifier(FeedForwardClassifier):
    """A feed-forward network, trained by backpropagation.

    It takes the parameters of :class:`sklearn.neural_network.MLPClassifier`, and six more.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units of each hidden layer. `()` is a linear model.
    activation : {"relu", "tanh", "logistic", "identity"}, or one for each hidden layer
        The hidden units' activation function.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two take minibatches. "lbfgs" takes all rows at each iteration, in float64.
    alpha : float, default=0.0001
        The L2 penalty: alpha / 2 times the squared weights, divided by the rows of a batch.
    batch_size : int or "auto", default="auto"
        The rows of a minibatch. "auto" is 200. 1 is online backpropagation, with a step a row.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd". "invscaling" divides the rate by `(t_ + 1) ** power_t` after each epoch.
        "adaptive" divides it by 5 where training would otherwise stop, down to 1e-6.
    learning_rate_init : float, default=0.001
        The learning rate, before any schedule.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs in `fit`, or iterations of "lbfgs".
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the validation split and the shuffles.
    tol : float or None, default=1e-4
        Training stops after more than `n_iter_no_change` epochs in which the loss (or the
        validation accuracy) hasn't improved by this much. None runs all `max_iter` epochs.
        For "lbfgs", it stops when no entry of the gradient is larger.
    verbose : int, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` starts from the weights of the last one.
    momentum : float, default=0.9
        For "sgd". 0 is plain gradient descent.
    nesterovs_momentum : bool, default=True
        Whether the momentum is Nesterov's.
    early_stopping : bool, default=False
        Whether to stop by the accuracy on a `validation_fraction` of the rows, and keep the
        weights that did best there.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` holds out.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        Adam's decay rates, and the number that keeps its divisor from 0.
    n_iter_no_change : int, default=10
        How many epochs without improvement are tolerated.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".
    loss : {"log_loss", "squared_error"}, default="log_loss"
        The cross-entropy, or half the summed squared error of logistic outputs.
    target_loss : float or None, default=None
        Stop after the first epoch whose loss is below this.
    initial_weights : (coefs, intercepts) or None, default=None
        Lists like `coefs_` and `intercepts_`. They may stop short: later layers start at random.
    standardize : bool or "auto", default="auto"
        Whether to train on standardised columns. "auto" does where their origin or units would
        defeat training. `coefs_` and `intercepts_` take the columns as they are all the same, but
        `alpha` penalises the standardised weights. False is scikit-learn's problem.
    class_weight : dict or "balanced", default=None
        A factor on each class's rows. "balanced" gives all classes the same total weight.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_ : list of ndarray of shape (inputs, units), one for each layer
    intercepts_ : list of ndarray of shape (units,)
    loss_ : float
        The mean loss of a row as it was met in the last epoch, with the penalty.
    loss_curve_ : list of float
    best_loss_ : float, or None with `early_stopping`
    validation_scores_ : list of float, or None without `early_stopping`
    best_validation_score_ : float, or None without `early_stopping`
    n_iter_ : int
        The epochs or iterations that the last call ran.
    t_ : int
        The rows learned from, over all epochs.
    n_layers_ : int
        With the input and the output.
    n_outputs_ : int
    out_activation_ : {"softmax", "logistic"}
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    EvolvedMLPClassifier : The same network, trained without a gradient.
    Autoencoder : Pretrains the hidden layers without labels.
    RecurrentClassifier : A network for sequences.

    References
    ----------
    - Rumelhart, Hinton and Williams, "Learning representations by back-propagating errors", 1986.
    - Glorot and Bengio, "Understanding the difficulty of training deep feedforward neural
      networks", 2010.
    - Kingma and Ba, "Adam: a method for stochastic optimization", 2015.

    Examples
    --------
    >>> from fastclf import MLPClassifier
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = MLPClassifier(8, "tanh", solver="lbfgs", random_state=0)
    >>> model.fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
    [0, 1, 1, 0]
    """

    _optimizer_state: OptimizerState | None
    _scaling: ColumnScaling | None
    _columns: ClassMoments | None  # of a stream's first rows, until they suffice to choose that
    _has_given_weights: bool  # which are meant for the columns as they are, unlike drawn ones
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    best_validation_score_: float | None
    best_loss_: float | None

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **_optimizer.CONSTRAINTS,
        **_epochs.CONSTRAINTS,
        **_feed_forward.CONSTRAINTS,
        "solver": constraints.one_of("adam", "sgd", "lbfgs"),
        "learning_rate": constraints.one_of("constant", "invscaling", "adaptive"),
        "power_t": constraints.NON_NEGATIVE,
        "nesterovs_momentum": constraints.BOOLEAN,
        "early_stopping": constraints.BOOLEAN,
        "validation_fraction": _BELOW_ONE,
        "beta_1": _BELOW_ONE,
        "beta_2": _BELOW_ONE,
        "epsilon": constraints.POSITIVE,
        "standardize": constraints.BOOLEAN | constraints.one_of("auto"),
        "max_fun": constraints.integer(1),
        "loss": constraints.one_of("log_loss", "squared_error"),
        "target_loss": constraints.NON_NEGATIVE | constraints.NONE,
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Any = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float | None = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        loss: str = "log_loss",
        target_loss: float | None = None,
        initial_weights: Any = None,
        standardize: bool | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.loss = loss
        self.target_loss = target_loss
        self.initial_weights = initial_weights
        self.standardize = standardize
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @classmethod
    def from_weights(
        cls,
        coefs: Any,
        intercepts: Any,
        activation: Any = "relu",
        classes: Any = None,
        **parameters: Any,
    ) -> Self:
        """Make a fitted model from given weights, which `partial_fit` can train further.

        Parameters
        ----------
        coefs : list of array-like of shape (n_inputs, n_units)
            Each layer's weights. The last has a unit for each class, or one unit whose positive
            score means `classes[1]`. A layer of one unit may give a vector.
        intercepts : list of array-like of shape (n_units,)
            Each layer's biases.
        activation : str, or one for each hidden layer, default="relu"
            As in the constructor, or "step": 1 where a score is positive, else 0. A network with
            step units predicts, but can't learn.
        classes : array-like of shape (n_classes,), default=None
            The class of each output unit. None means 0, 1, and so on.
        **parameters : dict
            Other parameters of the constructor.

        Returns
        -------
        MLPClassifier
            The fitted model.

        Examples
        --------
        >>> hidden, output = [[1, -1], [-1, 1]], [1, 1]
        >>> xor = MLPClassifier.from_weights([hidden, output], [[-0.5, -0.5], -0.5], "step")
        >>> xor.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist()
        [0, 1, 1, 0]
        """
        weights = _weights.check(coefs, intercepts)
        n_features, *hidden, n_outputs = _weights.sizes_of(weights)
        model = cls(tuple(hidden), activation, **parameters)
        constraints.check_parameters(model)
        model.classes_, order = labels.given_classes(classes, n_outputs)
        for parts in weights:
            parts[-1] = labels.in_class_order(parts[-1].T, order).T
        model.n_features_in_, model._is_multilabel, model.n_iter_ = n_features, False, 0
        model._reset(weights, are_given=True)
        model._row_counts = RowCounts(np.ones(len(model.classes_), bool))
        return model

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for up to `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. A large memory map stays on disk.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Each row's class or, for a multilabel fit, a matrix of 0 and 1.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None weighs all alike.

        Returns
        -------
        self
            The fitted model.
        """
        is_warm = self.warm_start and hasattr(self, "coefs_")
        source = open_source(self, X, reset=not is_warm)
        n_rows, random = source.shape[0], check_random_state(self.random_state)
        y = encode_multilabel(y, n_rows) or EncodedLabels(
            *labels.encode_labels(y, n_rows, n_jobs=self.n_jobs)
        )
        if is_warm:
            labels.require_same_classes(self.classes_, y.classes)
            self._reset_solver()
        else:
            self._initialize(source, y, sample_weight, random)
        source = self._labelled(source, y, sample_weight)
        require_some_weight(source.weights)
        self._adopt(ColumnScaling.for_rows(source, self.standardize), keeps_scores=is_warm)
        data = self._training_set(source, y, random)
        if self.solver == "lbfgs":
            result = self._fit_lbfgs(data)
            if not result.has_converged and self.tol is not None:
                _lbfgs.warn_not_converged(result)
        elif not self._fit_stochastic(data, random, self.max_iter) and self.tol is not None:
            _epochs.warn_not_converged(self.max_iter, self.loss_curve_)
        return self

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit is only available for stochastic optimizers")
        return True

    @available_if(_is_stochastic)
    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Each row's class or, for a multilabel fit, a matrix of 0 and 1.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None weighs all alike.
        classes : array-like of shape (n_classes,), default=None
            All classes that will ever occur. The first call needs them.

        Returns
        -------
        self
            The fitted model.
        """
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_first = not hasattr(self, "coefs_")
        source = open_source(self, X, reset=is_first)
        n_rows, random = source.shape[0], check_random_state(self.random_state)
        y = encode_multilabel(y, n_rows) or EncodedLabels(
            *labels.encode_batch(self, y, n_rows, classes)
        )
        if is_first:
            self._initialize(source, y, sample_weight, random)
        source = self._labelled(source, y, sample_weight)
        if self._is_choosing_scaling and source.weights.any():
            self._judge_stream(source)
        data = self._training_set(source, y, random)
        self._fit_stochastic(data, random, max_iter=1)
        return self

    def _initialize(
        self, source: LocalSource, y: EncodedLabels, sample_weight: Any, random: Any
    ) -> None:
        """Take the classes and the initial weights."""
        self.classes_, self._is_multilabel = y.classes, y.indicators is not None
        rows = np.flatnonzero(check_weights(sample_weight, len(y.codes)))
        dtype = np.float64 if self.solver == "lbfgs" else training_dtype(source, rows)
        weights = self._initial_weights(source.shape[1], random).astype(dtype)
        self._reset(weights, are_given=self.initial_weights is not None)

    def _reset(self, weights: Weights, *, are_given: bool) -> None:
        """Start from `weights`, and forget all of an earlier fit."""
        self.coefs_, self.intercepts_ = weights
        self._scaling, self._columns, self._has_given_weights = None, None, are_given
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, len(self.intercepts_[-1])
        self.t_, self._plateau, self.loss_curve_, self.validation_scores_ = 0, Plateau(), [], None
        self._reset_solver()
        self._set_activations()
        require_unchanged(self, "hidden_layer_sizes", reset=True)

    def _reset_solver(self) -> None:
        """Forget what even a warm start doesn't keep."""
        self._optimizer_state, self._learning_rate_scale = None, 1.0
        self._row_counts = RowCounts(np.zeros(len(self.classes_), bool))

    @property
    def _is_choosing_scaling(self) -> bool:
        return self._columns is not None or not self._row_counts.n_rows

    def _judge_stream(self, source: LocalSource) -> None:
        """Choose a stream's scaling, once it has shown enough rows and two classes."""
        counts = self._row_counts.after(source.codes, source.weights)
        is_varied = self._is_multilabel or np.count_nonzero(counts.seen) > 1
        is_enough = is_varied and counts.n_rows >= ROWS_TO_JUDGE
        if not self.standardize or (is_enough and self._columns is None):
            self._adopt(ColumnScaling.for_rows(source, self.standardize, is_stream=True))
            return
        columns = source.reduce(measure_columns)
        self._columns = columns if self._columns is None else self._columns.merged(columns)
        if is_enough:
            self._adopt(ColumnScaling.for_columns(self._columns, self.standardize, is_stream=True))

    def _adopt(self, scaling: ColumnScaling | None, *, keeps_scores: bool = False) -> None:
        """Train under `scaling` from here on. Drawn weights become those of the scaled columns."""
        self._scaling, self._columns = scaling, None
        if scaling:
            weights, self._optimizer_state = self._fitted_weights().astype(np.float64), None
            is_kept = keeps_scores or self._has_given_weights
            self.coefs_, self.intercepts_ = weights if is_kept else scaling.from_scaled(weights)

    def _scaled_weights(self) -> Weights:
        """Return the weights as the solvers see them."""
        weights = self._fitted_weights()
        return self._scaling.to_scaled(weights) if self._scaling else weights

    def _keep_weights(self, scaled: Weights) -> None:
        """Undo `_scaled_weights`, and make the result the model's."""
        weights = self._scaling.from_scaled(scaled) if self._scaling else scaled
        self.coefs_, self.intercepts_ = weights

    def _set_activations(self) -> None:
        self._activations = _weights.hidden_activations(self.activation, len(self.coefs_) - 1)
        is_softmax = self.loss == "log_loss" and self.n_outputs_ > 1 and not self._is_multilabel
        self.out_activation_ = "softmax" if is_softmax else "logistic"

    def _labelled(self, source: LocalSource, y: EncodedLabels, sample_weight: Any) -> LocalSource:
        """Check that `y` is of the model's kind, and combine the sample and class weights."""
        is_multilabel = y.indicators is not None
        if is_multilabel != self._is_multilabel or len(y.classes) != len(self.classes_):
            kind = f"{self.n_outputs_} columns" if self._is_multilabel else "one label a row"
            raise ValueError(f"y must have {kind}, as it had when training began.")
        if is_multilabel and self.class_weight is not None:
            raise ValueError("class_weight needs one label a row. Pass sample_weight instead.")
        source = source.labelled(_one_label(y), len(self.classes_), sample_weight)
        return source.reweighted(
            class_weights(self.class_weight, self.classes_, y.codes, source.weights)
        )

    def _training_set(self, source: LocalSource, y: EncodedLabels, random: Any) -> TrainingSet:
        """Check that the network can learn, hold out any validation rows, and count the others."""
        require_unchanged(self, "hidden_layer_sizes", reset=False)
        self._set_activations()
        if "step" in self._activations:
            raise ValueError("activation='step' has no gradient to learn from. Try 'logistic'.")
        weights = source.weights
        rows, held_out, validation = np.flatnonzero(weights), None, None
        expected = y.codes if y.indicators is None else y.indicators
        if self.early_stopping and self.solver != "lbfgs":
            rows, held_out = labels.hold_out(rows, expected, self.validation_fraction, random)
        self._row_counts = counts = self._row_counts.after(y.codes[rows], weights[rows])
        if held_out is not None:
            validation = ValidationSet(held_out, expected[held_out], weights[held_out], counts.seen)
        log_loss = SOFTMAX if self.out_activation_ == "softmax" else BINARY
        loss = SQUARED if self.loss == "squared_error" else log_loss
        targets = y.targets(loss, weights / counts.mean_weight, self.n_outputs_)
        source = self._scaling.source(source) if self._scaling else source
        return TrainingSet(source, rows, targets, validation)

    def _network(self, *, sparse: bool, dtype: Any = None) -> Network:
        """Lay the weights out for training. The cross-entropies apply their own activation."""
        weights = self._scaled_weights()
        activations = [*self._activations, "identity" if self.loss == "log_loss" else "logistic"]
        return Network(weights, activations, dtype or weights.coefs[0].dtype, sparse=sparse)

    def _fit_lbfgs(self, data: TrainingSet) -> LbfgsResult:
        """Run L-BFGS, and keep its result."""
        network = self._network(sparse=is_worth_keeping_sparse(data.source.X), dtype=np.float64)
        alpha = self.alpha / self._row_counts.mean_weight
        params = LbfgsParams(alpha, self.max_iter, self.max_fun, self.tol, self.target_loss)
        with progress(self.verbose, "MLPClassifier", self.max_iter, "epochs") as advance:
            result = train_lbfgs(network, data, params, advance, self.n_jobs)
        self._keep_weights(result.weights)
        self.loss_curve_, self.n_iter_ = [*self.loss_curve_, *result.losses], len(result.losses)
        self.loss_ = self.best_loss_ = result.loss
        self.validation_scores_ = self.best_validation_score_ = None
        return result

    def _fit_stochastic(self, data: TrainingSet, random: Any, max_iter: int) -> bool:
        """Run SGD or Adam, keep its result, and return whether it converged."""
        batch_size = effective_batch_size(self.batch_size, len(data.rows))
        network = self._network(sparse=batch_size > 1 and is_worth_keeping_sparse(data.source.X))
        params = OptimizerParams.of(self, alpha=self.alpha / self._row_counts.mean_weight)
        optimizer = Optimizer(network, params, self._optimizer_state)
        if self.early_stopping != (self.validation_scores_ is not None):
            self._plateau = Plateau()  # a loss and a validation score can't be compared
        start = Schedule(self._plateau, self._learning_rate_scale, self.t_)
        with progress(self.verbose, "MLPClassifier", max_iter, "epochs") as advance:
            loop = EpochLoop(EpochParams.of(self, max_iter=max_iter), random, advance, start)
            result = train_minibatches(optimizer, data, batch_size, loop, self.n_jobs)
        self._keep_weights(result.weights)
        self._optimizer_state = result.optimizer_state
        self._plateau, self._learning_rate_scale, self.t_ = result.schedule
        self.loss_curve_, self.n_iter_ = [*self.loss_curve_, *result.losses], len(result.losses)
        if result.losses:
            self.loss_ = result.losses[-1]
        if self.early_stopping:
            self.validation_scores_ = [*(self.validation_scores_ or []), *result.validation_scores]
            self.best_validation_score_, self.best_loss_ = -self._plateau.best, None
        else:
            self.validation_scores_ = self.best_validation_score_ = None
            self.best_loss_ = self._plateau.best
        return result.has_converged

    def _mix_shards(self, start: Self, shards: Sequence[Self], shares: Array) -> None:
        """Become the mean of the `shards`, in weights and moments, and count all of their rows."""
        self._keep_weights(weighted_sum([shard._scaled_weights() for shard in shards], shares))
        states = [cast(OptimizerState, shard._optimizer_state) for shard in shards]
        moments = weighted_sum([state.moments for state in states], shares)
        self._optimizer_state = states[0]._replace(moments=moments)
        for shard in shards[1:]:
            self._row_counts = self._row_counts.after_shard(start._row_counts, shard._row_counts)

    def _end_mixed_epoch(self, plateau: Plateau, losses: list[float]) -> tuple[Plateau, bool]:
        """End an epoch as the local loop does. Return the plateau, and whether to stop."""
        self.loss_, params = self.loss_curve_[-1], EpochParams.of(self)
        schedule = Schedule(plateau, self._learning_rate_scale, self.t_)
        schedule, has_converged = _epochs.check_convergence(params, schedule, self.loss_)
        self._plateau, self._learning_rate_scale, _ = schedule
        self.best_loss_ = self._plateau.best
        return self._plateau, has_converged


def _one_label(y: EncodedLabels) -> Array:
    """Return each row's class, or the first of its labels, by which to tell signal from noise."""
    return y.codes if y.indicators is None else y.indicators.argmax(axis=1)
