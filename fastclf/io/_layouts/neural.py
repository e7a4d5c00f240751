"""The networks."""

from typing import Any

from ... import neural
from ..._base.classwise import ClassMoments
from ..._base.stopping import Plateau
from ...neural._optimizer import OptimizerState
from ...neural._outputs import RowCounts
from ...neural._scaling import ColumnScaling
from ...neural._weights import ACTIVATIONS, Weights
from .._schema import (
    FLAG,
    NUMBER,
    NUMBERS,
    Sizes,
    both,
    doubles,
    each,
    either,
    floats,
    instance,
    integer,
    non_negative,
    noting,
    one_of,
    optional,
    or_none,
    record,
)
from .shared import COLUMNS, SEEN, SEVERAL, Header, Layout, Migrations, fixed, n_units


def _layers(n_inputs: Any, n_outputs: Any, n_fewer_activations: int | None) -> Layout:
    """`coefs_` set the widths, which all else must have."""

    def chains(coefs: Any, sizes: Sizes) -> bool:
        sizes["widths"] = widths = [n_inputs(sizes), *(coef.shape[1] for coef in coefs)]
        return (
            bool(coefs)
            and min(widths) > 0
            and widths[-1] == n_outputs(sizes)
            and _COEFS(coefs, sizes)
        )

    layout = {
        "coefs_": both(each(floats(None, None), "layers"), chains),
        "intercepts_": _INTERCEPTS,
    }
    if n_fewer_activations is not None:
        layout["_activations"] = each(
            one_of(*ACTIVATIONS), lambda sizes: sizes["layers"] - n_fewer_activations
        )
    return layout | {"n_iter_": integer()}


def _fan_out(sizes: Sizes) -> int:
    return int(sizes["widths"][sizes["at"] + 1])


def _scaling(n_classes: Any) -> Layout:
    """The moments have a row for each class, and one more."""

    def n_rows(sizes: Sizes) -> int:
        return int(n_classes(sizes)) + 1

    units = both(doubles("d"), lambda own, _: own.min() > 0)
    moments = record(
        ClassMoments,
        weights=non_negative(n_rows),
        means=doubles(n_rows, "d"),
        squares=non_negative(n_rows, "d"),
    )
    return {
        "_scaling": or_none(record(ColumnScaling, centre=doubles("d"), units=units)),
        "_columns": or_none(moments),
    }


_COEFS = both(
    instance(list), each(floats(lambda sizes: sizes["widths"][sizes["at"]], _fan_out), "layers")
)
_INTERCEPTS = both(instance(list), each(floats(_fan_out), "layers"))
_GRADIENT_TRAINED: Layout = {
    "loss_curve_": NUMBERS,
    "_optimizer_state": or_none(
        record(
            OptimizerState,
            kind=integer(),
            moments=each(record(Weights, coefs=_COEFS, intercepts=_INTERCEPTS)),
            n_steps=integer(),
            n_rows=integer(),
            first_loss=NUMBER,
        )
    ),
}
_VALIDATED: Layout = {
    "validation_scores_": or_none(NUMBERS),
    "validation_losses_": or_none(NUMBERS),
    "best_validation_score_": or_none(NUMBER),
}
_ROW_COUNTS = record(RowCounts, seen=SEEN, n_rows=integer(), weight_sum=NUMBER)
_FEED_FORWARD: Layout = SEVERAL | {
    "_is_multilabel": optional(both(FLAG, noting("multilabel", bool))),
    **_layers(lambda sizes: sizes["d"], n_units, 1),
    "out_activation_": one_of("softmax", "logistic"),
    "_row_counts": _ROW_COUNTS,
    "_fixed": fixed("hidden_layer_sizes"),
}
_MLP: Layout = (
    _FEED_FORWARD
    | _GRADIENT_TRAINED
    | {
        "n_layers_": integer(lambda sizes: sizes["layers"] + 1),
        "n_outputs_": integer(n_units),
        "t_": integer(),
        "loss_": optional(NUMBER),
        "best_loss_": optional(or_none(NUMBER)),
        **_VALIDATED,
        "_plateau": record(Plateau, best=NUMBER, n_no_improvement=integer()),
        "_learning_rate_scale": NUMBER,
        **_scaling(lambda sizes: sizes["c"]),
        "_has_given_weights": FLAG,
    }
)
_EVOLVED: Layout = _FEED_FORWARD | {
    "mutation_scale_": NUMBER,
    "fitness_curve_": NUMBERS,
    "_objective": instance(tuple),
}
_AUTOENCODER: Layout = (
    COLUMNS
    | _layers(lambda sizes: sizes["d"], lambda sizes: sizes["d"], 0)
    | _GRADIENT_TRAINED
    | {
        "pretrain_curves_": each(NUMBERS),
        **_scaling(lambda _: 1),
        "_noise_key": integer(most=2**31),
        "_fixed": fixed("hidden_layer_sizes", "activation", "code_activation", "output_activation"),
    }
)
_PADDING = one_of("zeros", "nan")
_RECURRENT: Layout = SEVERAL | {
    "_n_fed_back": both(either(integer(0), integer("c")), noting("fed_back", int)),
    "intercepts_": both(each(floats(None), 2), noting("hidden", lambda value: len(value[0]))),
    "coefs_": _layers(
        lambda sizes: sizes["hidden"] + sizes["fed_back"] + sizes["d"],
        lambda sizes: sizes["c"],
        None,
    )["coefs_"],
    "n_iter_": both(
        integer(), lambda _, sizes: sizes["widths"][1:] == [sizes["hidden"], sizes["c"]]
    ),
    **_GRADIENT_TRAINED,
    **_VALIDATED,
    "loss_": optional(NUMBER),
    "mean_": doubles("d"),
    "scale_": doubles("d"),
    "padding_": _PADDING,
    "_activation": one_of(*ACTIVATIONS),
    "_has_step_labels": FLAG,
    "_row_counts": _ROW_COUNTS,
    "_fixed": fixed("hidden_size", "activation", "feedback", "standardize"),
}


