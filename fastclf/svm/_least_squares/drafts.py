"""The linear problem of many dense rows, from sums of products that are drafted in fewer bits.

Sums in float32 round, so their factor only proposes steps. The gradient comes from the rows
themselves, in float64, and a solution is taken once a step has hardly moved it.

Rows on a `Grid` are summed as bytes. That is exact for rows E away from them, which moves the
scores by about ‖E U⁻¹‖ at most, for the factor U. Usually that is so little that they need no step.
"""

import numpy as np

from ..._base import symmetric
from ..._base.byte_products import suits_bytes
from ..._base.grid import Grid
from ..._base.inputs import strided_sample
from ..._base.normal import dot
from ..._base.precision import float32_error, within_float32_range
from ..._base.progress import Advance
from ..._base.scores import linear_scores
from ..._base.slicing import slices
from ..._base.source import Block, RowSource, is_in_memory
from ..._base.threads import TILE_WORK, pool_for
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from .products import combine_rows
from .refinement import needs_refining
from .systems import LinearProblem, NormalEquations, count_units, normal_equations_of, signs_of

# A step takes as long as this many columns more would in the sums, and each unit as this many.
_STEP_COLUMNS, _UNIT_COLUMNS = 200, 16
_LEAST_ROWS_PER_COLUMN, _SAMPLED_ROWS, _BATCH_SCORES = 8, 32, 2**20
_MOST_STEPS, _LEAST_GAIN = 3, 8
_MOST_MOVE = 1e-4  # of the scores in a last step, in root mean square
_LEAST_PIVOT = 100  # over the rounding of its column's squares


def suits_draft(source: RowSource) -> bool:
    """Tell whether the rows are dense and at hand, and their sums would repay a step."""
    n_columns, n_units = source.shape[1], count_units(source.n_classes)
    return (
        n_columns > _STEP_COLUMNS + _UNIT_COLUMNS * n_units
        and not source.is_sparse
        and is_in_memory(source)
        and source.n_weighted >= _LEAST_ROWS_PER_COLUMN * n_columns
    )


def solve_by_draft(
    source: RowSource, problem: LinearProblem, advance: Advance
) -> tuple[Array, Array] | None:
    """Return w and b, or None if there is no draft, or it rounds too much."""
    block, ridge = source.reduce(lambda whole: whole), 1 / problem.C
    if _sample_in_range(block) is None:
        return None
    pool, tol, errors = pool_for(block.n_jobs), min(_MOST_MOVE, problem.tol), None
    try:
        if found := sum_on_grid(pool, block._replace(advance=advance)):
            sums, errors = found
        elif source.dtype == np.float32:
            sums = normal_equations_of(block._replace(advance=advance), np.float32)
        else:
            return None
        equations = sums if problem.has_intercept else sums.without_intercept()
        coef, intercept, factor = equations.factorised(ridge, pool)
    except ValueError:  # The sums overflow, or aren't positive definite.
        return None
    if errors is not None and needs_no_step(pool, equations, factor, errors, tol):
        return coef, intercept
    if (factor.diagonal() ** 2 < _LEAST_PIVOT * float32_error(sums.squares)).any():
        return None
    mean, total, last = equations.mean, equations.scatter[-1, -1], np.inf
    for _ in range(_MOST_STEPS):
        slopes = _correlations(block, coef, intercept, mean) - ridge * coef
        step = symmetric.solve(factor, slopes, pool)
        coef, intercept = coef + step, intercept - dot(step, mean)
        if (move := (dot(step, slopes).max() / total) ** 0.5) <= tol:
            return coef, intercept
        if not move < last / _LEAST_GAIN:
            break
        last = move
    return None


def needs_no_step(
    pool: ThreadPool, equations: NormalEquations, factor: Array, errors: Array, tol: float
) -> bool:
    """Tell whether sums on a grid will do, under the `factor`'s ridge and so any larger one."""
    if needs_refining(equations, factor):
        return False
    inverse = symmetric.invert_factors(pool, factor[None].copy(), np.ones((1, len(factor))))
    return bool(dot(errors, inverse[0]) <= min(_MOST_MOVE, tol) ** 2)


def sum_on_grid(pool: ThreadPool, block: Block) -> tuple[NormalEquations, Array] | None:
    """Return the sums, and each column's squared errors, if the dense rows lie on a grid."""
    (n_rows, n_columns), weights = block.X.shape, block.weights[block.weights != 0]
    if not suits_bytes(n_columns, weights) or (sample := _sample_in_range(block)) is None:
        return None
    if not (grid := Grid.of(sample, block.X.dtype)):
        return None
    sums, errors = NormalEquations.empty(block), np.zeros(n_columns)
    for span in slices(n_rows, TILE_WORK * n_columns**2 / 2, least=1024):
        if (own := sums.add_on_grid(pool, block.take(span), grid)) is None:
            return None
        errors += own
        block.advance(span.stop - span.start, columns=n_columns)
    return sums, errors


def _sample_in_range(block: Block) -> Array | None:
    """Return a few rows, unless their products are too large or small for float32."""
    sample = strided_sample(block.X, block.weights, _SAMPLED_ROWS)
    return sample if within_float32_range(np.abs(sample).max() ** 2 * block.weights.max()) else None


def _correlations(block: Block, coef: Array, intercept: Array, mean: Array) -> Array:
    """Return each unit's weighted sum of its residuals times the centred rows."""
    pool, sums = pool_for(block.n_jobs), np.zeros_like(coef)
    for span in slices(len(block.codes), most=_BATCH_SCORES / len(coef)):
        X, codes, weights, *_ = block.take(span)
        residuals = signs_of(codes, block.n_classes) - linear_scores(X, coef, intercept, pool).T
        sums += combine_rows(pool, weights * residuals, X, mean)
    return sums
