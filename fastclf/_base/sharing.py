"""The protocol by which a search hands a group of candidates to their class.

An estimator's `_sharing()` returns a `Sharing`, or None if its parameters allow none. The search
groups the candidates that differ only in the parameters named there. They are unfitted, their
parameters are valid, and they serve all folds, so a group fits copies of them.

A group yields each model that a separate fit would give, to the solver's tolerance, in any order.
The search scores it before it asks for the next. Whatever a group leaves out, or doesn't get to
before an error, is fitted separately. So it may skip any case that is rare or that fails.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core.jit import Array


@dataclass(frozen=True)
class Known:
    """Stands for a fold's test rows in the model's own predictions, with their work done."""

    value: Any  # of the model's choice, such as decisions or neighbours


class Split(NamedTuple):
    """The numbers of a fold's rows."""

    train: Array
    test: Array


class Fold(NamedTuple):
    """One split's rows, unchecked, as `fit` and `predict` would get them."""

    X: Any
    y: Any
    sample_weight: Any
    X_test: Any  # None if nothing `Known` would be used
    needs_models: bool  # False if a model that has something `Known` meets no other rows
    spare_bytes: float  # that the group may hold beyond what one fit does


class Folds(NamedTuple):
    """All rows, unchecked, and some splits. None repeats a training row. One may lack a class."""

    X: Any
    y: Any
    sample_weight: Any
    splits: list[Split]
    needs_models: bool
    spare_bytes: float


class Fitted(NamedTuple):
    """One candidate's model on one fold."""

    candidate: int  # its place in the group
    model: Any
    known: Known | None = None
    split: int = 0  # its place in `Folds.splits`


class Sharing(NamedTuple):
    """What a group has in common, and how it is fitted."""

    parameters: tuple[str, ...]  # of several, a cluster may part the values of the first
    summary: str  # for `verbose`, after the word "Sharing"
    fit_fold: Callable[[list[Any], Fold], Iterator[Fitted]]
    # Tried first where all folds have the same columns, which they don't behind a transformer.
    fit_folds: Callable[[list[Any], Folds], Iterator[Fitted]] | None = None
