"""The set-up of a fit: each row's cost, the kernel matrix, and the size of the row cache."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._base.grid import Grid, as_levels
from ..._base.inputs import FLOATS, strided_sample, suits_bytes
from ..._base.memory import require_memory
from ..._base.threads import pool_for
from ..._base.weights import require_some_weight
from ..._core.jit import Array
from ..._core.words import n_words
from .._gram._kernels.blocks import LINEAR, POLY, RBF, KernelParams, Points
from .._gram.kernel_matrix import KernelMatrix, least_dtype
from .._gram.layout import GramLayout
from .._gram.locality import order_by_locality
from .._gram.params import KINDS, kernel_params
from .._gram.user_kernels import call_kernel, is_built_in, require_square
from .._gram.variance import Spread
from .budget import LEAST_MEGABYTES

_MOST_CLASSES = 2000
HARD_MARGIN = 1e100  # stands in for an infinite cost, and leaves room to multiply
# The solver's other memory, which comes out of `cache_size`.
_SCRATCH_BYTES, _BYTES_PER_ROW = 8 * 2**20, 300
_BYTE_GAIN, _GRID_ROWS = 1.5, 64  # that products of bytes must promise; that propose a grid
_GRID_SHARES = {"float32": 0.25, "float64": 0.001}  # of `tol`, by which a grid may move a decision


class RowCosts(NamedTuple):
    """Each training row's class and cost."""

    codes: Array
    weights: Array  # the sample's own, without its class's
    costs: Array  # C times both weights: the bound on α
    by_class: list[Array]  # each class's rows, without those of no cost
    C: float


class TrainingMatrix(NamedTuple):
    """The training rows' kernel matrix."""

    exact: KernelMatrix  # in float64, unless it is the user's own
    float32: KernelMatrix | None  # a cheaper one, for float32 rows where that may be close enough
    layout: GramLayout | None  # None for a precomputed or callable kernel
    cache_bytes: float  # what is left of `cache_size` for Gram rows


class MatrixPlan(NamedTuple):
    """What is settled for all the training rows, so that any two have one Gram value."""

    params: KernelParams
    layout: GramLayout
    allows_float32: bool
    is_float32: bool  # whether the rows are

    def matrix(self, points: Points, cache_bytes: float) -> TrainingMatrix:
        """Return the matrix of some rows, which the layout has placed."""
        exact = KernelMatrix.of(self.params, self.layout, points, np.float64)
        exact = replace(exact, allows_float32=self.allows_float32)
        float32 = exact.draft if self.is_float32 and self.allows_float32 else None
        return TrainingMatrix(exact, float32, self.layout, cache_bytes)


def refuse_too_many_classes(name: str, n_classes: int, n_rows: int) -> None:
    """Refuse labels whose pairs, or whose coefficients, would be too many."""
    advice = "Check that y holds labels, not measurements or IDs, or use a one-vs-rest Perceptron."
    if n_classes > _MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and {name} takes at most {_MOST_CLASSES:,}, since it "
            f"solves a problem for each pair of them. {advice}"
        )
    require_memory(8 * n_classes * n_rows, f"The coefficients of {n_classes:,} classes", advice)


def training_rows(codes: Array, class_weight: Array, sample_weight: Array, C: float) -> RowCosts:
    """Work out each row's cost, and sort the rows that have one by class."""
    weights = sample_weight * class_weight[codes]
    require_some_weight(weights)
    with np.errstate(over="ignore"):
        costs = np.minimum(min(C, HARD_MARGIN) * weights, HARD_MARGIN)
    rows = np.flatnonzero(costs)
    sizes = np.bincount(codes[rows], minlength=len(class_weight))
    by_class = np.split(rows[np.argsort(codes[rows], kind="stable")], sizes.cumsum()[:-1])
    return RowCosts(codes, sample_weight, costs, by_class, C)


def mean_weight(weights: Array) -> float:
    """Return the mean of the weights that aren't zero: exactly, if they are all the same."""
    require_some_weight(weights)
    return float(weights.max() * (weights[weights > 0] / weights.max()).mean())


def memory_budget(cache_size: float | None, n_rows: int) -> tuple[float, float]:
    """Return the bytes that sparse rows may take as dense, and those for cached Gram rows."""
    budget = min(float(cache_size or LEAST_MEGABYTES) * 2**20, 2.0**62)
    return budget / 2, budget - min(budget / 2, _SCRATCH_BYTES + _BYTES_PER_ROW * n_rows)


