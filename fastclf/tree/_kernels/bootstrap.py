"""Bootstrap samples. A draw depends only on the tree's seed and on its own number."""

import numpy as np

from ..._core.jit import Array, inline, kernel
from ..._core.random import bits, uniform
from .masks import mask_of

_STREAM = 2**40  # which no node's draws reach


@inline
def _draw(key: int, number: int, n_rows: int, totals: Array) -> int:
    if not len(totals):
        return int(uniform(key, number) * n_rows)
    point, low, size = uniform(key, number) * totals[-1], 0, len(totals)
    while size > 1:
        half = size >> 1
        low, size = low + (half & mask_of(totals[np.uint64(low + half - 1)] <= point)), size - half
    return low


@kernel
def list_draws(seed: int, n_rows: int, totals: Array, first: int, rows: Array) -> None:
    """Write the `rows` of the draws from the `first` on.

    `totals` are the running sums of the rows' weights, or empty if those are all the same.
    """
    key = bits(seed, _STREAM)
    for i in range(len(rows)):
        rows[i] = _draw(key, first + i, n_rows, totals)


@kernel
def count_draws(seed: int, totals: Array, span: tuple[int, int], counts: Array) -> None:
    """Add a span of the same draws to the rows' `counts`, which the first span clears."""
    key = bits(seed, _STREAM)
    for row in range(0 if span[0] else len(counts)):
        counts[row] = 0
    for number in range(*span):
        counts[np.uint64(_draw(key, number, len(counts), totals))] += 1
