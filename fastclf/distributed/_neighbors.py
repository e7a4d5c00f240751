"""k-NN over chunks that stay with the workers, each in an index of its own.

A batch of queries goes to each worker, which returns the nearest of its rows with their votes. The
nearest of those are the neighbours, since each chunk measures and orders as a local index does.

A search is a call to the workers, and no task. So a task can make it without giving up its thread,
which would let the scheduler load every chunk of queries at once.
"""

import collections
import contextlib
import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from distributed import Client, get_client, worker_client

from .._base.memory import require_memory
from .._base.slicing import slices
from .._base.source import Block, LocalSource
from .._base.weights import class_weights, require_some_weight
from .._core.parallel import ThreadPool
from .._core.rows import Matrix
from ..neighbors._index import BATCH_VALUES, Index, Neighbors, TrainingRows
from ._graph import current_client
from ._shards import MovedError, Nearest, Shard, nearest_of, search_here
from ._source import DaskSource

_MOST_ATTEMPTS, _POLLING_SECONDS = 8, 0.05
_GONE = (
    "The cluster no longer holds this KNeighborsClassifier's rows. Fit it again, and keep the "
    "model and its client until all predictions are computed. To use it for longer, pickle it "
    "or store it with fastclf.save."
)


def fit_neighbors(model: Any, source: DaskSource) -> None:
    """Give `model` the rows of the `source`. Without a cluster, they come into its own memory."""
    codes = np.arange(source.n_classes)
    factors = class_weights(model.class_weight, model.classes_, codes, source.weight_sums)
    source = source.reweighted(factors)
    require_some_weight(source.weight_sums)
    model._reset(np.empty((0, source.shape[1])))
    empty, model.n_samples_fit_ = model._index, source.shape[0]
    if (client := current_client()) is None:
        _require_room(source.size, source.dtype)
        layer = source.layer("rows")
        tasks = [source.add(layer, at, _training_rows) for at in range(len(source.starts))]
        model._index = _with_rows(empty, source.run(layer, tasks))
    else:
        model._index = ClusterIndex(empty, source, client)


class ClusterIndex:
    """What a `KNeighborsClassifier` has for an `Index`, with the rows on a cluster."""

    query_work = 0  # in this process

    def __init__(self, empty: Index, source: DaskSource, client: Client) -> None:
        self._empty, self._starts, self._dtype = empty, source.starts, source.dtype
        self.n_candidates, self._size = source.n_weighted, source.size
        self.takes_bytes, self._own_client = source.dtype == np.uint8, client
        layer = source.layer("neighbors")
        tasks = [source.add(layer, at, _shard, empty, own) for at, own in enumerate(source.starts)]
        self._keys, self.futures = [own.key for own in tasks], source.keep(layer, tasks)
        self._searched = [
            key for key, count in zip(self._keys, source.counts, strict=True) if count
        ]

    @property
    def effective_metric(self) -> Any:
        """The metric's name, or its function."""
        return self._empty.effective_metric

    def by_reference(self) -> Self:
        """Return a copy for tasks. Like a pickle of this, it has the rows' keys but no futures."""
        other = copy.copy(self)
        other._own_client = self._own_client
        return other

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"futures": [], "_own_client": None}

    def in_memory(self) -> Any:
        """Fetch the rows, as an ordinary index."""
        if not self.futures:
            return self
        _require_room(self._size, self._dtype)
        shards = self._client().gather(self.futures)
        return _with_rows(self._empty, [own.rows.training for own in shards])

    def training_parts(self) -> Iterator[tuple[int, Matrix]]:
        """Yield the training rows a chunk at a time, each with the number of its first."""
        for start, future in zip(self._starts, self.futures, strict=True):
            yield start, self._client().gather(future).rows.training.X

    def neighbors(
        self, pool: ThreadPool, queries: LocalSource, k: int
    ) -> Iterator[tuple[slice, Neighbors]]:
        """Yield each slice of the `queries`, with its neighbours."""
        n_queries = queries.shape[0]
        for span in slices(n_queries, most=BATCH_VALUES / (4 * k + queries.size / n_queries)):
            distances, rows, codes, weights = self._search(queries[span], k)
            voters = np.arange(rows.size).reshape(rows.shape)
            yield span, Neighbors(distances, rows, voters, codes.ravel(), weights.ravel())

    def _client(self) -> Client:
        client = self._own_client or get_client()
        if client.status != "running":
            raise ValueError(_GONE)
        return client

    def _search(self, X: Matrix, k: int) -> Nearest:
        """Ask all workers, and again for the chunks of any that dies or hands them on meanwhile."""
        pending, found, failure = self._searched, [], None
        for _ in range(_MOST_ATTEMPTS):
            keys_of = self._locate(pending)
            options = {"workers": list(keys_of), "on_error": "return"}
            pending = []
            for worker, own in self._client().run(search_here, keys_of, X, k, **options).items():
                if isinstance(own, OSError | MovedError):
                    pending, failure = pending + keys_of[worker], own
                elif isinstance(own, BaseException):
                    raise own
                else:
                    found.append(own)
            if not pending:
                return nearest_of(found, k)
            time.sleep(_POLLING_SECONDS)
        raise RuntimeError("The workers that hold the training rows keep failing.") from failure

    def _locate(self, keys: list[Any]) -> dict[str, list[Any]]:
        """Return the `keys` that each worker holds, once Dask has computed any lost one again."""
        client = self._client()
        if (keys_of := client.run_on_scheduler(_holders, keys)) is None:
            # A task must give up its thread while it waits, as the lost chunks may need that one.
            with contextlib.nullcontext() if self._own_client else worker_client():
                while (keys_of := client.run_on_scheduler(_holders, keys)) is None:
                    time.sleep(_POLLING_SECONDS)
        return keys_of


def _holders(keys: list[Any], dask_scheduler: Any) -> dict[str, list[Any]] | None:
    """Look the `keys` up on the scheduler. Return None while any is yet to be computed."""
    keys_of = collections.defaultdict(list)
    for key in keys:
        task = dask_scheduler.tasks.get(key)
        if task is None or task.state in ("erred", "released"):
            raise ValueError(_GONE)
        if not task.who_has:
            return None
        keys_of[min(worker.address for worker in task.who_has)].append(key)
    return dict(keys_of)


def _training_rows(block: Block) -> TrainingRows:
    return TrainingRows(block.X, block.codes, block.weights)


def _shard(empty: Index, start: int, block: Block) -> Shard:
    return Shard(start, empty.extended(_training_rows(block)))


def _with_rows(empty: Index, batches: Sequence[TrainingRows]) -> Index:
    """Return an index with a copy of all `batches`, which may be views of the user's array."""
    whole = Block.joined([Block(*own, n_classes=0) for own in batches])
    return empty.extended(_training_rows(whole))


def _require_room(size: int, dtype: Any) -> None:
    cure = "Leave the rows on a cluster: fit with a Dask client, and don't copy or store the model."
    require_memory(2 * size * np.dtype(dtype).itemsize, "KNeighborsClassifier's rows", cure)
