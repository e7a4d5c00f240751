"""Products with a large matrix, such as a whitener.

BLAS would wake its own threads for them, which then spin beside ours.
"""

import numpy as np

from .._base.slicing import slices
from .._base.threads import TILE_WORK, NJobs, pool_for
from .._core.jit import Array, read_only
from .._core.simd import aligned_empty
from ._kernels.products import multiply_strip, scale_by

_LARGE, _FEW_ROWS, _MOST_ROWS = 2**16, 64, 1024
_STRIP = 32  # columns: whole registers on any CPU
_VALUE_WORK = 10  # of copying one


def product(rows: Array, matrix: Array, n_jobs: NJobs) -> Array:
    """Return `rows @ matrix`, by BLAS unless a few rows meet a large matrix."""
    if matrix.size < _LARGE or not 0 < len(rows) <= _FEW_ROWS:
        return rows @ matrix
    return product_in_strips(rows, matrix, n_jobs)


def product_in_strips(rows: Array, matrix: Array, n_jobs: NJobs) -> Array:
    """Return `rows @ matrix`, whose columns the threads share."""
    pool = pool_for(n_jobs, (_VALUE_WORK + TILE_WORK * len(rows)) * matrix.size)
    n_strips, result = -(-matrix.shape[1] // _STRIP), np.empty((len(rows), matrix.shape[1]))
    strips = aligned_empty((min(pool.size, n_strips), len(matrix), _STRIP), float)
    work = TILE_WORK * matrix.size / len(strips)
    for span in slices(len(rows), work, least=_FEW_ROWS, most=_MOST_ROWS):
        own = read_only(np.ascontiguousarray(rows[span]))
        out = aligned_empty((n_strips, len(own), _STRIP), float)
        multiply_strip(pool, matrix.shape[1], _STRIP, own, read_only(matrix), strips, out)
        result[span] = out.swapaxes(0, 1).reshape(len(own), -1)[:, : matrix.shape[1]]
    return result


def scaled(matrix: Array, factor: float, n_jobs: NJobs) -> Array:
    """Return `matrix * factor`."""
    pool = pool_for(n_jobs, _VALUE_WORK * matrix.size)
    if pool.size == 1:
        return matrix * factor
    out = np.empty(matrix.shape)
    scale_by(pool, len(matrix), _STRIP, read_only(matrix), factor, out)
    return out
