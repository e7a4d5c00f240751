"""Refusing text columns on the client, by their types alone."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags


def refuse_text(model: Any, columns: Any) -> None:
    """Refuse `columns`, a table without rows, if the model would meet other things than numbers."""
    if not isinstance(model, BaseEstimator) or not type(model).__module__.startswith("fastclf."):
        return
    if not get_tags(model).input_tags.string and (found := _other_than_numbers(columns)):
        raise ValueError(
            f"{type(model).__name__} takes numbers, but X has {found}. Encode them in a Pipeline, "
            "for example with sklearn.preprocessing.OneHotEncoder in a ColumnTransformer, convert "
            "them with astype(float), or drop them. BayesNetClassifier takes categories."
        )


def _other_than_numbers(columns: Any) -> str:
    if not hasattr(columns, "dtypes"):
        return f"values of type {columns.dtype}" * (columns.dtype.kind in "SUT")
    others = [(name, str(own)) for name, own in columns.dtypes.items() if not _is_numeric(own)]
    return f"the columns {dict(others[:10])}" * bool(others)


def _is_numeric(dtype: Any) -> bool:
    import pandas as pd  # which Dask arrays can do without

    dtype = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return dtype.kind == "b" or pd.api.types.is_numeric_dtype(dtype)
