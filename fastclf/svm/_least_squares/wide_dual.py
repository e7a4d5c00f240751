"""The linear problem of rows that are fewer than their columns, by its dual system.

The Gram matrix may round, so its factor only proposes steps. The residuals come from the rows
themselves, in float64: the result is the exact solution for targets that are within `tol` of ±1.
"""

import math

import numpy as np

from ..._base.inputs import median_row
from ..._base.normal import dot
from ..._base.scores import linear_scores
from ..._base.source import Block, LocalSource, RowSource
from ..._base.threads import TILE_WORK, pool_for
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .._gram._kernels.blocks import LINEAR, KernelParams
from .._gram.centres import Centres
from .products import combine_rows, copy_rows
from .systems import DualSystem
from .wide import factorising_work, usual_work

_MOST_ROWS = 16384
_LEAST_GAIN = 8  # of a step of refinement


def solve_wide_dual(source: RowSource, C: float, tol: float) -> tuple[Array, Array] | None:
    """Return w and b. None if the rows don't suit this route, or its rounding exceeds `tol`."""
    is_in_memory = isinstance(source, LocalSource) and math.isinf(source.block_rows)
    if not is_in_memory or math.isinf(C) or not _is_worth_factorising(source):
        return None
    whole, rows, _ = source.sample(None, None)
    pool = pool_for(whole.n_jobs, TILE_WORK * len(rows) * (whole.X.size + len(rows) ** 2))
    block = whole if len(rows) == whole.X.shape[0] else whole.take(rows)
    centre, centred = np.zeros(source.shape[1]), block.X
    if not source.is_sparse:
        centre[:] = median_row(block.X, block.weights)
        centred = copy_rows(pool, block.X, np.arange(len(rows)), centre)
    for dtype in dict.fromkeys([centred.dtype, np.dtype(np.float64)]):
        try:
            gram = Centres(pool, centred, KernelParams(LINEAR, 0, 0, 0), dtype).upper_triangle(pool)
        except ValueError:  # It overflows, or doesn't fit in memory.
            return None
        system = DualSystem(block._replace(X=gram), C)
        if system.factorise(pool) and (found := _refine(pool, system, block, centre, tol)):
            return found
    return None


def _is_worth_factorising(source: RowSource) -> bool:
    """Dense rows always are, since their conjugate gradients may take very many dear steps."""
    size = source.n_weighted
    if size > min(_MOST_ROWS, source.shape[1]):
        return False
    return not source.is_sparse or 2 * factorising_work(source, size) < usual_work(source)


def _refine(
    pool: ThreadPool, system: DualSystem, block: Block, centre: Array, tol: float
) -> tuple[Array, Array] | None:
    """Solve for the residuals again and again, while that makes them much smaller."""
    residuals, worst = system.signs, math.inf
    dual_coef, offsets = np.zeros_like(residuals), np.zeros(len(residuals))
    while (size := np.abs(residuals).max()) < worst / _LEAST_GAIN:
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
