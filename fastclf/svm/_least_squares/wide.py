"""The problem of `systems` in w, by conjugate gradients, for rows too wide to be summed."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._base.classwise import ClassMoments
from ..._base.inputs import as_rows, require_finite_squares
from ..._base.normal import conjugate_gradients, dot, intercepts, normal_product, transposed_product
from ..._base.progress import Advance
from ..._base.slicing import slices
from ..._base.source import Block, RowSource
from ..._base.threads import TILE_WORK, pool_for
from ..._core.jit import Array
from ..._core.rows import Matrix
from ..._core.scatter import Centring
from .systems import signs_of, summing_work

_MOST_CG_STEPS = 5000
_USUAL_CG_STEPS, _STEP_WORK = 40, 1.5e6  # the latter besides the rows'
# The normal equations are held up to this width, and beyond it for tall, dense data.
_NARROW = 1024
_WIDEST = 16384
_SWAMPING = 1000  # a column's squares, over those of all of the bulk of the columns
_FAR = 1e6  # standard deviations from zero, beyond which a column's products would cancel
_SHIFTED_VALUES = 2**20  # at once


def is_wide(source: RowSource) -> bool:
    """Tell whether the rows are better solved without the normal equations."""
    n_rows, n_columns = source.shape
    if n_columns <= _NARROW or n_columns > min(n_rows, _WIDEST):
        return n_columns > _NARROW
    work = summing_work(n_rows, n_columns, source.size) + factorising_work(source, n_columns)
    return source.size < n_rows * n_columns / 20 and usual_work(source) < work


def factorising_work(source: RowSource, size: int) -> float:
    """Return the rough work of a symmetric system of that size, for all classes."""
    return size**2 * (30 + TILE_WORK * (size / 6 + source.n_classes))


def usual_work(source: RowSource) -> float:
    """Return the rough work of `solve_wide` on well-conditioned rows."""
    n_units = source.n_classes if source.n_classes > 2 else 1
    return n_units * _USUAL_CG_STEPS * (_STEP_WORK + 15 * source.size + 100 * source.shape[1])


def solve_wide(
    source: RowSource, penalty: float, tol: float, advance: Advance
) -> tuple[Array, Array, float]:
    """Solve for w and b by conjugate gradients. Also return the largest relative residual."""
    (n_rows, n_columns), weight_sums = source.shape, source.weight_sums
    moments, ridge = source.reduce(_column_moments), np.append(np.full(n_columns, penalty), 0)
    # With the origin at the mean, the intercept is a problem of its own.
    mean = moments.means[0]
    shift = np.where(np.abs(mean) > _FAR * np.sqrt(moments.variances[0]), mean, 0)
    centring = Centring(mean - shift, 1.0)
    diagonal, share = _shrink_swamping_columns(moments.squares[0], source.n_weighted)

    def product(vector: Array) -> Array:
        measure = functools.partial(_hessian_product, shift, centring, vector)
        return source.reduce(measure) + ridge * vector

    class_signs = signs_of(np.arange(len(weight_sums)), len(weight_sums))
    solutions, worst = np.empty((len(class_signs), n_columns + 1)), 0.0
    for solution, signs in zip(solutions, class_signs, strict=True):
        mean_sign = np.average(signs, weights=weight_sums)
        rhs = source.reduce(functools.partial(_row_sum, shift, centring, signs - mean_sign))
        rhs[-1] = 0
        require_finite_squares(dot(rhs, rhs))
        solution[:], residual = conjugate_gradients(
            product, rhs, np.append(diagonal, 1), share * tol, _MOST_CG_STEPS
        )
        solution[-1] += mean_sign
        worst = max(worst, residual / share)
        advance(n_rows / len(solutions), residual=worst)
    coef = np.array(solutions[:, :-1], order="F" if source.is_sparse else "C")
    return coef, intercepts(Centring(mean, 1.0), solutions), worst


def _column_moments(block: Block) -> ClassMoments:
    return ClassMoments.of(block._replace(codes=np.zeros_like(block.codes), n_classes=1))


def _shrink_swamping_columns(squares: Array, n_rows: int) -> tuple[Array, float]:
    """Return a preconditioner, and the share of the residual's norm that the other columns have.

    A few columns in huge units would make up all of the residual. To scale every column would
    split the one eigenvalue of the directions that no row has, and lead away from the shortest w.
    """
    varying = np.sort(squares[squares > 0])
    bulk = varying[: len(varying) - min(n_rows, len(varying) // 2)].sum()
    if not (varying > bulk).any():
        return np.ones_like(squares), 1.0
    diagonal = np.maximum(squares / (_SWAMPING * bulk), 1)
    return diagonal, float(bulk / (squares / diagonal).sum()) ** 0.5


def _row_sum(shift: Array, centring: Centring, factors: Array, block: Block) -> Array:
    """Return the weighted sum of the centred rows z, with a factor on each class."""
    weights = block.weights * factors[block.codes]
    pool = pool_for(block.n_jobs, 8 * block.X.size)
    parts = _shifted(block.X, shift)
    return functools.reduce(
        np.add, (transposed_product(pool, X, centring, weights[span]) for span, X in parts)
    )


def _hessian_product(shift: Array, centring: Centring, vector: Array, block: Block) -> Array:
    """Return the weighted sum of z (z·vector) over those rows."""
    pool = pool_for(block.n_jobs, 8 * block.X.size)
    parts, weights = _shifted(block.X, shift), block.weights
    return functools.reduce(
        np.add, (normal_product(pool, X, centring, weights[span], vector) for span, X in parts)
    )


def _shifted(X: Matrix, shift: Array) -> Iterator[tuple[slice, Matrix]]:
    """Yield spans of the rows of `X - shift`. Sparse rows have no zeros where that isn't zero."""
    if not shift.any():
        yield slice(None), as_rows(X)
        return
    for span in slices(X.shape[0], most=_SHIFTED_VALUES * X.shape[0] / max(X.size, 1)):
        if sparse.issparse(part := X[span]):
            values = part.data - shift[part.indices]
            yield span, as_rows(sparse.csr_array((values, part.indices, part.indptr), part.shape))
        else:
            yield span, as_rows(part - shift)
