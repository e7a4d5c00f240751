"""Trees of tags. Each set of tags grows as one class, and a fitted leaf holds each tag's weight."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from .._base.multilabel import tag_weights
from .._core.jit import Array
from ._kernels.packed import PackedTree


def set_weights(
    class_weight: Any, classes: list[Array], sets: Array, codes: Array, weights: Array
) -> Array:
    """Return the factor on each set of tags: as in scikit-learn, the product of the tags' own."""
    by_tag = tag_weights(class_weight, classes, sets, np.bincount(codes, weights, len(sets)))
    factors = np.ones(len(sets))
    for tag in np.flatnonzero((by_tag != 1).any(axis=1)):
        factors *= np.where(sets[:, tag], by_tag[tag, 1], by_tag[tag, 0])
        if (top := factors.max()) and not 1e-100 < top < 1e100:  # as with hundreds of tags
            factors /= top
    return factors


def by_tags(tree: PackedTree, sets: Any) -> PackedTree:
    """Rewrite the leaves of a tree whose classes are the rows of `sets`, which is CSR."""
    leaves = tree.nodes[tree.nodes["code"] < 0]
    is_mixed, is_last = ~leaves["code"] >= sets.shape[0], tree.part_classes < 0
    owners = np.flatnonzero(~is_mixed), np.flatnonzero(is_mixed)[is_last.cumsum() - is_last]
    classes = ~leaves["code"][~is_mixed], np.where(is_last, ~tree.part_classes, tree.part_classes)
    weights = np.concatenate([leaves["threshold"][~is_mixed], tree.part_weights])
    places = np.concatenate(owners), np.concatenate(classes)
    by_sets = sparse.csr_array((weights, places), (len(leaves), sets.shape[0]))
    return with_tag_leaves(tree.nodes, by_sets @ sets)


def with_tag_leaves(nodes: Array, weights: Any) -> PackedTree:
    """Give the leaves among `nodes` those `weights`, which are CSR (leaves, tags)."""
    is_empty = np.diff(weights.indptr) == 0  # such a leaf gets one part, of weight 0
    gaps, ends = weights.indptr[:-1][is_empty], weights.indptr[1:] + is_empty.cumsum()
    tags = np.insert(weights.indices, gaps, 0).astype(np.int32)
    tags[ends - 1] ^= -1
    nodes["code"][nodes["code"] < 0] = ~(weights.shape[1] + np.append(0, ends[:-1]))
    return PackedTree(nodes, tags, np.insert(weights.data, gaps, 0))


def tag_values(shares: Array, is_entropy: bool) -> tuple[Array, Array]:
    """Turn the shares (nodes, tags) into scikit-learn's `value` (nodes, tags, 2) and `impurity`."""
    shares = shares.clip(0, 1)
    value = np.stack([1 - shares, shares], axis=2)
    if is_entropy:
        return value, entr(value).sum(axis=2).mean(axis=1) / np.log(2)
    return value, 2 * (value[..., 0] * shares).mean(axis=1)
