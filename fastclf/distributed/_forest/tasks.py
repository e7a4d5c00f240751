"""The trees of each task."""

import itertools
from collections.abc import Sequence

import numpy as np
from dask.task_spec import TaskRef

from ..._base.inputs import canonical
from ..._base.progress import Advance
from ..._base.source import Block
from ..._core.jit import Array
from ...tree._ensemble import Recipe, grow_trees
from ...tree._kernels.packed import PackedTree
from .._graph import Layer, worker_threads

MOST_TREES = 25  # that share a task's ranking, and are lost with its worker

Group = tuple[Array, list[str]]  # a task's seeds, and its worker


def groups_of(seeds: Array, most_trees: int = MOST_TREES) -> list[Group]:
    """Cut the seeds into even tasks, equally many for each thread."""
    threads = worker_threads()
    n_tasks = min(len(seeds), len(threads) * -(-len(seeds) // (len(threads) * most_trees)))
    return list(zip(np.array_split(seeds, n_tasks), itertools.cycle(threads)))


def grow(block: Block, recipe: Recipe, seeds: Array) -> list[PackedTree]:
    """Grow trees on a block that may have come over the network, and so lie unaligned."""
    return grow_trees(block._replace(X=canonical(block.X)), recipe, seeds)


def gather_trees(
    layer: Layer, tasks: Sequence[TaskRef], n_trees: int, advance: Advance
) -> list[PackedTree]:
    """Run `tasks` that grow that many trees in all, and move the bar as each one ends."""
    grown = layer.compute(tasks, tasks, lambda: advance(n_trees / len(tasks)))
    return list(itertools.chain.from_iterable(grown))
