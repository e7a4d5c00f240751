"""On a worker: searching its chunks of k-NN's rows."""

import asyncio
import functools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from .._base.source import LocalSource
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.rows import Matrix
from ..neighbors._index import Index

_SEARCHING = threading.Lock()  # since one search takes all of a worker's threads


class Shard(NamedTuple):
    """One chunk's index, and the number of its first row."""

    start: int
    rows: Index


@sizeof.register(Shard)
def _size_of_shard(shard: Shard) -> int:
    return sizeof(list(shard.rows.training))


class Nearest(NamedTuple):
    """Each query's nearest rows in some chunks, in order. All are of shape (queries, k)."""

    distances: Array
    rows: Array
    codes: Array
    weights: Array


class MovedError(Exception):
    """A worker no longer has a chunk."""


async def search_here(
    keys_of: dict[str, list[Any]], X: Matrix, k: int, dask_worker: Any
) -> Nearest:
    """Search this worker's share of the chunks, on a thread beside those of its tasks."""
    found: list[Nearest] = []
    for key in keys_of[dask_worker.address]:
        if (shard := dask_worker.data.get(key)) is None:
            raise MovedError(key)
        search = functools.partial(_search_shard, shard, X, k, dask_worker.state.nthreads, found)
        found = [await asyncio.to_thread(search)]
    return found[0]


def _search_shard(shard: Shard, X: Matrix, k: int, n_jobs: int, found: list[Nearest]) -> Nearest:
    """Return the nearest of a chunk's rows and of those `found` so far."""
    index, (_, codes, weights) = shard.rows, shard.rows.training
    with _SEARCHING:
        pool = pool_for(n_jobs, X.shape[0] * index.query_work)
        parts = list(index.kneighbors(pool, LocalSource(X), min(k, index.n_candidates)))
    distances, rows = (np.concatenate([own[at] for own in parts]) for at in (1, 2))
    own = Nearest(distances, shard.start + rows, codes[rows], weights[rows])
    return nearest_of([*found, own], k)


def nearest_of(parts: Sequence[Nearest], k: int) -> Nearest:
    """Return the `k` nearest of all `parts`. Of equally far rows, the earlier is nearer."""
    if len(parts) == 1:
        return parts[0]
    joined = Nearest(*map(np.hstack, zip(*parts, strict=True)))
    order = np.lexsort((joined.rows, joined.distances))[:, :k]
    return Nearest(*(np.take_along_axis(own, order, axis=1) for own in joined))
