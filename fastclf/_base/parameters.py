"""The rules that constructor parameters must meet."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. scikit-learn's error is of both classes too."""


class Rule(NamedTuple):
    """A test of a value, and its wording. `a | b` accepts what either does."""

    accepts: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.wording} or {other.wording}",
        )


def one_of(*options: str) -> Rule:
    wording = " or ".join(map(repr, options))
    return Rule(lambda value: isinstance(value, str) and value in options, wording)


def integer(minimum: int) -> Rule:
    wording = f"an int of at least {minimum}"
    return Rule(lambda value: isinstance(value, Integral) and int(value) >= minimum, wording)


def number(accepts: Callable[[float], bool], wording: str) -> Rule:
    return Rule(lambda value: isinstance(value, Real) and accepts(float(value)), wording)


def instance(kind: Any, wording: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), wording)


NONE = instance(type(None), "None")
BOOLEAN = instance((bool, np.bool_), "a bool")
CALLABLE = Rule(callable, "a callable")
FINITE = number(math.isfinite, "a finite number")
POSITIVE = number(lambda value: 0 < value < math.inf, "a finite number above 0")
NON_NEGATIVE = number(lambda value: 0 <= value < math.inf, "a finite number of at least 0")
SHARE = number(lambda value: 0 <= value <= 1, "a number from 0 to 1")
PROPER_SHARE = number(lambda value: 0 < value < 1, "a number above 0 and below 1")
UNSUPPORTED = Rule(NONE.accepts, "None, since fastclf doesn't support it")

_SHARED_RULES = {
    "class_weight": instance(Mapping, "a dict") | one_of("balanced") | NONE,
    "n_jobs": Rule(lambda value: isinstance(value, Integral) and value != 0, "a nonzero int")
    | NONE,
    "random_state": integer(0) | instance(np.random.RandomState, "a RandomState") | NONE,
    "verbose": integer(0) | BOOLEAN,
}


def require(value: Any, rule: Rule, name: str, owner: str) -> None:
    if not rule.accepts(value):
        raise ParameterError(
            f"The {name!r} parameter of {owner} must be {rule.wording}. Got {value!r} instead."
        )


def check_parameters(estimator: Any) -> None:
    """Hold an estimator to its `_rules`, and to those of the parameters that many share."""
    for name, rule in (_SHARED_RULES | estimator._rules).items():
        if hasattr(estimator, name):
            require(getattr(estimator, name), rule, name, type(estimator).__name__)
