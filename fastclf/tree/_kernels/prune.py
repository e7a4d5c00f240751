"""Weakest-link pruning. `fastclf.tree._pruning` states the problem."""

import math
from typing import NamedTuple

from ..._core.jit import Array, inline, kernel
from .packed import LEAF, NodeArrays


class Subtrees(NamedTuple):
    """For each node, the subtree that it still has."""

    risks: Array  # the weighted impurity of its leaves
    n_leaves: Array
    min_alpha: Array  # the least effective alpha of its nodes


@inline
def _effective_alpha(node_risks: Array, subtrees: Subtrees, at: int) -> float:
    return (node_risks[at] - subtrees.risks[at]) / (subtrees.n_leaves[at] - 1)


@inline
def _update_subtree(nodes: NodeArrays, node_risks: Array, subtrees: Subtrees, at: int) -> None:
    """Write node `at`'s entries of `subtrees`, from those of its children."""
    left, right = nodes.lefts[at], nodes.rights[at]
    if left == LEAF:
        subtrees.risks[at], subtrees.n_leaves[at] = node_risks[at], 1
        subtrees.min_alpha[at] = math.inf
        return
    subtrees.risks[at] = subtrees.risks[left] + subtrees.risks[right]
    subtrees.n_leaves[at] = subtrees.n_leaves[left] + subtrees.n_leaves[right]
    link_alpha = _effective_alpha(node_risks, subtrees, at)
    subtrees.min_alpha[at] = min(link_alpha, subtrees.min_alpha[left], subtrees.min_alpha[right])


@kernel
def prune_weakest_links(
    nodes: NodeArrays,
    node_risks: Array,
    alpha: float,
    subtrees: Subtrees,
    ancestors: Array,
    path: Array,
    count: int,
    stop: int,
) -> int:
    """Make the weakest link a leaf, in `nodes.lefts`, while its alpha is at most `alpha`.

    Writes each step's alpha and the risk after it to `path` (2, nodes), in the columns `count` to
    `stop`, and returns the columns used. Column 0 is the whole tree's. `subtrees` lasts from
    call to call, and `ancestors` (nodes,) is scratch.
    """
    if not count:
        for at in range(len(node_risks) - 1, -1, -1):
            _update_subtree(nodes, node_risks, subtrees, at)
        path[0, 0], path[1, 0], count = 0, subtrees.risks[0], 1
    while count < stop and nodes.lefts[0] != LEAF and subtrees.min_alpha[0] <= alpha:
        link_alpha, at, depth = subtrees.min_alpha[0], 0, 0
        while True:
            ancestors[depth], left, right = at, nodes.lefts[at], nodes.rights[at]
            if _effective_alpha(node_risks, subtrees, at) == link_alpha:
                break
            at, depth = left if subtrees.min_alpha[left] == link_alpha else right, depth + 1
        nodes.lefts[at] = LEAF
        for step in range(depth, -1, -1):
            _update_subtree(nodes, node_risks, subtrees, ancestors[step])
        path[0, count], path[1, count] = max(link_alpha, path[0, count - 1]), subtrees.risks[0]
        count += 1
    return count
