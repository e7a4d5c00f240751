"""What skops stores in the place of an object that it would lose, or rebuild by running code."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum
from typing import Any

import numpy as np
from scipy import sparse, stats

from ..search import GridSearchCV, RandomizedSearchCV

PARTS: ContextVar[list[Any]] = ContextVar("parts")  # those of the file that skops is reading

SEARCHES = {cls.__name__: cls for cls in (GridSearchCV, RandomizedSearchCV)}
DISTRIBUTIONS = stats.rv_continuous, stats.rv_discrete
_SPARSE = {cls.__name__: cls for cls in (sparse.csr_matrix, sparse.csc_matrix, sparse.csc_array)}
_TEXT_METHODS = {own.__name__: own for own in (str.casefold, str.lower, str.split, str.strip)}


class StandIn:
    """skops stores it as a call of this class, and that call returns the object that it stood for.

    Files hold the name of this module and class, and the keys of `_BUILDERS`.
    """

    _call: tuple[Any, ...]

    def __new__(cls, kind: str, *arguments: Any) -> Any:
        return _BUILDERS[kind](*arguments)

    def __reduce__(self) -> Any:
        return StandIn, self._call


def stand_in(*call: Any) -> StandIn:
    """Return the stand-in for what a builder makes, given its name and its arguments."""
    own = object.__new__(StandIn)
    own._call = call
    return own


def as_call(value: Any) -> tuple[Any, ...] | None:
    """Return the builder's name and arguments, for an object that `_BUILDERS` makes anew."""
    if isinstance(value, stats.distributions.rv_frozen):
        return "frozen", value.dist, value.args, value.kwds
    if isinstance(value, DISTRIBUTIONS):  # whose `__setstate__` executes text from its state
        name = value.name
        if type(getattr(stats, name, None)) is not type(value):
            raise TypeError("it is a distribution that scipy.stats doesn't have by name")
        return "distribution", name
    if type(value) in _SPARSE.values():  # whose indices our format checks
        return "sparse", type(value).__name__, sparse.csr_array(value)
    if isinstance(value, Enum):  # which would come back as its bare text or number
        return "member", type(value), value.value
    if type(value) is np.ndarray and value.ndim != 1 and value.dtype == object:
        return "reshaped", value.ravel(), value.shape  # or its items' lengths would become axes
    if any(value is method for method in _TEXT_METHODS.values()):
        return "text_method", value.__name__
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA:
            return ("missing",)
        if isinstance(value, pandas.DataFrame):
            return "frame", [_column(own) for _, own in value.items()], value.index, value.columns
        if isinstance(value, pandas.Series):
            return "series", *_column(value), value.index
        if isinstance(value, pandas.Index) and value.nlevels == 1:
            return "index", *_column(value)
    return None


def _column(values: Any) -> tuple[Any, ...]:
    if (dtype := values.dtype).name == "category":
        return values.to_numpy(), (dtype.categories, dtype.ordered), values.name
    return values.to_numpy(None if isinstance(dtype, np.dtype) else object), str(dtype), values.name


def _search(name: str, state: dict[str, Any]) -> Any:
    search: Any = object.__new__(SEARCHES[name])
    search.__dict__ = state
    return search


def _dict(empty: dict[Any, Any], pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    for key, value in pairs:
        empty[key] = value
    return empty


def _member(cls: type[Enum], value: Any) -> Enum:
    if not issubclass(cls, Enum):
        raise ValueError(f"{cls.__name__} is no enumeration")
    return cls(value)


def _distribution(name: str) -> Any:
    if not isinstance(distribution := getattr(stats, name), DISTRIBUTIONS):
        raise ValueError(f"scipy.stats.{name} is no distribution")
    return distribution


def _pandas() -> Any:
    import pandas

    return pandas


def _index(values: Any, dtype: Any, name: Any) -> Any:
    dtype = dtype if isinstance(dtype, str) else _pandas().CategoricalDtype(*dtype)
    return _pandas().Index(values, dtype, name=name, tupleize_cols=False)


def _series(values: Any, dtype: Any, name: Any, index: Any) -> Any:
    return _index(values, dtype, name).to_series(index)


def _frame(values: list[Any], index: Any, columns: Any) -> Any:
    rows = range(len(index))
    numbered = {at: _index(*own).to_series(rows) for at, own in enumerate(values)}
    return _pandas().DataFrame(numbered, rows).set_axis(index).set_axis(columns, axis=1)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "part": lambda number: PARTS.get()[number],
    "search": _search,
    "dict": _dict,
    "distribution": _distribution,
    "frozen": lambda own, args, keywords: _distribution(own.name)(*args, **keywords),
    "sparse": lambda name, matrix: _SPARSE[name](matrix),
    "member": _member,
    "reshaped": lambda items, shape: np.asarray(items).reshape(shape),
    "text_method": _TEXT_METHODS.__getitem__,
    "missing": lambda: _pandas().NA,
    "index": _index,
    "series": _series,
    "frame": _frame,
}
