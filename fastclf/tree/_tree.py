"""A fitted tree, as scikit-learn's arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._base.inputs import FLOATS, as_rows, canonical, refuse_masked_or_corrupt, require_finite
from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.sparse_interface import in_sparse_interface
from .._base.threads import pool_for
from .._core.jit import Array, read_only
from .._core.rows import Matrix, values_of
from ._kernels.apply import SET_ROWS, apply_dense, apply_sparse
from ._kernels.packed import (
    FLAG_BITS,
    LEAF,
    MET_MISSING,
    MISSING_LEFT,
    NEEDS_FLOAT64,
    PACKED,
    NodeArrays,
    NodeFacts,
    PackedTree,
    measure_depth,
    unpack_nodes,
)
from ._tags import tag_values, with_tag_leaves

_NODE_DTYPES = np.int64, np.int64, np.int64, np.float64, np.uint8  # of `NodeArrays`
_CHUNK_ROWS = 128
_MOST_BUCKETS, _SEARCH_VALUES = 2**13, 8  # a search takes as long as hashing so many values
_STEP_WORK = 50  # of taking a row down one level


@dataclass(eq=False, repr=False)
class Tree:
    """The nodes, in preorder. A row goes left if its `feature` is at most the `threshold`."""

    n_features: int
    children_left: Array  # -1 in a leaf
    children_right: Array
    feature: Array  # -2 in a leaf
    threshold: Array
    missing_go_to_left: Array
    met_missing: Array  # whether any training row was missing at the split
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    value: Array  # (nodes, 1, classes) or (nodes, tags, 2): each class's share of the weight
    max_depth: int
    float64_splits: list[int]  # the best splits that part two values which float32 would merge

    @property
    def n_outputs(self) -> int:
        return int(self.value.shape[1])

    @property
    def node_count(self) -> int:
        return len(self.children_left)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.children_left == LEAF))

    @property
    def max_n_classes(self) -> int:
        return int(self.value.shape[2])

    @property
    def n_classes(self) -> Array:
        return np.full(self.n_outputs, self.max_n_classes)

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The leaves.
        """
        refuse_masked_or_corrupt(X)
        X = check_array(X, accept_sparse="csr", dtype=FLOATS, ensure_all_finite="allow-nan")
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the tree has {self.n_features}.")
        return find_leaves(self, canonical(X), None)

    def decision_path(self, X: Any) -> Any:
        """Mark the nodes that each row passes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            Ones, as CSR.
        """
        return decision_paths(self, self.apply(X))

    def predict(self, X: Any) -> Array:
        """Return the `value` of each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_tags, 2)
            Each class's share of the weight.
        """
        values = self.value[self.apply(X)]
        return values if self.n_outputs > 1 else values[:, 0]

    def compute_node_depths(self) -> Array:
        """Return each node's depth.

        Returns
        -------
        ndarray of shape (n_nodes,)
            The depths. The root's is 1.
        """
        depths, level, depth = np.zeros(self.node_count, np.intp), np.zeros(1, np.intp), 1
        while len(level):
            depths[level], depth = depth, depth + 1
            internal = level[self.children_left[level] != LEAF]
            level = np.concatenate([self.children_left[internal], self.children_right[internal]])
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Sum the decrease in weighted impurity over each column's splits.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to divide the sums by their total.

        Returns
        -------
        ndarray of shape (n_features,)
            The importances.
        """
        risks, internal = node_risks(self), np.flatnonzero(self.children_left != LEAF)
        lefts, rights = self.children_left[internal], self.children_right[internal]
        gains = np.maximum(risks[internal] - risks[lefts] - risks[rights], 0)
        sums = np.bincount(self.feature[internal], gains, self.n_features).astype(float)
        return sums / (sums.sum() or 1) if normalize else sums


def unpacked(
    tree: PackedTree, n_columns: int, n_classes: int, is_entropy: bool, has_tags: bool
) -> Tree:
    """Work out all of scikit-learn's arrays. If it `has_tags`, `n_classes` counts those."""
    size, tree = len(tree.nodes), PackedTree(*map(read_only, tree))
    cure = "Limit the tree with max_leaf_nodes, and check that y holds labels and not IDs."
    require_memory(
        8 * size * n_classes * (1 + 5 * has_tags), f"A tree of {n_classes:,} classes", cure
    )
    arrays = NodeArrays(*(np.empty(size, dtype) for dtype in _NODE_DTYPES))
    facts = NodeFacts(*(np.empty(size, dtype) for dtype in (bool, float, np.intp, float)))
    shares, depth = np.zeros((size, n_classes)), measure_depth(tree.nodes, arrays.lefts)
    for span in reversed([*slices(size, 200 * (n_classes + 1))]):
        unpack_nodes(tree, (span.start, span.stop), is_entropy, arrays, facts, shares)
    float64_splits = np.flatnonzero(np.maximum(tree.nodes["code"], 0) & NEEDS_FLOAT64).tolist()
    value = shares[:, None]
    if has_tags:
        value, facts.impurities[:] = tag_values(shares, is_entropy)
    return Tree(n_columns, *arrays, *facts, value, depth, float64_splits)


