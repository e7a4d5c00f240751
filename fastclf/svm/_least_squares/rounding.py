"""How far float32 Gram values, and their products, may have moved the scores of a fit.

Each Gram value is off by an independent error, of a size that `float32_error` bounds. To first
order, a solution is then that of the exact system with noise on its right-hand side.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._base import symmetric
from ..._base.normal import dot
from ..._base.precision import float32_error
from ..._base.scores import linear_scores
from ..._base.slicing import slices
from ..._base.sums import shared_zeros
from ..._core.jit import Array
from ..._core.parallel import ThreadPool
from ..._core.rows import Matrix
from .._gram._kernels.blocks import KernelParams
from .._gram.centres import Centres
from .systems import NormalEquations

_SAMPLED_ROWS, _N_DRAWS = 256, 16
_CACHED_VALUES = 2**14
# Centres are crowded if their Gram matrix has an eigenvalue below this share of its diagonal.
_CROWDED = 1e-4
# Over √rows, the magnitude of a sum of deflated products as a share of its diagonal, as measured.
_PRODUCTS = 10


def are_apart(pool: ThreadPool, gram: Array, least: float = 0) -> bool:
    """Tell whether the centres aren't crowded, and their `gram` has no eigenvalue below `least`.

    Crowded centres take huge coefficients, which cancel among the rows but not beyond them.
    """
    margin, diagonal = shared_zeros(pool, gram.shape, np.float32), gram.diagonal()[None]
    lowered = diagonal * (1 - _CROWDED) - least
    symmetric.scale(pool, gram[None], np.ones(diagonal.shape), lowered, margin[None])
    return symmetric.factorise(pool, margin)


@dataclass(frozen=True)
class GramRounding:
    """The rounding of float32 Gram values with some support, judged by a sample of its rows."""

    pool: ThreadPool
    gram: Array  # (sample, support)
    variances: Array  # the square of each value's error bound
    cost: float  # C, times the largest weight

    @classmethod
    def of(
        cls, pool: ThreadPool, vectors: Matrix, kernel: KernelParams, cost: float
    ) -> Self | None:
        """Return None if `vectors` are float64, or a draft has little chance."""
        if vectors.dtype != np.float32:
            return None
        # Rounding reaches the scores times the coefficients' norm, which is at most about this.
        # It is usually far less, so we let that be 100 times what a Gram value may be off by.
        size = vectors.shape[0]
        centres = Centres(pool, vectors, kernel, np.float32, cost * size**0.5 / 100)
        if centres.dtype != np.float32:
            return None
        rows = centres.sample(min(_SAMPLED_ROWS, 8 + size // 16))
        gram = centres.gram_with(pool, vectors[rows])
        variances = shared_zeros(pool, gram.shape, np.float32)
        for few in slices(len(rows), most=_CACHED_VALUES / size):
            errors = float32_error(centres.magnitudes(rows[few], gram[few]))
            np.square(errors, out=variances[few], dtype=np.float32)
        return cls(pool, gram, variances, cost)

    def in_scores(self, coef: Array) -> float:
        """Bound the error of a score that is computed from these coefficients."""
        fewer, more = sorted([coef**2, self.variances], key=len)  # since threads share the rows
        variances = linear_scores(more, fewer, np.zeros(len(fewer)), self.pool)
        return float(variances.max() ** 0.5)

    def in_dual(self, in_scores: float) -> float:
        """Raise that bound, for coefficients that solve the dual system in float32."""
        # Noise in the targets reaches f(x) through (K + I / cost)⁻¹ k, whose squared norm is at
        # most cost K(x, x) / 4.
        return in_scores * (1 + self.cost * float(self.gram.max()) / 4) ** 0.5

    def in_equations(
        self,
        equations: NormalEquations,
        coef: Array,
        intercept: Array,
        max_weight: float,
        has_float32_products: bool,
    ) -> Array:
        """Draw errors that Nyström's right-hand side may have, as (draws, centres)."""
        squared_errors = max_weight * equations.minimum(coef, intercept).max()
        variances = self.variances.mean(axis=0, dtype=float) * squared_errors
        if has_float32_products:
            squares, total = equations.scatter.diagonal()[:-1], equations.scatter[-1, -1]
            share = float32_error(_PRODUCTS * (max_weight / total) ** 0.5)
            variances += share**2 * squares * dot(coef**2, squares).max()
        return np.sqrt(variances) * np.random.default_rng(0).normal(size=(_N_DRAWS, len(variances)))

    def in_nystroem(self, coef: Array, drifts: Array) -> float:
        """Bound the error of a score, given what each of those draws adds to the coefficients."""
        moved = linear_scores(self.gram, drifts, np.zeros(len(drifts)), self.pool)
        moved -= moved.mean(axis=0)  # which the intercept takes back
        return float(np.hypot(self.in_scores(coef), np.square(moved).mean(axis=1).max() ** 0.5))
