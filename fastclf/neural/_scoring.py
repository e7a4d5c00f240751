"""Judging a network's output scores by one of scikit-learn's scorers, or by a user's function."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from .._base import constraints
from .._base.validation import knowing_classes, takes_weights
from .._core.jit import Array
from ._outputs import OutputLayer

SCORING = constraints.CALLABLE | constraints.Constraint(
    lambda value: isinstance(value, str) and value in get_scorer_names(),
    "one of sklearn.metrics.get_scorer_names()",
)
# Takes output scores, the class codes or indicators that they should give, and the rows' weights.
Scorer = Callable[[Array, Array, Array], float]


def positive_class(classes: Array, codes: Array, sample_weights: Array) -> int:
    """Return the code of the class to be found, of two: the label 1, or else the rarer.

    It counts the rows that have any weight, since weights are often there to hide the rarity.
    """
    labels, counts = classes.tolist(), np.bincount(codes, sample_weights > 0, len(classes))
    return labels.index(1) if 1 in labels else int(counts[-1] <= counts[0])


def scorer_for(scoring: Any, layer: OutputLayer, positive: int) -> Scorer:
    """Make a `Scorer` of a name, a scorer, or a function of labels and probabilities."""
    given = get_scorer(scoring)
    if _is_of_probabilities(given):
        judge = _of_probabilities(given, layer, positive)
    elif layer.seen is None:
        judge = given
    else:
        judge = knowing_classes(given, layer.classes, is_for_folds=False, positive=positive)
    may_weigh = takes_weights(given)

    def score(outputs: Array, expected: Array, weights: Array) -> float:
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        if options and not may_weigh:
            raise ValueError(f"The rows have weights, so {scoring!r} must take sample_weight.")
        return float(judge(layer, outputs, layer.labels(expected), **options))

    return score


def _is_of_probabilities(function: Callable[..., Any]) -> bool:
    """Tell such a function from a scorer, which takes a model, X and y."""
    parameters = inspect.signature(function).parameters.values()
    if any(own.kind == own.VAR_POSITIONAL for own in parameters):
        return False
    later = [own for own in parameters if own.kind < own.VAR_POSITIONAL][2:]
    return not any(own.default is own.empty or own.name == "y" for own in later)


def _of_probabilities(
    function: Callable[..., float], layer: OutputLayer, positive: int
) -> Callable[..., float]:
    """Make a scorer. Of two classes, the probability is the second's, or that of `pos_label`."""
    name = getattr(plain := getattr(function, "func", function), "__name__", "")
    if name.endswith(("_loss", "_error")) and plain.__module__.startswith("sklearn."):
        raise ValueError(
            f"A higher score must be better, but {name} is a loss. Name a scorer such as "
            "'neg_log_loss', or use make_scorer with greater_is_better=False."
        )
    is_binary, column = layer.seen is not None and len(layer.classes) == 2, 1
    if is_binary and "pos_label" in inspect.signature(function).parameters:
        label = getattr(function, "keywords", {}).get("pos_label", layer.classes[positive])
        function, column = partial(function, pos_label=label), int(layer.classes[1] == label)

    def scorer(model: OutputLayer, outputs: Array, y: Array, **options: Any) -> float:
        shares = model.predict_proba(outputs)
        try:
            return function(y, shares[:, column] if is_binary else shares, **options)
        except ValueError as error:
            error.add_note("It gets probabilities. For predicted labels, wrap it in make_scorer.")
            raise

    return scorer
