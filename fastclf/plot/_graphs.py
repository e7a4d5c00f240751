"""A decision tree, and a Bayesian network."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline

from .._base import constraints
from ..bayes import BayesNetClassifier
from ..bayes._structure import edges_of, topological_order
from ..tree import DecisionTreeClassifier
from ..tree._export import check_names, conditions, describe_node, names_of_classes
from ._axes import AS_TYPED, axes_for, class_colours, column_names, require_model

_INCHES = 1.25, 0.95  # for each box, across and down
_MOST_INCHES = 30
_POINTS, _LETTER_INCHES = 9, 0.085  # the font's size, and ample room for a letter in it
Position = tuple[float, float]


def tree(
    model: DecisionTreeClassifier | Pipeline,
    *,
    ax: Axes | None = None,
    max_depth: int = 3,
    feature_names: Any = None,
    class_names: Any = None,
    filled: bool = True,
) -> Axes:
    """Draw the top of a decision tree. A row that meets a box's condition goes left.

    Parameters
    ----------
    model : DecisionTreeClassifier or Pipeline
        A fitted tree, such as one of a forest's `estimators_`, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.
    max_depth : int, default=3
        The deepest level to draw, where the root's is 0.
    feature_names : list of str, default=None
        One for each column that reaches the tree. None means those that it was fitted with, or that
        a pipeline's earlier steps give them, or else "x0" and so on.
    class_names : list of str, default=None
        One for each of `classes_`. None means those, which in a forest's tree are positions.
    filled : bool, default=True
        Whether each box has the colour of its largest class, and the deeper the purer it is.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    *earlier, model = _steps_of(model)
    kind = "a DecisionTreeClassifier from fastclf, such as a forest's estimators_[0]"
    require_model(model, DecisionTreeClassifier, kind)
    constraints.require(max_depth, constraints.integer(0), "max_depth", "plot.tree")
    constraints.require(filled, constraints.BOOLEAN, "filled", "plot.tree")
    if feature_names is None and not hasattr(model, "feature_names_in_"):
        feature_names = _names_after(earlier, model.n_features_in_)
    names = check_names(feature_names, model.n_features_in_, "feature_names")
    names = names or column_names(model)
    classes = names_of_classes(model, class_names)
    nodes, colours = model.tree_, class_colours(len(classes))
    depths = nodes.compute_node_depths() - 1
    shown = np.flatnonzero(depths <= max_depth)
    leaves = shown[(nodes.children_left[shown] < 0) | (depths[shown] == max_depth)]
    positions: dict[int, Position] = {node: (at, depths[node]) for at, node in enumerate(leaves)}
    boxes, arrows = {}, []
    for node in shown[::-1]:  # children come first
        shares, label = describe_node(model, node, classes)
        children = nodes.children_left[node], nodes.children_right[node]
        purity = "" if model._is_multilabel else f"{shares.max():.0%} "
        text = f"{label}\n{purity}of {nodes.n_node_samples[node]:,}"
        if node not in positions:
            positions[node] = (
                float(np.mean([positions[child][0] for child in children])),
                depths[node],
            )
            arrows += [(node, child) for child in children]
            condition = conditions(nodes, node, _format_threshold)[0].replace("<=", "≤")
            text = f"{names[nodes.feature[node]]}\n{condition}"
        elif children[0] >= 0:
            text += "\n…"
        tint = 1 - (1 - colours[shares.argmax()][:3]) * shares.max() ** 2 / 2
        boxes[node] = text, tint if filled else "white"
    return _draw_graph(ax, positions, boxes, arrows)


