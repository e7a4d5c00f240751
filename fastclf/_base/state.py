"""A fit either completes or changes nothing."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from .parameters import check_parameters

Method = TypeVar("Method", bound=Callable[..., Any])


def fitting(method: Method) -> Method:
    """Check the parameters first, and restore every attribute if `method` doesn't complete.

    The method must replace fitted arrays, and never write into them.
    """

    @functools.wraps(method)
    def fit(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        check_parameters(estimator)
        before = dict(vars(estimator))
        try:
            return method(estimator, *arguments, **keywords)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, fit)


def hold_fixed(estimator: Any, *names: str, reset: bool) -> None:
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
    """Users may assign to fitted attributes, and kernels index by their shapes."""
    for name, shape in shapes.items():
        value = getattr(estimator, name)
        if getattr(value, "shape", None) != shape and np.shape(value) != shape:
            raise ValueError(
                f"{name} has the shape {np.shape(value)}, but the rest of the "
                f"model calls for {shape}."
            )


def require_fitted(estimator: Any, attribute: str = "classes_") -> None:
    """scikit-learn's `check_is_fitted`, at a cost that one row's prediction can bear."""
    if attribute not in vars(estimator):
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first."
        )
