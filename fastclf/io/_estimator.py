"""One of our estimators as JSON: its class, parameters, settings and fitted state."""

from typing import TYPE_CHECKING, Any

import sklearn

from .._base.constraints import check_parameters
from .._base.sparse_interface import in_sparse_interface
from ..neural._fitness import sorted_costs
from ._layouts import LAYOUTS, current_names, stored_names
from ._layouts.shared import Header
from ._migrations import migrate
from ._schema import MISSING, Sizes

if TYPE_CHECKING:
    from ._values import Decoder, Encoder

_CLASSES = {cls.__name__: cls for cls in LAYOUTS}
_OUTPUT, _REQUESTS = "_sklearn_output_config", "_metadata_request"
_ROUTED = "fit", "partial_fit", "predict", "predict_proba", "score"
# These may hold another library's objects.
_FOREIGN = "cv", "scoring", "fitness", "transformer", "transformer_"


def encode_estimator(model: Any, encoder: "Encoder") -> Header:
    """Return the model's part of the header, if it would pass the checks of `decode_estimator`."""
    check_parameters(model)
    name, parameters = type(model).__name__, model.get_params(deep=False)
    if hasattr(parameters.get("fitness"), "columns"):  # a frame is stored without its labels
        parameters["fitness"] = sorted_costs(parameters["fitness"])[0]
    apart = {*parameters, _OUTPUT, _REQUESTS}
    state = {key: own for key, own in model.__getstate__().items() if key not in apart}
    header: Header = {"class": name}
    for title, values in {
        "parameters": parameters,
        "settings": _settings(model),
        "state": stored_names(type(model), state),
    }.items():
        header[title] = encoded = {}
        for key, value in values.items():
            try:
                encoded[key] = encoder(value)
            except TypeError as reason:
                if key not in _FOREIGN:
                    raise ValueError(f"{key!r} of this {name} can't be stored: {reason}.") from None
                encoded[key] = encoder.with_skops(value, f"{key!r} of this {name}")
    if fault := _fault_in(state, type(model)):
        raise ValueError(f"This {name} can't be stored: {fault}. Was it changed by hand?")
    return header


def decode_estimator(header: Header, decoder: "Decoder") -> Any:
    """Return the model, migrated from the file's format and checked."""
    cls = _CLASSES[header["class"]]
    header = migrate(header | {"format": decoder.version}, cls)
    parameters, settings, state = (
        {key: decoder(own) for key, own in header[title].items()}
        for title in ("parameters", "settings", "state")
    )
    model = cls(**parameters)
    check_parameters(model)
    if output := settings.pop("output", None):
        model.set_output(**output)
    state = current_names(cls, state)
    if fault := _fault_in(state, cls):
        raise ValueError(fault)
    for name, value in state.items():
        vars(model)[name] = value if name.startswith("_") else in_sparse_interface(value)
    with sklearn.config_context(enable_metadata_routing=True):
        for method in settings.keys() & _ROUTED:
            getattr(model, f"set_{method}_request")(**settings[method])
    return model


def _settings(model: Any) -> dict[str, Any]:
    """What `set_output` and the `set_*_request` methods were told."""
    settings = {"output": vars(model)[_OUTPUT]} if _OUTPUT in vars(model) else {}
    for method in _ROUTED if _REQUESTS in vars(model) else ():
        requests = getattr(model.get_metadata_routing(), method).requests
        if made := {name: alias for name, alias in requests.items() if alias is not None}:
            settings[method] = made
    return settings


def _fault_in(state: dict[str, Any], cls: type) -> str | None:
    layout, sizes = LAYOUTS[cls], Sizes()
    if unknown := sorted(state.keys() - layout.keys()):
        return f"{unknown} are no attributes of a fitted {cls.__name__}"
    for name, schema in layout.items() if state else ():
        if not schema(state.get(name, MISSING), sizes):
            return f"{name} is missing, or has a type, a shape or values that don't fit the model"
    return None
