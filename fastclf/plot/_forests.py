"""The importances of columns, and a forest's out-of-bag error."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .._base import constraints, labels, multilabel
from .._base.blocks import open_table
from .._base.inputs import require_finite
from .._core.jit import Array
from ..tree import DecisionTreeClassifier
from ..tree._forest import Forest
from ..tree._out_of_bag import are_right, has_votes, running_votes
from ._axes import AS_TYPED, axes_for, column_names, require_model

_MOST_POINTS = 100
_BAR_INCHES, _MOST_INCHES = 0.25, 30


def importances(model: Any, *, ax: Axes | None = None, max_columns: int = 15) -> Axes:
    """Draw the largest of `feature_importances_` as bars, with the largest on top.

    Parameters
    ----------
    model : DecisionTreeClassifier, RandomForestClassifier or ExtraTreesClassifier
        A fitted tree or forest.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.
    max_columns : int, default=15
        The most columns to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    require_model(model, DecisionTreeClassifier | Forest, "a tree or a forest")
    constraints.require(max_columns, constraints.integer(1), "max_columns", "plot.importances")
    shares, names = model.feature_importances_, column_names(model)
    shown = np.argsort(-shares, stable=True)[:max_columns]
    ax = axes_for(ax, (6.4, min(1.2 + _BAR_INCHES * len(shown), _MOST_INCHES)))
    ax.barh(range(len(shown)), shares[shown])
    ax.set_yticks(range(len(shown)), [names[column] for column in shown], **AS_TYPED)
    ax.set(xlabel="Share of the decrease in impurity", xlim=(0, None))
    ax.set_ylim(len(shown) - 0.5, -0.5)
    return ax


def out_of_bag_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a forest's out-of-bag error as its trees are added, at up to about 100 points.

    Each point counts the rows that have weight, and that some tree so far lacks.

    Parameters
    ----------
    model : RandomForestClassifier or ExtraTreesClassifier
        A forest that was fitted with `bootstrap=True`. It needs no `oob_score`.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The training rows, in the order of the fit.
    y : array-like of shape (n_samples,) or (n_samples, n_tags)
        Their labels.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    require_model(model, Forest, "a forest")
    trees, bootstraps = model._trees, model._bootstraps
    if not all(own.n_draws for own in bootstraps):
        raise ValueError(
            "out_of_bag_curve needs a forest that was fitted with bootstrap=True, and that has "
            "estimators_samples_."
        )
    X = open_table(model, X, reset=False, finite=False)
    require_finite(X, model.n_jobs, allow_nan=True)
    if X.shape[0] != bootstraps[-1].n_rows:
        raise ValueError(
            f"X has {X.shape[0]:,} rows, but the forest was fitted to {bootstraps[-1].n_rows:,}. "
            "Pass the training rows."
        )
    classes: Any
    if model._is_multilabel:
        classes, sets, codes = multilabel.encode_sets(y, X.shape[0])
        codes = sets[codes]
    else:
        classes, codes = labels.encode_labels(y, X.shape[0], 1)
    if not labels.are_same_classes(classes, model.classes_):
        raise ValueError("y has other classes than the forest. Pass the training labels.")
    step, has_weight = -(-len(trees.seeds) // _MOST_POINTS), bootstraps[-1].has_weight()
    votes = running_votes(trees, bootstraps, X, model.n_jobs, step)
    points = np.array([(n_trees, _error(sums, codes, has_weight)) for n_trees, sums in votes])
    ax = axes_for(ax)
    ax.plot(*points.T, marker="." if len(points) < 50 else "")
    ax.set(xlabel="Trees", ylabel="Out-of-bag error")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _error(sums: Array, codes: Array, has_weight: Array) -> float:
    is_wrong = ~are_right(sums, codes)[has_weight & has_votes(sums)]
    return float(is_wrong.mean()) if len(is_wrong) else np.nan
