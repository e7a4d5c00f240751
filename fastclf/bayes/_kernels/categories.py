"""Naive Bayes on categories, whose codes are the whole parts of the values in X.

All columns' categories lie one after another, and column j has `starts[j]` to `starts[j + 1]`.
"""

import numpy as np

from ..._core.classwise import RunKernels, Runs
from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Matrix, entry, row_span
from ..._core.widening import widened
from .counts import LOG_ZERO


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
            column, x = entry(rows, row, position)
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
            column, x = entry(X, row, position)
            own[np.uint64(starts[column] + np.int64(x))] += weight


@chunked
def replace_zeros(
    chunk: Chunk, X: Matrix, starts: Array, log_probs: Array, scores: Array, is_invalid: Array
) -> None:
    """Turn `scores` (rows, classes) from those of a row of zeros into those of the stored values.

    `log_probs` is (categories, classes). A code beyond its column's adds nothing. `is_invalid` is
    as in `find_highest`.
    """
    rows, has_invalid = widened(X, chunk.start, chunk.stop, chunk.worker), False
    for row in range(chunk.start, chunk.stop):
        own = scores[row]
        for position in range(*row_span(rows, row)):
            column, x = entry(rows, row, position)
            has_invalid |= not _is_code(x)
            if not x >= 1:
                continue
            first = starts[column]
            is_known = x < starts[column + 1] - first
            of_zero, of_code = log_probs[first], log_probs[first + (int(x) if is_known else 0)]
            for at in range(len(own)):
                own[at] += is_known * max(of_code[at], LOG_ZERO) - max(of_zero[at], LOG_ZERO)
    is_invalid[chunk.number] = has_invalid
