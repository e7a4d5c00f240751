"""Counting the neighbours' votes, in a time that doesn't grow with the number of classes."""

from ..._core.jit import Array
from ..._core.parallel import Chunk, chunked


@chunked
def count_votes(
    chunk: Chunk,
    rows: Array,
    factors: Array,
    codes: Array,
    weights: Array,
    all_sums: Array,
    winners: Array,
    shares: Array,
) -> None:
    """Count the votes of the neighbours `rows` (queries, k), times the `factors` if there are any.

    Writes to `winners` (queries,) the first class with the largest share, or -1 if no vote has
    weight, and the shares to `shares` (queries, classes) unless that is empty. It must hold zeros,
    as `all_sums` (workers, classes) does before and after.
    """
    sums = all_sums[chunk.worker]
    for query in range(chunk.start, chunk.stop):
        total, best, winner = 0.0, 0.0, -1
        for i, row in enumerate(rows[query]):
            vote = weights[row] * factors[query, i] if len(factors) else weights[row]
            sums[codes[row]] += vote
            total += vote
        for row in rows[query]:
            code, share = codes[row], sums[codes[row]] / total
            if share > best or (share == best and code < winner):
                best, winner = share, code
            if len(shares):
                shares[query, code] = share
        for row in rows[query]:
            sums[codes[row]] = 0
        winners[query] = winner
