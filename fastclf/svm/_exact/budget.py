"""The size of the row cache where the user names none.

Only pages that get a Gram row take memory, so this is a limit and not an allocation.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..._base.machine import core_limit, free_memory
from ..._base.threads import concurrent_threads
from .._gram.kernel_matrix import KernelMatrix

LEAST_MEGABYTES = 200  # LIBSVM's users expect that much to be taken
CACHED_VALUE = 3  # the work of reading a Gram value from the cache

_PAIR_BYTES = 1e8
_DEAR_VALUE = 3 * CACHED_VALUE  # a cheaper one doesn't repay the first touch of more memory
_FREE_SHARE = 0.16  # of a large pair's variables, to which it shrinks
_SHARE_OF_MEMORY = 0.25

_claims: dict[object, float] = {}  # of the fits that are running, which may not yet show as used


def is_cheap(matrix: KernelMatrix) -> bool:
    """Tell whether a Gram value costs little more to compute than to read from a large cache."""
    return matrix.work_per_value < _DEAR_VALUE


@contextlib.contextmanager
def extra_cache_bytes(model: Any, matrix: KernelMatrix, sizes: list[int]) -> Iterator[float]:
    """Claim memory beyond `LEAST_MEGABYTES` for classes of those sizes, while the block runs.

    That is what their pairs can use, up to a quarter of the memory that is free and unclaimed. A
    worker of joblib or Dask takes only as much of that as it has of the cores.
    """
    matrix = matrix.draft
    n_rows, n_open = sum(sorted(sizes)[-2:]), max(len(sizes) * (len(sizes) - 1) // 2, 1)
    whole = n_rows**2 * matrix.dtype.itemsize
    wanted = min(whole, max(_FREE_SHARE**2 * whole, _PAIR_BYTES) + _PAIR_BYTES) * n_open
    if model.cache_size is not None or is_cheap(matrix) or wanted <= LEAST_MEGABYTES * 2**20:
        yield 0.0
        return
    wanted *= min(1, concurrent_threads(model.n_jobs) / n_open)
    share, key = _SHARE_OF_MEMORY * concurrent_threads(None) / core_limit(), object()
    allowed = share * (free_memory() - sum(_claims.copy().values()))
    _claims[key] = max(0.0, min(wanted, allowed) - LEAST_MEGABYTES * 2**20)
    try:
        yield _claims[key]
    finally:
        del _claims[key]
