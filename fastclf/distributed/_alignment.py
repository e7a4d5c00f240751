"""Giving each row of X its own label and weight: by a column's name, by index, or by position."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dask import array as da
from dask.base import compute, is_dask_collection
from dask.delayed import delayed

from .._base.state import is_ours
from .._core.jit import Array
from ._index import ChunkIndex, IndexSummary, has_index, look_up, lookup_table
from ._lineage import Lineage, lineage_of

_CURE = (
    "Pass one frame as X, with {name} as its column's name. Or call persist() on the whole frame, "
    "and take both from the result."
)
_SEPARATE_SHUFFLES = (
    "X and {name} don't come from the same shuffle (as in merge, set_index or sort_values), so "
    "their rows are in different orders, and they share no unique index to match them by. " + _CURE
)
_UNKNOWN_SHUFFLES = (
    "X and {name} were computed apart, which hides whether a shuffle (as in merge, set_index or "
    "sort_values) has left their rows in different orders. " + _CURE
)
_AMBIGUOUS_INDEX = (
    "X and {name} have the same index in different orders, as after a shuffle or a sort, but it "
    "has duplicates or may have been reset. " + _CURE + " To match by position, pass {name}.values."
)


class Column(NamedTuple):
    """Labels or weights that are a column of X, and so no feature."""

    name: Any


class Chunk(NamedTuple):
    """Some whole rows, as lazy values, and the number of the first."""

    start: int
    X: Any
    y: Any
    sample_weight: Any


def require_dask_table(model: Any, X: Any) -> None:
    """Refuse anything but a Dask frame or a 2-D Dask array, or for others' models documents too."""
    shapes = (2,) if is_ours(model) else (1, 2)
    if not is_dask_collection(X) or getattr(X, "ndim", 0) not in shapes:
        raise TypeError(
            f"X must be a Dask frame or a 2-D Dask array, not {type(X).__name__} of "
            f"{getattr(X, 'ndim', 'no')} dimension(s). For local data, call the model's own method."
        )


def broadcast(value: Any) -> Any:
    """Make `value` one node of the graph, so that each worker receives it once."""
    return delayed(value, traverse=False)


def line_up(X: Any, y: Any, sample_weight: Any) -> tuple[list[Chunk], int]:
    """Return the chunks of X that have rows, with their labels and weights, and the rows in all."""
    vectors = {"y": y, "sample_weight": sample_weight}
    columns = {name: own for name, own in vectors.items() if _names_a_column(name, own, X)}
    # Optimised apart, two collections would each repeat a shuffle, or any other random step.
    table = _Rows(X, optimize=not any(map(is_dask_collection, vectors.values())))
    others = {
        name: _Rows(own)
        for name, own in vectors.items()
        if name not in columns and hasattr(own, "__len__")
    }
    _survey(table, list(others.values()))
    if not table.edges[-1]:
        raise ValueError("X has no rows.")
    matched = {name: [own] * len(table.chunks) for name, own in vectors.items()}
    for name, own in others.items():
        matched[name] = _match(name, own, table)
    for name, column in columns.items():
        matched[name] = [Column(column)] * len(table.chunks)
    chunks = map(Chunk, table.edges.tolist(), table.chunks, *matched.values())
    return list(itertools.compress(chunks, np.diff(table.edges))), int(table.edges[-1])


