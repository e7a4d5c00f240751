"""Text columns: refusing them on the client, by their types alone, and their missing values."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.utils import _safe_indexing, get_tags

from ._composites import branches_of, is_step, selects_any, steps_of

# Elsewhere, many a model takes text though its tags don't say so.
_WITH_TRUE_TAGS = (
    "fastclf.",
    "sklearn.decomposition.",
    "sklearn.kernel_approximation",
    "sklearn.preprocessing.",
)
_MOST_NAMED = 10


def refuse_text(model: Any, columns: Any) -> None:
    """Refuse `columns`, a table without rows, if text would reach a step that takes numbers."""
    _passed_text(model, columns)


def with_nan_for_missing_text(X: Any) -> Any:
    """Replace pandas' NA, which Dask puts in text and encoders refuse. A frame changes in place."""
    if not hasattr(X, "iloc"):
        return X
    if X.ndim == 1:
        has_na = _may_hold_na(X.dtype) and X.hasnans
        return X.astype(object).where(X.notna(), np.nan) if has_na else X
    for at in np.flatnonzero(list(map(_may_hold_na, X.dtypes))):
        X.isetitem(at, with_nan_for_missing_text(X.iloc[:, at]))
    return X


def _may_hold_na(dtype: Any) -> bool:
    dtype = _value_type(dtype)
    return dtype.kind in "OU" and getattr(dtype, "na_value", np.nan) is not np.nan


def _passed_text(model: Any, columns: Any) -> dict[Any, str]:
    """Return the types of the text columns that are known to come out of `model` unchanged."""
    text = _other_than_numbers(columns)
    for step in filter(is_step, steps_of(model)):
        if not text:
            break
        if _takes_only_numbers(step):
            raise ValueError(
                f"{type(step).__name__} takes numbers, but X has the columns "
                f"{dict(list(text.items())[:_MOST_NAMED])}. Encode them in a Pipeline, for example "
                "with sklearn.preprocessing.OneHotEncoder in a ColumnTransformer, convert them "
                "with astype(float), or drop them. BayesNetClassifier takes categories as they are."
            )
        branches = _branches(step, columns) if hasattr(columns, "columns") else []
        text = {name: kind for own in branches for name, kind in _passed_text(*own).items()}
        columns = None  # whose names and order only the fitted step can tell
    return text


def _branches(step: Any, columns: Any) -> list[tuple[Any, Any]]:
    """Return each transformer that `step` runs side by side with others, and its columns."""
    if isinstance(step, FeatureUnion):
        return [(own, columns) for _, own in step.transformer_list if own != "drop"]
    if not isinstance(step, ColumnTransformer):
        return []
    selectors = [own for *_, own in step.transformers if callable(own)]
    if not all(isinstance(own, make_column_selector) for own in selectors):
        return []  # they may choose by the values
    return [
        (own, _safe_indexing(columns, [chosen] if np.isscalar(chosen) else chosen, axis=1))
        for _, own, chosen in branches_of(step, columns)
        if own != "drop" and selects_any(chosen)
    ]


def _takes_only_numbers(step: Any) -> bool:
    if isinstance(step, SimpleImputer):
        return step.strategy in ("mean", "median")
    if not type(step).__module__.startswith(_WITH_TRUE_TAGS):
        return False
    tags = get_tags(step)
    return not (tags.input_tags.string or tags.input_tags.categorical or tags.no_validation)


def _other_than_numbers(columns: Any) -> dict[Any, str]:
    if not hasattr(columns, "iloc"):
        width = columns.shape[1] if columns.ndim == 2 else 0
        return (
            dict.fromkeys(range(width), str(columns.dtype)) if columns.dtype.kind in "SUT" else {}
        )
    types = columns.dtypes.items() if columns.ndim == 2 else [(columns.name, columns.dtype)]
    return {name: str(own) for name, own in types if not _is_numeric(own)}


def _is_numeric(dtype: Any) -> bool:
    dtype = _value_type(dtype)
    return dtype.kind == "b" or pd.api.types.is_numeric_dtype(dtype)


def _value_type(dtype: Any) -> Any:
    return dtype.categories.dtype if hasattr(dtype, "categories") else dtype
