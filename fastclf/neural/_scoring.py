"""Judging a network's output scores by one of scikit-learn's scorers, or by a user's function."""

import inspect
from collections.abc import Callable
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


def positive_class(classes: Array, weight_sums: Array) -> int:
    """Return the code of the class to be found, of two: the label 1, or else the rarer."""
    labels = classes.tolist()
    return labels.index(1) if 1 in labels else int(weight_sums[-1] <= weight_sums[0])


def scorer_for(scoring: Any, layer: OutputLayer, weight_sums: Array) -> Scorer:
    """Make a `Scorer` of a name, a scorer, or a function of labels and probabilities."""
    given = get_scorer(scoring)
    if layer.seen is not None:
        positive = positive_class(layer.classes, weight_sums)
        given = knowing_classes(given, layer.classes, is_for_folds=False, positive=positive)
    is_function, may_weigh = _n_required(given) == 2, takes_weights(given)

    def score(outputs: Array, expected: Array, weights: Array) -> float:
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        if options and not may_weigh:
            raise ValueError(f"The rows have weights, so {scoring!r} must take sample_weight.")
        if not is_function:
            return float(given(layer, outputs, layer.labels(expected), **options))
        shares = layer.predict_proba(outputs)
        shares = shares[:, 1] if outputs.shape[1] == 1 else shares
        try:
            return float(given(layer.labels(expected), shares, **options))
        except ValueError as error:
            error.add_note("It gets probabilities. For predicted labels, wrap it in make_scorer.")
            raise

    return score


def _n_required(function: Callable[..., Any]) -> int:
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = inspect.signature(function).parameters.values()
    return sum(own.kind in kinds and own.default is own.empty for own in parameters)
