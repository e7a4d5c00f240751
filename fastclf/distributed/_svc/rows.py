"""Rows that lie in blocks on the workers, picked by their numbers in X."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef

from ..._base.source import Block
from ..._core.jit import Array
from ..._core.rows import Matrix
from .._chunks import by_chunk
from .._graph import Layer, graph_of, worker_threads
from .._source import DaskSource
from .order import RowOrder

_LEAST_SHARD_ROWS, _MOST_SHARD_BYTES = 8192, 2**27


class Picked(NamedTuple):
    """Some places in an array, in few bytes, since they pass through the scheduler."""

    bits: bytes

    @classmethod
    def of(cls, places: Array) -> "Picked":
        is_picked = np.zeros(places.max(initial=0) + 1, bool)
        is_picked[places] = True
        return cls(zlib.compress(np.packbits(is_picked).tobytes(), 1))

    @property
    def places(self) -> Array:
        """The places, in rising order."""
        return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(self.bits), np.uint8)))


class ClusterRows(NamedTuple):
    """Blocks of rows, and other values that the workers keep in the same `graph`."""

    graph: HighLevelGraph
    add: Callable[..., TaskRef]  # as `DaskSource.add`
    numbers: Array  # of the blocks' rows, end to end, in rising order
    ends: Array  # of the blocks, among those
    row_bytes: float  # on average

    def map(
        self, layer: Layer, function: Callable[..., Any], rows: Array, *first: Any
    ) -> list[TaskRef]:
        """Add tasks that call `function` on `first`, a block, and its places of rising `rows`."""
        parts = by_chunk(self.numbers.searchsorted(rows), self.ends)
        return [
            self.add(layer, at, functools.partial(_on_part, function, Picked.of(part)), *first)
            for at, part in enumerate(parts)
            if len(part)
        ]

    def pieces(self, layer: Layer, rows: Array) -> list[TaskRef]:
        """Add tasks whose Blocks hold some rising `rows`, and no others."""
        return self.map(layer, Block.take, rows)

    def read_once(self, layer: Layer) -> "ClusterRows":
        """Return these rows for many tasks of a `layer`, which then share each block's reading."""
        blocks = [self.add(layer, at, _itself) for at in range(len(self.ends))]
        return self._replace(add=functools.partial(_add_on, blocks, [()] * len(blocks)))

    def read(self, rows: Array) -> Matrix:
        """Bring any distinct `rows` to the client."""
        if not len(rows):
            return self.read(self.numbers[:1])[:0]
        rising, layer = np.sort(rows), Layer("read", self.graph)
        return Block.joined(layer.compute(self.pieces(layer, rising))).X[rising.searchsorted(rows)]

    @contextlib.contextmanager
    def sharing(self, value: Any) -> Iterator[tuple["ClusterRows", TaskRef]]:
        """Keep a `value` on the workers. Yield these rows with it in their graph, and its node."""
        layer = Layer("share", graph_of({}))
        node = layer.share(value)
        with layer.keeping([node]) as kept:
            yield self._replace(graph=graph_of(kept, self.graph)), node

    @contextlib.contextmanager
    def sharded(self, rows: Array) -> Iterator["ClusterRows"]:
        """Keep a copy of some rising `rows` in shards of one size, equally many for each thread."""
        threads, layer = worker_threads(), Layer("shard", self.graph)
        homes = threads * (int(len(rows) * self.row_bytes / len(threads) / _MOST_SHARD_BYTES) + 1)
        parts = np.array_split(rows, min(len(homes), -(-len(rows) // _LEAST_SHARD_ROWS)))
        shards = [
            layer.add(joined, *self.pieces(layer, part), near=home)
            for part, home in zip(parts, homes, strict=False)
        ]
        with layer.keeping(shards) as kept:
            ends = np.cumsum([len(part) for part in parts])
            add = functools.partial(_add_on, shards, homes)
            yield ClusterRows(graph_of(kept), add, rows, ends, self.row_bytes)


@contextlib.contextmanager
def rows_of(source: DaskSource, orders: Sequence[RowOrder], n_bytes: int) -> Iterator[ClusterRows]:
    """Yield the rows of the source's chunks, in those `orders`."""
    layer = Layer("order", graph_of({}))
    nodes = list(map(layer.share, orders))

    def add(layer: Layer, at: int, function: Any, *first: Any) -> TaskRef:
        return source.add(layer, at, functools.partial(_in_order, function), nodes[at], *first)

    with layer.keeping(nodes) as kept:
        graph = graph_of(kept, source.layer("chunks").graph)
        ends = np.cumsum([len(own.by_row) for own in orders])
        yield ClusterRows(graph, add, np.arange(ends[-1]), ends, n_bytes / ends[-1])


def joined(*blocks: Block) -> Block:
    """Return one block with the rows of them all."""
    return Block.joined(blocks)


def _add_on(
    blocks: list[TaskRef], homes: list[Any], layer: Layer, at: int, function: Any, *first: Any
) -> TaskRef:
    return layer.add(function, *first, blocks[at], near=homes[at])


def _itself(block: Block) -> Block:
    return block


def _in_order(function: Callable[..., Any], order: RowOrder, *arguments: Any) -> Any:
    return function(*arguments[:-1], order.restore(arguments[-1]))


def _on_part(function: Callable[..., Any], picked: Picked, *arguments: Any) -> Any:
    return function(*arguments, picked.places)