def _is_a_transformer(value: Any, sizes: Sizes) -> bool:
    return hasattr(value, "transform")


def _add_validation_curves(header: Header) -> None:
    if header["state"]:
        header["state"] = dict.fromkeys(_VALIDATED) | header["state"]


def _keep_zeros_as_steps(header: Header) -> None:
    _add_validation_curves(header)
    header["parameters"]["padding"] = "nan"
    if header["state"]:
        header["state"]["padding_"] = "nan"


def _keep_columns_as_they_are(header: Header) -> None:
    header["parameters"]["standardize"] = False
    if header["state"]:
        header["state"] |= {"_scaling": None, "_columns": None}


def _keep_weights_as_given(header: Header) -> None:
    _add_validation_curves(header)
    _keep_columns_as_they_are(header)
    if header["state"]:
        header["state"]["_has_given_weights"] = True


MIGRATIONS: Migrations = {
    (neural.MLPClassifier, 2): _keep_weights_as_given,
    (neural.Autoencoder, 2): _keep_columns_as_they_are,
    (neural.RecurrentClassifier, 2): _keep_zeros_as_steps,
}
RECORDS: dict[str, type] = {
    "first_layer_scaling": ColumnScaling,
    "layers": Weights,
    "plateau": Plateau,
    "solver_memory": OptimizerState,
    "tally": RowCounts,
}
RENAMED: dict[type, dict[str, str]] = {
    Plateau: {"n_stale": "n_no_improvement"},
    RowCounts: {"weight": "weight_sum"},
    neural.MLPClassifier: {
        "_cooling": "_learning_rate_scale",
        "_memory": "_optimizer_state",
        "_tally": "_row_counts",
    },
    neural.EvolvedMLPClassifier: {"_tally": "_row_counts"},
    neural.Autoencoder: {"_memory": "_optimizer_state"},
    neural.RecurrentClassifier: {
        "_labels_steps": "_has_step_labels",
        "_memory": "_optimizer_state",
        "_tally": "_row_counts",
    },
}
LAYOUTS: dict[type, Layout] = {
    neural.MLPClassifier: _MLP,
    neural.EvolvedMLPClassifier: _EVOLVED,
    neural.Autoencoder: _AUTOENCODER,
    neural.RecurrentClassifier: _RECURRENT,
    neural.StepTransformer: {"transformer_": _is_a_transformer, "padding_": _PADDING},
}
