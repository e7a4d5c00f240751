"""Fitted state: it changes all at once or not at all, and what derives from it is never stored.

The state is the estimator's `__dict__`. A fit builds another and swaps it in, and a prediction
keeps to the one that it began with. So threads need no lock to see one whole model.
"""

import contextlib
import functools
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from .constraints import check_parameters

Method = TypeVar("Method", bound=Callable[..., Any])
Value = TypeVar("Value")

# Outside the estimators, so that no file, pickle or copy holds what depends on this CPU.
_DERIVED: dict[int, dict[Any, Any]] = {}
_OWNERS: dict[int, Any] = {}  # the estimator of each snapshot that is in use


def derived(estimator: Any, build: Callable[..., Value], *inputs: Any) -> Value:
    """Return `build(*inputs)`, kept until a refit or until an input is another object.

    `inputs` are fitted attributes. The result must not refer to the estimator.
    """
    entries = _entries_of(estimator)
    entry = entries.get(build)
    if entry is None or not all(map(operator.is_, entry[0], inputs)):
        entry = entries[build] = inputs, build(*inputs)
    return entry[1]


def seed_derived(estimator: Any, value: Value, build: Callable[..., Value], *inputs: Any) -> None:
    """Let a fit that has the `value` at hand spare `derived` the call `build(*inputs)`."""
    _entries_of(estimator)[build] = inputs, value


def _entries_of(estimator: Any) -> dict[Any, Any]:
    estimator = _OWNERS.get(id(estimator), estimator)
    if (entries := _DERIVED.get(key := id(estimator))) is None:
        entries = _DERIVED[key] = {}
        weakref.finalize(estimator, _DERIVED.pop, key, None)
    return entries


def fitting(method: Method) -> Method:
    """Check the parameters, run `method` on a shallow copy, and take that copy's state at its end.

    The method must replace fitted arrays, and never write into them.
    """

    @functools.wraps(method)
    def fit(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        check_parameters(estimator)
        _DERIVED.get(id(estimator), {}).clear()
        aside = _with_state(estimator, dict(vars(estimator)))
        result = method(aside, *arguments, **keywords)
        estimator.__dict__ = vars(aside)
        if seeded := _DERIVED.get(id(aside)):
            _entries_of(estimator).update(seeded)
        return estimator if result is aside else result

    return cast(Method, fit)


def on_snapshot(method: Method) -> Method:
    """Keep `method` to the state that it finds, though another thread refits meanwhile."""

    @functools.wraps(method)
    def read(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        if id(estimator) in _OWNERS:
            return method(estimator, *arguments, **keywords)
        snapshot = _with_state(estimator, vars(estimator))
        try:
            _OWNERS[id(snapshot)] = estimator
            return method(snapshot, *arguments, **keywords)
        finally:
            _OWNERS.pop(id(snapshot), None)

    return cast(Method, read)


@contextlib.contextmanager
def snapshot_of(estimator: Any, **changes: Any) -> Iterator[Any]:
    """Yield the estimator with some attributes changed. It shares what derives from the others."""
    snapshot = _with_state(estimator, vars(estimator) | changes)
    try:
        _OWNERS[id(snapshot)] = _OWNERS.get(id(estimator), estimator)
        yield snapshot
    finally:
        _OWNERS.pop(id(snapshot), None)


def _with_state(estimator: Any, state: dict[str, Any]) -> Any:
    other = object.__new__(type(estimator))
    other.__dict__ = state
    return other


def is_ours(estimator: Any) -> bool:
    """Tell whether it is one of this library's models: no user's subclass, and no search."""
    home = type(estimator).__module__
    return home.startswith("fastclf.") and not home.startswith("fastclf.search.")


def require_unchanged(estimator: Any, *names: str, reset: bool) -> None:
    """Record (`reset`) or compare the parameters that a model can't change once it has begun."""
    values = {name: np.atleast_1d(getattr(estimator, name)).tolist() for name in names}
    if reset:
        estimator._fixed = values
    for name in names:
        if values[name] != estimator._fixed[name]:
            raise ValueError(
                f"{name} has changed since training began, so training can't go on. Set it back, "
                "or start afresh with fit and without warm_start."
            )


def require_shapes(estimator: Any, **shapes: tuple[int, ...]) -> None:
    """Check the shapes of fitted attributes, which users may assign and kernels index by."""
    for name, shape in shapes.items():
        value = getattr(estimator, name)
        if getattr(value, "shape", None) != shape and np.shape(value) != shape:
            raise ValueError(
                f"{name} has the shape {np.shape(value)}, but the rest of the "
                f"model calls for {shape}."
            )


def require_fitted(estimator: Any, attribute: str = "classes_") -> None:
    """Do scikit-learn's `check_is_fitted`, at a cost that one row's prediction can bear."""
    if attribute not in vars(estimator):
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first."
        )
