"""A tree as text."""

import math
from collections.abc import Callable, Mapping, Set, Sized
from typing import Any

import numpy as np

from .._base import constraints
from .._base.state import require_fitted
from .._core.jit import Array
from ._classifier import DecisionTreeClassifier
from ._kernels.packed import LEAF
from ._tree import Tree

# A dict would give its keys, and a set any order.
_NAMES = constraints.NONE | constraints.Constraint(
    lambda names: isinstance(names, Sized) and not isinstance(names, str | Mapping | Set),
    "a list of names, in order",
)


def export_text(
    decision_tree: DecisionTreeClassifier,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = None,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
) -> str:
    """Return the tree's rules, in the layout of :func:`sklearn.tree.export_text`.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier
        A fitted tree.
    feature_names : list of str, default=None
        None means those that the tree was fitted with, or else "feature_0" and so on.
    class_names : list of str, default=None
        One for each of `classes_`. None means those labels, or the numbers of tags.
    max_depth : int or None, default=None
        Deeper branches are left out.
    spacing : int, default=3
        The indent of each level.
    decimals : int or None, default=None
        None gives 12 digits, or all above 1e9, to tell tiny values and timestamps apart.
    show_weights : bool, default=False
        Whether a leaf shows each class's weight.

    Returns
    -------
    str
        A line for each condition and each leaf.

    Examples
    --------
    >>> from fastclf import DecisionTreeClassifier, export_text
    >>> tree = DecisionTreeClassifier().fit([[-3], [20]], ["ice", "water"])
    >>> print(export_text(tree, feature_names=["celsius"]), end="")
    |--- celsius <= 8.5
    |   |--- class: ice
    |--- celsius >  8.5
    |   |--- class: water
    """
    is_tree = constraints.instance(DecisionTreeClassifier, "fastclf's tree")
    count = constraints.integer(0) | constraints.NONE
    constraints.require(decision_tree, is_tree, "decision_tree", "export_text")
    constraints.require(max_depth, count, "max_depth", "export_text")
    constraints.require(decimals, count, "decimals", "export_text")
    constraints.require(spacing, constraints.integer(1), "spacing", "export_text")
    require_fitted(decision_tree)
    tree = decision_tree.tree_

    def format_number(number: float) -> str:
        style = ".12g" if abs(number) < 1e9 else ".17g"
        return format(number, style if decimals is None else f".{decimals}f")

    if feature_names is None:
        feature_names = getattr(decision_tree, "feature_names_in_", None)
    columns = check_names(feature_names, tree.n_features, "feature_names")
    classes = names_of_classes(decision_tree, class_names)
    lines, kind = [], "tags" if decision_tree._is_multilabel else "class"
    stack: list[tuple[int, Any]] = [(0, 0)]  # a depth, and a node or a finished line
    while stack:
        depth, item = stack.pop()
        if isinstance(item, str):
            lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {item}\n")
        elif tree.children_left[item] == LEAF:
            shares, label = describe_node(decision_tree, item, classes)
            weights = shares * tree.weighted_n_node_samples[item]
            shown = f"weights: [{', '.join(map(format_number, weights))}] "
            stack.append((depth, f"{shown * show_weights}{kind}: {label}"))
        elif max_depth is not None and depth > max_depth:
            stack.append((depth, "truncated branch"))
        else:
            column, (left, right) = tree.feature[item], conditions(tree, item, format_number)
            name = columns[column] if columns else f"feature_{column}"
            stack += (depth + 1, tree.children_right[item]), (depth, f"{name} {right}")
            stack += (depth + 1, tree.children_left[item]), (depth, f"{name} {left}")
    return "".join(lines)


def conditions(tree: Tree, node: int, format_number: Callable[[float], str]) -> list[str]:
    """Word the conditions for going left and right, with missing values if training met any."""
    if math.isinf(tree.threshold[node]):
        return ["is not missing", "is missing"]
    sides = [f"{sign} {format_number(tree.threshold[node])}" for sign in ("<=", "> ")]
    sides[not tree.missing_go_to_left[node]] += " or missing" * bool(tree.met_missing[node])
    return sides


def names_of_classes(model: DecisionTreeClassifier, class_names: Any) -> Any:
    """Return the user's names, or else the tree's classes, or the numbers of its tags."""
    own = range(len(model.classes_)) if model._is_multilabel else model.classes_
    return check_names(class_names, len(own), "class_names") or own


def describe_node(model: DecisionTreeClassifier, node: int, names: Any) -> tuple[Array, str]:
    """Return each class's or tag's share of a node's weight, and the node's prediction."""
    value = model.tree_.value[node]
    if not model._is_multilabel:
        return value[0], str(names[value[0].argmax()])
    shares = value[:, 1] + [own[0] for own in model.classes_]  # a lone class may be 1
    return shares, ", ".join(str(names[tag]) for tag in np.flatnonzero(shares > 0.5)) or "none"


def check_names(names: Any, count: int, title: str) -> list[Any]:
    """Return `count` names as a list, or for None an empty one."""
    constraints.require(names, _NAMES, title, "a tree's text or picture")
    if names is not None and len(names) != count:
        raise ValueError(f"{title} must contain {count} elements, got {len(names)}.")
    return [] if names is None else list(names)
