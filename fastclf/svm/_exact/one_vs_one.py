"""One-vs-one: a dual problem for each pair of classes.

Pairs of small classes are solved in compiled batches, by `small_pairs`. The others, and any that
a batch leaves open, go through the solver and its cache, by `large_pairs`.
"""

import time

import numpy as np

from ..._base.progress import Advance
from ..._core.jit import Array
from .._gram.kernel_matrix import KernelMatrix
from .dual_coef import PairSolutions
from .large_pairs import solve_large_pairs
from .pair_options import OneVsOneOptions
from .rounding import cleared_rows
from .small_pairs import solve_small_pairs
from .training import RowCosts, TrainingMatrix


def fit_one_vs_one(
    matrix: TrainingMatrix, data: RowCosts, options: OneVsOneOptions, is_wanted: Array | bool = True
) -> PairSolutions:
    """Solve each pair that `is_wanted`: first with float32 Gram values, where those may serve.

    For float32 rows, a pair's draft stands if its rounding is within `tol`. Any other small or
    medium pair is then finished in float64. `large_pairs` drafts and finishes its own.
    """
    solutions = PairSolutions(data.by_class)
    solutions.is_open &= is_wanted
    was_open = solutions.is_open.copy()
    options.advance(int(np.count_nonzero(~was_open)))
    if options.start is not None:
        options = options._replace(start=options.start.take(solutions.rows, axis=1))

    def solve(gram: KernelMatrix, own: OneVsOneOptions, share: float) -> None:
        own = own._replace(advance=_scaled(own.advance, share))
        for route in solve_small_pairs, solve_large_pairs:
            if solutions.is_open.any():
                route(gram, matrix.cache_bytes, data, own, solutions)

    is_unlimited = options.settings.max_steps < 0
    if matrix.float32 is None:
        solve(matrix.exact, options, 1.0)
        return solutions

    solve(matrix.float32, options, 1.0)
    norms, squares = matrix.exact.points.norms, solutions.pairs["squares"]
    largest, tol = solutions.largest_by_pair(norms), options.settings.tol
    solutions.is_open = was_open & ~cleared_rows(matrix.exact.params, squares, largest, tol)
    if options.nu is None and (is_unlimited or time.monotonic() >= options.settings.deadline):
        options = options._replace(start=solutions.dual_coef)
    else:  # Start afresh: the draft has used up some of the steps, or is no start for ν.
        solutions.pairs["n_steps"][solutions.is_open] = 0
    try:
        solve(matrix.exact, options._replace(advance=_until_deadline(options)), 0.0)
    except TimeoutError:  # The drafts stand, but aren't known to be within `tol`.
        violations = solutions.pairs["violation"]
        np.maximum(violations, options.settings.tol, out=violations, where=solutions.is_open)
    return solutions


def _until_deadline(options: OneVsOneOptions) -> Advance:
    """Return an `Advance` that raises `TimeoutError` once the time is up."""

    def advance(amount: float, **measures: float) -> None:
        if time.monotonic() >= options.settings.deadline:
            raise TimeoutError
        options.advance(amount, **measures)

    return advance


def _scaled(advance: Advance, share: float) -> Advance:
    """Return an `Advance` that moves the bar by only a share of each amount."""

    def scaled(amount: float, **measures: float) -> None:
        advance(share * amount, **measures)

    return scaled
