"""The candidates of a search on one fold: one ranking, and one growth for those that grow alike.

A forest's seeds are the first of any larger one's, and so are its trees. Pruning follows growth.
"""

import contextlib
import copy
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from sklearn.base import clone

from .._base.sharing import Fitted, Fold, Sharing
from .._base.slicing import slices
from .._base.source import Block
from .._base.threads import concurrent_threads, run_tasks
from .._base.weights import require_some_weight
from ._ensemble import Recipe, grow_trees, pruned
from ._growth import ranked
from ._kernels.packed import PackedTree
from ._model import CONSTRAINTS, weighted_rows
from ._out_of_bag import votes
from ._ranking import Ranking
from ._scratch import affordable_trees, growth_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

# The first is the one that most grids vary.
_COMMON = tuple(dict.fromkeys(["max_depth", *CONSTRAINTS, "class_weight", "random_state"]))
_OF_TREES, _OF_FORESTS = (*_COMMON, "splitter"), (*_COMMON, "bootstrap", "max_samples")
_MOST_ROW_BYTES = 44  # of a packed tree: two nodes for each row, and a part


class _Group:
    """The candidates, which go by their numbers, and their checked rows."""

    def __init__(self, candidates: list[Any], fold: Fold) -> None:
        self.candidates, self._opened = candidates, clone(candidates[0])
        self.block: Block = self._opened._open_rows(fold.X, fold.y, fold.sample_weight)
        require_some_weight(self.block.weights)

    def model(self, number: int) -> Any:
        """Return a copy of a candidate that has met the rows."""
        model = copy.copy(self._opened)
        vars(model).update(vars(clone(self.candidates[number])))
        return model

    def alike(self, names: Iterable[str]) -> list[list[int]]:
        """Part the candidates by those parameters, in the order that needs the fewest layouts."""
        parts, n_columns = defaultdict(list), self.block.X.shape[1]
        for number, own in enumerate(self.candidates):
            # Pickles compare dicts and random states by value, and tell 1 from 1.0.
            values = pickle.dumps([getattr(own, name) for name in names])
            parts[own._resolve_max_features(n_columns), values].append(number)
        return [parts[key] for key in sorted(parts)]

    def by_alpha(self, numbers: list[int]) -> dict[float, list[int]]:
        """Part some candidates by `ccp_alpha`, in rising order."""
        parts = defaultdict(list)
        for number in numbers:
            parts[float(self.candidates[number].ccp_alpha)].append(number)
        return dict(sorted(parts.items()))

    def largest(self, numbers: Iterable[int]) -> Any:
        """Return the candidate with the most trees, of some forests."""
        return self.model(max(numbers, key=lambda own: self.candidates[own].n_estimators))


def _fit_trees(candidates: list[Any], fold: Fold) -> Iterator[Fitted]:
    """Grow trees side by side, since a single one can't keep many threads busy."""
    group = _Group(candidates, fold)
    rows = weighted_rows(group.block)
    ranking, parts = ranked(rows), group.alike({*_OF_TREES} - {"ccp_alpha"})
    n_affordable = 1 + fold.spare_bytes / growth_bytes(ranking.pool.size, rows.X)
    n_at_once = int(min(concurrent_threads(ranking.pool.size), n_affordable))

    def grow(numbers: list[int], stop: threading.Event) -> PackedTree | None:
        """Leave out class weights that are wrong, or that drop rows and so change the ranks."""
        with contextlib.suppress(ValueError):
            model = group.model(numbers[0])
            if weighted_rows(block := model._with_class_weights(rows)) is block:
                return model._grow(block, ranking, stop)
        return None

    for span in slices(len(parts), most=n_at_once):
        for numbers, nodes in zip(parts[span], _mapped(grow, parts[span], n_at_once), strict=True):
            if nodes is not None:
                yield from _prunings(group, numbers, nodes)


def _prunings(group: _Group, numbers: list[int], nodes: PackedTree) -> Iterator[Fitted]:
    """Yield the candidates of one grown tree. Each goes on pruning where the last one stopped."""
    tree = None
    for alike in group.by_alpha(numbers).values():
        for number in alike:
            model = group.model(number)
            model._keep(tree or model._unpacked(nodes))
            tree = model.tree_
            yield Fitted(number, model)


def _fit_forests(candidates: list[Any], fold: Fold) -> Iterator[Fitted]:
    group = _Group(candidates, fold)
    n_trees = max(int(own.n_estimators) for own in candidates)
    ranking, names = ranked(group.block, n_trees), {*_OF_FORESTS}
    if _MOST_ROW_BYTES * len(group.block.codes) * n_trees <= fold.spare_bytes:
        names.remove("ccp_alpha")  # since there is room to hold the trees unpruned
    for numbers in group.alike(names):
        with contextlib.suppress(ValueError):  # as of parameters that don't go together
            yield from _parts_of_a_forest(group, numbers, ranking)


def _parts_of_a_forest(group: _Group, numbers: list[int], ranking: Ranking) -> Iterator[Fitted]:
    """Yield candidates that differ only in their number of trees, and in pruning."""
    largest, by_alpha = group.largest(numbers), group.by_alpha(numbers)
    seeds, block = largest._new_seeds(0), largest._with_class_weights(group.block)
    recipe = largest._recipe(block, len(seeds))
    if len(by_alpha) > 1:
        recipe = recipe._replace(ccp_alpha=0.0)
    with largest._bar(len(seeds)) as advance:
        grown = grow_trees(block._replace(advance=advance), recipe, seeds, ranking)
    for alpha, alike in by_alpha.items():
        own = grown[: group.largest(alike).n_estimators]
        if alpha != recipe.ccp_alpha:
            own = _pruned_trees(own, block, recipe._replace(ccp_alpha=alpha), ranking.pool.size)
        trees = largest._joined(own, seeds[: len(own)], is_warm=False)
        for number in alike:
            model = group.model(number)
            n_trees = int(model.n_estimators)
            model._set_trees(trees.first(n_trees), [recipe.bootstrap._replace(n_trees=n_trees)])
            if model.oob_score:
                model._score_out_of_bag(block, votes(model._trees, model._bootstraps, block))
            yield Fitted(number, model)


def _pruned_trees(
    trees: list[PackedTree], block: Block, recipe: Recipe, n_threads: int
) -> list[PackedTree]:
    n_at_once = affordable_trees(concurrent_threads(n_threads), block.X)
    return _mapped(lambda tree, _: pruned(tree, block, recipe), trees, n_at_once)


def _mapped(
    function: Callable[[Item, threading.Event], Result], items: list[Item], n_threads: int
) -> list[Result]:
    """Return each item's result, from that many threads. A long call must watch the event."""
    results, stop = dict[int, Result](), threading.Event()

    def call(at: int) -> None:
        results[at] = function(items[at], stop)

    run_tasks(call, range(len(items)), min(n_threads, len(items)), stop)
    return [results[at] for at in range(len(items))]


TREE_SHARING = Sharing(
    _OF_TREES, "the columns' ranks, and one growth for all values of ccp_alpha", _fit_trees
)
FOREST_SHARING = Sharing(
    (*_OF_FORESTS, "n_estimators"),
    "the columns' ranks, and the trees of the largest forest",
    _fit_forests,
)
