"""Copying any composite with some parts replaced.

Pickle finds the parts, wherever a meta-estimator keeps them: in lists, in a scorer, or in the
masked arrays of `cv_results_`, where `copy.deepcopy` would forget its replacements.
"""

import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

import joblib

from ..._base.state import is_ours

_ROW_METHODS = "predict", "transform", "kneighbors", "predict_proba", "decision_function"


def copy_with(whole: Any, replacement: Callable[[Any], Any]) -> Any:
    """Copy `whole` deeply. Each part for which `replacement` returns other than None is that."""
    parts, buffer = list[Any](), io.BytesIO()

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            other = replacement(part)
            if other is None and not isinstance(part, type | FunctionType):  # which may be local
                return None
            parts.append(part if other is None else other)
            return len(parts) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return parts[number]

    Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(whole)
    buffer.seek(0)
    return Unpickler(buffer).load()


def with_attributes(model: Any, **changes: Any) -> Any:
    """Return a shallow copy of an estimator, with some attributes changed."""
    other = object.__new__(type(model))
    other.__dict__ = vars(model) | changes
    return other


def without_column_names(model: Any) -> Any:
    """Return a shallow copy that takes plain arrays without a warning."""
    other = with_attributes(model)
    vars(other).pop("feature_names_in_", None)
    return other


def rows_by_model(whole: Any, X: Any) -> dict[int, Any]:
    """Pass `X` through `whole`. Return what each of our models in it was given, by its `id`."""
    found: dict[int, Any] = {}

    def recording(model: Any, name: str) -> Callable[..., Any]:
        def call(X: Any, *arguments: Any, **keywords: Any) -> Any:
            found[id(model)] = X
            return getattr(model, name)(X, *arguments, **keywords)

        return call

    def recorder(part: Any) -> Any:
        if not is_ours(part) or not hasattr(part, "get_params"):
            return None
        methods = {name: recording(part, name) for name in _ROW_METHODS if hasattr(part, name)}
        return with_attributes(part, **methods)

    methods = [name for name in _ROW_METHODS if hasattr(whole, name)]
    if not methods:
        raise ValueError(f"This {type(whole).__name__} can't predict or transform X. Leave X out.")
    with joblib.parallel_config(backend="threading"):  # another process would keep its record
        getattr(copy_with(whole, recorder), methods[0])(X)
    return found
