"""Dealing the rows of all chunks at random to new blocks, for the models that learn row by row.

Each task joins some pieces, and cuts their rows at random into up to `_FAN_OUT` new ones, each
bound for a range of blocks. The ranges narrow from round to round. So no task holds much more than
a chunk, and n blocks take n log n pieces, where a single round would take n².

Between tasks, the pieces stay with a cluster's workers, which spill them to disk and recompute any
that they lose. Dask's own threads can't spill, so there they go to temporary files.
"""

import contextlib
import functools
import operator
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
import numpy as np
from dask.base import get_scheduler, named_schedulers
from dask.task_spec import TaskRef

from .._base.source import Block
from ._chunks import holders_of
from ._graph import Layer, graph_of
from ._source import DaskSource

_FAN_OUT = 16

Piece = Block | Path


class ShuffledBlocks:
    """Blocks that are each a random sample of the rows that have weight."""

    def __init__(self, kept: dict[Any, Any]) -> None:
        self._kept, self._graph = kept, graph_of(kept)
        self._pieces, layer = list(map(TaskRef, kept)), self.layer("count")
        self.counts = np.array(layer.compute([layer.add(_n_rows, own) for own in self._pieces]))

    def layer(self, name: str) -> Layer:
        """Return an empty layer, to `add` tasks to."""
        self._holders = holders_of(list(self._kept.values()))
        return Layer(name, self._graph)

    def add(self, layer: Layer, at: int, function: Any, *first: Any) -> TaskRef:
        """Add a task that calls `function` on the `first` values and then that Block."""
        return layer.add(_on_piece, function, self._pieces[at], *first, near=self._holders[at])


@contextlib.contextmanager
def shuffled(source: DaskSource, n_blocks: int, seed: int) -> Iterator[ShuffledBlocks]:
    """Shuffle the `source` into blocks of about equal size, which last as long as the context."""
    with _temporary_folder() as folder:
        layer = source.layer("shuffle-rows")
        with layer.keeping(_Plan(layer, seed, folder).blocks(source, n_blocks)) as kept:
            yield ShuffledBlocks(kept)


class _Plan:
    """Adds the shuffle's tasks to a layer."""

    def __init__(self, layer: Layer, seed: int, folder: str | None) -> None:
        self._layer, self._seeds, self._folder = layer, np.random.SeedSequence(seed), folder

    def blocks(self, source: DaskSource, n_blocks: int) -> list[TaskRef]:
        chunks = np.flatnonzero(source.counts).tolist()
        deals = [source.add(self._layer, at, self._dealer(_deal, n_blocks)) for at in chunks]
        return list(self._collect(deals, n_blocks))

    def _collect(self, deals: list[TaskRef], n_blocks: int) -> Iterator[TaskRef]:
        """Yield the blocks that the pieces of these `deals` are bound for."""
        for part, share in enumerate(_shares(n_blocks)):
            pieces = [self._layer.add(operator.getitem, deal, part) for deal in deals]
            if share == len(pieces) == 1:
                yield pieces[0]
                continue
            groups = (pieces[first::share] for first in range(min(share, len(pieces))))
            again = [self._layer.merge(self._dealer(_deal_again, share), own) for own in groups]
            yield from self._collect(again, share)

    def _dealer(self, deal: Callable[..., Any], n_blocks: int) -> Callable[..., Any]:
        return functools.partial(deal, _shares(n_blocks), self._seeds.spawn(1)[0], self._folder)


@contextlib.contextmanager
def _temporary_folder() -> Iterator[str | None]:
    """Yield a folder for the pieces, or None if a cluster keeps them."""
    if get_scheduler() not in (None, *named_schedulers.values()):
        yield None
        return
    parent = dask.config.get("temporary-directory", None)
    if parent:
        Path(parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="fastclf-", dir=parent, ignore_cleanup_errors=True
    ) as path:
        yield path


def _shares(n_blocks: int) -> list[int]:
    """Cut a range of blocks into narrower ones. Return their lengths."""
    n_parts = min(n_blocks, _FAN_OUT)
    return np.diff(np.arange(n_parts + 1) * n_blocks // n_parts).tolist()


def _deal(shares: list[int], seed: Any, folder: str | None, block: Block) -> list[Piece]:
    """Cut the rows that have weight into random pieces, in proportion to the `shares`."""
    random = np.random.default_rng(seed)
    rows = random.permutation(np.flatnonzero(block.weights))
    # Rounded at random, or the smallest chunks would all favour the same piece.
    ends = (np.cumsum(shares[:-1]) * len(rows) / sum(shares) + random.random()).astype(int)
    return [_store(block.take(own), folder) for own in np.split(rows, ends)]


def _deal_again(shares: list[int], seed: Any, folder: str | None, *pieces: Any) -> list[Piece]:
    block = Block.joined([_load(piece) for piece in pieces])
    for piece in pieces if folder else ():
        piece.unlink()
    return _deal(shares, seed, folder, block)


def _store(block: Block, folder: str | None) -> Piece:
    if folder is None:
        return block
    path = Path(folder, uuid.uuid4().hex)
    with path.open("wb") as file:
        pickle.dump(block, file, pickle.HIGHEST_PROTOCOL)
    return path


def _load(piece: Piece) -> Block:
    if isinstance(piece, Block):
        return piece
    with piece.open("rb") as file:
        return pickle.load(file)


def _n_rows(piece: Piece) -> int:
    return len(_load(piece).codes)


def _on_piece(function: Callable[..., Any], piece: Piece, *first: Any) -> Any:
    return function(*first, _load(piece))
