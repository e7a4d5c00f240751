"""Models of two columns: their decision regions, and their classes' ellipses."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from .._base.columns import check_columns
from .._base.inputs import as_dense
from .._core.jit import Array
from ..bayes import GaussianNB, LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from ..linear import LinearSVC
from ..svm import LSSVC, SVC, NuSVC
from ._axes import AS_TYPED, add_legend, axes_for, class_colours, column_names, require_model

_GRID, _BORDER = 300, 0.08


def decision_regions(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Colour the plane by the predicted class, and mark some rows.

    An SVM of two classes gets its margins, and `SVC`'s support vectors are ringed. In a pipeline
    that needs `X` to be the training rows.

    Parameters
    ----------
    model : classifier
        A classifier or pipeline that was fitted to two numeric columns.
    X : {array-like, sparse matrix} of shape (n_samples, 2)
        The rows to mark. The picture spans their range.
    y : array-like of shape (n_samples,), default=None
        Their labels, which colour the marks.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    check_is_fitted(model)
    if not is_classifier(model) or getattr(model, "n_features_in_", 0) != 2:
        raise ValueError("decision_regions needs a classifier that was fitted to two columns.")
    last = model[-1] if isinstance(model, Pipeline) else model
    if getattr(last, "_is_multilabel", False):
        raise ValueError("decision_regions needs one label a row. Fit a model to each tag.")
    points, classes = _check_points(model, X, y), model.classes_
    ax = axes_for(ax)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    border = np.where(high > low, _BORDER * (high - low), 1)
    xs, ys = np.linspace(low - border, high + border, _GRID).T
    grid = np.column_stack([coordinates.ravel() for coordinates in np.meshgrid(xs, ys)])
    if hasattr(X, "columns"):
        grid = type(X)(dict(zip(X.columns, grid.T, strict=True)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        codes = np.searchsorted(classes, model.predict(grid)).reshape(_GRID, _GRID)
        if isinstance(last, SVC | NuSVC | LinearSVC | LSSVC) and len(classes) == 2:
            scores = model.decision_function(grid).reshape(_GRID, _GRID)
            ax.contour(
                xs, ys, scores, [-1, 0, 1], colors="k", linewidths=0.8, linestyles=["--", "-", "--"]
            )
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(
        class_colours(len(classes))[codes], alpha=0.25, origin="lower", extent=extent, aspect="auto"
    )
    _mark_rows(ax, model, points, y)
    if isinstance(last, SVC | NuSVC) and (last is model or last.shape_fit_[0] == len(points)):
        support_vectors: Any = last.support_vectors_ if last is model else points[last.support_]
        xs, ys = as_dense(support_vectors).T
        ax.scatter(xs, ys, 50, "none", edgecolors="k", linewidths=0.6)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    return ax


def class_ellipses(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    ax: Axes | None = None,
    columns: tuple[int, int] = (0, 1),
) -> Axes:
    """Draw each class's normal distribution, at 1 and 2 standard deviations.

    Parameters
    ----------
    model : GaussianNB, LinearDiscriminantAnalysis or QuadraticDiscriminantAnalysis
        A fitted model.
    X : {array-like, sparse matrix} of shape (n_samples, n_features), default=None
        Rows to mark.
    y : array-like of shape (n_samples,), default=None
        Their labels, which colour the marks.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.
    columns : (int, int), default=(0, 1)
        The positions of the two columns to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    kinds = GaussianNB | LinearDiscriminantAnalysis | QuadraticDiscriminantAnalysis
    require_model(model, kinds, "GaussianNB or a discriminant")
    pair = list(columns)
    if len(pair) != 2 or not set(pair) <= set(range(model.n_features_in_)):
        raise ValueError(f"columns must be two positions below {model.n_features_in_}: {columns}.")
    ax, angles = axes_for(ax), np.linspace(0, 2 * np.pi, 100)
    means = model.theta_ if isinstance(model, GaussianNB) else model.means_
    for code, colour in enumerate(class_colours(len(means))):
        values, axes = np.linalg.eigh(_covariance(model, code, pair))
        ellipse = axes * np.sqrt(np.maximum(values, 0)) @ [np.cos(angles), np.sin(angles)]
        for size in 1, 2:
            ax.fill(
                *means[code, pair, None] + size * ellipse,
                facecolor=(*colour[:3], 0.15),
                edgecolor=colour,
            )
    _mark_rows(
        ax, model, np.empty((0, 2)) if X is None else _check_points(model, X, y)[:, pair], y, pair
    )
    return ax


def _covariance(model: Any, code: int, pair: list[int]) -> Array:
    """Return one class's covariance matrix in a `pair` of columns."""
    if isinstance(model, GaussianNB):
        return np.diag(model.var_[code, pair])
    if isinstance(model, QuadraticDiscriminantAnalysis):
        axes = model.rotations_[code][pair]
        return axes * model.scalings_[code] @ axes.T
    pooled = getattr(model, "covariance_", None)
    pooled = model._scatters.pooled_covariance() if pooled is None else pooled
    return pooled[np.ix_(pair, pair)]


def _check_points(model: Any, X: Any, y: Any) -> Array:
    """Check `X` against the model's columns, and return it as dense floats."""
    check_consistent_length(X, y)
    check_columns(model, X, reset=False)
    try:
        return check_array(as_dense(X), dtype=float, ensure_all_finite="allow-nan")
    except ValueError as error:
        raise ValueError(f"The columns of a picture must be numbers: {error}") from error


def _mark_rows(ax: Axes, model: Any, points: Array, y: Any, pair: Any = (0, 1)) -> None:
    """Scatter the points in their classes' colours, and add the axes' labels and the legend."""
    colours = dict(zip(model.classes_, class_colours(len(model.classes_)), strict=True))
    faces = "grey" if y is None else [colours.get(label, "grey") for label in np.ravel(y)]
    ax.scatter(
        points[:, 0],
        points[:, 1],
        14,
        facecolors=faces,
        edgecolors="white",
        linewidths=0.3,
        zorder=2,
    )
    ax.set_xlabel(column_names(model)[pair[0]], **AS_TYPED)
    ax.set_ylabel(column_names(model)[pair[1]], **AS_TYPED)
    add_legend(ax, model.classes_)
