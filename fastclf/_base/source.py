"""Where rows come from: an array, a large table or map, or a cluster, each read in blocks.

A model that fits through `RowSource.reduce` is written once for all three. It does so in a method
`_learn(source, is_first=...)`, which `fastclf.distributed` calls too, with the cluster's source.
That checks each chunk with the model's `_checked(X, reset=False)` if it has one, and asks for
`_least_classes` classes, or two.

A solver that visits rows in an order of its own takes a `LocalSource`, and uses `gather`.
"""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.random import sample_without_replacement

from .._core.jit import Array
from .._core.rows import Matrix
from .inputs import as_rows
from .progress import Advance, no_progress
from .shuffling import Windows, is_windowed
from .threads import NJobs
from .weights import check_weights, weight_sums

Sum = TypeVar("Sum")


class Block(NamedTuple):
    """Some rows in memory, with their class codes and weights, their threads and their bar."""

    X: Matrix
    codes: Array
    weights: Array
    n_classes: int
    n_jobs: NJobs = 1
    advance: Advance = no_progress  # by rows
    label_sets: Array | None = None  # (classes, tags), where each class stands for a set of tags

    def take(self, rows: Array | slice) -> "Block":
        """Return the block of only those rows."""
        return self._replace(X=self.X[rows], codes=self.codes[rows], weights=self.weights[rows])

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        """Return one block with the rows of them all."""
        tables, codes, weights, *_ = zip(*blocks, strict=True)
        X = sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.vstack(tables)
        return blocks[0]._replace(X=X, codes=np.concatenate(codes), weights=np.concatenate(weights))


def merge(one: Any, other: Any) -> Any:
    """Add up the results of two blocks, without changing either."""
    if hasattr(one, "merged"):
        return one.merged(other)
    if isinstance(one, list | tuple):
        return [merge(*pair) for pair in zip(one, other, strict=True)]
    return one + other


def sample_positions(n_rows: int, count: int | None, random_state: Any) -> Array:
    """Draw `count` of the numbers below `n_rows`, in rising order. None means all."""
    if count is None or count >= n_rows:
        return np.arange(n_rows)
    random = check_random_state(random_state)
    return np.sort(sample_without_replacement(n_rows, int(count), random_state=random))


class RowSource(abc.ABC):
    """Rows with their classes and weights, wherever they lie."""

    shape: tuple[int, ...]
    size: int  # the stored values
    dtype: Any  # of a block's X
    is_sparse: bool
    n_classes: int

    @property
    @abc.abstractmethod
    def weight_sums(self) -> Array:
        """Each class's summed weight."""

    @property
    @abc.abstractmethod
    def n_weighted(self) -> int:
        """The number of rows whose weight isn't zero."""

    @property
    @abc.abstractmethod
    def max_weight(self) -> float:
        """The largest weight of a row."""

    @abc.abstractmethod
    def reweighted(self, factors: Array) -> Self:
        """Return the source with each class's weights multiplied by its factor."""

    @abc.abstractmethod
    def reduce(
        self, measure: Callable[[Block], Sum], *, in_place: bool = False, **overrides: Any
    ) -> Sum:
        """Call `measure` on each block, and `merge` the results.

        One that reads `in_place` takes a `Table` too, and copies only a few of its rows at a time.
        `overrides` may replace the blocks' `n_jobs` and `advance`.
        """

    @abc.abstractmethod
    def sample(self, count: int | None, random_state: Any) -> tuple[Block, Array, Array]:
        """Draw rows that have weight. Return a block, their places in it, and their numbers."""