def require_room_for_variables(n_rows: int) -> None:
    """Refuse more rows than the solver has memory for."""
    require_memory(_BYTES_PER_ROW * n_rows, "The solver's variables", "Fit a sample of the rows.")


def require_room_for_coef(model: Any, n_columns: int) -> None:
    """Refuse a linear kernel whose `coef_` would be too wide."""
    if KINDS[model.kernel] == LINEAR:
        require_memory(24 * n_columns, "Building coef_", "Drop the empty columns.")


def training_matrix(
    model: Any, X: Any, sample_weight: Array, costs: Array, gamma: float | None
) -> TrainingMatrix:
    """Prepare the kernel matrix of `X` by the parameters of `model`, in the precision it needs.

    A `gamma` other than None replaces the model's.
    """
    spare_bytes, cache_bytes = memory_budget(model.cache_size, len(costs))
    if not is_built_in(model.kernel):
        gram = call_kernel(model.kernel, X, X, model.n_jobs) if callable(model.kernel) else X
        require_square(gram)
        return TrainingMatrix(KernelMatrix.precomputed(gram), None, None, cache_bytes)

    kind, weights = KINDS[model.kernel], sample_weight * (costs > 0)
    require_room_for_coef(model, X.shape[1])
    if kind == LINEAR and model._needs_origin:
        kind = POLY  # whose layout leaves the origin where it is
    pool = pool_for(model.n_jobs, X.size)
    with np.errstate(over="ignore", invalid="ignore"):
        layout = GramLayout(pool, X, weights, kind, spare_bytes)
        points = layout.points(pool, X)
        params = kernel_params(model, X.shape[1], lambda: Spread.of(layout, points.norms, weights))
    if gamma is not None:
        params = params._replace(gamma=gamma)
    if sparse.issparse(X) and layout.is_dense:
        cache_bytes = max(0, cache_bytes - X.shape[0] * X.shape[1] * X.dtype.itemsize)

    least = least_dtype(params, points.norms[weights > 0], costs.max(), model.tol)
    plan = MatrixPlan(params, layout, least == np.float32, X.dtype == np.float32)
    return plan.matrix(points, cache_bytes)


def in_bytes(matrix: TrainingMatrix, X: Any, data: RowCosts, model: Any) -> TrainingMatrix:
    """Return an RBF matrix of the rows' levels, if they lie on a grid and that is faster.

    Moving two rows by up to d changes their Gram value by at most 2 d √(2 gamma / e). Those changes
    have random signs, as roundings do.
    """
    params, costs = matrix.exact.params, data.costs
    if not (params.kind == RBF and isinstance(X, np.ndarray) and X.dtype in FLOATS):
        return matrix
    if not suits_bytes(X.shape[1]) or _BYTE_GAIN * n_words(X.shape[1]) > matrix.exact.product_cost:
        return matrix
    sample = strided_sample(X, costs, _GRID_ROWS).astype(float)
    if (grid := Grid.of(sample, X.dtype)) is None:
        return matrix
    pool = pool_for(model.n_jobs, X.size)
    levels, errors = as_levels(pool, X, np.full(X.shape[1], grid.lowest, float), grid.step)
    params = params._replace(gamma=params.gamma * float(grid.step) ** 2)
    error = 2 * errors[costs > 0].max() * math.sqrt(2 * params.gamma / math.e * (costs @ costs))
    if not error < _GRID_SHARES[X.dtype.name] * model.tol:
        return matrix
    layout = GramLayout(pool, levels, costs, RBF, 0)
    points = layout.points(pool, levels)
    least = least_dtype(params, points.norms[costs > 0], costs.max(), model.tol)
    plan = MatrixPlan(params, layout, least == np.float32, X.dtype == np.float32)
    return plan.matrix(points, matrix.cache_bytes)


def in_local_order(
    matrix: TrainingMatrix, data: RowCosts, n_jobs: int | None
) -> tuple[TrainingMatrix, RowCosts]:
    """Put neighbouring rows of a class together, if many Gram values can then be skipped."""
    by_class = order_by_locality(matrix.exact.draft, data.by_class, n_jobs)
    if by_class is None:
        return matrix, data
    exact = replace(matrix.exact, is_ordered=True)
    float32 = replace(matrix.float32, is_ordered=True) if matrix.float32 else None
    return matrix._replace(exact=exact, float32=float32), data._replace(by_class=by_class)
