"""What the recurrent classifier does between the user's sequences and the solver."""

from typing import Any, NamedTuple

import numpy as np

from .._base import labels
from .._base.classifier import Classifier
from .._base.progress import progress
from .._base.scores import class_scores
from .._base.state import require_fitted, require_shapes
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array, read_only
from . import _early_stopping, _weights
from ._bptt import OUTPUT, BpttParams, SequenceTrainingSet, predict_sequences, train_through_time
from ._early_stopping import EarlyStopping, ValidationSet
from ._epochs import EpochLoop, EpochParams
from ._kernels.losses import SOFTMAX, Targets
from ._kernels.recurrent import SequenceData
from ._network import Network
from ._optimizer import Optimizer, OptimizerParams, OptimizerState
from ._outputs import NO_INDICATORS, OutputLayer, RowCounts
from ._sequences import (
    Sequences,
    check_mask,
    check_sequences,
    check_states,
    settle_padding,
    step_labels,
    without_padding,
)
from ._weights import Weights


class Labelled(NamedTuple):
    """Sequences, and their labels end to end: one for each, or one for each real step."""

    sequences: Sequences
    codes: Array
    sample_weights: Array
    class_factors: Array

    @property
    def weights(self) -> Array:
        return self.sample_weights * self.class_factors[self.codes]