class LocalSource(RowSource):
    """Rows on this machine, which can be read in any order. As such, an array: one block.

    Until it is `labelled`, all rows have class 0 and weight 1.
    """

    is_native = True  # whether kernels can read the rows where they lie
    is_mapped, is_cached = False, True  # the second: whether any order spares the disk
    block_rows: float = math.inf  # the most to read at once
    gather_rows: float = math.inf  # the most to `gather` at once

    def __init__(self, X: Matrix, n_jobs: NJobs = 1) -> None:
        # A callable kernel's samples may be a list of any objects.
        self.X, self.shape = X, X.shape if hasattr(X, "shape") else (len(X),)
        self.size, self.dtype = getattr(X, "size", 0), getattr(X, "dtype", None)
        self.is_sparse, self.n_classes, self.n_jobs = sparse.issparse(X), 1, n_jobs

    def __getitem__(self, rows: Any) -> Matrix:
        """Read some rows into memory."""
        return self.X[rows]

    @functools.cached_property
    def codes(self) -> Array:
        """Each row's position in `classes_`."""
        return np.zeros(self.shape[0], np.intp)

    @functools.cached_property
    def weights(self) -> Array:
        """Each row's weight."""
        return np.ones(self.shape[0])

    def labelled(self, codes: Array, n_classes: int, sample_weight: Any = None) -> Self:
        """Return the source with these classes, and the user's weights, checked."""
        weights = check_weights(sample_weight, len(codes), self.n_jobs)
        return self._with(codes=codes, n_classes=n_classes, weights=weights)

    @property
    def weight_sums(self) -> Array:
        return weight_sums(self.codes, self.weights, self.n_classes, self.n_jobs)

    @property
    def n_weighted(self) -> int:
        return int(np.count_nonzero(self.weights != 0))  # several times as fast as on floats

    @property
    def max_weight(self) -> float:
        return float(self.weights.max())

    def reweighted(self, factors: Array) -> Self:
        if (factors == 1).all():
            return self
        return self._with(weights=self.weights * factors[self.codes])

    def reduce(
        self, measure: Callable[[Block], Sum], *, in_place: bool = False, **overrides: Any
    ) -> Sum:
        return measure(self._block(self.X, **overrides))

    def sample(self, count: int | None, random_state: Any) -> tuple[Block, Array, Array]:
        rows = np.flatnonzero(self.weights)[sample_positions(self.n_weighted, count, random_state)]
        return self._block(self.X), rows, rows

    def gather(self, rows: Array, *per_row: Array) -> tuple[Any, ...]:
        """Return a matrix for a kernel, where `rows` are in it, and the `per_row` arrays to match.

        Rows that kernels can read where they lie are not copied. An empty array stays as it is.
        The matrix lasts until the next call.
        """
        return self._kernel_view, rows, *per_row

    def shuffled(self, rows: Array, random: np.random.RandomState, batch_size: int = 1) -> Array:
        """Return the rising `rows` in a random order that is cheap to `gather`."""
        if not is_windowed(len(rows)):
            return random.permutation(rows)
        generator = np.random.default_rng(random.randint(2**31 - 1))
        return Windows.in_memory(self.n_classes, batch_size).shuffled(rows, generator, self.n_jobs)

    def prefetch(self, order: Array, span: slice) -> None:
        """Note that `order[span]` is gathered next, so that the rows after it may load."""

    def in_one_block(self) -> "LocalSource":
        """Return the rows as one block, perhaps a `Table`. Only sparse rows may be copied."""
        return self

    @functools.cached_property
    def _kernel_view(self) -> Matrix:
        return as_rows(self.X)

    def _block(self, X: Any, rows: slice = slice(None), **overrides: Any) -> Block:
        overrides.setdefault("n_jobs", self.n_jobs)
        return Block(X, self.codes[rows], self.weights[rows], self.n_classes, **overrides)

    def _with(self, **changes: Any) -> Self:
        other = object.__new__(type(self))  # `copy.copy` would show in the smallest fits
        vars(other).update(vars(self), **changes)
        return other


def is_in_memory(source: RowSource) -> bool:
    """Tell whether the rows are one block, and so not a large map's or a cluster's."""
    return type(source) is LocalSource
