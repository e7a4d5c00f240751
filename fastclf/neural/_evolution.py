"""A genetic algorithm for a network's weights.

It minimises, over a genome w of all weights and biases, and rows whose weights sᵢ sum to 1,

    Σᵢ sᵢ loss(f(xᵢ), yᵢ) + weight_decay / 2 ‖w‖²,    or the error rate  Σᵢ sᵢ [f(xᵢ) ≠ yᵢ],

or any metric of all rows' scores, by truncation selection, uniform crossover and Gaussian mutation,
whose scale follows a success rule like Rechenberg's. See Montana and Davis, "Training feedforward
neural networks using genetic algorithms" (1989).
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.progress import Advance
from .._base.slicing import slices
from .._base.stopping import Plateau
from .._base.threads import TILE_WORK, pool_for
from .._core.jit import Array
from .._core.parallel import ThreadPool
from ._evaluator import GENE, Evaluator, LabelledRows
from ._fitness import Fitness
from ._kernels.breeding import Variation, breed, select
from ._weights import Weights, sizes_of

_CHUNK_MEMBERS = 4
# The mutation scale holds steady where children survive this often, relative to all members.
_TARGET_SUCCESS = 0.7
_ADAPTATION = 0.3
# Crossover alone can keep children from surviving, and must not starve the search of mutations.
_SCALE_RANGE = 1 / 30, 1e3
# Evaluating the fittest member on all rows takes about this share of the work on samples, but
# happens at least once in so many generations.
_FULL_EVALUATION_SHARE, _LONGEST_PERIOD = 0.02, 10
_LOSS_SHARE = 0.3  # in selection by a metric: the log loss's spread, over the metric's


class EvolutionParams(NamedTuple):
    """Each field has the name of its estimator parameter."""

    weight_decay: float
    population_size: int
    survival: float
    crossover: str | None
    mutation_rate: float
    mutation_scale: float
    sample_size: int | None
    max_iter: int
    tol: float | None
    n_iter_no_change: float


class InitialNetwork(NamedTuple):
    """The network that a population starts from, and the first mutations' scale and seed."""

    weights: Weights
    activations: Sequence[str]  # of all layers
    mutation_scale: float
    key: int


class EvolutionResult(NamedTuple):
    """The best network that there has been, and how the search went."""

    weights: Weights
    fitness_curve: list[float]
    mutation_scale: float
    has_converged: bool


def evolve(
    initial: InitialNetwork,
    data: LabelledRows,
    fitness: Fitness,
    params: EvolutionParams,
    advance: Advance,
    n_jobs: int | None,
) -> EvolutionResult:
    """Run generations until the best fitness stalls."""
    genome, n_rows = _to_genome(initial.weights), int(np.count_nonzero(data.weights))
    sample_size = int(params.sample_size or n_rows)
    # On all rows the survivors keep their costs, so some more rows take no longer than a sample.
    if n_rows * max(1 - params.survival, 0.5) <= sample_size:
        sample_size = n_rows
    work = TILE_WORK * int(params.population_size) * sample_size * len(genome)
    plateau = Plateau()
    curve: list[float] = []
    pool = pool_for(n_jobs, work)
    layers = sizes_of(initial.weights), initial.activations
    evaluator = Evaluator(pool, *layers, data, fitness, params.weight_decay, sample_size)
    population = _Population(pool, genome, initial, params)
    sampler, max_iter = np.random.default_rng(initial.key), int(params.max_iter)
    generations = _generations(population, evaluator, max_iter, sampler)
    while len(curve) < max_iter and plateau.n_no_improvement <= params.n_iter_no_change:
        genome, cost = next(generations)
        if not cost < math.inf:
            raise ValueError(
                "The fitness is NaN or overflows float32. Look for outliers, or lower weight_decay."
            )
        curve.append(float(fitness.value(cost)))
        advance(1, **{fitness.name: curve[-1]})
        # Gains below `tol` are withheld from the plateau, so that they can add up to one.
        is_gain = cost < plateau.best - (params.tol or 0)
        plateau = plateau.after(cost if is_gain else math.inf, params.tol)
    return EvolutionResult(
        _to_weights(genome, sizes_of(initial.weights)),
        curve,
        population.variation.mutation_scale,
        has_converged=plateau.n_no_improvement > params.n_iter_no_change,
    )


def _to_genome(weights: Weights) -> Array:
    """Flatten each layer as a matrix (units, inputs + 1), whose last column is the bias."""
    layers = [np.vstack(pair).T.ravel() for pair in zip(*weights, strict=True)]
    return np.concatenate(layers).astype(GENE)


