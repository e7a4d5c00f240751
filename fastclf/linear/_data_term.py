"""The loss summed over all rows, as Newton's method sees it, wherever the rows lie.

This is all that differs between an array and a large memory map or a cluster. For an array the
rows' scores are kept, at 16 bytes for each row and unit. Otherwise nothing is kept for a row: each
pass recomputes the scores, and does as much as it can with them.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._base.source import Block
from .._base.threads import pool_for
from .._core.jit import Array
from .._core.parallel import SERIAL, ThreadPool
from ._block import ScoredBlock
from ._kernels.line_search import (
    CHUNK_ROWS,
    LineSearch,
    TabulatedLines,
    search_lines,
    shift_scores,
    take_steps,
    write_first_slopes,
)
from ._problem import Objective, Problem

# The steps at which one pass takes the slope for the line search: closest around Newton's, 1.
_POWERS = np.concatenate([np.arange(-49, -4), np.arange(-4, 4, 0.25), [5, 9]])
TABULATED_STEPS = np.append(0, 2.0**_POWERS)


def search_table(search: LineSearch, slopes: Array) -> Array:
    """Return the best step along each line, from the loss's `slopes` at the `TABULATED_STEPS`."""
    table, steps = TabulatedLines(TABULATED_STEPS, slopes), np.empty(len(slopes))
    search_lines(SERIAL, len(steps), 1, search._replace(max_step=table.steps[-1]), table, steps)
    return steps


class DataTerm(Protocol):
    """The units' losses, at coefficients that only `step` moves.

    The Hessians are those at the units' last `loss_and_gradient`.
    """

    def loss_and_gradient(self, units: Array) -> tuple[Array, Array]:
        """Return the losses, and the gradients by side, as `ScoredBlock` does."""

    def build_hessians(self, units: Array, matrices: Array) -> None:
        """Write the upper triangles of the Hessians to `matrices[units]`."""

    def update_hessians(self, units: Array, matrices: Array) -> list[int]:
        """Add the changes over the last step. Skip and return the units better built anew."""

    def slope_changes(self, directions: Array) -> tuple[Array, Array]:
        """Return `ScoredBlock.slope_changes`, for all units."""

    def step(self, units: Array, directions: Array, search: LineSearch) -> Array:
        """Search along `directions`, move there, and return the steps' lengths."""


class KeptScores:
    """The `DataTerm` of an array."""

    def __init__(
        self, pool: ThreadPool, problem: Problem, coefs: Array, hessian_dtype: Any
    ) -> None:
        self.block = ScoredBlock(pool, problem.objective, problem.local, coefs, hessian_dtype)
        # During a step, the rates at which the scores change. After it, the scores before it.
        self._spare = np.empty_like(self.block.scores)

    def loss_and_gradient(self, units: Array) -> tuple[Array, Array]:
        return self.block.loss_and_gradient(units)

    def build_hessians(self, units: Array, matrices: Array) -> None:
        self.block.build_hessians(units, matrices)

    def update_hessians(self, units: Array, matrices: Array) -> list[int]:
        return self.block.update_hessians(units, self._spare, matrices, may_decline=True)

    def slope_changes(self, directions: Array) -> tuple[Array, Array]:
        return self.block.slope_changes(directions)

    def step(self, units: Array, directions: Array, search: LineSearch) -> Array:
        block, steps = self.block, np.empty(len(units))
        block.write_scores(units, directions, self._spare)
        search_lines(block.pool, len(units), 1, search, block.lines(units, self._spare), steps)
        n_rows = block.scores.shape[1]
        take_steps(block.pool, n_rows, CHUNK_ROWS, units, steps, block.scores, self._spare)
        return steps

    def minimise_intercepts(
        self, units: Array, penalty_slopes: Array, penalty_curvatures: Array
    ) -> Array:
        """Move each free intercept to its best value, which reads no row. Return the changes."""
        block, (slopes, steps) = self.block, np.empty((2, len(units)))
        write_first_slopes(block.pool, len(units), 1, block.lines(units, self._spare, 1.0), slopes)
        slopes += penalty_slopes
        signs = np.where(slopes < 0, 1.0, -1.0)
        search = LineSearch(
            np.zeros(len(units)), signs * slopes, signs * penalty_slopes, penalty_curvatures, 0.0
        )
        lines = block.lines(units, self._spare, signs)
        search_lines(block.pool, len(units), 1, search, lines, steps)
        shift_scores(
            block.pool, block.scores.shape[1], CHUNK_ROWS, units, signs * steps, block.scores
        )
        return signs * steps


