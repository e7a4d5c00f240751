"""The tables of a Bayesian network: counts, or conditional log-probabilities.

A table's scope is some columns: a child's parents, and then the child. The table has an entry for
each combination of their codes, the last counting fastest, and an entry has a value for each
class. All tables lie one after another in one array (entries, classes). `X` holds codes, as
(columns, rows), and -1 where a value is missing.
"""

import math
from typing import NamedTuple

from ..._core.jit import Array, inline, inner, kernel
from ..._core.parallel import Chunk, chunked


class TableLayout(NamedTuple):
    """Which columns each table is over, and where it lies."""

    scopes: Array  # (tables, largest scope): the columns, after a padding of -1
    starts: Array  # each table's first entry, and then the total
    n_levels: Array  # each column's number of codes


class CodedRows(NamedTuple):
    """Training rows, after discretizing."""

    X: Array
    classes: Array  # each row's class code
    weights: Array


class Shares(NamedTuple):
    """How the weight in the columns' old levels divides among their new ones."""

    values: Array  # (pairs of an old and a new level, classes)
    starts: Array  # each column's first pair, or -1 if its levels stay


@inline
def _entry(layout: TableLayout, table: int, X: Array, row: int) -> int:
    """Return the row's entry in that table, or -1 if it misses a column of the scope."""
    entry = 0
    for column in layout.scopes[table]:
        if column >= 0:
            if X[column, row] < 0:
                return -1
            entry = entry * layout.n_levels[column] + X[column, row]
    return layout.starts[table] + entry


@chunked
def count_entries(
    chunk: Chunk, first: int, layout: TableLayout, rows: CodedRows, counts: Array
) -> None:
    """Add every row's weight to `counts`, in a chunk of the tables from `first` on."""
    X, classes, weights = rows
    for table in range(first + chunk.start, first + chunk.stop):
        for row in range(len(classes)):
            entry = _entry(layout, table, X, row)
            if entry >= 0:
                counts[entry, classes[row]] += weights[row]


@chunked
def count_levels(chunk: Chunk, firsts: Array, rows: CodedRows, counts: Array) -> None:
    """Add every row's weight to its level in a chunk of the columns, which start at `firsts`."""
    for column in range(chunk.start, chunk.stop):
        for row, code in enumerate(rows.X[column]):
            if code >= 0:
                counts[firsts[column] + code] += rows.weights[row]


@chunked
def add_log_probs(
    chunk: Chunk, layout: TableLayout, X: Array, log_probs: Array, scores: Array
) -> None:
    """Add to `scores` (rows, classes) a chunk of rows' entries in the tables they have in full."""
    for table in range(len(layout.scopes)):
        for row in range(chunk.start, chunk.stop):
            entry = _entry(layout, table, X, row)
            for code in range(scores.shape[1] if entry >= 0 else 0):
                scores[row, code] += log_probs[entry, code]


@kernel
def smooth(layout: TableLayout, counts: Array, is_seen: Array, alpha: float, out: Array) -> None:
    """Write each column's conditional probabilities, from the `counts` of its table.

    `alpha` goes to the levels that are seen, as `is_seen` tells for all columns, or else to all.
    """
    first = 0
    for column, n_levels in enumerate(layout.n_levels):
        seen, first = is_seen[first : first + n_levels], first + n_levels
        has_any = seen.any()
        for start in range(layout.starts[column], layout.starts[column + 1], n_levels):
            for code in range(counts.shape[1]):
                total = 0.0
                for level in range(n_levels):
                    count = counts[start + level, code] + alpha * (seen[level] or not has_any)
                    out[start + level, code], total = count, total + count
                for level in range(n_levels):
                    out[start + level, code] /= total


@inner
def _divide_axis(counts: Array, shares: Array, shape: tuple[int, ...], out: Array) -> None:
    """Divide one column's levels. `shape` is the entries (before, old, new, after) that column."""
    n_before, n_old, n_new, n_after = shape
    out[: n_before * n_new * n_after] = 0
    for pair in range(n_old * n_new):
        (old, new), own = divmod(pair, n_new), shares[pair]
        for before in range(n_before if own.any() else 0):
            source, target = (before * n_old + old) * n_after, (before * n_new + new) * n_after
            for after in range(n_after):
                for code in range(len(own)):
                    out[target + after, code] += own[code] * counts[source + after, code]


@kernel
def divide_tables(
    tables: tuple[int, int],
    old: TableLayout,
    new: TableLayout,
    shares: Shares,
    counts: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Move a range of `tables` of `counts` to `out`, one column of their scope at a time.

    `scratch` (2, entries, classes) has room for any table on its way.
    """
    for table in range(tables[0], tables[1]):
        values, side = counts[old.starts[table] : old.starts[table + 1]], 0
        n_before, n_after = 1, len(values)
        for column in old.scopes[table]:
            if column >= 0:
                n_old, n_new = old.n_levels[column], new.n_levels[column]
                n_after //= n_old
                if shares.starts[column] >= 0:
                    own, shape = shares.starts[column], (n_before, n_old, n_new, n_after)
                    _divide_axis(values, shares.values[own:], shape, scratch[side])
                    values, side = scratch[side], 1 - side
                n_before *= n_new
        for entry in range(n_before):
            for code in range(out.shape[1]):
                out[new.starts[table] + entry, code] = values[entry, code]


@inline
def _xlogx(count: float) -> float:
    return count * math.log(count) if count > 0 else 0.0


@chunked
def mutual_information(
    chunk: Chunk, first: int, pairs: TableLayout, counts: Array, out: Array
) -> None:
    """Write to `out` (pairs,) the mutual information given the class, from pair `first` on.

    It is multiplied by the weight of the rows that have both columns, so a pair that is seldom
    seen together counts for little.
    """
    for pair in range(first + chunk.start, first + chunk.stop):
        table, information = counts[pairs.starts[pair] : pairs.starts[pair + 1]], 0.0
        height, width = pairs.n_levels[pairs.scopes[pair, 0]], pairs.n_levels[pairs.scopes[pair, 1]]
        for code in range(table.shape[1]):
            total = 0.0
            for i in range(height):
                marginal = 0.0
                for j in range(width):
                    marginal += table[i * width + j, code]
                    information += _xlogx(table[i * width + j, code])
                information, total = information - _xlogx(marginal), total + marginal
            for j in range(width):
                marginal = 0.0
                for i in range(height):
                    marginal += table[i * width + j, code]
                information -= _xlogx(marginal)
            information += _xlogx(total)
        out[pair] = information
