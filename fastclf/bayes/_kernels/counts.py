"""Each class's column totals, and their smoothed logarithms."""

import math

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked
from ..._core.rows import Rows, add_one, fetch_row


@chunked
def add_counts(
    chunk: Chunk, X: Rows, rows: Array, starts: Array, weights: Array, counts: Array
) -> None:
    """Add the rows of a chunk of the classes to `counts`. Class c's are `rows[starts[c]:...]`."""
    for own in range(chunk.start, chunk.stop):
        last = starts[own + 1] - 1
        for at in range(starts[own], last + 1):
            fetch_row(X, rows[min(at + 2, last)])
            if weights[rows[at]]:
                add_one(X, rows[at], weights[rows[at]], counts[own])


@chunked
def take_logs(chunk: Chunk, counts: Array, alphas: Array, log_totals: Array, out: Array) -> None:
    """Write log(count + alpha) - log_total to `out` (columns, classes), for a chunk of columns."""
    for column in range(chunk.start, chunk.stop):
        alpha = alphas[column]
        log_alpha = math.log(alpha)  # most counts of words are 0
        for own in range(len(counts)):
            count = counts[own, column]
            out[column, own] = (math.log(count + alpha) if count else log_alpha) - log_totals[own]
