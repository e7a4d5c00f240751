"""Weights as users see them: drawing them, checking them, and the sizes of layers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._base import constraints
from .._base.memory import require_memory
from .._core.jit import Array
from ._kernels import layers

ACTIVATIONS = {
    "identity": layers.IDENTITY,
    "logistic": layers.LOGISTIC,
    "tanh": layers.TANH,
    "relu": layers.RELU,
    "step": layers.STEP,
}
DIFFERENTIABLE = constraints.one_of("identity", "logistic", "tanh", "relu")
# The weights, their draw, gradient, moments and transpose, and the fitted copies.
_COPIES = 8


class Weights(NamedTuple):
    """The weight matrices and biases of some layers."""

    coefs: list[Array]  # each (inputs, outputs)
    intercepts: list[Array]

    def select(self, layers: slice) -> "Weights":
        return Weights(self.coefs[layers], self.intercepts[layers])

    def followed_by(self, later: "Weights") -> "Weights":
        return Weights(self.coefs + later.coefs, self.intercepts + later.intercepts)

    def astype(self, dtype: Any) -> "Weights":
        return Weights(*([part.astype(dtype) for part in parts] for parts in self))


def per_layer(constraint: constraints.Constraint) -> constraints.Constraint:
    """Extend a constraint to accept a sequence too, with a value for each layer."""

    def accepts(values: Any) -> bool:
        is_sequence = isinstance(values, list | tuple | range) or np.ndim(values) == 1
        return is_sequence and all(map(constraint.accepts, values))

    return constraint | constraints.Constraint(accepts, "a sequence of such")


def hidden_sizes(sizes: Any) -> list[int]:
    """Return the `hidden_layer_sizes` parameter as a list."""
    return [int(size) for size in np.atleast_1d(sizes)]


def hidden_activations(activation: Any, n_hidden: int) -> list[str]:
    """Return the `activation` parameter as a name for each hidden layer."""
    names = [activation] * n_hidden if isinstance(activation, str) else list(activation)
    if len(names) != n_hidden:
        raise ValueError(f"activation has {len(names)} names, for {n_hidden} hidden layers.")
    return names


def _require_memory(sizes: Sequence[int]) -> None:
    require_memory(
        _COPIES * 8 * sum((n_in + 1.0) * n_out for n_in, n_out in pairwise(sizes)),
        f"Training a network with layers of {list(sizes)} units",
        "Use fewer columns or smaller layers.",
    )


def draw(sizes: Sequence[int], activations: Sequence[str], random: Any) -> Weights:
    """Draw Glorot's uniform weights, narrower for logistic units, as scikit-learn does."""
    _require_memory(sizes)
    weights = Weights([], [])
    for (n_in, n_out), activation in zip(pairwise(sizes), activations, strict=True):
        bound = ((2 if activation == "logistic" else 6) / (n_in + n_out)) ** 0.5
        weights.coefs.append(random.uniform(-bound, bound, (n_in, n_out)))
        weights.intercepts.append(random.uniform(-bound, bound, n_out))
    return weights


def check(coefs: Any, intercepts: Any) -> Weights:
    """Check and copy the user's weights. A layer of one unit may give a vector and a number."""
    counts = [len(part) if hasattr(part, "__len__") else 0 for part in (coefs, intercepts)]
    if not 0 < counts[0] == counts[1]:
        raise ValueError(
            f"coefs and intercepts must be lists with an entry for each layer, but have "
            f"{counts[0]} and {counts[1]}."
        )
    options = {"dtype": (np.float64, np.float32), "ensure_2d": False, "copy": True}
    weights = Weights([], [])
    for number, (coef, bias) in enumerate(zip(coefs, intercepts, strict=True)):
        coef = check_array(np.atleast_1d(coef), input_name="coefs", **options)
        coef = coef.reshape(len(coef), -1)
        bias = check_array(np.atleast_1d(bias), input_name="intercepts", **options)
        if bias.shape != coef.shape[1:]:
            raise ValueError(
                f"coefs[{number}] is {coef.shape}, as (inputs, units), but intercepts[{number}] "
                f"is {bias.shape}."
            )
        if number and len(coef) != len(weights.intercepts[-1]):
            raise ValueError(
                f"coefs[{number}] is {coef.shape}, as (inputs, units), but the layer before it "
                f"has {len(weights.intercepts[-1])} units."
            )
        weights.coefs.append(coef)
        weights.intercepts.append(bias)
    return weights


def fitted(estimator: Any, n_inputs: int, n_outputs: int) -> Weights:
    """Return an estimator's weights, checked: users may assign them, and kernels trust shapes."""
    coefs, biases = [*map(np.asarray, estimator.coefs_)], [*map(np.asarray, estimator.intercepts_)]
    shapes = [coef.shape for coef in coefs], [bias.shape for bias in biases]
    units = [bias.size for bias in biases[:-1]] + [n_outputs]
    if shapes != ([*pairwise([n_inputs, *units])], [*zip(units)]) or 0 in units:
        raise ValueError(
            f"coefs_ and intercepts_ have the shapes {shapes[0]} and {shapes[1]}, which don't lead "
            f"from {n_inputs} inputs to {n_outputs} outputs."
        )
    dtype = np.float32 if np.promote_types(coefs[0].dtype, np.float32) == np.float32 else np.float64
    return Weights([coef.astype(dtype, copy=False) for coef in coefs], biases)


def sizes_of(weights: Weights) -> list[int]:
    """Return the number of inputs, then of each layer's units."""
    return [len(weights.coefs[0]), *(coef.shape[1] for coef in weights.coefs)]
