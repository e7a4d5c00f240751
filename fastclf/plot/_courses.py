"""What changes step by step: training, Hopfield recall, and the way through an autoencoder."""

import copy
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils import check_random_state

from .._base.inputs import as_dense
from .._base.state import require_fitted
from .._core.jit import Array
from ..hopfield import HopfieldNetwork
from ..neural import Autoencoder
from ._canvas import axes_for, require_model

_MOST_IMAGES = 10


def training_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss of each epoch, or the fitness of each generation.

    A validation score, or a perceptron's mistakes, get a second scale on the right.
    """
    require_fitted(model, "n_features_in_")
    is_evolved = hasattr(model, "fitness_curve_")
    if not (is_evolved or hasattr(model, "loss_curve_")):
        raise TypeError(f"A {type(model).__name__} doesn't train in epochs, so it has no curve.")
    ax, curve = axes_for(ax), model.fitness_curve_ if is_evolved else model.loss_curve_
    ax.plot(np.arange(len(curve)) + 1, curve, marker="." if len(curve) < 50 else "")
    ax.set_xlabel("Generation" if is_evolved else "Epoch")
    ax.set_ylabel(f"Fitness ({model.fitness})" if is_evolved else "Loss", color="C0")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, title in {
        "validation_scores_": "Validation accuracy",
        "mistake_curve_": "Mistakes",
    }.items():
        if second := getattr(model, name, None):
            twin = ax.twinx()
            twin.plot(np.arange(len(curve) - len(second), len(curve)) + 1, second, "--", color="C1")
            twin.set_ylabel(title, color="C1")
    return ax


def hopfield_recall(
    model: HopfieldNetwork,
    probe: Any,
    *,
    ax: Axes | None = None,
    shape: tuple[int, int] | None = None,
) -> Axes:
    """Draw one probe's energy after each sweep, and its states as images of that `shape`."""
    require_model(model, HopfieldNetwork, "a HopfieldNetwork")
    probes = np.reshape(probe, (1, -1)) if np.ndim(probe) == 1 else probe
    if np.shape(probes)[0] != 1:
        raise ValueError(f"hopfield_recall draws one probe, but got the shape {np.shape(probe)}.")
    # With one seed, a shorter recall is the beginning of a longer one.
    model = copy.copy(model).set_params(
        random_state=check_random_state(model.random_state).randint(2**31 - 1)
    )
    energies = np.append(model.energy(probes), model.recall_trace(probes).energies)
    sweeps = np.unique(np.linspace(0, len(energies) - 1, _MOST_IMAGES).round().astype(int))
    later = (model.set_params(max_sweeps=n).recall_trace(probes).states for n in sweeps[1:])
    states = np.vstack([np.asarray(probes, float), *later])
    ax = axes_for(ax)
    ax.plot(energies, marker="o")
    ax.set(xlabel="Sweep", ylabel="Energy", xticks=sweeps)
    span, step = np.ptp(energies) or 1, sweeps[-1] / (len(sweeps) - 1)
    ax.set(
        xlim=(-step / 2, sweeps[-1] + step / 2),
        ylim=(energies.min() - span / 10, energies.max() + span),
    )
    for at, image in enumerate(_images(np.where(np.isnan(states), 0.5, states > 0), shape)):
        inset = ax.inset_axes(((at + 0.05) / len(sweeps), 0.58, 0.9 / len(sweeps), 0.38))
        inset.imshow(image, cmap="gray_r", vmin=0, vmax=1)
        inset.set(xticks=[], yticks=[])
    return ax


def reconstructions(
    model: Autoencoder, X: Any, *, ax: Axes | None = None, shape: tuple[int, int] | None = None
) -> Axes:
    """Draw up to ten rows of `X` as images of that `shape`, above their reconstructions."""
    require_model(model, Autoencoder, "an Autoencoder")
    X = X[:_MOST_IMAGES]
    rebuilt = _images(model.inverse_transform(model.transform(X)), shape)
    given = _images(np.asarray(as_dense(X), float), shape)
    framed = np.pad([given, rebuilt], [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    ax, height = axes_for(ax, (1.5 + 0.8 * len(given), 1.9)), framed.shape[2]
    ax.imshow(
        np.block([list(own) for own in framed]), cmap="gray_r", vmin=given.min(), vmax=given.max()
    )
    ax.set(xticks=[], frame_on=False)
    ax.set_yticks([(height - 1) / 2, (3 * height - 1) / 2], ["Input", "Reconstruction"])
    ax.tick_params(length=0)
    return ax


def _images(rows: Array, shape: tuple[int, int] | None) -> Array:
    """None means the shape nearest to a square."""
    size = rows.shape[1]
    height = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    if shape is not None and (len(shape) != 2 or math.prod(shape) != size):
        raise ValueError(f"shape must be a height and a width that hold {size} values: {shape}.")
    return rows.reshape(len(rows), *(shape or (height, -1)))
