"""Growing trees where no worker has room for all rows.

Lay the rows' weights end to end. A tree's draws are points on that line, the same as in a local
fit. Each chunk is sent the points that fall on its stretch, and returns the rows under them. So the
order of the rows can't skew a sample. A pass through the chunks serves one task on each thread.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.progress import Advance
from ..._base.source import Block
from ..._core.jit import Array
from ...tree._bootstrap import Drawn, fractions
from ...tree._ensemble import Recipe
from ...tree._kernels.packed import PackedTree
from .._chunks import by_chunk
from .._graph import worker_threads
from .._source import DaskSource
from .tasks import MOST_TREES, Group, gather_trees, groups_of, grow


def grow_on_samples(
    source: DaskSource, recipe: Recipe, seeds: Array, samples_by_task: int, advance: Advance
) -> list[PackedTree]:
    """Grow a tree for each seed."""
    groups, n_threads = groups_of(seeds, min(samples_by_task, MOST_TREES)), len(worker_threads())
    passes = (groups[at : at + n_threads] for at in range(0, len(groups), n_threads))
    return [tree for own in passes for tree in _grow_in_one_pass(source, recipe, own, advance)]


def _grow_in_one_pass(
    source: DaskSource, recipe: Recipe, groups: list[Group], advance: Advance
) -> list[PackedTree]:
    layer, chunks = source.layer("draw"), np.flatnonzero(source.chunk_weights)
    ends, n_draws = source.chunk_weights[chunks].cumsum(), recipe.bootstrap.n_draws
    points = [layer.add(_points, seeds, n_draws, ends, near=home) for seeds, home in groups]
    drawn = [
        source.add(layer, chunk, _draw, *(layer.add(operator.getitem, own, at) for own in points))
        for at, chunk in enumerate(chunks.tolist())
    ]
    tasks, task = [], functools.partial(_grow, recipe)
    for at, (seeds, home) in enumerate(groups):
        pieces = (layer.add(operator.getitem, own, at) for own in drawn)
        tasks.append(layer.add(task, seeds, *pieces, near=home))
    return gather_trees(layer, tasks, sum(len(seeds) for seeds, _ in groups), advance)


def _points(seeds: Array, n_draws: int, ends: Array) -> list[Sequence[Array]]:
    """Return, for each chunk, each tree's points on it."""
    by_tree = (by_chunk(np.sort(fractions(seed, n_draws)) * ends[-1], ends) for seed in seeds)
    return list(zip(*by_tree, strict=True))


def _draw(*arguments: Any) -> list[list[Block]]:
    """Take each task's points and a chunk. Return each tree's rows, weighted by their draws."""
    *by_task, block = arguments
    weighted = np.flatnonzero(block.weights)
    bounds = block.weights[weighted[:-1]].cumsum()

    def rows_under(points: Array) -> Block:
        places, counts = np.unique(bounds.searchsorted(points, "right"), return_counts=True)
        return block.take(weighted[places])._replace(weights=counts.astype(float))

    return [list(map(rows_under, by_tree)) for by_tree in by_task]


def _grow(recipe: Recipe, seeds: Array, *pieces: list[Block]) -> list[PackedTree]:
    trees = []
    for at, own in enumerate(zip(*pieces, strict=True)):
        sample = Block.joined(own)
        drawn = Drawn.of_counts(sample.weights)
        trees += grow(sample, recipe._replace(bootstrap=drawn), seeds[at : at + 1])
    return trees
