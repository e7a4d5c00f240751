"""What each kind of Hessian costs, in passes over the rows.

Passes come first, until they have cost as much as a better Hessian would. Times are rough
nanoseconds on one core, and only their ratios count.
"""

import math
from typing import NamedTuple

from ..._base.blocks import BLOCK_VALUES
from ..._base.source import is_in_memory
from .._costs import WIDEST
from .problem import Problem

_CALL = 5e4  # the Python around a pass, or around one matrix
_SLOW_PASS = 4  # of a disk or a cluster, over that of an array
_LEAST_DRAWS, _PASS_SHARE = 4, 5  # for each column; and as many as cost about half a pass
_FREE_TIME = 1e6  # of terms that aren't worth sampling
_MOST_BYTES = 2**28  # of the classes' matrices, unless the rows take more
_DESCENT_PASSES = 30


class Estimate(NamedTuple):
    """A Hessian, as a sum over a `share` of the rows, and its cost."""

    is_whole: bool  # or else it lacks the terms between two classes
    share: float
    passes: float


def estimate(problem: Problem, is_whole: bool, growth: float, most: int = WIDEST) -> Estimate:
    """Plan a Hessian from `growth` times the least sample. It may have `most` columns."""
    source, n_classes, (n_units, size) = problem.source, problem.design.n_classes, problem.shape
    n_rows, n_matrices = source.shape[0], math.comb(n_classes, 2) if is_whole else n_classes
    n_factors, side = (1, n_units * size) if is_whole else (n_units, size)
    is_local, term_time = is_in_memory(source), size**2 / 40 + 2 * size + 30
    n_draws = max(_LEAST_DRAWS * size, _PASS_SHARE * n_rows / size) * (
        1 if is_local else _SLOW_PASS
    )
    n_draws = max(n_draws * n_units, _FREE_TIME / term_time) * growth / n_matrices
    share = min(1.0, max(n_draws, size) / n_rows)
    n_blocks = 1 if is_local else 1 + source.size / BLOCK_VALUES
    time = n_matrices * (n_blocks * (_CALL + 3 * size**2) + n_rows * (4 + share * term_time))
    time += n_factors * (side**3 / 100 + 10 * side**2)
    is_too_large = side > most + 1 or 8 * n_factors * side**2 > max(
        _MOST_BYTES, 8 * (most + 1) ** 2, source.size
    )
    return Estimate(is_whole, share, math.inf if is_too_large else 1 + time / pass_time(problem))


def descent_passes(problem: Problem) -> float:
    """Return the cost of a direction by coordinate descent on the columns."""
    time = 2 * _DESCENT_PASSES * problem.source.size * problem.shape[0]
    return time / pass_time(problem) if is_in_memory(problem.source) else math.inf


def pass_time(problem: Problem) -> float:
    """Return the time of one step, with its pass."""
    source, (n_units, size) = problem.source, problem.shape
    value_time = 1 + 0.3 * n_units if source.is_sparse else 0.5 + 0.08 * n_units
    time = 4 * _CALL + source.shape[0] * (10 + 3 * n_units) + source.size * value_time
    return (1 if is_in_memory(source) else _SLOW_PASS) * time + 60 * n_units * size
