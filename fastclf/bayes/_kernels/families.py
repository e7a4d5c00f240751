"""The tables of a Bayesian network.

A family is some columns: a child's parents, and then the child. Its table has a line for each
combination of their codes, the last counting fastest, and a column for each class. The tables
of all families lie one after another. Codes are (columns, rows), and -1 where missing.
"""

import math
from typing import NamedTuple

from ..._core.jit import Array, inline
from ..._core.parallel import Chunk, chunked


class Families(NamedTuple):
    members: Array  # (families, most members), after a padding of -1
    starts: Array  # each one's first line, and then the total
    levels: Array  # each column's number of codes


@inline
def _line(families: Families, family: int, codes: Array, row: int) -> int:
    """The row's line in that family's table, or -1 if it misses a member."""
    line = 0
    for member in families.members[family]:
        if member >= 0:
            if codes[member, row] < 0:
                return -1
            line = line * families.levels[member] + codes[member, row]
    return families.starts[family] + line


@chunked
def add_counts(
    chunk: Chunk,
    first: int,
    families: Families,
    codes: Array,
    classes: Array,
    weights: Array,
    counts: Array,
) -> None:
    """Count every row in a chunk of the families from `first` on."""
    for family in range(first + chunk.start, first + chunk.stop):
        for row in range(len(classes)):
            line = _line(families, family, codes, row)
            if line >= 0:
                counts[line, classes[row]] += weights[row]


@chunked
def add_logs(chunk: Chunk, families: Families, codes: Array, logs: Array, scores: Array) -> None:
    """Add to a chunk of the rows' `scores` the lines of the families that they have in full."""
    for family in range(len(families.members)):
        for row in range(chunk.start, chunk.stop):
            line = _line(families, family, codes, row)
            for own in range(scores.shape[1] if line >= 0 else 0):
                scores[row, own] += logs[line, own]


@inline
def _spread(count: float) -> float:
    return count * math.log(count) if count > 0 else 0.0


@chunked
def measure_information(
    chunk: Chunk, first: int, pairs: Families, counts: Array, out: Array
) -> None:
    """Write each pair's mutual information given the class, times the weight that has both.

    So a pair that is seldom seen together counts for little.
    """
    for pair in range(first + chunk.start, first + chunk.stop):
        table, information = counts[pairs.starts[pair] : pairs.starts[pair + 1]], 0.0
        height, width = pairs.levels[pairs.members[pair, 0]], pairs.levels[pairs.members[pair, 1]]
        for own in range(table.shape[1]):
            whole = 0.0
            for i in range(height):
                margin = 0.0
                for j in range(width):
                    margin += table[i * width + j, own]
                    information += _spread(table[i * width + j, own])
                information, whole = information - _spread(margin), whole + margin
            for j in range(width):
                margin = 0.0
                for i in range(height):
                    margin += table[i * width + j, own]
                information -= _spread(margin)
            information += _spread(whole)
        out[pair] = information
