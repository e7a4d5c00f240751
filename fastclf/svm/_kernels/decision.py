"""From Gram values to each pair's decision, and from those to each class's score."""

from typing import NamedTuple

from ..._core.jit import Array, inline, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.simd import lanes_in, load, store
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, tile
from .gram import Points, Similarity, Targets, gram_block, stage


class Expansion(NamedTuple):
    """Support vectors sorted by class, with LIBSVM's coefficients: (classes - 1, vectors)."""

    points: Points
    rows: Array  # 0, 1, 2, ...
    class_starts: Array
    coef: Array


@inline
def _pair_of(own: int, line: int, n_classes: int) -> int:
    """The pair to which a line of coefficients belongs, for support vectors of class `own`."""
    first, second = (line, own) if line < own else (own, line + 1)
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


@chunked
def add_decisions(
    chunk: Chunk,
    similarity: Similarity,
    model: Expansion,
    queries: Targets,
    staging: Array,
    grams: Array,
    decisions: Array,
) -> None:
    """Add each pair's expansion to `decisions` (pairs, queries padded to the tile's width).

    `staging` (workers, vectors, columns) and `grams` (workers, vectors, chunk) are scratch.
    """
    staged, gram, span = staging[chunk.worker], grams[chunk.worker], (chunk.start, chunk.stop)
    width, n_lines = lanes_in(TILE_REGISTERS, gram), len(model.coef)
    for own in range(n_lines + 1):
        end = model.class_starts[own + 1]
        for first in range(model.class_starts[own], end, len(gram)):
            last = min(first + len(gram), end)
            rows, coef = model.rows[first:last], model.coef[:, first:last]
            stage(queries, model.points, rows, staged)
            gram_block(queries, span, similarity, model.points, rows, staged, gram)
            for query in range(chunk.start, chunk.stop, width):
                for line in range(0, n_lines, TILE_ROWS):
                    sums = tile(coef, line, gram, query - chunk.start)
                    for i in range(min(TILE_ROWS, n_lines - line)):
                        at = _pair_of(own, line + i, n_lines + 1), query
                        store(decisions, at, load(decisions, at, width) + sums[i])


@kernel
def count_votes(decisions: Array, votes: Array, margins: Array) -> None:
    """Add each class's wins and summed decisions to `votes` and `margins` (classes, queries)."""
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for query in range(votes.shape[1]):
                decision = decisions[pair, query]
                votes[first, query] += decision >= 0
                votes[second, query] += decision < 0
                margins[first, query] += decision
                margins[second, query] -= decision
            pair += 1
