"""Training curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._base.state import require_fitted
from ..neural._fitness import name_of
from ._axes import axes_for

_SECOND_CURVES = {"validation_scores_": "Validation score", "mistake_curve_": "Mistakes"}


def training_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss of each epoch, or the fitness of each generation.

    A validation score, or a perceptron's mistakes, get a second scale on the right.

    Parameters
    ----------
    model : estimator
        A fitted model with a `loss_curve_` or a `fitness_curve_`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None means a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that it drew on.
    """
    require_fitted(model, "n_features_in_")
    is_evolved = hasattr(model, "fitness_curve_")
    if not (is_evolved or hasattr(model, "loss_curve_")):
        raise TypeError(f"A {type(model).__name__} doesn't train in epochs, so it has no curve.")
    ax, curve = axes_for(ax), model.fitness_curve_ if is_evolved else model.loss_curve_
    ax.plot(np.arange(len(curve)) + 1, curve, marker="." if len(curve) < 50 else "")
    ax.set_xlabel("Generation" if is_evolved else "Epoch")
    ax.set_ylabel(f"Fitness ({name_of(model.fitness)})" if is_evolved else "Loss", color="C0")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, title in _SECOND_CURVES.items():
        if second := getattr(model, name, None):
            twin = ax.twinx()
            twin.plot(np.arange(len(curve) - len(second), len(curve)) + 1, second, "--", color="C1")
            twin.set_ylabel(title, color="C1")
    return ax
