"""Sorting rows by class, and cutting the classes into runs."""

from ..._core.classwise import Runs, count_rows, place_rows
from ..._core.jit import Array, kernel
from ..._core.parallel import ThreadPool


@kernel
def sort_by_class(
    pool: ThreadPool,
    chunk_size: int,
    codes: Array,
    weights: Array,
    counts: Array,
    bounds: Array,
    rows: Array,
) -> None:
    """Write the rows that have weight to `rows`: those of class i from `bounds[i]` on.

    `counts` (chunks, padded classes) is scratch, and starts as zeros.
    """
    count_rows(pool, len(codes), chunk_size, codes, weights, counts)
    bounds[0] = place = 0
    for code in range(len(bounds) - 1):
        for own in counts:
            own[code], place = place, place + own[code]
        bounds[code + 1] = place
    place_rows(pool, len(codes), chunk_size, codes, weights, counts, rows)


@kernel
def cut_runs(starts: Array, stops: Array, longest: int, runs: Runs) -> int:
    """Write each class's first run, and after all of those the others. Return their number.

    In place of its `order`, each run gets its first row.
    """
    count = len(starts)
    for code in range(len(starts)):
        for start in range(starts[code], max(stops[code], starts[code] + 1), longest):
            at = code if start == starts[code] else count
            runs.starts[at], runs.stops[at] = start, min(start + longest, stops[code])
            runs.codes[at], runs.order[at] = code, runs.rows[min(start, len(runs.rows) - 1)]
            count += at == count
    return count
