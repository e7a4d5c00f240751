"""The lined-up chunks of X, y and the weights, as the arguments of tasks."""

import contextlib
import copy
import functools
import operator
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Future

from .._base.inputs import counting_rows_from
from .._base.progress import Advance, progress
from .._base.source import Sum
from .._core.jit import Array
from ._alignment import Chunk, Column, line_up
from ._graph import Layer, current_client, graph_of, nothing, release
from ._lineage import lineage_of


class _Bar:
    """Counts the chunks of each pass from 0."""

    def __init__(self, advance: Advance) -> None:
        self._advance, self._n_passes, self._n_done = advance, 0, 0

    def begin_pass(self) -> Callable[[], None]:
        """Go back to no chunk. Return what counts one."""
        self._n_passes += 1
        self._advance(-self._n_done, **{"pass": self._n_passes})
        self._n_done = 0
        return self._count

    def _count(self) -> None:
        self._n_done += 1
        self._advance(1)


class Chunks(Sequence[Chunk]):
    """The chunks that have rows. Their parts are references to the `graph`, or small values.

    A part may be a nested task, which runs inside the one that takes it, unseen by the scheduler.
    """

    _bar: _Bar | None = None

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        lined, self.n_rows = line_up(X, y, sample_weight)
        tables = [own.X for own in lined]
        vectors = [part for own in lined for part in own[2:] if isinstance(part, Delayed)]
        self._chunks = list(map(_as_arguments, lined))
        self.table_graph, self.graph = _joint_graph(tables), _joint_graph(tables + vectors)
        self.is_shuffled = bool(lineage_of(tables, asks_scheduler=False).pending)
        tasks = dict(self.graph)
        sources = [_persisted_source(tasks, own.key) for own in tables]
        # One that many chunks come from, such as a loader's settings, would draw all to one worker.
        n_uses = Counter(sources)
        self._persisted = [own if n_uses[own] == 1 else None for own in sources]
        # Whether labels or weights come from the same tasks as the rows, and so in their order.
        shared = _ancestors(tasks, tables) & _ancestors(tasks, vectors)
        self.is_tied = bool(shared) or any(isinstance(part, Column) for part in lined[0])

    def __getitem__(self, at: Any) -> Any:
        return self._chunks[at]

    def __len__(self) -> int:
        return len(self._chunks)

    @contextlib.contextmanager
    def showing_progress(self, verbose: int, title: str) -> Iterator[None]:
        """Let a bar follow the chunks of each pass."""
        with progress(verbose, title, len(self), "chunks") as advance:
            self._bar = _Bar(advance) if verbose else None
            yield

    @property
    def is_verbose(self) -> bool:
        return self._bar is not None

    def run(
        self, layer: Layer, tasks: Sequence[TaskRef], results: Sequence[TaskRef] = ()
    ) -> list[Any]:
        """Make a pass of the chunks' `tasks`. Return their own results, or else those `results`."""
        return layer.compute(results or tasks, tasks, self._bar.begin_pass() if self._bar else None)

    def keep(
        self, layer: Layer, tasks: Sequence[TaskRef], describe: Callable[[Any], Any] = nothing
    ) -> tuple[dict[Any, Any], list[Any]]:
        """Make a pass whose results stay with the workers. Return them, and what describes each."""
        if current_client() is None:
            values = self.run(layer, tasks)
            nodes = (DataNode(task.key, own) for task, own in zip(tasks, values, strict=True))
            return {own.key: own for own in nodes}, list(map(describe, values))
        kept = layer.keep(tasks)
        try:
            layer = Layer("describe", graph_of(kept))
            return kept, self.run(layer, [layer.add(describe, own) for own in tasks])
        except BaseException:
            release(kept.values())
            raise

    def reduce(self, measure: Callable[[Any, Any, Any], Sum]) -> Sum:
        """Call `measure` on each chunk's X, y and weights, and merge the results."""
        layer = Layer("measure", self.graph)
        tasks = self._map(layer, measure)
        return self.run(layer, tasks, [layer.total(tasks)])[0]

    @contextlib.contextmanager
    def prepared(self, prepare: Callable[[Any], Any], *, is_kept: bool) -> Iterator[Self]:
        """Yield the chunks with X through `prepare`: once if that `is_kept`, or in each pass."""
        other, kept = copy.copy(self), dict[Any, Any]()
        if is_kept:
            # The labels stay with their rows, so that they are lost and computed again together.
            layer = Layer("prepare", self.graph)
            tasks = self._map(layer, functools.partial(_prepare_chunk, prepare))
            kept, _ = self.keep(layer, tasks)
            other._chunks = [
                Chunk(chunk.start, *(Task(None, operator.getitem, own, at) for at in range(3)))
                for chunk, own in zip(self, tasks, strict=True)
            ]
            other.graph = other.table_graph = graph_of(kept)
            other._persisted, other.is_tied = list(kept.values()), True
        else:
            layer = Layer("prepare", self.table_graph)
            shared = layer.share(prepare)
            other._chunks = [
                own._replace(X=Task(None, operator.call, shared, own.X)) for own in self
            ]
            other.table_graph, other.graph = layer.graph, graph_of({}, self.graph, layer.graph)
        try:
            yield other
        finally:
            release(kept.values())

    def _map(self, layer: Layer, function: Callable[[Any, Any, Any], Any]) -> list[TaskRef]:
        shared, placed = layer.share(function), zip(self, self.holders(), strict=True)
        return [layer.add(_on_parts, shared, *chunk, near=near) for chunk, near in placed]

    def holders(self) -> list[Sequence[str]]:
        """Return the workers that hold each chunk, if it is persisted."""
        return holders_of(self._persisted)


