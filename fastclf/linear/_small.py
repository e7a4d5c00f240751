"""Newton's steps on a small table, where Python would take longer than the arithmetic.

A kernel takes all of a unit's steps, and threads share the units. It only finds a start for
`_newton`, which measures the gap, and goes on if the kernel gave up.
"""

import numpy as np

from .._base.inputs import as_dense
from .._base.slicing import slices
from .._core.jit import Array
from .._core.parallel import SERIAL, ThreadPool
from ._kernels.line_search import CHUNK_ROWS, LineSearch, ScoredLines
from ._kernels.small import Scratch, SmallProblem, solve_units
from ._newton import EXPLICIT_TOL_FACTOR, LINE_TOL
from ._problem import Problem

_MOST_VALUES = 200_000  # in the rows and a Hessian
_LEAST_SIZE = 8  # fewer coefficients take as long
_MOST_STEPS = 50


def is_small(problem: Problem) -> bool:
    """Tell whether `take_steps` takes the problem, and is faster than `_newton`."""
    if not problem.local or problem.objective.is_l1:
        return False
    return _count_values(problem) <= _MOST_VALUES


def take_steps(pool: ThreadPool, problem: Problem, starts: Array) -> tuple[Array, Array]:
    """Return the coefficients that Newton's method reaches from `starts`, and each unit's steps."""
    source, objective, (n_units, size) = problem.local, problem.objective, problem.shape
    rows, ridge = np.flatnonzero(source.weights), np.ones(size)
    Z = np.full((len(rows), size), objective.centring.constant)
    with np.errstate(over="ignore"):
        Z[:, :-1] = as_dense(source.X)[rows] - objective.centring.centre
    ridge[-1] = not objective.frees_intercept
    limits = problem.tol * EXPLICIT_TOL_FACTOR, min(problem.max_iter, _MOST_STEPS)
    small = SmallProblem(Z, objective.labels, objective.positive_weights, ridge, *limits)
    scratch = _allocate(problem, rows, min(pool.size, n_units))
    coefs, n_iter = np.array(starts, order="C"), np.empty(n_units)
    for span in slices(
        n_units, _MOST_STEPS * _count_values(problem) * (10 + size / 4), least=pool.size
    ):
        solve_units(pool, span.stop - span.start, 1, span.start, small, scratch, coefs, n_iter)
    return coefs, n_iter


def _count_values(problem: Problem) -> int:
    size = problem.shape[1]
    return (problem.source.shape[0] + size) * max(size, _LEAST_SIZE)


def _allocate(problem: Problem, rows: Array, n_workers: int) -> Scratch:
    source, size, workers = problem.local, problem.shape[1], np.arange(n_workers)
    own = problem.objective.only(np.zeros_like(workers))  # copies, which the kernel overwrites
    targets = own.targets(source.codes[rows], source.weights[rows])
    scores, rates = np.empty((2, n_workers, len(rows)))
    losses, slopes, penalty_slopes, curvatures = np.zeros((4, n_workers))
    sums = np.empty((n_workers, -(-len(rows) // CHUNK_ROWS), 3))
    return Scratch(
        LineSearch(losses, slopes, penalty_slopes, curvatures, LINE_TOL),
        ScoredLines(own.loss, targets, workers, scores, rates, np.zeros(n_workers), SERIAL, sums),
        np.empty((n_workers, len(rows)), np.uintp),
        np.empty((n_workers, 3, len(rows))),
        np.empty((n_workers, 2, size, size)),
        np.empty((n_workers, 2, size)),
    )
