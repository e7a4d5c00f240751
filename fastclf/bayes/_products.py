"""Products of a few rows with a large matrix, such as a whitener.

BLAS would wake its own threads for them, which then spin beside ours.
"""

import numpy as np

from .._base.threads import NJobs, pool_for
from .._core.jit import Array, read_only
from .._core.simd import aligned_empty
from ._kernels.products import multiply_strip, scale_by

_LARGE, _FEW_ROWS = 2**16, 64
_STRIP = 32  # columns: whole registers on any CPU
_VALUE_WORK = 10  # of copying one


def product(rows: Array, matrix: Array, n_jobs: NJobs) -> Array:
    """Return `rows @ matrix`."""
    if matrix.size < _LARGE or not 0 < len(rows) <= _FEW_ROWS:
        return rows @ matrix
    pool, n_strips = pool_for(n_jobs, _VALUE_WORK * matrix.size), -(-matrix.shape[1] // _STRIP)
    strips = aligned_empty((min(pool.size, n_strips), len(matrix), _STRIP), float)
    out = np.empty((n_strips, len(rows), _STRIP))
    rows = read_only(np.ascontiguousarray(rows))
    multiply_strip(pool, matrix.shape[1], _STRIP, rows, read_only(matrix), strips, out)
    return out.swapaxes(0, 1).reshape(len(rows), -1)[:, : matrix.shape[1]].copy()


def scaled(matrix: Array, factor: float, n_jobs: NJobs) -> Array:
    """Return `matrix * factor`."""
    pool = pool_for(n_jobs, _VALUE_WORK * matrix.size)
    if pool.size == 1:
        return matrix * factor
    out = np.empty(matrix.shape)
    scale_by(pool, len(matrix), _STRIP, read_only(matrix), factor, out)
    return out
