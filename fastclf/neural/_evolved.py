"""The feed-forward classifier whose weights evolve."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base import labels
from .._base import parameters as rules
from .._base.inputs import check_table
from .._base.progress import progress
from .._base.state import fitting, hold_fixed
from .._base.threads import TILE_WORK, team_for_steps
from .._core.jit import Array
from . import _descent, _feed_forward, _weights
from ._evolution import Judge, Population, genome_of, weights_of
from ._feed_forward import FeedForwardClassifier
from ._kernels.breeding import Variation
from ._outputs import Tally

# Judging a leader on all rows takes at most about this share of the work on samples.
_REVIEW_SHARE = 0.02


class EvolvedMLPClassifier(FeedForwardClassifier):
    """The network of `MLPClassifier`, with its weights found by a genetic algorithm.

    Each generation, the weaker members of a population give way to the others' offspring. The
    model is the best member that there has been.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(16,)
    activation : {"relu", "tanh", "logistic", "identity", "step"}, or one for each hidden layer
    fitness : {"log_loss", "accuracy", "balanced_accuracy"}, default="log_loss"
    weight_decay : float, default=0.01
        Half of this times the squared weights and biases is added to the mean log loss.
    population_size : int, default=1000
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
        With more rows than this, each generation is scored on a fresh sample. None is all rows.
    max_iter : int, default=1000
        The most generations.
    tol : float or None, default=0.003
        Evolution stops after more than `n_iter_no_change` generations that, together, haven't
        improved the best fitness by this much. None runs all `max_iter`.
    n_iter_no_change : int, default=50
    warm_start : bool, default=False
        Whether `fit` founds its population on the last model, and keeps its `mutation_scale_`.
    initial_weights : (coefs, intercepts) or None, default=None
        The founder of the population. The lists may stop short: later layers start at random.
    class_weight : dict or "balanced", default=None
    random_state : int, RandomState or None, default=None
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
        For each generation, the best fitness so far on all rows: a loss falls, an accuracy rises.
    mutation_scale_ : float
        The size that mutations had come to.
    n_iter_ : int
        The generations that the last call ran.
    out_activation_ : {"softmax", "logistic"}
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names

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

    _rules: ClassVar[dict[str, rules.Rule]] = (
        _feed_forward.RULES
        | {name: _descent.RULES[name] for name in ("max_iter", "tol", "n_iter_no_change")}
        | {
            "fitness": rules.one_of("log_loss", "accuracy", "balanced_accuracy"),
            "weight_decay": rules.NON_NEGATIVE,
            "population_size": rules.integer(2),
            "survival": rules.PROPER_SHARE,
            "crossover": rules.one_of("uniform") | rules.NONE,
            "mutation_rate": rules.SHARE,
            "mutation_scale": rules.POSITIVE,
            "sample_size": rules.integer(1) | rules.NONE,
        }
    )

    def __init__(
        self,
        hidden_layer_sizes: Any = (16,),
        activation: Any = "relu",
        *,
        fitness: str = "log_loss",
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
        """Evolve for up to `max_iter` generations."""
        is_warm = self.warm_start and hasattr(self, "coefs_")
        X, random = check_table(self, X, reset=not is_warm), check_random_state(self.random_state)
        classes, codes = labels.encode_labels(y, X.shape[0])
        hold_fixed(self, "hidden_layer_sizes", "fitness", reset=not is_warm)
        if is_warm:
            labels.require_same_classes(self.classes_, classes)
            founder = self._fitted_weights()
        else:
            self.classes_, self.fitness_curve_ = classes, []
            self.mutation_scale_ = float(self.mutation_scale)
            founder = self._first_weights(X.shape[1], random)
        weights, sizes = self._row_weights(codes, sample_weight), _weights.sizes_of(founder)
        self._tally = Tally(np.bincount(codes, weights) > 0)
        self._activations = _weights.hidden_activations(self.activation, len(sizes) - 2)
        self.out_activation_ = "softmax" if sizes[-1] > 1 else "logistic"
        genome, rows = genome_of(founder), np.flatnonzero(weights)
        n_slots, size = min(self.sample_size or len(rows), len(rows)), int(self.population_size)
        key = int(random.randint(2**31 - 1)) << 32
        variation = Variation(
            bool(self.crossover), float(self.mutation_rate), self.mutation_scale_, key
        )
        with team_for_steps(self.n_jobs, TILE_WORK * size * n_slots * len(genome)) as team:
            layers = sizes, [*self._activations, "identity"]
            decay = self.weight_decay if self.fitness == "log_loss" else None
            judge = Judge(team, *layers, decay, (X, codes, weights), n_slots)
            population = Population(
                team, genome, size, self.survival, variation, self.mutation_scale
            )
            genome = self._evolve(
                _champions(population, judge, rows, n_slots, self.max_iter, random)
            )
        self.coefs_, self.intercepts_ = weights_of(genome, sizes).astype(X.dtype)
        self.mutation_scale_ = population.variation.step
        return self

    def _row_weights(self, codes: Array, sample_weight: Any) -> Array:
        weights = labels.check_weights(sample_weight, len(codes))
        balance = "balanced" if self.fitness == "balanced_accuracy" else None
        for class_weight in balance, self.class_weight:
            weights *= labels.class_weights(class_weight, self.classes_, codes, weights)[codes]
        labels.require_some_weight(weights)
        return weights / weights.max()

    def _evolve(self, champions: Iterator[tuple[Array, float]]) -> Array:
        """Follow the champions until they stagnate, and return the last."""
        curve, milestone, n_stale = list(self.fitness_curve_), math.inf, 0
        self.n_iter_, earlier = 0, len(curve)
        with progress(
            self.verbose, "EvolvedMLPClassifier", self.max_iter, "generations"
        ) as advance:
            while self.n_iter_ < self.max_iter and n_stale <= self.n_iter_no_change:
                genome, cost = next(champions)
                if not cost < math.inf:
                    raise ValueError("X holds values so large that the scores overflow. Scale it.")
                curve.append(cost if self.fitness == "log_loss" else 1 - cost)
                self.n_iter_ += 1
                advance(1, **{self.fitness: curve[-1]})
                is_better = self.tol is None or cost < milestone - self.tol
                milestone, n_stale = (cost, 0) if is_better else (milestone, n_stale + 1)
        self.fitness_curve_ = curve
        if self.tol is not None and n_stale <= self.n_iter_no_change:
            warnings.warn(
                f"The {self.fitness} was still improving after max_iter={self.max_iter} "
                f"generations: it went from {curve[earlier]:.4g} to {curve[-1]:.4g}. Raise "
                "max_iter, or scale the columns.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return genome


def _champions(
    population: Population, judge: Judge, rows: Array, n_slots: int, n_generations: int, random: Any
) -> Iterator[tuple[Array, float]]:
    """After each generation, yield the best genome so far, and its cost on all `rows`."""
    genomes, costs, is_sampled = population.genomes, population.costs, n_slots < len(rows)
    period = math.ceil(len(rows) / (_REVIEW_SHARE * len(genomes) * n_slots)) if is_sampled else 1
    champion, lowest, reviews = genomes[0].copy(), math.inf, np.empty(len(genomes))
    sampler = np.random.default_rng(random.randint(2**31 - 1))

    def review(member: int) -> float:
        if is_sampled:
            judge.score(genomes, np.array([member]), rows, reviews)
        return float((reviews if is_sampled else costs)[member])

    for generation in range(n_generations):
        if is_sampled:
            judge.score(genomes, population.members, sampler.choice(rows, n_slots, False), costs)
        else:
            judge.score(genomes, population.young, rows, costs)
        if generation % min(period, 10) == 0 or generation == n_generations - 1:
            leader = int(np.nan_to_num(costs, nan=np.inf).argmin())
            for member in [0] * (generation == 0) + [leader]:
                if (cost := review(member)) < lowest:
                    champion, lowest = genomes[member].copy(), cost
        yield champion, lowest
        population.turn_over()
