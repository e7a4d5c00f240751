"""The autoencoder: a transformer that learns to reconstruct its input."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state

from .._base import constraints
from .._base.blocks import open_source
from .._base.classwise import ClassMoments
from .._base.inputs import as_dense, check_table
from .._base.progress import Advance, progress
from .._base.queries import in_blocks, transforms_in_blocks
from .._base.scaling import ROWS_TO_JUDGE, may_need_scaling, measure_columns
from .._base.source import Block, LocalSource
from .._base.state import fitting, on_snapshot, require_fitted, require_unchanged
from .._core.jit import Array
from .._core.rows import Matrix
from . import _epochs, _optimizer, _weights
from ._backprop import TrainingSet, train_minibatches
from ._epochs import EpochLoop, EpochParams, EpochResult
from ._forward import forward, forward_in_slices
from ._kernels.losses import SQUARED, Targets
from ._mlp import MLPClassifier
from ._network import Network, training_dtype
from ._optimizer import Optimizer, OptimizerParams, OptimizerState, effective_batch_size
from ._outputs import NO_CODES, NO_INDICATORS
from ._scaling import ColumnScaling
from ._weights import Weights

_FIXED = "hidden_layer_sizes", "activation", "code_activation", "output_activation"
_BLOCK_VALUES = 2**21  # of reconstructions to hold at once
_LINEAR_OR_LOGISTIC = constraints.one_of("identity", "logistic")


class _Range(NamedTuple):
    """The least and the greatest value of some rows."""

    low: float
    high: float

    @classmethod
    def of(cls, block: Block) -> "_Range":
        return cls(block.X.min(), block.X.max())

    def merged(self, other: "_Range") -> "_Range":
        return _Range(min(self.low, other.low), max(self.high, other.high))


class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A network that encodes each row as a short code, and reconstructs the row from it.

    `fit` trains one pair of layers at a time, outermost first, then fine-tunes them all.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(32,)
        From the outermost layer to the code. The decoder mirrors it.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        Of the layers between the input, the code and the output.
    code_activation, output_activation : {"identity", "logistic"}, default="identity"
        A logistic output needs X in [0, 1].
    noise : float, default=0.0
        In training, corrupt each input and learn to restore it: the standard deviation of
        "gaussian" noise, or the share of values that a "mask" sets to 0.
    noise_kind : {"gaussian", "mask"}, default="gaussian"
        Whether `noise` is added to the values, or masks them.
    pretrain_iter : int, default=10
        The most epochs for each pair of layers. 0 skips this stage.
    max_iter : int, default=200
        The most epochs of fine-tuning. 0 skips this stage.
    tol : float or None, default=1e-3
        A stage stops after more than `n_iter_no_change` epochs in which the loss hasn't fallen
        by this share of itself. None runs all its epochs.
    n_iter_no_change : int, default=5
        How many epochs without improvement are tolerated.
    solver : {"adam", "sgd"}, default="adam"
        Adam, or stochastic gradient descent with momentum.
    alpha : float, default=0.0001
        The L2 penalty: alpha / 2 times the squared weights, divided by the rows of a batch. It
        is added to half of a row's summed squared error.
    batch_size : int or "auto", default="auto"
        The rows of a minibatch. "auto" is a sixteenth of all rows, from 8 to 200.
    learning_rate_init : float, default=0.001
        The learning rate.
    momentum : float, default=0.9
        Nesterov's, for "sgd".
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    standardize : bool or "auto", default="auto"
        Whether to train on centred columns in a common unit. "auto" does where their origin or
        size would defeat training. Weights, errors and `noise` keep the columns' own units.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the shuffles and the noise.
    verbose : int, default=0
        Whether to show a progress bar.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (inputs, units)
        The encoder's layers, then the decoder's.
    intercepts_ : list of ndarray of shape (units,)
    loss_curve_ : list of float
        For each epoch of fine-tuning, the mean squared error of a value, with the penalty.
    pretrain_curves_ : list of list of float
        The same for each pair of layers, on that pair's own input.
    n_iter_ : int
        The epochs of fine-tuning that the last call ran.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    MLPClassifier : What `to_classifier` returns.
    sklearn.decomposition.PCA : The best linear code.

    References
    ----------
    - Hinton and Salakhutdinov, "Reducing the dimensionality of data with neural networks", 2006.
    - Bengio, Lamblin, Popovici and Larochelle, "Greedy layer-wise training of deep networks", 2007.
    - Vincent, Larochelle, Bengio and Manzagol, "Extracting and composing robust features with
      denoising autoencoders", 2008.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclf import Autoencoder
    >>> line = np.linspace(-1, 1, 50)[:, None] * [1, 2, 3]
    >>> model = Autoencoder(1, learning_rate_init=0.1, random_state=0).fit(line)
    >>> model.transform(line).shape
    (50, 1)
    >>> (model.reconstruction_error([[0.5, 1, 1.5], [1.5, 1, 0.5]]) > 0.1).tolist()
    [False, True]
    """

    coefs_: list[Array]
    intercepts_: list[Array]
    n_features_in_: int
    _scaling: ColumnScaling | None
    _columns: ClassMoments | None  # of a stream's first rows, until they suffice to choose that

    _takes_tables = True
    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **_optimizer.CONSTRAINTS,
        **_epochs.CONSTRAINTS,
        "hidden_layer_sizes": _weights.per_layer(constraints.integer(1)),
        "activation": _weights.DIFFERENTIABLE,
        "code_activation": _LINEAR_OR_LOGISTIC,
        "output_activation": _LINEAR_OR_LOGISTIC,
        "noise": constraints.NON_NEGATIVE,
        "noise_kind": constraints.one_of("gaussian", "mask"),
        "standardize": constraints.BOOLEAN | constraints.one_of("auto"),
        "pretrain_iter": constraints.integer(0),
        "max_iter": constraints.integer(0),
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (32,),
        *,
        activation: str = "relu",
        code_activation: str = "identity",
        output_activation: str = "identity",
        noise: float = 0.0,
        noise_kind: str = "gaussian",
        pretrain_iter: int = 10,
        max_iter: int = 200,
        tol: float | None = 1e-3,
        n_iter_no_change: int = 5,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate_init: float = 0.001,
        momentum: float = 0.9,
        shuffle: bool = True,
        standardize: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.code_activation = code_activation
        self.output_activation = output_activation
        self.noise = noise
        self.noise_kind = noise_kind
        self.pretrain_iter = pretrain_iter
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.shuffle = shuffle
        self.standardize = standardize
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Pretrain each pair of layers, then fine-tune the whole network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. A large memory map stays on disk.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted model.
        """
        source, random = open_source(self, X, reset=True), check_random_state(self.random_state)
        self._check_settings(source, reset=True)
        self._initialize(source, random)
        self._choose_scaling(source, least_rows=1)
        source = self._scaling.source(source) if self._scaling else source
        n_pairs = self._depth if self.pretrain_iter else 0
        n_epochs = n_pairs * int(self.pretrain_iter) + int(self.max_iter)
        with progress(self.verbose, "Autoencoder", n_epochs, "epochs") as advance:
            for level in range(n_pairs):
                self._pretrain(
                    source, level, self._loop(level, self.pretrain_iter, random, advance)
                )
            has_converged = self._fine_tune(source, self._loop(0, self.max_iter, random, advance))
        if self.max_iter and self.tol is not None and not has_converged:
            _epochs.warn_not_converged(self.max_iter, self.loss_curve_)
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train the whole network for one epoch on these rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted model.
        """
        is_first = not hasattr(self, "coefs_")
        source, random = open_source(self, X, reset=is_first), check_random_state(self.random_state)
        self._check_settings(source, reset=is_first)
        if is_first:
            self._initialize(source, random)
        if is_first or self._columns is not None:
            self._choose_scaling(source, ROWS_TO_JUDGE)
        source = self._scaling.source(source) if self._scaling else source
        with progress(self.verbose, "Autoencoder", 1, "epochs") as advance:
            self._fine_tune(source, self._loop(0, 1, random, advance))
        return self

    @transforms_in_blocks
    def transform(self, X: Any) -> Array:
        """Encode each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to encode.

        Returns
        -------
        ndarray of shape (n_samples, code_size)
            The codes, whose size is the last of `hidden_layer_sizes`.
        """
        require_fitted(self, "coefs_")
        X = check_table(self, X, reset=False, finite=False)
        return self._forward(range(self._depth), X)

    @on_snapshot
    def inverse_transform(self, X: Any) -> Array:
        """Decode each code.

        Parameters
        ----------
        X : array-like of shape (n_samples, code_size)
            Codes, such as `transform` returns.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The reconstructed rows.
        """
        require_fitted(self, "coefs_")
        codes = check_array(X, dtype=(np.float64, np.float32), order="C", copy=True)
        if codes.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but a code has {self._n_features_out}. "
                "Pass what transform returned."
            )
        return self._forward(range(self._depth, len(self.coefs_)), codes)

    @in_blocks
    def reconstruction_error(self, X: Any) -> Array:
        """Measure how far each row is from its reconstruction.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to encode and decode.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's mean squared error.
        """
        require_fitted(self, "coefs_")
        X = check_table(self, X, reset=False, finite=False)
        errors, start, most = np.empty(X.shape[0]), 0, _BLOCK_VALUES / X.shape[1]
        weights, activations = self._layers(range(len(self.coefs_)))
        for residuals in forward_in_slices(weights, activations, X, self.n_jobs, most):
            block = slice(start, start := start + len(residuals))
            residuals -= as_dense(X[block])
            errors[block] = np.einsum("ij,ij->i", residuals, residuals, dtype=np.float64)
        errors /= X.shape[1]
        return errors

    @on_snapshot
    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean `reconstruction_error`, negated so that higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to encode and decode.
        y : None
            Ignored.

        Returns
        -------
        float
            At most 0.
        """
        return -float(self.reconstruction_error(X).mean())

    @on_snapshot
    def to_classifier(self, *, freeze: bool = False, **parameters: Any) -> MLPClassifier:
        """Make a classifier whose hidden layers start as this encoder.

        Parameters
        ----------
        freeze : bool, default=False
            Whether the encoder stays as it is, so that only the layers after it learn.
        **parameters : dict
            Other parameters of `MLPClassifier`. `hidden_layer_sizes` may add layers after the
            encoder's, which start at random and have "relu" units.

        Returns
        -------
        MLPClassifier
            Unfitted, with a copy of the encoder as its `initial_weights`.
        """
        require_fitted(self, "coefs_")
        weights, activations = self._layers(range(self._depth))
        first = tuple(_weights.check(*weights))
        sizes = tuple(_weights.sizes_of(weights)[1:])
        model = MLPClassifier(sizes, tuple(activations), initial_weights=first)
        model.set_params(**{"frozen_layers": self._depth if freeze else 0} | parameters)
        constraints.check_parameters(model)
        if tuple(_weights.hidden_sizes(model.hidden_layer_sizes))[: self._depth] != sizes:
            raise ValueError(
                f"hidden_layer_sizes must begin with the encoder's {sizes}, as {(*sizes, 32)} "
                f"does to add a layer. Got {model.hidden_layer_sizes}."
            )
        return model

    @property
    def _depth(self) -> int:
        """The number of the encoder's layers."""
        return len(self.coefs_) // 2

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[self._depth - 1])

    def _layers(self, numbers: Sequence[int]) -> tuple[Weights, list[str]]:
        """Return the checked weights and the activations of some layers."""
        weights = _weights.fitted(self, self.n_features_in_, self.n_features_in_)
        if (sizes := _weights.sizes_of(weights)) != sizes[::-1]:
            raise ValueError(f"coefs_ has layers of {sizes} units, which don't mirror each other.")
        coefs, intercepts = ([arrays[n] for n in numbers] for arrays in weights)
        return Weights(coefs, intercepts), [self._activations[n] for n in numbers]

    def _forward(self, numbers: Sequence[int], X: Matrix) -> Array:
        """Pass `X` through some layers. The result is float32 if it and the weights are."""
        weights, activations = self._layers(numbers)
        dtype = np.result_type(X.dtype, weights.coefs[0].dtype)
        return forward(weights, activations, X, self.n_jobs, dtype)

    def _check_settings(self, source: LocalSource, *, reset: bool) -> None:
        """Check the parameters against each other, the earlier fit and the range of the rows."""
        require_unchanged(self, *_FIXED, reset=reset)
        if self.noise_kind == "mask" and self.noise >= 1:
            raise ValueError(f"noise={self.noise} would mask every value. Pass a share below 1.")
        if self.output_activation != "logistic":
            return
        low, high = source.reduce(_Range.of)
        if not 0 <= low <= high <= 1:
            warnings.warn(
                f"X runs from {low:g} to {high:g}, but a logistic output stays between 0 "
                "and 1. Scale X, or use output_activation='identity'.",
                stacklevel=4,
            )

    def _initialize(self, source: LocalSource, random: Any) -> None:
        """Draw the initial weights, and forget all of an earlier fit."""
        encoder_sizes = [source.shape[1], *_weights.hidden_sizes(self.hidden_layer_sizes)]
        if len(encoder_sizes) == 1:
            raise ValueError("hidden_layer_sizes is empty. It needs at least the code's size.")
        between = [self.activation] * (len(encoder_sizes) - 2)
        self._activations = [*between, self.code_activation, *between, self.output_activation]
        sizes = encoder_sizes + encoder_sizes[-2::-1]
        weights = _weights.draw(sizes, self._activations, random)
        dtype = training_dtype(source, np.arange(source.shape[0]))
        self.coefs_, self.intercepts_ = weights.astype(dtype)
        self.loss_curve_: list[float] = []
        self.pretrain_curves_: list[list[float]] = []
        self._optimizer_state: OptimizerState | None = None
        self._scaling = self._columns = None
        self._noise_key = int(random.randint(2**31 - 1))

    def _choose_scaling(self, source: LocalSource, least_rows: int) -> None:
        """Choose by all rows so far, if they are enough. The weights become the scaled columns'."""
        earlier, self._columns = self._columns, None
        if not self.standardize or self.output_activation == "logistic":
            return
        is_enough = source.shape[0] + (earlier.weights[0] if earlier else 0) >= least_rows
        may_skip = is_enough and not earlier and self.standardize == "auto"
        if may_skip and not may_need_scaling(source, True, strict=True):
            return
        columns = source.reduce(measure_columns)
        columns = earlier.merged(columns) if earlier else columns
        if not is_enough:
            self._columns = columns
        elif scaling := ColumnScaling.for_columns(columns, self.standardize):
            # A mask sets values to the user's 0.
            is_masked = self.noise > 0 and self.noise_kind == "mask"
            self._scaling = scaling.with_one_unit(columns, is_centred=not is_masked)
            self._optimizer_state = None
            self._keep_weights(Weights(self.coefs_, self.intercepts_))

    def _keep_weights(self, weights: Weights) -> None:
        """Make the weights of the scaled columns the model's."""
        if self._scaling:
            weights = self._scaling.inverse.to_scaled_autoencoder(weights.astype(np.float64))
        self.coefs_, self.intercepts_ = weights

    @property
    def _unit(self) -> float:
        """The user's value that training sees as 1."""
        return float(self._scaling.units[0]) if self._scaling else 1.0

    def _loop(self, level: int, max_iter: int, random: Any, advance: Advance) -> EpochLoop:
        """Return a loop that reports the mean squared error of an input of layer `level`."""
        divisor = len(self.coefs_[level]) / 2  # a row's loss is half its summed squared error
        divisor /= 1 if level else self._unit**2
        params = EpochParams.of(self, max_iter=max_iter, is_tol_relative=True, loss_divisor=divisor)
        return EpochLoop(params, random, advance)

    def _pretrain(self, source: LocalSource, level: int, loop: EpochLoop) -> None:
        """Train the encoder's layer `level` with its mirror image in the decoder."""
        layers = [*range(level + 1), len(self.coefs_) - 1 - level]
        self.pretrain_curves_.append(self._train(source, layers, level, loop).losses)

    def _fine_tune(self, source: LocalSource, loop: EpochLoop) -> bool:
        """Train all layers, and return whether they converged."""
        result = self._train(source, range(len(self.coefs_)), 0, loop)
        self.loss_curve_, self.n_iter_ = self.loss_curve_ + result.losses, len(result.losses)
        self._optimizer_state = result.optimizer_state
        return result.has_converged

    def _train(
        self, source: LocalSource, layers: Sequence[int], level: int, loop: EpochLoop
    ) -> EpochResult:
        """Train the stack of `layers`, from number `level` on, to reconstruct that one's input."""
        n_rows, (whole, _) = source.shape[0], self._layers(range(len(self.coefs_)))
        whole = self._scaling.to_scaled_autoencoder(whole) if self._scaling else whole
        weights = Weights(*([arrays[n] for n in layers] for arrays in whole))
        activations, is_masking = [self._activations[n] for n in layers], self.noise_kind == "mask"
        network = Network(weights, activations, weights.coefs[0].dtype, n_frozen=level)
        optimizer = Optimizer(network, OptimizerParams.of(self), self._optimizer_state)
        targets = Targets(
            SQUARED,
            np.ones(n_rows),
            NO_CODES,
            NO_INDICATORS,
            reconstructed_layer=level,
            noise=float(self.noise) / (1 if is_masking else self._unit),
            is_masking=is_masking,
            key=self._noise_key + level,
        )
        data = TrainingSet(source, np.arange(n_rows), targets)
        batch_size = effective_batch_size(self.batch_size, n_rows, auto=max(8, n_rows // 16))
        result = train_minibatches(optimizer, data, batch_size, loop, self.n_jobs)
        for number, coef, intercept in zip(layers, *result.weights, strict=True):
            whole.coefs[number], whole.intercepts[number] = coef, intercept
        self._keep_weights(whole)
        return result
