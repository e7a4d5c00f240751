"""The copy of a fitted model that goes to the workers."""

import copy
from typing import Any

from sklearn.base import BaseEstimator

from ._composites import is_ours, steps_of
from ._neighbors import ClusterIndex


def copy_for_workers(model: Any) -> Any:
    """Copy `model`, to run on one thread, and without a bar."""
    if not isinstance(model, BaseEstimator):
        return model
    # Ours are copied shallowly, since they never write to their arrays.
    ours = [own for own in steps_of(model) if is_ours(own)]
    model = copy.deepcopy(model, {id(own): _shallow_copy(own) for own in ours})
    quiet = {"n_jobs": 1, "verbose": 0}
    names = {name: name.rpartition("__")[2] for name in model.get_params()}
    return model.set_params(**{name: quiet[own] for name, own in names.items() if own in quiet})


def _shallow_copy(model: Any) -> Any:
    other = object.__new__(type(model))
    vars(other).update(vars(model))
    if isinstance(index := vars(model).get("_index"), ClusterIndex):
        other._index = index.by_reference()
    return other
