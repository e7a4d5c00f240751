"""The recurrent network: a classifier of sequences, or of their steps."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from .._base import constraints, labels
from .._base.scores import argmax_scores, class_probabilities
from .._base.state import fitting, on_snapshot, require_unchanged
from .._base.weights import require_some_weight
from .._core.jit import Array
from . import _early_stopping, _epochs, _optimizer, _sequences, _weights
from ._bptt import HIDDEN
from ._elman import ElmanNetwork

_FIXED = "hidden_size", "activation", "feedback", "standardize"
_MATRIX = constraints.Constraint(lambda value: np.ndim(value) == 2, "a square matrix of 0 and 1")


class RecurrentClassifier(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ElmanNetwork):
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
        Training stops after more than `n_iter_no_change` epochs in which the loss (or the
        validation score) hasn't improved by this much. None runs all `max_iter` epochs.
    n_iter_no_change : int, default=10
        How many epochs without improvement are tolerated.
    early_stopping : bool, default=False
        Whether to stop by the `scoring` on a `validation_fraction` of the sequences, or on `X_val`,
        and keep the weights that did best there.
    validation_fraction : float, default=0.1
        The share of the sequences that `early_stopping` holds out.
    scoring : str, callable or None, default=None
        For `early_stopping`, as in `MLPClassifier`. It gets the labels of steps end to end.
    shuffle : bool, default=True
        Whether each epoch takes the sequences in a new order.
    class_weight : dict or "balanced", default=None
        A factor on each class's labels. "balanced" gives all classes the same total weight.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the validation split and the shuffles.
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
    validation_scores_, validation_losses_ : list of float, or None without `early_stopping`
    best_validation_score_ : float, or None without `early_stopping`
        That of the weights that were kept.
    n_iter_ : int
        The epochs that the last call ran.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if the sequences had column names

    See Also
    --------
    MLPClassifier : A network for rows of a fixed length.
    StepTransformer : Prepares the steps, with any transformer.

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

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **_optimizer.CONSTRAINTS,
        **_epochs.CONSTRAINTS,
        **_early_stopping.CONSTRAINTS,
        "hidden_size": constraints.integer(1),
        "activation": _weights.DIFFERENTIABLE,
        "hops": constraints.integer(0) | constraints.NONE,
        "clip_norm": constraints.POSITIVE | constraints.NONE,
        "recurrent_mask": _MATRIX | constraints.NONE,
        "feedback": constraints.BOOLEAN,
        "standardize": constraints.BOOLEAN,
        "padding": _sequences.PADDING,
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
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        scoring: Any = None,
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
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.scoring = scoring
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
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        lengths_val: Any = None,
    ) -> Self:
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
        X_val : list, or array-like of shape (n_val, n_steps, n_features), default=None
            For `early_stopping`, the sequences to judge by. All of `X` then trains.
        y_val : array-like of shape (n_val,) or (n_val, n_steps), or list, default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.
        lengths_val : array-like of shape (n_val,), default=None
            Their steps.

        Returns
        -------
        self
            The fitted model.
        """
        _early_stopping.require_consistent(self, X_val, y_val, sample_weight_val, lengths_val)
        sequences = self._training_sequences(X, y, lengths, sample_weight, reset=True)
        random = check_random_state(self.random_state)
        y, n_labels = self._flat_labels(y, sequences, reset=True)
        self.classes_, codes = labels.encode_labels(y, n_labels)
        require_unchanged(self, *_FIXED, reset=True)
        self._initialize(sequences, random)
        labelled = self._labelled(sequences, codes, sample_weight)
        require_some_weight(labelled.weights)
        training, validation, stopping = labelled, None, None
        if X_val is not None:
            validation = self._open_validation(
                X_val, y_val, sample_weight_val, lengths_val, labelled
            )
        elif self.early_stopping:
            training, validation = self._split(labelled, random)
        network, data = self._prepare_training(training, None)
        if validation:
            stopping = self._early_stopping(validation, labelled)
        has_converged = self._train(network, data, random, self.max_iter, stopping)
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
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_first = not hasattr(self, "coefs_")
        sequences = self._training_sequences(X, y, lengths, sample_weight, reset=is_first)
        random = check_random_state(self.random_state)
        y, n_labels = self._flat_labels(y, sequences, reset=is_first)
        self.classes_, codes = labels.encode_batch(self, y, n_labels, classes)
        require_unchanged(self, *_FIXED, reset=is_first)
        if is_first:
            self._initialize(sequences, random)
        network, data = self._prepare_training(
            self._labelled(sequences, codes, sample_weight), state
        )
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
    def transform(self, X: Any, *, state: Any = None, lengths: Any = None) -> Any:
        """Return the hidden units' values, as features for another model.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences: a list of (steps, features) arrays, or one array in which short
            sequences end in padding.
        state : array-like of shape (n_sequences, state_size), default=None
            Where each sequence goes on from, as `return_state` gave it. None is zeros.
        lengths : array-like of shape (n_sequences,), default=None
            The steps of each sequence. Whatever follows is padding, and no zeros before it are.

        Returns
        -------
        ndarray of shape (n_sequences, [n_steps,] hidden_size), or list
            The values after each sequence's last step. If steps had labels, those after each step,
            as `X` came: in a list, or in an array whose padding is masked, over NaN.
        """
        sequences, values, _ = self._layer_values(X, lengths, state, HIDDEN)
        return sequences.with_nan_padding(values) if self._has_step_labels else values

    def fit_transform(self, X: Any, y: Any, **fit_params: Any) -> Any:
        """Call `fit`, and then `transform` on the same sequences.

        Parameters
        ----------
        X : list, or array-like of shape (n_sequences, n_steps, n_features)
            The sequences.
        y : array-like of shape (n_sequences,) or (n_sequences, n_steps), or list
            A label for each sequence, or for each sequence the labels of its steps.
        **fit_params : dict
            Other arguments of `fit`. `lengths` goes to both.

        Returns
        -------
        ndarray of shape (n_sequences, [n_steps,] hidden_size), or list
            The hidden units' values.
        """
        return self.fit(X, y, **fit_params).transform(X, lengths=fit_params.get("lengths"))

    # Without it, scikit-learn doesn't try to make a frame of the sequences that steps give.
    @available_if(lambda self: not getattr(self, "_has_step_labels", False))
    @on_snapshot
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of `transform`, unless steps had labels.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), default=None
            Only compared with the names that `fit` saw.

        Returns
        -------
        ndarray of shape (n_features_out,)
            "recurrentclassifier0", and so on.
        """
        return super().get_feature_names_out(input_features)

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
