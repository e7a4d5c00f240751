"""A fitted tree in 16 bytes a node, and the way there from growth and on to scikit-learn's arrays.

The nodes are in preorder, so a left child follows its parent. Only leaves hold what training saw,
and only those of several classes hold more than one weight. All else follows from them. A leaf's
tags are held as classes are, though their weights need not sum to its own.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.jit import Array, inline, kernel
from .state import TIE, Builder, xlogx

LEAF, UNDEFINED = -1, -2  # as scikit-learn marks a leaf's children, and its column

PACKED = np.dtype(
    [
        ("threshold", np.float64),  # in a leaf, its weight
        # `column << FLAG_BITS | flags`. In a leaf it is `~class`, or for several classes
        # `~(n_classes + the place of its first part)`.
        ("code", np.int32),
        ("right", np.uint32),  # how far on the right child is. In a leaf, its number of rows.
    ]
)
FLAG_BITS, MISSING_LEFT, MET_MISSING, NEEDS_FLOAT64 = 3, 1, 2, 4
MOST_COLUMNS = 2 ** (31 - FLAG_BITS)


class PackedTree(NamedTuple):
    """One tree. A leaf of several classes has a part for each."""

    nodes: Array
    part_classes: Array  # int32. A leaf's last is `~class`.
    part_weights: Array


class NodeArrays(NamedTuple):
    """What sends a row down a `Tree`. Each array is (nodes,)."""

    lefts: Array
    rights: Array
    columns: Array
    thresholds: Array
    missing_left: Array


class NodeFacts(NamedTuple):
    """What training saw at a `Tree`'s nodes. Each array is (nodes,)."""

    met_missing: Array
    impurities: Array
    n_rows: Array
    weights: Array


@kernel
def list_in_preorder(nodes: Array, stack: Array, preorder: Array) -> tuple[int, int]:
    """Write the nodes' numbers to `preorder`. Return how many there are, and their leaves' parts.

    Each node's `next` becomes its position in that list. `stack` is scratch.
    """
    stack[0], size, count, n_parts = 0, 1, 0, 0
    while size:
        size -= 1
        node = nodes[stack[size]]
        preorder[count], node.next, count = stack[size], count, count + 1
        if node.middle:
            stack[size], stack[size + 1], size = 2 * node.middle + 1, 2 * node.middle, size + 2
        elif node.n_classes > 1:
            n_parts += node.n_classes
    return count, n_parts


@inline
def _write_parts(builder: Builder, rows: Array, unit: float, tree: PackedTree, first: int) -> int:
    """Write a leaf's parts from the `first` on, and return their end."""
    places, end = builder.splitter.scratch.own_labels[0], first
    for row in rows:
        label = builder.labels[row]
        if places[label] < 0:
            places[label], tree.part_classes[end], tree.part_weights[end] = end, label, 0
            end += 1
        tree.part_weights[places[label]] += builder.weights[row] * unit
    for label in tree.part_classes[first:end]:
        places[label] = -1
    tree.part_classes[end - 1] = ~tree.part_classes[end - 1]
    return end


@kernel
def pack_nodes(builder: Builder, preorder: Array, unit: float, tree: PackedTree) -> None:
    """Fill the `tree` from the listed nodes, whose weights are in multiples of `unit`."""
    rows, n_classes, n_parts = builder.splitter.samples.rows, builder.splitter.scratch.n_classes, 0
    for at, out in enumerate(tree.nodes):
        node = builder.nodes[preorder[at]]
        if node.middle:
            left, right = builder.nodes[2 * node.middle], builder.nodes[2 * node.middle + 1]
            # If training met no missing value here, one in a query goes to the heavier child.
            flags = MISSING_LEFT * (2 * left.weight > node.weight * (1 + TIE))
            if node.met_missing:
                flags = MET_MISSING | MISSING_LEFT * node.missing_left
            out.threshold, out.right = node.threshold, right.next - at
            out.code = node.column << FLAG_BITS | flags | NEEDS_FLOAT64 * node.needs_float64
            continue
        out.threshold, out.right = node.weight * unit, node.stop - node.start
        if node.n_classes == 1:
            out.code = ~np.int64(builder.labels[rows[node.start]])
        else:
            out.code = ~(n_classes + n_parts)
            n_parts = _write_parts(builder, rows[node.start : node.stop], unit, tree, n_parts)


@inline
def add_leaf(tree: PackedTree, at: int, divisor: float, sums: Array) -> None:
    """Add the weight of each of a leaf's classes, over the `divisor`, to `sums` (classes,)."""
    code = ~np.int64(tree.nodes[at].code)
    if code < len(sums):
        sums[np.uint64(code)] += tree.nodes[at].threshold / divisor
        return
    part = code - len(sums)
    while tree.part_classes[part] >= 0:
        sums[tree.part_classes[part]] += tree.part_weights[part] / divisor
        part += 1
    sums[~tree.part_classes[part]] += tree.part_weights[part] / divisor


@inline
def _finish(at: int, is_entropy: bool, facts: NodeFacts, shares: Array) -> None:
    """Turn a node's class weights into shares, and write its impurity."""
    own, terms = shares[at], 0.0
    for label in range(len(own)):
        own[label] /= facts.weights[at]
        terms += xlogx(own[label]) if is_entropy else own[label] ** 2
    facts.impurities[at] = max(0.0, 0 - terms / math.log(2) if is_entropy else 1 - terms)


@kernel
def unpack_nodes(
    tree: PackedTree,
    span: tuple[int, int],
    is_entropy: bool,
    out: NodeArrays,
    facts: NodeFacts,
    shares: Array,
) -> None:
    """Write a span of the nodes, after all later ones. `shares` (nodes, classes) are zeros."""
    for at in range(span[1] - 1, span[0] - 1, -1):
        node = tree.nodes[at]
        if node.code < 0:
            out.lefts[at], out.rights[at], out.missing_left[at] = LEAF, LEAF, 0
            out.columns[at], out.thresholds[at], facts.met_missing[at] = UNDEFINED, UNDEFINED, False
            facts.n_rows[at], facts.weights[at] = node.right, node.threshold
            add_leaf(tree, at, 1.0, shares[at])
            continue
        left, right = at + 1, at + np.int64(node.right)
        out.lefts[at], out.rights[at], out.missing_left[at] = left, right, node.code & MISSING_LEFT
        out.columns[at], out.thresholds[at] = node.code >> FLAG_BITS, node.threshold
        facts.met_missing[at] = node.code & MET_MISSING != 0
        facts.n_rows[at] = facts.n_rows[left] + facts.n_rows[right]
        facts.weights[at] = facts.weights[left] + facts.weights[right]
        for label in range(shares.shape[1]):
            shares[at, label] = shares[left, label] + shares[right, label]
        _finish(left, is_entropy, facts, shares)
        _finish(right, is_entropy, facts, shares)
    if not span[0]:
        _finish(0, is_entropy, facts, shares)


@kernel
def measure_depth(nodes: Array, depths: Array) -> int:
    """Return the most splits above any leaf of one packed tree. `depths` (nodes,) is scratch."""
    depths[0] = most = 0
    for at, node in enumerate(nodes):
        most = max(most, depths[at])
        if node.code >= 0:
            depths[at + 1] = depths[at + np.int64(node.right)] = depths[at] + 1
    return most
