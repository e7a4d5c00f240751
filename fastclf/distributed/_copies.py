"""The copy of a fitted model that goes to the workers."""

import copy
import functools
import uuid
from collections.abc import Callable
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator

from .._base.state import is_ours
from ._composites import steps_of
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
    model.set_params(**{name: quiet[own] for name, own in names.items() if own in quiet})
    return model


def broadcast_holding_rows(task: Any, model: Any) -> Delayed:
    """Broadcast a `task`. The rows that `model` has on a cluster last as long as the result.

    The task can't hold them, since a scheduler in this process keeps its last thousand messages.
    """
    indexes = (getattr(own, "_index", None) for own in steps_of(model))
    futures = [one for own in indexes if isinstance(own, ClusterIndex) for one in own.futures]
    key = f"predictor-{uuid.uuid4().hex}"
    nodes = {key: DataNode(key, task)} | {own.key: own for own in futures}
    return Delayed(key, HighLevelGraph.from_collections(key, nodes))


def with_output_setting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Bind scikit-learn's `transform_output` to `function`, since only this thread knows it."""
    return functools.partial(_call_with, get_config()["transform_output"], function)


def _call_with(output: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with config_context(transform_output=output):
        return function(*arguments)


def _shallow_copy(model: Any) -> Any:
    other = object.__new__(type(model))
    vars(other).update(vars(model))
    if isinstance(index := vars(model).get("_index"), ClusterIndex):
        other._index = index.by_reference()
    return other
