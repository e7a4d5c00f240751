"""Growing trees side by side on shared ranks. The last few get several threads each."""

import threading
from typing import NamedTuple

import numpy as np

from .._base.memory import require_memory
from .._base.source import Block
from .._base.threads import concurrent_threads, run_tasks
from .._core.jit import Array
from ._bootstrap import Bootstrap
from ._growth import Grower, ranked
from ._kernels.packed import PackedTree
from ._kernels.state import Columns, TreeParams
from ._model import root_seed, unit_of
from ._pruning import prune
from ._ranking import Ranking
from ._scratch import affordable_trees
from ._tags import set_weights
from ._tree import packed, unpacked


class Recipe(NamedTuple):
    """How a forest grows each of its trees."""

    params: TreeParams
    max_leaf_nodes: int | None
    ccp_alpha: float
    bootstrap: Bootstrap
    balances: bool  # whether the classes of each sample are made to weigh the same


def grow_trees(
    block: Block, recipe: Recipe, seeds: Array, ranking: Ranking | None = None
) -> list[PackedTree]:
    """Grow a tree for each seed. The block's bar moves by trees."""
    ranking = ranking or ranked(block, len(seeds))
    columns = ranking.columns(recipe.params.max_features)
    n_threads = concurrent_threads(ranking.pool.size)
    n_at_once = affordable_trees(n_threads, block.X)
    n_even, trees = len(seeds) - len(seeds) % n_at_once, []
    for own in seeds[:n_even], seeds[n_even:]:
        if n_tasks := min(len(own), n_at_once):
            trees += _side_by_side(block, columns, recipe, own, n_tasks, -(-n_threads // n_tasks))
    return trees


def _side_by_side(
    block: Block, columns: Columns, recipe: Recipe, seeds: Array, n_tasks: int, n_workers: int
) -> list[PackedTree]:
    trees, idle, stop = dict[int, PackedTree](), list[Grower](), threading.Event()
    random, roots = np.random.RandomState(0), []
    for seed in seeds:  # as a tree of that `random_state` draws it
        random.seed(seed)
        roots.append(root_seed(random))

    def grow(number: int) -> None:
        try:
            grower = idle.pop()
        except IndexError:
            grower = Grower(n_workers, block, columns, recipe.params, stop)
        unit = _write_weights(block, recipe, seeds[number], grower.weights)
        tree = grower.grow(roots[number], recipe.max_leaf_nodes, unit)
        idle.append(grower)
        if recipe.ccp_alpha:
            tree = pruned(tree, block, recipe)
        if not number:  # all trees will be about as large, and are held twice as they are joined
            need = 2 * len(seeds) * sum(own.nbytes for own in tree)
            require_memory(need, "The forest", "Use fewer or smaller trees.")
        trees[number] = tree
        block.advance(1)

    run_tasks(grow, range(len(seeds)), n_tasks, stop)
    return [trees[number] for number in range(len(seeds))]


def pruned(tree: PackedTree, block: Block, recipe: Recipe) -> PackedTree:
    """Prune a tree that grew on the `block`."""
    sets, is_entropy = block.label_sets, recipe.params.is_entropy
    n_classes = block.n_classes if sets is None else sets.shape[1]
    whole = unpacked(tree, block.X.shape[1], n_classes, is_entropy, sets is not None)
    return packed(prune(whole, recipe.ccp_alpha)[0])


def _write_weights(block: Block, recipe: Recipe, seed: int, out: Array) -> float:
    """Write the rows' weights in one tree, and return their unit."""
    if not recipe.bootstrap.n_draws:
        np.divide(block.weights, unit := unit_of(block.weights), out=out)
        return unit
    recipe.bootstrap.write_counts(seed, out)
    if recipe.balances and (sets := block.label_sets) is not None:
        classes = [np.arange(2)] * sets.shape[1]
        out *= set_weights("balanced", classes, sets, block.codes, out)[block.codes]
        out /= (unit := unit_of(out))
        return unit
    if recipe.balances:
        sums = np.bincount(block.codes, out)
        out *= (sums.sum() / np.count_nonzero(sums) / np.maximum(sums, 1))[block.codes]
    return 1.0
