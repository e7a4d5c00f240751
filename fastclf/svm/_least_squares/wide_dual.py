"""The linear problem of rows that are few for their length, by its dual system.

The Gram matrix may round, so its factor only proposes steps. The residuals come from the rows
themselves, in float64: the result is the exact solution for targets that are within `tol` of ±1.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._base.inputs import as_dense, median_row, strided_sample
from ..._base.memory import require_memory
from ..._base.normal import dot
from ..._base.precision import float32_suffices
from ..._base.progress import Advance
from ..._base.scores import linear_scores
from ..._base.source import Block, RowSource
from ..._base.threads import TILE_WORK, pool_for
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._gram._kernels.blocks import LINEAR, KernelParams
from .._gram.centres import Centres
from .products import combine_rows, copy_rows, row_products
from .systems import DualSystem, LinearProblem, count_units

_SAMPLED_ROWS = 16
_LEAST_GAIN = 2  # of a step of refinement, which costs far less than another factor
_LEAST_RIDGE = 64  # over the rounding of a float32 product
_ENTRY_WORK, _INDEXED_WORK = 40, 8  # in float64: of the matrix, and of a product of stored values
_PACKING_WORK = 550  # of a stored value
_PASS_WORK, _STORED_WORK = 8, 8  # of a value in a step: by itself, and for each unit if sparse


def dual_work(source: RowSource, dtype: Any, n_costs: int) -> float:
    """Return the rough work of `solve_wide_duals`. A float32 factor needs two steps or three."""
    size, n_columns, n_units = source.n_weighted, source.shape[1], count_units(source.n_classes)
    share, n_steps = (0.5, 2.5) if dtype == np.float32 else (1, 1)
    gram, step = share * TILE_WORK * size**2 * n_columns / 2, source.size * 2 * TILE_WORK
    if source.is_sparse:
        gram = min(gram, _INDEXED_WORK * source.size**2 / n_columns) + _PACKING_WORK * source.size
        step = _STORED_WORK * (source.size + 2 * n_columns)
    factor = share * size**2 * (_ENTRY_WORK + TILE_WORK * (size / 6 + n_steps * n_units))
    return gram + n_costs * (factor + n_steps * (n_units * step + _PASS_WORK * source.size))


def solve_wide_dual(
    source: RowSource, problem: LinearProblem, dtype: Any, advance: Advance
) -> tuple[Array, Array] | None:
    """Return w and b of rows in memory, by a factor in `dtype`. None if it rounds too much."""
    if found := dict(solve_wide_duals(source, problem, [problem.C], dtype)).get(problem.C):
        advance(source.shape[0])
    return found


def solve_wide_duals(
    source: RowSource, problem: LinearProblem, costs: list[float], dtype: Any
) -> Iterator[tuple[float, tuple[Array, Array]]]:
    """Yield the rising `costs` with their w and b, from one Gram matrix, until one fails."""
    pool, block, centre = weighted_rows(source, problem.has_intercept)
    costs = [C for C in costs if dtype != np.float32 or not _loses_the_ridge(block, centre, C)]
    if not costs:
        return
    try:
        gram = gram_of(pool, block.X, centre, dtype)
    except ValueError:  # It overflows, or doesn't fit in memory.
        return

    def solve(C: float, *, is_last: bool) -> tuple[Array, Array] | None:
        matrix = gram if is_last else copy_rows(pool, gram, np.arange(len(gram)))
        system = DualSystem(block._replace(X=matrix), C, problem.has_intercept)
        with np.errstate(all="ignore"):
            is_definite = system.factorise(pool)
            return _refine(pool, system, block, centre, problem.tol) if is_definite else None

    for count, C in enumerate(costs, 1):
        if not (found := solve(C, is_last=count == len(costs))):
            return
        yield C, found


def weighted_rows(source: RowSource, has_intercept: bool) -> tuple[ThreadPool, Block, Array]:
    """Return threads for a dual system, the rows that have weight, and their Gram's centre."""
    whole, rows, _ = source.sample(None, None)
    pool = pool_for(whole.n_jobs, TILE_WORK * len(rows) * (whole.X.size + len(rows) ** 2))
    block = whole if len(rows) == whole.X.shape[0] else whole.take(rows)
    if source.is_sparse or not has_intercept:
        return pool, block, np.zeros(source.shape[1])
    return pool, block, median_row(block.X, block.weights)


def _loses_the_ridge(block: Block, centre: Array, C: float) -> bool:
    """Tell whether float32 rounds by as much as the ridge, where that alone makes it definite."""
    if block.X.shape[0] < block.X.shape[1]:
        return False
    sample = as_dense(strided_sample(block.X, block.weights, _SAMPLED_ROWS)) - centre
    ridge = 1 / C / block.weights.max()
    return not float32_suffices(dot(sample, sample).mean(), ridge / _LEAST_RIDGE)


def gram_of(pool: ThreadPool, X: Any, centre: Array, dtype: Any) -> Array:
    """Return the upper triangle of the products of the centred rows."""
    require_memory(X.shape[0] ** 2 * np.dtype(dtype).itemsize, "The dual system", "Use fewer rows.")
    if isinstance(X, np.ndarray):
        return row_products(pool, X, centre, dtype)
    return Centres(pool, X, KernelParams(LINEAR, 0, 0, 0), dtype).upper_triangle(pool)


def _refine(
    pool: ThreadPool, system: DualSystem, block: Block, centre: Array, tol: float
) -> tuple[Array, Array] | None:
    """Solve for the residuals again and again, while that makes their norm much smaller."""
    residuals, worst = system.signs, math.inf
    dual_coef, offsets = np.zeros_like(residuals), np.zeros(len(residuals))
    while (size := dot(residuals, residuals).max() ** 0.5) < worst / _LEAST_GAIN:
        step, shift = system.solve(pool, residuals)
        dual_coef, offsets, worst = dual_coef + step, offsets + shift, size
        coef = combine_rows(pool, dual_coef, block.X, centre)
        intercept = offsets - dot(coef, centre)
        if not np.isfinite(intercept).all():
            return None
        scores = linear_scores(block.X, coef, intercept, pool)
        residuals = system.signs - system.ridge * dual_coef - scores.T
        if np.abs(residuals).max() <= tol:
            return coef, intercept
    return None