def packed(tree: Tree) -> PackedTree:
    """Do the reverse. The arrays may have been edited, so they are checked."""
    lefts, rights, columns, thresholds, missing_left = node_arrays(tree)
    internal, leaves = np.flatnonzero(lefts != LEAF), np.flatnonzero(lefts == LEAF)
    shares, weights = tree.value[leaves, 0], tree.weighted_n_node_samples[leaves]
    if not (
        np.array_equal(lefts[internal], internal + 1)
        and forms_a_tree(internal, lefts[internal], rights[internal], len(lefts))
        and ((columns >= 0) & (columns < tree.n_features))[internal].all()
        and (shares > 0).any(axis=1).all()
        and weights.all()
    ):
        raise ValueError("The arrays of tree_ are no longer those of a tree in preorder.")
    nodes = np.empty(len(lefts), PACKED)
    nodes["threshold"], nodes["right"] = thresholds, rights - np.arange(len(lefts))
    nodes["code"] = (
        columns << FLAG_BITS | MET_MISSING * tree.met_missing | MISSING_LEFT * (missing_left != 0)
    )
    nodes["code"][tree.float64_splits] |= NEEDS_FLOAT64
    nodes["threshold"][leaves], nodes["right"][leaves] = weights, tree.n_node_samples[leaves]
    nodes["code"][leaves] = ~shares.argmax(axis=1)
    if tree.n_outputs > 1:
        return with_tag_leaves(nodes, sparse.csr_array(tree.value[leaves, :, 1] * weights[:, None]))
    counts = np.count_nonzero(shares, axis=1)
    is_mixed = counts > 1
    owners, classes = np.nonzero(shares * is_mixed[:, None])
    part_weights, ends = shares[owners, classes] * weights[owners], counts[is_mixed].cumsum()
    classes[ends - 1] ^= -1
    nodes["code"][leaves[is_mixed]] = ~(shares.shape[1] + ends - counts[is_mixed])
    return PackedTree(nodes, classes.astype(np.int32), part_weights)


def forms_a_tree(parents: Array, lefts: Array, rights: Array, n_nodes: int) -> bool:
    """Tell whether there is a root, and every other node has one parent, which comes before it."""
    children = np.array([lefts, rights])
    has_one_parent = np.array_equal(np.sort(children, axis=None), np.arange(1, n_nodes))
    return n_nodes > 0 and has_one_parent and bool((children > parents).all())


def node_risks(tree: Tree) -> Array:
    """Return each node's impurity, times its share of all weight."""
    return tree.impurity * (tree.weighted_n_node_samples / tree.weighted_n_node_samples[0])


def node_arrays(tree: Tree) -> NodeArrays:
    """View the arrays, which users may have replaced, in the types and shape that kernels trust."""
    nodes = NodeArrays(
        lefts=read_only(np.ascontiguousarray(tree.children_left, np.int64)),
        rights=read_only(np.ascontiguousarray(tree.children_right, np.int64)),
        columns=read_only(np.ascontiguousarray(tree.feature, np.int64)),
        thresholds=read_only(np.ascontiguousarray(tree.threshold, np.float64)),
        missing_left=read_only(np.ascontiguousarray(tree.missing_go_to_left, np.uint8)),
    )
    if {array.shape for array in nodes} != {(max(1, len(tree.value)),)}:
        raise ValueError("The arrays of tree_ must all have the same shape.")
    return nodes


def find_leaves(tree: Tree, X: Matrix, n_jobs: int | None) -> Array:
    """Return each row's leaf. It notices infinity in `X`, which needs no check of its own."""
    leaves, rows = np.empty(X.shape[0], np.intp), as_rows(X)
    pool = pool_for(n_jobs, X.size + _STEP_WORK * len(leaves) * min(20, tree.max_depth))
    nodes, values = node_arrays(tree), values_of(rows)
    if isinstance(X, np.ndarray):
        apply, size, scratch = (
            apply_dense,
            _CHUNK_ROWS,
            np.empty((pool.size, _CHUNK_ROWS), np.uint64),
        )
    else:
        # The hash table spares binary searches, but a long row needs few in a shallow tree.
        pays = _SEARCH_VALUES * tree.max_depth * len(leaves) > X.nnz
        n_buckets = min(_MOST_BUCKETS, 1 << int(X.shape[1]).bit_length()) if pays else 1
        scratch = np.zeros((pool.size, 2 * SET_ROWS + n_buckets), np.int64)
        apply, size = apply_sparse, SET_ROWS
    work = (X.size / len(leaves) + _STEP_WORK * tree.max_depth) / pool.size
    for span in slices(len(leaves), work, multiple=size * pool.size):
        apply(pool, span.stop - span.start, size, nodes, rows, values, span.start, scratch, leaves)
    if leaves[leaves.argmin()] < 0:  # for a few rows, several times as fast as `min`
        require_finite(X, n_jobs, allow_nan=True)
        raise ValueError("The arrays of tree_ name a child or a feature that doesn't exist.")
    return leaves


def decision_paths(tree: Tree, leaves: Array) -> Any:
    """Return a CSR matrix (rows, nodes), with ones from the root to each row's leaf."""
    parents = np.zeros(tree.node_count, np.intp)
    internal = np.flatnonzero(tree.children_left != LEAF)
    parents[tree.children_left[internal]] = parents[tree.children_right[internal]] = internal
    starts = np.append(0, tree.compute_node_depths()[leaves].cumsum())
    require_memory(20 * starts[-1], "The paths", "Pass fewer rows at a time.")
    indices, positions, nodes = np.empty(starts[-1], np.intp), starts[1:] - 1, leaves
    while len(nodes):
        indices[positions] = nodes
        positions, nodes = positions[nodes > 0] - 1, parents[nodes[nodes > 0]]
    shape = len(leaves), len(parents)
    return in_sparse_interface(sparse.csr_matrix((np.ones_like(indices), indices, starts), shape))
