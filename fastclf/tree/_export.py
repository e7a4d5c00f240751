"""A tree as text."""

import math
from collections.abc import Callable
from typing import Any

from .._base import constraints
from .._base.state import require_fitted
from ._classifier import DecisionTreeClassifier
from ._kernels.packed import LEAF
from ._tree import Tree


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
        One for each of `classes_`. None means those labels.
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
    columns = _check_names(feature_names, tree.n_features, "feature_names")
    class_names = _check_names(class_names, tree.max_n_classes, "class_names")
    classes = class_names or decision_tree.classes_
    lines = []
    stack: list[tuple[int, Any]] = [(0, 0)]  # a depth, and a node or a finished line
    while stack:
        depth, item = stack.pop()
        if isinstance(item, str):
            lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {item}\n")
        elif tree.children_left[item] == LEAF:
            weights = tree.value[item, 0] * tree.weighted_n_node_samples[item]
            shown = f"weights: [{', '.join(map(format_number, weights))}] "
            stack.append((depth, f"{shown * show_weights}class: {classes[weights.argmax()]}"))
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


def _check_names(names: Any, count: int, title: str) -> list[Any]:
    """Return `count` names as a list, or for None an empty one."""
    if names is not None and len(names) != count:
        raise ValueError(f"{title} must contain {count} elements, got {len(names)}.")
    return [] if names is None else list(names)
