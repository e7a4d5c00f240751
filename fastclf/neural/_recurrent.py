"""The recurrent network: a classifier of sequences, or of their steps."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, check_random_state

from .._base import constraints, labels
from .._base.classifier import Classifier
from .._base.progress import progress
from .._base.scores import argmax_scores, class_probabilities, class_scores
from .._base.state import fitting, on_snapshot, require_fitted, require_shapes, require_unchanged
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array, read_only
from . import _epochs, _optimizer, _weights
from ._bptt import BpttParams, SequenceTrainingSet, predict_sequences, train_through_time
from ._epochs import EpochLoop, EpochParams
from ._kernels.losses import SOFTMAX, Targets
from ._kernels.recurrent import SequenceData
from ._network import Network
from ._optimizer import Optimizer, OptimizerParams, OptimizerState
from ._outputs import NO_INDICATORS, RowCounts
from ._sequences import Sequences, check_mask, check_sequences, check_states, step_labels

_FIXED = "hidden_size", "activation", "feedback", "standardize"
_MATRIX = constraints.Constraint(lambda value: np.ndim(value) == 2, "a square matrix of 0 and 1")


class RecurrentClassifier(Classifier):
    """An Elman network, trained by backpropagation through time.

    `X` is a list of (steps, features) arrays, or a 3-D array padded at the end with zeros or NaN.
    `y` has a label for each sequence, or a sequence of labels with one for each step.

    Parameters
    ----------
    hidden_size : int, default=64
        The number of recurrent units.
    activation : {"tanh", "relu", "logistic", "identity"}, default="tanh"
        Their activation function.
    hops : int or None, default=None
        The steps after which backpropagation is truncated. 0 is Elman's own rule; None is never.
    clip_norm : float or None, default=1.0
        A batch's gradient that is longer than this is scaled down to it.
    recurrent_mask : array of shape (hidden_size, hidden_size) or None, default=None
        Unit i feeds unit j at the next step only where entry (i, j) is 1. None connects all.
    feedback : bool, default=False
        Whether the last step's probabilities are an input too.
    standardize : bool, default=True
        Whether to centre and scale each feature. `partial_fit` keeps to its first batch's figures.
    padding : {"auto", "zeros", "nan"}, default="auto"
        Under "zeros", a 3-D array's trailing all-zero steps are padding, as all-NaN ones always
        are. Under "nan" they are data. "auto" is "zeros", unless the training data shows that they
        are data, as bit strings do, or labels that vary over those steps.
    solver : {"adam", "sgd"}, default="adam"
        Adam, or stochastic gradient descent with momentum.
    alpha : float, default=0.0001
        The L2 penalty: alpha / 2 times the squared weights, divided by the labels of a batch.
    batch_size : int, default=32
        The sequences of a minibatch.
    learning_rate_init : float, default=0.003
        The learning rate.
    momentum : float, default=0.9
        Nesterov's, for "sgd".
    max_iter : int, default=200
        The most epochs in `fit`.
    tol : float or None, default=1e-4
        Training stops after more than `n_iter_no_change` epochs in which the loss hasn't improved
        by this much. None runs all `max_iter` epochs.
    n_iter_no_change : int, default=10
        How many epochs without improvement are tolerated.
    shuffle : bool, default=True
        Whether each epoch takes the sequences in a new order.
    class_weight : dict or "balanced", default=None
        A factor on each class's labels. "balanced" gives all classes the same total weight.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights and the shuffles.
    verbose : int, default=0
        Whether to show a progress bar.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_ : list of two ndarrays
        The hidden layer's weights and the output's, each (inputs, units). The hidden layer's
        inputs are its own units, then the classes if there is `feedback`, then the features.
    intercepts_ : list of two ndarrays
    mean_, scale_ : ndarray of shape (n_features,)
    padding_ : {"zeros", "nan"}
        What `padding` came to in training.
    loss_ : float
        The mean cross-entropy of a label as it was met in the last epoch, with the penalty.
    loss_curve_ : list of float
    n_iter_ : int
        The epochs that the last call ran.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if the sequences had column names

    See Also
    --------
    MLPClassifier : A network for rows of a fixed length.

    References
    ----------
    - Elman, "Finding structure in time", 1990.
    - Werbos, "Backpropagation through time: what it does and how to do it", 1990.
    - Pascanu, Mikolov and Bengio, "On the difficulty of training recurrent neural networks", 2013.

    Examples
    --------
    >>> from fastclf import RecurrentClassifier
    >>> X = [[[1], [2], [3]], [[3], [2], [1]], [[1], [3]], [[3], [1]]]
    >>> model = RecurrentClassifier(random_state=0).fit(X, ["up", "down", "up", "down"])
    >>> model.predict([[[0], [2], [4]], [[4], [1]]]).tolist()
    ['up', 'down']
    """

    classes_: Array
    coefs_: list[Array]
    intercepts_: list[Array]
    mean_: Array
    _has_step_labels: bool

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **_optimizer.CONSTRAINTS,
        **_epochs.CONSTRAINTS,
        "hidden_size": constraints.integer(1),
        "activation": _weights.DIFFERENTIABLE,
        "hops": constraints.integer(0) | constraints.NONE,
        "clip_norm": constraints.POSITIVE | constraints.NONE,
        "recurrent_mask": _MATRIX | constraints.NONE,
        "feedback": constraints.BOOLEAN,
        "standardize": constraints.BOOLEAN,
        "padding": constraints.one_of("auto", "zeros", "nan"),
        "batch_size": constraints.integer(1),
    }

    def __init__(
        self,
        hidden_size: int = 64,
        *,
        activation: str = "tanh",
        hops: int | None = None,
        clip_norm: float | None = 1.0,
        recurrent_mask: Any = None,
        feedback: bool = False,
        standardize: bool = True,
        padding: str = "auto",
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int = 32,
        learning_rate_init: float = 0.003,
        momentum: float = 0.9,
        max_iter: int = 200,
        tol: float | None = 1e-4,
        n_iter_no_change: int = 10,
        shuffle: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_size = hidden_size
        self.activation = activation
        self.hops = hops
        self.clip_norm = clip_norm
        self.recurrent_mask = recurrent_mask
        self.feedback = feedback
        self.standardize = standardize
        self.padding = padding
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> Self:
        """Train for up to `max_iter` epochs.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences: a list of (steps, features) arrays, or one array in which short
            sequences end in padding.
        y : array-like of shape (n_sequences,) or (n_sequences, n_steps), or list
            A label for each sequence, or for each sequence the labels of its steps.
        sample_weight : array-like of shape (n_sequences,), default=None
            Each sequence's weight. None weighs all alike.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        self
            The fitted model.
        """
        sequences = self._training_sequences(X, y, lengths, sample_weight, reset=True)
        random = check_random_state(self.random_state)
        y, n_labels = self._flat_labels(y, sequences, reset=True)
        self.classes_, codes = labels.encode_labels(y, n_labels)
        require_unchanged(self, *_FIXED, reset=True)
        self._initialize(sequences, random)
        weights = self._label_weights(sequences, codes, sample_weight)
        require_some_weight(weights)
        network, data = self._prepare_training(sequences, None, codes, weights)
        has_converged = self._train(network, data, random, self.max_iter)
        if not has_converged and self.tol is not None:
            _epochs.warn_not_converged(self.max_iter, self.loss_curve_)
        return self

    @fitting
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        state: Any = None,
        *,
        lengths: Any = None,
    ) -> Self:
        """Train for one epoch on these sequences.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences: a list of (steps, features) arrays, or one array in which short
            sequences end in padding.
        y : array-like of shape (n_sequences,) or (n_sequences, n_steps), or list
            A label for each sequence, or for each sequence the labels of its steps.
        classes : array-like of shape (n_classes,), default=None
            All classes that will ever occur. The first call needs them.
        sample_weight : array-like of shape (n_sequences,), default=None
            Each sequence's weight. None weighs all alike.
        state : array-like of shape (n_sequences, state_size), default=None
            Where each sequence goes on from, as `return_state` gave it. None is zeros.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        self
            The fitted model.
        """
        is_first = not hasattr(self, "coefs_")
        sequences = self._training_sequences(X, y, lengths, sample_weight, reset=is_first)
        random = check_random_state(self.random_state)
        y, n_labels = self._flat_labels(y, sequences, reset=is_first)
        self.classes_, codes = labels.encode_batch(self, y, n_labels, classes)
        require_unchanged(self, *_FIXED, reset=is_first)
        if is_first:
            self._initialize(sequences, random)
        weights = self._label_weights(sequences, codes, sample_weight)
        network, data = self._prepare_training(sequences, state, codes, weights)
        self._train(network, data, random, max_iter=1)
        return self

    @on_snapshot
    def predict(
        self, X: Any, *, state: Any = None, return_state: bool = False, lengths: Any = None
    ) -> Any:
        """Predict the most probable class of each sequence, or of each step.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences: a list of (steps, features) arrays, or one array in which short
            sequences end in padding.
        state : array-like of shape (n_sequences, state_size), default=None
            Where each sequence goes on from, as `return_state` gave it. None is zeros.
        return_state : bool, default=False
            Whether to return the last states too.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        labels : ndarray of shape (n_sequences,) or (n_sequences, n_steps), or list
            Results for steps come as `X` did: in a list, or in an array whose padding is masked.
        state : ndarray of shape (n_sequences, state_size)
            Only with `return_state`: the hidden units, then any probabilities that are fed back.
        """
        sequences, scores, state = self._forward(X, lengths, state)
        predictions = self.classes_[argmax_scores(scores)]
        result = sequences.like_input(predictions) if self._has_step_labels else predictions
        return (result, state) if return_state else result

    @on_snapshot
    def predict_proba(
        self, X: Any, *, state: Any = None, return_state: bool = False, lengths: Any = None
    ) -> Any:
        """Estimate the probability of each class, for each sequence or each step.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences: a list of (steps, features) arrays, or one array in which short
            sequences end in padding.
        state : array-like of shape (n_sequences, state_size), default=None
            Where each sequence goes on from, as `return_state` gave it. None is zeros.
        return_state : bool, default=False
            Whether to return the last states too.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        probabilities : ndarray of shape (n_sequences, [n_steps,] n_classes), or list
            Results for steps come as `X` did: in a list, or in an array whose padding is masked.
        state : ndarray of shape (n_sequences, state_size)
            Only with `return_state`: the hidden units, then any probabilities that are fed back.
        """
        sequences, scores, state = self._forward(X, lengths, state)
        probabilities = class_probabilities(scores, self.n_jobs, self._row_counts.seen)
        result = sequences.like_input(probabilities) if self._has_step_labels else probabilities
        return (result, state) if return_state else result

    @on_snapshot
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """Return the accuracy on the labels of sequences, or of steps.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences: a list of (steps, features) arrays, or one array in which short
            sequences end in padding.
        y : array-like of shape (n_sequences,) or (n_sequences, n_steps), or list
            A label for each sequence, or for each sequence the labels of its steps.
        sample_weight : array-like of shape (n_sequences,), default=None
            Each sequence's weight. None weighs all alike.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        float
            The weighted share of the labels that are predicted right.
        """
        sequences, scores, _ = self._forward(X, lengths, None)
        y, _ = self._flat_labels(y, sequences, reset=False)
        is_right = labels.match_codes(y, self.classes_, argmax_scores(scores), self.n_jobs)
        return labels.accuracy(is_right, self._repeated_weights(sequences, sample_weight))

    def _training_sequences(
        self, X: Any, y: Any, lengths: Any, sample_weight: Any, *, reset: bool
    ) -> Sequences:
        """Check `X`, settle what padding is, and find where the sequences end."""
        sequences = check_sequences(self, X, lengths, reset=reset)
        if reset:
            self.padding_ = "zeros" if self.padding == "auto" else self.padding
        if self.padding == "auto" and self.padding_ == "zeros":
            counted = _sequence_weights(sequences, sample_weight) > 0
            is_data = reset and sequences.has_zeros_as_data(counted)
            # Labels count in any batch: to drop them would lose a part of the task.
            if is_data or sequences.has_labelled_zeros(y, counted):
                self.padding_ = "nan"
        return self._without_padding(sequences, lengths)

    def _without_padding(self, sequences: Sequences, lengths: Any) -> Sequences:
        """Take off the trailing zeros, if they are padding."""
        padding = self.padding_ if self.padding == "auto" else self.padding
        if padding == "zeros" and sequences.is_array and lengths is None:
            return sequences.without_trailing_zeros()
        return sequences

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

    def _label_weights(self, sequences: Sequences, codes: Array, sample_weight: Any) -> Array:
        """Return each label's sample weight times its class weight."""
        weights = self._repeated_weights(sequences, sample_weight)
        factors = class_weights(self.class_weight, self.classes_, codes, weights)
        return weights * factors[codes]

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
        self, sequences: Sequences, state: Any, codes: Array, weights: Array
    ) -> tuple[Network, SequenceTrainingSet]:
        """Count the labels, and standardise by the first sequences that have any weight."""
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
        self, network: Network, data: SequenceTrainingSet, random: Any, max_iter: int
    ) -> bool:
        """Run the solver, keep its result, and return whether it converged."""
        mask = check_mask(self.recurrent_mask, len(self.intercepts_[0]))
        bptt = BpttParams(self.batch_size, self.hops, self.clip_norm, mask)
        params = OptimizerParams.of(self, alpha=self.alpha / self._row_counts.mean_weight)
        optimizer = Optimizer(network, params, self._optimizer_state)
        with progress(self.verbose, "RecurrentClassifier", max_iter, "epochs") as advance:
            loop = EpochLoop(EpochParams.of(self, max_iter=max_iter), random, advance)
            result = train_through_time(optimizer, data, bptt, loop, self.n_jobs)
        self.coefs_, self.intercepts_ = result.weights
        self._optimizer_state = result.optimizer_state
        self.loss_curve_, self.n_iter_ = self.loss_curve_ + result.losses, len(result.losses)
        if result.losses:
            self.loss_ = result.losses[-1]
        return result.has_converged

    def _forward(self, X: Any, lengths: Any, state: Any) -> tuple[Sequences, Array, Array]:
        """Return the checked sequences, each real label's class scores, and the last states."""
        require_fitted(self)
        sequences = self._without_padding(check_sequences(self, X, lengths, reset=False), lengths)
        # No cheap bound clears float32 here: the recurrence may amplify rounding at every step.
        network, data = self._network(sequences, state, np.float64)
        scores, states = predict_sequences(network, data, self.n_jobs)
        if not np.isfinite(scores).all():
            raise ValueError(
                f"The network's scores overflow {scores.dtype}. Scale X as the training data was "
                "scaled, or use a bounded activation such as 'tanh'."
            )
        if self._has_step_labels:
            scores = scores[sequences.real_rows()]
        return sequences, class_scores(scores, self._row_counts.seen), states


def _sequence_weights(sequences: Sequences, sample_weight: Any) -> Array:
    if isinstance(sample_weight, list | tuple) and any(map(np.ndim, sample_weight)):
        raise ValueError("sample_weight takes one number for each sequence, not for each step.")
    return check_weights(sample_weight, len(sequences.lengths))
