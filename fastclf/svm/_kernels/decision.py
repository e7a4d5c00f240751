"""From Gram values to each pair's decision, and from those to each class's score."""

from typing import NamedTuple

from ..._core.jit import Array, inline, kernel
from ..._core.parallel import Chunk, chunked
from ..._core.simd import fma, full, lanes_in, load, load_part, positions, store, total, where
from ..._core.tile import TILE_REGISTERS, TILE_ROWS, tile
from .gram import EXPONENTIAL, RBF, Points, Similarity, Targets, finish, gram_block, stage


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


@inline
def _product(kind: int, x: Array, z: Array, like: Array) -> float:
    """x·z, or for a kernel of distances -½‖x - z‖², in the precision of `like`."""
    lanes, is_radial = lanes_in(2, like), kind in (RBF, EXPONENTIAL)
    sums = full(lanes, 0, like)
    for column in range(0, len(x), lanes):
        left = full(lanes, load_part(x, column, lanes, len(x) - column), like)
        right = load_part(z, column, lanes, len(x) - column)
        sums = fma(left - right, left - right, sums) if is_radial else fma(left, right, sums)
    return total(sums) * (-0.5 if is_radial else 1)


@kernel
def add_few_decisions(
    similarity: Similarity,
    vectors: Array,
    n_support: Array,
    coef: Array,
    X: Array,
    decisions: Array,
) -> None:
    """Like `add_decisions`, in float64, on the dense rows as they lie. Nothing is arranged."""
    lanes, end = lanes_in(1, decisions), 0
    for own in range(len(n_support)):
        start, end = end, end + n_support[own]
        for query in range(len(X)):
            for first in range(start, end, lanes):
                products = zero = full(lanes, 0, decisions)
                for lane in range(min(lanes, end - first)):
                    product = _product(similarity.kind, X[query], vectors[first + lane], decisions)
                    products = where(positions(lanes) == lane, product, products)
                values = finish(similarity, products, zero)
                for line in range(len(coef)):
                    terms = values * load_part(coef, (line, first), lanes, end - first)
                    decisions[_pair_of(own, line, len(n_support)), query] += total(terms)


@kernel
def count_votes(decisions: Array, votes: Array, scores: Array) -> None:
    """Add each class's wins to `votes` (classes, queries), which like `scores` starts at zero.

    Its score is its wins, plus a tie-breaker within ±1/3 that rises with its summed decisions.
    """
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for query in range(votes.shape[1]):
                decision = decisions[pair, query]
                votes[first, query] += decision >= 0
                votes[second, query] += decision < 0
                scores[first, query] += decision
                scores[second, query] -= decision
            pair += 1
        for query in range(votes.shape[1]):
            margin = scores[first, query]
            scores[first, query] = votes[first, query] + margin / (3 * (abs(margin) + 1))