def _to_weights(genome: Array, sizes: Sequence[int]) -> Weights:
    """Undo `_to_genome`, for layers of these sizes."""
    weights = Weights([], [])
    for n_in, n_out in pairwise(sizes):
        genes, genome = np.split(genome, [(n_in + 1) * n_out])
        weights.coefs.append(genes.reshape(n_out, -1)[:, :-1].T.copy())
        weights.intercepts.append(genes.reshape(n_out, -1)[:, -1].copy())
    return weights


class _Population:
    """Genomes and their costs. At first: the initial one, and copies with every gene mutated."""

    def __init__(
        self, pool: ThreadPool, genome: Array, initial: InitialNetwork, params: EvolutionParams
    ) -> None:
        size = int(params.population_size)
        require_memory(
            4.0 * size * (len(genome) + 8),
            f"A population of {size:,} networks of {len(genome):,} weights",
            "Use a smaller population or smaller layers, or MLPClassifier.",
        )
        self._pool = pool
        self.variation = Variation(
            bool(params.crossover), float(params.mutation_rate), initial.mutation_scale, initial.key
        )
        self._least_scale, self._most_scale = (params.mutation_scale * k for k in _SCALE_RANGE)
        self._n_survivors = min(max(1, round(params.survival * size)), size - 1)
        self.genomes, self.costs = np.empty((size, len(genome)), GENE), np.empty(size)
        self.members = self.children = np.arange(size)  # survivors first
        self._is_child = np.ones(size, bool)
        self.genomes[0] = genome
        self._breed(1, self.variation._replace(mutation_rate=1.0))

    def next_generation(self) -> None:
        """Replace the costlier members by the others' children, and adapt the mutation scale."""
        n_children, size, n_survivors = len(self.children), len(self.members), self._n_survivors
        costs = self.costs - np.fmin.reduce(self.costs, initial=0)  # `select` takes none below 0
        success = select(costs, n_survivors, self._is_child, self.members) / n_children
        self.children, scale = self.members[n_survivors:], self.variation.mutation_scale
        if n_children < size:  # in the first generation, all are children
            scale *= math.exp(_ADAPTATION * (success * size / n_survivors - _TARGET_SUCCESS))
        scale = min(max(scale, self._least_scale), self._most_scale)
        self.variation = self.variation._replace(mutation_scale=scale, key=self.variation.key + 1)
        self._breed(n_survivors, self.variation)

    def _breed(self, n_parents: int, variation: Variation) -> None:
        """Overwrite all but the first `n_parents` members with children of those."""
        parents, children = np.split(self.members, [n_parents])
        for span in slices(len(children), 10 * self.genomes.shape[1]):
            some = children[span]
            breed(self._pool, len(some), _CHUNK_MEMBERS, self.genomes, parents, some, variation)


def _guided(costs: Array, losses: Array) -> Array:
    """Return what to select by. A metric is flat nearly everywhere, and the loss leads across."""
    is_finite = np.isfinite(costs)
    if not is_finite.any() or not np.ptp(costs[is_finite]):
        return np.where(is_finite, losses, costs)
    spread, loss_spread = (own[is_finite].std() for own in (costs, losses))
    return costs + _LOSS_SHARE * spread / (loss_spread or 1) * losses


def _generations(
    population: _Population, evaluator: Evaluator, n_generations: int, random: np.random.Generator
) -> Iterator[tuple[Array, float]]:
    """After each generation, yield the best genome so far, and its cost on all rows."""
    genomes, costs, share = population.genomes, population.costs, evaluator.sampled_share
    is_sampled = share < 1
    period = math.ceil(1 / (_FULL_EVALUATION_SHARE * len(genomes) * share)) if is_sampled else 1
    period = min(period, _LONGEST_PERIOD)
    (own_costs, losses), best, lowest = np.empty((2, len(genomes))), genomes[0].copy(), math.inf
    for generation in range(n_generations):
        members = population.members if is_sampled else population.children
        sample = evaluator.sample_rows(random) if is_sampled else None
        own_costs[members], losses[members] = evaluator.costs(genomes, members, sample)
        costs[:] = _guided(own_costs, losses) if evaluator.has_metric else own_costs
        if generation % period == 0 or generation == n_generations - 1:
            fittest = int(np.nan_to_num(costs if is_sampled else own_costs, nan=np.inf).argmin())
            for member in [fittest] if generation else [0, fittest]:  # 0 may be the user's network
                if is_sampled:
                    own_costs[[member]] = evaluator.costs(genomes, np.array([member]), None)[0]
                if own_costs[member] < lowest:
                    best, lowest = genomes[member].copy(), float(own_costs[member])
        yield best, lowest
        population.next_generation()
