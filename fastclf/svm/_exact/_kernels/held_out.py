"""The decisions of a path's solutions on held-out rows, from the stored Gram rows.

Each solution counts as its change from the last, since most coefficients stay as they were.
"""

from typing import NamedTuple

from ...._core.jit import Array, inline, inner
from ...._core.parallel import Chunk, chunked
from ...._core.simd import fma, lanes_in, load, load_part, store_part
from .pairs import coef_row, pair_number

_REGISTERS = 4
BLOCK_ROWS, BLOCK_COLUMNS = 128, 256  # which stay in the L2 cache


class Solutions(NamedTuple):
    """Several, to the same pairs."""

    starts: Array  # (classes + 1,) among the columns
    dual_coef: Array  # (solutions, classes - 1, columns)
    intercepts: Array  # (solutions, pairs)


class BlockScratch(NamedTuple):
    """Each has a first axis for the workers."""

    gram: Array  # (BLOCK_ROWS, over BLOCK_COLUMNS), in float64
    rows: Array  # (BLOCK_ROWS,): those whose coefficient has changed
    changes: Array


@chunked
def decide(
    chunk: Chunk,
    stored: tuple[Array, Array],
    solutions: Solutions,
    tests: tuple[Array, int],
    scratch: BlockScratch,
    out: Array,
) -> None:
    """Write `out` (solutions, pairs, tests) for a chunk of up to `BLOCK_COLUMNS` test rows.

    `tests` is their columns, and the place from which chunks count. `stored` is (values, slot_of),
    where a row that no solution uses may have the slot -1.
    """
    (values, slot_of), (starts, _, intercepts) = stored, solutions
    left, right = tests[1] + chunk.start, tests[1] + chunk.stop
    columns, gram = tests[0][left:right], scratch.gram[chunk.worker]
    for at in range(len(out)):
        for pair in range(out.shape[1]):
            change = intercepts[at, pair] - (intercepts[at - 1, pair] if at else 0.0)
            for test in range(left, right):
                out[at, pair, test] = change
    for own in range(len(starts) - 1):
        for top in range(starts[own], starts[own + 1], BLOCK_ROWS):
            bottom = min(top + BLOCK_ROWS, starts[own + 1])
            for row in range(top, bottom):
                if slot_of[row] >= 0:
                    source, target = values[slot_of[row]], gram[row - top]
                    for test in range(len(columns)):
                        target[test] = source[columns[test]]
            _add_block(solutions, own, (top, bottom, left, right), scratch, chunk.worker, out)
    for at in range(1, len(out)):
        for pair in range(out.shape[1]):
            sums, earlier = out[at, pair, left:right], out[at - 1, pair, left:right]
            for test in range(len(sums)):
                sums[test] += earlier[test]


@inner
def _add_block(
    solutions: Solutions,
    own: int,
    edges: tuple[int, int, int, int],
    scratch: BlockScratch,
    worker: int,
    out: Array,
) -> None:
    """Add the gathered rows of class `own` to the changes of all its pairs."""
    (top, bottom, left, right), n_classes = edges, len(solutions.starts) - 1
    gram, rows, changes = scratch.gram[worker], scratch.rows[worker], scratch.changes[worker]
    lanes = lanes_in(_REGISTERS, gram)
    for other in range(n_classes):
        for at in range(len(out) * (other != own)):
            place = at, coef_row(own, other)
            count = _list_changes(solutions.dual_coef, place, top, bottom, rows, changes)
            decisions = out[at, pair_number(min(own, other), max(own, other), n_classes)]
            for start in range(left, right if count else left, lanes):
                sums = load_part(decisions, start, lanes, right - start)
                for k in range(count):
                    sums = fma(load(gram, (rows[k], start - left), lanes), changes[k], sums)
                store_part(decisions, start, sums, right - start)


@inline
def _list_changes(
    dual_coef: Array, place: tuple[int, int], top: int, bottom: int, rows: Array, changes: Array
) -> int:
    (at, line), count = place, 0
    now, before = dual_coef[at, line, top:bottom], dual_coef[max(at - 1, 0), line, top:bottom]
    for row in range(len(now)):
        change = now[row] - before[row] * (at > 0)
        rows[count], changes[count] = row, change
        count += change != 0
    return count
