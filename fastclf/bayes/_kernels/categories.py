"""Naive Bayes on categories, whose codes are the whole parts of the values in X.

All columns' categories lie one after another, and column j has `starts[j]` to `starts[j + 1]`.
"""

import numpy as np

from ..._core.classwise import RunKernels, Runs
from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, entry, row_span
from ..._core.widening import widened


@inline
def _is_code(x: float) -> bool:
    return (x >= 0) & (x < np.inf)


@chunked
def find_highest(
    chunk: Chunk, X: Matrix, weights: Array, highest: Array, is_invalid: Array
) -> None:
    """Raise `highest` (workers, columns) to the values of a chunk's rows that have weight.

    `is_invalid` (chunks,) tells whether any value at all is negative or not finite.
    """
    rows = widened(X, chunk.start, chunk.stop, chunk.worker)
    own, has_invalid = highest[chunk.worker], False
    for row in range(chunk.start, chunk.stop):
        has_weight = weights[row] != 0
        for position in range(*row_span(rows, row)):
            column, x = entry(rows, row, np.uint64(position))
            has_invalid |= not _is_code(x)
            own[column] = x if has_weight & (x > own[column]) else own[column]
    is_invalid[chunk.number] = has_invalid


@RunKernels.of
def count_categories(
    chunk: Chunk, X: Matrix, runs: Runs, weights: Array, starts: Array, counts: Array
) -> None:
    """Add the weights of one run's stored values to `counts` (runs, categories).

    Each value must be a code of its column.
    """
    run = runs.order[chunk.number]
    own = counts[run]
    for row in runs.rows[runs.starts[run] : runs.stops[run]]:
        weight = weights[row]
        for position in range(*row_span(X, row)):
            column, x = entry(X, row, np.uint64(position))
            own[np.uint64(starts[column] + np.int64(x))] += weight


@chunked
def add_log_ratios(
    chunk: Chunk, X: Matrix, starts: Array, log_ratios: Array, scores: Array, is_invalid: Array
) -> None:
    """Add to `scores` (rows, classes) the `log_ratios` (categories, classes) of stored values.

    A column's last category stands for all higher codes. `is_invalid` is as in `find_highest`.
    """
    rows, has_invalid = widened(X, chunk.start, chunk.stop, chunk.worker), False
    for row in range(chunk.start, chunk.stop):
        for position in range(*row_span(rows, row)):
            column, x = entry(rows, row, np.uint64(position))
            if not _is_code(x):
                has_invalid = True
                continue
            first = starts[column]
            at = np.uint64(first + np.int64(min(np.float64(x), starts[column + 1] - first - 1)))
            for code in range(np.uint64(scores.shape[1])):
                scores[np.uint64(row), code] += log_ratios[at, code]
    is_invalid[chunk.number] = has_invalid