def feature_columns(model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """Return the features of X without any row, as far as the client knows them."""
    require_dask_table(model, X)
    vectors = {"y": y, "sample_weight": sample_weight}
    names = [own for name, own in vectors.items() if _names_a_column(name, own, X)]
    return X._meta.drop(columns=names) if names else X._meta


def _names_a_column(name: str, value: Any, X: Any) -> bool:
    """Tell whether `value` is a column's name. As a weight, a number is that of every row."""
    if not (isinstance(value, str) or (name == "y" and np.isscalar(value))):
        return False
    if value not in getattr(X, "columns", ()):
        raise ValueError(f"{name}={value!r} must be a column's name, but X has no such column.")
    return True


class _Rows:
    """A Dask collection in chunks of whole rows, or a local one as its only chunk."""

    edges: Array  # each chunk's first row, followed by the total
    index: IndexSummary | None = None
    lengths: Sequence[float]  # of the chunks, or NaN

    def __init__(self, values: Any, *, optimize: bool = False) -> None:
        self.is_local, self.has_index = not is_dask_collection(values), has_index(values)
        if self.is_local:
            is_ready = self.has_index or isinstance(values, list | tuple)
            self.chunks = [values if is_ready else np.asanyarray(values)]
            self.lengths = [len(values)]
        elif isinstance(values, da.Array):
            values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
            self.chunks = list(values.to_delayed(optimize_graph=False).ravel())
            self.lengths = values.chunks[0]
        else:
            self.chunks, self.lengths = values.to_delayed(optimize_graph=optimize), [np.nan]

    @functools.cached_property
    def lineage(self) -> Lineage:
        return lineage_of([] if self.is_local else self.chunks)


def _survey(table: _Rows, vectors: list[_Rows]) -> None:
    """Set their edges, and the indexes to compare. In one pass, so that they share any shuffle."""
    indexed = [own for own in vectors if own.has_index and table.has_index]
    indexed += [table] * bool(indexed)

    def measures(rows: _Rows) -> Any:
        if rows in indexed:
            return list(
                map(ChunkIndex.of if rows.is_local else delayed(ChunkIndex.of), rows.chunks)
            )
        if np.isnan(rows.lengths).any():
            return [chunk.shape[0] for chunk in rows.chunks]
        return rows.lengths

    everything = [table, *vectors]
    for rows, found in zip(everything, compute(*map(measures, everything)), strict=True):
        rows.index = IndexSummary(found) if rows in indexed else None
        rows.edges = rows.index.edges if rows.index else np.cumsum([0, *found])


def _match(name: str, vector: _Rows, table: _Rows) -> list[Any]:
    """Return the part of `vector` that belongs to each chunk of the `table`."""
    if vector.edges[-1] != table.edges[-1]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {table.edges[-1]} rows, "
            f"{name} has {vector.edges[-1]}."
        )
    ours, theirs = table.index, vector.index
    shares_index = bool(ours and theirs and ours.labels == theirs.labels)
    names_rows = shares_index and ours is not None and ours.names_rows
    if table.lineage.differs_from(vector.lineage):
        if not names_rows:
            raise ValueError(_SEPARATE_SHUFFLES.format(name=name))
        return _by_index(vector, table, _SEPARATE_SHUFFLES.format(name=name))
    if ours and theirs and shares_index and ours.order != theirs.order:
        # `from_pandas` sorts X by its index, and a scaler resets it: both leave 0, 1, 2 and so on.
        if vector.is_local and (ours.counts_all_rows or theirs.counts_all_rows):
            raise ValueError(_AMBIGUOUS_INDEX.format(name=name))
        return _by_index(vector, table, _AMBIGUOUS_INDEX.format(name=name))
    if table.lineage.may_differ_from(vector.lineage) and not names_rows:
        raise ValueError(_UNKNOWN_SHUFFLES.format(name=name))
    return _by_position(vector, table.edges)


def _by_index(vector: _Rows, table: _Rows, refusal: str) -> list[Any]:
    ours, theirs = (getattr(own.index, "labels_by_chunk", None) for own in (table, vector))
    if vector.is_local:
        lookups = [broadcast(lookup_table(vector.chunks))] * len(table.chunks)
    elif ours == theirs:
        lookups = [delayed(lookup_table)([chunk]) for chunk in vector.chunks]
    else:
        lookups = [delayed(lookup_table)(vector.chunks)] * len(table.chunks)
    return list(map(delayed(functools.partial(look_up, refusal=refusal)), lookups, table.chunks))


def _by_position(vector: _Rows, edges: Array) -> list[Any]:
    spans, own = list(itertools.pairwise(edges)), vector.edges
    if vector.is_local:
        values = np.asarray(vector.chunks[0]) if vector.has_index else vector.chunks[0]
        return [broadcast(values[start:stop]) for start, stop in spans]
    if np.array_equal(own, edges):
        return vector.chunks

    def between(start: int, stop: int) -> Any:
        first = own.searchsorted(start, "right") - 1
        overlapping = vector.chunks[first : own.searchsorted(stop)]
        return delayed(_joined)(overlapping, start - own[first], stop - own[first])

    return list(itertools.starmap(between, spans))


def _joined(chunks: list[Any], start: int, stop: int) -> Array:
    parts = [chunk for chunk in chunks if len(chunk)]
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return (join(parts) if len(parts) > 1 else np.asanyarray(parts[0]))[start:stop]
