"""The linear SVM, and logistic regression."""

from typing import Any

import numpy as np

from ... import linear
from ...linear._held_rows import HeldRows
from ...linear._problem import Quadratic
from ...linear._stream import StreamSummary
from .._schema import (
    FLAG,
    NUMBER,
    Schema,
    Sizes,
    doubles,
    either,
    floats,
    indices,
    instance,
    non_negative,
    optional,
    or_none,
    record,
    table,
)
from .shared import LINEAR_MODEL, SEEN, Header, Layout, Migrations, fixed, n_units, n_wider


def linear_layout(trained: Layout) -> Layout:
    """Return a linear model's layout. Weights that a user assigned may be all that it has."""

    def seen(value: Any, sizes: Sizes) -> bool:
        sizes["is_given"] = value is None
        return value is None or SEEN(value, sizes)

    def unless_given(schema: Schema, other: Schema) -> Schema:
        return lambda value, sizes: (other if sizes["is_given"] else schema)(value, sizes)

    whole = LINEAR_MODEL | trained
    return (
        {"_seen": seen}
        | {name: unless_given(own, optional(own)) for name, own in whole.items() if name != "_seen"}
        | {name: whole[name] for name in ("classes_", "coef_")}
        | {"intercept_": unless_given(floats(n_units), either(floats(1), floats(n_units)))}
    )


def _add_choice_of_intercept(header: Header) -> None:
    """Before "auto" came, the parameter was the choice."""
    if state := header["state"]:
        fixed_values = dict(state["_fixed"]["dict"])
        state["penalize_intercept_"] = bool(fixed_values["penalize_intercept"][0])


_TRAINED: Layout = {
    "penalize_intercept_": FLAG,
    "objective_": doubles("problems"),
    "duality_gap_": doubles("problems"),
    "_fixed": fixed(
        "penalty", "loss", "multi_class", "fit_intercept", "intercept_scaling", "penalize_intercept"
    ),
    "_centre": doubles("d"),
    "_alphas": or_none(doubles(None, None)),
    "_was_joint": optional(FLAG),
    "_summary": record(
        StreamSummary,
        cost_sum=NUMBER,
        expansion=or_none(
            record(
                Quadratic,
                coefs=doubles(n_units, n_wider),
                values=doubles(n_units),
                gradients=doubles(n_units, n_wider),
                hessians=either(doubles(n_units, n_wider), doubles(n_units, n_wider, n_wider)),
            )
        ),
        last_coefs=or_none(doubles(None, n_wider)),
        held=or_none(
            record(
                HeldRows,
                X=table("held", "d"),
                codes=indices("held", below=lambda sizes: sizes["c"]),
                weights=non_negative("held"),
            )
        ),
    ),
}

_LOGISTIC: Layout = {"n_iter_": indices(1), "objective_": NUMBER, "duality_gap_": NUMBER}
# No method reads these, and their axes depend on the parameters.
_RESULT = either(NUMBER, instance(np.ndarray), instance(dict))
_LOGISTIC_CV: Layout = dict.fromkeys(
    ["Cs_", "l1_ratios_", "C_", "l1_ratio_", "scores_", "coefs_paths_", "n_iter_"], _RESULT
)

RECORDS: dict[str, type] = {
    "expansion": Quadratic,
    "held_rows": HeldRows,
    "past": StreamSummary,
}
LAYOUTS: dict[type, Layout] = {
    linear.LinearSVC: linear_layout(_TRAINED),
    linear.LogisticRegression: linear_layout(_LOGISTIC),
    linear.LogisticRegressionCV: linear_layout(_LOGISTIC_CV),
}
MIGRATIONS: Migrations = {(linear.LinearSVC, 2): _add_choice_of_intercept}
RENAMED: dict[type, dict[str, str]] = {
    linear.LinearSVC: {"_past": "_summary"},
    StreamSummary: {"mass": "cost_sum", "last": "last_coefs"},
    Quadratic: {"anchors": "coefs", "curvatures": "hessians"},
}
