"""Running tasks on the current scheduler, and keeping their results with its workers.

A pass is one layer of plain tasks on top of a graph that is built once. Dask's `delayed` would
merge and optimise a graph for each chunk, which takes longer than a small chunk's work.
"""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, as_completed

from .._base.machine import free_memory
from .._base.source import merge

_MERGED_AT_ONCE = 8
# Wide weights make a large graph, about which the user can do nothing.
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": 2**62}


def current_client() -> Client | None:
    """Return the client that computes, or None if Dask's own threads or processes do."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def cluster_memory() -> float:
    """Return the bytes that all workers may use, or without a client those that are free here."""
    client = current_client()
    return client.run_on_scheduler(_summed_limits) if client else free_memory()


def _summed_limits(dask_scheduler: Any) -> float:
    return sum(worker.memory_limit for worker in dask_scheduler.workers.values())


def worker_threads() -> list[list[str]]:
    """Return the worker of each thread. Every worker comes once before any comes again."""
    counts = client.nthreads() if (client := current_client()) else {}
    turns = sorted((turn, worker) for worker, count in counts.items() for turn in range(count))
    return [[worker] for _, worker in turns] or [[]] * CPU_COUNT


class Layer:
    """New tasks, which may refer to each other and to the `graph` under them."""

    def __init__(self, name: str, graph: HighLevelGraph) -> None:
        self._name, self._token, self._graph = name, uuid.uuid4().hex, graph
        self._tasks: dict[Any, Any] = {}
        self._workers: dict[Any, Sequence[str]] = {}

    def add(
        self, function: Callable[..., Any], *arguments: Any, near: Sequence[str] = ()
    ) -> TaskRef:
        """Add a task, which prefers the workers that it is `near`."""
        task = self._add(self._name, function, *arguments)
        if near:
            self._workers[task.key] = list(near)
        return task

    def queue(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Add a task that the scheduler holds until a worker has room, like Dask's own readers."""
        key = self._new_key(self._name)
        self._tasks[key] = Task(key, function, *arguments, _data_producer=True)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """Add a value as a node of its own, which each worker fetches once for all its tasks."""
        key = self._new_key("shared")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def merge(self, function: Callable[..., Any], results: Sequence[TaskRef]) -> TaskRef:
        """Add a task that calls `function` on some `results`."""
        return self._add("merge", function, *results)

    def total(self, results: Sequence[TaskRef]) -> TaskRef:
        """Add tasks that add up the `results`, in an order that no cluster changes."""
        while len(results) > 1:
            firsts = range(0, len(results), _MERGED_AT_ONCE)
            groups = [results[at : at + _MERGED_AT_ONCE] for at in firsts]
            results = [self.merge(_merged, own) for own in groups]
        return results[0]

    @property
    def graph(self) -> HighLevelGraph:
        """The graph with these tasks on top."""
        # Only preferred, so that a dead worker's tasks can run elsewhere.
        placement = {"workers": self._workers.get, "allow_other_workers": True}
        layer = MaterializedLayer(self._tasks, placement if self._workers else None)
        return HighLevelGraph(
            {**self._graph.layers, self._token: layer},
            {**self._graph.dependencies, self._token: set(self._graph.layers)},
        )

    def compute(
        self,
        results: Sequence[TaskRef],
        watched: Sequence[TaskRef] = (),
        on_done: Callable[[], None] | None = None,
    ) -> list[Any]:
        """Compute the `results`. Call `on_done` as each of the `watched` tasks ends."""
        keys, client = [own.key for own in results], current_client()
        if client is None:
            return self._compute_locally(keys, watched, on_done)
        # A future of the task itself would keep its result from being freed.
        signs = [self._add("done", nothing, own).key for own in watched] if on_done else []
        futures = self._submit(client, keys + signs)
        try:
            if on_done:
                for sign in as_completed(futures[len(keys) :], loop=client.loop):
                    if sign.status == "error":
                        sign.result()  # which raises, without waiting for the other tasks
                    on_done()
            return client.gather(futures[: len(keys)])
        finally:
            release(futures)

    def keep(self, results: Sequence[TaskRef]) -> dict[Any, Any]:
        """Compute the `results`, and leave them with the workers. Return them by their keys."""
        keys, client = [own.key for own in results], current_client()
        if client is None:
            return dict(zip(keys, map(DataNode, keys, self.compute(results)), strict=True))
        return dict(zip(keys, self._submit(client, keys), strict=True))

    @contextlib.contextmanager
    def keeping(self, results: Sequence[TaskRef]) -> Iterator[dict[Any, Any]]:
        """Do what `keep` does, for as long as the context lasts."""
        kept = self.keep(results)
        try:
            yield kept
        finally:
            release(kept.values())

    def _add(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self._new_key(name)
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def _new_key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._token}", len(self._tasks)

    def _submit(self, client: Client, keys: list[Any]) -> list[Future]:
        with dask.config.set(_NO_SIZE_WARNING):
            return client.get(self.graph, keys, sync=False)

    def _compute_locally(
        self, keys: list[Any], watched: Sequence[TaskRef], on_done: Callable[[], None] | None
    ) -> list[Any]:
        awaited = {own.key for own in watched}

        def after_task(key: Any, *_: Any) -> None:
            if on_done and key in awaited:
                on_done()

        callbacks = [*Callback.active, (None, None, None, after_task, None)]
        return list(get_scheduler(cls=Delayed)(dict(self.graph), keys, callbacks=callbacks))


def graph_of(kept: Mapping[Any, Any], *others: HighLevelGraph) -> HighLevelGraph:
    """Return one graph of some `kept` results and the `others`."""
    own = HighLevelGraph.from_collections(uuid.uuid4().hex, dict(kept))
    return HighLevelGraph.merge(own, *others)


def release(values: Iterable[Any]) -> None:
    """Let go of the futures among `values` now, though a traceback may still refer to them."""
    for value in values:
        if isinstance(value, Future):
            value.release()


def nothing(result: Any) -> None:
    """Do nothing, as a task that shows when another has ended."""


def _merged(*results: Any) -> Any:
    return functools.reduce(merge, results)
