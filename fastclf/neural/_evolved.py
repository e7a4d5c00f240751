"""The feed-forward classifier whose weights evolve."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base import constraints, labels
from .._base.blocks import open_source
from .._base.progress import progress
from .._base.state import fitting, require_unchanged
from .._base.weights import check_weights, class_weights, require_some_weight
from .._core.jit import Array
from . import _epochs, _feed_forward, _fitness
from ._evaluator import LabelledRows
from ._evolution import EvolutionParams, InitialNetwork, evolve
from ._feed_forward import FeedForwardClassifier
from ._fitness import Fitness
from ._outputs import RowCounts
from ._scaling import ColumnScaling
from ._scoring import positive_class


class EvolvedMLPClassifier(FeedForwardClassifier):
    """The network of `MLPClassifier`, with its weights found by a genetic algorithm.

    Each generation, the less fit members of a population are replaced by the others' children.
    The model is the best member that there has been.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(16,)
        The units of each hidden layer. `()` is a linear model.
    activation : {"relu", "tanh", "logistic", "identity", "step"}, or one for each hidden layer
        The hidden units' activation function. "step" is 1 where a score is positive, else 0.
    fitness : str, array-like of shape (n_classes, n_classes) or callable, default="log_loss"
        What to optimise on the training rows. These are compiled: "log_loss", "accuracy",
        "balanced_accuracy", "f1", "matthews_corrcoef", "average_precision", "roc_auc", and a matrix
        with the cost of each prediction (column) for each true class (row). Any other of
        scikit-learn's scorers or their names is far slower, as is a function of labels and
        probabilities, of which higher is better.
    weight_decay : float, default=0.01
        Half of this times the squared weights and biases is added to the mean log loss.
    population_size : int, default=1000
        The number of networks in a generation.
    survival : float, default=0.5
        The share of the population that survives a generation.
    crossover : "uniform" or None, default="uniform"
        Whether a child takes each weight from either of two parents, or all from one.
    mutation_rate : float, default=0.1
        The chance that a child's weight mutates.
    mutation_scale : float, default=0.1
        The standard deviation of a mutation, at first. It grows while many children survive, and
        shrinks while few do, down to a thirtieth.
    sample_size : int or None, default=2000
        On large data, each generation is scored on a fresh sample of this many rows. All rows are
        used if it is None, or if they take no longer and are at most twice as many.
    max_iter : int, default=1000
        The most generations.
    tol : float or None, default=0.003
        Evolution stops after more than `n_iter_no_change` generations that, together, haven't
        improved the best fitness by this much. None runs all `max_iter`. Costs count as a share
        of what a perfect model would save over ignoring X.
    n_iter_no_change : int, default=50
        The generations over which `tol` is measured.
    warm_start : bool, default=False
        Whether `fit` founds its population on the last model, and keeps its `mutation_scale_`.
    initial_weights : (coefs, intercepts) or None, default=None
        The population's founder. The lists may stop short: later layers start at random.
    class_weight : dict or "balanced", default=None
        A factor on each class's rows. "balanced" gives all classes the same total weight.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the samples, crossover and mutation.
    verbose : int, default=0
        Whether to show a progress bar.
    n_jobs : int or None, default=None
        The number of threads. None means all cores. It never changes the result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_, intercepts_ : list of ndarray
        As in `MLPClassifier`, which takes them as `initial_weights`.
    fitness_curve_ : list of float
        For each generation, the best fitness so far on all rows: a cost falls, a score rises.
    mutation_scale_ : float
        The size that mutations had come to.
    n_iter_ : int
        The generations that the last call ran.
    out_activation_ : {"softmax", "logistic"}
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

    See Also
    --------
    MLPClassifier : The same network, trained by backpropagation, which is much faster.

    References
    ----------
    - Montana and Davis, "Training feedforward neural networks using genetic algorithms", 1989.

    Examples
    --------
    >>> from fastclf import EvolvedMLPClassifier
    >>> corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = EvolvedMLPClassifier(activation="step", random_state=0)
    >>> model.fit(corners, [0, 1, 1, 0]).predict(corners).tolist()
    [0, 1, 1, 0]
    """

    mutation_scale_: float
    fitness_curve_: list[float]
    _objective: tuple[Any, ...]  # what that curve measures

    _constraints: ClassVar[dict[str, constraints.Constraint]] = {
        **_feed_forward.CONSTRAINTS,
        **_epochs.STOPPING_CONSTRAINTS,
        "fitness": _fitness.CONSTRAINT,
        "weight_decay": constraints.NON_NEGATIVE,
        "population_size": constraints.integer(2),
        "survival": constraints.OPEN_FRACTION,
        "crossover": constraints.one_of("uniform") | constraints.NONE,
        "mutation_rate": constraints.FRACTION,
        "mutation_scale": constraints.POSITIVE,
        "sample_size": constraints.integer(1) | constraints.NONE,
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (16,),
        activation: Any = "relu",
        *,
        fitness: Any = "log_loss",
        weight_decay: float = 0.01,
        population_size: int = 1000,
        survival: float = 0.5,
        crossover: str | None = "uniform",
        mutation_rate: float = 0.1,
        mutation_scale: float = 0.1,
        sample_size: int | None = 2000,
        max_iter: int = 1000,
        tol: float | None = 0.003,
        n_iter_no_change: int = 50,
        warm_start: bool = False,
        initial_weights: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.fitness = fitness
        self.weight_decay = weight_decay
        self.population_size = population_size
        self.survival = survival
        self.crossover = crossover
        self.mutation_rate = mutation_rate
        self.mutation_scale = mutation_scale
        self.sample_size = sample_size
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.initial_weights = initial_weights
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Evolve the weights for up to `max_iter` generations.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Each row's class.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight. None weighs all alike.

        Returns
        -------
        self
            The fitted model.
        """
        is_warm = self.warm_start and hasattr(self, "coefs_")
        source = open_source(self, X, reset=not is_warm)
        random = check_random_state(self.random_state)
        classes, codes = labels.encode_labels(y, source.shape[0])
        require_unchanged(self, "hidden_layer_sizes", reset=not is_warm)
        if is_warm:
            labels.require_same_classes(self.classes_, classes)
            start = self._fitted_weights()
        else:
            self.classes_, self.mutation_scale_ = classes, float(self.mutation_scale)
            start = self._initial_weights(source.shape[1], random)
        objective = self._fitness_key, self.weight_decay, np.atleast_1d(self.activation).tolist()
        if not is_warm or objective != self._objective:
            self.fitness_curve_, self._objective = [], objective
        weights = self._row_weights(codes, sample_weight)
        weight_sums = np.bincount(codes, weights)
        self._row_counts = RowCounts(weight_sums > 0)
        self._activations = self._hidden_activations(len(start.coefs) - 1)
        self.out_activation_ = "softmax" if self._n_output_units > 1 else "logistic"
        positive = positive_class(classes, codes, weights)
        fitness = _fitness.fitness_for(self.fitness, self._output_layer, weight_sums, positive)
        scaling = ColumnScaling.for_evolution(source, codes, weights)
        if is_warm or self.initial_weights is not None:
            start = scaling.to_scaled(start)
        key = int(random.randint(2**31 - 1)) << 32
        initial = InitialNetwork(start, [*self._activations, "identity"], self.mutation_scale_, key)
        params = EvolutionParams(*(getattr(self, name) for name in EvolutionParams._fields))
        data, title = LabelledRows(source, codes, weights, scaling), "EvolvedMLPClassifier"
        with progress(self.verbose, title, self.max_iter, "generations") as advance:
            result = evolve(initial, data, fitness, params, advance, self.n_jobs)
        dtype = source.dtype if scaling.is_identity else np.float64
        self.coefs_, self.intercepts_ = scaling.from_scaled(result.weights).astype(dtype)
        self.fitness_curve_ = [*self.fitness_curve_, *result.fitness_curve]
        self.mutation_scale_, self.n_iter_ = result.mutation_scale, len(result.fitness_curve)
        if self.tol is not None:
            self._warn_if_poor(result.has_converged, fitness)
        return self

    @property
    def _fitness_key(self) -> Any:
        """The parameter in plain values, which can be compared and stored."""
        if callable(self.fitness):
            return repr(self.fitness)
        is_name = isinstance(self.fitness, str)
        return str(self.fitness) if is_name else _fitness.sorted_costs(self.fitness)[0].tolist()

    def _row_weights(self, codes: Array, sample_weight: Any) -> Array:
        """Combine the sample weights, any balance that `fitness` needs, and the class weights."""
        weights = check_weights(sample_weight, len(codes))
        balance = "balanced" if self._fitness_key == "balanced_accuracy" else None
        for class_weight in balance, self.class_weight:
            weights *= class_weights(class_weight, self.classes_, codes, weights)[codes]
        require_some_weight(weights)
        return weights / weights.max()

    def _warn_if_poor(self, has_converged: bool, fitness: Fitness) -> None:
        """Warn if evolution stopped short, or did no better than the classes' shares alone."""
        last, is_varied = self.fitness_curve_[-1], np.count_nonzero(self._row_counts.seen) > 1
        if not has_converged:
            advice = f"but max_iter={self.max_iter} generations were too few to settle. Raise it."
        elif is_varied and fitness.is_trivial(last):
            advice = "no better than ignoring X. Lower weight_decay, if X does tell the classes."
        else:
            return
        message = f"The {fitness.name} has reached {last:.4g}, {advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