class ElmanNetwork(Classifier):
    """The private side of `RecurrentClassifier`."""

    hidden_size: int
    activation: str
    hops: int | None
    clip_norm: float | None
    recurrent_mask: Any
    feedback: bool
    standardize: bool
    alpha: float
    batch_size: int
    validation_fraction: float
    scoring: Any
    class_weight: Any
    verbose: int
    n_jobs: int | None

    classes_: Array
    coefs_: list[Array]
    intercepts_: list[Array]
    mean_: Array
    _has_step_labels: bool

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[0])

    def _training_sequences(
        self, X: Any, y: Any, lengths: Any, sample_weight: Any, *, reset: bool
    ) -> Sequences:
        """Check `X`, settle what padding is, and find where the sequences end."""
        sequences = check_sequences(self, X, lengths, reset=reset)
        counted = _sequence_weights(sequences, sample_weight) > 0
        settle_padding(self, sequences, y, counted, reset=reset)
        return without_padding(self, sequences, lengths)

    def _flat_labels(self, y: Any, sequences: Sequences, *, reset: bool) -> tuple[Any, int]:
        """Return all labels end to end, and their number. Record (`reset`) or check their kind."""
        of_steps = step_labels(y, sequences)
        if reset:
            self._has_step_labels = of_steps is not None
        if self._has_step_labels != (of_steps is not None):
            unit = "step" if self._has_step_labels else "sequence"
            raise ValueError(f"y must have a label for each {unit}, as it had when training began.")
        return (y, len(sequences.lengths)) if of_steps is None else (of_steps, len(of_steps))

    def _repeated_weights(self, sequences: Sequences, sample_weight: Any) -> Array:
        """Return each label's sample weight, which is its sequence's."""
        weights = _sequence_weights(sequences, sample_weight)
        return weights.repeat(sequences.lengths) if self._has_step_labels else weights

    def _labelled(self, sequences: Sequences, codes: Array, sample_weight: Any) -> Labelled:
        weights = self._repeated_weights(sequences, sample_weight)
        factors = class_weights(self.class_weight, self.classes_, codes, weights)
        return Labelled(sequences, codes, weights, factors)

    def _owners(self, sequences: Sequences) -> Array:
        """Return each label's sequence."""
        numbers = np.arange(len(sequences.lengths))
        return numbers.repeat(sequences.lengths) if self._has_step_labels else numbers

    def _split(self, labelled: Labelled, random: Any) -> tuple[Labelled, Labelled]:
        """Hold out whole sequences. In each part, those of the other have no weight."""
        owners, strata = self._owners(labelled.sequences), labelled.codes
        if self._has_step_labels:
            strata = np.zeros((owners[-1] + 1, len(self.classes_)), bool)
            strata[owners, labelled.codes] = True
        weighted = np.flatnonzero(np.bincount(owners, labelled.weights))
        is_held = np.isin(
            owners, labels.hold_out(weighted, strata, self.validation_fraction, random)[1]
        )
        return (
            labelled._replace(sample_weights=labelled.sample_weights * ~is_held),
            labelled._replace(sample_weights=labelled.sample_weights * is_held),
        )

    def _open_validation(
        self, X: Any, y: Any, sample_weight: Any, lengths: Any, training: Labelled
    ) -> Labelled:
        sequences = without_padding(self, check_sequences(self, X, lengths, reset=False), lengths)
        codes = labels.encode_validation(
            *self._flat_labels(y, sequences, reset=False), self.classes_
        )
        weights = self._repeated_weights(sequences, sample_weight)
        return Labelled(sequences, codes, weights, training.class_factors)

    def _early_stopping(self, validation: Labelled, whole: Labelled) -> EarlyStopping:
        """Prepare to judge by the labels that have weight, once the features' scale is set."""
        require_some_weight(weights := validation.weights)
        sequences, owners = validation.sequences, self._owners(validation.sequences)
        used, counted = np.unique(owners[weights > 0]), np.flatnonzero(weights)
        network, data = self._network(sequences, None, np.float64)
        data = data._replace(starts=data.starts[used], lengths=data.lengths[used])
        rows = sequences.real_rows()[counted] if self._has_step_labels else slice(None)

        def outputs(layers: Weights) -> Array:
            network.write(layers, network.weights)
            return predict_sequences(network, data, self.n_jobs)[0][rows]

        codes = validation.codes[counted]
        targets = Targets(SOFTMAX, weights[counted], codes, NO_INDICATORS)
        return EarlyStopping(
            ValidationSet(outputs, codes, targets, validation.sample_weights[counted]),
            OutputLayer(self.classes_, self._row_counts.seen, False, self.n_jobs),
            self.scoring,
            whole.codes,
            whole.sample_weights,
        )

    def _initialize(self, sequences: Sequences, random: Any) -> None:
        """Draw the initial weights, and forget all of an earlier fit."""
        n_features, n_classes = sequences.steps.shape[1], len(self.classes_)
        self._n_fed_back = n_classes if self.feedback else 0
        n_inputs = int(self.hidden_size) + self._n_fed_back + n_features
        sizes = [n_inputs, int(self.hidden_size), n_classes]
        weights = _weights.draw(sizes, [self.activation] * 2, random)
        self.coefs_, self.intercepts_ = weights.astype(sequences.steps.dtype)
        self.mean_, self.scale_ = np.zeros(n_features), np.ones(n_features)
        self.loss_curve_: list[float] = []
        _early_stopping.record(self, None)
        self._optimizer_state: OptimizerState | None = None
        self._row_counts, self._activation = RowCounts(np.zeros(n_classes, bool)), self.activation

    def _network(
        self, sequences: Sequences, state: Any, least_dtype: Any
    ) -> tuple[Network, SequenceData]:
        """Lay the weights and input out for the kernels, in the weights' precision or a higher."""
        n_features, n_state = sequences.steps.shape[1], len(self.intercepts_[0]) + self._n_fed_back
        require_shapes(self, mean_=(n_features,), scale_=(n_features,))
        weights = _weights.fitted(self, n_state + n_features, len(self.classes_))
        dtype = np.result_type(least_dtype, weights.coefs[0].dtype)
        data = SequenceData(
            sequences.steps,
            sequences.starts,
            sequences.lengths,
            mean=read_only(self.mean_),
            inverse_scale=1 / self.scale_,
            states=check_states(state, (len(sequences.lengths), n_state), dtype),
            has_step_labels=self._has_step_labels,
        )
        return Network(weights, [self._activation, "identity"], dtype, n_fed_back=n_state), data

    def _prepare_training(
        self, labelled: Labelled, state: Any
    ) -> tuple[Network, SequenceTrainingSet]:
        """Count the labels, and standardise by the first sequences that have any weight."""
        sequences, codes, weights = labelled.sequences, labelled.codes, labelled.weights
        is_first = not self._row_counts.n_rows
        self._row_counts = self._row_counts.after(codes, weights)
        sequence_weights = weights = weights / self._row_counts.mean_weight
        if self._has_step_labels:
            codes, weights = sequences.pad(codes), sequences.pad(weights)
            sequence_weights = np.add.reduceat(weights, sequences.starts)
        weighted = np.flatnonzero(sequence_weights)
        if is_first and self.standardize and len(weighted):
            self.mean_, self.scale_ = sequences.mean_and_scale(weighted)
        network, data = self._network(sequences, state, np.float32)
        targets = Targets(SOFTMAX, weights, codes, NO_INDICATORS)
        return network, SequenceTrainingSet(data, weighted, targets)

    def _train(
        self,
        network: Network,
        data: SequenceTrainingSet,
        random: Any,
        max_iter: int,
        stopping: EarlyStopping | None = None,
    ) -> bool:
        """Run the solver, keep its result, and return whether it converged."""
        mask = check_mask(self.recurrent_mask, len(self.intercepts_[0]))
        bptt = BpttParams(self.batch_size, self.hops, self.clip_norm, mask)
        params = OptimizerParams.of(self, alpha=self.alpha / self._row_counts.mean_weight)
        optimizer = Optimizer(network, params, self._optimizer_state)
        with progress(self.verbose, "RecurrentClassifier", max_iter, "epochs") as advance:
            epochs = EpochParams.of(self, max_iter=max_iter)
            loop = EpochLoop(epochs, random, advance, early_stopping=stopping)
            result = train_through_time(optimizer, data, bptt, loop, self.n_jobs)
        self.coefs_, self.intercepts_ = result.weights
        self._optimizer_state = result.optimizer_state
        self.loss_curve_, self.n_iter_ = self.loss_curve_ + result.losses, len(result.losses)
        if result.losses:
            self.loss_ = result.losses[-1]
        _early_stopping.record(self, stopping)
        return result.has_converged

    def _forward(self, X: Any, lengths: Any, state: Any) -> tuple[Sequences, Array, Array]:
        """Return the checked sequences, each real label's class scores, and the last states."""
        sequences, scores, states = self._layer_values(X, lengths, state, OUTPUT)
        return sequences, class_scores(scores, self._row_counts.seen), states

    def _layer_values(
        self, X: Any, lengths: Any, state: Any, layer: int
    ) -> tuple[Sequences, Array, Array]:
        """Do `_forward`, with a layer's own values in place of the scores."""
        require_fitted(self)
        sequences = without_padding(self, check_sequences(self, X, lengths, reset=False), lengths)
        # No cheap bound clears float32 here: the recurrence may amplify rounding at every step.
        network, data = self._network(sequences, state, np.float64)
        scores, states = predict_sequences(network, data, self.n_jobs, layer)
        if not np.isfinite(scores).all():
            raise ValueError(
                f"The network's scores overflow {scores.dtype}. Scale X as the training data was "
                "scaled, or use a bounded activation such as 'tanh'."
            )
        return sequences, scores[sequences.real_rows()] if self._has_step_labels else scores, states


def _sequence_weights(sequences: Sequences, sample_weight: Any) -> Array:
    if isinstance(sample_weight, list | tuple) and any(map(np.ndim, sample_weight)):
        raise ValueError("sample_weight takes one number for each sequence, not for each step.")
    return check_weights(sample_weight, len(sequences.lengths))
