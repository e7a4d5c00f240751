"""The parts of a `Pipeline` and of a `ColumnTransformer`."""

import copy
from typing import Any

import numpy as np
from pandas.api.types import is_list_like
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import Pipeline


def is_step(step: Any) -> bool:
    """Tell an estimator from "passthrough", "drop" and None."""
    return step is not None and not isinstance(step, str)


def steps_of(model: Any) -> list[Any]:
    """Return a pipeline's steps in order, with those of nested ones. Any other model is its own."""
    if not isinstance(model, Pipeline):
        return [model]
    return [step for _, own in model.steps for step in steps_of(own)]


def branches_of(step: Any, X: Any) -> list[tuple[str, Any, Any]]:
    """Return the name, the transformer and the columns of each branch, and of the remainder."""
    given = {name: own for name, own, _ in step.transformers} | {"remainder": step.remainder}
    choices = [(name, "drop", _with_dask_text(own)) for name, _, own in step.transformers]
    layout = ColumnTransformer(choices).fit(X)
    # scikit-learn 1.6 wraps the remainder's columns in a list that warns when it is read.
    return [
        (name, given[name], getattr(own, "data", own) if name == "remainder" else own)
        for name, _, own in layout.transformers_
    ]


def _with_dask_text(columns: Any) -> Any:
    """Let a selector of `object` columns see them, though Dask has turned them into `string`."""
    if type(columns) is not make_column_selector:
        return columns
    columns = copy.copy(columns)
    for name in "dtype_include", "dtype_exclude":
        given = getattr(columns, name)
        types = list(given) if is_list_like(given) else [given]
        if any(own in (object, np.object_, "object", "O") for own in types):
            setattr(columns, name, [*types, "string"])
    return columns


def selects_any(columns: Any) -> bool:
    """Tell whether a branch has columns. One without any is left out."""
    if np.ndim(columns) == 0:  # a name, a position or a slice
        return True
    columns = np.asarray(columns)
    return bool(columns.any() if columns.dtype == bool else len(columns))
