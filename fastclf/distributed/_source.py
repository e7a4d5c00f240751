"""The chunks of X, y and the weights as a source of rows."""

import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from dask.task_spec import TaskRef
from sklearn.base import clone

from .._base import labels
from .._base.columns import check_columns
from .._base.inputs import counting_rows_from
from .._base.progress import no_progress
from .._base.source import Block, RowSource, Sum, sample_positions
from .._core.jit import Array
from ._chunks import Chunks, by_chunk
from ._graph import Layer, graph_of, release
from ._reading import Reader, Summary, check_chunk, common_dtype, joined_labels


class DaskSource(RowSource):
    """Rows on a cluster, a block for each chunk.

    Creating it takes one pass, and sets the model's `classes_` and its record of the columns. The
    workers keep the rows' codes and weights until it is closed, as a context manager does.
    """

    def __init__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        self._chunks = chunks = X if isinstance(X, Chunks) else Chunks(X, y, sample_weight)
        checker, layer = clone(model).set_params(n_jobs=1), Layer("check", chunks.graph)
        self._checked = [
            layer.add(check_chunk, checker, *chunk, near=near)
            for chunk, near in zip(chunks, chunks.holders(), strict=True)
        ]
        self._kept, summaries = chunks.keep(layer, self._checked, operator.attrgetter("summary"))
        self._graph = graph_of(self._kept, chunks.graph if chunks.is_tied else chunks.table_graph)
        try:
            self._holders = chunks.holders()
            self._learn_from(summaries, model, checker)
        except BaseException:
            self.close()
            raise

    def _learn_from(self, summaries: Sequence[Summary], model: Any, checker: Any) -> None:
        classes = _union([own.classes for own in summaries], getattr(model, "_least_classes", 2))
        self._class_stats = np.zeros((3, len(summaries), len(classes)))
        for at, summary in enumerate(summaries):
            codes = np.searchsorted(classes, summary.classes.astype(classes.dtype))
            self._class_stats[:, at, codes] = summary.class_stats
            check_columns(model, summary.columns, reset=not at)
        model.classes_, self.n_classes = classes, len(classes)
        self.starts = np.array([chunk.start for chunk in self._chunks])
        self.is_verbose = self._chunks.is_verbose
        self.shape = self._chunks.n_rows, model.n_features_in_
        self.size = sum(own.size for own in summaries)
        self.dtype = common_dtype(summaries)
        self.is_sparse = any(own.is_sparse for own in summaries)
        form = self.dtype, self.is_sparse, self._chunks.is_shuffled
        self._reader = Reader(checker, classes, np.ones(len(classes)), *form)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Free what the workers keep."""
        release(self._kept.values())

    @property
    def weight_sums(self) -> Array:
        return self._class_stats[0].sum(axis=0) * self._reader.factors

    @property
    def chunk_weights(self) -> Array:
        """Each chunk's summed weight."""
        return self._class_stats[0] @ self._reader.factors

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

    def layer(self, name: str) -> Layer:
        """Return an empty layer, to `add` tasks to."""
        self._holders[:] = self._chunks.holders()
        return Layer(name, self._graph)

    def add(self, layer: Layer, at: int, function: Any, *first: Any) -> TaskRef:
        """Add a task that calls `function` on the `first` values and then that chunk's Block."""
        start, X, *vectors = self._chunks[at]
        chunk = self._checked[at], X, *(vectors if self._chunks.is_tied else ())
        on_chunk = functools.partial(_on_chunk, self._reader, start, len(first))
        # Or else the scheduler would move the chunk to a worker that holds the other arguments.
        return layer.add(on_chunk, function, *first, *chunk, near=self._holders[at])

    def run(self, layer: Layer, tasks: Sequence[TaskRef]) -> list[Any]:
        """Return the results of some chunks' `tasks`."""
        return self._chunks.run(layer, tasks)

    def keep(self, layer: Layer, tasks: Sequence[TaskRef]) -> list[Any]:
        """Leave them with the workers instead, for as long as the returned futures live."""
        return list(self._chunks.keep(layer, tasks)[0].values())

    def reduce(
        self, measure: Callable[[Block], Sum], *, in_place: bool = False, **overrides: Any
    ) -> Sum:
        layer = self.layer("measure")
        shared = layer.share(measure)
        tasks = [self.add(layer, at, shared) for at in range(len(self._chunks))]
        (result,) = self._chunks.run(layer, tasks, [layer.total(tasks)])
        overrides.get("advance", no_progress)(self.shape[0])
        return result

    def sample(self, count: int | None, random_state: Any) -> tuple[Block, Array, Array]:
        positions = sample_positions(self.n_weighted, count, random_state)
        parts, layer = by_chunk(positions, self.counts.cumsum()), self.layer("sample")
        tasks = [
            self.add(layer, at, _take, own, self.starts[at])
            for at, own in enumerate(parts)
            if len(own)
        ]
        blocks, numbers = zip(*self.run(layer, tasks), strict=True)
        return Block.joined(blocks), np.arange(len(positions)), np.concatenate(numbers)


def _union(classes: list[Array], least: int) -> Array:
    found = joined_labels(classes)
    return labels.encode_labels(found, len(found), least)[0]


def _on_chunk(reader: Reader, start: int, n_first: int, function: Any, *arguments: Any) -> Any:
    block = reader.read(start, *arguments[n_first:])
    with counting_rows_from(start):
        return function(*arguments[:n_first], block)


def _take(positions: Array, start: int, block: Block) -> tuple[Block, Array]:
    rows = np.flatnonzero(block.weights)[positions]
    return block.take(rows), start + rows
