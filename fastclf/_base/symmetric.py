"""Symmetric matrices, held in their upper triangle: summing them from rows, and solving them.

The factorisation is our own and not LAPACK's, so that it keeps to `n_jobs`, answers Ctrl-C, and
wakes no second pool of threads to compete with the kernels'.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from .._core.cholesky import factorise_band
from .._core.jit import Array
from .._core.parallel import ALONE, Team
from .._core.scatter import (
    MIRRORED_AT_ONCE,
    PANEL,
    Design,
    add_outer_products,
    add_products,
    mirror_rows,
)
from .._core.simd import aligned_zeros
from .._core.tile import round_up
from .threads import TILE_WORK, spells

_BAND = 256
# Narrower matrices have too few panels to share, so each thread sums some of the rows.
_WIDE = 256
_MOST_PARTS, _LEAST_PART = 16, 1024
_JITTERS = 10.0 ** np.arange(-15, -5)
INDEFINITE = (
    "The equations are not positive definite, or not to within rounding. Scale the columns, lower "
    "C, and check that a kernel is positive definite ('poly' needs coef0 ≥ 0)."
)


class Scatter:
    """Sums the outer squares of rows that have `size` values, multiplying in `dtype`."""

    def __init__(self, team: Team, size: int, dtype: Any) -> None:
        self._team, self._size = team, size
        self._depth = min(max(size, 64), 2048 // np.dtype(dtype).itemsize)
        n_blocks = 1 if size > _WIDE else team.size
        self._blocks = aligned_zeros((n_blocks, -(-size // PANEL), self._depth, PANEL), dtype)
        self._lines = aligned_zeros((team.size, round_up(size, PANEL)), np.float64)

    def add(self, out: Array, design: Design, rows: Array, roots: Array, sign: float = 1.0) -> None:
        """Add `sign * roots[i]**2` times the outer square of each `rows[i]` to `out`."""
        for spell in spells(len(rows), TILE_WORK * self._size**2 / 2, least=self._depth):
            count = spell.stop - spell.start
            n_parts = 1 if self._size > _WIDE else min(_MOST_PARTS, count // _LEAST_PART)
            job = design, rows[spell], roots[spell], sign, self._lines, self._blocks
            if n_parts <= 1:
                team = self._team if self._size > _WIDE else ALONE
                add_outer_products(ALONE, count, count, team, *job, out[None])
            else:
                sums = np.zeros((n_parts, *out.shape))
                add_outer_products(self._team, count, -(-count // n_parts), ALONE, *job, sums)
                out += sums.sum(axis=0)


def mirror(team: Team, matrix: Array) -> Array:
    """Fill in the lower triangle, in place."""
    for spell in spells(len(matrix), 10 * len(matrix)):
        mirror_rows(team, spell.stop - spell.start, MIRRORED_AT_ONCE, spell.start, matrix)
    return matrix


def factorise(team: Team, matrix: Array, advance: Callable[[float], Any] = float) -> bool:
    """Overwrite `matrix` with its Cholesky factor. Return whether it was positive definite.

    `advance` is told the share of the work that each step has done.
    """
    n_panels, tiny = -(-len(matrix) // PANEL), float(np.finfo(matrix.dtype).tiny) ** 0.5
    panels = aligned_zeros((n_panels, min(_BAND, n_panels * PANEL), PANEL), matrix.dtype)
    for band in range(0, len(matrix), _BAND):
        factorise_band(team, matrix, band, tiny, panels)
        if not (matrix.diagonal()[band : band + _BAND] > 0).all():
            return False
        first = (band + _BAND) // PANEL
        for spell in spells(n_panels - first, TILE_WORK * _BAND * PANEL * len(matrix), least=32):
            count, end = spell.stop - spell.start, first + spell.stop
            add_products(team, count, 1, panels, _BAND, -1.0, matrix, first, end)
        before, after = (max(0, 1 - rows / len(matrix)) ** 3 for rows in (band, band + _BAND))
        advance(before - after)
    return True


def factorise_nearly(team: Team, matrix: Array, out: Array) -> None:
    """Write the factor of a semidefinite `matrix`, its diagonal raised just enough to have one."""
    diagonal = matrix.diagonal()
    scale = np.where(diagonal > 0, diagonal, np.abs(diagonal).max() or 1.0)
    for jitter in _JITTERS * len(matrix):
        out[:] = matrix
        np.fill_diagonal(out, diagonal + jitter * scale)
        if factorise(team, out):
            return
    raise ValueError(INDEFINITE)


def solve(factor: Array, sides: Array) -> Array:
    """Solve UᵀU x = side, for one side or for each row of `sides`."""
    lower, sides = factor.T, sides.astype(factor.dtype)
    if sides.ndim == 1:  # which LAPACK would wake its threads for
        trsv = get_blas_funcs("trsv", [factor])
        solution = trsv(lower, trsv(lower, sides, lower=True), lower=True, trans=1)
    else:
        solution = get_lapack_funcs("potrs", [factor])(lower, sides.T, lower=True)[0].T
    return np.asarray(solution, np.float64)
