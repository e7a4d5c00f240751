"""Each row's distance from each class's centre."""

import numpy as np
from scipy import sparse

from .._core.centres import CentreMetric, add_stored_terms, measure_distances, measure_zeros
from .._core.classwise import AT_ONCE, PADDING
from .._core.jit import Array, read_only
from .._core.rows import Matrix, slice_rows
from .._core.simd import aligned_zeros
from .._core.tile import round_up
from .inputs import as_rows
from .slicing import slices
from .threads import NJobs, pool_for

_CHUNK_WORK = 2**17
# Sparse rows with over this share of their values stored are measured as dense.
_DENSE_ENOUGH = 0.1
_STORED_WORK = 50  # of fetching the centres' values in one column


def class_distances(X: Matrix, centres: Array, scales: Array, power: int, n_jobs: NJobs) -> Array:
    """Return Σ scale |x - centre|^power, as (rows, classes). NaN in `X` shows in the result.

    `scales` aren't negative, and are (columns,) or like `centres`. Sparse rows read those fastest
    in Fortran's order.
    """
    if sparse.issparse(X) and X.nnz < _DENSE_ENOUGH * X.shape[0] * X.shape[1]:
        return _by_stored_values(X, centres, scales, power, n_jobs)
    return _by_all_values(X, centres, scales, power, n_jobs)


def _by_all_values(X: Matrix, centres: Array, scales: Array, power: int, n_jobs: NJobs) -> Array:
    rows, out = as_rows(X), np.empty((X.shape[0], len(centres)))
    scales = scales if scales.shape == centres.shape else np.full(centres.shape, scales)
    metric, work = _metric(centres, scales, power), 2 * (centres.size + 16 * len(centres))
    pool, size = pool_for(n_jobs, work * len(out)), round_up(1 + _CHUNK_WORK // work, AT_ONCE)
    n_workers = min(pool.size, -(-len(out) // size))
    buffers = aligned_zeros((n_workers, AT_ONCE + 1, round_up(X.shape[1], PADDING)), float)
    for span in slices(len(out), work, multiple=size * n_workers or 1):
        count, own = span.stop - span.start, slice_rows(rows, span)
        measure_distances(pool, count, size, own, metric, buffers, out[span])
    return out


def _by_stored_values(X: Matrix, centres: Array, scales: Array, power: int, n_jobs: NJobs) -> Array:
    (n_classes, n_columns), rows = centres.shape, as_rows(X)
    metric = _metric(centres.T, np.atleast_2d(scales).T, power)
    work = (_STORED_WORK + 5 * n_classes) * X.nnz
    pool, padded = pool_for(n_jobs, work + 5 * centres.size), round_up(n_classes, PADDING)
    size, is_far = max(64, _CHUNK_WORK // padded), np.empty(n_columns, bool)
    of_zeros = aligned_zeros((-(-n_columns // size), padded), float)
    measure_zeros(pool, n_columns, size, metric, is_far, of_zeros)
    out = np.tile(of_zeros.sum(axis=0)[:n_classes], (X.shape[0], 1))
    if is_far.any():
        out += _by_all_values(X[:, is_far], centres[:, is_far], scales[..., is_far], power, n_jobs)
    buffers, row_work = aligned_zeros((pool.size, padded), float), n_classes + work // len(out)
    for span in slices(len(out), row_work):
        own, part, size = slice_rows(rows, span), out[span], 1 + _CHUNK_WORK // row_work
        add_stored_terms(pool, len(part), size, own, metric, is_far, buffers, part)
    return out


def _metric(centres: Array, scales: Array, power: int) -> CentreMetric:
    centres, scales = (read_only(np.ascontiguousarray(own, float)) for own in (centres, scales))
    return CentreMetric(centres, scales, power)
