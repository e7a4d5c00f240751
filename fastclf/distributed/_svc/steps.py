"""What the workers do in a round: one solves the working set, and all update their gradient."""

from typing import Any, NamedTuple

import numpy as np

from ..._base.source import Block
from ..._core.jit import Array
from ..._core.parallel import SERIAL
from ..._core.rows import Matrix
from ...svm._exact._kernels.state import Updates, Variables
from ...svm._exact._kernels.update import update_gradient
from ...svm._exact.cache import RowCache
from ...svm._exact.problem import SmoParams
from ...svm._exact.shrinking import Shrinking
from ...svm._exact.solver import Solver
from ...svm._exact.workspace import new_state, new_workspace
from .job import Job

_UPDATES_AT_ONCE = 512  # whatever a shard's size, which then can't change a sum's rounding


class Solved(NamedTuple):
    """A working set's solution."""

    coef: Array
    neg_gradient: Array
    n_steps: int
    is_rough: bool


class Changes(NamedTuple):
    """Rows whose coefficients have changed, and the solution that changed them, if one just has."""

    X: Matrix
    deltas: Array
    solved: Solved | None = None


def solve_set(
    dtype: Any, variables: Variables, by_sign: bool, settings: SmoParams, job: Job, *pieces: Block
) -> Changes:
    """Solve for the `variables`, whose rows are in the `pieces`, while all others stay fixed."""
    X, n = Block.joined(pieces).X, len(variables.coef)
    with job.cached_matrix(X, [n // 2, n - n // 2]) as matrix:
        solver = Solver(matrix.exact.astype(dtype), SERIAL, job.on_own_clock(settings))
        cache = RowCache.in_halves(SERIAL, solver.matrix, matrix.cache_bytes, np.arange(n))
        driver = solver.driver(cache, lambda *_: None)
        state = new_state(cache.columns, variables, by_sign)
        Shrinking(driver, variables.neg_gradient).solve(state)
    coef, neg_gradient = (own[:n].copy() for own in state.variables[:2])
    changed = np.flatnonzero(deltas := coef - variables.coef)
    solved = Solved(coef, neg_gradient, driver.work.n_steps, driver.was_rough)
    return Changes(X[changed], deltas[changed], solved)


def changes_of(deltas: Array, *pieces: Block) -> Changes:
    """Join the rows of some `deltas`."""
    return Changes(Block.joined(pieces).X, deltas)


def gradient_change(
    dtype: Any, is_rough: bool, job: Job, changes: Changes, block: Block, places: Array
) -> Array:
    """Return what the `changes` add to the negative gradient of some rows of `block`."""
    changed, own = (job.matrix(X).exact.astype(dtype) for X in (changes.X, block.X))
    cache, n_changed = RowCache.in_halves(SERIAL, changed, 0, places, own), len(changes.deltas)
    updates = Updates(np.arange(n_changed), changes.deltas.copy(), np.zeros(n_changed, bool))
    scratch, values = new_workspace(changed, _UPDATES_AT_ONCE, 1).update, np.zeros(len(places))
    update_gradient(SERIAL, cache.for_kernels(0.0, is_rough), updates, scratch, values)
    return values
