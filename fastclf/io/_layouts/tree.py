"""Decision trees and forests."""

import numpy as np

from ... import tree
from ...tree._bootstrap import Bootstrap
from ...tree._kernels.packed import FLAG_BITS, PackedTree
from ...tree._tree import Tree, forms_a_tree
from ...tree._trees import Trees
from .._schema import (
    NUMBER,
    Sizes,
    array,
    both,
    doubles,
    each,
    indices,
    instance,
    integer,
    non_negative,
    optional,
    record,
    when,
)
from .shared import CLASSES_OR_TAGS, Header, Layout, Migrations, has_tags

_LABELS: Layout = CLASSES_OR_TAGS | {
    "n_classes_": when(has_tags, indices("c", least=1, below=lambda _: 3), integer("c")),
    "n_outputs_": when(has_tags, integer("c"), integer(1)),
}


def _is_a_tree(own: Tree, sizes: Sizes) -> bool:
    internal = np.flatnonzero(own.children_left >= 0)
    lefts, rights = own.children_left[internal], own.children_right[internal]
    has_columns = bool((own.feature[internal] >= 0).all())
    has_splits = max(own.float64_splits, default=0) < sizes["nodes"]
    return has_columns and has_splits and forms_a_tree(internal, lefts, rights, sizes["nodes"])


_TREE: Layout = _LABELS | {
    "max_features_": integer(least=1),
    "tree_": both(
        record(
            Tree,
            n_features=integer("d"),
            children_left=indices("nodes", least=-1),
            children_right=indices("nodes", least=-1),
            feature=indices("nodes", least=-2, below=lambda sizes: sizes["d"]),
            threshold=doubles("nodes", finite=False),
            missing_go_to_left=array(np.uint8, "nodes"),
            met_missing=array(bool, "nodes"),
            impurity=non_negative("nodes"),
            n_node_samples=indices("nodes"),
            weighted_n_node_samples=non_negative("nodes"),
            value=when(has_tags, non_negative("nodes", "c", 2), non_negative("nodes", 1, "c")),
            max_depth=integer(),
            float64_splits=both(instance(list), each(integer())),
        ),
        _is_a_tree,
    ),
}


def _are_trees(own: Trees, sizes: Sizes) -> bool:
    """Check each tree, so that every walk ends in a leaf whose classes exist."""
    starts, ends = own.starts, (len(own.nodes), len(own.part_classes))
    if starts[0].any() or tuple(starts[-1]) != ends or (np.diff(starts, axis=0) < (1, 0)).any():
        return False
    return all(_is_packed(own.tree(number), sizes) for number in range(len(own.seeds)))


def _is_packed(own: PackedTree, sizes: Sizes) -> bool:
    (nodes, parts, _), is_leaf = own, own.nodes["code"] < 0
    internal, weights = np.flatnonzero(~is_leaf), nodes["threshold"][is_leaf]
    return bool(
        forms_a_tree(internal, internal + 1, internal + nodes["right"][internal], len(nodes))
        and (nodes["code"] >> FLAG_BITS < sizes["d"]).all()
        and (~nodes["code"] < sizes["c"] + len(parts)).all()
        and ((weights > 0) & (weights < np.inf)).all()
        and (parts[-1:] < 0).all()
    )


def _is_of_all_trees(bootstraps: list[Bootstrap], sizes: Sizes) -> bool:
    return sum(own.n_trees for own in bootstraps) == sizes["trees"] and all(
        len(own.totals) in (0, own.n_rows) and (own.n_rows or not own.n_draws) for own in bootstraps
    )


_FOREST: Layout = _LABELS | {
    "_trees": both(
        record(
            Trees,
            nodes=array(np.int64, None, 2),
            part_classes=both(
                array(np.int32, "parts"),
                lambda value, sizes: bool(((-sizes["c"] <= value) & (value < sizes["c"])).all()),
            ),
            part_weights=non_negative("parts"),
            seeds=both(indices("trees", below=lambda _: 2**32), lambda value, _: len(value) > 0),
            starts=array(np.int64, lambda sizes: sizes["trees"] + 1, 2),
            by_entropy=array(np.bool_, "trees"),
            n_columns=integer("d"),
            n_classes=integer("c"),
            has_tags=lambda value, sizes: value is has_tags(sizes),
        ),
        _are_trees,
    ),
    "_bootstraps": both(
        each(
            record(
                Bootstrap,
                n_trees=integer(least=1),
                n_rows=integer(most=2**53),
                n_draws=integer(most=2**32),
                totals=non_negative(None),
            )
        ),
        _is_of_all_trees,
    ),
    "oob_score_": optional(NUMBER),
    "oob_decision_function_": optional(
        when(has_tags, non_negative(None, 2, "c"), non_negative(None, "c"))
    ),
}


def _add_no_float64_splits(header: Header) -> None:
    if state := header["state"]:
        state["tree_"]["record"][1]["float64_splits"] = []


MIGRATIONS: Migrations = {(tree.DecisionTreeClassifier, 2): _add_no_float64_splits}
RECORDS: dict[str, type] = {"tree": Tree, "trees": Trees, "bootstrap": Bootstrap}
LAYOUTS: dict[type, Layout] = {
    tree.DecisionTreeClassifier: _TREE,
    tree.ExtraTreeClassifier: _TREE,
    tree.RandomForestClassifier: _FOREST,
    tree.ExtraTreesClassifier: _FOREST,
}