class RecomputedScores:
    """The `DataTerm` of a large memory map or a cluster.

    A Newton step takes two passes: one for the gradients and the Hessians, and one for the line
    search. Rows too wide for Hessians go to `_quasi_newton`.
    """

    def __init__(self, pool: ThreadPool, problem: Problem, coefs: Array) -> None:
        self._pool, self._problem = pool, problem
        self._coefs, self._old_coefs = coefs.copy(), coefs.copy()
        self._has_stepped = False
        # By unit, what the gradient's pass has found: the Hessian, or its change.
        self._found: dict[int, Array] = {}

    def loss_and_gradient(self, units: Array) -> tuple[Array, Array]:
        changes = functools.partial(_hessian_changes, self._old_coefs[units])
        second_order = changes if self._has_stepped else _hessians
        self._found.clear()
        losses, gradients, found = self._sum(units, functools.partial(_derivatives, second_order))
        self._found.update(zip(units, found, strict=True))
        return losses, gradients

    def build_hessians(self, units: Array, matrices: Array) -> None:
        found = self._sum(units, _hessians) if self._has_stepped else map(self._found.get, units)
        for unit, matrix in zip(units, found, strict=True):
            matrices[unit] = matrix

    def update_hessians(self, units: Array, matrices: Array) -> list[int]:
        for unit in units:
            matrices[unit] += self._found[unit]
        return []

    def slope_changes(self, directions: Array) -> tuple[Array, Array]:
        measure = functools.partial(ScoredBlock.slope_changes, directions=directions)
        gaps, gradients = self._sum(np.arange(len(directions)), measure)
        return gaps, gradients

    def step(self, units: Array, directions: Array, search: LineSearch) -> Array:
        steps = search_table(search, self._sum(units, functools.partial(_slopes, directions)))
        self._old_coefs[units], self._has_stepped = self._coefs[units], True
        self._coefs[units] += steps[:, None] * directions
        return steps

    def _sum(self, units: Array, measure: Callable[[ScoredBlock], Any]) -> Any:
        """Make one pass, which adds up `measure` over the blocks."""
        objective = self._problem.objective.only(units)
        on_block = functools.partial(_score_and_measure, objective, self._coefs[units], measure)
        return self._problem.source.reduce(on_block, in_place=True, n_jobs=self._pool)


# What a pass does with each block. These are functions, so that they can be sent to a cluster.


def _score_and_measure(
    objective: Objective, coefs: Array, measure: Callable[[ScoredBlock], Any], block: Block
) -> Any:
    pool = pool_for(block.n_jobs)
    with np.errstate(all="ignore"):
        return measure(ScoredBlock(pool, objective, block, coefs))


def _derivatives(
    second_order: Callable[[ScoredBlock], Array], block: ScoredBlock
) -> tuple[Array, Array, Array]:
    return *block.loss_and_gradient(block.units), second_order(block)


def _hessians(block: ScoredBlock) -> Array:
    matrices = np.zeros((len(block.units), block.n_coefs, block.n_coefs))
    block.build_hessians(block.units, matrices)
    return matrices


def _hessian_changes(old_coefs: Array, block: ScoredBlock) -> Array:
    changes = np.zeros((len(block.units), block.n_coefs, block.n_coefs))
    block.update_hessians(block.units, block.scores_at(old_coefs), changes)
    return changes


def _slopes(directions: Array, block: ScoredBlock) -> Array:
    lines = block.lines(block.units, block.scores_at(directions))
    return block.slopes_along(lines, TABULATED_STEPS)
