"""The fitted tree's arrays, and the numbering of its nodes in preorder."""

from typing import NamedTuple

from ..._core.jit import Array, inline, kernel
from ..._core.parallel import Chunk, chunked

LEAF, UNDEFINED = -1, -2


class NodeArrays(NamedTuple):
    """What sends a row down a fitted tree. Each array is (nodes,)."""

    lefts: Array
    rights: Array
    columns: Array
    thresholds: Array
    missing_left: Array


class NodeFacts(NamedTuple):
    """What training saw at the nodes. Each array is (nodes,)."""

    met_missing: Array
    impurities: Array
    n_rows: Array
    weights: Array


@kernel
def list_in_preorder(nodes: Array, stack: Array, preorder: Array) -> tuple[int, int]:
    """Write the nodes' numbers to `preorder`. Return how many there are, and their most depth.

    Each node's `next` becomes its position in that list. `stack` is scratch.
    """
    stack[0], size, count, depth = 0, 1, 0, 0
    while size:
        size -= 1
        node = nodes[stack[size]]
        preorder[count], node.next, count = stack[size], count, count + 1
        depth = max(depth, node.depth)
        if node.middle:
            stack[size], stack[size + 1], size = 2 * node.middle + 1, 2 * node.middle, size + 2
    return count, depth


@chunked
def copy_nodes(
    chunk: Chunk,
    nodes: Array,
    preorder: Array,
    labels: Array,
    weights: Array,
    out: NodeArrays,
    facts: NodeFacts,
    shares: Array,
) -> None:
    """Write a chunk of the listed nodes, and to `shares` (nodes, classes) the leaves' weights."""
    for at in range(chunk.start, chunk.stop):
        node = nodes[preorder[at]]
        facts.met_missing[at], facts.impurities[at] = node.met_missing, node.impurity
        facts.n_rows[at], facts.weights[at] = node.stop - node.start, node.weight
        for label in range(shares.shape[1]):
            shares[at, label] = 0
        if node.middle:
            out.lefts[at], out.rights[at] = at + 1, nodes[2 * node.middle + 1].next
            out.columns[at], out.thresholds[at] = node.column, node.threshold
            out.missing_left[at] = node.missing_left
        else:
            out.lefts[at], out.rights[at], out.missing_left[at] = LEAF, LEAF, 0
            out.columns[at], out.thresholds[at] = UNDEFINED, UNDEFINED
            for position in range(node.start, node.stop):
                shares[at, labels[position]] += weights[position]


@inline
def _divide(values: Array, divisor: float) -> None:
    for i in range(len(values)):
        values[i] /= divisor


@kernel
def merge_shares(rights: Array, weights: Array, shares: Array, start: int, stop: int) -> None:
    """Sum the leaves' class weights into the nodes above, from `stop` back, as shares."""
    for at in range(stop - 1, start - 1, -1):
        if rights[at] != LEAF:
            own, left, right = shares[at], shares[at + 1], shares[rights[at]]
            for label in range(len(own)):
                own[label] = left[label] + right[label]
            _divide(left, weights[at + 1])
            _divide(right, weights[rights[at]])
    if not start:
        _divide(shares[0], weights[0])
