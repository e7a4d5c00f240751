"""A search's candidates, in the parameters that the converted estimator takes."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from ..._base.state import is_ours
from ..._models import Parameters
from .parameters import is_same, unfitted

GRIDS = "param_grid", "param_distributions"


def translated_grid(search: Any, name: str, note: Callable[[Any], None]) -> Any:
    """Return the grid as it is if scikit-learn's models take it, or else a list of candidates.

    `note` is given the conversion of each of our models in each candidate.
    """
    grid = getattr(search, name)
    if name == "param_grid":
        settings = list(ParameterGrid(grid))
    elif hasattr(search, "cv_results_"):
        settings = search.cv_results_["params"]
    else:
        settings = list(ParameterSampler(grid, getattr(search, "n_iter", 1), random_state=0))
    others = [_translated(search.estimator, setting, note) for setting in settings]
    if all(map(_are_same, settings, others)):
        return grid
    return [{key: [value] for key, value in other.items()} for other in others]


def _translated(estimator: Any, setting: Parameters, note: Callable[[Any], None]) -> Parameters:
    """Return what turns the counterpart of `estimator` into that of its candidate."""
    candidate = clone(estimator)
    parts = {key: clone(own) for key, own in setting.items() if hasattr(own, "get_params")}
    # Those first, since the other parameters may be theirs.
    models = {"": candidate} | candidate.set_params(**parts).get_params()
    result = dict(setting)
    for path, model in models.items():
        if not is_ours(model):
            continue
        prefix, names = path and f"{path}__", model.get_params()
        own = {name: result.pop(prefix + name) for name in names if prefix + name in result}
        before = unfitted(model).theirs.get_params()
        note(conversion := unfitted(type(model)(**names | own)))
        for name, value in conversion.theirs.get_params().items():
            if name in own or not is_same(value, before[name]):
                result[prefix + name] = value
    return result


def _are_same(first: Parameters, second: Parameters) -> bool:
    return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)
