"""The order of the pairs of classes, and what is kept of each. See `dual_coef`."""

from typing import NamedTuple

import numpy as np

from ...._core.jit import Array, inline

PAIR = np.dtype(
    [
        ("intercept", np.float64),
        ("n_steps", np.int64),
        ("violation", np.float64),
        ("duality_gap", np.float64),
        ("slope", np.float64),  # of its sigmoid
        ("offset", np.float64),
        ("squares", np.float64),  # the sum of `rounding.squared_terms`
        ("raised_nu", np.float64),  # the ν of its solution, if the given one leaves no margin
    ]
)


class Classes(NamedTuple):
    """Some classes, and their rows end to end."""

    codes: Array
    starts: Array  # (classes + 1,) among their rows
    columns: Array  # where each class starts in `dual_coef`
    costs: Array  # for each row
    rounding: Array  # for each row: `rounding.unit_terms`


class BatchOutput(NamedTuple):
    """The arrays of `PairSolutions`."""

    dual_coef: Array
    pairs: Array
    is_open: Array


@inline
def pair_number(first: int, second: int, n_classes: int) -> int:
    """Return the place of a pair, whose `first` class is the lower."""
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


@inline
def coef_row(own: int, other: int) -> int:
    """Return the row of `dual_coef` in which class `own` has its coefficients against `other`."""
    return other - (other > own)


@inline
def pair_of(classes: Classes, a: int, b: int, output: BatchOutput) -> int:
    """Return the place of the pair of two of the `classes`."""
    code_a, code_b = classes.codes[a], classes.codes[b]
    return pair_number(min(code_a, code_b), max(code_a, code_b), len(output.dual_coef) + 1)


@inline
def side_of(classes: Classes, own: int, other: int) -> tuple[int, int, int, int]:
    """Return a class's first row and its size, and where its part of `dual_coef` starts."""
    row, codes = classes.starts[own], classes.codes
    size = classes.starts[own + 1] - row
    return row, size, coef_row(codes[own], codes[other]), classes.columns[own]


@inline
def keep_solution(
    classes: Classes,
    a: int,
    b: int,
    coef: Array,
    n_steps: int,
    figures: tuple[float, float, float],
    output: BatchOutput,
) -> None:
    """Close a pair. `coef` is of a's rows and then b's, and `figures` as they are named below."""
    pair, first, squares = pair_of(classes, a, b, output), 0, 0.0
    for own, other in (a, b), (b, a):
        row, size, k, column = side_of(classes, own, other)
        for at in range(size):
            value = output.dual_coef[k, column + at] = coef[first + at]
            squares += value * value * classes.rounding[row + at]
        first += size
    kept = output.pairs[pair]
    kept["intercept"], kept["violation"], kept["duality_gap"] = figures
    kept["n_steps"], kept["squares"] = kept["n_steps"] + n_steps, squares
    output.is_open[pair] = False