def network_graph(model: BayesNetClassifier, *, ax: Axes | None = None) -> Axes:
    """Draw each column of a Bayesian network below its parents.

    The class, a parent of all, isn't drawn.

    Parameters
    ----------
    model : BayesNetClassifier
        A fitted network.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    require_model(model, BayesNetClassifier, "a BayesNetClassifier")
    parents, depths = model._parents, np.zeros(model.n_features_in_, int)
    for column in topological_order(parents):
        depths[column] = 1 + max(depths[list(parents[column])], default=-1)
    positions: dict[int, Position] = {}
    for depth in range(depths.max() + 1):
        level = np.flatnonzero(depths == depth)
        # Each level is ordered by the mean position of its parents, so that few arrows cross.
        barycentres = [
            sum(positions[parent][0] for parent in parents[column]) / (len(parents[column]) or 1)
            for column in level
        ]
        ordered = level[np.argsort(barycentres, stable=True)]
        # Odd levels are shifted, so that an arrow past a level doesn't hide behind a box.
        first = depth % 2 / 3 - len(level) / 2
        positions |= {column: (first + at, depth) for at, column in enumerate(ordered)}
    boxes = {column: (name, "aliceblue") for column, name in enumerate(column_names(model))}
    return _draw_graph(ax, positions, boxes, edges_of(parents))


def _steps_of(model: Any) -> Iterator[Any]:
    """Yield the estimators of a pipeline and of those within it, or else the model alone."""
    if not isinstance(model, Pipeline):
        yield model
        return
    for _, step in model.steps:
        if step not in (None, "passthrough"):
            yield from _steps_of(step)


def _names_after(steps: list[Any], n_columns: int) -> Any:
    """Return the names of the columns that leave the steps, or None if the last can't tell."""
    names = None
    for step in steps:
        given, names = names, None
        # A function has no names, and a ColumnTransformer refuses to give the same one twice.
        with contextlib.suppress(AttributeError, ValueError):
            names = step.get_feature_names_out(given)
    return names if names is not None and len(names) == n_columns else None


def _format_threshold(threshold: float) -> str:
    """Format a threshold briefly, but so that years and timestamps keep their digits."""
    return f"{threshold:.1f}" if 1e3 <= abs(threshold) < 1e16 else f"{threshold:.4g}"


def _inches_across(positions: dict[int, Position], boxes: dict[int, Any]) -> float:
    """Return the width of a step that keeps a level's boxes apart, however long their names."""
    letters = {node: 3 + max(map(len, text.split("\n"))) for node, (text, _) in boxes.items()}
    in_order = sorted((depth, at, letters[node]) for node, (at, depth) in positions.items())
    needs = [
        (left[2] + right[2]) / 2 / (right[1] - left[1])
        for left, right in itertools.pairwise(in_order)
        if left[0] == right[0]
    ]
    return _LETTER_INCHES * max(needs, default=1)


def _draw_graph(
    ax: Axes | None, positions: dict[int, Position], boxes: dict[int, Any], arrows: list[Any]
) -> Axes:
    """Draw each node's box, given as its text and colour, and the arrows between nodes."""
    corners = np.array(list(positions.values()))
    low, high = corners.min(axis=0) - 0.6, corners.max(axis=0) + 0.6
    across = _inches_across(positions, boxes)
    ax = axes_for(
        ax, tuple(np.minimum((high - low) * np.maximum((across, 0), _INCHES), _MOST_INCHES))
    )
    room = np.array(ax.bbox.size) / ax.figure.dpi / (high - low)
    points = min(_POINTS, 13 * (room / _INCHES).min(), _POINTS * room[0] / across)
    style = {"ha": "center", "va": "center", "fontsize": points, **AS_TYPED}
    texts = {
        node: ax.text(
            *positions[node], text, bbox={"boxstyle": "round", "facecolor": face}, **style
        )
        for node, (text, face) in boxes.items()
    }
    for source, target in arrows:
        ends = {"patchA": texts[source].get_bbox_patch(), "patchB": texts[target].get_bbox_patch()}
        ax.annotate(
            "", positions[target], positions[source], arrowprops={"arrowstyle": "->", **ends}
        )
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    ax.set_axis_off()
    return ax
