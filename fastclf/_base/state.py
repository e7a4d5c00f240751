"""A fit either completes or changes nothing."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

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


def require_fitted(estimator: Any, attribute: str = "classes_") -> None:
    """scikit-learn's `check_is_fitted`, at a cost that one row's prediction can bear."""
    if attribute not in vars(estimator):
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first."
        )
