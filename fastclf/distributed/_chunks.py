"""The lined-up chunks of X, y and the weights, as the arguments of tasks."""

import contextlib
import functools
import operator
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from distributed import Future

from .._base.progress import Advance, progress
from ._alignment import Chunk, Column, line_up
from ._graph import Layer, current_client
from ._lineage import lineage_of


class _Bar:
    """Counts the chunks of each pass from 0."""

    def __init__(self, advance: Advance) -> None:
        self._advance, self._n_passes, self._n_done = advance, 0, 0

    def begin_pass(self) -> None:
        """Go back to no chunk."""
        self._n_passes += 1
        self._advance(-self._n_done, **{"pass": self._n_passes})
        self._n_done = 0

    def count(self) -> None:
        """Count a chunk as done."""
        self._n_done += 1
        self._advance(1)


class Chunks(Sequence[Chunk]):
    """The chunks that have rows. Their parts are references to the `graph`, or small values.

    A part may be a nested task, which runs inside the one that takes it, unseen by the scheduler.
    """

    bar: _Bar | None = None

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        lined, self.n_rows = line_up(X, y, sample_weight)
        tables = [own.X for own in lined]
        vectors = [part for own in lined for part in own[2:] if isinstance(part, Delayed)]
        self._chunks = list(map(_as_arguments, lined))
        self.table_graph, self.graph = _joint_graph(tables), _joint_graph(tables + vectors)
        self.is_shuffled = bool(lineage_of(tables, asks_scheduler=False).pending)
        tasks = dict(self.graph)
        self._persisted = [_persisted_source(tasks, own.key) for own in tables]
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
            self.bar = _Bar(advance) if verbose else None
            yield

    def run(self, layer: Layer, results: Sequence[TaskRef], tasks: Sequence[TaskRef]) -> list[Any]:
        """Compute the `results` of a pass, which has those `tasks` for the chunks."""
        if self.bar is None:
            return layer.compute(results)
        self.bar.begin_pass()
        return layer.compute(results, tasks, self.bar.count)

    def holders(self) -> list[Sequence[str]]:
        """Return the workers that hold each chunk, if it is persisted."""
        return holders_of(self._persisted)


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
