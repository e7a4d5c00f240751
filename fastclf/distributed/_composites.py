"""The parts of a `Pipeline` and of a `ColumnTransformer`."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline


def is_step(step: Any) -> bool:
    """Tell an estimator from "passthrough", "drop" and None."""
    return step is not None and not isinstance(step, str)


def is_ours(model: Any) -> bool:
    """Tell whether `model` is of one of this library's own classes."""
    return type(model).__module__.startswith("fastclf.")


def steps_of(model: Any) -> list[Any]:
    """Return a pipeline's steps in order, with those of nested ones. Any other model is its own."""
    if not isinstance(model, Pipeline):
        return [model]
    return [step for _, own in model.steps for step in steps_of(own)]


def branches_of(step: Any, X: Any) -> list[tuple[str, Any, Any]]:
    """Return the name, the transformer and the columns of each branch, and of the remainder."""
    given = {name: own for name, own, _ in step.transformers} | {"remainder": step.remainder}
    layout = ColumnTransformer([(name, "drop", own) for name, _, own in step.transformers]).fit(X)
    # scikit-learn 1.6 wraps the remainder's columns in a list that warns when it is read.
    return [
        (name, given[name], getattr(own, "data", own) if name == "remainder" else own)
        for name, _, own in layout.transformers_
    ]


def selects_any(columns: Any) -> bool:
    """Tell whether a branch has columns. One without any is left out."""
    if np.ndim(columns) == 0:  # a name, a position or a slice
        return True
    columns = np.asarray(columns)
    return bool(columns.any() if columns.dtype == bool else len(columns))
