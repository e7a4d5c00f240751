"""The dual systems of neighbouring costs, from the factor of one cost C₀ between them.

Let M take targets to their c under C₀, and G = ridge × M. Under another cost C, the solution is
that under C₀ of the targets z for which (I + δG) z = y, with δ = C₀ / C - 1. G is symmetric under
the rows' weights, and its eigenvalues lie in [0, 1], so that system's condition is at most the
ratio of the two costs. All δ share one Krylov space, which Lanczos' method builds by one
substitution a step.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._base import symmetric
from ..._base.normal import dot
from ..._base.slicing import slices
from ..._base.source import Block
from ..._base.threads import CPU_SLOWNESS, TILE_WORK
from ..._core import triangular
from ..._core.jit import Array, read_only
from ..._core.parallel import ThreadPool
from ..._core.simd import aligned_empty, aligned_zeros
from ..._core.tile import register_width, round_up
from ._kernels.substitution import substitute_mirrored
from .products import combine_rows
from .systems import DualSystem, count_units

# In multiplications on the tile: of an entry of the matrix in a factor's copies, in its mirroring
# and at least in a step, and of the rest of a step, in all and for each value of the targets.
_ENTRY_WORK, _MIRRORING_WORK, _LEAST_LANES = 200, 80, 24
_STEP_WORK, _VALUE_WORK = 6e6, 700
# Of a cost, times the largest weighted Gram value. Beyond, it or the kernel is lost in rounding.
_LEAST_COST, _MOST_COST = 1e-8, 1e8
_MOST_STEPS_OVER_USUAL = 2


class ShiftedSystem(DualSystem):
    """The system of the geometric mean of some rising costs, which solves theirs to within `tol`.

    The Gram matrix must be positive semidefinite.
    """

    def __init__(self, block: Block, costs: list[float], tol: float) -> None:
        self.C = math.sqrt(costs[0]) * math.sqrt(costs[-1])
        super().__init__(block, self.C)
        self._weights = block.weights / block.weights.sum()
        self._scale, self._tol = _scale_of(block), tol
        self._most_steps = _MOST_STEPS_OVER_USUAL * _usual_steps(costs, self._scale, tol)

    def factorise(self, pool: ThreadPool, advance: Callable[[float], Any] = float) -> bool:
        if is_definite := super().factorise(pool, advance):
            symmetric.mirror(pool, self._matrix)
        return is_definite

    def solve_under(self, pool: ThreadPool, C: float, targets: Array) -> tuple[Array, Array]:
        """Do `solve` under another cost."""
        return self.solve_each(pool, [C], targets)[0]

    def solve_each(
        self, pool: ThreadPool, costs: list[float], targets: Array
    ) -> list[tuple[Array, Array]]:
        """Do `solve` under each cost. Raise `LinAlgError` if the steps run out."""
        shifts = self.C / np.array(costs)[:, None] - 1
        limits = _residual_limit(np.array(costs)[:, None], self._scale, self._tol)
        # For each unit and step, the c and the b of its Lanczos vector.
        solved = np.empty((len(targets), self._most_steps, targets.shape[1] + 1))
        means = dot(targets, self._weights)
        vectors, norms = self._normalised(targets - means[:, None])
        # Each cost's tridiagonal system is eliminated as it grows. All these are (costs, units).
        residuals, fill = np.tile(norms, (len(costs), 1)), np.zeros(())
        eliminated, previous = [], np.zeros_like(vectors)
        for step in range(self._most_steps):
            solved[:, step, :-1], solved[:, step, -1] = self.solve(pool, vectors)
            images = self.ridge * solved[:, step, :-1] - norms[:, None] * previous
            diagonal = dot(images * self._weights, vectors)
            images -= diagonal[:, None] * vectors
            previous, (vectors, norms) = vectors, self._normalised(images)
            pivots = 1 + shifts * diagonal - fill
            multipliers = shifts * norms / pivots
            eliminated.append((residuals / pivots, multipliers))
            residuals, fill = -multipliers * residuals, multipliers * shifts * norms
            if (np.abs(residuals) * np.abs(vectors).max(axis=1) <= limits).all():
                found = _combine_steps(pool, eliminated, solved)
                return [(np.ascontiguousarray(own[:, :-1]), own[:, -1] + means) for own in found]
        raise np.linalg.LinAlgError("Lanczos' method did not converge.")

    def _normalised(self, vectors: Array) -> tuple[Array, Array]:
        norms = np.sqrt(dot(vectors * self._weights, vectors))
        return vectors / np.where(norms > 0, norms, 1)[:, None], norms

    def _substitute(self, pool: ThreadPool, rhs: Array) -> Array:
        factor, (count, size) = read_only(self._matrix), rhs.shape
        width = round_up(count, register_width(factor.dtype))
        strips = aligned_zeros((1, size, width), factor.dtype)
        strips[0, :, :count] = rhs.T
        products = aligned_empty((pool.size, triangular.CHUNK_ROWS, width), factor.dtype)
        work = TILE_WORK * CPU_SLOWNESS * size * max(width, _LEAST_LANES)
        for is_backward in False, True:
            for span in slices(size, work, multiple=triangular.BAND):
                bounds = span.start, span.stop
                substitute_mirrored(pool, factor, is_backward, bounds, products, strips)
        return np.ascontiguousarray(strips[0, :, :count].T, np.float64)


def plan_factors(
    block: Block, costs: list[float], tol: float, spare_bytes: float
) -> list[list[float]]:
    """Cut the rising costs into runs that share a factor of the Gram matrix, for the least work."""
    size, n_units, scale = len(block.X), count_units(block.n_classes), _scale_of(block)
    lanes = max(round_up(n_units + 1, register_width(block.X.dtype)), _LEAST_LANES)
    factor_work = size**2 * (size / 6 + _ENTRY_WORK)
    step_work = _STEP_WORK + size * (size * lanes + _VALUE_WORK * n_units)

    def work_of(run: list[float]) -> float:
        if len(run) == 1:
            return factor_work + step_work
        if not (run[0] * scale > _LEAST_COST and run[-1] * scale < _MOST_COST):
            return math.inf
        n_steps = _usual_steps(run, scale, tol)
        if 8 * size * n_units * _MOST_STEPS_OVER_USUAL * n_steps > spare_bytes:
            return math.inf
        return factor_work + _MIRRORING_WORK * size**2 + n_steps * step_work

    best: list[tuple[float, list[list[float]]]] = [(0, [])]  # for each number of the first costs
    for stop in range(1, len(costs) + 1):
        works = [best[start][0] + work_of(costs[start:stop]) for start in range(stop)]
        start = int(np.argmin(works))
        best.append((works[start], [*best[start][1], costs[start:stop]]))
    return best[-1][1]


def _scale_of(block: Block) -> float:
    return float(block.weights.max() * block.X.diagonal().max())


def _residual_limit(C: Array | float, scale: float, tol: float) -> Array:
    """Return the residual that moves a score by about `tol`, as in `GramRounding.in_dual`."""
    return tol / np.sqrt(1 + C * scale / 4)


def _usual_steps(costs: list[float], scale: float, tol: float) -> int:
    """Return Chebyshev's bound on the steps, from targets of ±1 to the limit of the last cost."""
    root_of_condition = (costs[-1] / costs[0]) ** 0.25
    gain = math.log(4 / _residual_limit(costs[-1], scale, tol))
    return 2 + int(gain * root_of_condition / 2)


def _combine_steps(pool: ThreadPool, eliminated: list[tuple[Array, Array]], solved: Array) -> Array:
    """Finish the tridiagonal systems, and return each cost's solution as (units, rows + 1)."""
    factors = np.zeros((len(eliminated) + 1, *eliminated[0][0].shape))
    for step, (ratios, multipliers) in reversed(list(enumerate(eliminated))):
        factors[step] = ratios - multipliers * factors[step + 1]
    origin = np.zeros(solved.shape[2])
    by_unit = zip(factors[:-1].T, solved[:, : len(eliminated)], strict=True)
    return np.stack([combine_rows(pool, own, steps, origin) for own, steps in by_unit], axis=1)
