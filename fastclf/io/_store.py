"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any

import sklearn
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._base.constraints import check_parameters
from .._base.sparse_interface import in_sparse_interface
from .._version import __version__
from ._archive import Archive, write
from ._layouts import LAYOUTS, current_names, stored_names
from ._migrations import FORMAT, migrate
from ._schema import MISSING, Sizes
from ._values import Decoder, Encoder

_CLASSES = {cls.__name__: cls for cls in LAYOUTS}
_OUTPUT, _REQUESTS = "_sklearn_output_config", "_metadata_request"
_ROUTED = "fit", "partial_fit", "predict", "predict_proba", "score"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Store a fastclf estimator, fitted or not, in a file that every later release can `load`.

    Parameters
    ----------
    model : estimator
        One of fastclf's own classes: not a pipeline, a search or a subclass.
    path : str or path-like
        The file, an `.npz` under exactly this name. If saving fails, an earlier one stays whole.

    Raises
    ------
    ValueError
        If a parameter can't be stored, such as a callable.
    """
    name = type(model).__name__
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        raise TypeError(
            f"save can't store a {name}. Save its best_estimator_, or the fastclf step of that "
            "pipeline, on its own. To keep the whole search, pickle it."
        )
    if type(model) not in LAYOUTS:
        raise TypeError(
            f"save takes fastclf's own estimators, not a {type(model).__module__}.{name}. Save the "
            "fastclf step of a pipeline or a search on its own."
        )
    check_parameters(model)
    parameters, encoder = model.get_params(deep=False), Encoder()
    apart = {*parameters, _OUTPUT, _REQUESTS}
    state = {key: own for key, own in model.__getstate__().items() if key not in apart}
    header = {"library": "fastclf", "format": FORMAT, "release": __version__, "class": name}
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
                raise ValueError(f"{key!r} of this {name} can't be stored: {reason}.") from None
    if fault := _fault_in(state, type(model)):
        raise ValueError(f"This {name} can't be stored: {fault}. Was it changed by hand?")
    write(Path(path), header, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` stored. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file from `save`, of this release or of any earlier one.

    Returns
    -------
    estimator
        The model, with its parameters and its fitted attributes.

    Raises
    ------
    ValueError
        If the file is damaged, truncated or of a newer format.
    """
    with Path(path).open("rb") as file:
        is_zip = file.read(4) in (b"PK\3\4"[:n] for n in range(5))
        try:
            archive = Archive(file)
            header = archive.header()
            version = header["format"]
            if header["library"] != "fastclf" or type(version) is not int or version < 1:
                raise ValueError("its header is not fastclf's")
        except Exception as error:  # the parsers of zip, .npy and JSON raise a dozen classes
            fault = "is truncated or damaged" if is_zip else "is damaged"
            raise ValueError(f"{path} {fault}, or is not from fastclf.save: {error}") from error
        if version > FORMAT:
            raise ValueError(
                f"{path} has the newer format {version}, from release {header.get('release')}. "
                f"This one, {__version__}, reads up to format {FORMAT}. Upgrade fastclf."
            )
        archive.require_room()
        try:
            return _restored(header, Decoder(archive.array))
        except Exception as error:
            raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _restored(header: dict[str, Any], decoder: Decoder) -> Any:
    cls = _CLASSES[header["class"]]
    header = migrate(header, cls)
    parameters, settings, state = (
        {key: decoder(own) for key, own in header[title].items()}
        for title in ("parameters", "settings", "state")
    )
    model = cls(**parameters)
    check_parameters(model)
    state = current_names(cls, state)
    if fault := _fault_in(state, cls):
        raise ValueError(fault)
    for name, value in state.items():
        vars(model)[name] = value if name.startswith("_") else in_sparse_interface(value)
    if output := settings.pop("output", None):
        model.set_output(**output)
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
