"""Growing trees where each worker has room for all rows.

One task joins the chunks, and the other workers fetch its result. The client gets only the rows'
classes and weights, and works out the recipe from those as a local fit does.
"""

import contextlib
import functools
import zlib
from collections.abc import Iterator

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef

from ..._base.inputs import canonical
from ..._base.progress import Advance
from ..._base.source import Block
from ..._core.jit import Array
from ...tree._bootstrap import Bootstrap
from ...tree._ensemble import Recipe
from ...tree._kernels.packed import PackedTree
from ...tree._out_of_bag import require_room_for_votes, votes
from ...tree._trees import Trees
from .._graph import Layer, graph_of, worker_threads
from .._reading import checksum_of
from .._source import DaskSource
from .tasks import gather_trees, groups_of, grow


class WholeRows:
    """One block of all rows, which the workers keep. `labels` is that block without its X."""

    def __init__(self, graph: HighLevelGraph, block: TaskRef, *, needs_order: bool) -> None:
        self._graph, self._block, layer = graph, block, Layer("labels", graph)
        ((self.labels, order),) = layer.compute([layer.add(_labels_and_order, block)])
        self._order = order if needs_order else None

    def grow(
        self, recipe: Recipe, factors: Array, seeds: Array, advance: Advance
    ) -> list[PackedTree]:
        """Grow a tree for each seed, with the classes' weights times those `factors`."""
        brief = recipe._replace(bootstrap=recipe.bootstrap._replace(totals=np.empty(0)))
        layer, task = Layer("grow", self._graph), functools.partial(_grow, brief, factors)
        tasks = [
            layer.add(task, own, self._block, self._order, near=home)
            for own, home in groups_of(seeds)
        ]
        return gather_trees(layer, tasks, len(seeds), advance)

    def votes(self, trees: Trees, bootstraps: list[Bootstrap]) -> Array:
        """Return the out-of-bag votes. Each thread takes some rows, so the sums round as one."""
        layer, n_rows = Layer("out-of-bag", self._graph), len(self.labels.codes)
        require_room_for_votes(n_rows, self.labels.n_classes)
        shared, threads = layer.share(functools.partial(_vote, trees, bootstraps)), worker_threads()
        size = -(-n_rows // len(threads))
        tasks = [
            layer.add(_on_rows, shared, start, size, self._block, self._order, near=home)
            for start, home in zip(range(0, n_rows, size), threads, strict=False)
        ]
        return np.concatenate(layer.compute(tasks))


@contextlib.contextmanager
def whole_rows(source: DaskSource, *, needs_order: bool) -> Iterator[WholeRows]:
    """Join the chunks. If it `needs_order`, refuse rows that come back in another once lost."""
    layer = source.layer("join")
    chunks = [source.add(layer, at, _joined) for at in range(len(source.starts))]
    block = layer.merge(_joined, chunks)
    with layer.keeping([block]) as kept:
        yield WholeRows(graph_of(kept), block, needs_order=needs_order)


def _joined(*blocks: Block) -> Block:
    return Block.joined(blocks) if len(blocks) > 1 else blocks[0]


def _labels_and_order(block: Block) -> tuple[Block, int]:
    return block._replace(X=np.empty((0, block.X.shape[1]))), _order_of(block)


def _order_of(block: Block) -> int:
    return zlib.crc32(block.codes.tobytes(), checksum_of(block.X))


def _require_order(block: Block, order: int | None) -> None:
    if order is not None and order != _order_of(block):
        raise ValueError(
            "The rows were lost with a worker, and came back in another order, so the out-of-bag "
            "rows are unknown. Fit again, or pass oob_score=False."
        )


def _grow(
    recipe: Recipe, factors: Array, seeds: Array, block: Block, order: int | None
) -> list[PackedTree]:
    _require_order(block, order)
    weights = block.weights * factors[block.codes]
    bootstrap = Bootstrap.of(len(seeds), weights, recipe.bootstrap.n_draws)
    return grow(block._replace(weights=weights), recipe._replace(bootstrap=bootstrap), seeds)


def _on_rows(
    vote: functools.partial[Array], start: int, size: int, block: Block, order: int | None
) -> Array:
    _require_order(block, order)
    return vote(start, block.take(slice(start, start + size)))


def _vote(trees: Trees, bootstraps: list[Bootstrap], start: int, block: Block) -> Array:
    return votes(trees, bootstraps, block._replace(X=canonical(block.X)), start)