def by_chunk(positions: Array, ends: Array) -> list[Array]:
    """Cut rising `positions` at the chunks' `ends`, and count each part from its chunk's start."""
    parts = np.split(positions, positions.searchsorted(ends[:-1]))
    return [part - start for part, start in zip(parts, [0, *ends[:-1]], strict=True)]


def holders_of(values: Sequence[Any]) -> list[Sequence[str]]:
    """Return the workers that hold each of the `values` that is a future."""
    futures, client = [own for own in values if isinstance(own, Future)], current_client()
    found = client.who_has(futures) if futures and client else {}
    return [found.get(getattr(own, "key", None), ()) for own in values]


def _as_arguments(chunk: Chunk) -> Chunk:
    table, names = TaskRef(chunk.X.key), [own.name for own in chunk if isinstance(own, Column)]

    def argument(part: Any) -> Any:
        if isinstance(part, Column):
            return Task(None, operator.getitem, table, part.name)
        return TaskRef(part.key) if isinstance(part, Delayed) else part

    features = Task(None, functools.partial(_without, names), table) if names else table
    return Chunk(chunk.start, features, argument(chunk.y), argument(chunk.sample_weight))


def _on_parts(function: Callable[..., Any], start: int, *parts: Any) -> Any:
    with counting_rows_from(start):
        return function(*parts)


def _prepare_chunk(prepare: Callable[[Any], Any], X: Any, *vectors: Any) -> tuple[Any, ...]:
    return prepare(X), *vectors


def _without(names: list[Any], frame: Any) -> Any:
    return frame.drop(columns=names)


def _joint_graph(values: list[Delayed]) -> HighLevelGraph:
    graphs = [own.dask for own in values]  # a collection's chunks share one
    distinct = dict(zip(map(id, graphs), values, strict=True))
    return HighLevelGraph.from_collections(uuid.uuid4().hex, {}, list(distinct.values()))


def _ancestors(tasks: dict[Any, Any], values: Iterable[Delayed]) -> set[Any]:
    stack = [own.key for own in values]
    found = set(stack)
    while stack:
        inputs = get_dependencies(tasks, stack.pop()) - found
        found |= inputs
        stack += inputs & tasks.keys()
    return found


def _persisted_source(tasks: dict[Any, Any], key: Any) -> Future | None:
    """Return the persisted chunk from which alone that task's rows come, if there is one."""
    while key in tasks and not isinstance(tasks[key], Future):
        inputs = get_dependencies(tasks, key) - {key}
        key = inputs.pop() if len(inputs) == 1 else None
    return tasks.get(key)
