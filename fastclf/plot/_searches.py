"""The scores of a search, by one or two of its parameters."""

import math
import textwrap
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._base.state import require_fitted
from .._core.jit import Array
from ._axes import AS_TYPED, axes_for

_MOST_TICKS = 12
_UNSET = "(not set)"  # in one of several grids
_BEST: dict[str, Any] = {"facecolors": "none", "edgecolors": "red", "linewidths": 2, "zorder": 3}
_BEST_CELL: dict[str, Any] = {"fill": False, "color": "red", "lw": 2, "clip_on": False, "zorder": 3}


class _Parameter(NamedTuple):
    """The distinct values of one parameter."""

    name: str
    labels: list[str]
    codes: Array  # of each candidate's value
    numbers: Array | None  # the values, ascending, if they all are numbers


def search(
    model: Any,
    parameters: str | Sequence[str] | None = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a search's mean test scores: a curve for one parameter, and a heat map for two.

    The best candidate is marked in red. A curve shows the folds' standard deviation, and any
    training scores. Random draws of two numbers fill no grid, so they appear as coloured dots.

    Parameters
    ----------
    model : GridSearchCV or RandomizedSearchCV
        A fitted search, of fastclf or of scikit-learn.
    parameters : str, list of str or None, default=None
        One or two names, with the horizontal one first. Each point is the best candidate that has
        its values. None means all that vary.
    metric : str or None, default=None
        Which of several scores to draw. None means the one that `refit` names.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    if not isinstance(model, GridSearchCV | RandomizedSearchCV):
        raise TypeError(
            "This picture needs a GridSearchCV or a RandomizedSearchCV, "
            f"not a {type(model).__name__}."
        )
    require_fitted(model, "cv_results_")
    results, metric = model.cv_results_, _metric_of(model, metric)
    shown = _chosen(results["params"], parameters)
    # The first of each point's candidates, by rank.
    ranked = np.argsort(results[f"rank_test_{metric}"], kind="stable")
    codes = np.column_stack([own.codes for own in shown])
    rows = ranked[np.unique(codes[ranked], axis=0, return_index=True)[1]]
    ax, title = axes_for(ax), model.scoring if isinstance(model.scoring, str) else metric
    if len(shown) == 1:
        _draw_curve(ax, shown[0], results, metric, rows, ranked[0])
        ax.set_ylabel(f"Mean {title}", **AS_TYPED)
    else:
        colours = _draw_map(ax, shown, results[f"mean_test_{metric}"], rows, ranked[0])
        ax.figure.colorbar(colours, ax=ax).set_label(f"Mean test {title}", **AS_TYPED)
        ax.set_ylabel(shown[1].name, **AS_TYPED)
    ax.set_xlabel(shown[0].name, **AS_TYPED)
    return ax


def _metric_of(model: Any, metric: str | None) -> str:
    prefix = "rank_test_"
    names = [name.removeprefix(prefix) for name in model.cv_results_ if name.startswith(prefix)]
    if metric is None:
        metric = names[0] if len(names) == 1 else model.refit
    if metric not in names:
        raise ValueError(f"metric must name one of this search's scores: {names}.")
    return metric


def _chosen(settings: list[dict[str, Any]], names: str | Sequence[str] | None) -> list[_Parameter]:
    searched = dict.fromkeys(name for own in settings for name in own)
    known = {name: _parameter(name, settings) for name in searched}
    if not known:
        raise ValueError("This search tried no parameter, so there is nothing to draw.")
    if names is None:
        names = [name for name, own in known.items() if len(own.labels) > 1] or list(known)
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if len(names) not in (1, 2) or not known.keys() >= set(names):
        raise ValueError(f"parameters must name one or two of {list(known)}, not {names}.")
    return [known[name] for name in names]


def _parameter(name: str, settings: list[dict[str, Any]]) -> _Parameter:
    given = [own.get(name, _UNSET) for own in settings]
    given = [own.item() if isinstance(own, np.generic) else own for own in given]
    # By their text, since a value may be a dict, and 1 isn't 1.0 as `max_features`.
    values = list({repr(own): own for own in given}.values())
    is_numeric = all(map(_is_number, values)) and len(set(values)) == len(values)
    if is_numeric:
        values.sort()
    labels = [f"{own:.4g}" if isinstance(own, float) else str(own) for own in values]
    if len(set(labels)) < len(labels):
        labels = list(map(str, values))
    places = {repr(own): place for place, own in enumerate(values)}
    codes = np.array([places[repr(own)] for own in given])
    return _Parameter(name, labels, codes, np.array(values) if is_numeric else None)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _draw_curve(
    ax: Axes, shown: _Parameter, results: dict[str, Any], metric: str, rows: Array, best: int
) -> None:
    xs = _lay_out(ax, "x", shown)
    for part, colour in ("test", "C0"), ("train", "C1"):
        if f"mean_{part}_{metric}" not in results:
            continue
        mean, spread = (results[f"{own}_{part}_{metric}"][rows] for own in ("mean", "std"))
        if shown.numbers is None:
            ax.errorbar(xs[rows], mean, spread, fmt="o", color=colour, capsize=4, label=part)
        else:
            ax.plot(xs[rows], mean, marker=".", color=colour, label=part)
            ax.fill_between(xs[rows], mean - spread, mean + spread, color=colour, alpha=0.2, lw=0)
    ax.scatter(xs[best], results[f"mean_test_{metric}"][best], 150, **_BEST)
    ax.legend(fontsize="small")


def _draw_map(ax: Axes, shown: list[_Parameter], scores: Array, rows: Array, best: int) -> Any:
    """Draw the scores of those `rows` as colours, and return what holds them."""
    x, y = shown
    grid = np.full((len(y.labels), len(x.labels)), np.nan)
    if 4 * len(rows) < grid.size:
        xs, ys = _lay_out(ax, "x", x), _lay_out(ax, "y", y)
        ax.scatter(xs[best], ys[best], 250, **_BEST)
        return ax.scatter(xs[rows], ys[rows], 70, scores[rows])
    grid[y.codes[rows], x.codes[rows]] = scores[rows]
    image = ax.imshow(grid, origin="lower", aspect="auto", interpolation="nearest")
    _name_ticks(ax.xaxis, x.labels)
    _name_ticks(ax.yaxis, y.labels)
    ax.add_patch(Rectangle((x.codes[best] - 0.5, y.codes[best] - 0.5), 1, 1, **_BEST_CELL))
    if max(grid.shape) <= _MOST_TICKS:
        middle = np.mean(image.get_clim())
        for row, column in np.argwhere(np.isfinite(grid)):
            score = grid[row, column]
            colour = "black" if score > middle else "white"
            ax.text(column, row, f"{score:.3f}", color=colour, size=8, ha="center", va="center")
    return image


def _lay_out(ax: Axes, which: str, shown: _Parameter) -> Array:
    """Give the parameter the "x" or the "y" axis, and return each candidate's place on it."""
    axis, numbers = getattr(ax, f"{which}axis"), shown.numbers
    if numbers is None:
        _name_ticks(axis, shown.labels)
        ax.set(**{f"{which}lim": (-0.5, len(shown.labels) - 0.5)})
        return shown.codes
    if _is_geometric(numbers):
        ax.set(**{f"{which}scale": "log"})
    elif numbers.dtype.kind == "i":
        axis.set_major_locator(MaxNLocator(integer=True))
    return numbers[shown.codes]


def _is_geometric(numbers: Array) -> bool:
    """Tell whether they span a decade, and their median is more central on a log scale."""
    if numbers[0] <= 0 or numbers[-1] < 10 * numbers[0]:
        return False
    plain, log = ((np.median(own) - own[0]) / np.ptp(own) for own in (numbers, np.log(numbers)))
    return bool(abs(log - 0.5) < abs(plain - 0.5))


def _name_ticks(axis: Axis, labels: list[str]) -> None:
    places = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
    axis.set_ticks(places, [textwrap.fill(labels[own], 20) for own in places], **AS_TYPED)
