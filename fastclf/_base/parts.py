"""Work on a table part by part: sums over the training rows, and predictions from a memory map.

A model that fits through `Parts.total` is written once for arrays, memory maps and clusters.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.random import sample_without_replacement

from .._core.jit import Array
from .inputs import counting_rows_from
from .labels import check_weights
from .mapped import Mapped, block_rows, is_large_map
from .memory import require_memory
from .progress import Advance, stand_still
from .threads import Jobs, spells

Sum = TypeVar("Sum")
Method = TypeVar("Method", bound=Callable[..., Any])


class Part(NamedTuple):
    """Some rows, with their classes and weights, and the means to work on them."""

    X: Any
    codes: Array
    weights: Array
    n_classes: int
    n_jobs: Jobs = 1
    advance: Advance = stand_still  # by rows

    def only(self, rows: Array | slice) -> "Part":
        return self._replace(X=self.X[rows], codes=self.codes[rows], weights=self.weights[rows])


def merge(one: Any, other: Any) -> Any:
    """Add up two results, without changing either."""
    if hasattr(one, "merged"):
        return one.merged(other)
    if isinstance(one, list | tuple):
        return [merge(*pair) for pair in zip(one, other, strict=True)]
    return one + other


def draw_positions(n_rows: int, count: int | None, random_state: Any) -> Array:
    """A rising sample of the numbers below `n_rows`. None means all."""
    if count is None or count >= n_rows:
        return np.arange(n_rows)
    random = check_random_state(random_state)
    return np.sort(sample_without_replacement(n_rows, int(count), random_state=random))


class Parts:
    """The training rows. Here they are one part, or the blocks of a memory map."""

    def __init__(self, whole: Part) -> None:
        self.whole, self.n_classes = whole, whole.n_classes
        self.shape = getattr(whole.X, "shape", whole.codes.shape)
        self.size, self.is_sparse = getattr(whole.X, "size", 0), sparse.issparse(whole.X)

    @functools.cached_property
    def masses(self) -> Array:
        """Each class's weight."""
        return np.bincount(self.whole.codes, self.whole.weights, self.n_classes)

    @functools.cached_property
    def n_weighted(self) -> int:
        return int(np.count_nonzero(self.whole.weights))

    @functools.cached_property
    def heaviest(self) -> float:
        return float(self.whole.weights.max())

    def reweighted(self, factors: Array) -> Self:
        """With a factor on each class's rows."""
        if (factors == 1).all():
            return self
        return type(self)(
            self.whole._replace(weights=self.whole.weights * factors[self.whole.codes])
        )

    def total(self, measure: Callable[[Part], Sum], **means: Any) -> Sum:
        """Merge what `measure` finds in each part. `means` are its `n_jobs` or `advance`."""
        whole, found = self.whole._replace(**means), []
        if not (isinstance(whole.X, Mapped) or is_large_map(whole.X)):
            return measure(whole)
        for rows in spells(self.shape[0], 1, block_rows(whole.X)):
            with counting_rows_from(rows.start):
                found.append(measure(whole.only(rows)))
            found = [functools.reduce(merge, found)]
        return found[0]

    def draw(self, count: int | None, random_state: Any) -> tuple[Part, Array, Array]:
        """Sample the rows that have weight: a part with them, their places in it, their numbers."""
        positions = draw_positions(self.n_weighted, count, random_state)
        rows = np.flatnonzero(self.whole.weights)[positions]
        return self.whole, rows, rows


def parts_for(estimator: Any, X: Any, codes: Array, sample_weight: Any) -> Parts:
    """The training rows of an estimator that has its `classes_`."""
    weights = check_weights(sample_weight, len(codes))
    return Parts(Part(X, codes, weights, len(estimator.classes_), estimator.n_jobs))


def unlabelled(X: Any, n_jobs: Jobs) -> Parts:
    return Parts(Part(X, np.zeros(X.shape[0], np.intp), np.ones(X.shape[0]), 1, n_jobs))


def in_blocks(method: Method) -> Method:
    """Let a method that returns an array by rows take a large memory map a block at a time."""

    @functools.wraps(method)
    def apply(estimator: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not is_large_map(X):
            return method(estimator, X, *arguments, **keywords)
        for rows in spells(len(X), 1, block_rows(X)):
            with counting_rows_from(rows.start):
                block = method(estimator, X[rows], *arguments, **keywords)
            if not rows.start:
                require_memory(block[:1].nbytes * len(X), "The result", "Pass fewer rows at once.")
                result = np.empty((len(X), *block.shape[1:]), block.dtype)
            result[rows] = block
        return result

    return cast(Method, apply)
