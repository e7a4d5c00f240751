"""What each constructor parameter may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. scikit-learn's error is of both classes too."""


class Constraint(NamedTuple):
    """A test of a value, and its description. `a | b` accepts what either does."""

    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description} or {other.description}",
        )


def one_of(*options: str) -> Constraint:
    """Accept these strings."""
    description = " or ".join(map(repr, options))
    return Constraint(lambda value: isinstance(value, str) and value in options, description)


def integer(minimum: int) -> Constraint:
    """Accept integers from `minimum` on."""
    description = f"an int of at least {minimum}"
    return Constraint(
        lambda value: isinstance(value, Integral) and int(value) >= minimum, description
    )


def number(accepts: Callable[[float], bool], description: str) -> Constraint:
    """Accept the real numbers that pass a test."""
    return Constraint(lambda value: isinstance(value, Real) and accepts(float(value)), description)


def instance(kind: Any, description: str) -> Constraint:
    """Accept instances of a class, or of any in a tuple."""
    return Constraint(lambda value: isinstance(value, kind), description)


NONE = instance(type(None), "None")
BOOLEAN = instance((bool, np.bool_), "a bool")
CALLABLE = Constraint(callable, "a callable")
FINITE = number(math.isfinite, "a finite number")
POSITIVE = number(lambda value: 0 < value < math.inf, "a finite number above 0")
NON_NEGATIVE = number(lambda value: 0 <= value < math.inf, "a finite number of at least 0")
FRACTION = number(lambda value: 0 <= value <= 1, "a number from 0 to 1")
BELOW_ONE = number(lambda value: 0 <= value < 1, "a number of at least 0 and below 1")
OPEN_FRACTION = number(lambda value: 0 < value < 1, "a number above 0 and below 1")
CLASS_WEIGHT = instance(Mapping, "a dict") | one_of("balanced") | NONE
UNSUPPORTED = Constraint(NONE.accepts, "None, since fastclf doesn't support it")

_SHARED_CONSTRAINTS = {
    "class_weight": CLASS_WEIGHT,
    "n_jobs": Constraint(lambda value: isinstance(value, Integral) and value != 0, "a nonzero int")
    | NONE,
    "random_state": integer(0) | instance(np.random.RandomState, "a RandomState") | NONE,
    "verbose": integer(0) | BOOLEAN,
}


def require(value: Any, constraint: Constraint, name: str, owner: str) -> None:
    """Raise a `ParameterError` that names the parameter, unless `value` is accepted."""
    if not constraint.accepts(value):
        raise ParameterError(
            f"The {name!r} parameter of {owner} must be {constraint.description}. "
            f"Got {value!r} instead."
        )


def check_parameters(estimator: Any) -> None:
    """Check an estimator against its `_constraints`, and those of the shared parameters."""
    for name, constraint in (_SHARED_CONSTRAINTS | estimator._constraints).items():
        if hasattr(estimator, name):
            require(getattr(estimator, name), constraint, name, type(estimator).__name__)
