"""The chunks of X, y and the weights as a source of rows."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from .._base import labels
from .._base.inputs import check_table, counting_rows_from
from .._base.progress import no_progress
from .._base.source import Block, RowSource, Sum, merge, sample_positions
from .._base.weights import check_weights
from .._core.jit import Array
from ._alignment import line_up

_MERGED_AT_ONCE = 8


def float_dtype(table: Any) -> Any:
    """Return the precision that `check_table` gives this array or frame."""
    types = table.dtypes if hasattr(table, "columns") else [table.dtype]
    return np.float32 if all(own == np.float32 for own in types) else np.float64


class _ChunkSummary(NamedTuple):
    """What the first pass finds in one chunk."""

    columns: Any  # the chunk without its rows
    n_rows: int
    size: int
    classes: Array
    class_stats: Array  # for each class: its summed weight, its weighted rows, its largest weight


def _summarise(start: int, X: Any, y: Any, sample_weight: Any) -> _ChunkSummary:
    try:
        classes, codes = labels.encode_labels(y, X.shape[0], 1)
        weights = check_weights(sample_weight, len(codes))
    except ValueError as error:
        raise ValueError(f"In the chunk that starts at row {start}: {error}") from None
    max_weights = np.zeros(len(classes))
    np.maximum.at(max_weights, codes, weights)
    class_stats = np.array(
        [np.bincount(codes, weights), np.bincount(codes, weights > 0), max_weights]
    )
    columns = copy.deepcopy((X.tocsr() if sparse.issparse(X) else X)[:0])
    return _ChunkSummary(columns, len(codes), X.size, classes, class_stats)


def _union(classes: list[Array], least: int) -> Array:
    # NumPy would join signed and unsigned integers as floats, and numbers and text as text.
    is_mixed = len({own.dtype.kind for own in classes}) > 1
    found = np.concatenate(classes, dtype=object if is_mixed else None)
    return labels.encode_labels(found, len(found), least)[0]


class _Reader(NamedTuple):
    """Turns a chunk into a Block, on a worker."""

    model: Any
    classes: Array
    factors: Array

    def read(self, X: Any, y: Any, sample_weight: Any) -> Block:
        check = getattr(self.model, "_checked", functools.partial(check_table, self.model))
        codes = np.searchsorted(self.classes, np.ravel(np.asarray(y, self.classes.dtype)))
        weights = check_weights(sample_weight, len(codes)) * self.factors[codes]
        return Block(check(X, reset=False), codes, weights, len(self.classes))


def _on_chunk(read: Any, function: Callable[..., Any], start: int, chunk: Any, *first: Any) -> Any:
    with counting_rows_from(start):
        return function(*first, read(*chunk))


class DaskSource(RowSource):
    """Rows on a cluster, a block for each chunk.

    Creating it takes one pass, and sets the model's `classes_` and its record of the columns.
    """

    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._chunks = line_up(X, y, sample_weight)
        summaries = compute(*(delayed(_summarise)(*chunk) for chunk in self._chunks))
        classes = _union([own.classes for own in summaries], getattr(model, "_least_classes", 2))
        self._class_stats = np.zeros((3, len(summaries), len(classes)))
        for at, summary in enumerate(summaries):
            codes = np.searchsorted(classes, summary.classes.astype(classes.dtype))
            self._class_stats[:, at, codes] = summary.class_stats
        self.columns, checker = summaries[0].columns, clone(model).set_params(n_jobs=1)
        for own in model, checker:
            validate_data(own, self.columns, skip_check_array=True)
        model.classes_, self._reader = classes, _Reader(checker, classes, np.ones(len(classes)))
        self.shape = sum(own.n_rows for own in summaries), model.n_features_in_
        self.n_classes, self.size = len(classes), sum(own.size for own in summaries)
        self.dtype, self.is_sparse = float_dtype(self.columns), sparse.issparse(self.columns)

    @property
    def weight_sums(self) -> Array:
        return self._class_stats[0].sum(axis=0) * self._reader.factors

    @property
    def counts(self) -> Array:
        """The number of rows that have weight, in each chunk."""
        return (self._class_stats[1] @ (self._reader.factors > 0)).astype(int)

    @property
    def n_weighted(self) -> int:
        return int(self.counts.sum())

    @property
    def max_weight(self) -> float:
        return float((self._class_stats[2] * self._reader.factors).max())

    def reweighted(self, factors: Array) -> Self:
        other = copy.copy(self)
        other._reader = self._reader._replace(factors=self._reader.factors * factors)
        return other

    def task(self, at: int, function: Callable[..., Any], *lazy: Any) -> Any:
        """Call `function` on the `lazy` values and then the Block of that chunk, lazily."""
        start, *chunk = self._chunks[at]
        # As a node of its own, the function would pull chunks to whichever worker held it.
        function_of_chunk = functools.partial(_on_chunk, self._reader.read, function, start)
        return delayed(function_of_chunk)(chunk, *lazy)

    def reduce(self, measure: Callable[[Block], Sum], **overrides: Any) -> Sum:
        sums = [self.task(at, measure) for at in range(len(self._chunks))]
        while len(sums) > 1:
            groups = (
                sums[at : at + _MERGED_AT_ONCE] for at in range(0, len(sums), _MERGED_AT_ONCE)
            )
            sums = [delayed(functools.reduce)(merge, group) for group in groups]
        result = sums[0].compute()
        overrides.get("advance", no_progress)(self.shape[0])
        return result

    def sample(self, count: int | None, random_state: Any) -> tuple[Block, Array, Array]:
        positions = sample_positions(self.n_weighted, count, random_state)
        ends = self.counts.cumsum()
        chunk_of = np.searchsorted(ends, positions, "right")
        positions = positions - (ends - self.counts)[chunk_of]
        tasks = (
            self.task(
                at, functools.partial(_take, positions[chunk_of == at], self._chunks[at].start)
            )
            for at in np.unique(chunk_of)
        )
        blocks, numbers = zip(*compute(*tasks), strict=True)
        return Block.joined(blocks), np.arange(len(positions)), np.concatenate(numbers)


def _take(positions: Array, start: int, block: Block) -> tuple[Block, Array]:
    rows = np.flatnonzero(block.weights)[positions]
    return block.take(rows), start + rows
