"""The rows that one step of a pipeline meets: lazily on the workers, or some of them here."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._base import labels
from .._base.source import sample_positions
from .._core.jit import Array
from ._chunks import Chunks, by_chunk
from ._copies import with_output_setting
from ._graph import Layer
from ._reading import encode_chunk, joined_labels, take_rows
from ._text import with_nan_for_missing_text

_GLIMPSED_CHUNKS, _GLIMPSED_ROWS = 8, 128
_ROWS_OF_A_RARE_CLASS = 5

Measure = Callable[[Any, Any], Any]  # of a chunk's rows and weights, with a result that merges


class Sample(NamedTuple):
    """Some rows, in the form that they have in the chunks."""

    X: Any
    y: Array
    weights: Array | None

    def take(self, rows: Array) -> "Sample":
        """Return only those rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Sample(take_rows(self.X, rows), self.y[rows], weights)


class Samples:
    """The samples of a fit's chunks, each drawn when a step first asks for it."""

    def __init__(self, chunks: Chunks, size: int) -> None:
        self.chunks, self._size = chunks, size
        self._edges = np.array([*(chunk.start for chunk in chunks), chunks.n_rows])

    @functools.cached_property
    def small(self) -> Sample:
        """A few rows of a few chunks, which show the columns' names and types."""
        lengths, step = np.diff(self._edges), -(-len(self.chunks) // _GLIMPSED_CHUNKS)
        rows = {
            at: sample_positions(lengths[at], _GLIMPSED_ROWS, 0)
            for at in range(0, len(lengths), step)
        }
        return _joined(self._from_chunks(_take, rows))

    @functools.cached_property
    def large(self) -> Sample:
        """Rows drawn evenly from all, and a few more of each class that those would miss."""
        positions = sample_positions(self.chunks.n_rows, self._size, 0)
        rows = dict(enumerate(by_chunk(positions, self._edges[1:])))
        samples, flags = zip(*self._from_chunks(_take_with_each_class, rows), strict=True)
        sample, is_drawn = _joined(samples), np.concatenate(flags)
        classes, codes = labels.encode_labels(sample.y, len(is_drawn), 1)
        sample = sample._replace(y=classes[codes])
        return sample.take(np.flatnonzero(is_drawn | ~np.isin(codes, codes[is_drawn])))

    def _from_chunks(self, take: Callable[..., Any], rows: dict[int, Array]) -> list[Any]:
        layer = Layer("sample", self.chunks.graph)
        tasks = [layer.add(take, own, *self.chunks[at]) for at, own in rows.items()]
        return self.chunks.run(layer, tasks)


class StepInput(NamedTuple):
    """The chunks, after the `functions` that lead to a step."""

    samples: Samples
    functions: tuple[Callable[[Any], Any], ...] = ()

    def then(self, function: Callable[[Any], Any]) -> Self:
        """Return the input of what comes after `function`."""
        return self._replace(functions=(*self.functions, function))

    @property
    def prepare(self) -> Callable[[Any], Any]:
        """What leads from a chunk to this input."""
        return with_output_setting(functools.partial(_apply_all, self.functions))

    def sample(self, *, is_large: bool) -> Sample:
        """Return a sample of this input."""
        sample = self.samples.large if is_large else self.samples.small
        return sample._replace(X=self.prepare(sample.X))

    def measuring(self, measure: Measure) -> Measure:
        """Turn a measure of this input into one of the chunks."""
        return functools.partial(_measure_prepared, self.prepare, measure)


def for_step(X: Any) -> Any:
    """Return a copy that a step may write to, as one with `copy=False` does, and can read."""
    return with_nan_for_missing_text(X.copy()) if hasattr(X, "copy") else X


def with_columns_of(table: Any, columns: Sequence[Array]) -> Any:
    """Return a table of these `columns`, with the names of `table` if it has any."""
    if not hasattr(table, "columns"):
        return np.column_stack(columns)
    series = [pd.Series(own, dtype=own.dtype) for own in columns]
    return pd.concat(series, axis=1).set_axis(table.columns, axis=1)


def _apply_all(functions: Sequence[Callable[[Any], Any]], X: Any) -> Any:
    return functools.reduce(lambda X, function: function(X), functions, X)


def _measure_prepared(prepare: Callable[[Any], Any], measure: Measure, X: Any, weights: Any) -> Any:
    return measure(for_step(prepare(X)), weights)


def _whole(start: int, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Array]:
    """Return all rows of a chunk, and their codes among its own classes."""
    classes, codes, weights = encode_chunk(start, X, y, sample_weight)
    return Sample(X, classes[codes], None if sample_weight is None else weights), codes


def _take(rows: Array, *chunk: Any) -> Sample:
    return _whole(*chunk)[0].take(rows)


def _take_with_each_class(rows: Array, *chunk: Any) -> tuple[Sample, Array]:
    """Take the `rows`, and the first few of each class. Tell which are among the former."""
    whole, codes = _whole(*chunk)
    order = codes.argsort(kind="stable")
    ranks = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
    taken = np.union1d(rows, order[ranks < _ROWS_OF_A_RARE_CLASS])
    return whole.take(taken), np.isin(taken, rows)


def _joined(samples: Sequence[Sample]) -> Sample:
    tables, y, weights = zip(*samples, strict=True)
    joined_weights = None if weights[0] is None else np.concatenate(weights)
    return Sample(_stacked(tables), joined_labels(y), joined_weights)


def _stacked(tables: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, tables)):
        return sparse.vstack(tables, "csr")
    if not hasattr(tables[0], "iloc"):
        return np.concatenate(tables)
    # pandas gives up a column's categorical type where the chunks' categories differ.
    types = tables[0].dtypes.items() if tables[0].ndim == 2 else ()
    categorical = {name: "category" for name, own in types if own == "category"}
    stacked = pd.concat(tables, ignore_index=True)
    return stacked.astype(categorical) if categorical else stacked
