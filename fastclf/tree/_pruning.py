"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984).

The pruned tree minimises risk + alpha × leaves, where the risk is the leaves' weighted impurity. A
node's effective alpha is the risk that its subtree saves, for each leaf that it adds. The weakest
link, the node with the least, becomes a leaf for as long as that is at most alpha.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base.slicing import slices
from .._core.jit import Array
from ._kernels.packed import LEAF, UNDEFINED, NodeArrays
from ._kernels.prune import Subtrees, prune_weakest_links
from ._tree import Tree, node_arrays, node_risks

_LEVEL_WORK = 200  # of a step, for each node above its link


def prune(tree: Tree, alpha: float) -> tuple[Tree, Array]:
    """Return the pruned tree, and the path (2, steps): each effective alpha, and the risk after."""
    size, nodes = tree.node_count, node_arrays(tree)._replace(lefts=tree.children_left.copy())
    subtrees, ancestors = Subtrees(*np.empty((3, size))), np.empty(size, np.int64)
    path, risks, n_steps = np.empty((2, size)), node_risks(tree), 0
    for span in slices(size, _LEVEL_WORK * tree.max_depth):
        n_steps = prune_weakest_links(
            nodes, risks, alpha, subtrees, ancestors, path, span.start, span.stop
        )
        if n_steps < span.stop:
            break
    return _reachable_part(tree, nodes), path[:, :n_steps]


def _reachable_part(tree: Tree, nodes: NodeArrays) -> Tree:
    """Drop the nodes below the new leaves of `nodes`, and number the rest anew."""
    depths = replace(tree, children_left=nodes.lefts).compute_node_depths()
    is_kept, is_internal = depths > 0, nodes.lefts != LEAF
    numbers = is_kept.cumsum() - 1
    changes = {
        "children_left": np.where(is_internal, numbers[nodes.lefts], LEAF),
        "children_right": np.where(is_internal, numbers[nodes.rights], LEAF),
        "feature": np.where(is_internal, tree.feature, UNDEFINED),
        "threshold": np.where(is_internal, tree.threshold, UNDEFINED),
        "missing_go_to_left": tree.missing_go_to_left * is_internal,
        "met_missing": tree.met_missing & is_internal,
        "max_depth": int(depths.max()) - 1,
        "float64_splits": [
            int(numbers[at]) for at in tree.float64_splits if is_kept[at] and is_internal[at]
        ],
    }
    fields: dict[str, Any] = {
        name: value[is_kept] if isinstance(value, np.ndarray) else value
        for name, value in (vars(tree) | changes).items()
    }
    return Tree(**fields)
