"""The costs of a population, on a sample of the rows or on all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import LocalSource
from .._base.threads import TILE_WORK
from .._core.jit import Array
from .._core.parallel import ThreadPool
from .._core.simd import aligned_zeros
from .._core.tile import tile_width
from ._fitness import Fitness
from ._kernels.fitness import Architecture, PackedRows, add_costs, add_penalties, pack_rows
from ._scaling import ColumnScaling
from ._weights import ACTIVATIONS

# The noise of the search is far above this type's rounding.
GENE = np.float32
_CHUNK_MEMBERS = 4
_MOST_SCORES = 2**19  # that a metric gets at once, so that they stay in the cache
_NO_SCORES = np.empty((0, 0, 0), GENE)


class LabelledRows(NamedTuple):
    """The training data. The genomes are networks of its scaled columns."""

    source: LocalSource
    codes: Array
    weights: Array
    scaling: ColumnScaling


class Evaluator:
    """Scores networks with layers of these `sizes`, on `sample_size` rows at a time."""

    def __init__(
        self,
        pool: ThreadPool,
        sizes: Sequence[int],
        activations: Sequence[str],
        data: LabelledRows,
        fitness: Fitness,
        weight_decay: float,
        sample_size: int,
    ) -> None:
        self._pool, self._data, self._fitness = pool, data, fitness
        self.has_metric = fitness.metric is not None
        self._rows, self._ones = np.flatnonzero(data.weights), np.ones(len(data.codes))
        self._is_unseen = np.bincount(data.codes, data.weights, len(fitness.emphasis)) == 0
        self._chances = data.weights * fitness.emphasis[data.codes]
        self._strata = self._rows
        if fitness.metric:  # which needs every class in every sample
            self._strata = self._rows[np.argsort(data.codes[self._rows], stable=True)]
        self._cumulative_chances = self._chances[self._strata].cumsum()
        self._sample_size, self.sampled_share = sample_size, sample_size / len(self._rows)
        self._width = tile_width(GENE)
        n_panels = -(-sample_size // self._width)
        require_memory(4 * sample_size * sizes[0], "A sample of the rows", "Lower sample_size.")
        panels = aligned_zeros((n_panels, sizes[0] + 1, self._width), GENE)
        self._packed = PackedRows(panels, *aligned_zeros((2, n_panels, self._width), GENE))
        self._packed_rows: Array | None = None  # if that is all of some rows
        self._net = Architecture(
            np.array(sizes),
            np.array([ACTIVATIONS[name] for name in activations]),
            fitness.counts_errors,
            values=aligned_zeros((pool.size, 2, max(sizes[1:]) + 2, self._width), GENE),
        )
        self._weight_decay = 0.0 if fitness.counts_errors else float(weight_decay)

    def sample_rows(self, random: np.random.Generator) -> Array:
        """Draw a row from each equal share of the total weight, so rare, heavy rows turn up."""
        size, cumulative = self._sample_size, self._cumulative_chances
        quantiles = (np.arange(size) + random.random(size)) / size
        return self._strata[np.searchsorted(cumulative[:-1], quantiles * cumulative[-1], "right")]

    def costs(self, genomes: Array, members: Array, sample: Array | None) -> tuple[Array, Array]:
        """Return the members' costs, and their penalised log losses or errors. None is all rows."""
        fitness, data, means = self._fitness, self._data, np.zeros(len(genomes))
        rows, loss_weights = (self._rows, self._chances) if sample is None else (sample, self._ones)
        costs = np.empty(len(members))
        if fitness.metric is None:
            self._add_sums(genomes, members, rows, loss_weights, means, _NO_SCORES)
        else:
            codes, n_classes = data.codes[rows], len(fitness.emphasis)
            weights = data.weights[rows] if sample is None else 1 / fitness.emphasis[codes]
            for span in slices(len(members), most=_MOST_SCORES / (n_classes * len(rows))):
                scores = np.empty((span.stop - span.start, n_classes, len(rows)), GENE)
                self._add_sums(genomes, members[span], rows, loss_weights, means, scores)
                self._rule_out_unseen(scores)
                costs[span] = fitness.cost(fitness.metric(self._pool, scores, codes, weights))
        means /= loss_weights[rows].sum()
        add_penalties(self._pool, len(members), 64, genomes, members, self._weight_decay, means)
        if fitness.metric is None:
            return means[members], means[members]
        costs[~np.isfinite(means[members])] = np.nan
        return costs, means[members]

    def _rule_out_unseen(self, scores: Array) -> None:
        """The model never predicts a class that had no weight. Of two, one has no unit."""
        if self._is_unseen.any() and len(self._is_unseen) > 2:
            scores[:, self._is_unseen] = -1e30
        elif self._is_unseen.any():
            scores[:, 1] = 1 if self._is_unseen[0] else -1

    def _add_sums(
        self,
        genomes: Array,
        members: Array,
        rows: Array,
        weights: Array,
        sums: Array,
        scores: Array,
    ) -> None:
        """Add the members' weighted log losses or errors to `sums`, and fill any `scores`."""
        pool, data = self._pool, self._data
        for block in slices(len(rows), 0, most=self._sample_size):
            n_panels = -(-(block.stop - block.start) // self._width)
            if rows is not self._packed_rows:
                X, own, *labels = data.source.gather(rows[block], data.codes, weights)
                scaled = X, data.scaling.centre, 1 / data.scaling.units
                pack_rows(pool, n_panels, 2, *scaled, *labels, own, self._packed)
                self._packed_rows = rows if len(rows) <= self._sample_size else None
            packed = PackedRows(*(array[:n_panels] for array in self._packed))
            for span in slices(len(members), TILE_WORK * packed.codes.size * genomes.shape[1]):
                some, results = members[span], (sums, scores[span], block.start)
                add_costs(
                    pool, len(some), _CHUNK_MEMBERS, self._net, genomes, some, packed, *results
                )
