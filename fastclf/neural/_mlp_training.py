"""How the multi-layer perceptron trains: its scaling, its rows, and its solvers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._base import labels
from .._base.blocks import block_rows, open_source
from .._base.classwise import ClassMoments
from .._base.mixing import weighted_sum
from .._base.progress import progress
from .._base.scaling import ROWS_TO_JUDGE, measure_columns
from .._base.slicing import slices
from .._base.source import LocalSource
from .._base.state import fitting, require_unchanged
from .._base.stopping import Plateau
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array
from . import _early_stopping, _epochs, _lbfgs
from ._backprop import TrainingSet, train_minibatches
from ._early_stopping import EarlyStopping, ValidationSet
from ._epochs import EpochLoop, EpochParams, Schedule
from ._feed_forward import FeedForwardClassifier
from ._forward import forward
from ._kernels.losses import BINARY, SOFTMAX, SQUARED, Targets
from ._lbfgs import LbfgsParams, LbfgsResult, train_lbfgs
from ._network import Network, is_worth_keeping_sparse, training_dtype
from ._optimizer import Optimizer, OptimizerParams, OptimizerState, effective_batch_size
from ._outputs import EncodedLabels, RowCounts, encode_multilabel, tag_weights
from ._scaling import ColumnScaling
from ._weights import Weights


class _Factors(NamedTuple):
    """What `class_weight` came to."""

    by_class: Array  # by class code
    by_tag: Array  # as `Targets.tag_weights`


class GradientTrainedClassifier(FeedForwardClassifier):
    """All of `MLPClassifier` that learns."""

    solver: str
    alpha: float
    batch_size: int | str
    max_iter: int
    max_fun: int
    tol: float | None
    loss: str
    target_loss: float | None
    early_stopping: bool
    validation_fraction: float
    scoring: Any
    frozen_layers: int
    standardize: bool | str
    class_weight: Any
    warm_start: bool
    random_state: Any
    verbose: int

    _optimizer_state: OptimizerState | None
    _scaling: ColumnScaling | None
    _columns: ClassMoments | None  # of a stream's first rows, until they suffice to choose that
    _has_given_weights: bool  # which are meant for the columns as they are, unlike drawn ones
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    best_loss_: float | None

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train for up to `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. A large memory map stays on disk.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Each row's class or, for a multilabel fit, a matrix of 0 and 1.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None weighs all alike.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            For `early_stopping`, the rows to judge by, such as the latest. All of `X` then trains.
        y_val : array-like of shape (n_val,) or (n_val, n_labels), default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self
            The fitted model.
        """
        _early_stopping.require_consistent(self, X_val, y_val, sample_weight_val)
        is_warm = self.warm_start and hasattr(self, "coefs_")
        source = open_source(self, X, reset=not is_warm)
        n_rows, random = source.shape[0], check_random_state(self.random_state)
        encoded = encode_multilabel(y, n_rows) or EncodedLabels(
            *labels.encode_labels(y, n_rows, n_jobs=self.n_jobs)
        )
        if is_warm:
            labels.require_same_classes(self.classes_, encoded.classes)
            self._reset_solver()
        else:
            self._initialize(source, encoded, sample_weight, random)
        source, factors = self._labelled(source, y, encoded, sample_weight)
        require_some_weight(source.weights)
        self._adopt(ColumnScaling.for_rows(source, self._standardize), keeps_scores=is_warm)
        rows, stops_early = np.flatnonzero(source.weights), self._stops_early
        if stops_early and X_val is None:
            rows, held = labels.hold_out(rows, encoded.expected, self.validation_fraction, random)
        data, stopping = self._training_set(source, encoded, rows, factors), None
        if stops_early:
            weights = check_weights(sample_weight, n_rows)
            validation = (
                self._validation_set(data.source, held, encoded, weights, factors)
                if X_val is None
                else self._given_validation_set(X_val, y_val, sample_weight_val, factors)
            )
            layer = self._output_layer
            stopping = EarlyStopping(validation, layer, self.scoring, encoded.codes, weights)
            if is_warm:
                stopping.begin_with(self._scaled_weights())
        if self.solver == "lbfgs":
            result = self._fit_lbfgs(data)
            if not result.has_converged and self.tol is not None:
                _lbfgs.warn_not_converged(result)
        elif (
            not self._fit_stochastic(data, random, self.max_iter, stopping) and self.tol is not None
        ):
            _epochs.warn_not_converged(self.max_iter, self.loss_curve_)
        return self

    @property
    def _stops_early(self) -> bool:
        return self.early_stopping and self.solver != "lbfgs"

    @property
    def _standardize(self) -> bool | str:
        """Only the first layer's steps depend on the columns' units."""
        return False if self.frozen_layers else self.standardize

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
        encoded = encode_multilabel(y, n_rows) or EncodedLabels(
            *labels.encode_batch(self, y, n_rows, classes)
        )
        labels.refuse_balanced_stream(self)
        if is_first:
            self._initialize(source, encoded, sample_weight, random)
        source, factors = self._labelled(source, y, encoded, sample_weight)
        if self._is_choosing_scaling and source.weights.any():
            self._judge_stream(source)
        data = self._training_set(source, encoded, np.flatnonzero(source.weights), factors)
        self._fit_stochastic(data, random, max_iter=1)
        return self

    def _initialize(
        self, source: LocalSource, y: EncodedLabels, sample_weight: Any, random: Any
    ) -> None:
        """Take the classes and the initial weights."""
        self.classes_, self._is_multilabel = y.classes, y.indicators is not None
        rows = np.flatnonzero(check_weights(sample_weight, len(y.codes)))
        dtype = np.float64 if self.solver == "lbfgs" else training_dtype(source, rows)
        weights = self._initial_weights(source.shape[1], random)
        if self.frozen_layers > (n_given := self._n_given_layers):
            raise ValueError(
                f"frozen_layers={self.frozen_layers}, but initial_weights has {n_given} layers."
            )
        dtype = np.result_type(dtype, *weights.coefs[: self.frozen_layers])  # which rounds none
        self._reset(weights.astype(dtype), are_given=self.initial_weights is not None)

    def _reset(self, weights: Weights, *, are_given: bool) -> None:
        """Start from `weights`, and forget all of an earlier fit."""
        self.coefs_, self.intercepts_ = weights
        self._scaling, self._columns, self._has_given_weights = None, None, are_given
        self.n_layers_, self.n_outputs_ = len(self.coefs_) + 1, len(self.intercepts_[-1])
        self.t_, self._plateau, self.loss_curve_ = 0, Plateau(), []
        _early_stopping.record(self, None)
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
        if not self._standardize or (is_enough and self._columns is None):
            self._adopt(ColumnScaling.for_rows(source, self._standardize, is_stream=True))
            return
        columns = source.reduce(measure_columns)
        self._columns = columns if self._columns is None else self._columns.merged(columns)
        if is_enough:
            self._adopt(ColumnScaling.for_columns(self._columns, self._standardize, is_stream=True))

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
        self._activations = self._hidden_activations(len(self.coefs_) - 1)
        is_softmax = self.loss == "log_loss" and self.n_outputs_ > 1 and not self._is_multilabel
        self.out_activation_ = "softmax" if is_softmax else "logistic"

    def _require_same_kind(self, y: EncodedLabels, name: str) -> None:
        if (y.indicators is not None) != self._is_multilabel or len(y.classes) != len(
            self.classes_
        ):
            kind = f"{self.n_outputs_} columns" if self._is_multilabel else "one label a row"
            raise ValueError(f"{name} must have {kind}, as y had when training began.")

    def _labelled(
        self, source: LocalSource, y: Any, encoded: EncodedLabels, sample_weight: Any
    ) -> tuple[LocalSource, _Factors]:
        """Return the source with its sample and class weights, and what `class_weight` came to."""
        self._require_same_kind(encoded, "y")
        source = source.labelled(_one_label(encoded), len(self.classes_), sample_weight)
        if encoded.indicators is None:
            by_class = class_weights(self.class_weight, self.classes_, source.codes, source.weights)
            return source.reweighted(by_class), _Factors(by_class, np.empty((0, 2)))
        by_tag = tag_weights(self.class_weight, y, encoded.indicators, source.weights)
        return source, _Factors(np.ones(1), by_tag)

    def _targets(self, y: EncodedLabels, weights: Array, factors: _Factors) -> Targets:
        log_loss = SOFTMAX if self.out_activation_ == "softmax" else BINARY
        loss = SQUARED if self.loss == "squared_error" else log_loss
        return y.targets(loss, weights, self.n_outputs_)._replace(tag_weights=factors.by_tag)

    def _training_set(
        self, source: LocalSource, y: EncodedLabels, rows: Array, factors: _Factors
    ) -> TrainingSet:
        """Check that the network can learn, and count the `rows` that it will learn from."""
        require_unchanged(self, "hidden_layer_sizes", reset=False)
        self._set_activations()
        if self.frozen_layers >= len(self.coefs_):
            raise ValueError(f"frozen_layers={self.frozen_layers} leaves no layer to learn.")
        if "step" in self._activations[self.frozen_layers :]:
            raise ValueError("activation='step' has no gradient to learn from. Try 'logistic'.")
        self._row_counts = counts = self._row_counts.after(y.codes[rows], source.weights[rows])
        targets = self._targets(y, source.weights / counts.mean_weight, factors)
        return TrainingSet(self._scaling.source(source) if self._scaling else source, rows, targets)

    def _given_validation_set(
        self, X: Any, y: Any, sample_weight: Any, factors: _Factors
    ) -> ValidationSet:
        source = open_source(self, X, reset=False)
        n_rows, classes = source.shape[0], self.classes_
        encoded = encode_multilabel(y, n_rows) or EncodedLabels(
            classes, labels.encode_validation(y, n_rows, classes)
        )
        self._require_same_kind(encoded, "y_val")
        weights = check_weights(sample_weight, n_rows)
        require_some_weight(weighted := weights * factors.by_class[encoded.codes])
        source = self._scaling.source(source) if self._scaling else source
        return self._validation_set(source, np.flatnonzero(weighted), encoded, weights, factors)

    def _validation_set(
        self, source: LocalSource, rows: Array, y: EncodedLabels, weights: Array, factors: _Factors
    ) -> ValidationSet:
        """Take some `rows` of a scaled source, given the labels and sample weights of all."""
        activations, n_jobs = [*self._activations, "identity"], self.n_jobs

        def outputs(layers: Weights) -> Array:
            spans = slices(len(rows), most=block_rows(source.X))
            return np.vstack(
                [forward(layers, activations, source[rows[own]], n_jobs) for own in spans]
            )

        y, weights = y.take(rows), weights[rows]
        targets = self._targets(y, weights * factors.by_class[y.codes], factors)
        return ValidationSet(outputs, y.expected, targets, weights)

    def _network(self, *, sparse: bool, dtype: Any = None) -> Network:
        """Lay the weights out for training. The cross-entropies apply their own activation."""
        weights = self._scaled_weights()
        activations = [*self._activations, "identity" if self.loss == "log_loss" else "logistic"]
        dtype = dtype or weights.coefs[0].dtype
        return Network(weights, activations, dtype, sparse=sparse, n_frozen=int(self.frozen_layers))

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
        _early_stopping.record(self, None)
        return result

    def _fit_stochastic(
        self, data: TrainingSet, random: Any, max_iter: int, stopping: EarlyStopping | None = None
    ) -> bool:
        """Run SGD or Adam, keep its result, and return whether it converged."""
        batch_size = effective_batch_size(self.batch_size, len(data.rows))
        network = self._network(sparse=batch_size > 1 and is_worth_keeping_sparse(data.source.X))
        params = OptimizerParams.of(self, alpha=self.alpha / self._row_counts.mean_weight)
        optimizer = Optimizer(network, params, self._optimizer_state)
        if stopping or self.validation_scores_ is not None:
            self._plateau = Plateau()  # which followed another measure
        start = Schedule(self._plateau, self._learning_rate_scale, self.t_)
        with progress(self.verbose, "MLPClassifier", max_iter, "epochs") as advance:
            epochs = EpochParams.of(self, max_iter=max_iter)
            loop = EpochLoop(epochs, random, advance, start, stopping)
            result = train_minibatches(optimizer, data, batch_size, loop, self.n_jobs)
        self._keep_weights(result.weights)
        self._optimizer_state = result.optimizer_state
        self._plateau, self._learning_rate_scale, self.t_ = result.schedule
        self.loss_curve_, self.n_iter_ = [*self.loss_curve_, *result.losses], len(result.losses)
        if result.losses:
            self.loss_ = result.losses[-1]
        _early_stopping.record(self, stopping)
        self.best_loss_ = None if stopping else self._plateau.best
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
